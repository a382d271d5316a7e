//! Messages over one socket.
//!
//! Output is gathered until the protocol calls for a flush or the buffer fills, and only whole
//! messages leave. Input takes memory only as its bytes arrive, whatever length it claims.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use freshet_database::Prepared;
use freshet_types::{Error, Result, SqlState, error, text};
use pgwire::messages::extendedquery::MESSAGE_TYPE_BYTE_PARSE;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::simplequery::{MESSAGE_TYPE_BYTE_QUERY, Query};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};

use super::Failure;
use super::transport::Transport;

const MESSAGE_TYPE_BYTE_FUNCTION_CALL: u8 = b'F';
const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;
const FLUSH_BYTES: usize = 64 << 10;
/// A buffer that one large message grew past this is given back.
const KEPT_BYTES: usize = 4 * FLUSH_BYTES;
/// How long the last words on a connection wait for a client that does not read.
pub const GOODBYE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Wire<'a> {
    /// The process id that the client is told.
    pub id: i32,
    /// How many bytes of messages it has read.
    pub received_bytes: u64,
    socket: BufReader<Transport<'a>>,
    /// `None` until the client has logged in.
    max_message_bytes: Option<usize>,
    /// What broke the connection while a statement was using it.
    deferred: Option<Failure>,
    /// As much of the next message as has been read.
    input: BytesMut,
    output: Vec<u8>,
    /// How much of `output` is whole messages. An error or a panic may leave a part after that.
    whole_bytes: usize,
    /// `pgwire` encodes into a `BytesMut`, and values are written to a `Vec`.
    scratch: BytesMut,
}

