//! Secrets and connections, changes of address and password, and VALIDATE.

use std::net::TcpListener;
use std::thread;

use freshet_tests::{Kafka, Listener, Obstacle, Redis, Sql, wait_until};

use super::notices;
use crate::kafka_source::{login, read};
use crate::support::{
    NOTHING, assert_hidden, assert_mentions, assert_redis, flushed, from_topic, ids, into_redis,
    refused, restart, start, wait_for_lines,
};

const TEMPLATE: &str = "FORMAT UPSERT ENCODE TEMPLATE (key_format = '{id}', value_format = '{v}')";

fn stages(sql: &Sql, object: &str) -> String {
    let rows = sql.lines(&format!("VALIDATE {object}"));
    Vec::from_iter(rows.iter().filter_map(|row| row.split('|').next())).join(", ")
}

fn definition(sql: &Sql, object: &str) -> String {
    sql.lines(&format!("SHOW CREATE {object}")).concat()
}

#[test]
fn a_source_connects_through_a_connection_and_its_secrets() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("linked", 1);
    kafka.produce(&topic, 0, ids(0..3));
    let authority = std::fs::read_to_string(kafka.ca_certificate()).unwrap();
    let (mut server, sql) = start();
    sql.execute(&format!(
        "CREATE SECRET password WITH (backend = 'meta') AS '{}';
         CREATE SECRET ca AS '{authority}';
         CREATE CONNECTION c WITH (type = 'kafka', properties.bootstrap.server = '{}',
             properties.security.protocol = 'SASL_SSL', properties.sasl.mechanism = 'PLAIN',
             properties.sasl.username = '{}', properties.sasl.password = SECRET password,
             properties.ssl.ca.location = SECRET ca AS FILE, properties.sync.call.timeout = '30s')",
        Kafka::PASSWORD,
        kafka.address(Listener::SaslSsl),
        Kafka::USER
    ));
    let through = |more: &str| {
        format!(
            "WITH (connector = 'kafka', topic = '{topic}', connection = c, {more})
             FORMAT PLAIN ENCODE JSON"
        )
    };
    read(&sql, "s", "id int", &through(""));
    let first = "name lookup, connection, TLS, login";
    assert_eq!(stages(&sql, "CONNECTION c"), format!("{first}, advertised addresses"));
    let last = "topic, advertised addresses, permission, offsets";
    assert_eq!(stages(&sql, "SOURCE s"), format!("{first}, {last}"));
    let elsewhere = through(&format!("kafka.brokers = '{}'", kafka.bootstrap()));
    let error = refused(&sql, &format!("CREATE SOURCE other (id int) {elsewhere}"), "22023");
    assert_mentions(error, "belongs to connection \"c\"");

    refused(&sql, "ALTER SECRET password AS 'mistyped'", "28000");
    sql.execute("ALTER SECRET password RENAME TO pw; ALTER CONNECTION c RENAME TO brokers");
    assert_mentions(definition(&sql, "CONNECTION brokers"), "password = SECRET public.pw,");
    assert_mentions(definition(&sql, "SOURCE s"), "connection = public.brokers)");
    let shown = [
        "SHOW CONNECTIONS",
        "SHOW SECRETS",
        "SHOW CREATE SECRET pw",
        "SHOW CREATE SECRET ca",
        "SHOW CREATE CONNECTION brokers",
        "SHOW CREATE SOURCE s",
        "VALIDATE SOURCE s",
        "SELECT * FROM rw_catalog.rw_sources",
    ];
    for secret in [Kafka::PASSWORD, "mistyped", "BEGIN CERTIFICATE"] {
        assert_hidden(secret, &server, &shown);
    }

    sql.execute(&format!(
        "ALTER CONNECTION brokers CONNECTOR WITH (properties.bootstrap.servers = '{}',
         properties.security.protocol = 'SASL_PLAINTEXT', properties.ssl.ca.location = DEFAULT)",
        kafka.address(Listener::SaslPlaintext)
    ));
    sql.execute("DROP SECRET ca");
    let sql = restart(&mut server, 2);
    kafka.produce(&topic, 0, ids(3..5));
    assert_eq!(flushed(&sql, "SELECT count(*) FROM s_rows"), ["5"]);
    assert_mentions(
        sql.lines("VALIDATE SOURCE s").concat(),
        kafka.address(Listener::SaslPlaintext),
    );
    let error = refused(&sql, "DROP SECRET pw", "2BP01");
    assert_mentions(error.detail().unwrap(), "source \"s\" depends on connection \"brokers\"");
    sql.execute("DROP SECRET pw CASCADE");
    assert_eq!([sql.lines("SHOW CONNECTIONS"), sql.lines("SHOW SOURCES")], [NOTHING; 2]);
}

