//! JSON, one object to a row, in both directions.

mod convert;
mod decode;
mod encode;
mod nested;

pub(super) use self::convert::{Converter, Rules};
pub(super) use self::decode::JsonDecoder;
pub(super) use self::encode::{JsonObject, JsonStyle};

const TIMESTAMPTZ_MODE: &str = "timestamptz.handling.mode";
