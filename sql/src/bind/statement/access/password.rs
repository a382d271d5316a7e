//! A password to its SCRAM-SHA-256 verifier (RFC 5802 and 7677), which is all that is kept of it.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_catalog::Verifier;
use freshet_types::{Error, Result, error};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};

/// PostgreSQL's default.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).expect("it is not zero");
const SALT_BYTES: usize = 16;
/// How a verifier starts that the client has made itself, as psql's `\password` does.
const HASHED: &str = "SCRAM-SHA-256$";

/// The verifier of a password, which may be given as its verifier already.
pub fn verifier(password: &str) -> Result<Verifier> {
    if let Some(hashed) = password.strip_prefix(HASHED) {
        return parse(hashed)
            .ok_or_else(|| error!(InvalidParameterValue, "invalid SCRAM verifier"));
    }
    let is_md5 = |hash: &str| hash.len() == 32 && hash.bytes().all(|b| b.is_ascii_hexdigit());
    if password.strip_prefix("md5").is_some_and(is_md5) {
        return Err(Error::unsupported("an MD5 password").with_hint("Give the password itself."));
    }
    if password.is_empty() {
        return Err(error!(InvalidParameterValue, "a password cannot be empty")
            .with_hint("PASSWORD NULL removes a password."));
    }
    let mut salt = vec![0; SALT_BYTES];
    SystemRandom::new().fill(&mut salt).map_err(|_| error!(IoError, "could not draw a salt"))?;
    Ok(derive(password, salt))
}

fn derive(password: &str, salt: Vec<u8>) -> Verifier {
    // Clients, too, use a password as it is if it cannot be normalized.
    let password = stringprep::saslprep(password).unwrap_or(password.into());
    let mut salted = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt, password.as_bytes(), &mut salted);
    let key = hmac::Key::new(hmac::HMAC_SHA256, &salted);
    let (mut stored_key, mut server_key) = ([0; 32], [0; 32]);
    let client_key = hmac::sign(&key, b"Client Key");
    stored_key.copy_from_slice(digest::digest(&digest::SHA256, client_key.as_ref()).as_ref());
    server_key.copy_from_slice(hmac::sign(&key, b"Server Key").as_ref());
    Verifier { iterations: ITERATIONS.get(), salt, stored_key, server_key }
}

/// Reads `iterations:salt$stored key:server key`.
fn parse(text: &str) -> Option<Verifier> {
    let (hashing, keys) = text.split_once('$')?;
    let ((iterations, salt), (stored, server)) = (hashing.split_once(':')?, keys.split_once(':')?);
    let key = |text| STANDARD.decode(text).ok()?.try_into().ok();
    Some(Verifier {
        iterations: iterations.parse::<NonZeroU32>().ok()?.get(),
        salt: STANDARD.decode(salt).ok().filter(|salt| (1..=1024).contains(&salt.len()))?,
        stored_key: key(stored)?,
        server_key: key(server)?,
    })
}
