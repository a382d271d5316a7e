//! A snapshot as a transaction's own view: it takes the transaction's writes, and keeps up with
//! the catalog, while its committed rows stay as they were.
//!
//! At COMMIT each written key is offered together with the row that it had in this snapshot, so
//! the engine refuses the lot if anyone else has changed one of them since.

use std::sync::Arc;

use freshet_catalog::{Object, ObjectId, Status};
use freshet_expr::{OnError, Program};
use freshet_types::{Batch, Result};

use super::{Pending, Snapshot};
use crate::coordinator::WriteSet;
use crate::query::QueryOptions;
use crate::state::layout::{self, OrSqlError, Spaces};

/// How many rows are taken in between looks for a cancel.
const CANCEL_ROWS: usize = 4096;

impl Snapshot {
    /// Takes the catalog of a later snapshot, and the rows of the objects that are new in it.
    pub fn follow(&mut self, latest: &Snapshot) {
        if !Arc::ptr_eq(self.catalog(), latest.catalog()) {
            let is_ready = |object: &Arc<Object>| {
                object.status == Status::Ready && object.transition.is_none()
            };
            let mut spaces = Vec::new();
            for object in latest.catalog().user_objects().filter(|object| is_ready(object)) {
                if !self.state.catalog.get(object.id).is_some_and(is_ready) {
                    spaces.extend(Spaces::all(object.id, latest.progress(object.id).spaces));
                    self.late_leases
                        .extend(latest.lease(object.id).map(|it| (object.id, Arc::clone(it))));
                    self.late_indexes.extend(object.index.as_ref().map(|_| object.id));
                    // The new version of a view has indexes that are older than it is.
                    self.late_indexes.extend(latest.catalog().indexes(object.id).map(|it| it.id));
                }
            }
            self.data = self.data.with_spaces_of(&latest.data, &spaces);
        }
        self.state = latest.state.clone();
    }

    /// The indexes that were built from later rows than this has, and must not stand in for them.
    pub fn late_indexes(&self) -> &[ObjectId] {
        &self.late_indexes
    }

    /// The tables that have writes here which are not committed.
    pub fn written_tables(&self) -> impl Iterator<Item = ObjectId> {
        self.pending.iter().flat_map(|pending| &pending.tables).copied()
    }

    /// Whether a table has rows here that are not committed.
    pub fn has_written_rows(&self, table: ObjectId) -> bool {
        self.writes(table).is_some_and(|writes| writes.values().any(|write| write.row.is_some()))
    }

    /// Forgets the writes since this was `earlier`, or all of them.
    pub fn undo_writes(&mut self, earlier: Option<&Snapshot>) {
        self.pending = earlier.and_then(|earlier| earlier.pending.clone());
    }

    /// Makes a statement's changes in this snapshot alone. After an error some may have been made.
    pub fn write(&mut self, write_set: &WriteSet, options: &QueryOptions) -> Result<()> {
        let (table, pending) = (write_set.table.id, self.pending.get_or_insert_default());
        let writes = pending.of(table).cloned();
        let changes = write_set.rehearse(&self.data, writes, pending.last_row_id())?;
        let pending = Arc::make_mut(pending);
        pending.take_row_ids(changes.row_ids);
        let bytes = changes.keys.size_bytes() + changes.new.size_bytes();
        pending.reserve(changes.keys.len(), bytes, &options.memory)?;
        let mut new = changes.new.iter().map(|(row, _)| row);
        for (place, (key, weight)) in changes.keys.iter().enumerate() {
            if place % CANCEL_ROWS == 0 {
                options.cancel.check()?;
                pending.tables.insert(table);
            }
            pending.put(table, key, if weight > 0 { new.next() } else { None });
        }
        for index in self.state.catalog.indexes(table) {
            if index.status == Status::Ready && !self.late_indexes.contains(&index.id) {
                pending.index(index, [&changes.old, &changes.new], options)?;
            }
        }
        Ok(())
    }

    /// What commits this snapshot's writes to a table, which may have gained columns since.
    pub fn write_set(&self, table: &Arc<Object>) -> Result<WriteSet> {
        let mut write_set = WriteSet { keys_are_free: true, ..WriteSet::new(table) };
        let mut writes: Vec<_> = self.writes(table.id).into_iter().flatten().collect();
        writes.sort_unstable_by_key(|(_, written)| written.sequence);
        let (space, mut stored) = (layout::rows(table.id), Vec::new());
        let push = |rows: &mut Batch, row: &[u8]| {
            rows.push_with(1, |out| table.relation.pad(row, out));
        };
        for (key, written) in writes {
            stored.clear();
            let existed = self.data.get(space, key, &mut stored).or_sql_error()?;
            if existed {
                push(&mut write_set.deleted, layout::split_row(&stored).1);
            }
            if let Some(row) = &written.row {
                push(if existed { &mut write_set.updated } else { &mut write_set.inserted }, row);
            }
        }
        Ok(write_set)
    }
}

impl Pending {
    /// Does to an index what its view will do once its table's old and new rows are committed.
    fn index(&mut self, index: &Object, rows: [&Batch; 2], options: &QueryOptions) -> Result<()> {
        let mut program = Program::new(None, Some(index.index_columns()), &[]);
        let mut key = Vec::new();
        for (rows, is_new) in rows.into_iter().zip([false, true]) {
            options.cancel.check()?;
            let mut entries = Batch::new();
            program.run(rows, &mut entries, &mut OnError::Null(&mut |_| {}))?;
            self.reserve(entries.len(), 2 * entries.size_bytes(), &options.memory)?;
            for (entry, _) in entries.iter() {
                layout::row_key(&mut key, entry, &index.relation.key);
                self.put(index.id, &key, is_new.then_some(entry));
            }
        }
        Ok(())
    }
}
