//! The bytes of one connection, in the clear or through TLS, with an optional deadline.
//!
//! The deadline is a moment rather than a pause, so a client cannot extend it by sending a trickle.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection};

/// How much is read in search of the connection's end.
const MAX_EARLY_BYTES: usize = 16 << 10;

pub struct Transport<'a> {
    socket: Socket<'a>,
    tls: Option<Arc<Mutex<ServerConnection>>>,
    /// What that search has read, which comes before the rest.
    early: VecDeque<u8>,
}

impl<'a> Transport<'a> {
    pub fn new(stream: &'a TcpStream) -> Transport<'a> {
        let socket = Socket { stream, deadline: None, has_timeouts: false };
        Transport { socket, tls: None, early: VecDeque::new() }
    }

    /// Another handle on the connection, through which a second thread may write.
    pub fn writer(&self) -> Transport<'a> {
        Transport { tls: self.tls.clone(), ..Transport::new(self.socket.stream) }
    }

    /// From `deadline` on, reading and writing fail with [`ErrorKind::TimedOut`].
    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.socket.deadline = deadline;
    }

    /// The next byte on the socket, which stays there.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        self.socket.peek()
    }

    /// Shakes hands, and tells whether the client named the protocol that it will speak.
    pub fn encrypt(&mut self, config: Arc<ServerConfig>) -> io::Result<bool> {
        let tls = ServerConnection::new(config).map_err(io::Error::other)?;
        let mut tls = self.tls.insert(Arc::new(Mutex::new(tls))).lock();
        while tls.is_handshaking() {
            tls.complete_io(&mut self.socket)?;
        }
        Ok(tls.alpn_protocol().is_some())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether bytes have been decrypted and not yet read.
    pub fn has_input(&self) -> bool {
        !self.early.is_empty() || self.tls.as_ref().is_some_and(|tls| !tls.lock().wants_read())
    }

    /// Whether the client has closed the connection. That may lie behind what it has sent, which
    /// stays to be read.
    pub fn has_ended(&mut self) -> bool {
        let deadline = self.socket.deadline.replace(Instant::now() + Duration::from_millis(1));
        let (mut buffer, mut has_ended) = ([0; 1024], false);
        while !has_ended && self.early.len() < MAX_EARLY_BYTES {
            match self.read_anew(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::TimedOut => break,
                Ok(0) | Err(_) => has_ended = true,
                Ok(count) => self.early.extend(&buffer[..count]),
            }
        }
        self.socket.deadline = deadline;
        has_ended
    }

    fn read_anew(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return self.socket.read(buffer) };
        while tls.lock().wants_read() {
            // The wait is outside the lock, or a writer would wait for the client too.
            if Arc::strong_count(tls) > 1 {
                self.socket.peek()?;
            }
            if tls.lock().complete_io(&mut self.socket)? == (0, 0) {
                break;
            }
        }
        tls.lock().reader().read(buffer)
    }

    /// Tells a TLS client that the end is not a cut.
    pub fn close(&mut self) {
        if let Some(tls) = &self.tls {
            tls.lock().send_close_notify();
            let _ = self.flush();
        }
    }
}

impl Read for Transport<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.early.is_empty() { self.read_anew(buffer) } else { self.early.read(buffer) }
    }
}

impl Write for Transport<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return self.socket.write(bytes) };
        let taken = tls.lock().writer().write(bytes)?;
        self.flush().map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(mut tls) = self.tls.as_ref().map(|tls| tls.lock()) else { return Ok(()) };
        while tls.wants_write() {
            if tls.write_tls(&mut self.socket)? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }
}

struct Socket<'a> {
    stream: &'a TcpStream,
    deadline: Option<Instant>,
    /// Whether the kernel still has a timeout from an earlier deadline.
    has_timeouts: bool,
}

impl Socket<'_> {
    fn peek(&mut self) -> io::Result<Option<u8>> {
        let mut byte = [0];
        let count = self.timed(TcpStream::set_read_timeout, |stream| stream.peek(&mut byte))?;
        Ok(byte[..count].first().copied())
    }

    fn timed(
        &mut self,
        set_timeout: fn(&TcpStream, Option<Duration>) -> io::Result<()>,
        mut transfer: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            if let Some(deadline) = self.deadline {
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    return Err(ErrorKind::TimedOut.into());
                }
                self.has_timeouts = true;
                set_timeout(self.stream, Some(left))?;
            } else if std::mem::take(&mut self.has_timeouts) {
                self.stream.set_read_timeout(None)?;
                self.stream.set_write_timeout(None)?;
            }
            match transfer(self.stream).map_err(|error| (error.kind(), error)) {
                Err((ErrorKind::Interrupted | ErrorKind::WouldBlock, _)) => {}
                // This is the kernel giving up on the peer, which no deadline should be taken for.
                Err((ErrorKind::TimedOut, _)) => return Err(ErrorKind::ConnectionAborted.into()),
                result => return result.map_err(|(_, error)| error),
            }
        }
    }
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.timed(TcpStream::set_read_timeout, |mut stream| stream.read(buffer))
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.timed(TcpStream::set_write_timeout, |mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
