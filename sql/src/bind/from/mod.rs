//! The FROM clause: relations, subqueries, aliases and joins.

mod function;
mod join;
mod pair;
mod time_join;
mod time_window;

use std::sync::Arc;

use freshet_plan::{JoinKind, Plan};
use freshet_types::{Error, Result, error};
use sqlparser::ast::{self, JoinConstraint, TableFactor};

use self::function::Function;
use self::time_join::Method;
use self::time_window::Windowing;
use super::scope::Scope;
use super::{Binder, name, refuse};
use crate::parse::syntax::{Name, Path};

/// Rows, and the names by which expressions reach their columns.
pub(super) struct Input {
    pub plan: Plan,
    pub scope: Scope,
}

impl Input {
    /// Renames the relation, and as many of its columns as the alias lists.
    pub fn aliased(mut self, alias: Option<&ast::TableAlias>) -> Result<Input> {
        let Some(alias) = alias else { return Ok(self) };
        let (name, columns) = alias_names(alias)?;
        let available = self.scope.visible().count();
        if columns.len() > available {
            return Err(too_many_aliases("table", &name.text, available, columns.len()));
        }
        let visible = self.scope.columns.iter_mut().filter(|column| !column.hidden);
        visible.zip(columns).for_each(|(column, name)| column.name = name);
        let object = match &self.scope.tables[..] {
            [only] if only.range == (0..self.scope.width) => only.object.clone(),
            _ => None,
        };
        Ok(Input { plan: self.plan, scope: self.scope.named(name.text, object) })
    }
}

pub(super) fn alias_names(alias: &ast::TableAlias) -> Result<(Name, Vec<String>)> {
    let ast::TableAlias { explicit: _, name, columns, at } = alias;
    refuse(&[(at.is_some(), "AT after an alias")])?;
    let columns = columns.iter().map(|ast::TableAliasColumnDef { name, data_type }| {
        refuse(&[(data_type.is_some(), "a type in an alias")]).map(|()| Name::from(name).text)
    });
    Ok((name.into(), columns.collect::<Result<_>>()?))
}

pub(super) fn too_many_aliases(kind: &str, name: &str, available: usize, given: usize) -> Error {
    error!(
        InvalidColumnReference,
        "{kind} \"{name}\" has {available} columns available but {given} columns specified"
    )
}

/// The name and alias of a plain relation; `None` for any other item of FROM.
pub(super) fn named_relation(
    factor: &TableFactor,
) -> Result<Option<(Path, Option<&ast::TableAlias>)>> {
    match (versioned_relation(factor)?, factor) {
        (Some((path, _)), TableFactor::Table { version: Some(_), .. }) => {
            Err(time_join::misplaced().at(name::start(&path)))
        }
        (relation, _) => Ok(relation),
    }
}

