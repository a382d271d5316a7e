//! Redis Cluster, while its slots move and its primaries change.

use std::collections::BTreeMap;

use freshet_tests::{Redis, wait_until};

use crate::redis_failures::{STRINGS, assert_diagnosis, people};
use crate::redis_sink::with_people;
use crate::redis_types::{create, deliver};
use crate::support::{NOTHING, assert_same, start, values, wait_for_lines};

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
    deliver(&sql, &create("people", &format!("[\"{}\"]", first.url()), STRINGS));
    assert_same("at first", &contents(&[first, second, third]), &people(&sql));

    // Key 1 is written while its slot is on the way, and again once it has arrived.
    let slot: u16 = second.query("CLUSTER KEYSLOT 1");
    third.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(second)));
    second.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(third)));
    let keys = second.query::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 100")).join(" ");
    let (port, user, password) = (third.port(), Redis::USER, Redis::PASSWORD);
    second.run(&format!("MIGRATE 127.0.0.1 {port}  0 60000 AUTH2 {user} {password} KEYS {keys}"));
    deliver(&sql, "UPDATE people SET name = 'moving'");
    for node in [&*third, second, first] {
        node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(third)));
    }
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
    let Some(nodes) = Redis::start_cluster(&[(0, 8000), (8001, 16383)], 0) else { return };
    let (_server, sql) = start();
    sql.execute("CREATE TABLE log (topic text, line text) APPEND ONLY");
    let options = "redis_value_type = 'stream', stream_column = 'topic', key_format = 'line',
                   value_format = '{line}'";
    deliver(&sql, &create("log", &format!("[\"{}\"]", nodes[0].url()), options));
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
    deliver(&sql, &create("people", &format!("[\"{}\"]", node.url()), STRINGS));
    wait_for_lines(&sql, "SELECT backlog FROM freshet.sinks", &["0"]);
    // For its first seconds it answers CLUSTERDOWN, which says nothing of its keys.
    node.kill();
    node.restart();
    wait_until("the refill", || node.query::<usize>("DBSIZE") == 2);
}
