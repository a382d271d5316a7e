//! Redis Cluster, while its slots move and its primaries change.

use std::collections::BTreeMap;

use freshet_tests::{Redis, wait_until};

use crate::redis_failures::{STRINGS, assert_diagnosis, people};
use crate::redis_sink::with_people;
use crate::redis_types::{create, deliver};
use crate::support::{NOTHING, assert_same, values};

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
