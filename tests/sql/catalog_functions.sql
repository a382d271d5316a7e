-- The functions of the catalog and the session, and the types that name objects.
CREATE SCHEMA other;
CREATE TABLE orders (id bigint PRIMARY KEY, code varchar(9), "Total" numeric(9, 2), at timestamptz);
CREATE TABLE other.orders (a int, b int, PRIMARY KEY (b, a));
CREATE TABLE "Odd name" (x int);
CREATE INDEX by_code ON orders (code, at) INCLUDE ("Total");
CREATE INDEX computed ON orders (lower(code), ("Total" * 2.5), (code || 'x'));
CREATE VIEW recent AS SELECT id FROM orders;
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT n * 2';
CREATE FUNCTION other.pair(text, "B" numeric[]) RETURNS text STRICT LANGUAGE sql AS $$SELECT $1$$;
COMMENT ON TABLE orders IS 'What was bought';
COMMENT ON COLUMN orders.code IS 'On the receipt';
COMMENT ON SCHEMA other IS 'The rest';
-- no view
SELECT 'orders'::regclass, 'PUBLIC . Orders'::regclass, 'other.orders'::regclass,
  '"Odd name"'::regclass, 'orders_pkey'::regclass;
-- no view
SELECT n, to_regclass(n),
  to_regclass(n)::oid::regclass::text
FROM unnest(ARRAY['recent', 'other.orders_pkey', 'by_code', 'no', 'no.no', 'a b']) n;
-- no view
SELECT n::regclass, format('%s', n::regclass), to_jsonb(n::regclass), ARRAY[n::regclass],
  n::regclass = 'orders'::regclass
FROM unnest(ARRAY['orders', '"Odd name"']) n;
-- no view
SELECT 0::regclass, 4000000000::regclass, '-'::regclass::oid, '{orders,other.orders}'::regclass[],
  '{int,text}'::text::regtype[];
-- no view
SELECT n::regtype,
  n::regtype::oid
FROM unnest(ARRAY['int', 'INT8[]', 'varchar(3)', 'char', '"char"', 'timestamp(2) with time zone', 'timestamp', 'time', 'double  precision', 'pg_catalog.bool', '_text', 'decimal(3,1)[]', 'record', '"any"', 'name']) n;
-- no view
SELECT to_regtype('hstore'), to_regtype('int4'), to_regnamespace('other'), to_regnamespace('no'),
  to_regrole('no'), to_regproc('no');
-- no view
SELECT 'twice'::regproc, 'other.pair'::regproc, 'twice(int4)'::regprocedure,
  to_regprocedure('other.pair(text, numeric[])'), 'pg_catalog.array_in'::regproc::oid;
-- no view
SELECT format_type(t, m)
FROM unnest('{16,18,23,1042,1043,1700,1184,1083,1015,1231,2249,0,1}'::oid[]) t,
  unnest('{NULL,-1}'::int[]) m;
-- no view
SELECT format_type(1043, 13), format_type(1014, 5), format_type(1700, 589830),
  format_type(1700, 198658), format_type(1184, 3), format_type(1186, 2147418114),
  format_type(NULL, 1);
-- no view
SELECT pg_table_is_visible('orders'::regclass), pg_table_is_visible('other.orders'::regclass),
  pg_table_is_visible('orders_pkey'::regclass), pg_table_is_visible(0), pg_type_is_visible(23),
  pg_function_is_visible('other.pair'::regproc), pg_collation_is_visible(100);
-- no view
SELECT pg_get_indexdef(i), pg_get_indexdef(i, 0, true), pg_get_indexdef(i, 1, false),
  pg_get_indexdef(i, 2, true), pg_get_indexdef(i, 3, false),
  pg_get_indexdef(i, 9, true)
FROM unnest('{orders_pkey,other.orders_pkey,by_code,computed,orders}'::regclass[]) i;
-- no view
SELECT pg_get_functiondef(f), pg_get_function_arguments(f), pg_get_function_identity_arguments(f),
  pg_get_function_result(f)
FROM unnest('{twice,other.pair}'::regproc[]) f;
-- no view
SELECT obj_description('orders'::regclass), obj_description('orders'::regclass, 'pg_class'),
  obj_description('orders'::regclass, 'pg_proc'),
  obj_description('other'::regnamespace, 'pg_namespace'), col_description('orders'::regclass, 2),
  col_description('orders'::regclass, 1);
