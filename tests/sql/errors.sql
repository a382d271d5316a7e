-- Mistakes, each with PostgreSQL's SQLSTATE and position.
CREATE TABLE t (id int PRIMARY KEY, name text);
CREATE TABLE u (id int);
INSERT INTO t VALUES (1, 'one');
SELECT * FROM t;

-- error
SELEC 1;
-- error
SELECT * FROM;
-- error
SELECT id FROM t WHERE id = = 1;
-- error
SELECT (1 + 2;
-- error
SELECT 'é', id,
       nickname
FROM t;
-- error
SELECT * FROM nowhere;
-- error
SELECT * FROM nowhere.t;
-- error
SELECT x.id FROM t;
-- error
SELECT t.id FROM t AS renamed;
-- error
SELECT t.nickname FROM t;
-- error
SELECT id FROM t, u;
-- error
SELECT * FROM t, t;
-- error
SELECT * FROM t JOIN u USING (name);
-- error
SELECT * FROM t JOIN u ON t.name = u.id;
-- error
SELECT * FROM t JOIN u ON t.id;
-- error
SELECT nothing(id) FROM t;
-- error
SELECT sum(name) FROM t;
-- error
SELECT id + true FROM t;
-- error
SELECT id FROM t WHERE name;
-- error
SELECT id FROM t WHERE id = 'one';
-- error
SELECT '{'::jsonb;
-- error
SELECT '2024-02-30'::date;
-- error
SELECT id::nothing FROM t;
-- error
SELECT true::date;
-- error
SELECT CASE WHEN true THEN id ELSE name END FROM t;
-- error
SELECT name, count(*) FROM t;
-- error
SELECT id FROM t GROUP BY name;
-- error
SELECT name FROM t GROUP BY name HAVING id > 1;
-- error
SELECT id FROM t WHERE count(*) > 1;
-- error
SELECT sum(count(*)) FROM t;
-- error
SELECT id FROM t GROUP BY 2;
-- error
SELECT id FROM t ORDER BY 2;
-- error
SELECT id FROM t ORDER BY nickname;
-- error
SELECT id FROM t LIMIT -1;
-- error
SELECT id FROM t LIMIT id;
-- error
SELECT 1 / (id - 1) FROM t;
-- error
SELECT 2147483647 + id FROM t;
-- error
SELECT name::int FROM t;
-- error
SELECT jsonb_build_object('key');
-- error
INSERT INTO nowhere VALUES (1);
-- error
INSERT INTO t (nickname) VALUES (1);
-- error
INSERT INTO t (id, id) VALUES (1, 2);
-- error
INSERT INTO t VALUES (2, 'two', 3);
-- error
INSERT INTO t (id, name) VALUES (2);
-- error
INSERT INTO t VALUES (2, 'two'), (3);
-- error
INSERT INTO t VALUES ('two', 'two');
-- error
INSERT INTO t VALUES (true, 'two');
-- error
UPDATE t SET nickname = 1;
-- error
UPDATE t SET id = name;
-- error
UPDATE t SET id = max(id);
-- error
DELETE FROM t WHERE nickname = 1;
-- error
CREATE TABLE t (id int);
-- error
CREATE TABLE v (id int, id text);
-- error
CREATE TABLE v (id nothing);
-- error
CREATE TABLE v (id int, PRIMARY KEY (nickname));
-- error
CREATE TABLE v (a int PRIMARY KEY, b int PRIMARY KEY);
-- error
CREATE MATERIALIZED VIEW v AS SELECT nickname FROM t;
-- error
DROP TABLE nowhere;
-- error
DROP MATERIALIZED VIEW t;
-- error
SHOW nothing;
