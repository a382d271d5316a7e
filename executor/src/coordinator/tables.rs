//! Writes to tables, from DML and from connectors, netted by key within an epoch.
//!
//! DML computes on a snapshot, so the rows that it removes are checked here against the working
//! version: if any has changed since, none of the statement is applied.

use std::sync::Arc;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::Chunk;
use freshet_storage::{Epoch, Run, RunBuilder, Snapshot as Version};
use freshet_types::{Batch, Datum, Result, error, row};
use hashbrown::{HashSet, HashTable};
use xxhash_rust::xxh3::xxh3_64;

use super::epoch::Draft;
use crate::problems::{Problem, ProblemKind, show_columns, show_row};
use crate::state::layout::{self, OrSqlError, Stamp};

/// The changes of one statement.
#[derive(Debug)]
pub struct WriteSet {
    /// The table to change.
    pub table: ObjectId,
    /// Whole rows, as the statement saw them.
    pub deleted: Batch,
    /// Rows to add after that; with `deleted`, their new versions. One that lacks its hidden row id is given a new one.
    pub inserted: Batch,
}

impl Draft {
    fn writer(&mut self, table: &Arc<Object>) -> &mut TableWriter {
        self.tables.entry(table.id).or_insert_with(|| TableWriter::new(table, &self.before))
    }

    pub(super) fn write(&mut self, write_set: &WriteSet) -> Result<()> {
        let table = Arc::clone(self.state.catalog.require(write_set.table)?);
        table.check_readable()?;
        write_set.inserted.iter().try_for_each(|(row, _)| check_not_null(&table, row))?;
        let mut row_ids = self.state.progress(table.id).row_ids;
        let writer = self.writer(&table);
        // All that can fail comes before the first change.
        let deleted = write_set.deleted.iter().map(|(row, _)| writer.find_unchanged(row));
        let deleted = deleted.collect::<Result<Vec<_>>>()?;
        let inserted = write_set.inserted.iter().map(|(row, _)| writer.prepare(row, &mut row_ids));
        let inserted = inserted.collect::<Result<Vec<_>>>()?;
        if !deleted.is_empty() {
            writer.check_moves(&deleted, &inserted)?;
        }
        deleted.into_iter().for_each(|slot| writer.slots[slot].now = None);
        inserted.into_iter().for_each(|insertion| writer.insert(insertion));
        self.set_row_ids(table.id, row_ids);
        Ok(())
    }

    /// Inserts a connector's rows. One that the table refuses becomes an error row.
    pub(super) fn ingest(&mut self, table: &Arc<Object>, chunk: &Chunk) -> Result<()> {
        let mut row_ids = self.state.progress(table.id).row_ids;
        let (mut problems, writer) = (Vec::new(), self.writer(table));
        for (index, (row, _)) in chunk.rows.iter().enumerate() {
            let row = row::split_at(row, table.relation.visible().len()).0;
            match check_not_null(table, row) {
                Ok(()) => {
                    let insertion = writer.prepare(row, &mut row_ids)?;
                    writer.insert(insertion);
                }
                Err(error) => problems.push(Problem {
                    kind: ProblemKind::Message,
                    location: Problem::message_location(chunk.partition, chunk.offset_of(index)),
                    message: error.to_string(),
                    payload: show_row(row),
                }),
            }
        }
        problems.into_iter().for_each(|p| self.problems.entry(table.id).or_default().push(p));
        self.set_row_ids(table.id, row_ids);
        Ok(())
    }

    fn set_row_ids(&mut self, table: ObjectId, row_ids: i64) {
        if row_ids != self.state.progress(table).row_ids {
            self.progress_mut(table).row_ids = row_ids;
        }
    }
}

fn check_not_null(table: &Object, row: &[u8]) -> Result<()> {
    let columns = table.relation.visible();
    let mut values = columns.iter().zip(row::datums(row));
    let Some((column, _)) = values.find(|(column, value)| column.not_null && value.is_null())
    else {
        return Ok(());
    };
    Err(error!(
        NotNullViolation,
        "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
        column.name,
        table.name
    )
    .with_detail(format!(
        "Failing row contains {}.",
        show_row(row::split_at(row, columns.len()).0)
    )))
}

/// One table's changes in one epoch.
pub struct TableWriter {
    table: Arc<Object>,
    before: Version,
    /// Each slot's key, in the same order.
    keys: Batch,
    slots: Vec<Slot>,
    index: HashTable<usize>,
    /// Every row that a slot refers to, in order of arrival.
    rows: Batch,
    key: Vec<u8>,
    stored: Vec<u8>,
}

/// One key's row before the epoch and now, as places in `rows`.
struct Slot {
    before: Option<usize>,
    now: Option<usize>,
    /// That of the row before, which a row that replaces it keeps.
    stamp: Option<Stamp>,
}

/// A row that is ready to insert.
struct Insertion {
    slot: usize,
    row: usize,
}

