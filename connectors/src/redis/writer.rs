//! One connection to Redis, written in pipelines.
//!
//! Commands are packed straight into one reused buffer. Every argument goes with its length, so no
//! key or value can be read as a command.

use std::sync::Arc;
use std::time::Duration;

use freshet_types::{Error, Result, SqlState};
use redis::{Client, Connection, ConnectionAddr, ConnectionInfo, ErrorKind, RedisError, Value};

use super::UNWRITABLE_KEY;
use crate::format::Encoder;
use crate::{Refusal, Write, Writer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long Redis may go without taking or giving a byte.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// Commands leave in pieces of about this size, so that Redis works while we encode.
const SEND_BYTES: usize = 64 << 10;

/// The most replies that may be outstanding. They fit in a socket's buffer, so a peer that stops
/// reading until we do cannot block us.
const PIPELINE_COMMANDS: usize = 4096;

/// Redis closes the connection on a longer argument, unless it is configured otherwise.
const MAX_STRING_BYTES: usize = 512 << 20;

pub(super) struct RedisWriter {
    connection: Connection,
    /// `host:port`.
    address: String,
    encoder: Arc<Encoder>,
    commands: Vec<u8>,
    value: Vec<u8>,
}

impl RedisWriter {
    pub fn connect(info: &ConnectionInfo, encoder: Arc<Encoder>) -> Result<RedisWriter> {
        if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            // rustls may panic without a provider. This fails only if there already is one.
            #[allow(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but builds anywhere"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let address = info.addr().to_string();
        let connection = log_in(info).map_err(|error| {
            let is_login = error.kind() == ErrorKind::AuthenticationFailed
                || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"));
            let state =
                if is_login { SqlState::InvalidPassword } else { SqlState::UnableToConnect };
            explain(state, &format!("could not connect to Redis at {address}"), &error)
        })?;
        Ok(RedisWriter { connection, address, encoder, commands: Vec::new(), value: Vec::new() })
    }

    /// `first` is the position of `writes[0]` among the caller's.
    fn pipeline(
        &mut self,
        writes: &[Write<'_>],
        first: usize,
        refusals: &mut Vec<Refusal>,
    ) -> Result<(), RedisError> {
        let mut sent = Vec::with_capacity(writes.len());
        for (index, write) in (first..).zip(writes) {
            self.value.clear();
            if write.key == UNWRITABLE_KEY {
                refusals.push(Refusal { index, message: "key is too large".to_owned() });
                continue;
            }
            if let Some(Err(error)) = write.row.map(|row| self.encoder.encode(row, &mut self.value))
            {
                refusals.push(Refusal { index, message: format!("{error:#}") });
                continue;
            }
            let longest = write.key.len().max(self.value.len());
            if longest > MAX_STRING_BYTES {
                let message = format!("{longest} bytes exceed the 512 MB of a Redis string");
                refusals.push(Refusal { index, message });
                continue;
            }
            pack(&mut self.commands, write.key, write.row.map(|_| &*self.value));
            sent.push(index);
            if self.commands.len() >= SEND_BYTES {
                self.send()?;
            }
        }
        self.send()?;
        for index in sent {
            if let Value::ServerError(error) = self.connection.recv_response()? {
                let details = error.details().unwrap_or_default();
                if !is_about_the_key(error.code(), details) {
                    return Err(error.into());
                }
                refusals.push(Refusal { index, message: format!("{} {details}", error.code()) });
            }
        }
        Ok(())
    }

    fn send(&mut self) -> Result<(), RedisError> {
        // The client refuses to send nothing.
        if self.commands.is_empty() {
            return Ok(());
        }
        let outcome = self.connection.send_packed_command(&self.commands);
        self.commands.clear();
        outcome
    }
}

impl Writer for RedisWriter {
    fn write(&mut self, writes: &[Write<'_>]) -> Result<Vec<Refusal>> {
        let mut refusals = Vec::new();
        for (number, writes) in writes.chunks(PIPELINE_COMMANDS).enumerate() {
            self.pipeline(writes, number * PIPELINE_COMMANDS, &mut refusals).map_err(|error| {
                let action = format!("could not write to Redis at {}", self.address);
                explain(SqlState::ConnectionFailure, &action, &error)
            })?;
        }
        // One huge value must not keep its memory for good.
        self.value.clear();
        self.value.shrink_to(4 * SEND_BYTES);
        self.commands.shrink_to(4 * SEND_BYTES);
        refusals.sort_by_key(|refusal| refusal.index);
        Ok(refusals)
    }
}

fn log_in(info: &ConnectionInfo) -> Result<Connection, RedisError> {
    let mut connection =
        Client::open(info.clone())?.get_connection_with_timeout(CONNECT_TIMEOUT)?;
    connection.set_write_timeout(Some(SILENCE_TIMEOUT))?;
    connection.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    // Without a password nothing has been sent yet. A user that may not PING has still logged in.
    match redis::cmd("PING").exec(&mut connection) {
        Err(error) if error.code() != Some("NOPERM") => return Err(error),
        _ => connection.set_read_timeout(Some(SILENCE_TIMEOUT))?,
    }
    Ok(connection)
}

/// Appends `SET key value`, or `DEL key` if there is no value.
fn pack(out: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    out.extend_from_slice(match value {
        Some(_) => b"*3\r\n$3\r\nSET\r\n",
        None => b"*2\r\n$3\r\nDEL\r\n",
    });
    for argument in [key].into_iter().chain(value) {
        out.push(b'$');
        out.extend_from_slice(itoa::Buffer::new().format(argument.len()).as_bytes());
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(argument);
        out.extend_from_slice(b"\r\n");
    }
}

/// Whether an error concerns one key alone. All others describe the server, and may pass.
fn is_about_the_key(code: &str, details: &str) -> bool {
    code == "NOPERM" && details.contains("to access") && details.contains("key")
}

fn explain(state: SqlState, action: &str, error: &RedisError) -> Error {
    let cause = match (error.code(), error.detail()) {
        _ if error.is_timeout() => "no answer in time".to_owned(),
        (Some(code), Some(detail)) => format!("{code} {detail}"),
        _ => error.to_string(),
    };
    // Redis repeats the arguments of a command that it does not know, and AUTH may be one.
    let cause = cause.split(", with args beginning").next().unwrap_or_default();
    let explained = Error::new(state, format!("{action}: {}", cause.trim_end_matches('.')));
    match error.code() {
        Some("MOVED" | "ASK" | "CLUSTERDOWN") => {
            explained.with_detail("Redis Cluster is not supported.")
        }
        Some("NOAUTH") => explained.with_hint("Write redis://user:password@host in redis.url."),
        _ => explained,
    }
}
