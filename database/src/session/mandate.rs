//! What a session tells its [`Deputy`](crate::Deputy) on the node that its client is connected to.

use std::sync::{Arc, Weak};

use freshet_types::{DataType, Field};
use serde::{Deserialize, Serialize};

use super::{Prepared, Session, Status};
use crate::deputy::{MAX_TEXT_BYTES, view_of};
use crate::login::Login;
use crate::settings::Values;

/// A deputy is told of so many statements. The session answers for any more itself.
const MAX_OFFERS: usize = 1024;

/// How a session has changed since it last gave one of these.
#[derive(Serialize, Deserialize)]
pub struct Mandate {
    pub(crate) login: Login,
    pub(crate) settings: Vec<(String, String)>,
    /// The names of statements that are gone, which others may since have taken.
    pub(crate) closed: Vec<String>,
    pub(crate) offers: Vec<(String, Offer)>,
}

/// A prepared look-up, with the types that its client has been told.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub sql: String,
    pub parameters: Vec<DataType>,
    pub fields: Vec<Field>,
}

#[derive(Default)]
pub struct Delegation {
    /// As at the last mandate.
    settings: Option<Arc<Values>>,
    statements: Vec<Delegated>,
}

struct Delegated {
    name: String,
    /// However the statement is closed, this shows it.
    statement: Weak<Prepared>,
    /// Until the deputy has it.
    offer: Option<Offer>,
}

impl Session {
    /// Lets a deputy run the statement that has just been prepared from `sql`, if it is a look-up.
    pub fn delegate(&mut self, name: &str, sql: &str) {
        let (snapshot, held) = (self.shared.engine.snapshot(), &mut self.delegation.statements);
        let Some(prepared) = self.statements.get(name).filter(|_| !name.is_empty()) else { return };
        if held.len() < MAX_OFFERS
            && sql.len() <= MAX_TEXT_BYTES
            && prepared.is(|command| view_of(command, snapshot.catalog()).is_some())
        {
            let (sql, parameters) = (sql.to_owned(), prepared.parameters().to_vec());
            let fields = prepared.fields().unwrap_or_default().to_vec();
            let (name, statement) = (name.to_owned(), Arc::downgrade(prepared));
            held.push(Delegated {
                name,
                statement,
                offer: Some(Offer { sql, parameters, fields }),
            });
        }
    }

    /// Whether the session, after a sync, can do without hearing of a look-up: none would join a
    /// transaction, or put off a timeout.
    pub fn is_at_rest(&self) -> bool {
        self.status() == Status::Idle && self.idle_limit().is_none()
    }

    /// What has changed since the last call, if anything. The session must be at rest.
    pub fn take_mandate(&mut self) -> Option<Mandate> {
        let (values, Delegation { settings, statements }) =
            (self.settings.values(), &mut self.delegation);
        let closed = statements.extract_if(.., |it| it.statement.strong_count() == 0);
        let closed = Vec::from_iter(closed.map(|it| it.name));
        let offers = statements.iter_mut().filter_map(|it| Some((it.offer.take()?, &it.name)));
        let offers = Vec::from_iter(offers.map(|(offer, name)| (name.clone(), offer)));
        let is_known =
            settings.replace(Arc::clone(&values)).is_some_and(|old| Arc::ptr_eq(&old, &values));
        (!is_known || !closed.is_empty() || !offers.is_empty()).then(|| Mandate {
            login: self.login,
            settings: values.for_queries(),
            closed,
            offers,
        })
    }
}