impl<'a> Wire<'a> {
    pub fn new(socket: &'a TcpStream, id: i32, login_timeout: Duration) -> Wire<'a> {
        let mut transport = Transport::new(socket);
        transport.set_deadline(Some(Instant::now() + login_timeout));
        Wire { id, ..Wire::over(transport) }
    }

    /// On a connection that is already under way.
    pub fn over(transport: Transport<'a>) -> Wire<'a> {
        Wire {
            id: 0,
            received_bytes: 0,
            socket: BufReader::new(transport),
            max_message_bytes: None,
            deferred: None,
            input: BytesMut::new(),
            output: Vec::new(),
            whole_bytes: 0,
            scratch: BytesMut::new(),
        }
    }

    /// Lifts the limits of time and size that hold until login.
    pub fn trust(&mut self, max_message_bytes: usize) {
        self.max_message_bytes = Some(max_message_bytes);
        self.transport().set_deadline(None);
    }

    pub fn transport(&mut self) -> &mut Transport<'a> {
        self.socket.get_mut()
    }

    /// Reads one of the packets that open a connection, which have no type byte.
    pub fn receive_packet(&mut self) -> Result<BytesMut, Failure> {
        match self.read_frame(0)? {
            true => Ok(self.input.split()),
            false => Err(Failure::Disconnected),
        }
    }

    /// Reads a message. The inner error is for one that is whole but cannot be carried out, as
    /// when its text is not UTF-8; that message comes back too, since its kind decides how the
    /// connection recovers.
    pub fn receive(&mut self) -> Result<(PgWireFrontendMessage, Result<()>), Failure> {
        if !self.read_frame(1)? {
            return Err(Failure::Disconnected);
        }
        let is_large = self.input.len() > KEPT_BYTES;
        let decoded = decode(&mut self.input);
        if is_large {
            self.input = BytesMut::new();
        }
        decoded
    }

    /// Appends whatever bytes come next, and returns false once there will be no more.
    pub fn receive_bytes(&mut self, out: &mut Vec<u8>) -> bool {
        let count = self.socket.fill_buf().map_or(0, |arrived| {
            out.extend_from_slice(arrived);
            arrived.len()
        });
        self.socket.consume(count);
        count > 0
    }

    /// Waits up to `patience` for a whole message, which stays to be received, and tells whether
    /// there is one. With no patience at all, it tells whether any input has arrived already.
    pub fn wait_for_input(&mut self, patience: Duration) -> Result<bool, Failure> {
        if patience.is_zero() {
            return Ok(self.has_input());
        }
        self.transport().set_deadline(Instant::now().checked_add(patience));
        let is_whole = self.read_frame(1);
        self.transport().set_deadline(None);
        is_whole
    }

    /// Whether it has begun to read a message that has not been received.
    pub fn is_in_message(&self) -> bool {
        !self.input.is_empty()
    }

    /// Whether anything has been taken from the socket and not yet received.
    pub fn has_input(&self) -> bool {
        self.is_in_message()
            || !self.socket.buffer().is_empty()
            || self.socket.get_ref().has_input()
    }

    /// The error for the running statement. A failure that ends the connection is kept, and
    /// comes back at the next read.
    pub fn defer(&mut self, failure: Failure) -> Error {
        let error = match &failure {
            Failure::Statement(error) => return error.clone(),
            Failure::Fatal(error) => error.clone(),
            Failure::Disconnected => error!(ConnectionFailure, "connection to client lost"),
        };
        self.deferred = Some(failure);
        error
    }

    /// Reads the rest of a frame. Returns false at the deadline, and can then be called again.
    fn read_frame(&mut self, type_bytes: usize) -> Result<bool, Failure> {
        self.deferred.take().map_or(Ok(()), Err)?;
        if !self.read_until(type_bytes + 4)? {
            return Ok(false);
        }
        let length = self.input[type_bytes..].first_chunk().expect("the header has been read");
        let length = u32::from_be_bytes(*length) as usize;
        match self.max_message_bytes {
            Some(limit) if length > limit => Err(Failure::Fatal(
                error!(ProgramLimitExceeded, "message is too long")
                    .with_detail(format!("It has {length} bytes, and the limit is {limit}."))
                    .with_hint("Send less at a time, or raise --max-message-size."),
            )),
            None if length > MAX_LOGIN_MESSAGE_BYTES => Err(violation("invalid message length")),
            _ if length < 4 => Err(violation("invalid message length")),
            _ => self.read_until(type_bytes + length),
        }
    }

    fn read_until(&mut self, total_bytes: usize) -> Result<bool, Failure> {
        while self.input.len() < total_bytes {
            let arrived = match self.socket.fill_buf() {
                Err(error) if error.kind() == ErrorKind::TimedOut => return Ok(false),
                Ok([]) | Err(_) => return Err(Failure::Disconnected),
                Ok(arrived) => arrived,
            };
            let taken = arrived.len().min(total_bytes - self.input.len());
            self.input.extend_from_slice(&arrived[..taken]);
            self.socket.consume(taken);
            self.received_bytes += taken as u64;
        }
        Ok(true)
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

    pub fn send_warning(&mut self, warning: &Error) -> Result<(), Failure> {
        self.send(NoticeResponse::new(fields("WARNING", warning)))
    }

    pub fn send_error(&mut self, error: &Error) -> Result<(), Failure> {
        self.send(ErrorResponse::new(fields("ERROR", error)))
    }

    /// Ends the connection, with the error that is the reason if the client is still there.
    pub fn say_goodbye(&mut self, error: Option<&Error>) {
        self.transport().set_deadline(Some(Instant::now() + GOODBYE_TIMEOUT));
        if let Some(error) = error {
            let _ =
                self.send(ErrorResponse::new(fields("FATAL", error))).and_then(|()| self.flush());
        }
        self.transport().close();
    }
}

pub fn violation(message: impl Into<String>) -> Failure {
    Failure::Fatal(Error::new(SqlState::ProtocolViolation, message))
}

/// As [`Wire::receive`], for the one whole message that `frame` holds.
pub fn decode(frame: &mut BytesMut) -> Result<(PgWireFrontendMessage, Result<()>), Failure> {
    let (kind, checked) = (frame[0], check(frame[0], &frame[5..]));
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    context.awaiting_frontend_ssl = false;
    context.awaiting_frontend_startup = false;
    let message = if kind == MESSAGE_TYPE_BYTE_FUNCTION_CALL {
        // It fails as a Query does: with an error, and then ReadyForQuery.
        frame.clear();
        Some(PgWireFrontendMessage::Query(Query::new(String::new())))
    } else {
        PgWireFrontendMessage::decode(frame, &context).ok().flatten()
    };
    let invalid = || violation(format!("invalid frontend message of type {kind}"));
    Ok((message.ok_or_else(invalid)?, checked))
}

/// `pgwire` would put U+FFFD in place of invalid bytes, and cut a query short at a NUL, and so
/// alter what the client meant.
fn check(kind: u8, body: &[u8]) -> Result<()> {
    let strings = match kind {
        MESSAGE_TYPE_BYTE_QUERY => {
            let malformed = || error!(ProtocolViolation, "invalid string in message");
            return text::from_utf8(body.strip_suffix(&[0]).ok_or_else(malformed)?).map(drop);
        }
        MESSAGE_TYPE_BYTE_FUNCTION_CALL => {
            return Err(Error::unsupported("the fast-path function call").with_hint(
                "Call the function with SELECT. In place of large objects, use bytea.",
            ));
        }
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
        (b'W', error.during.as_deref()),
        // Drivers prepare a statement again only if the error names this routine of PostgreSQL's.
        (b'R', (error.message == Prepared::STALE).then_some("RevalidateCachedQuery")),
    ];
    // A message may quote an outside system, and a NUL would end the field early.
    fields.into_iter().filter_map(|(code, text)| Some((code, text?.replace('\0', "\\0")))).collect()
}
