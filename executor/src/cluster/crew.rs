//! The leader's handle on its followers, for one term. Dropping it ends the term.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, unbounded};
use freshet_network::Link;
use freshet_storage::{Changes, Snapshot as Version, Staged, Store};
use freshet_types::Result;
use parking_lot::Mutex;

use super::line::{Line, MESSAGE, Term};
use super::protocol::{Answer, Command, Delta};
use super::wire::{self, Bytes};
use super::{Mesh, Node};
use crate::coordinator::Demand;
use crate::hub::Hub;
use crate::snapshot::State;
use crate::state::layout::OrSqlError;

pub struct Crew {
    node: Arc<Node>,
    pub term: Arc<Term>,
    /// Node 1 is the first.
    members: Vec<Member>,
    /// The state as the followers know it.
    shared: Mutex<State>,
    /// Whether any follower has been too far past its memory limit since the last stage began.
    pub is_overloaded: Arc<AtomicBool>,
}

struct Member {
    line: Arc<Line>,
    answers: Receiver<Answer>,
    /// Apart from the answers, since an epoch commits while the next one computes.
    votes: Receiver<()>,
    demand: Arc<Mutex<Demand>>,
}

impl Crew {
    pub(super) fn new(hub: &Arc<Hub>, node: &Arc<Node>) -> Crew {
        let (node, shared) = (Arc::clone(node), Mutex::new(State::empty()));
        let (members, is_overloaded) = Default::default();
        Crew { node, term: Term::begin(hub), members, shared, is_overloaded }
    }

    /// Takes on node `number` of so many `nodes`. The crew is of use only if it gets them all.
    pub(super) fn add(
        &mut self,
        hub: &Arc<Hub>,
        link: Link,
        number: usize,
        nodes: usize,
    ) -> Result<()> {
        let node = Arc::clone(&self.node);
        let beat = move || Some(wire::encode(&Command::Keep(node.release(nodes))));
        let (line, ear) = Line::open(link, self.node.name(number), &self.term, beat)?;
        // Each holds at most the answer to the last command.
        let ((answer, answers), (vote, votes)) = (unbounded(), unbounded());
        let (node, hub) = (Arc::clone(&self.node), Arc::downgrade(hub));
        let (demand, is_overloaded) = (Arc::<Mutex<Demand>>::default(), self.is_overloaded.clone());
        self.members.push(Member { line, answers, votes, demand: Arc::clone(&demand) });
        ear.listen(move |message| match message {
            Answer::Status(status) => node.note_status(number, status),
            Answer::Prepared(needs) => {
                node.peers.lock()[number].status.needs = needs;
                _ = vote.send(());
            }
            Answer::Overloaded => is_overloaded.store(true, Relaxed),
            Answer::News(news) => {
                *demand.lock() = news;
                hub.upgrade().inspect(|hub| hub.wake());
            }
            other => _ = answer.send(other),
        })
    }

    /// The numbers of the followers.
    pub fn followers(&self) -> std::ops::Range<usize> {
        1..self.members.len() + 1
    }

    /// What a follower's readers have queued.
    pub fn demand(&self, follower: usize) -> Demand {
        *self.members[follower - 1].demand.lock()
    }

    pub fn tell(&self, follower: usize, command: &Command) {
        self.members[follower - 1].line.send(MESSAGE, wire::encode(command));
    }

    pub fn tell_all(&self, command: &Command) {
        let message = wire::encode(command);
        self.members.iter().for_each(|member| member.line.send(MESSAGE, message.clone()));
    }

    /// Waits for a follower's answer to its last command.
    pub fn answer(&self, follower: usize) -> Result<Answer> {
        self.timed(|| self.term.wait(&self.members[follower - 1].answers))
    }

    /// As [`Crew::answer`], for no longer than `patience`.
    pub fn answer_within(&self, follower: usize, patience: Duration) -> Option<Answer> {
        self.timed(|| self.members[follower - 1].answers.recv_timeout(patience).ok())
    }

    fn timed<T>(&self, wait: impl FnOnce() -> T) -> T {
        let (started, outcome) = (Instant::now(), wait());
        self.node.waited_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        outcome
    }

    /// Brings the followers' state up to `state`.
    pub fn share(&self, state: &State) {
        let earlier = std::mem::replace(&mut *self.shared.lock(), state.clone());
        if let Some(delta) = Delta::between(&earlier, state) {
            self.tell_all(&Command::Learn(delta));
        }
    }

    /// Has the followers make their part of an epoch durable, and gives them `parcels`, by node.
    pub fn prepare(&self, state: &State, changes: &Changes, mut parcels: Vec<Vec<Bytes>>) {
        let earlier = std::mem::replace(&mut *self.shared.lock(), state.clone());
        let delta = Delta::new(&earlier, state);
        for follower in self.followers() {
            let delta = delta.clone();
            let dropped = changes.dropped().iter().map(|&space| space.into()).collect();
            let parcels = parcels.get_mut(follower).map(std::mem::take).unwrap_or_default();
            self.tell(follower, &Command::Prepare { delta, dropped, parcels });
        }
    }

    /// Commits this node's part once all the others are durable. That is the moment at which the
    /// epoch counts, whether or not they hear of it.
    pub fn commit(&self, store: &Store, staged: Staged) -> Result<Version> {
        self.timed(|| self.members.iter().try_for_each(|member| self.term.wait(&member.votes)))?;
        let written = self.node.on_disk(|| store.commit(staged).or_sql_error());
        let version = written.map_err(|error| self.term.end(error))?;
        self.node.epochs.fetch_add(1, Relaxed);
        Ok(version)
    }

    /// Lets the followers show the epoch that has been committed.
    pub fn announce(&self) {
        self.tell_all(&Command::Committed(self.node.release(self.followers().end)));
    }

    /// Has all the nodes connect their workers.
    pub fn connect(&self, workers: usize) -> Result<Arc<Mesh>> {
        self.tell_all(&Command::Begin { workers });
        let id = self.shared.lock().membership.term;
        Mesh::connect(&self.node, (&self.term, id), self.followers().end, workers)
            .map_err(|error| self.term.end(error))
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.term.dissolve();
    }
}
