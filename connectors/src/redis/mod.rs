//! The Redis transport: each row is one string key, written with `SET` and removed with `DEL`.

mod writer;

use std::sync::Arc;

use freshet_types::{Error, Result, error};
use redis::io::tcp::TcpSettings;
use redis::{ConnectionInfo, IntoConnectionInfo};

use self::writer::RedisWriter;
use crate::format::OutputFormat;
use crate::options::OptionList;
use crate::{Sink, Writer};

/// Stands for a key that could not be encoded, so that its write is refused. Real keys are UTF-8.
const UNWRITABLE_KEY: &[u8] = b"\xff";

/// Where the server is. It holds a password, so there is no `Debug`.
pub(crate) struct RedisTarget(ConnectionInfo);

impl RedisTarget {
    /// Takes the options that belong to Redis from both lists.
    pub fn parse(with: &mut OptionList<'_>, encode: &mut OptionList<'_>) -> Result<RedisTarget> {
        if let Some(kind) = encode.take(&["redis_value_type"])?.filter(|&kind| kind != "string") {
            return Err(Error::unsupported(format_args!("redis_value_type \"{kind}\""))
                .with_hint("Only \"string\" is available."));
        }
        let url = with.require(&["redis.url"])?.trim();
        if url.starts_with('[') {
            return Err(Error::unsupported("Redis Cluster")
                .with_detail("A JSON array in redis.url selects cluster mode."));
        }
        // No part of the URL is shown: in a malformed one, any part may be the password.
        let invalid = || {
            error!(InvalidParameterValue, "invalid value for option \"redis.url\"")
                .in_option("redis.url")
                .with_hint(
                    "Write redis://[user:password@]host[:port][/db], or rediss:// for TLS, and \
                 percent-encode any \"/\", \"?\" or \"#\" in the password.",
                )
        };
        let Some(("redis" | "rediss", rest)) = url.split_once("://") else { return Err(invalid()) };
        let tail = &rest[rest.find(['/', '?', '#']).unwrap_or(rest.len())..];
        if tail.ends_with("#insecure") {
            return Err(Error::unsupported("\"#insecure\" in redis.url")
                .with_hint("To trust a private authority, start the server with SSL_CERT_FILE."));
        }
        if tail.contains(['@', '?', '#']) {
            return Err(invalid());
        }
        let mut info = url.into_connection_info().map_err(|_| invalid())?;
        let mut login = info.redis_settings().clone().set_skip_set_lib_name();
        // Without a password the client would not log in at all, and so act as the default user.
        if login.username().is_some() && login.password().is_none() {
            login = login.set_password("");
        }
        info = info.set_redis_settings(login);
        Ok(RedisTarget(info.set_tcp_settings(TcpSettings::default().set_nodelay(true))))
    }
}

pub(crate) struct RedisSink {
    pub target: RedisTarget,
    pub format: OutputFormat,
}

impl Sink for RedisSink {
    fn key_columns(&self) -> &[usize] {
        self.format.key.columns()
    }

    fn value_columns(&self) -> &[usize] {
        self.format.value.columns()
    }

    fn encode_key(&self, row: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        if self.format.key.encode(row, out).is_err() {
            out.truncate(start);
            out.extend_from_slice(UNWRITABLE_KEY);
        }
    }

    fn deletes(&self) -> bool {
        self.format.deletes
    }

    fn connect(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(RedisWriter::connect(&self.target.0, Arc::clone(&self.format.value))?))
    }
}
