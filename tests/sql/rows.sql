-- Row constructors, whole rows, and the predicates and calls that have a syntax of their own.
CREATE TABLE p (id int PRIMARY KEY, a int, b text);
CREATE TABLE q (id int, c int);
INSERT INTO p VALUES (1, 1, 'x'), (2, 1, 'y'), (3, NULL, 'x'), (4, 2, NULL), (5, NULL, NULL);
INSERT INTO q VALUES (1, 7), (2, NULL), (9, 9), (NULL, NULL);

SELECT id, (a, b) = (1, 'x') AS eq, (a, b) <> (1, 'x') AS ne, (a, b) < (1, 'y') AS lt, (a, b, id) >= (1, 'y', 3) AS ge FROM p;
SELECT id, (a, b) IN ((1, 'x'), (2, 'z')) AS listed, (a, b) BETWEEN (1, 'y') AND (2, 'a') AS within FROM p;
SELECT id, (a, b) IS NULL AS none, ROW(a, b) IS NOT NULL AS every, (a, b) IS DISTINCT FROM (NULL, 'x') AS other FROM p;
SELECT id, (ROW(a, b)).f2, ROW(p.*, 0)::text AS longer, (p).a, (CASE WHEN a = 1 THEN (a, b) END)::text AS maybe FROM p;
SELECT (p).* FROM p;

-- A whole row is NULL where a join pads it, and not where all its columns are NULL.
SELECT to_jsonb(p) AS l, to_jsonb(q.*) AS r FROM p FULL JOIN q USING (id);
SELECT count(q), count(q.*) AS again, count(*) AS every FROM p LEFT JOIN q ON q.c IS NULL AND p.id < 3;
SELECT p.id, jsonb_agg(s) FROM p LEFT JOIN (SELECT id, c + 1 AS d FROM q) s ON s.id = p.id GROUP BY p.id;
SELECT j::text FROM (p JOIN q USING (id)) j;

SELECT * FROM p NATURAL JOIN q;
SELECT * FROM p NATURAL FULL JOIN q NATURAL FULL JOIN (VALUES (9), (8)) v (id);
SELECT * FROM p NATURAL JOIN (SELECT 0 AS z) s;
SELECT u.id, p.id AS own FROM p RIGHT JOIN q USING (id) AS u;
SELECT j.n, j.c, o.b FROM (p LEFT JOIN q USING (id)) j (n) JOIN p o ON o.id = j.n + 1;

SELECT DISTINCT ON (a) id, b FROM p ORDER BY a, b DESC, id;
SELECT DISTINCT ON (b, a % 2) b, a % 2 AS odd FROM p;
SELECT * FROM (SELECT id FROM p ORDER BY a FETCH FIRST 1 ROW WITH TIES) s;
(SELECT id FROM p) ORDER BY b USING >, id LIMIT 3;

SELECT id, a BETWEEN SYMMETRIC 3 AND 2 AS yes, a NOT BETWEEN SYMMETRIC 1 AND 0 AS no FROM p;
SELECT id, a = ANY ('{1,3}') AS some, b NOT LIKE ALL (ARRAY['x%', 'z%']) AS none, b ~ SOME (ARRAY['y']) AS re FROM p;
SELECT id, b SIMILAR TO '(x|z)%' AS yes, b NOT SIMILAR TO '#_' ESCAPE '#' AS no FROM p;
SELECT id, (ARRAY[[1, 2], [3, a]])[2][2] AS corner, (ARRAY[1, 2, 3])[a:] AS rest, (jsonb '{"xk": [5]}')[b || 'k'][0] AS j FROM p;
SELECT substring('hello' FOR 2 FROM 2), overlay('hello' PLACING 'J' FROM 1), trim(BOTH FROM ' x '), position('l' IN 'hello');
SELECT substring('foobar' SIMILAR '%#"o_b#"%' ESCAPE '#'), normalize(U&'e\0301', NFC), 'a' IS NFD NORMALIZED;
SELECT '{"a": 1, "a": 2}' IS JSON OBJECT AS o, '{"a": 1, "a": 2}' IS JSON WITH UNIQUE KEYS AS u, '1' IS NOT JSON ARRAY AS a;
SELECT (date '2024-01-01', date '2024-02-01') OVERLAPS (date '2024-01-31', interval '1 day');
SELECT interval '1-2' YEAR TO MONTH AS a, interval '1 2' DAY TO HOUR AS b, interval '1:30' MINUTE TO SECOND AS c, interval '1 2:03:04' HOUR AS d;
SELECT interval '1.5' DAY AS a, interval '1.2345' SECOND (2) AS b, interval (1) '0.26 s' AS c, '90 min'::interval::interval HOUR AS d;
SELECT make_interval(1, days => 3, secs := 1.5), concat_ws('-', VARIADIC string_to_array('a b', ' ')), format('%s%s', VARIADIC ARRAY[1, 2]);
SELECT pg_typeof(sum(a))::text AS total, pg_typeof(NULL)::text AS none, pg_typeof(ARRAY[1.5])::text AS list FROM p;
SELECT 1 AS U&"d\0061ta", 'one '
    'string' AS a_name_that_is_longer_than_the_sixty_three_bytes_that_any_name_may_have;

-- An aggregate or a set counts even as an argument that is not used.
CREATE FUNCTION one(x int) RETURNS int LANGUAGE sql AS 'SELECT 1';
SELECT one(max(a)), pg_typeof(generate_series(1, 2))::text AS kind FROM p;

UPDATE p SET a = 2 WHERE id = 1;
-- restart
DELETE FROM q WHERE id IS NULL OR id = 1;

-- Words that start clauses in other dialects are ordinary aliases.
CREATE TABLE aliased (a int);
INSERT INTO aliased VALUES (1), (1), (2);
SELECT pivot.a, semi.a AS b FROM aliased pivot, aliased semi WHERE pivot.a < semi.a;
SELECT format.a FROM aliased l JOIN aliased format ON l.a = format.a;
SELECT count(*) FROM aliased partition GROUP BY ALL partition.a;
SELECT qualify.a FROM aliased qualify;
