CREATE TABLE users (id int PRIMARY KEY, name text, joined date, tags text[], profile jsonb);
CREATE TABLE orders (id bigint PRIMARY KEY, user_id int, amount numeric, weight float8, at timestamp);
CREATE INDEX orders_by_user ON orders (user_id);

INSERT INTO users
SELECT n, 'user ' || n, DATE '2025-01-01' + n, ARRAY['a', 't' || n % 3], jsonb_build_object('n', n)
FROM generate_series(1, 12) n;
INSERT INTO orders
SELECT n, n * 7 % 15, n * 1.25, n / 4.0, TIMESTAMP '2025-03-01' + n * INTERVAL '17 minutes'
FROM generate_series(1, 60) n;

CREATE MATERIALIZED VIEW documents AS
SELECT u.id, u.name, u.tags, u.profile, jsonb_agg(o.amount ORDER BY o.id) AS amounts
FROM users u LEFT JOIN orders o ON o.user_id = u.id GROUP BY u.id, u.name, u.tags, u.profile;

CREATE MATERIALIZED VIEW totals AS
SELECT user_id, count(*), sum(amount), avg(weight), min(at), max(amount), count(DISTINCT id % 3) AS kinds,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY amount) AS median
FROM orders GROUP BY user_id;

CREATE MATERIALIZED VIEW largest AS SELECT id, amount FROM orders ORDER BY amount DESC, id LIMIT 5;

CREATE MATERIALIZED VIEW running AS
SELECT id, rank() OVER w, sum(amount) OVER w, lag(at) OVER w
FROM orders WINDOW w AS (PARTITION BY user_id ORDER BY id);

CREATE MATERIALIZED VIEW strangers AS
SELECT id FROM orders o WHERE NOT EXISTS (SELECT FROM users u WHERE u.id = o.user_id);

CREATE MATERIALIZED VIEW above_average AS
SELECT user_id, sum FROM totals WHERE sum > (SELECT avg(sum) FROM totals);

CREATE MATERIALIZED VIEW everyone AS SELECT id FROM users UNION SELECT user_id FROM orders;
