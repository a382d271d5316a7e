//! The options of a Kafka source or sink, and the librdkafka settings that follow from them.
//!
//! Settings come in three layers: our defaults, the user's `properties.*` over them, and last those
//! that exactly-once reading depends on, which the user cannot change.

use std::time::Duration;

use freshet_types::{Error, Options, Result, error};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::diagnosis::endpoint;
use crate::connection::Access;
use crate::diagnose::Endpoint;
use crate::options::{OptionList, invalid};

const DEFAULTS: [(&str, &str); 10] = [
    ("client.id", "freshet"),
    ("check.crcs", "true"),
    ("enable.metrics.push", "false"),
    // A message ends the broker's wait at once. But a partition that becomes ready during a fetch
    // must sit it out, and so must the news that a partition has ended.
    ("fetch.wait.max.ms", "100"),
    // How long fetching pauses when the queue is full. A reader empties it in milliseconds.
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.error.backoff.ms", "100"),
    // No group is joined, so this only bounds how long a commit waits for its coordinator.
    ("session.timeout.ms", "6000"),
    ("socket.connection.setup.timeout.ms", "10000"),
    ("socket.keepalive.enable", "true"),
    ("socket.timeout.ms", "30000"),
];

const FIXED: [(&str, &str); 7] = [
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("isolation.level", "read_committed"),
    ("log.thread.name", "false"),
];

/// The properties that cannot be set, by the start of their names.
const REFUSED: [(&[&str], &str); 5] = [
    (&["sasl.jaas."], "Give the login as properties.sasl.username and properties.sasl.password."),
    (
        &["plugin.", "interceptors", "ssl.engine", "ssl.providers", "sasl.kerberos.kinit"],
        "It would load code or run a command on the server.",
    ),
    (
        &["sasl.kerberos.", "sasl.oauthbearer.", "enable.sasl.oauthbearer.", "https."],
        "The SASL mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.",
    ),
    (
        &[
            "auto.commit.",
            "offset.store.",
            "group.",
            "blacklist",
            "api.version.",
            "broker.version.",
        ],
        "A source reads every partition, and only committed messages, from offsets that it stores.",
    ),
    (
        &["debug", "log", "enabled_events", "builtin.", "internal.", "test.", "ut_", "topic."],
        "It is internal to the Kafka client.",
    ),
];

/// Where a new source starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Timestamp(i64),
}

/// The checked options. They hold credentials, so there is no `Debug`.
pub(super) struct KafkaOptions {
    pub topic: String,
    /// `host:port`, or several with commas.
    pub brokers: String,
    /// The same, taken apart.
    pub bootstrap: Vec<Endpoint>,
    pub start: Start,
    pub group: Option<String>,
    pub group_prefix: String,
    /// The least time between commits to the group, or `None` for no commits.
    pub commit_interval: Option<Duration>,
    pub is_sink: bool,
    /// The deadline of a question to the brokers.
    pub timeout: Duration,
    properties: Vec<(String, String)>,
}

impl KafkaOptions {
    /// The options of a source.
    pub fn parse(with: &mut OptionList<'_>) -> Result<KafkaOptions> {
        KafkaOptions::for_reading(take_topic(with)?, with)
    }

    /// The options of a client that asks about no topic.
    pub fn without_topic(with: &mut OptionList<'_>) -> Result<KafkaOptions> {
        KafkaOptions::for_reading("", with)
    }

    /// The options that a sink shares with a source.
    pub fn for_sink(with: &mut OptionList<'_>) -> Result<KafkaOptions> {
        Ok(KafkaOptions { is_sink: true, ..KafkaOptions::for_topic(take_topic(with)?, with)? })
    }

    fn for_reading(topic: &str, with: &mut OptionList<'_>) -> Result<KafkaOptions> {
        let mode = with.take_choice(
            &["scan.startup.mode", "kafka.scan.startup.mode"],
            &[("earliest", Start::Earliest), ("latest", Start::Latest)],
        )?;
        let timestamp = with.take_milliseconds(&[
            "scan.startup.timestamp.millis",
            "scan.startup.timestamp_millis",
            "kafka.time.offset",
        ])?;
        let commits = with.take_bool(&["properties.enable.auto.commit"])?.unwrap_or(true);
        let interval = with.take_milliseconds(&["properties.auto.commit.interval.ms"])?;
        let interval = Duration::from_millis(interval.unwrap_or(0).unsigned_abs());

        Ok(KafkaOptions {
            start: timestamp.map(Start::Timestamp).or(mode).unwrap_or(Start::Earliest),
            group: take_group(with, &["group.id", "properties.group.id"])?,
            group_prefix: take_group(with, &["group.id.prefix"])?.unwrap_or("freshet".to_owned()),
            commit_interval: commits.then_some(interval),
            // Last, since it takes every property that is left.
            ..KafkaOptions::for_topic(topic, with)?
        })
    }

