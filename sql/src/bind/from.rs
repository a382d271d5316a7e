//! The FROM clause: relations, subqueries, aliases and joins.

use std::sync::Arc;

use freshet_catalog::{Body, Object};
use freshet_expr::{Coercion, Expr, common_type};
use freshet_plan::{JoinKind, Plan};
use freshet_types::{Error, Result, error};
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::expression::Site;
use super::scope::{Column, Scope};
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
        let available = self.scope.columns.iter().filter(|column| !column.hidden).count();
        if columns.len() > available {
            return Err(too_many_aliases("table", &name.text, available, columns.len()));
        }
        let visible = self.scope.columns.iter_mut().filter(|column| !column.hidden);
        visible.zip(columns).for_each(|(column, name)| column.name = name);
        let object = match (&self.plan, self.scope.tables.pop()) {
            (Plan::Scan(_), Some(table)) => table.object,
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
    let TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version,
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
        (args.is_some(), &format!("function {} in FROM", name::dotted(&path))),
        (!with_hints.is_empty() || !index_directives.is_empty(), "a table hint"),
        (version.is_some(), "FOR SYSTEM_TIME"),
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
        rest.iter().try_fold(self.joined(first)?, |left, item| {
            let right = self.joined(item)?;
            self.join(left, JoinKind::Inner, right, &JoinConstraint::None)
        })
    }

    fn joined(&mut self, item: &'a ast::TableWithJoins) -> Result<Input> {
        let ast::TableWithJoins { relation, joins } = item;
        let mut left = self.factor(relation)?;
        for ast::Join { relation, global, join_operator } in joins {
            refuse(&[(*global, "GLOBAL JOIN")])?;
            let (kind, constraint) = join_kind(join_operator)?;
            let right = self.factor(relation)?;
            left = self.join(left, kind, right, constraint)?;
        }
        Ok(left)
    }

    fn factor(&mut self, factor: &'a TableFactor) -> Result<Input> {
        if let Some((path, alias)) = named_relation(factor)? {
            return self.relation(&path)?.aliased(alias);
        }
        let feature = match factor {
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse(&[(*lateral, "LATERAL"), (sample.is_some(), "TABLESAMPLE")])?;
                return self.query(subquery, &[])?.into_input().aliased(alias.as_ref());
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let joined = self.nested(|binder| binder.joined(table_with_joins))?;
                return joined.aliased(alias.as_ref());
            }
            TableFactor::Function { lateral: true, .. } => "LATERAL",
            TableFactor::UNNEST { .. } => "UNNEST",
            TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => "JSON_TABLE",
            TableFactor::XmlTable { .. } => "XMLTABLE",
            TableFactor::Pivot { .. } => "PIVOT",
            TableFactor::Unpivot { .. } | TableFactor::UnpivotExpr { .. } => "UNPIVOT",
            TableFactor::MatchRecognize { .. } => "MATCH_RECOGNIZE",
            _ => "a function in FROM",
        };
        Err(Error::unsupported(feature))
    }

    fn relation(&mut self, path: &[Name]) -> Result<Input> {
        if let [name] = path
            && let Some(rows) = self.read_with_query(&name.text)?
        {
            let Input { plan, scope } = rows.into_input();
            return Ok(Input { plan, scope: scope.named(name.text.clone(), None) });
        }
        self.count_relations(1)?;
        let (plan, scope) = self.read_relation(&Arc::clone(self.readable(path)?))?;
        Ok(Input { plan, scope })
    }

    /// An object that the query being bound may read.
    pub(super) fn readable(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        let object = self.object(path)?;
        let checked = match (&object.body, self.streaming) {
            (Body::Sink { .. }, _) => Err(error!(WrongObjectType, "cannot read from {object}")
                .with_hint("Read the table or materialized view that feeds it.")),
            (Body::Source(_), None) => Err(Error::unsupported(format!("selecting from {object}"))
                .with_detail("A source stores no rows.")
                .with_hint("Create a materialized view on it, and select from that.")),
            (Body::System, _) => self.refuse_if_streaming(&object.to_string()),
            (_, None) => object.check_readable(),
            (_, Some(_)) => Ok(()),
        };
        checked.map(|()| object).map_err(|error| error.at(name::start(path)))
    }

    fn join(
        &mut self,
        left: Input,
        kind: JoinKind,
        right: Input,
        constraint: &'a JoinConstraint,
    ) -> Result<Input> {
        let boundary = left.scope.columns.len();
        let mut scope = left.scope.join(right.scope)?;
        let condition = match constraint {
            JoinConstraint::None => None,
            JoinConstraint::On(on) => {
                Some(self.condition(on, &mut Site::new(&scope, "JOIN conditions"), "JOIN/ON")?)
            }
            JoinConstraint::Using(names) => Some(self.using(&mut scope, boundary, kind, names)?),
            JoinConstraint::UsingAlias(..) => return Err(Error::unsupported("an alias for USING")),
            JoinConstraint::Natural => {
                return Err(Error::unsupported("NATURAL JOIN").with_hint("Use JOIN ... USING."));
            }
        };
        Ok(Input { plan: left.plan.join(kind, right.plan, condition), scope })
    }

    /// Merges each named pair of columns into one, at the front, and returns the condition.
    /// The first `boundary` columns of the scope are the left input's.
    fn using(
        &self,
        scope: &mut Scope,
        boundary: usize,
        kind: JoinKind,
        names: &[ast::ObjectName],
    ) -> Result<Expr> {
        let mut right_columns = scope.columns.split_off(boundary);
        let mut left_columns = std::mem::take(&mut scope.columns);
        let mut equalities = Vec::new();
        for name in names {
            let name = name::unqualified(name)?.text;
            if scope.columns.iter().any(|merged| merged.name == name) {
                let message = "appears more than once in USING clause";
                return Err(error!(DuplicateColumn, "column name \"{name}\" {message}"));
            }
            let left = take_common(&mut left_columns, &name, "left")?;
            let right = take_common(&mut right_columns, &name, "right")?;
            let types = [&left, &right].map(|side| Some(side.data_type().clone()));
            let common = common_type("JOIN/USING", &types)?;
            equalities.push(Expr::operator("=", vec![left.clone(), right.clone()], self.zone())?);
            let widen = |side: Expr| side.cast(&common, Coercion::Implicit, self.zone());
            let expr = match kind {
                JoinKind::Inner
                | JoinKind::Left
                | JoinKind::Semi
                | JoinKind::Anti
                | JoinKind::Mark => widen(left)?,
                JoinKind::Right => widen(right)?,
                JoinKind::Full => Expr::Coalesce(vec![widen(left)?, widen(right)?]),
            };
            scope.columns.push(Column { name, expr, hidden: false });
        }
        scope.columns.extend(left_columns.into_iter().chain(right_columns));
        Ok(Expr::and(equalities))
    }
}

