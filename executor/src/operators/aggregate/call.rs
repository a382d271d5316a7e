//! One aggregate call, whichever kind of state it keeps.
//!
//! A call takes from each row its *values*: its arguments, then the columns of its ORDER BY. Those
//! pass through the FILTER and the DISTINCT, and are all that the state sees.

use freshet_expr::{Accumulator, AggregateFunction, AggregateKind, Pick};
use freshet_plan::{AggregateCall, SortKey};
use freshet_types::{Arena, Datum, Result, Weight, row};
use smallvec::SmallVec;

use super::distinct::{Distinct, Interest};
use super::extreme::{self, Extreme, Extremes};
use super::list::{List, Lists};
use super::percentile::{Percentile, Percentiles};
use super::spellings::has_spellings;
use super::{GroupKey, Input};
use crate::operators::{Context, Floor, Setup};

/// What a call shares among all groups.
pub struct Call {
    /// The input columns of the values.
    columns: Vec<usize>,
    filter: Option<usize>,
    distinct: Option<Box<Distinct>>,
    fold: Fold,
}

/// Folds values into a group's state.
struct Fold {
    function: AggregateFunction,
    kind: Kind,
    /// By how much the groups' states have grown in this epoch.
    added_bytes: usize,
}

enum Kind {
    Sum,
    /// A sum of how each row compares, in this order, with the direct arguments.
    Hypothetical(Vec<SortKey>),
    Extreme(Pick, Extremes),
    /// The first of the distinct values, each with its count, when the commonest come first.
    Mode(Extremes),
    List(Lists),
    Percentile(Percentiles),
}

/// What a call keeps for one group.
pub enum CallState {
    Sum(Accumulator),
    Extreme(Extreme),
    List(List),
    Percentile(Box<Percentile>),
}

const MISMATCH: &str = "a call makes only states of its own kind";

impl Call {
    pub fn new(plan: &AggregateCall, input: &Input, setup: &mut Setup) -> Call {
        let function = plan.function.clone();
        let mut columns = plan.arguments.clone();
        let mut order = Vec::new();
        if function.is_order_sensitive() && !function.is_ordered_set() {
            for by in &plan.order {
                let known = columns.iter().position(|&column| column == by.column);
                order.push(SortKey { column: known.unwrap_or(columns.len()), ..*by });
                columns.extend(known.is_none().then_some(by.column));
            }
        }
        if plan.distinct && order.is_empty() && function.kind() == AggregateKind::List {
            order.extend((0..columns.len()).map(|column| sort_key(column, false)));
        }
        let is_mode = function.kind() == AggregateKind::Mode;
        let duplicates_matter = !matches!(function.kind(), AggregateKind::Pick(_));
        let is_distinct = plan.distinct && duplicates_matter || function.implies_distinct();
        let distinct = (is_distinct || is_mode).then(|| {
            // With DISTINCT the order lists the arguments as written, before any became JSON.
            let compared = match order.is_empty() {
                true => (0..columns.len()).collect(),
                false => order.iter().map(|by| by.column).collect(),
            };
            let spellings = match function.name() {
                "count" => false,
                // It is told of a value again with every row, and must hear the same spelling.
                "mode" => has_spellings(function.result_type()),
                _ => input.may_lose_spellings(&columns),
            };
            let interest = Interest { counts: is_mode, spellings, retractions: !input.append_only };
            Box::new(Distinct::new(compared, interest, setup))
        });
        let kind = Kind::new(plan, order, input, setup);
        let fold = Fold { function, kind, added_bytes: 0 };
        Call { columns, filter: plan.filter, distinct, fold }
    }

    pub fn name(&self) -> &str {
        self.fold.function.name()
    }

    /// Whether the call's value is a reference to a stored list.
    pub fn gives_references(&self) -> bool {
        matches!(&self.fold.kind, Kind::List(lists) if lists.are_stored())
    }

