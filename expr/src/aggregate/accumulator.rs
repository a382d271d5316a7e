//! The running state of count, sum and avg.
//!
//! The state is exact, so its result depends only on the net weight of each input, never on the
//! order of the changes. Nothing fails until the result is read. The encoded form is stored.

use freshet_types::{
    Arena, DataType, Datum, Error, Interval, Numeric, Result, Weight, error, varint,
};

use super::float_sum::{FloatSum, NonFinite};
use super::numeric_sum::NumericSum;
use super::{AggregateFunction, Operation};
use crate::kernel::Value;
use crate::scalar::{float_overflow, narrow_float, out_of_range};

/// The state of one count, sum or average for one group.
#[derive(Clone, Debug)]
pub struct Accumulator {
    /// The total weight of the inputs that are not NULL.
    count: Weight,
    sum: Sum,
}

const _: () = assert!(size_of::<Accumulator>() <= 32);

#[derive(Clone, Debug)]
enum Sum {
    Nothing,
    /// The bytes of an `i128`, whose alignment would make the state larger.
    Integer([u8; 16]),
    Float(Box<FloatSum>),
    Numeric(Box<NumericSum>),
    Interval(Box<IntervalSum>),
}

impl Accumulator {
    pub(super) fn new(argument: Option<&DataType>) -> Accumulator {
        let sum = match argument {
            Some(DataType::Int2 | DataType::Int4 | DataType::Int8) => Sum::Integer([0; 16]),
            Some(DataType::Float4 | DataType::Float8) => Sum::Float(Box::default()),
            Some(DataType::Numeric) => Sum::Numeric(Box::default()),
            Some(DataType::Interval) => Sum::Interval(Box::default()),
            _ => Sum::Nothing,
        };
        Accumulator { count: 0, sum }
    }

    /// Adds `weight` copies of a value, or retracts them if it is negative. NULL is ignored, so
    /// `count(*)` is given TRUE.
    #[inline]
    pub fn add(&mut self, value: Datum<'_>, weight: Weight) {
        if value.is_null() {
            return;
        }
        self.count = self.count.wrapping_add(weight);
        match (&mut self.sum, value) {
            (Sum::Nothing, _) => {}
            (Sum::Integer(sum), _) => {
                *sum = add_product(i128::from_le_bytes(*sum), value.int(), weight).to_le_bytes();
            }
            (Sum::Float(sum), _) => sum.add(value.float(), weight),
            (Sum::Numeric(sum), Datum::Numeric(packed)) => sum.add(packed, weight),
            (Sum::Numeric(_), _) => unreachable!("the argument has the aggregate's type"),
            (Sum::Interval(sum), _) => sum.add(value.interval(), weight),
        }
    }

