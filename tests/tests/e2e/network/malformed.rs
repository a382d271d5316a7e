//! Seeded damage to valid conversations, at every stage of the protocol.
//!
//! The server must answer or close, never panic, and go on serving a client that was there before.
//! `FRESHET_MALFORMED_SEED` and `FRESHET_MALFORMED_ROUNDS` make other and longer runs.

use freshet_tests::{Server, Sql};
use rand::prelude::*;
use rustls::ClientConnection;

use super::raw::{self, Raw, Replies, extended, message, packet, query, sasl_initial, startup};
use super::tls::Certificate;
use crate::copy::SAMPLES;
use crate::support::start;

/// Lengths and counts at which a decoder is likely to slip.
const EDGES: [i32; 10] = [0, 1, 3, 4, -1, -2, 0x7fff, 0xffff, i32::MAX, i32::MIN];

struct Damage {
    random: StdRng,
    rounds: u64,
}

impl Damage {
    fn new() -> Damage {
        let setting =
            |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
        let random = StdRng::seed_from_u64(setting("FRESHET_MALFORMED_SEED", 1));
        Damage { random, rounds: setting("FRESHET_MALFORMED_ROUNDS", 60) }
    }

    fn bytes(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (random, mut bytes) = (&mut self.random, bytes.to_vec());
        for _ in 0..random.random_range(1..=2) {
            let at = random.random_range(0..=bytes.len());
            let edge = EDGES.choose(random).unwrap().to_be_bytes();
            let (removed, added) = match random.random_range(0..7) {
                0 => (bytes.len(), vec![]),
                1 => (1, vec![]),
                2 => (1, vec![random.random()]),
                3 => (0, vec![*b"\0\n\r\t\"\\,.=\xff".choose(random).unwrap()]),
                4 => (2, edge[2..].to_vec()),
                5 => (4, edge.to_vec()),
                _ => (0, (0..random.random_range(1..20)).map(|_| random.random()).collect()),
            };
            bytes.splice(at..bytes.len().min(at + removed), added);
        }
        bytes
    }

    /// Damages one message, mostly within a frame that is right, or the order of the messages.
    fn conversation(&mut self, messages: &[Vec<u8>]) -> Vec<u8> {
        let mut messages = messages.to_vec();
        let [at, other] = [(); 2].map(|()| self.random.random_range(0..messages.len()));
        let one = messages[at].clone();
        match self.random.random_range(0..10) {
            0 => messages.swap(at, other),
            1 => messages[other] = one,
            2 => messages[at][0] = *b"BCDEFHPQSXcdfpz".choose(&mut self.random).unwrap(),
            3 | 4 => messages[at] = self.bytes(&one),
            // A packet that opens a connection has no type, and its length starts with zero.
            _ if one[0] == 0 => messages[at] = message(0, self.bytes(&one[4..])).split_off(1),
            _ => messages[at] = message(one[0], self.bytes(&one[5..])),
        }
        messages.concat()
    }
}

#[track_caller]
fn assert_no_bug(replies: &Replies, sent: &[u8]) {
    let is_internal = |body: &&[u8]| body.windows(7).any(|field| field == b"\0CXX000");
    assert!(!replies.bodies(b'E').iter().any(is_internal), "after {}", sent.escape_ascii());
}

#[track_caller]
fn assert_unharmed(server: &Server, bystander: &Sql) {
    assert_eq!(bystander.value("SELECT 1"), "1");
    assert_eq!(server.client().value("SELECT 2"), "2");
    assert!(!server.log().contains("panicked"), "a thread panicked");
}

#[test]
fn before_login() {
    let (certificate, mut damage) = (Certificate::new(), Damage::new());
    let server = certificate.server().password("sesame").start();
    let (bystander, client) = (server.client(), certificate.client(Some("postgresql")));
    let mut hello = Vec::new();
    let mut tls = ClientConnection::new(client.clone(), "localhost".try_into().unwrap()).unwrap();
    tls.write_tls(&mut hello).unwrap();
    let first = sasl_initial("SCRAM-SHA-256", "n,,n=,r=abcdef");
    let openings = [
        vec![packet(raw::GSS_REQUEST, &[]), packet(raw::SSL_REQUEST, &[])],
        vec![packet(raw::CANCEL_REQUEST, &[7; 8])],
        vec![startup("root")],
        vec![startup("root"), first.clone(), query("SELECT 1")],
    ];
    let drain = |raw: &mut Raw| while raw.finish().read(1).is_some() {};
    for _ in 0..damage.rounds {
        for opening in &openings {
            drain(Raw::connect(server.port()).send(&damage.conversation(opening)));
        }
        drain(Raw::connect(server.port()).send(&damage.bytes(&hello)));
        let mut asked = Raw::connect(server.port());
        asked.send(&packet(raw::SSL_REQUEST, &[])).read(1);
        drain(asked.send(&damage.bytes(&hello)));

        let sent = damage.conversation(&openings[3]);
        let mut encrypted = Raw::connect(server.port());
        let replies = encrypted.encrypt(client.clone()).send(&sent).finish().rest();
        assert!(!replies.kinds().contains('Z'), "let in after {}", sent.escape_ascii());

        let mut raw = Raw::connect(server.port());
        raw.send(&startup("root")).until("R");
        let challenge = raw.send(&first).until("R");
        let challenge = String::from_utf8_lossy(&challenge.bodies(b'R')[0][4..]).into_owned();
        let (nonce, proof) = (challenge.split(',').next().unwrap(), "A".repeat(43));
        let sent = message(b'p', damage.bytes(format!("c=biws,{nonce},p={proof}=").as_bytes()));
        assert_eq!(raw.send(&sent).rest().kinds(), "E", "after {}", sent.escape_ascii());
    }
    assert_unharmed(&server, &bystander);
}

