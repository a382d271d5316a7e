//! PostgreSQL's regular expressions, run by finite automata.
//!
//! One search takes time in proportion to the text times the pattern, at worst. Back references
//! and look-around cannot be matched so, and are refused.
//!
//! As in PostgreSQL, a match starts as early as it can and is then the longest, or the shortest if
//! the pattern's first quantifier is non-greedy. One automaton finds the start, and a second, which
//! reports every end that a match could have, finds the end. Where a match can be divided among
//! the groups in several ways, each quantifier in turn, from the left, has its way; PostgreSQL
//! lets each whole group have its way, which rarely differs.

mod class;
mod groups;
mod item;
mod matches;
mod parse;

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use freshet_types::{Error, Result, error};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::{Anchored, Input, MatchKind};

pub(super) use self::groups::Groups;
use self::groups::Quick;
use self::parse::Syntax;

/// The largest automaton of a pattern.
const MAX_AUTOMATON_BYTES: usize = 16 << 20;
/// A search keeps every group's position for every state of the automaton.
const MAX_GROUP_TRACKING_BYTES: usize = 256 << 20;
/// Each thread keeps the patterns that it used last, up to this number and size.
const MAX_CACHED_PATTERNS: usize = 32;
const MAX_CACHED_BYTES: usize = 32 << 20;

/// The options of a pattern, which are written as letters.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flags {
    /// Every match is wanted, not only the first.
    pub global: bool,
    pub ignores_case: bool,
    /// `.` and `[^x]` do not match a newline.
    pub stops_at_newline: bool,
    /// `^` and `$` match at a newline too.
    pub anchors_at_newline: bool,
    /// White space and comments in the pattern mean nothing.
    pub expanded: bool,
    /// The pattern is plain text.
    pub literal: bool,
}

impl Flags {
    pub(super) fn parse(letters: &str) -> Result<Flags> {
        let mut flags = Flags::default();
        for letter in letters.chars() {
            if letter == 'g' {
                flags.global = true;
            } else if !flags.set(letter)? {
                return Err(error!(
                    InvalidParameterValue,
                    "invalid regular expression option: \"{letter}\""
                ));
            }
        }
        Ok(flags)
    }

    /// Applies a letter, and says whether it is one that a pattern may begin with.
    fn set(&mut self, letter: char) -> Result<bool> {
        match letter {
            'c' | 'i' => self.ignores_case = letter == 'i',
            't' | 'x' => self.expanded = letter == 'x',
            'q' => self.literal = true,
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.stops_at_newline = matches!(letter, 'm' | 'n' | 'p');
                self.anchors_at_newline = matches!(letter, 'm' | 'n' | 'w');
            }
            'b' | 'e' => {
                return Err(Error::unsupported(format_args!(
                    "regular expression option \"{letter}\""
                ))
                .with_hint("Write the pattern in the default, advanced syntax."));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// A compiled regular expression.
pub(crate) struct Pattern {
    syntax: Syntax,
    starts: Regex,
    /// Built on first use, since asking whether there is a match does not need it.
    ends: OnceLock<Result<Regex>>,
    quick: OnceLock<Option<Quick>>,
    divisions: AtomicU32,
}

/// Compiles a pattern with the flags that these letters stand for, or finds it in the cache.
pub(crate) fn compile_pattern(source: &str, letters: &str) -> Result<Arc<Pattern>> {
    compile(source, Flags::parse(letters)?)
}

/// A failure is cached too: in a view it recurs for every row.
pub(super) fn compile(source: &str, flags: Flags) -> Result<Arc<Pattern>> {
    struct Entry {
        source: Box<str>,
        flags: Flags,
        pattern: Result<Arc<Pattern>>,
        bytes: usize,
    }
    thread_local! {
        /// The most recently used comes first.
        static CACHE: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    }
    parse::check_length(source)?;
    CACHE.with_borrow_mut(|cache| {
        match cache.iter().position(|entry| entry.flags == flags && *entry.source == *source) {
            Some(found) => cache[..=found].rotate_right(1),
            None => {
                let pattern = Pattern::new(source, flags).map(Arc::new);
                let bytes = pattern.as_ref().map_or(0, |pattern| 2 * pattern.starts.memory_usage());
                cache.insert(0, Entry { source: source.into(), flags, pattern, bytes });
                let mut total = 0;
                let fitting = cache.iter().take_while(|entry| {
                    total += entry.bytes;
                    total <= MAX_CACHED_BYTES
                });
                let kept = fitting.count().clamp(1, MAX_CACHED_PATTERNS);
                cache.truncate(kept);
            }
        }
        cache[0].pattern.clone()
    })
}

impl Pattern {
    fn new(source: &str, flags: Flags) -> Result<Pattern> {
        let syntax = parse::parse(source, flags)?;
        let starts = build(&syntax, MatchKind::LeftmostFirst, WhichCaptures::Implicit)?;
        let (ends, quick, divisions) = Default::default();
        Ok(Pattern { syntax, starts, ends, quick, divisions })
    }

    /// Whether any part of the text matches.
    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.starts.is_match(text)
    }

    /// How many groups capture.
    pub(super) fn group_count(&self) -> usize {
        self.syntax.group_count
    }

    /// The end of the match from `start` for which the quantifiers would prefer `preferred`.
    fn settle_end(&self, text: &str, start: usize, preferred: usize) -> Result<Option<usize>> {
        if preferred == text.len() && !self.syntax.prefers_shortest {
            return Ok(Some(preferred));
        }
        let here = Input::new(text).range(start..).anchored(Anchored::Yes);
        let end = self.ends()?.search_half(&here.earliest(self.syntax.prefers_shortest));
        Ok(end.map(|end| end.offset()))
    }

    fn ends(&self) -> Result<&Regex> {
        let built = self.ends.get_or_init(|| {
            let regex = build(&self.syntax, MatchKind::All, WhichCaptures::All)?;
            let tracking_bytes = regex.memory_usage().saturating_mul(self.group_count());
            if tracking_bytes > MAX_GROUP_TRACKING_BYTES { Err(too_complex()) } else { Ok(regex) }
        });
        built.as_ref().map_err(Error::clone)
    }
}

fn build(syntax: &Syntax, kind: MatchKind, captures: WhichCaptures) -> Result<Regex> {
    let config = Regex::config()
        .match_kind(kind)
        .which_captures(captures)
        .nfa_size_limit(Some(MAX_AUTOMATON_BYTES))
        // Both are slow to build, for a pattern that may serve one row.
        .dfa(false)
        .onepass(false);
    Regex::builder().configure(config).build_from_hir(&syntax.tree).map_err(|_| too_complex())
}

fn invalid(reason: &str) -> Error {
    error!(InvalidRegularExpression, "invalid regular expression: {reason}")
}

fn too_complex() -> Error {
    invalid("regular expression is too complex")
}
