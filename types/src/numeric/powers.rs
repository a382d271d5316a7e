//! Roots, powers and logarithms.
//!
//! PostgreSQL chooses the scale of such a result from a rough estimate of its size. The estimates
//! here are the same, so that the scales are; the digits are those of the true value, rounded.
//! Overflow is seen in the estimate, before any work that grows with the result.

use std::f64::consts::{LN_10, LOG2_10, LOG10_2, LOG10_E};

use num_bigint::BigInt;
use num_traits::{One, ToPrimitive, Zero};

use super::arithmetic::{MAX_CHOSEN_SCALE, Rounding, chosen_scale, division_by_zero};
use super::{
    MAX_INTEGER_DIGITS, MAX_SCALE, Numeric, Repr, big_power_of_ten, fixed, overflow, power_of_ten,
};
use crate::{Error, Result, error};

/// From this power of `e` on the result overflows, and from its negative on it is zero.
const MAX_EXPONENTIAL: i128 = 6000;

impl Numeric {
    /// The square root, at the scale that PostgreSQL chooses.
    pub fn sqrt(&self) -> Result<Numeric> {
        self.sqrt_to_scale(chosen_scale(self.leading_groups(1).0 * 2 + 1, self.scale()))
    }

    /// The square root, rounded to `scale` digits after the point.
    pub fn sqrt_to_scale(&self, scale: u32) -> Result<Numeric> {
        if self.is_negative() {
            return Err(negative_root());
        }
        if !self.is_finite() {
            return Ok(self.clone());
        }
        // A root that is cut off after at least one more digit rounds as the exact one does.
        let scale = scale.min(MAX_SCALE);
        let finer = (scale + 1).max(self.scale().div_ceil(2));
        let root = match self.small_at(2 * finer) {
            Some(small) => Numeric(Repr::Small(small.isqrt(), finer)),
            None => Numeric::from_big(self.big_at(2 * finer).sqrt(), finer),
        };
        root.round(scale as i32)
    }

    /// `e` to this power.
    pub fn exp(&self) -> Result<Numeric> {
        if !self.is_finite() {
            return Ok(if self.is_negative() { Numeric::ZERO } else { self.clone() });
        }
        if self.abs() >= Numeric::from(MAX_EXPONENTIAL) {
            return self.beyond_range();
        }
        let weight = (self.estimate() * LOG10_E) as i64;
        let scale = chosen_scale(weight, self.scale());
        let bits = fixed::bits_for(weight + i64::from(scale));
        exponential(&fixed::multiply(self, &(BigInt::one() << bits)), bits, scale)
    }

    /// The natural logarithm.
    pub fn ln(&self) -> Result<Numeric> {
        self.check_logarithm()?;
        if !self.is_finite() {
            return Ok(self.clone());
        }
        let scale = chosen_scale(self.logarithm_weight(), self.scale());
        let bits = fixed::bits_for(scale.into());
        ratio(fixed::ln(self, bits), BigInt::one() << bits, scale)
    }

    /// The logarithm to a base.
    pub fn log(&self, base: &Numeric) -> Result<Numeric> {
        if self.is_nan() || base.is_nan() {
            return Ok(Numeric::NAN);
        }
        base.check_logarithm()?;
        self.check_logarithm()?;
        match (self.is_finite(), base.is_finite()) {
            (true, true) => {}
            (true, false) => return Ok(Numeric::ZERO),
            (false, true) => return Ok(Numeric::INFINITY),
            (false, false) => return Ok(Numeric::NAN),
        }
        if *base == Numeric::ONE {
            return Err(division_by_zero());
        }
        let base_weight = base.logarithm_weight();
        let weight = self.logarithm_weight() - base_weight;
        let scale = chosen_scale(weight, self.scale().max(base.scale()));
        let bits = fixed::bits_for(i64::from(scale) + weight.max(0) - base_weight);
        ratio(fixed::ln(self, bits), fixed::ln(base, bits), scale)
    }

