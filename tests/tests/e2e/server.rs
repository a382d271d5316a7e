//! `freshet serve`: its flags, logins, signals, and its care for the data directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use freshet_tests::{Port, Process, Scratch, Server, Sql, freshet_binary, wait_for};
use tokio_postgres::Config;
use tokio_postgres::error::SqlState;

use crate::redis_sink::with_people;
use crate::support::assert_mentions;

fn login_error(config: &Config) -> Option<SqlState> {
    Sql::connect(config).err().expect("the login succeeded").code().cloned()
}

#[test]
fn with_a_password_set_everyone_needs_it() {
    let server = Server::options().password("correct-horse-3b7").start();
    assert_eq!(server.client().value("SELECT 1"), "1");
    let wrong = Some(SqlState::INVALID_PASSWORD);
    assert_eq!(login_error(server.config().password("correct-horse")), wrong);
    assert_eq!(login_error(server.config().user("stranger").password("guess")), wrong);
    let mut without = Config::new();
    without.host("127.0.0.1").port(server.port()).user("root").dbname("dev");
    assert!(Sql::connect(&without).is_err());
    assert_eq!(login_error(server.config().dbname("other")), Some(SqlState::INVALID_CATALOG_NAME));
    assert_eq!(server.http_get("/healthz").0, 200);
    assert!(!server.log().contains("correct-horse"));
}

#[test]
fn listening_beyond_loopback_needs_a_password() {
    let port = Port::reserve();
    let everywhere = Server::options().flag("--listen", format!("0.0.0.0:{}", port.number()));
    for options in [everywhere.clone(), everywhere.clone().password("")] {
        assert_mentions(options.refusal().log, "FRESHET_PASSWORD");
    }
    assert_mentions(everywhere.clone().refusal().log, "--trust");

    let _server = everywhere.password("correct-horse-3b7").start();
    let mut config = Config::new();
    config.host("127.0.0.1").port(port.number()).user("root").dbname("dev");
    assert_eq!(Sql::connect(config.password("correct-horse-3b7")).unwrap().value("SELECT 1"), "1");
}

#[test]
fn every_flag_is_also_a_variable() {
    let (scratch, port, http_port) = (Scratch::new("variables"), Port::reserve(), Port::reserve());
    let mut command = Command::new(freshet_binary());
    command.arg("serve").env_clear().current_dir(scratch.path());
    command.env("FRESHET_LISTEN", port.to_string());
    command.env("FRESHET_HTTP_LISTEN", http_port.to_string());
    command.env("FRESHET_DATA_DIR", scratch.join("elsewhere"));
    command.env("FRESHET_WORKERS", "3").env("FRESHET_MEMORY_LIMIT", "64MiB");
    command.env("FRESHET_INIT", scratch.write("init.sql", "CREATE TABLE made (id int);"));
    let mut process = Process::spawn(&mut command, &scratch.join("log"));
    let mut config = Config::new();
    config.host("127.0.0.1").port(port.number()).user("root").dbname("dev");
    process.wait_until_ready("Freshet", || {
        Sql::connect(&config).is_ok_and(|sql| sql.lines("SHOW TABLES") == ["public.made"])
    });
    wait_for("the HTTP port", || std::net::TcpStream::connect(http_port.to_string()).ok());
    assert!(scratch.join("elsewhere").is_dir() && !scratch.join("freshet-data").exists());
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (flag, variable, value) in [
        ("--workers", "FRESHET_WORKERS", "0"),
        ("--memory-limit", "FRESHET_MEMORY_LIMIT", "plenty"),
        ("--memory-limit", "FRESHET_MEMORY_LIMIT", "1KiB"),
    ] {
        assert_mentions(Server::options().flag(flag, value).refusal().log, flag);
        assert_mentions(Server::options().env(variable, value).refusal().log, flag);
    }
}

#[test]
fn a_port_in_use_is_named() {
    let first = Server::start();
    let address = format!("127.0.0.1:{}", first.port());
    assert_mentions(Server::options().flag("--listen", &address).refusal().log, address);
}

#[test]
fn the_init_file_has_run_when_the_server_is_healthy() {
    let scratch = Scratch::new("init");
    let script = "-- A comment; with a semicolon.
                  CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY, note text);
                  CREATE MATERIALIZED VIEW IF NOT EXISTS v AS SELECT note FROM t;
                  INSERT INTO t VALUES (1, 'a;b')";
    let path = scratch.write("init.sql", script);
    let mut server = Server::options().flag("--init", path.display()).start();
    assert_eq!(server.client().lines("SELECT * FROM v"), ["a;b"]);
    server.restart();
    assert_eq!(server.client().lines("SELECT * FROM v"), ["a;b"]);
}

