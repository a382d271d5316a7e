-- Window functions and their frames.
CREATE TABLE readings (id int PRIMARY KEY, sensor text, at int, value int, price numeric, step int);

SELECT id, row_number() OVER (ORDER BY id) AS n, count(*) OVER () AS total FROM readings;

INSERT INTO readings VALUES
    (1, 'a', 1, 10, 1.5, 1), (2, 'a', 2, NULL, 2.25, 2), (3, 'a', 2, 30, NULL, 0),
    (4, 'a', 5, 5, 1, -1), (5, 'a', 6, 50, 4, NULL), (6, 'a', NULL, 7, 0.125, 1),
    (7, 'b', 1, 1, 3, 3), (8, 'b', 1, 2, 3, 1), (9, NULL, 3, NULL, NULL, 1);

SELECT id, rank() OVER w AS r, dense_rank() OVER w AS d, percent_rank() OVER w AS p, cume_dist() OVER w AS c
FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY at);
SELECT id, ntile(4) OVER w AS four, ntile(100) OVER w AS many, ntile(NULL) OVER w AS none
FROM readings WINDOW w AS (ORDER BY at DESC, id);
SELECT id, lag(value) OVER w AS a, lead(value, 2) OVER w AS b, lag(value, -1, 0) OVER w AS c
FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY at, id);
SELECT id, lead(value, step, id) OVER (ORDER BY id) AS a FROM readings;
SELECT id, first_value(value) OVER w AS a, last_value(value) OVER w AS b, nth_value(value, 2) OVER w AS c
FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING);

SELECT id, sum(value) OVER w AS a, avg(price) OVER w AS b, min(value) OVER w AS c,
       count(*) FILTER (WHERE value > 5) OVER w AS d
FROM readings WINDOW w AS (PARTITION BY sensor ORDER BY at);
SELECT id, sum(price) OVER w AS a, max(value) OVER w AS b, string_agg(sensor, ',') OVER w AS c,
       array_agg(value) OVER w AS d, jsonb_agg(price) OVER w AS e, bool_and(value > 4) OVER w AS f
FROM readings WINDOW w AS (ORDER BY id ROWS 2 PRECEDING);
SELECT id, sum(value) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS a,
       count(*) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 5 PRECEDING) AS b,
       count(*) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 9223372036854775000 FOLLOWING) AS c
