//! One aggregate call, whichever kind of state it keeps.
//!
//! A call takes from each row its *values*: its arguments, then the columns of its ORDER BY. Those
//! pass through the FILTER and the DISTINCT, and are all that the state sees. It holds the states
//! of the open groups side by side, by their numbers.

use freshet_expr::{Accumulator, AggregateFunction, AggregateKind};
use freshet_plan::{AggregateCall, SortKey};
use freshet_types::{Arena, Datum, Result, Weight, row, varint};
use smallvec::SmallVec;

use super::distinct::{Distinct, Interest};
use super::extreme::{self, Extreme, Extremes};
use super::list::{List, Lists};
use super::percentile::{Percentile, Percentiles};
use super::spellings::has_spellings;
use super::{Change, GroupKey, Input, release};
use crate::operators::{Context, Floor, Setup};

/// One call, over all groups.
pub struct Call {
    /// The input columns of the values.
    columns: Vec<usize>,
    filter: Option<usize>,
    repeats: Repeats,
    merges: bool,
    fold: Fold,
}

/// What becomes of a row whose values have come before.
enum Repeats {
    Taken,
    Counted(Box<Distinct>),
    /// A [`Seen`](super::seen::Seen) of these input columns holds it back.
    Dropped(Vec<usize>),
}

/// Folds values into the groups' states.
struct Fold {
    function: AggregateFunction,
    kind: AggregateKind,
    /// For a hypothetical-set aggregate, the order in which rows compare with the direct arguments.
    within_group: Vec<SortKey>,
    states: States,
    /// By how much the states have grown in this epoch, beyond their own size.
    added_bytes: usize,
}

enum States {
    Sums(Vec<Accumulator>),
    /// For `mode`, of the distinct values, each with its count, when the commonest come first.
    Extremes(Extremes, Vec<Extreme>),
    Lists(Lists, Vec<List>),
    Percentiles(Percentiles, Vec<Percentile>),
}

/// Whether a call's state is small, and that of many rows can be made from those of their parts.
pub fn merges(call: &AggregateCall, append_only: bool) -> bool {
    match call.function.kind() {
        AggregateKind::Sum => !call.distinct,
        AggregateKind::Pick(_) => append_only,
        _ => false,
    }
}

/// The input columns that a call reads.
pub fn columns(call: &AggregateCall) -> impl Iterator<Item = usize> {
    let order = call.order.iter().map(|by| by.column);
    call.arguments.iter().copied().chain(call.filter).chain(order)
}

impl Call {
    pub fn new(plan: &AggregateCall, input: &Input, setup: &mut Setup) -> Call {
        let (function, kind) = (plan.function.clone(), plan.function.kind());
        let mut columns = plan.arguments.clone();
        let mut order = Vec::new();
        if function.is_order_sensitive() && !function.is_ordered_set() {
            for by in &plan.order {
                let known = columns.iter().position(|&column| column == by.column);
                order.push(SortKey { column: known.unwrap_or(columns.len()), ..*by });
                columns.extend(known.is_none().then_some(by.column));
            }
        }
        if plan.distinct && order.is_empty() && kind == AggregateKind::List {
            order.extend((0..columns.len()).map(|column| sort_key(column, false)));
        }
        let repeats = Repeats::new(plan, &columns, &order, input, setup);
        let states = States::new(plan, order, input, setup);
        let within_group = plan.order.clone();
        let fold = Fold { function, kind, within_group, states, added_bytes: 0 };
        let merges = merges(plan, input.append_only);
        Call { columns, filter: plan.filter, repeats, merges, fold }
    }

    pub fn name(&self) -> &str {
        self.fold.function.name()
    }

    /// Whether the call's value is a reference to a stored list.
    pub fn gives_references(&self) -> bool {
        matches!(&self.fold.states, States::Lists(lists, _) if lists.are_stored())
    }

    /// The input columns, if any, of which it must be given each group's values only once.
    pub fn takes_once(&self) -> Option<&[usize]> {
        if let Repeats::Dropped(compared) = &self.repeats { Some(compared) } else { None }
    }

