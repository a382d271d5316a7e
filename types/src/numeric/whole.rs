//! Exact functions of whole quotients, divisors and digits.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};

use super::{Numeric, Repr, overflow};
use crate::{Result, error};

/// The largest number whose factorial is within the range of `numeric`.
const MAX_FACTORIAL: i64 = 32_177;

impl Numeric {
    /// The quotient, without its fraction.
    pub fn div_trunc(&self, other: &Numeric) -> Result<Numeric> {
        if !self.is_finite() || !other.is_finite() || other.is_zero() {
            return self.div(other);
        }
        let scale = self.scale().max(other.scale());
        if let (Some(left), Some(right)) = (self.small_at(scale), other.small_at(scale))
            && let Some(quotient) = left.checked_div(right)
        {
            return Ok(Numeric::from(quotient));
        }
        Numeric::checked(&*self.big_at(scale) / &*other.big_at(scale), 0)
    }

    /// The greatest common divisor, at the larger of the two scales.
    pub fn gcd(&self, other: &Numeric) -> Result<Numeric> {
        self.combine(other, gcd)
    }

    /// The least common multiple, at the larger of the two scales.
    pub fn lcm(&self, other: &Numeric) -> Result<Numeric> {
        self.combine(other, |left, right| {
            if left.is_zero() { BigInt::ZERO } else { (left / gcd(left, right) * right).abs() }
        })
    }

    fn combine(&self, other: &Numeric, apply: fn(&BigInt, &BigInt) -> BigInt) -> Result<Numeric> {
        if !self.is_finite() || !other.is_finite() {
            return Ok(Numeric::NAN);
        }
        let scale = self.scale().max(other.scale());
        Numeric::checked(apply(&self.big_at(scale), &other.big_at(scale)), scale)
    }

    /// The product of the numbers from 1 to `last`.
    pub fn factorial(last: i64) -> Result<Numeric> {
        match last {
            ..0 => {
                Err(error!(NumericValueOutOfRange, "factorial of a negative number is undefined"))
            }
            0..=MAX_FACTORIAL => {
                Numeric::checked((2..=last as u64).fold(BigInt::one(), |product, n| product * n), 0)
            }
            _ => Err(overflow()),
        }
    }

    /// -1, 0 or 1; NaN for NaN.
    pub fn signum(&self) -> Numeric {
        match self.0 {
            Repr::NaN => Numeric::NAN,
            _ if self.is_negative() => Numeric::new(-1, 0),
            _ => Numeric::new((!self.is_zero()).into(), 0),
        }
    }

    /// The least scale that holds this value exactly; zero for NaN and the infinities.
    pub fn min_scale(&self) -> u32 {
        let zeros = self.with_digits(|digits| digits.iter().rev().position(|&digit| digit != b'0'));
        zeros.map_or(0, |zeros| self.scale().saturating_sub(zeros as u32))
    }
}

/// The library's binary method takes a step for each bit of the longer number, so one division
/// first makes them equally short.
fn gcd(left: &BigInt, right: &BigInt) -> BigInt {
    let (long, short) = if left.bits() >= right.bits() { (left, right) } else { (right, left) };
    if short.is_zero() { long.abs() } else { short.gcd(&(long % short)) }
}
