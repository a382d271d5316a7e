//! Exact decimal numbers, with PostgreSQL's limits, scales and rounding.
//!
//! A finite value is an integer coefficient and the count of its digits that lie after the point.
//! A coefficient that fits an `i128` is always held in one, so ordinary values never allocate and
//! each value has one packed form.

mod arithmetic;
mod convert;
mod fixed;
mod powers;
mod whole;

use std::borrow::Cow;
use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use num_traits::ToPrimitive;
use smallvec::SmallVec;

pub use self::powers::{complex_power, negative_root, no_logarithm, zero_to_negative_power};
use crate::{Arena, Datum, Error, Result, error, varint};

/// The most digits before the decimal point.
pub const MAX_INTEGER_DIGITS: u32 = 131_072;
/// The most digits after the decimal point.
pub const MAX_SCALE: u32 = 16_383;

// The packed form is one of these headers, and then any coefficient in two's complement.
const PACKED_NAN: u64 = 0;
const PACKED_INFINITY: u64 = 1;
const PACKED_NEGATIVE_INFINITY: u64 = 2;
/// A finite value's header is this plus its scale.
const PACKED_FINITE: u64 = 3;

/// A value of type `numeric`. Comparisons are SQL's: `1.0` equals `1.00`, and NaN equals itself
/// and is greater than everything else.
#[derive(Clone, Debug)]
pub struct Numeric(Repr);

#[derive(Clone, Debug)]
enum Repr {
    Small(i128, u32),
    Big(BigInt, u32),
    Infinity { negative: bool },
    NaN,
}

impl Numeric {
    /// Zero, with no digits after the point.
    pub const ZERO: Numeric = Numeric(Repr::Small(0, 0));
    /// One, with no digits after the point.
    pub const ONE: Numeric = Numeric(Repr::Small(1, 0));
    /// Not a number.
    pub const NAN: Numeric = Numeric(Repr::NaN);
    /// Positive infinity.
    pub const INFINITY: Numeric = Numeric(Repr::Infinity { negative: false });
    /// Negative infinity.
    pub const NEGATIVE_INFINITY: Numeric = Numeric(Repr::Infinity { negative: true });

    /// `coefficient` divided by ten to the power of `scale`.
    pub const fn new(coefficient: i128, scale: u8) -> Numeric {
        Numeric(Repr::Small(coefficient, scale as u32))
    }

    /// Reads what [`Numeric::pack`] wrote.
    #[inline]
    pub fn unpack(packed: &[u8]) -> Numeric {
        match unpack_short(packed) {
            Some((coefficient, scale)) => Numeric(Repr::Small(coefficient.into(), scale)),
            None => Numeric::unpack_any(packed),
        }
    }

    fn unpack_any(mut packed: &[u8]) -> Numeric {
        let scale = match varint::take(&mut packed) {
            PACKED_NAN => return Numeric::NAN,
            PACKED_INFINITY => return Numeric::INFINITY,
            PACKED_NEGATIVE_INFINITY => return Numeric::NEGATIVE_INFINITY,
            header => (header - PACKED_FINITE) as u32,
        };
        if packed.len() > size_of::<i128>() {
            return Numeric(Repr::Big(BigInt::from_signed_bytes_le(packed), scale));
        }
        let sign = packed.last().map_or(0, |&byte| i128::from(byte as i8 >> 7));
        let coefficient = packed.iter().rfold(sign, |high, &byte| high << 8 | i128::from(byte));
        Numeric(Repr::Small(coefficient, scale))
    }

    /// Orders two values as [`Numeric::pack`] wrote them.
    pub fn compare_packed(left: &[u8], right: &[u8]) -> Ordering {
        if let (Some(left), Some(right)) = (unpack_short(left), unpack_short(right)) {
            let scale = left.1.max(right.1);
            let widen =
                |(short, own): (i64, u32)| multiply(short.into(), power_of_ten(scale - own)?);
            if let (Some(left), Some(right)) = (widen(left), widen(right)) {
                return left.cmp(&right);
            }
        }
        Numeric::unpack_any(left).cmp(&Numeric::unpack_any(right))
    }

