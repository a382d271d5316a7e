//! The operators and functions of regular expressions.
//!
//! Each takes the text first and the pattern second. Trailing arguments may be left out, and the
//! flags are the last text among them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use freshet_types::DataType::{self, Bool, Char, Int4, Text};
use freshet_types::{Batch, Datum, Result, error, row};

use super::pattern::{Flags, Groups, Pattern, compile};
use super::string::count;
use crate::Expr;
use crate::function::{Specialized, Table};
use crate::kernel::{Context, Value, check_size, rowwise};

/// Adds a function with each of these lists of arguments after the text and the pattern.
macro_rules! add {
    ($table:ident, $name:literal, $text:ident, $result:expr, $body:expr, $([$($more:ident),*]),+) => {$(
        $table
            .add($name, [$text, Text, $($more),*], $result, |a, context| {
                ($body as Body)(&Call { a, kept: None }, context)
            })
            .specialized(|arguments| with_constant_pattern(arguments, $body));
    )+};
}

#[rustfmt::skip]
pub(super) fn register(table: &mut Table) {
    // The padding of a char(n) is matched too.
    add!(table, "~", Text, Bool, matches::<false, true>, []);
    add!(table, "~", Char, Bool, matches::<false, true>, []);
    add!(table, "~*", Text, Bool, matches::<true, true>, []);
    add!(table, "~*", Char, Bool, matches::<true, true>, []);
    add!(table, "!~", Text, Bool, matches::<false, false>, []);
    add!(table, "!~", Char, Bool, matches::<false, false>, []);
    add!(table, "!~*", Text, Bool, matches::<true, false>, []);
    add!(table, "!~*", Char, Bool, matches::<true, false>, []);
    add!(table, "substring", Text, Text, substring, []);
    add!(table, "regexp_like", Text, Bool, like, [], [Text]);
    add!(table, "regexp_count", Text, Int4, count_matches, [], [Int4], [Int4, Text]);
    add!(table, "regexp_instr", Text, Int4, position, [], [Int4], [Int4, Int4], [Int4, Int4, Int4],
        [Int4, Int4, Int4, Text], [Int4, Int4, Int4, Text, Int4]);
    add!(table, "regexp_substr", Text, Text, matched_text, [], [Int4], [Int4, Int4],
        [Int4, Int4, Text], [Int4, Int4, Text, Int4]);
    add!(table, "regexp_replace", Text, Text, replace, [Text], [Text, Text], [Text, Int4],
        [Text, Int4, Int4], [Text, Int4, Int4, Text]);
    let texts = DataType::array(Text);
    add!(table, "regexp_match", Text, &texts, first_match, [], [Text]);
    add!(table, "regexp_split_to_array", Text, &texts, split_to_array, [], [Text]);

    let name = "regexp_matches";
    table.add_set(name, [Text, Text], [(name, texts.clone())], each_match);
    table.add_set(name, [Text, Text, Text], [(name, texts)], each_match);
    let name = "regexp_split_to_table";
    table.add_set(name, [Text, Text], [(name, Text)], split_to_table);
    table.add_set(name, [Text, Text, Text], [(name, Text)], split_to_table);
}

type Body = for<'a> fn(&Call<'_, 'a>, &mut Context<'a>) -> Result<Datum<'a>>;
type Kept = OnceLock<(Flags, Result<Arc<Pattern>>)>;

/// A call with a constant pattern keeps it compiled, however many others pass through the cache.
fn with_constant_pattern(arguments: &[Expr], body: Body) -> Option<Specialized> {
    matches!(arguments[1], Expr::Constant { .. }).then(|| {
        let kept = Kept::new();
        let kernel = rowwise::<2>(move |a, context| body(&Call { a, kept: Some(&kept) }, context));
        Specialized { kernel, arguments: (0..arguments.len()).collect() }
    })
}

/// The arguments for one row.
struct Call<'c, 'a> {
    a: &'c [Datum<'a>],
    kept: Option<&'c Kept>,
}

