//! Sinks that keep one order, or take whole epochs, and so are each delivered by one node.

use freshet_tests::{Cluster, Kafka, Redis};

use crate::kafka_sink::{into_topic, json};
use crate::postgres_sink::Target;
use crate::redis_types::entries;

/// So many of each kind, which is enough for some to be on other nodes than 0.
const EACH: usize = 3;
const ROWS: i64 = 20;

#[test]
fn each_is_delivered_by_its_node_and_loses_nothing_to_kills_and_moves() {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    let tables = (0..EACH).map(|n| {
        format!("CREATE TABLE log_{n} (id bigint); CREATE TABLE keys_{n} (id bigint PRIMARY KEY);")
    });
    let Some(target) = Target::with(&String::from_iter(tables)) else { return };
    let topics = [(); EACH].map(|()| kafka.create_topic("homes", 1));
    let mut cluster = Cluster::start(3);
    let mut batches = 0..;
    let mut insert = |cluster: &Cluster| {
        let first = batches.next().unwrap() * ROWS;
        let rows = format!("INSERT INTO log SELECT generate_series({first}, {first} + {ROWS} - 1)");
        cluster.client().execute(&rows);
    };
    let sql = cluster.client();
    sql.execute("CREATE TABLE log (id bigint PRIMARY KEY) APPEND ONLY");
    insert(&cluster);
    let kinds: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("topic", &|n| {
            into_topic(kafka.bootstrap(), &topics[n], "primary_key = 'id'")
                + " FORMAT UPSERT ENCODE JSON"
        }),
        ("log", &|n| target.clause(&format!("log_{n}"), "type = 'append-only'")),
        ("keys", &|n| target.clause(&format!("keys_{n}"), "type = 'upsert'")),
        ("stream", &|n| {
            format!(
                "WITH (connector = 'redis', redis.url = '{}') FORMAT PLAIN ENCODE TEMPLATE
                 (redis_value_type = 'stream', stream = 'out_{n}', key_format = 'id',
                  value_format = '{{id}}')",
                redis.url()
            )
        }),
    ];
    for (kind, clause) in kinds {
        (0..EACH).for_each(|n| {
            _ = sql.execute(&format!("CREATE SINK {kind}_{n} FROM log {}", clause(n)))
        });
        let homes =
            format!("SELECT count(DISTINCT node) FROM freshet.sinks WHERE name ~ '^{kind}'");
        assert!(sql.value(&homes).parse::<usize>().unwrap() >= 2, "{kind}");
    }
    let homes = "SELECT DISTINCT node FROM freshet.sinks ORDER BY node";
    assert_eq!(sql.lines(homes), ["0", "1", "2"]);
    let alter_all = |cluster: &Cluster, action: &str| {
        let (sql, names) = (cluster.client(), "SELECT name FROM freshet.sinks");
        sql.lines(names)
            .iter()
            .for_each(|name| _ = sql.execute(&format!("ALTER SINK {name} {action}")));
    };

    for node in [1, 0, 2] {
        insert(&cluster);
        cluster.restart(node);
    }
    alter_all(&cluster, "PAUSE");
    insert(&cluster);
    cluster.resize(2);
    alter_all(&cluster, "RESUME");
    insert(&cluster);
    let sql = cluster.client();
    sql.execute("FLUSH ALL");
    assert_eq!(sql.lines(homes), ["0", "1"]);

    let all = Vec::from_iter((0..6 * ROWS).map(|id| id.to_string()));
    let sent = |topic| {
        let mut ids =
            Vec::from_iter(kafka.committed(topic).iter().map(|it| json(it)["id"].as_i64()));
        ids.sort();
        Vec::from_iter(ids.into_iter().flatten().map(|id| id.to_string()))
    };
    for (n, topic) in topics.iter().enumerate() {
        assert_eq!(sent(topic), all);
        for table in ["log", "keys"] {
            assert_eq!(target.sql.lines(&format!("SELECT id FROM {table}_{n} ORDER BY id")), all);
        }
        // A stream may have an entry twice.
        let streamed = entries(&redis, &format!("out_{n}"));
        assert!(all.iter().all(|id| streamed.contains(&format!("id={id}"))), "{streamed:?}");
        sql.execute(&format!("ALTER SINK topic_{n} RESYNC"));
        target.sql.execute(&format!("DELETE FROM keys_{n}"));
        sql.execute(&format!("ALTER SINK keys_{n} RESYNC"));
    }
    sql.execute("FLUSH ALL");
    for (n, topic) in topics.iter().enumerate() {
        assert_eq!(sent(topic).len(), 2 * all.len());
        assert_eq!(target.sql.lines(&format!("SELECT id FROM keys_{n} ORDER BY id")), all);
    }
}
