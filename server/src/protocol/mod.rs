//! The PostgreSQL protocol, on `pgwire`'s messages and its SCRAM.
//!
//! Each connection has a thread and a blocking socket. A statement is thus read, run and answered
//! without changing threads, a slow client holds back only its own rows, and a panic ends only its
//! own connection.

mod client;
mod connection;
mod extended;
mod formats;
mod front;
mod lobby;
mod login;
mod rest;
mod rows;
mod scram;
mod shortcut;
mod tls;
mod transport;
mod wire;

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dashmap::{DashMap, Entry};
use freshet_database::{Cancel, Database, STACK_BYTES};
use freshet_types::{Error, Result, SqlState, error};
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::startup::{BackendKeyData, SecretKey};
use ring::digest::{SHA256, digest};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::{debug, warn};

use self::connection::Connection;
pub use self::front::Front;
pub use self::lobby::{Lobby, Place};
use self::login::Greeting;
pub use self::scram::{Decoys, Password};
pub use self::tls::{TLS_HANDSHAKE, Tls};
use self::wire::Wire;
use crate::cli::Limits;

/// More than there can ever be open. Each holds a permit, so that a stop can wait for them all.
const MAX_SOCKETS: u32 = 1 << 20;
/// How many keepalive probes go unanswered before a client is taken for dead.
const KEEPALIVE_PROBES: u32 = 3;
/// How long a stop waits for clients that do not read what they are sent.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a message was not carried out.
enum Failure {
    /// The client is told, and the connection goes on.
    Statement(Error),
    /// The client is told, and the connection ends.
    Fatal(Error),
    /// There is nobody to tell.
    Disconnected,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error.state {
            SqlState::AdminShutdown => Failure::Fatal(error),
            _ => Failure::Statement(error),
        }
    }
}

/// Who is let in, and what each may take.
#[derive(Default)]
pub struct Policy {
    /// The password of root. With one, every user needs a password.
    pub password: Option<Password>,
    pub tls: Option<Tls>,
    pub limits: Limits,
    /// Whether clients from beyond loopback are let in even without a password.
    pub trusts_anyone: bool,
}

impl Policy {
    pub fn requires_tls(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_required)
    }

    /// Prepares a client's socket for a thread of its own.
    pub fn configure(&self, socket: &TcpStream) -> std::io::Result<()> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        self.keep_alive(SockRef::from(socket))
    }

    /// A client whose machine has vanished must not keep its statement or its transaction going.
    pub fn keep_alive(&self, socket: SockRef<'_>) -> std::io::Result<()> {
        let silence = self.limits.tcp_keepalive;
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(silence))
            .with_interval(Duration::from_secs(silence.div_ceil(KEEPALIVE_PROBES.into())))
            .with_retries(KEEPALIVE_PROBES);
        socket.set_tcp_keepalive(&keepalive)
    }
}

/// How a client has come.
pub enum Arrival {
    Direct,
    /// Through another node, which has settled encryption with it under this certificate, if any.
    Relayed {
        certificate: Option<String>,
    },
}

/// The database, and everyone connected to it.
pub struct Service {
    database: Database,
    policy: Policy,
    decoys: Decoys,
    lobby: Arc<Lobby>,
    /// By the process id that the client is told.
    clients: DashMap<i32, Client>,
    sockets: Arc<Semaphore>,
    sessions: Semaphore,
    is_closing: AtomicBool,
    closed: OnceLock<Result<()>>,
}

/// What other threads need in order to interrupt a connection.
struct Client {
    socket: Arc<TcpStream>,
    /// The secret that a cancel request must show, and what it then cancels.
    cancel: Option<(SecretKey, Cancel)>,
}

impl Service {
    pub fn new(database: Database, policy: Policy, decoys: Decoys) -> Service {
        Service {
            database,
            decoys,
            lobby: Arc::default(),
            clients: DashMap::new(),
            sockets: Arc::new(Semaphore::new(MAX_SOCKETS as usize)),
            sessions: Semaphore::new(policy.limits.max_connections),
            policy,
            is_closing: AtomicBool::new(false),
            closed: OnceLock::new(),
        }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Checks a login that does not come by SCRAM, and so shows the password itself.
    pub fn check_password(&self, user: &str, password: Option<&str>) -> Result<()> {
        let secret =
            scram::secret(user, self.policy.password.as_ref(), &self.decoys, &self.database);
        secret.map_or(Ok(()), |secret| scram::check(user, secret, password))
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }

    /// Interrupts every client and closes the database. Every caller waits for the one result.
    pub fn close(&self) -> Result<()> {
        let close = || {
            self.is_closing.store(true, Ordering::SeqCst);
            for client in &self.clients {
                // This wakes a thread that waits for a message, and still lets it say goodbye.
                let _ = client.socket.shutdown(Shutdown::Read);
            }
            self.database.close()
        };
        self.closed.get_or_init(close).clone()
    }

    /// After [`Service::close`], waits a short while for the connections to end.
    pub async fn drain(&self) {
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.sockets.acquire_many(MAX_SOCKETS)).await;
    }

    /// Gives each new connection a thread, for as long as the runtime lasts.
    pub async fn accept(self: Arc<Self>, listener: TcpListener) {
        let admit = |socket, peer| self.admit(socket, peer, Arrival::Direct);
        self.lobby.accept(listener, &self.policy, admit).await
    }

