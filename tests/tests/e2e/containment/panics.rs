//! A panic while serving one connection ends only that connection.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use freshet_tests::{Library, Scratch, Server, wait_until};

use super::runaway::{RUN_AWAY, wait_for_runaway, with_pairs};
use crate::support::assert_mentions;

fn connection_threads(server: &Server) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let names = threads.flat_map(|thread| std::fs::read_to_string(thread?.path().join("comm")));
    names.filter(|name| name.trim() == "connection").count()
}

#[test]
fn a_panic_ends_one_connection_and_leaves_nothing_behind() {
    let scratch = Scratch::new("clock");
    let trigger = scratch.join("trigger");
    let shim = Library::compile(include_str!("broken_clock.c"));
    let options = Server::options().env("LD_PRELOAD", shim.path().display());
    let mut server = options.env("CLOCK_TRIGGER", trigger.display()).start();
    let bystander = with_pairs(&server);
    bystander.execute("SET application_name = 'bystander'");

    // The victim has its table's turn and a request in the running epoch when it panics,
    // which is as it looks at the clock for its timeout.
    let victim = server.client();
    victim.execute("SET statement_timeout = '1h'");
    let writing = std::thread::spawn(move || victim.attempt(RUN_AWAY));
    wait_for_runaway(&server);
    scratch.write("trigger", "");
    let error = writing.join().unwrap().unwrap_err();
    let error = error.as_db_error().expect("the client is told");
    assert_eq!((error.severity(), error.code().code()), ("FATAL", "XX000"));
    assert_mentions(server.log(), "panicked");
    wait_until("its thread to end", || connection_threads(&server) == 1);

    assert_eq!(bystander.value("SHOW application_name"), "bystander");
    bystander.execute("DROP MATERIALIZED VIEW pairs; TRUNCATE numbers");
    // Updates that collide need the table's turn for themselves.
    bystander.execute("INSERT INTO numbers VALUES (0)");
    std::thread::scope(|scope| {
        for sql in [(); 4].map(|()| server.client()) {
            scope.spawn(move || {
                (0..3).for_each(|_| _ = sql.execute("UPDATE numbers SET n = n + 1"))
            });
        }
    });
    assert_eq!(bystander.value("SELECT n FROM numbers"), "12");
    assert_eq!(server.http_get("/healthz").0, 200);
    assert!(server.terminate().success());
    assert!(!server.log().contains("without waiting"), "{}", server.log());
}
