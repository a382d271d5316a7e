-- The types that the catalogs are made of.
CREATE TABLE things (id oid PRIMARY KEY, label name, kind "char", key int2vector, types oidvector, ids _int4);
INSERT INTO things VALUES (1, 'one', 'r', '1 2 3', '23 25', '{1}'), (4000000000, 'two', 'view', ' 0  -7 ', '', '{}');
INSERT INTO things (id, label) VALUES ('-1', repeat('é', 40));
SELECT * FROM things ORDER BY id;
SELECT id::int4 AS a, id::int8 AS b, id::text AS c, to_jsonb(id) FROM things;
SELECT id = 1 AS a, id > 2::int8 AS b, id <> '1' AS c, id IN (1, 2) AS d FROM things;
SELECT label || '!' AS a, label = 'one'::text AS b, label < 'p'::varchar AS c, label LIKE 't%' AS d, length(label) FROM things;
SELECT kind::text AS a, kind::int4 AS b, kind IN ('r', 'p') AS c, kind = 'v'::text AS d, CASE kind WHEN 'r' THEN 1 END FROM things;
SELECT max(id), min(label), max(kind) AS a, array_agg(label ORDER BY id) AS b, array_agg(id ORDER BY id) FROM things;
SELECT key[0] AS a, key[2] AS b, key[3] AS c, key[-1] AS d, types[1], key[0:1] AS e FROM things;
SELECT key::text, 2 = ANY (key) AS a, 25 <> ALL (types) FROM things;
SELECT array_lower(key, 1), array_upper(key, 1), array_length(key, 1), array_dims(key), cardinality(types) FROM things;
SELECT array_to_string(key::int4[], ',') AS a, array_to_string(types, ','), array_position(key, 2::int2), key = '1 2 3' FROM things;
SELECT id, unnest(key), generate_subscripts(key, 1) FROM things;
SELECT id, n, k FROM things, unnest(key) WITH ORDINALITY AS u (k, n);
SELECT id, (information_schema._pg_expandarray(key)).n, (information_schema._pg_expandarray(key)).x FROM things;
SELECT (s.keys).x, (s.keys).n FROM (SELECT information_schema._pg_expandarray(key) AS keys FROM things) s;
SELECT a.id, b.label FROM things a JOIN things b ON a.id = b.ids[1] AND a.label = b.label::text;
SELECT pg_typeof(id) AS a, pg_typeof(kind) AS b, pg_typeof(key)::oid AS c, pg_typeof(ids) = 'int[]'::regtype AS d FROM things;
SELECT label FROM things WHERE label OPERATOR(pg_catalog.~) '^(one)$' COLLATE pg_catalog.default;
SELECT pg_catalog.lower(label COLLATE "C"), id::pg_catalog.oid, kind::pg_catalog."char", ids::pg_catalog._int8 FROM things;
SELECT COALESCE(id, 0) AS a, COALESCE(label, 'x'::text) AS b, NULLIF(kind, 'r') AS c, '7'::xid = '7' AS d FROM things;
UPDATE things SET key = '9', kind = 'é' WHERE id = 1;
DELETE FROM things WHERE label = 'two';
SELECT pg_size_pretty(n), pg_size_pretty(-n::numeric) AS negative
FROM unnest('{0,10239,10240,10485247,10485248,99999999999,9223372036854775807}'::int8[]) n;
SELECT pg_encoding_to_char(6), pg_char_to_encoding('utf-8'), getdatabaseencoding(), pg_is_in_recovery();
-- no view
SELECT pg_my_temp_schema();
SELECT * FROM pg_options_to_table(ARRAY['a=b=c', 'd']);
SELECT * FROM pg_get_keywords() WHERE word IN ('abort', 'day', 'between', 'left', 'select', 'order');
-- error
SELECT '4294967296'::oid;
-- error
SELECT 4294967296::oid;
-- error
SELECT '1 x'::int2vector;
-- error
SELECT 1.5::oid;
-- error
SELECT 'x'::pg_node_tree;
-- error
SELECT id + 1 FROM things;
