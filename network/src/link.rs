//! Messages as encrypted frames. A frame is its length, in two bytes, and its ciphertext. A message
//! ends with its first frame that is not full.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use snow::StatelessTransportState as Keys;
use socket2::{SockRef, TcpKeepalive};

use crate::handshake::failure;

const TAG_BYTES: usize = 16;
/// What a full frame holds.
const FRAME_BYTES: usize = u16::MAX as usize - TAG_BYTES;
/// Frames are gathered into writes of about this size.
const WRITE_BYTES: usize = 256 << 10;
/// Room for the longest stored value.
const MAX_MESSAGE_BYTES: usize = 2 << 30;
/// How soon the system looks whether the other end of a quiet link is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A connection to another node.
pub struct Link {
    reader: LinkReader,
    writer: LinkWriter,
}

/// The receiving half of a [`Link`].
pub struct LinkReader {
    socket: BufReader<TcpStream>,
    keys: Arc<Keys>,
    frames: u64,
    frame: Vec<u8>,
}

/// The sending half of a [`Link`].
pub struct LinkWriter {
    socket: TcpStream,
    keys: Arc<Keys>,
    frames: u64,
    buffer: Vec<u8>,
    sent_bytes: Arc<AtomicU64>,
}

impl Link {
    pub(crate) fn new(
        socket: TcpStream,
        keys: Keys,
        sent_bytes: Arc<AtomicU64>,
    ) -> io::Result<Link> {
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        let (input, keys) = (BufReader::new(socket.try_clone()?), Arc::new(keys));
        Ok(Link {
            reader: LinkReader { socket: input, keys: keys.clone(), frames: 0, frame: Vec::new() },
            writer: LinkWriter { socket, keys, frames: 0, buffer: Vec::new(), sent_bytes },
        })
    }

    /// As [`LinkWriter::send`].
    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.writer.send(message)
    }

    /// As [`LinkReader::receive`].
    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
        self.reader.receive()
    }

    /// How long receiving may go without getting a byte.
    pub fn set_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.writer.socket.set_read_timeout(timeout)
    }

    /// How long sending may go without getting rid of one.
    pub fn set_send_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.writer.socket.set_write_timeout(timeout)
    }

    /// Its halves, for two threads.
    pub fn split(self) -> (LinkReader, LinkWriter) {
        (self.reader, self.writer)
    }
}

impl LinkReader {
    /// The next message. After an error the link is of no further use.
    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut message = Vec::new();
        while message.len() <= MAX_MESSAGE_BYTES {
            let mut length = [0; 2];
            self.socket.read_exact(&mut length)?;
            self.frame.resize(u16::from_be_bytes(length).into(), 0);
            self.socket.read_exact(&mut self.frame)?;
            let start = message.len();
            message.resize(start + self.frame.len(), 0);
            let opened = self.keys.read_message(self.frames, &self.frame, &mut message[start..]);
            let length = opened.map_err(failure)?;
            message.truncate(start + length);
            self.frames += 1;
            if length < FRAME_BYTES {
                return Ok(message);
            }
        }
        Err(io::Error::new(ErrorKind::InvalidData, "a message is too long"))
    }

    /// Ends the link, and wakes whoever waits on either half.
    pub fn close(&self) {
        // It may have ended already.
        _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}

impl LinkWriter {
    /// Sends a message. After an error the link is of no further use.
    pub fn send(&mut self, mut message: &[u8]) -> io::Result<()> {
        self.buffer.clear();
        loop {
            let (part, rest) = message.split_at(message.len().min(FRAME_BYTES));
            let (length, start) = (part.len() + TAG_BYTES, self.buffer.len() + 2);
            self.buffer.extend((length as u16).to_be_bytes());
            self.buffer.resize(start + length, 0);
            let sealed = self.keys.write_message(self.frames, part, &mut self.buffer[start..]);
            sealed.map_err(failure)?;
            self.frames += 1;
            let is_last = part.len() < FRAME_BYTES;
            if is_last || self.buffer.len() >= WRITE_BYTES {
                self.socket.write_all(&self.buffer)?;
                self.sent_bytes.fetch_add(self.buffer.len() as u64, Relaxed);
                self.buffer.clear();
            }
            if is_last {
                return Ok(());
            }
            message = rest;
        }
    }

    /// As [`LinkReader::close`].
    pub fn close(&self) {
        // It may have ended already.
        _ = self.socket.shutdown(Shutdown::Both);
    }
}
