//! `to_char`, `to_date`, `to_timestamp` and `to_number`, in the C locale.
//!
//! A template is parsed into a list of pieces, once if it is a constant, and then written or read.

mod number_read;
mod number_template;
mod number_write;
mod time_fields;
mod time_read;
mod time_template;
mod time_write;

use freshet_types::DataType::{
    Date, Float4, Float8, Int4, Int8, Numeric, Text, Timestamp, Timestamptz,
};
use freshet_types::datetime::MICROS_PER_SECOND;
use freshet_types::{Result, error};

use self::number_template::NumberTemplate;
use self::time_template::TimeTemplate;
use super::{SPAN, with_constant};
use crate::Expr;
use crate::function::{Specialized, Table};
use crate::kernel::{Value, stepwise};

/// The longest template. It also bounds what `to_char` writes.
const MAX_TEMPLATE_BYTES: usize = 1 << 16;

/// Adds a function whose second argument is a template.
macro_rules! add {
    ($table:ident, $name:literal, $input:expr, $result:expr, $parse:path, $body:path) => {
        $table
            .add($name, [$input, &Text], $result, |a, context| {
                $body(&$parse(a[1].str())?, a, context)
            })
            .specialized(|arguments| with_constant(arguments, 1, $parse, $body))
    };
}

pub(super) fn register(table: &mut Table) {
    for t in &[Timestamp, Timestamptz] {
        table
            .add("to_char", [t, &Text], Text, |a, context| {
                time_write::to_char(&TimeTemplate::parse(a[1].str())?, a, context)
            })
            .specialized(in_steps)
            .zoned_if(*t == Timestamptz);
    }
    add!(table, "to_char", &SPAN, Text, TimeTemplate::parse, time_write::to_char);
    add!(table, "to_date", &Text, Date, TimeTemplate::parse, time_read::to_date);
    add!(table, "to_timestamp", &Text, Timestamptz, TimeTemplate::parse, time_read::to_timestamp)
        .zoned();
    for t in &[Int4, Int8, Float4, Float8, Numeric] {
        add!(table, "to_char", t, Text, NumberTemplate::parse, number_write::to_char);
    }
    add!(table, "to_number", &Text, Numeric, NumberTemplate::parse, number_read::to_number);
}

/// `to_char` of a moment with a constant template, which shows only so much of it.
fn in_steps(arguments: &[Expr]) -> Option<Specialized> {
    let text = arguments[1].as_constant().filter(|text| !text.is_null())?;
    let template = TimeTemplate::parse(text.str()).ok()?;
    // A zone's offset is any whole number of seconds.
    let longest = if *arguments[0].data_type() == Timestamp { i64::MAX } else { MICROS_PER_SECOND };
    let step = template.step_micros().min(longest);
    let kernel = stepwise(step, move |a, context| time_write::to_char(&template, a, context));
    Some(Specialized { kernel, arguments: vec![0, 1] })
}

/// How the letters of a word are written.
#[derive(Clone, Copy, PartialEq)]
enum Case {
    Upper,
    Lower,
    Capitalized,
}

impl Case {
    fn write(self, out: &mut Vec<u8>, word: &str) {
        out.extend(word.bytes().enumerate().map(|(position, byte)| match (self, position) {
            (Case::Upper, _) | (Case::Capitalized, 0) => byte.to_ascii_uppercase(),
            _ => byte.to_ascii_lowercase(),
        }));
    }

    /// Takes an upper-case keyword off the front of a template, where it is written in this case.
    fn strip(self, template: &mut &str, keyword: &str) -> bool {
        let agrees = |(position, (found, upper)): (usize, (u8, u8))| match (self, position) {
            (Case::Upper, _) | (Case::Capitalized, 0) => found == upper,
            _ => found == upper.to_ascii_lowercase(),
        };
        let is_there = template.len() >= keyword.len()
            && template.bytes().zip(keyword.bytes()).enumerate().all(agrees);
        if is_there {
            *template = &template[keyword.len()..];
        }
        is_there
    }

    /// As [`Case::strip`], in upper or in lower case.
    fn strip_either(template: &mut &str, keyword: &str) -> Option<Case> {
        [Case::Upper, Case::Lower].into_iter().find(|case| case.strip(template, keyword))
    }
}

fn check_length(template: &str) -> Result<()> {
    if template.len() > MAX_TEMPLATE_BYTES {
        return Err(error!(ProgramLimitExceeded, "template exceeds {MAX_TEMPLATE_BYTES} bytes"));
    }
    Ok(())
}

/// Takes one character, or a run in double quotes, off the front of a template. Each character is
/// given to `literal`, with whether it was quoted.
fn take_literal(template: &mut &str, mut literal: impl FnMut(char, bool)) {
    let mut rest = template.chars();
    match rest.next() {
        Some('"') => {
            while let Some(c) = rest.next().filter(|&c| c != '"') {
                literal(if c == '\\' { rest.next().unwrap_or(c) } else { c }, true);
            }
        }
        Some('\\') if rest.as_str().starts_with('"') => literal(rest.next().unwrap_or('"'), false),
        Some(c) => literal(c, false),
        None => {}
    }
    *template = rest.as_str();
}

fn push_literal(out: &mut Vec<u8>, c: char) {
    out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

/// Moves past one character of UTF-8 text.
fn skip_character(text: &mut &[u8]) {
    if let Some(first) = text.first() {
        *text = text.get(first.leading_ones().max(1) as usize..).unwrap_or_default();
    }
}

/// What makes an ordinal of the number that these digits end.
fn ordinal_suffix(digits: &[u8]) -> &'static str {
    match digits {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}
