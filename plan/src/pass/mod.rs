//! The passes, and the order in which they run. Each keeps the plan's rows and columns.

mod fold;
mod inline;
mod join_order;
mod key;
mod lookup;
mod merge;
mod prune;
mod pushdown;

use freshet_types::Result;

use crate::Plan;

/// Decide which operators there are, and so what identifies a row.
const ARRANGE: [fn(&mut Plan); 3] = [fold::run, join_order::run, pushdown::run];
/// Remove the work that no output needs. Merging brings constants together, so folding recurs.
const TRIM: [fn(&mut Plan); 3] = [prune::run, merge::run, fold::run];

/// Optimizes a plan that runs once, over a snapshot.
pub fn optimize(mut plan: Plan) -> Plan {
    ARRANGE.iter().chain(&TRIM).for_each(|pass| pass(&mut plan));
    lookup::run(&mut plan);
    plan
}

/// The plan of a view, whose rows are stored by key.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewPlan {
    /// Gives the query's columns, then those of the key that the query lacks.
    pub plan: Plan,
    /// Columns in which no two rows agree, NULL agreeing with NULL. Empty for at most one row.
    pub key: Vec<usize>,
}

/// Optimizes a plan that is to be kept up to date. Refuses one that sorts or has a limit.
pub fn optimize_view(mut plan: Plan) -> Result<ViewPlan> {
    ARRANGE.iter().for_each(|pass| pass(&mut plan));
    let key = key::run(&mut plan)?;
    TRIM.iter().for_each(|pass| pass(&mut plan));
    Ok(ViewPlan { plan, key })
}
