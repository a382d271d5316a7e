//! Backups that are restored onto another number of nodes than took them.

use std::path::Path;

use freshet_tests::{Cluster, Redis, Scratch, Server, wait_until};

use super::contents::{SCHEMA, assert_alike, change};
use super::{back_up, restore, serve, small};
use crate::support::{assert_mentions, into_redis, start};

fn restore_node(backup: &Path, cluster: &Cluster, node: usize) {
    let [nodes, this] = [cluster.size(), node].map(|number| number.to_string());
    restore(backup, &cluster[node].data_dir(), &["--nodes", &nodes, "--node", &this]).unwrap();
}

fn restore_onto(backup: &Path, nodes: usize) -> Cluster {
    let mut cluster = Cluster::stopped(nodes, Server::options());
    (0..nodes).for_each(|node| restore_node(backup, &cluster, node));
    cluster.launch();
    cluster.wait_until_formed();
    cluster
}

/// Each generation takes the same further writes as a server that was never restored.
#[test]
fn one_node_becomes_three_and_those_two_and_those_one() {
    let Some(redis) = Redis::start() else { return };
    let (mut first, (_server, model), scratch) = (small().start(), start(), Scratch::new("backup"));
    let sql = first.client();
    for each in [&model, &sql] {
        each.execute(SCHEMA);
        (0..2).for_each(|round| change(each, round));
    }
    sql.execute(&format!(
        "CREATE SINK s FROM orders {} FORMAT UPSERT ENCODE TEMPLATE (
             key_format = '{{id}}', value_format = '{{amount}}'); FLUSH ALL",
        into_redis(&redis)
    ));
    let mut backup = back_up(&sql, &scratch, "1");
    first.kill();

    for (round, nodes) in [(2, 3), (3, 2)] {
        // No key is missing, so only the restore can have asked for them to be written again.
        redis.contents().keys().for_each(|key| redis.run(&format!("SET {key} stale")));
        let cluster = restore_onto(&backup, nodes);
        let sql = cluster[nodes - 1].client();
        assert_alike(&sql, &model);
        [&model, &sql].into_iter().for_each(|each| change(each, round));
        assert_alike(&sql, &model);
        sql.execute("FLUSH ALL");
        let sent = redis.contents().into_iter().map(|(key, value)| format!("{key}|{value}"));
        let orders = model.lines("SELECT id, amount FROM orders ORDER BY id::text");
        assert_eq!(Vec::from_iter(sent), orders);
        backup = back_up(&sql, &scratch, &nodes.to_string());
    }

    restore(&backup, &scratch.join("alone"), &[]).unwrap();
    let (_alone, sql) = serve(&scratch.join("alone"));
    [&model, &sql].into_iter().for_each(|each| change(each, 4));
    assert_alike(&sql, &model);
}

#[test]
fn shares_of_different_backups_make_no_cluster() {
    let ((_server, sql), scratch) = (start(), Scratch::new("backup"));
    let backups = ["a", "b"].map(|name| back_up(&sql, &scratch, name));
    let misuse = |flags: &[&str]| restore(&backups[0], &scratch.join("data"), flags).unwrap_err();
    assert_mentions(misuse(&["--nodes", "2", "--node", "2"]), "counted from 0");
    assert_mentions(misuse(&["--nodes", "2"]), "needs --node");

    let mut cluster = Cluster::stopped(2, Server::options());
    (0..2).for_each(|node| restore_node(&backups[node], &cluster, node));
    let alone = Server::options().data_dir(&cluster[0].data_dir()).refusal();
    assert_mentions(alone.log, "spread over 2 nodes");
    cluster.launch();
    wait_until("a refusal", || cluster[0].log().contains("belongs to another cluster"));
}
