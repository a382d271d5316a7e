//! The parameters at one moment, and how a value is checked.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_catalog::DEFAULT_SCHEMA;
use freshet_types::datetime::{DateOrder, TimeZone};
use freshet_types::text::Style;
use freshet_types::{Error, Result, error};

use super::table::{Rule, SERIALIZABLE, SNAPSHOT_ISOLATION, Setting, find};

/// How many parameters a session may have set, its own included.
const MAX_SET: usize = 1024;
/// The most that their names and values may come to.
const MAX_SET_BYTES: usize = 16 << 20;

/// The units of a timeout, in milliseconds.
const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];

/// As in PostgreSQL, an application may keep values of its own under names with a dot.
pub fn is_custom(name: &str) -> bool {
    name.contains('.')
}

/// The parameters at one moment.
#[derive(Clone, PartialEq)]
pub struct Values {
    changed: BTreeMap<String, String>,
    pub style: Style,
    pub search_path: Vec<String>,
}

impl Default for Values {
    fn default() -> Values {
        Values {
            changed: BTreeMap::new(),
            style: Style::default(),
            search_path: vec!["$user".to_owned(), DEFAULT_SCHEMA.to_owned()],
        }
    }
}

impl Values {
    pub(super) fn get(&self, setting: &Setting) -> &str {
        self.changed.get(setting.name).map_or(setting.default, String::as_str)
    }

    pub fn named(&self, name: &str) -> Result<&str> {
        match is_custom(name).then(|| self.changed.get(&name.to_ascii_lowercase())).flatten() {
            Some(value) => Ok(value),
            None => find(name).map(|setting| self.get(setting)),
        }
    }

    /// The value of a boolean parameter.
    pub fn is_on(&self, name: &str) -> bool {
        matches!(self.named(name), Ok("true" | "on"))
    }

    /// The value of a timeout, unless it is off.
    pub fn timeout(&self, name: &str) -> Option<Duration> {
        let millis = parse_millis(self.changed.get(name)?)?;
        (millis > 0).then(|| Duration::from_millis(millis))
    }

    /// Those of the parameters that bear on a query's answer which have been set.
    pub fn for_queries(&self) -> Vec<(String, String)> {
        let names =
            ["search_path", "TimeZone", "DateStyle", "batch_expr_strict_mode", "statement_timeout"];
        let set = names.into_iter().filter_map(|name| self.changed.get_key_value(name));
        set.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Gives a parameter a value that needs no checking.
    pub(super) fn fix(&mut self, name: &str, value: &str) {
        self.changed.insert(name.to_owned(), value.to_owned());
    }

    /// The application's own parameters that `other` has and this lacks.
    pub(super) fn lacks<'a>(&self, other: &'a Values) -> Vec<&'a str> {
        let names = other.changed.keys().map(String::as_str);
        names.filter(|name| is_custom(name) && !self.changed.contains_key(*name)).collect()
    }

    pub fn set_named(&mut self, name: &str, value: &str) -> Result<()> {
        let bytes: usize = self.changed.iter().map(|(name, value)| name.len() + value.len()).sum();
        let is_full = self.changed.len() >= MAX_SET && self.named(name).is_err();
        if is_full || (!value.is_empty() && bytes + name.len() + value.len() > MAX_SET_BYTES) {
            return Err(error!(
                ProgramLimitExceeded,
                "a session can set at most {MAX_SET} parameters"
            )
            .with_detail(format!("Together they may hold {} MiB.", MAX_SET_BYTES >> 20)));
        }
        match is_custom(name) {
            true => self.fix(&name.to_ascii_lowercase(), value),
            false => self.set(find(name)?, value)?,
        }
        Ok(())
    }

    fn set(&mut self, setting: &Setting, value: &str) -> Result<()> {
        let name = setting.name;
        let invalid =
            || error!(InvalidParameterValue, "invalid value for parameter \"{name}\": \"{value}\"");
        let not_boolean =
            || error!(InvalidParameterValue, "parameter \"{name}\" requires a Boolean value");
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
            Rule::OneOf(words) => {
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(value));
                (*word.ok_or_else(invalid)?).to_owned()
            }
            Rule::Boolean => parse_boolean(value).ok_or_else(not_boolean)?.to_string(),
            Rule::Switch => {
                if parse_boolean(value).ok_or_else(not_boolean)? { "on" } else { "off" }.to_owned()
            }
            Rule::Isolation => match value.to_ascii_lowercase().as_str() {
                "read uncommitted" | "read committed" | SNAPSHOT_ISOLATION => {
                    SNAPSHOT_ISOLATION.to_owned()
                }
                SERIALIZABLE => SERIALIZABLE.to_owned(),
                _ => return Err(invalid()),
            },
            Rule::User => {
                let is_default = value == setting.default && !value.is_empty();
                if !is_default && Ok(value) != self.named("session_authorization") {
                    return Err(Error::unsupported("changing the user of a session")
                        .with_hint("Connect as that user."));
                }
                value.to_owned()
            }
            Rule::SearchPath => {
                self.search_path = parse_search_path(value).ok_or_else(invalid)?;
                value.to_owned()
            }
            Rule::Timeout => {
                let millis = parse_millis(value).ok_or_else(invalid)?;
                let unit = UNITS.iter().find(|(_, size)| millis > 0 && millis % size == 0);
                unit.map_or("0".to_owned(), |(unit, size)| format!("{}{unit}", millis / size))
            }
            Rule::TimeZone => {
                self.style.time_zone = TimeZone::parse(value)?;
                self.style.time_zone.name().to_owned()
            }
            Rule::DateStyle => self.set_date_style(value)?,
        };
        // In RisingWave, what is forced is thereby enabled.
        if (name, &*value) == ("force_two_phase_agg", "true") {
            self.changed.remove("enable_two_phase_agg");
        }
        self.changed.insert(name.to_owned(), value);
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

fn parse_boolean(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "t" | "on" | "yes" | "1" => Some(true),
        "false" | "f" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// A number of milliseconds, or of the unit that follows it.
pub(super) fn parse_millis(value: &str) -> Option<u64> {
    let (number, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let size = if unit.is_empty() { 1 } else { UNITS.iter().find(|(name, _)| *name == unit)?.1 };
    let millis = (number.trim().parse::<f64>().ok()? * size as f64).round();
    (0.0..=f64::from(i32::MAX)).contains(&millis).then_some(millis as u64)
}

/// Names separated by commas, in lower case unless they are quoted.
fn parse_search_path(value: &str) -> Option<Vec<String>> {
    let mut is_quoted = false;
    let separates = |character: char| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    };
    let schema = |written: &str| {
        Some(match written.strip_prefix('"') {
            Some(rest) => rest.strip_suffix('"')?.replace("\"\"", "\""),
            None => written.to_ascii_lowercase(),
        })
    };
    value
        .split(separates)
        .map(str::trim)
        .filter(|written| !written.is_empty())
        .map(schema)
        .collect()
}

fn unsupported_value(name: &str, value: &str, supported: &str) -> Error {
    Error::unsupported(format_args!("value \"{value}\" for parameter \"{name}\""))
        .with_hint(format!("Use {supported}."))
}
