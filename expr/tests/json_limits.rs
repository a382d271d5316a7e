//! Where Freshet bounds a path or a document and PostgreSQL does not.

use freshet_expr::{Expr, OnError, evaluate, resolve_function};
use freshet_types::DataType::{self, Json, JsonPath, Jsonb};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, Result, SqlState, jsonb, row};

fn call(name: &str, arguments: &[(DataType, &str)]) -> Result<String> {
    let (arena, style, mut result) = (Arena::new(), Style::default(), Vec::new());
    let types: Vec<_> = arguments.iter().map(|(t, _)| Some(t.clone())).collect();
    let constants = (arguments.iter())
        .map(|(t, given)| Ok(Expr::constant(text::parse(t, given, &style, &arena)?, t.clone())));
    let call = resolve_function(name, &types)?
        .call(constants.collect::<Result<_>>()?, &style.time_zone)?;
    evaluate(&[call], &mut result, &mut OnError::Raise)?;
    Ok(text::to_string(row::datum(&result, 0), &style))
}

fn query(document: &str, path: &str) -> Result<String> {
    call("jsonb_path_query_array", &[(Jsonb, document), (JsonPath, path)])
}

fn nested(depth: usize, core: &str) -> String {
    format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn the_deepest_document_can_be_read_and_searched() {
    assert_eq!(query(&nested(jsonb::MAX_DEPTH, "7"), "strict $.** ? (@ == 7)").unwrap(), "[7]");
    let deeper = call("json_typeof", &[(Json, &nested(jsonb::MAX_DEPTH + 1, ""))]);
    assert_eq!(deeper.unwrap_err().state, SqlState::StatementTooComplex);
}

#[test]
fn a_long_path_cannot_exhaust_the_stack() {
    for step in ["[*]", "[0 to last]", ".**", ".abs()", ".double()", " ? (@ + 1 > 0)"] {
        assert_eq!(query("1", &format!("${}", step.repeat(200))).unwrap(), "[1]");
        let error = query("1", &format!("${}", step.repeat(5000))).unwrap_err();
        assert_eq!(error.state, SqlState::StatementTooComplex);
    }
}

#[test]
fn a_path_that_multiplies_its_values_is_stopped() {
    let (document, steps) = (format!("\"{}\"", "x".repeat(1 << 20)), "[0,0]".repeat(60));
    let error = query(&document, &format!("${steps} ? (1 == 2)")).unwrap_err();
    assert_eq!(error.state, SqlState::ProgramLimitExceeded);
}
