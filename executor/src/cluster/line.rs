//! The links that last for a term. Each beats like a heart, so silence is a failure, and the first
//! to fail ends the term and with it all the others.

use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, select_biased};
use freshet_network::{Link, LinkReader, LinkWriter};
use freshet_types::{Error, Result, error};
use parking_lot::Mutex;

use super::wire;
use crate::hub::Hub;
use crate::threads;

/// How often a line says that its node is alive.
const BEAT: Duration = Duration::from_millis(200);
/// How long a node may be silent before it counts as lost.
pub const SILENCE: Duration = Duration::from_secs(5);

// The last byte of a message says what it is. An empty one is only a beat.
pub const MESSAGE: u8 = 0;
pub const CREDIT: u8 = 1;
/// Why the term has ended, so that a node which only passes that on is not taken for the cause.
const FAREWELL: u8 = 2;

/// A stretch of time in which all the nodes work together.
pub struct Term {
    cause: OnceLock<Error>,
    running: Mutex<Option<Sender<()>>>,
    /// Disconnected once it has ended.
    pub over: Receiver<()>,
    hub: Weak<Hub>,
}

impl Term {
    pub fn begin(hub: &Arc<Hub>) -> Arc<Term> {
        let (running, over) = crossbeam_channel::bounded(0);
        let (cause, running) = (OnceLock::new(), Mutex::new(Some(running)));
        Arc::new(Term { cause, running, over, hub: Arc::downgrade(hub) })
    }

    /// Ends it, unless it has ended, and gives the first cause.
    pub fn end(&self, cause: Error) -> Error {
        let first = self.cause.get_or_init(|| cause).clone();
        self.running.lock().take();
        self.hub.upgrade().inspect(|hub| hub.wake());
        first
    }

    /// Ends it for a reason that is no node's fault.
    pub fn dissolve(&self) -> Error {
        self.end(error!(IoError, "the cluster is forming again"))
    }

    pub fn check(&self) -> Result<()> {
        self.cause.get().cloned().map_or(Ok(()), Err)
    }

    /// The next message of a channel, unless the term ends first.
    pub fn wait<T>(&self, channel: &Receiver<T>) -> Result<T> {
        select_biased! {
            recv(channel) -> message => message.map_err(|_| self.dissolve()),
            recv(self.over) -> _ => Err(self.dissolve()),
        }
    }
}

/// The sending half of a line.
pub struct Line(Mutex<LinkWriter>);

/// The receiving half.
pub struct Ear {
    reader: LinkReader,
    /// The name of the node at the other end.
    peer: String,
    pub term: Arc<Term>,
}

impl Line {
    /// `beat` gives a message to send with each beat, if any.
    pub fn open(
        link: Link,
        peer: String,
        term: &Arc<Term>,
        beat: impl Fn() -> Option<Vec<u8>> + Send + 'static,
    ) -> Result<(Arc<Line>, Ear)> {
        (link.set_timeout(Some(SILENCE)).and_then(|()| link.set_send_timeout(Some(SILENCE))))
            .map_err(|cause| unreachable(&peer, &cause))?;
        let (reader, writer) = link.split();
        let line = Arc::new(Line(Mutex::new(writer)));
        let (beating, lasting) = (Arc::clone(&line), Arc::clone(term));
        threads::spawn("heartbeat".to_owned(), move || {
            while lasting.over.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                match beat() {
                    Some(message) => beating.send(MESSAGE, message),
                    None => beating.write(&[]),
                }
            }
            beating.send(FAREWELL, wire::encode(&lasting.dissolve()));
            beating.0.lock().close();
        })?;
        Ok((line, Ear { reader, peer, term: Arc::clone(term) }))
    }

    /// A failure is left for the ear to report, which may yet hear the real cause.
    pub fn send(&self, kind: u8, mut message: Vec<u8>) {
        message.push(kind);
        self.write(&message);
    }

    fn write(&self, message: &[u8]) {
        let mut writer = self.0.lock();
        if writer.send(message).is_err() {
            writer.close();
        }
    }
}

impl Ear {
    /// The next message and its kind. An error has ended the term.
    pub fn receive(&mut self) -> Result<(u8, Vec<u8>)> {
        loop {
            let received = self.reader.receive();
            let mut message =
                received.map_err(|cause| self.term.end(unreachable(&self.peer, &cause)))?;
            match message.pop() {
                None => {}
                Some(FAREWELL) => {
                    return Err(self.term.end(wire::decode(&message).unwrap_or_else(|it| it)));
                }
                Some(kind) => return Ok((kind, message)),
            }
        }
    }

    /// Gives each message to `hear` on a thread of its own, until the term ends.
    pub fn listen<T: serde::de::DeserializeOwned>(
        mut self,
        mut hear: impl FnMut(T) + Send + 'static,
    ) -> Result<()> {
        let listen = move || {
            while let Ok((_, message)) = self.receive() {
                match wire::decode(&message) {
                    Ok(message) => hear(message),
                    Err(error) => drop(self.term.end(error)),
                }
            }
        };
        threads::spawn("line".to_owned(), listen).map(drop)
    }
}

/// The error for a node whose link has failed.
pub fn unreachable(peer: &str, cause: &io::Error) -> Error {
    let cause = match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "it does not answer".to_owned(),
        ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
        _ => cause.to_string(),
    };
    error!(IoError, "{peer} is unreachable: {cause}")
        .with_hint("The cluster goes on by itself once every node is back.")
}

/// The error for a message that does not belong where it came.
pub fn out_of_turn() -> Error {
    error!(IoError, "another node has spoken out of turn")
}
