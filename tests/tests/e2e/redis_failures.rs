//! A Redis that cannot be used, refuses writes, or has lost them.

use std::collections::BTreeMap;

use freshet_tests::{Port, Redis, Server, Sql, wait_until};

use crate::redis_sink::with_people;
use crate::redis_types::{create, deliver};
use crate::support::{
    NOTHING, assert_mentions, assert_redis, assert_same, restart, start, values, wait_for_lines,
};

/// The ENCODE options by which the row (1, 'Ann') is the key `1` with the value `Ann`.
pub const STRINGS: &str = "key_format = '{id}', value_format = '{name}'";

/// Asserts that CREATE SINK fails with `cause` in its message and `advice` in its hint.
#[track_caller]
pub fn assert_diagnosis(sql: &Sql, url: &str, cause: &str, advice: &str) {
    let error = sql.error(&create("people", url, STRINGS));
    assert_mentions(error.message(), cause);
    assert_mentions(
        error.message(),
        url.rsplit(['@', '/']).next().unwrap().trim_matches(['"', ']']),
    );
    assert_mentions(error.hint().unwrap_or_default(), advice);
    assert!(!format!("{error:?}").contains(Redis::PASSWORD), "{error:?}");
}

/// What a sink of `people` with [`STRINGS`] should have written.
pub fn people(sql: &Sql) -> BTreeMap<String, String> {
    let rows = sql.rows("SELECT id, name FROM people").into_iter();
    rows.map(|row| (row[0].clone().unwrap(), row[1].clone().unwrap())).collect()
}

/// The URL of a new user who has every key and these rules.
pub fn user(redis: &Redis, name: &str, rules: &str) -> String {
    redis.run(&format!("ACL SETUSER {name} on >{} ~* {rules}", Redis::PASSWORD));
    redis.url().replacen(Redis::USER, name, 1)
}

/// How often the server has run a command.
fn calls(redis: &Redis, command: &str) -> usize {
    let statistics: String = redis.query("INFO commandstats");
    let after = statistics.split_once(&format!("cmdstat_{command}:calls="));
    after.map_or(0, |(_, after)| after.split(',').next().unwrap().parse().unwrap())
}

fn wait_for_error(sql: &Sql, cause: &str) {
    let query = "SELECT last_error FROM freshet.sinks WHERE status = 'retrying'";
    wait_until(cause, || sql.lines(query).concat().contains(cause));
}

#[test]
fn create_names_the_stage_that_fails() {
    let Some(redis) = Redis::start() else { return };
    let (server, sql) = with_people();
    let (url, closed, port) = (redis.url(), Port::reserve(), redis.port().to_string());
    // A label this long is refused without asking any name server.
    let nameless = url.replace("127.0.0.1", &format!("{}.invalid", "x".repeat(64)));
    let console = format!("redis://127.0.0.1:{}", server.http_port());
    for (url, cause, advice) in [
        (nameless, "could not look up", "spelling"),
        (format!("redis://{closed}"), "connection refused", "running"),
        (console, "does not speak the Redis protocol", "port"),
        (url.replace("redis://", "rediss://"), "does not speak TLS", "redis://"),
        (format!("redis://127.0.0.1:{port}"), "NOAUTH", "user:password"),
        (url.replacen(Redis::USER, "nobody", 1), "WRONGPASS", "password"),
        (user(&redis, "reader", "+@all -set"), "'set' command", "ACL SETUSER"),
        (user(&redis, "keeper", "+@all -del"), "'del' command", "ACL SETUSER"),
        (format!("[\"{url}\"]"), "cluster support disabled", "plain URL"),
    ] {
        assert_diagnosis(&sql, &url, cause, advice);
    }
    redis.run(&format!("REPLICAOF 127.0.0.1 {}", closed.number()));
    assert_diagnosis(&sql, &url, "READONLY", "primary");
    assert_eq!(sql.lines("SHOW SINKS"), NOTHING);
    assert_redis(&redis, &[]);
}

#[test]
fn tls_is_spoken_and_the_certificate_is_checked() {
    let Some(redis) = Redis::start_with_tls() else { return };
    let (mut server, sql) = with_people();
    let plain =
        redis.url().replace(&format!(":{}", redis.port()), &format!(":{}", redis.second_port()));
    let url = plain.replace("redis://", "rediss://");
    assert_diagnosis(&sql, &plain, "speaks only TLS", "rediss://");
    assert_diagnosis(&sql, &url, "certificate", "SSL_CERT_FILE");

    server.restart_with(Server::options().env("SSL_CERT_FILE", redis.authority().display()));
    let sql = server.client();
    redis.run("CONFIG SET tls-cert-file misnamed.crt");
    assert_diagnosis(&sql, &url, "not valid for name", "a host name that the certificate has");
    redis.run("CONFIG SET tls-cert-file broker.crt");
    redis.run("CONFIG SET tls-auth-clients yes");
    assert_diagnosis(&sql, &url, "could not connect", "tls-auth-clients");
    redis.run("CONFIG SET tls-auth-clients no");
    deliver(&sql, &create("people", &url, STRINGS));
    assert_redis(&redis, &[("1", "Ann"), ("2", "Bo")]);

    let asked = calls(&redis, "ping");
    redis.run("CLIENT KILL TYPE normal");
    wait_until("the idle sink to connect again", || calls(&redis, "ping") > asked);
    deliver(&sql, "DELETE FROM people WHERE id = 1");
    assert_redis(&redis, &[("2", "Bo")]);
}