    /// Opens the next group, with no rows.
    #[inline]
    pub fn open_empty(&mut self) {
        match &mut self.fold.states {
            States::Sums(all) => {
                self.fold.added_bytes += all.push_mut(self.fold.function.accumulator()).heap_bytes()
            }
            States::Extremes(_, all) => all.push(Extreme::default()),
            States::Lists(_, all) => all.push(List::default()),
            States::Percentiles(_, all) => all.push(Percentile::default()),
        }
    }

    /// Opens the next group, taking what [`Call::encode`] wrote off the front of `input`.
    #[inline]
    pub fn open_stored(&mut self, input: &mut &[u8]) {
        match &mut self.fold.states {
            States::Sums(all) => all.push(self.fold.function.decode(input)),
            States::Extremes(_, all) => all.push(Extreme::decode(input)),
            States::Lists(_, all) => all.push(List::decode(input)),
            States::Percentiles(_, all) => all.push(Percentile::decode(input)),
        }
    }

    #[inline]
    pub fn encode(&self, group: usize, out: &mut Vec<u8>) {
        match &self.fold.states {
            States::Sums(all) => all[group].encode(out),
            States::Extremes(_, all) => all[group].encode(out),
            States::Lists(_, all) => all[group].encode(out),
            States::Percentiles(_, all) => all[group].encode(out),
        }
    }

    /// Forgets the groups from number `first` on.
    pub fn close_from(&mut self, first: usize) {
        match &mut self.fold.states {
            States::Sums(all) => release(all, first),
            States::Extremes(_, all) => release(all, first),
            States::Lists(_, all) => release(all, first),
            States::Percentiles(_, all) => release(all, first),
        }
        if first == 0 {
            self.fold.added_bytes = 0;
        }
    }

    /// Whether a row passes the FILTER.
    #[inline]
    pub fn admits(&self, row: &[Datum]) -> bool {
        admits(self.filter, row)
    }

    /// Adds changes, unless it [takes values once](Call::takes_once).
    pub fn add(&mut self, changes: &[Change], context: &Context) -> Result<()> {
        if self.takes_once().is_some() || self.add_to_plain_sums(changes) {
            return Ok(());
        }
        for &Change { group, key, row, weight, is_partial } in changes {
            if is_partial && (self.merges || weight == 0) || !self.admits(row) {
                continue;
            }
            let Repeats::Counted(distinct) = &mut self.repeats else {
                self.add_row(group, row, weight);
                continue;
            };
            let values: SmallVec<[Datum; 4]> = self.columns.iter().map(|&at| row[at]).collect();
            distinct.add(key, &values, weight, context, |values, rows, sign| {
                match self.fold.kind {
                    AggregateKind::Mode => {
                        self.fold.add(group, &[values[0], Datum::Int(rows)], sign)
                    }
                    _ => self.fold.add(group, values, sign),
                }
            })?;
        }
        Ok(())
    }

    /// Adds changes if this is a count or a sum of integers, and says whether it is. These are the
    /// commonest calls, and need no branch: a row that does not count is given a weight of 0.
    fn add_to_plain_sums(&mut self, changes: &[Change]) -> bool {
        let States::Sums(all) = &mut self.fold.states else { return false };
        let arguments = match self.columns[..] {
            _ if !self.merges || all.first().is_none_or(|sum| sum.heap_bytes() > 0) => {
                return false;
            }
            [] => 0..0,
            [only] => only..only + 1,
            _ => return false,
        };
        for change in changes {
            let counts = !change.is_partial & admits(self.filter, change.row);
            all[change.group]
                .add(&change.row[arguments.clone()], change.weight * Weight::from(counts));
        }
        true
    }

    /// Adds a row that has passed the FILTER and the DISTINCT.
    #[inline]
    pub fn add_row(&mut self, group: usize, row: &[Datum], weight: Weight) {
        let gathered: SmallVec<[Datum; 4]>;
        let values = match self.columns[..] {
            [] => &[],
            [only] => &row[only..=only],
            _ => {
                gathered = self.columns.iter().map(|&at| row[at]).collect();
                gathered.as_slice()
            }
        };
        self.fold.add(group, values, weight);
    }

