//! VALUES.

use freshet_types::{Field, Result, error};
use sqlparser::ast;

use super::{Rows, check_width};
use crate::bind::expression::Site;
use crate::bind::scope::Scope;
use crate::bind::{Binder, refuse};

impl<'a> Binder<'a> {
    /// The rows of VALUES, which are all of one length.
    pub fn value_rows(&self, values: &'a ast::Values) -> Result<Vec<&'a [ast::Expr]>> {
        let ast::Values { explicit_row, value_keyword, rows } = values;
        refuse(&[(*explicit_row, "ROW in VALUES"), (*value_keyword, "VALUE")])?;
        let width = rows.first().map_or(0, |row| row.content.len());
        check_width(width)?;
        if let Some(row) = rows.iter().find(|row| row.content.len() != width) {
            return Err(error!(SyntaxError, "VALUES lists must all be the same length")
                .at(row.content.first().and_then(|first| self.locate.start(first))));
        }
        Ok(rows.iter().map(|row| row.content.as_slice()).collect())
    }

    pub(super) fn values(&mut self, values: &'a ast::Values) -> Result<Rows> {
        self.count_relations(1)?;
        let written = self.value_rows(values)?;
        let scope = Scope::default();
        let site = Site::new(&scope, "VALUES").with_subqueries();
        let mut rows = vec![Vec::new(); written.len()];
        let mut fields = Vec::new();
        for column in 0..written.first().map_or(0, |row| row.len()) {
            let operands = self.operands(written.iter().map(|row| &row[column]), &site)?;
            let (data_type, exprs) = self.unify("VALUES", operands)?;
            rows.iter_mut().zip(exprs).for_each(|(row, expr)| row.push(expr));
            fields.push(Field::new(format!("column{}", column + 1), data_type));
        }
        let types = fields.iter().map(|field| field.data_type.clone()).collect();
        Ok(Rows { plan: self.values_plan(rows, types)?, fields })
    }
}
