//! The grammar of roles, databases and privileges.

use freshet_catalog::{Class, Kind, Privilege};
use freshet_types::{Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;
use super::syntax::{Name, Target};

pub(crate) enum AccessSyntax {
    CreateRole {
        name: Name,
        if_not_exists: bool,
        options: Vec<RoleOption>,
    },
    AlterRole {
        name: Name,
        options: Vec<RoleOption>,
    },
    CreateDatabase {
        name: Name,
        if_not_exists: bool,
        owner: Option<Name>,
    },
    /// Of a role or a database, as are the next two.
    Rename {
        target: Target,
        to: Name,
    },
    SetOwner {
        target: Target,
        to: Name,
    },
    Drop {
        targets: Vec<Target>,
        if_exists: bool,
    },
    Privileges {
        change: Change,
        on: Grantable,
    },
    DefaultPrivileges {
        creators: Vec<Name>,
        schemas: Vec<Name>,
        change: Change,
        class: Class,
    },
    Membership {
        grants: bool,
        groups: Vec<Name>,
        members: Vec<Name>,
    },
    ReassignOwned {
        from: Vec<Name>,
        to: Name,
    },
    DropOwned(Vec<Name>),
}

pub(crate) enum RoleOption {
    Attribute(Attribute, bool),
    Password(Option<String>),
    InRoles(Vec<Name>),
}

#[derive(Clone, Copy)]
pub(crate) enum Attribute {
    Superuser,
    Login,
    CreateDatabase,
    CreateRole,
    CreateConnector,
}

/// What a GRANT or a REVOKE does, whatever it is on.
pub(crate) struct Change {
    pub grants: bool,
    /// `None` for all that the object takes.
    pub privileges: Option<Vec<Privilege>>,
    pub grantees: Vec<Name>,
}

pub(crate) enum Grantable {
    Objects(Vec<Target>),
    /// Everything of these kinds in these schemas.
    All(&'static [Kind], Vec<Name>),
}

const ATTRIBUTES: [(&str, Attribute); 6] = [
    ("superuser", Attribute::Superuser),
    ("login", Attribute::Login),
    ("createdb", Attribute::CreateDatabase),
    ("createrole", Attribute::CreateRole),
    ("createuser", Attribute::CreateRole),
    ("createconnector", Attribute::CreateConnector),
];

/// They say what holds for every role here.
const USUAL_OPTIONS: [&str; 3] = ["inherit", "noreplication", "nobypassrls"];

/// Privileges to do what nobody can do here, so that having them changes nothing.
const IDLE_PRIVILEGES: [&str; 5] = ["references", "trigger", "maintain", "temporary", "temp"];

/// There are no sequences, so a statement about all of them is about nothing.
const PLURALS: [(&str, &[Kind]); 11] = [
    ("tables", &[Kind::Table, Kind::View, Kind::MaterializedView, Kind::Source]),
    ("sources", &[Kind::Source]),
    ("views", &[Kind::View]),
    ("materialized views", &[Kind::MaterializedView]),
    ("subscriptions", &[Kind::Subscription]),
    ("functions", &[Kind::Function]),
    ("routines", &[Kind::Function]),
    ("secrets", &[Kind::Secret]),
    ("connections", &[Kind::Connection]),
    ("schemas", &[Kind::Schema]),
    ("sequences", &[]),
];

/// The options of CREATE DATABASE, each with the values that describe every database here.
const DATABASE_OPTIONS: [(&str, &[&str]); 5] = [
    ("encoding", &["utf8", "utf-8", "unicode"]),
    ("template", &["template0", "template1"]),
    ("locale", C_LOCALES),
    ("lc_collate", C_LOCALES),
    ("lc_ctype", C_LOCALES),
];
const C_LOCALES: &[&str] = &["c", "posix", "c.utf-8", "c.utf8"];

impl Cursor<'_> {
    pub(super) fn access_statement(&mut self) -> Result<Option<AccessSyntax>> {
        Ok(Some(if self.eat("create user") {
            self.create_role(true)?
        } else if self.eat("create role") {
            self.create_role(false)?
        } else if self.eat("create database") {
            self.create_database()?
        } else if self.eat("alter user") || self.eat("alter role") {
            self.alter_role()?
        } else if self.eat("alter database") {
            self.alter_database()?
        } else if self.eat("drop user") || self.eat("drop role") {
            self.drop_global(Kind::Role)?
        } else if self.eat("drop database") {
            self.drop_global(Kind::Database)?
        } else if self.eat("alter default privileges") {
            self.default_privileges()?
        } else if self.at("grant") || self.at("revoke") {
            self.grant()?
        } else if self.eat("reassign owned by") {
            let from = self.separated(Self::label)?;
            self.expect("to")?;
            AccessSyntax::ReassignOwned { from, to: self.label()? }
        } else if self.eat("drop owned by") {
            let roles = self.separated(Self::label)?;
            let _ = self.eat("cascade") || self.eat("restrict");
            AccessSyntax::DropOwned(roles)
        } else {
            return Ok(None);
        }))
    }

    fn global(&mut self, kind: Kind) -> Result<Target> {
        Ok(Target { kind, path: vec![self.label()?], parameters: None })
    }

    fn create_role(&mut self, can_login: bool) -> Result<AccessSyntax> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        let mut options = vec![RoleOption::Attribute(Attribute::Login, can_login)];
        options.extend(self.role_options()?);
        Ok(AccessSyntax::CreateRole { name, if_not_exists, options })
    }

    fn alter_role(&mut self) -> Result<AccessSyntax> {
        let mut target = self.global(Kind::Role)?;
        if self.eat("rename to") {
            return Ok(AccessSyntax::Rename { target, to: self.name()? });
        }
        self.refuse(&["set", "reset", "in database"], "ALTER ROLE ... ")
            .map_err(|error| error.with_hint("Give the setting in the client's PGOPTIONS."))?;
        Ok(AccessSyntax::AlterRole { name: target.path.remove(0), options: self.role_options()? })
    }

    fn role_options(&mut self) -> Result<Vec<RoleOption>> {
        self.eat("with");
        let mut options = Vec::new();
        while self.remaining() > 0 {
            options.extend(self.role_option()?);
        }
        Ok(options)
    }

    /// Its syntax errors quote nothing, since any word here may be a part of a password.
    fn role_option(&mut self) -> Result<Option<RoleOption>> {
        for (word, attribute) in ATTRIBUTES {
            if self.at(word) || self.at(&format!("no{word}")) {
                let is_given = self.at(word);
                self.advance();
                return Ok(Some(RoleOption::Attribute(attribute, is_given)));
            }
        }
        if USUAL_OPTIONS.iter().any(|word| self.eat(word)) {
            return Ok(None);
        }
        if self.eat("in role") {
            return Ok(Some(RoleOption::InRoles(self.separated(Self::label)?)));
        }
        let others = ["noinherit", "replication", "bypassrls", "connection limit", "valid until"];
        self.refuse(&others, "the role option ")?;
        let expected = |what: &str, at: usize| {
            error!(SyntaxError, "syntax error").with_detail(format!("Expected {what}.")).at(at)
        };
        if !self.eat("password") && !self.eat("encrypted password") {
            return Err(expected("an option such as PASSWORD or LOGIN", self.position()));
        }
        if self.eat("null") {
            return Ok(Some(RoleOption::Password(None)));
        }
        let is_number = matches!(self.peek(0), Token::Number(..) | Token::Minus);
        match self.literal().filter(|_| !is_number) {
            Some(password) => Ok(Some(RoleOption::Password(Some(password)))),
            None => Err(expected("a password in single quotes", self.position())),
        }
    }

    fn create_database(&mut self) -> Result<AccessSyntax> {
        let (if_not_exists, name, mut owner) = (self.eat("if not exists"), self.name()?, None);
        self.eat("with");
        while self.remaining() > 0 {
            let (refusal, option) = (self.unsupported("this option of a database"), self.label()?);
            self.eat_token(&Token::Eq);
            if option.text == "owner" {
                owner = Some(self.label()?);
                continue;
            }
            let value = self.literal().map_or_else(|| self.label().map(|name| name.text), Ok)?;
            let usual = DATABASE_OPTIONS.iter().find(|(name, _)| *name == option.text);
            if usual.is_none_or(|(_, values)| !values.contains(&&*value.to_ascii_lowercase())) {
                return Err(
                    refusal.with_hint("A database starts empty, in UTF-8 and the C locale.")
                );
            }
        }
        Ok(AccessSyntax::CreateDatabase { name, if_not_exists, owner })
    }

    fn alter_database(&mut self) -> Result<AccessSyntax> {
        let target = self.global(Kind::Database)?;
        if self.eat("rename to") {
            Ok(AccessSyntax::Rename { target, to: self.name()? })
        } else if self.eat("owner to") {
            Ok(AccessSyntax::SetOwner { target, to: self.label()? })
        } else {
            Err(self.unsupported("this form of ALTER DATABASE"))
        }
    }

    fn drop_global(&mut self, kind: Kind) -> Result<AccessSyntax> {
        let if_exists = self.eat("if exists");
        let targets = self.separated(|cursor| cursor.global(kind))?;
        // Its sessions never keep a database from being dropped.
        if kind == Kind::Database && (self.eat("with") || *self.peek(0) == Token::LParen) {
            self.parenthesized(|cursor| cursor.expect("force"))?;
        }
        Ok(AccessSyntax::Drop { targets, if_exists })
    }

    fn grant(&mut self) -> Result<AccessSyntax> {
        let is_on = (0..self.remaining()).any(|ahead| is_word(self.peek(ahead), "on"));
        if is_on {
            let (change, on) = self.change(Self::grantable)?;
            return Ok(AccessSyntax::Privileges { change, on });
        }
        let grants = self.grant_or_revoke()?;
        let groups = self.separated(Self::label)?;
        Ok(AccessSyntax::Membership { grants, groups, members: self.grantees(grants)? })
    }

    fn default_privileges(&mut self) -> Result<AccessSyntax> {
        let (mut creators, mut schemas) = (Vec::new(), Vec::new());
        loop {
            if self.eat("for role") || self.eat("for user") {
                creators = self.separated(Self::label)?;
            } else if self.eat("in schema") {
                schemas = self.separated(Self::name)?;
            } else {
                break;
            }
        }
        let (change, class) = self.change(|cursor| {
            cursor
                .refuse(&["sources", "views", "materialized views"], "a default privilege ON ")
                .map_err(|error| error.with_hint("ON TABLES covers sources and views too."))?;
            Ok(cursor.plural()?.first().map_or(Class::Other, |&kind| Class::of(kind)))
        })?;
        Ok(AccessSyntax::DefaultPrivileges { creators, schemas, change, class })
    }

    fn grant_or_revoke(&mut self) -> Result<bool> {
        if self.eat("grant") {
            return Ok(true);
        }
        self.expect("revoke")?;
        self.refuse(&["grant option", "admin option"], "REVOKE ").map(|()| false)
    }

    /// A whole GRANT or REVOKE of privileges, in which `on` reads what follows ON.
    fn change<T>(&mut self, on: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Change, T)> {
        let grants = self.grant_or_revoke()?;
        let privileges = match self.eat("all privileges") || self.eat("all") {
            true => None,
            false => Some(self.separated(Self::privilege)?.into_iter().flatten().collect()),
        };
        if *self.peek(0) == Token::LParen {
            return Err(self
                .unsupported("a privilege on some columns")
                .with_hint("Create a view of those columns, and grant the privilege on that."));
        }
        self.expect("on")?;
        let objects = on(self)?;
        Ok((Change { grants, privileges, grantees: self.grantees(grants)? }, objects))
    }

    fn privilege(&mut self) -> Result<Option<Privilege>> {
        if IDLE_PRIVILEGES.iter().any(|word| self.eat(word)) {
            return Ok(None);
        }
        let named = Privilege::ALL.into_iter().find(|p| self.eat(&p.name().to_ascii_lowercase()));
        named.map(Some).ok_or_else(|| self.expected("a privilege, such as SELECT"))
    }

    fn grantees(&mut self, grants: bool) -> Result<Vec<Name>> {
        self.expect(if grants { "to" } else { "from" })?;
        let grantees = self.separated(|cursor| {
            cursor.eat("group");
            cursor.label()
        })?;
        self.refuse(&["with grant option", "with admin option", "granted by"], "")
            .map_err(|error| error.with_hint("Only an owner grants. Make a group the owner."))?;
        // No grant depends on another.
        let _ = !grants && (self.eat("cascade") || self.eat("restrict"));
        Ok(grantees)
    }

    fn plural(&mut self) -> Result<&'static [Kind]> {
        let found = PLURALS.into_iter().find(|(words, _)| self.eat(words));
        found.map(|(_, kinds)| kinds).ok_or_else(|| self.expected("TABLES or FUNCTIONS"))
    }

    fn grantable(&mut self) -> Result<Grantable> {
        if self.eat("all") {
            let kinds = self.plural()?;
            self.expect("in schema")?;
            return Ok(Grantable::All(kinds, self.separated(Self::name)?));
        }
        // A table may itself be called `source`.
        let is_name = matches!(self.peek(1), Token::Comma | Token::Period)
            || ["to", "from"].iter().any(|word| is_word(self.peek(1), word));
        let mut kinds = Kind::ALL.into_iter().chain([Kind::Database]);
        let kind = kinds.find(|kind| !is_name && self.eat(kind.name())).unwrap_or(Kind::Table);
        self.separated(|cursor| cursor.target(kind)).map(Grantable::Objects)
    }
}
