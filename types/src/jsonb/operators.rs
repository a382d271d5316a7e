//! Containment and concatenation, over canonical text.

use std::cmp::Ordering;

use super::{Kind, MAX_DEPTH, elements, kind, members, quoted_key_order, too_deep};
use crate::Result;

/// The operator `@>`. It fails only if both documents are nested beyond [`MAX_DEPTH`].
pub fn contains(document: &[u8], part: &[u8]) -> Result<bool> {
    // Only at the top does an array contain a bare scalar.
    if kind(document) == Kind::Array && kind(part).is_scalar() {
        return any_contains(document, part, 0);
    }
    contains_at(document, part, 0)
}

fn contains_at(document: &[u8], part: &[u8], depth: usize) -> Result<bool> {
    match (kind(document), kind(part)) {
        _ if depth > MAX_DEPTH => Err(too_deep()),
        (Kind::Object, Kind::Object) => {
            // Both have their keys in the same order, so one pass finds them all.
            let mut available = members(document);
            for (key, wanted) in members(part) {
                match available.find(|(candidate, _)| *candidate == key) {
                    Some((_, value)) if contains_at(value, wanted, depth + 1)? => {}
                    _ => return Ok(false),
                }
            }
            Ok(true)
        }
        (Kind::Array, Kind::Array) => {
            for wanted in elements(part) {
                if !any_contains(document, wanted, depth)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Kind::Number, Kind::Number) => Ok(without_padding(document) == without_padding(part)),
        _ => Ok(document == part),
    }
}

fn any_contains(array: &[u8], part: &[u8], depth: usize) -> Result<bool> {
    for element in elements(array) {
        if contains_at(element, part, depth + 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A number without the zeros that end its fraction, so that equal numbers have equal text.
fn without_padding(mut number: &[u8]) -> &[u8] {
    if number.contains(&b'.') {
        while let [rest @ .., b'0'] = number {
            number = rest;
        }
    }
    number.strip_suffix(b".").unwrap_or(number)
}

/// Appends `left || right`: two objects merge, and anything else joins as arrays.
pub fn concat(out: &mut Vec<u8>, left: &[u8], right: &[u8]) {
    if kind(left) == Kind::Object && kind(right) == Kind::Object {
        return merge(out, left, right);
    }
    let [left, right] =
        [left, right].map(|side| if let [b'[', inner @ .., b']'] = side { inner } else { side });
    out.push(b'[');
    out.extend_from_slice(left);
    if !left.is_empty() && !right.is_empty() {
        out.extend_from_slice(b", ");
    }
    out.extend_from_slice(right);
    out.push(b']');
}

fn merge(out: &mut Vec<u8>, left: &[u8], right: &[u8]) {
    let (mut left, mut right) = (members(left).peekable(), members(right).peekable());
    out.push(b'{');
    let start = out.len();
    loop {
        let order = match (left.peek(), right.peek()) {
            (Some((a, _)), Some((b, _))) => quoted_key_order(a, b),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let from_left = left.next_if(|_| order.is_le());
        let Some((key, value)) = right.next_if(|_| order.is_ge()).or(from_left) else { break };
        if out.len() > start {
            out.extend_from_slice(b", ");
        }
        out.extend_from_slice(key);
        out.extend_from_slice(b": ");
        out.extend_from_slice(value);
    }
    out.push(b'}');
}
