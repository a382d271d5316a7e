//! HTTP: the console, its API, the metrics and the probes.
//!
//! The API does one thing, which is to run SQL as a database user. So the console can see and do
//! no more than that user could with psql.

mod assets;
mod connection;
mod guard;
mod login;
mod metrics;
mod query;
mod relay;
mod threads;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use freshet_types::{Error, SqlState, error};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::connection::{Peer, accept};
pub use self::guard::parse_host;
use self::login::Logins;
pub use self::relay::serve_relayed;
use self::threads::Threads;
use crate::cluster::Relay;
use crate::health;
use crate::protocol::{Service, Tls};

/// For a request's head, and again for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// All that is served on the HTTP address.
pub struct Site {
    /// Set once clients are let in.
    service: OnceLock<Arc<Service>>,
    /// Set instead on a follower.
    relay: OnceLock<Arc<Relay>>,
    /// The names by which it may be reached, besides `localhost` and IP addresses.
    hosts: Vec<String>,
    tls: Option<Arc<rustls::ServerConfig>>,
    requires_tls: bool,
    logins: Logins,
    /// These are apart, so that slow statements starve neither logins nor scrapes.
    for_statements: Threads,
    for_logins: Threads,
    for_metrics: Threads,
}

impl Site {
    pub fn new(hosts: Vec<String>, tls: Option<&Tls>) -> Site {
        Site {
            service: OnceLock::new(),
            relay: OnceLock::new(),
            hosts,
            tls: tls.map(Tls::for_http),
            requires_tls: tls.is_some_and(|tls| tls.is_required),
            logins: Logins::default(),
            for_statements: Threads::new(32),
            for_logins: Threads::new(2),
            for_metrics: Threads::new(2),
        }
    }

    /// Starts to answer from the database.
    pub fn open(&self, service: Arc<Service>) {
        self.service.get_or_init(|| service);
    }

    /// Starts to answer as a follower.
    pub fn follow(&self, relay: Arc<Relay>) {
        self.relay.get_or_init(|| relay);
    }

    pub fn relay(&self) -> Option<&Arc<Relay>> {
        self.relay.get()
    }

    /// The database, or else `starting` or `stopping`.
    pub fn service(&self) -> Result<Arc<Service>, &'static str> {
        match self.service.get() {
            None => Err("starting"),
            Some(service) if service.is_closing() => Err("stopping"),
            Some(service) => Ok(service.clone()),
        }
    }

    fn require_service(&self) -> Result<Arc<Service>, Refusal> {
        Ok(self.service().map_err(|state| error!(AdminShutdown, "the server is {state}"))?)
    }

    fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route("/api/login", post(login::log_in))
            .route("/api/logout", post(login::log_out))
            .route("/api/query", post(query::answer))
            .route_layer(from_fn_with_state(self.clone(), relay::pass_on))
            .route("/metrics", get(metrics::answer))
            .merge(assets::routes())
            .layer(from_fn_with_state(self.clone(), guard::check))
            // A probe may know the server by any name, and learns nothing of the data.
            .route("/healthz", get(health::answer_healthy))
            .route("/readyz", get(health::answer_ready))
            .layer(map_response(guard::confine))
            .with_state(self)
    }
}

/// Why a request was not carried out. A statement that fails is an answer, and not a refusal.
struct Refusal(StatusCode, Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        let status = match error.state {
            SqlState::AdminShutdown | SqlState::TooManyConnections | SqlState::UnableToConnect => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            SqlState::InvalidPassword
            | SqlState::InvalidAuthorizationSpecification
            | SqlState::InvalidCatalogName
            | SqlState::InsufficientPrivilege => StatusCode::UNAUTHORIZED,
            SqlState::ProtocolViolation => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refusal(status, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": report(&self.1) }))).into_response()
    }
}

fn report(error: &Error) -> Value {
    json!({
        "code": error.state.code(),
        "message": error.message,
        "detail": error.detail,
        "hint": error.hint,
        "position": error.position,
    })
}

async fn read_json<T: DeserializeOwned>(body: Body, max_bytes: usize) -> Result<T, Refusal> {
    // The parser's own message may quote a password.
    serde_json::from_slice(&read_body(body, max_bytes).await?)
        .map_err(|_| error!(ProtocolViolation, "the request is not the JSON expected").into())
}

async fn read_body(body: Body, max_bytes: usize) -> Result<Bytes, Refusal> {
    match tokio::time::timeout(READ_TIMEOUT, to_bytes(body, max_bytes)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => {
            let error = error!(ProgramLimitExceeded, "the request is too long")
                .with_detail(format!("The limit is {} KiB.", max_bytes >> 10));
            Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, error))
        }
        Err(_) => {
            let error = error!(ProtocolViolation, "the request did not arrive in time");
            Err(Refusal(StatusCode::REQUEST_TIMEOUT, error))
        }
    }
}
