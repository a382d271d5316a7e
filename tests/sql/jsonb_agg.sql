-- jsonb_agg. Without ORDER BY PostgreSQL promises no order, so only lengths and lone elements count.
CREATE TABLE users (id int PRIMARY KEY, name text);
CREATE TABLE events (id int PRIMARY KEY, user_id int, page text, at timestamp, cost numeric, doc jsonb);

SELECT jsonb_agg(id ORDER BY id) FROM events;

INSERT INTO users VALUES (1, 'Ann'), (2, 'Bo'), (3, 'Cy');
INSERT INTO events VALUES
    (1, 1, '/b', '2024-01-01 10:00', 1.50, '{"b": 1, "aa": [true]}'),
    (2, 1, '/a', '2024-01-01 09:00:00.25', 2, 'null'),
    (3, 1, '/a', NULL, NULL, NULL),
    (4, 2, NULL, '2024-01-02', 0.1, '"text"'),
    (5, 9, 'say "hi"', '2024-01-03', 1e3, '[1, [2]]');

SELECT user_id, jsonb_agg(page ORDER BY page) FROM events GROUP BY user_id;
SELECT user_id, jsonb_agg(page ORDER BY page DESC) FROM events GROUP BY user_id;
SELECT user_id, jsonb_agg(id ORDER BY at DESC NULLS LAST, id) FROM events GROUP BY user_id;
SELECT user_id, jsonb_agg(id ORDER BY page NULLS FIRST, -id) FROM events GROUP BY user_id;
SELECT jsonb_agg(at ORDER BY id) AS a, jsonb_agg(cost ORDER BY id) AS b, jsonb_agg(doc ORDER BY id) AS c
FROM events;
SELECT user_id, jsonb_agg(id ORDER BY id) FILTER (WHERE page = '/a'), count(*) FROM events GROUP BY 1;
SELECT user_id, jsonb_array_length(jsonb_agg(page)) FROM events GROUP BY user_id;
SELECT id, jsonb_agg(doc) FROM events GROUP BY id;
SELECT jsonb_agg(1) FROM events;
SELECT user_id, jsonb_agg(id ORDER BY id) FROM events GROUP BY user_id HAVING count(*) > 1;
SELECT user_id FROM events GROUP BY user_id HAVING jsonb_agg(page ORDER BY page) @> '["/a"]';
SELECT user_id, jsonb_agg(page ORDER BY id) -> 0 AS first, jsonb_agg(page ORDER BY id)::text AS text
FROM events GROUP BY user_id;

-- A user without events.
SELECT u.id, jsonb_agg(e.page ORDER BY e.id) FROM users u LEFT JOIN events e ON e.user_id = u.id
GROUP BY u.id;
SELECT u.name, jsonb_agg(jsonb_build_object('page', e.page, 'at', e.at) ORDER BY e.id)
FROM users u LEFT JOIN events e ON e.user_id = u.id GROUP BY u.name;
SELECT u.id, coalesce(jsonb_agg(e.id ORDER BY e.id) FILTER (WHERE e.id IS NOT NULL), '[]')
FROM users u LEFT JOIN events e ON e.user_id = u.id GROUP BY u.id;
SELECT jsonb_build_object('name', u.name, 'pages', jsonb_agg(e.page ORDER BY e.id))
FROM users u JOIN events e ON e.user_id = u.id GROUP BY u.name;
SELECT jsonb_agg(pages ORDER BY user_id)
FROM (SELECT user_id, jsonb_agg(page ORDER BY id) AS pages FROM events GROUP BY user_id) AS lists;

INSERT INTO events (id, user_id, page) VALUES (0, 1, '/a'), (6, 3, '/c');
DELETE FROM events WHERE id = 2;
UPDATE events SET page = '/z', at = '2023-01-01' WHERE id = 3;
-- restart
UPDATE events SET user_id = 2 WHERE id = 1;
INSERT INTO users VALUES (9, 'Ann');
DELETE FROM events WHERE user_id = 3;
UPDATE users SET name = 'Bob' WHERE id = 2;
INSERT INTO events SELECT id + 10, user_id, page, at, cost, doc FROM events;
DELETE FROM events WHERE id < 10;
-- restart
DELETE FROM events;
INSERT INTO events (id, user_id, page) VALUES (1, 1, '/again');
