//! What BACKUP and `freshet restore` will not do.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use freshet_tests::{Process, Scratch, Server, Signal, wait_until};

use super::{DIGEST, back_up, restore, restore_command, serve, small, with_rows};
use crate::security::as_user;
use crate::support::{assert_hidden, assert_mentions, refused, start};

const UNFINISHED: &str = "restore.unfinished";
const SECOND: &str = "000000002.data";

#[test]
fn a_backup_takes_a_superuser_and_a_place_of_its_own() {
    let ((server, sql), scratch) = (start(), Scratch::new("backup"));
    let to = |name: &str| format!("BACKUP TO '{}'", scratch.join(name).display());
    sql.execute("CREATE USER ann CREATEDB CREATEROLE");
    refused(&as_user(&server, "ann"), &to("anns"), "42501");
    refused(&sql, "BACKUP TO 'relative'", "42602");
    refused(&sql, "BACKUP TO 'ftp://localhost/backups'", "0A000");
    assert_mentions(refused(&sql, &format!("{} WITH (level = 3)", to("a")), "22023"), "level");
    refused(&sql, "CANCEL JOBS 1", "42704");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);

    let clients = [(); 4].map(|()| server.client());
    let outcomes = thread::scope(|scope| {
        let race = clients.each_ref().map(|sql| scope.spawn(|| sql.try_execute(&to("one"))));
        race.map(|thread| thread.join().unwrap().map_err(|error| error.code().code().to_owned()))
    });
    let losses = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    assert_eq!(losses, ["42710"; 3]);
    assert_mentions(refused(&sql, &to("one"), "42710"), "holds another backup");
    assert_mentions(refused(&sql, &to(""), "42710"), "not empty");
    restore(&scratch.join("one"), &scratch.join("data"), &["--verify-only"]).unwrap();
    for (name, mode) in [("one", 0o700), ("one/000000001.data", 0o600)] {
        assert_eq!(fs::metadata(scratch.join(name)).unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn no_backup_goes_into_the_data_directory() {
    let ((server, sql), scratch) = (start(), Scratch::new("backup"));
    std::os::unix::fs::symlink(server.data_dir(), scratch.join("link")).unwrap();
    for place in [server.data_dir().join("backups/monday"), scratch.join("link/backups")] {
        let error = refused(&sql, &format!("BACKUP TO '{}'", place.display()), "22023");
        assert_mentions(error, "inside the data directory");
    }
    assert!(!server.data_dir().join("backups").exists());
}

#[test]
fn no_log_level_shows_a_signed_request() {
    let server = Server::options().env("FRESHET_LOG", "trace").start();
    // Any server will do that answers in HTTP.
    let backup = format!(
        "BACKUP TO 's3://backups/a' WITH (s3.endpoint_url = 'http://127.0.0.1:{}',
         s3.credentials.access = 'a', s3.credentials.secret = 'b',
         s3.credentials.session_token = 'token-5e1f')",
        server.http_port()
    );
    assert_mentions(refused(&server.client(), &backup, "58030"), "404");
    assert_hidden("token-5e1f", &server, &[]);
}

#[test]
fn damage_of_any_kind_is_refused_and_leaves_no_database() {
    let ((_server, sql), scratch) = (with_rows(small()), Scratch::new("backup"));
    let [backup, twin] = ["backup", "twin"].map(|name| back_up(&sql, &scratch, name));
    let read = |name: &str| fs::read(backup.join(name)).unwrap();
    let edited =
        |from, to| String::from_utf8(read("manifest")).unwrap().replace(from, to).into_bytes();
    let mut flipped = read(SECOND);
    flipped[1000] ^= 1;
    let (checksum, data_dir) = ("does not match its checksum", scratch.join("data"));
    for (name, contents, complaint) in [
        ("manifest", None, "is not whole"),
        ("manifest", Some(Vec::new()), "does not state"),
        ("manifest", Some(edited("\"epoch\":", "\"epoch\":1")), checksum),
        ("manifest", Some(edited("format version 1", "format version 2")), "format version 2"),
        (SECOND, None, "file \"000000002.data\" is missing"),
        (SECOND, Some(flipped), checksum),
        (SECOND, Some(read(SECOND)[..5].to_vec()), checksum),
        (SECOND, Some(read("000000003.data")), checksum),
        (SECOND, Some(fs::read(twin.join(SECOND)).unwrap()), checksum),
    ] {
        let (path, whole) = (backup.join(name), read(name));
        contents.map_or_else(|| fs::remove_file(&path), |it| fs::write(&path, it)).unwrap();
        for flags in [&["--verify-only"][..], &[]] {
            assert_mentions(restore(&backup, &data_dir, flags).unwrap_err(), complaint);
        }
        assert_eq!(data_dir.exists(), name == SECOND);
        fs::write(path, whole).unwrap();
    }
    assert_mentions(Server::options().data_dir(&data_dir).refusal().log, "did not finish");
    assert_mentions(restore(&scratch.join("none"), &data_dir, &[]).unwrap_err(), "no backup at");
}

#[test]
fn a_killed_restore_leaves_no_database_and_can_be_run_again() {
    let ((_server, sql), scratch) = (with_rows(small()), Scratch::new("backup"));
    let (backup, data_dir) = (back_up(&sql, &scratch, "backup"), scratch.join("data"));
    // Reading a pipe holds the restore up, after it has committed the catalog and some rows.
    let (last, aside) = (backup.join("000000005.data"), scratch.join("aside"));
    fs::rename(&last, &aside).unwrap();
    assert!(Command::new("mkfifo").arg(&last).status().unwrap().success());
    let mut process =
        Process::spawn(&mut restore_command(&backup, &data_dir, &[]), &scratch.join("log"));
    wait_until("a commit", || {
        let lists = ["log", "tables"].map(|it| fs::read_dir(data_dir.join(UNFINISHED).join(it)));
        let mut files = lists.into_iter().flatten().flatten().flatten();
        files.any(|file| file.metadata().is_ok_and(|file| file.len() > 100_000))
    });
    assert_mentions(restore(&backup, &data_dir, &[]).unwrap_err(), "locked");
    process.signal(Signal::Kill);
    process.wait();
    assert_mentions(Server::options().data_dir(&data_dir).refusal().log, "did not finish");

    fs::rename(aside, last).unwrap();
    fs::write(data_dir.join("notes"), "mine").unwrap();
    assert_mentions(restore(&backup, &data_dir, &[]).unwrap_err(), "is not empty");
    fs::remove_file(data_dir.join("notes")).unwrap();
    restore(&backup, &data_dir, &[]).unwrap();
    assert_mentions(restore(&backup, &data_dir, &[]).unwrap_err(), "is not empty");
    assert_eq!(serve(&data_dir).1.lines(DIGEST), sql.lines(DIGEST));
}
