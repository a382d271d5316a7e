//! Gives the order of a sort to the operators that depend on it, so that the sort can go.
//!
//! A view's rows have no order, and neither have those of a subquery that has become a join. A
//! limit becomes a top-N, and a list or a row number takes the order as its own.

use freshet_expr::{Expr, OnError, evaluate};
use freshet_types::datetime::TimeZone;
use freshet_types::{DataType, Datum, Error, Result, error, row};

use super::key::carry;
use crate::edit::is_correlated;
use crate::{Frame, FrameBound, FrameExclusion, FrameUnits};
use crate::{Plan, SortKey, TopN, Window, WindowCall, WindowFunction};

/// Leaves no sort and no limit.
pub(super) fn run(plan: &mut Plan) -> Result<()> {
    while let Plan::Sort { input, .. } = plan {
        *plan = input.take();
    }
    absorb(plan)?;
    plan.inputs_mut().into_iter().try_for_each(run)
}

/// Makes the topmost operator independent of the order in which its input arrives.
pub(super) fn absorb(plan: &mut Plan) -> Result<()> {
    match plan {
        Plan::Limit { .. } => return replace_limit(plan),
        Plan::Aggregate(aggregate) => {
            for call in &mut aggregate.calls {
                if call.function.is_order_sensitive() && call.order.is_empty() && !call.distinct {
                    call.order = expose(&mut aggregate.input);
                }
            }
        }
        // Any other function would change its answer if its rows ceased to be peers.
        Plan::Window(Window { input, order, calls, .. })
            if order.is_empty()
                && calls.iter().all(|c| c.function == WindowFunction::RowNumber) =>
        {
            let width = input.width();
            *order = expose(input);
            let results = input.width()..input.width() + calls.len();
            if results.start > width {
                *plan = plan.take().select((0..width).chain(results));
            }
        }
        _ => {}
    }
    Ok(())
}

/// The order of the rows of `plan`, which may gain columns at its end.
fn expose(plan: &mut Plan) -> Vec<SortKey> {
    match plan {
        Plan::Sort { keys, .. } => keys.clone(),
        Plan::Filter { input, .. } | Plan::Limit { input, .. } => expose(input),
        Plan::Project { input, outputs } => {
            let keys = expose(input);
            let columns = carry(input, outputs, keys.iter().map(|key| key.column));
            keys.into_iter().zip(columns).map(|(key, column)| SortKey { column, ..key }).collect()
        }
        _ => Vec::new(),
    }
}

fn replace_limit(plan: &mut Plan) -> Result<()> {
    let width = plan.width();
    let Plan::Limit { mut input, limit, offset, ties } = plan.take() else { return Ok(()) };
    let with_ties = !ties.is_empty();
    let order = if with_ties { ties } else { expose(&mut input) };
    let (partition, ties) = (Vec::new(), Vec::new());
    *plan = if limit.iter().chain(&offset).any(is_correlated) {
        let calls = [WindowFunction::RowNumber, WindowFunction::Rank].map(numbering).into();
        by_position(Window { input, partition, order, ties, calls }, limit, offset, with_ties)?
    } else {
        let negative_limit = || error!(InvalidRowCountInLimitClause, "LIMIT must not be negative");
        let negative_offset =
            || error!(InvalidRowCountInResultOffsetClause, "OFFSET must not be negative");
        let limit = count(limit, negative_limit)?;
        let offset = count(offset, negative_offset)?.unwrap_or(0);
        match (limit, offset) {
            (None, 0) => *input,
            (Some(0), _) => input.filter([Expr::boolean(false)]),
            _ => Plan::TopN(TopN { input, partition, order, ties, limit, offset, with_ties }),
        }
    };
    *plan = plan.take().select(0..width);
    Ok(())
}

fn count(expr: Option<Expr>, negative: impl Fn() -> Error) -> Result<Option<u64>> {
    let Some(expr) = expr else { return Ok(None) };
    let mut value = Vec::new();
    evaluate(&[expr], &mut value, &mut OnError::Raise)?;
    match row::datum(&value, 0) {
        Datum::Int(count) => u64::try_from(count).map(Some).map_err(|_| negative()),
        _ => Ok(None),
    }
}

fn numbering(function: WindowFunction) -> WindowCall {
    let frame = Frame {
        units: FrameUnits::Range,
        start: FrameBound::UnboundedPreceding,
        end: FrameBound::CurrentRow,
        exclusion: FrameExclusion::NoOthers,
        zone: TimeZone::UTC,
    };
    WindowCall { function, arguments: Vec::new(), filter: None, ignore_nulls: false, frame }
}

/// Counts that differ between the runs of a subquery are compared with each row's number and rank.
fn by_position(
    window: Window,
    limit: Option<Expr>,
    offset: Option<Expr>,
    with_ties: bool,
) -> Result<Plan> {
    let width = window.input.width();
    let [number, rank] = [0, 1].map(|call| Expr::column(width + call, DataType::Int8));
    let call = |name, a, b| Expr::operator(name, vec![a, b], &TimeZone::UTC);
    let or_else = |count: Option<Expr>, absent| {
        let absent = Expr::constant(Datum::Int(absent), DataType::Int8);
        Expr::Coalesce(count.into_iter().chain([absent]).collect())
    };
    let (limit, offset) = (or_else(limit, i64::MAX), or_else(offset, 0));
    let taken = call("-", if with_ties { rank } else { number.clone() }, offset.clone())?;
    let any_taken = call(">", limit.clone(), or_else(None, 0))?;
    let tests = [any_taken, call(">", number, offset)?, call("<=", taken, limit)?];
    Ok(Plan::Window(window).filter(tests))
}
