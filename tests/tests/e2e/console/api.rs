//! The console's API: whom it lets in, and how it runs statements.

use freshet_tests::{Cluster, Server, wait_until};
use rustls::{ClientConnection, StreamOwned};
use serde_json::{Value, json};

use super::{connect, exchange, log_in, query, request, send, try_login};
use crate::network::tls::Certificate;
use crate::support::{NOTHING, assert_mentions, repository, start};

#[test]
fn requests_from_other_sites_and_for_other_names_are_refused() {
    let server = Server::options().flag("--http-host", "DB.example.test,freshet").start();
    let (login, sql) = (log_in(&server, "root", None), server.client());
    sql.execute("CREATE TABLE t (n int)");
    let insert = json!({"database": "dev", "sql": "INSERT INTO t VALUES (1)"}).to_string();
    let write = |headers: &[&str]| {
        request(&server, "POST /api/query", &[headers, &[&login]].concat(), &insert).status
    };
    for headers in [
        &["Origin: http://other.test"][..],
        &["Origin: http://localhost:3000"],
        &["Origin: null"],
        &["Sec-Fetch-Site: cross-site"],
        &["Sec-Fetch-Site: same-site"],
        &["Host: other.test:5691", "Origin: http://other.test:5691"],
        &["Host: localhost.other.test"],
        &["Host: other.test@localhost"],
    ] {
        assert_eq!(write(headers), 403, "{headers:?}");
        for line in ["GET /", "GET /metrics", "POST /api/login"] {
            assert_eq!(request(&server, line, headers, "").status, 403, "{line} {headers:?}");
        }
        assert_eq!(request(&server, "GET /readyz", headers, "").body, "ok\n");
    }
    assert_eq!(sql.lines("SELECT * FROM t"), NOTHING);

    assert_eq!(write(&["Origin: http://localhost:5691", "Sec-Fetch-Site: same-origin"]), 200);
    assert_eq!(write(&["Host: db.example.test", "Origin: https://db.example.test"]), 200);
    assert_eq!(write(&["Host: freshet:5691"]), 200);
    assert_eq!(write(&["Host: [::1]:5691"]), 200);
    assert_eq!(sql.value("SELECT count(*) FROM t"), "4");

    let link = ["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"];
    assert_mentions(request(&server, "GET /", &link, "").head, "frame-ancestors 'none'");
    assert_eq!(request(&server, "GET /", &link, "").status, 200);
    assert_eq!(request(&server, "GET /metrics", &link, "").status, 403);
}

#[test]
fn a_login_has_its_users_privileges_until_it_ends() {
    let server = Server::options().password("root-4e2").start();
    let sql = server.client();
    sql.execute(
        "CREATE TABLE shown (n int); CREATE TABLE hidden (n int); CREATE USER nobody;
         CREATE USER reader PASSWORD 'reader-4e2'; GRANT SELECT ON shown TO reader",
    );
    for user in ["root", "reader", "nobody", "missing"] {
        assert_eq!(try_login(&server, user, None).status, 401);
        let message = format!("password authentication failed for user \"{user}\"");
        assert_eq!(try_login(&server, user, Some("wrong-4e2")).json()["error"]["message"], message);
    }
    let names = || json!({"sql": "SELECT name FROM freshet.objects"});
    assert_eq!(query(&server, "Authorization: Bearer made-up", names()).status, 401);

    let reader = log_in(&server, "reader", Some("reader-4e2"));
    assert_eq!(query(&server, &reader, names()).json()["results"][0]["rows"], json!([["shown"]]));
    let answer = query(&server, &reader, json!({"sql": "TABLE hidden"})).json();
    assert_eq!(answer["error"]["code"], "42501");
    sql.execute("CREATE DATABASE closed");
    let elsewhere = || query(&server, &reader, json!({"database": "closed", "sql": "SELECT 1"}));
    assert_eq!(elsewhere().status, 200);
    sql.execute("REVOKE CONNECT ON DATABASE closed FROM PUBLIC");
    assert_eq!(elsewhere().status, 401);
    sql.execute("ALTER USER reader PASSWORD 'another-4e2'");
    assert_eq!(query(&server, &reader, names()).status, 401);

    let root = log_in(&server, "root", Some("root-4e2"));
    assert_eq!(query(&server, &root, names()).status, 200);
    assert_eq!(request(&server, "POST /api/logout", &[&root], "").status, 204);
    assert_eq!(query(&server, &root, names()).status, 401);
    assert!(!server.log().contains("4e2"), "the log shows a password");
}

#[test]
fn giving_root_a_password_ends_the_logins_that_had_none() {
    let (server, sql) = start();
    let login = log_in(&server, "root", None);
    sql.execute("ALTER USER root PASSWORD 'secret'");
    assert_eq!(query(&server, &login, json!({"sql": "SELECT 1"})).status, 401);
    assert_eq!(server.http_get("/metrics").0, 401);
}

