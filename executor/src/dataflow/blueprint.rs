//! Turns a view's plan, or a sink, into one worker's fragments.
//!
//! Rows are exchanged only where an operator needs all the rows of a key and they are not already
//! together. The order in which operators are made numbers their storage spaces, so it is part of
//! the data format. So are the columns by which a cluster exchanges the input of an operator that
//! stores anything: see [`crate::placement`].

mod aggregate;
mod difference;
mod sharing;
mod store;
mod temporal;

use std::sync::Arc;

use freshet_catalog::{Body, Catalog, Object, ObjectId};
use freshet_connectors::{Queueing, Sink};
use freshet_plan::{AsOfJoin, Close, DynamicFilter, Join, Plan, Scan};
use freshet_storage::Space;
use freshet_types::{Result, error};

use super::fragment::{Fragment, Inlets, Input, Route};
use super::meter::{Meter, Metered};
use crate::operators::close::{Closer, Share};
use crate::operators::departures::Departures;
use crate::operators::journal::Journaller;
use crate::operators::journal::change_log::ChangeLogger;
use crate::operators::lists::ListColumns;
use crate::operators::sink_log::{Discarder, SinkLog};
use crate::operators::sink_queue::{SinkKeyer, SinkQueue};
use crate::operators::{
    Constants, Expander, Joiner, Netter, Operator, Setup, clock, map_operators, ordered, split_map,
};
use crate::placement::routing::{self, is_subset};
use crate::placement::{Checker, Home};
use crate::state::layout::Spaces;

/// The dataflow that maintains `view`.
pub fn view(view: &Object, plan: &Plan, catalog: &Catalog, setup: &mut Setup) -> Result<Fragment> {
    let mut builder = Builder::new(view.id, plan, catalog, setup);
    if let Some(difference) = view.difference() {
        return Ok(builder.difference(difference, plan)?.checked(builder.setup));
    }
    let flow = builder.build(plan)?;
    Ok(builder.store(flow, view, plan).checked(builder.setup))
}

/// The dataflow that gives the changes of `plan`, for a sink into a table.
pub fn changes(
    sink: ObjectId,
    plan: &Plan,
    catalog: &Catalog,
    setup: &mut Setup,
) -> Result<Fragment> {
    let mut flow = Builder::new(sink, plan, catalog, setup).build(plan)?;
    flow.resolve_lists();
    Ok(flow.checked(setup))
}

/// The dataflow that queues the changes of `from` for the sink `object`.
pub fn sink(object: &Object, from: &Object, sink: &Arc<dyn Sink>, setup: &mut Setup) -> Fragment {
    // A message waits with its values, whereas a key's are read when it is delivered.
    let queueing = sink.queueing();
    let used = if queueing.holds_rows() { sink.value_columns() } else { &[] };
    let mut rows =
        Flow::of_relation(from, |at| sink.key_columns().contains(&at) || used.contains(&at));
    rows.fragment.head = Some(Meter::new(format!("Scan {}", from.name)));
    if queueing == Queueing::Discarded {
        rows.add_named("Discard", Discarder);
        return rows.fragment;
    }
    rows.resolve_lists();
    if !matches!(queueing, Queueing::Epochs(_)) {
        rows.add_named("Make Keys", SinkKeyer::new(Arc::clone(sink)));
    }
    let lists = ListColumns::of_object(from, |at| sink.value_columns().contains(&at)).to_vec();
    if setup.is_clustered() && queueing == Queueing::Keyed && !sink.deletes() && !lists.is_empty() {
        rows.add_named(READ_LISTS, Departures::new(&lists, from.relation.columns.len()));
    }
    let home = Home::of(object.id, &**sink);
    let route = match home {
        Home::Bucket(bucket) if setup.is_clustered() => Route::Bucket(bucket),
        _ if queueing.holds_rows() => Route::by(&[]),
        _ => Route::by(&[0]),
    };
    let acks = Flow::of_input(Input::Acks);
    let mut flow = Flow::after([rows.sent(Some(route.clone())), acks.sent(Some(route))]);
    match queueing {
        Queueing::Epochs(journal) => {
            flow.add(Journaller::new(object.id, from, &**sink, journal, setup));
        }
        Queueing::Ordered => flow.add(SinkLog::new(object.id, from, home, setup)),
        _ => flow.add(SinkQueue::new(object.id, from, &**sink, setup)),
    }
    flow.name("Queue for Delivery".to_owned(), Spaces::all(object.id, setup.spaces.count()));
    flow.checked(setup)
}