#[test]
fn a_secret_is_refused_wherever_it_would_be_shown() {
    let (server, sql) = start();
    sql.execute("CREATE SECRET s AS 'hunter2'; CREATE SECRET IF NOT EXISTS s AS 'other'");
    sql.execute("CREATE TABLE s (id int PRIMARY KEY, v text)");
    let source = |options: &str, encode: &str| {
        format!(
            "CREATE SOURCE x (id int) WITH (connector = 'kafka', {options})
             FORMAT PLAIN ENCODE JSON ({encode})"
        )
    };
    for (statement, state) in [
        (source("topic = SECRET s", ""), "22023"),
        (source("properties.bootstrap.server = SECRET s", ""), "22023"),
        (source("properties.sasl.mechanism = SECRET s", ""), "22023"),
        (source("properties.ssl.ca.location = SECRET s", ""), "22023"),
        (source("properties.sasl.password = SECRET s AS FILE", ""), "22023"),
        (source("topic = 't'", "redis.url = SECRET s"), "22023"),
        (source("properties.sasl.password = SECRET missing", ""), "42704"),
        (source("connection = s", ""), "42704"),
        ("CREATE CONNECTION c WITH (type = 'redis', redis.url = SECRET s)".into(), "22023"),
        ("CREATE CONNECTION c WITH (type = 'kafka', topic = 't')".into(), "22023"),
        ("CREATE CONNECTION c WITH (type = 'iceberg')".into(), "22023"),
        ("CREATE SECRET s AS 'hunter2'".into(), "42710"),
        ("CREATE SECRET t AS 'a'hunter2".into(), "42601"),
        ("ALTER SECRET s AS hunter2".into(), "42601"),
        ("EXPLAIN CREATE SECRET t AS 'hunter2'".into(), "0A000"),
        ("CREATE SECRET t WITH (backend = 'hashicorp_vault') AS NULL".into(), "0A000"),
    ] {
        let error = refused(&sql, &statement, state);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
    assert_hidden("hunter2", &server, &["SHOW SECRETS", "SHOW CREATE SECRET s"]);
}

#[test]
fn a_source_moves_to_another_listener_and_keeps_its_offsets() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("moved", 1);
    kafka.produce(&topic, 0, ids(0..3));
    let (server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, ""));
    let alter = |options: &str| format!("ALTER SOURCE s CONNECTOR WITH ({options})");
    let before = definition(&sql, "SOURCE s");
    for option in ["topic", "scan.startup.mode", "connector"] {
        assert_mentions(refused(&sql, &alter(&format!("{option} = 'x'")), "0A000"), option);
    }
    let misadvertised =
        format!("kafka.brokers = '{}'", kafka.address_with(Obstacle::Misadvertised));
    assert_mentions(refused(&sql, &alter(&misadvertised), "08001"), "advertised as");
    let connection = format!("CREATE CONNECTION c WITH (type = 'kafka', {misadvertised})");
    assert_mentions(refused(&sql, &connection, "08001"), "advertised as");
    assert_eq!(definition(&sql, "SOURCE s"), before);

    let address = kafka.address(Listener::SaslPlaintext);
    sql.execute(&alter(&format!(
        "kafka.brokers = '{address}', properties.security.protocol = 'SASL_PLAINTEXT',
         group.id = '{topic}', {}",
        login("SCRAM-SHA-512", Kafka::PASSWORD)
    )));
    kafka.produce(&topic, 0, ids(3..5));
    assert_eq!(flushed(&sql, "SELECT count(*), count(DISTINCT id) FROM s_rows"), ["5|5"]);
    wait_until("the new reader", || kafka.committed_offsets(&topic, &topic) == [Some(5)]);
    let after = definition(&sql, "SOURCE s");
    assert!(after.contains(&address) && !after.contains(&kafka.bootstrap()), "{after}");
    assert_hidden(Kafka::PASSWORD, &server, &["SHOW CREATE SOURCE s"]);
}

