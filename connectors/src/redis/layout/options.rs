//! From a statement's options to a [`Layout`].

use std::ops::RangeInclusive;

use freshet_types::{DataType, Error, Field, FormatSpec, Result, error};

use super::{Column, Layout, Shape};
use crate::format::{Encoder, OutputFormat, find_column, passes_deletes, primary_key};
use crate::options::{OptionList, invalid};
use crate::{Queueing, SinkInput};

const SCORES: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;
const LONGITUDES: RangeInclusive<f64> = -180.0..=180.0;
/// Redis cannot index the poles.
const LATITUDES: RangeInclusive<f64> = -85.051_128_78..=85.051_128_78;

#[derive(Clone, Copy, PartialEq)]
enum ValueType {
    String,
    Hash,
    SortedSet,
    Geospatial,
    Stream,
    PubSub,
}

const VALUE_TYPES: [(&str, ValueType); 6] = [
    ("string", ValueType::String),
    ("hash", ValueType::Hash),
    ("sorted_set", ValueType::SortedSet),
    ("geospatial", ValueType::Geospatial),
    ("stream", ValueType::Stream),
    ("pubsub", ValueType::PubSub),
];

impl Layout {
    /// The layout that `spec` names. Takes its options from both lists.
    pub fn new(
        spec: &FormatSpec,
        input: SinkInput<'_>,
        with: &mut OptionList<'_>,
        encode: &mut OptionList<'_>,
    ) -> Result<Layout> {
        let value_type = encode.take_choice(&["redis_value_type"], &VALUE_TYPES)?;
        let value_type = value_type.unwrap_or(ValueType::String);
        let ttl = match (take_count(with, "ttl")?, take_count(encode, "ttl")?) {
            (Some(_), Some(_)) => {
                return Err(error!(SyntaxError, "ttl is given in both WITH and ENCODE"));
            }
            (Some(_), _) | (_, Some(_)) if value_type == ValueType::PubSub => {
                return Err(Error::unsupported("ttl for a channel")
                    .with_hint("Redis does not store published messages; leave ttl out."));
            }
            (first, second) => first.or(second),
        };
        if value_type == ValueType::String {
            let OutputFormat { key, value, deletes } =
                OutputFormat::new(spec, input, with, encode)?;
            return Ok(Layout::of(key, Shape::String(value), ttl, deletes));
        }
        if spec.encode != "TEMPLATE" || spec.key_encode.is_some() {
            return Err(error!(InvalidObjectDefinition, "this redis_value_type needs templates")
                .in_option("redis_value_type")
                .with_hint("Use ENCODE TEMPLATE, without KEY ENCODE."));
        }
        let deletes = passes_deletes(&spec.format, input, with, encode)?;
        let (key, shape) = match value_type {
            ValueType::Stream | ValueType::PubSub => ordered(value_type, input, with, encode)?,
            _ => keyed(value_type, input, with, encode)?,
        };
        let layout = Layout::of(key, shape, ttl, deletes);
        if layout.queueing() == Queueing::Ordered && deletes && !input.append_only {
            return Err(error!(InvalidObjectDefinition, "a stream or channel cannot take deletes")
                .with_detail("Rows of this sink's input can be updated or deleted.")
                .with_hint("Set force_append_only = 'true' to send new and updated rows only."));
        }
        Ok(layout)
    }

    fn of(key: Encoder, shape: Shape, ttl: Option<String>, deletes: bool) -> Layout {
        let (mut keys, mut values) = (vec![&key], Vec::new());
        match &shape {
            Shape::String(value) => values.push(&**value),
            Shape::Hash(fields) => values.extend(fields.iter().map(|field| &field.text)),
            Shape::Member { member, numbers, .. } => {
                keys.push(&member.text);
                values.extend(numbers.iter().map(|(column, _)| &column.text));
            }
            Shape::Entry { field, value, .. } => values.extend([&key, field, value]),
            Shape::Message { value, .. } => values.extend([&key, value]),
        }
        let [key_columns, value_columns] = [keys, values].map(|encoders| {
            let mut columns: Vec<_> = encoders.iter().flat_map(|e| e.columns()).copied().collect();
            columns.sort_unstable();
            columns.dedup();
            columns
        });
        Layout { key, shape, ttl, key_columns, value_columns, deletes }
    }
}

