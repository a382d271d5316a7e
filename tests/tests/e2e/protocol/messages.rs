//! The extended protocol, cursors and prepared statements, message by message.

use std::io::Write;

use freshet_tests::Server;

use super::transcript::{Transcriber, compare, encode};

#[test]
fn portals_give_their_rows_in_instalments_until_the_transaction_ends() {
    compare(
        "> P s SELECT generate_series(1, $1::int) | D S s | B p s 5 | D P p | E p 2 | E p 2 | S
         > E p | S
         BEGIN
         > B p s 4 | Bb q s 3 | E p 2 | S
         > E q 1 | E p 2 | E p 2 | E p | S
         FETCH 1 FROM q
         > C P p | C P nothing | C S nothing | E q | S
         > B q s 1 | S
         > E q | S
         > P - SELECT 1 | S
         > B - s 1 | S
         > P - ROLLBACK | B - - | D P - | E - | S
         > E q | S
         > P - | B - - | D S - | D P - | E - | E - | S
         > P - SELECT 1; SELECT 2 | B - - | E - | S
         > B - s | S
         > B - nothing | S
         > P s SELECT 2 | S
         > P - SET application_name = 'x' | B - - | E - | S
         > B - - | E - | E - | S",
    );
}

#[test]
fn a_pipeline_is_one_transaction_up_to_each_sync() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY)
         > P i INSERT INTO t VALUES (10 / $1::int) | B - i 1 | E - | B - i 2 | E - | S
         > B - i 3 | E - | P - SELECT * FROM nothing | B - i 4 | E - | S | B - i 5 | E - | S
         > B - i 10 | E - | P - SELECT * FROM t ORDER BY 1 | B - - | E - | B - i x | E - | S
         > B - i 10 | E - | H | C P - | S
         > P - BEGIN | B - - | E - | B - i 3 | E - | S
         other: SELECT * FROM t ORDER BY 1
         > P - COMMIT | B - - | E - | B - i 20 | E - | B - nothing | S
         other: SELECT * FROM t ORDER BY 1
         > P - DELETE FROM t WHERE id > 4 RETURNING 1 | B - - | E - 1 | S
         other: SELECT * FROM t ORDER BY 1",
    );
}

#[test]
fn a_statement_is_planned_again_after_ddl_unless_its_result_would_change() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 2)
         > P all SELECT * FROM t | P one SELECT v FROM t WHERE v = $1 | S
         other: CREATE INDEX i ON t (v)
         > B - one 2 | E - | S
         other: ALTER TABLE t ADD w text
         > B - one 2 | E - | S
         > B - all | E - | S
         other: DROP TABLE t
         > B - one 2 | E - | S
         other: CREATE TABLE t (id int, v int); INSERT INTO t VALUES (3, 2)
         > B - one 2 | E - | B - all | E - | S",
    );
}

#[test]
fn a_description_has_each_columns_place_and_limit() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY, a varchar(9), b numeric(7, 2), c timestamp(3), d char(2)[])
         CREATE TABLE u (gone int, x char(4)); ALTER TABLE u DROP gone; CREATE INDEX ON t (a)
         SELECT * FROM t
         SELECT b, a AS name, b + 1 AS more, id::numeric(4, 1) AS cast FROM t WHERE a = 'x'
         SELECT x, t.c FROM u LEFT JOIN t ON id = length(x) ORDER BY b LIMIT 3
         SELECT count(*), a FROM t GROUP BY a
         > P - SELECT a, d FROM t WHERE id = $1 | D S - | S",
    );
}

#[test]
fn cursors_move_forward() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 20)
         DECLARE c CURSOR FOR SELECT 1
         BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY id; DELETE FROM t
         FETCH 0 c; FETCH FIRST c; FETCH c; FETCH NEXT FROM c; FETCH FORWARD 2 IN c; MOVE 0 c
         MOVE 3 c; FETCH RELATIVE 2 c; FETCH ABSOLUTE 13 c; MOVE ABSOLUTE 15 IN c
         > D P c | E c 1 | P - FETCH 2 FROM c | Bb - - | D P - | E - | S
         SAVEPOINT s; DECLARE d CURSOR FOR SELECT 1; FETCH c; ROLLBACK TO s
         FETCH d
         ROLLBACK TO s; FETCH PRIOR c
         ROLLBACK; BEGIN; DECLARE c CURSOR FOR VALUES (1), (2); FETCH ALL c; FETCH c; MOVE ALL c
         DECLARE c CURSOR FOR SELECT 1
         ROLLBACK; BEGIN; DECLARE b BINARY CURSOR FOR SELECT 7; FETCH b; CLOSE b; CLOSE b
         ROLLBACK; BEGIN; INSERT INTO t VALUES (0)
         > P - DECLARE h CURSOR WITH HOLD FOR SELECT id FROM t WHERE id < $1 ORDER BY 1 | B - - 4 | E - | S
         FETCH h; COMMIT
         other: DELETE FROM t
         BEGIN; FETCH h; DECLARE g CURSOR WITH HOLD FOR SELECT 1; ROLLBACK
         FETCH ALL h
         FETCH g
         CLOSE ALL
         FETCH h",
    );
}

