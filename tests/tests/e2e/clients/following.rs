//! Each driver follows a subscription, which PostgreSQL does not have.
//!
//! A program takes one row at a time, and before each declares its cursor again from the last time.

use std::process::Command;

use super::{Target, go, java, node, programs, python};

fn follow(runner: fn() -> Option<Command>, program: &str, drivers: usize) {
    let Some(mut command) = runner() else { return };
    let target = Target::freshet();
    target
        .sql
        .execute("CREATE TABLE t (id int); CREATE SUBSCRIPTION s FROM t WITH (retention = '1h')");
    for statement in
        ["INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)", "DELETE FROM t WHERE id = 1"]
    {
        target.sql.execute(statement);
    }
    let printed = target.run(command.arg(programs().join(program)));
    assert_eq!(printed, "1 Insert\n2 Insert\n1 Delete\n".repeat(drivers));
}

#[test]
fn psycopg2_psycopg3_and_asyncpg() {
    follow(python, "python/follow.py", 3);
}

#[test]
fn node_postgres() {
    follow(node, "node/follow.js", 1);
}

#[test]
fn pgjdbc() {
    follow(java, "jdbc/Follow.java", 1);
}

#[test]
fn pgx() {
    follow(go, "pgx/follow/main.go", 1);
}
