//! Session parameters. Each has one entry in [`SETTINGS`]; a value that Freshet cannot honour is
//! refused rather than remembered.

use std::collections::BTreeMap;

use freshet_types::datetime::{DateOrder, TimeZone};
use freshet_types::text::Style;
use freshet_types::{Error, Result, error};

const SERVER_VERSION: &str = concat!("17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");
/// What `version()` gives.
pub const VERSION: &str = concat!("PostgreSQL 17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");

struct Setting {
    name: &'static str,
    default: &'static str,
    rule: Rule,
    description: &'static str,
}

#[derive(Clone, Copy)]
enum Rule {
    ReadOnly,
    /// Any value is remembered, and changes nothing.
    Any,
    /// Only these spellings of the default are accepted.
    Only(&'static [&'static str]),
    TimeZone,
    DateStyle,
}

const fn setting(
    name: &'static str,
    default: &'static str,
    rule: Rule,
    description: &'static str,
) -> Setting {
    Setting { name, default, rule, description }
}

const ON: Rule = Rule::Only(&["on", "true", "yes", "1"]);
const NO_EFFECT: &str = "Accepted for scripts written for RisingWave; has no effect.";

/// How many of the first settings are reported to the client.
const REPORTED: usize = 11;

#[rustfmt::skip]
static SETTINGS: &[Setting] = &[
    setting("application_name", "", Rule::Any, "The name of the client."),
    setting("client_encoding", "UTF8", Rule::Only(&["utf-8", "unicode", "sql_ascii"]), "The client's character set."),
    setting("DateStyle", "ISO, MDY", Rule::DateStyle, "How to read a date that starts with a day or month."),
    setting("integer_datetimes", "on", Rule::ReadOnly, "Times are whole microseconds."),
    setting("IntervalStyle", "postgres", Rule::Only(&[]), "How intervals are printed."),
    setting("is_superuser", "on", Rule::ReadOnly, "Whether the user is a superuser."),
    setting("server_encoding", "UTF8", Rule::ReadOnly, "The server's character set."),
    setting("server_version", SERVER_VERSION, Rule::ReadOnly, "The server's version."),
    setting("session_authorization", crate::USER, Rule::ReadOnly, "The session's user."),
    setting("standard_conforming_strings", "on", ON, "A backslash in '...' is itself."),
    setting("TimeZone", "UTC", Rule::TimeZone, "The zone in which times are read and printed."),
    setting("bytea_output", "hex", Rule::Only(&[]), "How bytea is printed."),
    setting("client_min_messages", "notice", Rule::Any, "Has no effect; notices are always sent."),
    setting("extra_float_digits", "1", Rule::Only(&["2", "3"]), "Floats are printed in their shortest exact form."),
    setting("search_path", "\"$user\", public", Rule::Only(&["public", "$user, public"]), "The schemas searched for a name."),
    setting("server_version_num", "170000", Rule::ReadOnly, "The server's version as a number."),
    setting("statement_timeout", "0", Rule::Only(&[]), "Statements have no time limit."),
    setting("transaction_isolation", "read committed", Rule::Only(&[]), "Each statement sees one snapshot."),
    setting("implicit_flush", "false", Rule::Any, NO_EFFECT),
    setting("rw_implicit_flush", "false", Rule::Any, NO_EFFECT),
    setting("query_mode", "auto", Rule::Any, NO_EFFECT),
    setting("visibility_mode", "default", Rule::Any, NO_EFFECT),
    setting("streaming_parallelism", "0", Rule::Any, NO_EFFECT),
    setting("batch_parallelism", "0", Rule::Any, NO_EFFECT),
    setting("sink_decouple", "default", Rule::Any, NO_EFFECT),
    setting("streaming_allow_jsonb_in_stream_key", "true", Rule::Any, NO_EFFECT),
    setting("rw_streaming_allow_jsonb_in_stream_key", "true", Rule::Any, NO_EFFECT),
];

