//! Brings the readers' chunks into an epoch.
//!
//! A chunk's rows, its problems and its offset go into the same commit, so each message counts
//! exactly once. A view takes each partition from exactly one reader: its own while it is behind,
//! and the shared one from the very offset at which it catches up.

use std::sync::Arc;

use freshet_catalog::{Body, Object, ObjectId};
use freshet_connectors::{Chunk, Share};
use freshet_types::{Batch, Datum, Error, Result, row};

use super::Coordinator;
use super::epoch::Draft;
use super::runtime::Subscriber;
use super::schedule::narrow;
use crate::cluster::protocol::TableChunk;
use crate::completion::chunk_width;
use crate::dataflow::Input;
use crate::gap::Log;
use crate::memory::Governor;
use crate::new_fields;
use crate::problems::{Problem, ProblemKind};
use crate::progress::Cursor;
use crate::reader::SourceReader;

impl Coordinator {
    pub(super) fn read_sources(&self, draft: &mut Draft) -> Result<()> {
        // Those that are behind go first, so that they meet the shared offsets before these move.
        let (shared, own): (Vec<_>, Vec<_>) =
            self.runtime.readers.iter().partition(|((source, owner), _)| source == owner);
        for (&(source, owner), reader) in own.into_iter().chain(shared) {
            let source = Arc::clone(draft.state.catalog.require(source)?);
            // Asked first, so that nothing can be queued after the queue is seen to be empty.
            let cause = reader.fatal_error();
            let rivals = self.rival_readers(source.id, owner);
            reader.keep_abreast(rivals.as_deref());
            let budget_bytes = match rivals.is_some_and(|rivals| !rivals.is_empty()) {
                true => self.pace.budget_bytes,
                false => self.budget_bytes(source.id, owner),
            };
            let chunks = reader.take(budget_bytes, Governor::first_bytes(&self.hub.limits));
            let bytes = chunks.iter().map(|chunk| chunk.rows.size_bytes()).sum();
            draft.largest_input_bytes = draft.largest_input_bytes.max(bytes);
            if self.runtime.role.is_follower() && matches!(source.body, Body::Table(_)) {
                draft
                    .for_leader
                    .extend(chunks.into_iter().map(|it| TableChunk::new(source.id, it)));
            } else if owner == source.id {
                let views = self.runtime.subscribers(source.id);
                let taken =
                    chunks.into_iter().try_for_each(|c| draft.take_shared(&source, c, views));
                draft.contain(source.id, taken)?;
            } else {
                let views = self.runtime.subscribers(source.id);
                if let Some(&view) = views.iter().find(|view| view.id == owner) {
                    let taken =
                        chunks.into_iter().try_for_each(|c| draft.take_own(&source, c, view));
                    draft.contain(owner, taken)?;
                }
            }
            if let Some(cause) = cause.filter(|_| reader.waiting().bytes == 0) {
                draft.stop_reader(source.id, owner, cause);
            }
        }
        Ok(())
    }

    /// The readers for which one may wait, because all the views that it serves wait for them too.
    /// `None` if no view acts on the source's watermark. A table is read for its own sake, so it
    /// waits for none.
    fn rival_readers(&self, source: ObjectId, owner: ObjectId) -> Option<Vec<&SourceReader>> {
        let runtime = &self.runtime;
        let rivals = runtime.timing.rivals.get(&source)?;
        if self.state.catalog.get(source).is_some_and(|it| matches!(it.body, Body::Table(_))) {
            return Some(Vec::new());
        }
        let views = runtime.subscribers(source).iter().map(|view| view.id);
        let views = Vec::from_iter(views.filter(|&view| owner == source || owner == view));
        let is_read_by_all = |rival: &&ObjectId| {
            views.iter().all(|&view| runtime.subscribers(**rival).iter().any(|it| it.id == view))
        };
        let reader = |&rival: &ObjectId| {
            [owner, rival].into_iter().find_map(|reader| runtime.readers.get(&(rival, reader)))
        };
        Some(rivals.iter().filter(is_read_by_all).filter_map(reader).collect())
    }

    /// Has every reader of a source go on with what `log` has, and describes what they missed.
    pub(super) fn accept_gap(
        &mut self,
        source: ObjectId,
        log: &Log,
        draft: &mut Draft,
    ) -> Result<Vec<String>> {
        let object = Arc::clone(draft.state.catalog.require(source)?);
        let views = self.runtime.subscribers(source);
        let shared = draft.progress_mut(source);
        if views.is_empty() && matches!(object.body, Body::Source(_)) {
            // Its next view starts with whatever the log has then.
            shared.offsets.clear();
        }
        let is_another = log.is_another(shared);
        let mut losses = vec![(source, log.move_shared(shared))];
        let shared_offsets = shared.offsets.clone();
        for view in views {
            if let Some(Cursor::Offsets { behind, target }) =
                draft.progress_mut(view.id).cursors.get_mut(&source)
            {
                losses.push((view.id, log.move_own(behind, target, &shared_offsets, is_another)));
            }
        }
        let mut descriptions = Vec::new();
        for (owner, problems) in losses {
            let reader = Arc::clone(draft.state.catalog.require(owner)?);
            for problem in problems {
                tracing::warn!("{reader} goes on past a gap: {}", problem.message);
                descriptions.push(format!("{reader} goes on past a gap: {}", problem.message));
                draft.problems.entry(owner).or_default().push(problem);
            }
        }
        draft.retry_readers(source);
        draft.needs_reconciling = true;
        self.runtime.forget_readers(source);
        Ok(descriptions)
    }
}

