//! A blocking HTTP client for one server, which keeps its connections open between requests.
//!
//! A credential goes to that server and nowhere else: no redirect is followed, and no proxy is
//! taken from the environment. Every request has a deadline, and every answer a greatest size.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_types::{Error, Result, error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::Agent;
use ureq::http::{self, HeaderValue, Method, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::{Host, Url};

use crate::connection::Access;
use crate::diagnose::{Endpoint, Flaw, Reply};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// How long a request without a deadline of its own may take in all.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long it may take to find out why a request failed.
const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(2);

/// An answer may be this large, and as large again as some copies of the request that it quotes.
const MAX_ANSWER_BYTES: usize = 16 << 20;
const QUOTATIONS: usize = 4;

/// How many connections a client keeps open.
pub(crate) const CONNECTIONS: usize = 8;

/// A larger body is announced first. A server that finds it too large may hang up while it is
/// being sent, and its answer would then be lost.
const ANNOUNCED_BYTES: usize = 4 << 20;

/// Where a server is, as a URL gives it. It may hold a password, so there is no `Debug`.
#[derive(Clone)]
pub(crate) struct Address {
    pub endpoint: Endpoint,
    pub is_tls: bool,
    /// What comes before the path of every request. It does not end in a slash.
    pub prefix: String,
    /// At first that of the URL, if it has one.
    pub login: Option<Login>,
    /// The option that gave the URL, for hints.
    option: &'static str,
}

impl Address {
    /// Reads `http[s]://[user:password@]host[:port][/prefix]`, which is the value of `option`.
    pub fn parse(option: &'static str, url: &str) -> Result<Address> {
        // No part of the URL is shown: in a malformed one, any part may be the password.
        let invalid = || {
            error!(InvalidParameterValue, "invalid value for option \"{option}\"")
                .in_option(option)
                .with_hint(
                    "Write http://host:port, or https:// for TLS, and percent-encode any \"/\", \
                     \"?\" or \"#\" in a password.",
                )
        };
        let url = Url::parse(url.trim()).map_err(|_| invalid())?;
        let has_tail = url.query().or(url.fragment()).is_some() || url.path().contains(['@', ',']);
        let (Some(host), Some(port), "http" | "https", false) =
            (url.host(), url.port_or_known_default(), url.scheme(), has_tail)
        else {
            return Err(invalid());
        };
        let host = match host {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| Login::basic(&decode(url.username()), &decode(url.password().unwrap_or(""))));
        Ok(Address {
            endpoint: Endpoint { host, port },
            is_tls: url.scheme() == "https",
            prefix: url.path().trim_end_matches('/').to_owned(),
            login,
            option,
        })
    }
}

/// The value of an `Authorization` header.
#[derive(Clone)]
pub(crate) struct Login {
    header: String,
    /// Such as `a password`.
    means: &'static str,
}

impl Login {
    pub fn basic(user: &str, password: &str) -> Login {
        let header = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        Login { header, means: "a password" }
    }

    /// A key that follows the word `scheme`, such as `Bearer`. `option` gave it.
    pub fn key(option: &str, scheme: &str, key: &str) -> Result<Login> {
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(error!(InvalidParameterValue, "invalid value for option \"{option}\"")
                .in_option(option)
                .with_detail("A key consists of printable ASCII characters, without spaces."));
        }
        Ok(Login { header: format!("{scheme} {key}"), means: "a key" })
    }
}

/// The authorities whose certificates are trusted.
#[derive(Clone)]
pub(crate) struct Roots {
    /// If there are none, the system's are used.
    given: Vec<Certificate<'static>>,
    /// The option that can give them, for hints.
    option: &'static str,
}

impl Roots {
    /// Those in `pem`, which is the value of `option`, or else the system's.
    pub fn parse(option: &'static str, pem: Option<&str>) -> Result<Roots> {
        let read = CertificateDer::pem_slice_iter(pem.unwrap_or_default().as_bytes());
        match read.collect::<Result<Vec<_>, _>>() {
            Ok(given) if pem.is_none() || !given.is_empty() => {
                Ok(Roots { given: given.iter().map(owned).collect(), option })
            }
            _ => Err(error!(InvalidParameterValue, "invalid value for option \"{option}\"")
                .in_option(option)
                .with_detail("It must hold one or more certificates in PEM form.")),
        }
    }

    fn tls_config(&self) -> TlsConfig {
        let roots = match self.given.is_empty() {
            true => rustls_native_certs::load_native_certs().certs.iter().map(owned).collect(),
            false => self.given.clone(),
        };
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::Specific(Arc::new(roots)))
            .build()
    }
}

