//! The joins that depend on time: ASOF, and FOR SYSTEM_TIME AS OF PROCTIME().

use std::sync::Arc;

use freshet_catalog::{Body, Object};
use freshet_expr::Expr;
use freshet_plan::{Index, JoinKind, Plan};
use freshet_types::{Error, Result, error};
use sqlparser::ast::{self, TableFactor, TableVersion};

use super::{Input, versioned_relation};
use crate::bind::{Binder, name};
use crate::parse::reprint::quote_name;

/// How a join finds a left row's partners.
pub(super) enum Method {
    /// All the right rows that meet the condition.
    Plain,
    /// The nearest of them.
    AsOf,
    /// Those that this object holds when the left row arrives.
    LookUp(Arc<Object>),
}

impl<'a> Binder<'a> {
    /// The right side of a join, in the FROM clause that began at depth `base`.
    pub(super) fn right_side(
        &mut self,
        join: &'a ast::Join,
        kind: JoinKind,
        base: usize,
    ) -> Result<(Input, Method)> {
        // The parser is given ASOF as GLOBAL, which stands in the same place.
        let ast::Join { relation, global: is_as_of, .. } = join;
        if *is_as_of && kind.preserves()[1] {
            return Err(Error::unsupported("ASOF with a RIGHT or FULL JOIN")
                .with_hint("Swap the sides, and use ASOF LEFT JOIN."));
        }
        let version = match relation {
            TableFactor::Table { version: Some(version), .. } => version,
            _ => {
                let method = if *is_as_of { Method::AsOf } else { Method::Plain };
                return Ok((self.factor(relation, base)?, method));
            }
        };
        let (path, alias) = versioned_relation(relation)?.ok_or_else(misplaced)?;
        let at_name = |error: Error| error.at(name::start(&path));
        if *is_as_of || kind.preserves()[1] {
            return Err(at_name(misplaced()));
        }
        if !is_processing_time(version) {
            return Err(at_name(Error::unsupported("reading a relation as of another time"))
                .with_hint("Use FOR SYSTEM_TIME AS OF PROCTIME(), or ASOF JOIN on a history."));
        }
        let Input { plan, scope } = self.relation(&path)?;
        let object = match &plan {
            Plan::Scan(scan) if scope.tables[0].object.is_some() => {
                self.context.catalog.get(scan.relation)
            }
            _ => None,
        };
        let Some(object) = object.filter(|o| matches!(o.body, Body::Table(_) | Body::View(_)))
        else {
            let name = name::dotted(&path);
            return Err(at_name(error!(WrongObjectType, "cannot look rows up in \"{name}\""))
                .with_detail("Only tables, materialized views and indexes store their rows.")
                .with_hint("Make a materialized view of it, and join that."));
        };
        // For a query that runs once, every row arrives now.
        let method = self.streaming.map_or(Method::Plain, |_| Method::LookUp(Arc::clone(object)));
        Ok((Input { plan, scope }.aliased(alias)?, method))
    }

    /// As [`Binder::pair`], by any method.
    pub(super) fn pair_by(
        &mut self,
        method: Method,
        [left, mut right]: [Plan; 2],
        kind: JoinKind,
        condition: Option<Expr>,
    ) -> Result<Plan> {
        let (object, what) = match method {
            Method::Plain => return self.pair(left, kind, right, condition),
            Method::AsOf => (None, "an ASOF JOIN"),
            Method::LookUp(object) => (Some(object), "a temporal join"),
        };
        let condition = condition.unwrap_or_else(|| Expr::boolean(true));
        if self.has_subquery(&condition) {
            return Err(Error::unsupported(format!("a subquery in the condition of {what}"))
                .with_hint("Move it to WHERE, or compute it in a subquery in FROM."));
        }
        if self.outer.column_read_by(&mut right).is_some() {
            return Err(Error::unsupported(format!("a LATERAL reference in {what}"))
                .with_hint("Put the comparison in ON."));
        }
        match object {
            Some(object) => self.look_up([left, right], kind, &object, condition),
            None => left.as_of_join(kind, right, condition),
        }
    }

    fn look_up(
        &mut self,
        [left, right]: [Plan; 2],
        kind: JoinKind,
        object: &Object,
        condition: Expr,
    ) -> Result<Plan> {
        let mut relation = right.scans()[0].clone();
        // A side that may be padded has a column added, to tell padding by.
        let outputs = match right {
            Plan::Project { outputs, .. } => outputs,
            scan => scan.columns(),
        };
        for index in self.context.catalog.indexes(object.id).filter(|index| !index.has_failed()) {
            if let (Plan::Scan(scan), _) = self.read_relation(index)? {
                relation.indexes.push(Index { scan, columns: index.index_columns().to_vec() });
            }
        }
        let join = left.temporal_join(kind, relation, outputs, condition);
        join.map_err(|equated| Self::no_key(object, &equated))
    }

    /// Says how `object` could be looked up by these expressions over its columns.
    fn no_key(object: &Object, equated: &[Expr]) -> Error {
        let columns = object.relation.columns.iter();
        let names: Vec<String> = columns.map(|column| quote_name(&column.name)).collect();
        let written = equated.iter().map(|expr| match expr.as_column() {
            Some(column) => names[column].clone(),
            None => format!("({})", expr.display(&names)),
        });
        let written = written.collect::<Vec<_>>().join(", ");
        let hint = if equated.is_empty() {
            "In ON, equate its key with values from the left side.".to_owned()
        } else if object.index.is_some() {
            "Join the indexed relation instead, and an index will be chosen.".to_owned()
        } else {
            let (schema, name) = (quote_name(&object.schema), quote_name(&object.name));
            format!("Run: CREATE INDEX ON {schema}.{name} ({written});")
        };
        error!(InvalidObjectDefinition, "a temporal join has no key by which to look up {object}")
            .with_detail(
                "The equalities in ON must give the first column of its key or of an index.",
            )
            .with_hint(hint)
    }
}

fn is_processing_time(version: &TableVersion) -> bool {
    matches!(version, TableVersion::ForSystemTimeAsOf(time @ ast::Expr::Function(_))
        if time.to_string().eq_ignore_ascii_case("proctime()"))
}

/// For a FOR SYSTEM_TIME that is anywhere but on the right side of an inner or a left join.
pub(super) fn misplaced() -> Error {
    Error::unsupported("FOR SYSTEM_TIME here")
        .with_hint("It goes after a relation on the right side of JOIN or LEFT JOIN.")
}
