//! Names of columns and rows, `*`, and the fields and elements selected from a value.

use freshet_expr::{Coercion, Expr, can_cast};
use freshet_types::{DataType, Result, error};
use sqlparser::ast::{self, AccessExpr, Subscript};

use super::{Site, is_keyword};
use crate::bind::lower::Named;
use crate::bind::{Binder, name};
use crate::parse::syntax::Name;

impl<'a> Binder<'a> {
    /// A name means a column of the innermost query that has one, or else the row of a table.
    pub(super) fn column(&mut self, written: &[&ast::Ident], site: &Site) -> Result<Expr> {
        let path: Vec<Name> = written.iter().copied().map(Name::from).collect();
        let Some((name, qualifier)) = path.split_last() else {
            return Err(error!(SyntaxError, "syntax error"));
        };
        let found = self.outer.search(site.scope, name, |scope| scope.find(qualifier, name))?;
        if let Some((depth, column)) = found {
            return self.reach((depth, column.expr.clone()), path[0].position, site);
        }
        if qualifier.is_empty()
            && self.outer.search(site.scope, name, |s| s.table(&path))?.is_some()
        {
            return self.whole_row(&path, site);
        }
        if let Some(parameter) = self.function_parameter(&path) {
            return Ok(parameter);
        }
        if !qualifier.is_empty() {
            return Err(self.outer.missing_table(site.scope, qualifier));
        }
        let words = ["user", "current_role", "current_schema"];
        let is_function = words.iter().any(|word| is_keyword(written[0], word));
        let value = if is_function { self.session_value(&name.text)? } else { None };
        value.ok_or_else(|| error!(UndefinedColumn, "column \"{}\" does not exist", name.text))
    }

    /// The row of a table, as a struct.
    pub fn whole_row(&mut self, table: &[Name], site: &Site) -> Result<Expr> {
        let (depth, found) = self.outer.table(site.scope, table)?;
        self.reach((depth, found.row()?), table[0].position, site)
    }

    /// The columns of `qualifier.*`, or of a bare `*` at `position`.
    pub fn star(&mut self, qualifier: &[Name], position: usize, site: &Site) -> Result<Named> {
        let (depth, columns) = match qualifier {
            [] if site.scope.width == 0 && site.scope.tables.is_empty() => {
                let message = "SELECT * with no tables specified is not valid";
                return Err(error!(SyntaxError, "{message}").at(position));
            }
            [] => (self.outer.depth(), site.scope.columns.clone()),
            _ => {
                let (depth, table) = self.outer.table(site.scope, qualifier)?;
                (depth, table.columns.clone())
            }
        };
        self.count_copy(columns.len())?;
        let visible = columns.into_iter().filter(|column| !column.hidden);
        visible.map(|c| Ok((c.name, self.reach((depth, c.expr), position, site)?))).collect()
    }

