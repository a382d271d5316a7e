-- Arrays: stored, printed, taken apart, searched, and used as a key of each kind.
CREATE TABLE t (id int PRIMARY KEY, n int[], s text[], grid int[][], price numeric(4, 1)[]);
INSERT INTO t VALUES
    (1, '{1,2,3}', ARRAY['a b', '', NULL, 'null', 'q"\'], '{{1,2},{3,4}}', '{1.25,2}'),
    (2, '{}', '{}', '{}', '{}'),
    (3, ARRAY[2, NULL], '{x}', ARRAY[[5], [6]], ARRAY[1.3, 2.0]),
    (4, NULL, NULL, NULL, NULL),
    (5, '{1,2,3}', '{x}', '{{1,2}}', '{NULL}');

SELECT * FROM t;
SELECT n[1] AS a, n[id] AS b, n[2:] AS c, n[:1] AS d, grid[2][1] AS e, s[5] AS f FROM t;
SELECT grid[2:][:1] AS a, grid[1:2][1] AS b, grid[:][id:] AS c, n[1:2][1:2] AS d FROM t;
SELECT grid @> n AS a, n && grid AS b, array_fill(n[1], ARRAY[id, 2]) AS c FROM t;
SELECT array_fill(id, ARRAY[2, id - 1]) AS a, array_fill(s[1], ARRAY[id % 2, 1, 2]) AS b FROM t;
SELECT (to_jsonb(grid))[1]['0'] AS a, (jsonb_build_object(id, n))[id][-1] AS b FROM t;
SELECT n || id AS a, 0.5 || n AS b, n || n AS c, s || 'z'::text AS d, n || '{9}' AS e FROM t;
SELECT cardinality(grid), array_length(grid, 2), array_dims(grid), array_ndims(n) FROM t;
SELECT array_position(n, 2), array_remove(n, NULL), array_replace(s, 'x', 'y') FROM t;
SELECT array_to_string(s, ',', '?'), string_to_array(n::text, ',') FROM t;
SELECT n::text[] AS a, n::text::bigint[] AS b, price::int[] AS c, s::varchar(1)[] AS d FROM t;
SELECT id FROM t WHERE n @> '{2}' AND NOT n <@ ARRAY[1] OR s && '{x,y}';
SELECT 2 = ANY (n) AS a, id > ALL (n) AS b, 4 = ANY (grid) AS c, 'x' LIKE ANY (s) AS d FROM t;
SELECT id, unnest(n) FROM t;
SELECT id, cell, ordinal FROM t, unnest(grid) WITH ORDINALITY AS u (cell, ordinal);
SELECT id, i, s[i] FROM t, generate_subscripts(s, 1) AS i;
SELECT id, generate_series(1, n[2]) FROM t;
SELECT CASE WHEN id > 2 THEN n ELSE price END AS a, coalesce(n, '{0}'), greatest(n, '{2}') FROM t;
SELECT to_jsonb(grid) AS a, to_jsonb(s) AS b, ROW(n, s)::text AS c, ARRAY[ROW(id, s)]::text AS d FROM t;

SELECT n, count(*) FROM t GROUP BY n;
SELECT a.id AS a, b.id AS b FROM t a JOIN t b USING (price);
SELECT min(n), max(s), count(DISTINCT n) FROM t;
SELECT id FROM t ORDER BY n, id;
SELECT id FROM t ORDER BY s DESC, id;

UPDATE t SET n = n || 4, s = array_prepend('first', s) WHERE id IN (1, 4);
-- restart
UPDATE t SET price = '{1.34,1.95}' WHERE id = 2;
DELETE FROM t WHERE n = '{1,2,3}';

CREATE TABLE paths (path text[] PRIMARY KEY, hits int);
INSERT INTO paths VALUES ('{a}', 1), ('{a,b}', 2), ('{ab}', 3), ('{}', 4), ('{a,NULL}', 5);
SELECT * FROM paths WHERE path = '{a,b}';
SELECT * FROM paths WHERE path > '{a}' ORDER BY path;
DELETE FROM paths WHERE path = ARRAY['ab'];

-- error
INSERT INTO t (id, n) VALUES (9, '{1,x}');
-- error
INSERT INTO t (id, n) VALUES (9, '{1,2');
-- error
INSERT INTO t (id, price) VALUES (9, ARRAY[1000]);
-- error
INSERT INTO t (id, n) VALUES (9, ARRAY['a']);
-- error
SELECT n || true FROM t;
-- error
SELECT ARRAY[100000]::smallint[];
