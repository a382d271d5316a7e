//! Names of objects: `[database.][schema.]name`. Without a schema, a name is looked for along the
//! search path. In a view or function that is being inlined, it means what it first meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::{
    Kind, Object, ObjectId, Privilege, Reference, SYSTEM_SCHEMA, SearchPath, TEMPORARY_SCHEMA,
    UNASSIGNED, session_of_schema,
};
use freshet_types::{Error, Result, error};
use sqlparser::ast;

use super::Binder;
use crate::Context;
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
    match path {
        [name] => Ok((None, &name.text)),
        [schema, name] | [_, schema, name] => Ok((Some(&schema.text), &name.text)),
        _ => {
            let message = "improper qualified name (too many dotted names)";
            Err(error!(SyntaxError, "{message}: {}", dotted(path)).at(start(path)))
        }
    }
}

fn spells(reference: &Reference, path: &[Name]) -> bool {
    reference.path.iter().eq(path.iter().map(|name| &name.text))
}

impl<'a> Binder<'a> {
    pub(super) fn search_path(&self) -> SearchPath<'a> {
        let Context { catalog, search_path, role, user, temporary_schema, .. } = self.context;
        SearchPath { catalog, written: search_path, role, user, temporary: temporary_schema }
    }

    /// As [`split`], for a name that must be in the session's database.
    pub(super) fn local_name<'p>(&self, path: &'p [Name]) -> Result<(Option<&'p str>, &'p str)>
    where
        'a: 'p,
    {
        match path {
            [database, _, _] if database.text != self.context.catalog.database_name() => {
                let message = "cross-database references are not implemented";
                Err(error!(FeatureNotSupported, "{message}: \"{}\"", dotted(path)).at(start(path)))
            }
            _ => {
                let (schema, name) = split(path)?;
                Ok((schema.map(|schema| self.meant_schema(schema)).transpose()?, name))
            }
        }
    }

    fn meant_schema<'p>(&self, written: &'p str) -> Result<&'p str>
    where
        'a: 'p,
    {
        let own = self.context.temporary_schema;
        if written == TEMPORARY_SCHEMA || written == own {
            return Ok(own);
        }
        match session_of_schema(written) {
            Some(_) => {
                Err(error!(FeatureNotSupported, "cannot access temporary tables of other sessions"))
            }
            None => Ok(written),
        }
    }

    /// The objects that a name may mean, the likeliest first.
    fn candidates<I: IntoIterator<Item = &'a Arc<Object>>>(
        &self,
        path: &[Name],
        in_schema: impl Fn(&str, &str) -> I,
    ) -> Result<Vec<&'a Arc<Object>>> {
        let catalog = self.context.catalog;
        if let Some(inlined) = self.defining.inlined {
            let meant = inlined.references.iter().filter(|reference| spells(reference, path));
            return Ok(meant.filter_map(|reference| catalog.get(reference.object)).collect());
        }
        Ok(match self.local_name(path)? {
            (Some(schema), name) => {
                catalog
                    .find("", schema)
                    .map_or(Ok(()), |s| self.check_privilege(Privilege::Usage, s))?;
                in_schema(schema, name).into_iter().collect()
            }
            (None, name) => {
                self.search_path().searched().flat_map(|s| in_schema(s, name)).collect()
            }
        })
    }

    pub(super) fn find(&self, path: &[Name]) -> Result<Option<&'a Arc<Object>>> {
        self.find_of(Kind::Table, path)
    }

    /// The object that has this name among those that share their names with `kind`.
    pub(super) fn find_of(&self, kind: Kind, path: &[Name]) -> Result<Option<&'a Arc<Object>>> {
        let catalog = self.context.catalog;
        let found = self.candidates(path, |schema, name| catalog.find_of(kind, schema, name))?;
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
        let (schema, name) = self.local_name(path)?;
        Ok((self.creation_schema(schema).map_err(|error| error.at(start(path)))?, name.to_owned()))
    }

    pub(super) fn creation_schema(&self, written: Option<&str>) -> Result<String> {
        let name = written.or_else(|| self.search_path().listed().next());
        let name = name
            .ok_or_else(|| error!(InvalidSchemaName, "no schema has been selected to create in"))?;
        if self.meant_schema(name)? == self.context.temporary_schema {
            return Ok(self.context.temporary_schema.to_owned());
        }
        match self.context.catalog.schema(name)?.database {
            UNASSIGNED => Err(error!(InsufficientPrivilege, "permission denied for schema {name}")),
            _ => Ok(name.to_owned()),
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
