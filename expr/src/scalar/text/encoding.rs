//! Conversions between text and bytes or numbers: digests, encodings, radixes and code points.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use freshet_types::DataType::{Bool, Bytea, Int4, Int8, Text};
use freshet_types::{Datum, Error, Result, error, text};
use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use unicode_normalization::UnicodeNormalization;

use super::string::push_char;
use crate::function::Table;
use crate::kernel::{Context, Value, check_size};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
/// MIME ends a line after 76 characters, which stand for so many bytes.
const BASE64_LINE_BYTES: usize = 57;

pub(super) fn register(table: &mut Table) {
    for t in [Text, Bytea] {
        table.add("md5", [t], Text, |a, context| {
            context.text(|out| {
                text::write_hex(out, &Md5::digest(a[0].bytes()));
                Ok(())
            })
        });
    }
    table.add("sha224", [Bytea], Bytea, digest::<Sha224>).infallible();
    table.add("sha256", [Bytea], Bytea, digest::<Sha256>).infallible();
    table.add("sha384", [Bytea], Bytea, digest::<Sha384>).infallible();
    table.add("sha512", [Bytea], Bytea, digest::<Sha512>).infallible();
    table.add("encode", [Bytea, Text], Text, encode);
    table.add("decode", [Text, Text], Bytea, |a, context| decode(a, context).map(Datum::Bytea));
    table.add("convert_from", [Bytea, Text], Text, convert_from);
    table.add("convert_to", [Text, Text], Bytea, |a, context| {
        convert_to(a, context).map(Datum::Bytea)
    });
    // A negative number is written in two's complement, at the width of its type.
    for (t, mask) in [(&Int4, u32::MAX.into()), (&Int8, u64::MAX)] {
        let mut radix = |name, write: fn(&mut Vec<u8>, u64) -> std::io::Result<()>| {
            table.add(name, [t], Text, move |a, context| {
                context.text(|out| {
                    write(out, a[0].int() as u64 & mask).expect("a vector accepts every write");
                    Ok(())
                })
            });
        };
        radix("to_bin", |out, value| write!(out, "{value:b}"));
        radix("to_oct", |out, value| write!(out, "{value:o}"));
        radix("to_hex", |out, value| write!(out, "{value:x}"));
    }
    table
        .add("ascii", [Text], Int4, |a, _| {
            Ok(Datum::Int(a[0].str().chars().next().map_or(0, |first| u32::from(first).into())))
        })
        .infallible();
    table.add("chr", [Int4], Text, chr);
    table.add("normalize", [Text], Text, normalize);
    table.add("normalize", [Text, Text], Text, normalize);
    table.add("is_normalized", [Text], Bool, is_normalized);
    table.add("is_normalized", [Text, Text], Bool, is_normalized);
}

fn digest<'a, D: Digest>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    Ok(Datum::Bytea(context.arena.alloc_slice_copy(&D::digest(a[0].bytes()))))
}

/// A way to write bytes as text.
#[derive(Clone, Copy)]
enum Format {
    Base64,
    Escape,
    Hex,
}

impl Format {
    fn named(name: &str) -> Result<Format> {
        let formats =
            [("base64", Format::Base64), ("escape", Format::Escape), ("hex", Format::Hex)];
        let found = formats.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found
            .map(|(_, format)| format)
            .ok_or_else(|| error!(InvalidParameterValue, "unrecognized encoding: \"{name}\""))
    }
}

fn encode<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (bytes, format) = (a[0].bytes(), Format::named(a[1].str())?);
    context.text(|out| {
        match format {
            Format::Base64 => bytes.chunks(BASE64_LINE_BYTES).for_each(|chunk| {
                let mut line = [0; BASE64_LINE_BYTES / 3 * 4];
                let length = BASE64.encode_slice(chunk, &mut line).expect("a line holds a chunk");
                out.extend_from_slice(&line[..length]);
                out.extend((chunk.len() == BASE64_LINE_BYTES).then_some(b'\n'));
            }),
            Format::Escape => bytes.iter().for_each(|&byte| match byte {
                0 | 0x80.. => {
                    out.push(b'\\');
                    out.extend([6, 3, 0].map(|shift| b'0' + (byte >> shift & 7)));
                }
                b'\\' => out.extend_from_slice(b"\\\\"),
                _ => out.push(byte),
            }),
            Format::Hex => text::write_hex(out, bytes),
        }
        Ok(())
    })
}

fn decode<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<&'a [u8]> {
    let (input, arena) = (a[0].str(), context.arena);
    match Format::named(a[1].str())? {
        Format::Base64 => {
            let symbols = context.build(|out| {
                out.extend(input.bytes().filter(|byte| !b" \t\r\n".contains(byte)));
                Ok(())
            })?;
            context.build(|out| BASE64.decode_vec(symbols, out).map_err(|_| not_base64(symbols)))
        }
        // In the input syntax of bytea this prefix would announce hexadecimal digits.
        Format::Escape if input.starts_with("\\x") => {
            Err(error!(InvalidTextRepresentation, "invalid input syntax for type bytea"))
        }
        Format::Escape => text::parse_bytea(input, arena),
        Format::Hex => text::parse_hex(input, arena),
    }
}

