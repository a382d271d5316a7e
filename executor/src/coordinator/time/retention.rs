//! Forgets the old rows of a table with `retention_seconds`, and tells no view of it.
//!
//! Row ids rise with time, so the rows that have expired are those below some key. A short list
//! says when each stretch of ids expires, and storage discards what is below the table's floor.

use freshet_catalog::Object;
use freshet_storage::RunBuilder;
use freshet_types::{Datum, key};

use crate::coordinator::Coordinator;
use crate::coordinator::epoch::Draft;
use crate::progress::Expiry;
use crate::snapshot::State;
use crate::state::layout;

const SECOND: i64 = 1_000_000;
/// About how many stretches a table's rows are in. A row may outlive its time by one of them.
const STRETCHES: i64 = 64;

/// Whether any of a table's rows are to go now.
pub fn is_due(table: &Object, state: &State) -> bool {
    state.progress(table.id).expiries.front().is_some_and(|oldest| oldest.at <= crate::now())
}

impl Coordinator {
    pub(in crate::coordinator) fn expire_rows(&self, draft: &mut Draft) {
        for table in &self.runtime.timing.retained {
            let mut last_row_id = None;
            while is_due(table, &draft.state) {
                let oldest = draft.progress_mut(table.id).expiries.pop_front();
                last_row_id = oldest.map(|oldest| oldest.last_row_id);
            }
            if let Some(last_row_id) = last_row_id {
                let (mut writes, mut floor) = (RunBuilder::new(layout::rows(table.id)), Vec::new());
                key::push(&mut floor, Datum::Int(last_row_id + 1));
                writes.raise_floor(&floor);
                draft.changes.add(writes.finish());
            }
        }
    }
}

impl Draft {
    /// Notes when the rows that a table has just taken expire, if they ever do.
    pub(in crate::coordinator) fn schedule_expiry(&mut self, table: &Object) {
        let Some(seconds) = table.relation.retention_seconds else { return };
        let retention = i64::from(seconds) * SECOND;
        let stretch = (retention / STRETCHES).max(SECOND);
        let due = crate::now().max(self.state.clock).saturating_add(retention + stretch);
        let at = due - due.rem_euclid(stretch);
        let progress = self.progress_mut(table.id);
        let last_row_id = progress.row_ids;
        match progress.expiries.back_mut() {
            Some(newest) if newest.at >= at => newest.last_row_id = last_row_id,
            _ => progress.expiries.push_back(Expiry { at, last_row_id }),
        }
    }
}
