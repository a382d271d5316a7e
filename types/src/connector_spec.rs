//! A connector's clauses as the user wrote them, before any connector has interpreted them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The `WITH (...) FORMAT ... ENCODE ...` clauses of a source, table or sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConnectorSpec {
    /// The WITH list, `connector` included.
    pub options: Options,
    /// The FORMAT clause, if there is one.
    pub format: Option<FormatSpec>,
}

/// `FORMAT f ENCODE e (options) KEY ENCODE k`, with the three words in capitals.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormatSpec {
    /// Such as `PLAIN`.
    pub format: String,
    /// Such as `JSON`.
    pub encode: String,
    /// The list after the encoding.
    pub options: Options,
    /// Such as `TEXT`.
    pub key_encode: Option<String>,
}

/// Option values by name. They may hold credentials, so `Debug` shows only the names.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(pub BTreeMap<String, String>);

impl Options {
    /// The value of an option.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The form of an option's value that may be shown: without any credential in it.
    pub fn redact(name: &str, value: &str) -> String {
        const SECRET_WORDS: [&str; 8] =
            ["password", "passphrase", "secret", "token", "key.pem", "jaas", "bearer", "ssl_key"];
        let name = name.to_ascii_lowercase();
        if SECRET_WORDS.iter().any(|word| name.contains(word)) {
            return REDACTED.to_owned();
        }
        if name.ends_with("url") { redact_url(value) } else { value.to_owned() }
    }
}

const REDACTED: &str = "[REDACTED]";

/// Hides more than a URL parser would, because a password may hold an unescaped `@`, `/` or `?`
/// and the value may be no valid URL at all.
fn redact_url(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let (login, address) = rest.split_at(rest.rfind('@').unwrap_or(0));
    if login.contains('?') {
        return format!("{scheme}{REDACTED}");
    }
    let login = match login.split_once(':') {
        Some((user, _)) => format!("{user}:{REDACTED}"),
        None if login.is_empty() => String::new(),
        None => REDACTED.to_owned(),
    };
    match address.split_once('?') {
        Some((address, _)) => format!("{scheme}{login}{address}?{REDACTED}"),
        None => format!("{scheme}{login}{address}"),
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::Options;

    #[test]
    fn no_spelling_of_a_credential_survives_redaction() {
        for url in [
            "redis://user:hunter2@host:6379/0",
            "redis://:hunter2@host",
            "redis://hunter2@host",
            "redis://user:a@b/hunter2@host",
            "redis://user:a?hunter2@host",
            "user:hunter2@host",
            "redis+unix:///socket?pass=hunter2",
            "redis+unix:///socket?pass=a@hunter2",
            r#"["redis://u:hunter2@a:1", "redis://u:hunter2@b:2"]"#,
        ] {
            assert!(!Options::redact("redis.url", url).contains("hunter2"), "{url}");
        }
        assert_eq!(Options::redact("properties.sasl.password", "hunter2"), "[REDACTED]");
    }

    #[test]
    fn redaction_keeps_what_is_not_secret() {
        let redacted = Options::redact("redis.url", "redis://user:hunter2@host:6379/0");
        assert_eq!(redacted, "redis://user:[REDACTED]@host:6379/0");
        assert_eq!(Options::redact("redis.url", "redis://host:6379"), "redis://host:6379");
        assert_eq!(Options::redact("topic", "users"), "users");
    }
}
