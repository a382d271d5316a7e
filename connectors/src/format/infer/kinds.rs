//! The kinds of value that a field has had, and the type that holds them all.

use freshet_types::DataType;
use jiter::Jiter;

use crate::format::json::Converter;

/// A set of kinds. A JSON null is of none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Kinds(u16);

const BOOLEAN: u16 = 1;
const INTEGER: u16 = 1 << 1;
/// Any other number that a numeric holds.
const DECIMAL: u16 = 1 << 2;
const DATE: u16 = 1 << 3;
const LOCAL_TIME: u16 = 1 << 4;
const ZONED_TIME: u16 = 1 << 5;
/// Any other string.
const TEXT: u16 = 1 << 6;
const NESTED: u16 = 1 << 7;
/// A number that not even a numeric holds, and so no jsonb either.
const VAST: u16 = 1 << 8;

const TIMES: u16 = DATE | LOCAL_TIME | ZONED_TIME;
const STRINGS: u16 = TIMES | TEXT;

/// Each type with the kinds that it holds, the narrowest first.
const TYPES: [(u16, DataType); 8] = [
    (BOOLEAN, DataType::Bool),
    (INTEGER, DataType::Int8),
    (INTEGER | DECIMAL, DataType::Numeric),
    (DATE, DataType::Date),
    (DATE | LOCAL_TIME, DataType::Timestamp),
    (TIMES, DataType::Timestamptz),
    (STRINGS, DataType::Text),
    (!VAST, DataType::Jsonb),
];

impl Kinds {
    /// The kind of one valid JSON value.
    pub fn of(json: &str, converter: &mut Converter) -> Kinds {
        converter.start(false);
        let mut string = Jiter::new(json.as_bytes());
        let fits = |text, data_type: DataType| converter.parse(text, &data_type).is_ok();
        Kinds(match json.as_bytes() {
            [] | [b'n', ..] => 0,
            [b't' | b'f', ..] => BOOLEAN,
            [b'{' | b'[', ..] => NESTED,
            [b'"', .., b'"'] => {
                // Some encoders escape the plus of an offset.
                let text = string.next_str().unwrap_or_default();
                let kind = time_kind(text.as_bytes());
                kind.filter(|_| fits(text, DataType::Timestamptz)).unwrap_or(TEXT)
            }
            _ if json.parse::<i64>().is_ok() => INTEGER,
            _ if fits(json, DataType::Numeric) => DECIMAL,
            _ => VAST,
        })
    }

    pub fn and(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }

    /// Text takes any value, so it serves where nothing else is known to. For Debezium, a string in
    /// a jsonb column would have to hold JSON.
    pub fn data_type(self, is_debezium: bool) -> DataType {
        let fitting = TYPES.into_iter().find(|(held, _)| self.0 != 0 && self.0 & !held == 0);
        match fitting {
            Some((_, DataType::Jsonb)) if is_debezium && self.0 & STRINGS != 0 => DataType::Text,
            Some((_, data_type)) => data_type,
            None => DataType::Text,
        }
    }

    /// What its user may not expect of a column with these values.
    pub fn caveat(self) -> Option<&'static str> {
        let families = [BOOLEAN, INTEGER | DECIMAL | VAST, STRINGS, NESTED];
        Some(match self.0 {
            0 => "only nulls were found, so any value is taken as text",
            all if families.iter().filter(|&family| all & family != 0).count() > 1 => {
                "values of different types were found"
            }
            all if all & VAST != 0 => "a number was found that is beyond numeric",
            all if all & TEXT != 0 && all & TIMES != 0 => "only some of the strings were times",
            all if all & ZONED_TIME != 0 && all != ZONED_TIME => {
                "some times had no zone, and are read as UTC"
            }
            _ => return None,
        })
    }
}

/// Which of ISO 8601's forms a string has. PostgreSQL reads many more, such as `now` and `1-2-3`,
/// but those are as likely to be anything else.
fn time_kind(text: &[u8]) -> Option<u16> {
    let rest = after(text, b"0000-00-00")?;
    let [b'T' | b't' | b' ', clock @ ..] = rest else { return rest.is_empty().then_some(DATE) };
    let mut rest = after(clock, b"00:00")?;
    rest = after(rest, b":00").unwrap_or(rest);
    if let Some(fraction) = after(rest, b".0") {
        rest = &fraction[fraction.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    }
    let is_offset = |offset| {
        [&b"00"[..], b"0000", b"00:00"]
            .iter()
            .any(|form| after(offset, form).is_some_and(<[u8]>::is_empty))
    };
    match rest.trim_ascii_start() {
        [] => Some(LOCAL_TIME),
        b"Z" | b"z" | b"UTC" => Some(ZONED_TIME),
        [b'+' | b'-', offset @ ..] if is_offset(offset) => Some(ZONED_TIME),
        _ => None,
    }
}

/// What follows a start of this form, in which `0` stands for any digit.
fn after<'a>(text: &'a [u8], form: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(form.len())?;
    let agrees = |(byte, own): (&u8, &u8)| byte == own || *own == b'0' && byte.is_ascii_digit();
    start.iter().zip(form).all(agrees).then_some(rest)
}
