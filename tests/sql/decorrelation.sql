-- Subqueries of the shapes that are hard to turn into joins.
CREATE TABLE a (id int PRIMARY KEY, k int, v int);
CREATE TABLE b (id int PRIMARY KEY, k int, w int);
CREATE TABLE c (k int, note text);
CREATE TABLE spelled (id int PRIMARY KEY, n numeric, f float8, i interval, j jsonb, t json);

-- These views begin on empty tables. A count of no rows is 0, and a sum is NULL.
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k) AS n FROM a;
SELECT id, (SELECT count(*) + coalesce(sum(w * 2), -1) FROM b WHERE b.k = a.k) AS n FROM a;
SELECT id FROM a WHERE (SELECT count(*) FROM b WHERE b.k = a.k) = 0;
SELECT id FROM a WHERE v NOT IN (SELECT w FROM b);
SELECT id, v IN (SELECT w FROM b) AS found FROM a;
SELECT id FROM a WHERE v > (SELECT avg(w) FROM b);

INSERT INTO a VALUES (1, 1, 10), (2, 1, 20), (3, 2, 0), (4, NULL, 15), (5, 5, NULL), (6, 3, 5);
INSERT INTO b VALUES (1, 1, 10), (2, 1, 15), (3, 2, 5), (4, NULL, 20), (5, 4, 0);
INSERT INTO c VALUES (1, 'x'), (1, 'x'), (2, 'y'), (NULL, 'z'), (7, NULL);
INSERT INTO spelled VALUES (1, 1.0, 0, '1 day', '1.0', '{"a":1}'), (2, 1.00, '-0', '24 hours', '1.00', '{"a": 1}'),
    (3, NULL, NULL, NULL, NULL, NULL);

-- Aggregates under inequalities, HAVING and GROUP BY.
SELECT id, (SELECT count(*) FROM b WHERE b.w < a.v) AS n FROM a;
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k AND a.v > 10) AS n FROM a;
SELECT id, (SELECT count(*) FROM b WHERE b.k IS NOT DISTINCT FROM a.k) AS n FROM a;
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k HAVING count(*) < 2) AS n FROM a;
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k GROUP BY b.k) AS n FROM a;
SELECT id, (SELECT sum(b.w + a.v) FROM b WHERE b.k = a.k OR a.k IS NULL) AS total FROM a;
SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k = a.k HAVING count(*) = 0);

-- Three-valued IN, ANY and ALL.
SELECT id, v NOT IN (SELECT w FROM b WHERE b.k = a.k) AS absent FROM a;
SELECT id, v > ALL (SELECT w FROM b) AS above, v < ANY (SELECT w FROM b) AS below FROM a;
SELECT id FROM a WHERE v <> ALL (SELECT w FROM b WHERE b.id < a.id);
SELECT id FROM a WHERE v >= ANY (SELECT w FROM b);
SELECT id, (k, v) IN (SELECT k, w FROM b) AS found FROM a;
SELECT id FROM a WHERE (k, v) NOT IN (SELECT k, w FROM b);
SELECT id FROM a WHERE k IN (SELECT k FROM b UNION SELECT k FROM c) OR v IS NULL;

-- Limits, windows and lists for each outer row.
SELECT id, (SELECT w FROM b WHERE b.k = a.k ORDER BY w DESC, id LIMIT 1) AS top FROM a;
SELECT a.id, q.w FROM a LEFT JOIN LATERAL (SELECT w FROM b WHERE w <= v ORDER BY w, id OFFSET 1 LIMIT 2) q ON true;
SELECT a.id, q.w FROM a, LATERAL (SELECT w FROM b ORDER BY id LIMIT a.k) q;
SELECT a.id, q.* FROM a, LATERAL (SELECT w, sum(w) OVER (ORDER BY b.id) AS running FROM b WHERE b.id >= a.id) q;
SELECT id, ARRAY(SELECT w FROM b WHERE b.k = a.k ORDER BY id DESC LIMIT 2) AS latest FROM a;
SELECT id, (SELECT string_agg(w::text, ',') FROM (SELECT w FROM b WHERE w > v ORDER BY w) q) AS list FROM a;
SELECT id, (SELECT sum(g) FROM generate_series(1, a.k) g) AS total FROM a;
SELECT a.id, g FROM a LEFT JOIN LATERAL generate_series(2, a.k) g ON true;

-- Padding of an outer join hides what the subquery computes from the outer row.
SELECT a.id, q.* FROM a LEFT JOIN LATERAL (SELECT a.v AS copied, coalesce(w, 0) AS w FROM b WHERE b.k = a.k) q ON true;

-- Joins, unions and constant rows inside the subquery.
SELECT id, (SELECT count(*) FROM b, c WHERE b.k = a.k AND c.k = a.k) AS n FROM a;
SELECT id, (SELECT count(note) FROM b LEFT JOIN c ON c.k = b.k AND c.k < a.id) AS n FROM a;
SELECT a.id, q.* FROM a, LATERAL (SELECT x.w, y.note FROM (SELECT * FROM b WHERE w <= v) x
    FULL JOIN (SELECT * FROM c WHERE c.k <> a.id) y ON x.k = y.k) q;
