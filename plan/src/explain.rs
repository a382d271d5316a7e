//! A plan as text: one line for each operator, with its inputs indented below it.

use freshet_expr::Expr;

use crate::{Aggregate, AggregateCall, Join, Plan, Scan, SortKey};

/// A computed column is named by its expression, cut to this many characters.
const MAX_NAME_CHARS: usize = 60;
/// Further rows of a VALUES list are only counted.
const MAX_ROWS_SHOWN: usize = 3;

impl Plan {
    /// A name for each output column: that of a relation's column, or else the expression.
    pub fn column_names(&self) -> Vec<String> {
        let inputs = self.inputs().into_iter().flat_map(Plan::column_names).collect();
        self.output_names(inputs, false)
    }

    /// The lines that EXPLAIN shows.
    pub fn explain(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.write_lines(0, self.scans().len() > 1, &mut lines);
        lines
    }

    /// Adds the lines of this operator and those below it, and returns its columns' names.
    fn write_lines(&self, depth: usize, qualify: bool, lines: &mut Vec<String>) -> Vec<String> {
        let own = lines.len();
        lines.push("  ".repeat(depth));
        let mut names = Vec::new();
        for input in self.inputs() {
            names.extend(input.write_lines(depth + 1, qualify, lines));
        }
        lines[own].push_str(self.line(&names).trim_end_matches([':', ' ']));
        self.output_names(names, qualify)
    }

    fn output_names(&self, inputs: Vec<String>, qualify: bool) -> Vec<String> {
        match self {
            Plan::Scan(scan) => {
                let prefix = if qualify { format!("{}.", scan.name) } else { String::new() };
                scan.fields.iter().map(|field| format!("{prefix}{}", field.name)).collect()
            }
            Plan::Values { types, .. } => (1..=types.len()).map(|n| format!("column{n}")).collect(),
            Plan::Project { outputs, .. } => {
                let name = |output: &Expr| match output.as_column() {
                    Some(column) => inputs[column].clone(),
                    None => shorten(show(output, &inputs)),
                };
                outputs.iter().map(name).collect()
            }
            Plan::Aggregate(Aggregate { group, calls, .. }) => {
                let results = calls.iter().map(|call| shorten(call_text(call, &inputs)));
                group.iter().map(|&column| inputs[column].clone()).chain(results).collect()
            }
            _ => inputs,
        }
    }

    fn line(&self, names: &[String]) -> String {
        match self {
            Plan::Scan(scan) => scan_line(scan),
            Plan::Union(_)
            | Plan::ProjectSet { .. }
            | Plan::TopN(_)
            | Plan::Window(_)
            | Plan::DynamicFilter(_)
            | Plan::Apply(_)
            | Plan::With { .. }
            | Plan::Recursive { .. }
            | Plan::Shared { .. } => String::new(),
            Plan::Values { rows, .. } => {
                let shown = rows.iter().take(MAX_ROWS_SHOWN);
                let shown = list(shown.map(|row| format!("({})", show_all(row, names))));
                match rows.len().saturating_sub(MAX_ROWS_SHOWN) {
                    0 => format!("Values: {shown}"),
                    more => format!("Values: {shown} and {more} more"),
                }
            }
            Plan::Filter { predicate, .. } => format!("Filter: {}", show(predicate, names)),
            Plan::Project { outputs, .. } => format!("Project: {}", show_all(outputs, names)),
            Plan::Join(join) => join_line(join, names),
            Plan::Aggregate(Aggregate { group, calls, .. }) => {
                let calls = list(calls.iter().map(|call| call_text(call, names)));
                match group.is_empty() {
                    true => format!("Aggregate: {calls}"),
                    false => format!("Aggregate by {}: {calls}", column_list(group, names)),
                }
            }
            Plan::Sort { keys, .. } => format!("Sort: {}", order_text(keys, names)),
            Plan::Limit { limit, offset, .. } => {
                let limit = limit.as_ref().map_or("all".to_owned(), |limit| show(limit, names));
                match offset {
                    Some(offset) => format!("Limit: {limit} offset {}", show(offset, names)),
                    None => format!("Limit: {limit}"),
                }
            }
        }
    }
}

fn scan_line(scan: &Scan) -> String {
    let used = scan.fields.iter().zip(&scan.used).filter(|(_, used)| **used);
    let used = list(used.map(|(field, _)| field.name.clone()));
    let lookup = scan.key.iter().zip(&scan.lookup);
    let lookup =
        lookup.map(|(&key, value)| format!("{} = {}", scan.fields[key].name, show(value, &[])));
    match scan.lookup.is_empty() {
        true => format!("Scan {}: {used}", scan.name),
        false => format!("Scan {} at {}: {used}", scan.name, list(lookup)),
    }
}

fn join_line(join: &Join, names: &[String]) -> String {
    let (left, right) = names.split_at(join.left.width());
    let keys = list(join.keys.iter().map(|&(l, r)| format!("{} = {}", left[l], right[r])));
    let keys = if keys.is_empty() { "without keys".to_owned() } else { format!("on {keys}") };
    let residual = join.residual.as_ref().map(|residual| show(residual, names));
    format!("{:?} Join {keys}: {}", join.kind, residual.unwrap_or_default())
}

fn call_text(call: &AggregateCall, names: &[String]) -> String {
    let mut text = format!("{}(", call.function.name());
    match call.arguments.is_empty() {
        true => text.push('*'),
        false => text.push_str(&column_list(&call.arguments, names)),
    }
    if !call.order.is_empty() {
        text.push_str(&format!(" ORDER BY {}", order_text(&call.order, names)));
    }
    match call.filter {
        Some(filter) => format!("{text}) FILTER (WHERE {})", names[filter]),
        None => text + ")",
    }
}

fn order_text(keys: &[SortKey], names: &[String]) -> String {
    list(keys.iter().map(|key| {
        let direction = match (key.descending, key.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        format!("{}{direction}", names[key.column])
    }))
}

fn show(expr: &Expr, names: &[String]) -> String {
    expr.display(names).to_string()
}

fn show_all(exprs: &[Expr], names: &[String]) -> String {
    list(exprs.iter().map(|expr| show(expr, names)))
}

fn column_list(columns: &[usize], names: &[String]) -> String {
    list(columns.iter().map(|&column| names[column].clone()))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn shorten(mut name: String) -> String {
    if let Some((end, _)) = name.char_indices().nth(MAX_NAME_CHARS) {
        name.replace_range(end.., "...");
    }
    name
}
