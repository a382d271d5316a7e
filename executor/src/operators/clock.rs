//! The passing of time, as changes to a relation. A view that has one of these runs at every move
//! of the clock, and they give their rows on the first worker.

use freshet_expr::{Expr, Program, SetFunction};
use freshet_plan::Clock;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, error, row};

use super::{Constants, Context, Operator, Setup};
use crate::placement::Locator;

/// The key under which a series keeps the last row that it gave.
const LAST: &[u8] = b"l";

/// Computes a [`Clock`].
pub fn operator(plan: &Clock, setup: &mut Setup) -> Box<dyn Operator> {
    let operator: Box<dyn Operator> = match plan {
        Clock::Now => Box::new(Now { has_row: !setup.fresh }),
        Clock::Series { function, arguments } => Box::new(Series::new(function, arguments, setup)),
    };
    if setup.worker == 0 { operator } else { Box::new(Constants::new(&[], setup)) }
}

/// Replaces its one row. The row that it had is the clock of the epoch before.
struct Now {
    has_row: bool,
}

impl Operator for Now {
    fn push(
        &mut self,
        _: usize,
        input: &Batch,
        _: usize,
        _: &mut Batch,
        _: &mut Context,
    ) -> Result<usize> {
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let old =
            std::mem::replace(&mut self.has_row, true).then_some(context.watermarks_before.clock);
        if old != Some(context.watermarks.clock) {
            old.inspect(|&old| output.push_datums([Datum::Timestamptz(old)], -1));
            output.push_datums([Datum::Timestamptz(context.watermarks.clock)], 1);
        }
        Ok(())
    }
}

/// Goes on from its last value, so a tick costs only the rows that it adds.
struct Series {
    function: SetFunction,
    arguments: Program,
    space: Space,
    max_fan_out: usize,
}

impl Series {
    fn new(function: &SetFunction, arguments: &[Expr], setup: &mut Setup) -> Series {
        Series {
            function: function.clone(),
            arguments: Program::new(None, Some(arguments), &[]),
            space: setup.spaces.plain(Locator::FIRST),
            max_fan_out: setup.max_fan_out,
        }
    }
}

impl Operator for Series {
    fn push(
        &mut self,
        _: usize,
        input: &Batch,
        _: usize,
        _: &mut Batch,
        _: &mut Context,
    ) -> Result<usize> {
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let (mut clock, mut computed, mut last) = (Batch::new(), Batch::new(), Vec::new());
        clock.push_datums([Datum::Timestamptz(context.watermarks.clock)], 1);
        context.evaluate(|on_error| self.arguments.run(&clock, &mut computed, on_error))?;
        let mut arguments: Vec<_> = row::datums(computed.get(0).0).collect();
        let mut given = 0;
        if context.load(self.space, LAST, &mut last)? {
            let Datum::Int(number) = row::datum(&last, 1) else {
                unreachable!("a row ends with its number")
            };
            (arguments[0], given) = (row::datum(&last, 0), number);
        }
        let (mut values, mut next) = (self.function.start(&arguments)?, Vec::new());
        if given > 0 && !values.next(&mut next)? {
            return Ok(());
        }
        let mut writes = RunBuilder::new(self.space);
        for number in given + 1.. {
            next.clear();
            if !values.next(&mut next)? {
                break;
            }
            if (number - given) as usize > self.max_fan_out {
                let limit = self.max_fan_out;
                return Err(error!(
                    ProgramLimitExceeded,
                    "generate_series produced more than {limit} rows at once"
                )
                .with_hint("Use a later start or a longer step."));
            }
            row::push(&mut next, Datum::Int(number));
            output.push(&next, 1);
        }
        if let Some(newest) = output.len().checked_sub(1) {
            writes.put(LAST, output.get(newest).0);
        }
        context.save(writes);
        Ok(())
    }
}
