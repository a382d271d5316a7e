//! The calls whose answers differ from PostgreSQL's on purpose. `docs/functions.md` lists them too.

use freshet_tests::Rows;

/// How many rows of a set are compared.
pub const MAX_ROWS: usize = 20;

/// An error's SQLSTATE and message.
pub struct Failure {
    pub state: String,
    pub message: String,
}

/// Rows of a type's name and a value.
pub type Answer = Result<Rows, Failure>;

/// A call, with Freshet's answer and PostgreSQL's.
pub struct Case {
    pub call: String,
    pub ours: Answer,
    pub theirs: Answer,
}

/// The reason, the names that it concerns (none for all), and the test for it.
type Difference = (&'static str, &'static str, fn(&Case) -> bool);

/// Edge values that PostgreSQL reads as POSIX rules, such as "the zone `\x`, 41 hours west".
const JUNK_ZONES: [&str; 8] =
    [r"\x41", "x41", "1e5", "1 day", "-0.5", "12:34:56.7", "2024-02-29", r#"{"a": 1}"#];

const DIFFERENCES: &[Difference] = &[
    (
        "PostgreSQL lacks the function",
        "array_contained array_contains array_distinct array_flatten array_is_intersect \
         array_is_overlap array_join array_max array_min array_overlaps array_sum coth is_json range",
        Case::is_addition,
    ),
    ("PostgreSQL needs the dimension", "array_length", |c| {
        c.call.ends_with("[])") && c.is_addition()
    }),
    ("pg_typeof names a struct's fields", "", |c| {
        c.rows_agree(|ours, theirs| {
            ours[0].as_ref().is_some_and(|name| name.starts_with("struct<"))
                && theirs[0].as_deref() == Some("record")
                && ours[1] == theirs[1]
        })
    }),
    ("an oidvector needs spaces between its numbers", "oidvector", |c| {
        c.refuses("22P02", "for type oid") && c.theirs.is_ok()
    }),
    ("an encoding has no other names", "pg_char_to_encoding", |c| {
        c.call.contains("'abc'") && c.value() == Some("-1")
    }),
    ("PostgreSQL overflows on the way", "", |c| {
        c.call.contains("._pg_numeric_") && c.call.ends_with("'-2147483648'::int4)") && c.is_sound()
    }),
    ("junk is no time zone", "", |c| {
        JUNK_ZONES.iter().any(|zone| c.refuses("22023", &format!("zone \"{zone}\" not recognized")))
    }),
    ("only advanced regular expressions are read", "", |c| {
        c.refuses("0A000", "option \"b\"") || c.refuses("0A000", "option \"e\"")
    }),
    ("abc names WIN1258, which is not converted", "convert_from convert_to", |c| {
        c.refuses("0A000", "encoding \"abc\"")
    }),
    ("array_fill takes a lower bound of 1, for one dimension", "array_fill", |c| {
        c.call.matches("]::int4[], ARRAY[").count() == 1
            && (c.refuses("0A000", "lower bound") || c.refuses("0A000", "number of dimensions"))
    }),
    ("pg_typeof names an array's dimensions", "array_fill", |c| {
        c.rows_agree(|ours, theirs| {
            let name = ours[0].as_ref().map(|name| name.trim_end_matches("[]").to_owned() + "[]");
            name == theirs[0] && ours[1] == theirs[1]
        })
    }),
    ("the last digit depends on the C library", "||/ cbrt erf erfc asinh acosh atanh", |c| {
        let bits = |row: &Row| Some(row[1].as_ref()?.parse::<f64>().ok()?.to_bits());
        c.rows_agree(|ours, theirs| {
            ours[0] == theirs[0]
                && bits(ours).zip(bits(theirs)).is_some_and(|(a, b)| a.abs_diff(b) <= 2)
        })
    }),
    ("PostgreSQL's negation wraps around", "right", |c| {
        c.call.ends_with("'-2147483648'::int4)") && c.value() == Some("")
    }),
    ("PostgreSQL's 32 bits of seconds wrap around", "timezone", |c| {
        c.call.contains("('2562047788 hours'::interval") && c.is_sound()
    }),
    ("PostgreSQL's 64 bits of microseconds wrap around", "+ - overlaps", |c| {
        c.call.contains("'2562047788 hours'::interval")
            && c.call.contains("::time")
            && !c.call.contains("::timestamp")
            && c.value().is_some()
    }),
    ("PostgreSQL's 32 bits of days wrap around", "to_char", |c| {
        let is_huge = |span| c.call.contains(&format!("('{span}'::interval"));
        (is_huge("178000000 years") || is_huge("2147483647 days"))
            && c.call.contains("DDD Q J")
            && c.is_sound()
    }),
    ("PostgreSQL 17 has no weeks in an interval", "extract date_part", |c| {
        c.refuses("0A000", "\"week\" not supported for type interval")
    }),
    (
        "PostgreSQL 17 counts the quarters of a negative interval otherwise",
        "extract date_part",
        |c| c.call.ends_with("('quarter'::text, '-1 year'::interval)") && c.value() == Some("1"),
    ),
    ("a series is computed ahead of its LIMIT", "generate_series", |c| {
        c.refuses("22008", "timestamp out of range")
            && c.call.contains("infinity")
            && c.fills_the_limit()
    }),
    ("PostgreSQL repeats a value for ever", "generate_series", |c| {
        c.refuses("22023", "series would never end") && c.fills_the_limit()
    }),
];

/// Why a call of `name` may differ as it does.
pub fn reason(name: &str, case: &Case) -> Option<&'static str> {
    let concerns = |names: &str| names.is_empty() || names.split(' ').any(|one| one == name);
    let found = DIFFERENCES.iter().find(|(_, names, applies)| concerns(names) && applies(case));
    found.map(|&(reason, ..)| reason)
}

type Row = [Option<String>];

impl Case {
    /// Whether the rows, or else the SQLSTATEs, are the same.
    pub fn agrees(&self) -> bool {
        match (&self.ours, &self.theirs) {
            (Err(ours), Err(theirs)) => ours.state == theirs.state,
            _ => self.rows_agree(|ours, theirs| ours == theirs),
        }
    }

    fn rows_agree(&self, agree: impl Fn(&Row, &Row) -> bool) -> bool {
        let (Ok(ours), Ok(theirs)) = (&self.ours, &self.theirs) else { return false };
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| agree(a, b))
    }

    fn value(&self) -> Option<&str> {
        self.ours.as_ref().ok()?.first()?[1].as_deref()
    }

    fn refuses(&self, state: &str, words: &str) -> bool {
        self.ours.as_ref().is_err_and(|error| error.state == state && error.message.contains(words))
    }

    /// Whether Freshet answered, or found fault with the values or their types.
    fn is_sound(&self) -> bool {
        self.ours.as_ref().err().is_none_or(|error| matches!(&error.state[..2], "22" | "42"))
    }

    fn fills_the_limit(&self) -> bool {
        self.theirs.as_ref().is_ok_and(|rows| rows.len() == MAX_ROWS)
    }

    fn is_addition(&self) -> bool {
        self.is_sound() && self.theirs.as_ref().is_err_and(|error| error.state == "42883")
    }
}
