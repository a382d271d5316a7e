//! The name that PostgreSQL gives an output column that has no alias.

use sqlparser::ast::Expr;

use super::data_type;
use super::function::trim_function;
use crate::parse::syntax::Name;

pub(super) fn of(mut expr: &Expr) -> String {
    // The outermost cast or CASE names the column only if nothing inside it has a name.
    let mut fallback = None;
    let type_name = |written| data_type::resolve(written).ok().map(|found| found.0.short_name());
    let own = loop {
        let (inner, weak) = match expr {
            Expr::Identifier(name) => return Name::from(name).text,
            Expr::CompoundIdentifier(names) if !names.is_empty() => {
                return Name::from(&names[names.len() - 1]).text;
            }
            Expr::Function(function) => match function.name.0.last().and_then(|p| p.as_ident()) {
                Some(name) => return Name::from(name).text,
                None => break None,
            },
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => (Some(inner), None),
            Expr::Cast { expr, data_type, .. } => (Some(expr), type_name(data_type)),
            Expr::Case { else_result, .. } => (else_result.as_ref(), Some("case")),
            Expr::TypedString(typed) => (None, type_name(&typed.data_type)),
            Expr::Interval(_) => (None, Some("interval")),
            Expr::Extract { .. } => break Some("extract"),
            Expr::Ceil { .. } => break Some("ceil"),
            Expr::Floor { .. } => break Some("floor"),
            Expr::Position { .. } => break Some("position"),
            Expr::Substring { shorthand: true, .. } => break Some("substr"),
            Expr::Substring { .. } => break Some("substring"),
            Expr::Trim { trim_where, .. } => break Some(trim_function(trim_where.as_ref())),
            Expr::AtTimeZone { .. } => break Some("timezone"),
            _ => break None,
        };
        fallback = fallback.or(weak);
        let Some(inner) = inner else { break None };
        expr = inner;
    };
    own.or(fallback).unwrap_or("?column?").to_owned()
}
