//! All the matches of a pattern in a text, at a bounded cost.
//!
//! A search may read far beyond the match that it finds, as `a|a*b` does in a run of `a`, and the
//! next reads the same again. The fast automata do not say how far they went, so now and then a
//! search is repeated with a slow one that does, and stands for the searches since the last such.
//! No clock is read: the same text and pattern always give the same outcome, as a view needs.

use std::ops::Range;

use freshet_types::{Result, error};
use regex_automata::Input;
use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};

use super::{Pattern, too_complex};

/// A few seconds' work.
const MAX_REREAD_BYTES: u64 = 1 << 30;
/// A search is measured whenever those since the last could have read this share of the limit.
const SAMPLES_TO_LIMIT: u64 = 8;

/// A search goes on at the end of a match, or one character further if it was empty.
pub(in crate::scalar::text) struct Matches<'a> {
    pattern: &'a Pattern,
    text: &'a str,
    offset: usize,
    /// What the searches since the last sample reread at worst.
    unmeasured_bytes: u64,
    reread_bytes: u64,
    max_reread_bytes: u64,
    automaton: Option<NFA>,
}

impl Pattern {
    /// The matches from an offset on.
    pub(in crate::scalar::text) fn find_all<'a>(
        &'a self,
        text: &'a str,
        offset: usize,
    ) -> Result<Matches<'a>> {
        // A pattern that is too complex is refused whatever the text.
        self.ends()?;
        Ok(Matches {
            pattern: self,
            text,
            offset,
            unmeasured_bytes: 0,
            reread_bytes: 0,
            max_reread_bytes: MAX_REREAD_BYTES,
            automaton: None,
        })
    }
}

impl Matches<'_> {
    /// The next match.
    pub(in crate::scalar::text) fn find(&mut self) -> Result<Option<Range<usize>>> {
        let Some(found) = self.search()? else { return Ok(None) };
        self.charge(&found)?;
        let step = self.text[found.end..].chars().next().map_or(1, char::len_utf8);
        self.offset = if found.is_empty() { found.end + step } else { found.end };
        Ok(Some(found))
    }

    /// Passes over so many matches, or all that there are, and counts them.
    pub(in crate::scalar::text) fn skip(&mut self, most: usize) -> Result<usize> {
        let mut skipped = 0;
        while skipped < most && self.find()?.is_some() {
            skipped += 1;
        }
        Ok(skipped)
    }

    fn search(&self) -> Result<Option<Range<usize>>> {
        let (text, offset) = (self.text, self.offset);
        let rest = (offset <= text.len()).then(|| Input::new(text).range(offset..));
        let Some(found) = rest.and_then(|rest| self.pattern.starts.search(&rest)) else {
            return Ok(None);
        };
        Ok(self.pattern.settle_end(text, found.start(), found.end())?.map(|end| found.start()..end))
    }

    fn charge(&mut self, found: &Range<usize>) -> Result<()> {
        let left = (self.text.len() - found.end) as u64;
        self.unmeasured_bytes += left;
        if self.unmeasured_bytes < self.max_reread_bytes / SAMPLES_TO_LIMIT {
            return Ok(());
        }
        let syntax = &self.pattern.syntax;
        let automaton = match self.automaton.take() {
            Some(automaton) => automaton,
            None => NFA::compiler()
                .configure(thompson::Config::new().which_captures(WhichCaptures::None))
                .build_from_hir(&syntax.tree)
                .map_err(|_| too_complex())?,
        };
        let (text, starts) = (self.text.as_bytes(), self.offset..found.start + 1);
        let end = reach(self.automaton.insert(automaton), text, starts, syntax.prefers_shortest);
        let beyond = end.saturating_sub(found.end) as u64;
        self.reread_bytes += std::mem::take(&mut self.unmeasured_bytes) * beyond / left.max(1);
        if self.reread_bytes < self.max_reread_bytes {
            return Ok(());
        }
        Err(error!(ProgramLimitExceeded, "regular expression takes too long to find every match")
            .with_detail("To settle each match, it reads much of the text that follows.")
            .with_hint("Bound its repetitions, or split the text first."))
    }
}

/// The offset at which the last attempt to match from any of `starts` gives up.
fn reach(automaton: &NFA, text: &[u8], starts: Range<usize>, prefers_shortest: bool) -> usize {
    let mut seen_at = vec![usize::MAX; automaton.states().len()];
    // The states to visit at this offset, the most preferred last, and those for the next.
    let (mut waiting, mut advanced) = (Vec::new(), Vec::new());
    for (at, &byte) in text.iter().enumerate().skip(starts.start) {
        waiting.extend(starts.contains(&at).then(|| automaton.start_anchored()));
        waiting.extend(advanced.drain(..).rev());
        if waiting.is_empty() {
            return at;
        }
        while let Some(id) = waiting.pop() {
            if std::mem::replace(&mut seen_at[id.as_usize()], at) == at {
                continue;
            }
            match automaton.state(id) {
                State::ByteRange { trans } => {
                    advanced.extend(trans.matches_byte(byte).then_some(trans.next));
                }
                State::Sparse(ranges) => advanced.extend(ranges.matches_byte(byte)),
                State::Dense(table) => advanced.extend(table.matches_byte(byte)),
                State::Look { look, next } => {
                    let holds = automaton.look_matcher().matches(*look, text, at);
                    waiting.extend(holds.then_some(*next));
                }
                State::Union { alternates } => waiting.extend(alternates.iter().rev()),
                State::BinaryUnion { alt1, alt2 } => waiting.extend([*alt2, *alt1]),
                State::Capture { next, .. } => waiting.push(*next),
                State::Match { .. } if prefers_shortest => waiting.clear(),
                State::Match { .. } | State::Fail => {}
            }
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use freshet_types::SqlState;

    use super::super::compile_pattern;

    fn count(pattern: &str, text: &str) -> Result<usize, SqlState> {
        let pattern = compile_pattern(pattern, "").unwrap();
        let mut matches = pattern.find_all(text, 0).unwrap();
        matches.max_reread_bytes = 1 << 18;
        matches.skip(usize::MAX).map_err(|error| error.state)
    }

    #[test]
    fn only_searches_that_reread_the_text_are_stopped() {
        let text = "xa ".repeat(2000);
        for rereading in ["a|a.*b", "x.*b|a", r"a|\mx.*b", "x*?(?:a.*b|a)"] {
            assert_eq!(count(rereading, &text), Err(SqlState::ProgramLimitExceeded), "{rereading}");
            assert_eq!(count(rereading, &text[..300]), Ok(100), "{rereading}");
        }
        for linear in ["a", "a|a*b", r"\w+", "x.*?a", r"\y[^ ]+\y", "^x.*b|a"] {
            assert_eq!(count(linear, &text), Ok(2000), "{linear}");
        }
    }
}
