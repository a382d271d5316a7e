-- ORDER BY, LIMIT and OFFSET. Each order here is total, or its ties look alike.
CREATE TABLE t (id int PRIMARY KEY, name text, score numeric, team int);
INSERT INTO t VALUES
    (3, 'bo', 10, 1), (-1, 'Bo', 9.5, 2), (2, NULL, NULL, 1), (10, 'é', -2, NULL), (7, '', 10, 2),
    (0, 'b', 100, 1);
CREATE MATERIALIZED VIEW teams AS SELECT team, sum(score) AS total FROM t GROUP BY team;

SELECT * FROM t ORDER BY id;
SELECT * FROM t ORDER BY id DESC;
SELECT name FROM t ORDER BY name;
SELECT name FROM t ORDER BY name DESC;
SELECT name FROM t ORDER BY name NULLS FIRST;
SELECT id FROM t ORDER BY score DESC NULLS LAST, id;
SELECT team, id FROM t ORDER BY 1 DESC, 2;
SELECT -id AS id FROM t ORDER BY id;
SELECT -id AS id FROM t ORDER BY t.id;
SELECT name FROM t ORDER BY id % 3, length(name), id;
SELECT team FROM t GROUP BY team ORDER BY count(*) DESC, team;
SELECT DISTINCT team FROM t ORDER BY team;
SELECT * FROM teams ORDER BY total DESC LIMIT 2;
SELECT id FROM t ORDER BY id LIMIT 2;
SELECT id FROM t ORDER BY id LIMIT 2 OFFSET 3;
SELECT id FROM t ORDER BY id OFFSET 4;
SELECT id FROM t ORDER BY id LIMIT 100 OFFSET 100;
SELECT id FROM t ORDER BY id LIMIT ALL;
SELECT id FROM t ORDER BY id LIMIT NULL;
SELECT id FROM t ORDER BY id LIMIT 1 + 1;
SELECT id FROM t ORDER BY id DESC OFFSET 1 ROW FETCH FIRST 2 ROWS ONLY;
SELECT id FROM t LIMIT 0;
SELECT 1 AS one FROM t LIMIT 3;
SELECT a.id, b.total FROM t a LEFT JOIN teams b USING (team) ORDER BY b.total, a.id LIMIT 4;
SELECT id FROM (SELECT * FROM t ORDER BY id LIMIT 3) AS first WHERE team = 1 ORDER BY id;
SELECT * FROM (VALUES (2, 'b'), (1.5, NULL)) AS pairs (n, letter) ORDER BY n;

UPDATE t SET score = -score WHERE team = 1;
INSERT INTO t VALUES (-5, 'z', 'NaN', 3);
DELETE FROM t WHERE id IN (-1, 10);
