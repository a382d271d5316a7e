//! Writers of canonical text.

use crate::text::number::{Decimal, Width, write_integer};
use crate::text::{self, Style};
use crate::{Datum, Numeric, datetime};

/// Appends UTF-8 text as a JSON string.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.reserve(text.len() + 2);
    out.push(b'"');
    // With no early exit, the compiler tests many bytes at a time.
    if text.iter().fold(false, |found, &byte| found | needs_escape(byte)) {
        write_escaped(out, text);
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

#[inline]
fn needs_escape(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

fn write_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    while let Some(at) = text.iter().position(|&byte| needs_escape(byte)) {
        out.extend_from_slice(&text[..at]);
        out.push(b'\\');
        match text[at] {
            0x08 => out.push(b'b'),
            0x0c => out.push(b'f'),
            b'\n' => out.push(b'n'),
            b'\r' => out.push(b'r'),
            b'\t' => out.push(b't'),
            byte @ (b'"' | b'\\') => out.push(byte),
            byte => {
                let low = b"0123456789abcdef"[usize::from(byte & 15)];
                out.extend_from_slice(&[b'u', b'0', b'0', b'0' + (byte >> 4), low]);
            }
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// Appends a datum as `to_jsonb` converts it, except that NULL gives `null`. An array, a struct or
/// a `json` is for the caller to convert, since that takes its type or may fail.
#[inline]
pub fn write_datum(out: &mut Vec<u8>, datum: Datum<'_>, style: &Style) {
    match datum {
        Datum::Null => out.extend_from_slice(b"null"),
        Datum::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Datum::Int(value) => write_integer(out, value),
        Datum::Text(text) | Datum::Char(text) => write_string(out, text),
        Datum::Reg(named) => write_string(out, named.name()),
        Datum::Jsonb(document) => out.extend_from_slice(document),
        Datum::Float4(value) if value.is_finite() => write_float(out, value),
        Datum::Float8(value) if value.is_finite() => write_float(out, value),
        Datum::Numeric(packed) => match Numeric::unpack(packed) {
            value if value.is_finite() => value.write(out),
            value => quoted(out, |out| value.write(out)),
        },
        Datum::Timestamp(micros) => {
            quoted(out, |out| datetime::write_json_timestamp(out, micros, None));
        }
        Datum::Timestamptz(micros) => {
            quoted(out, |out| datetime::write_json_timestamp(out, micros, Some(&style.time_zone)));
        }
        Datum::Bytea(_) => quoted(out, |out| {
            // The backslash of `\x` is the only character here that needs an escape.
            out.push(b'\\');
            text::write(out, datum, style);
        }),
        _ => quoted(out, |out| text::write(out, datum, style)),
    }
}

#[inline]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn write_float<F: Width>(out: &mut Vec<u8>, value: F) {
    if value < F::zero() {
        out.push(b'-');
    }
    Decimal::shortest(value.abs()).write_plain(out);
}
