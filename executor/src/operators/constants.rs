//! The rows of a VALUES list, given once.

use freshet_expr::Expr;
use freshet_types::{Batch, Result, error};

use super::{Context, Operator, Setup};

/// The rows are computed all at once, so a short list of large values needs a bound.
const MAX_BYTES: usize = 256 << 20;

/// Gives its rows at the end of the first epoch, on the first worker.
pub struct Constants {
    rows: Vec<Vec<Expr>>,
}

impl Constants {
    pub fn new(rows: &[Vec<Expr>], setup: &Setup) -> Constants {
        Constants {
            rows: if setup.fresh && setup.worker == 0 { rows.to_vec() } else { Vec::new() },
        }
    }
}

impl Operator for Constants {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        context.evaluate(|on_error| {
            std::mem::take(&mut self.rows).iter().try_for_each(|row| {
                if output.size_bytes() > MAX_BYTES {
                    return Err(error!(ProgramLimitExceeded, "VALUES exceeds {MAX_BYTES} bytes"));
                }
                output.try_push_with(1, |out| freshet_expr::evaluate(row, out, on_error))
            })
        })
    }
}
