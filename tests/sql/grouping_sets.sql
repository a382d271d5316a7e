-- GROUPING SETS, ROLLUP and CUBE, over no rows and over keys that are themselves NULL.
CREATE TABLE sales (id int PRIMARY KEY, region text, item text, size int, n int);

SELECT region, item, sum(n), count(*) FROM sales GROUP BY ROLLUP (region, item);
SELECT count(*) FROM sales GROUP BY ();
SELECT count(*) FROM sales GROUP BY GROUPING SETS ((), ());

INSERT INTO sales VALUES
    (1, 'north', 'hat', 1, 10), (2, 'north', 'hat', 2, 20), (3, 'north', 'coat', 1, 5),
    (4, 'south', 'hat', 1, 7), (5, NULL, 'coat', NULL, 1);

SELECT region, item, grouping(region, item), sum(n) FROM sales GROUP BY CUBE (region, item);
SELECT region, item, max(n) FROM sales GROUP BY GROUPING SETS (region, item, (region, item), region);
SELECT region, item, size, count(*) FROM sales GROUP BY region, ROLLUP ((item, size));
SELECT region, item, size, count(*) FROM sales GROUP BY GROUPING SETS (ROLLUP (region), GROUPING SETS (CUBE (item, size)));
SELECT region, item, count(*) FROM sales GROUP BY DISTINCT ROLLUP (region, item), ROLLUP (region);
SELECT region, item FROM sales GROUP BY (region, item);

-- An aggregate sees a key's own value, even in the sets that lack it.
SELECT size, sum(size), count(DISTINCT size), array_agg(size ORDER BY id) FROM sales GROUP BY ROLLUP (size);
SELECT (size + 1) * 2 AS bucket, upper(region), count(*) FROM sales GROUP BY CUBE ((size + 1) * 2, 2);
SELECT 1 AS one, count(*) + 2 AS more FROM sales GROUP BY ROLLUP (1);
SELECT id, n, size FROM sales GROUP BY id, ROLLUP (size);

SELECT region, sum(n) FROM sales GROUP BY ROLLUP (region) HAVING grouping(region) = 1 OR sum(n) > 5;
SELECT region, sum(n) FROM sales GROUP BY ROLLUP (region) ORDER BY grouping(region), region;
SELECT region, rank() OVER (PARTITION BY grouping(region) ORDER BY sum(n)) FROM sales GROUP BY ROLLUP (region);
SELECT region, (SELECT grouping(region)), (SELECT region || '!') AS loud FROM sales GROUP BY ROLLUP (region);
SELECT region, grouping(region) FROM sales GROUP BY region;
SELECT * FROM (SELECT region, count(*) FROM sales GROUP BY ROLLUP (region)) s WHERE region IS NULL;

UPDATE sales SET region = 'south' WHERE id = 1;
-- restart
DELETE FROM sales WHERE item = 'coat';
DELETE FROM sales;