#[test]
fn statements_commit_one_by_one_and_answers_are_bounded() {
    let (server, sql) = start();
    let login = log_in(&server, "root", None);
    let run = |body: Value| query(&server, &login, body).json();

    let answer = run(json!({"sql": "CREATE TABLE t (n int); INSERT INTO t VALUES (1); SELECT é"}));
    assert_eq!(answer["results"][1]["tag"], "INSERT 0 1");
    assert_eq!(
        (&answer["error"]["code"], &answer["error"]["position"]),
        (&json!("42703"), &json!(58))
    );
    assert_eq!(run(json!({"sql": "BEGIN; DELETE FROM t"}))["error"]["code"], "25001");
    assert_eq!(run(json!({"sql": "DELETE FROM t", "watch": true}))["error"]["code"], "25006");
    assert_eq!(sql.lines("SELECT n FROM t"), ["1"]);

    let endless = "SELECT n, NULL::text AS nothing FROM generate_series(1, 10000000000) n";
    let table = &run(json!({"sql": endless, "limit": 2}))["results"][0];
    assert_eq!(table["columns"][1], json!({"name": "nothing", "type": "text"}));
    assert_eq!(
        (&table["rows"], &table["truncated"]),
        (&json!([["1", null], ["2", null]]), &json!(true))
    );

    let long = "SELECT 'a' || repeat('é', 40000) FROM generate_series(1, 200)";
    let table = &run(json!({"sql": long}))["results"][0];
    assert_eq!(table["rows"][0][0], format!("a{}…", "é".repeat(32767)));
    assert_eq!(table["truncated"], true);

    assert_eq!(run(json!({"sql": "SELECT 1;".repeat(1001)}))["error"]["code"], "54000");
    assert_eq!(query(&server, &login, json!({"sql": 1})).status, 400);
    assert_eq!(request(&server, "POST /api/login", &[], &" ".repeat(20_000)).status, 413);
}

#[test]
fn a_statement_is_cancelled_when_its_client_goes_away() {
    let server = Server::start();
    assert_cancelled_when_client_goes(&server, &log_in(&server, "root", None));
}

fn assert_cancelled_when_client_goes(server: &Server, login: &str) {
    let (sql, mut stream) = (server.client(), connect(server));
    let statements = "SELECT pg_advisory_lock(1); CREATE TABLE started (n int);
        SELECT count(*) FROM generate_series(1, 1000000000000); CREATE TABLE finished (n int)";
    send(
        &mut stream,
        "POST /api/query",
        &[login],
        &json!({"database": "dev", "sql": statements}).to_string(),
    );
    wait_until("the statements to start", || sql.try_execute("TABLE started").is_ok());
    drop(stream);
    wait_until("the session to end", || sql.value("SELECT pg_try_advisory_lock(1)") == "t");
    assert_eq!(sql.lines("SELECT name FROM freshet.objects"), ["started"]);
}

#[test]
fn a_follower_guards_its_own_names_and_leaves_logins_and_statements_to_node_0() {
    let cluster = Cluster::start_with(2, Server::options().password("secret"));
    let follower = &cluster[1];
    assert_eq!(try_login(follower, "root", Some("guess")).status, 401);
    let (login, body) = (log_in(follower, "root", Some("secret")), json!({"sql": "SELECT 7"}));
    assert_eq!(query(follower, "Authorization: Bearer guess", body.clone()).status, 401);
    for node in [0, 1] {
        let answer = query(&cluster[node], &login, body.clone()).json();
        assert_eq!(answer["results"][0]["rows"], json!([["7"]]));
    }
    for stranger in ["Host: rebound.test", "Origin: http://elsewhere.test"] {
        assert_eq!(request(follower, "POST /api/logout", &[&login, stranger], "").status, 403);
    }
    assert_cancelled_when_client_goes(follower, &login);
    assert_eq!(request(follower, "POST /api/logout", &[&login], "").status, 204);
    assert_eq!(query(follower, &login, body).status, 401);
}

#[test]
fn the_same_port_speaks_https_and_may_require_it() {
    let certificate = Certificate::new();
    let server = certificate.server().arg("--require-tls").start();
    let encrypted = |line, headers: &[&str]| {
        let (config, name) =
            (certificate.client(Some("http/1.1")), "localhost".try_into().unwrap());
        let stream =
            StreamOwned::new(ClientConnection::new(config, name).unwrap(), connect(&server));
        exchange(stream, line, headers, "").status
    };
    assert_eq!(encrypted("GET /", &[]), 200);
    assert_eq!(encrypted("GET /metrics", &["Origin: https://localhost:5691"]), 200);
    assert_eq!(encrypted("GET /metrics", &["Origin: http://localhost:5691"]), 403);
    for line in ["GET /", "GET /metrics", "POST /api/login"] {
        assert_mentions(request(&server, line, &[], "").body, "requires TLS");
    }
    assert_eq!(server.http_get("/readyz").0, 200);
}

#[test]
fn every_file_of_the_console_is_in_the_binary() {
    let server = Server::start();
    for folder in ["", "style/", "vendor/"] {
        for entry in std::fs::read_dir(repository().join("server/console").join(folder)).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_name().unwrap().to_str().unwrap();
            if path.is_file() && !name.ends_with(".d.ts") {
                let address = format!("/{folder}{}", name.replace("index.html", ""));
                assert_eq!(server.http_get(&address).0, 200, "{address}");
            }
        }
    }
}
