//! Any JSON text to canonical text, in one pass with no tree.
//!
//! An object's members are written as they arrive, and rearranged only if they are out of order.

use std::cell::RefCell;

use jiter::{Jiter, JiterError, Peek};
use smallvec::SmallVec;

use super::{MAX_DEPTH, quoted_key_order, too_deep, write_string};
use crate::{Arena, Datum, Error, Numeric, Result, error, text};

/// PostgreSQL's limit on a document. Exponents let a short input grow far beyond its own size.
const MAX_BYTES: usize = (1 << 28) - 1;
/// The most memory that a thread keeps between documents.
const KEPT_SCRATCH_BYTES: usize = 1 << 16;

/// Appends the canonical text of a JSON document. An error leaves `out` as it was.
///
/// Unlike PostgreSQL, the tokenizer refuses a number with over 4300 digits before its point.
pub fn parse(input: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    let mut parser = Parser { reader: Jiter::new(input), out, start };
    let parsed = parser.document();
    parsed.map_err(|failure| {
        out.truncate(start);
        failure.into_error(input)
    })
}

/// As [`parse`], into an arena.
pub fn parse_datum<'a>(input: &[u8], arena: &'a Arena) -> Result<Datum<'a>> {
    thread_local! {
        static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    SCRATCH.with_borrow_mut(|scratch| {
        let datum = parse(input, scratch).map(|()| Datum::Jsonb(arena.alloc_slice_copy(scratch)));
        scratch.clear();
        scratch.shrink_to(KEPT_SCRATCH_BYTES);
        datum
    })
}

pub(super) enum Failure {
    Syntax(JiterError),
    Refused(Error),
}

impl Failure {
    pub(super) fn into_error(self, input: &[u8]) -> Error {
        match (text::from_utf8(input), self) {
            (Err(error), _) | (_, Failure::Refused(error)) => error,
            (_, Failure::Syntax(error)) => syntax_error(input, &error),
        }
    }
}

impl From<JiterError> for Failure {
    fn from(error: JiterError) -> Failure {
        Failure::Syntax(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Refused(error)
    }
}

struct Parser<'a> {
    reader: Jiter<'a>,
    out: &'a mut Vec<u8>,
    /// Where the document begins in `out`.
    start: usize,
}

/// Where one `"key": value` lies in the output.
struct Member {
    start: usize,
    key_end: usize,
    end: usize,
}

impl Parser<'_> {
    fn document(&mut self) -> Result<(), Failure> {
        let first = self.reader.peek()?;
        self.value(first, 0)?;
        Ok(self.reader.finish()?)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<(), Failure> {
        match peek {
            Peek::Null => {
                self.reader.known_null()?;
                self.out.extend_from_slice(b"null");
            }
            Peek::True | Peek::False => {
                let value = self.reader.known_bool(peek)?;
                self.out.extend_from_slice(if value { b"true" } else { b"false" });
            }
            Peek::String => push_string(self.out, self.reader.known_str()?)?,
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(too_deep().into()),
            Peek::Array => self.array(depth + 1)?,
            Peek::Object => self.object(depth + 1)?,
            _ => push_number(self.out, self.reader.known_number_bytes(peek)?)?,
        }
        if self.out.len() - self.start > MAX_BYTES {
            let message = format_args!("jsonb value exceeds the maximum of {MAX_BYTES} bytes");
            return Err(error!(ProgramLimitExceeded, "{message}").into());
        }
        Ok(())
    }

    fn array(&mut self, depth: usize) -> Result<(), Failure> {
        self.out.push(b'[');
        let mut next = self.reader.known_array()?;
        while let Some(peek) = next {
            self.value(peek, depth)?;
            next = self.reader.array_step()?;
            if next.is_some() {
                self.out.extend_from_slice(b", ");
            }
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Result<(), Failure> {
        self.out.push(b'{');
        let mut members = SmallVec::<[Member; 16]>::new();
        let mut next = self.reader.known_object()?;
        while let Some(key) = next {
            if !members.is_empty() {
                self.out.extend_from_slice(b", ");
            }
            let start = self.out.len();
            push_string(self.out, key)?;
            let key_end = self.out.len();
            self.out.extend_from_slice(b": ");
            let peek = self.reader.peek()?;
            self.value(peek, depth)?;
            members.push(Member { start, key_end, end: self.out.len() });
            next = self.reader.next_key()?;
        }
        sort_members(self.out, &mut members);
        self.out.push(b'}');
        Ok(())
    }
}

/// Puts the members that end `out` in key order, keeping the last of any that share a key.
fn sort_members(out: &mut Vec<u8>, members: &mut [Member]) {
    let order = |out: &[u8], a: &Member, b: &Member| {
        quoted_key_order(&out[a.start..a.key_end], &out[b.start..b.key_end])
    };
    if members.is_sorted_by(|a, b| order(out, a, b).is_lt()) {
        return;
    }
    let unsorted = members[0].start..out.len();
    members.sort_unstable_by(|a, b| order(out, a, b).then(a.start.cmp(&b.start)));
    for (index, member) in members.iter().enumerate() {
        match members.get(index + 1) {
            Some(next) if order(out, member, next).is_eq() => {}
            next => {
                out.extend_from_within(member.start..member.end);
                if next.is_some() {
                    out.extend_from_slice(b", ");
                }
            }
        }
    }
    out.drain(unsorted);
}

fn push_string(out: &mut Vec<u8>, string: &str) -> Result<()> {
    refuse_nul(string)?;
    write_string(out, string.as_bytes());
    Ok(())
}

#[inline]
pub(crate) fn refuse_nul(string: &str) -> Result<()> {
    if string.as_bytes().contains(&0) {
        return Err(error!(UntranslatableCharacter, "unsupported Unicode escape sequence")
            .with_detail("\\u0000 cannot be converted to text."));
    }
    Ok(())
}

fn push_number(out: &mut Vec<u8>, number: &[u8]) -> Result<()> {
    // A short number is already canonical, unless it has an exponent or may be a negative zero.
    if number.len() < 100
        && !number.starts_with(b"-0")
        && !number.iter().any(|byte| matches!(byte, b'e' | b'E'))
    {
        out.extend_from_slice(number);
    } else {
        Numeric::parse(text::from_utf8(number)?)?.write(out);
    }
    Ok(())
}

fn syntax_error(input: &[u8], error: &JiterError) -> Error {
    let detail = if error.index >= input.len() {
        "The input string ended unexpectedly.".to_owned()
    } else {
        format!("At byte {}: {}.", error.index + 1, error.error_type)
    };
    error!(InvalidTextRepresentation, "invalid input syntax for type json").with_detail(detail)
}