    pub fn new_state(&self) -> CallState {
        match self.fold.kind {
            Kind::Sum | Kind::Hypothetical(_) => CallState::Sum(self.fold.function.accumulator()),
            Kind::Extreme(..) | Kind::Mode(_) => CallState::Extreme(Extreme::default()),
            Kind::List(_) => CallState::List(List::default()),
            Kind::Percentile(_) => CallState::Percentile(Box::default()),
        }
    }

    pub fn decode(&self, input: &mut &[u8]) -> CallState {
        match self.fold.kind {
            Kind::Sum | Kind::Hypothetical(_) => CallState::Sum(self.fold.function.decode(input)),
            Kind::Extreme(..) | Kind::Mode(_) => CallState::Extreme(Extreme::decode(input)),
            Kind::List(_) => CallState::List(List::decode(input)),
            Kind::Percentile(_) => CallState::Percentile(Box::new(Percentile::decode(input))),
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        state: &mut CallState,
        group_key: &[u8],
        (input, weight): (&[Datum], Weight),
        context: &Context,
    ) -> Result<()> {
        if self.filter.is_some_and(|column| input[column] != Datum::Bool(true)) {
            return Ok(());
        }
        let gathered: SmallVec<[Datum; 4]>;
        let values = match self.columns[..] {
            [] => &[],
            [only] => &input[only..=only],
            _ => {
                gathered = self.columns.iter().map(|&at| input[at]).collect();
                gathered.as_slice()
            }
        };
        let Some(distinct) = &mut self.distinct else {
            self.fold.add(state, values, weight);
            return Ok(());
        };
        distinct.add(group_key, values, weight, context, |values, rows, sign| {
            match self.fold.kind {
                Kind::Mode(_) => self.fold.add(state, &[values[0], Datum::Int(rows)], sign),
                _ => self.fold.add(state, values, sign),
            }
        })
    }

    /// The memory that a query's rows take in this call, beyond each group's empty state.
    pub fn held_bytes(&self) -> usize {
        self.fold.added_bytes + self.distinct.as_ref().map_or(0, |distinct| distinct.held_bytes())
    }

    /// Brings a group's state up to date with all that the epoch added to it.
    pub fn settle(
        &mut self,
        state: &mut CallState,
        group: GroupKey,
        context: &Context,
    ) -> Result<()> {
        let Fold { function, kind, .. } = &mut self.fold;
        match (kind, state) {
            (_, CallState::Sum(_)) => Ok(()),
            (Kind::Extreme(_, all) | Kind::Mode(all), CallState::Extreme(one)) => {
                all.settle(one, group, context)
            }
            (Kind::List(all), CallState::List(one)) => all.settle(one, function, group, context),
            (Kind::Percentile(all), CallState::Percentile(one)) => {
                all.settle(one, function, group, context)
            }
            _ => unreachable!("{MISMATCH}"),
        }
    }

    /// Appends the call's value to a row, or nothing if it fails.
    pub fn write_result(&self, state: &CallState, arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
        let Fold { function, kind, .. } = &self.fold;
        let value = match (kind, state) {
            (_, CallState::Sum(sum)) => sum.finish(function, arena)?,
            (_, CallState::Extreme(one)) => one.value(),
            (_, CallState::Percentile(one)) => one.value(function, arena)?,
            (Kind::List(all), CallState::List(one)) => return all.write(one, function, arena, out),
            _ => unreachable!("{MISMATCH}"),
        };
        row::push(out, value);
        Ok(())
    }

    /// Lets go of the groups below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor, context: &mut Context) {
        match &mut self.fold.kind {
            Kind::Sum | Kind::Hypothetical(_) => {}
            Kind::Extreme(_, all) | Kind::Mode(all) => all.expire(floor),
            Kind::List(all) => all.expire(floor, context),
            Kind::Percentile(all) => all.expire(floor),
        }
        if let Some(distinct) = &mut self.distinct {
            distinct.expire(floor, context);
        }
    }

    /// Has its lists, if it writes any, outlive their groups.
    pub fn keep_lists(&mut self) {
        if let Kind::List(all) = &mut self.fold.kind {
            all.expire_with_groups = false;
        }
    }

