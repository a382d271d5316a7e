//! From a connection's first byte to its session.
//!
//! The password is checked before the user or the database is looked up, so a stranger learns
//! nothing about either.

use freshet_database::{Database, Session};
use freshet_types::{Error, Result, error};
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::{
    SCRAM_ITERATIONS, ScramSecret, ScramServerAuth, gen_salted_password,
};
use pgwire::error::PgWireError;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, GssEncRequest, NegotiateProtocolVersion, PasswordMessageFamily, SslRequest,
    Startup,
};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};

use super::Failure;
use super::wire::{Wire, violation};

/// Start-up parameters with this prefix ask for extensions of the protocol.
const EXTENSION_PREFIX: &str = "_pq_.";

/// The server's password, salted and hashed.
pub struct Password {
    salt: [u8; 16],
    salted: Vec<u8>,
}

impl Password {
    pub fn new(text: &str) -> Password {
        let salt: [u8; 16] = rand::random();
        Password { salt, salted: gen_salted_password(text, &salt, SCRAM_ITERATIONS) }
    }

    fn verifier(&self) -> ScramSecret {
        let (salt, salted) = (self.salt.to_vec(), self.salted.clone());
        ScramSecret::verifier_from_salted_password(salt, salted, SCRAM_ITERATIONS)
    }
}

/// What a new connection is for.
pub enum Greeting {
    Startup(Startup),
    Cancel(CancelRequest),
}

/// Declines each kind of encryption, after which the client may go on without it.
pub fn greet(wire: &mut Wire<'_>) -> Result<Greeting, Failure> {
    let context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    loop {
        let mut packet = wire.receive_packet()?;
        if SslRequest::is_ssl_request_packet(&packet) {
            wire.send(SslResponse::Refuse)?;
        } else if GssEncRequest::is_gss_enc_request_packet(&packet) {
            wire.send(GssEncResponse::Refuse)?;
        } else {
            let greeting = if CancelRequest::is_cancel_request_packet(&packet) {
                CancelRequest::decode(&mut packet, &context).ok().flatten().map(Greeting::Cancel)
            } else {
                Startup::decode(&mut packet, &context).ok().flatten().map(Greeting::Startup)
            };
            return greeting.ok_or_else(|| violation("invalid startup packet for protocol 3"));
        }
        wire.flush()?;
    }
}

pub fn log_in(
    wire: &mut Wire<'_>,
    startup: &Startup,
    password: Option<&Password>,
    database: &Database,
) -> Result<Session, Failure> {
    let parameters = &startup.parameters;
    let extensions: Vec<String> =
        parameters.keys().filter(|name| name.starts_with(EXTENSION_PREFIX)).cloned().collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        wire.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions))?;
    }
    let given = |name| parameters.get(name).filter(|value| !value.is_empty());
    let user = given("user").ok_or_else(|| {
        error!(InvalidAuthorizationSpecification, "no user name specified in startup packet")
    })?;
    if let Some(password) = password {
        authenticate(wire, user, password)?;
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

fn authenticate(wire: &mut Wire<'_>, user: &str, password: &Password) -> Result<(), Failure> {
    let refuse = |error| match error {
        PgWireError::InvalidPassword(_) => Failure::Fatal(error!(
            InvalidPassword,
            "password authentication failed for user \"{user}\""
        )),
        _ => violation("malformed SCRAM message"),
    };
    let offer = Authentication::SASL(vec![SCRAM_SHA_256_METHOD.to_owned()]);
    let first = ask(wire, offer)?.into_sasl_initial_response().map_err(refuse)?;
    if first.auth_method != SCRAM_SHA_256_METHOD {
        return Err(violation("client selected an invalid SASL authentication mechanism"));
    }
    let (challenge, exchange) = ScramServerAuth::new()
        .on_client_first_message_with_secret(&first.data.unwrap_or_default(), password.verifier())
        .map_err(refuse)?;
    let proof = ask(wire, Authentication::SASLContinue(challenge.into()))?;
    let proof = proof.into_sasl_response().map_err(refuse)?;
    let signature = exchange.on_client_final_message(&proof.data).map_err(refuse)?;
    wire.send(Authentication::SASLFinal(signature.into()))
}

fn ask(wire: &mut Wire<'_>, request: Authentication) -> Result<PasswordMessageFamily, Failure> {
    wire.send(request)?;
    wire.flush()?;
    match wire.receive()?.0 {
        PgWireFrontendMessage::PasswordMessageFamily(answer) => Ok(answer),
        PgWireFrontendMessage::Terminate(_) => Err(Failure::Disconnected),
        _ => Err(violation("expected a SASL response")),
    }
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
