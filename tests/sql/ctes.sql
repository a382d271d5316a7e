-- WITH queries: shared, nested, correlated, volatile and recursive.
CREATE TABLE staff (id int PRIMARY KEY, boss int, pay int);
INSERT INTO staff VALUES (1, NULL, 90), (2, 1, 50), (3, 1, 60), (4, 2, 30), (5, 4, 10);

WITH cost (who, total) AS (SELECT boss, sum(pay) FROM staff GROUP BY boss)
SELECT who FROM cost WHERE total > (SELECT avg(total) FROM cost);
WITH staff AS (SELECT * FROM staff WHERE pay > 20), rich AS MATERIALIZED (SELECT id FROM staff WHERE pay > 50)
SELECT id FROM rich UNION ALL (WITH rich AS (SELECT -id AS id FROM rich) TABLE rich);
WITH RECURSIVE plain AS (SELECT id FROM staff UNION SELECT boss FROM staff) SELECT * FROM plain;

-- One that reads an outer row, used at two depths.
SELECT id, (
    WITH team AS (SELECT pay FROM staff WHERE boss = s.id)
    SELECT count(*) FROM team t WHERE pay >= (SELECT max(pay) FROM team WHERE pay <= t.pay + s.pay)
) FROM staff s;

-- All the readers of a volatile one see the same rows.
-- no view
WITH draw AS (SELECT id, random() AS r FROM staff) SELECT count(*) FROM draw a JOIN draw b USING (id, r);
-- no view
WITH draw AS (SELECT random() AS r) SELECT count(DISTINCT (SELECT r + 0 * id FROM draw)) FROM staff;

-- no view
WITH RECURSIVE chain AS (
    SELECT id, ARRAY[id] AS path FROM staff WHERE boss IS NULL
    UNION ALL SELECT s.id, path || s.id FROM staff s JOIN chain c ON s.boss = c.id
) SELECT * FROM chain ORDER BY path;
-- no view
WITH RECURSIVE ring (n) AS (VALUES (0) UNION SELECT (n + 2) % 5 FROM ring) SELECT n FROM ring;
-- no view
WITH RECURSIVE endless (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM endless) SELECT n FROM endless LIMIT 4;
-- no view
SELECT id, (
    WITH RECURSIVE up (id) AS (SELECT s.boss UNION ALL SELECT boss FROM staff JOIN up USING (id))
    SELECT count(id) FROM up
) FROM staff s;
-- no view
WITH RECURSIVE a (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM a WHERE n < 3),
    b (n) AS (SELECT n FROM a UNION ALL SELECT n * 10 FROM b WHERE n < (SELECT max(n) * 10 FROM a))
SELECT x.n, y.n AS m FROM b x JOIN b y ON x.n = y.n * 10;

UPDATE staff SET boss = 3, pay = 70 WHERE id = 4;
-- restart
DELETE FROM staff WHERE id = 3;
