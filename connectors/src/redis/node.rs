//! One connection to one server, and what its failures mean for the user.

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use redis::{Client, Cmd, Connection, ErrorKind, RedisError, RedisResult, Value};

use super::target::Address;
use crate::diagnose::Reply;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// How long to wait for the answer that tells whether a server speaks TLS.
const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

/// How long Redis may go without taking or giving a byte.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// The key in commands that are checked but never run.
const REHEARSAL_KEY: &str = "freshet:never-written";

pub(super) struct Node {
    pub address: Address,
    pub connection: Connection,
    /// `None` if the server refuses to say.
    pub info: Option<Info>,
    /// When it last answered a write.
    pub answered_at: Option<Instant>,
}

/// What `INFO` tells of a server.
pub(super) struct Info {
    /// Changes when the server restarts, is promoted or starts to follow another.
    pub identity: Option<String>,
    /// Its `maxmemory`, if it has one.
    pub max_bytes: Option<usize>,
    pub is_cluster: bool,
}

impl Node {
    /// Connects and logs in. An error names the stage that failed.
    pub fn connect(address: &Address) -> Result<Node> {
        let endpoint = &address.endpoint;
        // The client has no deadline for looking up a name, nor does it tell the stages apart.
        let reached = endpoint.connect(Instant::now() + CONNECT_TIMEOUT);
        drop(reached.map_err(|cause| cause.error("Redis", endpoint))?);
        let log_in = || log_in(address).map_err(|error| diagnose(address, &error));
        let mut node =
            Node { address: address.clone(), connection: log_in()?, info: None, answered_at: None };
        match node.read_info() {
            // Some proxies refuse a command by hanging up.
            Err(error) if error.is_connection_dropped() => node.connection = log_in()?,
            outcome => outcome.map_err(|error| node.failure("connect to", &error))?,
        }
        Ok(node)
    }

    /// Asks the server about itself.
    pub fn read_info(&mut self) -> RedisResult<()> {
        let text = match redis::cmd("INFO").query::<String>(&mut self.connection) {
            Ok(text) => text,
            Err(error) if is_forbidden(&error) => return Ok(()),
            Err(error) => return Err(error),
        };
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let ids: Vec<&str> = ["run_id", "master_replid"].into_iter().filter_map(field).collect();
        self.info = Some(Info {
            identity: (!ids.is_empty()).then(|| ids.join("-")),
            max_bytes: field("maxmemory").and_then(|n| n.parse().ok()).filter(|&bytes| bytes > 0),
            is_cluster: field("cluster_enabled") == Some("1"),
        });
        Ok(())
    }

    /// Fails if the other side has hung up. It sends nothing, so it costs nothing on a metered plan.
    pub fn check_open(&mut self) -> RedisResult<()> {
        self.connection.set_read_timeout(Some(Duration::from_millis(1)))?;
        // Only as a subscriber does the client read without being owed a reply. Dropping one would
        // send UNSUBSCRIBE, and this one owns nothing.
        match ManuallyDrop::new(self.connection.as_pubsub()).get_message() {
            Err(error) if !error.is_timeout() => Err(error),
            _ => self.connection.set_read_timeout(Some(SILENCE_TIMEOUT)),
        }
    }

    /// Fails if the server would refuse one of `commands` whatever its key. None is run: Redis
    /// checks a command as it joins a transaction, and the transaction is discarded.
    pub fn rehearse(&mut self, commands: &[(&str, &str)]) -> Result<()> {
        if self.ask(&redis::cmd("MULTI"))? != Ok(Value::Okay) {
            return Ok(());
        }
        for (name, arguments) in commands {
            let mut words = Cmd::new();
            words
                .arg(name)
                .arg(REHEARSAL_KEY)
                .arg(arguments.split_whitespace().collect::<Vec<_>>());
            if let Err(error) = self.ask(&words)?
                && (is_forbidden(&error) || error.code() == Some("READONLY"))
                && !is_about_the_key(&error)
            {
                return Err(self.failure("write to", &error));
            }
        }
        // If this is refused, the end of the connection does as well.
        self.ask(&redis::cmd("DISCARD")).map(drop)
    }

    /// Runs a command. The inner error is the server's refusal, and the outer any other failure.
    pub fn ask(&mut self, command: &Cmd) -> Result<RedisResult<Value>> {
        match command.query(&mut self.connection) {
            Err(error) if error.code().is_none() => Err(self.failure("query", &error)),
            reply => Ok(reply),
        }
    }

    /// The error for a failure to do `action`, such as `write to`, with this server.
    pub fn failure(&self, action: &str, error: &RedisError) -> Error {
        explain(SqlState::ConnectionFailure, action, &self.address, error)
    }
}

