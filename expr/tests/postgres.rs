//! Functions, operators and casts against answers recorded from PostgreSQL by `record.py`.
//!
//! A case is `name ; type value ; type value => answer`. The answer is a type and a value, or a
//! SQLSTATE and a message. Each case runs twice: on columns, and on constants. Besides
//! functions and operators, a name may be `::type`, `= ANY` and the like, `[]` for a subscript or
//! a slice, or `rows f` for the array of the rows of a function of one column.
//!
//! These known differences have no cases:
//! - a date is converted before it is compared with a timestamp, so one past the year 294276 is an
//!   error, and NULLIF of the two has the wider type;
//! - an untyped argument may resolve here where PostgreSQL's further types make it ambiguous;
//! - arrays may be ragged, and those of different element types are compared;
//! - a bad unit or zone is refused even for an infinite timestamp;
//! - `date_part` of a date names that type in its errors.

use freshet_expr::{
    Coercion, Expr, OnError, Program, SetFunction, Test, evaluate, resolve_function,
    resolve_operator,
};
use freshet_types::text::{self, Style, TimeZone};
use freshet_types::{Arena, Batch, DataType, Datum, Modifier, Result, row};

fn data_type(name: &str) -> Option<DataType> {
    match name.strip_suffix("[]") {
        Some(element) => data_type(element).map(DataType::array),
        None => DataType::all().find(|data_type| data_type.short_name() == name).cloned(),
    }
}

/// A cast to a type such as `numeric(4,2)[]`.
fn cast(input: Expr, target: &str, zone: &TimeZone) -> Result<Expr> {
    let [name, numbers, brackets] = target.split(['(', ')']).collect::<Vec<_>>()[..] else {
        return input.cast(&data_type(target).unwrap(), Coercion::Explicit, zone);
    };
    let modifier = match (name, numbers.split_once(',')) {
        (_, Some((p, s))) => {
            Modifier::Numeric { precision: p.parse().unwrap(), scale: s.parse().unwrap() }
        }
        ("varchar" | "bpchar", _) => Modifier::Length(numbers.parse().unwrap()),
        _ => Modifier::Precision(numbers.parse().unwrap()),
    };
    Ok(cast(input, &[name, brackets].concat(), zone)?.fit(&modifier, Coercion::Explicit))
}

/// The rows of a call, as a constant array.
fn rows(name: &str, types: &[Option<DataType>], texts: &[&str], style: &Style) -> Result<Expr> {
    let resolved = SetFunction::resolve(name, types, &style.time_zone)?;
    let function: SetFunction =
        serde_json::from_str(&serde_json::to_string(&resolved).unwrap()).unwrap();
    assert_eq!(function, resolved);
    let (arena, mut input, mut elements) = (Arena::new(), Vec::new(), Vec::new());
    for ((given, wanted), text) in types.iter().zip(function.argument_types()).zip(texts) {
        let given = given.as_ref().unwrap_or(wanted);
        let argument = Expr::constant(value(given, text, style, &arena), given.clone());
        let argument = argument.cast(wanted, Coercion::Implicit, &style.time_zone)?;
        evaluate(&[argument], &mut input, &mut OnError::Raise)?;
    }
    let mut rows = function.start(&row::datums(&input).collect::<Vec<_>>())?;
    while rows.next(&mut elements)? {}
    let element = function.fields()[0].data_type.clone();
    Ok(Expr::constant(Datum::Array(&elements), DataType::array(element)))
}

fn value<'a>(data_type: &DataType, text: &'a str, style: &Style, arena: &'a Arena) -> Datum<'a> {
    if text == "NULL" {
        Datum::Null
    } else {
        text::parse(data_type, text, style, arena).expect(text)
    }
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
        return cast(argument(0, types[0].as_ref().unwrap()), target, zone);
    }
    if name == "[]" {
        let mut all = types.iter().enumerate().map(|(at, t)| argument(at, t.as_ref().unwrap()));
        return match (all.next().unwrap(), all.next(), all.next()) {
            (array, Some(index), None) => array.subscript(index),
            (array, from, to) => array.slice(vec![[from, to]]),
        };
    }
    if let Some((operator, quantifier @ ("ANY" | "ALL"))) = name.split_once(' ') {
        let array = types[1].as_ref().unwrap();
        let operator =
            resolve_operator(operator, &[types[0].clone(), Some(array.innermost().clone())])?;
        let left = argument(0, types[0].as_ref().unwrap_or(&operator.argument_types[0]));
        return Expr::quantified(operator, left, argument(1, array), quantifier == "ALL", zone);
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
    let argument = |position: usize, data_type: &DataType| {
        let value = value(data_type, texts[position], style, &arena);
        row::push(&mut input, value);
        match on_constants {
            true => Expr::constant(value, data_type.clone()),
            false => Expr::column(position, data_type.clone()),
        }
    };
    let expr = match name.strip_prefix("rows ") {
        Some(name) => rows(name, &types, &texts, style)?,
        None => build(name, &types, &style.time_zone, argument)?,
    };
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
