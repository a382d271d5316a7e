//! The offsets of RANGE frames, by the rules of PostgreSQL's `in_range` functions.
//!
//! The current row's value is moved by the offset, and the result is turned into a key. The order
//! of keys then takes care of NULL, NaN, the infinities and descending order.

use std::cmp::Ordering;

use freshet_plan::SortKey;
use freshet_types::datetime::{self, MICROS_PER_DAY, TimeZone};
use freshet_types::{Datum, Error, Interval, Numeric, Result, error, key, row};

use super::frame::Side;

/// How far the edge of a frame is from the current row's value.
#[derive(Clone)]
pub struct Distance {
    offset: Offset,
    /// FOLLOWING rather than PRECEDING.
    follows: bool,
    order: SortKey,
    zone: TimeZone,
}

#[derive(Clone)]
enum Offset {
    Integer(i64),
    Float(f64),
    Numeric(Numeric),
    Interval(Interval),
}

/// A place in a partition's order: just before the rows with some key, or just after them.
#[derive(Default)]
pub struct Cut {
    key: Vec<u8>,
    is_after_key: bool,
    /// For packing a numeric.
    scratch: Vec<u8>,
}

impl Cut {
    /// Whether it is after the rows with this order key.
    pub fn is_after(&self, key: &[u8]) -> bool {
        key.cmp(&self.key).then(if self.is_after_key { Ordering::Less } else { Ordering::Greater })
            == Ordering::Less
    }

    /// Bytes that sort as cuts do.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.key[..], &[self.is_after_key.into()]].concat()
    }

    /// Moves it past the rows with this order key, unless it is after them already.
    pub fn pass(&mut self, key: &[u8]) {
        if !self.is_after(key) {
            key.clone_into(&mut self.key);
            self.is_after_key = true;
        }
    }
}

/// A moved value, and how the true result compares with it, as its type may be unable to hold that.
type Moved<'a> = (Datum<'a>, Ordering);

impl Distance {
    pub fn new(offset: Datum, follows: bool, order: SortKey, zone: TimeZone) -> Distance {
        let offset = match offset {
            Datum::Int(offset) => Offset::Integer(offset),
            Datum::Float8(offset) => Offset::Float(offset),
            Datum::Numeric(packed) => Offset::Numeric(Numeric::unpack(packed)),
            Datum::Interval(offset) => Offset::Interval(offset),
            _ => unreachable!("the binder gives a RANGE offset one of these types"),
        };
        Distance { offset, follows, order, zone }
    }

    /// A distance in one direction that goes at least as far as this one ever does, and by which
    /// a later row always gets further. Months and days lack that, as their lengths vary.
    pub fn envelope(&self, follows: bool) -> Option<Distance> {
        let mut envelope = Distance { follows, ..self.clone() };
        if let Offset::Interval(interval @ Interval { months, days, micros }) = self.offset
            && (months, days) != (0, 0)
            && !interval.is_infinite()
        {
            // Two more days cover any change of a zone's clocks.
            let longest_days = 31 * i64::from(months).abs() + i64::from(days).abs() + 2;
            let longest = longest_days.saturating_mul(MICROS_PER_DAY);
            let longest = longest.checked_add(micros.saturating_abs()).filter(|n| *n < i64::MAX);
            envelope.offset = Offset::Interval(match longest {
                Some(micros) => Interval { months: 0, days: 0, micros },
                None => Interval::INFINITY,
            });
            // With mixed signs it may turn out to point the other way.
            if months < 0 || days < 0 || micros < 0 {
                return Some(envelope);
            }
        }
        (follows == self.follows).then_some(envelope)
    }

    /// The same distance in the other direction.
    pub fn reversed(&self) -> Distance {
        Distance { follows: !self.follows, ..self.clone() }
    }

    /// Sets `cut` to where this edge of the frame of `row` is.
    pub fn cut(&self, row: &[u8], side: Side, cut: &mut Cut) -> Result<()> {
        self.cut_from(row::datum(row, self.order.column), side, cut)
    }

