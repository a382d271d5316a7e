//! The aggregates whose result is the first argument of one chosen row.

use freshet_types::Datum;

/// Which row is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// That with the least value.
    Min,
    /// That with the greatest value.
    Max,
    /// Any that has a value; the first, if the call has an order.
    Any,
    /// The first in the call's order.
    First,
    /// The last in the call's order.
    Last,
    /// That with the least second argument; among those, the first in the call's order.
    ArgMin,
    /// As [`Pick::ArgMin`], with the greatest.
    ArgMax,
}

impl Pick {
    /// Whether a row with these arguments takes no part.
    #[inline]
    pub fn ignores(self, arguments: &[Datum<'_>]) -> bool {
        !matches!(self, Pick::First | Pick::Last) && arguments.iter().any(Datum::is_null)
    }

    /// The argument that ranks rows before the call's order does, and whether its greatest wins.
    pub fn ranked_argument(self) -> Option<(usize, bool)> {
        match self {
            Pick::Min | Pick::Max => Some((0, self == Pick::Max)),
            Pick::ArgMin | Pick::ArgMax => Some((1, self == Pick::ArgMax)),
            Pick::Any | Pick::First | Pick::Last => None,
        }
    }
}