#[test]
fn after_login() {
    let ((server, sql), mut damage) = (start(), Damage::new());
    sql.execute("CREATE TABLE t (a int PRIMARY KEY, b text)");
    let done = message(b'c', "");
    let copy = |options: &str, data: &[u8]| {
        vec![query(&format!("COPY t FROM STDIN {options}")), message(b'd', data), done.clone()]
    };
    let binary = Raw::beside(&sql).query("COPY (VALUES (1, 'a'), (2, NULL)) TO STDOUT BINARY");
    let named =
        [("P", "s\0SELECT $1\0\0\x01\0\0\0\x19"), ("D", "Ss\0"), ("H", "")].into_iter().chain([
            ("B", "p\0s\0\0\0\0\x01\0\0\0\x01x\0\x01\0\x01"),
            ("E", "p\0\0\0\0\x01"),
            ("C", "Pp\0"),
            ("C", "Ss\0"),
            ("S", ""),
        ]);
    let conversations = [
        vec![query("BEGIN; SELECT 1; COPY t TO STDOUT"), message(b'F', [0; 10]), message(b'X', "")],
        extended("INSERT INTO t VALUES ($1, $2) RETURNING *", &[&[0, 0, 0, 1], b"text"]),
        named.map(|(kind, body)| message(kind.as_bytes()[0], body)).collect(),
        copy("", b"1\ta\\x41\\101\\\n\r\n2\t\\N\r\n\\.\r\n"),
        copy("(FORMAT csv, HEADER match, ESCAPE '\\')", b"\xef\xbb\xbfa,b\n1,\"x\\\"\ny\"\n2,\n\n"),
        copy("BINARY", &binary.bodies(b'd').concat()),
        [extended("COPY t FROM STDIN", &[]), vec![message(b'f', "why\0"), message(b'S', "")]]
            .concat(),
    ];
    for _ in 0..damage.rounds {
        for conversation in &conversations {
            let sent = damage.conversation(conversation);
            assert_no_bug(&Raw::beside(&sql).send(&sent).finish().rest(), &sent);
        }
        let parameters = b"user\0root\0database\0dev\0options\0-c TimeZone=UTC\0DateStyle\0ISO\0\0";
        let sent = packet(raw::VERSION_3_0, &damage.bytes(parameters));
        assert_no_bug(&Raw::connect(server.port()).send(&sent).finish().rest(), &sent);
    }
    assert_unharmed(&server, &sql);
}

#[test]
fn binary_parameters_of_every_type() {
    let ((server, sql), mut damage) = (start(), Damage::new());
    let mut raw = Raw::beside(&sql);
    let others = [
        ("jsonpath", "$.a[1]"),
        ("struct<a int, b text[]>", "(1,{x})"),
        ("regclass", "1259"),
        ("regtype", "23"),
        ("int2vector", "1 2"),
        ("oidvector", "1 2"),
        ("xid", "7"),
    ];
    for (name, text) in SAMPLES.into_iter().chain(others) {
        let copied = raw.query(&format!("COPY (SELECT '{text}'::{name}) TO STDOUT BINARY"));
        assert_eq!(copied.error('M'), "", "{name}");
        // The file's header, the row's count and the value's length come first.
        let value = &copied.bodies(b'd')[0][25..];
        let statement = format!("SELECT $1::{name}, $1::{name}::text");
        let mut run = |value: &[u8]| raw.send(&extended(&statement, &[value]).concat()).until("Z");
        assert_eq!(run(value).kinds(), "12TDCZ", "{name}");
        let cut = (0..value.len()).map(|length| value[..length].to_vec());
        for value in cut.chain((0..damage.rounds).map(|_| damage.bytes(value))) {
            let replies = run(&value);
            assert!(replies.kinds().ends_with('Z'), "{name}: {}", value.escape_ascii());
            assert_no_bug(&replies, &value);
        }
    }
    assert_unharmed(&server, &sql);
}
