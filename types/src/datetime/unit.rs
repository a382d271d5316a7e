//! The units of time, and the other fields that `extract` can name.

use super::lexer::{self, WORD_BYTES};

/// A unit or a field. As far as `Millennium` they are in order of size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the variants are SQL's own names")]
pub enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    IsoYear,
    Julian,
    Epoch,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Zone,
    ZoneHour,
    ZoneMinute,
}

impl Unit {
    /// The unit that a word names, in any case. As in PostgreSQL, only ten letters count.
    pub fn named(word: &str) -> Option<Unit> {
        Some(match lexer::lower_case(word, &mut [0; WORD_BYTES]) {
            b"us" | b"usec" | b"usecs" | b"usecond" | b"useconds" | b"microsecon" => {
                Unit::Microsecond
            }
            b"ms" | b"msec" | b"msecs" | b"msecond" | b"mseconds" | b"millisecon" => {
                Unit::Millisecond
            }
            b"s" | b"sec" | b"secs" | b"second" | b"seconds" => Unit::Second,
            b"m" | b"min" | b"mins" | b"minute" | b"minutes" => Unit::Minute,
            b"h" | b"hr" | b"hrs" | b"hour" | b"hours" => Unit::Hour,
            b"d" | b"day" | b"days" => Unit::Day,
            b"w" | b"week" | b"weeks" => Unit::Week,
            b"mon" | b"mons" | b"month" | b"months" => Unit::Month,
            b"qtr" | b"quarter" => Unit::Quarter,
            b"y" | b"yr" | b"yrs" | b"year" | b"years" => Unit::Year,
            b"dec" | b"decs" | b"decade" | b"decades" => Unit::Decade,
            b"c" | b"cent" | b"century" | b"centuries" => Unit::Century,
            b"mil" | b"mils" | b"millennium" | b"millennia" => Unit::Millennium,
            b"isoyear" => Unit::IsoYear,
            b"j" | b"jd" | b"julian" => Unit::Julian,
            b"epoch" => Unit::Epoch,
            b"dow" => Unit::DayOfWeek,
            b"isodow" => Unit::IsoDayOfWeek,
            b"doy" => Unit::DayOfYear,
            b"timezone" => Unit::Zone,
            b"timezone_h" => Unit::ZoneHour,
            b"timezone_m" => Unit::ZoneMinute,
            _ => return None,
        })
    }

    /// This unit's bit in a set of units.
    pub(super) const fn bit(self) -> u32 {
        1 << self as u32
    }
}
