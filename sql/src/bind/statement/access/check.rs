//! Whether a statement's user may do what it does.
//!
//! Reads are checked as names are resolved, since a view reads with its owner's privileges. All
//! else is checked here on the finished command, whose every kind is listed so that a new one
//! cannot slip through.

use freshet_catalog::{Body, Class, Kind, Object, OnConflict, Privilege, READ_FILES};
use freshet_types::{Result, error};
use sqlparser::ast;

use crate::bind::Binder;
use crate::bind::expression::is_default;
use crate::copy::Direction;
use crate::parse::syntax;
use crate::{Action, Command, Write};

/// Whether a plain insertion can change a row that a table already has.
fn overwrites(table: &Object) -> bool {
    let relation = &table.relation;
    relation.row_id().is_none()
        && !relation.append_only
        && relation.on_conflict != OnConflict::Ignore
}

/// Whether a value is plainly one that reads no column.
fn is_given(value: &ast::Expr) -> bool {
    match value {
        ast::Expr::Value(_) | ast::Expr::TypedString(_) => true,
        ast::Expr::Cast { expr, .. }
        | ast::Expr::UnaryOp { expr, .. }
        | ast::Expr::Nested(expr) => is_given(expr),
        _ => is_default(value),
    }
}

/// Whether the outcome of a write can tell anything of the values in its table.
pub(in crate::bind::statement) fn reads_its_table(write: &syntax::Write) -> bool {
    match write {
        syntax::Write::Insert(insert) => insert.returning.is_some(),
        syntax::Write::Delete(delete) => {
            delete.returning.is_some() || delete.selection.is_some() || delete.using.is_some()
        }
        syntax::Write::Update(update) => {
            let has_clauses =
                update.returning.is_some() || update.selection.is_some() || update.from.is_some();
            has_clauses || !update.assignments.iter().all(|set| is_given(&set.value))
        }
    }
}

