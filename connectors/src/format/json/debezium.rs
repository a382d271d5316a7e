//! Values as Debezium and Kafka Connect write them in JSON.
//!
//! A time is a count of some unit, and a decimal is base64 without its scale. Only the schema that
//! may come with a message says which. Without one, a value that could mean two things is an error.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_types::datetime::{self, UNIX_EPOCH_DAYS, UNIX_EPOCH_MICROS};
use freshet_types::text::{self, Style};
use freshet_types::{DataType, Datum, Error, Interval, Result, error, row};
use jiter::JsonValue;

use super::convert::Converter;
use crate::format::input::InputColumn;
use crate::format::schema::value::decimal;

/// What stands for a large value that an update left alone: as text, and as bytes.
const UNAVAILABLE: [&str; 2] =
    ["\"__debezium_unavailable_value\"", "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\""];

/// What stands for PostgreSQL's infinite timestamps, whatever the unit.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITY: i64 = -9_223_372_036_832_400_000;

/// The years 1980 to 2099, in microseconds since 1970. A count that falls here in one unit is in
/// the first weeks of 1970, or past the year 9999, in any other.
const PLAUSIBLE_MICROS: std::ops::Range<i128> = 315_532_800_000_000..4_102_444_800_000_000;

const MILLISECONDS_PER_DAY: i64 = 86_400_000;

const SEND_SCHEMAS: &str = "Set value.converter.schemas.enable=true in Kafka Connect";

/// How a value is written.
#[derive(Clone, Default)]
pub(in crate::format) enum Spelling {
    /// No schema says.
    #[default]
    Unknown,
    /// As in any JSON.
    Plain,
    Days,
    /// A time of day, or a duration.
    Time(Unit),
    Timestamp(Unit),
    Decimal {
        scale: i64,
    },
    /// An object with a decimal and its scale.
    ScaledDecimal,
    Array(Box<Spelling>),
    Struct(Vec<(String, Spelling)>),
}

#[derive(Clone, Copy)]
pub(in crate::format) enum Unit {
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl Unit {
    /// So many of it, cut to microseconds.
    pub fn micros(self, count: i64) -> i128 {
        match self {
            Unit::Millisecond => i128::from(count) * 1000,
            Unit::Microsecond => count.into(),
            Unit::Nanosecond => count.div_euclid(1000).into(),
        }
    }
}

/// What the last schema says of each column. The next message most likely has the same one.
#[derive(Default)]
pub(in crate::format) struct Schema {
    json: String,
    columns: Vec<Spelling>,
}

impl Schema {
    /// Takes in the schema of a change event, which is empty if there is none.
    pub fn describe_event(&mut self, json: &str, columns: &[InputColumn]) {
        self.describe(json, columns, Spelling::row);
    }

    /// Takes in the schema of a key, likewise.
    pub fn describe_key(&mut self, json: &str, columns: &[InputColumn]) {
        self.describe(json, columns, |key| key);
    }

    fn describe(&mut self, json: &str, columns: &[InputColumn], row: fn(&Spelling) -> &Spelling) {
        if self.json != json {
            let parsed = JsonValue::parse(json.as_bytes(), false);
            let whole = parsed.map_or(Spelling::Unknown, |schema| Spelling::of(&schema));
            self.columns = columns.iter().map(|c| row(&whole).member(&c.name).clone()).collect();
            self.json = json.to_owned();
        }
    }

    pub fn of(&self, column: usize) -> &Spelling {
        self.columns.get(column).unwrap_or(&Spelling::Unknown)
    }
}

/// The types of those fields of a change event whose values, says its schema, are not what they seem.
pub(in crate::format) fn logical_types(schema: &str) -> BTreeMap<String, DataType> {
    let parsed = JsonValue::parse(schema.as_bytes(), false);
    let event = parsed.map_or(Spelling::Unknown, |schema| Spelling::of(&schema));
    let Spelling::Struct(fields) = event.row() else { return BTreeMap::new() };
    let typed = fields.iter().filter_map(|(name, spelling)| {
        let data_type = match spelling {
            Spelling::Days => DataType::Date,
            Spelling::Time(_) => DataType::Interval,
            Spelling::Timestamp(_) => DataType::Timestamp,
            Spelling::Decimal { .. } | Spelling::ScaledDecimal => DataType::Numeric,
            _ => return None,
        };
        Some((name.clone(), data_type))
    });
    typed.collect()
}

impl Spelling {
    /// That of the rows in a change event.
    fn row(&self) -> &Spelling {
        match self.member("after") {
            Spelling::Unknown => self.member("before"),
            row => row,
        }
    }

