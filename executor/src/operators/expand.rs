//! Set-returning functions: each input row becomes as many rows as its longest call gives.
//!
//! It keeps no state between rows. A retraction makes the same calls, and so the same rows.

use freshet_expr::{Failure, SetRows};
use freshet_plan::SetCall;
use freshet_types::{Batch, Datum, Error, Result, Weight, error, row};

use super::{Context, OUTPUT_BYTES, Operator, Setup};
use crate::problems::show_columns;

/// Computes a [`freshet_plan::Plan::ProjectSet`].
pub struct Expander {
    calls: Vec<SetCall>,
    /// For the row in progress, each call that has not ended. Empty between rows.
    running: Vec<Option<SetRows>>,
    /// How many rows the row in progress has given.
    ordinal: usize,
    max_fan_out: usize,
    added: Vec<u8>,
}

impl Expander {
    pub fn new(calls: &[SetCall], setup: &Setup) -> Expander {
        let (calls, max_fan_out) = (calls.to_vec(), setup.max_fan_out);
        Expander { calls, running: Vec::new(), ordinal: 0, max_fan_out, added: Vec::new() }
    }

    fn start(&mut self, input: (&[u8], Weight), context: &mut Context) -> Result<()> {
        self.ordinal = 0;
        for call in &self.calls {
            let arguments = call.arguments.iter().map(|&column| row::datum(input.0, column));
            let started = call.function.start(&arguments.collect::<smallvec::SmallVec<[_; 4]>>());
            self.running.push(tolerate(started, call, input, context)?);
        }
        Ok(())
    }

    /// Puts the calls' next values in `added`, and says whether any call had one.
    fn advance(&mut self, input: (&[u8], Weight), context: &mut Context) -> Result<bool> {
        self.added.clear();
        for (call, running) in self.calls.iter().zip(&mut self.running) {
            let start = self.added.len();
            let next = running.as_mut().map_or(Ok(false), |rows| rows.next(&mut self.added));
            if tolerate(next, call, input, context)? != Some(true) {
                *running = None;
                self.added.truncate(start);
                self.added.resize(start + call.function.fields().len(), row::NULL);
            }
        }
        self.ordinal += 1;
        row::push(&mut self.added, Datum::Int(self.ordinal as i64));
        Ok(self.running.iter().any(Option::is_some))
    }

    #[cold]
    fn too_much_fan_out(&self) -> Error {
        let (name, limit) = (self.calls[0].function.name(), self.max_fan_out);
        error!(ProgramLimitExceeded, "{name} produced more than {limit} rows for one row")
            .with_hint("Drop the view. Create it again with a bound, or a higher --memory-limit.")
    }
}

impl Operator for Expander {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        for index in from..input.len() {
            let (row, weight) = input.get(index);
            if self.running.is_empty() {
                self.start((row, weight), context)?;
            }
            while self.advance((row, weight), context)? {
                if self.ordinal > self.max_fan_out {
                    return Err(self.too_much_fan_out());
                }
                output.push_with(weight, |out| {
                    out.extend_from_slice(row);
                    out.extend_from_slice(&self.added);
                });
                if output.size_bytes() >= OUTPUT_BYTES {
                    return Ok(index);
                }
            }
            self.running.clear();
        }
        Ok(input.len())
    }
}

/// In a view a call that fails gives no more rows, and is reported once, for the insertion.
fn tolerate<T>(
    outcome: Result<T>,
    call: &SetCall,
    (row, weight): (&[u8], Weight),
    context: &mut Context,
) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(_) if weight < 0 => Ok(None),
        Err(error) => {
            let (expression, input) =
                (call.function.name().to_owned(), show_columns(row, &call.arguments));
            context.tolerate(Failure { error, expression, input }).map(|()| None)
        }
    }
}
