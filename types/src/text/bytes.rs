//! The text forms of `bytea` and `uuid`.

use bumpalo::collections::Vec as ArenaVec;

use crate::{Arena, Result, error};

/// Reads a bytea in the hex form or the escape form.
pub fn parse_bytea<'a>(input: &'a str, arena: &'a Arena) -> Result<&'a [u8]> {
    if let Some(hex) = input.strip_prefix("\\x") {
        return parse_hex(hex, arena);
    }
    let mut bytes = ArenaVec::with_capacity_in(input.len(), arena);
    let mut rest = input.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes.into_bump_slice()),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), 4)
            }
            [b'\\', ..] => {
                return Err(error!(
                    InvalidTextRepresentation,
                    "invalid input syntax for type bytea"
                ));
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// Reads pairs of hexadecimal digits, with any spaces between the pairs.
pub fn parse_hex<'a>(input: &str, arena: &'a Arena) -> Result<&'a [u8]> {
    let value = |digit: char| {
        let invalid = || error!(InvalidParameterValue, "invalid hexadecimal digit: \"{digit}\"");
        digit.to_digit(16).map(|value| value as u8).ok_or_else(invalid)
    };
    let mut bytes = ArenaVec::with_capacity_in(input.len() / 2, arena);
    let mut digits = input.chars();
    while let Some(high) = digits.find(|c| !matches!(c, ' ' | '\t' | '\n' | '\r')) {
        let high = value(high)?;
        let low = digits.next().ok_or_else(|| {
            error!(InvalidParameterValue, "invalid hexadecimal data: odd number of digits")
        })?;
        bytes.push(high << 4 | value(low)?);
    }
    Ok(bytes.into_bump_slice())
}

/// Appends two lower-case hexadecimal digits for each byte.
pub fn write_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

/// Reads 32 digits, in braces or not, with a hyphen allowed between any groups of four.
pub(super) fn parse_uuid(input: &str) -> Option<[u8; 16]> {
    let mut rest = match input.as_bytes() {
        [b'{', inner @ .., b'}'] => inner,
        bare => bare,
    };
    let mut uuid = [0; 16];
    for (index, byte) in uuid.iter_mut().enumerate() {
        if index > 0 && index % 2 == 0 {
            rest = rest.strip_prefix(b"-").unwrap_or(rest);
        }
        let (&[high, low], after) = rest.split_first_chunk()?;
        *byte = (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8;
        rest = after;
    }
    rest.is_empty().then_some(uuid)
}

pub(super) fn write_uuid(out: &mut Vec<u8>, uuid: &[u8; 16]) {
    write_hex(out, &uuid[..4]);
    for group in [4..6, 6..8, 8..10, 10..16] {
        out.push(b'-');
        write_hex(out, &uuid[group]);
    }
}
