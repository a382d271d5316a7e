//! Walks over an expression: what it reads, what it may do, and rewrites of its leaves.
//!
//! The analyses are conservative: when in doubt they give the answer that forbids a rewrite.

use std::collections::BTreeSet;

use freshet_types::{Datum, Row, row};

use crate::{Expr, Test, cast};

impl Expr {
    /// The direct subexpressions, in the order they are written.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let (pairs, rest): (&[(Expr, Expr)], &[Expr]) = match self {
            Expr::Column { .. }
            | Expr::Constant { .. }
            | Expr::Parameter { .. }
            | Expr::Outer { .. } => (&[], &[]),
            Expr::Cast { input, .. } => (&[], std::slice::from_ref(input)),
            Expr::Case { branches, otherwise } => (branches, std::slice::from_ref(otherwise)),
            Expr::Call { arguments: all, .. }
            | Expr::Coalesce(all)
            | Expr::And(all)
            | Expr::Or(all) => (&[], all),
        };
        pairs.iter().flat_map(|(condition, result)| [condition, result]).chain(rest)
    }

    /// The direct subexpressions, to be replaced by others of the same types.
    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let (pairs, rest): (&mut [(Expr, Expr)], &mut [Expr]) = match self {
            Expr::Column { .. }
            | Expr::Constant { .. }
            | Expr::Parameter { .. }
            | Expr::Outer { .. } => (&mut [], &mut []),
            Expr::Cast { input, .. } => (&mut [], std::slice::from_mut(input)),
            Expr::Case { branches, otherwise } => (branches, std::slice::from_mut(otherwise)),
            Expr::Call { arguments: all, .. }
            | Expr::Coalesce(all)
            | Expr::And(all)
            | Expr::Or(all) => (&mut [], all),
        };
        pairs.iter_mut().flat_map(|(condition, result)| [condition, result]).chain(rest)
    }

    /// Calls `visit` on every node, parents first.
    pub fn visit<'e>(&'e self, visit: &mut impl FnMut(&'e Expr)) {
        visit(self);
        self.children().for_each(|child| child.visit(visit));
    }

    /// Calls `rewrite` on every node, children first. What it puts in place is not visited.
    pub fn rewrite(&mut self, rewrite: &mut impl FnMut(&mut Expr)) {
        self.children_mut().for_each(|child| child.rewrite(rewrite));
        rewrite(self);
    }

    /// Whether any node satisfies `predicate`.
    pub fn any(&self, predicate: &impl Fn(&Expr) -> bool) -> bool {
        predicate(self) || self.children().any(|child| child.any(predicate))
    }

    /// The number of nodes on the longest path down from here.
    pub fn depth(&self) -> usize {
        1 + self.children().map(Expr::depth).max().unwrap_or(0)
    }

    /// Calls `visit` with the index of each reference to a column.
    pub fn visit_columns(&self, mut visit: impl FnMut(usize)) {
        self.visit(&mut |node| node.as_column().into_iter().for_each(&mut visit));
    }

    /// The columns that are read.
    pub fn columns(&self) -> BTreeSet<usize> {
        let mut columns = BTreeSet::new();
        self.visit_columns(|index| _ = columns.insert(index));
        columns
    }

    /// Renumbers the columns.
    pub fn remap_columns(&mut self, mut new_index: impl FnMut(usize) -> usize) {
        self.rewrite(&mut |node| {
            if let Expr::Column { index, .. } = node {
                *index = new_index(*index);
            }
        });
    }

    /// Replaces each column by the expression at its index.
    pub fn substitute_columns(&mut self, replacements: &[Expr]) {
        self.rewrite(&mut |node| {
            if let Some(index) = node.as_column() {
                *node = replacements[index].clone();
            }
        });
    }

    /// Replaces the parameters by the values in a packed row. One that has no value stays, and
    /// evaluating it is an error.
    pub fn bind_parameters(&mut self, mut values: &[u8]) {
        let mut packed = Vec::new();
        self.rewrite(&mut |node| {
            let Expr::Parameter { index, data_type } = node else { return };
            while packed.len() <= *index && !values.is_empty() {
                packed.push(row::take_packed(&mut values));
            }
            if let Some(value) = packed.get(*index) {
                *node = Expr::Constant { value: Row(value.to_vec()), data_type: data_type.clone() };
            }
        });
    }

    /// Whether the same row always gives the same result, as a retraction requires.
    pub fn is_immutable(&self) -> bool {
        !self.any(&|node| matches!(node, Expr::Call { function, .. } if function.0.volatile))
    }

    /// Whether some row could raise an error. If so, it must not be moved to where it would see
    /// rows that it does not see now.
    pub fn can_fail(&self) -> bool {
        self.any(&|node| match node {
            Expr::Call { function, .. } => function.0.can_fail,
            Expr::Cast { input, data_type, .. } => cast::can_fail(input.data_type(), data_type),
            _ => false,
        })
    }

    /// Whether the result is surely NULL when all the columns that `is_null` picks are NULL.
    pub fn is_strict(&self, is_null: &impl Fn(usize) -> bool) -> bool {
        let strict = |operand: &Expr| operand.is_strict(is_null);
        match self {
            Expr::Column { index, .. } => is_null(*index),
            Expr::Constant { .. } => self.as_constant() == Some(Datum::Null),
            Expr::Parameter { .. } | Expr::Outer { .. } => false,
            Expr::Call { function, arguments, .. } => {
                function.0.strict && arguments.iter().any(strict)
            }
            Expr::Cast { input, .. } => strict(input),
            Expr::Case { branches, otherwise } => {
                strict(otherwise) && branches.iter().all(|(_, result)| strict(result))
            }
            Expr::Coalesce(all) | Expr::And(all) | Expr::Or(all) => {
                !all.is_empty() && all.iter().all(strict)
            }
        }
    }

    /// Whether, as a filter, it surely drops a row in which all the columns that `is_null` picks
    /// are NULL. Above an outer join, such a filter makes it an inner one.
    pub fn rejects_nulls(&self, is_null: &impl Fn(usize) -> bool) -> bool {
        const FALSE_OF_NULL: [Test; 4] =
            [Test::IsNotNull, Test::IsTrue, Test::IsFalse, Test::IsNotUnknown];
        match self {
            Expr::And(operands) => operands.iter().any(|operand| operand.rejects_nulls(is_null)),
            Expr::Or(operands) => operands.iter().all(|operand| operand.rejects_nulls(is_null)),
            Expr::Call { function, arguments, .. }
                if FALSE_OF_NULL.iter().any(|test| test.name() == function.name()) =>
            {
                arguments[0].is_strict(is_null)
            }
            _ => self.is_strict(is_null),
        }
    }
}
