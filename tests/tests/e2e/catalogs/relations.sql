-- pg_class
SELECT nspname, relname, relkind, relam, relhasindex, relisshared, relpersistence, relnatts,
    relchecks, relhasrules, relhastriggers, relispopulated, relreplident, relispartition, relacl,
    reloptions, pg_get_userbyid(relowner), c.tableoid::regclass
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname IN ('public', 'shop');

-- The catalogs have PostgreSQL's OIDs.
SELECT oid, relname, relkind, relnamespace, relisshared FROM pg_class
WHERE relname IN ('pg_class', 'pg_type', 'pg_proc', 'pg_database', 'pg_rewrite', 'pg_constraint');

-- pg_attribute, where a dropped column keeps its number
SELECT attrelid::regclass::text, attname, atttypid, attlen, attnum, atttypmod, attbyval, attalign,
    attstorage, attnotnull, atthasdef, atthasmissing, attidentity, attgenerated, attisdropped,
    attislocal, attinhcount, attcollation, attacl
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE attnum > 0 AND relnamespace IN ('public'::regnamespace, 'shop'::regnamespace);

-- pg_attrdef
SELECT adrelid::regclass::text, adnum, pg_get_expr(adbin, adrelid) FROM pg_attrdef;

-- pg_type
SELECT oid, typname, typnamespace, typlen, typbyval, typtype, typcategory, typispreferred, typdelim,
    typrelid, typelem, typarray, typinput, typinput::oid, typoutput, typreceive, typsend, typalign,
    typstorage, typnotnull, typbasetype, typtypmod, typndims, typcollation, format_type(oid, NULL)
FROM pg_type
WHERE ltrim(typname, '_') IN ('bool', 'bytea', 'char', 'name', 'int2', 'int4', 'int8', 'text', 'oid',
    'json', 'jsonb', 'jsonpath', 'float4', 'float8', 'bpchar', 'varchar', 'date', 'time', 'timestamp',
    'timestamptz', 'interval', 'numeric', 'uuid', 'record', 'regclass', 'int2vector', 'aclitem',
    'void', 'anyarray', 'unknown');

-- pg_namespace
SELECT nspname, nspacl FROM pg_namespace
WHERE nspname IN ('pg_catalog', 'information_schema', 'public', 'shop');

-- pg_index
SELECT indexrelid::regclass::text, indrelid::regclass::text, indnatts, indnkeyatts, indisunique,
    indisprimary, indimmediate, indisvalid, indisready, indislive, indkey, indcollation,
    ARRAY(SELECT opcname FROM pg_opclass WHERE oid = indclass[0]), indoption,
    pg_get_expr(indexprs, indrelid), indpred
FROM pg_index JOIN pg_class c ON c.oid = indrelid
WHERE relnamespace IN ('public'::regnamespace, 'shop'::regnamespace);

-- pg_constraint
SELECT conname, connamespace::regnamespace::text, contype, condeferrable, convalidated,
    conrelid::regclass::text, conindid::regclass::text, confrelid, confupdtype, conkey, confkey,
    pg_get_constraintdef(oid)
FROM pg_constraint
WHERE contype = 'p' AND connamespace IN ('public'::regnamespace, 'shop'::regnamespace);

-- pg_description
SELECT classoid::regclass, relname, nspname, objsubid, description FROM pg_description
LEFT JOIN pg_class c ON c.oid = objoid LEFT JOIN pg_namespace n ON n.oid = objoid
WHERE objoid >= 16384;

-- A view's rule depends on the stored columns that it reads, and on plain views.
SELECT ev_class::regclass::text, rulename, ev_type, refobjid::regclass::text, deptype,
    CASE WHEN refobjid <> 'scores'::regclass THEN refobjsubid END
FROM pg_rewrite r JOIN pg_depend ON objid = r.oid AND classid = 'pg_rewrite'::regclass
WHERE ev_class >= 16384;

-- An index depends on its columns.
SELECT relname, refobjid::regclass::text, refobjsubid, deptype
FROM pg_depend JOIN pg_class c ON c.oid = objid AND classid = refclassid
WHERE relname IN ('events_by_user', 'feed_by_total');

