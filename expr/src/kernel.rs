//! The loop that applies a function to a slice of rows, and what a function may use.
//!
//! A function is written for one row. The loop is compiled around each function separately, so a
//! slice costs one indirect call if the function has its usual number of arguments. Values that a
//! function makes live in an arena, within limits.

pub use freshet_types::MAX_VALUE_BYTES;
pub(crate) use freshet_types::check_size;
use freshet_types::text::{Style, TimeZone};
use freshet_types::{Arena, DataType, Datum, Error, Interval, Numeric, Result, error, row};

use crate::Environment;

/// The most memory that the intermediate values of one row may take.
const MAX_ROW_SCRATCH_BYTES: usize = 8 * MAX_VALUE_BYTES;
/// The same for several rows together. Past it they are evaluated again, fewer at a time.
const MAX_SLICE_SCRATCH_BYTES: usize = 16 << 20;

/// The position of a row in its slice.
pub(crate) type RowIndex = u16;

/// The values of one expression over a slice.
#[derive(Clone, Copy)]
pub(crate) struct Vector<'a> {
    values: &'a [Datum<'a>],
    /// Zero for a constant, so that every row reads its one value without a branch.
    mask: RowIndex,
}

impl<'a> Vector<'a> {
    pub(crate) const NULL: Vector<'static> = Vector { values: &[Datum::Null], mask: 0 };

    pub(crate) fn new(values: &'a [Datum<'a>]) -> Vector<'a> {
        Vector { values, mask: RowIndex::MAX }
    }

    pub(crate) fn constant(value: &'a Datum<'a>) -> Vector<'a> {
        Vector { values: std::slice::from_ref(value), mask: 0 }
    }

    #[inline]
    pub(crate) fn get(&self, row: RowIndex) -> Datum<'a> {
        self.values[usize::from(row & self.mask)]
    }

    pub(crate) fn copy_to(&self, target: &mut [Datum<'a>], rows: &[RowIndex]) {
        rows.iter().for_each(|&row| target[usize::from(row)] = self.get(row));
    }
}

/// What a function may use besides its arguments.
pub(crate) struct Context<'a> {
    pub arena: &'a Arena,
    /// Holds the time zone that the call captured.
    pub style: &'a Style,
    /// The types of the arguments that the kernel is given.
    pub types: &'a [DataType],
    /// The one that the call was bound to, if any.
    pub environment: Option<&'a dyn Environment>,
    buffer: &'a mut Vec<u8>,
    /// The arena's size at which several rows must be parted. A row alone has none.
    crowded_at: usize,
    /// Counted apart from the arena, whose size depends on its past, so that a row which passes
    /// the limit once always does.
    built_bytes: usize,
}

impl<'a> Context<'a> {
    pub(crate) fn new(arena: &'a Arena, buffer: &'a mut Vec<u8>, rows: usize) -> Context<'a> {
        static UTC: Style = Style { time_zone: TimeZone::UTC, date_order: None };
        let crowded_at =
            if rows > 1 { arena.allocated_bytes() + MAX_SLICE_SCRATCH_BYTES } else { usize::MAX };
        Context {
            arena,
            style: &UTC,
            types: &[],
            environment: None,
            buffer,
            crowded_at,
            built_bytes: 0,
        }
    }

    pub(crate) fn environment(&self) -> Result<&'a dyn Environment> {
        self.environment
            .ok_or_else(|| Error::unsupported("reading the catalog or the session here"))
    }

    /// Whether the slice must be abandoned, with all its results and errors.
    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.arena.allocated_bytes() > self.crowded_at
    }

    /// Keeps the bytes that `write` appends to an empty buffer. A writer whose output may be many
    /// times its input calls [`check_size`] as it goes.
    #[inline]
    pub(crate) fn build(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<&'a [u8]> {
        self.check_room()?;
        self.buffer.clear();
        write(self.buffer)?;
        check_size(self.buffer.len())?;
        self.built_bytes += self.buffer.len();
        Ok(self.arena.alloc_slice_copy(self.buffer))
    }

    /// Counts a value that was put in the arena other than by [`Context::build`].
    pub(crate) fn count_built(&mut self, bytes: usize) -> Result<()> {
        self.built_bytes += bytes;
        self.check_room()
    }

    #[inline]
    fn check_room(&self) -> Result<()> {
        if self.built_bytes > MAX_ROW_SCRATCH_BYTES || self.is_crowded() {
            return Err(error!(OutOfMemory, "expression needs too much memory").with_detail(
                format!(
                    "The values computed for one row may take {} MiB in all.",
                    MAX_ROW_SCRATCH_BYTES >> 20
                ),
            ));
        }
        Ok(())
    }

    /// As [`Context::build`], for UTF-8 text.
    #[inline]
    pub(crate) fn text(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Datum<'a>> {
        self.build(write).map(Datum::Text)
    }

    /// As [`Context::build`], for the canonical text of a document.
    #[inline]
    pub(crate) fn jsonb(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Datum<'a>> {
        self.build(write).map(Datum::Jsonb)
    }

    /// As [`Context::build`], for the text of a json document.
    #[inline]
    pub(crate) fn json(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Datum<'a>> {
        self.build(write).map(Datum::Json)
    }

    /// As [`Context::build`], for the packed elements of an array.
    #[inline]
    pub(crate) fn array(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Datum<'a>> {
        self.build(write).map(Datum::Array)
    }

    /// As [`Context::build`], for the packed fields of a struct.
    #[inline]
    pub(crate) fn structure(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Datum<'a>> {
        self.build(write).map(Datum::Struct)
    }

    /// The array of these elements.
    pub(crate) fn array_of<'e>(
        &mut self,
        elements: impl IntoIterator<Item = Datum<'e>>,
    ) -> Result<Datum<'a>> {
        self.array(|out| push_all(out, elements))
    }

    /// As [`Context::build`], for a writer that builds other values meanwhile.
    pub(crate) fn build_around(
        &mut self,
        write: impl FnOnce(&mut Context<'a>, &mut Vec<u8>) -> Result<()>,
    ) -> Result<&'a [u8]> {
        let mut bytes = std::mem::take(self.buffer);
        bytes.clear();
        write(self, &mut bytes)?;
        self.build(|out| {
            *out = bytes;
            Ok(())
        })
    }

    #[inline]
    pub(crate) fn numeric(&self, value: Numeric) -> Result<Datum<'a>> {
        Ok(value.to_datum(self.arena))
    }
}

