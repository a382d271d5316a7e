//! The grammar of a connector's option lists and formats.

use freshet_types::{ConnectorSpec, FormatSpec, Options, Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;

impl Cursor<'_> {
    pub(super) fn connector(&mut self) -> Result<ConnectorSpec> {
        self.expect("with")?;
        Ok(ConnectorSpec { options: self.options()?, format: self.format()? })
    }

    fn format(&mut self) -> Result<Option<FormatSpec>> {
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
        let options = if has_options { self.options()? } else { Options::default() };
        let key_encode = match self.eat("key encode") {
            true => Some(self.label()?.text.to_uppercase()),
            false => None,
        };
        Ok(Some(FormatSpec { format, encode, options, key_encode }))
    }

    pub(super) fn options(&mut self) -> Result<Options> {
        let mut options = Options::default();
        self.list(|cursor| {
            let start = cursor.position();
            let name = cursor.dotted_name()?;
            cursor.expect_token(&Token::Eq)?;
            let value = cursor.option_value(&name)?;
            let shown = Options::redact(&name, &value);
            if shown != value {
                cursor.redact_previous(&shown);
            }
            if options.0.contains_key(&name) {
                let error = error!(SyntaxError, "option \"{name}\" specified more than once");
                return Err(error.at(start));
            }
            cursor.options.push((name.clone(), start));
            options.0.insert(name, value);
            Ok(())
        })?;
        Ok(options)
    }

    fn option_value(&mut self, name: &str) -> Result<String> {
        if name == "connection" {
            return Err(self.unsupported("CONNECTION"));
        }
        if is_word(self.peek(0), "secret") && matches!(self.peek(1), Token::Word(_)) {
            return Err(self.unsupported("SECRET"));
        }
        let boolean = ["true", "false"].into_iter().find(|word| self.eat(word));
        let value = boolean.map(str::to_owned).or_else(|| self.literal());
        value.ok_or_else(|| self.expected("a string in single quotes, a number, true or false"))
    }
}
