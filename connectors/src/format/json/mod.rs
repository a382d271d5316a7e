//! JSON, one object to a row, in both directions.

mod convert;
mod debezium;
mod decode;
mod encode;
mod members;
mod messages;
mod nested;
mod skip;

pub(super) use self::convert::{Converter, Rules};
pub(super) use self::debezium::{Schema, Unit, logical_types, timestamp};
pub(super) use self::decode::JsonDecoder;
pub(super) use self::encode::{JsonObject, JsonStyle};
pub(super) use self::members::{Members, is_json_string};
pub(super) use self::messages::{Envelope, JsonMessages};

const TIMESTAMPTZ_MODE: &str = "timestamptz.handling.mode";
