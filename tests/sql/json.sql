-- json and jsonb: operators, builders, expanders and paths, under changes.
CREATE TABLE docs (id int PRIMARY KEY, j json, b jsonb, note text);
INSERT INTO docs VALUES
    (1, '{"b": 1e2,  "a": [1, {"c": null}], "b": "\u00e9"}',
     '{"name": "Ann", "tags": ["x", "y"], "items": [{"n": 2, "p": 1.50}, {"n": 1, "p": 20}]}', '[1]'),
    (2, ' { } ', '{"name": null, "tags": [], "items": []}', '{"a": 1, "a": 2}'),
    (3, '{"a": []}', '{"tags": ["y"], "items": [{"n": 5, "p": "free"}]}', 'oops');
INSERT INTO docs (id) VALUES (4);

SELECT j, j -> 'a' AS a, j ->> 'b' AS b, j #> '{a,-1}' AS c, json_strip_nulls(j), j::jsonb AS d FROM docs;
SELECT b #>> '{items,0,p}' AS a, b - 'items' AS b, b #- '{tags,0}' AS c, b ?| ARRAY['name', 'z'] AS d,
       jsonb_set(b, '{tags,9}', to_jsonb(id)), jsonb_insert(b, '{items,0}', '0'), jsonb_pretty(b)
FROM docs;
SELECT json_build_object('id', id, 'j', j), jsonb_build_array(j, ARRAY[id]), to_json(note),
       json_object(ARRAY['k', note])
FROM docs;
SELECT row_to_json(d), to_jsonb(d), to_jsonb(ROW(id, ARRAY[note])) AS anonymous FROM docs d;
SELECT note IS JSON AS a, note IS JSON ARRAY AS b, note IS NOT JSON OBJECT AS c,
       note IS JSON WITH UNIQUE KEYS AS d, b IS JSON SCALAR AS e
FROM docs;

SELECT id, e.* FROM docs, json_each(j) e;
SELECT id, e.* FROM docs, jsonb_each_text(b) e;
SELECT id, json_object_keys(j) FROM docs;
SELECT tag, count(*) FROM docs, jsonb_array_elements_text(b -> 'tags') tag GROUP BY tag;
SELECT id, i.* FROM docs, jsonb_to_recordset(b -> 'items') AS i(n int, p text);
SELECT id, r.* FROM docs, jsonb_to_record(b) AS r(name text, tags text[], items jsonb, absent date);

SELECT id, jsonb_path_query(b, '$.items[*] ? (@.p > $least).n', '{"least": 1}') FROM docs;
SELECT b @? '$.tags ? (@ == "x")' AS a, b @@ '$.items.size() > 1' AS b,
       jsonb_path_query_array(b, 'strict $.**.n') AS c, jsonb_path_query_first(b, '$.tags[last]') AS d
FROM docs;

UPDATE docs SET b = jsonb_set(b, '{tags}', b -> 'tags' || '"z"'), j = json_build_object('a', j);
-- restart
DELETE FROM docs WHERE id = 1;

-- error
SELECT jsonb_array_elements(b) FROM docs;
-- error
SELECT jsonb_path_query(b, 'strict $.absent') FROM docs;
-- error
SELECT * FROM json_to_record('{"a": "x"}') AS r(a int);
