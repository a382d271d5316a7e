-- Views on views: chains, diamonds, and views that read a jsonb_agg column.
CREATE TABLE orders (id int PRIMARY KEY, customer text, amount numeric);
CREATE TABLE customers (name text PRIMARY KEY, region text);
INSERT INTO customers VALUES ('ann', 'north'), ('bo', 'north'), ('cy', 'south');
INSERT INTO orders VALUES (1, 'ann', 10), (2, 'ann', 5.5), (3, 'bo', 100), (4, 'di', 1);

CREATE MATERIALIZED VIEW totals AS
SELECT customer, count(*) AS orders, sum(amount) AS total FROM orders GROUP BY customer;
CREATE MATERIALIZED VIEW regions (region, total) AS
SELECT c.region, sum(t.total) FROM totals t FULL JOIN customers c ON c.name = t.customer GROUP BY 1;
CREATE MATERIALIZED VIEW best AS SELECT max(total) AS total FROM regions;
CREATE MATERIALIZED VIEW names AS SELECT customer FROM orders;
CREATE MATERIALIZED VIEW lists AS
SELECT customer, jsonb_agg(amount ORDER BY id) AS amounts FROM orders GROUP BY customer;
CREATE MATERIALIZED VIEW copied AS SELECT * FROM lists;

SELECT region FROM regions JOIN best USING (total);
SELECT o.id, o.amount / t.total AS share FROM orders o JOIN totals t USING (customer);
SELECT a.customer AS a, b.customer AS b FROM totals a LEFT JOIN totals b ON a.orders = b.orders + 1;
SELECT customer, count(*) FROM names GROUP BY customer;
SELECT * FROM totals WHERE customer = 'ann';
WITH large AS (SELECT * FROM totals WHERE total > 10)
SELECT a.customer, b.total FROM large a JOIN large b ON a.total <= b.total;

SELECT customer FROM lists;
SELECT amounts FROM copied WHERE customer = 'ann';
SELECT customer, amounts -> -1 AS latest FROM lists WHERE jsonb_array_length(amounts) > 1;
SELECT c.region, l.amounts FROM customers c LEFT JOIN lists l ON l.customer = c.name;
SELECT amounts, count(*) FROM lists GROUP BY amounts;
SELECT jsonb_agg(amounts ORDER BY customer) FROM copied;
SELECT a.customer AS a, b.customer AS b FROM lists a JOIN copied b ON a.amounts = b.amounts;

INSERT INTO orders VALUES (5, 'cy', 100), (6, 'ann', 84.5);
UPDATE orders SET customer = 'bo' WHERE id = 2;
-- restart
UPDATE customers SET region = 'south' WHERE name = 'ann';
CREATE MATERIALIZED VIEW late AS SELECT l.amounts, t.total FROM copied l JOIN totals t USING (customer);
DELETE FROM orders WHERE id IN (2, 4);
UPDATE orders SET amount = amount + 1;
-- restart
DELETE FROM customers WHERE region = 'north';
DELETE FROM orders;
INSERT INTO orders VALUES (1, NULL, 2);
