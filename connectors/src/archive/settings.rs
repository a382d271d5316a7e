//! Where a bucket is and who may use it, from options or else from the environment.
//!
//! Nothing else is consulted: no file of profiles, and no metadata service.

use freshet_types::{Error, Result, error};
use rusty_s3::{Bucket, Credentials, UrlStyle};
use url::Url;

use crate::http::{Address, Roots, Server};
use crate::options::{OptionList, invalid, parse_choice};

const ENDPOINT: &str = "s3.endpoint_url";
const REGION: &str = "s3.region_name";
const PATH_STYLE: &str = "s3.path_style_access";
const AUTHORITY: &str = "ssl.ca.pem";

/// The key, the secret and the token. They are taken together, from the first place that has any.
const CREDENTIALS: [&str; 3] =
    ["s3.credentials.access", "s3.credentials.secret", "s3.credentials.session_token"];
const CREDENTIAL_VARIABLES: [[&str; 3]; 2] = [
    ["FRESHET_S3_ACCESS_KEY_ID", "FRESHET_S3_SECRET_ACCESS_KEY", "FRESHET_S3_SESSION_TOKEN"],
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
];

/// What servers without regions expect.
const USUAL_REGION: &str = "us-east-1";

/// It holds a credential, so there is no `Debug`.
pub(super) struct Settings {
    pub server: Server,
    pub bucket: Bucket,
    /// Empty, or ending in a slash.
    pub prefix: String,
    pub credentials: Credentials,
}

/// `location` is what follows `s3://`.
pub(super) fn parse(location: &str, mut with: OptionList<'_>) -> Result<Settings> {
    let (name, prefix) = split(location)?;
    let mut setting = |option, variables: &[&str]| -> Result<Option<String>> {
        let given = with.take(&[option])?.map(str::to_owned);
        Ok(given.or_else(|| variables.iter().find_map(|name| variable(name))))
    };
    let endpoint =
        setting(ENDPOINT, &["FRESHET_S3_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])?;
    let region = setting(REGION, &["FRESHET_S3_REGION", "AWS_REGION", "AWS_DEFAULT_REGION"])?;
    let style = setting(PATH_STYLE, &["FRESHET_S3_PATH_STYLE"])?;
    let roots = Roots::parse(AUTHORITY, setting(AUTHORITY, &["FRESHET_S3_CA_PEM"])?.as_deref())?;
    let [key, secret, token] = CREDENTIALS.map(|option| setting(option, &[]));
    with.finish()?;

    let style = match style {
        Some(style) => {
            let styles = [("true", UrlStyle::Path), ("false", UrlStyle::VirtualHost)];
            parse_choice(PATH_STYLE, &style, &styles)?
        }
        // Amazon's certificate covers only a bucket whose name is one label of a host's.
        None if endpoint.is_none() && is_label(name) => UrlStyle::VirtualHost,
        None => UrlStyle::Path,
    };
    let (endpoint, region) = locate(endpoint, region)?;
    let bucket = Bucket::new(endpoint, style, name.to_owned(), region).map_err(|_| {
        error!(InvalidParameterValue, "cannot put bucket \"{name}\" in the endpoint's host name")
            .with_hint(format!("Set {PATH_STYLE} to 'true'."))
    })?;
    let address = Address::parse(ENDPOINT, &bucket.base_url().origin().ascii_serialization())?;
    Ok(Settings {
        server: Server { system: "S3", address, roots },
        bucket,
        prefix,
        credentials: credentials([key?, secret?, token?])?,
    })
}

/// An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_label(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The bucket and the prefix. No error quotes them, as other systems take credentials there.
fn split(location: &str) -> Result<(&str, String)> {
    let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
    let prefix = prefix.strip_suffix('/').unwrap_or(prefix);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let is_step = |name: &str| matches!(name, "" | "." | "..");
    if is_step(bucket)
        || !bucket.bytes().all(is_plain)
        || prefix.contains(|next: char| next.is_control() || matches!(next, '?' | '@'))
        || !prefix.is_empty() && prefix.split('/').any(is_step)
    {
        return Err(error!(InvalidParameterValue, "invalid location in S3").with_hint(
            "Write s3://bucket/prefix, with no credentials, no \"?\" or \"@\", and no empty, \".\" \
             or \"..\" part.",
        ));
    }
    Ok((bucket, if prefix.is_empty() { String::new() } else { format!("{prefix}/") }))
}

/// The endpoint and the region, of which one is enough.
fn locate(endpoint: Option<String>, region: Option<String>) -> Result<(Url, String)> {
    let is_plain = |region: &str| is_label(&region.to_ascii_lowercase().replace('_', "-"));
    if let Some(region) = region.as_deref().filter(|region| !is_plain(region)) {
        return Err(invalid(REGION, region));
    }
    let endpoint = match (endpoint, &region) {
        (Some(endpoint), _) => endpoint,
        (None, Some(region)) if region.starts_with("cn-") => {
            format!("https://s3.{region}.amazonaws.com.cn")
        }
        (None, Some(region)) => format!("https://s3.{region}.amazonaws.com"),
        (None, None) => {
            return Err(error!(InvalidParameterValue, "no region or endpoint is given for S3")
                .with_hint(format!(
                    "Give {REGION} or {ENDPOINT}, or set AWS_REGION or AWS_ENDPOINT_URL."
                )));
        }
    };
    let has_login = Address::parse(ENDPOINT, &endpoint)?.login.is_some();
    let url = Url::parse(endpoint.trim()).ok().filter(|_| !has_login).ok_or_else(|| {
        error!(InvalidParameterValue, "option \"{ENDPOINT}\" cannot hold a login")
            .in_option(ENDPOINT)
    })?;
    Ok((url, region.unwrap_or_else(|| USUAL_REGION.to_owned())))
}

fn credentials(given: [Option<String>; 3]) -> Result<Credentials> {
    let set = CREDENTIAL_VARIABLES.map(|names| (names, names.map(variable)));
    let mut places = [(CREDENTIALS, given)].into_iter().chain(set);
    match places.find(|(_, values)| values.iter().any(Option::is_some)) {
        Some((_, [Some(key), Some(secret), None])) => Ok(Credentials::new(key, secret)),
        Some((_, [Some(key), Some(secret), Some(token)])) => {
            Ok(Credentials::new_with_token(key, secret, token))
        }
        Some(([key, secret, _], _)) => {
            Err(no_credentials(format!("Give both {key} and {secret}.")))
        }
        None => Err(no_credentials(format!(
            "Give {} and {}, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            CREDENTIALS[0], CREDENTIALS[1]
        ))),
    }
}

fn no_credentials(hint: String) -> Error {
    error!(InvalidAuthorizationSpecification, "no credentials are given for S3").with_hint(hint)
}
