//! The grammar of the statements about existing objects: ALTER, COMMENT, DROP and TRUNCATE.

use freshet_catalog::Kind;
use freshet_types::{Error, Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::syntax::{Alter, ColumnChange, PrimaryKey, Syntax, Target};

impl Cursor<'_> {
    pub(super) fn target(&mut self, kind: Kind) -> Result<Target> {
        let path = if kind == Kind::Schema { vec![self.name()?] } else { self.path()? };
        let has_parameters = kind == Kind::Function && *self.peek(0) == Token::LParen;
        let parameters = if has_parameters { Some(self.parameters()?) } else { None };
        Ok(Target { kind, path, parameters })
    }

    fn cascade(&mut self) -> bool {
        !self.eat("restrict") && self.eat("cascade")
    }

    pub(super) fn drop(&mut self) -> Result<Syntax> {
        let kind = self.kind("DROP ")?;
        let _ = kind == Kind::Index && self.eat("concurrently");
        let if_exists = self.eat("if exists");
        let targets = self.separated(|cursor| cursor.target(kind))?;
        Ok(Syntax::Drop { targets, if_exists, cascade: self.cascade() })
    }

    pub(super) fn truncate(&mut self) -> Result<Syntax> {
        self.eat("table");
        let tables = self.separated(|cursor| {
            cursor.eat("only");
            cursor.path()
        })?;
        // There are no sequences to restart, and no foreign keys to follow.
        let _ = self.eat("restart identity") || self.eat("continue identity");
        self.cascade();
        Ok(Syntax::Truncate(tables))
    }

    pub(super) fn comment(&mut self) -> Result<Syntax> {
        self.expect("on")?;
        let (target, column) = if self.eat("column") {
            let mut target = self.target(Kind::Table)?;
            let column = target.path.pop();
            if target.path.is_empty() {
                return Err(error!(SyntaxError, "column name must be qualified"));
            }
            (target, column)
        } else {
            let kind = self.kind("COMMENT ON ")?;
            (self.target(kind)?, None)
        };
        self.expect("is")?;
        let text = match self.eat("null") {
            true => None,
            false => Some(self.literal().ok_or_else(|| self.expected("a string or NULL"))?),
        };
        Ok(Syntax::Comment { target, column, text: text.filter(|text| !text.is_empty()) })
    }

    pub(super) fn alter(&mut self) -> Result<Syntax> {
        let kind = self.kind("ALTER ")?;
        let if_exists = self.eat("if exists");
        self.eat("only");
        let target = self.target(kind)?;
        let action = if self.eat("rename to") {
            Alter::Rename(self.name()?)
        } else if kind != Kind::Schema && self.eat("set schema") {
            Alter::SetSchema(self.name()?)
        } else if self.eat("owner to") {
            Alter::Owner(self.label()?)
        } else if matches!(kind, Kind::Schema | Kind::Function) {
            return Err(self.unsupported(format!("this form of {}", kind.tag("ALTER"))));
        } else if matches!(kind, Kind::Sink | Kind::Source | Kind::Table) && self.eat("resync") {
            Alter::Resync
        } else if self.eat("refresh schema") {
            Alter::RefreshSchema
        } else if self.eat("swap with") {
            Alter::Swap(self.path()?)
        } else if kind == Kind::Subscription && self.eat("set retention") {
            self.new_retention()?
        } else if self.eat("set") {
            self.tuning()?
        } else if self.eat("rename") {
            self.refuse(&["constraint"], "RENAME ")?;
            self.eat("column");
            let from = self.name()?;
            self.expect("to")?;
            Alter::RenameColumn { from, to: self.name()? }
        } else if self.at("add primary key") || self.at("add constraint") {
            self.advance();
            Alter::AddKey(self.added_key()?)
        } else {
            Alter::Columns(self.separated(Self::column_change)?)
        };
        Ok(Syntax::Alter { target, if_exists, action })
    }

    fn added_key(&mut self) -> Result<PrimaryKey> {
        let position = self.position();
        let name = self.eat("constraint").then(|| self.name()).transpose()?;
        self.refuse(&["unique", "check", "foreign key", "exclude"], "ALTER TABLE ... ADD ")?;
        self.expect("primary key")?;
        self.refuse(&["using index"], "PRIMARY KEY ")?;
        let columns = self.names()?;
        self.refuse(&["deferrable", "initially", "include", "using index"], "PRIMARY KEY ... ")?;
        if *self.peek(0) == Token::Comma {
            return Err(self.unsupported("adding a primary key along with other changes"));
        }
        Ok(PrimaryKey { name, columns, position })
    }

    fn tuning(&mut self) -> Result<Alter> {
        let refusal = self.unsupported("ALTER ... SET of this setting");
        let name = self.label().map_err(|_| refusal.clone())?.text;
        if name != "parallelism" && !name.ends_with("_rate_limit") {
            return Err(refusal);
        }
        if !self.eat("to") {
            self.expect_token(&Token::Eq)?;
        }
        self.literal().map_or_else(|| self.label().map(drop), |_| Ok(()))?;
        Ok(Alter::Tune(name))
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        const CONSTRAINTS: &[&str] =
            &["constraint", "primary key", "unique", "check", "foreign key"];
        if self.eat("add") {
            self.refuse(CONSTRAINTS, "ALTER TABLE ... ADD ")?;
            self.eat("column");
            let (if_not_exists, mut keys) = (self.eat("if not exists"), Vec::new());
            let column = Box::new(self.column(&mut keys)?);
            return match keys.first() {
                Some(key) => Err(Error::unsupported("adding a primary key").at(key.position)),
                None => Ok(ColumnChange::Add { column, if_not_exists }),
            };
        }
        if self.eat("drop") {
            self.refuse(&["constraint", "connector"], "ALTER TABLE ... DROP ")?;
            self.eat("column");
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            return Ok(ColumnChange::Drop { name, if_exists, cascade: self.cascade() });
        }
        if !self.eat("alter") {
            return Err(match self.peek(0) {
                Token::Word(_) => self.unsupported("this form of ALTER"),
                _ => self.expected("ADD, DROP, ALTER, RENAME or SET SCHEMA"),
            });
        }
        self.refuse(&["watermark for", "constraint"], "ALTER ")?;
        self.eat("column");
        let name = self.name()?;
        if self.eat("set default") {
            let default = Some(Box::new(self.written_on_a_line(Self::expression)?));
            Ok(ColumnChange::SetDefault { name, default })
        } else if self.eat("drop default") {
            Ok(ColumnChange::SetDefault { name, default: None })
        } else if self.eat("drop not null") {
            Ok(ColumnChange::DropNotNull(name))
        } else {
            self.refuse(&["type", "set data type", "set not null"], "ALTER COLUMN ... ").map_err(
                |error| error.with_hint("Add a new column, fill it, and drop this one."),
            )?;
            Err(self.unsupported("this form of ALTER COLUMN"))
        }
    }
}
