//! A client that speaks in bare messages, and writes down every answer.
//!
//! Each line of a script is one exchange. It is a simple query, or after `>` extended messages
//! separated by `|`, with `-` for the empty name:
//!
//! ```text
//! > P statement SQL | B portal statement [value ...] | D S name | E portal [rows] | C P name | H | S
//! ```
//!
//! `Bb` binds for binary results. A line that starts with `other:` goes to a second connection.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Buf;
use freshet_tests::{Postgres, Server};

/// What makes PostgreSQL's transactions the same as Freshet's.
const OPTIONS: &str = r"-c default_transaction_isolation=repeatable\ read";

pub struct Transcriber(BufReader<TcpStream>);

impl Transcriber {
    pub fn to(server: &Server) -> Transcriber {
        Transcriber::connect(server.port(), "root", "dev")
    }

    fn connect(port: u16, user: &str, database: &str) -> Transcriber {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut client = Transcriber(BufReader::new(socket));
        let body = format!("\0\x03\0\0user\0{user}\0database\0{database}\0options\0{OPTIONS}\0\0");
        client.writer().write_all(&frame(b'-', body.as_bytes())[1..]).unwrap();
        client.answers(1);
        client
    }

    pub fn writer(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// Sends one line of a script, and gives the answers.
    pub fn say(&mut self, line: &str) -> Vec<String> {
        let messages = encode(line);
        self.writer().write_all(&messages.concat()).unwrap();
        self.answers(messages.iter().filter(|message| b"QS".contains(&message[0])).count())
    }

    /// The messages up to this many ReadyForQuery, or to the end of the connection.
    pub fn answers(&mut self, mut readies: usize) -> Vec<String> {
        let mut answers = Vec::new();
        while readies > 0
            && let Some(answer) = self.answer()
        {
            readies -= usize::from(answer.starts_with('Z'));
            answers.push(answer);
        }
        answers
    }

    pub fn answer(&mut self) -> Option<String> {
        let mut header = [0; 5];
        self.0.read_exact(&mut header).ok()?;
        let mut body = vec![0; (&header[1..]).get_u32() as usize - 4];
        self.0.read_exact(&mut body).unwrap();
        Some(format!("{} {}", header[0] as char, show(header[0], &body)).trim_end().to_owned())
    }
}

fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

/// The messages of one line of a script.
pub fn encode(line: &str) -> Vec<Vec<u8>> {
    match line.strip_prefix('>') {
        Some(messages) => messages.split(" | ").map(|one| encode_extended(one.trim())).collect(),
        None => vec![frame(b'Q', format!("{line}\0").as_bytes())],
    }
}

fn encode_extended(message: &str) -> Vec<u8> {
    let text = |word: &str| format!("{}\0", if word == "-" { "" } else { word }).into_bytes();
    let body = match message.split(' ').collect::<Vec<_>>()[..] {
        ["P", name, ref sql @ ..] => [text(name), text(&sql.join(" ")), vec![0, 0]].concat(),
        [bind @ ("B" | "Bb"), portal, statement, ref values @ ..] => {
            let mut body =
                [text(portal), text(statement), vec![0, 0, 0, values.len() as u8]].concat();
            for value in values {
                body.extend((value.len() as u32).to_be_bytes().into_iter().chain(value.bytes()));
            }
            [body, vec![0, 1, 0, u8::from(bind == "Bb")]].concat()
        }
        ["D" | "C", target, name] => [target.as_bytes(), &text(name)].concat(),
        ["E", portal] => [text(portal), vec![0; 4]].concat(),
        ["E", portal, rows] => [text(portal), vec![0, 0, 0, rows.parse().unwrap()]].concat(),
        ["S" | "H"] => Vec::new(),
        _ => panic!("not a message: {message}"),
    };
    frame(message.as_bytes()[0], &body)
}

fn show(kind: u8, mut body: &[u8]) -> String {
    let mut strings = body.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    let parts: Vec<String> = match kind {
        b'E' | b'N' => {
            let shown = strings.filter(|field| field.starts_with(['V', 'C', 'M']));
            shown.map(|field| field[1..].to_owned()).collect()
        }
        b'T' => (0..body.get_u16())
            .map(|_| {
                let name = body.split(|&byte| byte == 0).next().unwrap();
                body.advance(name.len() + 1);
                let (has_table, column, oid) = (body.get_u32() > 0, body.get_i16(), body.get_u32());
                let rest = (body.get_i16(), body.get_i32(), body.get_i16());
                format!("{}:{has_table},{column},{oid},{rest:?}", name.escape_ascii())
            })
            .collect(),
        b'D' => (0..body.get_u16())
            .map(|_| match usize::try_from(body.get_i32()) {
                Ok(length) => body.copy_to_bytes(length).escape_ascii().to_string(),
                Err(_) => "NULL".to_owned(),
            })
            .collect(),
        b't' => (0..body.get_u16()).map(|_| body.get_u32().to_string()).collect(),
        _ => strings.by_ref().map(String::from).collect(),
    };
    parts.join(" ")
}

/// Runs a script on PostgreSQL and on Freshet, which must answer with the same messages.
#[track_caller]
pub fn compare(script: &str) {
    compare_on(&Server::start(), script);
}

/// As [`compare`], through `server`.
#[track_caller]
pub fn compare_on(server: &Server, script: &str) {
    let Some(postgres) = Postgres::shared() else { return };
    let oracle = postgres.database();
    let database = oracle.config().get_dbname().unwrap();
    let mut connections = [(); 2].map(|()| {
        (Transcriber::to(server), Transcriber::connect(postgres.port(), "postgres", database))
    });
    let mut differences = Vec::new();
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let other = line.strip_prefix("other: ");
        let (ours, theirs) = &mut connections[usize::from(other.is_some())];
        let [ours, mut theirs] = [ours, theirs].map(|client| client.say(other.unwrap_or(line)));
        // PostgreSQL reports this only from version 18 on.
        theirs.retain(|one| !one.starts_with("S search_path"));
        // Freshet fills a materialized view as it goes, and has no count for its tag.
        let theirs: Vec<_> = match line.starts_with("CREATE MATERIALIZED VIEW") {
            true => theirs
                .iter()
                .map(|one| match one.starts_with("C SELECT") {
                    true => "C CREATE MATERIALIZED VIEW".to_owned(),
                    false => one.clone(),
                })
                .collect(),
            false => theirs,
        };
        if ours != theirs {
            differences.push(format!("{line}\n  Freshet:    {ours:?}\n  PostgreSQL: {theirs:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
