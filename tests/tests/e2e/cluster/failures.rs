//! Each node dies or hangs in turn, while rows are inserted and messages arrive.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::Duration;

use freshet_tests::{Cluster, Kafka, Redis, Signal, Sql, wait_until};

use super::{Ending, wait_for_status};
use crate::support::{assert_mentions, from_topic, ids, into_redis};

/// Each step of the load has this many rows, which belong to all nodes.
const ROWS: i32 = 12;
const REST: Duration = Duration::from_millis(25);

#[test]
fn nothing_is_lost_or_doubled_when_any_node_is_killed() {
    strike_each(|cluster, node| {
        cluster[node].kill();
        assert_missed(cluster, node);
        cluster[node].launch();
    });
}

#[test]
fn nothing_is_lost_or_doubled_when_any_node_hangs() {
    strike_each(|cluster, node| {
        cluster[node].signal(Signal::Stop);
        assert_missed(cluster, node);
        cluster[node].signal(Signal::Continue);
    });
}

/// Waits until both other nodes name the one that is gone.
fn assert_missed(cluster: &Cluster, gone: usize) {
    let name = format!("node {gone}");
    for node in (0..3).filter(|&node| node != gone) {
        wait_until(
            &format!("node {node} to miss {name}"),
            || matches!(cluster[node].http_get("/healthz"), (503, cause) if cause.contains(&name)),
        );
    }
    if gone > 0 {
        wait_for_status(cluster, gone, "unreachable");
        assert_mentions(cluster.client().error("INSERT INTO log VALUES (-1)").message(), name);
    }
}

fn strike_each(strike: impl Fn(&mut Cluster, usize)) {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let (topic, mut cluster) = (kafka.create_topic("failures", 6), Cluster::start(3));
    let sql = cluster.client();
    for statement in [
        "CREATE TABLE log (id int)".to_owned(),
        "CREATE MATERIALIZED VIEW logged AS SELECT id, count(*) FROM log GROUP BY id".to_owned(),
        format!(
            "CREATE SOURCE topic (id int) {}",
            from_topic(kafka, &topic, "scan.startup.mode = 'earliest'")
        ),
        "CREATE MATERIALIZED VIEW heard AS SELECT id, count(*) FROM topic GROUP BY id".to_owned(),
        format!("CREATE SINK cache FROM heard {} FORMAT UPSERT ENCODE JSON", into_redis(&redis)),
    ] {
        sql.execute(&statement);
    }
    let (is_over, sent) = (AtomicBool::new(false), AtomicI32::new(0));
    let acknowledged = Mutex::new(BTreeSet::new());
    let configs = [0, 1, 2].map(|node| cluster[node].config());
    let steps =
        || (0..).take_while(|_| !is_over.load(SeqCst)).inspect(|_| std::thread::sleep(REST));
    std::thread::scope(|scope| {
        let _ending = Ending(&is_over);
        scope.spawn(|| {
            let producer = kafka.producer();
            for step in steps() {
                producer.produce(&topic, step % 6, ids(step * ROWS..(step + 1) * ROWS));
                sent.fetch_add(ROWS, SeqCst);
            }
        });
        scope.spawn(|| {
            for step in steps() {
                let (first, last) = (step * ROWS, (step + 1) * ROWS - 1);
                let insert = format!("INSERT INTO log SELECT generate_series({first}, {last})");
                if Sql::connect(&configs[step as usize % 3])
                    .is_ok_and(|it| it.attempt(&insert).is_ok())
                {
                    acknowledged.lock().unwrap().insert(step);
                }
            }
        });
        let let_it_run = || {
            let count = || acknowledged.lock().unwrap().len();
            let enough = count() + 6;
            wait_until("more writes", || count() >= enough);
        };
        for node in [2, 0, 1] {
            let_it_run();
            strike(&mut cluster, node);
            cluster.wait_until_formed();
        }
        let_it_run();
    });

    let (sql, sent) = (cluster[1].client(), sent.into_inner());
    sql.execute("FLUSH ALL");
    let heard = sql.lines("SELECT count(*), max(id) + 1, max(count) FROM heard");
    assert_eq!(heard, [format!("{sent}|{sent}|1")]);
    assert_eq!(redis.contents().len(), sent as usize);
    assert_eq!(sql.sorted_rows("SELECT * FROM logged"), sql.sorted_rows("SELECT id, 1 FROM log"));
    let steps = format!("SELECT id / {ROWS}, count(*) FROM log GROUP BY 1");
    let steps = BTreeSet::from_iter(sql.lines(&steps));
    assert!(steps.iter().all(|step| step.ends_with(&format!("|{ROWS}"))), "{steps:?}");
    for step in acknowledged.into_inner().unwrap() {
        assert!(steps.contains(&format!("{step}|{ROWS}")), "the write {step} is lost");
    }
}
