//! A CREATE SOURCE that cannot work says which stage failed and what to change, and leaves nothing.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use freshet_tests::{Kafka, Listener, Obstacle, Port, Process, Scratch, Server, Sql, wait_until};

use crate::kafka_source::login;
use crate::support::{NOTHING, assert_hidden, assert_mentions, start};

fn create(address: &str, topic: &str, protocol: &str, options: &str) -> String {
    format!(
        "CREATE SOURCE s (id int) WITH (connector = 'kafka', topic = '{topic}',
         properties.bootstrap.server = '{address}', properties.security.protocol = '{protocol}',
         {options}) FORMAT PLAIN ENCODE JSON"
    )
}

/// Each statement must fail with the SQLSTATE, and with these parts in its message and its hint.
#[track_caller]
fn assert_diagnosed(server: &Server, sql: &Sql, cases: &[(String, &str, &str, &str)]) {
    for (statement, state, message, hint) in cases {
        let error = sql.error(statement);
        assert!(
            error.code().code() == *state
                && error.message().contains(message)
                && error.hint().is_some_and(|given| given.contains(hint)),
            "expected {state}, {message:?} and {hint:?}, but got {error:?}\nfrom: {statement}"
        );
        assert!(!format!("{error:?}").contains(Kafka::PASSWORD), "{error:?}");
    }
    assert_eq!(sql.lines("SHOW SOURCES"), NOTHING);
    assert_hidden(Kafka::PASSWORD, server, &[]);
}

#[test]
fn an_address_without_a_broker_is_told_apart_by_what_is_there() {
    let [closed, also_closed] = [(); 2].map(|()| Port::reserve());
    let [never_accepts, web_server] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [silent, web] = [&never_accepts, &web_server].map(|server| server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in web_server.incoming().flatten() {
            let _ = stream.read(&mut [0; 1024]);
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
        }
    });
    let (server, sql) = start();
    let at = |address: &dyn ToString| {
        create(&address.to_string(), "t", "PLAINTEXT", "properties.sync.call.timeout = '500ms'")
    };
    let cases = [
        (at(&"kafka.invalid.:9092"), "08001", "look up host name \"kafka.invalid.\"", "spelling"),
        (at(&closed), "08001", &*format!("{closed}: connection refused"), "container"),
        (at(&silent), "08001", "accepted the connection but did not answer", "port"),
        (at(&web), "08001", "does not speak Kafka's protocol", "port"),
        (at(&"kafka.invalid.:port"), "22023", "properties.bootstrap.server", "host:port"),
    ];
    assert_diagnosed(&server, &sql, &cases);
    let error = sql.error(&at(&format!("{closed},{also_closed}")));
    assert_mentions(error.detail().unwrap(), format!("{also_closed}: connection refused"));
}

/// Linux drops the packets of new connections to a listener whose queue is full, as a firewall would.
#[cfg(target_os = "linux")]
#[test]
fn a_connection_that_gets_no_answer_times_out() {
    use std::time::Duration;

    let (server, sql) = start();
    let never_accepts = sql.block_on(async {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket.listen(1).unwrap().into_std().unwrap()
    });
    let address = never_accepts.local_addr().unwrap();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_millis(500)).ok();
    let _queued = Vec::from_iter(std::iter::from_fn(connect));
    let statement =
        create(&address.to_string(), "t", "PLAINTEXT", "properties.sync.call.timeout = '500ms'");
    assert_diagnosed(&server, &sql, &[(statement, "08001", "connection timed out", "firewalls")]);
}

#[test]
fn each_wrong_security_setting_has_its_own_error() {
    use Listener::{Plaintext, SaslPlaintext, SaslSsl, Ssl};
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("security", 1);
    let to = |listener, protocol, options: &str| {
        create(&kafka.address(listener), &topic, protocol, options)
    };
    let past = |obstacle, protocol, options: &str| {
        create(&kafka.address_with(obstacle), &topic, protocol, options)
    };
    let trust = format!("properties.ssl.ca.location = '{}'", kafka.ca_certificate().display());
    let plain = login("PLAIN", Kafka::PASSWORD);
    let mistyped = login("SCRAM-SHA-256", &format!("{}x", Kafka::PASSWORD));
    let cases = [
        (to(Ssl, "PLAINTEXT", ""), "08001", "expects TLS", "'SSL'"),
        (to(SaslSsl, "SASL_PLAINTEXT", &plain), "08001", "expects TLS", "'SASL_SSL'"),
        (to(Plaintext, "SSL", &trust), "08001", "does not speak TLS", "'PLAINTEXT'"),
        (to(Ssl, "SSL", ""), "08001", "certificate is not trusted", "ssl.ca.location"),
        (past(Obstacle::MutualTls, "SSL", &trust), "08001", "", "certificate"),
        (to(SaslPlaintext, "PLAINTEXT", ""), "08001", "expects a login", "'SASL_PLAINTEXT'"),
        (to(SaslSsl, "SSL", &trust), "08001", "expects a login", "'SASL_SSL'"),
        (to(Plaintext, "SASL_PLAINTEXT", &plain), "28000", "takes no login", "'PLAINTEXT'"),
        (
            to(SaslPlaintext, "SASL_PLAINTEXT", &mistyped),
            "28000",
            "SCRAM-SHA-256 failed",
            "password",
        ),
        (
            past(Obstacle::ScramOnly, "SASL_PLAINTEXT", &plain),
            "28000",
            "does not offer SASL mechanism PLAIN",
            "SCRAM-SHA-512",
        ),
    ];
    let (server, sql) = start();
    assert_diagnosed(&server, &sql, &cases);
}

