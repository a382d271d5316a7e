//! Transactions: where they are as PostgreSQL's, where they differ, and under contention.

mod concurrent;
mod differences;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::protocol::transcript::compare;

#[test]
fn blocks_begin_fail_and_end() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL)
         COMMIT
         ROLLBACK WORK
         COMMIT AND CHAIN
         START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ WRITE NOT DEFERRABLE
         BEGIN
         INSERT INTO t VALUES (1, 1)
         other: SELECT * FROM t
         END
         other: SELECT * FROM t
         BEGIN TRANSACTION; DELETE FROM t; INSERT INTO t VALUES (2, NULL)
         SELECT * FROM nothing
         SHOW timezone
         SAVEPOINT s
         COMMIT
         BEGIN; UPDATE t SET v = 2; COMMIT AND CHAIN; UPDATE t SET v = 3; ABORT AND NO CHAIN
         SELECT * FROM t
         BEGIN READ ONLY; SHOW transaction_read_only; ROLLBACK AND CHAIN; DELETE FROM t
         ROLLBACK; BEGIN READ ONLY; TRUNCATE t
         ROLLBACK; BEGIN READ ONLY; CREATE TABLE u (a int)
         ROLLBACK; BEGIN READ ONLY; COPY t FROM STDIN
         ROLLBACK; BEGIN READ ONLY; SELECT 1; SET TRANSACTION READ WRITE
         ROLLBACK; BEGIN; SELECT 1; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE
         ROLLBACK
         BEGIN ISOLATION LEVEL SERIALIZABLE; SHOW TRANSACTION ISOLATION LEVEL; SELECT v FROM t; END
         SET TRANSACTION READ ONLY
         SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY
         DELETE FROM t
         BEGIN READ WRITE; DELETE FROM t; COMMIT; SHOW transaction_read_only
         RESET default_transaction_read_only
         INSERT INTO t VALUES (5, 5)",
    );
}

#[test]
fn the_statements_of_one_query_commit_together() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY)
         INSERT INTO t VALUES (1); SELECT * FROM t; SELECT * FROM nothing
         INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3); SELECT * FROM nothing
         INSERT INTO t VALUES (4); ROLLBACK; INSERT INTO t VALUES (5); INSERT INTO t VALUES (6)
         INSERT INTO t VALUES (7); SAVEPOINT s
         INSERT INTO t VALUES (8); BEGIN; INSERT INTO t VALUES (9)
         ROLLBACK
         other: SELECT * FROM t ORDER BY id",
    );
}

#[test]
fn savepoints_undo_rows_and_settings() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY)
         SAVEPOINT a
         BEGIN; SAVEPOINT a; INSERT INTO t VALUES (1); SET application_name = 'one'
         SAVEPOINT b; INSERT INTO t VALUES (2); SAVEPOINT a; TRUNCATE t; SET application_name = 'two'
         ROLLBACK TO a; SELECT * FROM t ORDER BY id
         RELEASE a; SELECT * FROM nothing
         RELEASE b
         ROLLBACK TO SAVEPOINT c
         ROLLBACK TO b; SELECT * FROM t; INSERT INTO t VALUES (3); RELEASE SAVEPOINT a; COMMIT
         SELECT * FROM t ORDER BY id
         BEGIN; SET application_name = 'three'; SET app.x = 1
         ROLLBACK; SHOW app.x
         BEGIN; SET TIME ZONE 'Asia/Tokyo'; SET LOCAL TIME ZONE 'Europe/Oslo'; SET LOCAL app.x = 2
         COMMIT; SHOW app.x
         SET LOCAL app.x = 3
         SET app.x = 4; SELECT * FROM nothing
         SET LOCAL app.y = 5; SHOW app.x; SHOW app.y
         SHOW app.y",
    );
}

#[test]
fn reads_see_one_snapshot_and_one_clock() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE times (at timestamptz DEFAULT now())
         BEGIN
         other: INSERT INTO t VALUES (1, 1)
         SELECT * FROM t
         other: INSERT INTO t VALUES (2, 1); UPDATE t SET v = 5 WHERE id = 1
         SELECT * FROM t; SELECT * FROM t WHERE id = 2
         INSERT INTO times DEFAULT VALUES
         > P - INSERT INTO times VALUES (now()) | B - - | E - | S
         SELECT count(*) FROM times WHERE at = now()
         COMMIT; SELECT * FROM t ORDER BY id
         SELECT count(*) FROM times WHERE at = now()",
    );
}

