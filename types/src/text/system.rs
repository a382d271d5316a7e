//! The text forms of the types that the catalogs are made of.
//!
//! A vector, a `"char"` and an `aclitem` are held as the text that PostgreSQL prints for them, so
//! reading one gives that one spelling.

use super::{invalid_syntax, is_space, trim};
use crate::{Arena, DataType, Datum, Result, error};

/// The longest `name`.
const MAX_NAME_BYTES: usize = 63;

/// Reads an `oid` or an `xid` as C's `strtoul` does, so a negative number wraps around.
pub(super) fn parse_unsigned(input: &str, target: &DataType) -> Result<u32> {
    let number = trim(input);
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(invalid_syntax(target, input));
    }
    match u32::from_str_radix(digits, radix) {
        Ok(value) if !number.starts_with('-') => Ok(value),
        Ok(value @ ..=0x8000_0000) => Ok(value.wrapping_neg()),
        _ => Err(error!(
            NumericValueOutOfRange,
            "value \"{input}\" is out of range for type {target}"
        )),
    }
}

/// As much of the text as a `name` holds.
pub(super) fn name(input: &str) -> &str {
    &input[..input.floor_char_boundary(MAX_NAME_BYTES)]
}

/// The `"char"` of this byte.
pub fn internal_char(byte: u8, arena: &Arena) -> Datum<'_> {
    Datum::Text(match byte {
        0 => &[],
        1..0x80 => arena.alloc([byte]),
        _ => arena.alloc_slice_copy(format!("\\{byte:03o}").as_bytes()),
    })
}

/// The byte that a `"char"` stands for: the first of its text, unless that is an octal escape.
pub fn internal_char_byte(text: &[u8]) -> u8 {
    match *text {
        [b'\\', high @ b'0'..=b'7', middle @ b'0'..=b'7', low @ b'0'..=b'7'] => {
            (high & 3) << 6 | (middle & 7) << 3 | low & 7
        }
        [first, ..] => first,
        [] => 0,
    }
}

pub(super) fn parse_vector<'a>(
    element: &DataType,
    input: &str,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let words = input.split(|c| u8::try_from(c).is_ok_and(is_space)).filter(|w| !w.is_empty());
    let numbers = words.map(|word| match element {
        DataType::Oid => parse_unsigned(word, element).map(i64::from),
        _ => super::number::parse_integer(word, element),
    });
    vector(numbers, arena)
}

/// The `int2vector` or `oidvector` of these numbers.
pub(crate) fn vector(
    numbers: impl Iterator<Item = Result<i64>>,
    arena: &Arena,
) -> Result<Datum<'_>> {
    let mut text = Vec::new();
    for number in numbers {
        if !text.is_empty() {
            text.push(b' ');
        }
        super::number::write_integer(&mut text, number?);
        crate::check_size(text.len())?;
    }
    Ok(Datum::Text(arena.alloc_slice_copy(&text)))
}

/// The numbers in the text of an `int2vector` or an `oidvector`.
pub fn vector_elements(text: &[u8]) -> impl Iterator<Item = Datum<'static>> {
    let number = |word| str::from_utf8(word).ok()?.parse().ok().map(Datum::Int);
    text.split(|&byte| byte == b' ').filter_map(number)
}

/// The parts of an `aclitem`, which is written `grantee=privileges/grantor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AclItem<'t> {
    /// The name of a role, perhaps quoted; empty for everyone.
    pub grantee: &'t str,
    /// A letter for each privilege, with `*` after one that may be passed on.
    pub privileges: &'t str,
    /// The name of a role, perhaps quoted.
    pub grantor: &'t str,
}

impl AclItem<'_> {
    /// Takes the text apart, without asking whether the roles exist.
    pub fn parse(input: &str) -> Result<AclItem<'_>> {
        let mut is_quoted = false;
        let parts = input.split_once(|c| {
            is_quoted ^= c == '"';
            c == '=' && !is_quoted
        });
        let item = parts.and_then(|(grantee, rest)| {
            let (privileges, grantor) = rest.split_once('/')?;
            let is_valid = privileges.chars().all(|letter| "arwdDxtXUCTcsAm*".contains(letter));
            (is_valid && !grantor.is_empty()).then_some(AclItem { grantee, privileges, grantor })
        });
        item.ok_or_else(|| invalid_syntax("aclitem", input))
    }
}