fn find(name: &str) -> Result<&'static Setting> {
    let found = SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| error!(UndefinedObject, "unrecognized configuration parameter \"{name}\""))
}

/// A parameter's name as PostgreSQL capitalises it.
pub fn proper_name(name: &str) -> Result<&'static str> {
    find(name).map(|setting| setting.name)
}

/// One session's parameters.
#[derive(Default)]
pub struct Settings {
    current: Values,
    /// What RESET goes back to: the defaults, and what the client asked for when it connected.
    initial: Values,
}

#[derive(Clone, Default)]
struct Values {
    changed: BTreeMap<&'static str, String>,
    style: Style,
}

impl Settings {
    pub fn style(&self) -> &Style {
        &self.current.style
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        find(name).map(|setting| self.current.get(setting))
    }

    /// Each parameter's name, value and description.
    pub fn all(&self) -> Vec<[&str; 3]> {
        let mut all: Vec<_> =
            SETTINGS.iter().map(|s| [s.name, self.current.get(s), s.description]).collect();
        all.sort_by_key(|[name, ..]| name.to_ascii_lowercase());
        all
    }

    pub fn reported(&self) -> Vec<(&'static str, String)> {
        SETTINGS[..REPORTED].iter().map(|s| (s.name, self.current.get(s).to_owned())).collect()
    }

    /// Sets a parameter, or with no value resets it.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let setting = find(name)?;
        self.current.set(setting, value.unwrap_or(self.initial.get(setting)))
    }

    pub fn set_default(&mut self, name: &str, value: &str) -> Result<()> {
        self.initial.set(find(name)?, value)?;
        self.set(name, None)
    }

    pub fn reset_all(&mut self) {
        self.current = self.initial.clone();
    }
}

impl Values {
    fn get(&self, setting: &Setting) -> &str {
        self.changed.get(setting.name).map_or(setting.default, String::as_str)
    }

    fn set(&mut self, setting: &Setting, value: &str) -> Result<()> {
        let name = setting.name;
        let value = match setting.rule {
            Rule::ReadOnly => {
                return Err(error!(
                    CantChangeRuntimeParam,
                    "parameter \"{name}\" cannot be changed"
                ));
            }
            Rule::Any => value.to_owned(),
            Rule::Only(spellings) => {
                // Some drivers quote the value in their start-up message.
                let is_given = |known: &&str| known.eq_ignore_ascii_case(value.trim_matches('\''));
                if !spellings.iter().chain([&setting.default]).any(is_given) {
                    return Err(unsupported_value(name, value, setting.default));
                }
                setting.default.to_owned()
            }
            Rule::TimeZone => {
                self.style.time_zone = TimeZone::parse(value)?;
                self.style.time_zone.name().to_owned()
            }
            Rule::DateStyle => self.set_date_style(value)?,
        };
        self.changed.insert(name, value);
        Ok(())
    }

    fn set_date_style(&mut self, value: &str) -> Result<String> {
        let mut order = self.style.date_order.unwrap_or(DateOrder::Mdy);
        for word in value.split([',', ' ']).filter(|word| !word.is_empty()) {
            order = match word.to_ascii_uppercase().as_str() {
                "ISO" => order,
                "MDY" | "US" | "NONEUROPEAN" => DateOrder::Mdy,
                "DMY" | "EURO" | "EUROPEAN" => DateOrder::Dmy,
                "YMD" => DateOrder::Ymd,
                _ => {
                    return Err(unsupported_value("DateStyle", value, "ISO, with MDY, DMY or YMD"));
                }
            };
        }
        self.style.date_order = Some(order);
        Ok(format!("ISO, {order:?}").to_uppercase())
    }
}

fn unsupported_value(name: &str, value: &str, supported: &str) -> Error {
    Error::unsupported(format_args!("value \"{value}\" for parameter \"{name}\""))
        .with_hint(format!("Use {supported}."))
}
