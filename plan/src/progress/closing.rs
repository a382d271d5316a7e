//! The watermarks and the state of the operators that hold rows back.
//!
//! While a row is held, the watermarks of its other columns move on. So a column keeps one only if
//! it is within a known distance of the column that the row waits for.

use freshet_expr::Expr;
use freshet_types::datetime::MICROS_PER_DAY;
use freshet_types::{DataType, Datum};

use super::monotone::is_fixed;
use super::{Marks, distance};
use crate::{Close, Frame, FrameBound, FrameUnits, Plan, Watermark};
use crate::{Window, WindowCall, WindowFunction};

pub(super) fn of_close(close: &Close) -> Marks {
    let marks = close.input.watermarks();
    let Some(watermark) = marks[close.column].clone() else { return Vec::new() };
    following(&close.input, marks, close.column, &watermark)
}

pub(super) fn of_window(window: &Window) -> Marks {
    let mut marks = window.input.watermarks();
    if window.partition.first().is_some_and(|&column| marks[column].is_some()) {
        return marks;
    }
    let time = window.order[0].column;
    let Some(watermark) = marks[time].clone() else { return Vec::new() };
    let unit = &window.input.types()[time];
    let waits = window.calls.iter().map(|call| (call, longest_wait(window, call, unit)));
    let waits: Vec<_> = waits.filter(|(_, wait)| *wait != Some(0)).collect();
    if let Some(longest) = waits.iter().try_fold(0, |most, &(_, wait)| Some(wait?.max(most))) {
        return following(&window.input, marks, time, &watermark.shift(-longest));
    }
    // A session is given whole, once the watermark is a gap past its last row. Its start may be any
    // time before that.
    let frame = &waits[0].0.frame;
    let is_shared = waits.iter().all(|(call, _)| sees_frame(call) && call.frame == *frame);
    let gap = match (frame.units, &frame.end) {
        (FrameUnits::Session, FrameBound::Following(gap)) if is_shared => length(gap, frame, unit),
        _ => None,
    };
    let of_call = |call: &WindowCall| {
        let is_last = match &call.function {
            WindowFunction::Aggregate(function) => function.name() == "max",
            function => *function == WindowFunction::LastValue,
        };
        let sees_session = call.filter.is_none() && call.frame == *frame;
        let is_end = is_last && sees_session && call.arguments == [time];
        gap.filter(|_| is_end).map(|gap| watermark.clone().shift((1 - gap).min(0)))
    };
    marks.fill(None);
    marks.extend(window.calls.iter().map(of_call));
    marks
}

/// What becomes of the `marks` of `plan` if its rows are held until `time` has this `watermark`.
fn following(plan: &Plan, marks: Marks, time: usize, watermark: &Watermark) -> Marks {
    let of_column = |(column, mark): (usize, Option<Watermark>)| {
        let [least, _] = mark.and_then(|_| distance(plan, column, time))?;
        Some(watermark.clone().shift(least))
    };
    marks.into_iter().enumerate().map(of_column).collect()
}

fn sees_frame(call: &WindowCall) -> bool {
    use WindowFunction::{Aggregate, FirstValue, LastValue, NthValue};
    matches!(call.function, Aggregate(_) | FirstValue | LastValue | NthValue)
}

/// How far the watermark may get past a row that waits for `call`, if there is a limit.
fn longest_wait(window: &Window, call: &WindowCall, unit: &DataType) -> Option<i64> {
    if matches!(call.function, WindowFunction::Lag | WindowFunction::Lead) {
        return (window.offset(call)? <= 0).then_some(0);
    }
    let frame = &call.frame;
    match (frame.units, &frame.end) {
        _ if !sees_frame(call) => Some(0),
        (FrameUnits::Range, FrameBound::Following(offset)) => length(offset, frame, unit),
        (FrameUnits::Range, FrameBound::Preceding(offset)) => {
            length(offset, frame, unit).and(Some(0))
        }
        (_, FrameBound::Preceding(_) | FrameBound::CurrentRow) => Some(0),
        _ => None,
    }
}

/// The most that `offset` adds to a time of type `unit`, if no part of it is negative.
fn length(offset: &Expr, frame: &Frame, unit: &DataType) -> Option<i64> {
    let interval = match offset.as_constant()? {
        Datum::Int(length @ 0..) => return Some(length),
        Datum::Interval(it) if it.months >= 0 && it.days >= 0 && it.micros >= 0 => it,
        _ => return None,
    };
    let mut days = 31 * i64::from(interval.months) + i64::from(interval.days);
    if days > 0 && *unit == DataType::Timestamptz && !is_fixed(Some(&frame.zone)) {
        // Two more days cover any change of a zone's clocks.
        days += 2;
    }
    let micros = days.checked_mul(MICROS_PER_DAY)?.checked_add(interval.micros)?;
    let per_unit = if *unit == DataType::Date { MICROS_PER_DAY } else { 1 };
    Some(micros / per_unit + i64::from(micros % per_unit > 0))
}

/// What EXPLAIN says of the state of a [`Plan::ClosingWindow`], if it keeps any.
pub(super) fn window_state(window: &Window, names: &[String]) -> Option<String> {
    if window.expiry().is_some() {
        return None;
    }
    let is_timed = |call: &WindowCall| {
        sees_frame(call)
            && matches!(call.frame.units, FrameUnits::Range | FrameUnits::Session)
            && call.frame.start != FrameBound::UnboundedPreceding
    };
    let time = &names[window.order[0].column];
    Some(match window.calls.iter().all(is_timed) {
        true => format!("until the watermark of {time} passes the frame"),
        false if window.partition.is_empty() => "what later rows need".into(),
        false => "what later rows need, for every partition".into(),
    })
}
