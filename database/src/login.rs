//! Who a session is for.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use freshet_catalog::{Catalog, Kind, ObjectId, Privilege, Verifier, temporary_schema};
use freshet_executor::Snapshot;
use freshet_sql::Context;
use freshet_types::{Result, error};
use serde::{Deserialize, Serialize};

use crate::settings::{self, Values};
use crate::{Database, Session};

/// A session's user and database.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Login {
    pub user: ObjectId,
    pub database: ObjectId,
    /// No other session has it.
    number: u64,
}

impl Login {
    pub fn temporary_schema(self) -> String {
        temporary_schema(self.number)
    }

    /// Calls `bind` with what names and times mean to this session. The times are those at which the
    /// transaction and the statement began.
    pub fn in_context<T>(
        self,
        snapshot: &Snapshot,
        settings: &Values,
        [now, statement_time]: [i64; 2],
        bind: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        bind(&Context {
            catalog: &snapshot.catalog().in_database(self.database),
            search_path: &settings.search_path,
            temporary_schema: &self.temporary_schema(),
            style: &settings.style,
            now,
            statement_time,
            ignored_indexes: snapshot.late_indexes(),
            role: self.user,
            user: self.user_name(snapshot.catalog())?,
            version: settings::VERSION,
        })
    }

    /// The user's name in `catalog`. Fails once the user or the database has been dropped.
    pub fn user_name(self, catalog: &Catalog) -> Result<&str> {
        if catalog.get(self.database).is_none() {
            return Err(error!(
                InvalidCatalogName,
                "the database of this session has been dropped"
            ));
        }
        match catalog.get(self.user) {
            Some(user) => Ok(&user.name),
            None => Err(error!(
                InvalidAuthorizationSpecification,
                "the user of this session has been dropped"
            )),
        }
    }
}

/// A user who has proved who they are. It holds until their password changes.
#[derive(Clone)]
pub struct Pass {
    user: ObjectId,
    verifier: Option<Verifier>,
}

impl Pass {
    pub(crate) fn new(user: ObjectId, catalog: &Catalog) -> Pass {
        let role = catalog.get(user).and_then(|user| user.role());
        Pass { user, verifier: role.and_then(|role| role.verifier.clone()) }
    }
}

impl Database {
    /// Another session for the holder of `pass`, if that is still good.
    pub fn session_with(&self, pass: &Pass, database: &str) -> Result<Session> {
        let catalog = Arc::clone(self.0.engine.snapshot().catalog());
        match catalog.get(pass.user) {
            Some(user) if Pass::new(user.id, &catalog).verifier == pass.verifier => {
                self.session_in(&catalog, &user.name, database)
            }
            _ => Err(error!(InvalidPassword, "the user has been dropped, or has another password")),
        }
    }

    /// The names of the databases.
    pub fn names(&self) -> Vec<String> {
        let snapshot = self.0.engine.snapshot();
        let all = snapshot.catalog().objects().filter(|it| it.kind() == Kind::Database);
        all.map(|database| database.name.clone()).collect()
    }

    /// What the password of a user is checked against, if there is such a user and it has one.
    pub fn verifier(&self, user: &str) -> Option<Verifier> {
        self.0.engine.snapshot().catalog().role(user).ok()?.role()?.verifier.clone()
    }

    /// A session for a user who has already proved who they are.
    pub fn session(&self, user: &str, database: &str) -> Result<Session> {
        self.session_in(self.0.engine.snapshot().catalog(), user, database)
    }

    fn session_in(&self, catalog: &Catalog, user: &str, database: &str) -> Result<Session> {
        let role = catalog.role(user).map_err(|missing| {
            error!(InvalidAuthorizationSpecification, "{missing}")
                .with_hint("The user \"root\" always exists.")
        })?;
        if !role.role().is_some_and(|role| role.can_login) {
            return Err(error!(
                InvalidAuthorizationSpecification,
                "{role} is not permitted to log in"
            ));
        }
        let database = catalog
            .find_database(database)
            .map_err(|missing| missing.with_hint("The database \"dev\" always exists."))?;
        if !catalog.may(role.id, Privilege::Connect, database) {
            return Err(error!(InsufficientPrivilege, "permission denied for {database}")
                .with_detail("User does not have CONNECT privilege."));
        }
        let number = self.0.next_session.fetch_add(1, Ordering::Relaxed);
        Ok(Session::new(
            Arc::clone(&self.0),
            Login { user: role.id, database: database.id, number },
        ))
    }
}
