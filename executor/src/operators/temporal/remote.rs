//! Look-ups on a cluster whose answers must come back to the worker that has the row.
//!
//! An [`Asker`] makes a *question* of each insertion: the row, its number within the epoch, and the
//! address of its worker. A [`Prober`] on a node that may have partners sends those back under that
//! number. When the epoch's input ends, the worker has all its [`Answers`].

use freshet_types::{Batch, Datum, Result, Weight, error, key, row};

use super::finder::{Finder, MAX_ROWS};
use super::push_pair;
use crate::dataflow::owner;
use crate::operators::{Context, OUTPUT_BYTES, Operator, Setup};
use crate::placement::BUCKETS;

/// The columns that follow the row in a question: the address of its worker, its number, and the
/// address of the node that is asked, if all are.
pub const QUESTION_COLUMNS: usize = 3;

/// A value that an exchange sends to `worker`.
fn address(worker: usize, workers: usize) -> Result<i64> {
    let mut key = Vec::new();
    let arrives = |&value: &i64| {
        key.clear();
        key::push(&mut key, Datum::Int(value));
        owner(&key, workers) == worker
    };
    (0..64 * BUCKETS as i64).find(arrives).ok_or_else(|| {
        error!(ProgramLimitExceeded, "a temporal join cannot run on more than {BUCKETS} workers")
    })
}

/// Makes the questions.
pub struct Asker {
    home: i64,
    /// A copy of each question goes to each of these.
    addresses: Vec<i64>,
    rows: i64,
}

impl Asker {
    /// It `asks_all` nodes if a row does not tell which has its partners.
    pub fn new(asks_all: bool, setup: &Setup) -> Result<Asker> {
        let step = setup.workers_per_node();
        let asked = (setup.worker % step..setup.workers).step_by(step);
        let asked = asked.take(if asks_all { setup.nodes } else { 1 });
        Ok(Asker {
            home: address(setup.worker, setup.workers)?,
            addresses: asked.map(|worker| address(worker, setup.workers)).collect::<Result<_>>()?,
            rows: 0,
        })
    }
}

impl Operator for Asker {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        for (row, weight) in input.iter() {
            for &address in self.addresses.iter().filter(|_| weight > 0) {
                output.push_with(1, |out| {
                    out.extend_from_slice(row);
                    [self.home, self.rows, address].iter().for_each(|&it| row::push_int(out, it));
                });
            }
            self.rows += 1;
        }
        Ok(input.len())
    }

    fn finish(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<()> {
        self.rows = 0;
        Ok(())
    }
}

/// Gives, for each partner of a question, the address of its worker, its number, and what is added.
pub struct Prober {
    pub(super) finder: Finder,
    /// That of the row in a question.
    pub(super) width: usize,
}

impl Operator for Prober {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let (end, found) = self.finder.find(input, from, context)?;
        for (added, index) in found.iter() {
            let after_row = row::split_at(input.get(index as usize).0, self.width).1;
            push_pair(output, row::split_at(after_row, 2).0, added, 1);
        }
        Ok(end)
    }

    fn finish(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<()> {
        self.finder.end_epoch();
        Ok(())
    }
}

/// What the [`Prober`]s have sent to one worker in this epoch.
pub struct Answers {
    /// The added columns for a row without a partner, in a left join.
    padding: Option<Vec<u8>>,
    added: Batch,
    /// The number of the question for each of `added`, and its index there.
    order: Vec<(Weight, usize)>,
    is_sorted: bool,
    found: Batch,
}

impl Answers {
    pub(super) fn new(padding: Option<Vec<u8>>) -> Answers {
        let (added, order, found) = Default::default();
        Answers { padding, added, order, is_sorted: false, found }
    }

    pub(super) fn add(&mut self, answers: &Batch) {
        for (answer, _) in answers.iter() {
            let mut added = row::split_at(answer, 1).1;
            let Datum::Int(number) = row::take(&mut added) else { unreachable!("it is a number") };
            self.order.push((number, self.added.len()));
            self.added.push(added, 1);
        }
    }

    /// What is added to the row that has this number, once all the answers are here.
    fn of(&mut self, number: Weight) -> impl Iterator<Item = &[u8]> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.order.sort_unstable();
        }
        let later = &self.order[self.order.partition_point(|answer| answer.0 < number)..];
        let own = &later[..later.iter().take_while(|answer| answer.0 == number).count()];
        let padding = self.padding.as_deref().filter(|_| own.is_empty());
        let added = &self.added;
        own.iter().map(move |answer| added.get(answer.1).0).chain(padding)
    }

    /// As [`Finder::find`], for rows that have their numbers in place of weights.
    pub(super) fn find(&mut self, rows: &Batch, from: usize) -> (usize, &Batch) {
        let (mut found, end) = (Batch::new(), rows.len().min(from + MAX_ROWS));
        for index in from..end {
            self.of(rows.get(index).1).for_each(|added| found.push(added, index as Weight));
        }
        self.found = found;
        (end, &self.found)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.added.size_bytes() + size_of_val(&self.order[..])
    }

    pub(super) fn end_epoch(&mut self) {
        *self = Answers::new(self.padding.take());
    }
}

/// Pairs append-only rows, on port 0, with their answers, on port 1. The rows keep their order.
pub struct Gatherer {
    pub(super) answers: Answers,
    pub(super) rows: Batch,
    pub(super) given: usize,
}

impl Operator for Gatherer {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        match port {
            0 => self.rows.append(input),
            _ => self.answers.add(input),
        }
        Ok(input.len())
    }

    fn drain(&mut self, output: &mut Batch, _context: &mut Context) -> Result<bool> {
        while self.given < self.rows.len() && output.size_bytes() < OUTPUT_BYTES {
            let (row, weight) = self.rows.get(self.given);
            for added in self.answers.of(self.given as Weight) {
                push_pair(output, row, added, weight);
            }
            self.given += 1;
        }
        Ok(self.given < self.rows.len())
    }

    fn finish(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<()> {
        (self.rows, self.given) = (Batch::new(), 0);
        self.answers.end_epoch();
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.rows.size_bytes() + self.answers.held_bytes()
    }
}
