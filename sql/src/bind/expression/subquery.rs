//! Subqueries in expressions. Each becomes a placeholder for an `Apply`.

use freshet_expr::{AggregateFunction, Expr};
use freshet_plan::{Aggregate, AggregateCall, ApplyKind, Plan};
use freshet_types::{DataType, Result, error};
use sqlparser::ast;

use super::{Site, negated_if};
use crate::bind::Binder;
use crate::bind::coerce::{Operand, Value, anonymous};
use crate::bind::deferred::Deferred;
use crate::bind::query::{Draft, Rows, Wanted};

impl<'a> Binder<'a> {
    fn subquery(&mut self, query: &'a ast::Query, site: &Site) -> Result<Draft<'a>> {
        self.inside(site, |binder| binder.draft(query, Wanted::Types(&[])))
    }

    /// The placeholder for a plan that reads the current row through free values.
    fn correlated(&mut self, kind: ApplyKind, mut plan: Plan, label: &str) -> Result<Expr> {
        let arguments = self.outer.close(&mut plan);
        let result = match kind {
            ApplyKind::Scalar => plan.types().remove(0),
            _ => DataType::Bool,
        };
        let label = label.to_owned();
        self.deferred.defer(Deferred::Subquery { kind, plan, label }, arguments, result)
    }

    /// The value of a plan of one column, in which `Expr::Outer` means one of `arguments`.
    pub fn scalar_subplan(
        &mut self,
        plan: Plan,
        arguments: Vec<Expr>,
        site: &Site,
    ) -> Result<Expr> {
        site.check_subquery()?;
        let (kind, result, label) = (ApplyKind::Scalar, plan.types().remove(0), String::new());
        self.deferred.defer(Deferred::Subquery { kind, plan, label }, arguments, result)
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query, site: &Site) -> Result<Expr> {
        let Rows { plan, fields } = self.subquery(query, site)?.unordered();
        check_one_column(fields.len())?;
        self.correlated(ApplyKind::Scalar, plan, &fields[0].name)
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query, site: &Site) -> Result<Expr> {
        let plan = self.subquery(query, site)?.plan.project(Vec::new());
        self.correlated(ApplyKind::Exists, plan, "exists")
    }

    /// The columns of a subquery of at most one row, as `written` in a row comparison.
    pub fn row_subquery(
        &mut self,
        query: &'a ast::Query,
        written: &'a ast::Expr,
        site: &Site,
    ) -> Result<Vec<Operand<'a>>> {
        let plan = self.subquery(query, site)?.unordered().plan;
        let row = anonymous(plan.columns())?;
        let value = self.correlated(ApplyKind::Scalar, plan.project(vec![row]), "row")?;
        let fields = self.fields_of(&value)?.unwrap_or_default().into_iter();
        Ok(fields.map(|(_, field)| Operand { value: Value::Typed(field), written }).collect())
    }

    /// `ARRAY(query)`.
    pub fn array_subquery(&mut self, query: &'a ast::Query, site: &Site) -> Result<Expr> {
        let Draft { plan, fields, order, .. } = self.subquery(query, site)?;
        check_one_column(fields.len())?;
        let element = &fields[0].data_type;
        let empty = Expr::array(Vec::new(), element.clone());
        empty.data_type().check_size()?;
        let function = AggregateFunction::resolve("array_agg", &[Some(element.clone())])?;
        let call =
            AggregateCall { function, arguments: vec![0], distinct: false, filter: None, order };
        let list = Aggregate { input: plan.into(), group: Vec::new(), calls: vec![call] };
        let list = Plan::Aggregate(list);
        let array = Expr::Coalesce(vec![list.columns().remove(0), empty]);
        self.correlated(ApplyKind::Scalar, list.project(vec![array]), "array")
    }

    /// `left name ANY (query)`, or ALL, which is true unless the test is false for some row. The
    /// operator is at `position`.
    pub(super) fn any_row(
        &mut self,
        mut left: Operand<'a>,
        (name, position): (&str, Option<usize>),
        query: &'a ast::Query,
        all: bool,
        site: &Site,
    ) -> Result<Expr> {
        let plan = self.subquery(query, site)?.unordered().plan;
        let mut columns: Vec<_> = plan.columns().into_iter().map(|c| left.replaced(c)).collect();
        let is_struct = |column| self.type_of(column).is_some_and(|t| t.fields().is_some());
        let width = match (&left.value, &columns[..]) {
            (Value::Row(_), [only]) if is_struct(only) => None,
            (Value::Row(fields), _) => Some(fields.len()),
            _ => None,
        };
        check_columns(columns.len(), width.unwrap_or(1)).map_err(|error| error.at(position))?;
        let right = match width {
            Some(_) => Operand { value: Value::Row(columns), written: left.written },
            None => columns.remove(0),
        };
        self.pass_in(&mut left)?;
        let test = match (name, all) {
            ("<>", true) => self.compare("=", left, right),
            _ => self.compare(name, left, right).and_then(|test| match test.data_type() {
                DataType::Bool => Ok(negated_if(all, test)),
                other => Err(error!(
                    DatatypeMismatch,
                    "row comparison operator must yield type boolean, not type {other}"
                )),
            }),
        };
        let test = test.map_err(|error| error.at(position))?;
        let found = self.correlated(ApplyKind::Any, plan.project(vec![test]), "?column?")?;
        Ok(negated_if(all, found))
    }

    /// Makes an operand over the current row usable inside a subquery.
    fn pass_in(&mut self, operand: &mut Operand) -> Result<()> {
        match &mut operand.value {
            Value::Typed(Expr::Constant { .. }) => {}
            Value::Typed(expr) => {
                let copy = self.copy_expr(expr)?;
                *expr = self.outer.free(self.outer.depth(), copy);
            }
            Value::Row(fields) => fields.iter_mut().try_for_each(|field| self.pass_in(field))?,
            Value::String(_) | Value::Null | Value::Parameter(_) => {}
        }
        Ok(())
    }
}

fn check_one_column(columns: usize) -> Result<()> {
    match columns {
        1 => Ok(()),
        _ => Err(error!(SyntaxError, "subquery must return only one column")),
    }
}

/// Checks the width of a subquery against that of the row it is compared with.
pub(super) fn check_columns(found: usize, wanted: usize) -> Result<()> {
    match found.cmp(&wanted) {
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Less => Err(error!(SyntaxError, "subquery has too few columns")),
        std::cmp::Ordering::Greater => Err(error!(SyntaxError, "subquery has too many columns")),
    }
}
