//! Options, decoding and bytes: everything that needs no server.

mod decoding;
mod encoding;
mod options;

use freshet_types::{ConnectorSpec, Field, FormatSpec, Options};

use crate::SourceShape;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn options(pairs: Pairs<'_>) -> Options {
    Options(pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect())
}

fn shape(fields: &[Field]) -> SourceShape {
    SourceShape {
        fields: fields.iter().cloned().map(Into::into).collect(),
        ..SourceShape::default()
    }
}

/// `words` is the format, the encoding and perhaps the key's encoding, such as `PLAIN JSON`.
fn spec(with: Pairs<'_>, words: &str, encode: Pairs<'_>) -> ConnectorSpec {
    let mut words = words.split_whitespace().map(str::to_owned);
    let format = words.next().map(|format| FormatSpec {
        format,
        encode: words.next().unwrap(),
        options: options(encode),
        key_encode: words.next(),
    });
    ConnectorSpec { options: options(with), format, ..ConnectorSpec::default() }
}
