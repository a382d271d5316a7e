//! Random plans give the same rows before and after optimization, and a view's key is unique.
//!
//! `PLANS=100000` tries more of them, and `FIRST_SEED=5` others.

mod generate;
mod interpret;

use std::collections::BTreeSet;

use freshet_plan::{Plan, optimize, optimize_view};

use self::generate::Generator;
use self::interpret::{Interpreter, Row};

fn count(plan: &Plan, counts: fn(&Plan) -> bool) -> usize {
    let below = plan.inputs().into_iter().map(|input| count(input, counts));
    usize::from(counts(plan)) + below.sum::<usize>()
}

#[test]
fn optimization_keeps_the_rows_and_keys_are_unique() {
    let setting = |name, default| std::env::var(name).map_or(default, |set| set.parse().unwrap());
    let (first, plans): (u64, u64) = (setting("FIRST_SEED", 0), setting("PLANS", 3000));
    let (mut with_rows, mut with_subqueries) = (0, 0);
    for seed in first..first + plans {
        let mut generator = Generator::new(seed);
        let tables = generator.tables();
        let plan = generator.plan(1 + seed as usize % 4);
        let describe = |optimized: &Plan| {
            let [before, after] = [&plan, optimized].map(|plan| plan.explain().join("\n"));
            format!("seed {seed}\n{before}\n\n{after}\n\n{tables:?}")
        };
        let query = Interpreter {
            tables: &tables,
            arguments: &[],
            shared: None,
            is_view: false,
            is_optimized: true,
        };
        let expected = Interpreter { is_optimized: false, ..query }.run(&plan);
        let once = optimize(plan.clone());
        assert_eq!(once.types(), plan.types(), "{}", describe(&once));
        // An optimizer may spare a query an error, but may not give it one.
        if expected.is_ok() {
            assert_eq!(query.run(&once), expected, "{}", describe(&once));
        }

        let view = optimize_view(plan.clone()).unwrap();
        let is_for_queries =
            |plan: &Plan| matches!(plan, Plan::Apply(_) | Plan::Sort { .. } | Plan::Limit { .. });
        assert_eq!(count(&view.plan, is_for_queries), 0, "{}", describe(&view.plan));
        assert_eq!(view.plan.types()[..plan.width()], plan.types(), "{}", describe(&view.plan));
        let rows = Interpreter { is_view: true, ..query }.run(&view.plan).unwrap();
        let keys = rows.iter().map(|row| view.key.iter().map(|&c| row[c]).collect::<Row>());
        assert_eq!(BTreeSet::from_iter(keys).len(), rows.len(), "{}", describe(&view.plan));
        assert!((plan.width()..view.plan.width()).all(|hidden| view.key.contains(&hidden)));
        let Ok(expected) = expected else { continue };
        let visible: Vec<Row> = rows.iter().map(|row| row[..plan.width()].to_vec()).collect();
        assert_eq!(visible, expected, "{}", describe(&view.plan));

        with_rows += u64::from(!rows.is_empty());
        let subqueries = count(&plan, |plan| matches!(plan, Plan::Apply(_)));
        with_subqueries += u64::from(!rows.is_empty() && subqueries > 0);
    }
    assert!(with_rows > plans / 3, "only {with_rows} plans gave rows");
    assert!(with_subqueries > plans / 8, "only {with_subqueries} with subqueries gave rows");
}
