//! Formats: from a message's bytes to a row, and from a row to the bytes of a key or a value.

mod json;
mod output;
mod template;

use freshet_types::{Error, Field, FormatSpec, Modifier, Result};

pub(crate) use self::output::{Encoder, OutputFormat, passes_deletes, primary_key};
pub(crate) use self::template::find_column;
use crate::options::OptionList;
use crate::{Chunk, Offset};

/// A source's format, with its options checked.
pub(crate) trait InputFormat: Send + Sync {
    /// A decoder that gives NULL for each field that is not `used`.
    fn decoder(&self, used: &[bool]) -> Box<dyn Decoder>;
}

/// Makes rows of messages. Which messages give a row does not depend on which fields are used, so
/// all readers of a source agree on its rows.
pub(crate) trait Decoder: Send {
    /// Adds the message's row or its problems to `chunk`, and gives about how many bytes that took.
    fn decode(&mut self, offset: Offset, payload: Option<&[u8]>, chunk: &mut Chunk) -> usize;
}

/// The input format that `spec` names. Takes its options from both lists.
pub(crate) fn input(
    spec: &FormatSpec,
    fields: &[Field],
    modifiers: &[Option<Modifier>],
    with: &mut OptionList<'_>,
    encode: &mut OptionList<'_>,
) -> Result<Box<dyn InputFormat>> {
    let refused = match (&*spec.format, &*spec.encode, &spec.key_encode) {
        ("PLAIN", "JSON", None) => {
            return Ok(Box::new(json::JsonInput::new(fields, modifiers, with, encode)?));
        }
        ("PLAIN", "JSON", Some(key)) => format!("KEY ENCODE {key}"),
        ("PLAIN", encoding, _) => format!("ENCODE {encoding}"),
        (format, ..) => format!("FORMAT {format}"),
    };
    Err(Error::unsupported(format_args!("{refused} in a source"))
        .with_hint("Use FORMAT PLAIN ENCODE JSON."))
}
