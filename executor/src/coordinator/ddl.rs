//! CREATE, ALTER and DROP. Each enters an epoch like any other change, so it is atomic and durable.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use freshet_catalog::{Alteration, Catalog, Edit, FIRST_USER_ID, Object, ObjectId, Status};
use freshet_connectors::{Offset, Offsets, Partition, Queueing, connection};
use freshet_storage::RunBuilder;
use freshet_types::{Batch, Result, error};

use super::epoch::Draft;
use super::{Coordinator, WriteSet};
use crate::connect;
use crate::progress::{Cursor, Speed};
use crate::state::layout::{self, OrSqlError, Spaces};

/// What one CREATE makes.
pub struct Definition {
    /// One object, or an internal view and then the sink that reads it.
    pub objects: Vec<Object>,
    /// The catalog that they were bound against.
    pub bound: Arc<Catalog>,
    /// The rows with which a table starts.
    pub rows: Batch,
}

/// A definition, with all that had to be asked of other systems.
pub struct Creation {
    pub definition: Definition,
    /// For a new source or table with a connector: where it starts.
    pub start: Offsets,
    /// And which log that is in.
    pub identity: Option<String>,
    /// For each source that a new view reads: the offsets there are to read.
    pub ranges: BTreeMap<ObjectId, BTreeMap<Partition, Range<Offset>>>,
}

const NEXT_ID: &[u8] = b"next object id";

impl Coordinator {
    /// The outer error stops the epoch; the inner one refuses this request alone.
    pub(super) fn create(
        &mut self,
        creation: Creation,
        draft: &mut Draft,
    ) -> Result<Result<ObjectId>> {
        let Creation { definition: Definition { objects, bound, rows }, start, identity, ranges } =
            creation;
        if let Err(refusal) = draft.state.catalog.check_new(&objects, &bound) {
            return Ok(Err(refusal));
        }
        let mut created: Vec<ObjectId> = Vec::new();
        for mut object in objects {
            object.id = draft.next_id()?;
            created.last().inspect(|&&earlier| object.attach_to(earlier));
            if object.source_connector().is_some() {
                let progress = draft.progress_mut(object.id);
                (progress.start, progress.offsets) = (start.clone(), start.clone());
                progress.identity.clone_from(&identity);
            }
            if draft.begin_replication(&object) {
                object.status = Status::Backfilling;
            } else if object.is_maintained() && object.subscribed().is_none() {
                object.status = Status::Backfilling;
                self.begin_backfill(&object, &ranges, draft);
            }
            created.push(object.id);
            draft.catalog_mut(object.id).put(object);
        }
        if !rows.is_empty() {
            let empty = WriteSet::new(draft.state.catalog.require(created[0])?);
            draft.write(&[WriteSet { inserted: rows, ..empty }])?;
        }
        self.reconcile(draft, &created)?;
        for object in &created {
            if let Some(running) = self.runtime.dataflows.get(object) {
                draft.progress_mut(*object).spaces = running.spaces;
                // Constant rows, and an aggregate's first row, come without any input.
                draft.inputs.entry(*object).or_default();
            }
        }
        Ok(Ok(created[created.len() - 1]))
    }

    fn begin_backfill(
        &self,
        object: &Object,
        ranges: &BTreeMap<ObjectId, BTreeMap<Partition, Range<Offset>>>,
        draft: &mut Draft,
    ) {
        for input in object.inputs() {
            let cursor = match ranges.get(&input) {
                Some(ranges) => {
                    let offsets: i64 = ranges.values().map(|range| range.end - range.start).sum();
                    draft.progress_mut(object.id).backfill_offsets += offsets;
                    let began = ranges.iter().map(|(&at, range)| (at, range.start)).collect();
                    draft.progress_mut(object.id).began.insert(input, began);
                    let is_first = self.runtime.subscribers(input).is_empty();
                    draft.subscribe_to_source(input, ranges, is_first)
                }
                None => Cursor::Key(None),
            };
            draft.progress_mut(object.id).cursors.insert(input, cursor);
        }
        draft.progress_mut(object.id).speed = Speed::with_reading(None, 0);
    }
}

