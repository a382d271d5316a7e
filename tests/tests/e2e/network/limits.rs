//! What one client, or a crowd, can take from the server.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use freshet_tests::{Port, Process, Scratch, Server, Sql, freshet_binary, wait_until};

use super::raw::{Raw, SSL_REQUEST, packet, query, startup};
use super::tls::Certificate;

#[test]
fn a_client_past_the_limit_is_refused_until_another_leaves() {
    let server = Server::options().flag("--max-connections", 2).start();
    let first = server.client();
    first.execute("CREATE TABLE t (a int)");
    let mut second = Raw::beside(&first);
    let error = Sql::connect(&server.config()).err().expect("a third client is refused");
    assert_eq!(error.code().unwrap().code(), "53300");

    second.send(&query("COPY t FROM STDIN")).until("G");
    second.cancel();
    assert_eq!(second.until("Z").error('C'), "57014", "a cancel request needs no seat");
    drop(second);
    wait_until("a free seat", || Sql::connect(&server.config()).is_ok());
}

#[test]
fn connections_that_never_log_in_keep_nobody_out() {
    let server = Server::options().flag("--login-timeout", 7200).start();
    let early = server.client();
    let mut idle: Vec<Raw> = (0..300).map(|_| Raw::connect(server.port())).collect();
    assert_eq!(server.client().value("SELECT 1"), "1");
    assert_eq!(idle[0].rest().kinds(), "", "the oldest is shown out");
    idle[299].log_in(&startup("root"));
    assert_eq!(early.value("SELECT 2"), "2");
}

#[test]
fn the_time_to_log_in_is_a_total_and_ends_with_the_login() {
    let certificate = Certificate::new();
    let server = certificate.server().env("FRESHET_LOGIN_TIMEOUT", 3).start();
    let sql = server.client();
    let mut silent = Raw::connect(server.port());
    let mut handshaking = Raw::connect(server.port());
    handshaking.send(&packet(SSL_REQUEST, &[])).read(1);

    let mut trickle = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    trickle.write_all(&10_000_u32.to_be_bytes()).unwrap();
    let mut sent = 0;
    wait_until("the trickle to be cut off", || {
        sent += 1;
        trickle.write_all(b"x").is_err()
    });
    assert!(sent < 9_000, "it ended only because the packet was complete");
    assert_eq!(silent.read(1), None);
    while handshaking.read(1).is_some() {}
    assert_eq!(sql.value("SELECT 1"), "1");
}

#[test]
fn a_long_message_is_refused_by_its_header() {
    let server = Server::options().flag("--max-message-size", "1MiB").start();
    let stranger = Raw::connect(server.port()).send(&10_001_u32.to_be_bytes()).rest();
    assert_eq!(stranger.error('C'), "08P01");

    let mut raw = Raw::beside(&server.client());
    assert_eq!(raw.query(&format!("SELECT length('{}')", "x".repeat(1_000_000))).kinds(), "TDCZ");
    let replies = raw.send(b"Q\0\x10\0\x01").rest();
    assert_eq!((replies.error('S'), replies.error('C')), ("FATAL".into(), "54000".into()));
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_client_is_probed() {
    let server = Server::options().flag("--tcp-keepalive", 30).start();
    let _sql = server.client();
    let _http = std::net::TcpStream::connect(("127.0.0.1", server.http_port())).unwrap();
    [server.port(), server.http_port()].into_iter().for_each(await_keepalive_timer);
}

/// The kernel lists each socket's timer, which is 2 for keepalive, in hundredths of a second.
#[cfg(target_os = "linux")]
fn await_keepalive_timer(port: u16) {
    let local = format!(":{port:04X}");
    wait_until("a keepalive timer of at most 30 seconds", || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).any(|fields| {
            let left = fields[5].strip_prefix("02:").map(|left| u64::from_str_radix(left, 16));
            fields[1].ends_with(&local) && matches!(left, Some(Ok(..=3000)))
        })
    });
}

#[test]
fn a_low_soft_limit_on_open_files_keeps_no_client_out() {
    const LIMIT: usize = 32;
    let (scratch, [port, http]) = (Scratch::new("files"), [Port::reserve(), Port::reserve()]);
    let script =
        format!("ulimit -Sn {LIMIT} && exec \"$0\" serve --listen {port} --http-listen {http}");
    let mut command = Command::new("sh");
    command.current_dir(scratch.path()).args(["-c", &script]).arg(freshet_binary());
    let mut server = Process::spawn(&mut command, &scratch.join("log"));
    let mut config = tokio_postgres::Config::new();
    config.host("127.0.0.1").port(port.number()).user("root").dbname("dev");
    server.wait_until_ready("the server", || Sql::connect(&config).is_ok());

    let mut clients = [(); LIMIT].map(|()| Raw::connect(port.number()));
    clients.iter_mut().for_each(|client| _ = client.log_in(&startup("root")));
    assert_eq!(clients[0].query("CREATE TABLE t (a int)").kinds(), "CZ");
}
