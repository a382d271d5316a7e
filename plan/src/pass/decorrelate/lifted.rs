//! A part of a subquery with everything that reads the arguments set aside.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::{Coercion, Expr};
use freshet_types::DataType;
use freshet_types::datetime::TimeZone;

use crate::edit::{is_correlated, only_if, reads_no_column, remapped, substituted};
use crate::pass::Target;
use crate::pass::predicate::{self, equated, has_one_spelling, operands, with_operand};
use crate::{JoinKind, Plan};

/// How many earlier conditions are repeated in front of one that can fail.
const MAX_REPEATED_CONDITIONS: usize = 8;

/// Positions of arguments.
pub(super) type Arguments = BTreeSet<usize>;

/// For any values of the arguments that occur, the rows are the `outputs` of those rows of `plan`
/// that satisfy the `conditions`.
#[derive(Clone)]
pub(super) struct Lifted {
    /// Reads no argument.
    pub plan: Plan,
    /// Each reads an argument.
    pub conditions: Vec<Expr>,
    /// A bare column, unless it reads an argument or must wait for the conditions.
    pub outputs: Vec<Expr>,
    /// For some arguments, a column that the conditions make identical to it.
    pub bound: BTreeMap<usize, Expr>,
    /// Whether there are other conditions than those of `bound`. If so, `plan` may have rows that
    /// no run of the subquery would see.
    pub open: bool,
}

impl Lifted {
    pub fn of(plan: Plan) -> Lifted {
        let outputs = plan.columns();
        Lifted { plan, conditions: Vec::new(), outputs, bound: BTreeMap::new(), open: false }
    }

    /// A plan whose columns in `bound` say for which values of the arguments each row is.
    pub fn bound(plan: Plan, outputs: Vec<Expr>, bound: BTreeMap<usize, Expr>) -> Lifted {
        let condition = |(&index, column): (&usize, &Expr)| {
            identical(column.clone(), Expr::Outer { index, data_type: column.data_type().clone() })
        };
        let conditions = bound.iter().map(condition).collect();
        Lifted { plan, conditions, outputs, bound, open: false }
    }

    /// The arguments that are read.
    pub fn arguments(&self) -> Arguments {
        arguments(self.conditions.iter().chain(&self.outputs))
    }

    /// Whether evaluating `expr` on all the rows of the plan could wrongly end a query.
    pub fn must_wait(&self, expr: &Expr, target: Target) -> bool {
        target == Target::Query && self.open && expr.can_fail()
    }

    /// Whether an equality that can fail is to be a key of the join all the same, as in PostgreSQL.
    /// Were it to wait, it would be tested on every pair that the other conditions leave.
    fn is_worth_a_key(&self, condition: &Expr) -> bool {
        let Some((_, inner, outer)) = separate(condition) else { return false };
        // A condition on the arguments alone is most likely there to keep this one from failing.
        let is_guarded = self.conditions.iter().any(reads_no_column);
        !is_guarded && (!self.has_equality() || [inner, outer].into_iter().all(can_only_overflow))
    }

    /// Keeps the rows that satisfy a predicate over the outputs.
    pub fn filter(&mut self, predicate: Expr, target: Target) {
        let mut conjuncts = predicate::split(substituted(predicate, &self.outputs));
        conjuncts.sort_by_key(Expr::can_fail);
        let mut settled = Vec::new();
        for mut conjunct in conjuncts {
            if self.must_wait(&conjunct, target) && !self.is_worth_a_key(&conjunct) {
                // In this form no later pass can take it away from the conditions before it.
                let plain = self.conditions.iter().enumerate();
                let plain = plain.filter(|(at, c)| *at == 0 || !matches!(c, Expr::Case { .. }));
                let before = plain.take(MAX_REPEATED_CONDITIONS).map(|(_, c)| c.clone());
                self.conditions.push(only_if(Expr::and(before), conjunct));
                continue;
            }
            conjunct = self.localize(conjunct);
            if is_correlated(&conjunct) {
                self.conditions.push(conjunct);
                self.open = true;
            } else {
                settled.push(conjunct);
            }
        }
        self.plan = self.plan.take().filter(settled);
    }

    /// Replaces the outputs by expressions over them.
    pub fn project(&mut self, outputs: Vec<Expr>, target: Target) {
        let outputs = outputs.into_iter().map(|output| substituted(output, &self.outputs));
        let mut outputs: Vec<Expr> = outputs.map(|output| self.with_bound(output)).collect();
        let is_ready =
            |output: &&mut Expr| !is_correlated(output) && !self.must_wait(output, target);
        let ready: Vec<&mut Expr> = outputs.iter_mut().filter(is_ready).collect();
        let held = self.plan.hold(ready.iter().map(|output| Expr::clone(output)));
        ready.into_iter().zip(held).for_each(|(output, column)| *output = column);
        self.outputs = outputs;
    }