/// The dataflow that keeps the changes of `from` for the subscription `object`, on the first worker.
pub fn subscription(object: &Object, from: &Object, setup: &mut Setup) -> Fragment {
    let mut rows = Flow::of_relation(from, |_| true);
    rows.fragment.head = Some(Meter::new(format!("Scan {}", from.name)));
    let mut flow = Flow::after([rows.routed(&[], false)]);
    flow.add(ChangeLogger::new(object, from, setup));
    flow.name("Keep Changes".to_owned(), Spaces::all(object.id, setup.spaces.count()));
    flow.checked(setup)
}

const READ_LISTS: &str = "Read Lists";

/// A fragment being built, and what is known of its output.
struct Flow {
    fragment: Fragment,
    /// Lists of columns that each determine the worker a row is on. The empty list means that all
    /// rows are on the first worker.
    placements: Vec<Vec<usize>>,
    lists: ListColumns,
}

impl Flow {
    fn new(inlets: Inlets) -> Flow {
        let (cluster_by, operators) = Default::default();
        let fragment = Fragment { inlets, cluster_by, head: None, operators, route: None };
        Flow { fragment, placements: Vec::new(), lists: ListColumns::default() }
    }

    fn of_input(input: Input) -> Flow {
        Flow::new(Inlets::Input(input))
    }

    fn after(inputs: impl Into<Vec<Fragment>>) -> Flow {
        Flow::new(Inlets::Fragments(inputs.into()))
    }

    fn of_relation(object: &Object, used: impl Fn(usize) -> bool) -> Flow {
        let mut flow = Flow::of_input(Input::Relation(object.id));
        flow.lists = ListColumns::of_object(object, used);
        if matches!(object.body, Body::Table(_)) {
            flow.placements.push(Vec::new());
        }
        flow
    }

    fn add(&mut self, operator: impl Operator + 'static) {
        self.add_boxed(Box::new(operator));
    }

    /// Adds an operator that stands for a node of the plan, after which it is named later.
    fn add_boxed(&mut self, operator: Box<dyn Operator>) {
        self.fragment.operators.push(Metered { operator, meter: Meter::default() });
    }

    /// Adds an operator that keeps no state.
    fn add_named(&mut self, label: &str, operator: impl Operator + 'static) {
        self.add(operator);
        self.name(label.to_owned(), []);
    }

    /// Names the last operator, and says where its state is.
    fn name(&mut self, label: String, spaces: impl IntoIterator<Item = Space>) {
        if let Some(Metered { meter, .. }) = self.fragment.operators.last_mut() {
            (meter.label, meter.spaces) = (label, spaces.into_iter().collect());
        }
    }

    /// The whole dataflow, once all its operators have been made.
    fn checked(mut self, setup: &Setup) -> Fragment {
        Checker::new(setup).into_iter().for_each(|checker| self.add(checker));
        self.fragment
    }

    fn resolve_lists(&mut self) {
        if let Some(resolver) = self.lists.resolve_all() {
            self.add_boxed(resolver);
            self.name(READ_LISTS.to_owned(), []);
        }
    }

    fn is_placed_by(&self, suits: impl Fn(&[usize]) -> bool) -> bool {
        self.placements.iter().any(|columns| suits(columns))
    }

    /// Ends the fragment with an exchange by `columns`, unless its rows are `in_place`.
    fn routed(self, columns: &[usize], in_place: bool) -> Fragment {
        self.sent((!in_place).then(|| Route::by(columns)))
    }

    /// Ends the fragment. A list's newest elements can be read only on the worker that wrote them,
    /// so no reference leaves.
    fn sent(mut self, route: Option<Route>) -> Fragment {
        self.resolve_lists();
        Fragment { route, ..self.fragment }
    }

    /// The same rows, each on the worker that an exchange by `columns` sends it to.
    fn placed_by(mut self, columns: &[usize]) -> Flow {
        self.resolve_lists();
        if !self.is_placed_by(|by| by == columns) {
            self = Flow::after([self.routed(columns, false)]);
            self.placements.push(columns.to_vec());
        }
        self
    }

    /// Whether rows that agree in the columns of `group` are on one worker. Groups are spread over
    /// the workers even when their input is all on one.
    fn is_grouped_by(&self, group: &[usize]) -> bool {
        self.is_placed_by(|by| is_subset(by, group) && by.is_empty() == group.is_empty())
    }

    /// The same rows, with those that agree in the columns of `group` on one worker.
    fn grouped_by(mut self, group: &[usize]) -> Flow {
        self.resolve_lists();
        if self.is_grouped_by(group) { self } else { self.routed_to_group(group, group) }
    }

    /// As [`Flow::placed_by`], for an operator whose keys are the columns of `group`.
    fn routed_to_group(self, route: &[usize], group: &[usize]) -> Flow {
        let is_exchanged = !self.is_placed_by(|by| by == route);
        let mut flow = self.placed_by(route);
        if is_exchanged {
            flow.fragment.cluster_by = vec![group.to_vec()];
        }
        flow
    }

