-- Strings, binary strings and patterns, in the syntax that users write.
CREATE TABLE notes (id int PRIMARY KEY, body text, pattern text, code bpchar, raw bytea);
INSERT INTO notes VALUES
    (1, 'The quick brown fox', 'qu?i|quick', 'ab   ', '\x1234567890'),
    (2, E'first line\nsecond line', '^s\w+', 'abcde', '\x00ff'),
    (3, 'a,b,,c', ',+', '  ', ''),
    (4, '', '', NULL, NULL),
    (5, NULL, NULL, 'a b', 'abc');

SELECT id, left(body, 3) AS head, right(body, -3) AS tail, reverse(body), initcap(body) FROM notes;
SELECT lpad(id::text, 4, '0') AS serial, rpad(body, 8, '.') AS cut, repeat('*', id) AS stars FROM notes;
SELECT split_part(body, ',', -1) AS last, translate(body, 'aeiou', '43'), body ^@ 'The' AS titled FROM notes;
SELECT overlay(body PLACING '--' FROM 2 FOR 3) AS changed, ascii(body), chr(64 + id) FROM notes;
SELECT format('%3s|%-6I|%L', id, 'Name', body) AS line, concat_ws('/', id, body, code) FROM notes;
SELECT quote_literal(body), quote_nullable(raw), quote_ident(pattern), to_hex(-id) FROM notes;
SELECT md5(body), encode(sha256(raw), 'base64') AS digest, convert_to(body, 'UTF8') FROM notes;
SELECT substring(raw FROM 2 FOR 2) AS part, position('\x56' IN raw) AS found, bit_count(raw) FROM notes;
SELECT trim(BOTH '\x9012'::bytea FROM raw) AS trimmed, decode(encode(raw, 'hex'), 'hex') FROM notes;
SELECT btrim(body, repeat('xoT', 100)) AS trimmed, normalize(body, NFD) AS decomposed FROM notes;

-- The padding of a char(n) is seen by patterns and by octet_length, but not by length.
SELECT length(code), octet_length(code), code LIKE 'ab' AS bare, code LIKE 'ab%' AS prefix, code ~ ' $' AS padded FROM notes;

SELECT id FROM notes WHERE body LIKE '%line%line';
SELECT id FROM notes WHERE body NOT LIKE 'a,%,b,%';
SELECT id FROM notes WHERE body ~ pattern;
SELECT id FROM notes WHERE body ~* '\mQUICK\M' OR body !~ '\s';
SELECT id FROM notes WHERE body SIMILAR TO '%(fox|line)';
SELECT id FROM notes WHERE body NOT SIMILAR TO '_#,%' ESCAPE '#';
SELECT substring(body FROM pattern) AS longest, substring(body SIMILAR '% #"%#" %' ESCAPE '#') AS middle FROM notes;
SELECT regexp_replace(body, '(\w+) (\w+)', '\2 \1', 'g') AS swapped, regexp_match(body, '(\w+)\W+(x)?') FROM notes;
SELECT regexp_count(body, '\w+') AS words, regexp_instr(body, '\w+', 1, 2) AS second, regexp_substr(body, '\w+', 3) FROM notes;

-- Each way to treat a newline.
CREATE TABLE modes (flags text);
INSERT INTO modes VALUES (''), ('n'), ('p'), ('w'), ('ns');
SELECT id, flags, regexp_match(body, '^s.*', flags) AS anchored, regexp_match(body, 'line.*$', flags) AS dot,
    regexp_match(body, 'f[^x]*', flags) AS negated, regexp_match(body, 'f\D*', flags) AS shorthand
FROM notes, modes;

SELECT id, regexp_split_to_array(body, pattern) AS parts FROM notes;
SELECT id, regexp_split_to_table(body, '\s+') AS word FROM notes;
SELECT id, regexp_matches(body, '(\w)(\w*)', 'g') AS word FROM notes;
SELECT id, regexp_matches(body, 'LINE', 'i') AS first FROM notes;
SELECT id, part FROM notes, string_to_table(body, ',', '') AS part;
SELECT id, string_to_table(code, NULL) AS letter, string_to_table(body, '') AS whole FROM notes;

UPDATE notes SET body = upper(body) || ' fox', pattern = '[A-Z]{4,}' WHERE id < 3;
DELETE FROM notes WHERE id = 3;

-- error
SELECT body ~ '(' FROM notes;
-- error
SELECT format('%s and %s', body) FROM notes;
-- error
SELECT regexp_split_to_table(body, ' ', 'g') FROM notes;
-- error
SELECT get_byte(raw, 10) FROM notes;