    /// Appends the bytes of a [`Datum::Numeric`]. They do not say where they end.
    pub fn pack(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.packed());
    }

    /// The value as a datum.
    #[inline]
    pub fn to_datum<'a>(&self, arena: &'a Arena) -> Datum<'a> {
        // A copy of a fixed size is far cheaper than one of just the bytes that count.
        if let Repr::Small(coefficient, scale @ 0..100) = self.0 {
            let room = arena.alloc([PACKED_FINITE as u8 + scale as u8; 1 + size_of::<i128>()]);
            room[1..].copy_from_slice(&coefficient.to_le_bytes());
            return Datum::Numeric(&room[..1 + packed_length(coefficient)]);
        }
        Datum::Numeric(arena.alloc_slice_copy(&self.packed()))
    }

    fn packed(&self) -> SmallVec<[u8; 24]> {
        let mut header = match self.0 {
            Repr::NaN => PACKED_NAN,
            Repr::Infinity { negative: false } => PACKED_INFINITY,
            Repr::Infinity { negative: true } => PACKED_NEGATIVE_INFINITY,
            Repr::Small(_, scale) | Repr::Big(_, scale) => PACKED_FINITE + u64::from(scale),
        };
        let mut packed = SmallVec::new();
        while header >= 0x80 {
            packed.push(header as u8 | 0x80);
            header >>= 7;
        }
        packed.push(header as u8);
        match &self.0 {
            Repr::Small(coefficient, _) => {
                packed.extend_from_slice(&coefficient.to_le_bytes()[..packed_length(*coefficient)]);
            }
            Repr::Big(coefficient, _) => packed.extend(coefficient.to_signed_bytes_le()),
            _ => {}
        }
        packed
    }

    /// The number of digits after the point; zero for NaN and the infinities.
    pub fn scale(&self) -> u32 {
        match self.0 {
            Repr::Small(_, scale) | Repr::Big(_, scale) => scale,
            Repr::Infinity { .. } | Repr::NaN => 0,
        }
    }

    /// Whether this is NaN.
    pub fn is_nan(&self) -> bool {
        matches!(self.0, Repr::NaN)
    }

    /// Whether this is neither NaN nor an infinity.
    pub fn is_finite(&self) -> bool {
        matches!(self.0, Repr::Small(..) | Repr::Big(..))
    }

    /// Whether this is zero, at any scale.
    pub fn is_zero(&self) -> bool {
        matches!(self.0, Repr::Small(0, _))
    }

    /// Whether this is less than zero.
    pub fn is_negative(&self) -> bool {
        match &self.0 {
            Repr::Small(coefficient, _) => *coefficient < 0,
            Repr::Big(coefficient, _) => coefficient.sign() == Sign::Minus,
            Repr::Infinity { negative } => *negative,
            Repr::NaN => false,
        }
    }

    /// Lends the decimal digits of the coefficient's magnitude; none if it is zero or not finite.
    pub(crate) fn with_digits<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        match &self.0 {
            Repr::Small(0, _) | Repr::Infinity { .. } | Repr::NaN => read(&[]),
            Repr::Small(small, _) => {
                read(itoa::Buffer::new().format(small.unsigned_abs()).as_bytes())
            }
            Repr::Big(big, _) => read(big.magnitude().to_string().as_bytes()),
        }
    }

    fn from_big(coefficient: BigInt, scale: u32) -> Numeric {
        Numeric(match coefficient.to_i128() {
            Some(small) => Repr::Small(small, scale),
            None => Repr::Big(coefficient, scale),
        })
    }

    /// As `from_big`, for a result that may have too many digits before the point.
    fn checked(coefficient: BigInt, scale: u32) -> Result<Numeric> {
        let digits = MAX_INTEGER_DIGITS + scale;
        // A digit is worth more than 3.32 bits, so the costly exact test is rarely reached.
        if coefficient.bits() > u64::from(digits) * 332 / 100
            && coefficient.magnitude() >= big_power_of_ten(digits).magnitude()
        {
            return Err(overflow());
        }
        Ok(Numeric::from_big(coefficient, scale))
    }

    /// The coefficient at a scale no less than this value's, if it fits.
    #[inline]
    fn small_at(&self, scale: u32) -> Option<i128> {
        match self.0 {
            Repr::Small(coefficient, own) if own == scale => Some(coefficient),
            Repr::Small(coefficient, own) => multiply(coefficient, power_of_ten(scale - own)?),
            _ => None,
        }
    }

    /// The coefficient of a finite value, at a scale no less than its own.
    fn big_at(&self, scale: u32) -> Cow<'_, BigInt> {
        let coefficient = match &self.0 {
            Repr::Small(coefficient, _) => Cow::Owned(BigInt::from(*coefficient)),
            Repr::Big(coefficient, _) => Cow::Borrowed(coefficient),
            Repr::Infinity { .. } | Repr::NaN => unreachable!("callers handle these first"),
        };
        match scale - self.scale() {
            0 => coefficient,
            shift => Cow::Owned(&*coefficient * big_power_of_ten(shift)),
        }
    }

    /// Orders the kinds of value; only finite ones need a closer look.
    fn rank(&self) -> u8 {
        match self.0 {
            Repr::Infinity { negative: true } => 0,
            Repr::Small(..) | Repr::Big(..) => 1,
            Repr::Infinity { negative: false } => 2,
            Repr::NaN => 3,
        }
    }
}

