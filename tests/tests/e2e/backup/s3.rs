//! Backups in a real S3 server. Every statement and command here names that server, or a proxy of it.

use std::{fs, thread};

use freshet_tests::{Proxy, S3, Scratch, Server, Sql, Trouble, wait_until};

use super::{DIGEST, outcome, restore_command, serve, small, with_rows};
use crate::docs::{BACKUP_PAGE, sql_of};
use crate::security::as_user;
use crate::support::{
    NOTHING, assert_hidden, assert_mentions, refused, repository, statements, wait_for_lines,
};

/// One test, since the server is slow to start.
#[test]
fn backups_go_to_s3_and_come_back() {
    let Some(s3) = S3::start() else { return };
    let variables = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let (mut server, sql) = with_rows(variables.iter().fold(small(), |it, name| it.env(name, "")));
    sql.execute(&format!("CREATE SECRET key AS '{}'; CREATE USER ann", S3::SECRET));
    goes_and_comes_back(&s3, &sql);
    mistakes_are_named(&s3, &sql);
    an_outage_is_ridden_out(&s3, &server);
    a_cancelled_job_is_cleared_away(&s3, &server);
    assert_hidden(S3::SECRET, &server, &["SHOW JOBS"]);
    a_kill_leaves_no_backup(&s3, &mut server);
    the_examples_in_the_docs_run(&s3);
}

fn statement(endpoint: &str, prefix: &str) -> String {
    format!(
        "BACKUP TO 's3://backups/{prefix}' WITH (s3.endpoint_url = '{endpoint}',
         s3.credentials.access = '{}', s3.credentials.secret = SECRET key)",
        S3::KEY
    )
}

/// Restores from `prefix`, and gives the digest of the rows.
fn restored(s3: &S3, prefix: &str) -> Result<Vec<String>, String> {
    let (scratch, location) = (Scratch::new("restore"), format!("s3://backups/{prefix}"));
    let mut command = restore_command(location, scratch.path(), &["--s3-endpoint", &s3.url()]);
    outcome(command.env("AWS_ACCESS_KEY_ID", S3::KEY).env("AWS_SECRET_ACCESS_KEY", S3::SECRET))?;
    Ok(serve(scratch.path()).1.lines(DIGEST))
}

fn goes_and_comes_back(s3: &S3, sql: &Sql) {
    const PREFIX: &str = "daily/1 May+é&=%20";
    let taken = sql.rows(&statement(&s3.url(), PREFIX)).remove(0);
    assert_eq!(taken[0], Some(format!("s3://backups/{PREFIX}")));
    assert!(taken[3].as_ref().unwrap().parse::<u64>().unwrap() >= 5, "{taken:?}");
    assert_mentions(refused(sql, &statement(&s3.url(), PREFIX), "42710"), "holds another backup");
    assert_mentions(refused(sql, &statement(&s3.url(), "daily/"), "42710"), "not empty");
    assert_eq!(restored(s3, PREFIX), Ok(sql.lines(DIGEST)));

    // Its name is the start of the other's, but it is another place.
    sql.execute(&statement(&s3.url(), "daily/1"));
    s3.remove("daily/1/000000003.data");
    assert_mentions(restored(s3, "daily/1").unwrap_err(), "\"000000003.data\" is missing");
    assert_mentions(restored(s3, "weekly").unwrap_err(), "no backup at");
}

fn mistakes_are_named(s3: &S3, sql: &Sql) {
    let good = statement(&s3.url(), "never");
    let mistaken = |from, to, state| refused(sql, &good.replace(from, to), state).to_string();
    let wrong = mistaken("SECRET key", "'wrong-secret'", "28000");
    assert!(wrong.contains("SignatureDoesNotMatch") && !wrong.contains("wrong-secret"), "{wrong}");
    assert_mentions(mistaken("s3://backups", "s3://other", "42704"), "NoSuchBucket");
    assert_mentions(mistaken("SECRET key", "DEFAULT", "28000"), "Give both");
    assert_mentions(mistaken("s3.credentials.access", "s3.credentials.acces", "22023"), "Perhaps");
    assert!(!mistaken("s3://", "s3://key:hunter2@", "22023").contains("hunter2"));
    mistaken("never", "a/../b", "22023");
    let anonymous = format!("BACKUP TO 's3://backups/a' WITH (s3.endpoint_url = '{}')", s3.url());
    assert_mentions(refused(sql, &anonymous, "28000"), "no credentials");
    assert!(!s3.has("never/started"));
}

