//! Finding the object that a statement is about; DROP and COMMENT.

use std::sync::Arc;

use freshet_catalog::{Alteration, FIRST_USER_ID, Kind, Object};
use freshet_types::{Error, Result, SqlState, error};

use super::dml::column_named;
use super::function::parameter_fields;
use crate::Command;
use crate::bind::Binder;
use crate::parse::syntax::{Name, Target};

pub(super) fn wrong_kind(object: &Object, kind: Kind) -> Error {
    error!(WrongObjectType, "\"{}\" is not {}", object.name, kind.indefinite())
}

pub(super) fn check_schema_name(name: &str) -> Result<()> {
    match name.starts_with("pg_") || name == "information_schema" {
        true => Err(error!(ReservedName, "unacceptable schema name \"{name}\"")
            .with_detail("The name is reserved for system schemas.")),
        false => Ok(()),
    }
}

/// Refuses to `verb` one of the system's own objects.
pub(super) fn check_owned(object: &Object, verb: &str) -> Result<()> {
    match object.id < FIRST_USER_ID {
        true => Err(error!(InsufficientPrivilege, "permission denied: cannot {verb} {object}")),
        false => Ok(()),
    }
}

/// Refuses an object that is not of the kind for which a statement was written.
pub(super) fn check_kind(object: &Object, kind: Kind, verb: &str) -> Result<()> {
    let actual = object.kind();
    match actual == kind {
        true => Ok(()),
        false => Err(wrong_kind(object, kind).with_hint(format!(
            "Use {} for {}.",
            actual.tag(verb),
            actual.indefinite()
        ))),
    }
}

impl<'a> Binder<'a> {
    /// The object that a target names. A relation may be of any kind.
    pub(super) fn target(&self, target: &Target) -> Result<&'a Arc<Object>> {
        let Target { kind, path, parameters } = target;
        let (catalog, (schema, name)) = (self.context.catalog, self.local_name(path)?);
        schema.into_iter().try_for_each(|schema| catalog.schema(schema).map(drop))?;
        let missing = format!("{} \"{name}\" does not exist", kind.name());
        match kind {
            Kind::Schema => return catalog.schema(name),
            Kind::Role => return catalog.role(name),
            Kind::Database => return catalog.find_database(name),
            Kind::Function => {}
            Kind::Secret | Kind::Connection => {
                return self
                    .find_of(*kind, path)?
                    .ok_or_else(|| error!(UndefinedObject, "{missing}"));
            }
            Kind::Index => {
                return self.find(path)?.ok_or_else(|| error!(UndefinedObject, "{missing}"));
            }
            _ => return self.find(path)?.ok_or_else(|| error!(UndefinedTable, "{missing}")),
        }
        let mut functions = self.functions_named(path)?;
        if let Some(parameters) = parameters {
            let fields = parameter_fields(parameters)?;
            let types = || fields.iter().map(|field| &field.data_type);
            functions.retain(|object| object.function().is_some_and(|f| f.types().eq(types())));
            functions.truncate(1);
        }
        match functions[..] {
            [only] => Ok(only),
            [] => Err(error!(UndefinedFunction, "{missing}")),
            _ => Err(error!(AmbiguousFunction, "function name \"{name}\" is not unique")
                .with_hint("Specify the argument list to select the function unambiguously.")),
        }
    }

    /// As [`Binder::target`], but with IF EXISTS a missing object is only a notice.
    pub(super) fn optional_target(
        &mut self,
        target: &Target,
        if_exists: bool,
    ) -> Result<Option<&'a Arc<Object>>> {
        use SqlState::*;
        let missing = [
            InvalidCatalogName,
            InvalidSchemaName,
            UndefinedFunction,
            UndefinedObject,
            UndefinedTable,
        ];
        match self.target(target) {
            Err(error) if if_exists && missing.contains(&error.state) => {
                self.notices.push(format!("{error}, skipping"));
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    pub(super) fn drop(
        &mut self,
        targets: &[Target],
        if_exists: bool,
        cascade: bool,
    ) -> Result<Command> {
        let (tag, mut ids) = (targets[0].kind.tag("DROP"), Vec::new());
        for target in targets {
            if let Some(object) = self.optional_target(target, if_exists)? {
                check_owned(object, "drop")?;
                check_kind(object, target.kind, "DROP")?;
                ids.push(object.id);
            }
        }
        Ok(if ids.is_empty() { Command::Skip { tag } } else { Command::Drop { ids, cascade, tag } })
    }

    pub(super) fn comment(
        &self,
        target: &Target,
        column: Option<&Name>,
        text: &Option<String>,
    ) -> Result<Command> {
        let mut object = Object::clone(self.target(target)?);
        check_owned(&object, "comment on")?;
        match column {
            Some(name) => {
                let position = column_named(&object, name)?.0;
                object.relation.columns[position].comment.clone_from(text);
            }
            None => {
                check_kind(&object, target.kind, "COMMENT ON")?;
                object.comment.clone_from(text);
            }
        }
        let alteration = Alteration { objects: vec![object], ..Alteration::default() };
        Ok(Command::Alter { alteration, tag: "COMMENT".to_owned() })
    }
}