    /// Adds the filter and the projection at the top of `plan`.
    fn map(&mut self, plan: &Plan) {
        let node = split_map(plan);
        let filter = plan.inputs().into_iter().find(|_| node.outputs.is_some()).unwrap_or(plan);
        let mut filter = node.filter.map(|_| filter.headline());
        let operators = map_operators(&node, &mut self.lists);
        let count = operators.len();
        for (number, operator) in (1..).zip(operators) {
            let projection = node.outputs.filter(|_| number == count).map(|_| plan.headline());
            let label = match operator.reads_lists() {
                true => READ_LISTS.to_owned(),
                false => Vec::from_iter(filter.take().into_iter().chain(projection)).join("; "),
            };
            self.add_boxed(operator);
            self.name(label, []);
        }
        if let Some(outputs) = node.outputs {
            self.move_columns(|at| routing::position(outputs, at));
        }
    }

    /// Follows the placements through an operator that moves each column to `position(column)`.
    fn move_columns(&mut self, position: impl Fn(usize) -> Option<usize>) {
        self.placements = routing::moved(&self.placements, position);
    }
}

struct Builder<'a> {
    object: ObjectId,
    /// How many of its storage spaces belong to operators that have been named.
    named_spaces: u32,
    catalog: &'a Catalog,
    setup: &'a mut Setup,
    repeated: Vec<sharing::Repeated<'a>>,
    /// How many flows have been given a second reader, besides those.
    forks: usize,
}

impl<'a> Builder<'a> {
    fn new(object: ObjectId, plan: &'a Plan, catalog: &'a Catalog, setup: &'a mut Setup) -> Self {
        Builder {
            object,
            named_spaces: 0,
            catalog,
            setup,
            repeated: sharing::repeated(plan),
            forks: 0,
        }
    }

    fn build_anew(&mut self, plan: &Plan) -> Result<Flow> {
        let mut flow = self.operators(plan)?;
        if flow.fragment.operators.last().is_some_and(|last| last.meter.label.is_empty()) {
            self.name(&mut flow, plan.headline());
        } else if matches!(plan, Plan::Scan(_) | Plan::Union(_)) {
            flow.fragment.head = Some(Meter::new(plan.headline()));
        }
        Ok(flow)
    }

    /// Names the operator that was made last. Its inputs were made before it, so the spaces that
    /// have been taken since are its own.
    fn name(&mut self, flow: &mut Flow, label: String) {
        let count = self.setup.spaces.count();
        let earlier = Spaces::all(self.object, std::mem::replace(&mut self.named_spaces, count));
        flow.name(label, Spaces::all(self.object, count).skip(earlier.count()));
    }

    fn operators(&mut self, plan: &Plan) -> Result<Flow> {
        match plan {
            Plan::Scan(scan) => self.scan(scan),
            Plan::Values { rows, .. } => {
                let mut flow = Flow::of_input(Input::Clock);
                flow.add(Constants::new(rows, self.setup));
                flow.placements.push(Vec::new());
                Ok(flow)
            }
            Plan::Clock(plan) => {
                let mut flow = Flow::of_input(Input::Clock);
                flow.add_boxed(clock::operator(plan, self.setup));
                flow.placements.push(Vec::new());
                Ok(flow)
            }
            Plan::Filter { .. } | Plan::Project { .. } => self.map(plan),
            Plan::Join(join) => self.join(join),
            Plan::AsOfJoin(join) => self.as_of_join(join),
            Plan::TemporalJoin(join) => self.temporal_join(join),
            Plan::Aggregate(aggregate) => self.aggregate(aggregate, false),
            Plan::Union(inputs) => self.union(inputs),
            Plan::ProjectSet { input, calls } => {
                let mut flow = self.build(input)?;
                flow.resolve_lists();
                flow.add(Expander::new(calls, self.setup));
                Ok(flow)
            }
            Plan::TopN(top) => {
                let mut flow = self.grouped(&top.input, &top.partition)?;
                flow.add_boxed(ordered::top_n(top, self.setup));
                Ok(flow)
            }
            Plan::Window(window) => {
                let mut flow = self.grouped(ordered::window_input(window), &window.partition)?;
                flow.add_boxed(ordered::window(window, self.setup));
                Ok(flow)
            }
            Plan::Close(close) => self.close(close),
            Plan::ClosingWindow(window) => {
                let mut flow = self.build(&window.input)?.placed_by(&window.partition);
                flow.add_boxed(ordered::closing_window(window, self.setup));
                Ok(flow)
            }
            Plan::DynamicFilter(filter) => self.dynamic_filter(filter),
            Plan::Sort { .. }
            | Plan::Limit { .. }
            | Plan::Apply(_)
            | Plan::With { .. }
            | Plan::Recursive { .. }
            | Plan::Shared { .. } => Err(error!(InternalError, "a view has a query's operator")),
        }
    }

