//! Function calls: telling the kinds apart, and binding those of scalar and set-returning functions.

mod aggregate;
mod arguments;
mod environment;
mod frame;
mod window;

use freshet_expr::{AggregateFunction, Coercion, Expr, SetFunction, can_cast};
use freshet_types::{Arena, DataType, Datum, Reg, Result, error};
use sqlparser::ast::{self, FunctionArguments};

pub(super) use self::arguments::Call;
pub(super) use self::environment::check_storable;
pub(super) use self::window::NamedWindow;
use super::coerce::{Operand, Value};
use super::deferred::Deferred;
use super::expression::{Site, is_keyword, only_if};
use super::{Binder, data_type, name};
use crate::parse::syntax::Name;

/// The type of a literal that nothing has given one.
const UNKNOWN_OID: u32 = 705;

fn regtype(oid: u32, name: &str) -> Expr {
    reg_constant(Reg::Type, oid, name)
}

fn reg_constant(reg: Reg, oid: u32, name: &str) -> Expr {
    Expr::constant(Datum::reg(oid, name, &Arena::new()), DataType::Reg(reg))
}

/// The name by which the tables of built-in functions would know a function.
pub(super) fn built_in_name(path: &[Name]) -> Result<String> {
    Ok(match name::split(path)? {
        (None | Some("pg_catalog"), name) => name.to_owned(),
        // No function has such a name, so resolving it gives the usual error.
        (Some(schema), name) => format!("{schema}.{name}"),
    })
}

impl<'a> Binder<'a> {
    pub(super) fn function(&mut self, function: &'a ast::Function, site: &Site) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &function.args {
            return self.array_subquery(query, site);
        }
        let call = Call::of(function)?;
        let name = built_in_name(&call.path)?;
        if let Some(over) = &function.over {
            return self.window_function(&name, &call, over, site);
        }
        if AggregateFunction::is_aggregate(&name) {
            let expr = self.aggregate(&name, &call, site)?;
            self.deferred.last_aggregate = name::start(&call.path);
            return Ok(expr);
        }
        if window::is_window_function(&name) {
            return Err(window::needs_over(&name));
        }
        if matches!(&function.name.0[..], [only] if only.as_ident().is_some_and(|n| is_keyword(n, "grouping")))
        {
            return self.grouping(&call, site);
        }
        self.plain_call(&call, None, site, site)
    }

    /// A call that is neither an aggregate nor a window function, with perhaps a further argument
    /// before those that are written. The arguments stand at `inner`.
    pub(super) fn plain_call(
        &mut self,
        call: &Call<'a>,
        first: Option<Expr>,
        site: &Site,
        inner: &Site,
    ) -> Result<Expr> {
        let name = &built_in_name(&call.path)?;
        let mut operands = self.arguments(name, call, inner)?;
        if let (Some(first), Some(next)) = (first, operands.first()) {
            operands.insert(0, next.replaced(first));
        }
        let expr = if call.is_variadic {
            self.variadic(name, operands)?
        } else if !name.starts_with("information_schema._pg_")
            && let Some(expr) = self.user_function(&call.path, &operands, site)?
        {
            self.keeping(&operands, expr)
        } else if SetFunction::exists(name) || name == "aclexplode" {
            let expr = self.set_function(name, operands)?;
            self.deferred.last_set = name::start(&call.path);
            site.check_set().map(|()| expr)?
        } else {
            self.scalar_function(name, operands)?
        };
        call.refuse_aggregate_syntax(name)?;
        // A retraction evaluates the call again, and must get the value it retracts.
        if !expr.is_immutable() {
            self.refuse_if_streaming(&format!("the volatile function {name}")).map_err(
                |error| error.with_hint("Store the value in a table, as a column's DEFAULT."),
            )?;
        }
        Ok(expr)
    }

    fn set_function(&mut self, name: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        if let ("aclexplode", [items]) = (name, &operands[..]) {
            let wanted = DataType::array(DataType::AclItem);
            let grants = self.coerce(items.clone(), &wanted, Coercion::Implicit)?.grants();
            self.check_environment(&grants)?;
            return self.set_function("unnest", vec![items.replaced(grants)]);
        }
        self.settle_rows(&mut operands)?;
        let function = SetFunction::resolve(name, &self.types_of(&operands), self.zone())?;
        let arguments = self.coerce_all(operands, function.argument_types())?;
        self.defer_set(function, arguments)
    }

    fn defer_set(&mut self, function: SetFunction, arguments: Vec<Expr>) -> Result<Expr> {
        let result = match function.fields() {
            [only] => only.data_type.clone(),
            fields => DataType::structure(fields.to_vec()),
        };
        self.deferred.defer(Deferred::Set(function), arguments, result)
    }

    /// The placeholder for `generate_series(first, last)`.
    pub(super) fn series(&mut self, first: Expr, last: Expr) -> Result<Expr> {
        let types = [&first, &last].map(|bound| Some(bound.data_type().clone()));
        let function = SetFunction::resolve("generate_series", &types, self.zone())?;
        self.defer_set(function, vec![first, last])
    }

    fn scalar_function(&mut self, name: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        match (name, operands.as_slice()) {
            ("coalesce", [_, ..]) => {
                let operands = self.unify("COALESCE", operands)?.1;
                return self.conditional("COALESCE", Expr::Coalesce(operands));
            }
            ("pg_typeof", [_]) => return self.type_name(operands.remove(0)),
            ("age", [only]) => {
                let local = self.type_of(only) == Some(DataType::Timestamp);
                let data_type = if local { DataType::Timestamp } else { DataType::Timestamptz };
                if let Some(today) = self.session_value("current_date")? {
                    let midnight = today.cast(&data_type, Coercion::Implicit, self.zone())?;
                    operands.insert(0, only.replaced(midnight));
                }
            }
            (_, []) => {
                if let Some(value) = self.session_value(name)? {
                    return Ok(value);
                }
            }
            ("current_timestamp" | "localtimestamp" | "localtime" | "current_time", [digits]) => {
                let digits = arguments::whole_number(digits.written).ok_or_else(|| {
                    error!(SyntaxError, "the precision of {name} must be an integer constant")
                })?;
                if let Some(now) = self.session_value(name)? {
                    let precision = data_type::precision(Some(digits)).into_iter();
                    return Ok(precision.fold(now, |now, to| now.fit(&to, Coercion::Explicit)));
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

    fn type_name(&mut self, operand: Operand) -> Result<Expr> {
        if self.type_of(&operand).is_none() && !operand.is_row() {
            return Ok(regtype(UNKNOWN_OID, "unknown"));
        }
        let value = self.settle(operand.clone())?;
        let name = regtype(value.data_type().oid(), &value.data_type().to_string());
        Ok(self.keeping(&[operand.replaced(value)], name))
    }

    /// `result`, which need not read its arguments. An aggregate or a set among them still decides
    /// what rows there are, so it is kept in a condition that is always true.
    fn keeping(&self, operands: &[Operand], result: Expr) -> Expr {
        let shapes_rows = |item: &Deferred| item.is_aggregate() || item.is_set();
        let is_lost = |argument: &Expr| {
            self.deferred.holds(argument, shapes_rows) && !result.any(&|node| node == argument)
        };
        let arguments = operands.iter().filter_map(|operand| match &operand.value {
            Value::Typed(expr) if is_lost(expr) => Some(expr),
            _ => None,
        });
        let lost: Vec<Expr> = arguments.map(|argument| argument.clone().is_null_datum()).collect();
        match lost.is_empty() {
            true => result,
            false => only_if(Expr::or([Expr::boolean(true)].into_iter().chain(lost)), result),
        }
    }
}
