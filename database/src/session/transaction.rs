//! What a transaction holds: its view of the rows, its savepoints, and a list of its DDL.
//!
//! Its writes stay in its view until COMMIT. Its DDL has already taken effect, and is listed only
//! so that a rollback can say what stays.

use std::collections::BTreeSet;

use freshet_catalog::{Catalog, ObjectId};
use freshet_executor::{Engine, QueryOptions, Snapshot, WriteSet};
use freshet_types::{Error, Result, error};

use super::check_room;
use crate::settings::Mark;

/// How many of its DDL statements a transaction remembers, and how many a warning names.
const MAX_DEFINITIONS: usize = 1000;
const MAX_NAMED: usize = 10;

/// Whether a session is in a transaction block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// It is not.
    #[default]
    Idle,
    /// It is.
    InBlock,
    /// It is, and refuses all but the statements that roll back.
    Failed,
}

#[derive(Default)]
pub struct Transaction {
    pub(super) status: Status,
    /// The value of `now()`, from its first statement on.
    pub(super) started: Option<i64>,
    /// How many statements it has run.
    pub(super) statements: usize,
    /// Its snapshot and its writes, from the first statement that reads or writes.
    pub(super) view: Option<Snapshot>,
    /// The portals from this number on are its own.
    pub(super) first_portal: u64,
    /// Whether it has been told that views do not show its writes.
    pub(super) knows_of_views: bool,
    savepoints: Vec<Savepoint>,
    definitions: Vec<String>,
    definition_count: usize,
    /// The tables that it has written, even if that was undone, and then those that it dropped.
    written: BTreeSet<ObjectId>,
    dropped: BTreeSet<ObjectId>,
}

#[derive(Clone)]
pub(super) struct Savepoint {
    name: String,
    view: Option<Snapshot>,
    pub settings: Mark,
    pub first_portal: u64,
    pub definition_count: usize,
}

impl Transaction {
    pub(super) fn after(first_portal: u64) -> Transaction {
        Transaction { first_portal, ..Transaction::default() }
    }

    /// The tables that it has changes for.
    pub(super) fn tables(&self) -> impl Iterator<Item = ObjectId> {
        let written = self.view.iter().flat_map(Snapshot::written_tables);
        written.filter(|table| !self.dropped.contains(table))
    }

    pub(super) fn has_writes(&self) -> bool {
        self.tables().next().is_some()
    }

    /// Takes in a statement's changes.
    pub fn write(
        &mut self,
        write_sets: &[WriteSet],
        engine: &Engine,
        options: &QueryOptions,
    ) -> Result<()> {
        let view = self.view.get_or_insert_with(|| engine.snapshot());
        // CREATE TABLE AS writes to a table that is newer than its own statement.
        if write_sets.iter().any(|write_set| view.catalog().get(write_set.table.id).is_none()) {
            view.follow(&engine.snapshot());
        }
        for write_set in write_sets {
            self.written.insert(write_set.table.id);
            view.write(write_set, options)?;
        }
        Ok(())
    }

    /// Gives up the view, for what commits its writes to the tables as they are in `catalog`.
    pub(super) fn take_write_sets(&mut self, catalog: &Catalog) -> Result<Vec<WriteSet>> {
        let tables: Vec<_> = self.tables().collect();
        let Some(view) = self.view.take() else { return Ok(Vec::new()) };
        let write_set = |table| match catalog.get(table) {
            Some(table) => view.write_set(table),
            None => Err(error!(
                SerializationFailure,
                "could not serialize access due to concurrent drop"
            )
            .with_detail("A table that the transaction wrote no longer exists.")),
        };
        tables.into_iter().map(write_set).collect()
    }

    /// Gives up its writes to the tables that it has itself dropped.
    pub(super) fn note_drops(&mut self, before: &Catalog, after: &Catalog) {
        let is_gone = |id: &&ObjectId| before.get(**id).is_some() && after.get(**id).is_none();
        self.dropped.extend(self.written.iter().filter(is_gone));
    }

    /// Records DDL that has turned one catalog into the other.
    pub(super) fn note_definition(&mut self, what: String, before: &Catalog, after: &Catalog) {
        self.note_drops(before, after);
        self.definition_count += 1;
        if self.definitions.len() < MAX_DEFINITIONS {
            self.definitions.push(what);
        }
    }

    /// The warning of a rollback to when there had been `earlier` DDL statements, if more followed.
    pub(super) fn take_lasting(&mut self, earlier: usize) -> Option<Error> {
        let count = std::mem::replace(&mut self.definition_count, earlier) - earlier;
        let mut named = self.definitions.split_off(earlier.min(self.definitions.len()));
        named.truncate(MAX_NAMED);
        if count > named.len() {
            named.push(format!("{} more", count - named.len()));
        }
        (count > 0).then(|| {
            error!(Warning, "rollback does not undo {}", named.join(", "))
                .with_detail("DDL takes effect at once. Only changes to rows are rolled back.")
        })
    }

    pub(super) fn save(&mut self, name: &str, settings: Mark, first_portal: u64) -> Result<()> {
        check_room(self.savepoints.len(), "savepoints")?;
        let (name, view) = (name.to_owned(), self.view.clone());
        let definition_count = self.definition_count;
        self.savepoints.push(Savepoint { name, view, settings, first_portal, definition_count });
        Ok(())
    }

    pub(super) fn release(&mut self, name: &str) -> Result<()> {
        self.find(name).map(|place| self.savepoints.truncate(place))
    }

    /// Undoes the writes since a savepoint, and gives it so that the session can undo the rest.
    pub(super) fn return_to(&mut self, name: &str) -> Result<Savepoint> {
        let place = self.find(name)?;
        self.savepoints.truncate(place + 1);
        let savepoint = &self.savepoints[place];
        self.view.iter_mut().for_each(|view| view.undo_writes(savepoint.view.as_ref()));
        self.status = Status::InBlock;
        Ok(savepoint.clone())
    }

    /// Marks a block as failed, and frees at once what nothing can return to.
    pub(super) fn fail(&mut self) {
        self.status = Status::Failed;
        if self.savepoints.is_empty() {
            self.view = None;
        }
    }

    fn find(&self, name: &str) -> Result<usize> {
        let place = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        place.ok_or_else(|| {
            error!(InvalidSavepointSpecification, "savepoint \"{name}\" does not exist")
        })
    }
}
