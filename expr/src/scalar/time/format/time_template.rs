//! Templates for dates and times, such as `YYYY-MM-DD HH24:MI`.

use freshet_types::Result;
use freshet_types::datetime::{
    MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
};

use super::{Case, check_length, take_literal};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub(super) const ROMAN_MONTHS: [&str; 12] =
    ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];
pub(super) const ERAS: [&str; 2] = ["AD", "BC"];
pub(super) const DOTTED_ERAS: [&str; 2] = ["A.D.", "B.C."];
pub(super) const MERIDIEMS: [&str; 2] = ["AM", "PM"];
pub(super) const DOTTED_MERIDIEMS: [&str; 2] = ["A.M.", "P.M."];
/// The length of an abbreviated name of a month or a day.
pub(super) const SHORT: usize = 3;

/// What a keyword stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Number(Number),
    Era(&'static [&'static str; 2]),
    Meridiem(&'static [&'static str; 2]),
    MonthName {
        is_short: bool,
    },
    DayName {
        is_short: bool,
    },
    RomanMonth,
    YearWithComma,
    ZoneName,
    ZoneOffset,
    ZoneHours,
    ZoneMinutes,
    /// `FX`: from here on, the input must have the template's spacing.
    Exact,
}

/// A field that is a plain number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    Century,
    /// With this many digits.
    Year(u8),
    IsoYear(u8),
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    IsoWeek,
    DayOfYear,
    IsoDayOfYear,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    Julian,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    Millisecond,
    Microsecond,
    /// `FF1` to `FF6`.
    Fraction(u8),
}

/// A keyword comes before any that is a prefix of it.
#[rustfmt::skip]
const KEYWORDS: &[(&str, Field)] = {
    use self::Number::*;
    use Field::*;
    &[
        ("A.D.", Era(&DOTTED_ERAS)), ("B.C.", Era(&DOTTED_ERAS)),
        ("AD", Era(&ERAS)), ("BC", Era(&ERAS)),
        ("A.M.", Meridiem(&DOTTED_MERIDIEMS)), ("P.M.", Meridiem(&DOTTED_MERIDIEMS)),
        ("AM", Meridiem(&MERIDIEMS)), ("PM", Meridiem(&MERIDIEMS)),
        ("CC", Number(Century)),
        ("DAY", DayName { is_short: false }), ("DY", DayName { is_short: true }),
        ("DDD", Number(DayOfYear)), ("DD", Number(Day)), ("D", Number(DayOfWeek)),
        ("FF1", Number(Fraction(1))), ("FF2", Number(Fraction(2))), ("FF3", Number(Fraction(3))),
        ("FF4", Number(Fraction(4))), ("FF5", Number(Fraction(5))), ("FF6", Number(Fraction(6))),
        ("FX", Exact),
        ("HH24", Number(Hour24)), ("HH12", Number(Hour12)), ("HH", Number(Hour12)),
        ("IDDD", Number(IsoDayOfYear)), ("ID", Number(IsoDayOfWeek)), ("IW", Number(IsoWeek)),
        ("IYYY", Number(IsoYear(4))), ("IYY", Number(IsoYear(3))), ("IY", Number(IsoYear(2))),
        ("I", Number(IsoYear(1))), ("J", Number(Julian)),
        ("MI", Number(Minute)), ("MM", Number(Month)), ("MS", Number(Millisecond)),
        ("MONTH", MonthName { is_short: false }), ("MON", MonthName { is_short: true }),
        ("OF", ZoneOffset), ("Q", Number(Quarter)), ("RM", RomanMonth),
        ("SSSSS", Number(SecondOfDay)), ("SSSS", Number(SecondOfDay)), ("SS", Number(Second)),
        ("TZH", ZoneHours), ("TZM", ZoneMinutes), ("TZ", ZoneName), ("US", Number(Microsecond)),
        ("WW", Number(WeekOfYear)), ("W", Number(WeekOfMonth)),
        ("Y,YYY", YearWithComma), ("YYYY", Number(Year(4))), ("YYY", Number(Year(3))),
        ("YY", Number(Year(2))), ("Y", Number(Year(1))),
    ]
};

/// A keyword with its modifiers.
#[derive(Clone, Copy)]
pub(super) struct Keyword {
    pub name: &'static str,
    pub field: Field,
    pub case: Case,
    /// `FM`: no padding.
    pub is_filled: bool,
    /// `TM`: no padding of a name.
    pub is_translated: bool,
    /// `TH`.
    pub ordinal: Option<Case>,
}

impl Keyword {
    /// The keyword as the template has it, for messages.
    pub(super) fn written(&self) -> String {
        let mut name = Vec::new();
        self.case.write(&mut name, self.name);
        String::from_utf8_lossy(&name).into_owned()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Piece {
    Keyword(Keyword),
    /// An unquoted space or punctuation mark.
    Separator(char),
    Literal(char),
}

pub(super) struct TimeTemplate(pub Vec<Piece>);

impl TimeTemplate {
    pub(super) fn parse(mut rest: &str) -> Result<TimeTemplate> {
        check_length(rest)?;
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let is_filled = Case::strip_either(&mut rest, "FM").is_some();
            let is_translated = !is_filled && Case::strip_either(&mut rest, "TM").is_some();
            let Some((name, field, case)) = take_keyword(&mut rest) else {
                take_literal(&mut rest, |c, is_quoted| {
                    let separates = !is_quoted && u8::try_from(c).is_ok_and(is_separator);
                    pieces.push(if separates { Piece::Separator(c) } else { Piece::Literal(c) });
                });
                continue;
            };
            let ordinal = Case::strip_either(&mut rest, "TH");
            if ordinal.is_none() {
                // PostgreSQL accepts this modifier and gives it no effect.
                Case::Upper.strip(&mut rest, "SP");
            }
            let keyword = Keyword { name, field, case, is_filled, is_translated, ordinal };
            pieces.push(Piece::Keyword(keyword));
        }
        Ok(TimeTemplate(pieces))
    }

    /// The shortest unit of time that it shows, or a day.
    pub(super) fn step_micros(&self) -> i64 {
        use self::Number::*;
        let step = |piece: &Piece| match piece {
            Piece::Keyword(Keyword { field: Field::Number(number), .. }) => match number {
                Millisecond | Microsecond | Fraction(_) => 1,
                Second | SecondOfDay => MICROS_PER_SECOND,
                Minute => MICROS_PER_MINUTE,
                Hour12 | Hour24 => MICROS_PER_HOUR,
                _ => MICROS_PER_DAY,
            },
            Piece::Keyword(Keyword { field: Field::Meridiem(_), .. }) => MICROS_PER_HOUR,
            _ => MICROS_PER_DAY,
        };
        self.0.iter().map(step).min().unwrap_or(MICROS_PER_DAY)
    }
}

fn take_keyword(rest: &mut &str) -> Option<(&'static str, Field, Case)> {
    KEYWORDS.iter().find_map(|&(name, field)| {
        let is_name = matches!(field, Field::MonthName { .. } | Field::DayName { .. });
        let case = Case::strip_either(rest, name).or_else(|| {
            (is_name && Case::Capitalized.strip(rest, name)).then_some(Case::Capitalized)
        })?;
        Some((name, field, case))
    })
}

pub(super) fn is_separator(byte: u8) -> bool {
    byte.is_ascii_punctuation() || byte.is_ascii_whitespace()
}
