//! A pipeline file: statements that run at every start of the server.
//!
//! Only such a file can read the environment. Whoever writes it also starts the server, so it learns
//! nothing that they do not know, and no client's statement ever passes through here.

use std::env::VarError;
use std::sync::Arc;

use freshet_catalog::Kind;
use freshet_types::{Result, error};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::access::AccessSyntax;
use super::control::ControlSyntax;
use super::cursor::quote;
use super::syntax::{Alter, ColumnChange, Syntax};
use super::tokens::{Text, is_word, position, string_value, tokenize};
use super::{Statement, parse};

/// `sql` with a string literal in place of each `env('NAME')`, and its lines where they were.
pub fn with_variables(
    sql: &str,
    variable: impl Fn(&str) -> Result<String, VarError>,
) -> Result<String> {
    let tokens = tokenize(sql, &Text::new(sql))?;
    let characters = Vec::from_iter(sql.chars());
    let (mut text, mut copied) = (String::new(), 0);
    for (index, call) in tokens.windows(4).enumerate() {
        let is_call = is_word(&call[0].token, "env")
            && (&call[1].token, &call[3].token) == (&Token::LParen, &Token::RParen)
            && tokens[..index].last().is_none_or(|before| before.token != Token::Period);
        let Some(name) = string_value(&call[2].token).filter(|_| is_call) else { continue };
        let (start, end) = (position(call[0].span), position(call[3].span));
        let value = read_variable(name, &variable).map_err(|error| error.at(start))?;
        text.extend(&characters[copied..start - 1]);
        text += &quote(&value);
        text.extend(characters[start..end].iter().filter(|&&character| character == '\n'));
        copied = end;
    }
    text.extend(&characters[copied..]);
    Ok(text)
}

fn read_variable(
    name: &str,
    variable: impl Fn(&str) -> Result<String, VarError>,
) -> Result<String> {
    // What is written there by mistake may well be the secret itself.
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(error!(InvalidName, "env takes the name of an environment variable"));
    }
    let fault = match variable(name) {
        Ok(value) if !value.is_empty() => return Ok(value),
        // That is how Compose and shells pass on one that they lack.
        Ok(_) => "is empty",
        Err(VarError::NotPresent) => "is not set",
        Err(VarError::NotUnicode(_)) => "is not valid UTF-8",
    };
    Err(error!(UndefinedObject, "environment variable {name} {fault}"))
}

/// As [`parse`], but each statement says what is to be so, and does nothing if it is so already.
pub fn parse_pipeline(sql: &str) -> Result<Vec<Statement>> {
    let mut statements = parse(sql)?;
    for statement in &mut statements {
        let start = statement.position();
        let parsed = Arc::get_mut(&mut statement.0).expect("it has yet to be cloned");
        parsed.is_in_pipeline = true;
        make_repeatable(&mut parsed.syntax).map_err(|error| error.at(start))?;
    }
    Ok(statements)
}

/// IF NOT EXISTS is taken off a CREATE, since it would hide an edit.
fn make_repeatable(syntax: &mut Syntax) -> Result<()> {
    match syntax {
        Syntax::Create(create) if !create.is_temporary => {
            create.if_not_exists = false;
            create.or_replace |=
                matches!(create.kind, Kind::View | Kind::MaterializedView | Kind::Function);
        }
        Syntax::Control(ControlSyntax::Create { if_not_exists, .. }) => *if_not_exists = false,
        Syntax::Drop { if_exists, .. } | Syntax::Access(AccessSyntax::Drop { if_exists, .. }) => {
            *if_exists = true;
        }
        Syntax::Alter { action: Alter::Columns(changes), .. } => {
            for change in changes {
                if let ColumnChange::Add { if_not_exists: is_optional, .. }
                | ColumnChange::Drop { if_exists: is_optional, .. } = change
                {
                    *is_optional = true;
                }
            }
        }
        Syntax::Alter { action: Alter::Swap(_), .. } => {
            return Err(error!(InvalidObjectDefinition, "SWAP cannot run at every start")
                .with_detail("Each start would undo the last.")
                .with_hint("Edit the definitions instead."));
        }
        _ => {}
    }
    Ok(())
}

impl Statement {
    /// Its text in a form that comments, spacing and the case of words do not change. It may hold
    /// credentials.
    pub fn canonical_text(&self) -> String {
        canonical(&self.0.tokens)
    }

    /// Whether it changes a setting, and so may change what later statements mean.
    pub fn is_setting(&self) -> bool {
        ["set", "reset"].iter().any(|word| is_word(&self.0.tokens[0].token, word))
    }

    /// Whether it creates a role with a password, of which nothing but a verifier may be stored.
    pub fn has_password(&self) -> bool {
        matches!(self.0.syntax, Syntax::Access(_))
            && self.0.tokens.iter().any(|token| string_value(&token.token).is_some())
    }
}

fn canonical(tokens: &[TokenWithSpan]) -> String {
    let spell = |TokenWithSpan { token, .. }: &TokenWithSpan| match (token, string_value(token)) {
        (Token::Word(word), _) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        (_, Some(value)) => quote(value),
        _ => token.to_string(),
    };
    Vec::from_iter(tokens.iter().map(spell)).join(" ")
}

/// A stored expression in the form of [`Statement::canonical_text`].
pub(crate) fn canonical_expression(sql: &str) -> String {
    canonical(&tokenize(sql, &Text::new(sql)).unwrap_or_default())
}

/// Likewise, what a definition says between its name and its options.
pub(crate) fn canonical_query(definition: &str) -> String {
    let tokens = tokenize(definition, &Text::new(definition)).unwrap_or_default();
    let starts =
        |at: &TokenWithSpan| ["as", "from", "into", "on"].iter().any(|w| is_word(&at.token, w));
    let rest = &tokens[tokens.iter().position(starts).unwrap_or(0)..];
    canonical(&rest[..super::reprint::options_start(rest).unwrap_or(rest.len())])
}
