//! The options `fields.<path>.<setting>`. Each is taken once, and any that nobody takes is refused.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use freshet_types::datetime::{self, DAYS_PER_MONTH, MICROS_PER_DAY};
use freshet_types::{Error, Interval, Result, error};

use crate::options::{invalid, nearest, parse_choice, parse_integer};

/// Far enough back for any use, and near enough that every timestamp stays in range.
const MAX_SPAN_MICROS: i64 = 1000 * 366 * MICROS_PER_DAY;

pub(super) struct Settings<'a> {
    /// By what follows `fields.`.
    remaining: BTreeMap<&'a str, &'a str>,
    /// The settings that have been asked for, by path.
    known: BTreeMap<String, Vec<&'static str>>,
}

/// An option that was given.
pub(super) struct Given<'a> {
    pub name: String,
    pub text: &'a str,
}

impl<'a> Settings<'a> {
    pub fn new(options: Vec<(&'a str, &'a str)>) -> Settings<'a> {
        Settings { remaining: options.into_iter().collect(), known: BTreeMap::new() }
    }

    pub fn take(&mut self, path: &str, setting: &'static str) -> Option<Given<'a>> {
        self.known.entry(path.to_owned()).or_default().push(setting);
        let text = self.remaining.remove(&*format!("{path}.{setting}"))?;
        Some(Given { name: format!("fields.{path}.{setting}"), text })
    }

    pub fn take_integer(
        &mut self,
        path: &str,
        setting: &'static str,
        range: RangeInclusive<i64>,
    ) -> Result<Option<i64>> {
        self.take(path, setting).map(|it| parse_integer(&it.name, it.text, range)).transpose()
    }

    pub fn take_choice<T: Copy>(
        &mut self,
        path: &str,
        setting: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        self.take(path, setting).map(|it| parse_choice(&it.name, it.text, choices)).transpose()
    }

    /// Refuses what is left.
    pub fn finish(self) -> Result<()> {
        let Some(&rest) = self.remaining.keys().next() else { return Ok(()) };
        let (name, path) =
            (format!("fields.{rest}"), rest.rsplit_once('.').map_or(rest, |it| it.0));
        let error = match self.known.get(path) {
            Some(settings) => {
                error!(InvalidParameterValue, "option \"{name}\" does not apply to \"{path}\"")
                    .with_hint(format!("With its type and kind it takes: {}.", settings.join(", ")))
            }
            None => {
                let hint = match nearest(path, self.known.keys().map(String::as_str)) {
                    Some(known) => format!("Perhaps you meant \"{known}\"."),
                    None => "A member of a struct is <column>.<member>, and the elements of an \
                             array are <column>._."
                        .to_owned(),
                };
                error!(UndefinedColumn, "option \"{name}\" names no column that datagen fills")
                    .with_hint(hint)
            }
        };
        Err(error.in_option(&name))
    }
}

impl Given<'_> {
    /// What `parse` makes of the value. Its error becomes the detail.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(self.text).map_err(|cause| self.refuse(format!("The cause: {cause:#}.")))
    }

    pub fn refuse(&self, detail: impl Into<String>) -> Error {
        invalid(&self.name, self.text).with_detail(detail.into())
    }
}

/// The value of option `name` as a length of time, in microseconds.
pub(super) fn parse_span(name: &str, text: &str) -> Result<i64> {
    let micros =
        datetime::parse_interval(text).ok().and_then(|Interval { months, days, micros }| {
            let days = i64::from(months) * DAYS_PER_MONTH + i64::from(days);
            days.checked_mul(MICROS_PER_DAY)?.checked_add(micros)
        });
    micros.filter(|micros| (0..=MAX_SPAN_MICROS).contains(micros)).ok_or_else(|| {
        invalid(name, text).with_hint("Give an interval of 0 to 1000 years, such as '2h 30min'.")
    })
}