/// As [`named_relation`], but leaves any FOR SYSTEM_TIME to the caller.
fn versioned_relation(factor: &TableFactor) -> Result<Option<(Path, Option<&ast::TableAlias>)>> {
    let TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version: _,
        with_ordinality,
        partitions,
        json_path,
        sample,
        index_directives,
        // No table has descendants, so ONLY and `*` both mean the table itself.
        inheritance: _,
    } = factor
    else {
        return Ok(None);
    };
    let path = name::path(name)?;
    refuse(&[
        (args.is_some(), &format!("function {} here", name::dotted(&path))),
        (!with_hints.is_empty() || !index_directives.is_empty(), "a table hint"),
        (*with_ordinality, "WITH ORDINALITY"),
        (!partitions.is_empty(), "PARTITION"),
        (json_path.is_some(), "a JSON path in FROM"),
        (sample.is_some(), "TABLESAMPLE"),
    ])
    .map_err(|error| error.at(name::start(&path)))?;
    Ok(Some((path, alias.as_ref())))
}

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, items: &'a [ast::TableWithJoins]) -> Result<Input> {
        let Some((first, rest)) = items.split_first() else {
            return Ok(Input { plan: Plan::unit(), scope: Scope::default() });
        };
        let first = self.joined(first, self.outer.depth())?;
        self.from_beside(first, rest)
    }

    /// Pairs each row of `left` with each row of the items that follow it in a FROM clause.
    #[allow(clippy::wrong_self_convention, reason = "FROM is the clause")]
    pub(super) fn from_beside(
        &mut self,
        mut left: Input,
        items: &'a [ast::TableWithJoins],
    ) -> Result<Input> {
        let base = self.outer.depth();
        for item in items {
            let right = self.beside(&mut left.scope, base, |binder| binder.joined(item, base))?;
            left = self.join(left, JoinKind::Inner, right, &JoinConstraint::None, Method::Plain)?;
        }
        Ok(left)
    }

    /// One item of the FROM clause that began at depth `base`.
    fn joined(&mut self, item: &'a ast::TableWithJoins, base: usize) -> Result<Input> {
        let ast::TableWithJoins { relation, joins } = item;
        let mut left = self.factor(relation, base)?;
        for join in joins {
            let (kind, constraint) = join::join_kind(&join.join_operator)?;
            let (right, method) =
                self.beside(&mut left.scope, base, |binder| binder.right_side(join, kind, base))?;
            left = self.join(left, kind, right, constraint, method)?;
        }
        Ok(left)
    }

    fn factor(&mut self, factor: &'a TableFactor, base: usize) -> Result<Input> {
        let function = match factor {
            TableFactor::Table {
                name,
                args: Some(call),
                with_ordinality,
                alias,
                sample: None,
                version: None,
                with_hints,
                ..
            } if call.settings.is_none() && with_hints.is_empty() => Function {
                name,
                arguments: &call.args,
                with_ordinality: *with_ordinality,
                alias: alias.as_ref(),
            },
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => Function {
                name,
                arguments: args,
                with_ordinality: *with_ordinality,
                alias: alias.as_ref(),
            },
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse(&[(sample.is_some(), "TABLESAMPLE")])?;
                let rows = match lateral {
                    true => self.lateral(base, |binder| binder.query(subquery, &[]))?,
                    false => self.query(subquery, &[])?,
                };
                return rows.into_input().aliased(alias.as_ref());
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let joined = self.nested(|binder| binder.joined(table_with_joins, base))?;
                return joined.aliased(alias.as_ref());
            }
            _ => {
                let (path, alias) = named_relation(factor)?.ok_or_else(|| unsupported(factor))?;
                return self.relation(&path)?.aliased(alias);
            }
        };
        if let Some(windowing) = Windowing::of(&function) {
            return self.time_window(windowing, &function);
        }
        self.lateral(base, |binder| binder.table_function(&function))
    }

    /// The WITH query or the object of this name.
    pub(super) fn relation(&mut self, path: &[Name]) -> Result<Input> {
        if let [name] = path
            && let Some(rows) = self.read_with_query(name)?
        {
            let Input { plan, scope } = rows.into_input();
            let scope = Scope { is_recursion: self.is_recursion(name), ..scope };
            return Ok(Input { plan, scope: scope.named(name.text.clone(), None) });
        }
        self.count_relations(1)?;
        let (plan, scope) = self.read_relation(&Arc::clone(self.readable(path)?))?;
        Ok(Input { plan, scope })
    }
}

fn unsupported(factor: &TableFactor) -> Error {
    let (feature, hint) = match factor {
        TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => {
            ("JSON_TABLE", "Use jsonb_to_recordset or jsonb_path_query.")
        }
        TableFactor::Pivot { .. } => ("PIVOT", "Use aggregates with FILTER."),
        TableFactor::Unpivot { .. } | TableFactor::UnpivotExpr { .. } => {
            ("UNPIVOT", "Use LATERAL (VALUES ...).")
        }
        TableFactor::XmlTable { .. } => return Error::unsupported("XMLTABLE"),
        _ => return Error::unsupported("this kind of item in FROM"),
    };
    Error::unsupported(feature).with_hint(hint)
}