impl TableWriter {
    fn new(table: &Arc<Object>, before: &Version) -> TableWriter {
        TableWriter {
            table: Arc::clone(table),
            before: before.clone(),
            keys: Batch::new(),
            slots: Vec::new(),
            index: HashTable::new(),
            rows: Batch::new(),
            key: Vec::new(),
            stored: Vec::new(),
        }
    }

    /// The slot of the key in `self.key`. Storage is asked for its row unless the key `is_new`.
    fn slot(&mut self, is_new: bool) -> Result<usize> {
        let (hash, keys) = (xxh3_64(&self.key), &mut self.keys);
        if let Some(&slot) = self.index.find(hash, |&slot| keys.get(slot).0 == self.key) {
            return Ok(slot);
        }
        self.stored.clear();
        let space = layout::rows(self.table.id);
        let exists =
            !is_new && self.before.get(space, &self.key, &mut self.stored).or_sql_error()?;
        let stored = exists.then(|| layout::split_row(&self.stored));
        let before = stored.map(|(_, row)| {
            self.rows.push(row, 1);
            self.rows.len() - 1
        });
        keys.push(&self.key, 1);
        self.slots.push(Slot { before, now: before, stamp: stored.map(|(stamp, _)| stamp) });
        self.index.insert_unique(hash, self.slots.len() - 1, |&slot| xxh3_64(keys.get(slot).0));
        Ok(self.slots.len() - 1)
    }

    fn find_unchanged(&mut self, row: &[u8]) -> Result<usize> {
        layout::row_key(&mut self.key, row, &self.table.relation.key);
        let slot = self.slot(false)?;
        if self.slots[slot].now.map(|at| self.rows.get(at).0) != Some(row) {
            return Err(error!(
                SerializationFailure,
                "could not serialize access due to concurrent update"
            ));
        }
        Ok(slot)
    }

    fn prepare(&mut self, row: &[u8], row_ids: &mut i64) -> Result<Insertion> {
        let relation = &self.table.relation;
        let has_row_id = relation.visible().len() < relation.columns.len();
        let needs_id = has_row_id && row::split_at(row, relation.visible().len()).1.is_empty();
        self.rows.push_with(1, |out| {
            out.extend_from_slice(row);
            if needs_id {
                *row_ids += 1;
                row::push(out, Datum::Int(*row_ids));
            }
        });
        let row = self.rows.len() - 1;
        layout::row_key(&mut self.key, self.rows.get(row).0, &relation.key);
        Ok(Insertion { slot: self.slot(needs_id)?, row })
    }

    /// Refuses an UPDATE that would leave two rows with one key, and so lose one of them.
    fn check_moves(&self, deleted: &[usize], inserted: &[Insertion]) -> Result<()> {
        let (vacated, mut taken) = (deleted.iter().collect::<HashSet<_>>(), HashSet::new());
        let collides = |Insertion { slot, .. }: &&Insertion| {
            !taken.insert(*slot) || self.slots[*slot].now.is_some() && !vacated.contains(slot)
        };
        let Some(collision) = inserted.iter().find(collides) else { return Ok(()) };
        let Object { name, relation, .. } = &*self.table;
        let columns: Vec<_> = relation.key.iter().map(|&at| &*relation.columns[at].name).collect();
        let values = show_columns(self.rows.get(collision.row).0, &relation.key);
        Err(error!(
            UniqueViolation,
            "duplicate key value violates unique constraint \"{name}_pkey\""
        )
        .with_detail(format!("Key ({})={values} already exists.", columns.join(", "))))
    }

    /// A duplicate key overwrites, except in an append-only table, which keeps its first row.
    fn insert(&mut self, Insertion { slot, row }: Insertion) {
        let now = &mut self.slots[slot].now;
        if now.is_none() || !self.table.relation.append_only {
            *now = Some(row);
        }
    }

    /// The writes, and the net changes: the retractions, then the insertions in order of arrival.
    pub fn finish(self, epoch: Epoch) -> (Run, Batch) {
        let row = |at: Option<usize>| at.map(|at| self.rows.get(at).0);
        let (mut writes, mut changes) =
            (RunBuilder::new(layout::rows(self.table.id)), Batch::new());
        let mut inserted = Vec::new();
        for (slot, (key, _)) in self.slots.iter().zip(self.keys.iter()) {
            if row(slot.before) != row(slot.now) {
                row(slot.before).inspect(|old| changes.push(old, -1));
                match slot.now {
                    Some(at) => inserted.push((at, key, slot.stamp)),
                    None => writes.delete(key),
                }
            }
        }
        inserted.sort_unstable();
        for (sequence, (at, key, stamp)) in (0..).zip(inserted) {
            let row = self.rows.get(at).0;
            let stamp = stamp.unwrap_or(Stamp { epoch, sequence });
            writes.put_with(key, |out| layout::put_row(out, stamp, row));
            changes.push(row, 1);
        }
        (writes.finish(), changes)
    }
}
