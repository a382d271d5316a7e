//! `to_char` of a number.
//!
//! The number is first rounded and printed plainly. Its characters are then dealt out to the
//! template's digits, from the left, after as many blanks as it is short of the template.

use std::io::Write;
use std::iter;

use freshet_types::{Datum, Numeric, Result, error};

use super::number_template::{Anchor, NumberTemplate, Piece};
use super::{Case, ordinal_suffix, push_literal};
use crate::kernel::{Context, Value};

const ROMAN_WIDTH: usize = 15;
#[rustfmt::skip]
const NUMERALS: [(i64, &str); 13] = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"), (50, "L"),
    (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
];

pub(super) fn to_char<'a>(
    template: &NumberTemplate,
    a: &[Datum<'a>],
    context: &mut Context<'a>,
) -> Result<Datum<'a>> {
    if template.is_scientific {
        return context.text(|out| write_scientific(out, template, a[0]));
    }
    if template.is_roman {
        return context.text(|out| {
            write_roman(out, template, a[0]);
            Ok(())
        });
    }
    let mut fraction_digits = template.fraction_digits;
    let plain = context.build(|out| {
        fraction_digits = write_plain(out, template, a[0])?;
        Ok(())
    })?;
    let (is_negative, mut number) = match plain {
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    let places = template.whole_digits + template.shift.unwrap_or(0);
    let blanks = places.checked_sub(number.iter().take_while(|&&byte| byte != b'.').count());
    if blanks.is_none() {
        let overflow = context.arena.alloc_slice_fill_copy(places + 1 + fraction_digits, b'#');
        overflow[places] = b'.';
        number = overflow;
    }
    let digits = [places, fraction_digits];
    let layout = Layout::new(template, number, is_negative, blanks.unwrap_or(0), digits);
    context.text(|out| layout.write(out))
}

fn exact(value: Datum<'_>) -> Option<Numeric> {
    match value {
        Datum::Int(value) => Some(value.into()),
        Datum::Numeric(_) => Some(value.numeric()),
        _ => None,
    }
}

/// Appends the rounded number, and returns how many digits it has after the point. A float gives
/// only the digits that its type always gets right.
fn write_plain(out: &mut Vec<u8>, template: &NumberTemplate, value: Datum<'_>) -> Result<usize> {
    let (shift, scale) = (template.shift.unwrap_or(0), template.fraction_digits);
    if let Some(mut number) = exact(value) {
        if shift > 0 {
            number = number.mul(&Numeric::parse(&format!("1e{shift}"))?)?;
        }
        number.round(scale as i32)?.write(out);
        return Ok(scale);
    }
    let factor = 10_f64.powi(shift as i32);
    let (number, reliable) = match value {
        Datum::Float4(number) => ((number * factor as f32).into(), f32::DIGITS),
        _ => (value.float() * factor, f64::DIGITS),
    };
    let write = |out: &mut Vec<u8>, number: f64, scale: usize| match number.is_finite() {
        true => write!(out, "{number:.scale$}").expect("a vector accepts every write"),
        false => Numeric::from_f64(number).write(out),
    };
    write(out, number.abs(), 0);
    let scale = scale.min((reliable as usize).saturating_sub(out.len()));
    out.clear();
    write(out, number, scale);
    Ok(scale)
}