    /// Waits for a place in the lobby, and gives the connection a thread.
    pub async fn admit(
        self: &Arc<Self>,
        socket: TcpStream,
        peer: SocketAddr,
        arrival: Arrival,
    ) -> std::io::Result<()> {
        let (service, socket) = (self.clone(), Arc::new(socket));
        let place = self.lobby.enter(socket.clone(), peer.ip()).await;
        let permit = self.permit().await;
        let thread = std::thread::Builder::new().name("connection".into()).stack_size(STACK_BYTES);
        thread.spawn(move || {
            service.attend(socket, peer, &arrival, place);
            drop(permit);
        })?;
        Ok(())
    }

    /// [`Service::drain`] waits until this is dropped.
    pub async fn permit(&self) -> OwnedSemaphorePermit {
        self.sockets.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Serves one connection to its end, and tells the client why it ended.
    fn attend(&self, socket: Arc<TcpStream>, peer: SocketAddr, arrival: &Arrival, place: Place) {
        let login_timeout = Duration::from_secs(self.policy.limits.login_timeout);
        let mut wire = Wire::new(&socket, self.register(&socket), login_timeout);
        let mut place = Some(place);
        let ending =
            catch_unwind(AssertUnwindSafe(|| self.converse(&mut wire, arrival, &mut place)));
        let error = match ending {
            Ok(Ok(())) => None,
            Ok(Err(_)) if self.is_closing() => Some(shutting_down()),
            Ok(Err(Failure::Disconnected)) => None,
            Ok(Err(Failure::Statement(error) | Failure::Fatal(error))) => Some(error),
            Err(_) => Some(error!(InternalError, "internal error").with_hint(
                "This is a bug in Freshet, and the server's log says where. Connect again.",
            )),
        };
        if let Some(error) = &error {
            // Only the code is logged: a message may quote whatever the client sent.
            let code = error.state.code();
            match error.state {
                SqlState::AdminShutdown => debug!(%peer, "ended a connection in order to stop"),
                SqlState::InvalidPassword => warn!(%peer, "password authentication failed"),
                _ => warn!(%peer, %code, "ended a connection with an error"),
            }
        }
        wire.say_goodbye(error.as_ref());
        self.clients.remove(&wire.id);
    }

    /// Gives up `place` once the client has logged in.
    fn converse(
        &self,
        wire: &mut Wire<'_>,
        arrival: &Arrival,
        place: &mut Option<Place>,
    ) -> Result<(), Failure> {
        // `close` finds every client that is registered before it starts; this stops the rest.
        if self.is_closing() {
            return Err(Failure::Disconnected);
        }
        let tls = self.policy.tls.as_ref();
        let relayed_scram;
        let (packet, bound) = match arrival {
            Arrival::Direct => {
                let packet = login::greet(wire, tls)?;
                (packet, tls.filter(|_| wire.transport().is_encrypted()).map(|tls| &tls.scram))
            }
            Arrival::Relayed { certificate } => {
                relayed_scram = certificate.as_deref().and_then(tls::bind_scram);
                (wire.receive_packet()?, relayed_scram.as_ref())
            }
        };
        let startup = match login::decode(packet)? {
            Greeting::Startup(startup) => startup,
            Greeting::Cancel(request) => {
                self.cancel(&request);
                return Ok(());
            }
        };
        let session = login::log_in(wire, &startup, bound, self)?;
        let limits = &self.policy.limits;
        let _seat = self.sessions.try_acquire().map_err(|_| {
            error!(TooManyConnections, "sorry, too many clients already")
                .with_detail(format!("The limit is {}.", limits.max_connections))
                .with_hint("Close idle connections, or raise --max-connections.")
        })?;
        *place = None;
        let (id, secret) = (wire.id, login::cancel_key(&startup));
        if let Some(mut client) = self.clients.get_mut(&id) {
            client.cancel = Some((secret.clone(), session.cancel_handle()));
        }
        wire.trust(limits.max_message_size);
        let mut connection =
            Connection::new(wire, session, matches!(arrival, Arrival::Relayed { .. }));
        connection.welcome(BackendKeyData::new(id, secret))?;
        connection.serve(self)
    }

    fn register(&self, socket: &Arc<TcpStream>) -> i32 {
        loop {
            let id = rand::random_range(1..i32::MAX);
            if let Entry::Vacant(entry) = self.clients.entry(id) {
                entry.insert(Client { socket: socket.clone(), cancel: None });
                return id;
            }
        }
    }

    /// As in PostgreSQL, the sender does not learn whether the request matched.
    fn cancel(&self, request: &CancelRequest) {
        let found = self.clients.get(&request.pid).and_then(|client| client.cancel.clone());
        // The time that comparing digests takes says nothing of the secret.
        let hash = |key: &SecretKey| digest(&SHA256, &key.to_bytes());
        if let Some((secret, cancel)) = found
            && hash(&request.secret_key).as_ref() == hash(&secret).as_ref()
        {
            cancel.cancel();
        }
    }
}

pub fn shutting_down() -> Error {
    error!(AdminShutdown, "terminating connection due to administrator command")
}