    /// As [`Distance::cut`], for a row with this value in the ordering column.
    pub fn cut_from(&self, base: Datum, side: Side, cut: &mut Cut) -> Result<()> {
        let SortKey { descending, nulls_first, .. } = self.order;
        let is_end = side == Side::End;
        let step = Step { adds: self.follows != descending, is_upper: is_end != descending };
        let (value, excess) = match (base, &self.offset) {
            (Datum::Null, _) => (Datum::Null, Ordering::Equal),
            (Datum::Int(base), Offset::Integer(offset)) => {
                step.integer(base, *offset, Datum::Int)?
            }
            (Datum::Float4(base), Offset::Float(offset)) => step.float(base.into(), *offset)?,
            (Datum::Float8(base), Offset::Float(offset)) => step.float(base, *offset)?,
            (Datum::Numeric(base), Offset::Numeric(offset)) => {
                cut.scratch.clear();
                step.numeric(&Numeric::unpack(base), offset)?.pack(&mut cut.scratch);
                (Datum::Numeric(&cut.scratch), Ordering::Equal)
            }
            (base, Offset::Interval(offset)) => step.temporal(base, *offset, &self.zone)?,
            _ => unreachable!("the binder matches a RANGE offset to the ordering column"),
        };
        cut.key.clear();
        key::push_ordered(&mut cut.key, value, descending, nulls_first);
        cut.is_after_key = if excess.is_eq() { is_end } else { excess.is_gt() != descending };
        Ok(())
    }
}

/// The arithmetic of one edge, in terms of values rather than of the order of rows.
#[derive(Clone, Copy)]
struct Step {
    adds: bool,
    /// The frame holds the values below the edge. Where two infinities would cancel, it holds all.
    is_upper: bool,
}

impl Step {
    fn integer(
        self,
        base: i64,
        offset: i64,
        datum: fn(i64) -> Datum<'static>,
    ) -> Result<Moved<'static>> {
        if offset < 0 {
            return Err(invalid_size());
        }
        let exact = i128::from(base) + i128::from(if self.adds { offset } else { -offset });
        let nearest = exact.clamp(i64::MIN.into(), i64::MAX.into());
        Ok((datum(nearest as i64), exact.cmp(&nearest)))
    }

    /// A real is moved as a double, and the two have the same keys.
    fn float(self, base: f64, offset: f64) -> Result<Moved<'static>> {
        if offset.is_nan() || offset < 0.0 {
            return Err(invalid_size());
        }
        let mut moved = if self.adds { base + offset } else { base - offset };
        if moved.is_nan() && !base.is_nan() {
            moved = if self.is_upper { f64::INFINITY } else { f64::NEG_INFINITY };
        }
        Ok((Datum::Float8(moved), Ordering::Equal))
    }

    fn numeric(self, base: &Numeric, offset: &Numeric) -> Result<Numeric> {
        if offset.is_nan() || offset.is_negative() {
            return Err(invalid_size());
        }
        let moved = if self.adds { base.add(offset)? } else { base.sub(offset)? };
        Ok(match moved.is_nan() && !base.is_nan() {
            true if self.is_upper => Numeric::INFINITY,
            true => Numeric::NEGATIVE_INFINITY,
            false => moved,
        })
    }

    fn temporal(self, base: Datum, offset: Interval, zone: &TimeZone) -> Result<Moved<'static>> {
        let moved = match base {
            // A time ignores months and days, and does not wrap around midnight.
            Datum::Time(base) => return self.integer(base, offset.micros, Datum::Time),
            _ if offset.span_micros() < 0 => return Err(invalid_size()),
            Datum::Date(base) => {
                let moved =
                    self.instant(datetime::date_to_timestamp(base)?, offset, &TimeZone::UTC)?;
                let excess = datetime::timestamp_to_time(moved).unwrap_or(0).cmp(&0);
                return Ok((Datum::Date(datetime::timestamp_to_date(moved)), excess));
            }
            Datum::Timestamp(base) => {
                Datum::Timestamp(self.instant(base, offset, &TimeZone::UTC)?)
            }
            Datum::Timestamptz(base) => Datum::Timestamptz(self.instant(base, offset, zone)?),
            Datum::Interval(base) => Datum::Interval(self.interval(base, offset)?),
            _ => unreachable!("the binder gives an interval only to dates, times and intervals"),
        };
        Ok((moved, Ordering::Equal))
    }

    fn instant(self, base: i64, offset: Interval, zone: &TimeZone) -> Result<i64> {
        if offset.is_infinite() && base == if self.adds { i64::MIN } else { i64::MAX } {
            return Ok(if self.is_upper { i64::MAX } else { i64::MIN });
        }
        datetime::timestamptz_add(base, if self.adds { offset } else { offset.neg()? }, zone)
    }

    fn interval(self, base: Interval, offset: Interval) -> Result<Interval> {
        let (lowest, highest) = (Interval::NEGATIVE_INFINITY, Interval::INFINITY);
        if offset.is_infinite() && base == if self.adds { lowest } else { highest } {
            return Ok(if self.is_upper { highest } else { lowest });
        }
        if self.adds { base.add(offset) } else { base.sub(offset) }
    }
}

fn invalid_size() -> Error {
    error!(
        InvalidPrecedingOrFollowingSize,
        "invalid preceding or following size in window function"
    )
}