fn write_scientific(out: &mut Vec<u8>, template: &NumberTemplate, value: Datum<'_>) -> Result<()> {
    let scale = template.fraction_digits;
    let (mantissa, exponent) = match exact(value) {
        Some(number) if number.is_finite() => {
            let text = number.abs().to_string();
            let point = text.find('.').unwrap_or(text.len()) as i32;
            let first = text.find(|c| !matches!(c, '0' | '.')).map_or(0, |first| first as i32);
            let exponent = point - first - i32::from(first < point);
            let mantissa = Numeric::parse(&format!("{number}e{}", -exponent))?;
            (mantissa.round(scale as i32)?.to_string(), exponent)
        }
        None if value.float().is_finite() => {
            // No float has more digits than this, and Rust's precision is limited.
            let text = format!("{:.*e}", scale.min(800), value.float());
            let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
            (mantissa.to_owned(), exponent.parse().unwrap_or(0))
        }
        _ => {
            out.push(b' ');
            out.extend(iter::repeat_n(b'#', template.whole_digits));
            out.push(b'.');
            out.extend(iter::repeat_n(b'#', scale + "e+00".len()));
            return Ok(());
        }
    };
    let space = if mantissa.starts_with('-') { "" } else { " " };
    write!(out, "{space}{mantissa}e{exponent:+03}").expect("a vector accepts every write");
    Ok(())
}

fn write_roman(out: &mut Vec<u8>, template: &NumberTemplate, value: Datum<'_>) {
    let number = match exact(value) {
        Some(number) => number.to_i64().unwrap_or(0),
        None => value.float().round_ties_even() as i64,
    };
    for piece in &template.pieces {
        match *piece {
            Piece::Literal(c) => push_literal(out, c),
            Piece::Roman(case) if (1..4000).contains(&number) => {
                let start = out.len();
                write_numerals(out, number, case);
                let written = out.len() - start;
                if !template.is_filled {
                    out.resize(start + ROMAN_WIDTH, b' ');
                    out[start..].rotate_left(written);
                }
            }
            Piece::Roman(_) => out.extend([b'#'; ROMAN_WIDTH]),
            _ => {}
        }
    }
}

fn write_numerals(out: &mut Vec<u8>, mut number: i64, case: Case) {
    for (worth, numeral) in NUMERALS {
        (0..number / worth).for_each(|_| case.write(out, numeral));
        number %= worth;
    }
}

/// The state of dealing a number out to a template.
struct Layout<'a> {
    template: &'a NumberTemplate,
    number: &'a [u8],
    is_negative: bool,
    /// How many of the template's digits come before the number's first.
    blanks: usize,
    /// Whether the number is below one, so that its leading zero can be left out.
    has_bare_zero: bool,
    /// Under `FM`, the last character of the number to be written.
    last_needed: Option<usize>,
    /// How many places are written before a sign that follows the digits.
    places_before_sign: usize,
    has_brackets: bool,
    sign_comes_last: bool,
    owes_sign: bool,
    /// How many places of the template, and characters of the number, are done.
    place: usize,
    taken: usize,
    is_after_digit: bool,
}

