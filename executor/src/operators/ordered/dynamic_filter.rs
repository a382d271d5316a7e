//! The rows on one side of a bound that changes.
//!
//! Rows are kept in the order in which a loosening bound would let them pass, so those that pass
//! are always the first ones, and a move of the bound reads only the rows that it moves over.
//! A bound that follows the clock never comes back below its floor, so no row below that is kept.

use freshet_expr::Comparison;
use freshet_plan::{DynamicFilter, SortKey, Watermark};
use freshet_types::{Batch, DataType, Result, key, row};

use super::record::{Arrivals, order_key, row_of};
use super::sequence::Sequence;
use super::tree::{Forest, Tree};
use crate::operators::{Context, Operator, Setup};
use crate::placement::Locator;
use crate::state::bag;

/// The keys of the two trees, which are part of the data format.
const ROWS: &[u8] = b"r";
const BOUND: &[u8] = b"b";

/// Computes a [`DynamicFilter`].
pub struct BoundFilter {
    /// For each port, the column that is compared, and the rows in which it is not NULL.
    ports: [(usize, Arrivals); 2],
    passes_equal: bool,
    forest: Forest,
    floor: Option<Floor>,
}

/// What the bound will never be below.
struct Floor {
    watermark: Watermark,
    data_type: DataType,
    descending: bool,
}

impl Floor {
    /// Removes the rows below `floor`, which are at one end of the tree.
    fn release(&self, floor: i64, tree: &mut Tree) -> Result<()> {
        let Some(value) = Watermark::datum(floor, &self.data_type) else { return Ok(()) };
        let mut cut = Vec::new();
        key::push_ordered(&mut cut, value, self.descending, false);
        cut.extend(self.descending.then_some(u8::MAX));
        let edge = tree.locate(&cut)?.end;
        let mut below = Batch::new();
        let positions = if self.descending { edge..tree.len() } else { 0..edge };
        tree.for_each(positions, |record, copies| below.push(record, -copies))?;
        tree.apply(&below.iter().collect::<Vec<_>>())
    }
}

impl BoundFilter {
    pub fn new(plan: &DynamicFilter, setup: &mut Setup) -> BoundFilter {
        use Comparison::{Greater, GreaterOrEqual, LessOrEqual};
        let descending = matches!(plan.comparison, Greater | GreaterOrEqual);
        let port = |column| {
            (column, Arrivals::new(&[], &[SortKey { column, descending, nulls_first: false }], &[]))
        };
        BoundFilter {
            ports: [port(plan.column), port(0)],
            passes_equal: matches!(plan.comparison, LessOrEqual | GreaterOrEqual),
            forest: Forest::new(Locator::FIRST, setup),
            // Only the first worker is given rows, and so only it may change the stored ones.
            floor: plan.floor().filter(|_| setup.worker == 0).map(|watermark| Floor {
                watermark,
                data_type: plan.bound.types().swap_remove(0),
                descending,
            }),
        }
    }
}

impl Operator for BoundFilter {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        let (column, arrivals) = &mut self.ports[port];
        for (row, weight) in input.iter().skip(from) {
            if !row::datum(row, *column).is_null() {
                arrivals.add(row, weight);
            }
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let [(column, rows), (_, bounds)] = &mut self.ports;
        let mut tree = self.forest.open(BOUND, context)?;
        let old = cut(&mut tree, self.passes_equal)?;
        bounds.drain(|_, changes| tree.apply(changes))?;
        let new = cut(&mut tree, self.passes_equal)?;
        drop(tree);

        let mut tree = self.forest.open(ROWS, context)?;
        let mut moves = Batch::new();
        if old != new {
            let (from, to) = (tree.locate(&old)?.end, tree.locate(&new)?.end);
            tree.for_each(from.min(to)..from.max(to), |record, copies| {
                moves.push(row_of(record), (to - from).signum() * copies);
            })?;
        }
        // The values whose outcome may yet change. The clock never reaches the end of time.
        let mut open = None;
        if let Some(floor) = &self.floor
            && let Some(least) = floor.watermark.value(&context.watermarks)
        {
            floor.release(least, &mut tree)?;
            open = Some(least..Watermark::ends(&floor.data_type)[1]);
        }
        rows.drain(|_, changes| {
            for &(record, weight) in changes.iter().take_while(|change| *change.0 < *new) {
                moves.push(row_of(record), weight);
            }
            let Some(open) = &open else { return tree.apply(changes) };
            let is_open = |(record, _): &(&[u8], _)| {
                Watermark::units(row::datum(row_of(record), *column))
                    .is_some_and(|at| open.contains(&at))
            };
            tree.apply(&changes.iter().copied().filter(is_open).collect::<Vec<_>>())
        })?;
        drop(tree);
        bag::net(moves.iter(), |row, weight| output.push(row, weight));
        self.forest.save(context)
    }

    fn held_bytes(&self) -> usize {
        self.ports.iter().map(|(_, arrivals)| arrivals.size_bytes()).sum()
    }
}

/// Bytes that sort after the records that pass, and before all others.
fn cut(bound: &mut Tree, passes_equal: bool) -> Result<Vec<u8>> {
    if bound.len() == 0 {
        return Ok(Vec::new());
    }
    let mut cut = order_key(bound.get(0)?).to_vec();
    if passes_equal {
        // In a record the key is followed by a row, and no row opens with this byte.
        cut.push(u8::MAX);
    }
    Ok(cut)
}
