//! Expressions as SQL-like text, for EXPLAIN and for error rows. Nothing parses it back.

use std::fmt::{self, Display, Formatter};

use freshet_types::text::{self, Style, quote_literal};
use freshet_types::{DataType, Datum, row};

use crate::function::Syntax;
use crate::{Expr, Function};

impl Expr {
    /// Shows the expression with these names for its columns. One without a name is `#index`.
    pub fn display<'e>(&'e self, column_names: &'e [String]) -> impl Display + 'e {
        Shown { expr: self, names: column_names, is_operand: false }
    }
}

/// A column's index, with the names of all.
pub(crate) struct ColumnName<'n>(pub usize, pub &'n [String]);

impl Display for ColumnName<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.1.get(self.0) {
            Some(name) => f.write_str(name),
            None => write!(f, "#{}", self.0),
        }
    }
}

/// A value as it could be written in SQL.
pub(crate) struct Literal<'v>(pub Datum<'v>, pub &'v DataType);

impl Display for Literal<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = || text::to_string(self.0, &Style::default());
        match self.0 {
            Datum::Null => f.write_str("NULL"),
            Datum::ListRef(_) => f.write_str("[...]"),
            Datum::Bool(value) => value.fmt(f),
            Datum::Int(_) | Datum::Float4(_) | Datum::Float8(_) | Datum::Numeric(_) => {
                text().fmt(f)
            }
            Datum::Text(_) => quote_literal(&text()).fmt(f),
            _ => write!(f, "{}::{}", quote_literal(&text()), self.1.brief()),
        }
    }
}

#[derive(Clone, Copy)]
struct Shown<'e> {
    expr: &'e Expr,
    names: &'e [String],
    /// Whether it stands beside an operator, so that an operator of its own needs parentheses.
    is_operand: bool,
}

impl<'e> Shown<'e> {
    fn child(self, expr: &'e Expr, is_operand: bool) -> Shown<'e> {
        Shown { expr, is_operand, ..self }
    }

    fn list(self, f: &mut Formatter<'_>, separator: &str, are_operands: bool) -> fmt::Result {
        for (position, child) in self.expr.children().enumerate() {
            let separator = if position == 0 { "" } else { separator };
            write!(f, "{separator}{}", self.child(child, are_operands))?;
        }
        Ok(())
    }

    fn call(self, f: &mut Formatter<'_>, name: &str) -> fmt::Result {
        write!(f, "{name}(")?;
        self.list(f, ", ", false)?;
        f.write_str(")")
    }

    /// Shows what has a syntax of its own.
    fn special(self, f: &mut Formatter<'_>, name: &str, arguments: &'e [Expr]) -> fmt::Result {
        let argument = |position| self.child(&arguments[position], position == 0);
        let field = || match (arguments[0].data_type().fields(), arguments[1].as_constant()) {
            (Some(fields), Some(Datum::Int(index))) => &*fields[index as usize].name,
            _ => "?",
        };
        match name {
            "ARRAY" => {
                f.write_str("ARRAY[")?;
                self.list(f, ", ", false)?;
                f.write_str("]")
            }
            "subscript" => write!(f, "{}[{}]", argument(0), argument(1)),
            "slice" => {
                argument(0).fmt(f)?;
                let mut starts = (1..arguments.len()).step_by(2);
                starts.try_for_each(|at| write!(f, "[{}:{}]", argument(at), argument(at + 1)))
            }
            "field" => write!(f, "({}).{}", self.child(&arguments[0], false), field()),
            _ => self.call(f, name),
        }
    }

    fn operator(
        self,
        f: &mut Formatter<'_>,
        function: Function,
        operands: &'e [Expr],
    ) -> fmt::Result {
        let name = match function.name() {
            "~~" => "LIKE",
            "!~~" => "NOT LIKE",
            "~~*" => "ILIKE",
            "!~~*" => "NOT ILIKE",
            name => name,
        };
        match (operands, function.0.syntax) {
            ([only], Syntax::Postfix) => write!(f, "{} {name}", self.child(only, true)),
            ([only], _) => write!(f, "{name} {}", self.child(only, true)),
            _ => self.list(f, &format!(" {name} "), true),
        }
    }
}

fn is_operation(expr: &Expr) -> bool {
    match expr {
        Expr::Call { function, .. } => {
            matches!(function.0.syntax, Syntax::Operator | Syntax::Postfix)
        }
        _ => matches!(expr, Expr::And(_) | Expr::Or(_)),
    }
}

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.expr {
            expr if self.is_operand && is_operation(expr) => {
                write!(f, "({})", self.child(expr, false))
            }
            Expr::Column { index, .. } => ColumnName(*index, self.names).fmt(f),
            Expr::Constant { value, data_type } => Literal(row::datum(value, 0), data_type).fmt(f),
            Expr::Outer { index, .. } => write!(f, "outer{}", index + 1),
            Expr::Parameter { index, .. } => write!(f, "${}", index + 1),
            Expr::Call { function, arguments, .. } if is_operation(self.expr) => {
                self.operator(f, *function, arguments)
            }
            Expr::Call { function, arguments, .. } if function.0.syntax == Syntax::Internal => {
                self.special(f, function.name(), arguments)
            }
            Expr::Call { function, .. } => self.call(f, function.name()),
            Expr::Cast { input, data_type, .. } => {
                write!(f, "{}::{}", self.child(input, true), data_type.brief())
            }
            Expr::Case { branches, otherwise } => {
                f.write_str("CASE")?;
                for (condition, result) in branches {
                    let (condition, result) =
                        (self.child(condition, false), self.child(result, false));
                    write!(f, " WHEN {condition} THEN {result}")?;
                }
                write!(f, " ELSE {} END", self.child(otherwise, false))
            }
            Expr::Coalesce(_) => self.call(f, "COALESCE"),
            Expr::And(_) => self.list(f, " AND ", true),
            Expr::Or(_) => self.list(f, " OR ", true),
        }
    }
}
