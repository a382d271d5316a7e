//! What statements and deliveries ask of the coordinator.

use std::sync::Arc;

use crossbeam_channel::Sender;
use freshet_catalog::{Alteration, Catalog, ObjectId};
use freshet_storage::RunBuilder;
use freshet_types::{Batch, Datum, Result, error};
use serde::{Deserialize, Serialize};

use super::epoch::Draft;
use super::{Coordinator, Creation, WriteSet};
use crate::cluster::wire::Json;
use crate::connect;
use crate::dataflow::Input;
use crate::gap::Log;
use crate::placement::Home;
use crate::problems::Problems;
use crate::progress::{Position, Refill};
use crate::state::layout;

/// Receives a request's outcome once its epoch is durable.
pub type Reply<T = ()> = Sender<Result<T>>;

/// Something to include in the next epoch.
pub enum Request {
    /// Replies with the id of the last object.
    Create(Creation, Reply<ObjectId>),
    /// Replies with a description of each dependent that went too.
    Drop { objects: Vec<ObjectId>, cascade: bool, reply: Reply<Vec<String>> },
    /// Replies as a drop does.
    Alter {
        alteration: Alteration,
        /// The catalog that it was bound against.
        bound: Arc<Catalog>,
        reply: Reply<Vec<String>>,
    },
    /// Replies with a notice for each table that has dropped late rows.
    Write(Vec<WriteSet>, Reply<Vec<String>>),
    /// A sink's target has confirmed, or refused for good, some entries of its queue.
    Delivered {
        sink: ObjectId,
        /// The node that has delivered them.
        node: usize,
        acks: Batch,
        problems: Problems,
        /// How far its refill has got, if these writes were part of one.
        refill: Option<Refill>,
    },
    /// Stores how far a sink's transactions have got, and removes that much of its journal.
    Transacted(Transacted, Option<Reply>),
    /// Notes the identity of a keyed sink's target, and if it `refills`, has every key written again.
    Resync { sink: ObjectId, target: Option<String>, refills: bool, reply: Reply },
    /// Has a table that follows PostgreSQL be copied again, or all those of a source.
    CopyAgain(ObjectId, Reply),
    /// Pauses a connector, or has it go on.
    Pause { object: ObjectId, is_paused: bool, reply: Reply },
    /// Moves the readers of a source to what its log still has, and replies with what they missed.
    AcceptGap { source: ObjectId, log: Log, reply: Reply<Vec<String>> },
    /// Removes a subscription's changes from before a time.
    Expire { subscription: ObjectId, before_ms: u64 },
    /// Replies once everything requested earlier is committed.
    Barrier(Reply),
}

/// How far a sink's transactions have got.
#[derive(Serialize, Deserialize)]
pub struct Transacted {
    pub sink: ObjectId,
    pub position: Json<Position>,
    pub problems: Problems,
    /// The term in which it was sent, and a number that rises with each. One from another node may
    /// come twice or be overtaken, and must not replace the receipt of a later transaction.
    pub term: u64,
    pub number: u64,
}

impl Draft {
    /// A table's rows have one shape throughout an epoch.
    pub(super) fn must_put_off(&self, request: &Request) -> bool {
        let Request::Alter { alteration, .. } = request else { return false };
        alteration.objects.iter().any(|object| self.tables.contains_key(&object.id))
    }

    fn move_position(&mut self, sink: ObjectId, position: Position) -> Result<()> {
        let object = self.state.catalog.require(sink)?;
        if object.has_failed() {
            object.check_readable()?;
        }
        if position.delivered > self.state.progress(sink).position.delivered {
            let mut ack = Batch::new();
            ack.push_datums([Datum::Int(position.delivered as i64)], 1);
            self.give(sink, Input::Acks, 0, Arc::new(ack));
        }
        self.progress_mut(sink).position = position;
        Ok(())
    }

    /// Notes how far `node` has got with its part of a refill.
    fn advance_refill(&mut self, sink: ObjectId, reached: Refill, node: usize) -> Result<()> {
        let target = connect::sink(self.state.catalog.require(sink)?);
        let (part, parts) = match target {
            Ok(Some(it)) if Home::of(sink, &*it) == Home::ByKey => {
                (node, self.state.membership.nodes)
            }
            _ => (0, 1),
        };
        self.progress_mut(sink).advance_refill(reached, part, parts);
        Ok(())
    }