impl<'c, 'a> Call<'c, 'a> {
    fn text(&self) -> &'a str {
        self.a[0].str()
    }

    /// A kept one is only lent, since counting a reference for each row is costly.
    fn pattern(&self, flags: Flags) -> Result<Cow<'c, Arc<Pattern>>> {
        let compiled = || compile(self.a[1].str(), flags);
        match self.kept.map(|kept| kept.get_or_init(|| (flags, compiled()))) {
            Some((kept_flags, pattern)) if *kept_flags == flags => {
                pattern.as_ref().map(Cow::Borrowed).map_err(Clone::clone)
            }
            _ => compiled().map(Cow::Owned),
        }
    }

    fn flags(&self, position: usize) -> Result<Flags> {
        Flags::parse(self.a.get(position).map_or("", |letters| letters.str()))
    }

    /// The pattern of a function that has no use for the flag `g`.
    fn pattern_of(&self, function: &str, flags_position: usize) -> Result<Cow<'c, Arc<Pattern>>> {
        let flags = self.flags(flags_position)?;
        if !flags.global {
            return self.pattern(flags);
        }
        let refusal =
            error!(InvalidParameterValue, "{function}() does not support the \"global\" option");
        Err(match function {
            "regexp_match" => refusal.with_hint("Use the regexp_matches function instead."),
            _ => refusal,
        })
    }

    /// An optional integer within a range, whose start is its default.
    fn number(&self, position: usize, name: &str, allowed: Range<i64>) -> Result<usize> {
        match self.a.get(position).map_or(allowed.start, |number| number.int()) {
            number if allowed.contains(&number) => Ok(number as usize),
            number => Err(error!(
                InvalidParameterValue,
                "invalid value for parameter \"{name}\": {number}"
            )),
        }
    }

    /// The offset in bytes at which to start searching, which may be past the end.
    fn start(&self, position: usize) -> Result<usize> {
        let (text, skipped) = (self.text(), self.number(position, "start", POSITIVE)? - 1);
        let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
        Ok(offsets.nth(skipped).unwrap_or(usize::MAX))
    }
}

const POSITIVE: Range<i64> = 1..i64::MAX;
const NOT_NEGATIVE: Range<i64> = 0..i64::MAX;

fn matches<'a, const IGNORES_CASE: bool, const WHEN_MATCHED: bool>(
    call: &Call<'_, 'a>,
    _: &mut Context<'a>,
) -> Result<Datum<'a>> {
    let pattern = call.pattern(Flags { ignores_case: IGNORES_CASE, ..Flags::default() })?;
    Ok(Datum::Bool(pattern.is_match(call.text()) == WHEN_MATCHED))
}

fn like<'a>(call: &Call<'_, 'a>, _: &mut Context<'a>) -> Result<Datum<'a>> {
    Ok(Datum::Bool(call.pattern_of("regexp_like", 2)?.is_match(call.text())))
}

fn substring<'a>(call: &Call<'_, 'a>, _: &mut Context<'a>) -> Result<Datum<'a>> {
    first_group(call.pattern(Flags::default())?.as_ref(), call.text())
}

/// What the first group captures in the first match; without groups, the match.
pub(super) fn first_group<'a>(pattern: &Pattern, text: &'a str) -> Result<Datum<'a>> {
    let number = pattern.group_count().min(1);
    Ok(part(text, pattern.first(text)?.and_then(|groups| groups.get(number))))
}

fn part(text: &str, range: Option<Range<usize>>) -> Datum<'_> {
    range.map_or(Datum::Null, |range| Datum::text(&text[range]))
}

/// Where a group of the `nth` match lies. The match counts as group 1 if there is no other.
fn locate(
    pattern: &Pattern,
    text: &str,
    start: usize,
    nth: usize,
    group: usize,
) -> Result<Option<Range<usize>>> {
    let mut matches = pattern.find_all(text, start)?;
    matches.skip(nth - 1)?;
    let Some(found) = matches.find()? else { return Ok(None) };
    if group == 0 || (group == 1 && pattern.group_count() == 0) {
        return Ok(Some(found));
    }
    Ok(pattern.groups(text, found)?.get(group))
}

fn count_matches<'a>(call: &Call<'_, 'a>, _: &mut Context<'a>) -> Result<Datum<'a>> {
    let start = call.start(2)?;
    let pattern = call.pattern_of("regexp_count", 3)?;
    Ok(count(pattern.find_all(call.text(), start)?.skip(usize::MAX)?))
}

fn position<'a>(call: &Call<'_, 'a>, _: &mut Context<'a>) -> Result<Datum<'a>> {
    let (start, nth) = (call.start(2)?, call.number(3, "n", POSITIVE)?);
    let wants_end = call.number(4, "endoption", 0..2)? == 1;
    let group = call.number(6, "subexpr", NOT_NEGATIVE)?;
    let (pattern, text) = (call.pattern_of("regexp_instr", 5)?, call.text());
    let offset = locate(&pattern, text, start, nth, group)?
        .map(|found| if wants_end { found.end } else { found.start });
    Ok(count(offset.map_or(0, |offset| text[..offset].chars().count() + 1)))
}

fn matched_text<'a>(call: &Call<'_, 'a>, _: &mut Context<'a>) -> Result<Datum<'a>> {
    let (start, nth) = (call.start(2)?, call.number(3, "n", POSITIVE)?);
    let group = call.number(5, "subexpr", NOT_NEGATIVE)?;
    let (pattern, text) = (call.pattern_of("regexp_substr", 4)?, call.text());
    Ok(part(text, locate(&pattern, text, start, nth, group)?))
}

