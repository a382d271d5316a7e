//! Templates for numbers, such as `FM9,999.00`.

use freshet_types::{Result, error};

use super::{Case, check_length, take_literal};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Piece {
    /// `9`.
    Digit,
    /// `0`: a digit that is written even if it adds nothing.
    Zero,
    Point,
    Comma,
    Currency,
    /// `MI`, `PL` and `SG`: a place for the signs that are marked.
    Sign {
        minus: bool,
        plus: bool,
    },
    Roman(Case),
    Ordinal(Case),
    Literal(char),
}

/// Where `S` puts the sign, next to the digits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    /// Ahead of the point, after this many digits.
    Early(usize),
    Late,
}

#[derive(Default)]
pub(super) struct NumberTemplate {
    pub pieces: Vec<Piece>,
    /// The digits before the point, after it, and after `V`.
    pub whole_digits: usize,
    pub fraction_digits: usize,
    pub shift: Option<usize>,
    /// The position of the first `0` before the point, and the one after the last `0` of all.
    pub zeros_from: Option<usize>,
    pub zeros_until: usize,
    pub anchor: Option<Anchor>,
    pub has_point: bool,
    pub has_minus: bool,
    pub has_plus: bool,
    /// `PR`.
    pub has_brackets: bool,
    /// `FM`.
    pub is_filled: bool,
    pub is_roman: bool,
    /// `EEEE`.
    pub is_scientific: bool,
}

/// A keyword comes before any that is a prefix of it. PostgreSQL gives `B`, `C` and `SP` no effect.
const KEYWORDS: [&str; 20] = [
    ",", ".", "0", "9", "B", "C", "D", "EEEE", "FM", "G", "L", "MI", "PL", "PR", "RN", "SG", "SP",
    "S", "TH", "V",
];

impl NumberTemplate {
    pub(super) fn parse(mut rest: &str) -> Result<NumberTemplate> {
        check_length(rest)?;
        let mut template = NumberTemplate::default();
        while !rest.is_empty() {
            let found = KEYWORDS
                .iter()
                .find_map(|keyword| Some((*keyword, Case::strip_either(&mut rest, keyword)?)));
            match found {
                Some((keyword, case)) => {
                    template.check(keyword)?;
                    template.add(keyword, case);
                }
                None => take_literal(&mut rest, |c, _| template.pieces.push(Piece::Literal(c))),
            }
        }
        Ok(template)
    }

    /// Refuses a keyword that cannot follow the ones before it.
    fn check(&self, keyword: &str) -> Result<()> {
        let (is_anchored, has_sign) = (self.anchor.is_some(), self.has_minus || self.has_plus);
        let is_decorated = self.is_filled || self.is_roman || self.shift.is_some();
        let problem = match keyword {
            "EEEE" if self.is_scientific => r#"cannot use "EEEE" twice"#,
            _ if self.is_scientific => r#""EEEE" must be the last pattern used"#,
            "EEEE" if is_decorated || is_anchored || has_sign || self.has_brackets => {
                r#""EEEE" is incompatible with other formats"#
            }
            "9" | "0" if self.has_brackets => &format!(r#""{keyword}" must be ahead of "PR""#),
            "." | "D" if self.has_point => "multiple decimal points",
            "." | "D" if self.shift.is_some() => r#"cannot use "V" and decimal point together"#,
            "V" if self.has_point => r#"cannot use "V" and decimal point together"#,
            "S" if is_anchored => r#"cannot use "S" twice"#,
            "S" if has_sign || self.has_brackets => {
                r#"cannot use "S" and "PL"/"MI"/"SG"/"PR" together"#
            }
            "MI" | "PL" | "SG" if is_anchored => {
                &format!(r#"cannot use "S" and "{keyword}" together"#)
            }
            "PR" if is_anchored || has_sign => r#"cannot use "PR" and "S"/"PL"/"MI"/"SG" together"#,
            _ => return Ok(()),
        };
        Err(error!(SyntaxError, "{problem}"))
    }

    fn add(&mut self, keyword: &str, case: Case) {
        match keyword {
            "9" | "0" => self.add_digit(keyword == "0"),
            "." | "D" => {
                self.has_point = true;
                self.pieces.push(Piece::Point);
            }
            "MI" | "PL" | "SG" => {
                let (minus, plus) = (keyword != "PL", keyword != "MI");
                self.has_minus |= minus;
                self.has_plus |= plus;
                self.pieces.push(Piece::Sign { minus, plus });
            }
            "RN" => {
                self.is_roman = true;
                self.pieces.push(Piece::Roman(case));
            }
            "," | "G" => self.pieces.push(Piece::Comma),
            "L" => self.pieces.push(Piece::Currency),
            "TH" => self.pieces.push(Piece::Ordinal(case)),
            "S" if self.has_point => self.anchor = Some(Anchor::Late),
            "S" => self.anchor = Some(Anchor::Early(self.whole_digits)),
            "V" => self.shift = self.shift.or(Some(0)),
            "PR" => self.has_brackets = true,
            "FM" => self.is_filled = true,
            "EEEE" => self.is_scientific = true,
            _ => {}
        }
    }

    fn add_digit(&mut self, is_zero: bool) {
        self.pieces.push(if is_zero { Piece::Zero } else { Piece::Digit });
        if is_zero && !self.has_point {
            self.zeros_from.get_or_insert(self.whole_digits);
        }
        match &mut self.shift {
            Some(shift) if !is_zero => *shift += 1,
            _ if self.has_point => self.fraction_digits += 1,
            _ => self.whole_digits += 1,
        }
        if is_zero {
            self.zeros_until = self.whole_digits + self.fraction_digits;
        }
    }
}
