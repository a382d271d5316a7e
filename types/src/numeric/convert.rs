//! Numerics to and from text, integers and floats. Size is checked before any work that grows
//! with it.

use std::fmt;
use std::str::FromStr;

use num_bigint::{BigInt, Sign};

use super::{
    MAX_INTEGER_DIGITS, MAX_SCALE, Numeric, Repr, big_power_of_ten, overflow, power_of_ten,
};
use crate::text::{self, number};
use crate::{DataType, Error, Result, error};

impl Numeric {
    /// Reads PostgreSQL's input syntax.
    pub fn parse(input: &str) -> Result<Numeric> {
        let invalid = || text::invalid_syntax("numeric", input);
        let trimmed = text::trim(input);
        let (negative, unsigned) = number::take_sign(trimmed.as_bytes());
        if unsigned.first().is_some_and(u8::is_ascii_alphabetic) {
            return if trimmed.eq_ignore_ascii_case("nan") {
                Ok(Numeric::NAN)
            } else if [&b"inf"[..], b"infinity"].iter().any(|w| unsigned.eq_ignore_ascii_case(w)) {
                Ok(Numeric(Repr::Infinity { negative }))
            } else {
                Err(invalid())
            };
        }
        let (radix, mut rest) = number::take_radix(unsigned);
        let whole = number::take_digits(&mut rest, radix);
        if radix != 10 {
            return if whole.is_empty() || !rest.is_empty() {
                Err(invalid())
            } else {
                Numeric::from_radix(negative, whole, radix)
            };
        }
        let mut fraction: &[u8] = &[];
        if let [b'.', after @ ..] = rest {
            rest = after;
            fraction = number::take_digits(&mut rest, 10);
        }
        if whole.is_empty() && fraction.is_empty() {
            return Err(invalid());
        }
        let mut exponent = 0;
        if let [b'e' | b'E', after @ ..] = rest {
            let (downward, mut after) = number::take_sign(after);
            let digits = number::take_digits(&mut after, 10);
            if digits.is_empty() {
                return Err(invalid());
            }
            let size = number::magnitude(digits, 10).filter(|&size| size <= i32::MAX as u64 / 2);
            exponent = size.ok_or_else(overflow)? as i64 * if downward { -1 } else { 1 };
            rest = after;
        }
        if !rest.is_empty() {
            return Err(invalid());
        }
        let scale = number::digit_values(fraction).count() as i64 - exponent;
        let digits = number::digit_values(whole).chain(number::digit_values(fraction));
        Numeric::from_digits(negative, digits, scale)
    }

    /// The value of these decimal digits, of which the last `scale` are after the point.
    pub(crate) fn from_digits(
        negative: bool,
        digits: impl Iterator<Item = u8> + Clone,
        scale: i64,
    ) -> Result<Numeric> {
        let digits = digits.skip_while(|&digit| digit == 0);
        let count = digits.clone().count() as i64;
        if scale > MAX_SCALE.into() || (count > 0 && count - scale > MAX_INTEGER_DIGITS.into()) {
            return Err(overflow());
        }
        let zeros = if count == 0 { 0 } else { (-scale).max(0) as u32 };
        let scale = scale.max(0) as u32;
        if count + i64::from(zeros) <= i128::MAX.ilog10().into()
            && let Some(power) = power_of_ten(zeros)
        {
            let size = digits.fold(0, |size, digit| size * 10 + i128::from(digit)) * power;
            return Ok(Numeric(Repr::Small(if negative { -size } else { size }, scale)));
        }
        Ok(Numeric::from_big(big_integer(negative, digits, 10) * big_power_of_ten(zeros), scale))
    }

    fn from_radix(negative: bool, digits: &[u8], radix: u32) -> Result<Numeric> {
        Numeric::checked(big_integer(negative, number::digit_values(digits), radix), 0)
    }

