//! Integers and floats as text, and the digit syntax that they share with numerics.

use std::io::Write;
use std::str::FromStr;

use num_traits::Float;

use super::{invalid_syntax, trim};
use crate::{DataType, Result, error};

/// Whether the input opens with a minus, and what follows its sign.
pub(crate) fn take_sign(input: &[u8]) -> (bool, &[u8]) {
    match input {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, input),
    }
}

/// The radix that the input's prefix names, and the digits after it.
pub(crate) fn take_radix(input: &[u8]) -> (u32, &[u8]) {
    let (radix, rest) = match input {
        [b'0', b'x' | b'X', rest @ ..] => (16, rest),
        [b'0', b'o' | b'O', rest @ ..] => (8, rest),
        [b'0', b'b' | b'B', rest @ ..] => (2, rest),
        _ => return (10, input),
    };
    (radix, rest.strip_prefix(b"_").unwrap_or(rest))
}

/// Takes digits, and single underscores between them, off the front of `input`.
pub(crate) fn take_digits<'a>(input: &mut &'a [u8], radix: u32) -> &'a [u8] {
    let is_digit = |at: usize| input.get(at).is_some_and(|&byte| char::from(byte).is_digit(radix));
    let mut end = 0;
    while is_digit(end) || (end > 0 && input.get(end) == Some(&b'_') && is_digit(end + 1)) {
        end += 1;
    }
    let (digits, rest) = input.split_at(end);
    *input = rest;
    digits
}

/// The value of each digit in what [`take_digits`] took.
pub(crate) fn digit_values(digits: &[u8]) -> impl Iterator<Item = u8> + Clone {
    digits.iter().filter_map(|&byte| char::from(byte).to_digit(16).map(|value| value as u8))
}

/// The value of what [`take_digits`] took, unless it overflows.
pub(crate) fn magnitude(digits: &[u8], radix: u32) -> Option<u64> {
    digit_values(digits)
        .try_fold(0_u64, |size, digit| size.checked_mul(radix.into())?.checked_add(digit.into()))
}

/// The value, if the integer type can hold it.
pub(crate) fn narrow(value: i128, target: &DataType) -> Option<i64> {
    match target {
        DataType::Int2 => i16::try_from(value).ok().map(i64::from),
        DataType::Int4 => i32::try_from(value).ok().map(i64::from),
        _ => i64::try_from(value).ok(),
    }
}

pub(super) fn parse_integer(input: &str, target: &DataType) -> Result<i64> {
    let (negative, unsigned) = take_sign(trim(input).as_bytes());
    let (radix, mut rest) = take_radix(unsigned);
    let digits = take_digits(&mut rest, radix);
    let value = magnitude(digits, radix)
        .and_then(|size| narrow(if negative { -i128::from(size) } else { size.into() }, target))
        .ok_or_else(|| {
            error!(NumericValueOutOfRange, "value \"{input}\" is out of range for type {target}")
        })?;
    if digits.is_empty() || !rest.is_empty() {
        return Err(invalid_syntax(target, input));
    }
    Ok(value)
}

pub(crate) fn parse_float<F: Float + FromStr>(input: &str, target: &DataType) -> Result<F> {
    let number = trim(input);
    let value: F = number.parse().map_err(|_| invalid_syntax(target, input))?;
    if value.is_infinite() || value.is_zero() {
        let mut mantissa = number.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
        if mantissa.any(|byte| matches!(byte, b'1'..=b'9')) {
            let message = format_args!("\"{number}\" is out of range for type {target}");
            return Err(error!(NumericValueOutOfRange, "{message}"));
        }
    }
    Ok(if value.is_nan() { F::nan() } else { value })
}

/// A float's magnitude as `digits` times ten to the `exponent`, with no trailing zero in `digits`.
#[derive(Clone, Copy)]
pub(crate) struct Decimal {
    pub digits: u64,
    pub exponent: i32,
}

impl Decimal {
    /// A finite magnitude, rounded to at most 17 significant digits.
    pub fn rounded(magnitude: f64, digits: u32) -> Decimal {
        let mut buffer = [0; 32];
        let mut rest = &mut buffer[..];
        write!(rest, "{magnitude:.*e}", digits as usize - 1).expect("17 digits fit the buffer");
        let unused = rest.len();
        Decimal::read(&buffer[..buffer.len() - unused])
    }

