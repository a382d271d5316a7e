-- Schemas and the search path.
CREATE SCHEMA shop;
CREATE SCHEMA IF NOT EXISTS shop;
-- error
CREATE SCHEMA shop;
-- error
CREATE SCHEMA pg_mine;
-- error
CREATE TABLE nowhere.t (a int);
CREATE TABLE shop.items (id int PRIMARY KEY, name text NOT NULL, price numeric(6, 2) DEFAULT 1);
INSERT INTO shop.items VALUES (1, 'tea', 2.555), (2, 'jam', DEFAULT), (3, 'rye', 4);
SELECT shop.items.id, items.price FROM shop.items;
-- error
SELECT * FROM items;
-- error
DROP SCHEMA shop;
SET search_path TO nowhere, shop, public;
CREATE TABLE path AS
SELECT current_schema::text AS first, current_schemas(true)::text AS all_of_them,
       current_setting('search_path') AS setting, current_setting('app.unset', true) AS unset;
RESET search_path;
SELECT * FROM shop.path;

-- Plain views.
CREATE VIEW cheap (number) AS SELECT * FROM shop.items WHERE price < 3;
CREATE VIEW named AS SELECT upper(name) AS name, count(*) OVER () AS n FROM cheap;
CREATE VIEW dearest AS SELECT id FROM shop.items ORDER BY price DESC LIMIT 1;
SELECT * FROM cheap;
SELECT * FROM named;
SELECT c.number, d.id FROM cheap c, dearest d WHERE EXISTS (SELECT FROM cheap WHERE number > c.number);
WITH cheap AS (SELECT 1 AS one) SELECT * FROM named, cheap;
-- error
DROP VIEW cheap;
-- error
DROP TABLE cheap;
-- error
CREATE VIEW twice AS SELECT 1 AS a, 2 AS a;
CREATE VIEW inner_one AS SELECT 1 AS a;
CREATE VIEW outer_one AS SELECT * FROM inner_one;
CREATE OR REPLACE VIEW inner_one AS SELECT id AS a, name FROM shop.items;
SELECT * FROM outer_one;
-- error
CREATE OR REPLACE VIEW inner_one AS SELECT 1 AS a;
-- error
CREATE OR REPLACE VIEW inner_one AS SELECT 1::bigint AS a, 'x'::text AS name;
UPDATE shop.items SET price = 9 WHERE id = 1;

-- Views stay attached to objects and columns, whatever happens to the names.
CREATE TABLE a (k int PRIMARY KEY, x text, y int);
INSERT INTO a VALUES (1, 'one', 10), (2, 'two', 20);
CREATE VIEW of_a AS SELECT public.a.k, a.x, a AS whole FROM a;
CREATE MATERIALIZED VIEW kept AS SELECT * FROM a;
ALTER TABLE a RENAME TO b;
ALTER TABLE b RENAME x TO z;
ALTER TABLE b RENAME COLUMN y TO x;
ALTER TABLE b SET SCHEMA shop;
CREATE TABLE a (k int, x text);
INSERT INTO shop.b VALUES (3, 'three', 30);
SELECT k, x FROM of_a;
-- error
ALTER TABLE shop.b RENAME TO items;
-- error
ALTER TABLE shop.b RENAME z TO x;
-- error
ALTER TABLE shop.b DROP COLUMN z;
ALTER TABLE IF EXISTS missing RENAME TO found;
CREATE SCHEMA old;
CREATE TABLE old.t AS SELECT generate_series(1, 3) AS n;
CREATE VIEW of_old AS SELECT sum(old.t.n) FROM old.t;
ALTER SCHEMA old RENAME TO renamed;
-- restart
SELECT * FROM of_old, renamed.t;