    fn expire(&mut self, subscription: ObjectId, before_ms: u64) {
        if self.state.catalog.get(subscription).is_some() {
            let mut writes = RunBuilder::new(layout::rows(subscription));
            writes.raise_floor(&before_ms.to_be_bytes());
            self.changes.add(writes.finish());
        }
    }

    fn pause(&mut self, id: ObjectId, is_paused: bool) -> Result<()> {
        let object = self.state.catalog.require(id)?;
        if object.has_failed() {
            object.check_readable()?;
        }
        tracing::info!("{object} is {}", if is_paused { "paused" } else { "resumed" });
        self.progress_mut(id).is_paused = is_paused;
        self.needs_reconciling = true;
        if !is_paused {
            self.retry_readers(id);
        }
        Ok(())
    }
}

impl Coordinator {
    fn record_position(&mut self, report: Transacted, draft: &mut Draft) -> Result<()> {
        let Transacted { sink, position: Json(position), problems, term, number } = report;
        if term != draft.state.membership.term {
            return Err(error!(IoError, "the cluster has formed again"));
        }
        if self.runtime.recorded.get(&sink).is_some_and(|&last| last >= number) {
            return Ok(());
        }
        draft.problems.entry(sink).or_default().append(problems);
        draft.move_position(sink, position)?;
        self.runtime.recorded.insert(sink, number);
        Ok(())
    }

    pub(super) fn apply(&mut self, request: Request, draft: &mut Draft) -> Result<()> {
        match request {
            Request::Create(creation, reply) => {
                let outcome = match creation.definition.objects[0].replaces() {
                    Some(_) => self.begin_replacement(creation, draft)?,
                    None => self.create(creation, draft)?,
                };
                draft.answer(reply, outcome);
            }
            Request::Alter { alteration, bound, reply } => {
                let outcome = match alteration.rekeyed(&bound) {
                    Some(_) => self.rekey(&alteration, &bound, draft)?,
                    None => draft.alter(&alteration, &bound),
                };
                draft.answer(reply, outcome);
                self.reconcile(draft, &[])?;
            }
            Request::Drop { objects, cascade, reply } => {
                draft.take_drop(objects, cascade, reply);
                self.reconcile(draft, &[])?;
            }
            Request::Write(write_sets, reply) => draft.take_write(write_sets, reply),
            Request::Delivered { sink, node, acks, problems, refill } => {
                draft.give(sink, Input::Acks, 0, Arc::new(acks));
                draft.problems.entry(sink).or_default().append(problems);
                if let Some(reached) = refill.filter(|_| draft.is_live(sink)) {
                    draft.advance_refill(sink, reached, node)?;
                }
            }
            Request::Transacted(report, reply) => {
                let outcome = self.record_position(report, draft);
                reply.into_iter().for_each(|reply| draft.answer(reply, outcome.clone()));
            }
            Request::Resync { sink, target, refills, reply } => {
                // Another node may have told of this target, or of another, since this one looked.
                let known = draft.state.progress(sink).target.as_ref();
                let refills = known.zip(target.as_ref()).map_or(refills, |(a, b)| a != b);
                let asked = refills.then_some(draft.before.epoch() + 1);
                if draft.is_live(sink) {
                    draft.progress_mut(sink).resync(target, asked);
                }
                draft.answer(reply, Ok(()));
            }
            Request::CopyAgain(id, reply) => {
                let object = draft.state.catalog.require(id).cloned();
                let outcome = object.map(|object| draft.copy_again(&object));
                draft.answer(reply, outcome);
                self.reconcile(draft, &[])?;
            }
            Request::Pause { object, is_paused, reply } => {
                let outcome = draft.pause(object, is_paused);
                draft.answer(reply, outcome);
                self.reconcile(draft, &[])?;
            }
            Request::AcceptGap { source, log, reply } => {
                let outcome = self.accept_gap(source, &log, draft);
                draft.answer(reply, outcome);
                self.reconcile(draft, &[])?;
            }
            Request::Expire { subscription, before_ms } => draft.expire(subscription, before_ms),
            Request::Barrier(reply) => draft.take_barrier(reply),
        }
        Ok(())
    }
}
