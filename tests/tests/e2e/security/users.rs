//! Logging in.

use std::fs;
use std::path::Path;

use freshet_tests::{Postgres, Server};

use super::log_in;
use crate::support::{refused, start};

fn is_stored_in(directory: &Path, text: &str) -> bool {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        if path.is_dir() {
            return is_stored_in(&path, text);
        }
        fs::read(path).unwrap().windows(text.len()).any(|window| window == text.as_bytes())
    })
}

#[test]
fn a_password_is_checked_and_only_its_verifier_is_kept() {
    let (mut server, root) = start();
    root.execute("CREATE USER dashboard PASSWORD 'correct horse'; CREATE ROLE readers");
    let error = refused(&root, "CREATE USER other PASSWORD horse", "42601");
    assert!(!format!("{error:?}").contains("horse"));
    server.kill();
    assert!(is_stored_in(&server.data_dir(), "dashboard"));
    assert!(!is_stored_in(&server.data_dir(), "horse"));
    server.restart();

    let refusal = |user, password| log_in(&server, user, password, "dev").err();
    assert_eq!(refusal("dashboard", "wrong").as_deref(), Some("28P01"));
    assert_eq!(refusal("readers", "any").as_deref(), Some("28000"));
    let dashboard = log_in(&server, "dashboard", "correct horse", "dev").unwrap();
    assert_eq!(dashboard.value("SELECT current_user"), "dashboard");
    // The client normalizes the ligature away, and so must the server.
    dashboard.execute("ALTER USER current_user PASSWORD '\u{fb01}ne'");
    assert_eq!(refusal("dashboard", "correct horse").as_deref(), Some("28P01"));
    assert_eq!(refusal("dashboard", "fine"), None);
    refused(&dashboard, "ALTER USER dashboard PASSWORD NULL", "42501");

    server.client().execute("DROP USER dashboard");
    refused(&dashboard, "SELECT 1", "28000");
    assert!(!server.log().contains("horse"));
}

#[test]
fn a_verifier_made_by_postgresql_serves() {
    let Some(postgres) = Postgres::shared() else { return };
    let theirs = postgres.database();
    theirs.execute("CREATE USER u_moved PASSWORD 'moved'");
    let verifier = theirs.value("SELECT rolpassword FROM pg_authid WHERE rolname = 'u_moved'");

    let server = Server::options().password("root's").start();
    let root = server.client();
    root.execute(&format!("CREATE USER moved PASSWORD '{verifier}'; CREATE USER bare"));
    assert!(log_in(&server, "moved", "moved", "dev").is_ok());
    for (user, password) in [("moved", &*verifier), ("bare", "root's"), ("nobody", "root's")] {
        assert_eq!(log_in(&server, user, password, "dev").err().as_deref(), Some("28P01"));
    }
    refused(&root, "CREATE USER broken PASSWORD 'SCRAM-SHA-256$4096:x$y:z'", "22023");
}

#[test]
fn root_cannot_be_locked_out() {
    let (_server, root) = start();
    for change in ["NOSUPERUSER", "NOLOGIN", "RENAME TO other"] {
        refused(&root, &format!("ALTER USER root {change}"), "42501");
    }
    refused(&root, "DROP USER root", "42501");
}
