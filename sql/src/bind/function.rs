//! Function calls, in plain syntax and in the standard's special forms.

use freshet_catalog::{DATABASE, DEFAULT_SCHEMA};
use freshet_expr::{AggregateFunction, Coercion, Expr, can_cast};
use freshet_types::{DataType, Datum, Error, Result, error};
use sqlparser::ast::{self, CeilFloorKind, DateTimeField, FunctionArg, FunctionArgExpr};
use sqlparser::ast::{FunctionArgumentClause, FunctionArguments, TrimWhereField};

use super::coerce::Operand;
use super::expression::{Site, unsupported};
use super::{Binder, data_type, name, refuse};

/// What stands after a function's name.
#[derive(Default)]
pub(super) struct Call<'a> {
    pub arguments: Vec<&'a ast::Expr>,
    /// Whether `*` stands in place of the arguments.
    pub star: bool,
    pub distinct: bool,
    pub order: &'a [ast::OrderByExpr],
    pub filter: Option<&'a ast::Expr>,
}

impl<'a> Call<'a> {
    fn of(function: &'a ast::Function) -> Result<Call<'a>> {
        let ast::Function {
            name: _,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        refuse(&[
            (over.is_some(), "a window function"),
            (!within_group.is_empty(), "WITHIN GROUP"),
            (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
            (*uses_odbc_syntax, "ODBC syntax"),
            (!matches!(parameters, FunctionArguments::None), "a second argument list"),
        ])?;
        let mut call = Call { filter: filter.as_deref(), ..Call::default() };
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
            FunctionArguments::None => return Ok(call),
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) => {
                return Err(Error::unsupported("a subquery in an expression"));
            }
        };
        call.distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        call.order = match clauses.as_slice() {
            [] => &[],
            [FunctionArgumentClause::OrderBy(order)] => order,
            _ => return Err(Error::unsupported("a clause other than ORDER BY among arguments")),
        };
        for argument in args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => call.arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if args.len() == 1 => {
                    call.star = true
                }
                FunctionArg::Unnamed(_) => {
                    return Err(Error::unsupported("a whole row as a value"));
                }
                _ => return Err(Error::unsupported("a named argument")),
            }
        }
        Ok(call)
    }

    fn refuse_aggregate_syntax(&self, name: &str) -> Result<()> {
        let clause = match self {
            Call { star: true, .. } => &format!("{name}(*)"),
            Call { distinct: true, .. } => "DISTINCT",
            Call { order: [_, ..], .. } => "ORDER BY",
            Call { filter: Some(_), .. } => "FILTER",
            _ => return Ok(()),
        };
        Err(error!(WrongObjectType, "{clause} specified, but {name} is not an aggregate function"))
    }
}

pub(super) fn trim_function(side: Option<&TrimWhereField>) -> &'static str {
    match side {
        None | Some(TrimWhereField::Both) => "btrim",
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
    }
}

impl<'a> Binder<'a> {
    pub(super) fn function(
        &mut self,
        function: &'a ast::Function,
        site: &mut Site,
    ) -> Result<Expr> {
        let call = Call::of(function)?;
        let path = name::path(&function.name)?;
        let name = match name::split(&path)? {
            (None | Some("pg_catalog"), name) => name.to_owned(),
            // No function has such a name, so resolving it gives the usual error.
            (Some(schema), name) => {
                name::check_schema(schema).map(|()| format!("{schema}.{name}"))?
            }
        };
        if AggregateFunction::is_aggregate(&name) {
            return self.aggregate(&name, &call, site);
        }
        let operands = self.operands(call.arguments.iter().copied(), site)?;
        let expr = self.scalar_function(&name, operands)?;
        call.refuse_aggregate_syntax(&name)?;
        // A retraction evaluates the call again, and must get the value it retracts.
        if !expr.is_immutable() {
            self.refuse_if_streaming(&format!("the volatile function {name}"))?;
        }
        Ok(expr)
    }

    fn scalar_function(&mut self, name: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        match (name, operands.as_slice()) {
            ("coalesce", [_, ..]) => {
                return Ok(Expr::Coalesce(self.unify("COALESCE", operands)?.1));
            }
            ("row", _) => return Err(Error::unsupported("a row constructor")),
            (_, []) => {
                if let Some(value) = self.session_value(name)? {
                    return Ok(value);
                }
            }
            // A type's name casts, as in `date(created_at)`.
            (_, [only]) => {
                if let Some(target) = data_type::by_short_name(name)
                    && self.type_of(only).is_none_or(|source| {
                        source == target || can_cast(&source, &target, Coercion::Explicit)
                    })
                {
                    return self.cast(operands.remove(0), (target, None));
                }
            }
            _ => {}
        }
        self.call_function(name, operands)
    }

    /// The value of a function of the session or the clock, which is fixed for the statement.
    pub(super) fn session_value(&mut self, name: &str) -> Result<Option<Expr>> {
        let text = |value| Ok(Some(Expr::constant(Datum::text(value), DataType::Text)));
        let data_type = match name {
            "user" | "current_user" | "current_role" | "session_user" => {
                return text(self.context.user);
            }
            "current_database" | "current_catalog" => return text(DATABASE),
            "current_schema" => return text(DEFAULT_SCHEMA),
            "version" => return text(self.context.version),
            "current_time" => return Err(Error::unsupported(name).with_hint("Use localtime.")),
            "now" | "current_timestamp" | "statement_timestamp" | "transaction_timestamp" => {
                DataType::Timestamptz
            }
            "current_date" => DataType::Date,
            "localtime" => DataType::Time,
            "localtimestamp" => DataType::Timestamp,
            _ => return Ok(None),
        };
        self.refuse_if_streaming(&format!("the current time ({name})"))?;
        self.reads_clock = true;
        let now = Expr::constant(Datum::Timestamptz(self.context.now), DataType::Timestamptz);
        now.cast(&data_type, Coercion::Explicit, self.zone()).map(Some)
    }

    /// A call that has keywords among its arguments. Any other expression is refused.
    pub(super) fn special_form(&mut self, written: &'a ast::Expr, site: &mut Site) -> Result<Expr> {
        use ast::Expr as Ast;
        let mut supplied = None;
        let (name, arguments): (&str, Vec<&Ast>) = match written {
            Ast::Extract { field, syntax: _, expr } => {
                let field = match field {
                    DateTimeField::Custom(name) => name.value.to_lowercase(),
                    known => known.to_string().to_lowercase(),
                };
                supplied = Some((0, Expr::constant(Datum::text(&field), DataType::Text)));
                ("extract", vec![expr])
            }
            Ast::Substring { expr, substring_from, substring_for, special: _, shorthand } => {
                if substring_from.is_none() && substring_for.is_some() {
                    supplied = Some((1, Expr::constant(Datum::Int(1), DataType::Int4)));
                }
                let arguments = [expr].into_iter().chain(substring_from).chain(substring_for);
                (if *shorthand { "substr" } else { "substring" }, arguments.map(|a| &**a).collect())
            }
            Ast::Trim { trim_where, trim_what, expr, trim_characters } => {
                let rest = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (trim_function(trim_where.as_ref()), [&**expr].into_iter().chain(rest).collect())
            }
            Ast::Position { expr, r#in } => ("position", vec![r#in, expr]),
            Ast::AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
            Ast::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                ("ceil", vec![expr])
            }
            Ast::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                ("floor", vec![expr])
            }
            _ => return Err(unsupported(written)),
        };
        let mut operands = self.operands(arguments, site)?;
        if let Some((index, expr)) = supplied {
            operands.insert(index, operands[0].replaced(expr));
        }
        self.call_function(name, operands)
    }
}