    fn scan(&mut self, scan: &Scan) -> Result<Flow> {
        let mut flow = Flow::of_relation(self.catalog.require(scan.relation)?, |at| scan.used[at]);
        flow.resolve_lists();
        Ok(flow)
    }

    fn map(&mut self, plan: &Plan) -> Result<Flow> {
        let mut flow = match ordered::SessionTally::below(plan) {
            Some(tally) => self.tally(tally)?,
            None => self.build(split_map(plan).input)?,
        };
        flow.map(plan);
        Ok(flow)
    }

    fn tally(&mut self, tally: ordered::SessionTally) -> Result<Flow> {
        let mut flow = self.build(tally.input)?.placed_by(tally.partition);
        // No other column keeps its value.
        flow.move_columns(|at| tally.partition.contains(&at).then_some(at));
        flow.add_boxed(tally.operator(self.setup));
        self.name(&mut flow, "Window over sessions, kept as totals".to_owned());
        Ok(flow)
    }

    fn join(&mut self, join: &Join) -> Result<Flow> {
        let (left_key, right_key): (Vec<_>, Vec<_>) = join.keys.iter().copied().unzip();
        let has_costly_changes =
            join.keys.is_empty() || join.residual.is_some() || !join.kind.gives_pairs();
        let mut side = |plan: &Plan, key: &[usize]| -> Result<Fragment> {
            let mut flow = self.build(plan)?;
            if has_costly_changes && !plan.append_only() {
                flow.resolve_lists();
                flow.add_named("Cancel Out", Netter::default());
            }
            let in_place = flow.is_placed_by(|columns| columns == key);
            Ok(flow.routed(key, in_place))
        };
        let mut flow = Flow::after([side(&join.left, &left_key)?, side(&join.right, &right_key)?]);
        flow.fragment.cluster_by = vec![left_key.clone(), right_key.clone()];
        flow.add(Joiner::new(join, self.setup));
        flow.placements = routing::of_join(join);
        Ok(flow)
    }

    fn as_of_join(&mut self, join: &AsOfJoin) -> Result<Flow> {
        let mut side = |plan: &Plan, key: &[usize]| -> Result<Fragment> {
            let flow = self.build(plan)?;
            let in_place = flow.is_placed_by(|columns| columns == key);
            Ok(flow.routed(key, in_place))
        };
        let [left_key, right_key] = &join.keys;
        let mut flow = Flow::after([side(&join.left, left_key)?, side(&join.right, right_key)?]);
        flow.add_boxed(ordered::as_of_join(join, self.setup));
        flow.placements.push(left_key.clone());
        Ok(flow)
    }

    fn union(&mut self, inputs: &[Plan]) -> Result<Flow> {
        let branches = inputs.iter().map(|input| Ok(self.build(input)?.routed(&[], true)));
        branches.collect::<Result<Vec<_>>>().map(Flow::after)
    }

    fn dynamic_filter(&mut self, filter: &DynamicFilter) -> Result<Flow> {
        let mut gathered = |plan| -> Result<Fragment> {
            let flow = self.build(plan)?;
            let in_place = flow.is_placed_by(<[usize]>::is_empty);
            Ok(flow.routed(&[], in_place))
        };
        let mut flow = Flow::after([gathered(&filter.input)?, gathered(&filter.bound)?]);
        flow.add_boxed(ordered::dynamic_filter(filter, self.setup));
        flow.placements.push(Vec::new());
        Ok(flow)
    }

    /// The rows of `input`, with those that agree in the columns of `group` on one worker.
    fn grouped(&mut self, input: &Plan, group: &[usize]) -> Result<Flow> {
        let flow = self.build(input)?;
        Ok(match self.setup.is_clustered() {
            true => flow.routed_to_group(&routing::of_partition(input, group), group),
            false => flow.grouped_by(group),
        })
    }

    fn close(&mut self, close: &Close) -> Result<Flow> {
        if let Some(aggregate) = close.aggregate() {
            let mut flow = self.aggregate(aggregate, true)?;
            self.name(&mut flow, format!("{}; Emit on Close", close.input.headline()));
            return Ok(flow);
        }
        let mut flow = self.build(&close.input)?;
        if close.input.append_only() {
            flow.resolve_lists();
            flow.placements.clear();
            flow.add(Closer::new(close, None, self.setup));
            return Ok(flow);
        }
        // A retraction must meet its insertion, as it does under any placement.
        let whole_row = || (0..close.input.width()).collect();
        let columns = match self.setup.is_clustered() {
            true => routing::of_close(close),
            false => flow.placements.first().cloned().unwrap_or_else(whole_row),
        };
        let mut flow = flow.placed_by(&columns);
        flow.add(Closer::new(close, Some(Share::new(columns, self.setup)), self.setup));
        Ok(flow)
    }
}
