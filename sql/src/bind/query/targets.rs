//! The select list, and the names and numbers by which other clauses refer to its items.

use freshet_expr::{Coercion, Expr};
use freshet_plan::{Plan, SortKey};
use freshet_types::{DataType, Error, Field, Result, error};
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

use super::{Draft, Origin, Wanted, check_width};
use crate::bind::expression::{Site, signed_number, unnested};
use crate::bind::lower::Named;
use crate::bind::{Binder, label, name, refuse};
use crate::parse::position;
use crate::parse::syntax::Name;

/// The select list, followed by the sort keys that are not in it.
#[derive(Default)]
pub(super) struct Targets<'a> {
    /// One for each item of the select list.
    pub names: Vec<String>,
    pub values: Vec<Target<'a>>,
}

pub(super) struct Target<'a> {
    /// NULL while the type is open.
    pub expr: Expr,
    pub origin: Origin<'a>,
}

impl<'a> Target<'a> {
    pub fn new(expr: Expr, position: Option<usize>) -> Target<'a> {
        Target { expr, origin: Origin { position, untyped: None } }
    }
}

impl<'a> Targets<'a> {
    fn push(&mut self, name: String, value: Target<'a>) -> Result<()> {
        self.names.push(name);
        self.values.push(value);
        check_width(self.values.len())
    }

    pub fn extend(&mut self, columns: Named, position: Option<usize>) -> Result<()> {
        columns
            .into_iter()
            .try_for_each(|(name, expr)| self.push(name, Target::new(expr, position)))
    }

    fn fields(&self) -> Vec<Field> {
        let listed = self.names.iter().zip(&self.values);
        listed.map(|(name, value)| Field::new(name, value.expr.data_type().clone())).collect()
    }

    fn called(&self, name: &Name, clause: &str) -> Result<Option<usize>> {
        let mut found = (0..self.names.len()).filter(|&index| self.names[index] == name.text);
        let Some(first) = found.next() else { return Ok(None) };
        if found.any(|other| self.values[other].expr != self.values[first].expr) {
            let error = error!(AmbiguousColumn, "{clause} \"{}\" is ambiguous", name.text);
            return Err(error.at(name.position));
        }
        Ok(Some(first))
    }
}

impl<'a> Binder<'a> {
    /// The columns of a list like that of SELECT, to be given to `project`.
    pub fn select_list(
        &mut self,
        items: &'a [SelectItem],
        site: &Site,
    ) -> Result<(Vec<Expr>, Vec<Field>)> {
        let targets = self.targets(items, site, Wanted::Types(&[]))?;
        let fields = targets.fields();
        Ok((targets.values.into_iter().map(|target| target.expr).collect(), fields))
    }

    pub(super) fn targets(
        &mut self,
        items: &'a [SelectItem],
        site: &Site,
        wanted: Wanted,
    ) -> Result<Targets<'a>> {
        let mut targets = Targets::default();
        for item in items {
            let (written, alias) = match item {
                SelectItem::UnnamedExpr(written) => (written, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(Name::from(alias).text)),
                SelectItem::Wildcard(options) => {
                    self.wildcard(&[], options, site, &mut targets)?;
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    self.wildcard(&name::path(table)?, options, site, &mut targets)?;
                    continue;
                }
                SelectItem::QualifiedWildcard(..) | SelectItem::ExprWithAliases { .. } => {
                    return Err(Error::unsupported("this form of item in a select list"));
                }
            };
            let position = self.locate.start(written);
            let expanded = self.expand(unnested(written), site);
            if let Some(columns) = expanded.map_err(|e| e.at(position))? {
                targets.extend(columns, position)?;
                continue;
            }
            let operand = self.operand(written, site)?;
            let is_untyped = self.type_of(&operand).is_none();
            let (expr, untyped) = match wanted {
                Wanted::Open if is_untyped && !operand.is_row() => {
                    (Expr::null(DataType::Text), Some(operand))
                }
                Wanted::Types(types) if is_untyped && types.len() > targets.values.len() => (
                    self.coerce(operand, &types[targets.values.len()], Coercion::Assignment)?,
                    None,
                ),
                _ => (self.settle(operand)?, None),
            };
            let name = alias.unwrap_or_else(|| label::of(written, self.deferred.last_label(&expr)));
            targets.push(name, Target { expr, origin: Origin { position, untyped } })?;
        }
        Ok(targets)
    }

    fn wildcard(
        &mut self,
        qualifier: &[Name],
        options: &ast::WildcardAdditionalOptions,
        site: &Site,
        targets: &mut Targets<'a>,
    ) -> Result<()> {
        let ast::WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse(&[
            (opt_ilike.is_some(), "* ILIKE"),
            (opt_exclude.is_some(), "* EXCLUDE"),
            (opt_replace.is_some(), "* REPLACE"),
            (opt_rename.is_some(), "* RENAME"),
            (opt_alias.is_some(), "an alias for *"),
        ])?;
        let start = name::start(qualifier).unwrap_or(position(wildcard_token.0.span));
        let mut columns = self.star(qualifier, start, site)?;
        let omitted = opt_except
            .iter()
            .flat_map(|e| [&e.first_element].into_iter().chain(&e.additional_elements));
        for Name { text, position } in omitted.map(Name::from) {
            if columns.extract_if(.., |(name, _)| *name == text).count() == 0 {
                return Err(
                    error!(UndefinedColumn, "column \"{text}\" does not exist").at(position)
                );
            }
        }
        targets.extend(columns, Some(start))
    }

    /// The item of the select list that a bare name or a number stands for. Being used, it can no
    /// longer wait for a type.
    pub(super) fn target_named(
        &mut self,
        written: &ast::Expr,
        targets: &mut Targets<'a>,
        clause: &str,
    ) -> Result<Option<usize>> {
        let found = match unnested(written) {
            ast::Expr::Identifier(name) => targets.called(&name.into(), clause)?,
            other => ordinal(other, targets.names.len(), clause)
                .map_err(|error| error.at(self.locate.start(written)))?,
        };
        if let Some(target) = found.map(|index| &mut targets.values[index])
            && let Some(operand) = target.origin.untyped.take()
        {
            target.expr = self.settle(operand)?;
        }
        Ok(found)
    }

    /// Computes the targets from each row.
    pub(super) fn compute(
        &mut self,
        plan: Plan,
        targets: Targets<'a>,
        order: Vec<SortKey>,
    ) -> Result<Draft<'a>> {
        let fields = targets.fields();
        let (outputs, origins) = targets.values.into_iter().map(|t| (t.expr, t.origin)).unzip();
        Ok(Draft {
            plan: self.project(plan, outputs)?,
            fields,
            order,
            is_sorted: false,
            has_chosen: false,
            origins,
        })
    }
}

/// The index of the item that a constant stands for, in a list of `length`.
fn ordinal(written: &ast::Expr, length: usize, clause: &str) -> Result<Option<usize>> {
    let number = match written {
        ast::Expr::Value(value) if matches!(value.value, ast::Value::Placeholder(_)) => None,
        ast::Expr::Value(value) => Some(value.to_string()),
        other => signed_number(other),
    };
    let Some(number) = number else { return Ok(None) };
    match number.parse::<i32>().map(usize::try_from) {
        Ok(Ok(number)) if (1..=length).contains(&number) => Ok(Some(number - 1)),
        Ok(_) => {
            Err(error!(InvalidColumnReference, "{clause} position {number} is not in select list"))
        }
        Err(_) => Err(error!(SyntaxError, "non-integer constant in {clause}")),
    }
}
