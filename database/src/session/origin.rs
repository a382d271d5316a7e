//! Where the columns of a result come from. Drivers read a `varchar`'s length from this, and look
//! up in the catalogs whether a column may be NULL.

use freshet_catalog::postgres::{oids, types};
use freshet_catalog::{Catalog, Column};
use freshet_expr::Expr;
use freshet_plan::{Apply, ApplyKind, Join, Plan};
use freshet_sql::Command;

/// What is known of a result column besides its name and type.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The OID of the relation whose column it is, or 0.
    pub relation: u32,
    /// That column's `attnum`, or 0.
    pub column: i16,
    /// The limit of its type, as `atttypmod` has it.
    pub modifier: i32,
}

impl Default for Origin {
    fn default() -> Origin {
        Origin { relation: 0, column: 0, modifier: -1 }
    }
}

/// The origins of the first columns of a command's result.
pub fn trace(command: &Command, catalog: &Catalog) -> Vec<Origin> {
    match command {
        Command::Select { plan, .. } => of_plan(plan, catalog),
        _ => Vec::new(),
    }
}

fn of_plan(plan: &Plan, catalog: &Catalog) -> Vec<Origin> {
    let pair = |left: &Plan, right| {
        let mut origins = of_plan(left, catalog);
        origins.resize(left.width(), Origin::default());
        origins.extend(of_plan(right, catalog));
        origins
    };
    match plan {
        Plan::Scan(scan) => {
            let Some(object) = catalog.get(scan.relation) else { return Vec::new() };
            let indexed = object.index.as_ref().and_then(|index| catalog.get(index.on));
            let relation = indexed.unwrap_or(object);
            let mut origins = vec![Origin::default(); relation.relation.columns.len()];
            for (column, position) in oids::attnums(&relation.relation) {
                let modifier = types::typmod(&relation.relation.columns[position]);
                origins[position] = Origin { relation: relation.id.0, column, modifier };
            }
            if indexed.is_some() { project(object.index_columns(), &origins) } else { origins }
        }
        Plan::Project { input, outputs } => project(outputs, &of_plan(input, catalog)),
        Plan::Filter { input, .. }
        | Plan::Sort { input, .. }
        | Plan::Limit { input, .. }
        | Plan::ProjectSet { input, .. }
        | Plan::With { body: input, .. } => of_plan(input, catalog),
        Plan::TopN(top) => of_plan(&top.input, catalog),
        Plan::Window(window) => of_plan(&window.input, catalog),
        Plan::Aggregate(aggregate) => {
            let input = of_plan(&aggregate.input, catalog);
            aggregate.group.iter().map(|&at| input.get(at).copied().unwrap_or_default()).collect()
        }
        Plan::Join(Join { kind, left, right, .. }) if kind.gives_pairs() => pair(left, right),
        Plan::Apply(Apply { kind: ApplyKind::Inner | ApplyKind::Left, left, right, .. }) => {
            pair(left, right)
        }
        Plan::Join(Join { left, .. }) | Plan::Apply(Apply { left, .. }) => of_plan(left, catalog),
        Plan::Values { rows, .. } if rows.len() == 1 => project(&rows[0], &[]),
        _ => Vec::new(),
    }
}

fn project(outputs: &[Expr], input: &[Origin]) -> Vec<Origin> {
    let origin = |output: &Expr| match output.as_column() {
        Some(at) => input.get(at).copied().unwrap_or_default(),
        None => {
            let column = Column::new("", output.data_type().clone());
            let modifier = types::typmod(&Column { modifier: output.modifier(), ..column });
            Origin { modifier, ..Origin::default() }
        }
    };
    outputs.iter().map(origin).collect()
}
