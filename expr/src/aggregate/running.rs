//! An aggregate over a window frame, which gains rows at one end and loses them at the other.
//!
//! The value depends only on the rows that are in the frame, in their order, and never on those
//! that have passed through. Adding and removing take constant time on average.

use std::collections::VecDeque;

use freshet_types::{Arena, Batch, Datum, Result, Row, Weight, error, key, row, varint};

use super::{Accumulator, AggregateFunction, AggregateKind, Element, ListWriter, Pick};

/// The state of an aggregate over the rows of a frame.
#[derive(Clone)]
pub struct Running {
    function: AggregateFunction,
    state: State,
}

#[derive(Clone)]
enum State {
    Sum(Accumulator),
    Pick(Contenders),
    List(Elements),
    OrderedSet,
}

impl AggregateFunction {
    /// The state of an empty frame.
    pub fn running(&self) -> Running {
        let state = match self.kind() {
            AggregateKind::Sum => State::Sum(self.accumulator()),
            AggregateKind::Pick(pick) => {
                State::Pick(Contenders { pick, rows: VecDeque::new(), added: 0, removed: 0 })
            }
            AggregateKind::List => State::List(Elements::default()),
            _ => State::OrderedSet,
        };
        Running { function: self.clone(), state }
    }

    /// Takes what [`Running::encode`] wrote off the front of `input`. Rows can be added to the
    /// result, but not removed.
    pub fn resume(&self, input: &mut &[u8]) -> Running {
        let mut running = self.running();
        match &mut running.state {
            State::Sum(sum) => *sum = self.decode(input),
            State::Pick(contenders) => {
                let best: Vec<_> = row::datums(varint::take_bytes(input)).collect();
                if !best.is_empty() {
                    contenders.add(&best);
                }
            }
            State::List(list) => {
                list.invalid = varint::take_signed(input);
                (0..varint::take(input)).for_each(|_| list.push(varint::take_bytes(input)));
            }
            State::OrderedSet => {}
        }
        running
    }
}

impl Running {
    /// Adds a row, given as the call's arguments, after all the others.
    pub fn add(&mut self, arguments: &[Datum<'_>]) {
        match &mut self.state {
            State::Sum(sum) => sum.add(arguments, 1),
            State::Pick(contenders) => contenders.add(arguments),
            State::List(list) => list.change(&self.function, arguments, 1),
            State::OrderedSet => {}
        }
    }

    /// Removes the oldest row, whose arguments these must be.
    pub fn remove(&mut self, arguments: &[Datum<'_>]) {
        match &mut self.state {
            State::Sum(sum) => sum.add(arguments, -1),
            State::Pick(contenders) => contenders.remove(),
            State::List(list) => list.change(&self.function, arguments, -1),
            State::OrderedSet => {}
        }
    }

    /// The aggregate of the rows in the frame.
    pub fn value<'a>(&self, arena: &'a Arena) -> Result<Datum<'a>> {
        match &self.state {
            State::Sum(sum) => sum.finish(&self.function, arena),
            State::Pick(contenders) => {
                let best = arena.alloc_slice_copy(contenders.best());
                Ok(row::datums(best).next().unwrap_or(Datum::Null))
            }
            State::List(list) => list.value(&self.function, arena),
            State::OrderedSet => Err(error!(
                FeatureNotSupported,
                "OVER is not supported for ordered-set aggregate {}",
                self.function.name()
            )),
        }
    }

    /// Appends the state, for [`AggregateFunction::resume`]. Only a list's grows with the frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match &self.state {
            State::Sum(sum) => sum.encode(out),
            State::Pick(contenders) => varint::put_bytes(out, contenders.best()),
            State::List(list) => {
                varint::put_signed(out, list.invalid);
                varint::put(out, list.live().len() as u64);
                list.live().for_each(|element| varint::put_bytes(out, element));
            }
            State::OrderedSet => {}
        }
    }
}

/// The rows that no later row beats. Each is the answer once those before it have left.
#[derive(Clone)]
struct Contenders {
    pick: Pick,
    /// Each row's arguments, with how many rows were added before it.
    rows: VecDeque<(u64, Row)>,
    added: u64,
    removed: u64,
}

impl Contenders {
    fn add(&mut self, arguments: &[Datum<'_>]) {
        self.added += 1;
        if self.pick.ignores(arguments) {
            return;
        }
        let pick = self.pick;
        let mut packed = Row::default();
        while let Some((_, beaten)) = self.rows.pop_back_if(|old| beats(pick, arguments, &old.1)) {
            packed = beaten;
        }
        packed.0.clear();
        arguments.iter().for_each(|&argument| row::push(&mut packed.0, argument));
        self.rows.push_back((self.added - 1, packed));
    }

    fn remove(&mut self) {
        self.rows.pop_front_if(|(number, _)| *number == self.removed);
        self.removed += 1;
    }

    /// The arguments of the chosen row; none if there is no such row.
    fn best(&self) -> &[u8] {
        self.rows.front().map_or(&[], |(_, arguments)| arguments)
    }
}

/// Whether a row is preferred to an `earlier` one.
fn beats(pick: Pick, arguments: &[Datum<'_>], earlier: &[u8]) -> bool {
    let Some((at, greatest)) = pick.ranked_argument() else { return pick == Pick::Last };
    let ordering = key::compare(arguments[at], row::datum(earlier, at));
    if ordering.is_eq() {
        // Of equal numbers, such as 1.0 and 1.00, PostgreSQL shows the later.
        return at == 0 && !matches!(arguments[0], Datum::Char(_));
    }
    ordering.is_gt() == greatest
}

#[derive(Clone, Default)]
struct Elements {
    /// Those before `first` have left the frame.
    all: Batch,
    first: usize,
    live_bytes: i64,
    invalid: Weight,
    scratch: Vec<u8>,
}

impl Elements {
    fn change(&mut self, function: &AggregateFunction, arguments: &[Datum<'_>], weight: Weight) {
        let mut scratch = std::mem::take(&mut self.scratch);
        match function.element(arguments, &mut scratch) {
            Element::Ignored => {}
            Element::Invalid => self.invalid += weight,
            Element::Bytes(element) if weight > 0 => self.push(element),
            Element::Bytes(element) => self.pop(element),
        }
        self.scratch = scratch;
    }

    fn push(&mut self, element: &[u8]) {
        self.live_bytes += element.len() as i64;
        self.all.push(element, 1);
    }

    fn pop(&mut self, element: &[u8]) {
        self.live_bytes -= element.len() as i64;
        self.first += 1;
        if 2 * self.first > self.all.len() + 64 {
            let mut kept = Batch::new();
            self.live().for_each(|element| kept.push(element, 1));
            (self.all, self.first) = (kept, 0);
        }
    }

    fn live(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (self.first..self.all.len()).map(|index| self.all.get(index).0)
    }

    fn value<'a>(&self, function: &AggregateFunction, arena: &'a Arena) -> Result<Datum<'a>> {
        function.check_list(self.live_bytes, self.invalid)?;
        let Some(format) = function.list_format().filter(|_| self.first < self.all.len()) else {
            return Ok(Datum::Null);
        };
        let mut joined = Vec::new();
        let mut writer = ListWriter::new(format, &mut joined);
        self.live().for_each(|element| writer.push(element, 1));
        writer.finish();
        Ok(format.datum(arena.alloc_slice_copy(&joined)))
    }
}
