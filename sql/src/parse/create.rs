//! The grammar of CREATE.

use freshet_catalog::{Kind, OnConflict};
use freshet_types::{ConnectorSpec, Error, Options, Result};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::is_word;
use super::syntax::{Create, CreateBody, Elements, Index, SinkInput, Table, TableSink};

/// Kinds of object that statements know only to refuse.
#[rustfmt::skip]
const UNSUPPORTED_KINDS: &[&str] = &[
    "aggregate", "constraint", "database", "default privileges", "domain",
    "extension", "foreign table", "operator", "policy", "procedure", "publication", "role",
    "routine", "rule", "sequence", "statistics", "system", "tablespace",
    "trigger", "type", "unique index", "user",
];

const UNSUPPORTED_QUALITIES: &[&str] = &["global", "unlogged", "recursive"];

/// Strings are always ordered bytewise, which is all that these ask for.
const OPERATOR_CLASSES: [&str; 3] =
    ["text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops"];

const EMIT: &str = "emit on window close";

const CONFLICT_ACTIONS: [(&str, OnConflict); 5] = [
    ("overwrite", OnConflict::Overwrite),
    ("do update full", OnConflict::Overwrite),
    ("ignore", OnConflict::Ignore),
    ("do nothing", OnConflict::Ignore),
    ("do update if not null", OnConflict::UpdateIfNotNull),
];

/// Whether a WITH list only tunes PostgreSQL's pages and its vacuum, which changes no result.
fn is_about_storage(spec: &ConnectorSpec) -> bool {
    let is_tuning = |name: &str| {
        ["fillfactor", "parallel_workers", "toast_tuple_target"].contains(&name)
            || ["autovacuum_", "vacuum_", "toast."].iter().any(|start| name.starts_with(start))
    };
    let ConnectorSpec { options, format, .. } = spec;
    format.is_none() && !options.0.is_empty() && options.0.iter().all(|(name, _)| is_tuning(name))
}

