//! Placeholders for the parts of an expression that need an operator of their own.
//!
//! A placeholder is a COALESCE whose first operand is a parameter with a number that no statement
//! can have. The number says what is deferred, and the other operands are its *inputs*. So every
//! walk that compares, renumbers or rewrites an expression reaches the inputs too. No placeholder
//! is left in a plan.

use std::collections::BTreeSet;
use std::rc::Rc;

use freshet_expr::{Expr, SetFunction};
use freshet_plan::{AggregateCall, ApplyKind, Plan, SortKey, WindowCall};
use freshet_types::{DataType, Result};

use crate::limits::{MAX_DEFERRED, MAX_PARAMETERS, too_complex};

/// What a placeholder stands for. The columns that a call names are positions among its inputs.
#[derive(PartialEq)]
pub(super) enum Deferred {
    /// Its inputs are the arguments of the `Apply`. `label` is the name of its column.
    Subquery {
        kind: ApplyKind,
        plan: Plan,
        label: String,
    },
    Aggregate(AggregateCall),
    /// `GROUPING(inputs)`.
    Grouping,
    Window {
        partition: Vec<usize>,
        order: Vec<SortKey>,
        call: WindowCall,
    },
    /// If it has several columns, its value is a struct of them.
    Set(SetFunction),
}

impl Deferred {
    pub fn is_subquery(&self) -> bool {
        matches!(self, Deferred::Subquery { .. })
    }

    /// Whether it has a value only once the rows are grouped.
    pub fn is_aggregate(&self) -> bool {
        matches!(self, Deferred::Aggregate(_) | Deferred::Grouping)
    }

    pub fn is_window(&self) -> bool {
        matches!(self, Deferred::Window { .. })
    }

    pub fn is_set(&self) -> bool {
        matches!(self, Deferred::Set(_))
    }
}

/// All that a statement has deferred.
#[derive(Default)]
pub(super) struct Deferrals {
    items: Vec<Rc<Deferred>>,
    /// The subqueries that some plan already has.
    placed: BTreeSet<usize>,
    /// Where the last set-returning call and the last aggregate are written, for errors.
    pub last_set: Option<usize>,
    pub last_aggregate: Option<usize>,
}

impl Deferrals {
    /// Makes a placeholder. Those for one thing are equal, unless it is a volatile subquery.
    pub fn defer(
        &mut self,
        mut item: Deferred,
        inputs: Vec<Expr>,
        result: DataType,
    ) -> Result<Expr> {
        let is_unique = match &mut item {
            Deferred::Subquery { plan, .. } => is_volatile(plan),
            _ => false,
        };
        let found = self.items.iter().position(|other| !is_unique && **other == item);
        let number = found.unwrap_or_else(|| {
            self.items.push(Rc::new(item));
            self.items.len() - 1
        });
        if number >= MAX_DEFERRED {
            let detail = format!("It may have {MAX_DEFERRED} different subqueries and windows.");
            return Err(too_complex(detail));
        }
        let marker = Expr::parameter(MAX_PARAMETERS + number, result);
        Ok(Expr::Coalesce([marker].into_iter().chain(inputs).collect()))
    }

    /// What `expr` stands for, if it is a placeholder.
    pub fn get(&self, expr: &Expr) -> Option<Rc<Deferred>> {
        number(expr).map(|number| Rc::clone(&self.items[number]))
    }

    /// Whether `expr` is a placeholder of some kind.
    pub fn is(&self, expr: &Expr, kind: fn(&Deferred) -> bool) -> bool {
        number(expr).is_some_and(|number| kind(&self.items[number]))
    }

    /// Whether `expr` has a placeholder of some kind anywhere in it.
    pub fn holds(&self, expr: &Expr, kind: fn(&Deferred) -> bool) -> bool {
        !self.items.is_empty() && expr.any(&|node| self.is(node, kind))
    }

    /// Notes that a subquery goes into a plan, and says whether it is for the first time.
    pub fn place(&mut self, placeholder: &Expr) -> bool {
        number(placeholder).is_some_and(|number| self.placed.insert(number))
    }

    /// The name of the column of the last subquery in `expr`.
    pub fn last_label(&self, expr: &Expr) -> Option<&str> {
        let mut last = None;
        expr.visit(&mut |node| {
            if let Some(Deferred::Subquery { label, .. }) = number(node).map(|n| &*self.items[n]) {
                last = Some(label.as_str());
            }
        });
        last
    }
}

fn number(expr: &Expr) -> Option<usize> {
    let Expr::Coalesce(operands) = expr else { return None };
    let Expr::Parameter { index, .. } = operands.first()? else { return None };
    index.checked_sub(MAX_PARAMETERS)
}

/// The inputs of a placeholder.
pub(super) fn inputs(placeholder: &Expr) -> impl Iterator<Item = &Expr> {
    placeholder.children().skip(1)
}

/// Whether two runs of a plan over the same rows may differ.
pub(super) fn is_volatile(plan: &mut Plan) -> bool {
    let mut found = false;
    plan.visit_expressions(&mut |expr| found |= !expr.is_immutable());
    found
}
