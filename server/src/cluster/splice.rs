//! Carries the bytes of a socket through a tunnel, in both directions.
//!
//! Each end sends something at least once a second, whatever its socket is doing. So silence means
//! that the other node hangs or is cut off, and never that a statement is slow.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use freshet_database::{Link, LinkReader, LinkWriter};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
pub const MAX_SILENCE: Duration = Duration::from_secs(6);
const CHUNK_BYTES: usize = 32 << 10;

/// The first byte of a message: bytes of the socket follow, it has no more, or it has none just now.
const DATA: u8 = 0;
const END: u8 = 1;
const HEARTBEAT: u8 = 2;

/// Who is at the other end of the socket.
#[derive(Clone, Copy, PartialEq)]
pub enum Facing {
    /// A client. The tunnel is closed from here, once the server has said all.
    Client,
    /// The server, which may go on talking when the client has finished.
    Server,
}

/// Two connected sockets with no address, so that nobody else can connect. The server only reads,
/// writes, times and shuts down a client's socket, which these allow just as TCP does.
pub fn socket_pair() -> io::Result<(TcpStream, UnixStream)> {
    let (one, other) = UnixStream::pair()?;
    Ok((as_tcp(one), other))
}

/// See [`socket_pair`].
pub fn as_tcp(socket: UnixStream) -> TcpStream {
    OwnedFd::from(socket).into()
}

/// Returns once the socket and the tunnel are both closed.
pub fn splice(socket: &TcpStream, link: Link, facing: Facing) -> io::Result<()> {
    socket.set_read_timeout(Some(HEARTBEAT_INTERVAL))?;
    link.set_timeout(Some(MAX_SILENCE))?;
    let (mut reader, mut writer) = link.split();
    let (going_on, ended) = mpsc::channel();
    std::thread::scope(|scope| {
        std::thread::Builder::new().name("tunnel".into()).spawn_scoped(scope, move || {
            if send_all(socket, &mut writer, &ended).is_err() {
                let _ = socket.shutdown(Shutdown::Both);
                writer.close();
            }
        })?;
        let received = receive_all(&mut reader, socket, facing);
        let _ = socket.shutdown(Shutdown::Both);
        reader.close();
        drop(going_on);
        received
    })
}

fn send_all(
    mut socket: &TcpStream,
    writer: &mut LinkWriter,
    ended: &Receiver<()>,
) -> io::Result<()> {
    let mut message = vec![DATA; 1 + CHUNK_BYTES];
    loop {
        match socket.read(&mut message[1..]).map_err(|error| error.kind()) {
            // A reset is what a server leaves that ends a connection without reading all of it.
            Ok(0) | Err(ErrorKind::ConnectionReset) => break,
            Ok(length) => writer.send(&message[..=length])?,
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => writer.send(&[HEARTBEAT])?,
            Err(kind) => return Err(kind.into()),
        }
    }
    writer.send(&[END])?;
    while ended.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        writer.send(&[HEARTBEAT])?;
    }
    Ok(())
}

fn receive_all(reader: &mut LinkReader, mut socket: &TcpStream, facing: Facing) -> io::Result<()> {
    loop {
        match (reader.receive()?.as_slice(), facing) {
            ([HEARTBEAT], _) => {}
            ([DATA, bytes @ ..], Facing::Client) => socket.write_all(bytes)?,
            ([END], Facing::Client) => return Ok(()),
            // A server that has stopped reading may have last words, which are still on their way.
            ([DATA, bytes @ ..], Facing::Server) => _ = socket.write_all(bytes),
            ([END], Facing::Server) => _ = socket.shutdown(Shutdown::Write),
            _ => return Err(ErrorKind::InvalidData.into()),
        }
    }
}
