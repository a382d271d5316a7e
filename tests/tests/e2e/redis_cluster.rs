//! Redis Cluster, while its slots move and its primaries change.

use std::collections::BTreeMap;

use freshet_tests::{Redis, Signal, wait_until};

use crate::redis_failures::{STRINGS, assert_diagnosis, people, user};
use crate::redis_sink::with_people;
use crate::redis_types::{create, deliver, entries, hash, words};
use crate::support::{NOTHING, assert_mentions, assert_same, start, values, wait_for_lines};

const HALVES: [(u16, u16); 2] = [(0, 8000), (8001, 16383)];

/// Like [`STRINGS`], with every key in the slot of `p`.
const TAGGED: &str = r"key_format = '\{p\}{id}', value_format = '{name}'";

fn id(node: &Redis) -> String {
    node.query("CLUSTER MYID")
}

fn contents(primaries: &[&Redis]) -> BTreeMap<String, String> {
    let mut contents = BTreeMap::new();
    for node in primaries {
        let mut connection = node.connection();
        for key in node.query::<Vec<String>>("KEYS *") {
            let value = redis::cmd("GET").arg(&key).query(&mut connection).unwrap();
            assert!(contents.insert(key, value).is_none());
        }
    }
    contents
}

fn seed(node: &Redis) -> String {
    format!("[\"{}\"]", node.url())
}

/// Takes the keys that share a slot with `key` to another node, and runs `meanwhile` before the
/// slot follows them.
fn move_slot(key: &str, from: &Redis, to: &Redis, meanwhile: impl FnOnce()) {
    let slot: u16 = from.query(&format!("CLUSTER KEYSLOT {key}"));
    to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
    from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
    let (port, user, password) = (to.port(), Redis::USER, Redis::PASSWORD);
    for key in from.query::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1000")) {
        from.run(&format!("MIGRATE 127.0.0.1 {port} {key} 0 60000 AUTH2 {user} {password}"));
    }
    meanwhile();
    for node in [to, from] {
        node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(to)));
    }
}

#[test]
fn a_cluster_ends_equal_to_the_table_after_a_slot_move_and_a_failover() {
    let slots = [(0, 5000), (5001, 11000), (11001, 16383)];
    let Some(mut nodes) = Redis::start_cluster(&slots, 1) else { return };
    let [first, second, third, replica] = &mut nodes[..] else { unreachable!() };
    replica.run(&format!("CLUSTER REPLICATE {}", id(first)));
    wait_until("the replica to catch up", || {
        replica.query::<String>("INFO replication").contains("master_link_status:up")
    });
    let (_server, sql) = with_people();
    assert_diagnosis(&sql, &first.url(), "a node of a cluster", "JSON array");
    sql.execute(&format!(
        "INSERT INTO people VALUES {}",
        values(3..1000, |id| format!("{id}, 'a'"))
    ));
    // The only seed is the node that will die.
    deliver(&sql, &create("people", &seed(first), STRINGS));
    assert_same("at first", &contents(&[first, second, third]), &people(&sql));

    // Key 1 is written while its slot is on the way, and again once it has arrived.
    move_slot("1", second, third, || deliver(&sql, "UPDATE people SET name = 'moving'"));
    assert_eq!(third.get("1").unwrap(), "moving");
    deliver(&sql, "UPDATE people SET name = 'moved' WHERE id < 500");
    assert_same("after the move", &contents(&[first, second, third]), &people(&sql));
    assert_eq!(sql.lines("SELECT name FROM freshet.sinks WHERE last_error IS NOT NULL"), NOTHING);

    // The replica is cut off, so the failover loses writes that were confirmed.
    replica.run("CONFIG SET masterauth mistaken");
    first.run("CLIENT KILL TYPE replica");
    deliver(
        &sql,
        "DELETE FROM people WHERE id % 3 = 0; UPDATE people SET name = 'b' WHERE id < 99",
    );
    first.kill();
    sql.execute("UPDATE people SET name = 'c' WHERE id > 900");
    replica.run("CLUSTER FAILOVER TAKEOVER");
    wait_until("the sink to find the new primary", || sql.try_execute("FLUSH ALL").is_ok());
    assert_same("after the failover", &contents(&[replica, second, third]), &people(&sql));
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

#[test]
fn a_full_node_does_not_multiply_the_messages_of_another() {
    let Some(nodes) = Redis::start_cluster(&HALVES, 0) else { return };
    let (_server, sql) = start();
    sql.execute("CREATE TABLE log (topic text, line text) APPEND ONLY");
    let options = "redis_value_type = 'stream', stream_column = 'topic', key_format = 'line',
                   value_format = '{line}'";
    deliver(&sql, &create("log", &seed(&nodes[0]), options));
    // The slots of these streams are 15495 and 3300.
    nodes[1].run("CONFIG SET maxmemory 1");
    sql.execute("INSERT INTO log VALUES ('a', 'waits'), ('b', 'arrives')");
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["retrying|1"]);
    let refusals = || {
        let errors: String = nodes[1].query("INFO errorstats");
        let count = errors.lines().find_map(|line| line.strip_prefix("errorstat_OOM:count="));
        count.map_or(0, |count| count.parse::<usize>().unwrap())
    };
    // An attempt that began before the first message's arrival was committed may repeat it.
    let wait_for_attempts = |count| {
        let goal = refusals() + count;
        wait_until("more attempts", || refusals() >= goal);
        nodes[0].query::<usize>("XLEN b")
    };
    assert_eq!(wait_for_attempts(2), wait_for_attempts(2));
    nodes[1].run("CONFIG SET maxmemory 0");
    wait_until("the rest", || nodes[1].query::<usize>("XLEN a") == 1);
}

