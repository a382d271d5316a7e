//! The server's certificate and key, checked before the server starts.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The name of PostgreSQL's protocol in a TLS handshake.
const APPLICATION_PROTOCOL: &[u8] = b"postgresql";
/// The first byte of a TLS handshake. Neither a start-up packet nor HTTP can begin with it.
pub const TLS_HANDSHAKE: u8 = 0x16;

pub struct Tls {
    pub(super) config: Arc<ServerConfig>,
    /// The server's own certificate, as PEM.
    pub certificate: String,
    pub(super) scram: ScramServerAuth,
    /// Whether a login without TLS is refused.
    pub is_required: bool,
}

impl Tls {
    pub fn load(certificate: &Path, key: &Path, is_required: bool) -> Result<Tls> {
        let (certificate_pem, key_pem) =
            (read("--tls-cert", certificate)?, read("--tls-key", key)?);
        let (certificate, key) = (certificate.display(), key.display());
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&certificate_pem).collect();
        let chain = chain.unwrap_or_default();
        let own = chain.first().map(to_pem).unwrap_or_default();
        let Some(scram) = bind_scram(&own) else {
            bail!(
                "--tls-cert: {certificate} holds no valid certificate. \
                 It must be PEM, with the line -----BEGIN CERTIFICATE-----."
            );
        };
        let Ok(private) = PrivateKeyDer::from_pem_slice(&key_pem) else {
            bail!("--tls-key: {key} holds no private key. It must be PEM, without a passphrase.");
        };
        let provider = CryptoProvider::get_default().expect("`main` has installed one").clone();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, private);
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => anyhow!(
                "--tls-key: {key} is not the key of {certificate}. \
                 The server's own certificate must come first in that file."
            ),
            rustls::Error::InvalidCertificate(reason) => anyhow!(
                "--tls-cert: cannot use {certificate}: {reason}. It must be X.509 version 3."
            ),
            _ => anyhow!(
                "--tls-key: cannot use {key}. It must be RSA of 2048 to 4096 bits, \
                 ECDSA on P-256 or P-384, or Ed25519, without a passphrase."
            ),
        })?;
        config.alpn_protocols = vec![APPLICATION_PROTOCOL.to_vec()];
        // PostgreSQL's clients do not resume sessions.
        config.send_tls13_tickets = 0;
        Ok(Tls { config: Arc::new(config), certificate: own, scram, is_required })
    }

    /// The same certificate and key, for HTTPS.
    pub fn for_http(&self) -> Arc<ServerConfig> {
        let mut config = ServerConfig::clone(&self.config);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Arc::new(config)
    }
}

/// SCRAM bound to a certificate, so that a login cannot be relayed through another one.
pub fn bind_scram(certificate: &str) -> Option<ScramServerAuth> {
    let mut scram = ScramServerAuth::new();
    (!certificate.is_empty() && scram.configure_certificate(certificate.as_bytes()).is_ok())
        .then_some(scram)
}

fn to_pem(certificate: &CertificateDer<'_>) -> String {
    let text = BASE64_STANDARD.encode(certificate);
    format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("{flag}: could not read {}", path.display()))
}