SELECT a.id, q.* FROM a, LATERAL (SELECT w FROM b WHERE b.k = a.k UNION ALL SELECT k FROM c WHERE c.k = a.k) q;
SELECT a.id, q.* FROM a, LATERAL (SELECT k FROM b WHERE w < v EXCEPT SELECT a.k) q;
SELECT a.id, q.* FROM a, LATERAL (VALUES (a.k, 'k'), (a.v, 'v'), (0, NULL)) q;

-- Subqueries within subqueries, and arguments that earlier subqueries give.
SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.k = a.k AND NOT EXISTS (SELECT FROM c WHERE c.k = b.id AND c.k <= a.id));
SELECT id, (SELECT max(w + (SELECT count(*) FROM c WHERE c.k < a.id AND c.k = b.k)) FROM b) AS most FROM a;
SELECT a.id, p.n, q.m FROM a, LATERAL (SELECT count(*) AS n FROM b WHERE w < v) p, LATERAL (SELECT count(*) AS m FROM c WHERE c.k < p.n) q;

-- No error comes from a row that the subquery does not ask for.
SELECT id, (SELECT sum(100 / w) FROM b WHERE b.k = a.k) AS total FROM a;
SELECT id FROM a WHERE (SELECT 100 / sum(w) FROM b WHERE b.k = a.k) > 3;
SELECT id FROM a WHERE EXISTS (SELECT 1 / 0 FROM b WHERE b.k = a.k);
SELECT id, CASE WHEN v <> 0 THEN (SELECT count(*) FROM b WHERE w > 100 / v) END AS n FROM a;
SELECT id, CASE WHEN k > 1 THEN (SELECT w FROM b WHERE b.k = a.k) END AS w FROM a;
SELECT id FROM a WHERE k > 1 AND (SELECT w FROM b WHERE b.k = a.k) = 5;
-- error
SELECT id, (SELECT w FROM b WHERE b.k = a.k) FROM a;

-- Equal values that print differently are different arguments.
SELECT id, (SELECT max(n::text || w) FROM b WHERE w > n) AS shown FROM spelled;
SELECT id, (SELECT max(concat(f, i, j, t, w)) FROM b) AS shown FROM spelled;

UPDATE b SET w = NULL WHERE id = 2;
INSERT INTO b VALUES (6, 3, 5), (7, 1, 30);
UPDATE a SET k = 3, v = 30 WHERE id = 4;
-- restart
DELETE FROM b WHERE w IS NULL OR k IS NULL;
DELETE FROM a WHERE id = 1;
DELETE FROM spelled WHERE id = 1;
UPDATE c SET k = k + 1;
DELETE FROM b;
INSERT INTO b VALUES (1, NULL, NULL);
DELETE FROM a;

-- Rows that a query looks up by key, for a list or for few other rows.
INSERT INTO a VALUES (1, 1, 1), (2, 1, 3), (3, NULL, 3);
INSERT INTO b VALUES (2, 3, 1), (3, 3, 7);
SELECT * FROM a WHERE id IN (3, 1, 3, 8, NULL);
SELECT * FROM a WHERE id = ANY ('{2, NULL, 2, 9}');
SELECT * FROM a WHERE id IN (SELECT k FROM b ORDER BY id LIMIT 3);
SELECT * FROM a WHERE id > (SELECT min(w) FROM b);
SELECT a.id, b.w FROM (SELECT * FROM a ORDER BY id LIMIT 3) a LEFT JOIN b ON b.id = a.k;
DELETE FROM a WHERE id IN (SELECT k FROM b ORDER BY id DESC LIMIT 2);

-- A range that is open above ends where the NULLs begin.
CREATE TABLE sparse (id int PRIMARY KEY, k int, v int);
CREATE INDEX ON sparse (k, v);
INSERT INTO sparse VALUES (1, 1, 1), (2, 1, NULL), (3, NULL, 5), (4, 2, 7), (5, 1, 2147483647);
SELECT id FROM sparse WHERE k >= 1;
SELECT id FROM sparse WHERE k = 1 AND v > 1;

-- Computed values as keys, and one that another condition keeps from failing.
SELECT id FROM sparse s WHERE NOT EXISTS (SELECT FROM sparse n WHERE n.k >= s.k AND n.id = s.id + 1);
SELECT id FROM sparse s WHERE k = 2 OR EXISTS (SELECT FROM sparse n WHERE n.k >= s.k AND n.id = s.id + 1);
-- no view
SELECT id, (SELECT max(id) FROM sparse n WHERE s.id <> 1 AND n.id = 4 / (s.id - 1)) AS found FROM sparse s;
-- no view
SELECT id, CASE WHEN k = 1 THEN (SELECT k FROM sparse n WHERE s.id <> 1 AND n.id = 4 / (s.id - 1)) END AS found
FROM sparse s;
