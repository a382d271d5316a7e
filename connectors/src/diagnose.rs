//! The first stages of a connection, taken one at a time to tell which of them fails: the lookup
//! of a name, the TCP connection, whether the other side speaks TLS, and its certificate.
//!
//! A client library reports these vaguely, or as a timeout. Nothing here sends a credential, and
//! nothing waits beyond its deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use freshet_types::{Error, error};
use rustls::Error::InvalidCertificate;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme,
};

/// The wait for a step whose deadline has already passed. A socket takes no timeout of zero.
const LEAST_WAIT: Duration = Duration::from_millis(50);

/// How many of a certificate's names an error lists.
const LISTED_NAMES: usize = 8;

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

/// The stage at which an [`Endpoint`] could not be reached. It displays as the cause.
#[derive(Debug)]
pub(crate) enum Unreachable {
    /// The host's name has no address.
    Name { host: String, cause: String },
    /// The host answered that nothing listens on the port.
    Refused { is_loopback: bool },
    /// The host did not answer.
    TimedOut,
    /// Any other failure to connect, such as having no route.
    Network(io::Error),
}

/// What a server did when it was first spoken to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    /// It sent a TLS record: a handshake, or an alert.
    Tls,
    /// It sent something else, of which these are the first bytes, eight at most.
    Plain(Vec<u8>),
    /// It hung up without a word.
    Closed,
    /// It said nothing until the deadline.
    Silent,
}

/// Why no client would accept a certificate.
pub(crate) enum Flaw {
    Expired,
    NotYetValid,
    /// It is for other hosts, of which these are the first few.
    OtherNames(String),
}

impl Endpoint {
    /// Opens a TCP connection to the first of the host's addresses that takes one.
    pub fn connect(&self, deadline: Instant) -> Result<TcpStream, Unreachable> {
        let addresses = self.resolve(deadline)?;
        let mut failure = Unreachable::TimedOut;
        for (index, address) in addresses.iter().enumerate() {
            let share = remaining(deadline) / (addresses.len() - index) as u32;
            match TcpStream::connect_timeout(address, share) {
                Ok(stream) => return Ok(stream),
                Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => {
                    failure = Unreachable::Refused { is_loopback: address.ip().is_loopback() };
                }
                // A refusal says more than the failure of, say, an IPv6 address beside it.
                Err(_) if matches!(failure, Unreachable::Refused { .. }) => {}
                Err(cause) if cause.kind() == ErrorKind::TimedOut => {
                    failure = Unreachable::TimedOut;
                }
                Err(cause) => failure = Unreachable::Network(cause),
            }
        }
        Err(failure)
    }