/// Names the first fault, in PostgreSQL's words.
fn not_base64(symbols: &[u8]) -> Error {
    let mut is_padded = false;
    for (position, symbol) in String::from_utf8_lossy(symbols).chars().enumerate() {
        match symbol {
            '=' if is_padded || position % 4 >= 2 => is_padded = true,
            '=' => {
                return error!(
                    InvalidParameterValue,
                    "unexpected \"=\" while decoding base64 sequence"
                );
            }
            'A'..='Z' | 'a'..='z' | '0'..='9' | '+' | '/' => {}
            _ => {
                return error!(
                    InvalidParameterValue,
                    "invalid symbol \"{symbol}\" found while decoding base64 sequence"
                );
            }
        }
    }
    error!(InvalidParameterValue, "invalid base64 end sequence")
        .with_hint("Input data is missing padding, is truncated, or is otherwise corrupted.")
}

/// The other names that PostgreSQL has for encodings, so that a misspelling is told apart.
const OTHER_CHARSETS: &str = "abc alt big5 euccn eucjis2004 eucjp euckr euctw gb18030 gbk \
    iso885910 iso885913 iso885914 iso885915 iso885916 iso88592 iso88593 iso88594 iso88595 iso88596 \
    iso88597 iso88598 iso88599 johab koi8 koi8r koi8u latin10 latin2 latin3 latin4 latin5 latin6 \
    latin7 latin8 latin9 mskanji muleinternal shiftjis shiftjis2004 sjis tcvn tcvn5712 uhc vscii \
    win win1250 win1251 win1252 win1253 win1254 win1255 win1256 win1257 win1258 win866 win874 \
    win932 win936 win949 win950 windows1250 windows1251 windows1252 windows1253 windows1254 \
    windows1255 windows1256 windows1257 windows1258 windows866 windows874 windows932 windows936 \
    windows949 windows950";

enum Charset {
    Utf8,
    Latin1,
}

impl Charset {
    /// Case and punctuation do not count. SQL_ASCII means that nothing is converted.
    fn named(name: &str, role: &str) -> Result<Charset> {
        let letters =
            name.bytes().filter(u8::is_ascii_alphanumeric).map(|b| b.to_ascii_lowercase());
        let is = |known: &str| letters.clone().eq(known.bytes());
        if is("utf8") || is("unicode") || is("sqlascii") {
            Ok(Charset::Utf8)
        } else if is("latin1") || is("iso88591") {
            Ok(Charset::Latin1)
        } else if !OTHER_CHARSETS.split(' ').any(is) {
            Err(error!(InvalidParameterValue, "invalid {role} encoding name \"{name}\""))
        } else {
            Err(Error::unsupported(format_args!("encoding \"{name}\""))
                .with_hint("Use UTF8, LATIN1 or SQL_ASCII."))
        }
    }
}

fn convert_from<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let bytes = a[0].bytes();
    match Charset::named(a[1].str(), "source")? {
        Charset::Utf8 => text::from_utf8(bytes).map(Datum::text),
        Charset::Latin1 if bytes.contains(&0) => Err(error!(
            CharacterNotInRepertoire,
            "invalid byte sequence for encoding \"LATIN1\": 0x00"
        )),
        Charset::Latin1 => context.text(|out| {
            bytes.iter().for_each(|&byte| push_char(out, byte.into()));
            Ok(())
        }),
    }
}

fn convert_to<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<&'a [u8]> {
    let untranslatable = |c: char| {
        let bytes: Vec<_> = c.to_string().bytes().map(|byte| format!("{byte:#04x}")).collect();
        error!(
            UntranslatableCharacter,
            "character with byte sequence {} in encoding \"UTF8\" has no equivalent in encoding \
             \"LATIN1\"",
            bytes.join(" ")
        )
    };
    match Charset::named(a[1].str(), "destination")? {
        Charset::Utf8 => Ok(a[0].bytes()),
        Charset::Latin1 => context.build(|out| {
            for c in a[0].str().chars() {
                out.push(u8::try_from(c).map_err(|_| untranslatable(c))?);
            }
            Ok(())
        }),
    }
}

fn chr<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let c = match a[0].int() {
        ..0 => Err(error!(InvalidParameterValue, "character number must be positive")),
        0 => Err(error!(ProgramLimitExceeded, "null character not permitted")),
        code => char::from_u32(code as u32).ok_or_else(|| {
            let fault = if code > u32::from(char::MAX).into() { "too large" } else { "not valid" };
            error!(ProgramLimitExceeded, "requested character {fault} for encoding: {code}")
        }),
    }?;
    Ok(Datum::text(context.arena.alloc_str(c.encode_utf8(&mut [0; 4]))))
}

fn normalize<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (text, form) = (a[0].str(), a.get(1).map_or("NFC", |form| form.str()));
    let is = |name: &str| form.eq_ignore_ascii_case(name);
    context.text(|out| {
        let push = |c| {
            push_char(out, c);
            check_size(out.len())
        };
        match () {
            _ if is("NFC") => text.nfc().try_for_each(push),
            _ if is("NFD") => text.nfd().try_for_each(push),
            _ if is("NFKC") => text.nfkc().try_for_each(push),
            _ if is("NFKD") => text.nfkd().try_for_each(push),
            _ => Err(error!(InvalidParameterValue, "invalid normalization form: {form}")),
        }
    })
}

fn is_normalized<'a>(a: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
    Ok(Datum::Bool(normalize(a, context)? == a[0]))
}