fn replace<'a>(call: &Call<'_, 'a>, context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (start, nth, flags) = match call.a.get(3) {
        Some(Datum::Int(_)) => (call.start(3)?, call.number(4, "n", NOT_NEGATIVE)?, call.flags(5)?),
        _ => (0, 0, call.flags(3)?),
    };
    // Zero stands for every match.
    let nth = if call.a.len() > 4 { nth } else { usize::from(!flags.global) };
    let (pattern, text, replacement) = (call.pattern(flags)?, call.text(), call.a[2].bytes());
    let uses_groups = replacement.windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
    context.text(|out| {
        let (mut matches, mut copied) = (pattern.find_all(text, start)?, 0);
        matches.skip(nth.saturating_sub(1))?;
        while let Some(found) = matches.find()? {
            out.extend_from_slice(&text.as_bytes()[copied..found.start]);
            copied = found.end;
            let groups =
                if uses_groups { pattern.groups(text, found)? } else { Groups::whole(found) };
            expand(out, replacement, text.as_bytes(), &groups)?;
            if nth > 0 {
                break;
            }
        }
        out.extend_from_slice(&text.as_bytes()[copied..]);
        Ok(())
    })
}

/// Writes a replacement, in which `\1` to `\9` stand for groups and `\&` for the whole match.
fn expand(out: &mut Vec<u8>, mut replacement: &[u8], text: &[u8], groups: &Groups) -> Result<()> {
    let group = |number: u8| groups.get(number.into()).map_or(&[][..], |range| &text[range]);
    loop {
        let (written, used) = match replacement {
            [] => return Ok(()),
            [b'\\', b'&', ..] => (group(0), 2),
            [b'\\', digit @ b'1'..=b'9', ..] => (group(digit - b'0'), 2),
            [b'\\', b'\\', ..] => (&replacement[..1], 2),
            [_, rest @ ..] => {
                let length = 1 + memchr::memchr(b'\\', rest).unwrap_or(rest.len());
                (&replacement[..length], length)
            }
        };
        out.extend_from_slice(written);
        check_size(out.len())?;
        replacement = &replacement[used..];
    }
}

/// Packs what each group captures; without groups, the match.
fn push_groups(out: &mut Vec<u8>, pattern: &Pattern, text: &str, groups: &Groups) -> Result<()> {
    let last = pattern.group_count();
    (last.min(1)..=last).try_for_each(|number| {
        row::push(out, part(text, groups.get(number)));
        check_size(out.len())
    })
}

fn first_match<'a>(call: &Call<'_, 'a>, context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (pattern, text) = (call.pattern_of("regexp_match", 2)?, call.text());
    let Some(groups) = pattern.first(text)? else { return Ok(Datum::Null) };
    context.array(|out| push_groups(out, &pattern, text, &groups))
}

fn each_match<'a>(a: &[Datum<'a>], _: &mut Context<'a>, out: &mut Batch) -> Result<()> {
    let call = Call { a, kept: None };
    let flags = call.flags(2)?;
    let (pattern, text, mut array) = (call.pattern(flags)?, call.text(), Vec::new());
    let mut matches = pattern.find_all(text, 0)?;
    while let Some(found) = matches.find()? {
        array.clear();
        push_groups(&mut array, &pattern, text, &pattern.groups(text, found)?)?;
        out.push_datums([Datum::Array(&array)], 1);
        check_size(out.size_bytes())?;
        if !flags.global {
            break;
        }
    }
    Ok(())
}

/// Lends each stretch of the text between matches. An empty match parts nothing at either end of
/// the text, or right after another match.
fn split(call: &Call, function: &str, mut emit: impl FnMut(Datum) -> Result<()>) -> Result<()> {
    let (pattern, text) = (call.pattern_of(function, 2)?, call.text());
    let (mut matches, mut start) = (pattern.find_all(text, 0)?, 0);
    while let Some(found) = matches.find()? {
        if found.start < text.len() && found.end > start {
            emit(Datum::text(&text[start..found.start]))?;
            start = found.end;
        }
    }
    emit(Datum::text(&text[start..]))
}

fn split_to_array<'a>(call: &Call<'_, 'a>, context: &mut Context<'a>) -> Result<Datum<'a>> {
    context.array(|out| {
        split(call, "regexp_split_to_array", |field| {
            row::push(out, field);
            check_size(out.len())
        })
    })
}

fn split_to_table<'a>(a: &[Datum<'a>], _: &mut Context<'a>, out: &mut Batch) -> Result<()> {
    split(&Call { a, kept: None }, "regexp_split_to_table", |field| {
        out.push_datums([field], 1);
        check_size(out.size_bytes())
    })
}