    /// Connects, sends `greeting` in the clear, and waits for the start of an answer.
    pub fn greet(&self, greeting: &[u8], deadline: Instant) -> Result<Reply, Unreachable> {
        let mut stream = self.connect(deadline)?;
        let wait = Some(remaining(deadline));
        let mut start = [0; 8];
        let read = (stream.set_write_timeout(wait))
            .and_then(|()| stream.set_read_timeout(wait))
            .and_then(|()| stream.write_all(greeting))
            .and_then(|()| stream.read(&mut start));
        Ok(match read.map(|length| &start[..length]) {
            Ok([]) => Reply::Closed,
            // A record starts with its type, an alert or a handshake, and the major version.
            Ok([21 | 22, 3, ..]) => Reply::Tls,
            Ok(start) => Reply::Plain(start.to_vec()),
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Reply::Silent
            }
            Err(_) => Reply::Closed,
        })
    }

    /// Connects and begins a TLS handshake. Only a server that speaks TLS gives [`Reply::Tls`].
    pub fn greet_with_tls(&self, deadline: Instant) -> Result<Reply, Unreachable> {
        let hello = client_hello(&self.host).map_err(Unreachable::Network)?;
        self.greet(&hello, deadline)
    }

    /// What is wrong with the server's certificate, whoever may have signed it.
    pub fn certificate_flaw(&self, deadline: Instant) -> Option<Flaw> {
        let mut stream = self.connect(deadline).ok()?;
        let mut client = tls_client(&self.host).ok()?;
        stream.set_write_timeout(Some(remaining(deadline))).ok()?;
        let refusal = loop {
            client.write_tls(&mut stream).ok()?;
            stream.set_read_timeout(Some(remaining(deadline))).ok()?;
            client.read_tls(&mut stream).ok().filter(|&n| n > 0 && Instant::now() < deadline)?;
            if let Err(refusal) = client.process_new_packets() {
                break refusal;
            }
        };
        use CertificateError::*;
        match refusal {
            InvalidCertificate(Expired | ExpiredContext { .. }) => Some(Flaw::Expired),
            InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => Some(Flaw::NotYetValid),
            // Without any such names, other clients go by the certificate's subject.
            InvalidCertificate(NotValidForNameContext { presented, .. })
                if !presented.is_empty() =>
            {
                // Each is written as `DnsName("kafka")` or `IpAddress(10.0.0.1)`.
                let names = presented.iter().take(LISTED_NAMES).map(|name| {
                    name.split_once('(').map_or(&**name, |(_, n)| n.trim_matches(['"', ')']))
                });
                Some(Flaw::OtherNames(Vec::from_iter(names).join(", ")))
            }
            _ => None,
        }
    }

    fn resolve(&self, deadline: Instant) -> Result<Vec<SocketAddr>, Unreachable> {
        if let Ok(address) = self.host.parse::<IpAddr>() {
            return Ok(vec![(address, self.port).into()]);
        }
        // The system's resolver takes no deadline, so it is left to finish on a thread of its own.
        let (answer, answered) = mpsc::channel();
        let name = (self.host.clone(), self.port);
        thread::Builder::new()
            .name("name-lookup".to_owned())
            .spawn(move || answer.send(name.to_socket_addrs().map(Vec::from_iter)))
            .map_err(Unreachable::Network)?;
        let cause = match answered.recv_timeout(remaining(deadline)) {
            Ok(Ok(addresses)) if !addresses.is_empty() => return Ok(addresses),
            Ok(Ok(_)) => "it has no address".to_owned(),
            Ok(Err(cause)) => cause.to_string().rsplit(": ").take(1).collect(),
            Err(_) => "the name server did not answer in time".to_owned(),
        };
        Err(Unreachable::Name { host: self.host.clone(), cause })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Endpoint { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

impl Unreachable {
    /// The error for the user. `system` is a name such as `Kafka`, and `address` has no password.
    pub fn error(&self, system: &str, address: impl fmt::Display) -> Error {
        let hint = match self {
            Unreachable::Name { .. } => {
                "Check the spelling. The name must resolve on the machine, or in the container, \
                 where Freshet runs."
                    .to_owned()
            }
            Unreachable::Refused { is_loopback: true } => format!(
                "Check that {system} is running and listens on that port. If Freshet runs in a \
                 container, this address is that container itself."
            ),
            Unreachable::Refused { is_loopback: false } => {
                format!("Check that {system} is running and listens on that address and port.")
            }
            Unreachable::TimedOut | Unreachable::Network(_) => {
                "Check the address, and that routes and firewalls let Freshet's machine reach it."
                    .to_owned()
            }
        };
        error!(UnableToConnect, "could not connect to {system} at {address}: {self}")
            .with_hint(hint)
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unreachable::Name { host, cause } => {
                write!(f, "could not look up host name \"{host}\": {cause}")
            }
            Unreachable::Refused { .. } => f.write_str("connection refused"),
            Unreachable::TimedOut => f.write_str("connection timed out"),
            Unreachable::Network(cause) => cause.fmt(f),
        }
    }
}

fn remaining(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).max(LEAST_WAIT)
}

/// The first message of a TLS handshake. It names the host, by which a proxy may choose a server.
fn client_hello(host: &str) -> io::Result<Vec<u8>> {
    let mut hello = Vec::new();
    tls_client(host)?.write_tls(&mut hello)?;
    Ok(hello)
}

/// A client that goes as far as the server's certificate, and always refuses it.
fn tls_client(host: &str) -> io::Result<ClientConnection> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let critic = Arc::new(Critic(provider.signature_verification_algorithms));
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(critic)
        .with_no_client_auth();
    // An IP address is never sent, so any will stand in for a name that TLS cannot carry.
    let name = ServerName::try_from(host.to_owned()).unwrap_or(IpAddr::from([0; 4]).into());
    ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)
}

/// Refuses every certificate: for its dates or its names if it can, and else for its issuer.
#[derive(Debug)]
struct Critic(WebPkiSupportedAlgorithms);

const UNTRUSTED: rustls::Error = InvalidCertificate(CertificateError::UnknownIssuer);

impl ServerCertVerifier for Critic {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, roots) = (ParsedCertificate::try_from(certificate)?, RootCertStore::empty());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &[], now, self.0.all) {
            Err(flaw) if flaw != UNTRUSTED => Err(flaw),
            _ => verify_server_name(&parsed, name).and(Err(UNTRUSTED)),
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(UNTRUSTED)
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(UNTRUSTED)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
