//! Reads a table or view in key order: all of it, the rows under a key prefix, or one row.

use std::ops::Bound;

use freshet_expr::OnError;
use freshet_plan::Scan;
use freshet_storage::{Cursor, Snapshot as Version};
use freshet_types::{Batch, Result, key, row};

use super::Pull;
use crate::operators::Context;
use crate::state::layout::{self, KEY_PREFIX_BYTES, OrSqlError};

/// Batches start small, so that a LIMIT is answered quickly, and grow to this size.
const MAX_BATCH_BYTES: usize = 256 << 10;

pub enum TableScan {
    Range {
        cursor: Cursor,
        prefix: Vec<u8>,
        batch_bytes: usize,
    },
    /// The one row of a look-up by the whole key, until it is taken.
    Found(Option<Batch>),
}

impl TableScan {
    pub fn new(scan: &Scan, data: &Version) -> Result<TableScan> {
        let (mut values, mut prefix) = (Vec::new(), Vec::new());
        freshet_expr::evaluate(&scan.lookup, &mut values, &mut OnError::Raise)?;
        row::datums(&values).for_each(|value| key::push(&mut prefix, value));
        let space = layout::rows(scan.relation);
        if scan.lookup.len() < scan.key.len() {
            prefix.truncate(KEY_PREFIX_BYTES);
            let cursor = data.scan(space, Bound::Included(&prefix));
            return Ok(TableScan::Range { cursor, prefix, batch_bytes: 4 << 10 });
        }
        let (mut stored, mut rows) = (Vec::new(), Batch::new());
        if data.get(space, &layout::stored_key(&prefix), &mut stored).or_sql_error()? {
            rows.push(layout::split_row(&stored).1, 1);
        }
        Ok(TableScan::Found(Some(rows)))
    }
}

impl Pull for TableScan {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        context.cancel.check()?;
        let (cursor, prefix, batch_bytes) = match self {
            TableScan::Found(rows) => return Ok(rows.take()),
            TableScan::Range { cursor, prefix, batch_bytes } => (cursor, prefix, batch_bytes),
        };
        let mut rows = Batch::new();
        while let Some((key, value)) = cursor.advance().or_sql_error()?
            && key.starts_with(prefix)
        {
            rows.push(layout::split_row(value).1, 1);
            if rows.size_bytes() >= *batch_bytes {
                *batch_bytes = MAX_BATCH_BYTES.min(*batch_bytes * 2);
                return Ok(Some(rows));
            }
        }
        *self = TableScan::Found(None);
        Ok(Some(rows))
    }
}
