//! Real drivers and tools, unchanged. Their programs are in `tests/clients`.
//!
//! A program runs against PostgreSQL and against Freshet, and must print the same for both.
//! Freshet asks it for a password and for TLS.

mod dbt;
mod drivers;
mod examples;
mod following;
mod pgbench;
mod rust;

use std::path::PathBuf;
use std::process::Command;

use freshet_tests::{Postgres, Process, Scratch, Server, Sql, require};

use crate::network::tls::Certificate;
use crate::support::repository;

const PASSWORD: &str = "secret";

/// An empty database, and how to reach it.
struct Target {
    sql: Sql,
    port: u16,
    user: &'static str,
    database: String,
    own: Option<(Server, Certificate)>,
}

impl Target {
    fn freshet() -> Target {
        let certificate = Certificate::new();
        let server = certificate.server().password(PASSWORD).start();
        let (sql, port) = (server.client(), server.port());
        Target { sql, port, user: "root", database: "dev".into(), own: Some((server, certificate)) }
    }

    fn postgres() -> Option<Target> {
        let postgres = Postgres::shared()?;
        let sql = postgres.database();
        let database = sql.value("SELECT current_database()");
        Some(Target { sql, port: postgres.port(), user: "postgres", database, own: None })
    }

    /// What the command prints, once it has succeeded. The address is in its environment.
    fn run(&self, command: &mut Command) -> String {
        let Target { port, user, database, .. } = self;
        let mut tls = "sslmode=disable".to_owned();
        if let Some((_, certificate)) = &self.own {
            let path = certificate.path("cert.pem");
            tls = format!("sslmode=verify-full&sslrootcert={path}");
            command.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", path);
        }
        let address = format!("localhost:{port}/{database}?{tls}");
        command.envs([
            ("DATABASE_URL", format!("postgresql://{user}:{PASSWORD}@{address}")),
            ("JDBC_URL", format!("jdbc:postgresql://{address}&user={user}&password={PASSWORD}")),
            ("PGPORT", port.to_string()),
        ]);
        command.envs([("PGHOST", "localhost"), ("PGUSER", user), ("PGPASSWORD", PASSWORD)]);
        output(command.env("PGDATABASE", database))
    }
}

pub fn output(command: &mut Command) -> String {
    let scratch = Scratch::new("client");
    let mut process = Process::spawn(command.env("TZ", "UTC"), &scratch.join("log"));
    let status = process.wait();
    let printed = std::fs::read_to_string(scratch.join("log")).unwrap();
    assert!(status.success(), "{:?} failed:\n{printed}", command.get_program());
    printed
}

pub fn programs() -> PathBuf {
    repository().join("tests/clients")
}

pub fn python() -> Option<Command> {
    let mut command = Command::new(require("python_clients")?.join("bin/python"));
    command.env("PYTHONUTF8", "1");
    Some(command)
}

fn node() -> Option<Command> {
    let mut command = Command::new(require("node")?);
    command.env("NODE_PATH", require("node_clients")?.join("node_modules"));
    Some(command)
}

fn java() -> Option<Command> {
    let mut command = Command::new(require("java")?);
    command.arg("-cp").arg(require("jdbc")?.join("*"));
    command.args(["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8"]).current_dir(programs());
    Some(command)
}

fn go() -> Option<Command> {
    let mut command = Command::new(require("go")?);
    command.env("GOMODCACHE", require("go_clients")?).env("CGO_ENABLED", "0");
    command.arg("run").current_dir(programs().join("pgx"));
    Some(command)
}