    /// The recursion is bounded by the parser's limit on depth.
    fn of(schema: &JsonValue<'_>) -> Spelling {
        let name = string(schema, "name").unwrap_or_default();
        let prefixes = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)) {
            Some("Date") => return Spelling::Days,
            Some("Time") => return Spelling::Time(Unit::Millisecond),
            Some("MicroTime" | "MicroDuration") => return Spelling::Time(Unit::Microsecond),
            Some("NanoTime" | "NanoDuration") => return Spelling::Time(Unit::Nanosecond),
            Some("Timestamp") => return Spelling::Timestamp(Unit::Millisecond),
            Some("MicroTimestamp") => return Spelling::Timestamp(Unit::Microsecond),
            Some("NanoTimestamp") => return Spelling::Timestamp(Unit::Nanosecond),
            Some("VariableScaleDecimal") => return Spelling::ScaledDecimal,
            Some("Decimal") => {
                let scale = get(schema, "parameters").and_then(|all| string(all, "scale"));
                let scale = scale.and_then(|scale| scale.parse().ok());
                return scale.map_or(Spelling::Unknown, |scale| Spelling::Decimal { scale });
            }
            _ => {}
        }
        match (get(schema, "items"), get(schema, "fields"), get(schema, "type")) {
            (Some(items), ..) => Spelling::Array(Box::new(Spelling::of(items))),
            (_, Some(JsonValue::Array(fields)), _) => {
                let named = |field| Some((string(field, "field")?.to_owned(), Spelling::of(field)));
                Spelling::Struct(fields.iter().filter_map(named).collect())
            }
            (.., Some(_)) => Spelling::Plain,
            _ => Spelling::Unknown,
        }
    }

    /// That of a struct's member, which is found as a column's value is.
    fn member(&self, name: &str) -> &Spelling {
        let Spelling::Struct(members) = self else { return &Spelling::Unknown };
        let exact = members.iter().find(|(own, _)| own == name);
        let found =
            exact.or_else(|| members.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)));
        found.map_or(&Spelling::Unknown, |(_, spelling)| spelling)
    }
}

fn get<'a, 'j>(object: &'a JsonValue<'j>, name: &str) -> Option<&'a JsonValue<'j>> {
    let JsonValue::Object(members) = object else { return None };
    members.iter().find(|(own, _)| own == name).map(|(_, value)| value)
}

fn string<'a>(object: &'a JsonValue<'_>, name: &str) -> Option<&'a str> {
    match get(object, name)? {
        JsonValue::Str(text) => Some(text),
        _ => None,
    }
}

impl Converter {
    /// As [`Converter::push`], for a value that is written in this way.
    pub fn push_debezium(
        &mut self,
        json: &str,
        data_type: &DataType,
        spelling: &Spelling,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        use DataType::{Array, Bool, Bytea, Json, Jsonb, Numeric, Struct};
        if UNAVAILABLE.contains(&json) {
            return Err(error!(DataException, "Debezium left out a value that did not change")
                .with_hint("Give the upstream table REPLICA IDENTITY FULL."));
        }
        match (json.as_bytes().first(), spelling, data_type) {
            (Some(b'"'), &Spelling::Decimal { scale }, _) => {
                self.unquoted(json, |this, base64| this.push_decimal(base64, scale, data_type, out))
            }
            (Some(b'{'), Spelling::ScaledDecimal, _) | (Some(b'{'), Spelling::Unknown, Numeric) => {
                self.push_scaled_decimal(json, data_type, out)
            }
            (Some(b'['), _, Array(element)) => {
                let inner = if let Spelling::Array(inner) = spelling { inner } else { spelling };
                self.push_array(json, out, |this, json, out| {
                    this.push_debezium(json, element, inner, out)
                })
            }
            (Some(b'{'), _, Struct(fields)) => {
                self.push_struct(json, fields, out, |this, json, field, out| {
                    this.push_debezium(json, &field.data_type, spelling.member(&field.name), out)
                })
            }
            (Some(b'"'), _, Bytea) => self.unquoted(json, |this, base64| {
                this.decode_base64(base64).map(|bytes| row::push(out, Datum::Bytea(bytes)))
            }),
            (Some(b'"'), _, Json | Jsonb) => {
                self.unquoted(json, |this, text| this.push_text(text, data_type, out))
            }
            (Some(b'"'), Spelling::Unknown, _) if is_number(data_type) => {
                self.push(json, data_type, out).map_err(|error| {
                    error.with_hint(format!(
                        "If it is a decimal in base64, its scale is unknown. {SEND_SCHEMAS}, or \
                         decimal.handling.mode=string."
                    ))
                })
            }
            (_, _, Bool) if matches!(json, "0" | "1") => self.push_text(json, data_type, out),
            _ => match self.temporal(json, data_type, spelling)? {
                Some(datum) => self.push_recast(datum, data_type, out),
                None => self.push(json, data_type, out),
            },
        }
    }

