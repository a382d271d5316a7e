//! Names of objects: `[database.][schema.]name`. Without a schema, a name is in the default one.

use std::sync::Arc;

use freshet_catalog::{DATABASE, DEFAULT_SCHEMA, Object, SYSTEM_SCHEMA};
use freshet_types::{Error, Result, error};
use sqlparser::ast;

use super::Binder;
use crate::parse::syntax::{Name, Path};

/// The schemas, in alphabetical order.
pub(super) const SCHEMAS: [&str; 2] = [SYSTEM_SCHEMA, DEFAULT_SCHEMA];

pub(super) fn path(name: &ast::ObjectName) -> Result<Path> {
    let parts = name.0.iter().map(|part| match part.as_ident() {
        Some(ident) if ident.quote_style != Some('\'') => Ok(Name::from(ident)),
        _ => Err(error!(SyntaxError, "syntax error").with_detail("Expected a name.")),
    });
    parts.collect()
}

/// The name of a column where no qualifier is allowed.
pub(super) fn unqualified(name: &ast::ObjectName) -> Result<Name> {
    <[Name; 1]>::try_from(path(name)?).map(|[name]| name).map_err(|path| {
        error!(SyntaxError, "column name \"{}\" cannot be qualified here", dotted(&path))
            .at(start(&path))
    })
}

pub(super) fn dotted(path: &[Name]) -> String {
    path.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(".")
}

pub(super) fn start(path: &[Name]) -> Option<usize> {
    path.first().map(|name| name.position)
}

/// The schema, if one is written, and the name.
pub(super) fn split(path: &[Name]) -> Result<(Option<&str>, &str)> {
    let error = match path {
        [name] => return Ok((None, &name.text)),
        [schema, name] => return Ok((Some(&schema.text), &name.text)),
        [database, schema, name] if database.text == DATABASE => {
            return Ok((Some(&schema.text), &name.text));
        }
        [_, _, _] => {
            let message = "cross-database references are not implemented";
            error!(FeatureNotSupported, "{message}: \"{}\"", dotted(path))
        }
        _ => {
            error!(SyntaxError, "improper qualified name (too many dotted names): {}", dotted(path))
        }
    };
    Err(error.at(start(path)))
}

pub(super) fn check_schema(schema: &str) -> Result<()> {
    match SCHEMAS.contains(&schema) {
        true => Ok(()),
        false => Err(error!(InvalidSchemaName, "schema \"{schema}\" does not exist")),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn find(&self, path: &[Name]) -> Result<Option<&'a Arc<Object>>> {
        let (schema, name) = split(path)?;
        Ok(self.context.catalog.find(schema.unwrap_or(DEFAULT_SCHEMA), name))
    }

    pub(super) fn object(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        self.find(path)?.ok_or_else(|| self.undefined_relation(path))
    }

    fn undefined_relation(&self, path: &[Name]) -> Error {
        let name = dotted(&path[path.len().saturating_sub(2)..]);
        let error = error!(UndefinedTable, "relation \"{name}\" does not exist").at(start(path));
        match self.context.catalog.find(SYSTEM_SCHEMA, &name) {
            Some(_) => error.with_hint(format!("The system table is {SYSTEM_SCHEMA}.{name}.")),
            None => error,
        }
    }
}
