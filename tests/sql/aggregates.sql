-- count, sum, avg, min and max, from an empty table and back to one.
CREATE TABLE sales (
    id int PRIMARY KEY, shop text, day date, small smallint, amount int, big bigint,
    price numeric, weight double precision, light real, took interval
);

SELECT count(*), sum(amount), avg(amount), min(amount), max(amount) FROM sales;
SELECT shop, count(*) AS n, count(amount), sum(amount), avg(amount) FROM sales GROUP BY shop;
SELECT count(*) FROM sales HAVING count(*) < 3;

-- The floats are sums of powers of two, so that the order of addition does not matter.
INSERT INTO sales VALUES
    (1, 'north', '2024-01-01', 32767, 2147483647, 9223372036854775807, 1.5, 0.5, 1.25, '1 day'),
    (2, 'north', '2024-01-02', 32767, 2147483647, 9223372036854775807, 2.125, 8, 2, '2 hours'),
    (3, 'south', '2024-01-01', -1, 7, -5, 10, -0.25, 4, '1 month'),
    (4, 'south', '2024-01-01', 2, 7, 6, 0.01, 16, 0.5, '30 seconds'),
    (5, NULL, NULL, 3, 1, 1, 3, 1, 1, '1 minute'),
    (6, 'west', '2024-02-01', NULL, NULL, NULL, NULL, NULL, NULL, NULL);

SELECT shop, sum(small) AS small, sum(big) AS big, sum(price) AS price FROM sales GROUP BY shop;
SELECT shop, avg(small) AS small, avg(big) AS big, avg(price) AS price FROM sales GROUP BY shop;
SELECT shop, sum(weight) AS a, avg(weight) AS b, sum(light) AS c, avg(light) AS d FROM sales GROUP BY 1;
SELECT shop, sum(took), avg(took), min(took), max(took) FROM sales GROUP BY shop;
SELECT shop, min(amount), max(amount) FROM sales GROUP BY shop;
SELECT min(shop) AS a, max(shop) AS b, min(day) AS c, max(price) AS d, min(weight) AS e FROM sales;
SELECT shop, day, count(*) FROM sales GROUP BY shop, day;
SELECT count(*) FROM sales GROUP BY shop;
SELECT shop FROM sales GROUP BY shop;
SELECT id % 2 AS parity, sum(price) FROM sales GROUP BY id % 2;
SELECT upper(shop) AS sign, max(id) FROM sales GROUP BY sign;
SELECT id % 2 + 1 AS next, max(price) - min(price) AS spread FROM sales GROUP BY id % 2;
SELECT id, shop, count(*) FROM sales GROUP BY id;
SELECT shop, sum(price * 2 + small) / count(*) AS mean FROM sales GROUP BY shop;
SELECT shop, count(*) FILTER (WHERE price > 2) AS dear, sum(price) FILTER (WHERE id > 3),
       min(id) FILTER (WHERE false) FROM sales GROUP BY shop;
SELECT shop, sum(price) FROM sales GROUP BY shop HAVING count(*) > 1;
SELECT shop FROM sales GROUP BY shop HAVING max(price) < 5 AND shop <> 'west';
SELECT count(*), sum(price), max(shop) FROM sales WHERE id > 100;
SELECT count(*), max(id) FROM sales WHERE false;
SELECT shop, count(*) FROM sales WHERE false GROUP BY shop;
SELECT 1 AS one FROM sales HAVING sum(price) > 15;
SELECT n, count(*) FROM (SELECT count(*) AS n FROM sales GROUP BY shop) AS sizes GROUP BY n;
SELECT * FROM (SELECT count(*) AS n FROM sales) AS total WHERE n > 3;
SELECT count(*), sum(1) AS ones;

INSERT INTO sales (id, shop, amount, price) VALUES (7, 'west', -4, 0.00001), (101, 'east', 0, 99);
UPDATE sales SET shop = 'south' WHERE id = 1;
-- The scale of a sum shrinks again when its longest fraction leaves.
DELETE FROM sales WHERE id IN (4, 7);
-- restart
UPDATE sales SET amount = NULL, price = price + 1 WHERE shop = 'south';
UPDATE sales SET price = 'NaN', weight = 'Infinity' WHERE id = 3;
UPDATE sales SET price = 7, weight = 2 WHERE id = 3;
UPDATE sales SET shop = NULL WHERE id > 4;
DELETE FROM sales WHERE id IN (1, 101);
-- restart
DELETE FROM sales;
INSERT INTO sales (id, shop, amount) VALUES (1, 'north', 5);
