//! Power cuts and failed writes and syncs: what was acknowledged stays, and what was refused does
//! not come back.

use freshet_tests::{Disk, DiskCall, Server, Sql, wait_until};

use crate::support::{TINY_MEMORY, assert_mentions, refused};

/// A server with a table and a view. Under this memory limit, it folds every half megabyte.
fn with_events(disk: &Disk) -> (Server, Sql) {
    let server = disk.mount(Server::options().flag("--memory-limit", TINY_MEMORY)).start();
    let sql = server.client();
    sql.execute(
        "CREATE TABLE events (id int PRIMARY KEY, padding varchar);
         CREATE MATERIALIZED VIEW totals AS SELECT count(*), sum(id) FROM events",
    );
    (server, sql)
}

fn insert(id: usize) -> String {
    format!("INSERT INTO events VALUES ({id}, repeat('x', 100000))")
}

#[track_caller]
fn assert_holds(sql: &Sql, ids: &[usize]) {
    let expected: Vec<_> = ids.iter().map(usize::to_string).collect();
    assert_eq!(
        sql.lines("SELECT id FROM events WHERE length(padding) = 100000 ORDER BY id"),
        expected
    );
    let totals = format!("{}|{}", ids.len(), ids.iter().sum::<usize>());
    assert_eq!(sql.lines("SELECT count, coalesce(sum, 0) FROM totals"), [totals]);
}

#[test]
fn a_power_cut_loses_nothing_that_was_acknowledged() {
    let Some(disk) = Disk::new() else { return };
    let (mut server, mut sql) = with_events(&disk);
    let mut ids = Vec::new();
    for round in 0..12 {
        for _ in 0..=round {
            sql.execute(&insert(ids.len()));
            ids.push(ids.len());
        }
        server.kill();
        match round % 2 {
            0 => disk.lose_power(),
            _ => disk.lose_power_partly(round),
        }
        server.restart();
        sql = server.client();
        assert_holds(&sql, &ids);
    }
    assert_ne!(server.data_dir().join("tables").read_dir().unwrap().count(), 0);
}

#[test]
fn a_failed_write_or_sync_at_any_step_keeps_exactly_what_was_acknowledged() {
    let Some(disk) = Disk::new() else { return };
    let (mut server, mut sql) = with_events(&disk);
    let mut ids = Vec::new();
    for (step, call) in (0..8).flat_map(|step| [(step, DiskCall::Write), (step, DiskCall::Sync)]) {
        let failures = disk.failures();
        disk.fail(call, step, 1);
        while disk.failures() == failures {
            // An id that was refused is not used again, so that it would show if it came back.
            let id = ids.last().map_or(0, |last| last + 1) + failures;
            match sql.try_execute(&insert(id)) {
                Ok(_) => ids.push(id),
                Err(error) => assert_eq!(error.code().code(), "58030", "{error}"),
            }
        }
        assert_holds(&sql, &ids);
        server.kill();
        disk.lose_power_partly(step as u64);
        server.restart();
        sql = server.client();
        assert_holds(&sql, &ids);
    }
}

#[test]
fn writes_resume_after_a_failed_sync_and_survive_a_power_cut() {
    let Some(disk) = Disk::new() else { return };
    let (mut server, sql) = with_events(&disk);
    sql.execute(&insert(1));
    disk.fail(DiskCall::Sync, 0, 3);
    refused(&sql, &insert(2), "58030");
    wait_until("writes to resume", || sql.try_execute(&insert(3)).is_ok());
    server.kill();
    disk.lose_power();
    server.restart();
    assert_holds(&server.client(), &[1, 3]);
}

/// The system still shows the bytes of a failed sync, and the server could not cut them off.
#[test]
fn a_commit_that_comes_back_after_a_failed_sync_and_a_kill_is_durable() {
    let Some(disk) = Disk::new() else { return };
    let (mut server, sql) = with_events(&disk);
    disk.fail(DiskCall::SyncOrResize, 0, usize::MAX);
    refused(&sql, &insert(1), "58030");
    server.kill();
    disk.heal();
    server.restart();
    assert_holds(&server.client(), &[1]);
    server.kill();
    disk.lose_power();
    server.restart();
    assert_holds(&server.client(), &[1]);
}

/// The checks above can fail.
#[test]
fn a_server_that_left_out_a_sync_would_be_caught() {
    let without_syncs_of = |part: &str, rows: usize| {
        let disk = Disk::new()?;
        let (mut server, sql) = with_events(&disk);
        disk.ignore_syncs(part);
        (0..rows).for_each(|id| _ = sql.execute(&insert(id)));
        server.kill();
        disk.lose_power();
        Some((server, disk))
    };
    let Some((mut server, _disk)) = without_syncs_of(".log", 2) else { return };
    server.restart();
    assert_holds(&server.client(), &[]);

    let Some((mut server, _disk)) = without_syncs_of(".table", 30) else { return };
    assert_mentions(server.restart_refused().log, "damaged");
}
