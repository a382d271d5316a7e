//! The PostgreSQL protocol, on `pgwire`'s messages and its SCRAM.
//!
//! Each connection has a thread and a blocking socket. A statement is thus read, run and answered
//! without changing threads, a slow client holds back only its own rows, and a panic ends only its
//! own connection.

mod client;
mod connection;
mod extended;
mod formats;
mod login;
mod rows;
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
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::{debug, warn};

use self::connection::Connection;
use self::login::Greeting;
pub use self::login::Password;
use self::wire::Wire;

/// Clients logged in at once. The next one gets an error.
const MAX_SESSIONS: usize = 1000;
/// Open sockets, with room to refuse logins and to take cancel requests. The next one waits.
const MAX_SOCKETS: u32 = MAX_SESSIONS as u32 + 100;
/// How long a stop waits for clients that do not read what they are sent.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause after a failure to accept, which is usually a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(500);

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

/// The database, and everyone connected to it.
pub struct Service {
    database: Database,
    password: Option<Password>,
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
    cancel: Option<(i32, Cancel)>,
}

impl Service {
    pub fn new(database: Database, password: Option<Password>) -> Service {
        Service {
            database,
            password,
            clients: DashMap::new(),
            sockets: Arc::new(Semaphore::new(MAX_SOCKETS as usize)),
            sessions: Semaphore::new(MAX_SESSIONS),
            is_closing: AtomicBool::new(false),
            closed: OnceLock::new(),
        }
    }

    pub fn database(&self) -> &Database {
        &self.database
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
        loop {
            let accepted = async {
                let (socket, peer) = listener.accept().await?;
                let permit = self.sockets.clone().acquire_owned().await;
                let permit = permit.expect("the semaphore is never closed");
                self.clone().spawn(socket.into_std()?, peer, permit)
            };
            if let Err(error) = accepted.await {
                warn!("could not accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }

    fn spawn(
        self: Arc<Self>,
        socket: TcpStream,
        peer: SocketAddr,
        permit: OwnedSemaphorePermit,
    ) -> std::io::Result<()> {
        let thread = std::thread::Builder::new().name("connection".into()).stack_size(STACK_BYTES);
        thread.spawn(move || {
            // These fail only on a socket that the client has already reset.
            if socket.set_nonblocking(false).and_then(|()| socket.set_nodelay(true)).is_ok() {
                self.attend(Arc::new(socket), peer);
            }
            drop(permit);
        })?;
        Ok(())
    }

    /// Serves one connection to its end, and tells the client why it ended.
    fn attend(&self, socket: Arc<TcpStream>, peer: SocketAddr) {
        let id = self.register(&socket);
        let mut wire = Wire::new(&socket);
        let ending = catch_unwind(AssertUnwindSafe(|| self.converse(&mut wire, id)));
        let error = match ending {
            Ok(Ok(())) => None,
            Ok(Err(_)) if self.is_closing() => Some(shutting_down()),
            Ok(Err(Failure::Disconnected)) => None,
            Ok(Err(Failure::Statement(error) | Failure::Fatal(error))) => Some(error),
            Err(_) => Some(error!(InternalError, "internal error").with_hint(
                "This is a bug in Freshet, and the server's log says where. Connect again.",
            )),
        };
        if let Some(error) = error {
            // Only the code is logged: a message may quote whatever the client sent.
            let code = error.state.code();
            match error.state {
                SqlState::AdminShutdown => debug!(%peer, "ended a connection in order to stop"),
                SqlState::InvalidPassword => warn!(%peer, "password authentication failed"),
                _ => warn!(%peer, %code, "ended a connection with an error"),
            }
            wire.say_goodbye(&error);
        }
        self.clients.remove(&id);
    }

    fn converse(&self, wire: &mut Wire<'_>, id: i32) -> Result<(), Failure> {
        // `close` finds every client that is registered before it starts; this stops the rest.
        if self.is_closing() {
            return Err(Failure::Disconnected);
        }
        let startup = match login::greet(wire)? {
            Greeting::Startup(startup) => startup,
            Greeting::Cancel(request) => {
                self.cancel(&request);
                return Ok(());
            }
        };
        let session = login::log_in(wire, &startup, self.password.as_ref(), &self.database)?;
        let _seat = self.sessions.try_acquire().map_err(|_| {
            error!(TooManyConnections, "sorry, too many clients already")
                .with_detail(format!("The limit is {MAX_SESSIONS}."))
        })?;
        let secret = rand::random();
        if let Some(mut client) = self.clients.get_mut(&id) {
            client.cancel = Some((secret, session.cancel_handle()));
        }
        wire.trust()?;
        let mut connection = Connection::new(wire, session);
        connection.welcome(BackendKeyData::new(id, SecretKey::I32(secret)))?;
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
        if let Some((secret, cancel)) = found
            && request.secret_key.as_i32() == Some(secret)
        {
            cancel.cancel();
        }
    }
}

fn shutting_down() -> Error {
    error!(AdminShutdown, "terminating connection due to administrator command")
}
