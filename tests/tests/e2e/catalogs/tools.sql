-- A dashboard's table picker, which qualifies the names that are off the search path
SELECT CASE WHEN quote_ident(table_schema) IN (
        SELECT CASE WHEN trim(path[n]) = '"$user"' THEN user ELSE trim(path[n]) END
        FROM string_to_array(current_setting('search_path'), ',') AS path,
            generate_series(array_lower(path, 1), array_upper(path, 1)) AS n)
    THEN '' ELSE quote_ident(table_schema) || '.' END || quote_ident(table_name)
FROM information_schema.tables
WHERE quote_ident(table_schema) IN ('public', 'shop') AND table_name <> 'feed';

-- Its column picker
SELECT quote_ident(column_name), data_type FROM information_schema.columns
WHERE CASE array_length(parse_ident('shop."Order Lines"'), 1)
    WHEN 2 THEN table_schema = (parse_ident('shop."Order Lines"'))[1]
        AND table_name = (parse_ident('shop."Order Lines"'))[2] END;

-- Its look for an extension
SELECT extversion FROM pg_extension WHERE extname = 'timescaledb';

-- A report builder's list of tables
SELECT nspname, c.relname, CASE relkind WHEN 'r' THEN 'table' WHEN 'm' THEN 'stored' END,
    description, nullif(n_live_tup, 0)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON relnamespace = n.oid
LEFT JOIN pg_description ON objoid = c.oid AND objsubid = 0 AND classoid = 'pg_class'::regclass
LEFT JOIN pg_stat_user_tables s ON s.schemaname = nspname AND s.relname = c.relname
WHERE nspname ~ '^(public|shop)$' AND relkind IN ('r', 'p', 'v', 'f', 'm');

-- What it may read
SELECT schemaname, name,
    has_any_column_privilege('catalog_reader', format('%I.%I', schemaname, name), 'select'),
    has_table_privilege('catalog_reader', format('%I.%I', schemaname, name), 'update')
FROM (SELECT schemaname, tablename AS name FROM pg_tables
    UNION SELECT schemaname, viewname FROM pg_views
    UNION SELECT schemaname, matviewname FROM pg_matviews) AS listed
WHERE schemaname IN ('public', 'shop') AND has_schema_privilege(current_user, schemaname, 'usage');

-- Its fields, with their keys and comments
SELECT table_name, column_name, format('%s', udt_name), ordinal_position - 1, keys.is_key,
    col_description(format('%I.%I', table_schema, table_name)::regclass::oid, ordinal_position),
    column_default NOT LIKE '%nextval(%', is_nullable = 'YES'
FROM information_schema.columns LEFT JOIN (
    SELECT k.table_schema, k.table_name, k.column_name, true AS is_key
    FROM information_schema.table_constraints t JOIN information_schema.key_column_usage k
        ON k.constraint_name = t.constraint_name AND k.table_schema = t.table_schema
    WHERE constraint_type = 'PRIMARY KEY') AS keys USING (table_schema, table_name, column_name)
WHERE table_schema IN ('public', 'shop') AND table_name <> 'feed';

-- Its foreign keys and enums
SELECT a.attname FROM pg_constraint c JOIN pg_attribute a ON a.attrelid = c.conrelid
WHERE c.contype = 'f'::char AND a.attnum = ANY (c.conkey)
UNION ALL SELECT typname FROM pg_type WHERE oid IN (SELECT DISTINCT enumtypid FROM pg_enum);

-- A database browser's tables
SELECT relname, description, pg_get_expr(relpartbound, c.oid), pg_get_partkeydef(c.oid), objid
FROM (SELECT pg_class.* FROM pg_class) AS c
LEFT OUTER JOIN pg_description d ON d.objoid = c.oid AND d.objsubid = 0
LEFT OUTER JOIN pg_depend ON refobjid = c.oid AND deptype = 'i' AND refobjsubid <> 0
    AND classid = refclassid
WHERE relnamespace = 2200 AND relkind NOT IN ('i', 'I', 'c');

-- Its columns
SELECT relname, attname, format_type(atttypid, atttypmod), pg_get_expr(adbin, adrelid, true),
    description
