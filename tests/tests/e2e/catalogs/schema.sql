CREATE SCHEMA shop;
CREATE TABLE users (
    id int PRIMARY KEY,
    name varchar(40) NOT NULL DEFAULT 'anon',
    retired int,
    score numeric(10, 2),
    tags text[],
    seen timestamptz(3) DEFAULT now()
);
ALTER TABLE users DROP COLUMN retired;
CREATE TABLE events (id bigint, user_id int, kind text, doc jsonb);
ALTER TABLE events ADD COLUMN weight real DEFAULT 1;
CREATE TABLE shop."Order Lines" (
    line smallint,
    "Order" uuid,
    code char(3),
    due date,
    wait interval(2),
    paid boolean,
    scan bytea,
    price double precision,
    next_line int GENERATED ALWAYS AS (line + 1) STORED,
    CONSTRAINT line_key PRIMARY KEY ("Order", line)
);
CREATE INDEX events_by_user ON events (user_id, id) INCLUDE (kind);
CREATE INDEX events_by_kind ON events (lower(kind));
CREATE VIEW scores AS SELECT id, score, tags FROM users;
CREATE MATERIALIZED VIEW feed AS SELECT user_id, count(*) AS total FROM events GROUP BY user_id;
CREATE INDEX feed_by_total ON feed (total);
CREATE VIEW shop.busy AS SELECT s.id FROM scores s JOIN feed f ON f.user_id = s.id;
CREATE FUNCTION twice(x int) RETURNS int LANGUAGE sql AS 'SELECT x * 2';
CREATE FUNCTION shop.label(text, bigint[]) RETURNS text LANGUAGE sql STRICT AS 'SELECT $1';
COMMENT ON SCHEMA shop IS 'What is sold';
COMMENT ON TABLE users IS 'People';
COMMENT ON COLUMN users.score IS 'Out of 100';
COMMENT ON MATERIALIZED VIEW feed IS 'Events by user';
GRANT USAGE ON SCHEMA shop TO catalog_reader;
GRANT SELECT, INSERT ON users TO catalog_reader;
GRANT SELECT ON feed TO catalog_reader;
