//! Exponentials and logarithms in binary, to any precision.
//!
//! A fixed-point number is an integer that stands for itself divided by `2^bits`. Results are
//! right to within a few units of the last bit, so callers ask for more bits than they keep.

use std::f64::consts::{LN_2, LN_10, LOG2_10};

use num_bigint::BigInt;
use num_traits::{One, ToPrimitive, Zero};

use super::{Numeric, big_power_of_ten};

/// Absorbs the rounding errors of a series, and makes a wrong last decimal digit all but impossible.
const GUARD_BITS: i64 = 64;

/// The precision that gives so many correct decimal digits.
pub(super) fn bits_for(digits: i64) -> i64 {
    (digits.max(0) as f64 * LOG2_10) as i64 + GUARD_BITS
}

/// Multiplies by a power of two.
fn shift(value: BigInt, by: i64) -> BigInt {
    if by >= 0 { value << by } else { value >> -by }
}

/// The product of a finite numeric and a fixed-point number, in the same fixed point.
pub(super) fn multiply(factor: &Numeric, fixed: &BigInt) -> BigInt {
    &*factor.big_at(factor.scale()) * fixed / big_power_of_ten(factor.scale())
}

/// `e` to a fixed-point power, as a mantissa with `bits` correct bits and a power of two.
pub(super) fn exp(power: &BigInt, bits: i64) -> (BigInt, i64) {
    // The series is summed for a small fraction of the power, and its sum is then squared
    // repeatedly. This choice makes the two stages about equally long.
    let halvings = (power.bits() as i64 - bits + bits.isqrt()).max(0);
    let working = bits + halvings + GUARD_BITS;
    let fraction = power << GUARD_BITS;
    let mut term = BigInt::one() << working;
    let mut mantissa = BigInt::zero();
    let mut index = 0_u32;
    while !term.is_zero() {
        mantissa += &term;
        index += 1;
        term = ((term * &fraction) >> working) / index;
    }
    let mut exponent = -working;
    for _ in 0..halvings {
        let square = &mantissa * &mantissa;
        let excess = square.bits() as i64 - working;
        mantissa = square >> excess;
        exponent = 2 * exponent + excess;
    }
    (mantissa, exponent)
}

/// The natural logarithm of a positive finite numeric, in fixed point.
pub(super) fn ln(value: &Numeric, bits: i64) -> BigInt {
    const GUESS_BITS: i64 = 40;
    // With `g` a guess at the result, `value / e^g` is so near 1 that the series for its
    // logarithm, 2 atanh((x - 1) / (x + 1)), gains 60 bits or more with each term.
    let coefficient = value.big_at(value.scale());
    let dropped = coefficient.bits().saturating_sub(64);
    let leading = (&*coefficient >> dropped).to_f64().expect("64 bits fit a double");
    let guess = leading.ln() + dropped as f64 * LN_2 - f64::from(value.scale()) * LN_10;
    let guess = BigInt::from((guess * (1_i64 << GUESS_BITS) as f64) as i64) << (bits - GUESS_BITS);

    let (mantissa, exponent) = exp(&-&guess, bits);
    let near_one =
        shift(&*coefficient * mantissa, exponent + bits) / big_power_of_ten(value.scale());
    let one = BigInt::one() << bits;
    let mut power: BigInt = ((&near_one - &one) << bits) / (near_one + one);
    let square = (&power * &power) >> bits;
    let mut sum = BigInt::zero();
    for divisor in (1_u32..).step_by(2) {
        let term = &power / divisor;
        if term.is_zero() {
            break;
        }
        sum += term;
        power = (power * &square) >> bits;
    }
    guess + (sum << 1)
}
