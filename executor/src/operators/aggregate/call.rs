//! One aggregate call, whichever of the three kinds of state it keeps.

use freshet_expr::{Accumulator, AggregateKind};
use freshet_plan::AggregateCall;
use freshet_types::{Arena, Datum, Result, Weight, row};

use super::extreme::{Extreme, Extremes};
use super::list::{List, Lists};
use crate::operators::{Context, Setup};

/// What a call shares among all groups.
pub struct Call {
    plan: AggregateCall,
    kind: Kind,
}

enum Kind {
    Sum,
    Extreme(Extremes),
    List(Lists),
}

/// What a call keeps for one group.
pub enum CallState {
    Sum(Accumulator),
    Extreme(Extreme),
    List(List),
}

const MISMATCH: &str = "a call makes only states of its own kind";

impl Call {
    pub fn new(plan: &AggregateCall, append_only: bool, setup: &mut Setup) -> Call {
        let kind = match plan.function.kind() {
            AggregateKind::Sum => Kind::Sum,
            AggregateKind::Min => Kind::Extreme(Extremes::new(false, append_only, setup)),
            AggregateKind::Max => Kind::Extreme(Extremes::new(true, append_only, setup)),
            AggregateKind::List => Kind::List(Lists::new(plan.order.clone(), setup)),
        };
        Call { plan: plan.clone(), kind }
    }

    pub fn name(&self) -> &str {
        self.plan.function.name()
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List(_))
    }

    pub fn new_state(&self) -> CallState {
        match self.kind {
            Kind::Sum => CallState::Sum(self.plan.function.accumulator()),
            Kind::Extreme(_) => CallState::Extreme(Extreme::default()),
            Kind::List(_) => CallState::List(List::default()),
        }
    }

    pub fn decode(&self, input: &mut &[u8]) -> CallState {
        match self.kind {
            Kind::Sum => CallState::Sum(self.plan.function.decode(input)),
            Kind::Extreme(_) => CallState::Extreme(Extreme::decode(input)),
            Kind::List(_) => CallState::List(List::decode(input)),
        }
    }

    #[inline]
    pub fn add(&mut self, state: &mut CallState, input: &[Datum], weight: Weight) {
        if self.plan.filter.is_some_and(|column| input[column] != Datum::Bool(true)) {
            return;
        }
        let value = self.plan.arguments.first().map_or(Datum::Bool(true), |&at| input[at]);
        match (&mut self.kind, state) {
            (Kind::Sum, CallState::Sum(sum)) => sum.add(value, weight),
            (Kind::Extreme(all), CallState::Extreme(one)) => all.add(one, value, weight),
            (Kind::List(all), CallState::List(one)) => all.add(one, value, input, weight),
            _ => unreachable!("{MISMATCH}"),
        }
    }

    /// Brings a group's state up to date with all that the epoch added to it.
    pub fn settle(
        &mut self,
        state: &mut CallState,
        group_key: &[u8],
        group_existed: bool,
        context: &Context,
    ) -> Result<()> {
        match (&mut self.kind, state) {
            (Kind::Sum, _) => Ok(()),
            (Kind::Extreme(all), CallState::Extreme(one)) => {
                all.settle(one, group_key, group_existed, context)
            }
            (Kind::List(all), CallState::List(one)) => all.settle(one, context),
            _ => unreachable!("{MISMATCH}"),
        }
    }

    /// Appends the call's value to a row, or nothing if it fails.
    pub fn write_result(&self, state: &CallState, arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
        let value = match (&self.kind, state) {
            (Kind::Sum, CallState::Sum(sum)) => sum.finish(&self.plan.function, arena)?,
            (Kind::Extreme(_), CallState::Extreme(one)) => one.value(),
            (Kind::List(all), CallState::List(one)) => all.reference(one, arena),
            _ => unreachable!("{MISMATCH}"),
        };
        row::push(out, value);
        Ok(())
    }

    /// Adds what [`Call::settle`] wrote to the epoch's commit.
    pub fn save(&mut self, context: &mut Context) {
        match &mut self.kind {
            Kind::Sum => {}
            Kind::Extreme(all) => all.save(context),
            Kind::List(all) => all.save(context),
        }
    }
}

impl CallState {
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            CallState::Sum(sum) => sum.encode(out),
            CallState::Extreme(extreme) => extreme.encode(out),
            CallState::List(list) => list.encode(out),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            CallState::Sum(sum) => sum.heap_bytes(),
            CallState::Extreme(extreme) => extreme.heap_bytes(),
            CallState::List(_) => 0,
        }
    }
}
