//! The statements of a pipeline file, where CREATE says what an object is to be like.
//!
//! One that exists is compared with its statement. The difference is applied as ALTER or OR REPLACE
//! would apply it, or else it is an error. Nothing is ever dropped for it.

use std::sync::Arc;

use freshet_catalog::{Alteration, Body, Kind, Object, Relation, Role};
use freshet_types::{Error, Result, error};

use super::control::ControlCommand;
use super::function::parameter_fields;
use super::target::check_owned;
use crate::bind::{Binder, Context, data_type};
use crate::parse::access::{AccessSyntax, RoleOption};
use crate::parse::control::{ControlSyntax, Credential};
use crate::parse::pipeline::canonical_query;
use crate::parse::syntax::{Alter, ColumnChange, Create, CreateBody, Name, Syntax};
use crate::{Action, Command, Statement};

/// The object that a CREATE names, if there is one of that kind already.
pub fn declared_object(statement: &Statement, context: &Context) -> Option<Arc<Object>> {
    Binder::new(*context, &statement.0.tokens, Vec::new()).existing(&statement.0.syntax).cloned()
}

/// Refuses an edit of `what` in the definition of `object`.
pub(super) fn cannot_change(what: impl std::fmt::Display, object: &Object) -> Error {
    let (drop, name) = (object.kind().tag("DROP"), &object.name);
    error!(InvalidObjectDefinition, "cannot change {what} of {object}").with_hint(format!(
        "Undo the edit. Or, to start it afresh, give it another name and write {drop} {name} \
         before it."
    ))
}

impl<'a> Binder<'a> {
    pub(in crate::bind) fn declare(&mut self, syntax: &'a Syntax) -> Result<Command> {
        let Some(old) = self.existing(syntax) else { return self.repeat(syntax) };
        let mut alteration = Alteration::default();
        let changed = match syntax {
            Syntax::Create(create) if create.or_replace => return self.statement(syntax),
            Syntax::Create(create) => self.amended(old, create, &mut alteration)?,
            Syntax::Control(ControlSyntax::Create { body, definition, .. }) => {
                self.amended_credential(old, body, definition)?
            }
            Syntax::Access(AccessSyntax::CreateRole { name, options, .. }) => {
                self.amended_role(old, name, options)?
            }
            Syntax::Access(AccessSyntax::CreateDatabase { owner, .. }) => {
                self.with_same_owner(old, owner.as_ref())?
            }
            _ => return self.statement(syntax),
        };
        if changed == **old {
            return Ok(Command::Skip { tag: old.kind().tag("CREATE") });
        }
        check_owned(old, "alter")?;
        let reconnects = old.kind() == Kind::Secret || old.connector() != changed.connector();
        alteration.objects.push(changed);
        let mut command = match reconnects {
            true => Command::Control(ControlCommand::Reconnect(alteration)),
            false => Command::Alter { alteration, tag: old.kind().tag("ALTER") },
        };
        self.authorize(&mut command).map(|()| command)
    }

