//! ADD PRIMARY KEY. Rows are stored by their key, so a new table takes the old one's place, and
//! its rows, within one epoch. Every refusal comes before the first change.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use freshet_catalog::{Alteration, Catalog, Object, ObjectId};
use freshet_connectors::Offsets;
use freshet_types::{Batch, Error, Result, error};
use hashbrown::HashSet;

use super::epoch::Draft;
use super::tables::TableWriter;
use super::writes::check_not_null;
use super::{Coordinator, Creation, Definition};
use crate::problems::show_columns;
use crate::state::layout::{self, OrSqlError};

/// All writes wait while the rows are copied, and the copy is held in memory.
const MAX_COPIED_BYTES: usize = 128 << 20;

/// No object has this id, so no rows are stored under it.
const VACANT: ObjectId = ObjectId(u32::MAX);

impl Coordinator {
    /// The outer error stops the epoch; the inner one refuses this request alone.
    pub(super) fn rekey(
        &mut self,
        alteration: &Alteration,
        bound: &Catalog,
        draft: &mut Draft,
    ) -> Result<Result<Vec<String>>> {
        let table = &alteration.objects[0];
        let checked = draft.state.catalog.alter(alteration, bound);
        let rows = match checked.and_then(|_| draft.rekeyed_rows(table)) {
            Ok(rows) => rows,
            Err(refusal) => return Ok(Err(refusal)),
        };
        draft.drop_objects(&[table.id], false)?;
        self.reconcile(draft, &[])?;
        let bound = Arc::new(bound.clone());
        let definition = Definition { objects: vec![table.clone()], bound, rows };
        let creation =
            Creation { definition, start: Offsets::new(), identity: None, ranges: BTreeMap::new() };
        self.create(creation, draft)??;
        Ok(Ok(Vec::new()))
    }
}

impl Draft {
    /// The stored rows of a table, if they suit this new version of it.
    fn rekeyed_rows(&self, table: &Object) -> Result<Batch> {
        let needing = self.state.catalog.drop_list(&[table.id], true)?;
        if let Some(other) = needing.iter().find(|other| other.id != table.id) {
            return Err(error!(
                DependentObjectsStillExist,
                "cannot add a primary key to {table} because {other} depends on it"
            )
            .with_hint("Drop that first, and create it again afterwards."));
        }
        let trial = Arc::new(Object { id: VACANT, ..table.clone() });
        let mut writer = TableWriter::new(&trial, &self.before, 0);
        let mut stored = self.before.scan(layout::rows(table.id), Bound::Unbounded);
        let (mut rows, mut row, mut taken) = (Batch::new(), Vec::new(), HashSet::new());
        while let Some((_, value)) = stored.advance().or_sql_error()? {
            row.clear();
            table.relation.pad(layout::split_row(value).1, &mut row);
            check_not_null(table, &row)?;
            if !taken.insert(writer.prepare(&row, true)?.slot) {
                let (name, key) = (table.key_name(), &table.relation.key);
                let (names, values) = (table.relation.names(key), show_columns(&row, key));
                return Err(error!(UniqueViolation, "could not create unique index \"{name}\"")
                    .with_detail(format!("Key ({names})={values} is duplicated.")));
            }
            rows.push(&row, 1);
            if rows.size_bytes() > MAX_COPIED_BYTES {
                let feature = format!(
                    "adding a primary key to more than {} MiB of rows",
                    MAX_COPIED_BYTES >> 20
                );
                return Err(Error::unsupported(feature).with_hint(
                    "Create a table with the key, and fill it with INSERT ... SELECT.",
                ));
            }
        }
        Ok(rows)
    }
}