FROM readings;
SELECT id, sum(value) OVER (ORDER BY at RANGE BETWEEN 1 PRECEDING AND 3 FOLLOWING) AS a,
       sum(value) OVER (ORDER BY at DESC RANGE BETWEEN 1 PRECEDING AND 3 FOLLOWING) AS b,
       sum(value) OVER (ORDER BY at NULLS FIRST RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS c
FROM readings;
SELECT id, sum(value) OVER (ORDER BY at GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS a,
       sum(value) OVER (ORDER BY at GROUPS BETWEEN 2 FOLLOWING AND 3 FOLLOWING) AS b
FROM readings;
SELECT id, sum(value) OVER (w GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) AS a,
       sum(value) OVER (w GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP) AS b,
       max(value) OVER (w RANGE UNBOUNDED PRECEDING EXCLUDE TIES) AS c,
       first_value(at) OVER (w RANGE BETWEEN CURRENT ROW AND 4 FOLLOWING EXCLUDE GROUP) AS d
FROM readings WINDOW w AS (ORDER BY at);
SELECT sensor, sum(sum(value)) OVER (ORDER BY sensor) AS running FROM readings GROUP BY sensor;
SELECT sensor, row_number() OVER (PARTITION BY sensor) AS n FROM readings;

-- error
SELECT sum(value) OVER (ORDER BY id ROWS -1 PRECEDING) FROM readings;
-- error
SELECT sum(value) OVER (ORDER BY id GROUPS BETWEEN CURRENT ROW AND NULL FOLLOWING) FROM readings;
-- error
SELECT sum(value) OVER (ORDER BY id RANGE -1 PRECEDING) FROM readings;
-- error
SELECT ntile(0) OVER (ORDER BY id) FROM readings;
-- error
SELECT nth_value(value, step) OVER (ORDER BY id) FROM readings;

INSERT INTO readings VALUES (10, 'a', 7, 3, 1.000, 1), (0, 'a', 0, NULL, 9, 2);
UPDATE readings SET value = 11 WHERE id = 2;
-- restart
UPDATE readings SET at = 5, sensor = 'b' WHERE id IN (1, 6);
DELETE FROM readings WHERE id IN (3, 9);

-- Long enough that running totals resume from the middle.
INSERT INTO readings
SELECT n, 'a', n / 2, nullif(n * 37 % 11, 0), n % 13 * 0.25, n % 3 FROM generate_series(20, 320) AS n;
-- restart
INSERT INTO readings VALUES (400, 'a', 200, 1, 1, 1);
DELETE FROM readings WHERE id IN (150, 300);
DELETE FROM readings;

-- RANGE offsets of every type, at the edges of each.
CREATE TABLE edges (
    id int PRIMARY KEY, big bigint, exact numeric, light real, heavy double precision,
    day date, clock time, stamp timestamp, instant timestamptz, span interval
);
INSERT INTO edges VALUES
    (1, -9223372036854775808, '-Infinity', '-Infinity', '-Infinity', '-infinity', '00:00', '-infinity', '-infinity', '-infinity'),
    (2, -1, -0.5, -0.1, -1e308, '2024-01-31', '00:30', '2024-01-31', '2024-03-09 12:00-05', '-1 day'),
    (3, 0, 1.0, 1, 1, '2024-02-01', '01:00', '2024-02-29', '2024-03-10 12:00-04', '30 days'),
    (4, 1, 1.50, 1.1, 1.5, '2024-02-29', '12:00', '2024-03-01 00:00:01', '2024-03-10 12:30-04', '1 month'),
    (5, 9223372036854775806, 2, 2, 1e308, '2024-03-01', '23:30', '2024-03-31', '2024-03-11 12:00-04', '1 month 1 hour'),
    (6, 9223372036854775807, 'Infinity', 'Infinity', 'Infinity', 'infinity', '24:00', 'infinity', 'infinity', 'infinity'),
    (7, NULL, 'NaN', 'NaN', 'NaN', NULL, NULL, NULL, NULL, NULL),
    (8, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);

SELECT id, sum(id) OVER (ORDER BY big RANGE BETWEEN 9223372036854775807 PRECEDING AND 2 FOLLOWING) AS a,
       sum(id) OVER (ORDER BY big RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING) AS b,
       sum(id) OVER (ORDER BY big DESC RANGE BETWEEN 1 FOLLOWING AND 3 FOLLOWING) AS c,
       sum(id) OVER (ORDER BY big DESC RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING) AS d
FROM edges;
SELECT id, sum(id) OVER (ORDER BY exact RANGE BETWEEN 0.5 PRECEDING AND 1.5 FOLLOWING) AS a,
       sum(id) OVER (ORDER BY exact RANGE BETWEEN 'Infinity' PRECEDING AND 'Infinity' PRECEDING) AS b,
       sum(id) OVER (ORDER BY exact DESC RANGE BETWEEN 'Infinity' FOLLOWING AND 'Infinity' FOLLOWING) AS c
FROM edges;
SELECT id, sum(id) OVER (ORDER BY light RANGE BETWEEN 0.1 PRECEDING AND 1 FOLLOWING) AS a,
       sum(id) OVER (ORDER BY heavy DESC RANGE BETWEEN 1e308 PRECEDING AND 0.5 FOLLOWING) AS b,
       sum(id) OVER (ORDER BY heavy RANGE BETWEEN 'Infinity' PRECEDING AND 'Infinity' PRECEDING) AS c,
       sum(id) OVER (ORDER BY heavy RANGE BETWEEN 'Infinity' FOLLOWING AND 'Infinity' FOLLOWING) AS d
FROM edges;
SELECT id, sum(id) OVER (ORDER BY day RANGE BETWEEN '1 month' PRECEDING AND '1 month' FOLLOWING) AS a,
       sum(id) OVER (ORDER BY day RANGE BETWEEN '36 hours' PRECEDING AND '12 hours' PRECEDING) AS b,
       sum(id) OVER (ORDER BY day DESC RANGE BETWEEN '12 hours' PRECEDING AND '36 hours' FOLLOWING) AS c
FROM edges;
SELECT id, sum(id) OVER (ORDER BY clock RANGE BETWEEN '1 hour' PRECEDING AND '1 day 30 minutes' FOLLOWING) AS a,
       sum(id) OVER (ORDER BY clock DESC RANGE BETWEEN 'infinity' PRECEDING AND '1 minute' PRECEDING) AS b
FROM edges;
SELECT id, sum(id) OVER (ORDER BY stamp RANGE BETWEEN '1 month' PRECEDING AND '1 day' FOLLOWING) AS a,
       sum(id) OVER (ORDER BY stamp RANGE BETWEEN 'infinity' PRECEDING AND 'infinity' PRECEDING) AS b,
       sum(id) OVER (ORDER BY span RANGE BETWEEN '1 hour' PRECEDING AND '31 days' FOLLOWING) AS c,
       sum(id) OVER (ORDER BY span RANGE BETWEEN 'infinity' FOLLOWING AND 'infinity' FOLLOWING) AS d
FROM edges;

-- error
SELECT sum(id) OVER (ORDER BY heavy RANGE 'NaN' PRECEDING) FROM edges;
-- error
SELECT sum(id) OVER (ORDER BY day RANGE '-1 day' PRECEDING) FROM edges;
-- error
SELECT sum(id) OVER (ORDER BY stamp RANGE '10000 years' PRECEDING) FROM edges;

-- A day has 23 hours when the clocks go forward.
SET TIME ZONE 'America/New_York';
SELECT id, sum(id) OVER (ORDER BY instant RANGE '1 day' PRECEDING) AS a,
       sum(id) OVER (ORDER BY instant RANGE '24 hours' PRECEDING) AS b
FROM edges;

INSERT INTO edges VALUES
    (16, 2, 0.5, 0.9, 0.5, '2024-03-31', '23:00', '2024-02-29 23:00', '2024-03-09 12:15-05', '0');
DELETE FROM edges WHERE id = 3;
DELETE FROM edges WHERE id IN (1, 7);
DELETE FROM edges WHERE id = 6;
DELETE FROM edges;
