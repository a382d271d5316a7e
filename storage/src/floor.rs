//! A space's floor: the key below which it holds nothing.
//!
//! Raising it deletes a whole range at the cost of one small write. It never falls, and it hides
//! later writes as well as earlier ones, so its order among the runs of a space does not matter.
//! Readers obey it at once. Folds and compactions then leave out what it hides.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use crate::Space;

/// `None`, for a space that has no floor, is less than any.
pub(crate) type Floor = Option<Arc<[u8]>>;

/// The floor of each space that has one.
pub(crate) type Floors = BTreeMap<Space, Arc<[u8]>>;

/// Where a scan from `from` finds its first key.
pub(crate) fn start<'a>(from: Bound<&'a [u8]>, floor: Option<&'a [u8]>) -> Bound<&'a [u8]> {
    match (from, floor) {
        (Bound::Included(key) | Bound::Excluded(key), Some(floor)) if key >= floor => from,
        (_, Some(floor)) => Bound::Included(floor),
        (_, None) => from,
    }
}
