//! Rows of a catalog relation, whose values are given by column name.
//!
//! PostgreSQL's catalogs are wide, and most of their columns describe features that do not exist
//! here. A column that is left out is NULL, or if it cannot be, false, zero or empty.

use std::borrow::Cow;

use freshet_types::{Arena, Batch, DataType, Datum, row};

use super::declared::TABLE_OID;
use super::types::Routine;
use crate::{Column, Object, ObjectId};

/// Adds a row to [`Rows`], as in `add!(rows; oid: 2, amname: "heap")`.
#[macro_export]
macro_rules! add {
    ($rows:expr; $($column:ident: $value:expr),* $(,)?) => {
        $rows.add($crate::values![$($column: $value),*])
    };
}

/// Some of a row's values, by column name.
#[macro_export]
macro_rules! values {
    ($($column:ident: $value:expr),* $(,)?) => {
        [$((stringify!($column), $crate::postgres::Value::from($value))),*]
    };
}

/// A value that takes its exact type from its column.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// NULL, or one of the types that need no conversion.
    Datum(Datum<'a>),
    /// A boolean, or in a text column `YES` or `NO`.
    Bool(bool),
    /// A number of any type.
    Int(i64),
    /// A string of any type, or the text of a jsonb document.
    Text(Cow<'a, str>),
    /// A `"char"`.
    Letter(char),
    /// A `regproc`.
    Routine(Routine),
    /// An array, an `int2vector` or an `oidvector`.
    List(Vec<Value<'a>>),
}

/// Values by column name.
pub type Values<'a> = Vec<(&'static str, Value<'a>)>;

/// The rows of one relation, as they are gathered.
pub struct Rows<'r> {
    relation: &'r Object,
    /// All but the row id, which is added when they are read.
    columns: &'r [Column],
    /// The packed value of each column where none is given.
    defaults: Vec<Vec<u8>>,
    batch: Batch,
}

impl<'r> Rows<'r> {
    /// No rows yet of `relation`.
    pub fn new(relation: &'r Object) -> Rows<'r> {
        let columns = &relation.relation.columns[..relation.relation.columns.len() - 1];
        let defaults = columns.iter().map(|column| {
            let mut packed = Vec::new();
            default(relation, column).pack(&column.data_type, &mut packed);
            packed
        });
        Rows { relation, columns, defaults: defaults.collect(), batch: Batch::new() }
    }

    /// The name of the relation.
    pub fn name(&self) -> &'r str {
        &self.relation.name
    }

    /// Adds a row. Each name must be that of a column, and they are found soonest in order.
    pub fn add<'v>(&mut self, values: impl IntoIterator<Item = (&'static str, Value<'v>)>) {
        let mut given: Vec<Option<Value<'v>>> = vec![None; self.columns.len()];
        let mut at = 0;
        for (name, value) in values {
            let mut positions = (at..self.columns.len()).chain(0..at);
            let found = positions.find(|&position| self.columns[position].name == name);
            at = found.unwrap_or_else(|| panic!("{} has no column {name}", self.relation.name));
            given[at] = Some(value);
        }
        let all = given.iter().zip(self.columns).zip(&self.defaults);
        self.batch.push_with(1, |out| {
            for ((value, column), default) in all {
                match value {
                    Some(value) => value.pack(&column.data_type, out),
                    None => out.extend_from_slice(default),
                }
            }
        });
    }

    /// The rows.
    pub fn finish(self) -> Batch {
        self.batch
    }
}

fn default(relation: &Object, column: &Column) -> Value<'static> {
    use DataType::*;
    match column.data_type {
        _ if column.name == TABLE_OID => relation.id.into(),
        _ if !column.not_null => Value::Datum(Datum::Null),
        Bool => Value::Bool(false),
        Int2 | Int4 | Int8 | Float4 | Float8 | Oid | Xid => Value::Int(0),
        Reg(_) => Value::from((0, "-")),
        Array(_) => Value::List(Vec::new()),
        _ => Value::from(""),
    }
}

impl Value<'_> {
    fn pack(&self, data_type: &DataType, out: &mut Vec<u8>) {
        match (self, data_type) {
            (Value::Datum(datum), _) => row::push(out, *datum),
            (Value::Bool(value), DataType::Bool) => row::push(out, Datum::Bool(*value)),
            (Value::Bool(true), _) => row::push(out, Datum::text("YES")),
            (Value::Bool(false), _) => row::push(out, Datum::text("NO")),
            (Value::Int(value), DataType::Float4) => row::push(out, Datum::Float4(*value as f32)),
            (Value::Int(value), DataType::Float8) => row::push(out, Datum::Float8(*value as f64)),
            (Value::Int(value), _) => row::push(out, Datum::Int(*value)),
            (Value::Text(text), DataType::Jsonb) => row::push(out, Datum::Jsonb(text.as_bytes())),
            (Value::Text(text), _) => row::push(out, Datum::text(text)),
            (Value::Routine((oid, name)), _) => {
                row::push(out, Datum::reg(*oid, name, &Arena::new()))
            }
            (Value::Letter(c), _) => row::push(out, Datum::text(c.encode_utf8(&mut [0; 4]))),
            (Value::List(values), DataType::Array(element)) => {
                let mut elements = Vec::new();
                values.iter().for_each(|value| value.pack(element, &mut elements));
                row::push(out, Datum::Array(&elements));
            }
            (Value::List(values), _) => {
                let numbers = values.iter().filter_map(|value| match value {
                    Value::Int(number) => Some(number.to_string()),
                    _ => None,
                });
                row::push(out, Datum::text(&numbers.collect::<Vec<_>>().join(" ")));
            }
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $convert:expr),* $(,)?) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Value<'a> {
                let convert: fn($from) -> Value<'a> = $convert;
                convert(value)
            }
        }
    )*};
}

conversions! {
    Datum<'a> => Value::Datum,
    bool => Value::Bool,
    char => Value::Letter,
    i16 => |number| Value::Int(number.into()),
    i32 => |number| Value::Int(number.into()),
    u32 => |number| Value::Int(number.into()),
    usize => |number| Value::Int(number as i64),
    ObjectId => |id| Value::Int(id.0.into()),
    &'a str => |text| Value::Text(text.into()),
    &'a String => |text| Value::Text(text.into()),
    String => |text| Value::Text(text.into()),
    Routine => Value::Routine,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Value<'a> {
        value.map_or(Value::Datum(Datum::Null), Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> From<Vec<T>> for Value<'a> {
    fn from(values: Vec<T>) -> Value<'a> {
        Value::List(values.into_iter().map(Into::into).collect())
    }
}
