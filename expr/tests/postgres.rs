//! Functions, operators and casts against answers recorded from PostgreSQL by `record.py`.
//!
//! A case is `name ; type value ; type value => answer`. The answer is a type and a value, or a
//! SQLSTATE and a message. Each case runs twice: on columns, and on constants.
//!
//! The answers are those of PostgreSQL 15, so no case gives an infinite interval, which came in 17.
//! These known differences have no cases either:
//! - a date is converted before it is compared with a timestamp, so one past the year 294276 is an
//!   error, and NULLIF of the two has the wider type;
//! - an untyped argument may resolve here where PostgreSQL's further types make it ambiguous;
//! - a bad unit or zone is refused even for an infinite timestamp;
//! - `date_part` of a date names that type in its errors.

use freshet_expr::{
    Coercion, Expr, OnError, Program, Test, evaluate, resolve_function, resolve_operator,
};
use freshet_types::text::{self, Style, TimeZone};
use freshet_types::{Arena, Batch, DataType, Datum, Result, row};

fn data_type(name: &str) -> Option<DataType> {
    DataType::all().find(|data_type| data_type.short_name() == name).cloned()
}

/// Builds the call, given a way to make the argument at a position with a type.
fn build(
    name: &str,
    types: &[Option<DataType>],
    zone: &TimeZone,
    mut argument: impl FnMut(usize, &DataType) -> Expr,
) -> Result<Expr> {
    let test = match name {
        "IS NULL" => Some(Test::IsNull),
        "IS NOT NULL" => Some(Test::IsNotNull),
        "IS TRUE" => Some(Test::IsTrue),
        "IS NOT TRUE" => Some(Test::IsNotTrue),
        "IS FALSE" => Some(Test::IsFalse),
        "IS NOT FALSE" => Some(Test::IsNotFalse),
        "IS UNKNOWN" => Some(Test::IsUnknown),
        "IS NOT UNKNOWN" => Some(Test::IsNotUnknown),
        _ => None,
    };
    if let Some(test) = test {
        return Ok(argument(0, &DataType::Bool).test(test));
    }
    if let Some(target) = name.strip_prefix("::") {
        let input = argument(0, types[0].as_ref().unwrap());
        return match target {
            "varchar(3)" => Ok(input.fit_varchar(3, Coercion::Explicit)),
            "numeric(4,2)" => Ok(input.fit_numeric(4, 2)),
            _ => input.cast(&data_type(target).unwrap(), Coercion::Explicit, zone),
        };
    }
    let is_function = name.starts_with(|first: char| first.is_ascii_lowercase());
    let overload =
        if is_function { resolve_function(name, types) } else { resolve_operator(name, types) }?;
    let arguments = (types.iter().zip(&overload.argument_types).enumerate())
        .map(|(position, (given, wanted))| argument(position, given.as_ref().unwrap_or(wanted)))
        .collect();
    overload.call(arguments, zone)
}

fn answer(case: &str, on_constants: bool, style: &Style) -> Result<String> {
    let mut parts = case.split(" ; ");
    let name = parts.next().unwrap();
    let (types, texts): (Vec<_>, Vec<_>) = parts
        .map(|part| part.split_once(' ').unwrap())
        .map(|(name, text)| (data_type(name), text))
        .unzip();
    let (arena, mut input) = (Arena::new(), Vec::new());
    let expr = build(name, &types, &style.time_zone, |position, data_type| {
        let value = match texts[position] {
            "NULL" => Datum::Null,
            text => text::parse(data_type, text, style, &arena).unwrap(),
        };
        row::push(&mut input, value);
        match on_constants {
            true => Expr::constant(value, data_type.clone()),
            false => Expr::column(position, data_type.clone()),
        }
    })?;
    let stored = serde_json::to_string(&expr).unwrap();
    let exprs = [serde_json::from_str(&stored).unwrap()];
    assert_eq!(exprs[0], expr);

    let mut result = Vec::new();
    let outcome = if on_constants {
        evaluate(&exprs, &mut result, &mut OnError::Raise)
    } else {
        let (mut batch, mut output) = (Batch::new(), Batch::new());
        batch.push(&input, 1);
        let outcome =
            Program::new(None, Some(&exprs), &[]).run(&batch, &mut output, &mut OnError::Raise);
        result.extend(output.iter().flat_map(|(row, _)| row));
        outcome
    };
    assert!(outcome.is_ok() || expr.can_fail(), "{case} is marked as unable to fail");
    outcome?;
    let value = match row::datum(&result, 0) {
        Datum::Null => "NULL".to_owned(),
        value => text::to_string(value, style),
    };
    Ok(format!("{} {}", expr.data_type().short_name(), value.replace('\n', "\\n")))
}

fn check(cases: &str) {
    let style =
        Style { time_zone: TimeZone::parse("America/New_York").unwrap(), ..Style::default() };
    let mut differences = Vec::new();
    for line in cases.lines() {
        let (case, expected) = line.split_once(" => ").unwrap();
        let answers = [false, true].map(|on_constants| {
            answer(case, on_constants, &style)
                .unwrap_or_else(|error| format!("{} {error}", error.state.code()))
        });
        if let Some(wrong) = answers.iter().find(|answer| *answer != expected) {
            differences.push(format!("{line}, but got {wrong}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// `CASES=word` runs only the files whose names contain the word.
#[test]
fn every_case_gives_the_recorded_answer() {
    let wanted = std::env::var("CASES").unwrap_or_default();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let files = files.map(|file| file.unwrap());
    let files = files.filter(|file| file.file_name().to_string_lossy().contains(&wanted));
    let cases: String = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!(!cases.is_empty());
    check(&cases);
}
