//! Connections that are reset or hang: the status says so, and all resumes without help.

use std::collections::BTreeSet;

use freshet_tests::{Kafka, Proxy, Redis, Server, Sql, Trouble, wait_until};

use crate::redis_failures::{STRINGS, assert_diagnosis, people};
use crate::redis_sink::with_people;
use crate::redis_types::{create, deliver, entries};
use crate::support::{
    NOTHING, TINY_MEMORY, assert_mentions, assert_same, flushed, ids, start, wait_for_lines,
};

const STREAM: &str =
    "redis_value_type = 'stream', stream = 'log', key_format = 'line', value_format = '{line}'";

/// Waits until the one object in `freshet.<table>` is retrying, and gives its error.
#[track_caller]
fn wait_for_trouble(sql: &Sql, table: &str, proxy: &Proxy) -> String {
    wait_for_lines(sql, &format!("SELECT status FROM freshet.{table}"), &["retrying"]);
    let error = sql.value(&format!("SELECT last_error FROM freshet.{table}"));
    assert_mentions(&error, proxy);
    error
}

fn from_proxy(kafka: &Kafka, topic: &str) -> String {
    format!(
        "CREATE TABLE clicks (id int) WITH (connector = 'kafka', topic = '{topic}',
         properties.bootstrap.server = '{}') FORMAT PLAIN ENCODE JSON",
        kafka.proxy()
    )
}

#[test]
fn a_source_outlasts_resets_and_hangs() {
    let Some(kafka) = Kafka::start() else { return };
    let (topic, proxy, (_server, sql)) = (kafka.create_topic("clicks", 2), kafka.proxy(), start());
    for trouble in [Trouble::Resets, Trouble::Hangs, Trouble::Unreachable] {
        proxy.inject(trouble);
        assert_mentions(sql.error(&from_proxy(&kafka, &topic)).message(), proxy);
    }
    proxy.heal();
    sql.execute(&from_proxy(&kafka, &topic));
    sql.execute("FLUSH ALL");

    let counts = "SELECT count(*), count(DISTINCT id) FROM clicks";
    for (round, trouble) in (0..).zip([Trouble::Resets, Trouble::HangsAfter(5000), Trouble::Hangs])
    {
        proxy.inject(trouble);
        let (first, total) = (round * 2000, (round + 1) * 2000);
        kafka.produce(&topic, 0, ids(first..first + 1000));
        kafka.produce(&topic, 1, ids(first + 1000..total));
        wait_for_trouble(&sql, "sources", proxy);
        assert_mentions(sql.error("FLUSH ALL"), proxy);
        proxy.heal();
        wait_for_lines(&sql, counts, &[&format!("{total}|{total}")]);
        wait_for_lines(&sql, "SELECT status, lag FROM freshet.sources", &["running|0"]);
    }
    wait_until("FLUSH ALL to work again", || sql.try_execute("FLUSH ALL").is_ok());
    assert_eq!(flushed(&sql, counts), ["6000|6000"]);
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

/// Has a sink of a thousand people meet `trouble`, for which its error must give `cause`.
fn assert_sink_outlasts(trouble: Trouble, cause: &str) {
    let Some(redis) = Redis::start() else { return };
    let (proxy, (_server, sql)) = (Proxy::start(redis.port()), with_people());
    sql.execute("INSERT INTO people SELECT i, 'old' FROM generate_series(3, 1000) i");
    deliver(&sql, &create("people", &Redis::url_at(&proxy), STRINGS));

    proxy.inject(trouble);
    sql.execute("UPDATE people SET name = 'new'");
    assert_mentions(wait_for_trouble(&sql, "sinks", &proxy), cause);
    sql.execute("DELETE FROM people WHERE id % 2 = 0");
    proxy.heal();
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
    assert_same("Redis", &redis.contents(), &people(&sql));
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

#[test]
fn a_sink_outlasts_resets() {
    assert_sink_outlasts(Trouble::Resets, "Redis at");
}

#[test]
fn a_sink_outlasts_a_server_that_never_answers() {
    assert_sink_outlasts(Trouble::Hangs, "no answer in time");
}

#[test]
fn a_sink_outlasts_a_hang_in_the_middle_of_a_command() {
    assert_sink_outlasts(Trouble::HangsAfter(5003), "no answer in time");
}

#[test]
fn a_sink_outlasts_a_host_that_does_not_answer() {
    let Some(redis) = Redis::start() else { return };
    let (proxy, (_server, sql)) = (Proxy::start(redis.port()), with_people());
    let url = Redis::url_at(&proxy);
    proxy.inject(Trouble::Hangs);
    assert_diagnosis(&sql, &url, "no answer in time", "listens on this port");
    proxy.inject(Trouble::Unreachable);
    assert_diagnosis(&sql, &url, "connection timed out", "firewalls");
    proxy.heal();
    deliver(&sql, &create("people", &url, STRINGS));

    proxy.inject(Trouble::Unreachable);
    proxy.reset();
    sql.execute("UPDATE people SET name = 'new'");
    wait_until("a timeout", || wait_for_trouble(&sql, "sinks", &proxy).contains("timed out"));
    proxy.heal();
    wait_until("the sink to resume", || redis.contents() == people(&sql));
}

#[test]
fn messages_whose_replies_are_lost_are_sent_again() {
    let Some(redis) = Redis::start() else { return };
    let (proxy, (_server, sql)) = (Proxy::start(redis.port()), start());
    sql.execute("CREATE TABLE log (line text) APPEND ONLY");
    deliver(&sql, &create("log", &Redis::url_at(&proxy), STREAM));
    proxy.inject(Trouble::SwallowsReplies);
    sql.execute("INSERT INTO log VALUES ('a')");
    wait_for_trouble(&sql, "sinks", &proxy);
    sql.execute("INSERT INTO log VALUES ('b')");
    proxy.heal();
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
    assert_eq!(entries(&redis, "log"), ["line=a", "line=a", "line=b"]);
}

#[test]
fn the_backfill_of_a_stream_waits_for_its_target() {
    let Some(redis) = Redis::start() else { return };
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (proxy, sql) = (Proxy::start(redis.port()), server.client());
    sql.execute("CREATE TABLE log (line text) APPEND ONLY");
    sql.execute("INSERT INTO log SELECT i || repeat('x', 1000) FROM generate_series(1, 3000) i");
    // That is enough for the check at CREATE, and for a few messages.
    proxy.inject(Trouble::HangsAfter(100_000));
    sql.execute("SET background_ddl = true");
    sql.execute(&create("log", &Redis::url_at(&proxy), STREAM));
    assert_mentions(sql.error("FLUSH ALL"), &proxy);
    assert_eq!(sql.lines("SELECT rows_done < 1000 FROM freshet.jobs"), ["t"]);

    proxy.heal();
    wait_until("the rest", || sql.try_execute("FLUSH ALL").is_ok());
    assert_eq!(BTreeSet::from_iter(entries(&redis, "log")).len(), 3000);
}