impl<'a> Layout<'a> {
    fn new(
        template: &'a NumberTemplate,
        number: &'a [u8],
        is_negative: bool,
        blanks: usize,
        [whole_digits, fraction_digits]: [usize; 2],
    ) -> Layout<'a> {
        let has_own_place = template.has_minus || template.has_plus;
        let shows_sign = is_negative || has_own_place || !template.is_filled;
        let owes_sign = !template.has_minus && (shows_sign || template.anchor.is_some());
        let last_needed = (template.is_filled && template.has_point && number.contains(&b'.'))
            .then(|| number.iter().rposition(|&byte| byte != b'0').unwrap_or(0))
            .map(|last| {
                last.max(template.zeros_until.saturating_sub(blanks).min(number.len() - 1))
            });
        let places = whole_digits + fraction_digits + usize::from(template.has_point);
        Layout {
            template,
            number,
            is_negative,
            blanks,
            has_bare_zero: template.zeros_from.is_none()
                && number[0] == b'0'
                && fraction_digits > 0,
            last_needed,
            places_before_sign: places.saturating_sub(usize::from(!owes_sign && blanks == 0)),
            has_brackets: template.has_brackets && shows_sign,
            sign_comes_last: [Some(Anchor::Late), Some(Anchor::Early(whole_digits))]
                .contains(&template.anchor),
            owes_sign,
            place: 0,
            taken: 0,
            is_after_digit: false,
        }
    }

    fn write(mut self, out: &mut Vec<u8>) -> Result<()> {
        for &piece in &self.template.pieces {
            match piece {
                Piece::Digit | Piece::Zero | Piece::Point => {
                    self.sign_before(out);
                    if !self.digit(out, piece) {
                        break;
                    }
                    self.sign_after(out);
                }
                Piece::Comma if self.is_after_digit => out.push(b','),
                Piece::Sign { minus: true, .. } if self.is_negative => out.push(b'-'),
                Piece::Sign { plus: true, .. } if !self.is_negative => out.push(b'+'),
                Piece::Comma | Piece::Sign { .. } => self.blank(out),
                Piece::Currency => out.push(b' '),
                Piece::Ordinal(_)
                    if self.is_negative || self.template.has_point || self.number[0] == b'#' => {}
                Piece::Ordinal(_) if !self.number.last().is_some_and(u8::is_ascii_digit) => {
                    let text = String::from_utf8_lossy(self.number);
                    return Err(error!(InvalidTextRepresentation, "\"{text}\" is not a number"));
                }
                Piece::Ordinal(case) => case.write(out, ordinal_suffix(self.number)),
                Piece::Literal(c) => push_literal(out, c),
                Piece::Roman(_) => {}
            }
        }
        Ok(())
    }

    fn blank(&self, out: &mut Vec<u8>) {
        if !self.template.is_filled {
            out.push(b' ');
        }
    }

    fn sign(&self) -> u8 {
        if self.is_negative { b'-' } else { b'+' }
    }

    fn is_at_bare_zero(&self) -> bool {
        self.has_bare_zero && self.taken == 0
    }

    fn ends_at_point(&self) -> bool {
        self.last_needed.is_some_and(|last| self.number[last] == b'.')
    }

    /// Writes the sign just before the first digit that shows.
    fn sign_before(&mut self, out: &mut Vec<u8>) {
        let has_begun = self.place >= self.blanks || self.template.zeros_from == Some(self.place);
        let shows = has_begun && (!self.is_at_bare_zero() || self.ends_at_point());
        if !self.owes_sign || !shows || self.sign_comes_last {
            return;
        }
        self.owes_sign = false;
        match (self.is_negative, self.has_brackets) {
            _ if self.template.anchor.is_some() => out.push(self.sign()),
            (true, true) => out.push(b'<'),
            (true, false) => out.push(b'-'),
            (false, true) => out.push(b' '),
            (false, false) => self.blank(out),
        }
    }

    /// Fills one place. Returns false if the number has run out, which ends the output.
    fn digit(&mut self, out: &mut Vec<u8>, piece: Piece) -> bool {
        self.is_after_digit = false;
        if self.place < self.blanks {
            self.is_after_digit = self.template.zeros_from.is_some_and(|from| from <= self.place);
            if self.is_after_digit {
                out.push(b'0')
            } else {
                self.blank(out)
            }
            return true;
        }
        let is_needless = self.last_needed.is_some_and(|last| self.taken > last);
        match self.number.get(self.taken) {
            Some(b'.') => out.push(b'.'),
            _ if is_needless && piece != Piece::Zero => {}
            _ if self.is_at_bare_zero() && self.ends_at_point() => out.push(b'0'),
            _ if self.is_at_bare_zero() => self.blank(out),
            Some(&digit) => {
                out.push(digit);
                self.is_after_digit = true;
            }
            None => return false,
        }
        self.taken += 1;
        true
    }

    fn sign_after(&mut self, out: &mut Vec<u8>) {
        self.place += 1;
        if self.place != self.places_before_sign || self.last_needed == Some(self.taken) {
            return;
        }
        if self.has_brackets && !self.owes_sign {
            out.push(if self.is_negative { b'>' } else { b' ' });
        } else if self.sign_comes_last {
            out.push(self.sign());
        }
    }
}
