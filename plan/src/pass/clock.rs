//! Gives `now()` its meaning in a view: a comparison with it becomes a dynamic filter on the clock,
//! and a series that ends at it becomes one that grows. Any other use would change every row at
//! every tick, and is refused.

use freshet_expr::{Comparison, Expr};
use freshet_types::{DataType, Datum, Error, Result, error};

use super::predicate::{compared, operands, residual};
use crate::edit::{is_correlated, reads_no_column};
use crate::progress::clock_floor;
use crate::{CLOCK_PARAMETER, Clock, DynamicFilter, JoinKind, Plan, SetCall, Watermark};

/// Each comparison with the clock is an operator, and deepens the plan.
const MAX_COMPARISONS: usize = 16;

fn reads_clock(expr: &Expr) -> bool {
    expr.any(&|node| matches!(node, Expr::Parameter { index: CLOCK_PARAMETER, .. }))
}

/// An expression of the clock alone, as one over the clock's row.
fn over_clock(mut expr: Expr) -> Expr {
    expr.rewrite(&mut |node| {
        if matches!(node, Expr::Parameter { index: CLOCK_PARAMETER, .. }) {
            *node = Expr::column(0, DataType::Timestamptz);
        }
    });
    expr
}

/// Replaces each `generate_series(start, now(), step)`, while it is still as the binder made it.
pub(super) fn find_series(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        if let Plan::ProjectSet { input, calls } = plan
            && let Some(series) = growing_series(input, calls)
        {
            *plan = series;
        }
    });
}

fn growing_series(input: &Plan, calls: &[SetCall]) -> Option<Plan> {
    let (Plan::Project { input, outputs }, [call]) = (input, calls) else { return None };
    let mut arguments: Vec<Expr> = call.arguments.iter().map(|&at| outputs[at].clone()).collect();
    let [start, stop, step, zone @ ..] = &mut arguments[..] else { return None };
    let rises = matches!(step.as_constant(), Some(Datum::Interval(by))
        if by.months >= 0 && by.days >= 0 && by.micros >= 0 && (by.months, by.days, by.micros) != (0, 0, 0));
    let suits = call.function.name() == "generate_series"
        && **input == Plan::unit()
        && rises
        && zone.iter().chain([&*start]).all(|value| value.as_constant().is_some())
        && reads_clock(stop)
        && !outputs.iter().any(is_correlated);
    if !suits {
        return None;
    }
    *stop = over_clock(stop.clone());
    clock_floor(stop)?;
    let series = Plan::Clock(Clock::Series { function: call.function.clone(), arguments });
    let outputs = [outputs.clone(), series.columns()].concat();
    Some(series.project(outputs))
}

/// Replaces the conditions that compare a row with the clock, once they have been pushed down.
pub(super) fn find_filters(plan: &mut Plan) -> Result<()> {
    let mut count = 0;
    plan.rewrite(&mut |plan| {
        let conditions = match plan {
            Plan::Filter { input, predicate } if reads_clock(predicate) => {
                let conditions = vec![predicate.clone()];
                *plan = input.take();
                conditions
            }
            Plan::Join(join) if join.kind == JoinKind::Inner => {
                let Some(all) = join.residual.take_if(|all| reads_clock(all)) else { return };
                let (timed, others) = all.into_conjuncts().into_iter().partition(reads_clock);
                join.residual = residual(others);
                timed
            }
            _ => return,
        };
        let mut parts = Parts::default();
        conditions.into_iter().for_each(|condition| parts.add(condition, &[]));
        count += parts.tests.len();
        if count <= MAX_COMPARISONS {
            *plan = parts.apply(plan.take());
        }
    });
    if count > MAX_COMPARISONS {
        let message =
            format!("a view can compare with the current time at most {MAX_COMPARISONS} times");
        return Err(error!(ProgramLimitExceeded, "{message}"));
    }
    Ok(())
}

/// Refuses what is left of the clock.
pub(super) fn check(plan: &Plan) -> Result<()> {
    if !plan.any(&|plan| plan.own_expressions().any(reads_clock)) {
        return Ok(());
    }
    Err(Error::unsupported("this use of the current time (now) in a view that is kept up to date")
        .with_detail(
            "It can stand on one side of a comparison in WHERE, HAVING or ON, with no column \
             beside it, or end a generate_series. Two such comparisons cannot be joined by OR.",
        )
        .with_hint(
            "Write a condition like at > now() - INTERVAL '1 hour', or use the time in the query \
             that reads the view.",
        ))
}