#[test]
fn an_init_file_that_fails_stops_the_server() {
    let scratch = Scratch::new("init");
    let broken = scratch.write("broken.sql", "CREATE TABLE t (id int);\nSELECT * FROM nowhere;");
    let log = Server::options().flag("--init", broken.display()).refusal().log;
    assert_mentions(&log, "broken.sql");
    assert_mentions(&log, "relation \"nowhere\" does not exist");
    let missing = scratch.join("missing.sql");
    assert_mentions(
        Server::options().flag("--init", missing.display()).refusal().log,
        "missing.sql",
    );
}

#[test]
fn the_health_check_tells_a_running_server_from_a_dead_one() {
    let mut server = Server::start();
    assert_eq!(server.http_get("/healthz").0, 200);
    assert_eq!(server.http_get("/no-such-page").0, 404);

    let address = format!("127.0.0.1:{}", server.http_port());
    let mut check = Command::new(freshet_binary());
    check.args(["healthcheck", "--http-listen", &address]);
    assert!(check.output().unwrap().status.success());
    server.kill();
    assert!(!check.output().unwrap().status.success());
}

#[test]
fn sigterm_and_sigint_stop_the_server_cleanly_despite_open_connections() {
    let (mut server, mut sql) = with_people();
    for (id, stop) in [(3, Server::terminate as fn(&mut Server) -> _), (4, Server::interrupt)] {
        sql.execute(&format!("INSERT INTO people VALUES ({id}, 'Cy')"));
        assert!(stop(&mut server).success());
        assert!(sql.attempt("SELECT 1").is_err());
        server.restart();
        sql = server.client();
        assert_eq!(sql.value("SELECT count(*) FROM people"), id.to_string());
    }
    assert!(!server.log().contains("panicked"));
}

#[test]
fn a_second_server_cannot_have_the_data_directory() {
    let (first, sql) = with_people();
    let log = Server::options().data_dir(&first.data_dir()).refusal().log;
    assert_mentions(&log, "locked");
    assert_mentions(&log, first.data_dir().display());
    sql.execute("INSERT INTO people VALUES (3, 'Cy')");
    assert_eq!(sql.value("SELECT count(*) FROM people"), "3");
}

/// Every file under `directory`, with its contents.
fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}

/// Replaces one file, sees the server refuse the directory without touching it, and puts it back.
#[track_caller]
fn refusal_of(server: &mut Server, path: &Path, contents: &[u8]) -> String {
    let original = fs::read(path).unwrap();
    fs::write(path, contents).unwrap();
    let before = files(&server.data_dir());
    let log = server.restart_refused().log;
    assert!(files(&server.data_dir()) == before, "the directory was changed");
    assert_mentions(&log, path.display());
    fs::write(path, original).unwrap();
    log
}

#[test]
fn an_unknown_format_version_is_refused_and_left_untouched() {
    let (mut server, _) = with_people();
    server.kill();
    let path = server.data_dir().join("format");
    let stated = fs::read_to_string(&path).unwrap();
    assert_mentions(&stated, "format version 1");
    let newer = stated.replace("version 1", "version 999");
    assert_mentions(refusal_of(&mut server, &path, newer.as_bytes()), "format version 999");
    server.restart();
    assert_eq!(server.client().value("SELECT count(*) FROM people"), "2");
}

#[test]
fn a_damaged_file_is_refused_and_left_untouched() {
    for stop in [Server::kill, |server: &mut Server| assert!(server.terminate().success())] {
        let (mut server, sql) = with_people();
        for id in 3..=20 {
            sql.execute(&format!("INSERT INTO people VALUES ({id}, 'Cy')"));
        }
        stop(&mut server);
        let mut damaged = 0;
        for (path, mut contents) in files(&server.data_dir()) {
            // Padding and reserved space are zeros, and hold nothing that could be damaged.
            let Some(last) = contents.iter().rposition(|&byte| byte != 0) else { continue };
            contents[last / 4] ^= 0x10;
            assert_mentions(refusal_of(&mut server, &path, &contents), "damaged");
            damaged += 1;
        }
        assert!(damaged >= 3, "only {damaged} files hold data");
        server.restart();
        assert_eq!(server.client().value("SELECT count(*) FROM people"), "20");
    }
}

#[test]
fn a_directory_with_other_files_is_left_alone() {
    let scratch = Scratch::new("occupied");
    scratch.write("notes.txt", "mine");
    let before = files(scratch.path());
    let log = Server::options().data_dir(scratch.path()).refusal().log;
    assert_mentions(log, "not a Freshet data directory");
    assert_eq!(files(scratch.path()), before);
}
