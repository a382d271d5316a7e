//! One SQL value, borrowing its bytes from a row or an arena.

use crate::{Arena, Result, error};

/// The largest value that an expression may compute, and the largest array or struct.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// Refuses a value that has grown beyond [`MAX_VALUE_BYTES`].
#[inline]
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_VALUE_BYTES {
        return Ok(());
    }
    Err(error!(ProgramLimitExceeded, "computed value is too large")
        .with_detail(format!("The limit is {} MiB.", MAX_VALUE_BYTES >> 20)))
}

/// A SQL value. `==` compares representations: `1.0` and `1.00` differ, and NaN is unequal to
/// itself. SQL's equality and order are those of the value's key.
#[derive(Clone, Copy, Debug, PartialEq)]
// Beside a smaller tag the rest is copied in pieces that overlap, and the next read of it stalls.
#[repr(u64)]
pub enum Datum<'a> {
    /// NULL, of any type.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of any width; the column's type bounds it.
    Int(i64),
    /// A real.
    Float4(f32),
    /// A double precision number.
    Float8(f64),
    /// A numeric, in its packed form.
    Numeric(&'a [u8]),
    /// UTF-8 without NUL. It stays bytes so that unpacking a row validates nothing.
    Text(&'a [u8]),
    /// A bytea.
    Bytea(&'a [u8]),
    /// Days since 2000-01-01; the extremes of `i32` are the infinities.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 2000-01-01; the extremes of `i64` are the infinities.
    Timestamp(i64),
    /// As `Timestamp`, in UTC.
    Timestamptz(i64),
    /// An interval.
    Interval(Interval),
    /// A UUID.
    Uuid([u8; 16]),
    /// A jsonb document, as exactly the text that PostgreSQL prints for it.
    Jsonb(&'a [u8]),
    /// A `char(n)`: as `Text`, but its trailing spaces count in no comparison.
    Char(&'a [u8]),
    /// A json document, as the text that was given.
    Json(&'a [u8]),
    /// An array's elements, as a packed row.
    Array(&'a [u8]),
    /// A struct's fields, as a packed row.
    Struct(&'a [u8]),
    /// A value of a `reg*` type.
    Reg(NamedOid<'a>),
    /// Stands in for a list aggregate whose elements are stored elsewhere. The executor replaces
    /// it with the value before anything looks inside, so other code only ever copies it.
    ListRef(&'a [u8]),
}

const _: () = assert!(size_of::<Datum>() <= 24, "every column of a slice is an array of these");

impl Datum<'_> {
    /// Whether this is NULL.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Datum::Null)
    }

    /// A text value.
    pub fn text(text: &str) -> Datum<'_> {
        Datum::Text(text.as_bytes())
    }

    /// A value of a `reg*` type.
    pub fn reg<'a>(oid: u32, name: &str, arena: &'a Arena) -> Datum<'a> {
        let packed = [&oid.to_le_bytes(), name.as_bytes()].concat();
        Datum::Reg(NamedOid(arena.alloc_slice_copy(&packed)))
    }
}

/// An OID, which alone counts in comparisons, followed by how it prints. One that was read from a
/// client has yet to be looked up by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedOid<'a>(pub(crate) &'a [u8]);

impl<'a> NamedOid<'a> {
    /// The OID.
    pub fn oid(self) -> u32 {
        u32::from_le_bytes(*self.0.first_chunk().expect("it starts with the OID"))
    }

    /// How it prints, in UTF-8.
    pub fn name(self) -> &'a [u8] {
        &self.0[size_of::<u32>()..]
    }
}

/// A span of time. Months and days are kept apart because their length depends on the date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// Whole months.
    pub months: i32,
    /// Whole days.
    pub days: i32,
    /// The rest, in microseconds.
    pub micros: i64,
}
