//! Time zones, from the database bundled in the binary, so that every machine agrees.

use std::fmt;
use std::sync::Arc;

use jiff::tz::{self, AmbiguousOffset, Offset};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::civil::DAYS_PER_CYCLE;
use super::output::write_offset;
use super::{MICROS_PER_DAY, MICROS_PER_SECOND, UNIX_EPOCH_MICROS, check_timestamp, is_infinite};
use crate::{Result, error};

/// The common abbreviations, each with its minutes east of Greenwich as PostgreSQL defines it.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i16)] = &[
    ("z", 0), ("utc", 0), ("gmt", 0), ("ut", 0), ("uct", 0), ("zulu", 0),
    ("acdt", 630), ("acst", 570), ("adt", -180), ("aedt", 660), ("aest", 600), ("akdt", -480),
    ("akst", -540), ("ast", -240), ("awst", 480), ("brst", -120), ("brt", -180), ("bst", 60),
    ("cdt", -300), ("cest", 120), ("cet", 60), ("cst", -360), ("eat", 180), ("edt", -240),
    ("eest", 180), ("eet", 120), ("est", -300), ("hkt", 480), ("hst", -600), ("ict", 420),
    ("idt", 180), ("ist", 120), ("jst", 540), ("kst", 540), ("mdt", -360), ("mest", 120),
    ("mesz", 120), ("met", 60), ("mez", 60), ("mst", -420), ("ndt", -150), ("nst", -210),
    ("nzdt", 780), ("nzst", 720), ("pdt", -420), ("pht", 480), ("pkt", 300), ("pst", -480),
    ("sast", 120), ("wat", 60), ("wet", 0),
];

/// A time zone. Two are equal if their names are.
#[derive(Clone, Default)]
pub struct TimeZone(Option<Arc<Named>>);

struct Named {
    name: String,
    rules: tz::TimeZone,
}

impl TimeZone {
    /// Coordinated Universal Time.
    pub const UTC: TimeZone = TimeZone(None);

    /// The zone that `SET TIME ZONE` means by `name`: an IANA name in any case, a number of hours
    /// east of Greenwich, or a POSIX rule such as `UTC+3`, whose offset counts westward.
    /// A POSIX rule with summer time must say when that is: PostgreSQL assumes the American dates,
    /// and so takes a misspelling such as `Europe/Par1s` for a zone.
    pub fn parse(name: &str) -> Result<TimeZone> {
        let zone = match name.parse::<f64>() {
            Ok(hours) if hours.is_finite() => TimeZone::fixed((hours * 3600.0) as i32),
            _ => TimeZone::find(name),
        };
        zone.ok_or_else(|| error!(InvalidParameterValue, "time zone \"{name}\" not recognized"))
    }

    /// The zone that is always this many seconds east of Greenwich, up to about a day.
    pub fn fixed(seconds_east: i32) -> Option<TimeZone> {
        let rules = tz::TimeZone::fixed(Offset::from_seconds(seconds_east).ok()?);
        let mut name = vec![b'<'];
        write_offset(&mut name, seconds_east, false);
        name.push(b'>');
        write_offset(&mut name, -seconds_east, false);
        Some(TimeZone::named(String::from_utf8_lossy(&name).into_owned(), rules))
    }

