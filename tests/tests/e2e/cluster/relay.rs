//! Clients of a node other than 0.

use std::process::Command;

use freshet_tests::{Cluster, Postgres, Server, ServerOptions, Signal, Sql, wait_for, wait_until};
use tokio_postgres::error::DbError;

use super::fill;
use crate::network::raw::{CANCEL_REQUEST, Raw, SSL_REQUEST, packet, query, startup};
use crate::network::tls::Certificate;
use crate::support::assert_mentions;

#[track_caller]
fn refusal(server: &Server) -> DbError {
    wait_for("a client to be refused", || {
        Sql::connect(&server.config()).err()?.as_db_error().cloned()
    })
}

#[test]
fn tls_copy_and_cancel_requests_pass_through_any_node() {
    let certificate = Certificate::new();
    let mut cluster = Cluster::start_with(3, certificate.server().arg("--require-tls"));
    let mut raw = certificate.connect(&cluster[1]);
    raw.log_in(&startup("root"));
    raw.query("CREATE TABLE t (a text)");
    raw.send(&query("COPY t FROM STDIN")).until("G");
    certificate.connect(&cluster[2]).send(&packet(CANCEL_REQUEST, &raw.key)).rest();
    assert_eq!(raw.until("Z").error('C'), "57014");
    let data = "some text\n".repeat(20_000);
    let replies = raw.copy_in("COPY t FROM STDIN", data.as_bytes(), 50_000);
    assert_eq!(replies.bodies(b'C'), [b"COPY 20000\0"]);
    assert_eq!(raw.query("COPY t TO STDOUT").bodies(b'd').concat(), data.as_bytes());
    assert_mentions(refusal(&cluster[2]).message(), "requires TLS");

    assert!(cluster[0].terminate().success());
    assert_eq!(raw.rest().error('C'), "57P01");
    let replies = certificate.connect(&cluster[1]).send(&startup("root")).rest();
    assert_eq!((replies.error('S'), replies.error('C')), ("FATAL".into(), "08001".into()));
    assert_mentions(replies.error('M'), format!("node 0 at {}", cluster.address(0)));
}

#[test]
fn a_client_is_told_that_its_node_stops_or_has_lost_node_0() {
    let certificate = Certificate::new();
    let mut cluster = Cluster::start_with(3, certificate.server());
    let silent = Raw::connect(cluster[1].port());
    let [idle, mut waiting, mut reading, mut orphan] = [1, 1, 1, 2].map(|node| {
        let mut raw = certificate.connect(&cluster[node]);
        raw.log_in(&startup("root"));
        raw
    });
    waiting.query("CREATE TABLE t (a int)");
    waiting.send(&query("COPY (SUBSCRIBE TO t) TO STDOUT")).until("H");
    reading.send(&query("SELECT repeat('x', 50000) FROM generate_series(1, 1000000000)"));
    reading.until("D");
    std::thread::scope(|scope| {
        let clients = [silent, idle, waiting, reading];
        let endings = clients.map(|mut raw| scope.spawn(move || raw.rest()));
        assert!(cluster[1].terminate().success());
        for replies in endings.map(|thread| thread.join().unwrap()) {
            assert_eq!(replies.kinds().trim_start_matches(['D', 'd']), "E");
            assert_eq!((replies.error('S'), replies.error('C')), ("FATAL".into(), "57P01".into()));
        }
    });

    cluster[0].kill();
    let replies = orphan.rest();
    assert_eq!((replies.error('S'), replies.error('C')), ("FATAL".into(), "08006".into()));
    assert_mentions(replies.error('M'), format!("node 0 at {}", cluster.address(0)));
}

#[test]
fn a_login_is_bound_to_the_certificate_of_the_node_that_the_client_reaches() {
    let Some(postgres) = Postgres::shared() else { return };
    let certificates = [Certificate::new(), Certificate::new()];
    let mut cluster = Cluster::stopped(2, Server::options());
    (0..2)
        .for_each(|node| cluster[node].launch_with(certificates[node].server().password("sesame")));
    cluster.wait_until_formed();
    fill(&cluster.client());
    let target = format!(
        "host=127.0.0.1 port={} user=root dbname=dev password=sesame sslrootcert={} \
         sslmode=verify-full channel_binding=require",
        cluster[1].port(),
        certificates[1].path("cert.pem")
    );
    let mut psql = Command::new(postgres.psql());
    psql.env_clear().args([&target, "-XAt", "-c", "SELECT total FROM totals WHERE grp = 4"]);
    let output = psql.args(["-c", "SELECT repeat('ab', 200000)"]).output().unwrap();
    let output = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output == format!("8\n{}\n", "ab".repeat(200000)), "{output:.300}");

    cluster[1].launch_with(Server::options().password("sesame"));
    cluster.wait_until_formed();
    assert_eq!(refusal(&cluster[1]).message(), "node 1 has no certificate, and node 0 has");
}