/// Conditions that must all hold.
#[derive(Default)]
struct Parts {
    /// Those for an ordinary filter. Any that reads the clock is refused later.
    plain: Vec<Expr>,
    /// A value of the row, how it must compare, and an expression of the clock.
    tests: Vec<(Expr, Comparison, Expr)>,
}

impl Parts {
    /// Adds that `condition` or one of the `excuses`, which do not read the clock, is true.
    fn add(&mut self, condition: Expr, excuses: &[Expr]) {
        let timed = condition.children().filter(|operand| reads_clock(operand)).count();
        match condition {
            Expr::And(all) if timed > 0 => {
                let (timed, plain): (Vec<_>, Vec<_>) = all.into_iter().partition(reads_clock);
                residual(plain).into_iter().chain(timed).for_each(|part| self.add(part, excuses));
            }
            Expr::Or(any) if timed == 1 => {
                let (mut timed, plain): (Vec<_>, Vec<_>) = any.into_iter().partition(reads_clock);
                self.add(timed.remove(0), &[excuses, &plain].concat());
            }
            _ => {
                let tests = tests(&condition).into_iter().map(|test| excused(test, excuses));
                match tests.collect::<Option<Vec<_>>>().filter(|tests| !tests.is_empty()) {
                    Some(tests) => self.tests.extend(tests),
                    None => self.plain.push(Expr::or(excuses.iter().cloned().chain([condition]))),
                }
            }
        }
    }

    fn apply(mut self, input: Plan) -> Plan {
        let width = input.width();
        let mut plan = input.filter(self.plain);
        // What has expired is then dropped before anything keeps it.
        self.tests.sort_by_key(|(_, comparison, _)| !wants_greater(*comparison));
        for (value, comparison, bound) in self.tests {
            let column = plan.compute([value])[0];
            let bound = Box::new(Plan::Clock(Clock::Now).project(vec![over_clock(bound)]));
            plan = Plan::DynamicFilter(DynamicFilter {
                input: Box::new(plan),
                bound,
                column,
                comparison,
            });
        }
        plan.select(0..width)
    }
}

/// The comparisons with the clock that `condition` amounts to; none if it is of another form.
fn tests(condition: &Expr) -> Vec<(Expr, Comparison, Expr)> {
    use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual};
    let opposite = |comparison| match comparison {
        Less => GreaterOrEqual,
        LessOrEqual => Greater,
        Greater => LessOrEqual,
        GreaterOrEqual => Less,
    };
    let readings: Vec<_> = match (operands(condition, "NOT"), condition.as_equality()) {
        (Some([denied]), _) => compared(denied).map(|(a, how, b)| (a, opposite(how), b)).collect(),
        (_, Some((a, b))) => [GreaterOrEqual, LessOrEqual]
            .into_iter()
            .flat_map(|how| [(a, how, b), (b, how, a)])
            .collect(),
        _ => compared(condition).collect(),
    };
    let suits = |(value, _, bound): &(&Expr, Comparison, &Expr)| {
        !reads_clock(value) && reads_clock(bound) && reads_no_column(bound)
    };
    readings.into_iter().filter(suits).map(|(a, how, b)| (a.clone(), how, b.clone())).collect()
}

/// A test that also passes the rows with an excuse, whose value becomes the end of time.
fn excused(
    (value, comparison, bound): (Expr, Comparison, Expr),
    excuses: &[Expr],
) -> Option<(Expr, Comparison, Expr)> {
    if excuses.is_empty() {
        return Some((value, comparison, bound));
    }
    let data_type = value.data_type().clone();
    let ends = Watermark::ends(&data_type);
    let end = Watermark::datum(ends[usize::from(wants_greater(comparison))], &data_type)?;
    let branches = vec![(Expr::or(excuses.to_vec()), Expr::constant(end, data_type))];
    Some((Expr::Case { branches, otherwise: Box::new(value) }, comparison, bound))
}

fn wants_greater(comparison: Comparison) -> bool {
    matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual)
}
