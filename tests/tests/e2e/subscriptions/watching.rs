//! `COPY (SUBSCRIBE TO ...)`: what it sends, and each way in which it ends.

use std::process::Command;

use freshet_tests::{Postgres, Process, Scratch, Server, Signal, Sql, wait_until};

use super::retention::bytes_under;
use crate::network::raw::{Raw, extended, query};
use crate::support::{assert_mentions, start};

const WATCH: &str = "COPY (SUBSCRIBE TO t) TO STDOUT";
const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";

/// The next row, without the digits of its time.
fn line(raw: &mut Raw) -> String {
    let replies = raw.until("dE");
    assert_eq!(replies.error('M'), "");
    let line = String::from_utf8_lossy(replies.bodies(b'd')[0]);
    line.trim_end().trim_end_matches(|c: char| c.is_ascii_digit()).to_owned()
}

fn end_of_row(raw: &mut Raw) -> String {
    let replies = raw.until("dE");
    let row = replies.bodies(b'd')[0];
    String::from_utf8_lossy(&row[row.len().saturating_sub(40)..]).into_owned()
}

/// Whether anything depends on the table `probe`, whose NULL otherwise stops its primary key.
fn is_watched(sql: &Sql) -> bool {
    match sql.error("ALTER TABLE probe ADD PRIMARY KEY (id)").code().code() {
        "2BP01" => true,
        "23502" => false,
        other => panic!("{other}"),
    }
}

#[test]
fn psql_shows_rows_as_they_come_until_ctrl_c() {
    let Some(postgres) = Postgres::shared() else { return };
    let (server, sql) = start();
    sql.execute(TABLE);
    let (scratch, mut command) = (Scratch::new("psql"), Command::new("stdbuf"));
    let address = format!("postgresql://root@127.0.0.1:{}/dev", server.port());
    // psql writes by the line only to a terminal.
    command.arg("-oL").arg(postgres.psql()).args(["-X", &address, "-c", WATCH]);
    let mut psql = Process::spawn(&mut command, &scratch.join("log"));
    wait_until("the existing row", || psql.log() == "1\ta\tInsert\t\\N\n");
    sql.execute("UPDATE t SET v = 'b'");
    wait_until("the update", || psql.log().contains("1\tb\tUpdateInsert\t"));
    psql.signal(Signal::Interrupt);
    psql.wait();
    assert_mentions(psql.log(), "canceling statement due to user request");
}

#[test]
fn a_reader_may_watch_and_holds_up_no_drop() {
    let (server, sql) = start();
    sql.execute(TABLE);
    sql.execute("CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t");
    sql.execute("CREATE USER ann; GRANT SELECT ON n TO ann");
    let mut raw = Raw::beside(&Sql::connect(server.config().user("ann")).unwrap());
    raw.query("SET default_transaction_read_only = on");
    raw.send(&query("COPY (SUBSCRIBE n WITH (snapshot = false)) TO STDOUT (FORMAT csv, HEADER)"));
    assert_eq!(line(&mut raw), "count,op,rw_timestamp");
    sql.execute("DELETE FROM t");
    assert_eq!([line(&mut raw), line(&mut raw)], ["1,UpdateDelete,", "0,UpdateInsert,"]);
    assert!(sql.lines("SHOW SUBSCRIPTIONS").is_empty());
    sql.execute("DROP MATERIALIZED VIEW n");
    assert_eq!(raw.until("Z").error('M'), "materialized view \"n\" has been dropped");
    assert_eq!(raw.query("SELECT 1").kinds(), "TDCZ");
}

#[test]
fn it_follows_a_replaced_view_for_as_long_as_that_has_its_columns() {
    let (_server, sql) = start();
    let define = |columns: &str| {
        sql.execute(&format!("CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT {columns} FROM t"));
    };
    sql.execute(TABLE);
    define("id, v");
    let mut raw = Raw::beside(&sql);
    raw.send(&query("COPY (SUBSCRIBE TO m) TO STDOUT (FORMAT csv)"));
    assert_eq!(line(&mut raw), "1,a,Insert,");
    define("id, upper(v) AS v, 0 AS added");
    assert_eq!([line(&mut raw), line(&mut raw)], ["1,a,UpdateDelete,", "1,A,UpdateInsert,"]);
    define("id");
    assert_mentions(raw.until("Z").error('M'), "materialized view \"m\" has been replaced");
}

#[test]
fn nothing_is_left_after_a_cancel_a_timeout_a_disconnect_or_a_kill() {
    let (mut server, sql) = start();
    sql.execute("CREATE TABLE probe (id int); INSERT INTO probe VALUES (NULL)");
    let statement = "COPY (SUBSCRIBE TO probe) TO STDOUT";
    let watch = |messages: &[u8]| {
        let mut raw = Raw::beside(&sql);
        raw.send(messages);
        assert_eq!(line(&mut raw), "\\N\tInsert\t\\N");
        assert!(is_watched(&sql));
        raw
    };
    let mut raw = watch(&query(statement));
    raw.cancel();
    assert_eq!(raw.until("Z").error('C'), "57014");
    assert!(!is_watched(&sql));
    raw.query("SET statement_timeout = 200");
    assert_mentions(raw.query(statement).error('M'), "statement timeout");
    assert!(!is_watched(&sql));

    for messages in [query(statement), extended(statement, &[]).concat()] {
        // The end of the connection lies behind a Terminate, which the statement does not read.
        drop(watch(&messages).send(b"X\0\0\0\x04").finish().rest());
        wait_until("the subscription to go", || !is_watched(&sql));
    }
    let _raw = watch(&query(statement));
    server.restart();
    assert!(!is_watched(&server.client()));
}

#[test]
fn a_client_that_stops_reading_delays_no_write_and_misses_nothing() {
    let server = Server::options().flag("--memory-limit", "128MiB").start();
    let sql = server.client();
    sql.execute(TABLE);
    let mut raw = Raw::beside(&sql);
    // Binary rows are the cheapest to send.
    assert_eq!(raw.send(&query(&format!("{WATCH} (FORMAT binary)"))).until("d").kinds(), "Hd");
    // More than the server may hold in memory.
    let rounds = 70;
    for round in 0..rounds {
        sql.execute(&format!("UPDATE t SET v = repeat('x', 1000000) || {round}"));
    }
    let resident: u64 = sql.value("SELECT resident_bytes FROM freshet.memory").parse().unwrap();
    assert!(resident < 128 << 20, "{resident}");
    for round in 0..rounds {
        assert_mentions(end_of_row(&mut raw), "UpdateDelete");
        assert_mentions(end_of_row(&mut raw), format!("x{round}\0\0\0\x0cUpdateInsert"));
    }
    wait_until("what has been sent to leave the disk", || {
        sql.execute("INSERT INTO t SELECT max(id) + 1 FROM t");
        end_of_row(&mut raw);
        bytes_under(&server.data_dir()) < 80 << 20
    });
}