impl Draft {
    /// Records why a reader cannot go on, which ends it until a user has it try again.
    fn stop_reader(&mut self, source: ObjectId, owner: ObjectId, cause: Error) {
        if owner == source || self.state.progress(owner).behind(source).is_some() {
            self.progress_mut(owner).stops.insert(source, cause);
        }
        self.needs_reconciling = true;
    }

    /// Forgets why any reader of `source` stopped. If the cause is still there, it stops again.
    pub(super) fn retry_readers(&mut self, source: ObjectId) {
        let all = Arc::clone(&self.state.progress);
        for (&owner, _) in all.iter().filter(|(_, owner)| owner.stops.contains_key(&source)) {
            self.progress_mut(owner).stops.remove(&source);
            self.needs_reconciling = true;
        }
    }

    /// The rows of a source's chunk, with ids that no row of an earlier log has had.
    fn numbered(&self, source: &Object, chunk: Chunk) -> Arc<Batch> {
        let base = self.state.progress(source.id).id_bases.get(&chunk.partition);
        let Some((base, position)) = base.zip(source.relation.row_id()) else {
            return Arc::new(chunk.rows);
        };
        let mut rows = Batch::with_capacity(chunk.rows.len(), chunk.rows.size_bytes());
        for (whole, weight) in chunk.rows.iter() {
            let (before, mut after) = row::split_at(whole, position);
            let Datum::Int(id) = row::take(&mut after) else { unreachable!("an id is an integer") };
            rows.push_with(weight, |out| {
                out.extend_from_slice(before);
                row::push(out, Datum::Int(id + base));
                out.extend_from_slice(after);
            });
        }
        Arc::new(rows)
    }

    pub(super) fn take_shared(
        &mut self,
        source: &Arc<Object>,
        mut chunk: Chunk,
        views: &[Subscriber],
    ) -> Result<()> {
        let partition = chunk.partition;
        self.note_problems(source, source.id, &mut chunk);
        self.progress_mut(source.id).offsets.insert(partition, chunk.next_offset);
        self.flows.entry(source.id).or_default().rows_in += chunk.rows.len() as u64;
        self.admit_messages(source, source.id, &mut chunk)?;
        if matches!(source.body, Body::Table(_)) {
            return self.ingest(source, &chunk);
        }
        self.flows.entry(source.id).or_default().rows_out += chunk.rows.len() as u64;
        let rows = self.numbered(source, chunk);
        for &Subscriber { id: view, width } in views {
            let behind = self.state.progress(view).behind(source.id);
            if !behind.is_some_and(|behind| behind.contains_key(&partition)) {
                let rows = narrow(&rows, chunk_width(&source.relation), width);
                self.give(view, Input::Relation(source.id), self.lane(source, partition), rows);
            }
        }
        Ok(())
    }

    fn take_own(&mut self, source: &Object, mut chunk: Chunk, view: Subscriber) -> Result<()> {
        let Subscriber { id: view, width } = view;
        let partition = chunk.partition;
        let shared_offset = self.state.progress(source.id).offset(partition);
        let Some(Cursor::Offsets { behind, .. }) =
            self.progress_mut(view).cursors.get_mut(&source.id)
        else {
            return Ok(());
        };
        if behind.remove(&partition).is_none() {
            return Ok(());
        }
        chunk.truncate(shared_offset);
        if chunk.next_offset < shared_offset {
            behind.insert(partition, chunk.next_offset);
        }
        let has_caught_up = behind.is_empty();
        self.needs_reconciling |= has_caught_up;
        // The source has listed most of these already, so they go under the view's name.
        self.note_problems(source, view, &mut chunk);
        self.admit_messages(source, view, &mut chunk)?;
        if has_caught_up {
            self.progress_mut(view).marks.own.remove(&source.id);
        }
        let rows = narrow(&self.numbered(source, chunk), chunk_width(&source.relation), width);
        self.give(view, Input::Relation(source.id), self.lane(source, partition), rows);
        Ok(())
    }

    /// A partition stays on one worker of the node that reads it, which keeps its messages in order.
    fn lane(&self, source: &Object, partition: i32) -> usize {
        (source.id.0 as usize + partition.unsigned_abs() as usize) / self.state.membership.nodes
    }

    /// Reports the new fields that the readers of all nodes have met, each once.
    pub(super) fn report_new_fields(&mut self) {
        for (source, partition, field) in std::mem::take(&mut self.new_fields) {
            let Some(object) = self.state.catalog.get(source).cloned() else { continue };
            let reported = &mut self.progress_mut(source).new_fields;
            if let Some(problem) = new_fields::report(&object, reported, partition, field) {
                self.problems.entry(source).or_default().push(problem);
            }
        }
    }

    fn note_problems(&mut self, source: &Object, object: ObjectId, chunk: &mut Chunk) {
        let partition = chunk.partition;
        self.new_fields.extend(chunk.new_fields.drain(..).map(|it| (source.id, partition, it)));
        for problem in chunk.problems.drain(..) {
            let mut location = Problem::message_location(chunk.partition, problem.offset);
            if let Some((_, column)) =
                problem.column.and_then(|at| source.relation.writable().nth(at))
            {
                location += &format!(", column \"{}\"", column.name);
            }
            let kind = match problem.kind {
                freshet_connectors::ProblemKind::Message => ProblemKind::Message,
                freshet_connectors::ProblemKind::Field => ProblemKind::Field,
            };
            let (message, payload) = (problem.message, problem.payload);
            self.problems.entry(object).or_default().push(Problem {
                kind,
                location,
                message,
                payload,
            });
        }
    }
}

/// The partitions of a source that one of so many `nodes` reads. Different sources begin on different
/// nodes, as on different workers, so that several topics of one partition still spread.
pub(super) fn share(source: &Object, node: usize, nodes: usize) -> Share {
    Share { first: (node + nodes - source.id.0 as usize % nodes) % nodes, step: nodes }
}
