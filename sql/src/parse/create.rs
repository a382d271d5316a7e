//! The grammar of CREATE, with its option lists and formats.

use freshet_types::{ConnectorSpec, FormatSpec, Options, Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;
use super::syntax::{ColumnDefinition, Create, CreateBody, Elements, Kind, SinkInput};

/// Kinds of object that CREATE and DROP know only to refuse.
#[rustfmt::skip]
pub(super) const UNSUPPORTED_KINDS: &[&str] = &[
    "aggregate", "connection", "database", "domain", "extension", "foreign table", "function",
    "index", "policy", "procedure", "publication", "role", "rule", "schema", "secret", "sequence",
    "subscription", "trigger", "type", "unique index", "user",
];

/// More tokens than any type's name has, so that each column hands sqlparser only a few.
const MAX_TYPE_TOKENS: usize = 32;

impl Cursor<'_> {
    pub(super) fn kind(&mut self) -> Result<Kind> {
        [Kind::Source, Kind::Table, Kind::View, Kind::MaterializedView, Kind::Sink]
            .into_iter()
            .find(|kind| self.eat(kind.name()))
            .ok_or_else(|| self.expected("SOURCE, TABLE, MATERIALIZED VIEW or SINK"))
    }

    pub(super) fn create(&mut self) -> Result<Create> {
        self.refuse(&["or replace", "temporary", "temp", "unlogged", "recursive"], "CREATE ")?;
        self.refuse(UNSUPPORTED_KINDS, "CREATE ")?;
        self.refuse(&["view"], "CREATE ")
            .map_err(|error| error.with_hint("Use CREATE MATERIALIZED VIEW."))?;
        let kind = self.kind()?;
        let if_not_exists = self.eat("if not exists");
        let name = self.path()?;
        let body = match kind {
            Kind::Source => self.source()?,
            Kind::Table => self.table()?,
            Kind::View | Kind::MaterializedView => self.view()?,
            Kind::Sink => self.sink()?,
        };
        Ok(Create { kind, name, if_not_exists, definition: self.definition(), body })
    }

    fn source(&mut self) -> Result<CreateBody> {
        if self.at("with") {
            return Err(self.unsupported("a source without a column list"));
        }
        let elements = self.elements()?;
        self.refuse(&["include"], "")?;
        Ok(CreateBody::Source { elements, connector: self.connector()? })
    }

    fn table(&mut self) -> Result<CreateBody> {
        const CLAUSES: &[&str] = &["as", "from", "engine", "inherits", "partition", "tablespace"];
        self.refuse(CLAUSES, "CREATE TABLE ... ")?;
        let elements = self.elements()?;
        let append_only = self.eat("append only");
        self.refuse(&["on conflict", "with version column", "include"], "")?;
        let connector = if self.at("with") { Some(self.connector()?) } else { None };
        self.refuse(CLAUSES, "CREATE TABLE ... ")?;
        Ok(CreateBody::Table { elements, append_only, connector })
    }

    fn view(&mut self) -> Result<CreateBody> {
        let columns = if *self.peek(0) == Token::LParen { self.names()? } else { Vec::new() };
        self.refuse(&["with"], "CREATE MATERIALIZED VIEW ... ")?;
        self.expect("as")?;
        let query = self.query()?;
        self.refuse(&["emit on window close", "with no data"], "")?;
        // Every view is created with its data.
        self.eat("with data");
        Ok(CreateBody::View { columns, query })
    }

    fn sink(&mut self) -> Result<CreateBody> {
        self.refuse(&["into"], "CREATE SINK ... ")?;
        let input = if self.eat("from") {
            SinkInput::Relation(self.path()?)
        } else if self.eat("as") {
            SinkInput::Query(self.query()?)
        } else {
            return Err(self.expected("FROM or AS"));
        };
        self.refuse(&["emit on window close"], "")?;
        Ok(CreateBody::Sink { input, connector: self.connector()? })
    }

    /// A list in parentheses, which may be empty or end with a comma.
    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect_token(&Token::LParen)?;
        while *self.peek(0) != Token::RParen {
            item(self)?;
            if !self.eat_token(&Token::Comma) {
                break;
            }
        }
        match self.eat_token(&Token::RParen) {
            true => Ok(()),
            false => Err(self.expected("\",\" or \")\"")),
        }
    }

    fn elements(&mut self) -> Result<Elements> {
        let mut elements = Elements::default();
        self.list(|cursor| cursor.element(&mut elements))?;
        Ok(elements)
    }

    fn element(&mut self, elements: &mut Elements) -> Result<()> {
        let start = self.position();
        if self.at("watermark for") {
            return Err(self.unsupported("WATERMARK"));
        }
        if *self.peek(0) == Token::Mul {
            return Err(self.unsupported("* in a column list"));
        }
        let is_constraint = self.constraint_name()?;
        self.refuse(&["unique", "check", "foreign key", "like"], "")?;
        if is_constraint || self.at("primary") {
            self.expect("primary key")?;
            elements.primary_keys.push((self.names()?, start));
            return Ok(());
        }
        self.column(elements)
    }

    /// Takes `CONSTRAINT name`. Nothing can refer to a constraint, so only the definition keeps it.
    fn constraint_name(&mut self) -> Result<bool> {
        let found = self.eat("constraint");
        if found {
            self.name()?;
        }
        Ok(found)
    }

    fn column(&mut self, elements: &mut Elements) -> Result<()> {
        let name = self.name()?;
        let type_position = self.position();
        self.refuse(&["struct", "map"], "type ")?;
        if self.at("as") {
            return Err(self.unsupported("a generated column"));
        }
        let length = self.remaining().min(MAX_TYPE_TOKENS);
        let data_type = self.delegate(length, |parser| parser.parse_data_type())?;
        let (mut not_null, mut nullable) = (None, false);
        loop {
            let start = self.position();
            self.constraint_name()?;
            self.refuse(&["default", "unique", "check", "references", "collate"], "")?;
            if self.at("as") || self.at("generated") {
                return Err(self.unsupported("a generated column"));
            } else if self.eat("primary key") {
                elements.primary_keys.push((vec![name.clone()], start));
            } else if self.eat("not null") {
                not_null = Some(start);
            } else if self.eat("null") {
                nullable = true;
            } else {
                break;
            }
            if nullable && not_null.is_some() {
                let message = "conflicting NULL/NOT NULL declarations for column";
                return Err(error!(SyntaxError, "{message} \"{}\"", name.text).at(start));
            }
        }
        elements.columns.push(ColumnDefinition { name, data_type, type_position, not_null });
        Ok(())
    }

    fn connector(&mut self) -> Result<ConnectorSpec> {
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

    fn options(&mut self) -> Result<Options> {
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