/// Appends values to a packed row, within the limit on a value's size.
pub(crate) fn push_all<'v>(
    out: &mut Vec<u8>,
    values: impl IntoIterator<Item = Datum<'v>>,
) -> Result<()> {
    values.into_iter().try_for_each(|value| {
        row::push(out, value);
        check_size(out.len())
    })
}

/// One call of a function over some rows of a slice.
pub(crate) struct Invocation<'a, 'i> {
    pub arguments: &'i [Vector<'a>],
    pub rows: &'i [RowIndex],
    /// Whether to skip the rows that have a NULL argument.
    pub strict: bool,
    /// All NULL at first, and left so for a row that is skipped or fails.
    pub results: &'i mut [Datum<'a>],
    pub errors: &'i mut Vec<(RowIndex, Error)>,
}

/// A function over a slice.
pub(crate) trait Kernel: Send + Sync {
    fn run<'a>(&self, invocation: Invocation<'a, '_>, context: &mut Context<'a>);

    /// The function of one row, for a caller that has dealt with NULLs.
    fn apply<'a>(&self, arguments: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>>;
}

/// A kernel from a table, or one made for a single call.
pub(crate) enum KernelRef {
    Shared(&'static dyn Kernel),
    Own(Box<dyn Kernel>),
}

impl std::ops::Deref for KernelRef {
    type Target = dyn Kernel;

    fn deref(&self) -> &Self::Target {
        match self {
            KernelRef::Shared(kernel) => *kernel,
            KernelRef::Own(kernel) => &**kernel,
        }
    }
}

/// A function of the values of one row.
pub(crate) trait RowFunction:
    for<'a> Fn(&[Datum<'a>], &mut Context<'a>) -> Result<Datum<'a>> + Send + Sync + 'static
{
}

impl<F> RowFunction for F where
    F: for<'a> Fn(&[Datum<'a>], &mut Context<'a>) -> Result<Datum<'a>> + Send + Sync + 'static
{
}

/// The kernel that calls `function` for each row. It is quickest with `N` arguments, which then
/// stay in registers.
pub(crate) fn rowwise<const N: usize>(function: impl RowFunction) -> Box<dyn Kernel> {
    Box::new(Rowwise::<_, N>(function))
}

struct Rowwise<F, const N: usize>(F);

impl<F: RowFunction, const N: usize> Kernel for Rowwise<F, N> {
    fn run<'a>(&self, invocation: Invocation<'a, '_>, context: &mut Context<'a>) {
        match <[Vector; N]>::try_from(invocation.arguments) {
            Ok(arguments) => Invocation { arguments: &arguments, ..invocation }
                .for_each_row(&mut [Datum::Null; N], |values| (self.0)(values, context)),
            Err(_) => run_with_any_arguments(self, invocation, context),
        }
    }

    fn apply<'a>(&self, arguments: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
        (self.0)(arguments, context)
    }
}

/// The loop for any other number of arguments. It is compiled once, and so makes an indirect call for
/// each row.
#[inline(never)]
fn run_with_any_arguments<'a>(
    kernel: &dyn Kernel,
    invocation: Invocation<'a, '_>,
    context: &mut Context<'a>,
) {
    let values = context.arena.alloc_slice_fill_copy(invocation.arguments.len(), Datum::Null);
    invocation.for_each_row(values, |values| kernel.apply(values, context));
}

