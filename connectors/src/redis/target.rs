//! Where the servers are, as `redis.url` gives it.

use std::time::Duration;

use freshet_types::{Error, Result, error};
use jiter::{Jiter, JiterError};
use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};

use crate::diagnose::Endpoint;

/// After this much silence the system checks that the other machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// One server, or the ways into a cluster.
pub(super) struct Target {
    /// There is at least one.
    pub seeds: Vec<Address>,
    pub is_cluster: bool,
    /// The cluster's nodes as last heard, which serve when every seed has gone.
    pub members: Mutex<Vec<Address>>,
}

/// A server and the login for it. It holds a password, so there is no `Debug`.
#[derive(Clone)]
pub(super) struct Address {
    pub endpoint: Endpoint,
    pub is_tls: bool,
    pub info: ConnectionInfo,
}

impl Target {
    /// Reads a URL, or a JSON array of them, which stands for a cluster.
    pub fn parse(option: &str) -> Result<Target> {
        let option = option.trim();
        let is_cluster = option.starts_with('[');
        let urls =
            if is_cluster { strings(option).unwrap_or_default() } else { vec![option.into()] };
        if urls.is_empty() {
            return Err(invalid().with_hint(
                r#"For Redis Cluster, write a JSON array of URLs, as in '["redis://host:6379"]'."#,
            ));
        }
        let seeds = urls.iter().map(|url| Address::parse(url)).collect::<Result<_>>()?;
        Ok(Target { seeds, is_cluster, members: Mutex::default() })
    }
}

impl Address {
    fn parse(url: &str) -> Result<Address> {
        let Some(("redis" | "rediss", rest)) = url.split_once("://") else { return Err(invalid()) };
        let tail = &rest[rest.find(['/', '?', '#']).unwrap_or(rest.len())..];
        if tail.ends_with("#insecure") {
            return Err(Error::unsupported("\"#insecure\" in redis.url")
                .with_hint("To trust a private authority, start the server with SSL_CERT_FILE."));
        }
        if tail.contains(['@', '?', '#']) {
            return Err(invalid());
        }
        let info = url.into_connection_info().map_err(|_| invalid())?;
        let (host, port, is_tls) = match info.addr() {
            ConnectionAddr::Tcp(host, port) => (host.clone(), *port, false),
            ConnectionAddr::TcpTls { host, port, .. } => (host.clone(), *port, true),
            _ => return Err(invalid()),
        };
        let mut login = info.redis_settings().clone().set_skip_set_lib_name();
        // Without a password the client would not log in at all, and so act as the default user.
        if login.username().is_some() && login.password().is_none() {
            login = login.set_password("");
        }
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
        let socket = TcpSettings::default().set_nodelay(true).set_keepalive(keepalive);
        // The system would go on sending what an abandoned connection had left, and that could
        // arrive after newer writes of the same keys.
        let socket = socket.set_linger_time(Duration::ZERO);
        let info = info.set_redis_settings(login).set_tcp_settings(socket);
        Ok(Address { endpoint: Endpoint { host, port }, is_tls, info })
    }

    /// Another node of the same cluster, with the same login. No host stands for this one's.
    pub fn sibling(&self, host: &str, port: u16) -> Address {
        let host = if host.is_empty() { &self.endpoint.host } else { host }.to_owned();
        let endpoint = Endpoint { host: host.clone(), port };
        let address = match self.is_tls {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        Address { endpoint, is_tls: self.is_tls, info: self.info.clone().set_addr(address) }
    }
}

fn strings(json: &str) -> Result<Vec<String>, JiterError> {
    let (mut parser, mut strings) = (Jiter::new(json.as_bytes()), Vec::new());
    let mut next = parser.next_array()?;
    while next.is_some() {
        strings.push(parser.next_str()?.to_owned());
        next = parser.array_step()?;
    }
    parser.finish()?;
    Ok(strings)
}

/// No part of the URL is shown: in a malformed one, any part may be the password.
fn invalid() -> Error {
    error!(InvalidParameterValue, "invalid value for option \"redis.url\"")
        .in_option("redis.url")
        .with_hint(
            "Write redis://[user:password@]host[:port][/db], or rediss:// for TLS, and \
             percent-encode any \"/\", \"?\" or \"#\" in the password.",
        )
}
