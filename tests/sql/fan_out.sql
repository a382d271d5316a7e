-- Joins in which one change has more pairs than an operator gives at once.
CREATE TABLE wide (id int PRIMARY KEY, k int, body text);
CREATE TABLE narrow (id int PRIMARY KEY, k int);

SELECT count(*), sum(length(body || n.id)) FROM wide w JOIN narrow n USING (k);
SELECT count(*), count(n.id) AS matched, sum(length(body || n.id)) FROM wide w FULL JOIN narrow n USING (k);
SELECT count(*), sum(length(body || n.id)) FROM wide w JOIN narrow n ON w.id < n.id;
SELECT count(*), count(w.id) AS matched, sum(length(body || n.id))
FROM wide w FULL JOIN narrow n ON w.k = n.k AND n.id % 3 <> length(body) % 3;

INSERT INTO narrow SELECT n, n % 2 FROM generate_series(1, 60) AS n;
INSERT INTO wide SELECT n, n % 3, repeat('x', 50000 + n) FROM generate_series(1, 24) AS n;
INSERT INTO narrow VALUES (61, 2), (62, 2);
-- restart
UPDATE wide SET k = 2 WHERE k = 0;
DELETE FROM narrow WHERE k = 2;
DELETE FROM wide;