    /// `expr` with the columns that are identical to arguments in place of those.
    pub fn with_bound(&self, expr: Expr) -> Expr {
        with_columns(expr, &self.bound)
    }

    /// A condition that means the same beside the present ones, and if possible reads no argument.
    /// Given `a = outer`, `b = outer` becomes `b = a`, which saves a product of two relations.
    pub fn localize(&self, condition: Expr) -> Expr {
        let condition = self.with_bound(condition);
        let Some((position, _, outer)) = separate(&condition) else { return condition };
        let mut known = self.conditions.iter().filter_map(separate);
        match known.find(|(_, _, other)| *other == outer) {
            Some((_, inner, _)) => with_operand(condition, 1 - position, inner.clone()),
            None => condition,
        }
    }

    /// Whether a join on the conditions would have a key.
    pub fn has_equality(&self) -> bool {
        self.conditions.iter().any(|condition| separate(condition).is_some())
    }

    /// Makes the inner operand of each equality a bare column.
    pub fn hold_equalities(&mut self) {
        let found = self.conditions.iter().filter_map(separate);
        let mut held = self.plan.hold(found.map(|(_, inner, _)| inner.clone())).into_iter();
        for condition in &mut self.conditions {
            if let Some((position, ..)) = separate(condition) {
                let column = held.next().expect("each equality has a column");
                *condition = with_operand(condition.clone(), position, column);
            }
        }
    }

    /// Makes every output NULL for a row of NULLs, as an outer join pads it.
    pub fn allow_padding(&mut self) {
        if self.outputs.iter().all(|output| output.is_strict(&|_| true) && !output.can_fail()) {
            return;
        }
        let present = self.plan.hold([Expr::boolean(true)]).remove(0);
        for output in self.outputs.iter_mut().filter(|output| output.as_column().is_none()) {
            *output = only_if(present.clone(), output.clone());
        }
    }

    /// Joins with the values of some arguments, which must include all that are read.
    pub fn join_domain(self, domain: Plan, arguments: &Arguments) -> Lifted {
        let width = self.plan.width();
        let columns = domain.columns().into_iter().map(|own| remapped(own, |c| width + c));
        let bound = arguments.iter().copied().zip(columns).collect();
        let on = self.conditions.into_iter().map(|condition| with_columns(condition, &bound));
        let plan = self.plan.join(JoinKind::Inner, domain, predicate::residual(on.collect()));
        Lifted::bound(plan, self.outputs, bound)
    }
}

fn can_only_overflow(expr: &Expr) -> bool {
    let arithmetic = ["+", "-", "*"].into_iter().find_map(|name| operands(expr, name));
    !expr.can_fail() || arithmetic.is_some_and(|all| all.iter().all(can_only_overflow))
}

fn with_columns(mut expr: Expr, bound: &BTreeMap<usize, Expr>) -> Expr {
    expr.rewrite(&mut |node| {
        if let Expr::Outer { index, .. } = node
            && let Some(column) = bound.get(index)
        {
            *node = column.clone();
        }
    });
    expr
}

/// The arguments that these expressions read.
pub(super) fn arguments<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Arguments {
    let mut found = Arguments::new();
    for expr in exprs {
        expr.visit(&mut |node| {
            if let Expr::Outer { index, .. } = node {
                found.insert(*index);
            }
        });
    }
    found
}

/// For an equality between the subquery's own row and its arguments: the position of the operand
/// that reads the row, that operand, and the other.
pub(super) fn separate(condition: &Expr) -> Option<(usize, &Expr, &Expr)> {
    let [a, b] = equated(condition)?;
    [(0, a, b), (1, b, a)].into_iter().find(|(_, inner, outer)| are_apart(inner, outer))
}

/// Whether `inner` reads only the subquery's own row, and `outer` only its arguments.
pub(super) fn are_apart(inner: &Expr, outer: &Expr) -> bool {
    !is_correlated(inner)
        && !reads_no_column(inner)
        && is_correlated(outer)
        && reads_no_column(outer)
}

/// What is equal for two values only if no expression can tell them apart.
pub(super) fn identity(value: Expr) -> Expr {
    match value.data_type() {
        data_type if has_one_spelling(data_type) => Ok(value),
        // A cast would drop the trailing spaces, which the text of an array keeps.
        DataType::Char => return identity(Expr::array(vec![value], DataType::Char)),
        _ => value.cast(&DataType::Text, Coercion::Explicit, &TimeZone::UTC),
    }
    .expect("every value has a text")
}

/// Whether two values of one type are identical, or both NULL.
pub(super) fn identical(a: Expr, b: Expr) -> Expr {
    predicate::same(identity(a), identity(b))
}
