//! The definitions of indexes, constraints and views.

use freshet_expr::Expr;
use freshet_types::Reg;
use freshet_types::text::quote_identifier;

use super::expression::Printer;
use super::names::qualified;
use super::{Describer, Listed};
use crate::postgres::oids::{self, Part};
use crate::{Catalog, Kind, Object};

/// The statement that would create an index, or that of a primary key.
pub fn index_definition(catalog: &Catalog, oid: u32) -> Option<String> {
    Describer { catalog: catalog.clone(), path: Vec::new() }.index_definition(oid, 0, false)
}

/// The positions in its table of the columns that an index names after INCLUDE. Without that
/// clause it covers them all, and lists none.
pub fn index_included(_: &Catalog, object: &Object) -> Vec<usize> {
    let is_list = |rest: &str| rest.trim_ascii_start().starts_with('(');
    let after_keys = after_keyword(&object.definition, "on").and_then(|rest| {
        let (_, keys) = rest.split_at(rest.find('(')?);
        after_keyword(keys, "include").filter(|rest| is_list(rest))
    });
    let Some(index) = after_keys.and(object.index.as_ref()) else { return Vec::new() };
    let columns = object.index_columns().iter().zip(&object.relation.columns);
    let included = columns.skip(index.expressions).filter(|(_, column)| !column.hidden);
    included.filter_map(|(value, _)| value.as_column()).collect()
}

/// The query of a view or a materialized view, as it was written.
pub fn view_definition(_: &Catalog, view: &Object) -> Option<String> {
    view_query(view, &view.definition)
}

/// The query in `definition`, which is a statement that would create `view`.
pub fn view_query(view: &Object, definition: &str) -> Option<String> {
    let is_view = matches!(view.kind(), Kind::View | Kind::MaterializedView);
    let query = after_keyword(definition, "as").filter(|_| is_view)?;
    Some(format!(" {};", query.trim_ascii().trim_end_matches(';')))
}

/// What follows the first use of a keyword outside parentheses, quotes and comments.
fn after_keyword<'s>(mut sql: &'s str, keyword: &str) -> Option<&'s str> {
    const SKIPPED: [(&str, &str); 4] = [("\"", "\""), ("'", "'"), ("--", "\n"), ("/*", "*/")];
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    let mut depth = 0;
    loop {
        if let Some((open, close)) = SKIPPED.iter().find(|(open, _)| sql.starts_with(open)) {
            sql = sql[open.len()..].split_once(close)?.1;
            continue;
        }
        let first = sql.chars().next()?;
        let length = sql.find(|c| !is_word(c)).unwrap_or(sql.len()).max(first.len_utf8());
        let (token, rest) = sql.split_at(length);
        if depth == 0 && token.eq_ignore_ascii_case(keyword) {
            return Some(rest);
        }
        depth += i32::from(first == '(') - i32::from(first == ')');
        sql = rest;
    }
}

fn column_names(table: &Object, positions: &[usize]) -> Vec<String> {
    let name = |&at: &usize| quote_identifier(&table.relation.columns[at].name).into_owned();
    positions.iter().map(name).collect()
}

impl Describer {
    /// The statement that would create an index, or with a `column` from 1 that column alone.
    /// `is_pretty` leaves out the parentheses and the schema that are not needed.
    pub fn index_definition(&self, oid: u32, column: i64, is_pretty: bool) -> Option<String> {
        let listed = self.listed(oid)?;
        let (unique, table, keys, included) = match listed {
            Listed::KeyOf(table) => {
                ("UNIQUE ", table, column_names(table, oids::primary_key(table)?), Vec::new())
            }
            Listed::Object(object) => {
                let index = object.index.as_ref()?;
                let table = self.object(index.on.0)?;
                let printer = Printer { relation: &table.relation, is_pretty };
                let key = |value: &Expr| printer.index_key(value);
                let keys = object.index_columns().iter().take(index.expressions).map(key).collect();
                ("", table, keys, column_names(table, &index_included(&self.catalog, object)))
            }
        };
        if column != 0 {
            let position = usize::try_from(column - 1).unwrap_or(usize::MAX);
            return Some(keys.into_iter().chain(included).nth(position).unwrap_or_default());
        }
        let (name, keys) = (qualified(None, &listed.name()), keys.join(", "));
        let on = self.relation_name(table, is_pretty);
        let mut statement = format!("CREATE {unique}INDEX {name} ON {on} USING btree ({keys})");
        if !included.is_empty() {
            statement += &format!(" INCLUDE ({})", included.join(", "));
        }
        Some(statement)
    }

    /// A constraint as CREATE TABLE writes it.
    pub fn constraint_definition(&self, oid: u32) -> Option<String> {
        let table = self.keyed_table(Part::KeyConstraint, oid)?;
        Some(format!("PRIMARY KEY ({})", column_names(table, oids::primary_key(table)?).join(", ")))
    }

    /// The rule that stands for a view, whose text `query` gives.
    pub fn rule_definition(
        &self,
        oid: u32,
        is_pretty: bool,
        query: impl Fn(&Object) -> Option<String>,
    ) -> Option<String> {
        let view = self.whole(Part::Rule, oid)?;
        let (name, query) = (self.relation_name(view, is_pretty), query(view)?);
        Some(format!("CREATE RULE \"_RETURN\" AS\n    ON SELECT TO {name} DO INSTEAD {query}"))
    }

    fn relation_name(&self, object: &Object, is_pretty: bool) -> String {
        match is_pretty {
            true => self.name(Reg::Class, object.id.0),
            false => qualified(Some(&object.schema), &object.name),
        }
    }
}
