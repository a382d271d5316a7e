//! Starts at which other systems are down, or the last run was cut short.

use freshet_tests::{Cluster, Kafka, Proxy, Redis, Scratch, Trouble, wait_until};

use super::{Deployment, options};
use crate::support::{
    assert_hidden, assert_mentions, assert_redis, flushed, from_topic, ids, wait_for_lines,
};

const INTO_REDIS: &str = "WITH (connector = 'redis', primary_key = 'id', redis.url = SECRET cache)
    FORMAT UPSERT ENCODE TEMPLATE (key_format = 'KEY{id}', value_format = '{n}');";

/// An address at which a new client can be kept from learning of the broker.
fn proxy_to(kafka: &Kafka) -> Proxy {
    Proxy::start(kafka.bootstrap().rsplit(':').next().unwrap().parse().unwrap())
}

#[test]
fn a_restart_needs_no_other_system_and_an_edit_waits_for_it() {
    let Some(kafka) = Kafka::shared() else { return };
    let (Some(mut redis), Some(other)) = (Redis::start(), Redis::start()) else { return };
    let topic = kafka.create_topic("init", 1);
    kafka.produce(&topic, 0, ids([1, 1, 2]));
    let proxy = proxy_to(kafka);
    let script = format!(
        "CREATE SECRET cache AS env('CACHE');
         CREATE CONNECTION brokers WITH (type = 'kafka', properties.bootstrap.server = env('KAFKA'));
         CREATE SOURCE s (*) WITH (connector = 'kafka', connection = brokers, topic = '{topic}')
         FORMAT PLAIN ENCODE JSON;
         CREATE MATERIALIZED VIEW counts AS SELECT id, count(*) AS n FROM s GROUP BY id;
         CREATE SINK a FROM counts {}",
        INTO_REDIS.replace("KEY", "a")
    );
    let (url, address) = (redis.url(), proxy.to_string());
    let variables = [("CACHE", &*url), ("KAFKA", &*address)];
    let (mut deployment, sql) = Deployment::start(&script, &variables);
    sql.execute("FLUSH ALL");

    redis.stop();
    proxy.inject(Trouble::Resets);
    std::fs::remove_file(deployment.server.data_dir().join("init-record")).unwrap();
    deployment.deploy(&script, &variables);
    assert_eq!(deployment.server.log().matches("applied /").count(), 2);

    let edited = format!(
        "{} CREATE SINK b FROM counts {}",
        script.replace("s (*)", "s (*, note text)"),
        INTO_REDIS.replace("KEY", "b")
    );
    let sql = deployment.deploy(&edited, &variables);
    assert_mentions(deployment.server.log(), "not applied yet, and will be tried again");
    assert_eq!(sql.lines("SELECT * FROM counts ORDER BY id"), ["1|2", "2|1"]);
    assert_mentions(&sql.lines("SHOW CREATE SOURCE s")[0], "(id bigint, note text)");
    redis.restart();
    wait_until("the new sink's keys", || redis.get("b2").is_some());

    // Both addresses move, with the old broker's still out of reach.
    let (url, address) = (other.url(), kafka.bootstrap());
    let sql = deployment.deploy(&edited, &[("CACHE", &url), ("KAFKA", &address)]);
    kafka.produce(&topic, 0, ids([2]));
    wait_until("the file to be applied", || {
        deployment.server.log().matches("applied /").count() == 4
    });
    sql.execute("FLUSH ALL");
    assert_redis(&other, &[("a1", "2"), ("a2", "2"), ("b1", "2"), ("b2", "2")]);
    assert_hidden(Redis::PASSWORD, &deployment.server, &["SHOW CREATE SINK a"]);
    assert_mentions(deployment.refusal(&edited.replace(&topic, "another")), "option \"topic\"");
}

#[test]
fn the_first_start_of_a_cluster_waits_for_kafka_and_for_a_lost_node() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("init", 2);
    (0..2).for_each(|partition| kafka.produce(&topic, partition, ids(0..5)));
    let (proxy, files) = (proxy_to(kafka), Scratch::new("init"));
    let from = from_topic(kafka, &topic, "properties.sync.call.timeout = '2s'");
    let script = format!(
        "CREATE SOURCE s (*) {};
         CREATE MATERIALIZED VIEW v AS SELECT DISTINCT id FROM s WHERE id < 3;
         CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM v;",
        from.replace(&format!("'{}'", kafka.bootstrap()), "env('KAFKA')")
    );
    proxy.inject(Trouble::Resets);
    // Only node 0 needs the variable.
    let mut cluster = Cluster::stopped(2, options(&files, &script, &[]));
    cluster[0].launch_with(options(&files, &script, &[("KAFKA", &proxy.to_string())]));
    cluster[1].launch();
    wait_until("Kafka to be missed", || cluster[0].log().contains("sql:1: not applied yet"));
    assert_eq!([0, 1].map(|node| cluster[node].http_get("/readyz").0), [503, 503]);

    cluster[1].kill();
    proxy.heal();
    wait_until("the node to be missed", || {
        cluster[0].log().lines().any(|it| it.contains("not applied yet") && it.contains("node 1"))
    });
    cluster.restart(1);
    assert_eq!(cluster[1].client().value("SELECT * FROM total"), "3");

    files.write("pipeline.sql", script.replace("< 3", "< 4"));
    cluster.restart(0);
    wait_for_lines(&cluster.client(), "SELECT * FROM total", &["4"]);
}

#[test]
fn a_replacement_that_was_cut_short_is_made_at_the_next_start() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("init", 1);
    kafka.produce(&topic, 0, ids(0..10));
    let proxy = proxy_to(kafka);
    let from = from_topic(kafka, &topic, "properties.sync.call.timeout = '1s'");
    let script = format!(
        "CREATE SOURCE s (id int) {};
         CREATE MATERIALIZED VIEW v AS SELECT id FROM s WHERE id < 3;
         CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM v;",
        from.replace(&kafka.bootstrap(), &proxy.to_string())
    );
    let (mut deployment, _) = Deployment::start(&script, &[]);

    proxy.inject(Trouble::Resets);
    let edited = script.replace("< 3", "< 7");
    assert_eq!(deployment.deploy(&edited, &[]).value("SELECT * FROM total"), "3");
    assert_mentions(deployment.server.log(), "pipeline.sql:2: not applied yet");
    deployment.server.kill();
    proxy.heal();
    wait_for_lines(&deployment.deploy(&edited, &[]), "SELECT * FROM total", &["7"]);
    wait_for_lines(&deployment.deploy(&script, &[]), "SELECT * FROM total", &["3"]);
}

#[test]
fn a_creation_that_was_cut_short_is_finished_before_the_next_statement() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("init", 1);
    kafka.produce(&topic, 0, ids(0..10));
    let source = format!("CREATE SOURCE s (id int) {};", from_topic(kafka, &topic, ""));
    let view = "CREATE MATERIALIZED VIEW first AS SELECT id FROM s;";
    let (mut deployment, sql) = Deployment::start(&source, &[]);
    // The pause holds the view where a kill would have left it.
    sql.execute(&format!("ALTER SOURCE s PAUSE; SET background_ddl = true; {view}"));

    let script = format!("{source} {view} CREATE TABLE second AS SELECT count(*) FROM first");
    let sql = deployment.deploy(&script, &[]);
    assert_mentions(
        deployment.server.log(),
        "\"first\" in schema \"public\", which is still being",
    );
    sql.execute("ALTER SOURCE s RESUME");
    wait_for_lines(&sql, "SHOW TABLES", &["public.second"]);
    assert_eq!(flushed(&sql, "SELECT * FROM second"), ["10"]);
}
