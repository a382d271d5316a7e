//! Session parameters. Each has one entry in [`SETTINGS`]; a value that Freshet cannot honour is
//! refused rather than remembered.

mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::DEFAULT_SCHEMA;
use freshet_types::datetime::{DateOrder, TimeZone};
use freshet_types::text::Style;
use freshet_types::{Error, Result, error};

use self::table::{REPORTED, Rule, SETTINGS, Setting, find};

/// What `version()` gives.
pub const VERSION: &str = concat!("PostgreSQL 17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");

/// How many parameters a session may have set, its own included.
const MAX_SET: usize = 1024;

/// The units of a timeout, in milliseconds.
const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];

/// As in PostgreSQL, an application may keep values of its own under names with a dot.
fn is_custom(name: &str) -> bool {
    name.contains('.')
}

/// A parameter's name as PostgreSQL capitalises it.
pub fn proper_name(name: &str) -> Result<&str> {
    if is_custom(name) { Ok(name) } else { find(name).map(|setting| setting.name) }
}

/// One session's parameters.
#[derive(Default)]
pub struct Settings {
    /// Replaced at each change, so that a bound statement can tell whether it is stale.
    current: Arc<Values>,
    /// What RESET goes back to: the defaults, and what the client asked for when it connected.
    initial: Values,
}

/// The parameters at one moment.
#[derive(Clone)]
pub struct Values {
    changed: BTreeMap<String, String>,
    style: Style,
    pub search_path: Vec<String>,
    pub statement_timeout: Option<Duration>,
}

impl Default for Values {
    fn default() -> Values {
        Values {
            changed: BTreeMap::new(),
            style: Style::default(),
            search_path: vec![USER.to_owned(), DEFAULT_SCHEMA.to_owned()],
            statement_timeout: None,
        }
    }
}

impl Settings {
    pub fn values(&self) -> &Arc<Values> {
        &self.current
    }

    pub fn style(&self) -> &Style {
        &self.current.style
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        self.current.named(name)
    }

    /// The value of a boolean parameter.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name) == Ok("true")
    }

    pub fn wants_notices(&self) -> bool {
        !matches!(self.get("client_min_messages"), Ok("warning" | "error"))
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
        let mut values = Values::clone(&self.current);
        values.set_named(name, value.or(self.initial.named(name).ok()).unwrap_or_default())?;
        self.current = Arc::new(values);
        Ok(())
    }

    pub fn set_default(&mut self, name: &str, value: &str) -> Result<()> {
        self.initial.set_named(name, value)?;
        self.set(name, None)
    }

    pub fn reset_all(&mut self) {
        self.current = Arc::new(self.initial.clone());
    }
}

impl Values {
    fn get(&self, setting: &Setting) -> &str {
        self.changed.get(setting.name).map_or(setting.default, String::as_str)
    }

    fn named(&self, name: &str) -> Result<&str> {
        match is_custom(name).then(|| self.changed.get(&name.to_ascii_lowercase())).flatten() {
            Some(value) => Ok(value),
            None => find(name).map(|setting| self.get(setting)),
        }
    }

    fn set_named(&mut self, name: &str, value: &str) -> Result<()> {
        if !is_custom(name) {
            return self.set(find(name)?, value);
        }
        if self.changed.len() >= MAX_SET && self.named(name).is_err() {
            return Err(error!(
                ProgramLimitExceeded,
                "a session can set at most {MAX_SET} parameters"
            ));
        }
        self.changed.insert(name.to_ascii_lowercase(), value.to_owned());
        Ok(())
    }

    fn set(&mut self, setting: &Setting, value: &str) -> Result<()> {
        let name = setting.name;
        let invalid =
            || error!(InvalidParameterValue, "invalid value for parameter \"{name}\": \"{value}\"");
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
            Rule::Boolean => parse_boolean(value).ok_or_else(invalid)?.to_string(),
            Rule::SearchPath => {
                self.search_path = parse_search_path(value).ok_or_else(invalid)?;
                value.to_owned()
            }
            Rule::StatementTimeout => {
                let millis = parse_millis(value).ok_or_else(invalid)?;
                self.statement_timeout = (millis > 0).then(|| Duration::from_millis(millis));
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
fn parse_millis(value: &str) -> Option<u64> {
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
        let name = match written.strip_prefix('"') {
            Some(rest) => rest.strip_suffix('"')?.replace("\"\"", "\""),
            None => written.to_ascii_lowercase(),
        };
        Some(if name == "$user" { USER.to_owned() } else { name })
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

const USER: &str = "root";
