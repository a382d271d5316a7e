//! One-shot queries: a plan pulled a batch at a time over one snapshot, on the caller's thread.
//!
//! It uses the operators that views use, with state that is thrown away, and adds what a view has
//! no use for: scans, sorts and limits. Every row that it gives has weight 1.

mod order;
mod scan;

use freshet_catalog::SystemTable;
use freshet_plan::{Join, Plan, SortKey};
use freshet_types::{Batch, Result};
use order::{Limit, Sort};
use scan::TableScan;

use crate::operators::lists::ListColumns;
use crate::operators::{
    Aggregator, Constants, Context, Joiner, Operator, Setup, map_operators, split_map,
};
use crate::panics;
use crate::snapshot::Snapshot;
use crate::state::bag;
use crate::threads::Cancel;

/// The rows of a query, computed as they are asked for.
pub struct Query {
    root: Box<dyn Pull>,
    context: Context,
}

trait Pull: Send {
    /// The next rows, perhaps none; `None` at the end.
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>>;
}

impl Query {
    /// Prepares `plan`, whose parameters are bound. `system_rows` makes a system table's rows.
    pub fn new(
        plan: &Plan,
        snapshot: &Snapshot,
        system_rows: &dyn Fn(SystemTable) -> Result<Batch>,
        cancel: Cancel,
    ) -> Result<Query> {
        let mut builder = Builder { snapshot, system_rows, setup: Setup::one_shot() };
        let root = builder.build(plan, None)?.resolved();
        Ok(Query { root, context: Context::for_query(snapshot.data.clone(), cancel) })
    }

    /// The next rows, at least one; `None` at the end. It must not be called after an error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        panics::contain(|| {
            loop {
                match self.root.next(&mut self.context)? {
                    Some(rows) if rows.is_empty() => {}
                    other => return Ok(other),
                }
            }
        })
    }
}

/// Part of a query being built. Lists are read as late as possible, so that a filter or a limit
/// spares those of the rows it drops.
struct Rows {
    pull: Box<dyn Pull>,
    lists: ListColumns,
}

impl Rows {
    fn new(pull: impl Pull + 'static) -> Rows {
        Rows { pull: Box::new(pull), lists: ListColumns::default() }
    }

    fn then(mut self, operators: impl IntoIterator<Item = Box<dyn Operator>>) -> Rows {
        for operator in operators {
            self.pull = Box::new(Apply::new(operator, vec![(0, self.pull)]));
        }
        self
    }

    fn resolved(mut self) -> Box<dyn Pull> {
        let resolver = self.lists.resolve_all();
        self.then(resolver).pull
    }
}

struct Builder<'a> {
    snapshot: &'a Snapshot,
    system_rows: &'a dyn Fn(SystemTable) -> Result<Batch>,
    setup: Setup,
}