fn log_in(address: &Address) -> RedisResult<Connection> {
    if address.is_tls {
        // rustls may panic without a provider. This fails only if there already is one.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let _ = rustls::crypto::ring::default_provider().install_default();
    }
    let client = Client::open(address.info.clone())?;
    let mut connection = client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
    connection.set_write_timeout(Some(SILENCE_TIMEOUT))?;
    connection.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    // Without a password nothing has been sent yet. A user that may not PING has still logged in.
    match redis::cmd("PING").exec(&mut connection) {
        Err(error) if error.code() != Some("NOPERM") => return Err(error),
        _ => connection.set_read_timeout(Some(SILENCE_TIMEOUT))?,
    }
    Ok(connection)
}

/// Whether the server does not have a command, or does not let us use it.
pub(super) fn is_forbidden(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOPERM" | "ERR"))
}

/// Whether an error concerns one key or channel alone. Others describe the server, and may pass.
pub(super) fn is_about_the_key(error: &RedisError) -> bool {
    let detail = error.detail().unwrap_or_default();
    match error.code() {
        Some("WRONGTYPE") => true,
        Some("NOPERM") => detail.contains("to access"),
        Some("ERR") => ["not a valid float", "invalid longitude", "exhausted the last possible ID"]
            .iter()
            .any(|cause| detail.contains(cause)),
        _ => false,
    }
}

/// Why a server that takes connections did not let us log in.
fn diagnose(address: &Address, error: &RedisError) -> Error {
    let endpoint = &address.endpoint;
    let failed = |cause: &str, hint: &str| {
        let message = format!("could not connect to Redis at {endpoint}: {cause}");
        Error::new(SqlState::UnableToConnect, message).with_hint(hint)
    };
    let explained = explain(SqlState::UnableToConnect, "connect to", address, error);
    if !error.is_io_error() && error.kind() != ErrorKind::Parse {
        return explained;
    }
    let (cause, deadline) = (error.to_string(), Instant::now() + GREETING_TIMEOUT);
    if cause.contains("CertificateRequired") {
        let hint = "Client certificates are not supported. Set tls-auth-clients to no or optional.";
        failed("the server requires a client certificate", hint)
    } else if cause.contains("certificate not valid for name") {
        explained.with_hint("Write in redis.url a host name that the certificate has.")
    } else if cause.contains("invalid peer certificate") {
        explained.with_hint(
            "The certificate must be current and signed by an authority that Freshet trusts. To \
             trust a private one, start Freshet with SSL_CERT_FILE naming its PEM file.",
        )
    } else if address.is_tls {
        match endpoint.greet(b"PING\r\n", deadline) {
            Ok(Reply::Plain(_)) => failed(
                "the server does not speak TLS",
                "Write redis:// in redis.url, or give the server's TLS port.",
            ),
            // A server that hangs up at once may do so before its reason can be read.
            _ => explained.with_hint(
                "Check that it is Redis that listens on this port, and that its tls-auth-clients \
                 does not require a client certificate.",
            ),
        }
    } else if matches!(endpoint.greet_with_tls(deadline), Ok(Reply::Tls)) {
        failed("the server speaks only TLS", "Write rediss:// in redis.url.")
    } else if error.kind() == ErrorKind::Parse {
        failed("the server does not speak the Redis protocol", "Check the port in redis.url.")
    } else {
        explained.with_hint("Check that it is Redis that listens on this port.")
    }
}

fn explain(state: SqlState, action: &str, address: &Address, error: &RedisError) -> Error {
    let cause = match (error.code(), error.detail()) {
        _ if error.is_timeout() => "no answer in time".to_owned(),
        (Some(code), Some(detail)) => format!("{code} {detail}"),
        _ => error.to_string(),
    };
    // Redis repeats the arguments of a command that it does not know, and AUTH may be one.
    let cause = cause.split(", with args beginning").next().unwrap_or_default();
    let (state, hint) = match error.code() {
        Some("NOAUTH") => {
            (SqlState::InvalidPassword, "Write redis://user:password@host in redis.url.")
        }
        code if code == Some("WRONGPASS") || error.kind() == ErrorKind::AuthenticationFailed => {
            (SqlState::InvalidPassword, "Check the user and the password in redis.url.")
        }
        Some("NOPERM") => {
            (SqlState::InsufficientPrivilege, "Allow the user this command with ACL SETUSER.")
        }
        Some("READONLY") => (state, "This is a replica. Give its primary's address in redis.url."),
        Some("OOM") => (state, "Raise the server's maxmemory, or choose a maxmemory-policy."),
        Some("MOVED" | "ASK") => (state, CLUSTER_HINT),
        _ => (state, ""),
    };
    let (endpoint, cause) = (&address.endpoint, cause.trim_end_matches('.'));
    let explained = Error::new(state, format!("could not {action} Redis at {endpoint}: {cause}"));
    if hint.is_empty() { explained } else { explained.with_hint(hint) }
}

pub(super) const CLUSTER_HINT: &str =
    r#"For Redis Cluster, write redis.url as a JSON array, as in '["redis://host:6379"]'."#;
