//! `to_number`.
//!
//! Each piece of the template takes about one character of the input and keeps it if it is a digit,
//! the point or a sign. Like PostgreSQL, it passes over anything else without complaint.

use bumpalo::collections::String as ArenaString;
use freshet_types::{Datum, Numeric, Result, error};

use super::number_template::{NumberTemplate, Piece};
use super::skip_character;
use crate::kernel::{Context, Value};

/// The significant digits that PostgreSQL gives a negative power of ten.
const POWER_DIGITS: i32 = 16;

pub(super) fn to_number<'a>(
    template: &NumberTemplate,
    a: &[Datum<'a>],
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    if a[1].bytes().is_empty() {
        return Ok(Datum::Null);
    }
    if template.is_scientific || template.is_roman {
        let keyword = if template.is_roman { "RN" } else { "EEEE" };
        return Err(error!(FeatureNotSupported, "\"{keyword}\" not supported for input"));
    }
    let digits = ArenaString::new_in(context.arena);
    let mut reader = Reader { template, rest: a[0].bytes(), sign: None, digits, scale: None };
    for &piece in &template.pieces {
        reader.piece(piece);
    }
    let Reader { sign, mut digits, scale, .. } = reader;
    digits.insert(0, sign.map_or(' ', char::from));
    let (shift, scale) = (template.shift.unwrap_or(0), scale.unwrap_or(0));
    let number = Numeric::parse(digits.trim_end_matches('.'))?
        .fit((template.whole_digits + shift + scale) as u32, scale as i32)?;
    if template.shift.is_none() {
        return context.numeric(number);
    }
    let factor = Numeric::parse(&format!("1e-{shift}"))?.round(POWER_DIGITS + shift as i32)?;
    context.numeric(number.mul(&factor)?)
}

struct Reader<'a, 't> {
    template: &'t NumberTemplate,
    rest: &'a [u8],
    sign: Option<u8>,
    /// With the point, if one was read.
    digits: ArenaString<'a>,
    /// How many digits came after the point, once there is one.
    scale: Option<usize>,
}

impl Reader<'_, '_> {
    fn piece(&mut self, piece: Piece) {
        match (piece, self.rest) {
            (Piece::Digit | Piece::Zero | Piece::Point, _) => {
                self.digit(piece);
                self.rest = self.rest.get(1..).unwrap_or_default();
            }
            (Piece::Comma, [b',', rest @ ..]) if !self.template.is_filled => self.rest = rest,
            (Piece::Sign { minus: true, .. }, [sign @ b'-', rest @ ..])
            | (Piece::Sign { plus: true, .. }, [sign @ b'+', rest @ ..]) => {
                (self.sign, self.rest) = (Some(*sign), rest);
            }
            (Piece::Sign { .. } | Piece::Currency, _) => self.skip_decoration(),
            (Piece::Ordinal(_), _) if !self.template.has_point => {
                self.skip_decoration();
                self.skip_decoration();
            }
            (Piece::Literal(_), _) => skip_character(&mut self.rest),
            _ => {}
        }
    }

    fn skip_decoration(&mut self) {
        if !matches!(self.rest.first(), Some(b'0'..=b'9' | b'.' | b',' | b'+' | b'-')) {
            skip_character(&mut self.rest);
        }
    }

    fn has_digits(&self) -> bool {
        self.digits.len() > usize::from(self.scale.is_some())
    }

    /// Reads a place with the sign before or after it, and stops on the last character it used.
    fn digit(&mut self, piece: Piece) {
        let template = self.template;
        self.rest = self.rest.strip_prefix(b" ").unwrap_or(self.rest);
        if self.sign.is_none() && piece != Piece::Point && !self.has_digits() {
            match self.rest {
                [sign @ (b'-' | b'+'), rest @ ..] => (self.sign, self.rest) = (Some(*sign), rest),
                [b'<', rest @ ..] if template.has_brackets => {
                    (self.sign, self.rest) = (Some(b'-'), rest);
                }
                _ => {}
            }
        }
        let Some(&byte) = self.rest.first() else { return };
        let is_kept = match (byte, &mut self.scale) {
            (b'0'..=b'9', Some(scale)) if *scale == template.fraction_digits => return,
            (b'0'..=b'9', scale) => {
                *scale = scale.map(|scale| scale + 1);
                true
            }
            (b'.', scale @ None) if template.has_point => {
                *scale = Some(0);
                true
            }
            _ => false,
        };
        if is_kept {
            self.digits.push(byte.into());
        }
        if self.sign.is_some() || !self.has_digits() {
            return;
        }
        match self.rest {
            [_, sign @ (b'-' | b'+'), ..] if is_kept && template.anchor.is_some() => {
                (self.sign, self.rest) = (Some(*sign), &self.rest[1..]);
            }
            [sign @ (b'-' | b'+'), ..] if template.has_minus || template.has_plus => {
                self.sign = Some(*sign);
            }
            _ => {}
        }
    }
}