    /// This value raised to a power.
    pub fn pow(&self, exponent: &Numeric) -> Result<Numeric> {
        if self.is_nan() || exponent.is_nan() {
            let is_one = *self == Numeric::ONE || exponent.is_zero();
            return Ok(if is_one { Numeric::ONE } else { Numeric::NAN });
        }
        if self.is_zero() && exponent.is_negative() {
            return Err(zero_to_negative_power());
        }
        let is_whole = exponent.min_scale() == 0;
        if self.is_negative() && !is_whole {
            return Err(complex_power());
        }
        let least_scale = self.scale().max(exponent.scale());
        let small = exponent.to_i128().filter(|_| is_whole).and_then(|n| i32::try_from(n).ok());
        let size = match small {
            _ if !self.is_finite() || !exponent.is_finite() => self.abs().limit_power(exponent),
            Some(exponent) => self.abs().whole_power(exponent, least_scale)?,
            None if self.is_zero() => Numeric(Repr::Small(0, chosen_scale(0, 0))),
            None => self.abs().real_power(exponent, least_scale)?,
        };
        let is_negative =
            self.is_negative() && exponent.rem(&Numeric::new(2, 0))?.abs() == Numeric::ONE;
        Ok(if is_negative { size.neg() } else { size })
    }

    /// The power of a base that is not negative, when either is infinite.
    fn limit_power(&self, exponent: &Numeric) -> Numeric {
        if *self == Numeric::ONE || exponent.is_zero() {
            Numeric::ONE
        } else if (*self > Numeric::ONE) == exponent.is_negative() {
            Numeric::ZERO
        } else {
            Numeric::INFINITY
        }
    }

    /// Multiplies in decimal, so that a power which ends in a half is rounded exactly.
    fn whole_power(&self, exponent: i32, least_scale: u32) -> Result<Numeric> {
        // The 31 squarings that there may be lose fewer than half of these.
        const GUARD_DIGITS: i64 = 24;
        let (weight, leading) = self.leading_groups(4);
        let size =
            if self.is_zero() { 0.0 } else { (leading as f64).log10() + (weight * 4) as f64 };
        let size = size * f64::from(exponent);
        if size > f64::from(MAX_INTEGER_DIGITS) {
            return Err(overflow());
        }
        if size + 1.0 < -f64::from(MAX_CHOSEN_SCALE) {
            return Ok(Numeric(Repr::Small(0, MAX_CHOSEN_SCALE)));
        }
        let scale = chosen_scale(size as i64, least_scale);
        let times = exponent.unsigned_abs();
        if let Repr::Small(coefficient, own) = self.0
            && exponent >= 0
            && let Some(exact) = coefficient.checked_pow(times)
            && let Some(own) = own.checked_mul(times).filter(|&own| power_of_ten(own).is_some())
        {
            return Numeric(Repr::Small(exact, own)).round(scale as i32);
        }

        let digits = (size as i64 + i64::from(scale)).max(0) + GUARD_DIGITS;
        let base =
            Rounded::new(self.big_at(self.scale()).into_owned(), -i64::from(self.scale()), digits);
        let mut power = Rounded { mantissa: BigInt::one(), exponent: 0 };
        for bit in (0..u32::BITS - times.leading_zeros()).rev() {
            power = power.times(&power, digits);
            if times >> bit & 1 == 1 {
                power = power.times(&base, digits);
            }
        }
        let tens = |exponent: i64| big_power_of_ten(exponent.max(0) as u32);
        let (above, below) = (power.mantissa * tens(power.exponent), tens(-power.exponent));
        if exponent < 0 { ratio(below, above, scale) } else { ratio(above, below, scale) }
    }

    /// A positive base to any power, as the exponential of a multiple of its logarithm.
    fn real_power(&self, exponent: &Numeric, least_scale: u32) -> Result<Numeric> {
        let logarithm_weight = self.logarithm_weight();
        // The estimate is rounded as PostgreSQL's is, since that decides the scale of a result
        // that is an exact power of ten.
        let rough_scale = (8 - logarithm_weight).max(0) as u32;
        let bits = fixed::bits_for(rough_scale.into());
        let logarithm = ratio(fixed::ln(self, bits), BigInt::one() << bits, rough_scale)?;
        let product = &*logarithm.big_at(rough_scale) * &*exponent.big_at(exponent.scale());
        let product =
            Rounding::HalfAwayFromZero.divide(&product, &big_power_of_ten(exponent.scale()));
        let rough = Numeric::from_big(product, rough_scale);
        if rough.abs() >= Numeric::from(MAX_EXPONENTIAL) {
            return rough.beyond_range();
        }
        let weight = (rough.estimate() * LOG10_E) as i64;
        let scale = chosen_scale(weight, least_scale);
        let bits = fixed::bits_for(weight + i64::from(scale));
        if *self == Numeric::ONE {
            return Numeric::ONE.round(scale as i32);
        }
        // The exponent magnifies the error of the logarithm.
        let extra_bits = ((4 * exponent.leading_groups(1).0 + 4).max(0) as f64 * LOG2_10) as i64;
        let power = fixed::multiply(exponent, &fixed::ln(self, bits + extra_bits)) >> extra_bits;
        exponential(&power, bits, scale)
    }

