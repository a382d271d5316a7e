//! What stands after a function's name: arguments by position, by name or VARIADIC, and clauses.

use freshet_expr::Expr;
use freshet_types::{Error, Result, error};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, NullTreatment};
use sqlparser::ast::{FunctionArgumentClause, FunctionArguments};

use crate::bind::coerce::{Operand, Value};
use crate::bind::expression::{Site, after_keyword, text};
use crate::bind::{Binder, name, refuse};
use crate::parse::syntax::{Name, Path};

/// A call, taken apart.
#[derive(Clone, Default)]
pub struct Call<'a> {
    pub path: Path,
    pub arguments: Vec<Argument<'a>>,
    /// Whether the last argument is an array that stands for any number of arguments.
    pub is_variadic: bool,
    /// Whether `*` stands in place of the arguments.
    pub star: bool,
    pub distinct: bool,
    pub order: &'a [ast::OrderByExpr],
    pub within_group: &'a [ast::OrderByExpr],
    pub filter: Option<&'a ast::Expr>,
    pub nulls: Option<NullTreatment>,
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Plain(&'a ast::Expr),
    Named(&'a ast::Ident, &'a ast::Expr),
    /// `table.*`.
    Row(&'a ast::ObjectName),
}

/// What an error about a whole row's operand is placed at: nowhere, so at the call.
static NOWHERE: ast::Expr = ast::Expr::Tuple(Vec::new());

/// The parameters of the functions that take arguments by name, with their defaults.
fn parameters(function: &str) -> &'static [(&'static str, Option<&'static str>)] {
    const ZERO: Option<&str> = Some("0");
    match function {
        "make_interval" => &[
            ("years", ZERO),
            ("months", ZERO),
            ("weeks", ZERO),
            ("days", ZERO),
            ("hours", ZERO),
            ("mins", ZERO),
            ("secs", ZERO),
        ],
        "make_date" => &[("year", None), ("month", None), ("day", None)],
        "make_time" => &[("hour", None), ("min", None), ("sec", None)],
        "jsonb_set" => &[
            ("jsonb_in", None),
            ("path", None),
            ("replacement", None),
            ("create_if_missing", Some("true")),
        ],
        "jsonb_insert" => &[
            ("jsonb_in", None),
            ("path", None),
            ("replacement", None),
            ("insert_after", Some("false")),
        ],
        _ if function.starts_with("jsonb_path_") => {
            &[("target", None), ("path", None), ("vars", Some("{}")), ("silent", Some("false"))]
        }
        _ => &[],
    }
}

impl<'a> Call<'a> {
    /// All of a call but its OVER clause.
    pub fn of(function: &'a ast::Function) -> Result<Call<'a>> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        refuse(&[
            (*uses_odbc_syntax, "ODBC syntax"),
            (!matches!(parameters, FunctionArguments::None), "a second argument list"),
        ])?;
        let FunctionArguments::List(list) = args else { return Call::plain(name, &[]) };
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = list;
        let mut call = Call {
            distinct: *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
            within_group,
            filter: filter.as_deref(),
            nulls: *null_treatment,
            ..Call::plain(name, args)?
        };
        for clause in clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) => call.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => call.nulls = Some(*nulls),
                _ => {
                    return Err(Error::unsupported("a clause other than ORDER BY among arguments"));
                }
            }
        }
        Ok(call)
    }

    /// A call without clauses.
    pub fn plain(name: &ast::ObjectName, arguments: &'a [FunctionArg]) -> Result<Call<'a>> {
        let mut call = Call { path: name::path(name)?, ..Call::default() };
        for (argument, number) in arguments.iter().zip(1..) {
            let next = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                    match after_keyword(expr, "variadic").filter(|_| number == arguments.len()) {
                        Some(ast::Expr::Array(array)) if !array.elem.is_empty() => {
                            call.arguments.extend(array.elem.iter().map(Argument::Plain));
                            continue;
                        }
                        array => {
                            call.is_variadic = array.is_some();
                            Argument::Plain(array.unwrap_or(expr))
                        }
                    }
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if arguments.len() == 1 => {
                    call.star = true;
                    continue;
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    Argument::Row(table)
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), operator: _ } => {
                    Argument::Named(name, expr)
                }
                _ => return Err(error!(SyntaxError, "syntax error at or near \"*\"")),
            };
            call.arguments.push(next);
        }
        Ok(call)
    }

    pub(super) fn refuse_aggregate_syntax(&self, name: &str) -> Result<()> {
        let clause = match self {
            Call { star: true, .. } => &format!("{name}(*)"),
            Call { distinct: true, .. } => "DISTINCT",
            Call { within_group: [_, ..], .. } => "WITHIN GROUP",
            Call { order: [_, ..], .. } => "ORDER BY",
            Call { filter: Some(_), .. } => "FILTER",
            _ => return self.refuse_null_treatment(name),
        };
        Err(error!(WrongObjectType, "{clause} specified, but {name} is not an aggregate function"))
    }

    pub(super) fn refuse_null_treatment(&self, name: &str) -> Result<()> {
        match self.nulls {
            None => Ok(()),
            Some(nulls) => Err(Error::unsupported(format!("{nulls} for this call of {name}"))
                .with_hint(
                    "It applies to lag, lead, first_value, last_value and nth_value, with OVER.",
                )),
        }
    }
}