    /// Adds what [`Call::settle`] wrote to the epoch's commit.
    pub fn save(&mut self, context: &mut Context) -> Result<()> {
        self.fold.added_bytes = 0;
        match &mut self.fold.kind {
            Kind::Sum | Kind::Hypothetical(_) => {}
            Kind::Extreme(_, all) | Kind::Mode(all) => all.save(context),
            Kind::List(all) => all.save(context),
            Kind::Percentile(all) => all.save(context),
        }
        self.distinct.as_mut().map_or(Ok(()), |distinct| distinct.save(context))
    }
}

fn sort_key(column: usize, descending: bool) -> SortKey {
    SortKey { column, descending, nulls_first: false }
}

impl Kind {
    /// `order` is the call's, by position among the values.
    fn new(plan: &AggregateCall, order: Vec<SortKey>, input: &Input, setup: &mut Setup) -> Kind {
        let append_only = input.append_only;
        let descending = plan.order.first().is_some_and(|by| by.descending);
        match plan.function.kind() {
            AggregateKind::Sum => Kind::Sum,
            AggregateKind::Hypothetical => Kind::Hypothetical(plan.order.clone()),
            AggregateKind::Pick(pick) => Kind::Extreme(
                pick,
                Extremes::new(extreme::ranking(pick, &order), append_only, setup),
            ),
            AggregateKind::Mode => {
                let ranking = vec![sort_key(1, true), sort_key(0, descending)];
                Kind::Mode(Extremes::new(ranking, append_only, setup))
            }
            AggregateKind::List => {
                let format = plan.function.list_format().expect("a list has a format");
                Kind::List(Lists::new(format, order, input.expires, setup))
            }
            AggregateKind::Percentile => {
                Kind::Percentile(Percentiles::new(descending, append_only, setup))
            }
        }
    }
}

impl Fold {
    #[inline]
    fn add(&mut self, state: &mut CallState, values: &[Datum], weight: Weight) {
        let arguments = &values[..self.function.argument_types().len()];
        let grown_bytes = match (&mut self.kind, state) {
            (Kind::Sum, CallState::Sum(sum)) => {
                let bytes = sum.heap_bytes();
                sum.add(arguments, weight);
                sum.heap_bytes().saturating_sub(bytes)
            }
            (Kind::List(all), CallState::List(one)) => all.add(one, &self.function, values, weight),
            (Kind::Extreme(pick, _), _) if pick.ignores(arguments) => return,
            (Kind::Mode(_), _) if arguments[0].is_null() => return,
            (Kind::Extreme(_, all) | Kind::Mode(all), CallState::Extreme(one)) => {
                let bytes = one.heap_bytes();
                all.add(one, values, weight);
                one.heap_bytes().saturating_sub(bytes)
            }
            (Kind::Percentile(all), CallState::Percentile(one)) => {
                all.add(one, arguments[0], arguments[1], weight)
            }
            (Kind::Hypothetical(order), CallState::Sum(sum)) => {
                let (direct, columns) = arguments.split_at(arguments.len() / 2);
                let terms = columns.iter().zip(direct).zip(order.iter());
                let mut orderings = terms.map(|((&a, &b), by)| extreme::compare(a, b, by) as i64);
                let sign = orderings.find(|&sign| sign != 0).unwrap_or(0);
                return sum.add(&[Datum::Int(sign)], weight);
            }
            _ => unreachable!("{MISMATCH}"),
        };
        self.added_bytes += grown_bytes;
    }
}

impl CallState {
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            CallState::Sum(sum) => sum.encode(out),
            CallState::Extreme(extreme) => extreme.encode(out),
            CallState::List(list) => list.encode(out),
            CallState::Percentile(percentile) => percentile.encode(out),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            CallState::Sum(sum) => sum.heap_bytes(),
            CallState::Extreme(extreme) => extreme.heap_bytes(),
            CallState::List(_) => 0,
            CallState::Percentile(percentile) => percentile.heap_bytes(),
        }
    }
}