fn take_common(columns: &mut Vec<Column>, name: &str, side: &str) -> Result<Expr> {
    let mut found = columns.extract_if(.., |column| column.name == name && !column.hidden);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only.expr),
        (None, _) => Err(error!(
            UndefinedColumn,
            "column \"{name}\" specified in USING clause does not exist in {side} table"
        )),
        _ => Err(error!(
            AmbiguousColumn,
            "common column name \"{name}\" appears more than once in {side} table"
        )),
    }
}

fn join_kind(operator: &JoinOperator) -> Result<(JoinKind, &JoinConstraint)> {
    use JoinOperator::*;
    let refused = |feature| Err(Error::unsupported(feature));
    let (kind, constraint) = match operator {
        CrossJoin(constraint @ JoinConstraint::None) => return Ok((JoinKind::Inner, constraint)),
        Join(constraint) | Inner(constraint) => (JoinKind::Inner, constraint),
        Left(constraint) | LeftOuter(constraint) => (JoinKind::Left, constraint),
        Right(constraint) | RightOuter(constraint) => (JoinKind::Right, constraint),
        FullOuter(constraint) => (JoinKind::Full, constraint),
        CrossJoin(_) => return refused("CROSS JOIN with a condition"),
        Semi(_) | LeftSemi(_) | RightSemi(_) => return refused("SEMI JOIN"),
        Anti(_) | LeftAnti(_) | RightAnti(_) => return refused("ANTI JOIN"),
        CrossApply | OuterApply => return refused("APPLY"),
        AsOf { .. } => return refused("ASOF JOIN"),
        StraightJoin(_) => return refused("STRAIGHT_JOIN"),
        ArrayJoin | LeftArrayJoin | InnerArrayJoin => return refused("ARRAY JOIN"),
    };
    if matches!(constraint, JoinConstraint::None) {
        return Err(error!(SyntaxError, "JOIN needs an ON or USING clause")
            .with_hint("To pair every row with every row, use CROSS JOIN."));
    }
    Ok((kind, constraint))
}
