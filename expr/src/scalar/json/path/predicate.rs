//! The tests of a path, in three-valued logic: `None` is unknown.

use freshet_types::jsonb::{self, Kind, kind};
use freshet_types::jsonpath::{Comparison, Node, Pattern, Predicate};

use super::evaluate::{Evaluator, Flow, Scope, Stop};
use crate::scalar::text::compile_pattern;

type Truth = Option<bool>;

impl<'a> Evaluator<'_, 'a> {
    pub(super) fn test(&mut self, predicate: &Predicate, scope: Scope<'a>) -> Flow<Truth> {
        let outcome = match predicate {
            Predicate::And(left, right) => self.connective(false, [left, right], scope),
            Predicate::Or(left, right) => self.connective(true, [left, right], scope),
            Predicate::Not(inner) => Ok(self.test(inner, scope)?.map(|holds| !holds)),
            Predicate::IsUnknown(inner) => Ok(Some(self.test(inner, scope)?.is_none())),
            Predicate::Exists(node) => self.exists(node, scope),
            Predicate::Compare(comparison, left, right) => {
                self.any_pair([Some(left), Some(right)], true, scope, |this, left, right| {
                    this.compare(*comparison, left, right)
                })
            }
            Predicate::StartsWith(whole, start) => {
                self.any_pair([Some(whole), Some(start)], false, scope, |_, whole, start| {
                    // Canonical text escapes each character in one way, so prefixes are kept.
                    let ([b'"', whole @ .., _], [b'"', start @ .., _]) = (whole, start) else {
                        return Ok(None);
                    };
                    Ok(Some(whole.starts_with(start)))
                })
            }
            Predicate::LikeRegex(node, pattern) => {
                let pattern = &self.path.patterns[*pattern];
                self.any_pair([Some(node), None], false, scope, |this, item, _| {
                    this.like_regex(item, pattern)
                })
            }
        };
        if let Err(Stop::Mismatch(_)) = outcome { Ok(None) } else { outcome }
    }

    /// `decisive` is the value of either side that settles the whole.
    fn connective(
        &mut self,
        decisive: bool,
        [left, right]: [&Predicate; 2],
        scope: Scope<'a>,
    ) -> Flow<Truth> {
        let first = self.test(left, scope)?;
        if first == Some(decisive) {
            return Ok(first);
        }
        let second = self.test(right, scope)?;
        Ok(if second == Some(!decisive) { first } else { second })
    }

    fn exists(&mut self, node: &Node, scope: Scope<'a>) -> Flow<Truth> {
        let mut found = false;
        let outcome = self.probe(node, scope, &mut |_, _| {
            found = true;
            Ok(())
        });
        match outcome {
            Ok(()) | Err(Stop::Found) => Ok(Some(found)),
            Err(other) => Err(other),
        }
    }

    /// Whether some value of the first operand passes with some value of the second, if there is a
    /// second. In lax mode one pair that is true is enough; in strict mode none may be unknown.
    fn any_pair(
        &mut self,
        operands: [Option<&Node>; 2],
        unwraps_second: bool,
        scope: Scope<'a>,
        passes: impl Fn(&mut Self, &'a [u8], &'a [u8]) -> Flow<Truth>,
    ) -> Flow<Truth> {
        let decisive = self.path.is_lax.then_some(true);
        self.with_operands(operands, unwraps_second, scope, |this, [firsts, seconds]| {
            let mut outcome = Some(false);
            for first in firsts {
                for second in if operands[1].is_some() { seconds.clone() } else { first..first + 1 }
                {
                    let (first, second) = (this.items[first], this.items[second]);
                    this.charge(first.len().min(second.len()))?;
                    match passes(this, first, second)? {
                        truth if truth == decisive => return Ok(truth),
                        Some(false) => {}
                        truth => outcome = truth,
                    }
                }
            }
            Ok(outcome)
        })
    }

    fn compare(&mut self, comparison: Comparison, left: &[u8], right: &[u8]) -> Flow<Truth> {
        let order = match (kind(left), kind(right)) {
            (Kind::Null, Kind::Null) | (Kind::Boolean, Kind::Boolean) => left.cmp(right),
            (Kind::Null, _) | (_, Kind::Null) => return Ok(Some(comparison.is_inequality())),
            (Kind::Number, Kind::Number) => self.number(left)?.cmp(&self.number(right)?),
            (Kind::String, Kind::String) => {
                jsonb::string_bytes(left).cmp(jsonb::string_bytes(right))
            }
            _ => return Ok(None),
        };
        Ok(Some(comparison.holds(order)))
    }

    fn like_regex(&mut self, item: &'a [u8], pattern: &Pattern) -> Flow<Truth> {
        let Some(text) = self.string(item)? else { return Ok(None) };
        // XQuery's flags, as the letters of PostgreSQL's own regular expressions.
        let has = |flag| pattern.flags.contains(flag);
        let letters = match (has('q'), has('s'), has('m')) {
            (true, _, _) => "iq",
            (_, true, true) => "iw",
            (_, true, false) => "is",
            (_, false, true) => "in",
            (_, false, false) => "ip",
        };
        let compiled = compile_pattern(&pattern.text, &letters[usize::from(!has('i'))..])?;
        Ok(Some(compiled.is_match(text)))
    }
}