-- pg_proc
SELECT proname, pronamespace::regnamespace::text, lanname, prokind, proisstrict, proretset,
    pronargs, prorettype, proargtypes, proargnames, proargmodes, prosrc, proacl
FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid >= 16384;

-- Built-in functions
SELECT DISTINCT proname, prokind, proretset FROM pg_proc
WHERE proname IN ('lower', 'sum', 'row_number', 'generate_series', 'array_in');

-- Roles
SELECT rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolconnlimit,
    rolpassword, usename, usesuper, passwd
FROM pg_roles LEFT JOIN pg_user ON usesysid = oid
WHERE rolname IN (current_user, 'catalog_reader', 'pg_read_all_data');

-- pg_database
SELECT datname, pg_get_userbyid(datdba), encoding, datlocprovider, datistemplate, datallowconn,
    datconnlimit, spcname, datcollate, datlocale, datacl
FROM pg_database JOIN pg_tablespace t ON t.oid = dattablespace WHERE datname = current_database();

-- pg_tables
SELECT * FROM pg_tables WHERE schemaname IN ('public', 'shop');

-- pg_views and pg_matviews
SELECT schemaname, viewname, viewowner, NULL FROM pg_views WHERE schemaname IN ('public', 'shop')
UNION ALL SELECT schemaname, matviewname, matviewowner, hasindexes AND ispopulated FROM pg_matviews;

-- pg_indexes
SELECT * FROM pg_indexes WHERE schemaname IN ('public', 'shop');

-- pg_collation
SELECT * FROM pg_collation WHERE collname IN ('default', 'C', 'POSIX');

-- pg_settings
SELECT name, setting, vartype FROM pg_settings
WHERE name IN ('max_index_keys', 'standard_conforming_strings', 'TimeZone', 'server_encoding');

-- Time zones
SELECT * FROM pg_timezone_names WHERE name IN ('UTC', 'Asia/Kolkata', 'Europe/Paris')
UNION ALL SELECT NULL, * FROM pg_timezone_abbrevs WHERE abbrev IN ('CEST', 'EST', 'PDT', 'BST');

-- schemata
SELECT * FROM information_schema.schemata WHERE schema_name IN ('public', 'shop', 'pg_catalog');

-- tables
SELECT * FROM information_schema.tables
WHERE table_schema IN ('public', 'shop') AND table_name NOT IN ('feed', 'scores');

-- columns
SELECT * FROM information_schema.columns
WHERE table_schema IN ('public', 'shop') AND table_name NOT IN ('feed', 'scores');

-- element_types
SELECT * FROM information_schema.element_types WHERE object_name = 'users';

-- table_constraints
SELECT * FROM information_schema.table_constraints
WHERE table_schema IN ('public', 'shop') AND constraint_type <> 'CHECK';

-- NOT NULL is a check.
SELECT table_name, check_clause FROM information_schema.table_constraints
JOIN information_schema.check_constraints USING (constraint_schema, constraint_name)
WHERE table_schema IN ('public', 'shop');

-- key_column_usage
SELECT * FROM information_schema.key_column_usage WHERE table_schema IN ('public', 'shop');

-- constraint_column_usage
SELECT * FROM information_schema.constraint_column_usage
WHERE table_schema IN ('public', 'shop') AND constraint_name LIKE '%key';

-- view_column_usage
SELECT * FROM information_schema.view_column_usage WHERE view_name = 'scores';

-- routines and parameters
SELECT routine_schema, routine_name, routine_type, r.data_type, type_udt_name, routine_body,
    routine_definition, is_null_call, p.ordinal_position, parameter_mode, parameter_name,
    p.data_type, p.udt_name
FROM information_schema.routines r JOIN information_schema.parameters p USING (specific_name)
WHERE routine_schema IN ('public', 'shop');

-- routine_privileges
SELECT grantor, grantee, privilege_type, is_grantable FROM information_schema.routine_privileges
WHERE routine_name = 'twice';

-- role_table_grants
SELECT * FROM information_schema.role_table_grants
WHERE table_name IN ('users', 'events') AND privilege_type NOT IN ('REFERENCES', 'TRIGGER');

-- column_privileges
SELECT * FROM information_schema.column_privileges WHERE grantee = 'catalog_reader'
    AND table_name = 'users';
