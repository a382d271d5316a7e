//! Stored expressions as PostgreSQL prints them, since tools compare that text and take it apart.

use freshet_expr::Expr;
use freshet_types::text::{self, Style, quote_identifier};
use freshet_types::{DataType, Datum};

use super::format_type;
use crate::{Catalog, Column, Object, Relation};

/// The functions of the clock that are written as keywords.
const CLOCK_KEYWORDS: [&str; 4] =
    ["CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"];

/// The default of one of a relation's columns, or the expression that generates it.
pub fn column_value(column: &Column, relation: &Relation) -> Option<String> {
    let written = column.declared_value.as_deref()?.trim_ascii();
    let mut value = column.default.as_ref().or(column.generated.as_ref())?;
    // What fits a value to its column goes without saying.
    while let (Some(_), Some(inner)) = (value.modifier(), value.children().next()) {
        value = inner;
    }
    let upper = written.to_ascii_uppercase();
    if let Expr::Cast { input, .. } = value
        && !upper.contains("::")
        && !upper.starts_with("CAST")
    {
        value = input;
    }
    Some(match value.as_constant() {
        Some(Datum::Null) => return None,
        _ if CLOCK_KEYWORDS.contains(&&*upper) => upper,
        // Neither the clock nor a function's value tells which function was called.
        Some(_) if upper.ends_with(')') && !upper.contains('\'') => written.to_owned(),
        None if value.any(&|node| matches!(node, Expr::Parameter { .. })) => written.to_owned(),
        _ => Printer { relation, is_pretty: false }.print(value),
    })
}

/// The text of each key of an index.
pub fn index_keys(catalog: &Catalog, object: &Object) -> Vec<String> {
    let Some(index) = &object.index else { return Vec::new() };
    let Some(table) = catalog.get(index.on) else { return Vec::new() };
    let printer = Printer { relation: &table.relation, is_pretty: false };
    object.index_columns().iter().take(index.expressions).map(|key| printer.print(key)).collect()
}

/// Prints expressions over the columns of a relation.
#[derive(Clone, Copy)]
pub(super) struct Printer<'a> {
    pub relation: &'a Relation,
    /// Whether an operation is put in parentheses only as the operand of another.
    pub is_pretty: bool,
}

impl Printer<'_> {
    /// Only a column or a call can be a key without parentheses around it.
    pub(super) fn index_key(self, value: &Expr) -> String {
        let is_bare = match value {
            Expr::Call { function, .. } => is_function(function.name()),
            _ => matches!(value, Expr::Column { .. } | Expr::Coalesce(_)),
        };
        if is_bare { self.print(value) } else { format!("({})", self.print(value)) }
    }

    fn print(self, expr: &Expr) -> String {
        match self.operation(expr) {
            Some(text) if self.is_pretty => text,
            _ => self.operand(expr),
        }
    }

    /// The text of an operator with its operands.
    fn operation(self, expr: &Expr) -> Option<String> {
        let operands = || expr.children().map(|child| self.argument(child, Printer::operand));
        let name = match expr {
            Expr::And(_) => "AND",
            Expr::Or(_) => "OR",
            Expr::Call { function, .. } if is_operator(function.name()) => function.name(),
            _ => return None,
        };
        Some(match &operands().collect::<Vec<_>>()[..] {
            [only] if name.starts_with("IS ") => format!("{only} {name}"),
            [only] => format!("{name} {only}"),
            [left, list] if name.ends_with("ANY") || name.ends_with("ALL") => {
                format!("{left} {name} ({list})")
            }
            all => all.join(&format!(" {name} ")),
        })
    }

    /// An expression that can stand beside an operator.
    fn operand(self, expr: &Expr) -> String {
        let list = || {
            let all = expr.children().map(|child| self.argument(child, Printer::print));
            all.collect::<Vec<_>>().join(", ")
        };
        match expr {
            _ if let Some(operation) = self.operation(expr) => format!("({operation})"),
            _ if let Some(datum) = expr.as_constant() => constant(datum, expr.data_type()),
            Expr::Column { index, .. } => {
                quote_identifier(&self.relation.columns[*index].name).into_owned()
            }
            Expr::Cast { input, data_type, .. } => self.cast(input, &data_type.to_string()),
            Expr::Coalesce(_) => format!("COALESCE({})", list()),
            Expr::Call { function, arguments, data_type, .. } => match function.name() {
                _ if let Some(modifier) = expr.modifier() => {
                    let column = Column::new("", data_type.clone());
                    let target = Column { modifier: Some(modifier), ..column }.type_name();
                    self.cast(&arguments[0], &target)
                }
                "ARRAY" => format!("ARRAY[{}]", list()),
                name @ ("greatest" | "least" | "nullif" | "ROW") => {
                    format!("{}({})", name.to_ascii_uppercase(), list())
                }
                name if is_function(name) => format!("{}({})", quote_identifier(name), list()),
                _ => self.plainly(expr),
            },
            _ => self.plainly(expr),
        }
    }

    /// PostgreSQL has no functions of `varchar`, and shows the cast to text.
    fn argument(self, expr: &Expr, print: fn(Self, &Expr) -> String) -> String {
        match expr {
            Expr::Column { data_type: DataType::Varchar, .. } => self.cast(expr, "text"),
            _ => print(self, expr),
        }
    }

    fn cast(self, input: &Expr, target: &str) -> String {
        let input = self.operand(input);
        if self.is_pretty { format!("{input}::{target}") } else { format!("({input})::{target}") }
    }

    /// As EXPLAIN shows it.
    fn plainly(self, expr: &Expr) -> String {
        let names = self.relation.columns.iter().map(|c| quote_identifier(&c.name).into_owned());
        expr.display(&names.collect::<Vec<_>>()).to_string()
    }
}

/// Whether a call of this name is written with its arguments in parentheses.
fn is_function(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && !matches!(name, "subscript" | "slice" | "field")
        && !name.starts_with("fit_")
}

fn is_operator(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_ascii_lowercase()) && !matches!(name, "ARRAY" | "ROW")
}

/// A constant goes without its type only if the literal alone would have that type.
fn constant(datum: Datum<'_>, data_type: &DataType) -> String {
    let text = text::to_string(datum, &Style::default());
    let type_name = || match data_type.fields() {
        Some(_) => data_type.to_string(),
        None => format_type(data_type.oid(), Some(-1)),
    };
    match (datum, data_type) {
        (Datum::Null, _) => format!("NULL::{}", type_name()),
        (Datum::Bool(value), _) => value.to_string(),
        (Datum::Int(0..), DataType::Int4) => text,
        (Datum::Numeric(_), _) if text.contains('.') && !text.starts_with('-') => text,
        _ => format!("'{}'::{}", text.replace('\'', "''"), type_name()),
    }
}
