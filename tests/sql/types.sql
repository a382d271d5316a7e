-- Every scalar type: stored, printed, compared, sorted, and used as a key of each kind.
CREATE TABLE t (
    id int PRIMARY KEY, b boolean, i2 smallint, i8 bigint, f4 real, f8 double precision, n numeric,
    s text, v varchar, raw bytea, d date, tm time, ts timestamp, tz timestamptz, span interval,
    u uuid, j jsonb
);
INSERT INTO t VALUES
    (1, true, 32767, 9223372036854775807, 1.1, 0.1, 12345678901234567890123456789012345.678900,
     'it''s', 'Zoë', '\x00ff', '2024-02-29', '23:59:59.999999', '2024-02-29 12:00:00.12',
     '2024-06-01 12:00+05:30', '1 year 2 months 3 days 04:05:06.7',
     'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": 1.50, "aa": [null, true], "b": 2}'),
    (2, false, -32768, -9223372036854775808, '-Infinity', 1e300, -0.001, '', E'a\tb', '', '0001-01-01',
     '00:00', '1969-12-31 23:59:59', '2000-01-01Z', '-1 day +2 hours',
     '00000000-0000-0000-0000-000000000000', '[]'),
    (3, 'yes', '0', '0', 'NaN', 'NaN', 'NaN', 'NULL', ' ', 'abc', 'infinity', '24:00', '-infinity',
     'infinity', '0', 'FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF', '"text"');
INSERT INTO t (id) VALUES (4);

SELECT * FROM t;
SELECT b, i2, i8, f4, f8, n, s, v, raw, d, tm, ts, tz, span, u, j, count(*) FROM t
GROUP BY b, i2, i8, f4, f8, n, s, v, raw, d, tm, ts, tz, span, u, j;
SELECT a.id AS a, z.id AS z FROM t a
JOIN t z USING (b, i2, i8, f4, f8, n, s, v, raw, d, tm, ts, tz, span, u, j);
SELECT jsonb_build_array(b, i2, i8, f4, f8, n, s, v, raw, d, tm, ts, tz, span, u, j) FROM t;
SELECT b::text, f4::text, n::varchar, raw::text, d::text, tz::text, span::text, u::text, j::text FROM t;
SELECT i2 + i2::int AS a, i8 / 2 AS b, f4 * 2 AS c, f8 + i2 AS d, n * 1.0 AS e, n + f8 AS f FROM t;
SELECT d + 1 AS a, ts + span AS b, tz - span AS c, d::timestamp AS d, ts::date AS e, -span AS f FROM t;
SELECT date_trunc('month', ts), extract(year FROM d), tz AT TIME ZONE 'Asia/Tokyo' FROM t;
SELECT j -> 'aa' AS a, j ->> 'b' AS b, jsonb_typeof(j), j || '{"c": 1}' AS c, j ? 'b' AS d FROM t;
SELECT id FROM t WHERE d > '2000-01-01' AND tz < '2025-01-01' AND span > '1 day' AND n > 1e30;
SELECT min(i2) AS a, max(i8) AS b, max(f4) AS c, min(f8) AS d, max(n) AS e, min(v) AS f, max(d) AS g,
       min(tm) AS h, min(ts) AS i, max(tz) AS j FROM t;
SELECT DATE '2024-01-01', TIMESTAMP '2024-01-01 01:02', INTERVAL '90 minutes', 1e3 AS a, .5 AS b;

SELECT id FROM t ORDER BY b, id;
SELECT id FROM t ORDER BY f4, id;
SELECT id FROM t ORDER BY f8 DESC, id;
SELECT id FROM t ORDER BY n, id;
SELECT id FROM t ORDER BY raw, id;
SELECT id FROM t ORDER BY ts, id;
SELECT id FROM t ORDER BY span, id;
SELECT id FROM t ORDER BY u, id;
SELECT id FROM t ORDER BY j, id;

INSERT INTO t SELECT id + 10, b, i2, i8, f4, f8, n, s, v, raw, d, tm, ts, tz, span, u, j FROM t;
-- restart
UPDATE t SET n = 2.50, f8 = 2.5, span = '36 hours', j = '{"aa": {}}', d = ts WHERE id = 1;
DELETE FROM t WHERE id IN (3, 12, 13);

-- Values that are equal but are written differently.
CREATE TABLE alike (n numeric, f double precision, span interval, j jsonb);
INSERT INTO alike VALUES (1.0, 0, '1 day', '[1.0]'), (1.00, '-0', '24 hours', '[1]');
SELECT * FROM alike;
SELECT count(*) FROM alike GROUP BY n, f, span, j;
SELECT a.n AS a, b.n AS b FROM alike a JOIN alike b USING (n, f, span, j);
UPDATE alike SET n = 1.000 WHERE n::text = '1.0';
DELETE FROM alike WHERE n::text = '1.00';

CREATE TABLE keyed (n numeric, d date, s text, note numeric, PRIMARY KEY (n, d, s));
INSERT INTO keyed VALUES (1.50, '2024-01-01', 'a', 1), (-1.5, '2024-01-01', '', 2);
SELECT * FROM keyed;
SELECT * FROM keyed WHERE n = 1.5 AND d = '2024-01-01' AND s = 'a';
UPDATE keyed SET note = 1.0 WHERE n = 1.500;

-- Modifiers round, pad or refuse what is stored. The padding of a char counts in no comparison.
CREATE TABLE fitted (
    c char(3) PRIMARY KEY, v varchar(3), n numeric(5, 2), ts timestamp(1), tm time(0), j json
);
INSERT INTO fitted VALUES
    ('a', 'a ', 1.005, '2024-01-01 00:00:00.26', '10:00:00.5', '{"b": 1,  "b": 2}'),
    ('é b   ', 'xyz   ', -999.994, 'infinity', NULL, ' [1e2] ');
SELECT * FROM fitted;
SELECT c || '|' AS a, length(c), c::text AS b, c = v AS c, c = v::text AS d, j::jsonb AS e FROM fitted;
SELECT c FROM fitted WHERE c = 'a     ';
SELECT a.c FROM fitted a JOIN fitted b ON a.c = b.v;
SELECT 'abcd'::char(2) AS a, 'abcd'::char AS b, 12345::varchar(2) AS c;
UPDATE fitted SET n = n / 3, c = 'b' WHERE c = 'a';
-- error
INSERT INTO fitted (c) VALUES ('abcd');
-- error
UPDATE fitted SET n = 999.995;
-- error
SELECT j = j FROM fitted;
