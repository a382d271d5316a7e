//! How a query's parts give rows when asked, and how a view's operator becomes such a part.

use std::collections::VecDeque;

use freshet_types::{Batch, Result};

use super::memory::Charge;
use crate::operators::{Context, Operator};
use crate::state::bag;

/// A part of a query.
pub trait Pull: Send {
    /// The next rows, perhaps none; `None` at the end.
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>>;

    /// Hears that the last batch that it gave has been freed.
    fn release(&mut self) {}
}

/// Rows that are already made.
impl Pull for Option<Batch> {
    fn next(&mut self, _context: &mut Context) -> Result<Option<Batch>> {
        Ok(self.take())
    }
}

/// The rows of each part in turn.
impl Pull for VecDeque<Box<dyn Pull>> {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        while let Some(part) = self.front_mut() {
            match part.next(context)? {
                None => drop(self.pop_front()),
                rows => return Ok(rows),
            }
        }
        Ok(None)
    }
}

/// Gives an operator each of its inputs whole, one after the other.
pub struct Drive {
    operator: Box<dyn Operator>,
    /// The inputs that have not ended, with their ports.
    inputs: Vec<(usize, Box<dyn Pull>)>,
    rows: Batch,
    next_row: usize,
    needs_finish: bool,
    /// Whether to look for a row of the last input before reading any other.
    peeks: bool,
    charge: Charge,
}

impl Drive {
    pub fn new(
        operator: Box<dyn Operator>,
        inputs: Vec<(usize, Box<dyn Pull>)>,
        charge: Charge,
    ) -> Drive {
        Drive {
            operator,
            inputs,
            rows: Batch::new(),
            next_row: 0,
            needs_finish: true,
            peeks: false,
            charge,
        }
    }

    /// For an operator that holds nothing back, so that finishing would only save its state.
    pub fn without_finish(self) -> Drive {
        Drive { needs_finish: false, ..self }
    }

    /// For an operator that gives nothing if its last input is empty. The other inputs are then
    /// not read, so they cost nothing and raise no error.
    pub fn unless_last_is_empty(self) -> Drive {
        Drive { peeks: true, ..self }
    }

    fn peek(&mut self, context: &mut Context) -> Result<()> {
        let Some((port, mut input)) = self.inputs.pop() else { return Ok(()) };
        while let Some(rows) = input.next(context)? {
            if !rows.is_empty() {
                let parts: [Box<dyn Pull>; 2] = [Box::new(Some(rows)), input];
                self.inputs.push((port, Box::new(VecDeque::from(parts))));
                return Ok(());
            }
            context.cancel.check()?;
        }
        self.inputs.clear();
        Ok(())
    }
}

impl Pull for Drive {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        context.cancel.check()?;
        if std::mem::take(&mut self.peeks) {
            self.peek(context)?;
        }
        let mut output = Batch::new();
        while let Some((port, input)) = self.inputs.first_mut() {
            if self.next_row < self.rows.len() {
                let (rows, from) = (&self.rows, self.next_row);
                self.next_row = self.operator.push(*port, rows, from, &mut output, context)?;
                if self.next_row == self.rows.len() {
                    (self.rows, self.next_row) = (Batch::new(), 0);
                    input.release();
                }
                self.charge.set(self.operator.held_bytes())?;
                self.charge.pass(output.size_bytes())?;
                return Ok(Some(output));
            }
            match input.next(context)? {
                Some(rows) if rows.is_empty() => return Ok(Some(rows)),
                Some(rows) => (self.rows, self.next_row) = (rows, 0),
                None => drop(self.inputs.remove(0)),
            }
        }
        self.rows = Batch::new();
        self.charge.pass(0)?;
        if !self.needs_finish {
            return Ok(None);
        }
        if self.operator.drain(&mut output, context)? {
            self.charge.pass(output.size_bytes())?;
            return Ok(Some(output));
        }
        self.needs_finish = false;
        let mut rest = Batch::new();
        self.operator.finish(&mut rest, context)?;
        self.charge.pass(output.size_bytes())?;
        self.charge.grow(rest.size_bytes())?;
        output.take_all(rest);
        Ok(Some(output))
    }

    fn release(&mut self) {
        // Holding less cannot be what takes the query past its limit.
        _ = self.charge.pass(0);
    }
}

/// Cancels the retractions of a full join, which pads rows before it has seen their partners.
pub struct Net(pub Option<Drive>, pub Charge);

impl Pull for Net {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        let Some(mut input) = self.0.take() else { return Ok(None) };
        let (mut changes, mut rows) = (Batch::new(), Batch::new());
        while let Some(batch) = input.next(context)? {
            self.1.grow(batch.size_bytes())?;
            changes.append(&batch);
        }
        drop(input);
        bag::net(changes.iter(), |row, weight| rows.push(row, weight));
        Ok(Some(rows))
    }
}