impl Draft {
    pub(super) fn next_id(&mut self) -> Result<ObjectId> {
        let mut stored = Vec::new();
        self.before.get(layout::COUNTERS, NEXT_ID, &mut stored).or_sql_error()?;
        let stored = stored.try_into().map_or(FIRST_USER_ID.0, u32::from_be_bytes);
        let id = stored + self.ids_taken;
        self.ids_taken += 1;
        let next = id.checked_add(1).filter(|&next| next < u32::MAX);
        let next = next.ok_or_else(|| error!(ProgramLimitExceeded, "no object ids are left"))?;
        let mut writes = RunBuilder::new(layout::COUNTERS);
        writes.put(NEXT_ID, &next.to_be_bytes());
        self.changes.add(writes.finish());
        Ok(ObjectId(id))
    }

    /// The first subscriber's reader becomes the shared one. A later subscriber reads for itself
    /// until it reaches that reader.
    fn subscribe_to_source(
        &mut self,
        source: ObjectId,
        ranges: &BTreeMap<Partition, Range<Offset>>,
        is_first: bool,
    ) -> Cursor {
        let mut behind: Offsets = ranges.iter().map(|(&at, range)| (at, range.start)).collect();
        if is_first {
            self.progress_mut(source).offsets = std::mem::take(&mut behind);
            self.retry_readers(source);
        }
        // The shared reader may have found a partition that was added after the broker was asked.
        for partition in self.state.progress(source).offsets.keys() {
            if !ranges.contains_key(partition) {
                behind.insert(*partition, 0);
            }
        }
        behind.retain(|&partition, start| *start < self.state.progress(source).offset(partition));
        Cursor::Offsets {
            behind,
            target: ranges.iter().map(|(&at, range)| (at, range.end)).collect(),
        }
    }

    /// Changes objects, and describes those that went with a dropped column.
    pub(super) fn alter(
        &mut self,
        alteration: &Alteration,
        bound: &Catalog,
    ) -> Result<Vec<String>> {
        let Edit { dropped, changed } = self.state.catalog.alter(alteration, bound)?;
        if let Some((refusal, table)) =
            alteration.unless_empty.as_ref().zip(alteration.objects.first())
        {
            let mut rows = self.before.scan(layout::rows(table.id), Bound::Unbounded);
            if rows.advance().or_sql_error()?.is_some() {
                return Err(refusal.clone());
            }
        }
        for object in changed {
            let before = self.state.catalog.get(object.id).cloned();
            // A target without an identity cannot be told from the last by looking at it.
            if before.as_ref().is_some_and(|before| keys_have_moved(before, &object)) {
                let asked = self.before.epoch() + 1;
                self.progress_mut(object.id).resync(None, Some(asked));
            }
            // The rows that are here lack the values of a new column.
            if before
                .as_ref()
                .is_some_and(|it| it.relation.columns.len() < object.relation.columns.len())
            {
                self.copy_again(&object);
            }
            // What stopped it may have been the old address.
            if before.is_some_and(|before| before.source_connector() != object.source_connector()) {
                self.retry_readers(object.id);
            }
            self.catalog_mut(object.id).put(object);
        }
        Ok(self.remove(&dropped, &[]))
    }

    /// Drops objects, and describes the dependents that went with them.
    pub(super) fn drop_objects(&mut self, ids: &[ObjectId], cascade: bool) -> Result<Vec<String>> {
        let dropped = self.state.catalog.drop_list(ids, cascade)?;
        Ok(self.remove(&dropped, ids))
    }

    /// Removes objects with all that they store, and describes those that were not `named`.
    fn remove(&mut self, dropped: &[Arc<Object>], named: &[ObjectId]) -> Vec<String> {
        for object in dropped {
            for space in Spaces::all(object.id, self.state.progress(object.id).spaces) {
                self.changes.drop_space(space);
            }
            self.tables.remove(&object.id);
            self.abandon_slot(object);
            self.catalog_mut(object.id).remove(object.id);
        }
        let others = dropped.iter().rev().filter(|object| !named.contains(&object.id));
        others.filter(|o| !o.internal && o.index.is_none()).map(|o| o.to_string()).collect()
    }
}

/// Whether `after` is a keyed sink that writes somewhere else than it did as `before`.
fn keys_have_moved(before: &Object, after: &Object) -> bool {
    before.connector().zip(after.connector()).is_some_and(|(a, b)| connection::has_moved(a, b))
        && matches!(connect::sink(after), Ok(Some(sink)) if sink.queueing() == Queueing::Keyed)
}
