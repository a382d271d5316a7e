//! The grammar of CREATE FUNCTION.

use freshet_types::{Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;
use super::syntax::{Function, Parameter};

/// Promises to PostgreSQL's planner. A body is inlined, so what it does is plain to see.
#[rustfmt::skip]
const PROMISES: [&str; 10] = [
    "immutable", "stable", "volatile", "leakproof", "not leakproof", "parallel safe",
    "parallel restricted", "parallel unsafe", "security invoker", "called on null input",
];

/// The types whose first word could pass for the name of a parameter.
#[rustfmt::skip]
const LONG_TYPES: [&str; 8] = [
    "double precision", "character varying", "char varying", "bit varying", "time with",
    "time without", "timestamp with", "timestamp without",
];

impl Cursor<'_> {
    pub(super) fn function(&mut self) -> Result<Function> {
        let parameters = self.parameters()?;
        self.expect("returns")?;
        self.refuse(&["setof", "table", "trigger", "void"], "RETURNS ")?;
        let result = self.written(Self::data_type)?;
        let (mut body, mut is_strict) = (None, false);
        loop {
            self.refuse(
                &["begin atomic", "security definer", "set", "using", "window"],
                "CREATE FUNCTION ... ",
            )?;
            if self.eat("language") {
                let start = self.position();
                let language = self.literal().map_or_else(|| self.label().map(|l| l.text), Ok)?;
                if !language.eq_ignore_ascii_case("sql") {
                    let error = error!(FeatureNotSupported, "this LANGUAGE is not supported");
                    return Err(error.with_hint("Write the function in SQL.").at(start));
                }
            } else if body.is_none() && self.eat("as") {
                body = Some(self.literal().ok_or_else(|| self.expected("a query in quotes"))?);
            } else if body.is_none() && self.eat("return") {
                body = Some(format!("SELECT {}", self.written(Self::expression)?.text));
            } else if self.eat("strict") || self.eat("returns null on null input") {
                is_strict = true;
            } else if self.eat("cost") {
                self.literal().ok_or_else(|| self.expected("a number"))?;
            } else if !PROMISES.iter().any(|words| self.eat(words)) {
                break;
            }
        }
        let body = body.ok_or_else(|| self.expected("AS or RETURN"))?;
        Ok(Function { parameters, result, is_strict, body })
    }

    pub(super) fn parameters(&mut self) -> Result<Vec<Parameter>> {
        if *self.peek(0) == Token::LParen && *self.peek(1) == Token::RParen {
            return self.list(|_| Ok(())).map(|()| Vec::new());
        }
        self.parenthesized(Self::parameter)
    }

    fn parameter(&mut self) -> Result<Parameter> {
        self.refuse(&["out", "inout", "variadic"], "a parameter that is ")?;
        self.eat("in");
        let is_named = matches!(self.peek(1), Token::Word(_))
            && !["default", "array"].iter().any(|word| is_word(self.peek(1), word))
            && !LONG_TYPES.iter().any(|words| self.at(words));
        let name = if is_named { Some(self.name()?) } else { None };
        let data_type = self.written(Self::data_type)?;
        if self.at("default") || *self.peek(0) == Token::Eq {
            return Err(self
                .unsupported("a default for a parameter")
                .with_hint("Create another function of this name, with fewer parameters."));
        }
        Ok(Parameter { name, data_type })
    }
}
