//! What the string, pattern and mathematical functions do that cannot be recorded from PostgreSQL:
//! their limits, their refusals and their random results.

use std::collections::BTreeSet;

use freshet_expr::{Expr, OnError, evaluate, resolve_function};
use freshet_types::DataType::{self, Float8, Int4, Numeric, Text};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, Result, SqlState, row};

fn call(name: &str, arguments: &[(DataType, &str)]) -> Result<String> {
    let (arena, style) = (Arena::new(), Style::default());
    let types: Vec<_> = arguments.iter().map(|(data_type, _)| Some(data_type.clone())).collect();
    let constants = arguments.iter().map(|(data_type, value)| {
        Expr::constant(text::parse(data_type, value, &style, &arena).unwrap(), data_type.clone())
    });
    let expr = resolve_function(name, &types)?.call(constants.collect(), &style.time_zone)?;
    let mut result = Vec::new();
    evaluate(&[expr], &mut result, &mut OnError::Raise)?;
    Ok(text::to_string(row::datum(&result, 0), &style))
}

fn first_match(text: &str, pattern: &str) -> Result<String> {
    call("regexp_match", &[(Text, text), (Text, pattern)])
}

#[test]
fn what_an_automaton_cannot_match_is_refused_by_name() {
    for (pattern, name) in [
        (r"(a)\1", "back reference"),
        ("a(?=b)", "lookahead"),
        ("(?<!a)b", "lookbehind"),
        ("(?b)a", "option \"b\""),
    ] {
        let error = first_match("ab", pattern).unwrap_err();
        assert_eq!(error.state, SqlState::FeatureNotSupported);
        assert!(error.message.contains(name) && error.hint.is_some(), "{error:#}");
    }
}

#[test]
fn a_pattern_is_bounded_in_length_depth_and_size() {
    let nested = |depth| format!("{}a{}", "(b|c".repeat(depth), ")*".repeat(depth));
    assert!(first_match("ccb", &nested(50)).is_ok());
    for pattern in [
        nested(51),
        "(".repeat(100_000),
        "a".repeat(300_000),
        r"\w".repeat(2000),
        "((a{255}){255}){255}".to_owned(),
        "(a?)".repeat(5000),
    ] {
        let error = first_match("a", &pattern).unwrap_err();
        assert_eq!(error.message, "invalid regular expression: regular expression is too complex");
    }
}

#[test]
fn nested_quantifiers_do_not_backtrack() {
    let text = "a".repeat(10_000);
    assert_eq!(call("regexp_like", &[(Text, &text), (Text, "^(a*)*(a|aa)+b")]).unwrap(), "f");
}

#[test]
fn a_value_that_would_be_too_large_is_an_error() {
    let most = (Int4, "2147483647");
    for outcome in [
        call("repeat", &[(Text, "ab"), most.clone()]),
        call("lpad", &[(Text, "ab"), most.clone()]),
        call("format", &[(Text, "%*s"), most, (Text, "ab")]),
        call(
            "regexp_replace",
            &[(Text, &"a".repeat(100_000)), (Text, "a+"), (Text, &r"\&".repeat(1000))],
        ),
    ] {
        assert_eq!(outcome.unwrap_err().state, SqlState::ProgramLimitExceeded);
    }
}

#[test]
fn random_values_cover_their_range_and_no_more() {
    let drawn = |arguments: [(DataType, &str); 2]| {
        let values: BTreeSet<_> = (0..500).map(|_| call("random", &arguments).unwrap()).collect();
        Vec::from_iter(values).join(" ")
    };
    assert_eq!(drawn([(Int4, "-1"), (Int4, "1")]), "-1 0 1");
    assert_eq!(drawn([(Numeric, "0.98"), (Numeric, "1.0")]), "0.98 0.99 1.00");
    assert!((0.0..1.0).contains(&call("random", &[]).unwrap().parse::<f64>().unwrap()));

    let normal = || call("random_normal", &[(Float8, "100"), (Float8, "2")]).unwrap();
    let squares = (0..1000).map(|_| (normal().parse::<f64>().unwrap() - 100.0).powi(2));
    assert!((2.5..6.0).contains(&(squares.sum::<f64>() / 1000.0)));

    let uuid = call("gen_random_uuid", &[]).unwrap();
    assert!(uuid[14..].starts_with('4') && uuid[19..].starts_with(['8', '9', 'a', 'b']));
    assert_ne!(uuid, call("gen_random_uuid", &[]).unwrap());
}
