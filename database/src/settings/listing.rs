//! The parameters as SHOW ALL and `pg_settings` list them.

use super::Settings;
use super::table::{ISOLATION_LEVELS, Rule, SETTINGS, Setting};
use super::values::{Values, parse_millis};

/// One parameter, in the words of `pg_settings`.
pub struct Parameter {
    pub name: &'static str,
    /// Its value, in `unit`.
    pub setting: String,
    pub unit: Option<&'static str>,
    pub category: &'static str,
    pub description: &'static str,
    /// Who may change it.
    pub context: &'static str,
    /// The type of its values.
    pub kind: &'static str,
    /// Where its value came from.
    pub source: &'static str,
    /// The values of an enum.
    pub choices: &'static [&'static str],
    pub boot_value: &'static str,
    pub reset_value: String,
}

impl Settings {
    /// Every parameter but the application's own, in order of name.
    pub fn listing(&self) -> Vec<Parameter> {
        let state = self.0.lock();
        let describe = |setting| describe(setting, &state.now.current, &state.initial);
        let mut all: Vec<_> = SETTINGS.iter().map(describe).collect();
        all.sort_by_key(|parameter| parameter.name.to_ascii_lowercase());
        all
    }
}

fn describe(setting: &Setting, current: &Values, initial: &Values) -> Parameter {
    let Setting { name, default, rule, description } = *setting;
    let in_unit = |values: &Values| match (rule, values.get(setting)) {
        (Rule::Timeout, shown) => parse_millis(shown).unwrap_or(0).to_string(),
        (_, shown) => shown.to_owned(),
    };
    let (kind, choices) = match rule {
        Rule::OneOf(choices) => ("enum", choices),
        Rule::Isolation => ("enum", ISOLATION_LEVELS),
        _ if matches!(default, "on" | "off" | "true" | "false") => ("bool", &[][..]),
        _ if default.parse::<i64>().is_ok() => ("integer", &[][..]),
        _ => ("string", &[][..]),
    };
    let (context, category) = match rule {
        Rule::ReadOnly => ("internal", "Preset Options"),
        _ => ("user", "Client Connection Defaults"),
    };
    let source = match initial.get(setting) {
        reset if reset != current.get(setting) => "session",
        reset if reset != default => "client",
        _ => "default",
    };
    Parameter {
        name,
        setting: in_unit(current),
        unit: matches!(rule, Rule::Timeout).then_some("ms"),
        category,
        description,
        context,
        kind,
        source,
        choices,
        boot_value: default,
        reset_value: in_unit(initial),
    }
}
