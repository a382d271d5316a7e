//! The commands, their flags, and the variables that stand in for the flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use clap::{Args, Parser};

use crate::cluster::ClusterOptions;
use crate::restore::RestoreOptions;
use crate::{http, logging, memory};

pub const DEFAULT_LISTEN: &str = "127.0.0.1:4566";
pub const DEFAULT_HTTP_LISTEN: &str = "127.0.0.1:5691";

const MAX_WORKERS: u64 = 256;
const MAX_CONNECTIONS: u64 = 100_000;
/// The protocol allows no longer message.
const MAX_MESSAGE_BYTES: u64 = 1 << 30;
const MAX_SECONDS: u64 = 7200;

const DEFAULT_LIMITS: Limits = Limits {
    max_connections: 1000,
    max_message_size: 256 << 20,
    login_timeout: 60,
    tcp_keepalive: 60,
};

/// A streaming SQL database that speaks the PostgreSQL protocol.
#[derive(Parser)]
#[command(name = "freshet", version)]
pub enum Command {
    /// Run the database
    #[command(after_help = "Log in as the user root, to the database dev. Set FRESHET_PASSWORD \
        to require a password,\nand FRESHET_LOG to warn or debug for less or more logging.")]
    Serve(Box<ServeOptions>),
    /// Make a data directory from a backup, or only check the backup
    #[command(
        after_help = "Credentials for S3 come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )]
    Restore(RestoreOptions),
    /// Run a pipeline from Kafka through a view into Redis, on generated data
    Demo(DemoOptions),
    /// Exit with 0 if a running server is healthy, and with 1 if not
    Healthcheck(HttpOptions),
}

#[derive(Args)]
pub struct ServeOptions {
    /// The address for PostgreSQL clients
    #[arg(long, env = "FRESHET_LISTEN", value_name = "HOST:PORT")]
    #[arg(default_value = DEFAULT_LISTEN, value_parser = parse_address)]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub http: HttpOptions,

    /// A name by which HTTP may be reached, besides localhost and IP addresses; may be repeated
    #[arg(long, env = "FRESHET_HTTP_HOST", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = http::parse_host)]
    pub http_host: Vec<String>,

    /// The directory that holds everything, created if missing
    #[arg(long, env = "FRESHET_DATA_DIR", value_name = "DIR", default_value = "freshet-data")]
    pub data_dir: PathBuf,

    /// The number of threads that maintain views [default: the cores available]
    #[arg(long, env = "FRESHET_WORKERS", value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_WORKERS))]
    pub workers: Option<usize>,

    /// The memory to stay within, such as 2GiB [default: 75% of the machine or cgroup]
    #[arg(long, env = "FRESHET_MEMORY_LIMIT", value_name = "SIZE")]
    #[arg(value_parser = memory::parse_limit)]
    pub memory_limit: Option<u64>,

    /// The most state that views keep in memory [default: what the memory limit leaves]
    #[arg(long, env = "FRESHET_CACHE_LIMIT", value_name = "SIZE")]
    #[arg(value_parser = memory::parse_size)]
    pub cache_limit: Option<u64>,

    /// The most that queries keep in temporary files [default: half of the room on the disk]
    #[arg(long, env = "FRESHET_SPILL_LIMIT", value_name = "SIZE")]
    #[arg(value_parser = memory::parse_size)]
    pub spill_limit: Option<u64>,

    /// SQL to run at every start: it creates what is missing, and applies what was edited
    #[arg(long, env = "FRESHET_INIT", value_name = "FILE.sql")]
    pub init: Option<PathBuf>,

    /// How the log is written
    #[arg(long, env = "FRESHET_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,

    /// Listen beyond loopback even without a password
    #[arg(long, env = "FRESHET_TRUST", value_parser = BoolishValueParser::new())]
    pub trust: bool,

    /// Offer TLS with this certificate, followed by any intermediate ones
    #[arg(long, env = "FRESHET_TLS_CERT", value_name = "FILE.pem")]
    pub tls_cert: Option<PathBuf>,

    /// The private key of that certificate
    #[arg(long, env = "FRESHET_TLS_KEY", value_name = "FILE.pem")]
    pub tls_key: Option<PathBuf>,

    /// Refuse clients that do not use TLS
    #[arg(long, env = "FRESHET_REQUIRE_TLS", value_parser = BoolishValueParser::new())]
    pub require_tls: bool,

    #[command(flatten)]
    pub limits: Limits,

    #[command(flatten)]
    pub cluster: ClusterOptions,
}

#[derive(Args, Clone, Copy)]
pub struct Limits {
    /// The number of clients that may be logged in at once
    #[arg(long, env = "FRESHET_MAX_CONNECTIONS", value_name = "N")]
    #[arg(default_value_t = DEFAULT_LIMITS.max_connections)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_CONNECTIONS))]
    pub max_connections: usize,

    /// The longest message that a client may send, such as 16MiB
    #[arg(long, env = "FRESHET_MAX_MESSAGE_SIZE", value_name = "SIZE")]
    #[arg(default_value = "256MiB", value_parser = parse_message_size)]
    pub max_message_size: usize,

    /// The time that a client has from connecting to being logged in
    #[arg(long, env = "FRESHET_LOGIN_TIMEOUT", value_name = "SECONDS")]
    #[arg(default_value_t = DEFAULT_LIMITS.login_timeout)]
    #[arg(value_parser = RangedU64ValueParser::<u64>::new().range(1..=MAX_SECONDS))]
    pub login_timeout: u64,

    /// The silence after which a client's machine is probed, to be dropped after as long again
    #[arg(long, env = "FRESHET_TCP_KEEPALIVE", value_name = "SECONDS")]
    #[arg(default_value_t = DEFAULT_LIMITS.tcp_keepalive)]
    #[arg(value_parser = RangedU64ValueParser::<u64>::new().range(1..=MAX_SECONDS))]
    pub tcp_keepalive: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        DEFAULT_LIMITS
    }
}

#[derive(Args)]
pub struct HttpOptions {
    /// The address for HTTP: the console, /metrics, /healthz and /readyz
    #[arg(long, env = "FRESHET_HTTP_LISTEN", value_name = "HOST:PORT")]
    #[arg(default_value = DEFAULT_HTTP_LISTEN, value_parser = parse_address)]
    pub http_listen: SocketAddr,
}

#[derive(Args)]
pub struct DemoOptions {
    /// Create two topics on these brokers, rather than use the built-in stand-in
    #[arg(long, env = "FRESHET_DEMO_KAFKA", value_name = "HOST:PORT")]
    pub kafka: Option<String>,

    /// Write prefixed keys to this server, rather than start a redis-server
    #[arg(long, env = "FRESHET_DEMO_REDIS", value_name = "URL", hide_env_values = true)]
    pub redis: Option<String>,
}

/// The number of workers when none is given.
pub fn default_workers() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS as usize))
}

fn parse_message_size(text: &str) -> Result<usize, &'static str> {
    match memory::parse_limit(text)? {
        bytes @ ..=MAX_MESSAGE_BYTES => Ok(bytes as usize),
        _ => Err("the most is 1GiB"),
    }
}

/// A name with several addresses stands for its first IPv4 one.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("expected a known host and a port, such as {DEFAULT_LISTEN}"))
}
