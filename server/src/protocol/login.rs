//! From a connection's first byte to its session.
//!
//! The password is checked before anything is said of the user or the database, so a stranger
//! learns nothing about either.

use bytes::BytesMut;
use freshet_database::Session;
use freshet_types::{Error, Result, error};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, GssEncRequest, NegotiateProtocolVersion, SecretKey, SslRequest, Startup,
};
use pgwire::messages::{DecodeContext, Message, ProtocolVersion};
use tracing::warn;

use super::wire::{Wire, violation};
use super::{Failure, Service, TLS_HANDSHAKE, Tls, scram};

/// Start-up parameters with this prefix ask for extensions of the protocol.
const EXTENSION_PREFIX: &str = "_pq_.";
/// The newest version that is spoken is 3.2, which differs from 3.0 in its longer cancel key.
const NEWEST_MINOR_VERSION: u16 = 2;

/// What a new connection is for.
pub enum Greeting {
    Startup(Startup),
    Cancel(CancelRequest),
}

/// Settles encryption, and reads the first packet after that.
pub fn greet(wire: &mut Wire<'_>, tls: Option<&Tls>) -> Result<BytesMut, Failure> {
    if wire.transport().peek().map_err(|_| Failure::Disconnected)? == Some(TLS_HANDSHAKE) {
        // Without the protocol's name, this could be a client of another service, led astray.
        if !encrypt(wire, tls.ok_or(Failure::Disconnected)?)? {
            return Err(violation("received direct SSL connection request without ALPN"));
        }
    }
    let (mut may_ask_tls, mut may_ask_gss) = (true, true);
    loop {
        let packet = wire.receive_packet()?;
        let is_request = packet.len() == SslRequest::BODY_SIZE && !wire.transport().is_encrypted();
        if is_request && may_ask_tls && SslRequest::is_ssl_request_packet(&packet) {
            may_ask_tls = false;
            // Anyone on the way could have put these bytes there, to be read as the client's.
            if tls.is_some() && wire.has_input() {
                return Err(violation("received unencrypted data after SSL request"));
            }
            wire.send(if tls.is_some() { SslResponse::Accept } else { SslResponse::Refuse })?;
            wire.flush()?;
            tls.map(|tls| encrypt(wire, tls)).transpose()?;
        } else if is_request && may_ask_gss && GssEncRequest::is_gss_enc_request_packet(&packet) {
            may_ask_gss = false;
            wire.send(GssEncResponse::Refuse)?;
            wire.flush()?;
        } else {
            return Ok(packet);
        }
    }
}

fn encrypt(wire: &mut Wire<'_>, tls: &Tls) -> Result<bool, Failure> {
    wire.transport().encrypt(tls.config.clone()).map_err(|error| {
        warn!("could not accept a TLS connection: {error}");
        Failure::Disconnected
    })
}

pub fn decode(mut packet: BytesMut) -> Result<Greeting, Failure> {
    let context = DecodeContext::new(ProtocolVersion::PROTOCOL3_2);
    let greeting = match packet[4..] {
        _ if CancelRequest::is_cancel_request_packet(&packet) => {
            CancelRequest::decode(&mut packet, &context).ok().flatten().map(Greeting::Cancel)
        }
        // Invalid bytes would be replaced, and then name another user or database.
        [0, 3, _, _, ref parameters @ .., 0] if str::from_utf8(parameters).is_ok() => {
            Startup::decode(&mut packet, &context).ok().flatten().map(Greeting::Startup)
        }
        [0, major, 0, minor, ..] if major != 3 => {
            return Err(Failure::Fatal(error!(
                FeatureNotSupported,
                "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.2"
            )));
        }
        _ => None,
    };
    greeting.ok_or_else(|| violation("invalid startup packet for protocol 3"))
}

/// A new secret for cancel requests, as long as the client's version of the protocol allows.
pub fn cancel_key(startup: &Startup) -> SecretKey {
    match startup.protocol_number_minor {
        ..NEWEST_MINOR_VERSION => SecretKey::I32(rand::random()),
        _ => SecretKey::Bytes(rand::random::<[u8; 32]>().to_vec().into()),
    }
}

/// `bound` is for a client that has TLS, here or on the node that relays it.
pub fn log_in(
    wire: &mut Wire<'_>,
    startup: &Startup,
    bound: Option<&ScramServerAuth>,
    service: &Service,
) -> Result<Session, Failure> {
    let Service { database, policy, decoys, .. } = service;
    if bound.is_none() && policy.requires_tls() {
        let error = error!(InvalidAuthorizationSpecification, "this server requires TLS");
        return Err(error.with_hint("Connect with sslmode=verify-full or sslmode=require.").into());
    }
    let (parameters, minor) = (&startup.parameters, startup.protocol_number_minor);
    let extensions: Vec<String> =
        parameters.keys().filter(|name| name.starts_with(EXTENSION_PREFIX)).cloned().collect();
    if minor > NEWEST_MINOR_VERSION || !extensions.is_empty() {
        let version = Startup::PROTOCOL_VERSION_3_0 + i32::from(minor.min(NEWEST_MINOR_VERSION));
        wire.send(NegotiateProtocolVersion::new(version, extensions))?;
    }
    let given = |name| parameters.get(name).filter(|value| !value.is_empty());
    let user = given("user").ok_or_else(|| {
        error!(InvalidAuthorizationSpecification, "no user name specified in startup packet")
    })?;
    if let Some(secret) = scram::secret(user, policy.password.as_ref(), decoys, database) {
        scram::authenticate(wire, user, secret, bound)?;
    }
    wire.send(Authentication::Ok)?;

    let mut session = database.session(user, given("database").unwrap_or(user))?;
    for (name, value) in parse_options(given("options").map_or("", String::as_str))? {
        session.set(&name, &value)?;
    }
    for (name, value) in parameters {
        match name.as_str() {
            "user" | "database" | "options" => {}
            "replication" if matches!(value.as_str(), "false" | "off" | "no" | "0") => {}
            "replication" => return Err(Error::unsupported("a replication connection").into()),
            _ if name.starts_with(EXTENSION_PREFIX) => {}
            _ => session.set(name, value)?,
        }
    }
    Ok(session)
}

/// Reads the settings in `PGOPTIONS`: `-c name=value`, `-cname=value` or `--name=value`.
fn parse_options(options: &str) -> Result<Vec<(String, String)>> {
    let mut words = split_words(options).into_iter();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.as_str() {
            "-c" => words.next(),
            _ => word.strip_prefix("-c").or(word.strip_prefix("--")).map(str::to_owned),
        };
        let Some((name, value)) = setting.as_deref().and_then(|both| both.split_once('=')) else {
            return Err(error!(SyntaxError, "invalid connection option \"{word}\"")
                .with_hint("Write each setting as -c name=value."));
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Splits at spaces. A backslash makes the next character an ordinary one.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_hold_settings_in_three_spellings() {
        let settings = parse_options(r" -c a=1  -cb=x\ y\\ --c-d=e=f").unwrap();
        let settings: Vec<_> = settings.iter().map(|(name, value)| (&**name, &**value)).collect();
        assert_eq!(settings, [("a", "1"), ("b", r"x y\"), ("c_d", "e=f")]);
        for wrong in ["-c", "-c a", "a=1", "-x"] {
            assert!(parse_options(wrong).is_err(), "{wrong}");
        }
    }
}
