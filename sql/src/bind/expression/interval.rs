//! Intervals with a qualifier, as in `INTERVAL '1:30' HOUR TO MINUTE`.
//!
//! The last field of the qualifier is the unit of a number that has none, and whatever is finer
//! than that field is cut off.

use freshet_expr::{Coercion, Expr};
use freshet_types::{DataType, Result, error};
use sqlparser::ast::{self, IntervalFields};

use super::literal::string;
use super::text;
use crate::bind::coerce::{Operand, Value};
use crate::bind::{Binder, data_type};

const UNITS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

impl<'a> Binder<'a> {
    pub(super) fn interval(&mut self, interval: &'a ast::Interval) -> Result<Expr> {
        let ast::Interval {
            value: written,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        let start = self.locate.start(written);
        let literal = match &**written {
            ast::Expr::Value(value) => string(&value.value),
            _ => None,
        };
        let Some(literal) = literal else {
            return Err(error!(SyntaxError, "syntax error")
                .with_detail("Expected a string.")
                .at(start));
        };
        let Some(leading) = leading_field else {
            return self.constant(literal, &DataType::Interval).map_err(|error| error.at(start));
        };
        let [first, last] = [leading, last_field.as_ref().unwrap_or(leading)]
            .map(|field| field.to_string().to_lowercase());
        let [from, to] = [&first, &last].map(|name| UNITS.iter().position(|unit| unit == name));
        let precision = leading_precision.or(*fractional_seconds_precision);
        let is_valid = match (from, to, last_field) {
            (Some(_), _, None) => true,
            (Some(from), Some(to), Some(_)) => from < to && (from >= 2 || to == 1),
            _ => false,
        };
        if !is_valid || (precision.is_some() && last != "second") {
            return Err(error!(SyntaxError, "invalid INTERVAL qualifier")
                .with_hint("Put the units inside the quotes."));
        }
        self.qualified(Operand { value: Value::String(literal), written }, &first, &last, precision)
    }

    /// A cast to a type such as `interval day to second`.
    pub(super) fn interval_cast(
        &mut self,
        operand: Operand,
        fields: IntervalFields,
        precision: Option<u64>,
    ) -> Result<Expr> {
        let fields = fields.to_string().to_lowercase();
        let (first, last) = fields.split_once(" to ").unwrap_or((&fields, &fields));
        self.qualified(operand, first, last, precision)
    }

    fn qualified(
        &mut self,
        operand: Operand,
        first: &str,
        last: &str,
        precision: Option<u64>,
    ) -> Result<Expr> {
        let value = match operand.value {
            // An error should quote the literal as it was written.
            Value::String(literal) => self
                .constant(&with_units(literal, first, last), &DataType::Interval)
                .or_else(|error| self.constant(literal, &DataType::Interval).and(Err(error)))
                .map_err(|error| error.at(self.locate.start(operand.written)))?,
            _ => self.coerce(operand, &DataType::Interval, Coercion::Explicit)?,
        };
        match (last, data_type::precision(precision)) {
            ("second", Some(modifier)) => Ok(value.fit(&modifier, Coercion::Explicit)),
            ("second", None) => Ok(value),
            _ => Expr::function("date_trunc", vec![text(last), value], self.zone()),
        }
    }
}

/// Spells out what the qualifier says about the end of a literal.
fn with_units(literal: &str, first: &str, last: &str) -> String {
    let is_number = |word: &str| word.parse::<f64>().is_ok_and(f64::is_finite);
    let words: Vec<&str> = literal.split_whitespace().collect();
    match words[..] {
        [days, hours] if last == "hour" && is_number(days) && is_number(hours) => {
            format!("{days} day {hours} hour")
        }
        [.., number] if is_number(number) => format!("{literal} {last}"),
        [ref before @ .., time]
            if (first, last) == ("minute", "second") && time.matches(':').count() == 1 =>
        {
            let digits = time.trim_start_matches(['+', '-']);
            format!("{} {}0:{digits}", before.join(" "), &time[..time.len() - digits.len()])
        }
        _ => literal.to_owned(),
    }
}