impl<'a> Invocation<'a, '_> {
    /// `values` has room for the arguments of one row.
    #[inline]
    fn for_each_row(
        self,
        values: &mut [Datum<'a>],
        mut function: impl FnMut(&[Datum<'a>]) -> Result<Datum<'a>>,
    ) {
        for &row in self.rows {
            let mut any_null = false;
            for (value, argument) in values.iter_mut().zip(self.arguments) {
                *value = argument.get(row);
                any_null |= value.is_null();
            }
            if self.strict && any_null {
                continue;
            }
            match function(values) {
                // These arms store a result's parts one by one. The processor would stall on
                // copying whole what has just been written in parts.
                Ok(Datum::Text(text)) => self.results[usize::from(row)] = Datum::Text(text),
                Ok(Datum::Numeric(packed)) => {
                    self.results[usize::from(row)] = Datum::Numeric(packed)
                }
                Ok(Datum::Bool(value)) => self.results[usize::from(row)] = Datum::Bool(value),
                Ok(Datum::Int(value)) => self.results[usize::from(row)] = Datum::Int(value),
                Ok(result) => self.results[usize::from(row)] = result,
                Err(error) => self.errors.push((row, error)),
            }
        }
    }
}

/// As [`rowwise`], for a strict function of a timestamp and constants that gives the same for all the
/// moments in each `step` of microseconds. A stream's rows are close in time, so it is seldom called.
pub(crate) fn stepwise(step: i64, function: impl RowFunction) -> Box<dyn Kernel> {
    Box::new(Stepwise { step, function })
}

struct Stepwise<F> {
    step: i64,
    function: F,
}

impl<F: RowFunction> Kernel for Stepwise<F> {
    fn run<'a>(&self, invocation: Invocation<'a, '_>, context: &mut Context<'a>) {
        let Invocation { arguments, rows, results, errors, .. } = invocation;
        let Some(&first) = rows.first() else { return };
        let values = context.arena.alloc_slice_fill_iter(arguments.iter().map(|it| it.get(first)));
        let (mut moments, mut last) = (0..0, Datum::Null);
        for &row in rows.iter().filter(|&&row| !arguments[0].get(row).is_null()) {
            values[0] = arguments[0].get(row);
            let moment = values[0].micros();
            if !moments.contains(&moment) {
                match (self.function)(values, context) {
                    Ok(result) => last = result,
                    Err(error) => {
                        errors.push((row, error));
                        continue;
                    }
                }
                let start = moment.saturating_sub(moment.rem_euclid(self.step));
                moments = start..start.saturating_add(self.step);
            }
            results[usize::from(row)] = last;
        }
    }

    fn apply<'a>(&self, arguments: &[Datum<'a>], context: &mut Context<'a>) -> Result<Datum<'a>> {
        (self.function)(arguments, context)
    }
}

macro_rules! accessors {
    ($($name:ident -> $output:ty { $($pattern:pat => $value:expr),+ })+) => {
        /// Reads an argument as the type that its function's entry declares.
        pub(crate) trait Value<'a>: Copy {
            $(fn $name(self) -> $output;)+

            /// The elements of an array, or the fields of a struct.
            #[inline]
            fn elements(self) -> impl Iterator<Item = Datum<'a>> {
                row::datums(self.bytes())
            }
        }

        impl<'a> Value<'a> for Datum<'a> {
            $(#[inline]
            fn $name(self) -> $output {
                match self {
                    $($pattern => $value,)+
                    _ => unreachable!("resolution gives each argument its declared type"),
                }
            })+
        }
    };
}

accessors! {
    bool -> bool { Datum::Bool(value) => value }
    int -> i64 { Datum::Int(value) => value }
    oid -> u32 { Datum::Int(oid) => oid as u32, Datum::Reg(named) => named.oid() }
    float -> f64 { Datum::Float4(value) => value.into(), Datum::Float8(value) => value }
    numeric -> Numeric { Datum::Numeric(packed) => Numeric::unpack(packed) }
    bytes -> &'a [u8] {
        Datum::Text(bytes) | Datum::Char(bytes) | Datum::Bytea(bytes) => bytes,
        Datum::Jsonb(bytes) | Datum::Json(bytes) | Datum::Array(bytes) | Datum::Struct(bytes) => bytes
    }
    str -> &'a str {
        Datum::Text(bytes) | Datum::Char(bytes) | Datum::Jsonb(bytes) | Datum::Json(bytes) => {
            simdutf8::basic::from_utf8(bytes).expect("text is UTF-8")
        }
    }
    days -> i32 { Datum::Date(days) => days }
    micros -> i64 {
        Datum::Time(micros) | Datum::Timestamp(micros) | Datum::Timestamptz(micros) => micros
    }
    interval -> Interval { Datum::Interval(interval) => interval }
}
