//! Names of objects: `[database.][schema.]name`. Without a schema, a name is looked for along the
//! search path. In a view or function that is being inlined, it means what it first meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::{DATABASE, Object, ObjectId, Reference, SYSTEM_SCHEMA};
use freshet_types::{Error, Result, error};
use sqlparser::ast;

use super::Binder;
use crate::parse::position;
use crate::parse::syntax::{Name, Path};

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

fn spells(reference: &Reference, path: &[Name]) -> bool {
    reference.path.iter().eq(path.iter().map(|name| &name.text))
}

impl<'a> Binder<'a> {
    /// The schemas of the search path that exist.
    pub(super) fn search_path(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let catalog = self.context.catalog;
        self.context
            .search_path
            .iter()
            .map(String::as_str)
            .filter(move |s| catalog.find("", s).is_some())
    }

    /// The objects that a name may mean, the likeliest first.
    fn candidates<I: IntoIterator<Item = &'a Arc<Object>>>(
        &self,
        path: &[Name],
        in_schema: impl Fn(&str, &str) -> I,
    ) -> Result<Vec<&'a Arc<Object>>> {
        let catalog = self.context.catalog;
        Ok(match (self.defining.inlined, split(path)?) {
            (Some(inlined), _) => {
                let meant = inlined.references.iter().filter(|reference| spells(reference, path));
                meant.filter_map(|reference| catalog.get(reference.object)).collect()
            }
            (None, (Some(schema), name)) => in_schema(schema, name).into_iter().collect(),
            (None, (None, name)) => self.search_path().flat_map(|s| in_schema(s, name)).collect(),
        })
    }

    pub(super) fn find(&self, path: &[Name]) -> Result<Option<&'a Arc<Object>>> {
        let catalog = self.context.catalog;
        let found = self.candidates(path, |schema, name| catalog.find(schema, name))?;
        Ok(found.into_iter().find(|object| object.function().is_none()))
    }

    pub(super) fn functions_named(&self, path: &[Name]) -> Result<Vec<&'a Arc<Object>>> {
        let catalog = self.context.catalog;
        let named = |schema: &str, name: &str| catalog.functions(schema, name).collect::<Vec<_>>();
        let mut found = self.candidates(path, named)?;
        found.retain(|object| object.function().is_some());
        Ok(found)
    }

    /// The relation of this name, on which a definition that is being made then depends.
    pub(super) fn object(&self, path: &[Name]) -> Result<&'a Arc<Object>> {
        let object = self.find(path)?.ok_or_else(|| self.undefined_relation(path))?;
        self.note_reference(path, object);
        Ok(object)
    }

    pub(super) fn note_reference(&self, path: &[Name], object: &Object) {
        let Some(references) = &self.defining.references else { return };
        let token = self.locate.0.partition_point(|t| position(t.span) < path[0].position);
        let mut references = references.borrow_mut();
        if let Some(known) =
            references.iter_mut().find(|r| r.object == object.id && spells(r, path))
        {
            return known.tokens.push(token);
        }
        let columns = object.relation.columns.iter();
        references.push(Reference {
            path: path.iter().map(|name| name.text.clone()).collect(),
            tokens: vec![token],
            object: object.id,
            schema: object.schema.clone(),
            columns: columns.map(|column| (column.name.clone(), column.hidden)).collect(),
            used: BTreeSet::new(),
        });
    }

    /// Records that the definition being made needs these columns of an object that it has named.
    pub(super) fn note_use(&mut self, object: ObjectId, columns: BTreeSet<usize>) {
        let references = self.defining.references.iter_mut().flat_map(|all| all.get_mut());
        references.filter(|r| r.object == object).for_each(|r| r.used.extend(&columns));
    }

    /// The schema and the name of an object that is to be created.
    pub(super) fn creation_name(&self, path: &[Name]) -> Result<(String, String)> {
        let (schema, name) = split(path)?;
        Ok((self.creation_schema(schema).map_err(|error| error.at(start(path)))?, name.to_owned()))
    }

    pub(super) fn creation_schema(&self, written: Option<&str>) -> Result<String> {
        match written.or_else(|| self.search_path().next()) {
            None => Err(error!(InvalidSchemaName, "no schema has been selected to create in")),
            Some(SYSTEM_SCHEMA) => {
                Err(error!(InsufficientPrivilege, "permission denied for schema {SYSTEM_SCHEMA}"))
            }
            Some(schema) => Ok(self.context.catalog.schema(schema)?.name.clone()),
        }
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
