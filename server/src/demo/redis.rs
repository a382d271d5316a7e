//! The demo's Redis: a `redis-server` of its own, or the user's.
//!
//! The user's password is never shown, and nor is any part of a URL that did not parse.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::{Client, Connection, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult};

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const START_TIMEOUT: Duration = Duration::from_secs(15);
const START_ATTEMPTS: usize = 4;

pub struct Redis {
    url: String,
    shown_url: String,
    info: ConnectionInfo,
    connection: Connection,
    key_prefix: String,
    own_server: Option<Process>,
}

/// A child that ends when this is dropped. It shares our process group, so a terminal that is
/// closed or interrupted ends it even if we are killed.
struct Process(Child);

impl Process {
    fn start(directory: &Path, log: &Path, port: u16, password: &str) -> Result<Process> {
        let output = std::fs::File::create(log)?;
        // The settings go through standard input, where other users cannot read the password.
        let spawned = Command::new("redis-server")
            .arg("-")
            .current_dir(directory)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn();
        let mut process = Process(spawned.map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("redis-server is not on PATH.\nInstall it, or pass --redis URL.")
            }
            _ => anyhow!("could not run redis-server: {error}"),
        })?);
        let settings = format!(
            "bind 127.0.0.1\nport {port}\nsave \"\"\n\
             user default off\nuser demo on >{password} ~* +@all\n"
        );
        // A failure to write means that the child has ended, which the wait for it reports.
        let _ = process.0.stdin.take().expect("it is piped").write_all(settings.as_bytes());
        Ok(process)
    }

    /// Gives nothing if the child ends first.
    fn wait_for_login(&mut self, info: &ConnectionInfo) -> Result<Option<Connection>> {
        let deadline = Instant::now() + START_TIMEOUT;
        while self.0.try_wait()?.is_none() {
            if let Ok(connection) = log_in(info) {
                return Ok(Some(connection));
            }
            ensure!(Instant::now() < deadline, "redis-server did not answer in {START_TIMEOUT:?}");
            std::thread::sleep(RETRY_PAUSE);
        }
        Ok(None)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Redis {
    /// Starts `redis-server` on a free loopback port, with one user and nothing saved.
    pub fn start(directory: &Path) -> Result<Redis> {
        let log = directory.join("redis.log");
        // Redis cannot choose a port, and another program may take ours before Redis listens on it.
        for _ in 0..START_ATTEMPTS {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            let password = format!("{:016x}", rand::random::<u64>());
            let mut process = Process::start(directory, &log, port, &password)?;
            let url = format!("redis://demo:{password}@127.0.0.1:{port}");
            let info = parse_url(&url)?;
            if let Some(connection) = process.wait_for_login(&info)? {
                let (shown_url, own_server) = (url.clone(), Some(process));
                let key_prefix = String::new();
                return Ok(Redis { url, shown_url, info, connection, key_prefix, own_server });
            }
        }
        let log = std::fs::read_to_string(log).unwrap_or_default();
        bail!("redis-server did not start.\n{}", log.lines().last().unwrap_or_default())
    }

    /// Logs in to the user's server, where every key will start with `prefix`.
    pub fn connect(url: &str, prefix: &str) -> Result<Redis> {
        let info = parse_url(url)?;
        let connection = log_in(&info)
            .map_err(|error| anyhow!("could not connect to Redis at {}: {error}", info.addr()))?;
        let (shown_url, key_prefix) = (without_password(url), format!("{prefix}:"));
        Ok(Redis { url: url.to_owned(), shown_url, info, connection, key_prefix, own_server: None })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn shown_url(&self) -> &str {
        &self.shown_url
    }

    pub fn key(&self, user_id: impl Display) -> String {
        format!("{}{user_id}", self.key_prefix)
    }

    pub fn get(&mut self, user_id: u32) -> Result<Option<String>> {
        let value = redis::cmd("GET").arg(self.key(user_id)).query(&mut self.connection);
        value.map_err(|error| anyhow!("could not read from Redis at {}: {error}", self.info.addr()))
    }

    /// A `redis-cli` line to paste. For the user's own server it asks for the password.
    pub fn command_to_get(&self, user_id: u32) -> String {
        let mut words = vec!["redis-cli".to_owned()];
        let login = self.info.redis_settings();
        if self.own_server.is_some() {
            words.extend(["--no-auth-warning".into(), "-u".into(), self.url.clone()]);
        } else if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            self.info.addr()
        {
            words.extend(["-h".into(), host.clone(), "-p".into(), port.to_string()]);
            words.extend(self.url.starts_with("rediss:").then(|| "--tls".into()));
            if login.db() != 0 {
                words.extend(["-n".into(), login.db().to_string()]);
            }
            if let Some(user) = login.username() {
                words.extend(["--user".into(), user.to_owned()]);
            }
            words.extend(login.password().map(|_| "--askpass".into()));
        }
        words.extend(["GET".into(), self.key(user_id)]);
        words.iter().map(|word| quote_for_shell(word)).collect::<Vec<_>>().join(" ")
    }

    pub fn describe(&self) -> String {
        let address = self.info.addr();
        match self.own_server {
            Some(_) => {
                format!("{address}, a redis-server started for the demo (--redis uses yours)")
            }
            None => format!("{address}, yours, with keys that start with {}", self.key_prefix),
        }
    }

    /// What stays on the user's server.
    pub fn leftovers(&self) -> Option<String> {
        self.own_server.is_none().then(|| format!("the keys {}", self.key("*")))
    }
}

fn parse_url(url: &str) -> Result<ConnectionInfo> {
    // These characters would end a password early, and pass its start off as the port.
    let is_plain = match url.split_once("://") {
        Some(("redis" | "rediss", rest)) => {
            !rest.contains(['?', '#']) && !rest.split('/').skip(1).any(|path| path.contains('@'))
        }
        _ => false,
    };
    url.into_connection_info().ok().filter(|_| is_plain).context(
        "--redis takes redis://[user:password@]host[:port][/db], or rediss:// for TLS. \
         Percent-encode any \"/\", \"?\" or \"#\" in the password.",
    )
}

fn log_in(info: &ConnectionInfo) -> RedisResult<Connection> {
    let mut connection = Client::open(info.clone())?.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    match redis::cmd("PING").exec(&mut connection) {
        // A user who may do little more than GET and SET has still logged in.
        Err(error) if error.code() != Some("NOPERM") => Err(error),
        _ => Ok(connection),
    }
}

/// Takes a URL that has parsed.
fn without_password(url: &str) -> String {
    let Some((login, address)) = url.rsplit_once('@') else { return url.to_owned() };
    let (scheme, login) = login.split_once("://").unwrap_or_default();
    // A lone word before the "@" is a user to us, but a password to redis-cli.
    let user = login.split_once(':').map(|(user, _)| format!("{user}:")).unwrap_or_default();
    format!("{scheme}://{user}****@{address}")
}

fn quote_for_shell(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_url_shows_its_password() {
        assert_eq!(without_password("redis://u:se:c@ret@host:1/2"), "redis://u:****@host:1/2");
        assert_eq!(without_password("rediss://:secret@host"), "rediss://:****@host");
        assert_eq!(without_password("redis://secret@host"), "redis://****@host");
        assert_eq!(without_password("redis://host:1"), "redis://host:1");
        for wrong in ["redis://u:12#34@host", "redis://u:12/34@host", "u:1234@host", "unix:///a"] {
            let error = parse_url(wrong).expect_err(wrong);
            assert!(error.to_string().starts_with("--redis takes"));
        }
    }
}
