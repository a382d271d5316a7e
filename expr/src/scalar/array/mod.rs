//! Functions and operators of arrays.
//!
//! An array is a list that starts at 1, and `T[][]` is a list of lists. The functions that
//! PostgreSQL applies to all the dimensions at once look through the inner lists, and count one
//! that is NULL as a NULL element. Those that it refuses for several dimensions take the inner
//! lists as elements.

mod build;
mod search;
mod shape;
mod strings;
mod summary;
mod vector;

use freshet_types::{Datum, row};

use crate::function::Table;
use crate::kernel::Value;

pub(super) fn register(table: &mut Table) {
    build::register(table);
    search::register(table);
    shape::register(table);
    strings::register(table);
    summary::register(table);
    vector::register(table);
}

/// Where a value starts among an array's packed elements. Reordering these rather than datums keeps
/// the memory needed within a small multiple of the array's size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offset(u32);

impl Offset {
    /// The offsets of the values that `take` finds, one after another.
    fn all<'a>(elements: &'a [u8], take: fn(&mut &'a [u8]) -> Option<Datum<'a>>) -> Vec<Offset> {
        let mut rest = elements;
        let next = || {
            let offset = Offset((elements.len() - rest.len()) as u32);
            take(&mut rest).map(|_| offset)
        };
        std::iter::from_fn(next).collect()
    }

    fn of_elements(elements: &[u8]) -> Vec<Offset> {
        Offset::all(elements, |rest| (!rest.is_empty()).then(|| row::take(rest)))
    }

    fn rest(self, elements: &[u8]) -> &[u8] {
        &elements[self.0 as usize..]
    }

    fn element(self, array: Datum<'_>) -> Datum<'_> {
        row::datum(self.rest(array.bytes()), 0)
    }
}