#[test]
fn without_info_a_node_that_starts_empty_is_refilled() {
    let settings =
        |bus| format!("cluster-enabled yes\ncluster-port {bus}\nrename-command INFO hidden");
    let Some(mut node) = Redis::start_with(settings) else { return };
    node.run("CLUSTER ADDSLOTSRANGE 0 16383");
    let (_server, sql) = with_people();
    wait_until("the cluster", || node.query::<String>("CLUSTER INFO").contains("state:ok"));
    deliver(&sql, &create("people", &seed(&node), STRINGS));
    wait_for_lines(&sql, "SELECT backlog FROM freshet.sinks", &["0"]);
    // For its first seconds it answers CLUSTERDOWN, which says nothing of its keys.
    node.kill();
    node.restart();
    wait_until("the refill", || node.query::<usize>("DBSIZE") == 2);
}

#[test]
fn slots_move_and_a_replica_takes_over_while_writes_flow() {
    let Some(nodes) = Redis::start_cluster(&HALVES, 1) else { return };
    let [first, second, replica] = &nodes[..] else { unreachable!() };
    replica.run(&format!("CLUSTER REPLICATE {}", id(first)));
    let has = |node: &Redis, line| node.query::<String>("INFO replication").contains(line);
    wait_until("the replica to catch up", || has(replica, "master_link_status:up"));
    let (_server, sql) = with_people();
    sql.execute("INSERT INTO people SELECT i, 'a' FROM generate_series(3, 1000) i");
    deliver(&sql, &create("people", &seed(second), STRINGS));
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            let keys = first.query::<Vec<String>>("KEYS *");
            keys.iter().take(10).for_each(|key| move_slot(key, first, second, || {}));
            // The old primary goes on confirming writes until it hears of this, and they are lost.
            replica.run("CLUSTER FAILOVER TAKEOVER");
            wait_until("the old primary to step down", || has(first, "role:slave"));
        });
        for version in (0..).take_while(|_| !operator.is_finished()) {
            sql.execute(&format!("UPDATE people SET name = '{version}'"));
        }
    });
    sql.execute("DELETE FROM people WHERE id % 3 = 0");
    wait_until("the sink to catch up", || sql.try_execute("FLUSH ALL").is_ok());
    assert_same("the cluster", &contents(&[replica, second]), &people(&sql));
}

#[test]
fn every_type_follows_its_slot() {
    let Some(nodes) = Redis::start_cluster(&HALVES, 0) else { return };
    let [to, from] = &nodes[..] else { unreachable!() };
    let (_server, sql) = start();
    sql.execute("CREATE TABLE vans (id int PRIMARY KEY, x int); INSERT INTO vans VALUES (1, 1)");
    let mut connection = to.connection();
    let mut subscriber = connection.as_pubsub();
    subscriber.subscribe("{p}news").unwrap();
    let messages = "value_format = '{x}', ignore_delete = 'true'";
    for (kind, options) in [
        ("hash", r"key_format = '\{p\}van{id}', ttl = '1000'"),
        ("sorted_set", r"key_format = '\{p\}top', member = 'id', score = 'x'"),
        ("geospatial", r"key_format = '\{p\}map', member = 'id', longitude = 'x', latitude = 'x'"),
        ("stream", &format!("stream = '{{p}}log', key_format = 'x', {messages}")),
        ("pubsub", &format!("channel = '{{p}}news', {messages}")),
    ] {
        let create = create("vans", &seed(to), &format!("redis_value_type = '{kind}', {options}"));
        deliver(&sql, &create.replace("SINK s", &format!("SINK {kind}")));
    }
    move_slot("p", from, to, || deliver(&sql, "INSERT INTO vans VALUES (2, 2)"));
    assert!((1..=1000).contains(&to.query::<i64>("TTL {p}van2")));
    deliver(&sql, "UPDATE vans SET x = 3 WHERE id = 2; DELETE FROM vans WHERE id = 1");

    assert_eq!([hash(to, "{p}van1"), hash(to, "{p}van2")], ["", "id=2 x=3"]);
    assert_eq!(words(to, "ZRANGE {p}top 0 -1 WITHSCORES"), "2 3");
    assert_eq!(words(to, "GEOSEARCH {p}map FROMLONLAT 3 3 BYRADIUS 999 km"), "2");
    assert_eq!(entries(to, "{p}log"), ["x=1", "x=2", "x=3"]);
    let heard = [(); 3].map(|()| subscriber.get_message().unwrap().get_payload::<i32>().unwrap());
    assert_eq!(heard, [1, 2, 3]);
    assert_eq!(from.query::<usize>("DBSIZE"), 0);
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

#[test]
fn a_dead_primary_holds_up_only_its_own_keys() {
    let Some(mut nodes) = Redis::start_cluster(&HALVES, 0) else { return };
    let [dying, living] = &mut nodes[..] else { unreachable!() };
    let (_server, sql) = with_people();
    sql.execute("INSERT INTO people SELECT i, 'a' FROM generate_series(3, 5000) i");
    deliver(&sql, &create("people", &seed(living), STRINGS));
    let held_up: usize = dying.query("DBSIZE");

    dying.kill();
    for name in ["b", "c"] {
        sql.execute(&format!("UPDATE people SET name = '{name}'"));
        let status = format!("retrying|{held_up}");
        wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &[&status]);
        assert!(contents(&[living]).values().all(|value| value == name));
    }
    assert_mentions(sql.error("FLUSH ALL"), dying.port());
    let another = create("people", &seed(living), STRINGS).replace("SINK s", "SINK another");
    assert_mentions(sql.error(&another), dying.port());

    sql.execute("DELETE FROM people WHERE id % 3 = 0");
    dying.restart();
    wait_until("the sink to catch up", || sql.try_execute("FLUSH ALL").is_ok());
    assert_same("the cluster", &contents(&[dying, living]), &people(&sql));
}

