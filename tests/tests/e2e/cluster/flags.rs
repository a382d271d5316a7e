//! Starting the nodes: their flags, `--init`, the log, and what they report.

use freshet_tests::{CLUSTER_SECRET, Cluster, Port, Scratch, Server, Sql, wait_until};

use super::wait_for_status;
use crate::support::assert_mentions;

#[test]
fn wrong_flags_are_refused_before_the_data_directory_is_made() {
    let (scratch, ports) = (Scratch::new("flags"), [Port::reserve(), Port::reserve()]);
    let [one, other] = ports.each_ref().map(Port::to_string);
    let refusal = |flags: &str, secret: Option<&str>| {
        let flags = flags.replace("ONE", &one).replace("OTHER", &other);
        let options = Server::options().data_dir(&scratch.join("data"));
        let options = flags.split(' ').fold(options, |options, word| options.arg(word));
        secret
            .into_iter()
            .fold(options, |it, secret| it.env("FRESHET_CLUSTER_SECRET", secret))
            .refusal()
            .log
    };
    for (flags, complaint) in [
        ("--node 1", "--node needs --cluster"),
        ("--nodes 1", "--nodes needs --cluster"),
        ("--cluster ONE,OTHER", "--cluster needs --node"),
        ("--cluster ONE,OTHER --node 2", "whose nodes are 0 to 1"),
        ("--cluster ONE,OTHER --node 0 --nodes 3", "--nodes 3 is not from 1 to 2"),
        ("--cluster ONE,OTHER --node 0 --nodes 0", "--nodes 0 is not from 1 to 2"),
        ("--cluster ONE,ONE --node 0", "twice"),
        ("--cluster ONE,localhost --node 0", "expected a host and a port"),
        ("--cluster ONE,localhost:0 --node 0", "expected a host and a port"),
    ] {
        assert_mentions(refusal(flags, Some(CLUSTER_SECRET)), complaint);
    }
    let sound = "--cluster ONE,OTHER --node 0";
    assert_mentions(refusal(sound, None), "--cluster needs FRESHET_CLUSTER_SECRET");
    let log = refusal(sound, Some("sesame"));
    assert!(log.contains("shorter than 16 bytes") && !log.contains("sesame"), "{log}");
    assert!(!scratch.join("data").exists());
}

#[test]
fn the_script_runs_once_when_all_have_come_and_then_each_is_ready() {
    let scratch = Scratch::new("init");
    let script = scratch.write("init.sql", "CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let mut cluster = Cluster::stopped(3, Server::options().flag("--init", script.display()));
    cluster[0].launch();
    cluster[1].launch();
    wait_until("node 1 to hear from node 0", || {
        let refusal = Sql::connect(&cluster[1].config()).err().expect("a client is in");
        refusal.as_db_error().is_some_and(|error| error.message() == "node 0 is starting")
    });
    assert!((0..2).all(|node| !cluster[node].log().contains(" ready ")));

    cluster.launch();
    cluster.wait_until_formed();
    assert_eq!(cluster[2].client().lines("SELECT n FROM t"), ["1"]);
    for node in 0..3 {
        let ready = format!(" ready sql=127.0.0.1:{}", cluster[node].port());
        wait_until(&ready, || cluster[node].log().contains(&ready));
    }
    for node in [1, 0, 2] {
        assert!(cluster[node].terminate().success());
        assert!(!cluster[node].log().contains(CLUSTER_SECRET));
    }
}

#[test]
fn the_table_the_metrics_and_the_probes_tell_of_a_missing_node() {
    let mut cluster = Cluster::start_with(3, Server::options().flag("--workers", 2));
    let sql = cluster[1].client();
    super::fill(&sql);
    let nodes = "SELECT node, address, status, workers FROM freshet.nodes ORDER BY 1";
    let expected = [0, 1, 2].map(|node| format!("{node}|{}|running|2", cluster.address(node)));
    assert_eq!(sql.lines(nodes), expected);
    let reporting = "SELECT count(*) FROM freshet.nodes WHERE buckets > 0 AND epoch > 0
        AND memory_bytes > 0 AND disk_bytes > 0 AND sent_bytes > 0 AND last_seen > now() - INTERVAL '1 minute'";
    wait_until("every node's figures", || sql.value(reporting) == "3");
    assert_eq!(sql.lines("SELECT node FROM freshet.nodes WHERE coordinated_epochs > 0"), ["0"]);
    assert_mentions(cluster[1].http_get("/metrics").1, "\nfreshet_writable 1\n");

    cluster[2].kill();
    wait_for_status(&cluster, 2, "unreachable");
    let labels = format!(r#"node="2",address="{}",status="unreachable""#, cluster.address(2));
    assert_mentions(
        cluster[0].http_get("/metrics").1,
        format!("freshet_node_status{{{labels}}} 1"),
    );
    for node in [0, 1] {
        wait_until(
            "/healthz to name node 2",
            || matches!(cluster[node].http_get("/healthz"), (503, cause) if cause.contains("node 2")),
        );
        assert_eq!(cluster[node].http_get("/readyz").0, 200);
    }

    cluster[0].kill();
    let (status, metrics) = cluster[1].http_get("/metrics");
    assert_eq!(status, 200);
    assert_mentions(&metrics, "\nfreshet_writable 0\n");
    assert_mentions(&metrics, "\nfreshet_memory_resident_bytes ");
    let cause = format!("could not reach node 0 at {}\n", cluster.address(0));
    assert_eq!(cluster[1].http_get("/readyz"), (503, cause));
}

#[test]
fn a_server_that_runs_alone_is_one_node() {
    let server = Server::options().nodes(1).start();
    let nodes = server.client().lines("SELECT node, address, status FROM freshet.nodes");
    assert_eq!(nodes, ["0|NULL|running"]);
}