    /// If the call [`merges`], takes a state off the front of `partial` and adds it to a group's.
    #[inline]
    pub fn merge(&mut self, group: usize, partial: &mut &[u8]) {
        if !self.merges {
            return;
        }
        if let States::Sums(all) = &mut self.fold.states {
            let bytes = all[group].heap_bytes();
            all[group].merge(&self.fold.function.decode(partial));
            self.fold.added_bytes += all[group].heap_bytes().saturating_sub(bytes);
            return;
        }
        let best: SmallVec<[Datum; 4]> = row::datums(varint::take_bytes(partial)).collect();
        if !best.is_empty() {
            self.fold.add(group, &best, 1);
        }
    }

    /// The memory that the open groups take in this call.
    pub fn held_bytes(&self) -> usize {
        let state_bytes = match &self.fold.states {
            States::Sums(all) => size_of_val(&all[..]),
            States::Extremes(_, all) => size_of_val(&all[..]),
            States::Lists(_, all) => size_of_val(&all[..]),
            States::Percentiles(_, all) => size_of_val(&all[..]),
        };
        let distinct_bytes = match &self.repeats {
            Repeats::Counted(distinct) => distinct.held_bytes(),
            _ => 0,
        };
        state_bytes + self.fold.added_bytes + distinct_bytes
    }

    /// Brings a group's state up to date with all that the epoch added to it.
    #[inline]
    pub fn settle(&mut self, group: usize, key: GroupKey, context: &Context) -> Result<()> {
        let Fold { function, states, .. } = &mut self.fold;
        match states {
            States::Sums(_) => Ok(()),
            States::Extremes(shared, all) => shared.settle(&mut all[group], key, context),
            States::Lists(shared, all) => shared.settle(&mut all[group], function, key, context),
            States::Percentiles(shared, all) => {
                shared.settle(&mut all[group], function, key, context)
            }
        }
    }

    /// Appends the call's value to a row, or nothing if it fails.
    #[inline]
    pub fn write_result(&self, group: usize, arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
        let Fold { function, states, .. } = &self.fold;
        let value = match states {
            States::Sums(all) => all[group].finish(function, arena)?,
            States::Extremes(_, all) => all[group].value(),
            States::Percentiles(_, all) => all[group].value(function, arena)?,
            States::Lists(shared, all) => return shared.write(&all[group], function, arena, out),
        };
        row::push(out, value);
        Ok(())
    }

    /// Lets go of the groups below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor, context: &mut Context) {
        match &mut self.fold.states {
            States::Sums(_) => {}
            States::Extremes(shared, _) => shared.expire(floor),
            States::Lists(shared, _) => shared.expire(floor, context),
            States::Percentiles(shared, _) => shared.expire(floor),
        }
        if let Repeats::Counted(distinct) = &mut self.repeats {
            distinct.expire(floor, context);
        }
    }

    /// Has its lists, if it writes any, outlive their groups.
    pub fn keep_lists(&mut self) {
        if let States::Lists(shared, _) = &mut self.fold.states {
            shared.expire_with_groups = false;
        }
    }

    /// Adds what [`Call::settle`] wrote to the epoch's commit.
    pub fn save(&mut self, context: &mut Context) -> Result<()> {
        match &mut self.fold.states {
            States::Sums(_) => {}
            States::Extremes(shared, _) => shared.save(context),
            States::Lists(shared, _) => shared.save(context),
            States::Percentiles(shared, _) => shared.save(context),
        }
        match &mut self.repeats {
            Repeats::Counted(distinct) => distinct.save(context),
            _ => Ok(()),
        }
    }
}

#[inline]
fn admits(filter: Option<usize>, row: &[Datum]) -> bool {
    filter.is_none_or(|column| matches!(row[column], Datum::Bool(true)))
}

fn sort_key(column: usize, descending: bool) -> SortKey {
    SortKey { column, descending, nulls_first: false }
}

