//! A client that sends whatever bytes it is told to, for what no driver would send or show.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use freshet_tests::{PATIENCE, Sql};
use rustls::{ClientConfig, ClientConnection, Stream};

pub const VERSION_3_0: u32 = 3 << 16;
pub const CANCEL_REQUEST: u32 = 80877102;
pub const SSL_REQUEST: u32 = 80877103;
pub const GSS_REQUEST: u32 = 80877104;

/// A message of the given type.
pub fn message(kind: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// One of the packets that open a connection.
pub fn packet(code: u32, body: &[u8]) -> Vec<u8> {
    message(0, [&code.to_be_bytes(), body].concat()).split_off(1)
}

pub fn startup(user: &str) -> Vec<u8> {
    packet(VERSION_3_0, format!("user\0{user}\0database\0dev\0\0").as_bytes())
}

pub fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0"))
}

/// Parse, Bind, Describe, Execute and Sync, with parameters in binary.
pub fn extended(sql: &str, parameters: &[&[u8]]) -> Vec<Vec<u8>> {
    let mut bind = [&b"\0\0\0\x01\0\x01"[..], &(parameters.len() as u16).to_be_bytes()].concat();
    parameters.iter().for_each(|value| bind.extend(sized(value)));
    bind.extend([0, 0]);
    let parse = message(b'P', format!("\0{sql}\0\0\0"));
    vec![parse, message(b'B', bind), message(b'D', "P\0"), message(b'E', [0; 5]), message(b'S', "")]
}

/// The first message of SCRAM.
pub fn sasl_initial(method: &str, data: &str) -> Vec<u8> {
    message(b'p', [method.as_bytes(), &[0], &sized(data.as_bytes())].concat())
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// What a server said: each message's type and body.
#[derive(Debug, Default, PartialEq)]
pub struct Replies(pub Vec<(u8, Vec<u8>)>);

impl Replies {
    /// The types of the messages, in order.
    pub fn kinds(&self) -> String {
        self.0.iter().map(|(kind, _)| char::from(*kind)).collect()
    }

    /// The bodies of the messages of one type.
    pub fn bodies(&self, kind: u8) -> Vec<&[u8]> {
        self.0.iter().filter(|reply| reply.0 == kind).map(|reply| &reply.1[..]).collect()
    }

    /// A field of the first error, such as `C` for its code. Empty if there is none.
    pub fn error(&self, code: char) -> String {
        let body = self.bodies(b'E').first().map(|body| String::from_utf8_lossy(body));
        let body = body.unwrap_or_default();
        let fields: BTreeMap<_, _> =
            body.split('\0').filter_map(|f| f.split_at_checked(1)).collect();
        fields.get(&*code.to_string()).copied().unwrap_or_default().to_owned()
    }
}

pub struct Raw {
    socket: TcpStream,
    tls: Option<ClientConnection>,
    /// The process id and the secret for a cancel request, once logged in.
    pub key: Vec<u8>,
}

impl Raw {
    pub fn connect(port: u16) -> Raw {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Raw { socket, tls: None, key: Vec::new() }
    }

    /// Logs in, without a password, to the database that `sql` is connected to.
    pub fn beside(sql: &Sql) -> Raw {
        let config = sql.config();
        let (user, database) = (config.get_user().unwrap(), config.get_dbname().unwrap());
        let parameters = format!("user\0{user}\0database\0{database}\0TimeZone\0UTC\0\0");
        let mut raw = Raw::connect(config.get_ports()[0]);
        raw.log_in(&packet(VERSION_3_0, parameters.as_bytes()));
        raw
    }

    #[track_caller]
    pub fn log_in(&mut self, startup: &[u8]) -> Replies {
        let replies = self.send(startup).until("Z");
        assert!(replies.kinds().ends_with('Z'), "could not log in: {}", replies.error('M'));
        self.key = replies.bodies(b'K')[0].to_vec();
        replies
    }

    /// Uses TLS from here on.
    pub fn encrypt(&mut self, config: Arc<ClientConfig>) -> &mut Raw {
        self.tls = Some(ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap());
        self
    }

    /// Sends bytes, unless the server has closed the connection.
    pub fn send(&mut self, bytes: &[u8]) -> &mut Raw {
        let _ = match &mut self.tls {
            Some(tls) => Stream::new(tls, &mut self.socket).write_all(bytes),
            None => self.socket.write_all(bytes),
        };
        self
    }

    /// Says that nothing more will be sent.
    pub fn finish(&mut self) -> &mut Raw {
        let _ = self.socket.shutdown(Shutdown::Write);
        self
    }

    /// The next bytes; `None` once the server has closed the connection.
    pub fn read(&mut self, count: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; count];
        let read = match &mut self.tls {
            Some(tls) => Stream::new(tls, &mut self.socket).read_exact(&mut bytes),
            None => self.socket.read_exact(&mut bytes),
        };
        let is_silent = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        assert!(!is_silent, "the server neither answered nor closed the connection");
        read.ok().map(|()| bytes)
    }

    /// The messages up to the first of one of these types, or to the connection's end.
    pub fn until(&mut self, kinds: &str) -> Replies {
        let mut replies = Replies::default();
        while let Some(header) = self.read(5) {
            let length = u32::from_be_bytes(*header.last_chunk().unwrap()) as usize;
            let Some(body) = self.read(length - 4) else { break };
            replies.0.push((header[0], body));
            if kinds.as_bytes().contains(&header[0]) {
                break;
            }
        }
        replies
    }

    /// The messages up to the connection's end.
    pub fn rest(&mut self) -> Replies {
        self.until("")
    }

    pub fn query(&mut self, sql: &str) -> Replies {
        self.send(&query(sql)).until("Z")
    }

    /// Runs a COPY FROM, with its data in messages of `piece_bytes`.
    pub fn copy_in(&mut self, sql: &str, data: &[u8], piece_bytes: usize) -> Replies {
        let pieces = data.chunks(piece_bytes).map(|piece| message(b'd', piece));
        let all = [query(sql)].into_iter().chain(pieces).chain([message(b'c', "")]);
        self.send(&all.flatten().collect::<Vec<_>>()).until("Z")
    }

    /// Cancels what this connection is running, through another.
    pub fn cancel(&self) {
        let port = self.socket.peer_addr().unwrap().port();
        Raw::connect(port).send(&packet(CANCEL_REQUEST, &self.key)).rest();
    }
}