#[test]
fn an_address_that_leads_to_another_topic_stops_the_source() {
    let (Some(kafka), Some(other)) = (Kafka::shared(), Kafka::start()) else { return };
    let topic = kafka.create_topic("migrated", 1);
    other.create_topic_named(&topic, 1);
    kafka.produce(&topic, 0, ids(0..3));
    other.produce(&topic, 0, ids(10..15));
    let (_server, sql) = start();
    read(&sql, "s", "id int", &from_topic(kafka, &topic, ""));
    let move_to = |kafka: &Kafka| {
        let address = kafka.bootstrap();
        sql.execute(&format!("ALTER SOURCE s CONNECTOR WITH (kafka.brokers = '{address}')"));
    };
    move_to(&other);
    assert_mentions(notices(&sql), "not the topic that it has been reading");
    wait_for_lines(&sql, "SELECT status FROM freshet.sources", &["failed"]);
    move_to(kafka);
    kafka.produce(&topic, 0, ids([3]));
    assert_eq!(flushed(&sql, "SELECT count(*), max(id) FROM s_rows"), ["4|3"]);
    move_to(&other);
    sql.execute("ALTER SOURCE s ACCEPT GAP");
    assert_eq!(flushed(&sql, "SELECT count(*), max(id) FROM s_rows"), ["9|14"]);
}

#[test]
fn a_sink_takes_a_new_password_and_then_a_new_server() {
    let (Some(mut old), Some(new)) = (Redis::start(), Redis::start()) else { return };
    let (server, sql) = start();
    sql.execute(&format!(
        "CREATE SECRET url AS '{}';
         CREATE CONNECTION cache WITH (type = 'redis', redis.url = SECRET url);
         CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a');
         CREATE SINK k FROM t WITH (connector = 'redis', connection = cache) {TEMPLATE}; FLUSH ALL",
        old.url()
    ));
    assert_eq!(stages(&sql, "SINK k"), "name lookup, connection, login, permission");
    let rotated = format!("ALTER SECRET url AS '{}'", old.url().replace(Redis::PASSWORD, "second"));
    refused(&sql, &rotated, "28P01");
    let mut administrator = old.connection();
    let mut run = |command: &str| {
        let words = Vec::from_iter(command.split(' '));
        redis::cmd(words[0]).arg(&words[1..]).exec(&mut administrator).unwrap();
    };
    run(&format!("ACL SETUSER {} resetpass >second", Redis::USER));
    run("CLIENT KILL TYPE normal");
    sql.execute("INSERT INTO t VALUES (2, 'b')");
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["retrying|1"]);
    refused(&sql, "VALIDATE SINK k", "28P01");
    sql.execute(&rotated);
    assert_eq!(flushed(&sql, "SELECT status, backlog FROM freshet.sinks"), ["running|0"]);
    run(&format!("ACL SETUSER {} >{}", Redis::USER, Redis::PASSWORD));
    assert_redis(&old, &[("1", "a"), ("2", "b")]);

    old.kill();
    sql.execute("INSERT INTO t VALUES (3, 'c')");
    refused(&sql, "ALTER SINK k CONNECTOR WITH (primary_key = 'v')", "0A000");
    sql.execute(&format!(
        "ALTER SINK k CONNECTOR WITH (connection = DEFAULT, redis.url = '{}');
         DROP CONNECTION cache; FLUSH ALL",
        new.url()
    ));
    assert_redis(&new, &[("1", "a"), ("2", "b"), ("3", "c")]);
    for password in [Redis::PASSWORD, "second"] {
        assert_hidden(password, &server, &["SHOW CREATE SINK k", "VALIDATE SINK k"]);
    }
}