    /// The result of `function`, which must be the one that made this accumulator.
    pub fn finish<'a>(&self, function: &AggregateFunction, arena: &'a Arena) -> Result<Datum<'a>> {
        let averages = function.0.operation == Operation::Average;
        let result_type = function.result_type();
        let numeric = |sum: Numeric| {
            Ok(if averages { sum.div(&self.count.into())? } else { sum }.to_datum(arena))
        };
        match &self.sum {
            Sum::Nothing => Ok(Datum::Int(self.count)),
            _ if self.count == 0 => Ok(Datum::Null),
            Sum::Integer(sum) => match (i128::from_le_bytes(*sum), result_type) {
                (sum, DataType::Numeric) => numeric(sum.into()),
                (sum, _) => sum.try_into().map(Datum::Int).map_err(|_| out_of_range(result_type)),
            },
            Sum::Float(sum) => match sum.total().ok_or_else(float_overflow)? {
                sum if averages => Ok(Datum::Float8(sum / self.count as f64)),
                sum if *result_type == DataType::Float4 => narrow_float(sum),
                sum => Ok(Datum::Float8(sum)),
            },
            Sum::Numeric(sum) => numeric(sum.total()?),
            Sum::Interval(sum) if averages => {
                sum.total()?.div(self.count as f64).map(Datum::Interval)
            }
            Sum::Interval(sum) => sum.total().map(Datum::Interval),
        }
    }

    /// Appends the state, for [`AggregateFunction::decode`] to read.
    pub fn encode(&self, out: &mut Vec<u8>) {
        varint::put_signed(out, self.count);
        match &self.sum {
            Sum::Nothing => {}
            Sum::Integer(sum) => put_wide(out, i128::from_le_bytes(*sum)),
            Sum::Float(sum) => sum.encode(out),
            Sum::Numeric(sum) => sum.encode(out),
            Sum::Interval(sum) => {
                sum.infinite.encode(out);
                sum.fields.iter().for_each(|&field| put_wide(out, field));
            }
        }
    }

    pub(super) fn decode(argument: Option<&DataType>, input: &mut &[u8]) -> Accumulator {
        let mut state = Accumulator::new(argument);
        state.count = varint::take_signed(input);
        match &mut state.sum {
            Sum::Nothing => {}
            Sum::Integer(sum) => *sum = take_wide(input).to_le_bytes(),
            Sum::Float(sum) => **sum = FloatSum::decode(input),
            Sum::Numeric(sum) => **sum = NumericSum::decode(input),
            Sum::Interval(sum) => {
                sum.infinite = NonFinite::decode(input);
                sum.fields = std::array::from_fn(|_| take_wide(input));
            }
        }
        state
    }

    /// The memory held outside the accumulator itself.
    pub fn heap_bytes(&self) -> usize {
        match &self.sum {
            Sum::Nothing | Sum::Integer(_) => 0,
            Sum::Float(sum) => sum.heap_bytes(),
            Sum::Numeric(sum) => sum.heap_bytes(),
            Sum::Interval(_) => size_of::<IntervalSum>(),
        }
    }
}

#[derive(Clone, Debug, Default)]
struct IntervalSum {
    /// Months, days and microseconds.
    fields: [i128; 3],
    infinite: NonFinite,
}

impl IntervalSum {
    fn add(&mut self, interval: Interval, weight: Weight) {
        if interval.is_infinite() {
            return self.infinite.add(f64::INFINITY.copysign(interval.micros as f64), weight);
        }
        let fields = [interval.months.into(), interval.days.into(), interval.micros];
        for (sum, field) in self.fields.iter_mut().zip(fields) {
            *sum = add_product(*sum, field, weight);
        }
    }

    fn total(&self) -> Result<Interval> {
        let overflow = || -> Error { error!(DatetimeFieldOverflow, "interval out of range") };
        let [months, days, micros] = self.fields;
        match (self.infinite.total(), months.try_into(), days.try_into(), micros.try_into()) {
            (Some(f64::INFINITY), ..) => Ok(Interval::INFINITY),
            (Some(f64::NEG_INFINITY), ..) => Ok(Interval::NEGATIVE_INFINITY),
            (None, Ok(months), Ok(days), Ok(micros)) => {
                let sum = Interval { months, days, micros };
                if sum.is_infinite() { Err(overflow()) } else { Ok(sum) }
            }
            _ => Err(overflow()),
        }
    }
}

/// Wrapping is exact in the end: the net sum of at most 2^63 rows fits.
#[inline]
fn add_product(sum: i128, value: i64, weight: Weight) -> i128 {
    sum.wrapping_add(i128::from(value) * i128::from(weight))
}

/// Appends the low half as a signed number, and then what the high half adds to that.
pub(super) fn put_wide(out: &mut Vec<u8>, value: i128) {
    let low = value as i64;
    varint::put_signed(out, low);
    varint::put_signed(out, (value.wrapping_sub(low.into()) >> 64) as i64);
}

pub(super) fn take_wide(input: &mut &[u8]) -> i128 {
    let low = varint::take_signed(input);
    (i128::from(varint::take_signed(input)) << 64).wrapping_add(low.into())
}
