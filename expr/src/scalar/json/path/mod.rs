//! The functions and operators that apply a `jsonpath` to a jsonb document.

mod evaluate;
mod method;
mod predicate;

use std::cell::RefCell;
use std::rc::Rc;

use bumpalo::collections::Vec as ArenaVec;
use freshet_types::DataType::{Bool, JsonPath, Jsonb};
use freshet_types::jsonb::Kind;
use freshet_types::jsonpath::Path;
use freshet_types::{Batch, DataType, Datum, Result, error};

use self::evaluate::{Evaluator, Stop};
use super::{kind, write_array};
use crate::function::Table;
use crate::kernel::{Context, Value, check_size};

/// How many parsed paths a thread keeps, and how long each may be.
const KEPT_PATHS: usize = 32;
const KEPT_PATH_BYTES: usize = 1 << 12;

pub(super) fn register(table: &mut Table) {
    table.add("@?", [Jsonb, JsonPath], Bool, |a, context| exists(a, true, context));
    table.add("@@", [Jsonb, JsonPath], Bool, |a, context| matches(a, true, context));
    // After the path come an object of variables, and whether to ignore errors.
    register_functions(table, [&Jsonb, &JsonPath]);
    register_functions(table, [&Jsonb, &JsonPath, &Jsonb]);
    register_functions(table, [&Jsonb, &JsonPath, &Jsonb, &Bool]);
}

/// The `_tz` forms differ only for the methods that read dates, which are refused.
fn register_functions<const N: usize>(table: &mut Table, parameters: [&DataType; N]) {
    for name in ["jsonb_path_exists", "jsonb_path_exists_tz"] {
        table.add(name, parameters, Bool, |a, context| exists(a, is_silent(a), context));
    }
    for name in ["jsonb_path_match", "jsonb_path_match_tz"] {
        table.add(name, parameters, Bool, |a, context| matches(a, is_silent(a), context));
    }
    for name in ["jsonb_path_query_first", "jsonb_path_query_first_tz"] {
        table.add(name, parameters, Jsonb, |a, context| {
            let (items, _) = query(a, is_silent(a), false, context)?;
            Ok(items.first().map_or(Datum::Null, |first| Datum::Jsonb(first)))
        });
    }
    for name in ["jsonb_path_query_array", "jsonb_path_query_array_tz"] {
        table.add(name, parameters, Jsonb, |a, context| {
            let (items, _) = query(a, is_silent(a), false, context)?;
            context.jsonb(|out| write_array(out, items.iter().copied()))
        });
    }
    for name in ["jsonb_path_query", "jsonb_path_query_tz"] {
        table.add_set(name, parameters, [(name, Jsonb)], query_rows);
    }
}

fn is_silent(a: &[Datum<'_>]) -> bool {
    a.get(3).is_some_and(|silent| silent.bool())
}

fn exists<'a>(a: &[Datum<'a>], is_silent: bool, context: &mut Context<'a>) -> Result<Datum<'a>> {
    let (items, failed) = query(a, is_silent, true, context)?;
    Ok(if failed { Datum::Null } else { Datum::Bool(!items.is_empty()) })
}

fn matches<'a>(a: &[Datum<'a>], is_silent: bool, context: &mut Context<'a>) -> Result<Datum<'a>> {
    match query(a, is_silent, false, context)?.0[..] {
        [only @ (b"true" | b"false")] => Ok(Datum::Bool(only == b"true")),
        [b"null"] => Ok(Datum::Null),
        _ if is_silent => Ok(Datum::Null),
        _ => Err(error!(SingletonSqlJsonItemRequired, "single boolean result is expected")),
    }
}

fn query_rows<'a>(a: &[Datum<'a>], context: &mut Context<'a>, rows: &mut Batch) -> Result<()> {
    let (items, _) = query(a, is_silent(a), false, context)?;
    check_size(items.iter().map(|item| item.len()).sum())?;
    items.iter().for_each(|item| rows.push_datums([Datum::Jsonb(item)], 1));
    Ok(())
}

/// The values that the path gives, and whether an error that was ignored cut them short.
fn query<'a>(
    a: &[Datum<'a>],
    is_silent: bool,
    one_will_do: bool,
    context: &mut Context<'a>,
) -> Result<(ArenaVec<'a, &'a [u8]>, bool)> {
    let variables: &[u8] = a.get(2).map_or(b"{}", |variables| variables.bytes());
    if kind(variables) != Kind::Object {
        return Err(error!(InvalidParameterValue, "\"vars\" argument is not an object")
            .with_detail(
                "Jsonpath parameters should be encoded as key-value pairs of \"vars\" object.",
            ));
    }
    let path = parsed(a[1])?;
    let mut evaluator = Evaluator::new(&path, a[0].bytes(), variables, context);
    match evaluator.run(one_will_do) {
        Ok(()) | Err(Stop::Found) => Ok((evaluator.items, false)),
        Err(Stop::Mismatch(_)) if is_silent => Ok((evaluator.items, true)),
        Err(Stop::Mismatch(error) | Stop::Fatal(error)) => Err(error),
    }
}

/// The tree of a path. The few that a thread is applying are parsed only once.
fn parsed(text: Datum<'_>) -> Result<Rc<Path>> {
    thread_local! {
        static KEPT: RefCell<Vec<(Vec<u8>, Rc<Path>)>> = const { RefCell::new(Vec::new()) };
    }
    KEPT.with_borrow_mut(|kept| {
        if let Some((_, path)) = kept.iter().find(|(known, _)| known == text.bytes()) {
            return Ok(Rc::clone(path));
        }
        let path = Rc::new(Path::parse(text.str())?);
        if text.bytes().len() <= KEPT_PATH_BYTES {
            kept.truncate(KEPT_PATHS - 1);
            kept.insert(0, (text.bytes().to_vec(), Rc::clone(&path)));
        }
        Ok(path)
    })
}