#[test]
fn sql_and_the_protocol_share_their_prepared_statements() {
    compare(
        "CREATE TABLE t (id int PRIMARY KEY, name text)
         PREPARE i (int) AS INSERT INTO t VALUES ($1, $2) RETURNING 1
         EXECUTE i (1.6, 'a' || 'b'); EXECUTE i ('3', NULL)
         EXECUTE i (1)
         EXECUTE i (true, 'a')
         PREPARE i AS SELECT 1
         > D S i | B - i 4 d | E - | P s SELECT name FROM t WHERE id = $1 | S
         EXECUTE s (2)
         > P - EXECUTE s (4) | D S - | B - - | E - | S
         PREPARE u AS SELECT * FROM nothing
         DEALLOCATE PREPARE s; DEALLOCATE s
         > C S i | S
         EXECUTE i (5, 'e')
         PREPARE a AS SELECT 1; DEALLOCATE ALL; EXECUTE a",
    );
}

#[test]
fn what_pools_and_tools_send_between_uses() {
    compare(
        "CREATE TABLE t (id int)
         CREATE MATERIALIZED VIEW v AS SELECT * FROM t
         SET application_name = 'used'; SET app.tenant = 7; SET jit = off; SET work_mem = '64MB'
         SHOW jit; SHOW work_mem; SHOW app.tenant; SHOW max_identifier_length; SHOW role
         CLOSE ALL; UNLISTEN *; RESET ALL
         SHOW app.tenant; SHOW work_mem; SHOW is_superuser
         RESET ROLE; SET ROLE NONE; RESET SESSION AUTHORIZATION; SET SESSION AUTHORIZATION DEFAULT
         PREPARE p AS SELECT 1; DECLARE c CURSOR WITH HOLD FOR SELECT 1; SET statement_timeout = 9000
         SELECT 1; DISCARD ALL
         DISCARD ALL
         EXECUTE p
         FETCH c
         SHOW statement_timeout; DISCARD PLANS; DISCARD SEQUENCES; DISCARD TEMP; UNLISTEN news
         VACUUM
         VACUUM ANALYZE t
         VACUUM (ANALYZE, FREEZE false) t (id), v
         VACUUM nothing
         BEGIN; VACUUM t
         ROLLBACK; ANALYZE t; REFRESH MATERIALIZED VIEW v
         REFRESH MATERIALIZED VIEW t
         LOCK t IN ACCESS SHARE MODE
         BEGIN; LOCK TABLE t IN ACCESS SHARE MODE; SET CONSTRAINTS ALL IMMEDIATE; COMMIT",
    );
}

#[test]
fn a_pipeline_longer_than_any_buffer_is_answered_in_order() {
    const ROUNDS: usize = 5000;
    let server = Server::start();
    let mut client = Transcriber::to(&server);
    client.say("> P s SELECT $1::int, repeat('x', 2000) | S");
    let mut writer = client.writer().try_clone().unwrap();
    let sender = std::thread::spawn(move || {
        let rounds = (0..ROUNDS).flat_map(|round| encode(&format!("> B - s {round} | E -")));
        writer.write_all(&rounds.chain(encode("> S")).collect::<Vec<_>>().concat()).unwrap();
    });
    let answers = client.answers(1);
    sender.join().unwrap();
    let numbers = answers.iter().filter_map(|answer| answer.strip_prefix("D ")?.split(' ').next());
    assert!(numbers.map(|number| number.parse::<usize>().unwrap()).eq(0..ROUNDS));
}

#[test]
fn a_timeout_stops_endless_rows_and_each_fetch_has_its_own() {
    let server = Server::start();
    let mut client = Transcriber::to(&server);
    let endless = "SELECT generate_series(1, 9000000000000)";
    let timeout = "E ERROR 57014 canceling statement due to statement timeout";
    client.say(&format!("DECLARE c CURSOR WITH HOLD FOR {endless}; SET statement_timeout = 300"));
    for line in [endless, &format!("> P - {endless} | B - - | E - | S")] {
        assert_eq!(client.say(line).last_chunk().unwrap(), &[timeout, "Z I"]);
    }
    client.say("RESET statement_timeout");
    assert_eq!(client.say("FETCH c")[1..], ["D 1", "C FETCH 1", "Z I"]);
    assert_eq!(client.say("SET statement_timeout = 300; MOVE ALL c")[1..], [timeout, "Z I"]);
}

#[test]
fn a_connection_holds_only_so_many_statements_portals_and_savepoints() {
    let server = Server::start();
    let mut client = Transcriber::to(&server);
    for (statement, what) in [
        ("PREPARE n# AS SELECT", "prepared statements"),
        ("DECLARE n# CURSOR FOR SELECT", "portals"),
        ("SAVEPOINT n#", "savepoints"),
    ] {
        let all: Vec<_> = (0..=10_000).map(|n| statement.replace('#', &n.to_string())).collect();
        let answers = client.say(&format!("BEGIN; {}", all.join(";")));
        assert_eq!(answers[10_001..], [format!("E ERROR 54000 too many {what}"), "Z E".into()]);
        assert_eq!(client.say("ROLLBACK"), ["C ROLLBACK", "Z I"]);
    }
}
