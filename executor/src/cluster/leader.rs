//! A follower's handle on its leader, for one term.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::{Receiver, unbounded};
use freshet_network::Link;
use freshet_storage::{Changes, Snapshot as Version, Staged, Store};
use freshet_types::{Error, Result};

use super::line::{Line, MESSAGE, Term};
use super::protocol::{Answer, Command, Delta, SpaceName};
use super::{Mesh, Node, wire};
use crate::hub::Hub;
use crate::snapshot::State;
use crate::state::layout::OrSqlError;

pub struct Leader {
    pub node: Arc<Node>,
    pub term: Arc<Term>,
    pub commands: Receiver<Command>,
    /// Apart from the commands, since an epoch commits while the next one computes.
    decisions: Receiver<()>,
    line: Arc<Line>,
}

impl Leader {
    pub(super) fn new(
        hub: &Arc<Hub>,
        node: &Arc<Node>,
        term: &Arc<Term>,
        link: Link,
    ) -> Result<Leader> {
        let (weak, beating, hearing) = (Arc::downgrade(hub), Arc::clone(node), Arc::clone(node));
        let beat = move || Some(wire::encode(&Answer::Status(beating.status(&*weak.upgrade()?))));
        let (line, ear) = Line::open(link, node.name(0), term, beat)?;
        // The leader waits for an answer to each epoch, so they hold the commands of one at most.
        let ((command, commands), (decision, decisions)) = (unbounded(), unbounded());
        ear.listen(move |message| match message {
            Command::Keep(needs) => hearing.pins.keep(&needs),
            Command::Committed(needs) => {
                _ = decision.send(());
                hearing.pins.keep(&needs);
            }
            other => _ = command.send(other),
        })?;
        Ok(Leader { node: Arc::clone(node), term: Arc::clone(term), commands, decisions, line })
    }

    pub fn answer(&self, answer: &Answer) {
        self.line.send(MESSAGE, wire::encode(answer));
    }

    /// Ends the term for something that has gone wrong here, unless it has ended already.
    pub fn fail(&self, error: Error) -> Error {
        self.term.end(error.context(format_args!("on {}", self.node.name(self.node.number()))))
    }

    /// Takes in what the leader has said of an epoch that is to be prepared.
    pub fn conclude(
        &self,
        state: &mut State,
        changes: &mut Changes,
        delta: Delta,
        dropped: Vec<SpaceName>,
    ) {
        let earlier = state.membership;
        delta.apply(state);
        if state.membership != earlier {
            changes.add(state.membership.to_run(self.node.number()));
            changes.precede_drops();
        }
        dropped.into_iter().for_each(|space| changes.drop_space(space.into()));
    }

    /// Makes an epoch durable, votes for it, and waits to hear that it counts. If the term ends
    /// first, the epoch stays prepared until the next one begins.
    pub fn commit(&self, store: &Store, staged: Staged) -> Result<Version> {
        let written = self.node.on_disk(|| store.prepare(&staged).or_sql_error());
        written.map_err(|error| self.fail(error))?;
        self.node.voted.store(staged.epoch(), SeqCst);
        self.answer(&Answer::Prepared(self.node.pins.needs()));
        self.term.wait(&self.decisions)?;
        let shown = self.node.on_disk(|| store.confirm(staged).or_sql_error());
        shown.map_err(|error| self.fail(error))
    }

    pub(super) fn connect(&self, state: &State, workers: usize) -> Result<Arc<Mesh>> {
        let membership = state.membership;
        Mesh::connect(&self.node, (&self.term, membership.term), membership.nodes, workers)
    }
}
