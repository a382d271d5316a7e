//! Formats: from a message's bytes to a row, and from a row to the bytes of a key or a value.

mod avro;
mod changes;
mod csv;
mod infer;
mod input;
mod json;
mod message;
mod outgoing;
mod output;
mod protobuf;
mod review;
mod rows;
mod schema;
mod template;

pub(crate) use self::infer::Survey;
pub(crate) use self::input::{Decoder, InputFormat, describe, input};
pub(crate) use self::message::{Header, Message, Metadata, Sample};
pub(crate) use self::outgoing::{MessageEncoder, MessageFormat};
pub(crate) use self::output::{Encoder, OutputFormat, passes_deletes, primary_key};
pub(crate) use self::rows::excerpt;
pub(crate) use self::schema::Registry;
pub(crate) use self::template::find_column;
