//! LIMIT, OFFSET and FETCH.

use freshet_expr::Expr;
use freshet_plan::{ApplyKind, Plan};
use freshet_types::{DataType, Datum, Result, error};
use sqlparser::ast::{self, LimitClause};

use super::Draft;
use crate::bind::expression::Site;
use crate::bind::scope::Scope;
use crate::bind::{Binder, refuse};

impl<'a> Binder<'a> {
    pub(super) fn limited(
        &mut self,
        draft: Draft<'a>,
        clause: Option<&'a LimitClause>,
        fetch: Option<&'a ast::Fetch>,
    ) -> Result<Draft<'a>> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse(&[(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|ast::Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { .. }) => {
                return Err(error!(SyntaxError, "LIMIT #,# syntax is not supported")
                    .with_hint("Use separate LIMIT and OFFSET clauses."));
            }
        };
        let mut limit = self.row_count(limit, &draft, "LIMIT")?;
        let offset = self.row_count(offset, &draft, "OFFSET")?;
        let mut ties = Vec::new();
        if let Some(ast::Fetch { with_ties, percent, quantity }) = fetch {
            refuse(&[(*percent, "FETCH ... PERCENT")])?;
            if limit.is_some() {
                return Err(error!(SyntaxError, "multiple LIMIT clauses not allowed"));
            }
            let one = Expr::constant(Datum::Int(1), DataType::Int8);
            limit = self.row_count(quantity.as_ref(), &draft, "LIMIT")?.or(Some(one));
            if *with_ties && draft.order.is_empty() {
                return Err(error!(
                    SyntaxError,
                    "WITH TIES cannot be specified without ORDER BY clause"
                ));
            }
            ties.extend(draft.order.iter().filter(|_| *with_ties));
        }
        if limit.is_none() && offset.is_none() {
            return Ok(draft);
        }
        let sorted = |plan: Plan| match draft.order.is_empty() {
            true => plan,
            false => Plan::Sort { input: plan.into(), keys: draft.order.clone() },
        };
        let mut counts = [limit, offset];
        let computed = self.pass_counts(&mut counts)?;
        let [limit, offset] = counts;
        let mut plan = Plan::Limit { input: sorted(draft.plan).into(), limit, offset, ties };
        if let Some(counts) = computed {
            let columns = counts.width()..counts.width() + plan.width();
            plan = sorted(self.apply(ApplyKind::Inner, counts, plan).select(columns));
        }
        Ok(Draft { plan, is_sorted: true, ..draft })
    }

    /// A count with a subquery in it is computed by a plan of one row, which is returned, and
    /// reaches the limit as a free value.
    fn pass_counts(&mut self, counts: &mut [Option<Expr>; 2]) -> Result<Option<Plan>> {
        let mut computed = Vec::new();
        for count in counts.iter_mut().flatten() {
            if self.has_subquery(count) {
                let column = Expr::column(computed.len(), DataType::Int8);
                computed
                    .push(std::mem::replace(count, self.outer.free(self.outer.depth(), column)));
            }
        }
        if computed.is_empty() {
            return Ok(None);
        }
        self.refuse_if_streaming("a subquery in LIMIT or OFFSET").map_err(|error| {
            error.with_hint("Compare row_number() OVER (ORDER BY ...) with the subquery instead.")
        })?;
        self.project(Plan::unit(), computed).map(Some)
    }

    fn row_count(
        &mut self,
        written: Option<&'a ast::Expr>,
        draft: &Draft,
        clause: &'static str,
    ) -> Result<Option<Expr>> {
        let Some(written) = written else { return Ok(None) };
        let scope = Scope::of_fields(&draft.fields);
        let operand = self.operand(written, &Site::new(&scope, clause).with_subqueries())?;
        let count = self.argument_of(clause, operand, &DataType::Int8)?;
        if !count.columns().is_empty() {
            let message = format!("argument of {clause} must not contain variables");
            return Err(error!(InvalidColumnReference, "{message}").at(self.locate.start(written)));
        }
        Ok(Some(count))
    }
}
