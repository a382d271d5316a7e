-- The first rows of a table or of each group, and rows beyond a bound that moves.
CREATE TABLE scores (id int PRIMARY KEY, game text, player text, points int, price numeric);

SELECT * FROM (SELECT id, points FROM scores ORDER BY points DESC, id LIMIT 3) AS best;
SELECT * FROM (SELECT id, points FROM scores ORDER BY points NULLS FIRST, id LIMIT 2 OFFSET 3) AS page;
SELECT * FROM (SELECT id FROM scores ORDER BY player, id OFFSET 4) AS rest;
SELECT * FROM (SELECT id FROM scores ORDER BY id LIMIT 0) AS nothing;
SELECT * FROM (SELECT id, points FROM scores ORDER BY points FETCH FIRST 2 ROWS WITH TIES) AS tied;
SELECT * FROM (SELECT id FROM scores ORDER BY price FETCH FIRST 1 ROW WITH TIES) AS cheapest;
SELECT * FROM (SELECT game FROM scores ORDER BY game LIMIT 5 OFFSET 1) AS repeated;

INSERT INTO scores VALUES
    (1, 'go', 'ada', 30, 1.0), (2, 'go', 'bo', 20, 1.00), (3, 'go', 'cy', 20, 2),
    (4, 'go', 'di', 10, NULL), (5, 'chess', 'ada', 20, 1), (6, 'chess', 'bo', NULL, 3),
    (7, NULL, 'cy', 5, 4), (8, NULL, NULL, 50, 5);

SELECT DISTINCT ON (game) game, player, points FROM scores ORDER BY game, points DESC, id;
SELECT * FROM (SELECT DISTINCT ON (game) game, id FROM scores ORDER BY game, points, id) AS worst;
SELECT game, id FROM (
    SELECT *, row_number() OVER (PARTITION BY game ORDER BY points DESC NULLS LAST, id) AS n FROM scores
) AS ranked WHERE n <= 2;
SELECT game, id, n FROM (
    SELECT *, row_number() OVER (PARTITION BY game ORDER BY points, id) AS n FROM scores
) AS ranked WHERE n BETWEEN 2 AND 3;
SELECT player, id FROM (
    SELECT *, row_number() OVER (PARTITION BY player ORDER BY id DESC) AS n FROM scores
) AS ranked WHERE n = 1;
SELECT game, id, n FROM (
    SELECT *, rank() OVER (PARTITION BY game ORDER BY points DESC) AS n FROM scores
) AS ranked WHERE n < 3;
SELECT game, id FROM (
    SELECT *, rank() OVER (PARTITION BY game ORDER BY points) AS n FROM scores
) AS ranked WHERE n = 2;
SELECT * FROM (
    SELECT player, sum(points) AS total FROM scores GROUP BY player ORDER BY total DESC, player LIMIT 2
) AS leaders;
SELECT s.id, rival.id AS rival FROM scores AS s, LATERAL (
    SELECT id FROM scores WHERE game = s.game AND id <> s.id ORDER BY points DESC, id LIMIT 1
) AS rival;

SELECT id FROM scores WHERE points > (SELECT min(points) FROM scores WHERE game = 'chess');
SELECT id FROM scores WHERE points >= (SELECT max(points) FROM scores WHERE game = 'go');
SELECT id FROM scores WHERE points < (SELECT avg(points) FROM scores);
SELECT id FROM scores WHERE (SELECT max(player) FROM scores WHERE points = 20) >= player;

-- Arrays of which only the first elements are read.
SELECT game, (array_agg(player ORDER BY points DESC, id))[1:2] AS best FROM scores GROUP BY game;
SELECT game, count(*), (array_agg(id ORDER BY points, id))[2] AS second, max(points),
       (array_agg(id ORDER BY id DESC))[:1] AS last, (array_agg(points ORDER BY points, id))[0:3] AS low
FROM scores GROUP BY game HAVING (array_agg(id ORDER BY points, id))[1] > 1;
SELECT (array_agg(id ORDER BY id))[2:3] AS ids, sum(points) FROM scores;
SELECT id, (SELECT (array_agg(id ORDER BY id))[2] FROM scores WHERE game = s.game) AS second FROM scores s;

INSERT INTO scores VALUES (9, 'go', 'ed', 40, 0.5), (10, 'chess', 'ed', 5, 0.50);
UPDATE scores SET points = 20 WHERE id IN (4, 9);
-- restart
DELETE FROM scores WHERE id IN (1, 8);
UPDATE scores SET game = 'chess', points = points + 1 WHERE id = 2;
DELETE FROM scores WHERE game = 'chess';

-- Enough rows for trees of several levels, some with keys too long for storage to order.
INSERT INTO scores
SELECT n, 'game ' || n % 3, CASE WHEN n % 5 = 0 THEN repeat('p', 2100) ELSE 'p' END || n * 7 % 101,
       n * 37 % 211, n % 50
FROM generate_series(100, 500) AS n;
-- restart
DELETE FROM scores WHERE points > 100 OR id % 7 = 0;
UPDATE scores SET points = 100 - points WHERE id % 4 = 0;
DELETE FROM scores;
