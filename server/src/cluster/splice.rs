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
use freshet_types::Error;
use parking_lot::Mutex;

use crate::protocol::{Front, shutting_down};

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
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

/// As [`splice`], for a PostgreSQL client on `socket`, some of whose requests `front` answers.
/// The client is told if it ends because this node `is_stopping`, or because node 0 is `lost`.
pub fn splice_front(
    socket: &TcpStream,
    mut front: Front<'_>,
    link: Link,
    is_stopping: impl Fn() -> bool + Sync,
    lost: impl FnOnce(&io::Error) -> Error + Send,
) -> io::Result<()> {
    let is_stopping = &is_stopping;
    link.set_timeout(Some(MAX_SILENCE))?;
    let ((mut reader, writer), back) = (link.split(), front.back());
    let (writer, back, (going_on, ended)) = (&Mutex::new(writer), &back, mpsc::channel());
    let thread = || std::thread::Builder::new().name("tunnel".into());
    std::thread::scope(|scope| {
        // The front may wait for another node or for the client, so it cannot keep time itself.
        thread().spawn_scoped(scope, move || beat(&ended, |it| writer.lock().send(it)))?;
        let replies = thread().spawn_scoped(scope, move || {
            let received = receive_all(&mut reader, |bytes| match is_stopping() {
                false => back.pass(bytes),
                true if back.pass_last(bytes)? => Err(ErrorKind::Interrupted.into()),
                true => Ok(()),
            });
            let last_words = match &received {
                _ if is_stopping() => Some(shutting_down()),
                Err(cause) => Some(lost(cause)),
                Ok(()) => None,
            };
            back.close(last_words.as_ref());
            let _ = socket.shutdown(Shutdown::Both);
            reader.close();
            drop(going_on);
            received
        })?;
        let sent = front.serve(back, |bytes| writer.lock().send(&[&[DATA], bytes].concat()));
        // Node 0 may have last words even for a client that cannot be read.
        if writer.lock().send(&[END]).is_err() {
            writer.lock().close();
        }
        replies.join().unwrap_or(Ok(())).and(sent)
    })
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
        let received = match facing {
            Facing::Client => receive_all(&mut reader, |bytes| { socket }.write_all(bytes)),
            Facing::Server => feed_server(&mut reader, socket),
        };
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
    beat(ended, |message| writer.send(message))
}

fn beat(ended: &Receiver<()>, mut send: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    while ended.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        send(&[HEARTBEAT])?;
    }
    Ok(())
}

/// Gives `take` the bytes of the other end's socket, until that has no more. A heartbeat gives none.
fn receive_all(
    reader: &mut LinkReader,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        match reader.receive()?.as_slice() {
            [HEARTBEAT] => take(&[])?,
            [DATA, bytes @ ..] => take(bytes)?,
            [END] => return Ok(()),
            _ => return Err(ErrorKind::InvalidData.into()),
        }
    }
}

/// Returns only once the other end has closed the tunnel.
fn feed_server(reader: &mut LinkReader, mut socket: &TcpStream) -> io::Result<()> {
    loop {
        // A server that has stopped reading may have last words, which are still on their way.
        receive_all(reader, |bytes| socket.write_all(bytes).or(Ok(())))?;
        let _ = socket.shutdown(Shutdown::Write);
    }
}
