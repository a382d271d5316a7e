//! Questions that one node asks another and waits for: reads, and what a follower's deliveries
//! have to tell the coordinator. Each has a link to itself for as long as it takes.

use std::io;
use std::sync::Weak;
use std::time::{Duration, Instant};

use freshet_catalog::ObjectId;
use freshet_network::Link;
use freshet_storage::Epoch;
use freshet_types::{Result, error};
use serde::{Deserialize, Serialize};

use super::door::Purpose;
use super::line::{SILENCE, out_of_turn, unreachable};
use super::reads::{Found, Read};
use super::wire::{self, Rows};
use super::Node;
use crate::coordinator::Request;
use crate::hub::Hub;
use crate::panics;
use crate::problems::Problems;
use crate::progress::Refill;
use crate::threads::shutting_down;

/// So many links to each node are kept for the next question.
const MAX_IDLE_LINKS: usize = 32;
/// How long a read waits for its epoch to be staged, and how often it says so meanwhile.
const STAGING_PATIENCE: Duration = Duration::from_secs(60);
const STAGING_BEAT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Question {
    Read { epoch: Epoch, term: u64, read: Read },
    Delivered { sink: ObjectId, acks: Rows, problems: Problems, refill: Option<Refill> },
    Resync { sink: ObjectId, target: Option<String>, refills: bool },
    Barrier,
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

    /// Passes a request of one of this node's deliveries on to the coordinator.
    pub fn forward(&self, request: Request) -> Result<()> {
        let (question, reply) = match request {
            Request::Delivered { sink, acks, problems, refill, .. } => {
                (Question::Delivered { sink, acks: Rows::pack(&acks), problems, refill }, None)
            }
            Request::Resync { sink, target, refills, reply } => {
                (Question::Resync { sink, target, refills }, Some(reply))
            }
            Request::Barrier(reply) => (Question::Barrier, Some(reply)),
            _ => return Err(out_of_turn()),
        };
        self.ask(0, &question)?;
        reply.inspect(|reply| _ = reply.send(Ok(())));
        Ok(())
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
    loop {
        let question = link.receive()?;
        let reply = panics::contain(|| {
            let hub = hub.upgrade().ok_or_else(shutting_down)?;
            answer(&hub, from, wire::decode(&question)?, &mut || _ = link.send(&[]))
        });
        link.send(&wire::encode(&reply))?;
    }
}

fn answer(hub: &Hub, from: usize, question: Question, beat: &mut dyn FnMut()) -> Result<Found> {
    let node = hub.node.as_ref().ok_or_else(out_of_turn)?;
    match question {
        Question::Read { epoch, term, read } => {
            let (started, name) = (Instant::now(), node.name(node.number()));
            while started.elapsed() < STAGING_PATIENCE {
                let version = node.pins.version(epoch, term, STAGING_BEAT);
                let found = version.and_then(|it| it.map(|it| read.run(&it)).transpose());
                match found.map_err(|error| error.context(format_args!("could not read {name}")))? {
                    Some(found) => return Ok(found),
                    None => beat(),
                }
            }
            return Err(error!(IoError, "{name} has not reached epoch {epoch}"));
        }
        Question::Delivered { sink, acks, problems, refill } => {
            let acks = acks.unpack();
            hub.send(Request::Delivered { sink, node: from, acks, problems, refill })?;
        }
        Question::Resync { sink, target, refills } => {
            let request = |reply| Request::Resync { sink, target, refills, reply };
            hub.request_while(&hub.closing, beat, request)?;
        }
        Question::Barrier => hub.request_while(&hub.closing, beat, Request::Barrier)?,
    }
    Ok(Found::Nothing)
}
