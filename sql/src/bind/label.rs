//! The name that PostgreSQL gives an output column that has no alias.

use sqlparser::ast::{self, AccessExpr, BinaryOperator, Expr};

use super::data_type;
use super::expression::is_at_local;
use crate::parse::syntax::Name;

/// `subquery` is the name of the column of the last subquery in the expression.
pub(super) fn of(mut expr: &Expr, subquery: Option<&str>) -> String {
    // The outermost cast or CASE names the column only if nothing inside it has a name.
    let mut fallback = None;
    let own = loop {
        let (inner, weak) = match expr {
            Expr::Identifier(name) => return Name::from(name).text,
            Expr::CompoundIdentifier(names) if !names.is_empty() => {
                return Name::from(&names[names.len() - 1]).text;
            }
            Expr::Function(ast::Function { name, .. }) | Expr::QualifiedWildcard(name, _) => {
                match name.0.last().and_then(|part| part.as_ident()) {
                    Some(name) => return Name::from(name).text,
                    None => break None,
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let field = access_chain.iter().rev().find_map(|access| match access {
                    AccessExpr::Dot(field) => Some(field),
                    AccessExpr::Subscript(_) => None,
                });
                (Some(field.unwrap_or(root)), None)
            }
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => (Some(&**inner), None),
            Expr::Cast { data_type, .. } if is_at_local(data_type) => break Some("timezone"),
            Expr::Cast { expr, data_type, .. } => (Some(&**expr), type_name(data_type)),
            Expr::Case { else_result, .. } => (else_result.as_deref(), Some("case")),
            Expr::TypedString(typed) => (None, type_name(&typed.data_type)),
            Expr::Interval(_) => (None, Some("interval")),
            Expr::Subquery(_) => break subquery,
            Expr::Exists { negated: false, .. } => break Some("exists"),
            Expr::Array(_) => break Some("array"),
            Expr::Tuple(_) => break Some("row"),
            Expr::AtTimeZone { .. } => break Some("timezone"),
            Expr::IsNormalized { negated: false, .. } => break Some("is_normalized"),
            Expr::BinaryOp { op: BinaryOperator::Overlaps, .. } => break Some("overlaps"),
            _ => break None,
        };
        fallback = fallback.or(weak);
        let Some(inner) = inner else { break None };
        expr = inner;
    };
    own.or(fallback).unwrap_or("?column?").to_owned()
}

fn type_name(written: &ast::DataType) -> Option<&'static str> {
    match written {
        ast::DataType::Interval { .. } => Some("interval"),
        _ => data_type::resolve(written).ok().map(|(found, _)| found.innermost().short_name()),
    }
}
