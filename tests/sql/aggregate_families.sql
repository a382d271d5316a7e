-- DISTINCT and ORDER BY, and the statistical, bit, string, array, JSON and ordered-set families.
CREATE TABLE runs (
    id int PRIMARY KEY, team text, small smallint, score int, big bigint, price numeric,
    x double precision, y real, ok boolean, name varchar, code char(3), raw bytea, took interval,
    day date, tags int[], doc jsonb
);

SELECT count(DISTINCT score) AS a, var_pop(score) AS b, corr(y, x)::real AS c, regr_count(y, x) AS d,
       bit_or(score) AS e, string_agg(name, ',' ORDER BY id) AS f, array_agg(id ORDER BY id) AS g,
       mode() WITHIN GROUP (ORDER BY score) AS h, percentile_disc(0.5) WITHIN GROUP (ORDER BY name) AS i,
       rank(1) WITHIN GROUP (ORDER BY score) AS j, cume_dist(1) WITHIN GROUP (ORDER BY score) AS k,
       percent_rank(1) WITHIN GROUP (ORDER BY score) AS l
FROM runs;

INSERT INTO runs VALUES
    (1, 'red', 7, 10, 9223372036854775807, 1.5, 1, 2, true, 'ann', 'a', '\x00ff', '1 day', '2024-01-01', '{1,2}', '{"a": 1}'),
    (2, 'red', 5, 10, -3, 2.125, 2, 4.5, false, 'bo', 'bb', '\x01', '2 hours', '2024-01-03', '{1,3}', '[1]'),
    (3, 'red', -1, 9, 12, 100, 4, 7, true, 'ann', 'a', '', '1 month', '2024-01-01', '{0,9}', 'null'),
    (4, 'red', 6, 100, 12, 0.001, 8, -1, true, 'say "hi"', 'ccc', NULL, '-3 minutes', '2023-05-05', '{1,2}', '"s"'),
    (5, 'blue', 12, -4, 1, 3, 3, 3, true, '', 'z', '\x02', '1 second', '2024-02-01', '{5,NULL}', '2.50'),
    (6, 'blue', 10, NULL, 2, NULL, 3, 5, NULL, NULL, NULL, '\x03', NULL, NULL, '{5,5}', NULL),
    (7, 'grey', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{7,7}', NULL),
    (8, NULL, 1, 1, 1, 1, 1, 1, false, 'cy', 'c', '\x04', '1 hour', '2024-03-01', '{2,1}', 'true');

-- DISTINCT
SELECT team, count(DISTINCT score) AS a, sum(DISTINCT score) AS b, avg(DISTINCT big) AS c,
       count(DISTINCT name) AS d, max(DISTINCT price) AS e, count(score) AS f
FROM runs GROUP BY team;
SELECT count(DISTINCT team) FILTER (WHERE ok) AS a, count(DISTINCT tags) AS b, count(DISTINCT doc) AS c,
       count(DISTINCT (team, score)) AS d, bit_xor(DISTINCT score) AS e, var_samp(DISTINCT score) AS f
FROM runs;
SELECT team, array_agg(DISTINCT score) AS a, array_agg(DISTINCT name ORDER BY name DESC) AS b,
       string_agg(DISTINCT name, '|') AS c, jsonb_agg(DISTINCT took) AS d,
       json_agg(DISTINCT score)::text AS e, jsonb_object_agg(DISTINCT id % 2, score) AS f
FROM runs GROUP BY team;

-- General, boolean and bit
SELECT team, min(tags) AS a, max(tags) AS b, min(code) AS c, max(code) AS d, max(name) AS e,
       any_value(team) AS f, any_value(name ORDER BY id DESC) AS g, sum(score ORDER BY id) AS h
FROM runs GROUP BY team;
SELECT team, bool_and(ok), bool_or(ok), every(ok), bit_and(small), bit_or(score), bit_xor(big)
FROM runs GROUP BY team;

-- Statistical. PostgreSQL rounds floats at each row, so their last digits are not compared.
SELECT team, var_pop(score), var_samp(small), variance(big), stddev_pop(score), stddev_samp(price),
       stddev(big)
FROM runs GROUP BY team;
SELECT team, var_pop(price), variance(price), stddev_pop(1), stddev(small) FROM runs GROUP BY team;
SELECT team, var_pop(x)::real AS a, var_samp(y)::real AS b, stddev_pop(y)::real AS c, stddev(x)::real AS d
FROM runs GROUP BY team;
SELECT team, corr(y, x)::real AS a, covar_pop(y, x)::real AS b, covar_samp(y, x)::real AS c,
       regr_avgx(y, x)::real AS d, regr_avgy(y, x)::real AS e, regr_count(y, x) AS f,
       regr_intercept(y, x)::real AS g, regr_r2(y, x)::real AS h, regr_slope(y, x)::real AS i,
       regr_sxx(y, x)::real AS j, regr_sxy(y, x)::real AS k, regr_syy(y, x)::real AS l
FROM runs GROUP BY team;
SELECT corr(1, id) AS a, regr_r2(1, id) AS b, regr_slope(1, id) AS c, regr_slope(id, 1) AS d FROM runs;

-- String, array and JSON
SELECT team, string_agg(name, ', ' ORDER BY id) AS a, string_agg(name, score::text ORDER BY id DESC) AS b,
       string_agg(code, NULL ORDER BY id) AS c, string_agg(raw, '\x2c' ORDER BY id) AS d
FROM runs GROUP BY team;
SELECT team, array_agg(name ORDER BY day NULLS FIRST, id) AS a, array_agg(code ORDER BY id) AS b,
       array_agg(doc ORDER BY id) FILTER (WHERE ok) AS c, array_agg(tags ORDER BY id)::text AS d
FROM runs GROUP BY team;
SELECT team, json_agg(name ORDER BY id) AS a, json_agg(tags ORDER BY id) AS b, json_agg(doc ORDER BY id) AS c,
       json_agg((id, name) ORDER BY id) AS d, jsonb_agg((id, tags) ORDER BY id) AS e
FROM runs GROUP BY team;
SELECT team, json_object_agg(name, score ORDER BY id) AS a, jsonb_object_agg(name, tags ORDER BY id) AS b,
       jsonb_object_agg(name, id ORDER BY id DESC) AS c, json_object_agg(id, day ORDER BY id) AS d,
       jsonb_object_agg(id > 2, took ORDER BY id) AS e, jsonb_object_agg(code, 1) AS f
FROM runs WHERE name IS NOT NULL AND code IS NOT NULL GROUP BY team;
SELECT team, json_agg_strict(score ORDER BY id) AS a, jsonb_agg_strict(doc ORDER BY id) AS b,
       json_object_agg_strict(id, name ORDER BY id) AS c, jsonb_object_agg_strict(id, day) AS d
FROM runs GROUP BY team;
SELECT team, length(string_agg(name, '')), cardinality(array_agg(id)),
       coalesce(array_agg(id ORDER BY id) FILTER (WHERE ok), '{}') AS passed
FROM runs GROUP BY team;
CREATE MATERIALIZED VIEW lists AS
SELECT team, string_agg(name, '+' ORDER BY id) AS names, array_agg(id ORDER BY id) AS ids FROM runs GROUP BY team;
SELECT upper(names), ids[1] AS first FROM lists;
SELECT team, unnest(ids) FROM lists;
SELECT max(names) AS a, min(ids) AS b FROM lists;

-- Ordered-set and hypothetical-set
SELECT team, percentile_cont(0.5) WITHIN GROUP (ORDER BY score) AS a,
       percentile_cont(0.25) WITHIN GROUP (ORDER BY x DESC) AS b,
       percentile_cont(0.3) WITHIN GROUP (ORDER BY took) AS c,
       percentile_cont(ARRAY[1, 0, NULL, 0.6]) WITHIN GROUP (ORDER BY y) AS d,
       percentile_cont(NULL::float8) WITHIN GROUP (ORDER BY y) AS e
FROM runs GROUP BY team;
SELECT team, percentile_disc(0.5) WITHIN GROUP (ORDER BY name) AS a,
       percentile_disc(0) WITHIN GROUP (ORDER BY day DESC) AS b,
       percentile_disc(ARRAY[0.25, 0.5, 0.51, 1]) WITHIN GROUP (ORDER BY price) AS c,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FILTER (WHERE ok) AS d,
       percentile_disc('{}'::float8[]) WITHIN GROUP (ORDER BY id) AS e
FROM runs GROUP BY team;
SELECT id % 3 AS third, percentile_disc(id % 3 / 2.0) WITHIN GROUP (ORDER BY score)
FROM (SELECT id % 3 AS id, score FROM runs) AS thirds GROUP BY id;
SELECT team, mode() WITHIN GROUP (ORDER BY score) AS a, mode() WITHIN GROUP (ORDER BY name DESC) AS b,
       mode() WITHIN GROUP (ORDER BY tags) AS c
FROM runs GROUP BY team;
SELECT team, rank(10) WITHIN GROUP (ORDER BY score) AS a, dense_rank(50) WITHIN GROUP (ORDER BY score) AS b,
       percent_rank(9.5) WITHIN GROUP (ORDER BY score DESC) AS c,
       cume_dist('ann', 10) WITHIN GROUP (ORDER BY name NULLS FIRST, score) AS d,
       dense_rank(NULL::int) WITHIN GROUP (ORDER BY score) AS e
FROM runs GROUP BY team;

-- error
SELECT jsonb_object_agg(name, id) FROM runs;
-- error
SELECT json_object_agg(name, id) FROM runs;
-- error
SELECT jsonb_object_agg(tags, id) FROM runs;
-- error
SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY x) FROM runs;
-- error
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY name) FROM runs;
-- error
SELECT string_agg(id, ',') FROM runs;
-- error
SELECT json_agg(id, true) FROM runs;
-- error
SELECT array_agg(DISTINCT name ORDER BY id) FROM runs;
-- error
SELECT min(doc::json) FROM runs;