    /// The seconds east of Greenwich that an abbreviation such as `PST` stands for.
    pub fn abbreviation_offset(abbreviation: &str) -> Option<i32> {
        let entry = ABBREVIATIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(abbreviation));
        entry.map(|&(_, minutes)| i32::from(minutes) * 60)
    }

    /// Each abbreviation that is understood, in lower case, with its seconds east of Greenwich.
    pub fn abbreviations() -> impl Iterator<Item = (&'static str, i32)> {
        ABBREVIATIONS.iter().map(|&(name, minutes)| (name, i32::from(minutes) * 60))
    }

    /// Every zone that has an IANA name.
    pub fn all() -> impl Iterator<Item = TimeZone> {
        tz::db().available().filter_map(|name| TimeZone::find(name.as_str()))
    }

    /// Whether the zone is on summer time at an instant.
    pub fn is_summer_at(&self, instant: i64) -> bool {
        let rules = self.0.as_ref().map(|zone| &zone.rules);
        rules.is_some_and(|rules| rules.to_offset_info(equivalent(instant)).dst().is_dst())
    }

    pub(super) fn find(name: &str) -> Option<TimeZone> {
        if name.eq_ignore_ascii_case("utc") {
            return Some(TimeZone::UTC);
        }
        if let Ok(rules) = tz::db().get(name)
            && let Some(name) = rules.iana_name()
        {
            return Some(TimeZone::named(name.to_owned(), rules));
        }
        let name = name.to_ascii_uppercase();
        let rules = match posix_offset(&name) {
            Some(offset) => tz::TimeZone::fixed(offset),
            None => tz::TimeZone::posix(&name).ok()?,
        };
        Some(TimeZone::named(name, rules))
    }

    fn named(name: String, rules: tz::TimeZone) -> TimeZone {
        TimeZone(Some(Arc::new(Named { name, rules })))
    }

    /// The name that `SHOW TIME ZONE` gives, which [`TimeZone::parse`] reads back.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("UTC", |zone| &zone.name)
    }

    /// How many seconds the zone's clocks are ahead of UTC at an instant.
    #[inline]
    pub fn offset_at(&self, instant: i64) -> i32 {
        self.0.as_ref().map_or(0, |zone| zone.rules.to_offset(equivalent(instant)).seconds())
    }

    /// Appends what the zone is called at an instant, such as `PDT`.
    pub fn write_abbreviation(&self, out: &mut Vec<u8>, instant: i64) {
        let Some(zone) = &self.0 else { return out.extend_from_slice(b"UTC") };
        match split_posix(&zone.name).filter(|_| zone.rules.to_fixed_offset().is_ok()) {
            Some((label, _)) if zone.rules.iana_name().is_none() => out.extend(label.bytes()),
            _ => out.extend(zone.rules.to_offset_info(equivalent(instant)).abbreviation().bytes()),
        }
    }

    /// What the zone's clocks show at an instant: `timestamptz` to `timestamp`.
    #[inline]
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        if is_infinite(instant) {
            return Ok(instant);
        }
        let offset = i64::from(self.offset_at(instant)) * MICROS_PER_SECOND;
        check_timestamp(i128::from(instant) + i128::from(offset))
    }

    /// The instant at which the zone's clocks show `local`: `timestamp` to `timestamptz`. Where a
    /// change of the clocks allows two readings, PostgreSQL takes the later instant.
    #[inline]
    pub fn from_local(&self, local: i64) -> Result<i64> {
        if is_infinite(local) { Ok(local) } else { self.resolve(local.into()) }
    }

    /// As `from_local`, for a finite reading that may itself be out of range.
    #[inline]
    pub fn resolve(&self, local: i128) -> Result<i64> {
        let (Some(zone), Ok(reading)) = (&self.0, i64::try_from(local)) else {
            return check_timestamp(local);
        };
        let reading = Offset::UTC.to_datetime(equivalent(reading));
        let offset = match zone.rules.to_ambiguous_timestamp(reading).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        };
        check_timestamp(local - i128::from(offset.seconds()) * i128::from(MICROS_PER_SECOND))
    }

    /// Whether the zone's offset has never changed.
    pub(super) fn is_fixed(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|zone| zone.rules.following(jiff::Timestamp::MIN).next().is_none())
    }
}

/// A moment within jiff's ten thousand years at which every zone has the same offset as at
/// `timestamp`. Rules for the far future repeat with the calendar, and the far past has none.
fn equivalent(timestamp: i64) -> jiff::Timestamp {
    const CYCLE: i64 = DAYS_PER_CYCLE * MICROS_PER_DAY;
    let near = if timestamp > 2 * CYCLE { CYCLE + timestamp % CYCLE } else { timestamp };
    let seconds = (near.max(-4 * CYCLE) - UNIX_EPOCH_MICROS).div_euclid(MICROS_PER_SECOND);
    jiff::Timestamp::from_second(seconds).expect("the years 400 to 2800 are in range")
}

/// The label that starts a POSIX zone, and the rest.
fn split_posix(name: &str) -> Option<(&str, &str)> {
    let ends_label = |c: char| matches!(c, '0'..='9' | ',' | '+' | '-' | '\0');
    match name.strip_prefix('<') {
        Some(labelled) => labelled.split_once('>'),
        None => name.find(ends_label).map(|end| name.split_at(end)),
    }
}

/// The offset of a POSIX zone with no summer time. Unlike POSIX, PostgreSQL needs no label.
fn posix_offset(name: &str) -> Option<Offset> {
    let (_, offset) = split_posix(name)?;
    let mut parts = offset.strip_prefix(['+', '-']).unwrap_or(offset).split(':');
    let mut seconds = 0;
    for (unit, part) in [3600, 60, 1].into_iter().zip(&mut parts) {
        let count =
            part.parse::<u8>().ok().filter(|&count| count < 60 && !part.starts_with('+'))?;
        seconds += unit * i32::from(count);
    }
    let seconds_east = if offset.starts_with('-') { seconds } else { -seconds };
    Offset::from_seconds(seconds_east).ok().filter(|_| parts.next().is_none())
}

impl PartialEq for TimeZone {
    fn eq(&self, other: &TimeZone) -> bool {
        self.name() == other.name()
    }
}

impl Eq for TimeZone {}

impl fmt::Debug for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for TimeZone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for TimeZone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
        TimeZone::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