    fn for_topic(topic: &str, with: &mut OptionList<'_>) -> Result<KafkaOptions> {
        let brokers = with.require(&Options::BROKERS)?;
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-:[]%/, ".contains(c);
        let addresses = brokers.split([' ', ',']).filter(|address| !address.is_empty());
        let bootstrap = addresses.map(endpoint).collect::<Option<Vec<_>>>().unwrap_or_default();
        if bootstrap.is_empty() || !brokers.chars().all(is_legal) {
            // Not shown: it may be a URL with a password.
            return Err(error!(
                InvalidParameterValue,
                "invalid value for option \"{}\"",
                Options::BROKERS[0]
            )
            .with_hint("Give host:port, or several with commas between them."));
        }

        let timeout = with.take_duration("properties.sync.call.timeout")?;
        let options = KafkaOptions {
            topic: topic.to_owned(),
            brokers: brokers.to_owned(),
            bootstrap,
            start: Start::Earliest,
            group: None,
            group_prefix: String::new(),
            commit_interval: None,
            is_sink: false,
            timeout: timeout.unwrap_or(Duration::from_secs(5)),
            properties: take_properties(with)?,
        };
        options.check_security()?;
        Ok(options)
    }

    /// The settings of a client that asks questions and reads no messages.
    pub fn client_config(&self) -> ClientConfig {
        self.config(&[])
    }

    /// The settings of a client that holds about `buffer_bytes` of fetched messages.
    pub fn reader_config(&self, group: &str, buffer_bytes: usize) -> ClientConfig {
        const MEBIBYTE: usize = 1 << 20;
        // What librdkafka allocates for a queued message, besides its payload.
        const MESSAGE_OVERHEAD_BYTES: usize = 512;

        let half = buffer_bytes.clamp(2 * MEBIBYTE, 512 * MEBIBYTE) / 2;
        let mut sizes = vec![
            ("queued.max.messages.kbytes", half / 1024),
            ("queued.min.messages", half / MESSAGE_OVERHEAD_BYTES),
        ];
        // The queue overshoots by one fetch. librdkafka fits the fetch to these two by itself.
        if self
            .property("message.max.bytes")
            .or(self.property("receive.message.max.bytes"))
            .is_none()
        {
            sizes.push(("fetch.max.bytes", (half / 8).max(MEBIBYTE)));
        }
        let mut config = self.config(&sizes);
        config.set("group.id", group);
        // Only a line of this log tells the topic's id.
        config.set_log_level(RDKafkaLogLevel::Debug).set("debug", "metadata");
        config
    }

    /// Explains why librdkafka would not make a client.
    pub fn creation_error(&self, error: &KafkaError) -> Error {
        let mut cause = match error {
            KafkaError::ClientCreation(cause) => cause.clone(),
            _ => "the settings are invalid".to_owned(),
        };
        // OpenSSL repeats a path that it cannot open, and a key may have been pasted for a path.
        if let Some(start) = cause.find("-----") {
            cause.replace_range(start.., "[REDACTED]");
        }
        error!(
            InvalidParameterValue,
            "could not set up a client of Kafka at {}: {cause}", self.brokers
        )
    }

    fn config(&self, sizes: &[(&str, usize)]) -> ClientConfig {
        // Started by librdkafka instead, OpenSSL would free its locks when a program that embeds
        // this crate exits, under the threads of clients that are still closing. Only the first
        // use of OpenSSL in a process decides that.
        openssl_sys::init();
        let mut config = ClientConfig::new();
        // Some causes of a lost connection are reported only in the log, at this level.
        config.set_log_level(RDKafkaLogLevel::Info).set("bootstrap.servers", &self.brokers);
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        config.extend(DEFAULTS.map(owned));
        config.extend(sizes.iter().map(|&(name, size)| (name.to_owned(), size.to_string())));
        if self.property("reconnect.backoff.ms").is_none() {
            config.set("reconnect.backoff.max.ms", "2000");
        }
        config.extend(self.properties.iter().cloned());
        config.extend(FIXED.map(owned));
        config
    }

    /// How the brokers are reached.
    pub fn access(&self) -> Access {
        let verifies = self.property("enable.ssl.certificate.verification");
        let verifies = verifies.is_none_or(|on| ["true", "t", "1"].contains(&&*on.to_lowercase()));
        Access {
            tls: self.uses_tls().then_some(verifies),
            login: self.property("sasl.mechanism").map(str::to_owned),
            system: "Kafka",
            address: self.brokers.clone(),
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.protocol().ends_with("SSL")
    }

    pub fn uses_sasl(&self) -> bool {
        self.protocol().starts_with("SASL")
    }

    fn protocol(&self) -> String {
        self.property("security.protocol").unwrap_or("PLAINTEXT").to_uppercase()
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(given, _)| given == name).map(|(_, value)| &**value)
    }

