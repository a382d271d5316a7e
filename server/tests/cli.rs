//! The command line: what it refuses, how it stops, and the demo. Every server here picks its own
//! ports.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{Child, ChildStderr, Command, Stdio};

use tempfile::TempDir;

fn freshet(directory: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_freshet"));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"FRESHET_") {
            command.env_remove(name);
        }
    }
    command.env("FRESHET_LISTEN", "127.0.0.1:0").env("FRESHET_HTTP_LISTEN", "127.0.0.1:0");
    command.current_dir(directory).args(arguments);
    command
}

/// A process whose log is being read. It is killed if the test fails.
struct Running {
    child: Child,
    log: BufReader<ChildStderr>,
}

impl Running {
    fn start(command: &mut Command) -> Running {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        Running { log: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// The line that says the server is ready, or else its last.
    fn outcome(&mut self) -> String {
        let mut last = String::new();
        for line in self.log.by_ref().lines() {
            last = line.unwrap();
            if last.contains(" ready ") {
                break;
            }
        }
        last
    }

    fn assert_stops_on(&mut self, signal: &str) {
        let kill = format!("kill {signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
fn assert_refused(command: &mut Command, expected: &str) {
    let mut process = Running::start(command);
    let line = process.outcome();
    assert!(line.starts_with("error: ") && line.contains(expected), "{line}");
    assert_eq!(process.child.wait().unwrap().code(), Some(1));
}

#[test]
fn mistakes_are_refused_before_the_data_directory_is_made() {
    let directory = TempDir::new().unwrap();
    let serve = || freshet(&directory, &["serve"]);
    assert_refused(serve().args(["--listen", "0.0.0.0:0"]), "--listen 0.0.0.0:0 is not a loopback");
    assert_refused(serve().env("FRESHET_HTTP_LISTEN", "0.0.0.0:0"), "--http-listen 0.0.0.0:0");
    assert_refused(serve().env("FRESHET_PASSWORD", ""), "FRESHET_PASSWORD is empty");
    assert_refused(serve().args(["--init", "absent.sql"]), "could not read absent.sql");

    std::fs::write(directory.path().join("typo.sql"), "SELECT 1;\n\nSELEC 2;\n").unwrap();
    assert_refused(serve().args(["--init", "typo.sql"]), "typo.sql:3: syntax error");

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(serve().args(["--listen", &address]), &format!("{address}: the port is in use"));

    for (flag, value) in [("--workers", "0"), ("--memory-limit", "512"), ("--listen", "4566")] {
        let output = serve().args([flag, value]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(flag));
    }
    assert!(!directory.path().join("freshet-data").exists());
}

#[test]
fn a_failing_init_statement_is_named_by_its_line() {
    let directory = TempDir::new().unwrap();
    let script = "-- a; comment\nSELECT ';\n';;\nCREATE TABLE t (n int NOT NULL);\n\n\
                  INSERT INTO t\nVALUES (NULL);\n";
    std::fs::write(directory.path().join("init.sql"), script).unwrap();
    let serve = || freshet(&directory, &["serve", "--init", "init.sql"]);
    assert_refused(&mut serve(), "init.sql:6: null value");
    std::fs::write(directory.path().join("init.sql"), script.replace("n int", "n text")).unwrap();
    assert_refused(&mut serve(), "init.sql:4: cannot change the type of column \"n\"");
}

#[test]
fn a_server_is_healthy_holds_its_directory_and_stops_on_a_signal() {
    let directory = TempDir::new().unwrap();
    for signal in ["-TERM", "-INT"] {
        let mut server = Running::start(&mut freshet(&directory, &["serve"]));
        let ready = server.outcome();
        let (_, http) = ready.split_once("http=").expect(&ready);

        let check = freshet(&directory, &["healthcheck", "--http-listen", http]).output().unwrap();
        assert!(check.status.success(), "{check:?}");
        assert_refused(&mut freshet(&directory, &["serve"]), "freshet-data");
        server.assert_stops_on(signal);
    }
}

#[test]
fn a_signal_interrupts_an_init_script() {
    let directory = TempDir::new().unwrap();
    let script = format!(
        "CREATE TABLE t (n int); INSERT INTO t VALUES {}; DROP TABLE IF EXISTS marker; \
         SELECT count(*) FROM t a, t b, t c, t d WHERE a.n + b.n + c.n + d.n < 0",
        ["(1)"; 1000].join(",")
    );
    std::fs::write(directory.path().join("endless.sql"), script).unwrap();
    let mut server = Running::start(&mut freshet(&directory, &["serve", "--init", "endless.sql"]));
    assert!(server.log.by_ref().lines().any(|line| line.unwrap().contains("marker")));
    server.assert_stops_on("-TERM");
}

#[test]
fn the_health_check_fails_on_silence() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let directory = TempDir::new().unwrap();
    assert_refused(
        freshet(&directory, &["healthcheck"]).args(["--http-listen", &address]),
        "timed",
    );
}

#[test]
fn the_demo_checks_itself_and_cleans_up_even_without_redis() {
    let directory = TempDir::new().unwrap();
    let mut demo = freshet(&directory, &["demo"]);
    let output =
        demo.env("PATH", directory.path()).env("TMPDIR", directory.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(shown.contains("redis-server is not on PATH"), "{shown}");
    assert!(shown.contains("rows match what went into Kafka"), "{shown}");
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
}