impl Repeats {
    /// `columns` are those of the values, and `order` is the call's, by position among them.
    fn new(
        plan: &AggregateCall,
        columns: &[usize],
        order: &[SortKey],
        input: &Input,
        setup: &mut Setup,
    ) -> Repeats {
        let function = &plan.function;
        let is_mode = function.kind() == AggregateKind::Mode;
        let duplicates_matter = !matches!(function.kind(), AggregateKind::Pick(_));
        if !(plan.distinct && duplicates_matter || function.implies_distinct() || is_mode) {
            return Repeats::Taken;
        }
        // With DISTINCT the order lists the arguments as written, before any became JSON.
        let compared: Vec<usize> = match order.is_empty() {
            true => (0..columns.len()).collect(),
            false => order.iter().map(|by| by.column).collect(),
        };
        if input.append_only && !is_mode {
            return Repeats::Dropped(compared.into_iter().map(|at| columns[at]).collect());
        }
        let spellings = match function.name() {
            "count" => false,
            // It is told of a value again with every row, and must hear the same spelling.
            "mode" => has_spellings(function.result_type()),
            _ => input.have_spellings(columns),
        };
        let interest = Interest { counts: is_mode, spellings };
        Repeats::Counted(Box::new(Distinct::new(compared, interest, input, setup)))
    }
}

impl States {
    /// `order` is the call's, by position among the values.
    fn new(plan: &AggregateCall, order: Vec<SortKey>, input: &Input, setup: &mut Setup) -> States {
        let descending = plan.order.first().is_some_and(|by| by.descending);
        let ranking = match plan.function.kind() {
            AggregateKind::Sum | AggregateKind::Hypothetical => return States::Sums(Vec::new()),
            AggregateKind::Pick(pick) => extreme::ranking(pick, &order),
            AggregateKind::Mode => vec![sort_key(1, true), sort_key(0, descending)],
            AggregateKind::List => {
                let format = plan.function.list_format().expect("a list has a format");
                return States::Lists(Lists::new(format, order, input, setup), Vec::new());
            }
            AggregateKind::Percentile => {
                let shared = Percentiles::new(descending, input, setup);
                return States::Percentiles(shared, Vec::new());
            }
        };
        States::Extremes(Extremes::new(ranking, input, setup), Vec::new())
    }
}

impl Fold {
    #[inline]
    fn add(&mut self, group: usize, values: &[Datum], weight: Weight) {
        let arguments = &values[..self.function.argument_types().len()];
        self.added_bytes += match (&mut self.states, self.kind) {
            (States::Sums(all), AggregateKind::Hypothetical) => {
                let sign = compare_with_direct(arguments, &self.within_group);
                return all[group].add(&[Datum::Int(sign)], weight);
            }
            (States::Sums(all), _) => {
                let sum = &mut all[group];
                let bytes = sum.heap_bytes();
                sum.add(arguments, weight);
                sum.heap_bytes().saturating_sub(bytes)
            }
            (_, AggregateKind::Pick(pick)) if pick.ignores(arguments) => return,
            (_, AggregateKind::Mode) if arguments[0].is_null() => return,
            (States::Extremes(shared, all), _) => {
                let extreme = &mut all[group];
                let bytes = extreme.heap_bytes();
                shared.add(extreme, values, weight);
                extreme.heap_bytes().saturating_sub(bytes)
            }
            (States::Lists(shared, all), _) => {
                shared.add(&mut all[group], &self.function, values, weight)
            }
            (States::Percentiles(shared, all), _) => {
                shared.add(&mut all[group], arguments[0], arguments[1], weight)
            }
        };
    }
}

/// How a row compares, in `order`, with the direct arguments that precede it: -1, 0 or 1.
fn compare_with_direct(arguments: &[Datum], order: &[SortKey]) -> i64 {
    let (direct, columns) = arguments.split_at(arguments.len() / 2);
    let terms = columns.iter().zip(direct).zip(order);
    let mut orderings = terms.map(|((&a, &b), by)| extreme::compare(a, b, by) as i64);
    orderings.find(|&sign| sign != 0).unwrap_or(0)
}
