//! The division of a match among a pattern's groups.

use std::ops::Range;
use std::sync::atomic::Ordering;

use freshet_types::Result;
use regex_automata::meta::Regex;
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Anchored, Input, MatchKind, Span};
use regex_syntax::hir::{Hir, Look};
use smallvec::{SmallVec, smallvec};

use super::Pattern;

/// A small pattern that has divided this many matches among its groups gets a faster automaton.
const BUSY_DIVISIONS: u32 = 64;
const MAX_QUICK_BYTES: usize = 256 << 10;

/// Where the groups of one match lie. Group 0 is the whole match.
pub(in crate::scalar::text) struct Groups(Offsets);

type Offsets = SmallVec<[Option<NonMaxUsize>; 20]>;

impl Groups {
    pub(in crate::scalar::text) fn whole(found: Range<usize>) -> Groups {
        Groups(smallvec![NonMaxUsize::new(found.start), NonMaxUsize::new(found.end)])
    }

    /// Nothing, if there is no such group or it took no part in the match.
    pub(in crate::scalar::text) fn get(&self, number: usize) -> Option<Range<usize>> {
        let &[start, end] = self.0.as_chunks().0.get(number)?;
        Some(start?.get()..end?.get())
    }
}

/// Divides the match that the quantifiers prefer, which is nearly always the one that counts.
pub(super) struct Quick {
    regex: Regex,
    /// Finds the fixed texts with which every match begins, if there are such.
    openings: Option<Prefilter>,
}

impl Pattern {
    /// The first match, divided among the groups.
    pub(in crate::scalar::text) fn first(&self, text: &str) -> Result<Option<Groups>> {
        let mut from = 0;
        // A match usually begins at the first opening, and one pass then both finds and divides it.
        if let Some(Some(Quick { regex, openings: Some(openings) })) = self.quick.get() {
            let whole = Input::new(text).anchored(Anchored::Yes);
            let Some(Span { start, .. }) = openings.find(text.as_bytes(), whole.get_span()) else {
                return Ok(None);
            };
            let mut groups = self.no_groups();
            let end = regex.search_slots(&whole.range(start..), &mut groups.0).and(groups.0[1]);
            from = match end.map(|end| end.get()) {
                None => text.ceil_char_boundary(start + 1),
                Some(end) if self.settle_end(text, start, end)? != Some(end) => start,
                Some(_) => return Ok(Some(groups)),
            };
        }
        self.find_all(text, from)?.find()?.map(|found| self.groups(text, found)).transpose()
    }

    /// Divides a match among the groups.
    pub(in crate::scalar::text) fn groups(
        &self,
        text: &str,
        found: Range<usize>,
    ) -> Result<Groups> {
        if self.group_count() == 0 {
            return Ok(Groups::whole(found));
        }
        let Groups(mut offsets) = self.no_groups();
        let input = Input::new(text).range(found).anchored(Anchored::Yes);
        if let Some(quick) = self.quick()
            && quick.regex.search_slots(&input, &mut offsets).is_some()
            && offsets[1] == NonMaxUsize::new(input.end())
        {
            return Ok(Groups(offsets));
        }
        offsets.fill(None);
        self.ends()?.search_slots(&input, &mut offsets);
        Ok(Groups(offsets))
    }

    fn no_groups(&self) -> Groups {
        Groups(smallvec![None; 2 * (self.group_count() + 1)])
    }

    fn quick(&self) -> Option<&Quick> {
        if self.quick.get().is_none()
            && self.divisions.fetch_add(1, Ordering::Relaxed) < BUSY_DIVISIONS
        {
            return None;
        }
        let built = self.quick.get_or_init(|| {
            let config = Regex::config()
                .nfa_size_limit(Some(MAX_QUICK_BYTES))
                .onepass_size_limit(Some(MAX_QUICK_BYTES))
                .dfa(false);
            let tree = &self.syntax.tree;
            let regex = Regex::builder().configure(config).build_from_hir(tree).ok()?;
            Some(Quick { regex, openings: openings(tree) })
        });
        built.as_ref()
    }
}

fn openings(tree: &Hir) -> Option<Prefilter> {
    // One that can match only at the start of the text gains nothing by a search of the rest.
    let is_anchored = tree.properties().look_set_prefix().contains(Look::Start);
    let openings = Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, tree)?;
    // A single byte is too often there by chance.
    (!is_anchored && openings.is_fast() && openings.max_needle_len() > 1).then_some(openings)
}

#[cfg(test)]
mod tests {
    use super::super::Flags;
    use super::*;

    #[test]
    fn a_busy_pattern_divides_its_matches_as_a_new_one_does() {
        let sources = [
            "(a|ab)(b?)",
            "(a|ab)(c|bcd)?",
            "(&|^)b=([^&]*)",
            "(a*)(a*)(b)?",
            "(a*?)(a*)b",
            "(?:(a)|(b))+",
            "(a*)*(b|$)",
            "(a?|b)+(c*)",
            r"\m(\w)(.*)\M",
            "(?i)ab=(.?)",
            "(?n)^ab=?(.*)$",
        ];
        let with_openings =
            ["ab(b+?)(b*)", "b=(a|ab)(c|bcd)?", "é(a|.)c", r"\yb=(a*)$", "aa([^a]+)"];
        let letters = ["a", "b", "c", "d", "&", "b=", "é", "A", "\n"];
        for source in sources.into_iter().chain(with_openings) {
            let [busy, new] = [(); 2].map(|()| Pattern::new(source, Flags::default()).unwrap());
            busy.divisions.store(BUSY_DIVISIONS, Ordering::Relaxed);
            let has_openings = busy.quick().unwrap().openings.is_some();
            assert!(has_openings || !with_openings.contains(&source), "{source}");
            assert!(new.quick.set(None).is_ok());
            for number in 0..9_usize.pow(4) {
                let text =
                    String::from_iter([1, 9, 81, 729].map(|unit| letters[number / unit % 9]));
                if let Some(found) = new.find_all(&text, 0).unwrap().find().unwrap() {
                    let [quick, slow] =
                        [&busy, &new].map(|p| p.groups(&text, found.clone()).unwrap().0);
                    assert_eq!(quick, slow, "{source} in {text}");
                }
                let [quick, slow] = [&busy, &new].map(|p| p.first(&text).unwrap().map(|it| it.0));
                assert_eq!(quick, slow, "the first {source} in {text}");
            }
        }
    }
}
