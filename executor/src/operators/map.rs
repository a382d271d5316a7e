//! Filters and projections.

use freshet_expr::{Expr, Program};
use freshet_plan::Plan;
use freshet_types::{Batch, Result};

use super::lists::ListColumns;
use super::{Context, OUTPUT_BYTES, Operator};

/// A filter, a projection, or a projection over a filter.
pub struct MapNode<'a> {
    pub input: &'a Plan,
    pub filter: Option<&'a Expr>,
    pub outputs: Option<&'a [Expr]>,
}

/// The filter and projection at the top of `plan`, which has at least one of them there.
pub fn split_map(plan: &Plan) -> MapNode<'_> {
    let (input, outputs) = match plan {
        Plan::Project { input, outputs } => (&**input, Some(outputs.as_slice())),
        _ => (plan, None),
    };
    match input {
        Plan::Filter { input, predicate } => MapNode { input, filter: Some(predicate), outputs },
        _ => MapNode { input, filter: None, outputs },
    }
}

/// The operators that compute `node`. `lists` describes its input, and afterwards its output.
pub fn map_operators(node: &MapNode, lists: &mut ListColumns) -> Vec<Box<dyn Operator>> {
    let names = node.input.column_names();
    let map = |filter, outputs| -> Box<dyn Operator> {
        Box::new(Mapper(Program::new(filter, outputs, &names)))
    };
    let mut operators = Vec::new();
    operators.extend(lists.resolve_for(node.filter));
    let mut filter = node.filter;
    if let Some(resolver) = node.outputs.and_then(|outputs| lists.project(outputs)) {
        // Filtering first spares reading the lists of the rows that it drops.
        operators.extend(filter.take().map(|filter| map(Some(filter), None)));
        operators.push(resolver);
    }
    operators.push(map(filter, node.outputs));
    operators
}

struct Mapper(Program);

impl Operator for Mapper {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        context.evaluate(|on_error| self.0.run_from(input, from, output, OUTPUT_BYTES, on_error))
    }
}