#[test]
fn messages_pass_a_silent_primary_and_each_stream_keeps_its_order() {
    let Some(mut nodes) = Redis::start_cluster(&HALVES, 0) else { return };
    let (_server, sql) = start();
    sql.execute("CREATE TABLE log (topic text, line int) APPEND ONLY");
    let options = "redis_value_type = 'stream', stream_column = 'topic', key_format = 'n',
                   value_format = '{line}'";
    deliver(&sql, &create("log", &seed(&nodes[0]), options));
    // The stream `a` is on the second node, and `b` on the first.
    nodes[1].signal(Signal::Stop);
    nodes[0].run("CLIENT KILL TYPE normal");
    wait_for_lines(&sql, "SELECT status FROM freshet.sinks", &["retrying"]);
    for line in 1..=3 {
        sql.execute(&format!("INSERT INTO log VALUES ('a', {line}), ('b', {line})"));
        wait_until("the other stream", || nodes[0].query::<usize>("XLEN b") == line);
    }
    nodes[1].signal(Signal::Continue);
    sql.execute("INSERT INTO log VALUES ('a', 4), ('b', 4)");
    wait_for_lines(&sql, "SELECT status, backlog FROM freshet.sinks", &["running|0"]);
    assert_eq!(
        [entries(&nodes[1], "a"), entries(&nodes[0], "b")],
        [["n=1", "n=2", "n=3", "n=4"]; 2]
    );
}

#[test]
fn without_info_a_redirection_to_an_empty_primary_causes_a_refill() {
    let Some(nodes) = Redis::start_cluster(&[(0, 16383)], 1) else { return };
    let urls = Vec::from_iter(nodes.iter().map(|node| user(node, "metered", "+@all -info")));
    let (_server, sql) = with_people();
    deliver(&sql, &create("people", &format!("[\"{}\"]", urls[0]), TAGGED));
    nodes[0].run("FLUSHALL");
    move_slot("p", &nodes[0], &nodes[1], || {});
    deliver(&sql, "INSERT INTO people VALUES (3, 'Cy')");
    assert_eq!(words(&nodes[1], "MGET {p}1 {p}2 {p}3"), "Ann Bo Cy");
}

#[test]
fn a_sink_that_is_dropped_in_the_middle_of_a_write_does_not_follow_a_redirection() {
    let Some(nodes) = Redis::start_cluster(&[(0, 16383)], 1) else { return };
    let (_server, sql) = start();
    sql.execute("CREATE TABLE people (id int PRIMARY KEY, name text)");
    deliver(&sql, &create("people", &seed(&nodes[0]), TAGGED));
    let has = |line| nodes[0].query::<String>("INFO clients").lines().any(|other| other == line);
    nodes[0].run("CLIENT PAUSE 120000 WRITE");
    sql.execute("INSERT INTO people VALUES (1, 'late')");
    wait_until("the write to be held", || has("blocked_clients:1"));
    sql.execute("DROP SINK s");
    move_slot("p", &nodes[0], &nodes[1], || {});
    nodes[0].run("CLIENT UNPAUSE");
    wait_until("the sink to hang up", || has("connected_clients:1"));
    assert_eq!(contents(&[&nodes[0], &nodes[1]]), BTreeMap::new());
}