    /// librdkafka would quietly connect in the clear and without logging in.
    fn check_security(&self) -> Result<()> {
        let protocol = self.protocol();
        for (name, _) in &self.properties {
            let needed = match name.split('.').collect::<Vec<_>>()[..] {
                ["sasl", ..] if !self.uses_sasl() => "'SASL_SSL' or 'SASL_PLAINTEXT'",
                ["ssl", "ca" | "certificate" | "key" | "keystore", ..] if !self.uses_tls() => {
                    "'SSL' or 'SASL_SSL'"
                }
                _ => continue,
            };
            return Err(error!(
                InvalidParameterValue,
                "option \"properties.{name}\" has no effect with security protocol {protocol}"
            )
            .with_hint(format!("Set properties.security.protocol to {needed}.")));
        }
        let missing = ["sasl.mechanism", "sasl.username", "sasl.password"]
            .into_iter()
            .find(|name| self.uses_sasl() && self.property(name).is_none());
        match missing {
            Some(name) => Err(error!(
                SyntaxError,
                "option \"properties.{name}\" is required with security protocol {protocol}"
            )),
            None => Ok(()),
        }
    }
}

fn take_topic<'a>(with: &mut OptionList<'a>) -> Result<&'a str> {
    let topic = with.require(&["topic", "kafka.topic"])?;
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if !(1..=249).contains(&topic.len()) || !topic.chars().all(is_legal) {
        return Err(invalid("topic", topic)
            .with_hint("Name one topic, in letters, digits, \".\", \"_\" and \"-\"."));
    }
    Ok(topic)
}

fn take_group(with: &mut OptionList<'_>, names: &[&'static str]) -> Result<Option<String>> {
    match with.take(names)? {
        Some(name) if name.is_empty() || name.len() > 255 || name.contains('\0') => {
            Err(invalid(names[0], name).with_hint("Give a name of 1 to 255 bytes."))
        }
        name => Ok(name.map(str::to_owned)),
    }
}

fn take_properties(with: &mut OptionList<'_>) -> Result<Vec<(String, String)>> {
    let mut properties = Vec::new();
    let names = ["properties.sasl.mechanism", "properties.sasl.mechanisms"];
    if let Some(mechanism) = with.take(&names)?.map(str::to_uppercase) {
        if !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&&*mechanism) {
            return Err(Error::unsupported(format_args!("SASL mechanism \"{mechanism}\""))
                .with_hint("Use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."));
        }
        properties.push(("sasl.mechanism".to_owned(), mechanism));
    }
    for (name, value) in with.take_prefixed("properties.") {
        check_property(name, value)?;
        properties.push((name.to_owned(), value.to_owned()));
    }
    Ok(properties)
}

fn check_property(name: &str, value: &str) -> Result<()> {
    let option = format!("properties.{name}");
    let refusal = || Error::unsupported(format_args!("option \"{option}\""));
    if let Some((_, fixed)) = FIXED.iter().find(|(fixed, _)| *fixed == name) {
        return match name {
            _ if value.eq_ignore_ascii_case(fixed) => Ok(()),
            "auto.offset.reset" => Err(refusal().with_hint("Use scan.startup.mode.")),
            _ => Err(refusal().with_detail(format!("It is always \"{fixed}\"."))),
        };
    }
    // librdkafka also reads `topic.` as a prefix for its per-topic properties.
    let stem = name.strip_prefix("topic.").filter(|rest| rest.starts_with("metadata."));
    let is_named = |starts: &[&str]| starts.iter().any(|s| stem.unwrap_or(name).starts_with(s));
    if let Some((_, reason)) = REFUSED.iter().find(|(starts, _)| is_named(starts)) {
        return Err(refusal().with_detail(*reason));
    }
    let is_credential = Options::CREDENTIALS.contains(&&*option);
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            Err(refusal().with_detail("The Kafka client, librdkafka, has no such property."))
        }
        // The description repeats the value.
        Err(KafkaError::ClientConfig(_, description, ..))
            if !is_credential && Options::redact(name, value) == value =>
        {
            Err(invalid(&option, value).with_detail(format!("{}.", description.trim())))
        }
        Err(_) if is_credential => Err(invalid(&option, "[REDACTED]")),
        Err(_) => Err(invalid(&option, value)),
    }
}