fn owned(certificate: &CertificateDer<'_>) -> Certificate<'static> {
    Certificate::from_der(certificate).to_owned()
}

/// A server, and how the two sides prove who they are. Making one does no I/O.
#[derive(Clone)]
pub(crate) struct Server {
    /// Its name in messages, such as `Elasticsearch`.
    pub system: &'static str,
    pub address: Address,
    pub roots: Roots,
}

impl Server {
    /// A client, which connects when it is first used. This may read the system's roots.
    pub fn client(&self) -> Client {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections_per_host(CONNECTIONS)
            .user_agent(concat!("freshet/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT));
        if self.address.is_tls {
            config = config.tls_config(self.roots.tls_config());
        }
        Client { agent: config.build().new_agent(), server: self.clone() }
    }

    /// The stages that a successful request has passed.
    pub fn access(&self) -> Access {
        Access {
            system: self.system,
            address: self.address.endpoint.to_string(),
            tls: self.address.is_tls.then_some(true),
            login: self.address.login.as_ref().map(|login| login.means.to_owned()),
        }
    }

    /// Why a request got no answer. It takes the first stages again, to see which of them fails.
    fn diagnose(&self, error: &ureq::Error) -> Error {
        let Address { endpoint, is_tls, option, .. } = &self.address;
        let failed = |cause: &str| {
            error!(UnableToConnect, "could not connect to {} at {endpoint}: {cause}", self.system)
        };
        let (cause, deadline) = (error.to_string(), Instant::now() + DIAGNOSIS_TIMEOUT);
        let cause = cause.trim_start_matches("io: ").trim_start_matches("rustls: ");
        if let ureq::Error::BodyExceedsLimit(bytes) = error {
            return failed(&format!("its answer exceeds {} MiB", bytes >> 20));
        }
        if cause.contains("CertificateRequired") {
            return failed("the server requires a client certificate")
                .with_hint("Client certificates are not supported. Make them optional there.");
        }
        if cause.contains("invalid peer certificate") {
            return failed(cause).with_hint(match endpoint.certificate_flaw(deadline) {
                Some(Flaw::Expired) => "Renew the server's certificate.".to_owned(),
                Some(Flaw::NotYetValid) => "Check the clocks of both machines.".to_owned(),
                Some(Flaw::OtherNames(names)) => {
                    format!("Write in {option} a host that the certificate names: {names}.")
                }
                None => format!("To trust a private authority, give it in {}.", self.roots.option),
            });
        }
        match (endpoint.greet_with_tls(deadline), is_tls) {
            (Err(unreachable), _) => unreachable.error(self.system, endpoint),
            (Ok(Reply::Tls), false) => failed("the server speaks only TLS")
                .with_hint(format!("Write https:// in {option}.")),
            _ if matches!(error, ureq::Error::Timeout(_)) => failed("no answer in time"),
            (Ok(Reply::Plain(_)), true) => failed("the server does not speak TLS")
                .with_hint(format!("Write http:// in {option}, or give the server's TLS port.")),
            _ if matches!(error, ureq::Error::Protocol(_)) => {
                failed("the server does not speak HTTP")
                    .with_hint(format!("Check the port in {option}."))
            }
            _ => failed(cause).with_hint(format!(
                "Check that {option} has the port on which {} takes HTTP requests.",
                self.system
            )),
        }
    }
}

/// Makes requests of one [`Server`]. Several threads may do so at once.
pub(crate) struct Client {
    agent: Agent,
    pub server: Server,
}

/// What a server said, with any status.
pub(crate) struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Such as `HTTP 404 Not Found`.
    pub fn status_line(&self) -> String {
        let reason =
            http::StatusCode::from_u16(self.status).ok().and_then(|s| s.canonical_reason());
        format!("HTTP {} {}", self.status, reason.unwrap_or_default()).trim_end().to_owned()
    }
}

impl Client {
    /// `path` starts with a slash, and any name in it has been through [`escape`].
    pub fn get(&self, path: &str) -> Result<Answer> {
        self.run(self.request(Method::GET, path).body(()), REQUEST_TIMEOUT, MAX_ANSWER_BYTES)
    }

    /// As [`Client::get`], with a body of this media type, and `timeout` for all of it.
    pub fn send(
        &self,
        method: Method,
        path: &str,
        (media_type, body): (&str, &[u8]),
        timeout: Duration,
    ) -> Result<Answer> {
        let mut request = self.request(method, path).header(header::CONTENT_TYPE, media_type);
        if body.len() > ANNOUNCED_BYTES {
            request = request.header(header::EXPECT, "100-continue");
        }
        self.run(request.body(body), timeout, MAX_ANSWER_BYTES + QUOTATIONS * body.len())
    }

    /// As [`Client::send`], with any headers. The answer may be as large as a file of an archive.
    pub fn exchange(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
        timeout: Duration,
    ) -> Result<Answer> {
        let mut request = self.request(method, path);
        // Some servers would honour it, where S3 answers in XML.
        if let Some(headers) = request.headers_mut() {
            headers.remove(header::ACCEPT);
        }
        request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        match body {
            None => self.run(request.body(()), timeout, MAX_ANSWER_BYTES),
            Some(body) => {
                if body.len() > ANNOUNCED_BYTES {
                    request = request.header(header::EXPECT, "100-continue");
                }
                self.run(request.body(body), timeout, MAX_ANSWER_BYTES)
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> http::request::Builder {
        let Address { endpoint, is_tls, prefix, login, .. } = &self.server.address;
        let scheme = if *is_tls { "https" } else { "http" };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{scheme}://{endpoint}{prefix}{path}"))
            .header(header::ACCEPT, "application/json");
        let Some(Login { header, .. }) = login else { return request };
        let mut value = HeaderValue::from_str(header).expect("a login is printable ASCII");
        value.set_sensitive(true);
        request.header(header::AUTHORIZATION, value)
    }

    fn run(
        &self,
        request: http::Result<http::Request<impl ureq::AsSendBody>>,
        timeout: Duration,
        max_bytes: usize,
    ) -> Result<Answer> {
        let Server { system, address, .. } = &self.server;
        let request = request.map_err(|cause| {
            let endpoint = &address.endpoint;
            error!(
                InvalidParameterValue,
                "cannot make a request of {system} at {endpoint}: {cause}"
            )
        })?;
        let request = self.agent.configure_request(request).timeout_global(Some(timeout)).build();
        let answer = self.agent.run(request).and_then(|mut response| {
            let body = response.body_mut().with_config().limit(max_bytes as u64).read_to_vec()?;
            Ok(Answer { status: response.status().as_u16(), body })
        });
        answer.map_err(|error| self.server.diagnose(&error))
    }
}

/// A name as one segment of a path. Servers read `.` and `..` as steps, however they are spelt.
pub(crate) fn escape(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, ESCAPED).to_string()
}