#[test]
fn a_broker_that_answers_may_still_not_give_the_topic() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.create_topic("restricted", 1);
    kafka.restrict(&topic);
    let (server, sql) = start();
    let user = login("PLAIN", Kafka::PASSWORD);
    let as_user = create(&kafka.address(Listener::SaslPlaintext), &topic, "SASL_PLAINTEXT", &user);
    wait_until("the restriction", || {
        sql.try_execute(&format!("{as_user}; DROP SOURCE s")).is_err()
    });
    let certificate = format!(
        "properties.ssl.ca.location = '{}', properties.ssl.certificate.location = '{}',
         properties.ssl.key.location = '{}'",
        kafka.ca_certificate().display(),
        kafka.client_certificate().display(),
        kafka.client_key().display()
    );
    let as_stranger = create(&kafka.address_with(Obstacle::MutualTls), &topic, "SSL", &certificate);
    let misspelt = create(&kafka.bootstrap(), &topic.replace("ict", "it"), "PLAINTEXT", "");
    let entrance = kafka.address_with(Obstacle::Misadvertised);
    let both_addresses = format!(
        "at {entrance}: broker 1, advertised as {}: connection refused",
        kafka.closed_address()
    );
    let cases = [
        (as_user, "42501", "permission denied to read topic", "Read"),
        (as_stranger, "42501", "permission denied to describe topic", "Read"),
        // The second time shows that the first did not create it.
        (misspelt.clone(), "42704", "does not exist", &topic),
        (misspelt, "42704", "does not exist", &topic),
        (
            create(&entrance, &topic, "PLAINTEXT", ""),
            "08001",
            &both_addresses,
            "advertised.listeners",
        ),
    ];
    assert_diagnosed(&server, &sql, &cases);
}

#[test]
fn a_certificate_from_a_trusted_authority_may_have_expired_or_name_another_host() {
    // The broker needs OpenSSL too, so this skips the test where that is missing.
    let Some(_) = Kafka::shared() else { return };
    let scratch = Scratch::new("certificates");
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.current_dir(scratch.path()).args(arguments.split_whitespace());
        command
    };
    let run = |arguments: &str| {
        let output = openssl(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    };
    let key = "-newkey rsa:2048 -nodes -keyout";
    run(&format!("req -x509 {key} ca.key -subj /CN=authority -days 2 -out ca.crt"));
    run(&format!("req {key} server.key -subj /CN=server -out server.csr"));
    let trust = format!("properties.ssl.ca.location = '{}'", scratch.join("ca.crt").display());
    let (server, sql) = start();
    for (days, name, message, hint) in [
        (0, "IP:127.0.0.1", "certificate has expired", "Renew"),
        (2, "DNS:other.example", "does not name host \"127.0.0.1\"", ": other.example."),
    ] {
        scratch.write("names", format!("subjectAltName = {name}"));
        run(&format!(
            "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -set_serial 1 -days {days}
             -extfile names -out server.crt"
        ));
        let issued = std::time::Instant::now();
        let port = Port::reserve();
        let serve = format!("s_server -www -accept {port} -cert server.crt -key server.key");
        let mut listener = Process::spawn(&mut openssl(&serve), &scratch.join("log"));
        // A certificate for no days holds during the second of its issue.
        listener.wait_until_ready("OpenSSL", || {
            issued.elapsed().as_secs() >= 1 && TcpStream::connect(port.to_string()).is_ok()
        });
        let statement = create(&port.to_string(), "t", "SSL", &trust);
        assert_diagnosed(&server, &sql, &[(statement, "08001", message, hint)]);
    }
}
