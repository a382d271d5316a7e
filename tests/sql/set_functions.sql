-- Functions that give sets, in FROM and in the select list.
CREATE TABLE t (id int PRIMARY KEY, n int, tags text[], doc jsonb);
INSERT INTO t VALUES
    (1, 2, '{a,b,c}', '{"x": 1, "y": [1, 2]}'), (2, 0, '{}', '{}'), (3, NULL, NULL, NULL), (4, 3, '{a,NULL}', '{"x": 4}');

-- In FROM, and what the columns are called.
SELECT * FROM generate_series(1, 3);
SELECT g, g.g AS again FROM generate_series(1, 3) g;
SELECT * FROM unnest(ARRAY['p', 'q']) WITH ORDINALITY;
SELECT * FROM unnest(ARRAY['p', 'q']) WITH ORDINALITY AS u (letter);
SELECT * FROM upper('x'), abs(-1) WITH ORDINALITY a;
SELECT e, value FROM jsonb_array_elements('[1, "z"]') e;
SELECT id, tag FROM t, unnest(tags) tag;
SELECT id, key, value FROM t CROSS JOIN LATERAL jsonb_each(doc);
SELECT id, tag, place FROM t LEFT JOIN unnest(tags) WITH ORDINALITY u (tag, place) ON place <= n;
SELECT id, i, j FROM t, generate_series(1, n) i, generate_series(i, (SELECT max(n) FROM t)) j;
SELECT id, u.* FROM t, unnest(tags, ARRAY[n, id]) u (tag, number);
SELECT id, r.* FROM t, ROWS FROM (generate_series(1, n), abs(id), jsonb_each(doc)) WITH ORDINALITY r;
SELECT id, r.* FROM t, jsonb_to_record(doc) AS r (x int, y int[]);
SELECT * FROM jsonb_to_recordset('[{"a": 1}, {"b": "z"}]') AS (a int, b text);

-- In the select list, where calls advance in step.
SELECT id, unnest(tags), generate_series(1, n) * 10 AS tens FROM t;
SELECT id, generate_series(1, generate_series(1, n)) AS nested, unnest(tags) FROM t;
SELECT id, (jsonb_each(doc)).* FROM t;
SELECT id, (jsonb_each(doc)).key, jsonb_each(doc)::text AS pair FROM t;
SELECT unnest(tags) AS tag, count(*) FROM t GROUP BY tag;
SELECT generate_series(1, count(*)), row_number() OVER () FROM t;
SELECT DISTINCT unnest(tags) FROM t;
SELECT id FROM t ORDER BY generate_series(1, n), id;
SELECT id, generate_series(1, n) AS i FROM t ORDER BY i DESC, id LIMIT 2;

UPDATE t SET n = 1, tags = '{z}' WHERE id IN (1, 3);
-- restart
DELETE FROM t WHERE id = 4;
