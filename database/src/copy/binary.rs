//! The binary format: a header, then each row as a count and its values, then a count of -1.

use freshet_types::{Arena, Datum, Error, Field, Result, binary, error, row};

use super::input::{Chunk, Decoder, Destination, push_fitted};

pub const SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";
/// The flags that a reader must understand. None of them is known.
const CRITICAL_FLAGS: u32 = 0xffff_0000;
const NULL_LENGTH: i32 = -1;
const TRAILER: i16 = -1;

pub fn write_header(out: &mut Vec<u8>) {
    out.extend(SIGNATURE);
    // No flags, and no extension.
    out.extend([0; 8]);
}

pub fn write_row(out: &mut Vec<u8>, row: &[u8], fields: &[Field]) -> Result<()> {
    out.extend((fields.len() as i16).to_be_bytes());
    for (field, datum) in fields.iter().zip(row::datums(row)) {
        out.extend(NULL_LENGTH.to_be_bytes());
        if !datum.is_null() {
            let start = out.len();
            binary::write(out, &field.data_type, datum)?;
            // A row too long for this is refused when it is sent.
            let length = (out.len() - start) as i32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    Ok(())
}

pub fn write_trailer(out: &mut Vec<u8>) {
    out.extend(TRAILER.to_be_bytes());
}

pub struct BinaryDecoder<'a> {
    to: Destination<'a>,
    /// The number of the next row; 0 until the header has been read.
    line: u64,
    has_ended: bool,
    arena: Arena,
}

impl Decoder for BinaryDecoder<'_> {
    fn decode(&mut self, input: &[u8], is_last: bool, chunk: &mut Chunk) -> Result<Option<usize>> {
        let length = match self.line {
            0 => header_length(input, is_last)?,
            // As in PostgreSQL, the trailer may be left out.
            _ if input.is_empty() => None,
            _ if self.has_ended => return Err(self.bad("received copy data after EOF marker")),
            _ if input.starts_with(&TRAILER.to_be_bytes()) => {
                self.has_ended = true;
                return Ok(Some(size_of_val(&TRAILER)));
            }
            _ => match self.row_length(input)? {
                Some(length) => self.read_row(&input[..length], chunk).map(|()| Some(length))?,
                None if is_last => return Err(self.bad("unexpected EOF in COPY data")),
                None => None,
            },
        };
        self.line += u64::from(length.is_some());
        Ok(length)
    }

    fn line(&self) -> u64 {
        self.line.max(1)
    }
}

impl<'a> BinaryDecoder<'a> {
    pub fn new(to: Destination<'a>) -> BinaryDecoder<'a> {
        BinaryDecoder { to, line: 0, has_ended: false, arena: Arena::new() }
    }

    /// The length of the first row, if all of it is there.
    fn row_length(&self, input: &[u8]) -> Result<Option<usize>> {
        let mut rest = input;
        let Some(count) = take(&mut rest).map(i16::from_be_bytes) else { return Ok(None) };
        let expected = self.to.columns.len();
        if usize::try_from(count) != Ok(expected) {
            return Err(self.bad(&format!("row field count is {count}, expected {expected}")));
        }
        for column in self.to.columns {
            match take_value(&mut rest) {
                None => return Ok(None),
                Some(Err(error)) => return Err(error.during(self.to.column(self.line, column))),
                Some(Ok(_)) => {}
            }
        }
        Ok(Some(input.len() - rest.len()))
    }

    fn read_row(&mut self, row: &[u8], chunk: &mut Chunk) -> Result<()> {
        self.arena.reset();
        let mut rest = &row[size_of::<i16>()..];
        let values = std::iter::from_fn(|| take_value(&mut rest));
        chunk.rows.try_push_with(1, |out| {
            self.to.columns.iter().zip(values).try_for_each(|(column, value)| {
                let read = |bytes| binary::read(&column.data_type, bytes, &self.arena);
                let datum = value?.map_or(Ok(Datum::Null), read).map_err(|error| {
                    let hint = format!("The value must be exactly of type {}.", column.data_type);
                    error.with_hint(hint)
                });
                datum
                    .and_then(|datum| push_fitted(out, column, datum))
                    .map_err(|error| error.during(self.to.column(self.line, column)))
            })
        })?;
        chunk.lines.push(self.line);
        Ok(())
    }

    fn bad(&self, message: &str) -> Error {
        error!(BadCopyFileFormat, "{message}").during(self.to.line(self.line))
    }
}

/// The length of the header, if all of it is there.
fn header_length(input: &[u8], is_last: bool) -> Result<Option<usize>> {
    let mut rest = input;
    match take(&mut rest) {
        Some(signature) if signature == *SIGNATURE => {}
        None if !is_last => return Ok(None),
        _ => {
            return Err(error!(BadCopyFileFormat, "COPY file signature not recognized")
                .with_hint("FORMAT binary reads what COPY TO wrote with FORMAT binary."));
        }
    }
    if take(&mut rest).is_some_and(|flags| u32::from_be_bytes(flags) & CRITICAL_FLAGS != 0) {
        return Err(error!(BadCopyFileFormat, "unrecognized critical flags in COPY file header"));
    }
    match take_value(&mut rest) {
        Some(Ok(Some(_extension))) => Ok(Some(input.len() - rest.len())),
        None if !is_last => Ok(None),
        _ => Err(error!(BadCopyFileFormat, "invalid COPY file header (wrong length)")),
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// Takes a length and that many bytes, if they are all there. The inner `None` is NULL.
fn take_value<'a>(input: &mut &'a [u8]) -> Option<Result<Option<&'a [u8]>>> {
    Some(match i32::from_be_bytes(take(input)?) {
        NULL_LENGTH => Ok(None),
        length @ 0.. => Ok(Some(input.split_off(..length as usize)?)),
        _ => Err(error!(BadCopyFileFormat, "invalid field size")),
    })
}
