//! The disk of a node other than the first fills up, or hangs.

use freshet_tests::{Cluster, Disk, Server, wait_until};

use super::{GROUPS, assert_sound, fill, wait_for_status};
use crate::support::{assert_mentions, refused};

/// Two nodes, of which the second is on `disk`.
fn start_on(disk: &Disk) -> Cluster {
    let mut cluster = Cluster::stopped(2, Server::options());
    cluster[1].launch_with(disk.mount(Server::options()));
    cluster.launch();
    cluster.wait_until_formed();
    cluster
}

#[test]
fn a_node_whose_disk_hangs_is_named_and_the_write_goes_through_in_the_end() {
    let Some(disk) = Disk::new() else { return };
    let cluster = start_on(&disk);
    let sql = cluster.client();
    fill(&sql);
    std::thread::scope(|scope| {
        let _hang = disk.hang();
        scope.spawn(|| sql.execute("CREATE TABLE waited AS SELECT 7"));
        assert_mentions(wait_for_status(&cluster, 1, "stalled"), "the disk of node 1");
    });
    assert_eq!(sql.value("TABLE waited"), "7");
    wait_for_status(&cluster, 1, "running");
    assert_sound(&sql);
}

#[test]
fn a_full_disk_on_a_follower_refuses_writes_and_lets_a_drop_through() {
    const WRITE: &str = "INSERT INTO notes SELECT repeat('x', 500) FROM generate_series(1, 40)";
    let Some(disk) = Disk::new() else { return };
    let mut cluster = start_on(&disk);
    let sql = cluster.client();
    fill(&sql);
    sql.execute("CREATE TABLE notes (body text); CREATE MATERIALIZED VIEW copy AS TABLE notes");

    // This leaves too little of the reserve for any commit that does not lead to a drop.
    disk.keep_full(&cluster[1].data_dir().join("reserve"), 1 << 20);
    // A commit that is first to meet the full disk has no hint.
    wait_until("node 0 to know", || sql.try_execute(WRITE).is_err_and(|it| it.hint().is_some()));
    assert_mentions(refused(&sql, "DELETE FROM items", "53100").message(), "node 1");
    assert_eq!(cluster.statuses(), ["running"; 2]);
    assert_eq!(cluster[0].http_get("/healthz").0, 503);
    assert_eq!(sql.value("SELECT count(*) FROM totals"), GROUPS.to_string());
    sql.execute("DROP MATERIALIZED VIEW copy");

    disk.heal();
    cluster.wait_until_formed();
    assert_sound(&sql);
}
