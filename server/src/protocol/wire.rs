//! Messages over one socket.
//!
//! Output is gathered until the protocol calls for a flush or the buffer fills, and only whole
//! messages leave. Input takes memory only as its bytes arrive, whatever length it claims.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use freshet_types::{Error, Result, SqlState, error, text};
use pgwire::messages::extendedquery::MESSAGE_TYPE_BYTE_PARSE;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::simplequery::MESSAGE_TYPE_BYTE_QUERY;
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};

use super::Failure;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const FLUSH_BYTES: usize = 64 << 10;
/// A buffer that one large message grew past this is given back.
const KEPT_BYTES: usize = 4 * FLUSH_BYTES;

pub struct Wire<'a> {
    socket: BufReader<&'a TcpStream>,
    /// When the client must have logged in. `None` once it has.
    login_deadline: Option<Instant>,
    /// The message being read.
    input: BytesMut,
    output: Vec<u8>,
    /// How much of `output` is whole messages. An error or a panic may leave a part after that.
    whole_bytes: usize,
    /// `pgwire` encodes into a `BytesMut`, and values are written to a `Vec`.
    scratch: BytesMut,
}

impl<'a> Wire<'a> {
    pub fn new(socket: &'a TcpStream) -> Wire<'a> {
        Wire {
            socket: BufReader::new(socket),
            login_deadline: Some(Instant::now() + LOGIN_TIMEOUT),
            input: BytesMut::new(),
            output: Vec::new(),
            whole_bytes: 0,
            scratch: BytesMut::new(),
        }
    }

    /// Lifts the limits of time and size that hold until login.
    pub fn trust(&mut self) -> Result<(), Failure> {
        self.login_deadline = None;
        self.socket.get_ref().set_read_timeout(None).map_err(|_| Failure::Disconnected)
    }

    /// Reads one of the packets that open a connection, which have no type byte.
    pub fn receive_packet(&mut self) -> Result<BytesMut, Failure> {
        self.read_frame(0)?;
        Ok(self.input.split())
    }

    /// Reads a message. The inner error is for one that is well formed but whose text is not UTF-8;
    /// that message comes back too, since its kind decides how the connection recovers.
    pub fn receive(&mut self) -> Result<(PgWireFrontendMessage, Result<()>), Failure> {
        self.read_frame(1)?;
        let is_large = self.input.len() > KEPT_BYTES;
        let encoding = check_encoding(self.input[0], &self.input[5..]);
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        context.awaiting_frontend_ssl = false;
        context.awaiting_frontend_startup = false;
        let kind = self.input[0];
        let Ok(Some(message)) = PgWireFrontendMessage::decode(&mut self.input, &context) else {
            return Err(violation(format!("invalid frontend message of type {kind}")));
        };
        if is_large {
            self.input = BytesMut::new();
        }
        Ok((message, encoding))
    }

    fn read_frame(&mut self, type_bytes: usize) -> Result<(), Failure> {
        self.read_until(type_bytes + 4)?;
        let length = self.input.last_chunk().expect("the header has been read");
        let length = u32::from_be_bytes(*length) as usize;
        let is_trusted = self.login_deadline.is_none();
        if is_trusted && length > MAX_MESSAGE_BYTES {
            let error = error!(ProgramLimitExceeded, "message is too long")
                .with_detail(format!("The limit is {} MiB.", MAX_MESSAGE_BYTES >> 20));
            return Err(Failure::Fatal(error));
        }
        if length < 4 || (!is_trusted && length > MAX_LOGIN_MESSAGE_BYTES) {
            return Err(violation("invalid message length"));
        }
        self.read_until(type_bytes + length)
    }

    fn read_until(&mut self, total_bytes: usize) -> Result<(), Failure> {
        while self.input.len() < total_bytes {
            if let Some(deadline) = self.login_deadline {
                // A timeout of zero is refused, which ends the connection as it should.
                let left = deadline.saturating_duration_since(Instant::now());
                let socket = self.socket.get_ref();
                socket.set_read_timeout(Some(left)).map_err(|_| Failure::Disconnected)?;
            }
            let arrived = match self.socket.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Ok([]) | Err(_) => return Err(Failure::Disconnected),
                Ok(arrived) => arrived,
            };
            let taken = arrived.len().min(total_bytes - self.input.len());
            self.input.extend_from_slice(&arrived[..taken]);
            self.socket.consume(taken);
        }
        Ok(())
    }

    pub fn send(&mut self, message: impl Message) -> Result<(), Failure> {
        let mut scratch = std::mem::take(&mut self.scratch);
        scratch.clear();
        message.encode(&mut scratch).map_err(|error| {
            Failure::Fatal(error!(ProgramLimitExceeded, "could not send a message: {error}"))
        })?;
        let sent = self.send_with(|output| {
            output.extend_from_slice(&scratch);
            Ok(())
        });
        if scratch.len() <= KEPT_BYTES {
            self.scratch = scratch;
        }
        sent
    }

    /// Sends the whole message that `write` appends, or nothing if it fails.
    #[inline]
    pub fn send_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<(), Failure> {
        self.output.truncate(self.whole_bytes);
        write(&mut self.output)?;
        self.whole_bytes = self.output.len();
        if self.whole_bytes >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        let written = self.socket.get_mut().write_all(&self.output[..self.whole_bytes]);
        self.whole_bytes = 0;
        self.output.clear();
        self.output.shrink_to(KEPT_BYTES);
        written.map_err(|_| Failure::Disconnected)
    }

    pub fn send_notice(&mut self, message: String) -> Result<(), Failure> {
        let notice = Error::new(SqlState::SuccessfulCompletion, message);
        self.send(NoticeResponse::new(fields("NOTICE", &notice)))
    }

    pub fn send_error(&mut self, error: &Error) -> Result<(), Failure> {
        self.send(ErrorResponse::new(fields("ERROR", error)))
    }

    /// Sends the error that ends the connection, if the client is still there.
    pub fn say_goodbye(&mut self, error: &Error) {
        let _ = self.send(ErrorResponse::new(fields("FATAL", error))).and_then(|()| self.flush());
    }
}

pub fn violation(message: impl Into<String>) -> Failure {
    Failure::Fatal(Error::new(SqlState::ProtocolViolation, message))
}

/// `pgwire` would put U+FFFD in place of invalid bytes, and so alter the client's data.
fn check_encoding(kind: u8, body: &[u8]) -> Result<()> {
    let strings = match kind {
        MESSAGE_TYPE_BYTE_QUERY => 1,
        MESSAGE_TYPE_BYTE_PARSE => 2,
        _ => 0,
    };
    let mut strings = body.split(|&byte| byte == 0).take(strings);
    strings.try_for_each(|string| text::from_utf8(string).map(drop))
}

fn fields(severity: &str, error: &Error) -> Vec<(u8, String)> {
    let position = error.position.map(|position| position.to_string());
    let fields = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(error.state.code())),
        (b'M', Some(error.message.as_str())),
        (b'D', error.detail.as_deref()),
        (b'H', error.hint.as_deref()),
        (b'P', position.as_deref()),
    ];
    // A message may quote an outside system, and a NUL would end the field early.
    fields.into_iter().filter_map(|(code, text)| Some((code, text?.replace('\0', "\\0")))).collect()
}
