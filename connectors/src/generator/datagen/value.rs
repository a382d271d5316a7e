//! Computes a column's values. Each is a function of its seed and its index, so a column costs
//! nothing unless it is read, and any row can be made without those before it.

use freshet_types::datetime::{self, MICROS_PER_DAY};
use freshet_types::{Datum, Interval, Numeric, Result, row};

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// How a column, a member of a struct or the elements of an array are made.
pub(super) struct Value {
    pub form: Form,
    pub seed: u64,
    /// The chance of NULL.
    pub null_rate: f64,
}

pub(super) enum Form {
    Null,
    Bool,
    Integer(Steps),
    /// In units of the last digit.
    Numeric {
        steps: Steps,
        scale: u8,
    },
    Float {
        low: f64,
        high: f64,
        is_sequence: bool,
        is_real: bool,
    },
    /// Letters and digits.
    Text {
        length: usize,
        datum: fn(&[u8]) -> Datum<'_>,
    },
    /// An object with one such string.
    Json {
        length: usize,
        datum: fn(&[u8]) -> Datum<'_>,
    },
    /// Up to `max_past` microseconds before `base`, or else before the row's own time.
    Moment {
        base: Option<i64>,
        max_past: i64,
        datum: fn(i64) -> Datum<'static>,
    },
    Time,
    Interval,
    Uuid,
    Array {
        length: u64,
        element: Box<Value>,
    },
    Struct(Vec<Value>),
}

/// Whole numbers from `low` on.
#[derive(Clone, Copy)]
pub(super) enum Steps {
    Sequence { low: i128, step: i128 },
    Random { low: i128, count: u128 },
}

/// Which value is wanted.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// How many of its kind come before it.
    pub index: u64,
    /// When its row enters the log.
    pub time: i64,
}

impl Value {
    /// Appends the value at `place`. An error appends nothing.
    pub fn push(&self, place: Place, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        let mut random = Random::new(self.seed, place.index);
        // Drawn in any case, so that the rate does not change the other values.
        let is_null = random.fraction() < self.null_rate;
        scratch.clear();
        let datum = match self.form {
            _ if is_null => Datum::Null,
            Form::Null => Datum::Null,
            Form::Bool => Datum::Bool(random.below(2) == 1),
            Form::Integer(steps) => Datum::Int(steps.at(place.index, &mut random) as i64),
            Form::Numeric { steps, scale } => {
                Numeric::new(steps.at(place.index, &mut random), scale).pack(scratch);
                Datum::Numeric(scratch)
            }
            Form::Float { low, high, is_sequence, is_real } => {
                let share = random.fraction();
                let value = match is_sequence {
                    true => low + place.index as f64,
                    false => (low * (1.0 - share) + high * share).clamp(low, high),
                };
                if is_real { Datum::Float4(value as f32) } else { Datum::Float8(value) }
            }
            Form::Text { length, datum } => {
                random.letters(length, scratch);
                datum(scratch)
            }
            Form::Json { length, datum } => {
                scratch.extend_from_slice(b"{\"value\": \"");
                random.letters(length, scratch);
                scratch.extend_from_slice(b"\"}");
                datum(scratch)
            }
            Form::Moment { base, max_past, datum } => {
                let past = random.below(max_past as u64 + 1);
                let time = i128::from(base.unwrap_or(place.time)) - i128::from(past);
                datum(datetime::check_timestamp(time)?)
            }
            Form::Time => Datum::Time(random.below(MICROS_PER_DAY as u64) as i64),
            Form::Interval => {
                let micros = random.below(MICROS_PER_DAY as u64) as i64;
                Datum::Interval(Interval { micros, ..Interval::default() })
            }
            Form::Uuid => Datum::Uuid(random.uuid()),
            Form::Array { length, ref element } => {
                let first = place.index.wrapping_mul(length);
                let mut places =
                    (0..length).map(|at| Place { index: first.wrapping_add(at), ..place });
                return row::push_array(out, |out| {
                    places.try_for_each(|place| element.push(place, scratch, out))
                });
            }
            Form::Struct(ref members) => {
                return row::push_struct(out, |out| {
                    members.iter().try_for_each(|member| member.push(place, scratch, out))
                });
            }
        };
        row::push(out, datum);
        Ok(())
    }

    /// About the most that one value takes.
    pub fn size_bytes(&self) -> u64 {
        const FIXED_BYTES: u64 = 16;
        FIXED_BYTES.saturating_add(match &self.form {
            Form::Text { length, .. } | Form::Json { length, .. } => *length as u64,
            Form::Array { length, element } => length.saturating_mul(element.size_bytes()),
            Form::Struct(members) => {
                members.iter().map(Value::size_bytes).fold(0, u64::saturating_add)
            }
            _ => 0,
        })
    }
}

impl Steps {
    fn at(self, index: u64, random: &mut Random) -> i128 {
        match self {
            Steps::Sequence { low, step } => low + i128::from(index) * step,
            Steps::Random { low, count } => match u64::try_from(count) {
                Ok(count) => low + i128::from(random.below(count)),
                Err(_) => low + (random.wide() % count) as i128,
            },
        }
    }
}

/// SplitMix64. It is written out because a library may change its numbers in any release.
struct Random(u64);

impl Random {
    const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

    fn new(seed: u64, index: u64) -> Random {
        Random(Random(Random(seed).next().wrapping_add(index.wrapping_mul(Self::GAMMA))).next())
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(Self::GAMMA);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn wide(&mut self) -> u128 {
        u128::from(self.next()) << 64 | u128::from(self.next())
    }

    fn below(&mut self, count: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(count)) >> 64) as u64
    }

    /// At least 0 and less than 1.
    fn fraction(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    fn letters(&mut self, length: usize, out: &mut Vec<u8>) {
        out.extend((0..length).map(|_| ALPHABET[self.below(ALPHABET.len() as u64) as usize]));
    }

    /// Of version 4.
    fn uuid(&mut self) -> [u8; 16] {
        let mut bytes = self.wide().to_be_bytes();
        bytes[6] = bytes[6] & 0x0f | 0x40;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        bytes
    }
}

/// The seed of a value that is given none, so that columns differ from each other.
pub(super) fn default_seed(path: &str) -> u64 {
    path.bytes().fold(0, |seed, byte| Random(seed ^ u64::from(byte)).next())
}