/// A hash, or a member of a set.
fn keyed(
    value_type: ValueType,
    input: SinkInput<'_>,
    with: &mut OptionList<'_>,
    encode: &mut OptionList<'_>,
) -> Result<(Encoder, Shape)> {
    let (fields, primary_key) = (input.fields, primary_key(input, with)?);
    let key_format = encode.require(&["key_format"])?;
    if value_type == ValueType::Hash {
        let key = Encoder::template("key_format", key_format, fields)?;
        key.check_within("key_format", &primary_key, fields)?;
        let columns = (0..fields.len()).map(|position| Column::new(position, fields));
        return Ok((key, Shape::Hash(columns.collect())));
    }
    let key = Encoder::template_or_constant("key_format", key_format, fields)?;
    key.check_within("key_format", &primary_key, fields)?;
    let member = Column::named("member", encode.require(&["member"])?, fields)?;
    member.text.check_within("member", &primary_key, fields)?;
    let mut number = |option, range| Ok((Column::numeric(option, encode, fields)?, range));
    let (add, numbers): (_, Result<_>) = match value_type {
        ValueType::SortedSet => ("ZADD", [number("score", SCORES)].into_iter().collect()),
        _ => {
            let place = [number("longitude", LONGITUDES), number("latitude", LATITUDES)];
            ("GEOADD", place.into_iter().collect())
        }
    };
    Ok((key, Shape::Member { add, member, numbers: numbers? }))
}

/// An entry of a stream, or a message. The key is the name of the stream or channel.
fn ordered(
    value_type: ValueType,
    input: SinkInput<'_>,
    with: &mut OptionList<'_>,
    encode: &mut OptionList<'_>,
) -> Result<(Encoder, Shape)> {
    let fields = input.fields;
    // Nothing is netted, so a key is accepted but has no use.
    for name in with.take(&["primary_key"])?.into_iter().flat_map(|names| names.split(',')) {
        find_column("primary_key", name.trim(), fields)?;
    }
    let (fixed, varying) = match value_type {
        ValueType::Stream => ("stream", "stream_column"),
        _ => ("channel", "channel_column"),
    };
    let (key, column) = match (encode.take(&[fixed])?, encode.take(&[varying])?) {
        (Some(name), None) => (Encoder::constant(name), None),
        (None, Some(name)) => {
            let column = Column::named(varying, name, fields)?;
            (Encoder::column(column.position), Some(column))
        }
        _ => {
            return Err(error!(
                SyntaxError,
                "exactly one of the ENCODE options \"{fixed}\" and \"{varying}\" is required"
            ));
        }
    };
    let value = Encoder::template("value_format", encode.require(&["value_format"])?, fields)?;
    if value_type == ValueType::PubSub {
        return Ok((key, Shape::Message { channel: column, value }));
    }
    let field = encode.require(&["key_format"])?;
    let field = Encoder::template_or_constant("key_format", field, fields)?;
    let max_length = take_count(encode, "maxlen")?;
    Ok((key, Shape::Entry { stream: column, field, value, max_length }))
}

impl Column {
    fn new(position: usize, fields: &[Field]) -> Column {
        Column { name: fields[position].name.clone(), position, text: Encoder::column(position) }
    }

    fn named(option: &str, name: &str, fields: &[Field]) -> Result<Column> {
        Ok(Column::new(find_column(option, name, fields)?, fields))
    }

    fn numeric(
        option: &'static str,
        encode: &mut OptionList<'_>,
        fields: &[Field],
    ) -> Result<Column> {
        use DataType::{Float4, Float8, Int2, Int4, Int8, Numeric, Text, Varchar};
        let column = Column::named(option, encode.require(&[option])?, fields)?;
        let Field { name, data_type } = &fields[column.position];
        if matches!(data_type, Int2 | Int4 | Int8 | Float4 | Float8 | Numeric | Text | Varchar) {
            return Ok(column);
        }
        Err(error!(DatatypeMismatch, "column \"{name}\" of type {data_type} cannot be a {option}")
            .in_option(option)
            .with_hint("Give a number; extract(epoch FROM ...) makes one of a time."))
    }
}

/// Takes an option that is a whole number above zero, and gives it as Redis takes it.
fn take_count(options: &mut OptionList<'_>, name: &'static str) -> Result<Option<String>> {
    let Some(value) = options.take(&[name])? else { return Ok(None) };
    let unit = if name == "ttl" { "seconds" } else { "entries" };
    match value.parse::<i32>() {
        Ok(count @ 1..) => Ok(Some(count.to_string())),
        _ => Err(invalid(name, value)
            .with_hint(format!("Give a whole number of {unit}, from 1 to {}.", i32::MAX))),
    }
}
