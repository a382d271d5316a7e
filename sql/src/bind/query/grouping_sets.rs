//! The GROUP BY clause: its keys, and the sets of them that ROLLUP, CUBE and GROUPING SETS mean.

use std::collections::BTreeSet;

use freshet_expr::Expr;
use freshet_types::{Result, error};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::targets::{Target, Targets};
use super::{check_equality, check_width};
use crate::bind::deferred::Deferred;
use crate::bind::expression::{Site, after_keyword, is_keyword, unnested};
use crate::bind::scope::Scope;
use crate::bind::{Binder, intern};
use crate::limits::MAX_GROUPING_SETS;

/// Some of the keys, by position.
pub(super) type Set = BTreeSet<usize>;

pub(super) struct Grouping {
    pub keys: Vec<Expr>,
    /// At least one. A plain GROUP BY has only that of all the keys.
    pub sets: Vec<Set>,
}

/// What the items of one clause are bound against.
struct Clause<'c, 'a> {
    scope: &'c Scope,
    targets: &'c mut Targets<'a>,
    keys: Vec<Expr>,
}

impl<'a> Binder<'a> {
    pub(super) fn group_by(
        &mut self,
        items: &'a [ast::Expr],
        scope: &Scope,
        targets: &mut Targets<'a>,
    ) -> Result<Grouping> {
        let mut clause = Clause { scope, targets, keys: Vec::new() };
        let mut sets = vec![Set::new()];
        let first = items.first().and_then(|first| after_keyword(first, "distinct"));
        for item in first.into_iter().chain(&items[usize::from(first.is_some())..]) {
            match &self.grouping_item(item, &mut clause)?[..] {
                [only] => {
                    self.count_copy(sets.len() * only.len())?;
                    sets.iter_mut().for_each(|set| set.extend(only));
                }
                own => sets = self.product(&sets, own)?,
            }
        }
        if first.is_some() {
            sets.sort();
            sets.dedup();
        }
        Ok(Grouping { keys: clause.keys, sets })
    }

    /// Each set of one list joined with each of the other.
    fn product(&mut self, left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
        check_count(left.len() * right.len())?;
        let pairs = left.iter().flat_map(|left| right.iter().map(move |right| left | right));
        pairs.map(|set| self.count_copy(set.len()).map(|()| set)).collect()
    }

    fn grouping_item(
        &mut self,
        item: &'a ast::Expr,
        clause: &mut Clause<'_, 'a>,
    ) -> Result<Vec<Set>> {
        let mut sets = vec![Set::new()];
        if let Some(items) = construct(item, "grouping sets") {
            sets.clear();
            for item in items {
                sets.extend(self.nested(|binder| binder.grouping_item(item, clause))?);
                check_count(sets.len())?;
            }
        } else if let Some(items) = construct(item, "rollup") {
            for item in items {
                let longer = &sets[0] | &self.grouping_keys(item, clause)?;
                self.count_copy(longer.len())?;
                sets.insert(0, longer);
                check_count(sets.len())?;
            }
        } else if let Some(items) = construct(item, "cube") {
            for item in items {
                let keys = self.grouping_keys(item, clause)?;
                sets = self.product(&sets, &[keys, Set::new()])?;
            }
        } else {
            sets[0] = self.grouping_keys(item, clause)?;
        }
        Ok(sets)
    }

    /// One key, or a list of them in parentheses.
    fn grouping_keys(&mut self, item: &'a ast::Expr, clause: &mut Clause<'_, 'a>) -> Result<Set> {
        let mut set = Set::new();
        if let ast::Expr::Tuple(items) = unnested(item) {
            for item in items {
                set.extend(self.nested(|binder| binder.grouping_keys(item, clause))?);
            }
        } else {
            let key = self.group_key(item, clause)?;
            check_equality(key.data_type()).map_err(|error| error.at(self.locate.start(item)))?;
            set.insert(intern(&mut clause.keys, key));
            check_width(clause.keys.len())?;
        }
        Ok(set)
    }

    fn group_key(&mut self, written: &'a ast::Expr, clause: &mut Clause<'_, 'a>) -> Result<Expr> {
        // Unlike ORDER BY, GROUP BY prefers a column of the input to a name in the select list.
        let is_input = match unnested(written) {
            ast::Expr::Identifier(name) => clause.scope.find(&[], &name.into())?.is_some(),
            _ => false,
        };
        let target =
            if is_input { None } else { self.target_named(written, clause.targets, "GROUP BY")? };
        let Some(Target { expr, origin }) = target.map(|target| &clause.targets.values[target])
        else {
            let site = Site::new(clause.scope, "GROUP BY").with_subqueries().with_sets();
            return self.expression(written, &site);
        };
        if self.deferred.holds(expr, Deferred::is_aggregate) {
            let message = "aggregate functions are not allowed in GROUP BY";
            return Err(error!(GroupingError, "{message}").at(origin.position));
        }
        if self.deferred.holds(expr, Deferred::is_window) {
            let message = "window functions are not allowed in GROUP BY";
            return Err(error!(WindowingError, "{message}").at(origin.position));
        }
        self.copy_expr(expr)
    }
}

/// The items of `name (...)`, which is parsed as a call.
fn construct<'e>(item: &'e ast::Expr, name: &str) -> Option<Vec<&'e ast::Expr>> {
    let ast::Expr::Function(function) = item else { return None };
    let ([only], FunctionArguments::List(list)) = (&function.name.0[..], &function.args) else {
        return None;
    };
    let is_plain = function.over.is_none() && function.filter.is_none() && list.clauses.is_empty();
    if !is_keyword(only.as_ident()?, name) || !is_plain || list.args.is_empty() {
        return None;
    }
    let items = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(item)) => Some(item),
        _ => None,
    });
    items.collect()
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_GROUPING_SETS {
        let most = MAX_GROUPING_SETS;
        return Err(error!(StatementTooComplex, "too many grouping sets present (maximum {most})"));
    }
    Ok(())
}
