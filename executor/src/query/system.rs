//! The rows of a system table, which are made once for a statement.
//!
//! Tools' queries run a subquery on one catalog for each row of another. So a table that is read
//! again is looked up by a hash of the columns that its filter compares with constants.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_expr::Expr;
use freshet_types::{Batch, Datum, row};
use hashbrown::HashMap;

/// The positions of the rows that have each packed value in some column.
type Positions = HashMap<Vec<u8>, Vec<usize>>;

/// All the rows of a system table.
pub struct SystemRows {
    rows: Batch,
    is_read: AtomicBool,
    by_column: Vec<OnceLock<Positions>>,
}

impl SystemRows {
    pub fn new(rows: Batch) -> SystemRows {
        let width = rows.iter().next().map_or(0, |(first, _)| row::datums(first).count());
        let by_column = (0..width).map(|_| OnceLock::new()).collect();
        SystemRows { rows, is_read: AtomicBool::new(false), by_column }
    }

    /// The rows, perhaps without some of those that `filter` rejects.
    pub fn read(&self, filter: Option<&Expr>) -> Batch {
        let was_read = self.is_read.swap(true, Ordering::Relaxed);
        let conditions = match filter.filter(|_| was_read) {
            Some(Expr::And(all)) => &all[..],
            only => only.map_or(&[][..], std::slice::from_ref),
        };
        let found = conditions.iter().filter_map(|condition| self.satisfying(condition));
        let Some(positions) = found.min_by_key(|positions| positions.len()) else {
            return self.rows.clone();
        };
        let mut rows = Batch::new();
        positions.iter().for_each(|&position| rows.push(self.rows.get(position).0, 1));
        rows
    }

    /// The rows for which `condition` holds, if it equates a column with a constant of a type
    /// whose equal values are packed alike.
    fn satisfying(&self, condition: &Expr) -> Option<&[usize]> {
        let (a, b) = condition.as_equality()?;
        let sides = |own: &Expr, other| own.as_column().zip(Expr::as_constant(other));
        let (column, value) = sides(a, b).or_else(|| sides(b, a))?;
        let mut packed = Vec::new();
        match value {
            Datum::Null => return Some(&[]),
            Datum::Int(_) | Datum::Text(_) => row::push(&mut packed, value),
            _ => return None,
        }
        let positions = self.by_column.get(column)?.get_or_init(|| self.positions(column));
        Some(positions.get(&packed).map_or(&[], Vec::as_slice))
    }

    fn positions(&self, column: usize) -> Positions {
        let mut positions = Positions::new();
        for (position, (whole, _)) in self.rows.iter().enumerate() {
            let value = row::take_packed(&mut row::split_at(whole, column).1);
            positions.entry(value.to_vec()).or_default().push(position);
        }
        positions
    }
}
