//! ALTER TABLE ... ADD PRIMARY KEY.

use freshet_tests::Postgres;

use crate::support::{refused, restart, start};
use crate::temporary::outcomes;

#[test]
fn a_key_is_added_as_in_postgresql_and_lasts() {
    let Some(postgres) = Postgres::shared() else { return };
    let before = "CREATE TABLE t (a int, b text) WITH (fillfactor = 90, autovacuum_enabled = false)
        INSERT INTO t VALUES (1, 'x'), (1, 'y'), (NULL, 'z')
        ALTER TABLE t ADD c int DEFAULT 7
        ALTER TABLE t ADD PRIMARY KEY (a, b)
        DELETE FROM t WHERE a IS NULL
        ALTER TABLE t ADD PRIMARY KEY (a)
        ALTER TABLE ONLY t ADD CONSTRAINT both_columns PRIMARY KEY (b, a)
        ALTER TABLE t ADD PRIMARY KEY (b)
        CREATE MATERIALIZED VIEW m AS SELECT a, sum(c) FROM t GROUP BY a
        SELECT * FROM m";
    let after = "INSERT INTO t VALUES (1, 'x'), (2, 'x') ON CONFLICT (b, a) DO UPDATE SET c = 8
        INSERT INTO t (b) VALUES ('w')
        DELETE FROM t WHERE a = 1 AND b = 'y'
        SELECT * FROM t ORDER BY a, b
        SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'";
    let ((mut server, sql), expected) = (start(), postgres.database());
    assert_eq!(outcomes(&sql, before), outcomes(&expected, before));
    assert_eq!(outcomes(&restart(&mut server, 2), after), outcomes(&expected, after));
}

#[test]
fn no_dependent_and_no_write_is_lost_unnoticed() {
    let (server, sql) = start();
    let (other, add) = (server.client(), "ALTER TABLE t ADD PRIMARY KEY (a)");
    sql.execute("CREATE TABLE t AS SELECT 1 AS a; CREATE INDEX i ON t (a)");
    refused(&sql, add, "2BP01");
    sql.execute("DROP INDEX i");
    sql.execute("BEGIN; INSERT INTO t VALUES (2)");
    refused(&sql, add, "0A000");
    sql.execute("ROLLBACK");
    other.execute("BEGIN; INSERT INTO t VALUES (3)");
    sql.execute(add);
    refused(&other, "COMMIT", "40001");
    assert_eq!(sql.lines("SELECT * FROM t"), ["1"]);
}
