//! Combines rows before a series multiplies them, as that of HOP does.
//!
//! Rows of one group in one slide of time are in all the same windows. So they are combined first,
//! and only the combined row is copied to each window.

use freshet_expr::Expr;
use freshet_plan::{Aggregate, Plan, SetCall};
use freshet_types::DataType;

use super::Combiner;
use super::combiner::divide;

/// Each row that is combined saves several, so nearly any saving pays.
const ROWS_WORTH_A_SERIES: f64 = 1.5;

/// The steps, in order, that give an aggregate its input with a [`Combiner`]'s column after it.
pub struct Slices {
    pub input: Plan,
    pub combiner: Combiner,
    /// The grouping columns that rows have before the series. An exchange by them takes the place
    /// of a later one of many more rows.
    pub route: Vec<usize>,
    /// The same columns, as the aggregate's input has them.
    pub route_after_series: Vec<usize>,
    /// Combines again what that exchange brings together.
    pub recombiner: Combiner,
    pub series: SetCall,
    /// Only its topmost operator counts, which follows the series.
    pub projection: Plan,
}

impl Slices {
    /// The steps for `plan`, if its rows come from a series that no call which merges reads.
    pub fn of(plan: &Aggregate) -> Option<Slices> {
        let Plan::Project { input: expanded, outputs } = &*plan.input else { return None };
        let Plan::ProjectSet { input, calls } = &**expanded else { return None };
        let [series] = &calls[..] else { return None };
        if !(series.function.name() == "generate_series"
            && Combiner::suits(plan)
            && outputs.iter().all(Expr::is_immutable))
        {
            return None;
        }
        let (width, (keys, mut merging)) = (input.width(), divide(plan));
        // What the calls that merge read is computed first, in columns after the input's own.
        let (mut before, mut hoisted) = (input.columns(), vec![None; outputs.len()]);
        for call in &mut merging {
            let order = call.order.iter_mut().map(|by| &mut by.column);
            for column in call.arguments.iter_mut().chain(&mut call.filter).chain(order) {
                let output = &outputs[*column];
                if output.columns().into_iter().any(|at| at >= width) {
                    return None;
                }
                *column = *hoisted[*column].get_or_insert_with(|| {
                    output.as_column().unwrap_or_else(|| {
                        before.push(output.clone());
                        before.len() - 1
                    })
                });
            }
        }
        let mut key_columns = series.arguments.clone();
        let read = keys.iter().flat_map(|&key| outputs[key].columns());
        key_columns.extend(read.filter(|&at| at < width));

        let partial = before.len();
        let after = outputs.iter().zip(hoisted).map(|(output, hoisted)| {
            let mut moved = output.clone();
            moved.remap_columns(|at| if at < width { at } else { at - width + partial + 1 });
            hoisted.map_or(moved, |at| Expr::column(at, output.data_type().clone()))
        });
        let after = after.chain([Expr::column(partial, DataType::Bytea)]).collect();
        let combined = [&before[..], &[Expr::null(DataType::Bytea)]].concat();
        let combined = Box::new(Plan::clone(input).project(combined));
        let early = |&at: &usize| Some((outputs[at].as_column().filter(|&it| it < width)?, at));
        let (route, route_after_series) = plan.group.iter().filter_map(early).unzip();
        let combiner = || Combiner::of_parts(key_columns.clone(), &merging, ROWS_WORTH_A_SERIES);
        let input = Plan::clone(input);
        Some(Slices {
            input: if partial > width { input.project(before) } else { input },
            combiner: combiner(),
            route,
            route_after_series,
            recombiner: combiner().taking_partials(partial),
            series: series.clone(),
            projection: Plan::ProjectSet { input: combined, calls: calls.clone() }.project(after),
        })
    }
}
