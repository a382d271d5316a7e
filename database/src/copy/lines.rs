//! Finds where each line of text or CSV ends. A quoted or escaped line break ends nothing.
//!
//! No byte is scanned twice, however the client cuts its input into messages.

use freshet_sql::copy::{Format, Options};
use freshet_types::{Error, Result, error};

/// A line of just this ends the data.
pub const END_MARKER: &[u8] = b"\\.";

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    LineFeed,
    Return,
    Both,
}

/// The first line of some input.
pub struct Line<'a> {
    /// Without its ending.
    pub text: &'a [u8],
    /// With its ending.
    pub length: usize,
    /// How many lines an editor shows it as.
    pub height: u64,
}

pub struct LineFinder {
    /// `None` in the text format.
    quote: Option<u8>,
    escape: u8,
    /// How the first line ended.
    ending: Option<Ending>,
    /// How much of the current line has been scanned, and what holds at that point.
    scanned: usize,
    is_quoted: bool,
    is_escaped: bool,
    inner_breaks: u64,
}

impl LineFinder {
    pub fn new(options: &Options) -> LineFinder {
        let quote = Some(options.quote).filter(|_| options.format == Format::Csv);
        LineFinder {
            quote,
            escape: if quote.is_some() { options.escape } else { b'\\' },
            ending: None,
            scanned: 0,
            is_quoted: false,
            is_escaped: false,
            inner_breaks: 0,
        }
    }

    /// The first line, if all of it is there.
    pub fn find<'a>(&mut self, input: &'a [u8], is_last: bool) -> Result<Option<Line<'a>>> {
        let Some(end) = self.scan(input) else {
            if is_last && self.is_quoted {
                return Err(error!(BadCopyFileFormat, "unterminated CSV quoted field").with_hint(
                    "A quote on this line is never closed. Put a value that has a quote in \
                     quotes, and double the one inside; or name another character with QUOTE.",
                ));
            }
            return Ok((is_last && !input.is_empty()).then(|| self.take(input, input.len(), 0)));
        };
        let ending = match input[end..] {
            [b'\r'] if !is_last => return Ok(None),
            [b'\r', b'\n', ..] => Ending::Both,
            [b'\r', ..] => Ending::Return,
            _ => Ending::LineFeed,
        };
        let first = *self.ending.get_or_insert(ending);
        // CSV files that were joined or edited mix these two, which can mean nothing else there.
        let may_mix = self.quote.is_some() && ![first, ending].contains(&Ending::Return);
        if ending != first && !may_mix {
            return Err(self.stray(input[end]));
        }
        Ok(Some(self.take(input, end, if ending == Ending::Both { 2 } else { 1 })))
    }

    /// Goes on to the first line break that is not part of a value.
    fn scan(&mut self, input: &[u8]) -> Option<usize> {
        for (index, &byte) in input.iter().enumerate().skip(self.scanned) {
            let is_escaped = std::mem::take(&mut self.is_escaped);
            if matches!(byte, b'\n' | b'\r') {
                if !self.is_quoted && !is_escaped {
                    self.scanned = index;
                    return Some(index);
                }
                self.inner_breaks += u64::from(byte == b'\n');
            } else if !is_escaped && Some(byte) == self.quote {
                self.is_quoted = !self.is_quoted;
            } else if !is_escaped && byte == self.escape {
                self.is_escaped = self.is_quoted || self.quote.is_none();
            }
        }
        self.scanned = input.len();
        None
    }

    fn take<'a>(&mut self, input: &'a [u8], end: usize, ending_bytes: usize) -> Line<'a> {
        self.scanned = 0;
        let height = 1 + std::mem::take(&mut self.inner_breaks);
        Line { text: &input[..end], length: end + ending_bytes, height }
    }

    fn stray(&self, byte: u8) -> Error {
        let (name, escape) =
            if byte == b'\r' { ("carriage return", 'r') } else { ("newline", 'n') };
        let error = match self.quote {
            Some(_) => error!(BadCopyFileFormat, "unquoted {name} found in data")
                .with_hint(format!("Use quoted CSV field to represent {name}.")),
            None => error!(BadCopyFileFormat, "literal {name} found in data")
                .with_hint(format!("Use \"\\{escape}\" to represent {name}.")),
        };
        error.with_detail("The first line ends in another way.")
    }
}
