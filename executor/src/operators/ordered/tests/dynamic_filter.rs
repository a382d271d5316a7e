//! The dynamic filter against testing every row, and what it reads.

use freshet_expr::Comparison::{self, Greater, GreaterOrEqual, Less, LessOrEqual};
use freshet_plan::DynamicFilter;

use super::*;
use crate::operators::ordered::dynamic_filter;

fn plan(column: usize, comparison: Comparison) -> DynamicFilter {
    DynamicFilter { input: input(false), bound: input(false), column, comparison }
}

#[test]
fn equals_recomputation() {
    for seed in 0..24 {
        let mut table = Table::new(seed, false);
        let column = [ORDER, ORDER, TEXT][seed as usize % 3];
        let (comparison, passes): (_, fn(Ordering) -> bool) = match seed % 4 {
            0 => (Less, Ordering::is_lt),
            1 => (LessOrEqual, Ordering::is_le),
            2 => (Greater, Ordering::is_gt),
            _ => (GreaterOrEqual, Ordering::is_ge),
        };
        let build = |setup: &mut Setup| dynamic_filter(&plan(column, comparison), setup);
        let (mut view, mut bound) = (View::new(&build), None);
        for epoch in 0..20 {
            let old = bound.clone();
            match table.random.random_range(0..8) {
                0 => bound = None,
                1..5 => bound = Some(Row::pack([row::datum(&table.new_row(), column)]).0),
                _ => {}
            }
            let mut moves = batch(bound.clone(), 1);
            moves.append(&batch(old, -1));
            view.perhaps_restart(&mut table.random);
            view.epoch(&[&table.change(), &moves]);
            let bound = bound.as_ref().map_or(Datum::Null, |bound| row::datum(bound, 0));
            let expected = table.rows.iter().filter(|row| {
                let value = row::datum(row, column);
                !value.is_null() && !bound.is_null() && passes(key::compare(value, bound))
            });
            assert_same(&view.rows, expected, &format!("seed {seed}, epoch {epoch}"));
        }
        view.epoch(&[&Batch::new(), &batch(bound, -1)]);
        view.empty(table.rows);
    }
}

#[test]
fn a_moved_bound_reads_only_the_rows_between() {
    let build = |setup: &mut Setup| dynamic_filter(&plan(ORDER, Greater), setup);
    let bound = |value, weight| batch([Row::pack([Datum::Int(value)]).0], weight);
    let mut view = View::new(&build);
    view.epoch(&[&batch((0..10_000).map(|order| plain_row("a", order)), 1), &bound(5000, 1)]);
    let mut moves = bound(5000, -1);
    moves.append(&bound(5002, 1));
    assert!(view.cold_epoch(&[&Batch::new(), &moves]) <= 4);
    assert_eq!(view.output, batch([5002, 5001].map(|order| plain_row("a", order)), -1));
}