INSERT INTO runs (id, team, small, score, price, x, y, name, code, tags)
VALUES (9, 'red', 4, 9, 7.75, 16, 3, 'bo', 'b', '{1,3}'), (10, 'blue', 2, 9, 1, 5, 1, 'di', 'd', '{4,4}');
UPDATE runs SET score = 9, name = 'bo' WHERE id = 1;
DELETE FROM runs WHERE id = 4;
-- restart
UPDATE runs SET team = 'blue' WHERE id IN (2, 3);
UPDATE runs SET price = 'NaN', x = 'Infinity' WHERE id = 10;
UPDATE runs SET price = 2, x = 6 WHERE id = 10;
INSERT INTO runs SELECT id + 20, team, small, score + id, big, price, x + id, y, ok, name, code, raw, took,
                        day, tags, doc FROM runs;
DELETE FROM runs WHERE id < 6;
-- restart
DELETE FROM runs;
INSERT INTO runs (id, team, score, name, tags) VALUES (1, 'red', 5, 'ann', '{1,1}');

-- A group shows its value as some remaining row spells it.
CREATE TABLE prices (id int PRIMARY KEY, price numeric);
INSERT INTO prices VALUES (1, 1.0);
SELECT price, count(*) FROM prices GROUP BY price;
SELECT array_agg(DISTINCT price), sum(DISTINCT price), mode() WITHIN GROUP (ORDER BY price) FROM prices;
INSERT INTO prices VALUES (2, 1.00);
-- restart
DELETE FROM prices WHERE id = 1;