#[test]
fn a_full_or_read_only_server_is_waited_for() {
    let Some(redis) = Redis::start() else { return };
    let ((_server, sql), closed) = (with_people(), Port::reserve());
    deliver(&sql, &create("people", &redis.url(), STRINGS));
    let demote = format!("REPLICAOF 127.0.0.1 {}", closed.number());
    for (trouble, cause, cure) in [
        ("CONFIG SET maxmemory 1", "OOM", "CONFIG SET maxmemory 0"),
        (&demote, "READONLY", "REPLICAOF NO ONE"),
    ] {
        redis.run(trouble);
        sql.execute(&format!("UPDATE people SET name = '{cause}'"));
        wait_for_error(&sql, cause);
        redis.run(cure);
        wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
        assert_redis(&redis, &[("1", cause), ("2", cause)]);
    }
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

#[test]
fn a_server_that_is_loading_is_waited_for() {
    let settings = "enable-debug-command yes\nrdbcompression no\nkey-load-delay 100000
                    loading-process-events-interval-bytes 1024";
    let Some(redis) = Redis::start_with(|_| settings.to_owned()) else { return };
    let (_server, sql) = with_people();
    deliver(&sql, &create("people", &redis.url(), STRINGS));
    redis.run("DEBUG POPULATE 2000 filler 2000");
    let mut loader = redis.connection();
    loader.send_packed_command(&redis::cmd("DEBUG").arg("RELOAD").get_packed_command()).unwrap();
    wait_until("the load", || redis.query::<String>("INFO persistence").contains("\nloading:1"));

    sql.execute("UPDATE people SET name = 'Anna' WHERE id = 1");
    wait_for_error(&sql, "LOADING");
    redis.run("CONFIG SET key-load-delay 0");
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
    assert_eq!(redis.get("1").unwrap(), "Anna");
}

#[test]
fn a_value_that_the_server_can_never_take_is_an_error_row() {
    for (limit, value) in [("proto-max-bulk-len", "1mb"), ("maxmemory", "4mb")] {
        let Some(redis) = Redis::start_with(|_| format!("{limit} {value}")) else { return };
        let (_server, sql) = with_people();
        sql.execute("INSERT INTO people VALUES (0, repeat('x', 6000000))");
        deliver(&sql, &create("people", &redis.url(), STRINGS));
        assert_redis(&redis, &[("1", "Ann"), ("2", "Bo")]);
        assert_mentions(sql.value("SELECT message FROM freshet.errors"), limit);
    }
}

#[test]
fn an_idle_sink_is_silent_until_redis_goes_back_in_time() {
    let Some(mut redis) = Redis::start() else { return };
    let (mut server, sql) = with_people();
    deliver(&sql, &create("people", &redis.url(), STRINGS));
    redis.run("SAVE");
    // A long key is stored only in part, and must come back whole.
    let long = format!("key_format = '{}{{id}}', value_format = '{{name}}'", "k".repeat(3000));
    deliver(&sql, &create("people", &format!("{}/1", redis.url()), &long).replace("K s", "K long"));
    deliver(
        &sql,
        "DELETE FROM people WHERE id = 2; INSERT INTO people VALUES (1, 'Al'), (3, 'Cy')",
    );

    wait_until("both sinks to have been silent for a while", || {
        let clients: String = redis.query("CLIENT LIST");
        let idle = clients.split(' ').filter_map(|field| field.strip_prefix("idle="));
        idle.filter(|seconds| seconds.parse::<u32>().unwrap() >= 3).count() == 2
    });
    redis.kill();
    wait_for_lines(&sql, "SELECT status FROM freshet.sinks", &["retrying"; 2]);
    redis.restart();
    wait_for_lines(&sql, "SELECT status FROM freshet.sinks", &["running"; 2]);
    sql.execute("FLUSH ALL");
    assert_redis(&redis, &[("1", "Al"), ("3", "Cy")]);
    let mut other = redis.connection();
    redis::cmd("SELECT").arg(1).exec(&mut other).unwrap();
    assert_eq!(
        redis::cmd("GET").arg("k".repeat(3000) + "3").query(&mut other),
        Ok("Cy".to_owned())
    );
    assert_mentions(sql.lines("SELECT last_error FROM freshet.sinks").concat(), "written again");

    // Neither side has lost anything this time.
    let written = calls(&redis, "set");
    restart(&mut server, 3).execute("FLUSH ALL");
    assert_eq!(calls(&redis, "set"), written);
}

#[test]
fn a_refill_survives_a_crash_and_keeps_newer_changes() {
    let Some(mut redis) = Redis::start() else { return };
    let (mut server, sql) = with_people();
    sql.execute(&format!(
        "INSERT INTO people VALUES {}",
        values(3..4000, |id| format!("{id}, 'x'"))
    ));
    sql.execute("UPDATE people SET name = repeat('x', 1000)");
    deliver(&sql, &create("people", &redis.url(), STRINGS));

    // Redis is emptied behind Freshet's back, and then has room for only a part of the refill.
    server.kill();
    redis.kill();
    redis.restart();
    redis.run("CONFIG SET maxmemory 3500kb");
    let sql = restart(&mut server, 3);
    wait_for_error(&sql, "OOM");
    sql.execute(
        "DELETE FROM people WHERE id % 7 = 0; UPDATE people SET name = 'y' WHERE id % 5 = 0",
    );
    server.kill();
    redis.run("CONFIG SET maxmemory 0");
    let sql = restart(&mut server, 2);
    sql.execute("FLUSH ALL");
    assert_same("Redis", &redis.contents(), &people(&sql));
}

#[test]
fn without_info_an_emptied_server_is_still_refilled() {
    let Some(mut redis) = Redis::start_with(|_| "rename-command INFO hidden".to_owned()) else {
        return;
    };
    let (_server, sql) = with_people();
    deliver(&sql, &create("people", &redis.url(), STRINGS));
    redis.run("CLIENT KILL TYPE normal");
    deliver(&sql, "INSERT INTO people VALUES (3, 'Cy')");
    assert_mentions(redis.query::<String>("hidden commandstats"), "cmdstat_set:calls=3,");

    redis.kill();
    redis.restart();
    wait_until("the refill", || redis.contents() == people(&sql));
}

#[test]
fn resync_writes_again_what_was_flushed() {
    let Some(redis) = Redis::start() else { return };
    let (_server, sql) = with_people();
    sql.execute(&create("people", &redis.url(), STRINGS));
    deliver(&sql, "DELETE FROM people WHERE id = 2");
    redis.run("FLUSHALL");
    redis.run("SET 2 another's");
    deliver(&sql, "ALTER SINK s RESYNC");
    assert_redis(&redis, &[("1", "Ann"), ("2", "another's")]);

    sql.execute("CREATE SINK nowhere FROM people WITH (connector = 'blackhole')");
    assert_mentions(sql.error("ALTER SINK nowhere RESYNC").message(), "no keys");
}

/// A server with about this many bytes free.
fn with_room(redis: &Redis, bytes: usize) {
    let memory: String = redis.query("INFO memory");
    let used = memory.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap();
    redis.run(&format!("CONFIG SET maxmemory {}", used.parse::<usize>().unwrap() + bytes));
}

fn insert_large_rows(sql: &Sql, first: i32, last: i32) {
    sql.execute(&format!(
        "INSERT INTO people SELECT i, repeat('x', 1000) FROM generate_series({first}, {last}) i"
    ));
}

#[test]
fn deletes_make_room_in_a_full_server() {
    let Some(redis) = Redis::start() else { return };
    let (_server, sql) = with_people();
    insert_large_rows(&sql, 3, 4000);
    deliver(&sql, &create("people", &redis.url(), STRINGS));
    with_room(&redis, 200_000);
    insert_large_rows(&sql, 5000, 7000);
    wait_for_error(&sql, "OOM");
    sql.execute("DELETE FROM people WHERE id < 5000");
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
    assert_same("Redis", &redis.contents(), &people(&sql));
}

#[test]
fn what_a_full_server_did_take_expires() {
    let Some(redis) = Redis::start() else { return };
    let (_server, sql) = with_people();
    let hashes = "redis_value_type = 'hash', key_format = '{id}', ttl = '1000'";
    deliver(&sql, &create("people", &redis.url(), hashes));
    with_room(&redis, 500_000);
    insert_large_rows(&sql, 3, 1000);
    wait_for_error(&sql, "OOM");
    wait_until("every key to have an expiry", || {
        let (keys, all) = (redis.query::<usize>("DBSIZE"), redis.query::<String>("INFO keyspace"));
        keys > 2 && all.contains(&format!("keys={keys},expires={keys},"))
    });
}

#[test]
fn keys_that_were_never_written_cause_no_endless_refills() {
    let settings = |_| "rename-command INFO hidden".to_owned();
    let Some(redis) = Redis::start_with(settings) else { return };
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE scores (id int PRIMARY KEY, points int); INSERT INTO scores VALUES (1, NULL)",
    );
    let set =
        "redis_value_type = 'sorted_set', key_format = 'top', member = 'id', score = 'points'";
    deliver(&sql, &create("scores", &redis.url(), set));
    let errors_after_reconnecting = || {
        let before: String = redis.query("hidden commandstats");
        redis.run("CLIENT KILL TYPE normal");
        let asked = |statistics: &str| {
            statistics.lines().find(|l| l.contains("_exists:")).map(str::to_owned)
        };
        wait_until("a look at the keys", || {
            asked(&redis.query::<String>("hidden commandstats")) != asked(&before)
        });
        deliver(&sql, "INSERT INTO scores VALUES (1, NULL)");
        sql.value("SELECT errors FROM freshet.sinks")
    };
    errors_after_reconnecting();
    assert_eq!(errors_after_reconnecting(), errors_after_reconnecting());
}
