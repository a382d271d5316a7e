//! Reads a table or view in key order: all of it, a range of keys, or one row.

use std::ops::Bound;
use std::sync::Arc;

use freshet_catalog::Object;
use freshet_expr::{Expr, OnError};
use freshet_plan::Scan;
use freshet_types::{Batch, Datum, Result, key, row};

use super::pull::Pull;
use crate::operators::Context;
use crate::snapshot::{RowCursor, Snapshot};
use crate::state::layout::{self, KEY_PREFIX_BYTES};

/// Batches start small, so that a LIMIT is answered quickly, and grow to this size.
const MAX_BATCH_BYTES: usize = 256 << 10;

pub enum TableScan {
    Range {
        object: Arc<Object>,
        cursor: Box<RowCursor>,
        /// The scan ends after the keys that begin with this.
        last: Vec<u8>,
        /// Or at the first that begins with this. NULLs come last, and are in no range.
        nulls: Option<Vec<u8>>,
        batch_bytes: usize,
    },
    /// The one row of a look-up by the whole key, until it is taken.
    Found(Option<Batch>),
}

impl TableScan {
    pub fn open(scan: &Scan, object: &Arc<Object>, snapshot: &Snapshot) -> Result<TableScan> {
        // The filter above tests every row, so a bound that fails is left for it to report.
        let (prefix, used) = (key_of(&scan.lookup), |at: usize| scan.used[at]);
        let Some(prefix) = prefix.as_ref().filter(|_| scan.lookup.len() == scan.key.len()) else {
            let [first, last] = scan
                .range
                .each_ref()
                .map(|bound| prefix.as_ref().map_or(Vec::new(), |prefix| bound_key(prefix, bound)));
            let fixed = prefix.as_deref().filter(|it| it.len() <= KEY_PREFIX_BYTES).unwrap_or(&[]);
            let cursor = Box::new(snapshot.rows_from(object, fixed, &first, &used));
            let is_bounded = scan.range[0] != Bound::Unbounded;
            let nulls = prefix.filter(|_| is_bounded).map(|mut nulls| {
                key::push(&mut nulls, Datum::Null);
                nulls
            });
            let nulls = nulls.filter(|nulls| nulls.len() <= KEY_PREFIX_BYTES);
            return Ok(TableScan::Range {
                object: Arc::clone(object),
                cursor,
                last,
                nulls,
                batch_bytes: 4 << 10,
            });
        };
        let (mut found, mut rows) = (Vec::new(), Batch::new());
        if snapshot.get_row(object, &layout::stored_key(prefix), &used, &mut found)? {
            rows.push(&found, 1);
        }
        Ok(TableScan::Found(Some(rows)))
    }
}

fn key_of(values: &[Expr]) -> Option<Vec<u8>> {
    let (mut packed, mut key) = (Vec::new(), Vec::new());
    freshet_expr::evaluate(values, &mut packed, &mut OnError::Raise).ok()?;
    row::datums(&packed).for_each(|value| key::push(&mut key, value));
    Some(key)
}

/// What the stored keys at one end of a range begin with. The end itself is always included.
fn bound_key(prefix: &[u8], bound: &Bound<Expr>) -> Vec<u8> {
    let mut key = prefix.to_vec();
    if let Bound::Included(value) | Bound::Excluded(value) = bound {
        key.extend(key_of(std::slice::from_ref(value)).unwrap_or_default());
    }
    key.truncate(KEY_PREFIX_BYTES);
    key
}

impl Pull for TableScan {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        context.cancel.check()?;
        let (relation, cursor, last, nulls, batch_bytes) = match self {
            TableScan::Found(rows) => return Ok(rows.take()),
            TableScan::Range { object, cursor, last, nulls, batch_bytes } => {
                (&object.relation, cursor, last, nulls, batch_bytes)
            }
        };
        let mut rows = Batch::new();
        while let Some((key, row)) = cursor.advance()?
            && (key.starts_with(last) || key < last.as_slice())
            && !nulls.as_ref().is_some_and(|nulls| key.starts_with(nulls))
        {
            let Some(row) = row else { continue };
            rows.push_with(1, |out| relation.pad(row, out));
            if rows.size_bytes() >= *batch_bytes {
                *batch_bytes = MAX_BATCH_BYTES.min(*batch_bytes * 2);
                return Ok(Some(rows));
            }
        }
        *self = TableScan::Found(None);
        Ok(Some(rows))
    }
}