    /// The fewest digits that lie strictly nearer to a finite magnitude than to any other float.
    pub fn shortest<F: Width>(magnitude: F) -> Decimal {
        let shortest = Decimal::read(ryu::Buffer::new().format_finite(magnitude).as_bytes());
        if !shortest.is_halfway::<F>() {
            return shortest;
        }
        // Ryu allows a tie that reading would round the right way. PostgreSQL does not.
        (shortest.digits.ilog10() + 1..=17)
            .map(|digits| Decimal::rounded(magnitude.into(), digits))
            .find(|longer| {
                let text = format!("{}e{}", longer.digits, longer.exponent);
                !longer.is_halfway::<F>() && text.parse().is_ok_and(|read: F| read == magnitude)
            })
            .unwrap_or(shortest)
    }

    /// Whether this is an integer that needs exactly one bit more than the type has.
    fn is_halfway<F: Width>(self) -> bool {
        let fives = u32::try_from(self.exponent).ok().and_then(|power| 5_u64.checked_pow(power));
        let odd = self.digits.checked_shr(self.digits.trailing_zeros());
        let odd = fives.zip(odd).and_then(|(fives, odd)| odd.checked_mul(fives));
        odd.is_some_and(|odd| odd.ilog2() == F::MANTISSA_BITS)
    }

    /// Reads an unsigned float as Rust or Ryu formats it.
    fn read(text: &[u8]) -> Decimal {
        let mut parts = text.split(|&byte| byte == b'e');
        let mantissa = parts.next().unwrap_or_default();
        let (downward, power) = take_sign(parts.next().unwrap_or_default());
        let power = magnitude(power, 10).unwrap_or(0) as i32;
        let fraction = mantissa.iter().rev().position(|&byte| byte == b'.').unwrap_or(0) as i32;
        let mut digits = magnitude(mantissa, 10).unwrap_or(0);
        if digits == 0 {
            return Decimal { digits, exponent: 0 };
        }
        let mut exponent = if downward { -power } else { power } - fraction;
        while digits.is_multiple_of(10) {
            digits /= 10;
            exponent += 1;
        }
        Decimal { digits, exponent }
    }

    /// Appends the number with no exponent.
    pub fn write_plain(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.digits).as_bytes();
        let zeros = self.exponent.unsigned_abs() as usize;
        if self.exponent >= 0 {
            out.extend_from_slice(digits);
            out.resize(out.len() + zeros, b'0');
        } else {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(zeros));
            out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
            out.push(b'.');
            out.resize(out.len() + zeros - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

/// What tells `real` from `double precision` in print.
pub(crate) trait Width: Float + ryu::Float + FromStr + Into<f64> {
    const MANTISSA_BITS: u32;
    /// The power of ten from which an exponent is printed.
    const EXPONENT_FROM: i32;
}

impl Width for f32 {
    const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS;
    const EXPONENT_FROM: i32 = f32::DIGITS as i32;
}

impl Width for f64 {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS;
    const EXPONENT_FROM: i32 = f64::DIGITS as i32;
}

pub(super) fn write_float<F: Width>(out: &mut Vec<u8>, value: F) {
    if value.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if value.is_infinite() {
        return out.extend_from_slice(b"Infinity");
    }
    let decimal = Decimal::shortest(value.abs());
    let later_digits = decimal.digits.checked_ilog10().unwrap_or(0) as i32;
    let power = decimal.exponent + later_digits;
    if (-4..F::EXPONENT_FROM).contains(&power) {
        return decimal.write_plain(out);
    }
    Decimal { exponent: -later_digits, ..decimal }.write_plain(out);
    out.extend_from_slice(if power < 0 { b"e-" } else { b"e+" });
    write_padded(out, power.unsigned_abs().into(), 2);
}

#[inline]
pub(crate) fn write_integer(out: &mut Vec<u8>, value: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends a number with zeros before it, up to `width` digits.
pub(crate) fn write_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}
