//! The real psql prints for Freshet what it prints for PostgreSQL.

use std::process::Command;

use super::Pair;
use crate::support::{assert_mentions, from_topic};

/// Unaligned, so that the lengths of the user's and the database's names do not matter.
fn psql(pair: &Pair, port: u16, user: &str, database: &str, command: &str) -> String {
    let output = Command::new(pair.postgres.psql())
        .args(["-X", "-A", "-h", "127.0.0.1", "-p", &port.to_string(), "-U", user, "-d", database])
        .args(["-c", command])
        .output()
        .expect("could not run psql");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn ours(pair: &Pair, command: &str) -> String {
    psql(pair, pair.server.port(), "root", "dev", command)
}

/// Compares the output of each command, but for the lines that `is_kept` rejects.
fn assert_same_output(pair: &Pair, commands: &[&str], is_kept: impl Fn(&str) -> bool) {
    let kept = |text: &str| Vec::from_iter(text.lines().filter(|line| is_kept(line))).join("\n");
    let mut failures = Vec::new();
    for command in commands {
        let theirs = psql(pair, pair.postgres.port(), "postgres", pair.their_database(), command);
        let (actual, expected) = (kept(&ours(pair, command)), kept(&pair.translated(&theirs)));
        if actual != expected {
            failures.push(format!("{command} printed\n{actual}\nand for PostgreSQL\n{expected}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn lists_are_postgresqls() {
    let Some(pair) = Pair::start() else { return };
    let commands = [
        r"\d",
        r"\dt",
        r"\dt shop.*",
        r"\dm",
        r"\di",
        r"\dv",
        r"\dn public",
        r"\dn+ shop",
        r"\du catalog*",
        r"\drg catalog*",
        r"\df",
        r"\df shop.*",
        r"\dp",
        r"\ds",
        r"\dT",
        r"\dD",
        r"\da",
        r"\dy",
        r"\dd",
        r"\db pg_default",
        r"\d nothing",
    ];
    assert_same_output(&pair, &commands, |_| true);
}

#[test]
fn descriptions_are_postgresqls() {
    let Some(pair) = Pair::start() else { return };
    let commands = [
        r"\d users",
        r"\d events",
        r#"\d shop."Order Lines""#,
        r"\d feed",
        r"\d scores",
        r"\d users_pkey",
        r"\d events_by_user",
        r"\d+ events_by_kind",
        r"\d+ users",
        r"\d+ events",
    ];
    // PostgreSQL 18 names its NOT NULL constraints, which 17 does not.
    let is_older = |line: &str| line != "Not-null constraints:" && !line.contains("_not_null\"");
    assert_same_output(&pair, &commands, is_older);
}

#[test]
fn what_differs_between_servers_is_shown_too() {
    let Some(pair) = Pair::start() else { return };
    for (command, part) in [
        (r"\l", "dev|root|UTF8|builtin|C|C|C.UTF-8"),
        (r"\l+", "pg_default"),
        (r"\dn", "shop|root"),
        (r"\du", "root|Superuser, Create role, Create DB"),
        (r"\d+", "public|users|table|root|permanent|heap|"),
        (r"\dm+", "Events by user"),
        (r"\di+", "users_pkey|index|root|users|permanent|btree"),
        (r"\d+ feed", "GROUP BY user_id"),
        (r"\sv scores", "FROM users"),
        (r"\df+ twice", "x integer|func"),
        (r"\df lower", "pg_catalog|lower|text|text|func"),
        (r"\dconfig TimeZone", "TimeZone|UTC"),
        (r"\d pg_class", "relname|name||not null"),
        (r"\dx", "(0 rows)"),
    ] {
        let output = ours(&pair, command);
        assert!(!output.contains("ERROR"), "{command}: {output}");
        assert_mentions(output, part);
    }
}

#[test]
fn a_source_is_a_foreign_table() {
    let Some(kafka) = freshet_tests::Kafka::shared() else { return };
    let Some(pair) = Pair::start() else { return };
    let topic = kafka.create_topic("clicks", 1);
    let clauses = from_topic(kafka, &topic, "scan.startup.mode = 'latest'");
    pair.ours.execute(&format!("CREATE SOURCE clicks (id int, url text) {clauses}"));
    assert_mentions(ours(&pair, r"\d"), "public|clicks|foreign table|root");
    assert_eq!(
        ours(&pair, r"\d clicks"),
        "Foreign table \"public.clicks\"\nColumn|Type|Collation|Nullable|Default|FDW options\n\
         id|integer||||\nurl|text||||\nServer: kafka\n"
    );
}
