//! Each driver's program: DDL, a parameter of each type, transactions, errors and introspection.

use std::process::Command;

use super::{Target, go, java, node, programs, python};

fn compare(runner: fn() -> Option<Command>, program: &str) {
    let (Some(mut first), Some(mut second)) = (runner(), runner()) else { return };
    let Some(postgres) = Target::postgres() else { return };
    let program = programs().join(program);
    let expected = postgres.run(first.arg(&program));
    let actual = Target::freshet().run(second.arg(&program));
    assert!(!expected.is_empty());
    for (actual, expected) in actual.lines().zip(expected.lines()) {
        assert_eq!(actual, expected, "Freshet is on the left, PostgreSQL on the right");
    }
    assert_eq!(actual, expected);
}

#[test]
fn psycopg2() {
    compare(python, "python/with_psycopg2.py");
}

#[test]
fn psycopg3() {
    compare(python, "python/with_psycopg.py");
}

#[test]
fn asyncpg() {
    compare(python, "python/with_asyncpg.py");
}

#[test]
fn sqlalchemy() {
    compare(python, "python/with_sqlalchemy.py");
}

#[test]
fn pandas() {
    compare(python, "python/with_pandas.py");
}

#[test]
fn node_postgres() {
    compare(node, "node/main.js");
}

#[test]
fn pgjdbc() {
    compare(java, "jdbc/Main.java");
}

#[test]
fn pgx() {
    compare(go, "pgx/main.go");
}
