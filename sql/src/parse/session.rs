//! The grammar of transactions, cursors, prepared statements and housekeeping.

use std::sync::Arc;

use freshet_types::{Result, error};
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::syntax::{Path, Syntax};
use super::{Parsed, Statement, is_word};
use crate::session::{Mode, Movement, Placement, SessionCommand};
use crate::subscription::Start;

pub(crate) enum SessionSyntax {
    /// One in which there is nothing to resolve.
    Plain(SessionCommand),
    Declare {
        name: String,
        is_held: bool,
        is_binary: bool,
        query: Box<Syntax>,
    },
    Follow {
        name: String,
        is_binary: bool,
        subscription: Path,
        start: Start<Box<ast::Expr>>,
    },
    Prepare {
        name: String,
        types: Vec<ast::DataType>,
        statement: Statement,
    },
    Execute {
        name: String,
        arguments: Vec<ast::Expr>,
    },
    /// One that has nothing to do to these relations, which must exist.
    Idle {
        tag: &'static str,
        placement: Placement,
        relations: Vec<Path>,
    },
    Refresh(Path),
}

#[rustfmt::skip]
const MODES: [(&str, Mode); 8] = [
    ("isolation level serializable", ("transaction_isolation", "serializable")),
    ("isolation level repeatable read", ("transaction_isolation", "repeatable read")),
    ("isolation level read committed", ("transaction_isolation", "read committed")),
    ("isolation level read uncommitted", ("transaction_isolation", "read uncommitted")),
    ("read only", ("transaction_read_only", "on")),
    ("read write", ("transaction_read_only", "off")),
    ("deferrable", ("transaction_deferrable", "on")),
    ("not deferrable", ("transaction_deferrable", "off")),
];

fn idle(tag: &'static str) -> SessionCommand {
    SessionCommand::Idle { tag, placement: Placement::Anywhere }
}

