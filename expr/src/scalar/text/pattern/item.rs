//! Reads the smallest parts of a pattern: characters, escapes and bracket expressions.
//!
//! A short class may stand for hundreds of ranges, so the ranges of a pattern are counted and bounded.

use freshet_types::Result;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, Look};

use super::parse::Parser;
use super::{class, invalid, too_complex};

/// The ranges of characters in all the classes of a pattern. `\w` has about 800.
const MAX_CLASS_RANGES: usize = 1 << 20;

const BAD_ESCAPE: &str = "invalid escape \\ sequence";
const BAD_RANGE: &str = "invalid character range";
const OPEN_BRACKET: &str = "brackets [] not balanced";

/// What an escape, or an item of a bracket expression, stands for.
pub(super) enum Item {
    /// It may be no character, and then matches nothing.
    Code(u32),
    Class(ClassUnicode),
    Constraint(Look),
    BackReference(usize),
}

impl<'s> Parser<'s> {
    /// Reads what follows a backslash.
    pub(super) fn escape(&mut self) -> Result<Item> {
        let after_backslash = self.rest;
        let letter = self.next().ok_or_else(|| invalid(BAD_ESCAPE))?;
        let code = match letter {
            'd' | 'D' => return self.shorthand("digit", letter),
            's' | 'S' => return self.shorthand("space", letter),
            'w' | 'W' => return self.shorthand("word", letter),
            'A' => return Ok(Item::Constraint(Look::Start)),
            'Z' => return Ok(Item::Constraint(Look::End)),
            'm' => return Ok(Item::Constraint(Look::WordStartUnicode)),
            'M' => return Ok(Item::Constraint(Look::WordEndUnicode)),
            'y' => return Ok(Item::Constraint(Look::WordUnicode)),
            'Y' => return Ok(Item::Constraint(Look::WordUnicodeNegate)),
            '0'..='9' => return self.numbered_escape(after_backslash),
            'a' => Some(0x07),
            'b' => Some(0x08),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'v' => Some(0x0b),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'e' => Some(0x1b),
            'B' => Some('\\'.into()),
            'c' => self.next().map(|c| u32::from(c) & 0x1f),
            'u' => self.hexadecimal(4, 4),
            'U' => self.hexadecimal(8, 8),
            'x' => self.hexadecimal(1, 255),
            _ => (!letter.is_ascii_alphabetic()).then_some(letter.into()),
        };
        code.map(Item::Code).ok_or_else(|| invalid(BAD_ESCAPE))
    }

    fn hexadecimal(&mut self, least: usize, most: usize) -> Option<u32> {
        let (code, length) = self.digits(16, most);
        (length >= least && code < i32::MAX as u32).then_some(code)
    }

    /// Digits refer to a group if there is only one of them or the group exists; else they are
    /// the octal code of a byte.
    fn numbered_escape(&mut self, digits: &'s str) -> Result<Item> {
        self.rest = digits;
        let (number, length) = self.digits(10, 255);
        if !digits.starts_with('0') && (length == 1 || number as usize <= self.group_count) {
            return Ok(Item::BackReference(number as usize));
        }
        self.rest = digits;
        match self.digits(8, if digits.starts_with(['0', '1', '2', '3']) { 3 } else { 2 }) {
            (_, 0) => Err(invalid(BAD_ESCAPE)),
            (code, _) => Ok(Item::Code(code)),
        }
    }

    /// A capital letter stands for the complement of its class.
    fn shorthand(&mut self, name: &str, letter: char) -> Result<Item> {
        let mut class = self.named_class(name)?;
        if letter.is_ascii_uppercase() {
            class.negate();
        }
        Ok(Item::Class(class))
    }

    fn named_class(&mut self, name: &str) -> Result<ClassUnicode> {
        let is_any_letter = self.flags.ignores_case && matches!(name, "lower" | "upper");
        let class = class::named(if is_any_letter { "alpha" } else { name });
        let class = class.ok_or_else(|| invalid("invalid character class"))?;
        self.spend(class.ranges().len())?;
        Ok(class.clone())
    }

    /// Reads what follows an opening bracket.
    pub(super) fn bracket(&mut self) -> Result<ClassUnicode> {
        let negated = self.take("^");
        let (mut ranges, mut is_first) = (Vec::new(), true);
        while is_first || !self.take("]") {
            if !is_first && self.takes_range_dash() {
                return Err(invalid(if self.rest.is_empty() { OPEN_BRACKET } else { BAD_RANGE }));
            }
            is_first = false;
            let class = match self.bracket_item()? {
                Item::Code(first) if self.takes_range_dash() => match self.bracket_item()? {
                    Item::Code(last) if first <= last => self.range(first, last)?,
                    _ => return Err(invalid(BAD_RANGE)),
                },
                Item::Code(code) => self.range(code, code)?,
                Item::Class(class) => class,
                Item::Constraint(_) | Item::BackReference(_) => return Err(invalid(BAD_ESCAPE)),
            };
            ranges.extend(class.iter().copied());
        }
        if negated && self.flags.stops_at_newline {
            ranges.push(ClassUnicodeRange::new('\n', '\n'));
        }
        let mut class = ClassUnicode::new(ranges);
        if negated {
            class.negate();
        }
        Ok(class)
    }

    /// A dash that comes last stands for itself.
    fn takes_range_dash(&mut self) -> bool {
        !self.rest.starts_with("-]") && self.take("-")
    }

    fn bracket_item(&mut self) -> Result<Item> {
        for (opening, closing) in [("[:", ":]"), ("[.", ".]"), ("[=", "=]")] {
            if !self.take(opening) {
                continue;
            }
            let (name, rest) =
                self.rest.split_once(closing).ok_or_else(|| invalid(OPEN_BRACKET))?;
            self.rest = rest;
            return match name.parse::<char>() {
                _ if opening == "[:" => self.named_class(name).map(Item::Class),
                Ok(c) => Ok(Item::Code(c.into())),
                Err(_) => Err(invalid("invalid collating element")
                    .with_hint("Write the character itself, not its name.")),
            };
        }
        match self.next().ok_or_else(|| invalid(OPEN_BRACKET))? {
            '\\' => self.escape(),
            c => Ok(Item::Code(c.into())),
        }
    }

    pub(super) fn character(&mut self, code: u32) -> Result<Hir> {
        Ok(Hir::class(Class::Unicode(self.range(code, code)?)))
    }

    /// The characters with these codes and, if case is ignored, their other cases.
    fn range(&mut self, first: u32, last: u32) -> Result<ClassUnicode> {
        let mut characters = (first..=last.min(char::MAX.into())).filter_map(char::from_u32);
        let Some(low) = characters.next() else { return Ok(ClassUnicode::empty()) };
        let high = characters.next_back().unwrap_or(low);
        let mut class = ClassUnicode::new([ClassUnicodeRange::new(low, high)]);
        if self.flags.ignores_case {
            // Folding visits every character of the range.
            self.spend((high as usize - low as usize) / 32)?;
            class.case_fold_simple();
        }
        Ok(class)
    }

    fn spend(&mut self, class_ranges: usize) -> Result<()> {
        self.class_ranges += class_ranges;
        if self.class_ranges > MAX_CLASS_RANGES { Err(too_complex()) } else { Ok(()) }
    }
}