-- Columns come and go while views run.
CREATE TABLE log (line text, size int);
INSERT INTO log VALUES ('a', 1), ('b', 2), ('b', 2);
CREATE VIEW plain_lines AS SELECT line FROM log;
CREATE MATERIALIZED VIEW lines AS SELECT line, count(*) AS n FROM log GROUP BY line;
CREATE INDEX by_line ON log (line);
CREATE INDEX by_size ON log (size);
ALTER TABLE log ADD COLUMN level varchar(5) NOT NULL DEFAULT 'info', ADD seen date;
INSERT INTO log VALUES ('c', 3, 'warn', '2024-02-29');
SELECT line, level, seen FROM log;
SELECT level, count(*) FROM log WHERE line = 'b' GROUP BY level;
SELECT * FROM plain_lines;
UPDATE log SET level = 'debug' WHERE line = 'a';
ALTER TABLE log DROP COLUMN size;
-- restart
ALTER TABLE log ADD size bigint DEFAULT 7;
ALTER TABLE log ALTER size SET DEFAULT 8;
INSERT INTO log (line) VALUES ('d');
SELECT * FROM log;
UPDATE log SET line = line || '!' WHERE level = 'info';
DELETE FROM log WHERE line = 'a';
-- error
ALTER TABLE log ADD must int NOT NULL;
-- error
ALTER TABLE log ADD line int;
-- error
INSERT INTO log (level) VALUES ('too long');
-- error
INSERT INTO log (level) VALUES (NULL);
CREATE TABLE narrow (a int, b int);
CREATE VIEW on_b AS SELECT b FROM narrow;
ALTER TABLE narrow DROP b CASCADE, DROP IF EXISTS c;
-- error
SELECT * FROM on_b;
TRUNCATE log, narrow;
INSERT INTO log DEFAULT VALUES;

-- Indexes change no answer.
CREATE TABLE people (id int PRIMARY KEY, name text, age int, city text);
INSERT INTO people SELECT n, 'P' || n % 7, nullif(n % 50, 0), 'c' || n % 3 FROM generate_series(1, 120) n;
CREATE INDEX ON people (age DESC NULLS LAST, city);
CREATE INDEX ON people (lower(name)) INCLUDE (city);
-- no view
SELECT * FROM people WHERE age = 7 AND city = 'c1';
-- no view
SELECT * FROM people WHERE age BETWEEN 47 AND 60;
-- no view
SELECT * FROM people WHERE lower(name) = 'p3' AND id < 30;
-- no view
SELECT id FROM people WHERE age IS NULL;
UPDATE people SET age = 48, name = 'p3' WHERE age = 7;
DELETE FROM people WHERE lower(name) = 'p5';
-- restart
DROP INDEX people_age_city_idx, people_lower_city_idx;
-- error
DROP INDEX people_lower_city_idx;
-- error
CREATE INDEX ON cheap (number);

