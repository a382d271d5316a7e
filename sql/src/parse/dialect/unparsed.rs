//! Valid syntax that is not parsed, which is refused by name and not as a syntax error.

use freshet_types::{Error, Result};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::parse::{is_word, position};

const PATH_HINT: &str = "Keep the path so far in an array column.";
const LIMIT_HINT: &str = "Use LIMIT, or a plain number or parameter.";
const QUERY_HINT: &str = "Use jsonb_path_query_first or jsonb_path_exists.";
const BUILD_HINT: &str =
    "Use jsonb_build_object, jsonb_build_array, jsonb_agg or jsonb_object_agg.";

/// The tokens that give a feature away, its name and a hint. `_` is any token.
const FEATURES: &[(&[&str], &str, &str)] = &[
    (&[")", "search", "_", "first", "by"], "SEARCH", PATH_HINT),
    (&[")", "cycle", "_", "set"], "CYCLE", PATH_HINT),
    (&["fetch", "first", "("], "an expression in FETCH", LIMIT_HINT),
    (&["fetch", "next", "("], "an expression in FETCH", LIMIT_HINT),
    (&["where", "current", "of"], "WHERE CURRENT OF", "Name the row by its key."),
    (&["uescape", "'"], "UESCAPE", "Escape with a backslash."),
    (&["json_value", "("], "JSON_VALUE", QUERY_HINT),
    (&["json_query", "("], "JSON_QUERY", QUERY_HINT),
    (&["json_exists", "("], "JSON_EXISTS", QUERY_HINT),
    (&["json_arrayagg", "("], "JSON_ARRAYAGG", BUILD_HINT),
    (&["json_objectagg", "("], "JSON_OBJECTAGG", BUILD_HINT),
    (&["json_object", "(", "_", ":"], "JSON_OBJECT(key: value)", BUILD_HINT),
    (&["json_object", "(", "_", "value"], "JSON_OBJECT(key VALUE value)", BUILD_HINT),
];

/// Refuses the first such feature in a text.
pub fn refuse_unparsed(tokens: &[TokenWithSpan]) -> Result<()> {
    let is_match = |(sign, token): (&&str, &TokenWithSpan)| match &token.token {
        _ if *sign == "_" => true,
        Token::LParen => *sign == "(",
        Token::RParen => *sign == ")",
        Token::Colon => *sign == ":",
        Token::SingleQuotedString(_) => *sign == "'",
        other => is_word(other, sign),
    };
    for (index, token) in tokens.iter().enumerate() {
        // Each has a word, so a long list of values is passed over quickly.
        if !matches!(token.token, Token::Word(_)) {
            continue;
        }
        for (signs, feature, hint) in FEATURES {
            let start = index.saturating_sub(usize::from(signs[0] == ")"));
            let found = tokens.get(start..start + signs.len());
            if found.is_some_and(|found| signs.iter().zip(found).all(is_match)) {
                return Err(Error::unsupported(feature).with_hint(*hint).at(position(token.span)));
            }
        }
    }
    Ok(())
}
