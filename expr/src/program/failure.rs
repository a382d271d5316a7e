//! What becomes of an error in an expression, and how it is described.
//!
//! A description is bounded in size, however large the expression or the row.

use std::collections::{BTreeMap, HashMap};

use freshet_types::{DataType, Error, Weight, row};

use super::node::Fault;
use crate::Expr;
use crate::display::{ColumnName, Literal};

const MAX_DESCRIPTION_BYTES: usize = 1024;
const MAX_SHOWN_VALUE_BYTES: usize = 256;

/// What to do when an expression fails for a row.
pub enum OnError<'a> {
    /// Stop with the error, as a SELECT does.
    Raise,
    /// Give the failing subexpression the value NULL and go on, as a view does. The failure is
    /// reported only for a row of positive weight, since a retraction repeats an old one.
    Null(&'a mut dyn FnMut(Failure)),
}

/// An error that was turned into NULL.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// What went wrong.
    pub error: Error,
    /// The subexpression that failed.
    pub expression: String,
    /// The columns that it read, as in `a = 1, b = 'x'`.
    pub input: String,
}

/// Describes the faults of one program.
pub(super) struct Reporter {
    exprs: Vec<Expr>,
    column_names: Vec<String>,
    /// The nodes that have failed so far.
    sites: HashMap<usize, Site>,
}

struct Site {
    expression: String,
    columns: BTreeMap<usize, DataType>,
}

impl Reporter {
    pub(super) fn new(exprs: Vec<Expr>, column_names: &[String]) -> Reporter {
        Reporter { exprs, column_names: column_names.to_vec(), sites: HashMap::new() }
    }

    /// Reports the faults of one slice, in the order of their rows.
    pub(super) fn report<'r>(
        &mut self,
        mut faults: Vec<Fault>,
        row_at: impl Fn(usize) -> (&'r [u8], Weight),
        on_error: &mut OnError,
    ) {
        let OnError::Null(report) = on_error else { return };
        faults.sort_by_key(|fault| fault.row);
        for Fault { node, row, error } in faults {
            let (row, weight) = row_at(row.into());
            if weight > 0 {
                let names = &self.column_names;
                let site =
                    self.sites.entry(node).or_insert_with(|| Site::new(&self.exprs, node, names));
                report(Failure {
                    error,
                    expression: site.expression.clone(),
                    input: site.input(row, names),
                });
            }
        }
    }
}

impl Site {
    fn new(exprs: &[Expr], node: usize, names: &[String]) -> Site {
        let mut nodes = Vec::new();
        exprs.iter().for_each(|expr| expr.visit(&mut |node| nodes.push(node)));
        let mut columns = BTreeMap::new();
        nodes[node].visit(&mut |inner| {
            if let Expr::Column { index, data_type } = inner {
                columns.insert(*index, data_type.clone());
            }
        });
        let expression = shorten(nodes[node].display(names).to_string(), MAX_DESCRIPTION_BYTES);
        Site { expression, columns }
    }

    fn input(&self, row: &[u8], names: &[String]) -> String {
        let describe = |(&index, data_type): (&usize, &DataType)| {
            let value = Literal(row::datum(row, index), data_type).to_string();
            format!("{} = {}", ColumnName(index, names), shorten(value, MAX_SHOWN_VALUE_BYTES))
        };
        let values: Vec<String> = self.columns.iter().map(describe).collect();
        shorten(values.join(", "), MAX_DESCRIPTION_BYTES)
    }
}

fn shorten(text: String, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text;
    }
    format!("{}...", &text[..text.floor_char_boundary(most_bytes)])
}