#[test]
fn the_password_and_the_limit_are_those_of_the_whole_cluster() {
    let options = Server::options().password("sesame").flag("--max-connections", 2);
    let mut cluster = Cluster::start_with(3, options);
    let wrong = Sql::connect(cluster[1].config().password("guess")).err().expect("a refusal");
    assert_eq!(wrong.code().unwrap().code(), "28P01");

    let (_first, _second) = (cluster[0].client(), cluster[1].client());
    assert_eq!(refusal(&cluster[2]).code().code(), "53300");
    cluster[1].kill();
    wait_until("the dead node's seat", || Sql::connect(&cluster[2].config()).is_ok());
}

#[test]
fn a_client_that_has_stopped_sending_or_has_sent_too_much_still_gets_its_answer() {
    let cluster = Cluster::start_with(2, Server::options().flag("--max-message-size", "1MiB"));
    let sql = cluster[1].client();
    let replies = Raw::beside(&sql).send(&query("SELECT repeat('x', 5000000)")).finish().rest();
    assert_eq!(replies.kinds(), "TDCZ");
    let replies = Raw::beside(&sql).send(b"Q\0\x10\0\x01 and more").rest();
    assert_eq!(replies.error('C'), "54000");
}

#[test]
fn a_waiting_subscriber_that_goes_away_ends_its_session() {
    let cluster = Cluster::start(2);
    let (sql, mut raw) = (cluster.client(), Raw::beside(&cluster[1].client()));
    raw.query("CREATE TABLE t (a int); SELECT pg_advisory_lock(1)");
    raw.send(&query("COPY (SUBSCRIBE TO t) TO STDOUT")).until("H");
    assert_eq!(sql.value("SELECT pg_try_advisory_lock(1)"), "f");
    drop(raw);
    wait_until("the session to end", || sql.value("SELECT pg_try_advisory_lock(1)") == "t");
}

#[test]
fn a_follower_opens_no_way_into_a_laxer_node_0() {
    let (certificate, mut cluster) = (Certificate::new(), Cluster::start(2));
    let mut restart = |options: ServerOptions| {
        cluster[1].launch_with(options);
        cluster.wait_until_formed();
        assert_eq!(cluster[1].http_get("/readyz").0, 503);
        refusal(&cluster[1]).message().to_owned()
    };
    assert_eq!(
        restart(Server::options().password("sesame")),
        "node 1 has a password, and node 0 has none"
    );
    assert_eq!(
        restart(certificate.server().arg("--require-tls")),
        "node 1 requires TLS, and node 0 does not"
    );
}

#[test]
fn connections_end_when_node_0_hangs_but_not_when_they_are_slow() {
    let (mut hanging, sound) = (Cluster::start(2), Cluster::start(2));
    let (idle, mut stalled) = (sound[1].client(), Raw::beside(&sound[1].client()));
    // This is more than all the buffers on the way hold, and is not read for now.
    stalled.send(&query("SELECT repeat('x', 1000000) FROM generate_series(1, 40)"));

    let mut raw = Raw::beside(&hanging[1].client());
    hanging[0].signal(Signal::Stop);
    let replies = raw.send(&query("SELECT 1")).rest();
    assert_eq!((replies.kinds(), replies.error('C')), ("E".into(), "08006".into()));
    assert_mentions(replies.error('D'), "no answer for 6 seconds");
    let mut late = Raw::connect(hanging[1].port());
    assert_eq!(late.send(&packet(SSL_REQUEST, &[])).read(1).unwrap(), b"N");
    assert_mentions(late.send(&startup("root")).rest().error('M'), "node 0");

    assert_eq!(idle.value("SELECT 1"), "1");
    assert_eq!(stalled.until("Z").bodies(b'D').len(), 40);
}