    /// A name that cannot be resolved gives none, and its error comes when the statement is bound.
    fn existing(&self, syntax: &Syntax) -> Option<&'a Arc<Object>> {
        let catalog = self.context.catalog;
        match syntax {
            Syntax::Create(create) if !create.is_temporary => self.existing_for(create),
            Syntax::Control(ControlSyntax::Create { name, body, .. }) => {
                let is_secret = matches!(body, Credential::Secret(_));
                let (schema, name) = self.creation_name(name).ok()?;
                let kind = if is_secret { Kind::Secret } else { Kind::Connection };
                catalog.find_of(kind, &schema, &name)
            }
            Syntax::Access(AccessSyntax::CreateRole { name, .. }) => catalog.role(&name.text).ok(),
            Syntax::Access(AccessSyntax::CreateDatabase { name, .. }) => {
                catalog.find_database(&name.text).ok()
            }
            _ => None,
        }
    }

    fn existing_for(&self, create: &Create) -> Option<&'a Arc<Object>> {
        let (catalog, (schema, name)) = (self.context.catalog, self.new_name(create).ok()?);
        match &create.body {
            CreateBody::Function(function) => {
                let fields = parameter_fields(&function.parameters).ok()?;
                let types = || fields.iter().map(|field| &field.data_type);
                let mut named = catalog.functions(&schema, &name);
                named.find(|object| object.function().is_some_and(|it| it.types().eq(types())))
            }
            // It would get a new name at every start, so it is known by what it says.
            CreateBody::Index(index) if create.name.is_empty() => {
                let query = canonical_query(&create.definition);
                let mut indexes = catalog.indexes(self.object(&index.on).ok()?.id);
                indexes.find(|index| canonical_query(&index.definition) == query)
            }
            _ => catalog.find(&schema, &name).filter(|object| object.kind() == create.kind),
        }
    }

    /// A statement that creates nothing which exists, and may well have run before.
    fn repeat(&mut self, syntax: &'a Syntax) -> Result<Command> {
        if let Syntax::Alter { target, action, .. } = syntax
            && let Ok(object) = self.target(target)
        {
            let relation = &object.relation;
            match action {
                Alter::Columns(changes) => check_added_types(object, changes)?,
                Alter::AddKey(key) => {
                    let wanted = key.columns.iter().map(|name| relation.position(&name.text));
                    if wanted.eq(relation.key.iter().copied().map(Some)) {
                        return Ok(Command::Skip { tag: target.kind.tag("ALTER") });
                    }
                }
                _ => {}
            }
        }
        let command = self.statement(syntax)?;
        if let Command::Write(write) = &command
            && matches!(write.action, Action::Insert)
            && write.table.relation.row_id().is_some()
            && write.plan.scans().iter().all(|scan| scan.relation != write.table.id)
        {
            let table = &write.table;
            self.notices.push(format!("{table} has no primary key, so each start adds these rows"));
        }
        Ok(command)
    }

    fn amended_credential(
        &mut self,
        old: &Object,
        body: &Credential,
        definition: &str,
    ) -> Result<Object> {
        match body {
            Credential::Secret(secret) => {
                Ok(Object { body: Body::Secret(secret.clone()), ..old.clone() })
            }
            Credential::Connection(spec) => {
                let body = Body::Connection(spec.clone());
                let mut new = Object::new(&old.schema, &old.name, Relation::default(), body);
                definition.clone_into(&mut new.definition);
                self.link(&mut new)?;
                super::amend::with_options_of(old.clone(), &new)
            }
        }
    }

    /// What GRANT has given it stays, and so does a password of which the statement says nothing.
    fn amended_role(&self, old: &Object, name: &Name, options: &[RoleOption]) -> Result<Object> {
        let role_of = |object: &Object| object.role().cloned().unwrap_or_default();
        let (before, wanted) = (role_of(old), role_of(&self.new_role(name, options)?));
        let has_password = options.iter().any(|option| matches!(option, RoleOption::Password(_)));
        let role = Role {
            verifier: if has_password { wanted.verifier.clone() } else { before.verifier },
            member_of: &before.member_of | &wanted.member_of,
            default_grants: before.default_grants,
            ..wanted
        };
        Ok(Object { body: Body::Role(role), ..old.clone() })
    }

    /// A schema or a database, which has nothing else to differ in.
    pub(super) fn with_same_owner(&self, old: &Object, owner: Option<&Name>) -> Result<Object> {
        match owner.map(|name| self.role_named(name)).transpose()? {
            Some(owner) if owner.id != old.owner => Err(cannot_change("the owner", old)
                .with_hint(format!("Write {} ... OWNER TO before it.", old.kind().tag("ALTER")))),
            _ => Ok(old.clone()),
        }
    }
}

/// ADD COLUMN passes over a column that exists, but must not pass over an edit of its type.
fn check_added_types(object: &Object, changes: &[ColumnChange]) -> Result<()> {
    for change in changes {
        let ColumnChange::Add { column, .. } = change else { continue };
        let at = object.relation.position(&column.name.text);
        let Some((at, written)) = at.zip(column.data_type.as_ref()) else { continue };
        let old = &object.relation.columns[at];
        if data_type::resolve(&written.tree)? != (old.data_type.clone(), old.modifier) {
            let what = format_args!("the type of column \"{}\"", old.name);
            return Err(cannot_change(what, object).at(written.position));
        }
    }
    Ok(())
}