impl Binder<'_> {
    /// Refuses an object on which the user lacks a privilege.
    pub(in crate::bind) fn check_privilege(&self, privilege: Privilege, on: &Object) -> Result<()> {
        let view = self.defining.inlined.filter(|inlined| inlined.kind() == Kind::View);
        let role = match view {
            Some(view) if privilege == Privilege::Select => view.owner,
            _ => self.context.role,
        };
        if self.context.catalog.may(role, privilege, on) {
            return Ok(());
        }
        let (kind, name) = (on.kind().name(), &on.name);
        Err(error!(InsufficientPrivilege, "permission denied for {kind} {name}")
            .with_detail(format!("It takes the {} privilege.", privilege.name())))
    }

    pub(in crate::bind::statement) fn check_owner(&self, object: &Object) -> Result<()> {
        let (kind, name) = (object.kind().name(), &object.name);
        match self.context.catalog.owns(self.context.role, object) {
            true => Ok(()),
            false => Err(error!(InsufficientPrivilege, "must be owner of {kind} {name}")),
        }
    }

    /// Checks a command, and gives new objects their database, owner and privileges.
    pub(in crate::bind::statement) fn authorize(&self, command: &mut Command) -> Result<()> {
        let catalog = self.context.catalog;
        match command {
            Command::Select { .. }
            | Command::Skip { .. }
            | Command::Explain(_)
            | Command::Show { .. }
            | Command::Session(_) => Ok(()),
            Command::Write(write) => self.authorize_write(write),
            Command::Copy(copy) => match &mut copy.direction {
                Direction::In { write, .. } => self.authorize_write(write),
                Direction::Out { .. } | Direction::Changes { .. } => Ok(()),
            },
            Command::Truncate(writes) => {
                writes.iter().try_for_each(|w| self.check_privilege(Privilege::Truncate, &w.table))
            }
            Command::Create { objects, .. } => objects.iter_mut().try_for_each(|o| self.adopt(o)),
            Command::Alter { alteration, .. } => {
                alteration.objects.iter().try_for_each(|after| self.check_alteration(after))
            }
            Command::Drop { ids, .. } => ids.iter().try_for_each(|&id| {
                let object = catalog.require(id)?;
                let schema = catalog.schema_of(object);
                match schema.is_some_and(|schema| catalog.owns(self.context.role, schema)) {
                    true => Ok(()),
                    false => self.check_owner(object),
                }
            }),
            Command::Control(control) => control
                .targets()
                .into_iter()
                .try_for_each(|id| self.check_owner(catalog.require(id)?)),
        }
    }

    fn authorize_write(&self, write: &mut Write) -> Result<()> {
        use Privilege::{Delete, Insert, Select, Update};
        let needed: &[Privilege] = match write.action {
            Action::Insert | Action::InsertNew | Action::InsertOrSkip => &[Insert],
            Action::InsertOrUpdate(_) => &[Insert, Update, Select],
            Action::Update => &[Update],
            Action::Delete => &[Delete],
        };
        needed.iter().try_for_each(|&privilege| self.check_privilege(privilege, &write.table))?;
        if matches!(write.action, Action::Insert)
            && overwrites(&write.table)
            && !self.context.catalog.may(self.context.role, Update, &write.table)
        {
            write.action = Action::InsertNew;
        }
        Ok(())
    }

    fn adopt(&self, object: &mut Object) -> Result<()> {
        let catalog = self.context.catalog;
        object.database = catalog.database();
        // A schema's statement may name its owner.
        if object.body != Body::Schema {
            object.owner = self.context.role;
        }
        if let Some(index) = &object.index {
            let on = catalog.require(index.on)?;
            self.check_owner(on)?;
            object.owner = on.owner;
        }
        if let Body::TableSink { into, deletes, .. } = object.body {
            let table = catalog.require(into)?;
            self.check_privilege(Privilege::Insert, table)?;
            let more = [(overwrites(table), Privilege::Update), (deletes, Privilege::Delete)];
            let mut more = more.into_iter().filter(|(is_needed, _)| *is_needed);
            more.try_for_each(|(_, privilege)| self.check_privilege(privilege, table))?;
        }
        self.check_place(object)?;
        self.check_connector(object)?;
        object.grants = self.starting_grants(object);
        Ok(())
    }

    /// Refuses a schema, or for a schema a database, in which the user may not create.
    fn check_place(&self, object: &Object) -> Result<()> {
        if object.is_temporary() {
            return self.check_may_create_temporary();
        }
        let catalog = self.context.catalog;
        let place =
            catalog.schema_of(object).map_or_else(|| catalog.require(object.database), Ok)?;
        self.check_privilege(Privilege::Create, place)
    }

    fn check_alteration(&self, after: &Object) -> Result<()> {
        let (catalog, user) = (self.context.catalog, self.context.role);
        let before = catalog.require(after.id)?;
        self.check_owner(before)?;
        if before.schema != after.schema || before.name != after.name {
            self.check_place(after)?;
        }
        if before.owner != after.owner && !catalog.is_member(user, after.owner) {
            let role = catalog.require(after.owner)?;
            return Err(error!(InsufficientPrivilege, "must be a member of {role}"));
        }
        Ok(())
    }

    /// Refuses an object that has the server reach another system, or read one of its own files,
    /// or use a credential, for a user who may not.
    pub(in crate::bind::statement) fn check_connector(&self, object: &Object) -> Result<()> {
        let (catalog, user) = (self.context.catalog, self.context.role);
        let spec = match &object.body {
            Body::Sink { connector, .. } | Body::Connection(connector) => Some(connector),
            _ => object.source_connector(),
        };
        let Some(spec) = spec else { return Ok(()) };
        if !object.has_generator() && !catalog.has_attribute(user, |role| role.creates_connectors) {
            return Err(error!(InsufficientPrivilege, "permission denied to use a connector")
                .with_hint("It takes a user with CREATECONNECTOR."));
        }
        // The rest was checked when its source was made.
        if let Some(source) = object.slot_owner().filter(|_| spec.has_source()) {
            return self.check_privilege(Privilege::Select, catalog.require(source)?);
        }
        let used = object.dependencies().into_iter().filter_map(|id| catalog.get(id));
        let credentials: Vec<_> =
            used.filter(|o| Class::of(o.kind()) == Class::Credential).collect();
        credentials.iter().try_for_each(|used| self.check_privilege(Privilege::Usage, used))?;
        // A connection's own paths were checked when it was made.
        let is_inherited = |name: &str, value: &str| {
            credentials.iter().any(|used| {
                matches!(&used.body, Body::Connection(shared) if shared.options.get(name) == Some(value))
            })
        };
        let after_encode = spec.format.iter().flat_map(|format| &format.options.0);
        let mut options = spec.options.0.iter().chain(after_encode);
        match options.find(|(name, value)| names_a_file(name, value) && !is_inherited(name, value))
        {
            Some((name, _)) if !catalog.is_member(user, READ_FILES) => {
                Err(error!(InsufficientPrivilege, "permission denied to read a file of the server")
                    .with_detail(format!(
                        "Option \"{name}\" takes a member of pg_read_server_files."
                    ))
                    .with_hint(match &**name {
                        "schema.location" => "Use a schema registry.",
                        "ssl.root.cert" => "Give the certificate itself in place of its path.",
                        _ => "Give the contents in the option that ends in .pem.",
                    }))
            }
            _ => Ok(()),
        }
    }
}

fn names_a_file(option: &str, value: &str) -> bool {
    let option = option.to_ascii_lowercase();
    [".location", ".keytab", "_location"].iter().any(|ending| option.ends_with(ending))
        || option == "ssl.root.cert" && !value.contains("-----BEGIN")
}