    /// The date or time that a count stands for, unless the column is to hold the count itself.
    fn temporal(
        &self,
        json: &str,
        data_type: &DataType,
        spelling: &Spelling,
    ) -> Result<Option<Datum<'static>>> {
        let Some(count) = json.parse::<i64>().ok().filter(|_| !is_number(data_type)) else {
            return Ok(None);
        };
        let duration = |unit: Unit| match unit.micros(count).try_into() {
            Ok(micros) => Ok(Datum::Interval(Interval { months: 0, days: 0, micros })),
            Err(_) => Err(error!(DatetimeFieldOverflow, "interval out of range: {count}")),
        };
        let datum = match (spelling, data_type) {
            (_, DataType::Json | DataType::Jsonb) => return Ok(None),
            (Spelling::Days, _) => {
                Datum::Date(datetime::check_date(count.saturating_add(UNIX_EPOCH_DAYS.into()))?)
            }
            (&Spelling::Time(unit), _) => duration(unit)?,
            (&Spelling::Timestamp(unit), _) => Datum::Timestamp(timestamp(count, unit)?),
            (Spelling::Unknown, DataType::Interval) => duration(Unit::Microsecond)?,
            (Spelling::Unknown, DataType::Time) if (1..=MILLISECONDS_PER_DAY).contains(&count) => {
                return Err(unknown_unit(count));
            }
            (Spelling::Unknown, DataType::Timestamp | DataType::Timestamptz)
                if self.guesses_unit(data_type) =>
            {
                let is_evident = |unit: &Unit| {
                    PLAUSIBLE_MICROS.contains(&unit.micros(count))
                        || [0, INFINITY, MINUS_INFINITY].contains(&count)
                };
                let units = [Unit::Millisecond, Unit::Microsecond, Unit::Nanosecond];
                let unit = units.into_iter().find(is_evident).ok_or_else(|| unknown_unit(count))?;
                Datum::Timestamp(timestamp(count, unit)?)
            }
            _ => return Ok(None),
        };
        Ok(Some(datum))
    }

    /// Appends a date or time to a column that may be of another type, by way of its text if so.
    fn push_recast(&mut self, datum: Datum<'_>, to: &DataType, out: &mut Vec<u8>) -> Result<()> {
        match (datum, to) {
            (Datum::Date(_), DataType::Date) | (Datum::Timestamp(_), DataType::Timestamp) => {
                row::push(out, datum);
            }
            (Datum::Timestamp(micros), DataType::Timestamptz) => {
                row::push(out, Datum::Timestamptz(micros));
            }
            _ => {
                self.scratch.clear();
                text::write(&mut self.scratch, datum, &Style::default());
                return self.push_text(&String::from_utf8_lossy(&self.scratch), to, out);
            }
        }
        Ok(())
    }

    fn decode_base64(&mut self, base64: &str) -> Result<&[u8]> {
        self.scratch.clear();
        match STANDARD.decode_vec(base64, &mut self.scratch) {
            Ok(()) => Ok(&self.scratch),
            Err(_) => Err(error!(InvalidTextRepresentation, "invalid base64: \"{base64}\"")),
        }
    }

    /// The bytes are an integer in two's complement, the most significant first.
    fn push_decimal(
        &mut self,
        base64: &str,
        scale: i64,
        data_type: &DataType,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if self.decode_base64(base64)?.is_empty() {
            return Err(error!(NumericValueOutOfRange, "invalid decimal of 0 bytes"));
        }
        let datum = decimal(&self.scratch, scale, self)?;
        if *data_type == DataType::Numeric {
            row::push(out, datum);
            return Ok(());
        }
        let number = text::to_string(datum, &Style::default());
        self.push(&number, data_type, out)
    }

    fn push_scaled_decimal(&mut self, json: &str, to: &DataType, out: &mut Vec<u8>) -> Result<()> {
        let object = JsonValue::parse(json.as_bytes(), false).unwrap_or(JsonValue::Null);
        match (get(&object, "scale"), get(&object, "value")) {
            (Some(&JsonValue::Int(scale)), Some(JsonValue::Str(base64))) => {
                self.push_decimal(base64, scale, to, out)
            }
            _ => self.push(json, to, out),
        }
    }
}

fn is_number(data_type: &DataType) -> bool {
    use DataType::{Float4, Float8, Int2, Int4, Int8, Numeric};
    matches!(data_type, Int2 | Int4 | Int8 | Float4 | Float8 | Numeric)
}

/// The timestamp that a count since 1970 stands for.
pub(in crate::format) fn timestamp(count: i64, unit: Unit) -> Result<i64> {
    Ok(match count {
        INFINITY => i64::MAX,
        MINUS_INFINITY => i64::MIN,
        _ => datetime::check_timestamp(unit.micros(count) + i128::from(UNIX_EPOCH_MICROS))?,
    })
}

fn unknown_unit(count: i64) -> Error {
    error!(InvalidDatetimeFormat, "the unit of {count} is unknown, as the message has no schema")
        .with_hint(format!("{SEND_SCHEMAS}, or declare the column as bigint."))
}
