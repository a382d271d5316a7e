//! Integers in seven bits to the byte, low bits first, for lengths and counts in stored bytes.
//!
//! Readers are given only bytes that a writer here made, and panic on any others.

/// Appends an unsigned integer.
#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Takes an unsigned integer off the front of `input`.
#[inline]
pub fn take(input: &mut &[u8]) -> u64 {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = input[0];
        *input = &input[1..];
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}

/// Appends a signed integer, small magnitudes taking few bytes.
#[inline]
pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put(out, ((value << 1) ^ (value >> 63)) as u64);
}

/// Takes a signed integer off the front of `input`.
#[inline]
pub fn take_signed(input: &mut &[u8]) -> i64 {
    let value = take(input);
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Appends bytes behind their length.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Takes what [`put_bytes`] wrote off the front of `input`.
#[inline]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let length = take(input) as usize;
    let (bytes, rest) = input.split_at(length);
    *input = rest;
    bytes
}
