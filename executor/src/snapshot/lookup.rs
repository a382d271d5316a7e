//! A SELECT of one row by its key, answered without building a query.
//!
//! Applications send these by the thousand, and compiling the plan would cost more than the read.

use freshet_catalog::{Body, Catalog, ObjectId};
use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_types::{Batch, Result, key, row};

use super::Snapshot;
use crate::operators::lists::ListColumns;
use crate::placement::Distribution;
use crate::placement::routing::is_subset;
use crate::state::layout;

/// The view that `plan` reads, if it reads nothing else, and only rows that a cluster has on one node.
pub fn view_of_look_up(mut plan: &Plan, catalog: &Catalog) -> Option<ObjectId> {
    let scan = loop {
        plan = match plan {
            Plan::Scan(scan) => break scan,
            Plan::Project { input, .. }
            | Plan::Filter { input, .. }
            | Plan::Sort { input, .. }
            | Plan::Limit { input, .. } => input,
            Plan::TopN(top) => &top.input,
            _ => return None,
        };
    };
    let view = catalog.get(scan.relation).filter(|it| matches!(it.body, Body::View(_)))?;
    let sought = scan.key.get(..scan.lookup.len()).filter(|sought| !sought.is_empty())?;
    is_subset(&Distribution::of(view).columns, sought).then_some(view.id)
}

impl Snapshot {
    /// The answer to `plan` for a packed row of parameters, if it only picks columns of the row
    /// that has a given key. Any other plan needs a [`Query`](crate::Query).
    pub fn look_up(&self, plan: &Plan, parameters: &[u8]) -> Result<Option<Batch>> {
        let (input, outputs) = match plan {
            Plan::Project { input, outputs } => (&**input, Some(outputs)),
            _ => (plan, None),
        };
        let Some(scan) = input.as_key_lookup() else { return Ok(None) };
        let Some(object) = self.catalog().get(scan.relation) else { return Ok(None) };
        if !matches!(object.body, Body::Table(_) | Body::View(_))
            || outputs.into_iter().flatten().any(|output| output.as_column().is_none())
            || !ListColumns::of_object(object, |column| scan.used[column]).to_vec().is_empty()
        {
            return Ok(None);
        }
        let mut key = Vec::with_capacity(32);
        for value in &scan.lookup {
            let value = match value {
                Expr::Constant { value, .. } => Some(row::datum(value, 0)),
                Expr::Parameter { index, .. } => row::datums(parameters).nth(*index),
                _ => None,
            };
            // A view may store a row under NULL, which equals nothing.
            let Some(value) = value.filter(|value| !value.is_null()) else { return Ok(None) };
            key::push(&mut key, value);
        }
        object.check_readable()?;
        let (mut found, mut rows) = (Vec::new(), Batch::new());
        if self.get_row(object, &layout::stored_key(&key), &|_| false, &mut found)? {
            rows.push_with(1, |out| match outputs {
                None => out.extend_from_slice(&found),
                Some(outputs) => {
                    let mut rest = found.as_slice();
                    let packed = || (!rest.is_empty()).then(|| row::take_packed(&mut rest));
                    let columns: Vec<_> = std::iter::from_fn(packed).collect();
                    for column in outputs.iter().filter_map(Expr::as_column) {
                        out.extend_from_slice(columns[column]);
                    }
                }
            });
        }
        Ok(Some(rows))
    }
}