#[test]
fn a_secret_serves_only_those_who_may_use_it() {
    let Some(redis) = Redis::start() else { return };
    let (server, sql) = start();
    sql.execute(&format!(
        "CREATE SECRET url AS '{}'; CREATE USER ann CREATECONNECTOR; CREATE SCHEMA own;
         ALTER SCHEMA own OWNER TO ann; GRANT USAGE ON SCHEMA public TO ann",
        redis.url()
    ));
    let ann = Sql::connect(server.config().user("ann")).unwrap();
    ann.execute(&format!(
        "CREATE TABLE own.t (id int PRIMARY KEY, v text);
         CREATE SINK own.k FROM own.t {} {TEMPLATE}",
        into_redis(&redis)
    ));
    let alter = "ALTER SINK own.k CONNECTOR WITH (redis.url = SECRET url)";
    let connection = "CREATE CONNECTION own.c WITH (type = 'redis', redis.url = SECRET url)";
    for statement in [alter, connection, "ALTER SECRET url AS 'mine'"] {
        refused(&ann, statement, "42501");
    }
    sql.execute("GRANT USAGE ON SECRET url TO ann");
    ann.execute(&format!("{alter}; {connection}"));
}

#[test]
fn a_check_can_be_cancelled_and_obeys_the_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (_server, sql) = start();
    // The check itself would wait for longer than any test does.
    let options = format!(
        "properties.bootstrap.server = '{}', properties.sync.call.timeout = '5min'",
        silent.local_addr().unwrap()
    );
    let source = format!(
        "CREATE SOURCE s (id int) WITH (connector = 'kafka', topic = 't', {options})
         FORMAT PLAIN ENCODE JSON"
    );
    thread::scope(|scope| {
        let creating = scope.spawn(|| refused(&sql, &source, "57014"));
        let _accepted = silent.accept().unwrap();
        sql.cancel();
        assert_mentions(creating.join().unwrap(), "user request");
    });
    sql.execute("SET statement_timeout = '200ms'");
    let connection = format!("CREATE CONNECTION c WITH (type = 'kafka', {options})");
    assert_mentions(refused(&sql, &connection, "57014"), "statement timeout");
    sql.execute("RESET statement_timeout");
    assert_eq!([sql.lines("SHOW SOURCES"), sql.lines("SHOW CONNECTIONS")], [NOTHING; 2]);
}

#[test]
fn a_sink_that_moves_writes_every_key_though_info_is_refused() {
    let (Some(first), Some(second)) = (Redis::start(), Redis::start()) else { return };
    for redis in [&first, &second] {
        redis.run(&format!("ACL SETUSER {} -info", Redis::USER));
    }
    let (_server, sql) = start();
    let move_to = |redis: &Redis| {
        sql.execute(&format!("ALTER SINK k CONNECTOR WITH (redis.url = '{}')", redis.url()));
    };
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old');
         CREATE SINK k FROM t WITH (connector = 'redis', redis.url = '{}') {TEMPLATE}; FLUSH ALL",
        first.url()
    ));
    move_to(&second);
    sql.execute("UPDATE t SET v = 'new'; FLUSH ALL");
    move_to(&first);
    sql.execute("FLUSH ALL");
    assert_redis(&first, &[("1", "new")]);

    // The same address is no move.
    first.run("SET 1 untouched");
    move_to(&first);
    sql.execute("FLUSH ALL");
    assert_redis(&first, &[("1", "untouched")]);
}
