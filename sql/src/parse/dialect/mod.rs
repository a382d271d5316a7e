//! PostgreSQL's dialect as sqlparser has it, with its precedence and reserved words put right.
//!
//! A keyword that modifies the expression after it, such as ANY, SYMMETRIC or VARIADIC, is parsed
//! as the prefix of that expression. The binder refuses one that is out of place.

mod forms;
mod retag;
mod unparsed;

use std::any::TypeId;

use sqlparser::ast::{ArrayElemTypeDef, DataType, Expr, StructBracketKind, StructField};
use sqlparser::ast::{TypedString, UnaryOperator};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

pub(super) use self::retag::retag;
pub(super) use self::unparsed::refuse_unparsed;
use super::is_word;
use super::tokens::string_value;

/// The dialect of queries and DML. It knows no operators of its own making: `tokens` forms them.
#[derive(Debug)]
pub(super) struct Freshet;

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

/// Words that PostgreSQL reserves and that start no expression.
#[rustfmt::skip]
const RESERVED: &[Keyword] = {
    use Keyword::*;
    &[
        ALL, AND, ANY, AS, ASC, BOTH, CHECK, COLLATE, COLUMN, CONSTRAINT, CREATE, CROSS, DESC,
        DISTINCT, DO, ELSE, END, EXCEPT, FETCH, FOR, FOREIGN, FROM, FULL, GRANT, GROUP, HAVING,
        ILIKE, IN, INNER, INTERSECT, INTO, IS, JOIN, LATERAL, LEADING, LIKE, LIMIT, NATURAL, OFFSET,
        ON, ONLY, OR, ORDER, OUTER, PRIMARY, REFERENCES, RETURNING, SELECT, SOME, SYMMETRIC, TABLE,
        THEN, TO, TRAILING, UNION, UNIQUE, USING, VARIADIC, WHEN, WHERE, WINDOW, WITH,
    ]
};

/// Whether a word must be quoted to serve as a name.
pub(super) fn is_reserved(keyword: Keyword) -> bool {
    use Keyword::{CASE, CAST, DEFAULT, FALSE, NOT, NULL, TRUE};
    RESERVED.contains(&keyword)
        || matches!(keyword, CASE | CAST | DEFAULT | FALSE | NOT | NULL | TRUE)
}

macro_rules! as_postgres {
    ($($method:ident($($argument:ident: $type:ty),*)),* $(,)?) => {
        $(fn $method(&self, $($argument: $type),*) -> bool {
            POSTGRES.$method($($argument),*)
        })*
    };
}

impl Dialect for Freshet {
    /// sqlparser tests for this id wherever PostgreSQL's grammar has no method of its own.
    fn dialect(&self) -> TypeId {
        POSTGRES.dialect()
    }

    as_postgres! {
        allow_extract_custom(),
        allow_extract_single_quotes(),
        is_custom_type_typed_string(keyword: Keyword, qualified: bool),
        is_delimited_identifier_start(character: char),
        is_identifier_part(character: char),
        is_identifier_start(character: char),
        is_interval_qualifier(keyword: Keyword),
        is_reserved_for_identifier(keyword: Keyword),
        supports_array_typedef_with_brackets(),
        supports_comma_separated_trim(),
        supports_cte_materialization(),
        supports_empty_projections(),
        supports_filter_during_aggregation(),
        supports_group_by_expr(),
        supports_insert_table_alias(),
        supports_interval_options(),
        supports_left_associative_joins_without_parens(),
        supports_nested_comments(),
        supports_non_decimal_integer_literals(),
        supports_notnull_operator(),
        supports_numeric_literal_underscores(),
        supports_order_by_using_operator(),
        supports_string_escape_constant(),
        supports_string_literal_column_alias(explicit: bool),
        supports_string_literal_table_alias(explicit: bool),
        supports_table_inheritance_markers(),
        supports_unicode_string_literal(),
    }