impl Builder<'_> {
    /// Builds `plan`, of which at most the first `needed` rows will be taken.
    fn build(&mut self, plan: &Plan, needed: Option<usize>) -> Result<Rows> {
        match plan {
            Plan::Scan(scan) => {
                if let Some(table) = SystemTable::from_id(scan.relation) {
                    return Ok(Rows::new(Some((self.system_rows)(table)?)));
                }
                let object = self.snapshot.catalog().require(scan.relation)?;
                object.check_readable()?;
                let lists = ListColumns::of_object(object, |column| scan.used[column]);
                Ok(Rows { lists, ..Rows::new(TableScan::new(scan, &self.snapshot.data)?) })
            }
            Plan::Values { rows, .. } => {
                Ok(Rows::new(Apply::new(Box::new(Constants::new(rows, &self.setup)), Vec::new())))
            }
            Plan::Filter { .. } | Plan::Project { .. } => {
                let node = split_map(plan);
                let mut rows = self.build(node.input, needed.filter(|_| node.filter.is_none()))?;
                let operators = map_operators(&node, &mut rows.lists);
                Ok(rows.then(operators))
            }
            Plan::Join(join) => self.join(join),
            Plan::Aggregate(aggregate) => {
                let input = self.build(&aggregate.input, None)?.resolved();
                let aggregator = Aggregator::new(aggregate, &mut self.setup);
                let lists = aggregator.list_columns();
                Ok(Rows { lists, ..Rows::new(Apply::new(Box::new(aggregator), vec![(0, input)])) })
            }
            Plan::Sort { input, keys } => self.sort(input, keys, needed),
            Plan::Union(_)
            | Plan::ProjectSet { .. }
            | Plan::TopN(_)
            | Plan::Window(_)
            | Plan::DynamicFilter(_)
            | Plan::Apply(_)
            | Plan::With { .. }
            | Plan::Recursive { .. }
            | Plan::Shared { .. } => Err(freshet_types::Error::unsupported("this plan")),
            Plan::Limit { input, limit, offset, .. } => {
                let range = order::row_range(limit.as_ref(), offset.as_ref())?;
                let Rows { pull, lists } = self.build(input, limit.as_ref().map(|_| range.end))?;
                Ok(Rows { lists, ..Rows::new(Limit::new(pull, range)) })
            }
        }
    }

    fn sort(&mut self, input: &Plan, keys: &[SortKey], needed: Option<usize>) -> Result<Rows> {
        let mut rows = self.build(input, None)?;
        let resolver = rows.lists.resolve(keys.iter().map(|key| key.column));
        let Rows { pull, lists } = rows.then(resolver);
        Ok(Rows { lists, ..Rows::new(Sort::new(pull, keys, needed)) })
    }

    fn join(&mut self, join: &Join) -> Result<Rows> {
        let left = (0, self.build(&join.left, None)?.resolved());
        let right = (1, self.build(&join.right, None)?.resolved());
        let last_port = Joiner::last_port(join.kind);
        let inputs = if last_port == Some(0) { vec![right, left] } else { vec![left, right] };
        let mut joined = Apply::new(Box::new(Joiner::new(join, &mut self.setup)), inputs);
        // A join holds nothing back, and its state is not wanted.
        joined.needs_finish = false;
        Ok(match last_port {
            Some(_) => Rows::new(joined),
            None => Rows::new(Net(Some(joined))),
        })
    }
}

/// Rows that are already made.
impl Pull for Option<Batch> {
    fn next(&mut self, _context: &mut Context) -> Result<Option<Batch>> {
        Ok(self.take())
    }
}

/// Gives an operator each of its inputs whole, one after the other.
struct Apply {
    operator: Box<dyn Operator>,
    /// The inputs that have not ended, with their ports.
    inputs: Vec<(usize, Box<dyn Pull>)>,
    rows: Batch,
    next_row: usize,
    needs_finish: bool,
}

impl Apply {
    fn new(operator: Box<dyn Operator>, inputs: Vec<(usize, Box<dyn Pull>)>) -> Apply {
        Apply { operator, inputs, rows: Batch::new(), next_row: 0, needs_finish: true }
    }
}

impl Pull for Apply {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        context.cancel.check()?;
        let mut output = Batch::new();
        while let Some((port, input)) = self.inputs.first_mut() {
            if self.next_row < self.rows.len() {
                let (rows, from) = (&self.rows, self.next_row);
                self.next_row = self.operator.push(*port, rows, from, &mut output, context)?;
                return Ok(Some(output));
            }
            match input.next(context)? {
                Some(rows) if rows.is_empty() => return Ok(Some(rows)),
                Some(rows) => (self.rows, self.next_row) = (rows, 0),
                None => drop(self.inputs.remove(0)),
            }
        }
        if !std::mem::take(&mut self.needs_finish) {
            return Ok(None);
        }
        self.operator.finish(&mut output, context)?;
        Ok(Some(output))
    }
}

/// Cancels the retractions of a full join, which pads rows before it has seen their partners.
struct Net(Option<Apply>);

impl Pull for Net {
    fn next(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        let Some(mut input) = self.0.take() else { return Ok(None) };
        let (mut changes, mut rows) = (Batch::new(), Batch::new());
        while let Some(batch) = input.next(context)? {
            changes.append(&batch);
        }
        bag::net(changes.iter(), |row, weight| rows.push(row, weight));
        Ok(Some(rows))
    }
}