/// A way to the server that hangs after the first data file or so.
fn hanging(s3: &S3) -> (Proxy, String) {
    let proxy = Proxy::start(s3.port());
    proxy.inject(Trouble::HangsAfter(400_000));
    let url = format!("http://{proxy}");
    (proxy, url)
}

fn await_hang(proxy: &Proxy) {
    wait_until("a write to hang", || proxy.swallowed_bytes() > 0);
}

fn an_outage_is_ridden_out(s3: &S3, server: &Server) {
    let ((proxy, url), sql) = (hanging(s3), server.client());
    thread::scope(|scope| {
        scope.spawn(|| sql.execute(&statement(&url, "outage")));
        await_hang(&proxy);
        // The files that are sent again now arrive, and the writer does not hear of it.
        let swallowed = proxy.swallowed_bytes();
        proxy.inject(Trouble::SwallowsReplies);
        proxy.reset();
        wait_until("a lost answer", || proxy.swallowed_bytes() > swallowed);
        proxy.heal();
        proxy.reset();
    });
    assert_eq!(restored(s3, "outage"), Ok(sql.lines(DIGEST)));
}

fn a_cancelled_job_is_cleared_away(s3: &S3, server: &Server) {
    let ((proxy, url), sql, other) = (hanging(s3), server.client(), server.client());
    let job = "SELECT id FROM freshet.jobs WHERE kind = 'backup' AND name = 's3://backups/stop'";
    thread::scope(|scope| {
        let backup = scope.spawn(|| refused(&sql, &statement(&url, "stop"), "57014"));
        await_hang(&proxy);
        let (id, ann) = (other.value(job), as_user(server, "ann"));
        assert_mentions(other.lines("SHOW JOBS").join("\n"), format!("{id}|BACKUP TO 's3://"));
        assert_eq!(ann.lines(job), NOTHING);
        refused(&ann, &format!("CANCEL JOBS {id}"), "42704");
        other.execute("UPDATE t SET note = 'writes go on' WHERE id = 1");
        other.execute(&format!("CANCEL JOBS {id}"));
        assert_mentions(backup.join().unwrap(), "still under way");
    });
    assert!(s3.has("stop/started"));
    proxy.heal();
    proxy.reset();
    wait_for_lines(&other, job, &[]);
    assert!(!s3.has("stop/started") && !s3.has("stop/000000001.data"));
    sql.execute(&statement(&s3.url(), "stop"));
}

fn a_kill_leaves_no_backup(s3: &S3, server: &mut Server) {
    let ((proxy, url), sql) = (hanging(s3), server.client());
    thread::scope(|scope| {
        scope.spawn(|| sql.attempt(&statement(&url, "cut")).unwrap_err());
        await_hang(&proxy);
        let from_variables = small().env("FRESHET_S3_ENDPOINT", s3.url());
        let from_variables = from_variables.env("FRESHET_S3_ACCESS_KEY_ID", S3::KEY);
        server.restart_with(from_variables.env("FRESHET_S3_SECRET_ACCESS_KEY", S3::SECRET));
    });
    assert_mentions(restored(s3, "cut").unwrap_err(), "is not whole");
    let sql = server.client();
    assert_mentions(refused(&sql, "BACKUP TO 's3://backups/cut'", "42710"), "cut short");
}

/// With the usual memory, and so with files of the full size.
fn the_examples_in_the_docs_run(s3: &S3) {
    let options = Server::options().env("FRESHET_S3_ENDPOINT", s3.url());
    let options = options.env("FRESHET_S3_ACCESS_KEY_ID", S3::KEY);
    let (_server, sql) = with_rows(options.env("FRESHET_S3_SECRET_ACCESS_KEY", S3::SECRET));
    sql.execute(
        "INSERT INTO t SELECT -n, repeat(md5(n::text), 3000) FROM generate_series(1, 100) n",
    );
    let scratch = Scratch::new("backup");
    let page = fs::read_to_string(repository().join("docs").join(BACKUP_PAGE)).unwrap();
    for example in statements(&sql_of(&page, "sql")) {
        let text = example.text.replace("'https://s3.example.com'", "ENDPOINT");
        assert!(!text.contains("http"), "line {} names another server", example.line);
        sql.execute(
            &text
                .replace("ENDPOINT", &format!("'{}'", s3.url()))
                .replace("'/backups/", &format!("'{}/", scratch.path().display()))
                .replace("acme-backups", S3::BUCKET)
                .replace("your-secret-key", S3::SECRET),
        );
    }
    assert!(scratch.join("monday/manifest").exists() && s3.has("freshet/tuesday/manifest"));
    assert_eq!(restored(s3, "freshet/monday"), Ok(sql.lines(DIGEST)));
}