-- no view
SELECT pg_get_viewdef('orders'),
  pg_get_viewdef('recent'::regclass, true) ~ '^ SELECT id\s+FROM orders;$',
  pg_get_serial_sequence('orders', 'id'), pg_get_userbyid(1),
  pg_get_userbyid(current_user::regrole) = session_user;
-- no view
SELECT has_table_privilege('orders', 'select, UPDATE'),
  has_table_privilege('public', 'orders', 'SELECT'),
  has_table_privilege(current_user, 'orders'::regclass, 'INSERT WITH GRANT OPTION'),
  has_table_privilege('public', 0::oid, 'SELECT');
-- no view
SELECT has_column_privilege('orders', 'code', 'SELECT'),
  has_column_privilege('orders', 9::int2, 'SELECT'),
  has_any_column_privilege(current_user, '"public"."orders"', 'SELECT'),
  has_schema_privilege('public', 'other', 'USAGE');
-- no view
SELECT has_database_privilege(current_database(), 'CONNECT'),
  has_function_privilege('public', 'twice(int)', 'EXECUTE'), has_type_privilege('int', 'USAGE'),
  pg_has_role(current_user, 'MEMBER'), pg_has_role('pg_read_all_data', current_user, 'USAGE');
-- no view
SELECT grantor = current_user::regrole, grantee = 0, privilege_type,
  is_grantable FROM aclexplode(acldefault('f', current_user::regrole));
-- no view
SELECT pg_relation_is_publishable('orders'), pg_relation_is_publishable('recent'),
  pg_relation_size('recent'), pg_table_size(0),
  (SELECT count(*) FROM pg_partition_ancestors('orders'));
-- no view
SELECT pg_typeof(current_user), pg_typeof(current_schemas(true)), pg_typeof(current_database()),
  pg_typeof(pg_sleep(0)), pg_sleep(-1), pg_postmaster_start_time() <= now();
-- no view
SELECT set_config(n, v, false),
  current_setting(n) FROM (VALUES ('app.one', 'x'), ('application_name', 'y')) s (n, v);
-- no view
SELECT current_setting('app.one'), current_setting('app.' || 'two', true),
  pg_advisory_unlock_all();
-- no view
SELECT pg_try_advisory_lock(1), pg_advisory_unlock(1), pg_advisory_unlock(0, 1),
  pg_advisory_xact_lock_shared(2);
-- error
SELECT 'missing'::regclass;
-- error
SELECT 'a b'::regclass;
-- error
SELECT 'a.b.c.d'::regclass;
-- error
SELECT 'missing'::text::regclass;
-- error
SELECT 'missing'::regtype;
-- error
SELECT 'missing'::regnamespace;
-- error
SELECT 'missing'::regrole;
-- error
SELECT 'abs'::regproc;
-- error
SELECT 'twice'::regprocedure;
-- error
SELECT has_table_privilege('orders', 'FLY');
-- error
SELECT has_table_privilege('nobody', 'orders', 'SELECT');
-- error
SELECT has_column_privilege('orders', 'missing', 'SELECT');
-- error
SELECT pg_get_serial_sequence('orders', 'missing');
-- error
SELECT current_setting('missing');
-- error
SELECT set_config('missing', 'x', false);
CREATE TABLE filled (
  a bigint DEFAULT 0, b int DEFAULT -1, c numeric(5, 2) DEFAULT 1.5, d varchar(9) DEFAULT 'it''s',
  e bool DEFAULT TRUE, f timestamptz DEFAULT now(), g date DEFAULT current_date, h jsonb DEFAULT '{}',
  i uuid DEFAULT gen_random_uuid(), j int[] DEFAULT ARRAY[1, 2], k text DEFAULT NULL,
  l char(3) DEFAULT 'x', m int GENERATED ALWAYS AS (b * 2) STORED, n int DEFAULT 1 + 2
);
-- no view
SELECT adnum, pg_get_expr(adbin, adrelid), pg_get_expr(adbin, adrelid, true)
FROM pg_attrdef WHERE adrelid = 'filled'::regclass;
-- no view
SELECT conrelid::regclass, pg_get_constraintdef(oid), pg_get_indexdef(conindid)
FROM pg_constraint WHERE contype = 'p' AND conname = 'orders_pkey';
-- no view
SELECT attname, format_type(atttypid, atttypmod), atttypid::regtype
FROM pg_attribute WHERE attrelid = 'filled'::regclass AND attnum > 0;
