//! Who needs a password, what a stranger can learn, and the versions of the protocol.

use freshet_tests::{Server, Sql};

use super::raw::{CANCEL_REQUEST, Raw, VERSION_3_0, message, packet, query, sasl_initial, startup};
use crate::support::start;

const USERS: &str = "CREATE USER ann PASSWORD 'hers'; CREATE USER bo";

/// The SQLSTATE with which a login is refused, or "ok".
fn log_in(server: &Server, user: &str, password: &str) -> String {
    match Sql::connect(server.config().user(user).password(password)) {
        Ok(_) => "ok".to_owned(),
        Err(error) => error.code().expect("the server gives a reason").code().to_owned(),
    }
}

/// The salt and the rounds that a stranger is told for a user.
fn challenge(server: &Server, user: &str) -> String {
    let mut raw = Raw::connect(server.port());
    raw.send(&startup(user)).until("R");
    let replies = raw.send(&sasl_initial("SCRAM-SHA-256", "n,,n=,r=abc")).until("R");
    String::from_utf8_lossy(replies.bodies(b'R')[0]).split_once(",s=").unwrap().1.to_owned()
}

#[test]
fn with_a_server_password_everyone_needs_their_own() {
    let server = Server::options().password("sesame").start();
    server.client().execute(&format!("{USERS}; ALTER USER root PASSWORD 'stored'"));
    for (user, password, outcome) in [
        ("root", "sesame", "ok"),
        ("root", "stored", "28P01"),
        ("ann", "hers", "ok"),
        ("ann", "sesame", "28P01"),
        ("bo", "sesame", "28P01"),
        ("bo", "", "28P01"),
        ("nobody", "sesame", "28P01"),
    ] {
        assert_eq!(log_in(&server, user, password), outcome, "{user} with {password}");
    }
}

#[test]
fn without_one_only_those_who_have_a_password_need_it() {
    let (server, sql) = start();
    sql.execute(USERS);
    let outcomes = || ["root", "ann", "bo", "nobody"].map(|user| log_in(&server, user, "guess"));
    assert_eq!(outcomes(), ["ok", "28P01", "ok", "28000"]);
    assert_eq!(log_in(&server, "ann", "hers"), "ok");
    sql.execute("ALTER USER root PASSWORD 'stored'");
    assert_eq!(outcomes(), ["28P01", "28P01", "ok", "28P01"]);
    assert_eq!(log_in(&server, "root", "stored"), "ok");
}

#[test]
fn a_missing_user_has_a_salt_like_any_other_even_after_a_restart() {
    let mut server = Server::options().password("sesame").start();
    server.client().execute(USERS);
    let challenges = |server: &Server| ["ann", "bo", "cy"].map(|user| challenge(server, user));
    let [real, unset, missing] = challenges(&server);
    assert_ne!(unset, missing);
    let shape =
        |text: &str| text.split_once(',').map(|(salt, rounds)| (salt.len(), rounds.to_owned()));
    assert_eq!(shape(&real), shape(&missing));
    server.restart();
    assert_eq!(challenges(&server), [real, unset, missing]);
}

#[test]
fn versions_are_negotiated_and_3_2_has_a_long_cancel_key() {
    let (server, sql) = start();
    sql.execute("CREATE TABLE t (a int)");
    for (minor, extension, offer, key_bytes) in [
        (0, "", None, 4),
        (2, "", None, 32),
        (9999, "", Some(&b"\0\x03\0\x02\0\0\0\0"[..]), 32),
        (0, "_pq_.new\0on\0", Some(b"\0\x03\0\0\0\0\0\x01_pq_.new\0"), 4),
    ] {
        let parameters = format!("user\0root\0database\0dev\0{extension}\0");
        let mut raw = Raw::connect(server.port());
        let replies = raw.log_in(&packet(VERSION_3_0 + minor, parameters.as_bytes()));
        assert_eq!(replies.bodies(b'v').first().copied(), offer);
        assert_eq!(raw.key.len(), 4 + key_bytes);

        raw.send(&query("COPY t FROM STDIN")).until("G");
        let mut wrong = raw.key.clone();
        *wrong.last_mut().unwrap() ^= 1;
        Raw::connect(server.port()).send(&packet(CANCEL_REQUEST, &wrong)).rest();
        assert_eq!(raw.send(&message(b'c', "")).until("Z").kinds(), "CZ");
        raw.send(&query("COPY t FROM STDIN")).until("G");
        raw.cancel();
        assert_eq!(raw.until("Z").error('C'), "57014");
    }
    let old = Raw::connect(server.port()).send(&packet(2 << 16, b"dev\0")).rest();
    assert_eq!(old.error('C'), "0A000");
}

#[test]
fn a_function_call_or_a_query_with_a_nul_is_refused_and_the_connection_goes_on() {
    let (_server, sql) = start();
    let mut raw = Raw::beside(&sql);
    let replies = raw.send(&message(b'F', [0, 0, 3, 189, 0, 0, 0, 0, 0, 0])).until("Z");
    assert_eq!((replies.kinds(), replies.error('C')), ("EZ".into(), "0A000".into()));
    assert_eq!(raw.query("SELECT 1\0 WHERE false").kinds(), "EZ");
    assert_eq!(raw.query("SELECT 1").kinds(), "TDCZ");
}
