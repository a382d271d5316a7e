//! Calls with keywords among their arguments. As in PostgreSQL, each is parsed into the plain call
//! that it stands for.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Value};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

type Parsed<T> = Result<T, ParserError>;

/// Whether this keyword starts such a call.
pub fn is_special(keyword: Keyword) -> bool {
    use Keyword::{EXTRACT, NORMALIZE, OVERLAY, POSITION, SUBSTRING, TRIM};
    matches!(keyword, EXTRACT | NORMALIZE | OVERLAY | POSITION | SUBSTRING | TRIM)
}

/// Parses from the keyword on. Without a bracket after it, it is the name of a column.
pub fn call(parser: &mut Parser, keyword: Keyword, in_precedence: u8) -> Parsed<Expr> {
    let mut name = parser.parse_identifier()?;
    if !parser.consume_token(&Token::LParen) {
        return Ok(Expr::Identifier(name));
    }
    let arguments = match keyword {
        Keyword::EXTRACT => {
            let field = word_as_string(parser)?;
            parser.expect_keyword_is(Keyword::FROM)?;
            vec![field, parser.parse_expr()?]
        }
        Keyword::NORMALIZE => {
            let text = parser.parse_expr()?;
            let form = parser.consume_token(&Token::Comma).then(|| normal_form(parser));
            [text].into_iter().chain(form.transpose()?).collect()
        }
        Keyword::OVERLAY => overlay(parser)?,
        Keyword::POSITION => {
            let sought = parser.parse_subexpr(in_precedence)?;
            parser.expect_keyword_is(Keyword::IN)?;
            vec![parser.parse_expr()?, sought]
        }
        Keyword::SUBSTRING => substring(parser, name.span, in_precedence)?,
        _ => trim(parser, &mut name)?,
    };
    parser.expect_token(&Token::RParen)?;
    let args = arguments.into_iter().map(FunctionArgExpr::Expr).map(FunctionArg::Unnamed).collect();
    let list = ast::FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    Ok(Expr::Function(ast::Function {
        name: vec![name].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    }))
}

fn literal(value: Value, span: Span) -> Expr {
    Expr::Value(value.with_span(span))
}

fn word_as_string(parser: &mut Parser) -> Parsed<Expr> {
    let Ident { value, span, .. } = parser.parse_identifier()?;
    Ok(literal(Value::SingleQuotedString(value.to_lowercase()), span))
}

fn normal_form(parser: &mut Parser) -> Parsed<Expr> {
    use Keyword::{NFC, NFD, NFKC, NFKD};
    let span = parser.peek_token_ref().span;
    let form = parser.expect_one_of_keywords(&[NFC, NFD, NFKC, NFKD])?;
    Ok(literal(Value::SingleQuotedString(format!("{form:?}")), span))
}

fn after(parser: &mut Parser, keyword: Keyword) -> Parsed<Option<Expr>> {
    parser.parse_keyword(keyword).then(|| parser.parse_expr()).transpose()
}

/// The rest of a plain list of arguments.
fn plain(parser: &mut Parser, first: Expr) -> Parsed<Vec<Expr>> {
    let mut arguments = vec![first];
    while parser.consume_token(&Token::Comma) {
        arguments.push(parser.parse_expr()?);
    }
    Ok(arguments)
}

fn overlay(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    let text = parser.parse_expr()?;
    let Some(placed) = after(parser, Keyword::PLACING)? else { return plain(parser, text) };
    parser.expect_keyword_is(Keyword::FROM)?;
    let start = parser.parse_expr()?;
    Ok([text, placed, start].into_iter().chain(after(parser, Keyword::FOR)?).collect())
}

fn substring(parser: &mut Parser, span: Span, similar_precedence: u8) -> Parsed<Vec<Expr>> {
    let text = parser.parse_subexpr(similar_precedence)?;
    if let Some(pattern) = after(parser, Keyword::SIMILAR)? {
        parser.expect_keyword_is(Keyword::ESCAPE)?;
        return Ok(vec![text, pattern, parser.parse_expr()?]);
    }
    let mut start = after(parser, Keyword::FROM)?;
    let length = after(parser, Keyword::FOR)?;
    if start.is_none() && length.is_some() {
        let first = literal(Value::Number("1".to_owned(), false), span);
        start = after(parser, Keyword::FROM)?.or(Some(first));
    }
    match start {
        Some(start) => Ok([text, start].into_iter().chain(length).collect()),
        None => plain(parser, text),
    }
}

fn trim(parser: &mut Parser, name: &mut Ident) -> Parsed<Vec<Expr>> {
    use Keyword::{BOTH, FROM, LEADING, TRAILING};
    name.value = match parser.parse_one_of_keywords(&[BOTH, LEADING, TRAILING]) {
        Some(LEADING) => "ltrim",
        Some(TRAILING) => "rtrim",
        _ => "btrim",
    }
    .to_owned();
    if let Some(text) = after(parser, FROM)? {
        return plain(parser, text);
    }
    let first = parser.parse_expr()?;
    match after(parser, FROM)? {
        Some(text) => Ok(vec![text, first]),
        None => plain(parser, first),
    }
}