-- Functions.
CREATE FUNCTION plus(a int, int) RETURNS int LANGUAGE SQL AS 'SELECT plus.a + $2';
CREATE FUNCTION plus(a text, b text) RETURNS text LANGUAGE SQL IMMUTABLE RETURN a || '+' || b;
CREATE FUNCTION plus(double precision) RETURNS bigint AS 'SELECT $1 + 1' LANGUAGE SQL;
CREATE FUNCTION shop.filled(x int) RETURNS int STRICT LANGUAGE SQL AS 'SELECT coalesce(x, 0)';
CREATE FUNCTION price_of(wanted int) RETURNS numeric LANGUAGE SQL
AS 'SELECT price FROM shop.items WHERE id = wanted';
CREATE FUNCTION next_dearer(floor numeric) RETURNS text LANGUAGE SQL
AS 'SELECT name FROM shop.items WHERE price > floor ORDER BY price';
CREATE FUNCTION cheaper_than(id int) RETURNS bigint LANGUAGE SQL
RETURN (SELECT count(*) FROM shop.items WHERE price < (SELECT price_of($1)));
SELECT plus(id, plus(id, 1)) AS a, plus(name, 'x') AS b, plus('p', 'q') AS c, plus(id) AS d FROM shop.items;
SELECT plus(b => name, a => 'x') AS a, plus('y', b => name) AS b FROM shop.items;
SELECT id, shop.filled(age) FROM people WHERE id IN (49, 50);
SELECT id, price_of(id), next_dearer(id), cheaper_than(id) FROM people WHERE id < 5;
SELECT plus(id % 2, 1) AS k, plus(count(*)::int, 1) AS n FROM people GROUP BY plus(id % 2, 1);
INSERT INTO shop.items VALUES (4, 'oat', 3.5);
-- restart
DELETE FROM shop.items WHERE id = 3;
-- error
CREATE FUNCTION plus(x int, y int) RETURNS int LANGUAGE SQL RETURN 1;
-- error
CREATE FUNCTION wrong() RETURNS int LANGUAGE SQL RETURN true;
-- error
SELECT plus(true);
-- error
DROP FUNCTION plus;
CREATE MATERIALIZED VIEW sums AS SELECT plus(id, 1) FROM shop.items;
-- error
DROP FUNCTION plus(int, int);
CREATE FUNCTION one() RETURNS int LANGUAGE SQL RETURN 1;
CREATE VIEW of_one AS SELECT one() AS n;
CREATE OR REPLACE FUNCTION one() RETURNS int LANGUAGE SQL RETURN 2 - 1 + 10;
-- error
CREATE OR REPLACE FUNCTION one() RETURNS text LANGUAGE SQL RETURN 'x';
ALTER FUNCTION one RENAME TO eleven;
SELECT * FROM of_one;
DROP FUNCTION IF EXISTS one();
CREATE SCHEMA scratch;
CREATE TABLE scratch.t (a int);
CREATE VIEW of_scratch AS SELECT * FROM scratch.t;
DROP SCHEMA scratch CASCADE;
-- error
SELECT * FROM of_scratch;

CREATE TABLE papers (id int CONSTRAINT paper_key PRIMARY KEY, tenant text, due date, title text);
CREATE INDEX ON papers (title text_pattern_ops);
INSERT INTO papers VALUES (1, 'a', '2024-01-01', 'x');
INSERT INTO papers VALUES (1) ON CONFLICT ON CONSTRAINT paper_key DO UPDATE SET title = 'y';
-- error
INSERT INTO papers VALUES (1) ON CONFLICT ON CONSTRAINT papers_pkey DO NOTHING;
CREATE VIEW my_papers AS SELECT id FROM papers WHERE tenant = current_setting('app.tenant', true);
CREATE VIEW late_papers AS SELECT CASE WHEN now() > '2999-01-01' THEN due END AS due FROM papers;
-- error
ALTER TABLE papers DROP tenant;
-- error
ALTER TABLE papers DROP due;
CREATE FUNCTION stub(text) RETURNS int LANGUAGE SQL RETURN 1;
CREATE VIEW stubbed AS SELECT stub(title), stub(generate_series(1, 2)::text) AS twice FROM papers;
-- error
ALTER TABLE papers DROP title;
DROP VIEW stubbed;
ALTER TABLE papers DROP title;
SELECT * FROM papers;

CREATE TABLE limited (code char(3), cost numeric(4, 1), at timestamp(0));
CREATE TABLE copied AS
SELECT code, cost, cost + 0 AS free, 'ab'::varchar(2) AS short, at
FROM (SELECT DISTINCT * FROM limited) l JOIN papers ON true ORDER BY 1;
INSERT INTO copied VALUES ('a', 1.25, 1.25, 'b', '2024-01-01 00:00:00.7');
-- error
INSERT INTO copied (short) VALUES ('abc');
CREATE TABLE mixed AS SELECT code, cost FROM limited UNION ALL SELECT code, free FROM copied;
INSERT INTO mixed VALUES ('b', 2.25);
SELECT * FROM copied, mixed AS m (other_code, other_cost);
