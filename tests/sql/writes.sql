-- INSERT, UPDATE and DELETE: what they affect, and that one which fails leaves no trace.
CREATE TABLE t (id int PRIMARY KEY, a int, b int, name text NOT NULL);
CREATE TABLE bag (n numeric, label varchar);

SELECT * FROM t;
SELECT * FROM bag;
SELECT count(*), sum(a) FROM t;

INSERT INTO t VALUES (1, 1, 2, 'one');
INSERT INTO t (name, id) VALUES ('two', 2), ('three', 1 + 2);
INSERT INTO t VALUES ('4', 4.5, DEFAULT, 44);
INSERT INTO bag VALUES (1);
INSERT INTO bag VALUES (1), (1), (NULL);
INSERT INTO bag SELECT id, name FROM t WHERE id > 2;
INSERT INTO bag SELECT * FROM bag;
INSERT INTO bag (label) SELECT name FROM t WHERE false;
INSERT INTO bag SELECT '2.50', NULL;
UPDATE t SET a = b, b = a;
UPDATE t AS alias SET a = alias.id * 10 WHERE alias.a IS NULL;
UPDATE t SET a = a;
UPDATE t SET a = 0 WHERE id = 99;
UPDATE t SET id = id + 100 WHERE id > 2;
UPDATE t SET b = DEFAULT, a = 2.5 WHERE id = 1;
UPDATE bag SET n = n + 1 WHERE n = 1;

-- error
INSERT INTO t VALUES (5, 0, 0, 'five'), (6, 0, 0, NULL);
-- error
UPDATE t SET id = 1 WHERE id = 2;
-- error
UPDATE t SET id = 77;
-- error
INSERT INTO t (name) VALUES ('keyless');
-- error
INSERT INTO t VALUES (5, 0, 0, 'five'), (6, 1 / 0, 0, 'six');
-- error
INSERT INTO t VALUES (5, 3000000000, 0, 'five');
-- error
UPDATE t SET a = 1 / (id - 103);
-- error
UPDATE t SET name = nullif(name, 'two');
-- error
DELETE FROM t WHERE 1 / (id - 103) = 0;

-- restart
DELETE FROM t WHERE id = 2;
DELETE FROM t WHERE id = 2;
INSERT INTO t VALUES (2, 0, 0, 'two again');
DELETE FROM bag AS b WHERE b.n = 2;
DELETE FROM bag WHERE NULL;
DELETE FROM bag;
