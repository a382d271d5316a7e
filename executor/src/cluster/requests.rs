//! Questions that one node asks another and waits for: reads, and what a follower's deliveries
//! have to tell the coordinator. Each has a link to itself for as long as it takes.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use freshet_catalog::ObjectId;
use freshet_network::Link;
use freshet_storage::{Epoch, Snapshot as Version};
use freshet_types::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::door::Purpose;
use super::line::{SILENCE, out_of_turn, unreachable};
use super::reads::{Found, MAX_ANSWER_BYTES, Read};
use super::wire::{self, Bytes, Rows};
use super::{Lease, Node};
use crate::coordinator::{Request, Transacted};
use crate::dataflow::AllWork;
use crate::hub::Hub;
use crate::panics;
use crate::problems::Problems;
use crate::progress::Refill;
use crate::snapshot::parts::Entries;
use crate::threads::shutting_down;

/// So many links to each node are kept for the next question.
const MAX_IDLE_LINKS: usize = 32;
/// How long a read waits for its epoch to be staged, and how often it says so meanwhile.
const STAGING_PATIENCE: Duration = Duration::from_secs(60);
const STAGING_BEAT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Question {
    Read {
        epoch: Epoch,
        term: u64,
        read: Read,
    },
    /// The next records of the whole store. The link keeps the place.
    Records {
        epoch: Epoch,
        term: u64,
        bytes: usize,
    },
    Delivered {
        sink: ObjectId,
        acks: Rows,
        problems: Problems,
        refill: Option<Refill>,
    },
    Transacted {
        report: Transacted,
        awaits_commit: bool,
    },
    Resync {
        sink: ObjectId,
        target: Option<String>,
        refills: bool,
    },
    Barrier,
    /// What its operators have done.
    Work,
}

impl Node {
    /// Every question may be asked twice.
    pub(super) fn ask(&self, node: usize, question: &Question) -> Result<Found> {
        let (question, idle) = (wire::encode(question), self.idle_links.get(node));
        let mut kept = idle.and_then(|idle| idle.lock().pop());
        loop {
            let is_fresh = kept.is_none();
            let mut link = kept.take().map_or_else(|| self.dial_to_ask(node), Ok)?;
            match exchange(&mut link, &question) {
                Ok(reply) => {
                    let idle = idle.map(|idle| idle.lock());
                    if let Some(mut idle) = idle.filter(|idle| idle.len() < MAX_IDLE_LINKS) {
                        idle.push(link);
                    }
                    return wire::decode(&reply)?;
                }
                Err(cause) => {
                    idle.inspect(|idle| idle.lock().clear());
                    // A kept link may be to a process that has since been replaced.
                    if is_fresh || cause.kind() == io::ErrorKind::WouldBlock {
                        return Err(unreachable(&self.name(node), &cause));
                    }
                }
            }
        }
    }

    /// Whatever keeps the node from answering is no fault of the one who asks, and may pass.
    fn dial_to_ask(&self, node: usize) -> Result<Link> {
        self.dial(node, Purpose::Ask).map_err(|error| {
            let failure = error!(IoError, "{}", error.message);
            error.hint.iter().fold(failure, |failure, hint| failure.with_hint(hint))
        })
    }

    /// Adds to node 0's `work` that of each node which runs and answers.
    pub fn add_work(&self, work: &mut AllWork) {
        for node in self.running_followers() {
            let Ok(Found::Work(theirs)) = self.ask(node, &Question::Work) else { continue };
            for (object, all) in theirs {
                work.get_mut(&object).into_iter().flatten().zip(all).for_each(|(a, b)| *a += b);
            }
        }
    }

    /// Passes a request of one of this node's deliveries on to the coordinator.
    pub fn forward(&self, hub: &Hub, request: Request) -> Result<()> {
        let (question, reply) = match request {
            Request::Delivered { sink, acks, problems, refill, .. } => {
                (Question::Delivered { sink, acks: Rows::pack(&acks), problems, refill }, None)
            }
            Request::Transacted(report, reply) => {
                (Question::Transacted { report, awaits_commit: reply.is_some() }, reply)
            }
            Request::Resync { sink, target, refills, reply } => {
                (Question::Resync { sink, target, refills }, Some(reply))
            }
            Request::Barrier(reply) => (Question::Barrier, Some(reply)),
            _ => return Err(out_of_turn()),
        };
        // As on node 0, the sender's next snapshot shows what it has asked for.
        if let Found::Committed(epoch) = self.ask(0, &question)?
            && hub.snapshot_after(epoch - 1, SILENCE).epoch() < epoch
        {
            return Err(self.obstacle());
        }
        reply.inspect(|reply| _ = reply.send(Ok(())));
        Ok(())
    }
}