    /// The columns of `table.*` or the fields of `(value).*`; `None` for any other expression.
    pub fn expand(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Option<Named>> {
        match written {
            ast::Expr::QualifiedWildcard(table, _) => {
                let table = name::path(table)?;
                self.star(&table, table[0].position, site).map(Some)
            }
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                let Some((AccessExpr::Dot(ast::Expr::Identifier(last)), chain)) =
                    access_chain.split_last()
                else {
                    return Ok(None);
                };
                if !is_keyword(last, "*") {
                    return Ok(None);
                }
                let value = self.access(root, chain, site)?;
                let fields = self.fields_of(&value)?;
                let data_type = value.data_type();
                let error = || error!(WrongObjectType, "type {data_type} is not composite");
                fields.ok_or_else(error).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The fields of a value, if it is a struct.
    pub fn fields_of(&mut self, value: &Expr) -> Result<Option<Named>> {
        let Some(fields) = value.data_type().fields() else { return Ok(None) };
        let fields = fields.iter().enumerate();
        let fields = fields.map(|(at, f)| Ok((f.name.clone(), self.copy_expr(value)?.field(at))));
        fields.collect::<Result<_>>().map(Some)
    }

    /// A value followed by subscripts and field names.
    pub(super) fn access(
        &mut self,
        root: &'a ast::Expr,
        mut chain: &'a [AccessExpr],
        site: &Site,
    ) -> Result<Expr> {
        let value = match root {
            // Without parentheses, the names before the first subscript all belong to the column.
            ast::Expr::Identifier(first) => {
                let mut path = vec![first];
                while let [AccessExpr::Dot(ast::Expr::Identifier(next)), rest @ ..] = chain {
                    path.push(next);
                    chain = rest;
                }
                self.column(&path, site)?
            }
            _ => self.expression(root, site)?,
        };
        self.select_from(value, chain, site)
    }

    fn select_from(&mut self, value: Expr, chain: &'a [AccessExpr], site: &Site) -> Result<Expr> {
        let Some((step, rest)) = chain.split_first() else { return Ok(value) };
        let is_subscript = |step: &&AccessExpr| matches!(step, AccessExpr::Subscript(_));
        let is_slice = |step| matches!(step, &AccessExpr::Subscript(Subscript::Slice { .. }));
        let (subscripts, after) = chain.split_at(chain.iter().take_while(is_subscript).count());
        if subscripts.iter().any(is_slice) {
            let bounds = subscripts.iter().map(|step| self.slice_bounds(step, site));
            let value = value.slice(bounds.collect::<Result<_>>()?)?;
            return self.nested(|binder| binder.select_from(value, after, site));
        }
        let value = match step {
            AccessExpr::Dot(ast::Expr::Identifier(name)) if !is_keyword(name, "*") => {
                field(value, &name.into())?
            }
            AccessExpr::Subscript(Subscript::Index { index }) => {
                let index = match value.data_type() {
                    DataType::Jsonb => self.expression(index, site)?,
                    _ => self.array_index(index, site)?,
                };
                value.subscript(index)?
            }
            // As a value `(row).*` is the row, just as `table.*` is.
            AccessExpr::Dot(ast::Expr::Identifier(_)) if value.data_type().fields().is_some() => {
                value
            }
            _ => {
                let message = "row expansion via \"*\" is not supported here";
                return Err(error!(FeatureNotSupported, "{message}"));
            }
        };
        self.nested(|binder| binder.select_from(value, rest, site))
    }

    /// Beside a slice, `[n]` means `[:n]`.
    fn slice_bounds(&mut self, step: &'a AccessExpr, site: &Site) -> Result<[Option<Expr>; 2]> {
        let bounds = match step {
            AccessExpr::Subscript(Subscript::Index { index }) => [None, Some(index)],
            AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                [lower_bound.as_ref(), upper_bound.as_ref()]
            }
            _ => return Err(error!(SyntaxError, "syntax error at or near \":\"")),
        };
        let [from, to] = bounds.map(|bound| bound.map(|bound| self.array_index(bound, site)));
        Ok([from.transpose()?, to.transpose()?])
    }

    fn array_index(&mut self, written: &'a ast::Expr, site: &Site) -> Result<Expr> {
        let operand = self.operand(written, site)?;
        let converts = |found: DataType| can_cast(&found, &DataType::Int4, Coercion::Assignment);
        if !self.type_of(&operand).is_none_or(converts) {
            return Err(error!(DatatypeMismatch, "array subscript must have type integer")
                .at(self.locate.start(written)));
        }
        self.coerce(operand, &DataType::Int4, Coercion::Assignment)
    }
}

fn field(value: Expr, Name { text: name, .. }: &Name) -> Result<Expr> {
    let data_type = value.data_type();
    let Some(fields) = data_type.fields() else {
        let message = format!("column notation .{name} applied to type {data_type}");
        return Err(error!(WrongObjectType, "{message}, which is not a composite type"));
    };
    match fields.iter().position(|field| field.name == *name) {
        Some(index) => Ok(value.field(index)),
        None => {
            Err(error!(UndefinedColumn, "could not identify column \"{name}\" in record data type"))
        }
    }
}