    fn is_table_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        use Keyword::{GROUP, HAVING, LIMIT, ON, ORDER, UNION, USING, WHERE};
        // A word such as PIVOT starts a clause in other dialects, but not where the item ends.
        let ends_item = match &parser.peek_token_ref().token {
            Token::Word(next) => {
                matches!(next.keyword, GROUP | HAVING | LIMIT | ON | ORDER | UNION | USING | WHERE)
            }
            next => matches!(next, Token::EOF | Token::Comma | Token::RParen),
        };
        let starts_join = matches!(keyword, Keyword::LEFT | Keyword::RIGHT);
        !is_reserved(*keyword)
            && (ends_item && !starts_join || POSTGRES.is_table_alias(keyword, parser))
    }

    fn supports_named_fn_args_with_assignment_operator(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // Any expression may be a subscript.
            Precedence::Colon => self.prec_unknown(),
            _ => POSTGRES.prec_value(precedence),
        }
    }

    fn parse_data_type(&self, parser: &mut Parser) -> Option<Result<DataType, ParserError>> {
        let is_struct =
            parser.peek_keyword(Keyword::STRUCT) && parser.peek_nth_token_ref(1).token == Token::Lt;
        is_struct.then(|| struct_type(parser))
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        if parser.peek_keyword(Keyword::OPERATOR) {
            let is_call = parser.peek_nth_token_ref(1).token == Token::LParen;
            return Some(Ok(if is_call { self.prec_value(Precedence::PgOther) } else { 0 }));
        }
        POSTGRES.get_next_precedence(parser)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        // A sign binds more tightly than all but a cast: `-2 ^ 2` is 4.
        let sign = self.prec_value(Precedence::DoubleColon) - 1;
        let other = self.prec_value(Precedence::PgOther);
        let between = self.prec_value(Precedence::Between);
        let follows = |word| is_word(&parser.get_current_token().token, word);
        let next = parser.peek_token_ref();
        let opens = || parser.peek_nth_token_ref(1).token == Token::LParen;
        let (op, precedence) = match &next.token {
            // sqlparser would first try each literal as the name of a type, which slows bulk INSERTs.
            Token::Number(..) | Token::SingleQuotedString(_) => {
                return Some(parser.parse_value().map(Expr::Value));
            }
            Token::Word(word) if word.keyword == Keyword::SYMMETRIC && follows("between") => {
                return Some(prefixed(parser, between));
            }
            Token::Word(word) if word.keyword == Keyword::ASYMMETRIC && follows("between") => {
                parser.advance_token();
                return Some(parser.parse_subexpr(between));
            }
            Token::Word(word)
                if word.keyword == Keyword::VARIADIC
                    || (word.keyword == Keyword::DISTINCT && follows("by")) =>
            {
                return Some(prefixed(parser, self.prec_unknown()));
            }
            Token::Word(word)
                if word.keyword == Keyword::NoKeyword
                    && ["any", "some", "all"].iter().any(|word| is_word(&next.token, word)) =>
            {
                return Some(prefixed(parser, u8::MAX));
            }
            Token::Word(word) if forms::is_special(word.keyword) => {
                let keyword = word.keyword;
                return Some(forms::call(parser, keyword, between));
            }
            // sqlparser would drop the precision of `INTERVAL (3) '1.2345'`.
            Token::Word(word) if word.keyword == Keyword::INTERVAL && opens() => {
                return Some(typed_string(parser));
            }
            Token::Word(word)
                if matches!(word.keyword, Keyword::INTERVAL | Keyword::EXISTS)
                    && !opens()
                    && string_value(&parser.peek_nth_token_ref(1).token).is_none() =>
            {
                return Some(parser.parse_identifier().map(Expr::Identifier));
            }
            Token::LParen => return bracketed(parser),
            Token::Word(word) if RESERVED.contains(&word.keyword) => {
                return Some(parser.expected_ref("an expression", next));
            }
            Token::Word(word) if word.keyword == Keyword::USER => {
                return Some(parser.parse_identifier().map(Expr::Identifier));
            }
            // Left to itself, sqlparser retries a failed CASE or NOT as the name of a column.
            Token::Word(word) if word.keyword == Keyword::CASE => {
                parser.advance_token();
                return Some(parser.parse_case_expr());
            }
            Token::Word(word) if word.keyword == Keyword::NOT => {
                parser.advance_token();
                return Some(parser.parse_not());
            }
            Token::Minus => (UnaryOperator::Minus, sign),
            Token::Plus => (UnaryOperator::Plus, sign),
            Token::CustomBinaryOperator(operator) => match operator.as_str() {
                "~" => (UnaryOperator::BitwiseNot, other),
                "@" => (UnaryOperator::PGAbs, other),
                "|/" => (UnaryOperator::PGSquareRoot, other),
                "||/" => (UnaryOperator::PGCubeRoot, other),
                _ => return None,
            },
            _ => return None,
        };
        parser.advance_token();
        Some(parser.parse_subexpr(precedence).map(|expr| Expr::UnaryOp { op, expr: expr.into() }))
    }
}

fn prefixed(parser: &mut Parser, precedence: u8) -> Result<Expr, ParserError> {
    let prefix = parser.parse_identifier()?;
    Ok(Expr::Prefixed { prefix, value: parser.parse_subexpr(precedence)?.into() })
}

fn typed_string(parser: &mut Parser) -> Result<Expr, ParserError> {
    let (data_type, value) = (parser.parse_data_type()?, parser.parse_value()?);
    Ok(Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false }))
}

/// The empty grouping set, and the subqueries that sqlparser does not know by their first word.
fn bracketed(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    if parser.consume_tokens(&[Token::LParen, Token::RParen]) {
        return Some(Ok(Expr::Tuple(Vec::new())));
    }
    let first = parser.index() + 1;
    let token = |index| &parser.token_at(index).token;
    let is_query = match token(first) {
        Token::LParen => {
            let mut depth = 0;
            let close = (first..).find(|&index| {
                depth += i32::from(*token(index) == Token::LParen);
                depth -= i32::from(*token(index) == Token::RParen);
                depth == 0 || *token(index) == Token::EOF
            })?;
            let clauses = ["union", "intersect", "except", "order", "limit", "offset", "fetch"];
            clauses.iter().any(|word| is_word(token(close + 1), word))
        }
        word if is_word(word, "values") => *token(first + 1) == Token::LParen,
        word => is_word(word, "table"),
    };
    is_query.then(|| {
        parser.advance_token();
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        Ok(Expr::Subquery(query))
    })
}

/// `STRUCT<name type, ...>`, with any `[]` after it.
fn struct_type(parser: &mut Parser) -> Result<DataType, ParserError> {
    parser.advance_token();
    parser.expect_token(&Token::Lt)?;
    let fields = parser.parse_comma_separated(|parser| {
        let field_name = Some(parser.parse_identifier()?);
        Ok(StructField { field_name, field_type: parser.parse_data_type()?, options: None })
    })?;
    parser.expect_token(&Token::Gt)?;
    let mut data_type = DataType::Struct(fields, StructBracketKind::AngleBrackets);
    while parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
        data_type = DataType::Array(ArrayElemTypeDef::SquareBracket(data_type.into(), None));
    }
    Ok(data_type)
}