#[test]
fn ddl_works_among_writes() {
    compare(
        "BEGIN; CREATE TABLE t (id int PRIMARY KEY, v int)
         INSERT INTO t VALUES (1, 1), (2, 2); SELECT * FROM t ORDER BY id
         COMMIT; BEGIN; INSERT INTO t VALUES (3, 3); UPDATE t SET v = 0 WHERE id = 1
         ALTER TABLE t ADD w text DEFAULT 'old'; UPDATE t SET w = 'new' WHERE id > 1
         CREATE INDEX i ON t (v); INSERT INTO t VALUES (4, 3); SELECT id FROM t WHERE v = 3 ORDER BY 1
         COMMIT; SELECT * FROM t ORDER BY id
         BEGIN; CREATE TABLE u (a int); INSERT INTO u VALUES (1); DELETE FROM t WHERE id = 4
         DROP TABLE u; ALTER TABLE t DROP w
         COMMIT; BEGIN; CREATE TABLE next AS SELECT id * 2 AS id FROM t
         ALTER TABLE t RENAME TO backup; ALTER TABLE next RENAME TO t; SELECT * FROM t ORDER BY id
         COMMIT; BEGIN; DROP TABLE backup CASCADE; COMMIT
         BEGIN; INSERT INTO t VALUES (8); CREATE TABLE copy AS SELECT * FROM t
         SELECT count(*) FROM copy; COMMIT
         other: SELECT * FROM copy ORDER BY id",
    );
}

/// Random writes, savepoints and reads by key, by index and by scan, on a table with a key and
/// one without.
#[test]
fn random_transactions_read_their_own_writes() {
    let mut random = StdRng::seed_from_u64(5);
    let mut script = String::from(
        "CREATE TABLE k (id int PRIMARY KEY, v int); CREATE TABLE b (id int, v int)
         CREATE INDEX ON k (v); CREATE INDEX ON b (v) INCLUDE (id); CREATE INDEX ON b ((id + v))
         BEGIN; SAVEPOINT s\n",
    );
    for _ in 0..600 {
        let table = ["k", "b"][random.random_range(0..2)];
        let [id, v] = [30, 8].map(|end| random.random_range(0..end));
        script += &match random.random_range(0..24) {
            0..4 => format!("INSERT INTO b VALUES ({id}, {v}), ({v}, {v})"),
            4..7 => format!("INSERT INTO k VALUES ({id}, {v}) ON CONFLICT DO NOTHING"),
            7..9 => {
                format!("INSERT INTO k VALUES ({id}, 1) ON CONFLICT (id) DO UPDATE SET v = k.v + 1")
            }
            9..11 => format!("UPDATE {table} SET v = {v} WHERE id BETWEEN {id} AND {id} + 3"),
            11 => format!("UPDATE {table} SET id = id + 100 WHERE v = {v} AND id = {id}"),
            12 => format!("DELETE FROM {table} WHERE v = {v} AND id < {id}"),
            13 => format!("DELETE FROM {table} WHERE id = {id} OR id > 99"),
            14 => "SAVEPOINT s".to_owned(),
            15 => "ROLLBACK TO s".to_owned(),
            16 => format!("{} AND CHAIN; SAVEPOINT s", if v > 1 { "COMMIT" } else { "ROLLBACK" }),
            17 => format!("SELECT * FROM {table} WHERE id = {id} ORDER BY v"),
            18 => format!("SELECT * FROM {table} WHERE v = {v} ORDER BY id"),
            19 => format!("SELECT * FROM {table} WHERE id + v = {id} ORDER BY id"),
            20 => format!("SELECT * FROM {table} WHERE id > {v} AND id <= {id} ORDER BY id, v"),
            21 => "SELECT count(*), sum(b.id) FROM k JOIN b USING (v)".to_owned(),
            22 => format!("SELECT * FROM {table} ORDER BY id, v"),
            _ => format!("other: SELECT * FROM {table} ORDER BY id, v"),
        };
        script.push('\n');
    }
    compare(&script);
}
