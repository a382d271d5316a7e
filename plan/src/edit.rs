//! The small edits and questions from which the passes are made.

use std::collections::BTreeSet;

use freshet_expr::Expr;

use crate::{Aggregate, AggregateCall, FrameBound, Plan, SortKey, TopN, Window};

/// Positions of columns.
pub(crate) type Columns = BTreeSet<usize>;

impl Plan {
    /// Calls `rewrite` on every operator, inputs first.
    pub(crate) fn rewrite(&mut self, rewrite: &mut impl FnMut(&mut Plan)) {
        for input in self.inputs_mut() {
            input.rewrite(rewrite);
        }
        rewrite(self);
    }

    /// Moves the plan out, for a pass to put another in its place.
    pub(crate) fn take(&mut self) -> Plan {
        std::mem::replace(self, Plan::Values { rows: Vec::new(), types: Vec::new() })
    }

    /// The only input, or the left one.
    pub(crate) fn first_input(&mut self) -> &mut Plan {
        self.inputs_mut().into_iter().next().expect("the operator has an input")
    }

    /// The column that holds each expression, added after the others unless it is a bare column.
    pub(crate) fn compute(&mut self, exprs: impl IntoIterator<Item = Expr>) -> Vec<usize> {
        let width = self.width();
        let mut added = Vec::new();
        let place = |expr: Expr| {
            expr.as_column().unwrap_or_else(|| {
                added.push(expr);
                width + added.len() - 1
            })
        };
        let columns = exprs.into_iter().map(place).collect();
        if !added.is_empty() {
            let mut outputs = self.columns();
            outputs.append(&mut added);
            *self = self.take().project(outputs);
        }
        columns
    }

    /// As [`Plan::compute`], but gives references to the columns.
    pub(crate) fn hold(&mut self, exprs: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let held = self.compute(exprs);
        let columns = self.columns();
        held.into_iter().map(|column| columns[column].clone()).collect()
    }

    /// As [`Plan::project`], but adds no operator if it would change nothing.
    pub(crate) fn reshape(self, outputs: Vec<Expr>) -> Plan {
        let is_same = outputs.iter().map(Expr::as_column).eq((0..self.width()).map(Some));
        if is_same { self } else { self.project(outputs) }
    }

    /// Groups the rows by these columns.
    pub(crate) fn aggregate(self, group: Vec<usize>, calls: Vec<AggregateCall>) -> Plan {
        Plan::Aggregate(Aggregate { input: Box::new(self), group, calls })
    }

    /// The distinct rows of these expressions, of which there is at least one.
    pub(crate) fn distinct(mut self, exprs: impl IntoIterator<Item = Expr>) -> Plan {
        let group = self.compute(exprs);
        self.aggregate(group, Vec::new())
    }

    /// Every place where the topmost operator names a column of its input without an expression.
    /// A join's keys are not among them.
    pub(crate) fn own_columns(&mut self) -> Vec<&mut usize> {
        fn sorted(keys: &mut [SortKey]) -> impl Iterator<Item = &mut usize> {
            keys.iter_mut().map(|key| &mut key.column)
        }
        match self {
            Plan::Aggregate(Aggregate { group, calls, .. }) => {
                let calls = calls.iter_mut().flat_map(|call| {
                    call.arguments.iter_mut().chain(&mut call.filter).chain(sorted(&mut call.order))
                });
                group.iter_mut().chain(calls).collect()
            }
            Plan::Sort { keys, .. } | Plan::Limit { ties: keys, .. } => sorted(keys).collect(),
            Plan::ProjectSet { calls, .. } => {
                calls.iter_mut().flat_map(|call| &mut call.arguments).collect()
            }
            Plan::TopN(TopN { partition, order, ties, .. }) => {
                partition.iter_mut().chain(sorted(order)).chain(ties).collect()
            }
            Plan::Window(Window { partition, order, ties, calls, .. }) => {
                let calls = calls.iter_mut();
                let calls =
                    calls.flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter));
                partition.iter_mut().chain(sorted(order)).chain(ties).chain(calls).collect()
            }
            Plan::DynamicFilter(filter) => vec![&mut filter.column],
            _ => Vec::new(),
        }
    }

    /// The expressions of the topmost operator, except a scan's, which repeat its filter's.
    pub(crate) fn own_expressions(&self) -> Box<dyn Iterator<Item = &Expr> + '_> {
        match self {
            Plan::Values { rows, .. } => Box::new(rows.iter().flatten()),
            Plan::Filter { predicate, .. } => Box::new(std::iter::once(predicate)),
            Plan::Project { outputs, .. } => Box::new(outputs.iter()),
            Plan::Join(join) => Box::new(join.residual.iter()),
            Plan::TemporalJoin(join) => Box::new(join.residual.iter()),
            Plan::Limit { limit, offset, .. } => Box::new(limit.iter().chain(offset)),
            Plan::Apply(apply) => Box::new(apply.arguments.iter().chain(&apply.guard)),
            Plan::Window(window) => {
                let frames = window.calls.iter().map(|call| &call.frame);
                let bounds = frames.flat_map(|frame| [&frame.start, &frame.end]);
                Box::new(bounds.filter_map(|bound| match bound {
                    FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
                    _ => None,
                }))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    /// Whether any operator satisfies `predicate`.
    pub(crate) fn any(&self, predicate: &impl Fn(&Plan) -> bool) -> bool {
        predicate(self) || self.inputs().into_iter().any(|input| input.any(predicate))
    }

    /// The number of operators.
    pub(crate) fn operators(&self) -> usize {
        1 + self.inputs().into_iter().map(Plan::operators).sum::<usize>()
    }

    /// Whether it reads an argument of the subquery that it is part of.
    pub(crate) fn is_correlated(&self) -> bool {
        self.own_expressions().any(is_correlated)
            || match self {
                Plan::Apply(apply) => apply.left.is_correlated(),
                _ => self.inputs().into_iter().any(Plan::is_correlated),
            }
    }

    /// Whether it calls no volatile function.
    pub(crate) fn is_immutable(&self) -> bool {
        !self.any(&|plan| !plan.own_expressions().all(Expr::is_immutable))
    }
}

/// Whether `expr` reads an argument of the subquery that it is in.
pub(crate) fn is_correlated(expr: &Expr) -> bool {
    expr.any(&|node| matches!(node, Expr::Outer { .. }))
}

/// Whether `expr` reads no column.
pub(crate) fn reads_no_column(expr: &Expr) -> bool {
    !expr.any(&|node| node.as_column().is_some())
}

/// Whether the value of `expr` is decided by the columns that `allowed` picks.
pub(crate) fn reads_only(expr: &Expr, allowed: impl Fn(usize) -> bool) -> bool {
    expr.is_immutable() && !expr.any(&|node| node.as_column().is_some_and(|c| !allowed(c)))
}

/// `expr` with its columns renumbered.
pub(crate) fn remapped(mut expr: Expr, new_index: impl FnMut(usize) -> usize) -> Expr {
    expr.remap_columns(new_index);
    expr
}

/// `expr` with each column replaced by the expression at its index.
pub(crate) fn substituted(mut expr: Expr, replacements: &[Expr]) -> Expr {
    expr.substitute_columns(replacements);
    expr
}

/// `value` where `condition` is true, and NULL elsewhere, where `value` is not evaluated.
pub(crate) fn only_if(condition: Expr, value: Expr) -> Expr {
    let otherwise = Box::new(Expr::null(value.data_type().clone()));
    Expr::Case { branches: vec![(condition, value)], otherwise }
}
