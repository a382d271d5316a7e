-- A view that decorrelates a subquery may compute its outer rows twice. The two must agree, even on
-- what depends on the order in which several workers deliver rows.
CREATE TABLE readings (id int PRIMARY KEY, sensor int, level numeric);
CREATE TABLE floors (id int PRIMARY KEY, level numeric, label text);
CREATE MATERIALIZED VIEW spread AS SELECT id, max(sensor) AS sensor, max(level) AS level FROM readings GROUP BY id;
INSERT INTO floors VALUES (1, -1, '');

SELECT sensor, (SELECT count(*) FROM floors WHERE label < ids) AS below
FROM (SELECT sensor, string_agg(id::text, ',') AS ids FROM spread GROUP BY sensor) AS lists;
SELECT sensor, (SELECT count(*) FROM floors WHERE label < levels::text) AS below
FROM (SELECT sensor, array_agg(level ORDER BY level) AS levels FROM spread GROUP BY sensor) AS lists;
SELECT level::int AS whole, (SELECT count(*) FROM floors WHERE floors.level < levels.level) AS below
FROM (SELECT DISTINCT level FROM spread) AS levels;

INSERT INTO readings SELECT n, n % 50, round(n % 50, n % 7) FROM generate_series(1, 4000) AS n;
-- restart
DELETE FROM readings WHERE id % 3 = 0;
INSERT INTO readings SELECT n, n % 90, round(n % 90, n % 7) FROM generate_series(4001, 8000) AS n;
