use freshet_expr::Comparison::{self, Greater, GreaterOrEqual, Less, LessOrEqual};
use freshet_plan::{AsOfJoin, JoinKind, Watermark};

use super::*;
use crate::operators::ordered::as_of_join;

const COMPARISONS: [Comparison; 4] = [GreaterOrEqual, Greater, LessOrEqual, Less];

fn plan(comparison: Comparison, expires: bool) -> AsOfJoin {
    let mut side = input(false);
    if let (Plan::Scan(scan), true) = (&mut *side, expires) {
        scan.watermarked = vec![ORDER];
    }
    AsOfJoin {
        kind: JoinKind::Left,
        left: side.clone(),
        right: side,
        keys: [vec![PARTITION], vec![PARTITION]],
        times: [ORDER; 2],
        comparison,
        ties: vec![VALUE],
    }
}

fn time(row: &[u8]) -> Option<i64> {
    Watermark::units(row::datum(row, ORDER))
}

fn recompute(plan: &AsOfJoin, [left, right]: &[Table; 2]) -> Vec<Vec<u8>> {
    let nearest = SortKey { descending: plan.looks_back(), ..ascending(ORDER) };
    let partitions = right.partitions(&[PARTITION], &[nearest], &[VALUE]);
    let joined = left.rows.iter().map(|own| {
        let has_key = |rows: &&Vec<&[u8]>| compare(rows[0], own, &[ascending(PARTITION)]).is_eq();
        let partner = partitions.iter().filter(has_key).flatten().find(|other| {
            time(own).zip(time(other)).is_some_and(|(own, other)| match plan.comparison {
                Less => own < other,
                LessOrEqual => own <= other,
                Greater => own > other,
                GreaterOrEqual => own >= other,
            })
        });
        [own, partner.copied().unwrap_or(&[row::NULL; TWO + 1])].concat()
    });
    joined.collect()
}

/// Makes a random change, without its part that is below `watermark`.
fn change_from(table: &mut Table, watermark: i64) -> Batch {
    let is_late = |row: &[u8]| time(row).is_some_and(|time| time < watermark);
    let settled: Vec<_> = table.rows.extract_if(.., |row| is_late(row)).collect();
    let mut changes = Batch::new();
    for (row, weight) in table.change().iter().filter(|(row, _)| !is_late(row)) {
        changes.push(row, weight);
    }
    table.rows.retain(|row| !is_late(row));
    table.rows.extend(settled);
    changes
}

#[test]
fn equals_recomputation_while_old_rows_are_released() {
    for seed in 0..24 {
        let plan = plan(COMPARISONS[seed as usize % 4], seed % 3 > 0);
        let build = |setup: &mut Setup| as_of_join(&plan, setup);
        let (mut view, mut tables) = (View::new(&build), [0, 1].map(|_| Table::new(seed, false)));
        tables[1].random = StdRng::seed_from_u64(!seed);
        for epoch in 0..12 {
            view.perhaps_restart(&mut tables[0].random);
            let [left, right] = tables.each_mut().map(|table| change_from(table, view.watermark));
            if plan.expiry().is_some() {
                view.watermark = tables[0].spread * epoch / 12;
            }
            view.epoch(&[&left, &right]);
            assert_same(
                &view.rows,
                recompute(&plan, &tables),
                &format!("seed {seed}, epoch {epoch}"),
            );
        }
    }
}

#[test]
fn keys_that_have_gone_quiet_keep_only_the_row_that_later_ones_need() {
    for comparison in COMPARISONS {
        let plan = plan(comparison, true);
        let build = |setup: &mut Setup| as_of_join(&plan, setup);
        let mut view = View::new(&build);
        let rows =
            |end| ["a", "b"].into_iter().flat_map(move |k| (0..end).map(|at| plain_row(k, at)));
        view.epoch(&[&batch(rows(5000), 1), &batch(rows(5001), 1)]);
        view.restart(usize::MAX);
        view.watermark = 5001;
        view.epoch(&[]);
        let stored = view.stored();
        assert_eq!(stored.len(), if plan.looks_back() { 2 } else { 0 });
        assert!(stored.iter().all(|page| page.len() < 2000), "a page holds released rows");
        assert_eq!((view.rows.len(), view.output.len()), (10_000, 0));
    }
}

#[test]
fn a_change_reads_only_the_rows_that_it_affects() {
    let build = |setup: &mut Setup| as_of_join(&plan(GreaterOrEqual, false), setup);
    let rows = |step| batch((0..30_000).step_by(step).map(|order| plain_row("a", order)), 1);
    let mut view = View::new(&build);
    view.epoch(&[&rows(1), &rows(5)]);
    let one = batch([plain_row("a", 15_002)], 1);
    assert!(view.cold_epoch(&[&Batch::new(), &one]) <= 8);
    assert_eq!(view.output.len(), 2 * 3);
    assert!(view.cold_epoch(&[&one]) <= 6);
}