impl Cursor<'_> {
    /// The kind of object that follows the words `after`.
    pub(super) fn kind(&mut self, after: &str) -> Result<Kind> {
        self.refuse(UNSUPPORTED_KINDS, after)?;
        let kind = Kind::ALL.into_iter().find(|kind| self.eat(kind.name()));
        kind.ok_or_else(|| self.expected("a kind of object, such as TABLE or VIEW"))
    }

    pub(super) fn create(&mut self) -> Result<Create> {
        let or_replace = self.eat("or replace");
        if or_replace {
            let stored = ["source", "table", "index", "sink", "subscription", "schema"];
            self.refuse(&stored, "CREATE OR REPLACE ")
                .map_err(|error| error.with_hint("Drop the object, and create it again."))?;
        }
        let is_temporary = ["temporary", "temp", "local temporary", "local temp"]
            .iter()
            .any(|words| self.eat(words));
        if is_temporary && !self.at("table") && !self.at("view") {
            return Err(self.expected("TABLE or VIEW"));
        }
        self.refuse(UNSUPPORTED_QUALITIES, "CREATE ")?;
        let kind = self.kind("CREATE ")?;
        // No index keeps writers out while it is built.
        let _ = kind == Kind::Index && self.eat("concurrently");
        let if_not_exists = !or_replace && self.eat("if not exists");
        let name = match kind {
            Kind::Index if self.at("on") && !if_not_exists => Vec::new(),
            Kind::Schema if self.at("authorization") => Vec::new(),
            Kind::Index | Kind::Schema => vec![self.name()?],
            _ => self.path()?,
        };
        let mut closes = false;
        let body = match kind {
            Kind::Schema => {
                let owner = if self.eat("authorization") { Some(self.label()?) } else { None };
                self.refuse(&["create", "grant"], "CREATE SCHEMA ... ")?;
                CreateBody::Schema { owner }
            }
            Kind::Source => self.source()?,
            Kind::Table => self.table()?,
            Kind::View | Kind::MaterializedView => self.view(kind, &mut closes)?,
            Kind::Index => CreateBody::Index(self.index()?),
            Kind::Sink => self.sink(&mut closes)?,
            Kind::Subscription => self.subscription()?,
            Kind::Function => CreateBody::Function(self.function()?),
            // Each has a grammar of its own, which has already declined this statement.
            Kind::Secret | Kind::Connection | Kind::Role | Kind::Database => {
                return Err(self.unsupported(format!("this form of {}", kind.tag("CREATE"))));
            }
        };
        let definition = self.definition();
        Ok(Create { kind, name, or_replace, is_temporary, if_not_exists, definition, body, closes })
    }

    fn source(&mut self) -> Result<CreateBody> {
        let (position, is_bare) = (self.position(), self.at("with"));
        let has_list = !is_bare && !self.at("include");
        let mut elements = if has_list { self.elements()? } else { Elements::default() };
        self.includes(&mut elements)?;
        let connector = self.connector()?;
        elements.imply_star(&connector, position);
        if connector.is_replication() && !is_bare {
            return Err(Error::unsupported("a column of a source that follows PostgreSQL")
                .with_hint(
                    "Its tables have the columns: CREATE TABLE ... FROM source TABLE 'name'.",
                )
                .at(position));
        }
        if is_bare && elements.star.is_none() && !connector.is_replication() {
            return Err(Error::unsupported("a source without a column list")
                .with_hint("List the columns, or write (*) to infer them from JSON messages.")
                .at(position));
        }
        Ok(CreateBody::Source { elements, connector })
    }

    fn table(&mut self) -> Result<CreateBody> {
        const CLAUSES: &[&str] = &["engine", "inherits", "partition", "tablespace", "on commit"];
        self.refuse(CLAUSES, "CREATE TABLE ... ")?;
        if self.at("from") {
            return Err(self.expected("a column list, such as (*)"));
        }
        let has_names_only = *self.peek(0) == Token::LParen
            && matches!(self.peek(1), Token::Word(_))
            && matches!(self.peek(2), Token::Comma | Token::RParen);
        let is_append_only_as = self.at("append only")
            && !["with", "include", "on"].iter().any(|word| is_word(self.peek(2), word));
        if self.at("as") || is_append_only_as || has_names_only {
            return self.table_as();
        }
        let position = self.position();
        let is_bare = ["with", "append only", "on conflict"].iter().any(|words| self.at(words));
        let has_list = self.remaining() > 0 && !is_bare && !self.at("include");
        let mut elements = if has_list { self.elements()? } else { Elements::default() };
        let append_only = self.eat("append only");
        let mut on_conflict = None;
        if self.eat("on conflict") {
            let action = CONFLICT_ACTIONS.into_iter().find(|(words, _)| self.eat(words));
            let expected = "DO UPDATE FULL, DO UPDATE IF NOT NULL or DO NOTHING";
            on_conflict = Some(action.ok_or_else(|| self.expected(expected))?.1);
        }
        let version = if self.eat("with version column") { self.names()? } else { Vec::new() };
        self.includes(&mut elements)?;
        let connector = if self.at("with") { Some(self.connector()?) } else { None };
        let mut connector = connector.filter(|spec| !is_about_storage(spec));
        if self.eat("from") {
            connector = Some(self.followed_table(connector.unwrap_or_default())?);
        }
        self.refuse(CLAUSES, "CREATE TABLE ... ")?;
        if self.at("as") {
            return Err(self
                .unsupported("CREATE TABLE AS with column types")
                .with_hint("Create the table, and then use INSERT ... SELECT."));
        }
        connector.iter().for_each(|connector| elements.imply_star(connector, position));
        if is_bare && elements.star.is_none() && elements.includes.is_empty() {
            return Err(Error::unsupported("a table without a column list")
                .with_hint("List the columns, or write (*) to infer them from JSON messages.")
                .at(position));
        }
        Ok(CreateBody::Table(Table { elements, append_only, on_conflict, version, connector }))
    }

    /// Adds `source TABLE 'name'` to a table's own options.
    fn followed_table(&mut self, mut spec: ConnectorSpec) -> Result<ConnectorSpec> {
        let mut names = spec.options.0.keys().chain(spec.links.names.keys());
        if let Some(name) =
            names.find(|name| !["snapshot", "snapshot.batch_size"].contains(&&***name))
        {
            let option = self.options.iter().find(|(option, _)| option == name);
            return Err(Error::unsupported(format!(
                "option \"{name}\" on a table that is FROM a source"
            ))
            .with_hint("It has the options of its source, and \"snapshot\".")
            .at(option.map(|(_, position)| *position)));
        }
        let source = self.path()?.into_iter().map(|name| name.text).collect();
        self.expect("table")?;
        let table =
            self.literal().ok_or_else(|| self.expected("a name such as 'public.orders'"))?;
        spec.links.names.insert(Options::SOURCE.to_owned(), source);
        spec.options.0.insert(Options::TABLE.to_owned(), table);
        Ok(spec)
    }

    fn table_as(&mut self) -> Result<CreateBody> {
        let (columns, append_only) = (self.optional_names()?, self.eat("append only"));
        self.refuse(&["on commit"], "CREATE TABLE ... ")?;
        self.expect("as")?;
        let query = self.query()?;
        let with_data = self.eat("with data") || !self.eat("with no data");
        Ok(CreateBody::TableAs { columns, append_only, query, with_data })
    }

    fn view(&mut self, kind: Kind, closes: &mut bool) -> Result<CreateBody> {
        let columns = self.optional_names()?;
        self.refuse(&["with"], &format!("{} ... ", kind.tag("CREATE")))?;
        self.expect("as")?;
        let query = self.written(Self::query)?;
        *closes = kind == Kind::MaterializedView && self.eat(EMIT);
        self.refuse(&[EMIT], "CREATE VIEW ... ")
            .map_err(|error| error.with_hint("Use CREATE MATERIALIZED VIEW."))?;
        self.refuse(&["with no data"], "")?;
        self.refuse(&["with check option", "with local", "with cascaded"], "CREATE VIEW ... ")?;
        // Every materialized view is created with its data.
        let _ = kind == Kind::MaterializedView && self.eat("with data");
        Ok(CreateBody::View { columns, query })
    }

    fn index(&mut self) -> Result<Index> {
        self.expect("on")?;
        self.eat("only");
        let on = self.path()?;
        if self.eat("using") && !self.eat("btree") && !self.eat("hash") {
            return Err(self.unsupported("this kind of index").with_hint("Use btree."));
        }
        let expressions = self.parenthesized(|cursor| {
            let expression = cursor.expression()?;
            // They say how an index is stored, which changes no result.
            let _ = OPERATOR_CLASSES.iter().any(|class| cursor.eat(class));
            if matches!(cursor.peek(0), Token::Word(word) if word.value.ends_with("_ops")) {
                return Err(cursor.unsupported("this operator class").with_hint("Leave it out."));
            }
            let _ = cursor.eat("asc") || cursor.eat("desc");
            let _ = cursor.eat("nulls first") || cursor.eat("nulls last");
            Ok(expression)
        })?;
        let include = if self.eat("include") { Some(self.names()?) } else { None };
        let distribution = match self.eat("distributed by") {
            true => self.parenthesized(Self::expression)?,
            false => Vec::new(),
        };
        self.refuse(&["where", "with", "tablespace", "nulls"], "CREATE INDEX ... ")?;
        Ok(Index { on, expressions, include, distribution })
    }

    fn sink(&mut self, closes: &mut bool) -> Result<CreateBody> {
        let into =
            if self.eat("into") { Some((self.path()?, self.optional_names()?)) } else { None };
        let input = if self.eat("from") {
            SinkInput::Relation(self.path()?)
        } else if self.eat("as") {
            SinkInput::Query(self.query()?)
        } else {
            return Err(self.expected("FROM or AS"));
        };
        *closes = self.eat(EMIT);
        let Some((table, columns)) = into else {
            return Ok(CreateBody::Sink { input, connector: self.connector()? });
        };
        let options = if self.eat("with") { self.options()? } else { Options::default() };
        Ok(CreateBody::TableSink(TableSink { input, table, columns, options }))
    }
}
