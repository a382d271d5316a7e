-- Subqueries in every clause, correlated to any depth, and the conditions that guard them.
CREATE TABLE a (id int PRIMARY KEY, k int, v int);
CREATE TABLE b (id int PRIMARY KEY, k int, w bigint);
INSERT INTO a VALUES (1, 1, 10), (2, 1, 0), (3, 2, 30), (4, NULL, 40), (5, 5, NULL);
INSERT INTO b VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30), (4, 3, NULL), (5, NULL, 40);

-- Each kind.
SELECT id, (SELECT max(w) FROM b WHERE b.k = a.k) FROM a;
SELECT id, EXISTS (SELECT FROM b WHERE b.k = a.k) FROM a;
SELECT id, k IN (SELECT k FROM b) AS yes, k NOT IN (SELECT k FROM b WHERE id < 5) AS no FROM a;
SELECT id, v > ANY (SELECT w FROM b) AS some, v >= ALL (SELECT w FROM b WHERE b.k = a.k) AS every FROM a;
SELECT id FROM a WHERE v <> ALL (SELECT w FROM b WHERE w > 20);
SELECT id FROM a WHERE v::text LIKE ANY (SELECT left(w::text, 1) || '%' FROM b);
SELECT id, (k, v) IN (SELECT k, w FROM b) AS found, (k, v) < ANY (SELECT k, w FROM b) AS less FROM a;
SELECT id, (k, v) = (SELECT k, w FROM b WHERE b.id = a.id) AS same FROM a;
SELECT id, ARRAY(SELECT w FROM b WHERE b.k = a.k ORDER BY id DESC) FROM a;
SELECT id, (SELECT w FROM b WHERE b.k = a.k ORDER BY w DESC, id LIMIT 1) FROM a;
SELECT id, (VALUES (v + 1)), ((SELECT v) UNION (SELECT a.v)) FROM a;
SELECT '10' IN (SELECT w FROM b) AS found;

-- Each clause.
SELECT k, count(*) FROM a GROUP BY k HAVING count(*) >= (SELECT count(*) FROM b WHERE b.k = a.k);
SELECT (SELECT min(w) FROM b WHERE b.k = a.k) AS least, count(*) FROM a GROUP BY 1;
SELECT (SELECT min(w) FROM b WHERE b.k = a.k) + 1 AS next FROM a GROUP BY (SELECT min(w) FROM b WHERE b.k = a.k);
SELECT id FROM a ORDER BY (SELECT count(*) FROM b WHERE b.k = a.k), id;
SELECT sum((SELECT count(*) FROM b WHERE b.k = a.k)), count(*) FILTER (WHERE k IN (SELECT k FROM b)) FROM a;
SELECT id, sum((SELECT max(w) FROM b WHERE b.k = a.k)) OVER (PARTITION BY k IN (SELECT k FROM b) ORDER BY id) FROM a;
SELECT id, row_number() OVER (ORDER BY id) IN (SELECT k FROM b) AS found FROM a;
VALUES (0, 0), (1, (SELECT count(*) FROM a)), (2, 2), (3, 3), (4, (SELECT max(w) FROM b));
SELECT id, generate_series(1, (SELECT count(*) FROM b WHERE b.k = a.k)) FROM a;
-- no view
SELECT id FROM a ORDER BY id DESC LIMIT (SELECT count(*) FROM b WHERE k = 1) OFFSET (SELECT 1);
-- no view
SELECT id, ARRAY(SELECT id FROM b ORDER BY id LIMIT a.k) FROM a;

-- The condition of each kind of join, reading one side and reading both.
SELECT a.id, b.id AS other FROM a JOIN b ON b.w = (SELECT max(w) FROM b c WHERE c.k = a.k);
SELECT a.id, b.id AS other FROM a LEFT JOIN b ON b.w = (SELECT max(w) FROM b c WHERE c.k = a.k);
SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.k AND b.w IN (SELECT v FROM a) AND EXISTS (SELECT FROM b WHERE id = a.id + 2);
SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.k = b.k AND EXISTS (SELECT FROM a c WHERE c.id = a.id + b.id + 1);
SELECT a.id, b.id AS other FROM a RIGHT JOIN b ON a.v = b.w OR a.id + b.id IN (SELECT k FROM b);
SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.k AND a.v + b.w IN (SELECT w FROM b);

-- Names from further out, and aggregates that belong there.
SELECT id, (SELECT sum((SELECT count(*) FROM a c WHERE c.k = b.k AND c.id <> a.id)) FROM b) FROM a;
SELECT id, (SELECT max(n) FROM (SELECT w + v AS n FROM b) s) FROM a;
SELECT k, (SELECT sum(a.v)) FROM a GROUP BY k;
SELECT (SELECT count(a.v) FROM b WHERE b.id = 1) FROM a;
SELECT k, (SELECT sum(w + max(a.v)) FROM b) FROM a GROUP BY k;
SELECT k FROM a GROUP BY k HAVING EXISTS (SELECT FROM b WHERE w = max(a.v));
SELECT id, (SELECT v) FROM a GROUP BY id;
SELECT id, (SELECT to_jsonb(a) ->> 'v') AS v, (SELECT x FROM (SELECT a.*) s (x)) FROM a;

-- A subquery that is not reached raises no error.
SELECT id, CASE WHEN v <> 0 THEN (SELECT 100 / a.v FROM b WHERE b.id = 1) END AS share FROM a;
SELECT id, CASE WHEN k = 1 THEN 0 ELSE (SELECT w FROM b WHERE b.k = a.k) END AS only FROM a;
SELECT id, coalesce(nullif(k, 2), (SELECT w FROM b WHERE b.k = a.k)) FROM a;
SELECT id, k = 1 OR (SELECT w FROM b WHERE b.k = a.k) > 0 AS test FROM a;
SELECT id FROM a WHERE k <> 1 AND (SELECT w FROM b WHERE b.k = a.k) > 0;
SELECT id, CASE WHEN v <> 0 THEN 300 / v IN (SELECT w FROM b) END AS found FROM a;
SELECT sum(100 / v) FILTER (WHERE v <> 0), max((SELECT w FROM b WHERE b.k = a.k)) FILTER (WHERE k <> 1) FROM a;

-- LATERAL.
SELECT a.id, s.w FROM a, LATERAL (SELECT w FROM b WHERE b.k = a.k ORDER BY id DESC LIMIT 1) s;
SELECT a.id, s.n FROM a LEFT JOIN LATERAL (SELECT count(*) AS n FROM b WHERE b.k = a.k) s ON s.n > a.id;
SELECT a.id, b.id AS other, n FROM a, b LEFT JOIN LATERAL (SELECT v + w AS n) s ON n > 50;
SELECT a.id, x, y FROM a, LATERAL (VALUES (v), (k)) p (x), LATERAL (SELECT x + id AS y) q;

-- error
SELECT (SELECT w FROM b WHERE b.k = a.k) FROM a;

INSERT INTO a VALUES (6, 3, 20), (7, 2, 7);
UPDATE b SET w = w + 10 WHERE k = 1;
-- restart
DELETE FROM b WHERE k IS NULL OR w IS NULL;
UPDATE a SET v = 0 WHERE id = 3;
DELETE FROM b;
DELETE FROM a;