    /// Appends the text that PostgreSQL prints.
    pub fn write(&self, out: &mut Vec<u8>) {
        if self.is_negative() {
            out.push(b'-');
        }
        match self.0 {
            Repr::NaN => out.extend_from_slice(b"NaN"),
            Repr::Infinity { .. } => out.extend_from_slice(b"Infinity"),
            Repr::Small(_, scale) | Repr::Big(_, scale) => self.with_digits(|digits| {
                let scale = scale as usize;
                let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
                out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
                if scale > 0 {
                    out.push(b'.');
                    out.resize(out.len() + scale - fraction.len(), b'0');
                    out.extend_from_slice(fraction);
                }
            }),
        }
    }

    /// The nearest integer, if the value is finite and that fits.
    pub fn to_i128(&self) -> Option<i128> {
        self.round(0).ok()?.small_at(0)
    }

    /// The cast to `bigint`, which rounds.
    pub fn to_i64(&self) -> Result<i64> {
        self.to_integer(&DataType::Int8)
    }

    /// The cast to one of the three integer types, which rounds.
    pub fn to_integer(&self, target: &DataType) -> Result<i64> {
        if !self.is_finite() {
            let what = if self.is_nan() { "NaN" } else { "infinity" };
            return Err(error!(FeatureNotSupported, "cannot convert {what} to {target}"));
        }
        self.to_i128()
            .and_then(|value| number::narrow(value, target))
            .ok_or_else(|| error!(NumericValueOutOfRange, "{target} out of range"))
    }

    /// The cast to `double precision`.
    pub fn to_f64(&self) -> Result<f64> {
        // One division of two exact floats is correctly rounded.
        match self.0 {
            Repr::Small(small, scale @ ..=18) if small.unsigned_abs() < 1 << 53 => {
                Ok(small as i64 as f64 / 10_i64.pow(scale) as f64)
            }
            _ => number::parse_float(&self.to_string(), &DataType::Float8),
        }
    }

    /// The cast to `real`.
    pub fn to_f32(&self) -> Result<f32> {
        match self.0 {
            Repr::Small(small, scale @ ..=10) if small.unsigned_abs() < 1 << 24 => {
                Ok(small as i32 as f32 / 10_i64.pow(scale) as f32)
            }
            _ => number::parse_float(&self.to_string(), &DataType::Float4),
        }
    }

    /// The cast from `double precision`, which keeps 15 significant digits.
    pub fn from_f64(value: f64) -> Numeric {
        Numeric::from_float(value, f64::DIGITS)
    }

    /// The cast from `real`, which keeps 6 significant digits.
    pub fn from_f32(value: f32) -> Numeric {
        Numeric::from_float(value.into(), f32::DIGITS)
    }

    fn from_float(value: f64, digits: u32) -> Numeric {
        if value.is_nan() {
            return Numeric::NAN;
        }
        if value.is_infinite() {
            return Numeric(Repr::Infinity { negative: value < 0.0 });
        }
        let decimal = number::Decimal::rounded(value.abs(), digits);
        let mut buffer = itoa::Buffer::new();
        let digits = number::digit_values(buffer.format(decimal.digits).as_bytes());
        Numeric::from_digits(value < 0.0, digits, (-decimal.exponent).into())
            .expect("every float is within the range of numeric")
    }
}

fn big_integer(negative: bool, digits: impl Iterator<Item = u8>, radix: u32) -> BigInt {
    let sign = if negative { Sign::Minus } else { Sign::Plus };
    BigInt::from_radix_be(sign, &digits.collect::<Vec<u8>>(), radix)
        .expect("the digits were checked against the radix")
}

impl From<i64> for Numeric {
    fn from(value: i64) -> Numeric {
        Numeric::new(value.into(), 0)
    }
}

impl From<i128> for Numeric {
    fn from(value: i128) -> Numeric {
        Numeric::new(value, 0)
    }
}

impl FromStr for Numeric {
    type Err = Error;

    fn from_str(input: &str) -> Result<Numeric> {
        Numeric::parse(input)
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}
