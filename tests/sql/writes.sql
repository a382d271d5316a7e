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

-- Defaults, limits and generated columns.
CREATE TABLE boxes (
    id int PRIMARY KEY,
    code char(3) DEFAULT 'x' NOT NULL,
    side numeric(4, 1) DEFAULT 1.25 * 2,
    area numeric(6, 1) GENERATED ALWAYS AS (side * side) STORED,
    tags varchar(2)[]
);
SELECT * FROM boxes;
INSERT INTO boxes (id) VALUES (1);
INSERT INTO boxes VALUES (2, 'ab', 3.14, DEFAULT, '{a,bc}'), (3, DEFAULT, NULL, DEFAULT, NULL);
INSERT INTO boxes (id, side) SELECT id + 10, side + 0.06 FROM boxes;
UPDATE boxes SET (side, code) = (side + 1, 'q') WHERE id < 3;
UPDATE boxes SET side = DEFAULT WHERE side IS NULL;
-- error
INSERT INTO boxes (id, area) VALUES (4, 1);
-- error
UPDATE boxes SET area = 1;
-- error
UPDATE boxes SET side = 1000;
-- error
UPDATE boxes SET tags = '{abc}';
-- error
CREATE TABLE wrong (a int GENERATED ALWAYS AS (1) STORED, b int GENERATED ALWAYS AS (a) STORED);
-- error
CREATE TABLE wrong (a int DEFAULT (SELECT 1));

-- ON CONFLICT.
INSERT INTO boxes (id, side) VALUES (1, 9), (20, 9), (20, 8) ON CONFLICT DO NOTHING;
INSERT INTO boxes AS b (id, side) VALUES (1, 1), (2, 50), (21, 1)
ON CONFLICT (id) DO UPDATE SET side = b.side + excluded.side WHERE excluded.area < 100;
INSERT INTO boxes (id) SELECT id FROM boxes WHERE id > 10
ON CONFLICT ON CONSTRAINT boxes_pkey DO UPDATE SET id = boxes.id + 100, side = (SELECT min(side) FROM boxes);
-- error
INSERT INTO boxes (id) VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET side = 1;
-- error
INSERT INTO boxes (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 2;
-- error
INSERT INTO boxes (id) VALUES (1) ON CONFLICT (code) DO NOTHING;
-- error
INSERT INTO boxes (id, code) VALUES (1, NULL) ON CONFLICT DO NOTHING;
-- error
INSERT INTO boxes (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET side = side + 1;

-- Other tables in a write.
CREATE TABLE moves (box, step) AS VALUES (1, 2), (1, 2), (2, 3), (9, 9);
SELECT * FROM moves;
UPDATE boxes b SET side = side + m.step FROM moves m WHERE m.box = b.id;
UPDATE boxes SET (code, side) = (SELECT 'n' || count(*), max(step) FROM moves WHERE box = id) WHERE id < 4;
-- restart
DELETE FROM moves USING boxes WHERE box = id AND side = 2;
DELETE FROM boxes WHERE id NOT IN (SELECT box FROM moves) AND id > 100;
INSERT INTO moves VALUES ((SELECT max(id) FROM boxes), 0);
-- error
DELETE FROM moves RETURNING 1 / step;
TRUNCATE TABLE moves;