    /// The exponential of a value that is far from zero.
    fn beyond_range(&self) -> Result<Numeric> {
        if self.is_negative() {
            Ok(Numeric(Repr::Small(0, MAX_CHOSEN_SCALE)))
        } else {
            Err(overflow())
        }
    }

    /// The nearest double, for a value known not to be large.
    fn estimate(&self) -> f64 {
        // Only underflow can fail.
        self.to_f64().unwrap_or(0.0)
    }

    /// About the power of ten of the first digit of a positive value's natural logarithm.
    fn logarithm_weight(&self) -> i64 {
        if (Numeric::new(9, 1)..=Numeric::new(11, 1)).contains(self) {
            let excess = self.sub(&Numeric::ONE).expect("both are near 1");
            let (weight, leading) = excess.leading_groups(1);
            return weight * 4 + i64::from(leading.checked_ilog10().unwrap_or(0));
        }
        let (weight, leading) = self.leading_groups(2);
        ((leading as f64).ln() + (weight * 4) as f64 * LN_10).abs().log10() as i64
    }

    fn check_logarithm(&self) -> Result<()> {
        if self.is_zero() || self.is_negative() {
            Err(no_logarithm(self.is_zero()))
        } else {
            Ok(())
        }
    }
}

/// A decimal floating-point number, cut to a number of digits.
struct Rounded {
    mantissa: BigInt,
    exponent: i64,
}

impl Rounded {
    fn new(mantissa: BigInt, exponent: i64, digits: i64) -> Rounded {
        match ((mantissa.bits() as f64 * LOG10_2) as i64 - digits).to_u32() {
            None | Some(0) => Rounded { mantissa, exponent },
            Some(excess) => Rounded {
                mantissa: mantissa / big_power_of_ten(excess),
                exponent: exponent + i64::from(excess),
            },
        }
    }

    fn times(&self, other: &Rounded, digits: i64) -> Rounded {
        let mantissa = &self.mantissa * &other.mantissa;
        // Zero is never cut, so its exponent would grow without bound.
        let exponent = if mantissa.is_zero() { 0 } else { self.exponent + other.exponent };
        Rounded::new(mantissa, exponent, digits)
    }
}

/// `e` to a fixed-point power, rounded to a scale.
fn exponential(power: &BigInt, bits: i64, scale: u32) -> Result<Numeric> {
    let (mantissa, exponent) = fixed::exp(power, bits);
    ratio(mantissa << exponent.max(0), BigInt::one() << (-exponent).max(0), scale)
}

/// The quotient of two integers, rounded to a scale.
fn ratio(dividend: BigInt, divisor: BigInt, scale: u32) -> Result<Numeric> {
    let (dividend, divisor) =
        if divisor < BigInt::ZERO { (-dividend, -divisor) } else { (dividend, divisor) };
    let dividend = dividend * big_power_of_ten(scale);
    Numeric::checked(Rounding::HalfAwayFromZero.divide(&dividend, &divisor), scale)
}

/// The error for the square root of a negative number.
pub fn negative_root() -> Error {
    error!(InvalidArgumentForPowerFunction, "cannot take square root of a negative number")
}

/// The error for zero to a negative power.
pub fn zero_to_negative_power() -> Error {
    error!(InvalidArgumentForPowerFunction, "zero raised to a negative power is undefined")
}

/// The error for a negative number to a fractional power.
pub fn complex_power() -> Error {
    error!(
        InvalidArgumentForPowerFunction,
        "a negative number raised to a non-integer power yields a complex result"
    )
}

/// The error for the logarithm of zero or else of a negative number.
pub fn no_logarithm(of_zero: bool) -> Error {
    let what = if of_zero { "zero" } else { "a negative number" };
    error!(InvalidArgumentForLogarithm, "cannot take logarithm of {what}")
}
