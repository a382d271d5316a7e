//! The lines between every two nodes, over which timely's workers talk.
//!
//! Timely panics when a socket fails. So it is given a [`Stream`] that never does: once the term
//! has ended, that discards what is written, and ends what is read as a peer does that has finished.
//!
//! Timely has no back-pressure either. Rows that are sent to another node count against their
//! sender until the receiver is done with them, and says so with a [`Credit`].

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use freshet_network::Link;
use freshet_types::{Result, error};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use timely::communication::Hooks;
use timely::communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely::communication::allocator::zero_copy::stream::Stream as TimelyStream;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::networking::MessageHeader;

use super::door::Purpose;
use super::line::{CREDIT, Ear, Line, MESSAGE, Term};
use super::{Node, wire};

/// A header with nothing after it, which is how timely says that it has finished.
const END: [u8; 48] = [0; 48];

/// A link that another node has made for its workers.
pub struct Arrival {
    pub term: u64,
    pub from: usize,
    pub link: Link,
}

/// This node's place among the nodes of a term.
pub struct Mesh {
    pub node: usize,
    pub nodes: usize,
    /// How many each node has.
    pub workers: usize,
    pub term: Arc<Term>,
    /// By node. There is none to this one.
    lines: Vec<Option<Arc<Line>>>,
    /// Their other halves, until timely is given them.
    ears: Mutex<Vec<Option<Ear>>>,
    /// What each outlet has in flight, by its number.
    outlets: Mutex<HashMap<u64, Weak<AtomicUsize>>>,
    next_outlet: AtomicU64,
}

/// Says to an outlet on `node` that so many of its bytes have been consumed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Credit {
    pub node: usize,
    pub outlet: u64,
    pub bytes: usize,
}

impl Mesh {
    /// Each node calls those after it, and waits for those before it.
    pub(super) fn connect(
        node: &Node,
        (term, id): (&Arc<Term>, u64),
        nodes: usize,
        workers: usize,
    ) -> Result<Arc<Mesh>> {
        let (mut lines, mut ears): (Vec<_>, Vec<_>) = (0..nodes).map(|_| (None, None)).unzip();
        let mut add = |peer: usize, link| -> Result<()> {
            let (line, ear) = Line::open(link, node.name(peer), term, || None)?;
            (lines[peer], ears[peer]) = (Some(line), Some(ear));
            Ok(())
        };
        for peer in node.number() + 1..nodes {
            add(peer, node.dial(peer, Purpose::Mesh(id))?)?;
        }
        let mut missing = node.number();
        while missing > 0 {
            let arrival = term.wait(&node.meshes.1)?;
            if arrival.term == id && arrival.from < node.number() {
                add(arrival.from, arrival.link)?;
                missing -= 1;
            }
        }
        let (node, term, ears) = (node.number(), Arc::clone(term), Mutex::new(ears));
        let (outlets, next_outlet) = Default::default();
        Ok(Arc::new(Mesh { node, nodes, workers, term, lines, ears, outlets, next_outlet }))
    }

    /// Starts timely's threads for the network. The guard waits for them, so the term must end first.
    pub fn start(self: &Arc<Mesh>) -> Result<(Vec<AllocatorBuilder>, CommsGuard)> {
        let ears = std::mem::take(&mut *self.ears.lock());
        let streams = self.lines.iter().zip(ears).map(|(line, ear)| {
            let mesh = Arc::clone(self);
            let inflow = Inflow { ear: Some(ear?), mesh, bytes: Vec::new(), read: 0, whole: 0 };
            Some(Stream { line: line.clone()?, inflow: Arc::new(Mutex::new(inflow)) })
        });
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(self.workers, hooks.refill.clone(), None);
        let started = initialize_networking_from_sockets(
            local,
            streams.collect(),
            self.node,
            self.workers,
            hooks,
        );
        let (builders, guard) =
            started.map_err(|cause| error!(IoError, "could not start workers: {cause}"))?;
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), guard))
    }

    /// Whether a worker is on this node.
    pub fn has(&self, worker: usize) -> bool {
        worker / self.workers == self.node
    }

    /// The number by which credits find an outlet's count.
    pub fn register(&self, in_flight_bytes: &Arc<AtomicUsize>) -> u64 {
        let (number, mut outlets) = (self.next_outlet.fetch_add(1, Relaxed), self.outlets.lock());
        if outlets.len() == outlets.capacity() {
            outlets.retain(|_, count| count.strong_count() > 0);
        }
        outlets.insert(number, Arc::downgrade(in_flight_bytes));
        number
    }

    pub fn give(&self, credit: Credit) {
        if let Some(Some(line)) = self.lines.get(credit.node) {
            line.send(CREDIT, wire::encode(&credit));
        }
    }

    fn take(&self, credit: Credit) {
        if let Some(count) = self.outlets.lock().get(&credit.outlet).and_then(Weak::upgrade) {
            count.fetch_sub(credit.bytes, Relaxed);
        }
    }
}

/// A line, as timely wants it.
#[derive(Clone)]
struct Stream {
    line: Arc<Line>,
    inflow: Arc<Mutex<Inflow>>,
}

/// Hands timely only whole messages, so that it can be told at any moment that there are no more.
struct Inflow {
    /// `None` once the end is in `bytes`.
    ear: Option<Ear>,
    mesh: Arc<Mesh>,
    bytes: Vec<u8>,
    /// How many of them timely has, and how many it may have.
    read: usize,
    whole: usize,
}

impl Inflow {
    /// Waits for more whole messages.
    fn fill(&mut self) {
        self.bytes.drain(..self.whole);
        (self.read, self.whole) = (0, 0);
        while let Some(ear) = self.ear.as_mut().filter(|_| self.whole == 0) {
            match ear.receive() {
                Ok((MESSAGE, bytes)) if self.bytes.is_empty() => self.bytes = bytes,
                Ok((MESSAGE, bytes)) => self.bytes.extend(bytes),
                Ok((_, credit)) => {
                    wire::decode(&credit).into_iter().for_each(|it| self.mesh.take(it))
                }
                Err(_) => self.bytes = END.to_vec(),
            }
            while let Some(header) = MessageHeader::try_read(&self.bytes[self.whole..]) {
                self.whole += header.required_bytes();
                if header.length == 0 {
                    self.bytes.truncate(self.whole);
                    self.ear = None;
                }
            }
        }
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let inflow = &mut *self.inflow.lock();
        if inflow.read == inflow.whole {
            inflow.fill();
        }
        let length = (&inflow.bytes[inflow.read..inflow.whole]).read(out)?;
        inflow.read += length;
        Ok(length)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut message = Vec::with_capacity(bytes.len() + 1);
        message.extend_from_slice(bytes);
        self.line.send(MESSAGE, message);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TimelyStream for Stream {
    fn try_clone(&self) -> io::Result<Stream> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    /// The line is closed when its term ends.
    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
