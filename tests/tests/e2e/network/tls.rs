//! TLS: with psql, which has OpenSSL, and by hand.

use std::process::Command;
use std::sync::Arc;

use freshet_tests::{Postgres, Scratch, Server, ServerOptions};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::raw::{CANCEL_REQUEST, Raw, SSL_REQUEST, packet, query, sasl_initial, startup};
use crate::support::{assert_mentions, start};

const CONFIGURATION: &str = "\
[req]
distinguished_name = name
[name]
[server]
basicConstraints = CA:false
subjectAltName = DNS:localhost, IP:127.0.0.1
";

/// A self-signed certificate for this machine, and its key.
pub struct Certificate(Scratch);

impl Certificate {
    pub fn new() -> Certificate {
        let scratch = Scratch::new("certificate");
        scratch.write("openssl.cnf", CONFIGURATION);
        let arguments = "req -config openssl.cnf -x509 -extensions server -days 7 -sha256 -nodes \
                         -newkey rsa:2048 -subj /CN=localhost -keyout key.pem -out cert.pem";
        let mut openssl = Command::new("openssl");
        let output =
            openssl.current_dir(scratch.path()).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        Certificate(scratch)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    pub fn server(&self) -> ServerOptions {
        let options = Server::options().flag("--tls-cert", self.path("cert.pem"));
        options.flag("--tls-key", self.path("key.pem"))
    }

    /// A client that trusts it, and names this protocol in its handshake.
    pub fn client(&self, protocol: Option<&str>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.path("cert.pem")).unwrap()).unwrap();
        #[allow(deprecated, reason = "the server's own provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols.extend(protocol.map(Vec::from));
        Arc::new(config)
    }

    /// A connection that has asked for TLS and been granted it.
    pub fn connect(&self, server: &Server) -> Raw {
        let mut raw = Raw::connect(server.port());
        assert_eq!(raw.send(&packet(SSL_REQUEST, &[])).read(1).unwrap(), b"S");
        raw.encrypt(self.client(None));
        raw
    }
}

#[test]
fn psql_verifies_the_server_and_binds_its_login_to_the_certificate() {
    let Some(postgres) = Postgres::shared() else { return };
    let certificate = Certificate::new();
    let server = Server::options()
        .password("sesame")
        .env("FRESHET_TLS_CERT", certificate.path("cert.pem"))
        .env("FRESHET_TLS_KEY", certificate.path("key.pem"))
        .env("FRESHET_REQUIRE_TLS", "true")
        .start();
    let psql = |settings: &str| {
        let (port, trusted) = (server.port(), certificate.path("cert.pem"));
        let target = format!(
            "host=127.0.0.1 port={port} user=root dbname=dev password=sesame \
             sslrootcert={trusted} sslmode=verify-full {settings}"
        );
        let mut psql = Command::new(postgres.psql());
        let output = psql.env_clear().args([&target, "-XAtc", "SELECT repeat('ab', 200000)"]);
        let output = output.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for settings in [
        "channel_binding=require",
        "channel_binding=disable",
        "channel_binding=require ssl_max_protocol_version=TLSv1.2",
        "channel_binding=require sslnegotiation=direct",
        "max_protocol_version=3.2 min_protocol_version=3.2",
    ] {
        let output = psql(settings);
        assert!(output.trim() == "ab".repeat(200000), "{settings}: {output:.300}");
    }
    assert_mentions(psql("password=wrong"), "password authentication failed");
    assert_mentions(psql("sslmode=disable"), "this server requires TLS");
}

#[test]
fn without_a_certificate_tls_is_declined_and_the_client_may_go_on() {
    let (server, _) = start();
    let mut raw = Raw::connect(server.port());
    assert_eq!(raw.send(&packet(SSL_REQUEST, &[])).read(1).unwrap(), b"N");
    raw.log_in(&startup("root"));
    let mut direct = Raw::connect(server.port());
    assert_eq!(direct.send(&[0x16, 3, 1, 0, 0]).rest().kinds(), "");
}

#[test]
fn nothing_sent_before_the_handshake_is_taken_for_the_clients() {
    let certificate = Certificate::new();
    let server = certificate.server().start();
    let smuggled = [packet(SSL_REQUEST, &[]), startup("root"), query("CREATE TABLE t (a int)")];
    let replies = Raw::connect(server.port()).send(&smuggled.concat()).rest();
    assert_eq!(replies.kinds(), "E");
    assert_mentions(replies.error('M'), "unencrypted data");

    let mut late = Raw::connect(server.port());
    late.send(&smuggled[0]).read(1);
    late.send(&smuggled[1..].concat());
    while late.read(1).is_some() {}
    assert_eq!(server.client().error("SELECT * FROM t").code().code(), "42P01");
}

#[test]
fn direct_tls_must_name_the_protocol() {
    let certificate = Certificate::new();
    let server = certificate.server().start();
    let answer = |protocol| {
        let mut raw = Raw::connect(server.port());
        raw.encrypt(certificate.client(protocol)).send(&startup("root")).until("Z").kinds()
    };
    assert!(answer(Some("postgresql")).ends_with('Z'));
    assert_eq!(answer(None), "E");
    assert_eq!(answer(Some("h2")), "");
}

#[test]
fn a_cancel_request_works_over_tls_and_a_copy_survives_its_waits() {
    let certificate = Certificate::new();
    let server = certificate.server().arg("--require-tls").start();
    let mut raw = certificate.connect(&server);
    raw.log_in(&startup("root"));
    raw.query("CREATE TABLE t (a text)");
    raw.send(&query("COPY t FROM STDIN")).until("G");
    certificate.connect(&server).send(&packet(CANCEL_REQUEST, &raw.key)).rest();
    assert_eq!(raw.until("Z").error('C'), "57014");
    let data = "some text\n".repeat(20_000);
    let replies = raw.copy_in("COPY t FROM STDIN", data.as_bytes(), 50_000);
    assert_eq!(replies.bodies(b'C'), [b"COPY 20000\0"]);
}

#[test]
fn channel_binding_cannot_be_stripped() {
    let certificate = Certificate::new();
    let server = certificate.server().password("sesame").start();
    for (method, flag, state) in [
        // The client could bind, but was led to believe that the server cannot.
        ("SCRAM-SHA-256", "y", "28000"),
        ("SCRAM-SHA-256-PLUS", "n", "08P01"),
        ("SCRAM-SHA-256", "p=tls-server-end-point", "08P01"),
    ] {
        let mut raw = certificate.connect(&server);
        raw.send(&startup("root")).until("R");
        let replies = raw.send(&sasl_initial(method, &format!("{flag},,n=,r=abc"))).until("R");
        assert_eq!(replies.error('C'), state, "{method} {flag}");
    }
}

#[test]
fn a_wrong_certificate_or_key_is_named_at_start() {
    let (ours, other) = (Certificate::new(), Certificate::new());
    let (certificate, key) = (ours.path("cert.pem"), ours.path("key.pem"));
    for (certificate, key, complaint) in [
        (&ours.path("none.pem"), &key, "--tls-cert: could not read"),
        (&key, &key, "holds no valid certificate"),
        (&certificate, &certificate, "holds no private key"),
        (&certificate, &other.path("key.pem"), "is not the key of"),
    ] {
        let options = Server::options().flag("--tls-cert", certificate).flag("--tls-key", key);
        assert_mentions(options.refusal().log, complaint);
    }
    assert_mentions(Server::options().arg("--require-tls").refusal().log, "needs --tls-cert");
    assert_mentions(Server::options().flag("--tls-cert", key).refusal().log, "needs --tls-key");
}
