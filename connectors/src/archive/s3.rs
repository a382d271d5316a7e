//! An archive in S3, or in a server with its API.
//!
//! Each file is one conditional PUT, so nothing is replaced and no unfinished upload lingers. Of a
//! refusal only the code is shown, since the rest may quote a credential.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_types::{Error, Result, SqlState, error};
use md5::{Digest, Md5};
use rusty_s3::S3Action;
use rusty_s3::actions::ListObjectsV2;
use ureq::http::Method;
use url::{Position, Url};

use super::settings::Settings;
use super::{Archive, Patience};
use crate::http::{Answer, Client};

/// The deadline of a request that may carry a whole file, and of the first, which carries none.
const FILE_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
/// For how long a request is tried again. Until the server has once taken one, the likelier cause
/// is a wrong address.
const OUTAGE: Duration = Duration::from_secs(180);
const FIRST_OUTAGE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// As much as S3 lets the clocks differ.
const SIGNATURE_LIFE: Duration = Duration::from_secs(15 * 60);

pub(super) struct S3 {
    settings: Settings,
    client: Client,
    has_answered: AtomicBool,
}

impl S3 {
    pub fn new(settings: Settings) -> S3 {
        S3 { client: settings.server.client(), settings, has_answered: AtomicBool::new(false) }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.settings.prefix)
    }

    /// Makes a request until it gets an answer that a repetition would not change.
    fn request(
        &self,
        method: Method,
        url: &Url,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
        patience: Patience<'_>,
    ) -> Result<Answer> {
        let (timeout, outage) = match self.has_answered.load(Relaxed) {
            true => (FILE_TIMEOUT, OUTAGE),
            false => (FIRST_TIMEOUT, FIRST_OUTAGE),
        };
        // The signature covers the host as the URL spells it.
        let host = ("host", &url[Position::BeforeHost..Position::AfterPort]);
        let (path, headers) = (&url[Position::BeforePath..], [&[host][..], headers].concat());
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match self.client.exchange(method.clone(), path, &headers, body, timeout) {
                Ok(answer) if !may_pass(&answer) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(answer);
                }
                outcome if started.elapsed() >= outage => return outcome,
                _ => patience()?,
            }
            std::thread::sleep(pause);
            pause = MAX_PAUSE.min(2 * pause);
            patience()?;
        }
    }

    fn refusal(&self, verb: &str, key: &str, answer: &Answer) -> Error {
        let (bucket, code) = (self.settings.bucket.name(), code(answer));
        let (state, hint) = match (answer.status, code) {
            (_, "NoSuchBucket") => (SqlState::UndefinedObject, "Create the bucket first."),
            (
                _,
                "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "ExpiredToken",
            ) => (SqlState::InvalidAuthorizationSpecification, "Check the credentials."),
            (301 | 307, _) | (_, "AuthorizationQueryParametersError") => {
                (SqlState::InvalidParameterValue, "Check the bucket's region.")
            }
            (401 | 403, _) => (
                SqlState::InsufficientPrivilege,
                "Check this machine's clock, and that the user has s3:ListBucket, s3:GetObject \
                 and, to take a backup, s3:PutObject.",
            ),
            (501, _) => (SqlState::FeatureNotSupported, "The server must support If-None-Match."),
            _ => (SqlState::IoError, "Check the endpoint, and the server's own log."),
        };
        let (endpoint, status) = (&self.settings.server.address.endpoint, answer.status_line());
        let cause = if code.is_empty() { status } else { format!("{code} ({status})") };
        Error::new(
            state,
            format!("could not {verb} \"s3://{bucket}/{key}\" at {endpoint}: {cause}"),
        )
        .with_hint(hint)
    }
}

impl Archive for S3 {
    fn is_empty(&self, patience: Patience<'_>) -> Result<bool> {
        let Settings { bucket, prefix, credentials, server } = &self.settings;
        let mut list = bucket.list_objects_v2(Some(credentials));
        list.with_prefix(prefix.as_str());
        // A console's "folder" is an object with the prefix for its name.
        list.with_max_keys(2);
        let answer = self.request(Method::GET, &list.sign(SIGNATURE_LIFE), &[], None, patience)?;
        if !answer.is_success() {
            return Err(self.refusal("list", prefix, &answer));
        }
        let listed = ListObjectsV2::parse_response(&String::from_utf8_lossy(&answer.body));
        let listed = listed.map_err(|_| {
            let endpoint = &server.address.endpoint;
            error!(ProtocolViolation, "the server at {endpoint} does not answer as S3 does")
        })?;
        Ok(listed.contents.iter().all(|object| object.key == *prefix))
    }

    fn create(&self, name: &str, contents: &[u8], patience: Patience<'_>) -> Result<bool> {
        let (key, digest) = (self.key(name), STANDARD.encode(Md5::digest(contents)));
        let headers = [("content-md5", digest.as_str()), ("if-none-match", "*")];
        let mut put = self.settings.bucket.put_object(Some(&self.settings.credentials), &key);
        headers.iter().for_each(|&(name, value)| put.headers_mut().insert(name, value));
        let url = put.sign(SIGNATURE_LIFE);
        let answer = self.request(Method::PUT, &url, &headers, Some(contents), patience)?;
        match answer.status {
            _ if answer.is_success() => Ok(true),
            // It may be this very file, from an attempt whose answer was lost.
            412 => Ok(self.read(name, patience)?.is_some_and(|found| found == contents)),
            _ => Err(self.refusal("write", &key, &answer)),
        }
    }

    fn read(&self, name: &str, patience: Patience<'_>) -> Result<Option<Vec<u8>>> {
        let key = self.key(name);
        let get = self.settings.bucket.get_object(Some(&self.settings.credentials), &key);
        let answer = self.request(Method::GET, &get.sign(SIGNATURE_LIFE), &[], None, patience)?;
        match answer.status {
            200 => Ok(Some(answer.body)),
            404 if code(&answer) == "NoSuchKey" => Ok(None),
            _ => Err(self.refusal("read", &key, &answer)),
        }
    }

    fn remove(&self, name: &str, patience: Patience<'_>) -> Result<()> {
        let key = self.key(name);
        let delete = self.settings.bucket.delete_object(Some(&self.settings.credentials), &key);
        let url = delete.sign(SIGNATURE_LIFE);
        let answer = self.request(Method::DELETE, &url, &[], None, patience)?;
        match answer.is_success() || answer.status == 404 {
            true => Ok(()),
            false => Err(self.refusal("remove", &key, &answer)),
        }
    }
}

/// Whether the same request may fare better. A 409 is a race between conditional writes.
fn may_pass(answer: &Answer) -> bool {
    match answer.status {
        400 => matches!(code(answer), "RequestTimeout" | "BadDigest" | "IncompleteBody"),
        status => matches!(status, 408 | 409 | 429 | 500 | 502..=504),
    }
}

/// The code of a refusal, such as `NoSuchBucket`, or nothing.
fn code(answer: &Answer) -> &str {
    let text = std::str::from_utf8(&answer.body).unwrap_or_default();
    let code = text.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
    let is_word =
        |code: &&str| code.len() <= 64 && code.bytes().all(|it| it.is_ascii_alphanumeric());
    code.filter(is_word).unwrap_or_default()
}
