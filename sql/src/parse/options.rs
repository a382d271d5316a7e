//! The grammar of a connector's option lists and formats.

use std::collections::BTreeSet;

use freshet_types::{ConnectorSpec, Error, FormatSpec, Options, Result, error};
use sqlparser::tokenizer::Token;

use super::control::{Setting, Value};
use super::cursor::Cursor;
use super::is_word;
use super::syntax::Written;

impl Cursor<'_> {
    pub(super) fn connector(&mut self) -> Result<ConnectorSpec> {
        let mut spec = self.with_list()?;
        spec.format = self.format(&mut spec)?;
        Ok(spec)
    }

    /// A WITH list whose values may be the names of secrets, and of a connection.
    pub(super) fn with_list(&mut self) -> Result<ConnectorSpec> {
        self.expect("with")?;
        let mut spec = ConnectorSpec::default();
        self.settings()?.iter().for_each(|setting| setting.apply(&mut spec));
        Ok(spec)
    }

    /// The options about a schema registry go to `with`.
    fn format(&mut self, with: &mut ConnectorSpec) -> Result<Option<FormatSpec>> {
        let format = if self.eat("row format") {
            "PLAIN".to_owned()
        } else if self.eat("format") {
            let format = self.label()?.text.to_uppercase();
            self.expect("encode")?;
            format
        } else {
            return Ok(None);
        };
        let encode = self.label()?.text.to_uppercase();
        let has_options = *self.peek(0) == Token::LParen;
        let mut settings = if has_options { self.settings()? } else { Vec::new() };
        settings.iter_mut().for_each(|one| one.name = Options::after_encode(&one.name).to_owned());
        for setting in settings.extract_if(.., |one| Options::is_about_registry(&one.name)) {
            let name = &setting.name;
            if with.options.get(name).is_some() || with.links.names.contains_key(name) {
                return Err(repeated(name).at(setting.position));
            }
            setting.apply(with);
        }
        let options = written_out(settings)?;
        let key_encode = match self.eat("key encode") {
            true => Some(self.label()?.text.to_uppercase()),
            false => None,
        };
        Ok(Some(FormatSpec { format, encode, options, key_encode }))
    }

    /// A list whose values are all written out.
    pub(super) fn options(&mut self) -> Result<Options> {
        written_out(self.settings()?)
    }

    pub(super) fn settings(&mut self) -> Result<Vec<Setting>> {
        let mut settings: Vec<Setting> = Vec::new();
        let mut taken = BTreeSet::new();
        self.list(|cursor| {
            let Written { tree: (name, value), position, text } =
                cursor.written_on_a_line(Self::setting)?;
            let mut names = BTreeSet::from([name.clone()]);
            names.extend(matches!(value, Value::Link(_)).then(|| Options::holding_contents(&name)));
            if let Some(name) = names.into_iter().find(|name| !taken.insert(name.clone())) {
                return Err(repeated(&name).at(position));
            }
            cursor.options.push((name.clone(), position));
            settings.push(Setting { name, value, position, text });
            Ok(())
        })?;
        Ok(settings)
    }

    fn setting(&mut self) -> Result<(String, Value)> {
        let (position, name) = (self.position(), self.dotted_name()?);
        self.expect_token(&Token::Eq)?;
        let value = if self.eat("default") {
            Value::Default
        } else if Options::names_a_connection(&name) {
            self.link()?
        } else if is_word(self.peek(0), "secret") && matches!(self.peek(1), Token::Word(_)) {
            self.advance();
            let link = self.link()?;
            check_takes_secret(&name, self.eat("as file")).map_err(|error| error.at(position))?;
            link
        } else {
            let boolean = ["true", "false"].into_iter().find(|word| self.eat(word));
            let text = boolean.map(str::to_owned).or_else(|| self.literal());
            let expected = "a string in single quotes, a number, true or false";
            let text = text.ok_or_else(|| self.expected(expected))?;
            let shown = Options::redact(&name, &text);
            if shown != text {
                self.redact_previous(&shown);
            }
            Value::Text(text)
        };
        Ok((name, value))
    }

    fn link(&mut self) -> Result<Value> {
        Ok(Value::Link(self.path()?.into_iter().map(|name| name.text).collect()))
    }
}

fn written_out(settings: Vec<Setting>) -> Result<Options> {
    let written = settings.into_iter().filter_map(|setting| match setting.value {
        Value::Text(text) => Some(Ok((setting.name, text))),
        Value::Link(_) => {
            let message = "this list cannot name a secret or a connection";
            Some(Err(error!(InvalidParameterValue, "{message}").at(setting.position)))
        }
        Value::Default => None,
    });
    written.collect::<Result<_>>().map(Options)
}

fn repeated(name: &str) -> Error {
    error!(SyntaxError, "option \"{name}\" specified more than once")
}

/// Refuses a secret where a message or a system table would show its value.
fn check_takes_secret(option: &str, as_file: bool) -> Result<()> {
    let holder = Options::holding_contents(option);
    if !Options::CREDENTIALS.contains(&&*holder) && !holder.starts_with("s3.credentials.") {
        return Err(error!(InvalidParameterValue, "option \"{option}\" cannot be a secret")
            .with_detail("Its value appears in messages and system tables.")
            .with_hint(format!("These can: {}.", Options::CREDENTIALS.join(", "))));
    }
    match (holder != option, as_file) {
        (true, false) => Err(error!(InvalidParameterValue, "option \"{option}\" names a file")
            .with_hint("Keep the file's contents in the secret, and add AS FILE.")),
        (false, true) => Err(error!(InvalidParameterValue, "option \"{option}\" names no file")
            .with_hint("Leave out AS FILE.")),
        _ => Ok(()),
    }
}
