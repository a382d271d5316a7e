-- Every kind of join, with NULL keys, repeated keys and rows that gain and lose their last match.
CREATE TABLE l (id int PRIMARY KEY, k int, v int);
CREATE TABLE r (k bigint, w int, note text);
CREATE TABLE s (k numeric PRIMARY KEY, label varchar);

-- These views begin on empty tables.
SELECT l.id, r.w FROM l JOIN r ON l.k = r.k;
SELECT l.id, r.w FROM l LEFT JOIN r ON l.k = r.k;
SELECT l.id, r.w FROM l RIGHT JOIN r ON l.k = r.k;
SELECT l.id, r.w FROM l FULL JOIN r ON l.k = r.k;

INSERT INTO l VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30), (4, NULL, 40), (5, 5, NULL);
INSERT INTO r VALUES (1, 15, 'a'), (1, 15, 'a'), (1, 25, 'b'), (3, 5, 'c'), (NULL, 40, NULL);
INSERT INTO s VALUES (1.0, 'a'), (3, 'c'), (2.5, 'z');

-- These begin with a backfill.
SELECT l.id, r.w FROM l JOIN r ON l.k = r.k AND l.v < r.w;
SELECT l.id, r.w FROM l LEFT OUTER JOIN r ON l.k = r.k AND l.v > r.w;
SELECT l.id, r.w FROM l RIGHT JOIN r ON l.k = r.k AND l.v + 10 < r.w;
SELECT l.id, r.w FROM l FULL JOIN r ON l.k = r.k AND l.v > r.w;
SELECT l.id, r.w FROM l LEFT JOIN r ON l.k = r.k AND l.v = 10;
SELECT l.id, r.w FROM l LEFT JOIN r ON l.k = r.k AND r.note = 'b';
SELECT l.id, r.w FROM l FULL JOIN r ON l.k = r.k AND l.v = 10 AND r.note = 'b';
SELECT l.id, r.w FROM l LEFT JOIN r ON l.k = r.k WHERE r.note = 'b';
SELECT l.id FROM l LEFT JOIN r ON l.k = r.k WHERE r.k IS NULL;
SELECT l.id, r.w FROM l FULL JOIN r ON l.k = r.k WHERE coalesce(l.v, 0) < 25;
SELECT l.id, r.w FROM l JOIN r ON l.k IS NOT DISTINCT FROM r.k;
SELECT l.id, r.w FROM l LEFT JOIN r ON l.k + 1 = r.k;
SELECT l.id, r.w FROM l JOIN r ON l.k = r.k AND l.v + 5 = r.w;
SELECT l.id, s.label FROM l LEFT JOIN s ON l.k = s.k;
SELECT r.w, s.k FROM r FULL JOIN s ON r.note = s.label;

-- No equality.
SELECT l.id, r.w FROM l JOIN r ON l.v < r.w;
SELECT l.id, r.w FROM l LEFT JOIN r ON l.k = r.k OR l.v = r.w;
SELECT l.id, r.w FROM l LEFT JOIN r ON false;
SELECT l.id, s.label FROM l CROSS JOIN s;
SELECT l.id, s.label, r.w FROM l, s, r WHERE l.k = r.k AND r.note = s.label;

SELECT * FROM l JOIN r USING (k);
SELECT * FROM l RIGHT JOIN r USING (k);
SELECT k, l.k AS left_k, r.k AS right_k FROM l FULL JOIN r USING (k);
SELECT * FROM l LEFT JOIN r USING (k);

-- Self-joins see a change on both sides at once.
SELECT a.id AS a, b.id AS b FROM l a JOIN l b ON a.k = b.k;
SELECT a.id AS a, b.id AS b FROM l a LEFT JOIN l b ON a.k = b.k AND a.id < b.id;
SELECT a.id AS a, b.id AS b FROM l a FULL JOIN l b ON a.k = b.id;
SELECT a.w AS a, b.w AS b FROM r a FULL JOIN r b ON a.k = b.k AND a.w <> b.w;

SELECT l.id, r.w, s.label FROM l LEFT JOIN r ON l.k = r.k LEFT JOIN s ON r.note = s.label;
SELECT l.id, r.w, s.label FROM l LEFT JOIN (r JOIN s ON r.note = s.label) ON l.k = r.k;
SELECT l.id, r.w, s.label FROM l FULL JOIN r ON l.k = r.k FULL JOIN s ON s.k = coalesce(l.k, r.k);
SELECT l.id, sub.one, sub.w FROM l LEFT JOIN (SELECT k, 1 AS one, coalesce(w, 0) AS w FROM r) sub USING (k);
SELECT l.id, sub.n FROM l LEFT JOIN (SELECT k, count(*) AS n FROM r GROUP BY k) sub ON l.k = sub.k;
SELECT l.k, count(*) AS n, count(r.w) AS matched, sum(r.w) FROM l LEFT JOIN r ON l.k = r.k GROUP BY l.k;
SELECT count(*) FROM l FULL JOIN r ON l.k = r.k;

INSERT INTO r VALUES (2, 29, 'z');
INSERT INTO r VALUES (2, 45, 'b'), (5, NULL, 'a');
DELETE FROM r WHERE w = 29;
UPDATE l SET k = 3 WHERE id = 1;
UPDATE l SET v = v + 20;
-- restart
UPDATE r SET k = NULL WHERE note = 'b';
UPDATE l SET k = 1 WHERE k IS NULL;
UPDATE r SET w = w + 30, k = coalesce(k, 2);
UPDATE s SET k = 2 WHERE label = 'z';
DELETE FROM r WHERE note = 'a';
-- restart
UPDATE l SET id = id + 10, k = k + 1;
DELETE FROM l;
INSERT INTO l VALUES (1, 2, 1), (2, NULL, NULL);
DELETE FROM r;
DELETE FROM s;
