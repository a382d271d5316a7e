//! A partition as its records in order, read by position. Each copy of a row has its own position.

use std::ops::Range;

use freshet_types::Result;
use smallvec::SmallVec;

use super::record::order_key;

/// How many rows of the partition come before one. It is signed so that offsets add plainly.
pub type Position = i64;

/// One partition's records.
pub trait Sequence {
    /// How many there are.
    fn len(&self) -> Position;

    /// The record at a position below [`Sequence::len`].
    fn get(&mut self, position: Position) -> Result<&[u8]>;
}

/// A query's partition.
impl Sequence for Vec<&[u8]> {
    fn len(&self) -> Position {
        self.as_slice().len() as Position
    }

    fn get(&mut self, position: Position) -> Result<&[u8]> {
        Ok(self[position as usize])
    }
}

/// The position of the first record that `is_before` is false for; it must be true for all those
/// before. The cost is logarithmic in the distance from `hint`.
pub fn search(
    rows: &mut dyn Sequence,
    hint: Position,
    mut is_before: impl FnMut(&[u8]) -> bool,
) -> Result<Position> {
    let (mut low, mut high) = (0, rows.len());
    let (mut probe, mut step) = (hint.clamp(0, high), 1);
    while low < high {
        // Strides double away from the hint until they overshoot; halving then takes over.
        if probe == high && step == 1 {
            probe -= 1;
        } else if !(low..high).contains(&probe) {
            (probe, step) = (low + (high - low) / 2, 0);
        }
        if is_before(rows.get(probe)?) {
            low = probe + 1;
            probe += step;
        } else {
            high = probe;
            probe -= step;
        }
        step *= 2;
    }
    Ok(low)
}

/// The positions of the records that have this order key, which are near `hint`.
pub fn with_key(rows: &mut dyn Sequence, key: &[u8], hint: Position) -> Result<Range<Position>> {
    let start = search(rows, hint - 1, |record| order_key(record) < key)?;
    Ok(start..search(rows, hint, |record| order_key(record) <= key)?)
}

/// The positions of the row at `position` and its peers.
pub fn peers(rows: &mut dyn Sequence, position: Position) -> Result<Range<Position>> {
    let key = SmallVec::<[u8; 64]>::from_slice(order_key(rows.get(position)?));
    with_key(rows, &key, position)
}

/// Remembers the last group of peers that was asked for.
#[derive(Default)]
pub struct Peers(Range<Position>);

impl Peers {
    /// As [`peers`].
    pub fn of(&mut self, rows: &mut dyn Sequence, position: Position) -> Result<Range<Position>> {
        if !self.0.contains(&position) {
            self.0 = peers(rows, position)?;
        }
        Ok(self.0.clone())
    }
}