FROM pg_attribute JOIN pg_class c ON attrelid = c.oid
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
LEFT JOIN pg_description ON objoid = c.oid AND objsubid = attnum
WHERE NOT attisdropped AND attnum > 0 AND relkind <> 'i' AND relnamespace = 2200;

-- Its indexes
SELECT own.relname, indkey, indisprimary, amname, pg_get_indexdef(indexrelid),
    pg_get_indexdef(indexrelid, 1, true), pg_get_expr(indpred, indrelid)
FROM pg_index, pg_class own, pg_class base, pg_am am
WHERE own.oid = indexrelid AND base.oid = indrelid AND am.oid = own.relam
    AND base.relnamespace = 2200;

-- Its look at what is not there
SELECT (SELECT count(*) FROM pg_event_trigger), (SELECT count(*) FROM pg_policies),
    (SELECT count(*) FROM pg_inherits), (SELECT count(*) FROM pg_sequence),
    (SELECT count(*) FROM pg_trigger), (SELECT count(*) FROM pg_publication),
    (SELECT count(*) FROM pg_rewrite WHERE ev_class = 'feed'::regclass AND rulename <> '_RETURN'::name);

-- A JDBC driver's primary keys
SELECT base.relname, attname, (keys).n, own.relname
FROM (SELECT indrelid, indexrelid, information_schema._pg_expandarray(indkey) AS keys
    FROM pg_index WHERE indisprimary) AS i
JOIN pg_class base ON base.oid = indrelid JOIN pg_class own ON own.oid = indexrelid
JOIN pg_attribute ON attrelid = base.oid AND attnum = (keys).x
WHERE base.relnamespace IN ('public'::regnamespace, 'shop'::regnamespace);

-- Its look-up of a type along the search path
SELECT typinput = 'pg_catalog.array_in'::regproc, typtype, typname, t.oid
FROM pg_type t LEFT JOIN (
    SELECT n.oid AS namespace, place FROM pg_namespace n JOIN (
        SELECT place, (current_schemas(false))[place] AS nspname
        FROM generate_series(1, array_upper(current_schemas(false), 1)) AS s (place)) AS path
    USING (nspname)) AS found ON namespace = typnamespace
WHERE typname IN ('_int4', 'jsonb') ORDER BY place, t.oid DESC;

-- A driver that follows an array to its elements
WITH RECURSIVE known (oid, element, depth) AS (
    SELECT oid, typelem, 0 FROM pg_type WHERE oid = ANY ('{1007,1015}'::oid[])
    UNION ALL
    SELECT t.oid, t.typelem, depth + 1 FROM pg_type t, known
    WHERE known.element IS NOT NULL AND t.oid = known.element OR t.oid = known.depth - 1)
SELECT DISTINCT oid, element::regtype::text, depth,
    (SELECT rngsubtype FROM pg_range WHERE rngtypid = known.oid) FROM known;

-- A mapper's reflection of columns, with a subquery for each
SELECT relname, attname,
    (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
        WHERE adrelid = a.attrelid AND adnum = a.attnum AND a.atthasdef),
    CASE WHEN attcollation <> 0 THEN (SELECT collname FROM pg_collation WHERE oid = attcollation) END,
    CASE WHEN attnotnull THEN (SELECT conname::text || 1 / cardinality(conkey) FROM pg_constraint
        WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey)) END
FROM pg_class c LEFT JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind = ANY (ARRAY['r', 'm']) AND pg_table_is_visible(c.oid) AND nspname <> 'pg_catalog';

-- Its reflection of keys
SELECT conname, array_agg(attname::text ORDER BY place) FROM (
    SELECT conname, conrelid, unnest(indkey) AS number, generate_subscripts(indkey, 1) AS place
    FROM pg_constraint JOIN pg_index ON indexrelid = conindid WHERE contype = 'p') AS keys
JOIN pg_attribute ON attrelid = conrelid AND attnum = number
WHERE conrelid >= 16384 GROUP BY conname;

-- A build tool's graph of views
SELECT DISTINCT reader.relname, input.relname
FROM pg_class reader
JOIN pg_depend own ON own.refobjid = reader.oid AND own.classid = 'pg_rewrite'::regclass
    AND own.deptype = 'i'
JOIN pg_depend used ON used.objid = own.objid AND used.refobjid <> own.refobjid
JOIN pg_class input ON input.oid = used.refobjid
WHERE reader.oid >= 16384;
