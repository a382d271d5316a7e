//! Reads the syntax of PostgreSQL's "advanced" regular expressions, with its errors.
//!
//! The length of a pattern and the depth of its groups are bounded before any automaton is built.

use std::cmp::Reverse;

use freshet_types::{Error, Result};
use regex_syntax::hir::{Capture, Class, Dot, Hir, HirKind, Look, Repetition};

use super::item::Item;
use super::{Flags, invalid, too_complex};

const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_GROUP_DEPTH: usize = 50;
/// The largest count in a bound such as `{2,5}`, as in PostgreSQL.
const MAX_REPETITIONS: u32 = 255;

const BAD_COUNT: &str = "invalid repetition count(s)";
const BAD_QUANTIFIER: &str = "quantifier operand invalid";
const OPEN_PARENTHESIS: &str = "parentheses () not balanced";

/// A pattern that has been read.
pub(super) struct Syntax {
    pub tree: Hir,
    pub group_count: usize,
    pub prefers_shortest: bool,
}

pub(super) fn check_length(source: &str) -> Result<()> {
    if source.len() <= MAX_PATTERN_BYTES {
        return Ok(());
    }
    Err(too_complex().with_detail(format!("A pattern may take {} KiB.", MAX_PATTERN_BYTES >> 10)))
}

pub(super) fn parse(source: &str, flags: Flags) -> Result<Syntax> {
    let mut parser = Parser { rest: source, flags, group_count: 0, depth: 0, class_ranges: 0 };
    parser.options()?;
    let whole = if parser.flags.literal {
        let characters = parser.rest.chars().map(|c| parser.character(c.into()));
        Piece::plain(Hir::concat(characters.collect::<Result<_>>()?))
    } else {
        let whole = parser.alternatives()?;
        if !parser.rest.is_empty() {
            return Err(invalid(OPEN_PARENTHESIS));
        }
        whole
    };
    let prefers_shortest = whole.greedy == Some(false);
    Ok(Syntax { tree: whole.tree, group_count: parser.group_count, prefers_shortest })
}

/// A part of a pattern, and whether it prefers long matches, short ones or neither.
struct Piece {
    tree: Hir,
    greedy: Option<bool>,
}

impl Piece {
    fn plain(tree: Hir) -> Piece {
        Piece { tree, greedy: None }
    }
}