impl Cursor<'_> {
    pub(super) fn session_statement(&mut self) -> Result<Option<SessionSyntax>> {
        let command = if self.eat("set") {
            self.set()?
        } else if self.eat("reset") {
            self.reset()?
        } else if let Some(command) = self.transaction_statement()? {
            command
        } else if self.eat("declare") {
            return self.declare().map(Some);
        } else if self.at("fetch") || self.at("move") {
            self.fetch()?
        } else if self.eat("close") {
            SessionCommand::Close(self.name_or_all()?)
        } else if self.eat("prepare") {
            return self.prepare().map(Some);
        } else if self.eat("execute") {
            let (name, has_arguments) = (self.name()?.text, *self.peek(0) == Token::LParen);
            let arguments = has_arguments.then(|| self.parenthesized(Self::expression));
            let arguments = arguments.transpose()?.unwrap_or_default();
            return Ok(Some(SessionSyntax::Execute { name, arguments }));
        } else if self.eat("deallocate") {
            let _ = self.remaining() > 1 && self.eat("prepare");
            SessionCommand::Deallocate(self.name_or_all()?)
        } else if self.eat("discard") {
            self.discard()?
        } else if self.eat("unlisten") {
            if !self.eat_token(&Token::Mul) {
                self.name()?;
            }
            idle("UNLISTEN")
        } else if self.eat("checkpoint") {
            idle("CHECKPOINT")
        } else {
            return self.housekeeping();
        };
        Ok(Some(SessionSyntax::Plain(command)))
    }

    fn name_or_all(&mut self) -> Result<Option<String>> {
        if self.eat("all") { Ok(None) } else { Ok(Some(self.name()?.text)) }
    }

    fn transaction_statement(&mut self) -> Result<Option<SessionCommand>> {
        self.refuse(&["prepare transaction", "commit prepared", "rollback prepared"], "")?;
        let command = if self.eat("begin") {
            self.skip_work();
            SessionCommand::Begin { modes: self.transaction_modes()?, tag: "BEGIN" }
        } else if self.eat("start") {
            self.expect("transaction")?;
            SessionCommand::Begin { modes: self.transaction_modes()?, tag: "START TRANSACTION" }
        } else if self.eat("commit") || self.eat("end") {
            self.skip_work();
            SessionCommand::End { commits: true, chains: self.chains() }
        } else if self.eat("rollback") || self.eat("abort") {
            self.skip_work();
            match self.eat("to") {
                true => SessionCommand::RollbackTo(self.savepoint_name()?),
                false => SessionCommand::End { commits: false, chains: self.chains() },
            }
        } else if self.eat("savepoint") {
            SessionCommand::Savepoint(self.name()?.text)
        } else if self.eat("release") {
            SessionCommand::Release(self.savepoint_name()?)
        } else {
            return Ok(None);
        };
        Ok(Some(command))
    }

    fn skip_work(&mut self) {
        let _ = self.eat("work") || self.eat("transaction");
    }

    fn chains(&mut self) -> bool {
        !self.eat("and no chain") && self.eat("and chain")
    }

    fn savepoint_name(&mut self) -> Result<String> {
        let _ = self.remaining() > 1 && self.eat("savepoint");
        Ok(self.name()?.text)
    }

    fn transaction_modes(&mut self) -> Result<Vec<Mode>> {
        let mut modes: Vec<Mode> = Vec::new();
        while self.remaining() > 0 {
            let _ = !modes.is_empty() && self.eat_token(&Token::Comma);
            let found = MODES.into_iter().find(|(words, _)| self.eat(words));
            let (_, mode) = found.ok_or_else(|| self.expected("a transaction mode"))?;
            modes.retain(|earlier| earlier.0 != mode.0);
            modes.push(mode);
        }
        Ok(modes)
    }

    /// The forms of SET that are about transactions.
    pub(super) fn set_for_transactions(&mut self) -> Result<Option<SessionCommand>> {
        self.refuse(&["transaction snapshot"], "SET ")?;
        if *self.peek(1) == Token::Period {
            return Ok(None);
        }
        if self.eat("constraints") {
            // No constraint is deferrable, so ALL of those are none.
            self.expect("all")?;
            if !self.eat("deferred") {
                self.expect("immediate")?;
            }
            return Ok(Some(idle("SET CONSTRAINTS")));
        }
        let is_default = self.eat("session characteristics as transaction");
        if !is_default && !self.eat("transaction") {
            return Ok(None);
        }
        if self.remaining() == 0 {
            return Err(self.expected("a transaction mode"));
        }
        Ok(Some(SessionCommand::SetModes { modes: self.transaction_modes()?, is_default }))
    }

    fn declare(&mut self) -> Result<SessionSyntax> {
        let (name, mut is_binary) = (self.name()?.text, false);
        while !self.eat("cursor") {
            self.refuse(&["scroll"], "DECLARE ... ")
                .map_err(|error| error.with_hint("A cursor moves only forward."))?;
            if self.eat("subscription") {
                return self.subscription_cursor(name, is_binary);
            }
            if self.eat("binary") {
                is_binary = true;
            } else if !["no scroll", "insensitive", "asensitive"].iter().any(|word| self.eat(word))
            {
                return Err(self.expected("CURSOR"));
            }
        }
        let is_held = !self.eat("without hold") && self.eat("with hold");
        self.expect("for")?;
        self.refuse_bare_subscribe()?;
        let query = Box::new(Syntax::Query(self.query()?));
        Ok(SessionSyntax::Declare { name, is_held, is_binary, query })
    }

    fn fetch(&mut self) -> Result<SessionCommand> {
        let skips = self.at("move");
        self.advance();
        // A cursor may be named as a direction is.
        let movement = if self.remaining() == 1 || is_word(self.peek(1), "with") {
            Movement::Forward(1)
        } else {
            self.movement()?
        };
        let _ = self.eat("from") || self.eat("in");
        let (cursor, timeout) = (self.name()?.text, self.fetch_timeout()?);
        Ok(SessionCommand::Fetch { cursor, movement, skips, timeout })
    }

    fn movement(&mut self) -> Result<Movement> {
        let forward = |count: i64, make: fn(u64) -> Movement| {
            u64::try_from(count).map_or(Movement::Backward, make)
        };
        Ok(if self.eat("next") {
            Movement::Forward(1)
        } else if self.eat("first") {
            Movement::Absolute(1)
        } else if self.eat("prior") || self.eat("last") {
            Movement::Backward
        } else if self.eat("absolute") {
            forward(self.row_count()?.ok_or_else(|| self.expected("a number"))?, Movement::Absolute)
        } else if self.eat("relative") {
            forward(self.row_count()?.ok_or_else(|| self.expected("a number"))?, Movement::Relative)
        } else {
            let sign = if !self.eat("forward") && self.eat("backward") { -1 } else { 1 };
            let count = if self.eat("all") { i64::MAX } else { self.row_count()?.unwrap_or(1) };
            forward(count.saturating_mul(sign), Movement::Forward)
        })
    }

    fn row_count(&mut self) -> Result<Option<i64>> {
        self.eat_token(&Token::Plus);
        let at = self.position();
        let invalid = |_| error!(SyntaxError, "a count of rows must be an integer").at(at);
        self.literal().map(|text| text.parse().map_err(invalid)).transpose()
    }

    fn prepare(&mut self) -> Result<SessionSyntax> {
        let (name, has_types) = (self.name()?.text, *self.peek(0) == Token::LParen);
        let types = if has_types { self.parenthesized(Self::data_type)? } else { Vec::new() };
        self.expect("as")?;
        let (syntax, tokens) = (self.query_or_write()?, self.tokens_up_to(usize::MAX).to_vec());
        let statement = Statement(Arc::new(Parsed {
            syntax,
            tokens,
            options: Vec::new(),
            is_in_pipeline: false,
        }));
        Ok(SessionSyntax::Prepare { name, types, statement })
    }

    fn discard(&mut self) -> Result<SessionCommand> {
        if self.eat("all") {
            return Ok(SessionCommand::DiscardAll);
        }
        if self.eat("temporary") || self.eat("temp") {
            return Ok(SessionCommand::DiscardTemporary);
        }
        let kinds = [("plans", "DISCARD PLANS"), ("sequences", "DISCARD SEQUENCES")];
        let found = kinds.into_iter().find(|(word, _)| self.eat(word));
        Ok(idle(found.ok_or_else(|| self.expected("ALL, PLANS, SEQUENCES or TEMP"))?.1))
    }

    /// The statements whose work Freshet does by itself, or has no need of.
    fn housekeeping(&mut self) -> Result<Option<SessionSyntax>> {
        if self.eat("refresh materialized view") {
            self.eat("concurrently");
            let view = self.path()?;
            self.refuse(&["with no data"], "REFRESH ... ")?;
            self.eat("with data");
            return Ok(Some(SessionSyntax::Refresh(view)));
        }
        if self.eat("lock") {
            return self.lock().map(Some);
        }
        let (tag, placement) = if self.eat("vacuum") {
            ("VACUUM", Placement::Outside)
        } else if self.eat("analyze") || self.eat("analyse") {
            ("ANALYZE", Placement::Anywhere)
        } else {
            return Ok(None);
        };
        if *self.peek(0) == Token::LParen {
            self.parenthesized(|cursor| {
                cursor.label()?;
                if cursor.literal().is_none() && matches!(cursor.peek(0), Token::Word(_)) {
                    cursor.advance();
                }
                Ok(())
            })?;
        }
        for option in ["full", "freeze", "verbose", "analyze", "analyse"] {
            self.eat(option);
        }
        let relation = |cursor: &mut Self| {
            let path = cursor.path()?;
            cursor.optional_names().map(|_| path)
        };
        let relations = if self.remaining() > 0 { self.separated(relation)? } else { Vec::new() };
        Ok(Some(SessionSyntax::Idle { tag, placement, relations }))
    }

    /// Only the mode that a SELECT takes, which keeps no writer out.
    fn lock(&mut self) -> Result<SessionSyntax> {
        self.eat("table");
        let relations = self.separated(|cursor| {
            cursor.eat("only");
            cursor.path()
        })?;
        if !self.eat("in access share mode") {
            return Err(self.unsupported("LOCK in a mode other than ACCESS SHARE").with_hint(
                "Transactions take no locks. Of two that write one row, the second to commit \
                 fails and can be run again.",
            ));
        }
        self.eat("nowait");
        Ok(SessionSyntax::Idle { tag: "LOCK TABLE", placement: Placement::Inside, relations })
    }
}