/// The records of another node's store, for a backup.
pub struct Records {
    lease: Arc<Lease>,
    node: usize,
    link: Link,
}

impl Records {
    pub fn open(lease: &Arc<Lease>, node: usize) -> Result<Records> {
        Ok(Records { lease: Arc::clone(lease), node, link: lease.node.dial_to_ask(node)? })
    }

    /// As [`Entries::fill`].
    pub fn fill(&mut self, out: &mut Vec<u8>, bytes: usize) -> Result<u64> {
        let (Lease { node, epoch, membership, .. }, mut keys) = (&*self.lease, 0);
        while out.len() < bytes {
            let bytes = MAX_ANSWER_BYTES.min(bytes - out.len());
            let question = Question::Records { epoch: *epoch, term: membership.term, bytes };
            let reply = exchange(&mut self.link, &wire::encode(&question))
                .map_err(|cause| unreachable(&node.name(self.node), &cause))?;
            match wire::decode::<Result<Found>>(&reply)?? {
                Found::Records(Bytes(records), _) if records.is_empty() => break,
                Found::Records(Bytes(records), count) => {
                    out.extend(records);
                    keys += count;
                }
                _ => return Err(out_of_turn()),
            }
        }
        Ok(keys)
    }
}

/// An empty message says that the answer is on its way.
fn exchange(link: &mut Link, question: &[u8]) -> io::Result<Vec<u8>> {
    link.set_send_timeout(Some(SILENCE))?;
    link.send(question)?;
    loop {
        let reply = link.receive()?;
        if !reply.is_empty() {
            return Ok(reply);
        }
    }
}

/// Answers the questions of node `from` until it closes the link.
pub fn serve(hub: &Weak<Hub>, from: usize, mut link: Link) -> io::Result<()> {
    link.set_send_timeout(Some(SILENCE))?;
    let mut entries = None;
    loop {
        let question = link.receive()?;
        let reply = panics::contain(|| {
            let hub = hub.upgrade().ok_or_else(shutting_down)?;
            answer(&hub, from, wire::decode(&question)?, &mut entries, &mut || _ = link.send(&[]))
        });
        link.send(&wire::encode(&reply))?;
    }
}

fn answer(
    hub: &Hub,
    from: usize,
    question: Question,
    entries: &mut Option<Entries>,
    beat: &mut dyn FnMut(),
) -> Result<Found> {
    let node = hub.node.as_ref().ok_or_else(out_of_turn)?;
    let here =
        |error: Error| error.context(format_args!("could not read {}", node.name(node.number())));
    match question {
        Question::Read { epoch, term, read } => {
            return pinned(node, epoch, term, beat).and_then(|it| read.run(&it)).map_err(here);
        }
        Question::Records { epoch, term, bytes } => {
            let entries = match entries {
                Some(entries) => entries,
                None => {
                    entries.insert(Entries::new(pinned(node, epoch, term, beat).map_err(here)?))
                }
            };
            let mut records = Vec::new();
            let keys = entries.fill(&mut records, bytes).map_err(here)?;
            return Ok(Found::Records(Bytes(records), keys));
        }
        Question::Delivered { sink, acks, problems, refill } => {
            let acks = acks.unpack();
            hub.send(Request::Delivered { sink, node: from, acks, problems, refill })?;
            return Ok(Found::Nothing);
        }
        Question::Transacted { report, awaits_commit: false } => {
            return hub.send(Request::Transacted(report, None)).map(|()| Found::Nothing);
        }
        Question::Transacted { report, awaits_commit: true } => {
            hub.request_while(&hub.closing, beat, |reply| Request::Transacted(report, Some(reply)))?
        }
        Question::Resync { sink, target, refills } => {
            let request = |reply| Request::Resync { sink, target, refills, reply };
            hub.request_while(&hub.closing, beat, request)?;
        }
        Question::Work => return Ok(Found::Work(hub.activity.work(&hub.store.committed()))),
        Question::Barrier => hub.request_while(&hub.closing, beat, Request::Barrier)?,
    }
    Ok(Found::Committed(hub.snapshot().epoch()))
}

/// The version of an epoch. A backfill may ask for one that is still being staged here.
fn pinned(node: &Node, epoch: Epoch, term: u64, beat: &mut dyn FnMut()) -> Result<Version> {
    let started = Instant::now();
    while started.elapsed() < STAGING_PATIENCE {
        match node.pins.version(epoch, term, STAGING_BEAT)? {
            Some(version) => return Ok(version),
            None => beat(),
        }
    }
    Err(error!(IoError, "it has not reached epoch {epoch}"))
}