/// What is left of a pattern, and what has been learnt of it.
pub(super) struct Parser<'s> {
    pub rest: &'s str,
    pub flags: Flags,
    pub group_count: usize,
    depth: usize,
    pub class_ranges: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(super) fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    pub(super) fn take(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    /// Takes up to `most` digits. Their value saturates.
    pub(super) fn digits(&mut self, radix: u32, most: usize) -> (u32, usize) {
        let digits = self.rest.chars().take(most).map_while(|c| c.to_digit(radix));
        let (value, count) = digits.fold((0_u32, 0), |(value, count), digit| {
            (value.saturating_mul(radix).saturating_add(digit), count + 1)
        });
        self.rest = &self.rest[count..];
        (value, count)
    }

    /// Passes over white space and `#` comments, in the expanded syntax.
    fn skip_space(&mut self) {
        while self.flags.expanded {
            self.rest = self.rest.trim_start();
            if !self.take("#") {
                break;
            }
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
        }
    }

    /// Passes over all that means nothing between two tokens.
    fn skip_comments(&mut self) {
        self.skip_space();
        while self.take("(?#") {
            self.rest = self.rest.split_once(')').map_or("", |(_, rest)| rest);
            self.skip_space();
        }
    }

    /// Reads the `***=`, `***:` and `(?letters)` that a pattern may begin with.
    fn options(&mut self) -> Result<()> {
        if self.flags.literal || self.take("***=") {
            self.flags.literal = true;
            return Ok(());
        }
        self.take("***:");
        if let Some(rest) = self.rest.strip_prefix("(?")
            && rest.starts_with(char::is_alphabetic)
        {
            self.rest = rest;
            while !self.take(")") {
                if !self.next().map_or(Ok(false), |letter| self.flags.set(letter))? {
                    return Err(invalid("invalid embedded option"));
                }
            }
        }
        Ok(())
    }

    fn alternatives(&mut self) -> Result<Piece> {
        let groups_before = self.group_count;
        let first = self.branch()?;
        if self.peek() != Some('|') {
            return Ok(first);
        }
        let mut branches = vec![first.tree];
        while self.take("|") {
            branches.push(self.branch()?.tree);
        }
        // The automaton prefers the earlier branch, where PostgreSQL prefers the longer match.
        // Branches with groups keep their order, which decides a tie between them.
        if self.group_count == groups_before {
            branches
                .sort_by_key(|tree| Reverse(tree.properties().maximum_len().unwrap_or(usize::MAX)));
        }
        Ok(Piece { tree: Hir::alternation(branches), greedy: Some(true) })
    }

    fn branch(&mut self) -> Result<Piece> {
        let (mut trees, mut greedy) = (Vec::new(), None);
        loop {
            self.skip_comments();
            if matches!(self.peek(), None | Some('|' | ')')) {
                return Ok(Piece { tree: Hir::concat(trees), greedy });
            }
            let piece = self.piece()?;
            greedy = greedy.or(piece.greedy);
            trees.push(piece.tree);
        }
    }

    /// A constraint, or an atom with its quantifier.
    fn piece(&mut self) -> Result<Piece> {
        if self.opens_bound() {
            return Err(invalid(BAD_QUANTIFIER));
        }
        let lines = self.flags.anchors_at_newline;
        let item = match self.next().expect("the branch has not ended") {
            '*' | '+' | '?' => return Err(invalid(BAD_QUANTIFIER)),
            '(' => {
                let group = self.group()?;
                return self.quantified(group);
            }
            '.' => {
                let dot =
                    if self.flags.stops_at_newline { Dot::AnyCharExceptLF } else { Dot::AnyChar };
                return self.quantified(Piece::plain(Hir::dot(dot)));
            }
            '^' => Item::Constraint(if lines { Look::StartLF } else { Look::Start }),
            '$' => Item::Constraint(if lines { Look::EndLF } else { Look::End }),
            '[' if self.take("[:<:]]") => Item::Constraint(Look::WordStartUnicode),
            '[' if self.take("[:>:]]") => Item::Constraint(Look::WordEndUnicode),
            '[' => Item::Class(self.bracket()?),
            '\\' => self.escape()?,
            c => Item::Code(c.into()),
        };
        let atom = match item {
            Item::Code(code) => self.character(code)?,
            Item::Class(class) => Hir::class(Class::Unicode(class)),
            Item::Constraint(look) => return Ok(Piece::plain(Hir::look(look))),
            Item::BackReference(number) if number > self.group_count => {
                return Err(invalid("invalid backreference number"));
            }
            Item::BackReference(_) => return Err(unsupported("a back reference")),
        };
        self.quantified(Piece::plain(atom))
    }

    /// Reads what follows an opening parenthesis.
    fn group(&mut self) -> Result<Piece> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|opening| self.rest.starts_with(opening)) {
            return Err(unsupported("a lookahead or lookbehind constraint"));
        }
        if self.depth == MAX_GROUP_DEPTH {
            return Err(
                too_complex().with_detail(format!("Groups may nest {MAX_GROUP_DEPTH} deep."))
            );
        }
        let captures = !self.take("?:");
        self.group_count += usize::from(captures);
        let index = self.group_count as u32;
        self.depth += 1;
        let Piece { mut tree, greedy } = self.alternatives()?;
        self.depth -= 1;
        if !self.take(")") {
            return Err(invalid(OPEN_PARENTHESIS));
        }
        if captures {
            tree = Hir::capture(Capture { index, name: None, sub: Box::new(tree) });
        }
        Ok(Piece { tree, greedy })
    }

    /// Takes a brace if a digit follows. Any other brace stands for itself.
    fn opens_bound(&mut self) -> bool {
        let before = self.rest;
        if self.take("{") {
            self.skip_space();
            if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
                return true;
            }
        }
        self.rest = before;
        false
    }

    fn quantified(&mut self, atom: Piece) -> Result<Piece> {
        self.skip_comments();
        let (min, max, is_range) = match () {
            _ if self.take("*") => (0, None, true),
            _ if self.take("+") => (1, None, true),
            _ if self.take("?") => (0, Some(1), true),
            _ if self.opens_bound() => self.bound()?,
            _ => return Ok(atom),
        };
        let greedy = !self.take("?");
        let preference = if is_range { Some(greedy) } else { atom.greedy };
        let tree = if is_range && (min, max) == (1, Some(1)) {
            with_greed(atom.tree, greedy)
        } else {
            Hir::repetition(Repetition { min, max, greedy, sub: Box::new(atom.tree) })
        };
        Ok(Piece { tree, greedy: preference.filter(|_| max != Some(0)) })
    }

    /// The counts of `{m}`, `{m,}` or `{m,n}`, and whether there is a comma.
    fn bound(&mut self) -> Result<(u32, Option<u32>, bool)> {
        let count = |parser: &mut Self| {
            parser.skip_space();
            let (count, length) = parser.digits(10, usize::MAX);
            parser.skip_space();
            (length > 0).then_some(count)
        };
        let min = count(self).unwrap_or(0);
        let is_range = self.take(",");
        let max = if is_range { count(self) } else { Some(min) };
        let is_valid = (min..=MAX_REPETITIONS).contains(&max.unwrap_or(min));
        match self.next() {
            None => Err(invalid("braces {} not balanced")),
            Some('}') if is_valid => Ok((min, max, is_range)),
            Some(_) => Err(invalid(BAD_COUNT)),
        }
    }
}

/// `{1,1}` and `{1,1}?` make a whole group greedy or not, whatever its own quantifiers say.
fn with_greed(tree: Hir, greedy: bool) -> Hir {
    if !matches!(
        tree.kind(),
        HirKind::Repetition(_) | HirKind::Capture(_) | HirKind::Concat(_) | HirKind::Alternation(_)
    ) {
        return tree;
    }
    let all = |trees: Vec<Hir>| trees.into_iter().map(|tree| with_greed(tree, greedy)).collect();
    match tree.into_kind() {
        HirKind::Repetition(repetition) => {
            let sub = Box::new(with_greed(*repetition.sub, greedy));
            Hir::repetition(Repetition { greedy, sub, ..repetition })
        }
        HirKind::Capture(capture) => {
            Hir::capture(Capture { sub: Box::new(with_greed(*capture.sub, greedy)), ..capture })
        }
        HirKind::Concat(trees) => Hir::concat(all(trees)),
        HirKind::Alternation(trees) => Hir::alternation(all(trees)),
        _ => unreachable!("a tree without parts was returned above"),
    }
}

fn unsupported(construct: &str) -> Error {
    Error::unsupported(format_args!("{construct} in a regular expression"))
        .with_hint("Capture the text in a group and compare it in SQL, or test two patterns.")
}
