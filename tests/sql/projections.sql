-- Select lists and filters, over a table with a key and one without.
CREATE TABLE items (id int PRIMARY KEY, name varchar, price numeric, stock int, sold boolean);
CREATE TABLE tags (item int, tag text);
INSERT INTO items VALUES
    (1, 'Tea', 3.50, 10, true), (2, 'jam', 4, 0, false), (3, NULL, NULL, NULL, NULL),
    (4, ' Crème ', 12.345, -2, true);
INSERT INTO tags VALUES (1, 'hot'), (1, 'hot'), (2, NULL), (NULL, '7');

SELECT * FROM items;
SELECT * FROM tags;
SELECT tag FROM tags;
SELECT i.*, 1 AS one, 'x' AS letter, NULL AS nothing FROM public.items AS i;
SELECT id AS "Id", name label, price::int, -stock AS debt, lower(name) FROM items;
SELECT a, b FROM items AS renamed (a, b);
SELECT price * stock AS worth, stock / 3 AS third, stock % 3 AS rest, price / 3 AS share FROM items;
SELECT 2 + 3 * id - -1 AS sum, abs(stock), round(price, 1), id + 0.5 AS half FROM items;
SELECT name || '!' AS shout, length(name), trim(name), substring(name FROM 2 FOR 2) FROM items;
SELECT CASE WHEN stock > 5 THEN 'many' WHEN stock > 0 THEN 'few' END, coalesce(price, 0) FROM items;
SELECT CASE id WHEN 1 THEN 1 WHEN 2 THEN 2.5 ELSE 0 END AS mixed, nullif(stock, 0) FROM items;
SELECT greatest(id, stock), least(price, stock), CAST(id AS text) FROM items;
SELECT sold AND stock > 0 AS a, sold OR stock > 0 AS b, NOT sold AS c, sold IS NOT TRUE AS d FROM items;
SELECT 1 AS one, 'a' AS letter, 1.0 AS exact, 3000000000 AS big, true AS yes;

-- A branch that is not taken is not evaluated.
SELECT CASE WHEN stock <> 0 THEN 100 / stock END AS share FROM items;
SELECT CASE WHEN tag = '7' THEN tag::int END AS number FROM tags;

SELECT id FROM items WHERE sold;
SELECT id FROM items WHERE NOT sold OR price > 10;
SELECT id FROM items WHERE id = 2;
SELECT id FROM items WHERE id = 2.5 OR id = '4';
SELECT id FROM items WHERE id = 3000000000;
SELECT id FROM items WHERE id = NULL;
SELECT id FROM items WHERE id = 1 AND stock > 10;
SELECT id FROM items WHERE name IS NULL;
SELECT id FROM items WHERE stock IS DISTINCT FROM 0;
SELECT id FROM items WHERE price BETWEEN 3.5 AND 4 AND id NOT BETWEEN 2 AND 3;
SELECT id FROM items WHERE stock IN (0, 10, NULL);
SELECT id FROM items WHERE stock NOT IN (0, NULL);
SELECT id FROM items WHERE name LIKE '_a%' OR name ILIKE 't%';
SELECT id FROM items WHERE name < 'a';
SELECT id FROM items WHERE false;
SELECT worth FROM (SELECT price * stock AS worth, sold FROM items) AS sub WHERE sold AND worth > 0;
SELECT DISTINCT tag FROM tags;
-- no view
SELECT id + 1, id, id, 'x', 1::int, coalesce(id, 0)::text FROM items;

INSERT INTO items VALUES (5, 'tart', 0.001, 3, false);
UPDATE items SET stock = stock + 1, sold = NOT sold;
UPDATE items SET name = 'Ham', price = 3.75 WHERE name IS NULL;
-- restart
UPDATE items SET id = id + 10 WHERE id IN (2, 5);
UPDATE tags SET tag = 'warm' WHERE item = 1;
INSERT INTO tags VALUES (1, 'warm'), (NULL, NULL);
DELETE FROM items WHERE price < 3.6;
DELETE FROM tags WHERE item = 1;
DELETE FROM items;
