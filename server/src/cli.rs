//! The commands, their flags, and the variables that stand in for the flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use clap::{Args, Parser};

use crate::memory;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:4566";
pub const DEFAULT_HTTP_LISTEN: &str = "127.0.0.1:5691";

const MAX_WORKERS: u64 = 256;

/// A streaming SQL database that speaks the PostgreSQL protocol.
#[derive(Parser)]
#[command(name = "freshet", version)]
pub enum Command {
    /// Run the database
    #[command(after_help = "Log in as the user root, to the database dev. Set FRESHET_PASSWORD \
        to require a password,\nand FRESHET_LOG to warn or debug for less or more logging.")]
    Serve(ServeOptions),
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

    /// The directory that holds everything, created if missing
    #[arg(long, env = "FRESHET_DATA_DIR", value_name = "DIR", default_value = "freshet-data")]
    pub data_dir: PathBuf,

    /// The number of threads that maintain views [default: the cores available]
    #[arg(long, env = "FRESHET_WORKERS", value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_WORKERS))]
    pub workers: Option<usize>,

    /// The memory to size caches for, such as 2GiB [default: 75% of the machine or cgroup]
    #[arg(long, env = "FRESHET_MEMORY_LIMIT", value_name = "SIZE")]
    #[arg(value_parser = memory::parse_limit)]
    pub memory_limit: Option<u64>,

    /// SQL to run at every start, before clients are let in
    #[arg(long, env = "FRESHET_INIT", value_name = "FILE.sql")]
    pub init: Option<PathBuf>,

    /// Listen beyond loopback even without a password
    #[arg(long, env = "FRESHET_TRUST", value_parser = BoolishValueParser::new())]
    pub trust: bool,
}

#[derive(Args)]
pub struct HttpOptions {
    /// The address for HTTP, which serves /healthz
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

/// A name with several addresses stands for its first IPv4 one.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("expected a known host and a port, such as {DEFAULT_LISTEN}"))
}
