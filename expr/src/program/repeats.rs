//! Calls that occur more than once in a program, which are evaluated once for each row.

use freshet_types::{Arena, DataType, Datum};

use crate::Expr;
use crate::kernel::RowIndex;

/// Calls are compared in pairs, so only this many are looked at.
const MAX_CALLS: usize = 128;

/// The calls that are worth remembering. A test costs about as much to remember as to repeat.
pub(super) fn find(exprs: &[Expr]) -> Vec<&Expr> {
    let (mut seen, mut repeated) = (Vec::new(), Vec::new());
    let mut unvisited = Vec::from_iter(exprs);
    while let Some(expr) = unvisited.pop()
        && seen.len() < MAX_CALLS
    {
        if matches!(expr, Expr::Call { data_type, .. } if *data_type != DataType::Bool) {
            if seen.contains(&expr) && expr.is_immutable() {
                if !repeated.contains(&expr) {
                    repeated.push(expr);
                }
                continue;
            }
            seen.push(expr);
        }
        unvisited.extend(expr.children());
    }
    repeated
}

/// What one repeated call has given for the rows of a slice.
pub(super) struct Memo<'a> {
    /// Those of rows that are not known mean nothing.
    pub values: &'a [Datum<'a>],
    is_known: &'a mut [bool],
}

impl<'a> Memo<'a> {
    pub(super) fn new(arena: &'a Arena, rows: usize) -> Memo<'a> {
        Memo { values: &[], is_known: arena.alloc_slice_fill_copy(rows, false) }
    }

    #[inline]
    pub(super) fn knows(&self, row: RowIndex) -> bool {
        self.is_known[usize::from(row)]
    }

    /// Takes the values that were `made` for more `rows`. Earlier values may still be borrowed, so
    /// they are copied into `made`.
    pub(super) fn learn(&mut self, rows: &[RowIndex], made: &'a mut [Datum<'a>]) {
        let earlier = self.values.iter().zip(&*self.is_known).zip(&mut *made);
        earlier.filter(|((_, is_known), _)| **is_known).for_each(|((&value, _), to)| *to = value);
        rows.iter().for_each(|&row| self.is_known[usize::from(row)] = true);
        self.values = made;
    }
}