/// The coefficient and scale of a finite value with a header of one byte, if they fit.
#[inline]
fn unpack_short(packed: &[u8]) -> Option<(i64, u32)> {
    let (&header, bytes) = packed.split_first()?;
    let scale = u32::from(header).checked_sub(PACKED_FINITE as u32).filter(|_| header < 0x80)?;
    let length = bytes.len();
    // Two reads that overlap are cheaper than a loop whose length varies from row to row.
    let unsigned = match (bytes.first_chunk(), bytes.last_chunk()) {
        _ if length > size_of::<i64>() => return None,
        (Some(&low), Some(&high)) => {
            let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(half)));
            low | high << (8 * (length - 4))
        }
        _ => bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)),
    };
    let unused_bits = u64::BITS - 8 * length as u32;
    Some(((unsigned as i64).unbounded_shl(unused_bits).unbounded_shr(unused_bits), scale))
}

/// How many bytes a coefficient takes in two's complement; none for zero.
#[inline]
fn packed_length(coefficient: i128) -> usize {
    let bits = i128::BITS - (coefficient ^ (coefficient >> 127)).leading_zeros();
    if coefficient == 0 { 0 } else { bits as usize / 8 + 1 }
}

/// The product, if it fits. Most factors are short enough to need no check, which is slow.
#[inline]
fn multiply(left: i128, right: i128) -> Option<i128> {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

#[inline]
fn power_of_ten(exponent: u32) -> Option<i128> {
    static POWERS: [i128; 39] = {
        let (mut powers, mut exponent) = ([1; 39], 1);
        while exponent < powers.len() {
            powers[exponent] = 10 * powers[exponent - 1];
            exponent += 1;
        }
        powers
    };
    POWERS.get(exponent as usize).copied()
}

fn big_power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

fn overflow() -> Error {
    error!(NumericValueOutOfRange, "value overflows numeric format")
}

impl Default for Numeric {
    fn default() -> Numeric {
        Numeric::ZERO
    }
}

impl Ord for Numeric {
    fn cmp(&self, other: &Numeric) -> Ordering {
        if !self.is_finite() || !other.is_finite() {
            return self.rank().cmp(&other.rank());
        }
        let scale = self.scale().max(other.scale());
        match (self.small_at(scale), other.small_at(scale)) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.big_at(scale).cmp(&other.big_at(scale)),
        }
    }
}

impl PartialOrd for Numeric {
    fn partial_cmp(&self, other: &Numeric) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Numeric {
    fn eq(&self, other: &Numeric) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Numeric {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_values_of_every_length_read_back_and_compare_as_they_were() {
        let edges = (1..16).flat_map(|bytes| [1 << (8 * bytes - 1), (1 << (8 * bytes - 1)) - 1]);
        let coefficients = edges.chain([0, 1, 1000]).flat_map(|it: i128| [it, !it]);
        // Scale 124 is the last with a header of one byte.
        let small = coefficients.flat_map(|it| [0, 3, 30, 124, 125].map(|to| Numeric::new(it, to)));
        let others = ["NaN", "Infinity", "-Infinity", "1e60", "-1e60"];
        let values = small.chain(others.map(|text| Numeric::parse(text).unwrap()));
        let all = Vec::from_iter(values.map(|value| (value.packed(), value)));
        for (packed, value) in &all {
            assert_eq!(format!("{:?}", Numeric::unpack(packed)), format!("{value:?}"));
            for (other_packed, other) in &all {
                assert_eq!(Numeric::compare_packed(packed, other_packed), value.cmp(other));
            }
        }
    }
}
