//! Joins: their kinds, their conditions, and the names that they leave visible.

use freshet_expr::{Coercion, Expr, common_type};
use freshet_plan::JoinKind;
use freshet_types::{Error, Result, error};
use sqlparser::ast::{self, JoinConstraint, JoinOperator};

use super::{Input, Method};
use crate::bind::expression::Site;
use crate::bind::scope::{Column, Scope, Table};
use crate::bind::{Binder, check_depth, name};
use crate::parse::syntax::Name;

impl<'a> Binder<'a> {
    pub(super) fn join(
        &mut self,
        left: Input,
        kind: JoinKind,
        mut right: Input,
        constraint: &'a JoinConstraint,
        method: Method,
    ) -> Result<Input> {
        let [pads_right, pads_left] = kind.preserves();
        if pads_left && let Some(column) = self.outer.column_read_by(&mut right.plan) {
            return Err(self.lateral_to_padded(&left.scope, column));
        }
        let (left, right) = (self.paddable(left, pads_left), self.paddable(right, pads_right));
        let boundary = left.scope.columns.len();
        let mut scope = left.scope.join(right.scope)?;
        let listed = |names: &[ast::ObjectName]| {
            names.iter().map(|name| Ok(name::unqualified(name)?.text)).collect::<Result<Vec<_>>>()
        };
        let condition = match constraint {
            JoinConstraint::None => None,
            JoinConstraint::On(on) => {
                let site = Site::new(&scope, "JOIN conditions").with_subqueries();
                Some(self.condition(on, &site, "JOIN/ON")?)
            }
            JoinConstraint::Using(names) => {
                Some(self.using(&mut scope, boundary, kind, listed(names)?)?)
            }
            JoinConstraint::UsingAlias(names, alias) => {
                let condition = self.using(&mut scope, boundary, kind, listed(names)?)?;
                let merged = scope.columns[..names.len()].to_vec();
                scope.add_table(Table::new(Name::from(alias).text, merged, 0..0))?;
                Some(condition)
            }
            JoinConstraint::Natural => {
                let names = common_names(&scope, boundary);
                Some(self.using(&mut scope, boundary, kind, names)?)
            }
        };
        let plan = self.pair_by(method, [left.plan, right.plan], kind, condition)?;
        check_depth(&plan).map(|()| Input { plan, scope })
    }

    fn lateral_to_padded(&self, left: &Scope, column: usize) -> Error {
        let table = left.tables.iter().find(|table| table.range.contains(&column));
        let name = table.map_or("unnamed_subquery", |table| &table.name);
        let mut mentions = self.outer.mentions.iter();
        let mention = mentions.rfind(|m| (m.depth, m.column) == (self.outer.depth(), column));
        error!(
            InvalidColumnReference,
            "invalid reference to FROM-clause entry for table \"{name}\""
        )
        .with_detail("The combining JOIN type must be INNER or LEFT for a LATERAL reference.")
        .at(mention.map(|mention| mention.position))
    }

    /// A whole row is NULL where a join pads it, which its columns cannot tell. So an input that
    /// may be padded, and whose rows may be named, gets a column that is always true.
    fn paddable(&self, Input { plan, mut scope }: Input, is_padded: bool) -> Input {
        let unmarked = scope.tables.iter().filter(|table| is_padded && table.presence.is_none());
        let names: Vec<&str> = unmarked.map(|table| table.name.as_str()).collect();
        if names.is_empty() || !self.locate.may_name_row(&names) {
            return Input { plan, scope };
        }
        let outputs = plan.columns().into_iter().chain([Expr::boolean(true)]).collect();
        scope.tables.iter_mut().for_each(|table| _ = table.presence.get_or_insert(scope.width));
        scope.width += 1;
        Input { plan: plan.project(outputs), scope }
    }

    /// Merges each named pair of columns into one, at the front, and returns the condition.
    /// The first `boundary` columns of the scope are the left input's.
    fn using(
        &mut self,
        scope: &mut Scope,
        boundary: usize,
        kind: JoinKind,
        names: Vec<String>,
    ) -> Result<Expr> {
        let mut right_columns = scope.columns.split_off(boundary);
        let mut left_columns = std::mem::take(&mut scope.columns);
        let mut equalities = Vec::new();
        for name in names {
            if scope.columns.iter().any(|merged| merged.name == name) {
                let message = "appears more than once in USING clause";
                return Err(error!(DuplicateColumn, "column name \"{name}\" {message}"));
            }
            let left = take_common(&mut left_columns, &name, "left")?;
            let right = take_common(&mut right_columns, &name, "right")?;
            let types = [&left, &right].map(|side| Some(side.data_type().clone()));
            let common = common_type("JOIN/USING", &types)?;
            let sides = vec![self.copy_expr(&left)?, self.copy_expr(&right)?];
            equalities.push(Expr::operator("=", sides, self.zone())?);
            let widen = |side: Expr| side.cast(&common, Coercion::Implicit, self.zone());
            let expr = match (kind, widen(left)?, widen(right)?) {
                (JoinKind::Full, Expr::Coalesce(earlier), right) => {
                    Expr::Coalesce(earlier.into_iter().chain([right]).collect())
                }
                (JoinKind::Full, left, right) => Expr::Coalesce(vec![left, right]),
                (JoinKind::Right, _, right) => right,
                (_, left, _) => left,
            };
            scope.columns.push(Column { name, expr, hidden: false });
        }
        scope.columns.extend(left_columns.into_iter().chain(right_columns));
        Ok(Expr::and(equalities))
    }
}

/// The names that a NATURAL join is on.
fn common_names(scope: &Scope, boundary: usize) -> Vec<String> {
    let (left, right) = scope.columns.split_at(boundary);
    let is_common = |column: &&Column| {
        !column.hidden && right.iter().any(|other| !other.hidden && other.name == column.name)
    };
    left.iter().filter(is_common).map(|column| column.name.clone()).collect()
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

pub(super) fn join_kind(operator: &JoinOperator) -> Result<(JoinKind, &JoinConstraint)> {
    use JoinOperator::*;
    let refused = |feature| Err(Error::unsupported(feature));
    let instead = |feature, hint| refused(feature).map_err(|error: Error| error.with_hint(hint));
    let (kind, constraint) = match operator {
        CrossJoin(constraint @ JoinConstraint::None) => return Ok((JoinKind::Inner, constraint)),
        Join(constraint) | Inner(constraint) => (JoinKind::Inner, constraint),
        Left(constraint) | LeftOuter(constraint) => (JoinKind::Left, constraint),
        Right(constraint) | RightOuter(constraint) => (JoinKind::Right, constraint),
        FullOuter(constraint) => (JoinKind::Full, constraint),
        CrossJoin(_) => return refused("CROSS JOIN with a condition"),
        Semi(_) | LeftSemi(_) | RightSemi(_) => return instead("SEMI JOIN", "Use EXISTS."),
        Anti(_) | LeftAnti(_) | RightAnti(_) => return instead("ANTI JOIN", "Use NOT EXISTS."),
        CrossApply | OuterApply => return instead("APPLY", "Use LATERAL."),
        AsOf { .. } => return instead("MATCH_CONDITION", "Put the inequality in ON."),
        StraightJoin(_) => return refused("STRAIGHT_JOIN"),
        ArrayJoin | LeftArrayJoin | InnerArrayJoin => return refused("ARRAY JOIN"),
    };
    if matches!(constraint, JoinConstraint::None) {
        return Err(error!(SyntaxError, "JOIN needs an ON or USING clause")
            .with_hint("To pair every row with every row, use CROSS JOIN."));
    }
    Ok((kind, constraint))
}
