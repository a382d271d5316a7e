//! Top-N against sorting everything, and what it reads and stores.

use freshet_plan::TopN;

use super::*;
use crate::operators::ordered::page::Page;
use crate::operators::ordered::top_n;

fn naive<'a>(plan: &TopN, table: &'a Table) -> Vec<&'a [u8]> {
    let mut result = Vec::new();
    for rows in table.partitions(&plan.partition, &plan.order, &plan.ties) {
        let rest = rows.get(plan.offset as usize..).unwrap_or_default();
        let (taken, left) = rest.split_at(rest.len().min(plan.limit.unwrap_or(u64::MAX) as usize));
        result.extend(taken);
        if let Some(last) = taken.last().filter(|_| plan.with_ties) {
            result.extend(left.iter().filter(|row| compare(row, last, &plan.order).is_eq()));
        }
    }
    result
}

#[test]
fn equals_recomputation() {
    for seed in 0..80 {
        let mut table = Table::new(seed, seed % 3 == 0);
        let orders = [vec![], vec![ORDER], vec![ORDER], vec![TEXT, ORDER]];
        let order = orders.choose(&mut table.random).unwrap();
        let limits = [None, Some(0), Some(1), Some(1), Some(4), Some(50), Some(u64::MAX)];
        let plan = TopN {
            input: input(table.append_only),
            partition: [PARTITION][..table.random.random_range(0..2)].to_vec(),
            order: order.iter().map(|&column| table.sort_key(column)).collect(),
            ties: [VALUE][..table.random.random_range(0..2)].to_vec(),
            limit: *limits.choose(&mut table.random).unwrap(),
            offset: *[0, 0, 1, 30].choose(&mut table.random).unwrap(),
            with_ties: table.random.random(),
        };
        let build = |setup: &mut Setup| top_n(&plan, setup);
        let mut view = View::new(&build);
        for epoch in 0..15 {
            view.perhaps_restart(&mut table.random);
            view.epoch(&[&table.change()]);
            assert_same(&view.rows, naive(&plan, &table), &format!("seed {seed}, epoch {epoch}"));
        }
        assert_eq!(query(&build, &table.rows).unwrap(), view.rows, "seed {seed}");
        if !table.append_only {
            view.empty(table.rows);
        }
    }
}

fn latest(limit: u64, offset: u64, append_only: bool) -> TopN {
    TopN {
        input: input(append_only),
        partition: vec![PARTITION],
        order: vec![SortKey { descending: true, ..ascending(ORDER) }],
        ties: Vec::new(),
        limit: Some(limit),
        offset,
        with_ties: false,
    }
}

#[test]
fn append_only_input_keeps_only_the_limit() {
    let (plan, users) = (latest(50, 0, true), ["ada", "bo", "cy"]);
    let build = |setup: &mut Setup| top_n(&plan, setup);
    let mut view = View::new(&build);
    let events = |times: std::ops::Range<i64>| {
        times.flat_map(move |time| users.map(|user| plain_row(user, time)))
    };
    view.epoch(&[&batch(events(0..2000), 1)]);
    for start in (2000..2300).step_by(3) {
        view.epoch(&[&batch(events(start..start + 3), 1)]);
        let stored = view.stored();
        let rows: Vec<_> = stored.iter().map(|value| Page::decode(value).rows).collect();
        assert_eq!(rows, [50; 3]);
        // The changes that are appended to a page at most double it.
        assert!(stored.iter().all(|value| value.len() < 2 * 50 * 26));
    }
    assert_same(&view.rows, events(2250..2300), "the latest events");
}

#[test]
fn a_change_reads_few_pages_of_a_long_partition() {
    let plan = latest(3, 10_000, false);
    let build = |setup: &mut Setup| top_n(&plan, setup);
    let mut view = View::new(&build);
    view.epoch(&[&batch((0..30_000).map(|order| plain_row("a", order)), 1)]);
    assert!(view.stored().len() > 200);
    assert!(view.cold_epoch(&[&batch([plain_row("a", 29_999)], -1)]) <= 6);
    assert_same(&view.rows, (19_996..19_999).map(|order| plain_row("a", order)), "moved by one");
    assert_eq!(view.output.len(), 2);
}

#[test]
fn a_query_holds_little_more_than_its_result() {
    let mut operator = top_n(&latest(2, 1, false), &mut Setup::one_shot());
    let (mut output, mut context) = (Batch::new(), query_context());
    for start in (0..30_000).step_by(1000) {
        let rows = batch((start..start + 1000).map(|order| plain_row("a", order)), 1);
        operator.push(0, &rows, 0, &mut output, &mut context).unwrap();
        assert!((1..300_000).contains(&operator.held_bytes()));
    }
    operator.finish(&mut output, &mut context).unwrap();
    assert_eq!(output, batch([29_998, 29_997].map(|order| plain_row("a", order)), 1));
}
