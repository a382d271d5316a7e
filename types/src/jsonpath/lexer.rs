//! The tokens of a path. Strings and numbers follow JavaScript's rules.

use crate::{Error, Numeric, Result, SqlState, error, jsonb};

const SYMBOLS: [&str; 29] = [
    "&&", "||", "**", "<=", "==", "<>", "!=", ">=", "?", "%", "$", ".", "[", "]", "{", "}", "(",
    ")", "!", "<", ">", "@", ",", "*", "-", "+", "/", "#", ":",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Symbol(&'static str),
    /// A keyword, or a key without quotes.
    Word(String),
    String(String),
    Variable(String),
    Number(Numeric),
    End,
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    /// The text from the start of the latest token.
    latest: &'a str,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(input: &'a str) -> Lexer<'a> {
        Lexer { rest: input, latest: input }
    }

    /// An error at the latest token.
    pub(super) fn error(&self, problem: &str) -> Error {
        match &self.latest[..self.latest.len() - self.rest.len()] {
            "" => error!(SyntaxError, "{problem} at end of jsonpath input"),
            text => error!(SyntaxError, "{problem} at or near \"{text}\" of jsonpath input"),
        }
    }

    pub(super) fn next(&mut self) -> Result<Token> {
        self.skip_space()?;
        self.latest = self.rest;
        Ok(match self.rest.as_bytes() {
            [] => Token::End,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Token::Number(self.number()?),
            [b'"', ..] => Token::String(self.quoted()?),
            [b'$', b'"', ..] => {
                self.rest = &self.rest[1..];
                Token::Variable(self.quoted()?)
            }
            [b'$', next, ..] if is_word_byte(*next) => {
                self.rest = &self.rest[1..];
                Token::Variable(self.take_while(is_word_byte).to_owned())
            }
            [first, ..] if is_word_byte(*first) || *first == b'\\' => {
                Token::Word(self.escaped(is_word_byte)?)
            }
            _ => {
                let symbol = SYMBOLS.iter().find(|symbol| self.rest.starts_with(**symbol));
                self.rest = &self.rest[symbol.map_or(1, |symbol| symbol.len())..];
                Token::Symbol(symbol.ok_or_else(|| self.error("syntax error"))?)
            }
        })
    }

    fn skip_space(&mut self) -> Result<()> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let Some(comment) = self.rest.strip_prefix("/*") else { return Ok(()) };
            let (_, after) =
                comment.split_once("*/").ok_or_else(|| cut_short("unexpected end of comment"))?;
            self.rest = after;
        }
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take_while(|&byte| wanted(byte)).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, choices: &[char]) -> bool {
        self.rest.strip_prefix(choices).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Numeric> {
        let is_digit = |byte: u8| byte.is_ascii_digit() || byte == b'_';
        if let [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..] = self.rest.as_bytes() {
            self.take_while(is_word_byte);
        } else {
            if !self.eat(&['0']) {
                self.take_while(is_digit);
            }
            if self.eat(&['.']) {
                self.take_while(is_digit);
            }
            if self.eat(&['e', 'E']) {
                self.eat(&['+', '-']);
                self.take_while(is_digit);
            }
        }
        let text = &self.latest[..self.latest.len() - self.rest.len()];
        let junk = self.rest.chars().next().filter(|&c| !c.is_ascii() || is_word_byte(c as u8));
        self.rest = &self.rest[junk.map_or(0, char::len_utf8)..];
        match Numeric::parse(text) {
            Ok(number) if junk.is_none() => Ok(number),
            Err(error) if error.state == SqlState::NumericValueOutOfRange => Err(error),
            _ => Err(self.error("trailing junk after numeric literal")),
        }
    }

    fn quoted(&mut self) -> Result<String> {
        self.rest = &self.rest[1..];
        let text = self.escaped(|byte| !matches!(byte, b'"' | b'\\'))?;
        if self.eat(&['"']) { Ok(text) } else { Err(cut_short("unterminated quoted string")) }
    }

    /// A run of plain bytes and escapes.
    fn escaped(&mut self, is_plain: fn(u8) -> bool) -> Result<String> {
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(is_plain));
            if !self.eat(&['\\']) {
                return jsonb::refuse_nul(&text).map(|()| text);
            }
            text.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char> {
        let c =
            self.rest.chars().next().ok_or_else(|| self.error("unexpected end after backslash"))?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(match c {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            'x' => char::from(self.hex(2, "invalid hexadecimal character sequence")? as u8),
            'u' => self.unicode()?,
            other => other,
        })
    }

    fn unicode(&mut self) -> Result<char> {
        let mut code = self.code_point()?;
        if let (0xd800..0xdc00, Some(rest)) = (code, self.rest.strip_prefix("\\u")) {
            self.rest = rest;
            if let low @ 0xdc00..0xe000 = self.code_point()? {
                code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            }
        }
        char::from_u32(code).ok_or_else(|| {
            error!(InvalidTextRepresentation, "invalid input syntax for type jsonpath")
                .with_detail(format!("U+{code:X} is not a character."))
        })
    }

    fn code_point(&mut self) -> Result<u32> {
        const PROBLEM: &str = "invalid Unicode escape sequence";
        if !self.eat(&['{']) {
            return self.hex(4, PROBLEM);
        }
        let digits = self.rest.bytes().take(6).take_while(u8::is_ascii_hexdigit).count();
        let code = self.hex(digits, PROBLEM)?;
        if self.eat(&['}']) { Ok(code) } else { Err(self.error(PROBLEM)) }
    }

    fn hex(&mut self, digits: usize, problem: &str) -> Result<u32> {
        let text = self.rest.get(..digits).filter(|text| !text.starts_with('+'));
        let value = text.and_then(|text| u32::from_str_radix(text, 16).ok());
        let value = value.ok_or_else(|| self.error(problem))?;
        self.rest = &self.rest[digits..];
        Ok(value)
    }
}

fn cut_short(problem: &str) -> Error {
    error!(SyntaxError, "{problem} at end of jsonpath input")
}

fn is_word_byte(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !b"?%$.[]{}()|&!=<>@#,*:-+/\\\"".contains(&byte)
}