/// The value of a literal of digits alone.
pub(super) fn whole_number(written: &ast::Expr) -> Option<u64> {
    match written {
        ast::Expr::Value(value) => value.to_string().parse().ok(),
        _ => None,
    }
}

impl<'a> Binder<'a> {
    /// The arguments of a call, in the order of the function's parameters.
    pub(super) fn arguments(
        &mut self,
        function: &str,
        call: &Call<'a>,
        site: &Site,
    ) -> Result<Vec<Operand<'a>>> {
        let (mut operands, mut named) = (Vec::new(), Vec::new());
        for argument in &call.arguments {
            operands.push(match *argument {
                Argument::Named(name, written) => {
                    named.push((Name::from(name), self.operand(written, site)?));
                    continue;
                }
                Argument::Plain(written) if !named.is_empty() => {
                    let message = "positional argument cannot follow named argument";
                    return Err(error!(SyntaxError, "{message}").at(self.locate.start(written)));
                }
                Argument::Plain(written) => self.operand(written, site)?,
                Argument::Row(table) => {
                    let value = Value::Typed(self.whole_row(&name::path(table)?, site)?);
                    Operand { value, written: &NOWHERE }
                }
            });
        }
        if named.is_empty() {
            return Ok(operands);
        }
        let names: Vec<&str> = named.iter().map(|(name, _)| &*name.text).collect();
        if let Some(order) = self.parameter_order(&call.path, operands.len(), &names)? {
            operands.extend(order.into_iter().map(|index| named[index].1.clone()));
            return Ok(operands);
        }
        let mismatch = |detail: String| {
            error!(
                UndefinedFunction,
                "function {function} with these named arguments does not exist"
            )
            .with_detail(detail)
            .with_hint("Give the arguments by position.")
        };
        for (parameter, default) in parameters(function).iter().skip(operands.len()) {
            operands.push(match (named.iter().position(|(n, _)| n.text == *parameter), default) {
                (Some(index), _) => named.remove(index).1,
                (None, Some(text)) => Operand { value: Value::String(text), written: &NOWHERE },
                (None, None) => return Err(mismatch(format!("\"{parameter}\" is missing."))),
            });
        }
        match named.first() {
            None => Ok(operands),
            Some((name, _)) => {
                Err(mismatch(format!("No parameter is left for \"{}\".", name.text)))
            }
        }
    }

    /// A call whose last argument is a VARIADIC array, as the function that takes an array.
    pub(super) fn variadic(&mut self, name: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        if self.types_of(&operands).pop().flatten().is_some_and(|t| t.element().is_none()) {
            return Err(error!(DatatypeMismatch, "VARIADIC argument must be an array"));
        }
        match (name, operands.len()) {
            ("concat", 1) => {
                operands.push(operands[0].replaced(text("")));
                self.call_function("array_to_string", operands)
            }
            ("concat_ws", 2) => {
                operands.reverse();
                self.call_function("array_to_string", operands)
            }
            ("json_extract_path" | "jsonb_extract_path", 2) => self.call_operator("#>", operands),
            ("json_extract_path_text" | "jsonb_extract_path_text", 2) => {
                self.call_operator("#>>", operands)
            }
            ("json_build_array", 1) => self.call_function("to_json", operands),
            ("jsonb_build_array", 1) => self.call_function("to_jsonb", operands),
            _ => Err(Error::unsupported(format!("VARIADIC in this call of {name}"))
                .with_hint("List the arguments one by one.")),
        }
    }
}
