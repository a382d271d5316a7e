//! The statements about the session itself.

use std::sync::Arc;

use freshet_executor::Snapshot;
use freshet_sql::Command;
use freshet_sql::session::{Placement, SessionCommand, bind_arguments};
use freshet_types::{Batch, Error, Result, error};

use super::ending::outside_block;
use super::portal::missing;
use super::prepared::no_statement;
use super::running::Call;
use super::{Session, Status, origin};
use crate::perform::result_fields;
use crate::rows::{Outcome, Rows, text_rows};
use crate::{dml, temporary};

impl Session {
    pub(super) fn obey(
        &mut self,
        command: &SessionCommand,
        call: &mut Call,
        snapshot: Snapshot,
    ) -> Result<Outcome> {
        // As in PostgreSQL, several statements that commit together make a block of a kind.
        let is_in_block =
            self.status() != Status::Idle || self.transaction.statements > 1 || !call.is_last;
        let tag = match command {
            SessionCommand::ShowVariable(name) => return self.show(name.as_deref(), call),
            SessionCommand::Set { name, value, is_local } => {
                if *is_local && !is_in_block {
                    self.warnings.push(outside_block("SET LOCAL"));
                }
                self.settings.set(name, value.as_deref(), *is_local).and(Ok("SET"))
            }
            SessionCommand::Reset(Some(name)) => {
                self.settings.set(name, None, false).and(Ok("RESET"))
            }
            SessionCommand::Reset(None) => {
                self.settings.reset_all();
                Ok("RESET")
            }
            SessionCommand::SetModes { modes, is_default } => {
                if !is_default && !is_in_block {
                    self.warnings.push(outside_block("SET TRANSACTION"));
                }
                let prefix = if *is_default { "default_" } else { "" };
                for (name, value) in modes {
                    self.settings.set(&format!("{prefix}{name}"), Some(value), false)?;
                }
                Ok("SET")
            }
            SessionCommand::Begin { modes, tag } => self.begin(modes).and(Ok(*tag)),
            SessionCommand::End { commits, chains } => {
                drop(snapshot);
                self.end_block(*commits, *chains)
            }
            SessionCommand::Savepoint(name) => self.save(name).and(Ok("SAVEPOINT")),
            SessionCommand::Release(name) => self.release(name).and(Ok("RELEASE")),
            SessionCommand::RollbackTo(name) => self.return_to(name).and(Ok("ROLLBACK")),
            SessionCommand::Declare { name, is_held, is_binary, query } => {
                check_placement("DECLARE CURSOR", Placement::Inside, is_in_block || *is_held)?;
                let rows = self.open_cursor(query, call, snapshot)?;
                self.declare(name, rows, *is_held, *is_binary).and(Ok("DECLARE CURSOR"))
            }
            SessionCommand::Follow { name, is_binary, subscription, start } => {
                drop(snapshot);
                self.follow(name, *is_binary, *subscription, start, call).and(Ok("DECLARE CURSOR"))
            }
            SessionCommand::ShowCursors { of_subscriptions } => {
                return Ok(self.show_cursors(*of_subscriptions));
            }
            SessionCommand::Fetch { cursor, movement, skips, timeout } => {
                drop(snapshot);
                return self.fetch(cursor, *movement, *skips, *timeout, call.client);
            }
            SessionCommand::Close(name) => self.close(name.as_deref()),
            SessionCommand::Prepare { name, types, statement } => {
                self.prepare(name, Some(statement.clone()), types).and(Ok("PREPARE"))
            }
            SessionCommand::Execute(name) => return self.execute_named(name, call, snapshot),
            SessionCommand::Deallocate(name) => self.deallocate(name.as_deref()),
            SessionCommand::DiscardAll => {
                check_placement("DISCARD ALL", Placement::Outside, is_in_block)?;
                self.discard_all().and(Ok("DISCARD ALL"))
            }
            SessionCommand::DiscardTemporary => self.discard_temporary().and(Ok("DISCARD TEMP")),
            SessionCommand::Idle { tag, placement } => {
                check_placement(tag, *placement, is_in_block).and(Ok(*tag))
            }
        };
        Ok(Outcome::Done(tag?.to_owned()))
    }

    fn show(&self, name: Option<&str>, call: &Call) -> Result<Outcome> {
        let rows = match name {
            Some(name) => text_rows([[&*self.settings.get(name)?]]),
            None => {
                let (listing, values) = (self.settings.listing(), self.settings.values());
                let shown = |name| values.named(name).unwrap_or_default();
                text_rows(listing.iter().map(|one| [one.name, shown(one.name), one.description]))
            }
        };
        let fields = result_fields(&call.binding.bound.command)?.unwrap_or_default();
        Ok(Rows::ready(fields, rows, "SHOW"))
    }

    fn open_cursor(
        &mut self,
        query: &Command,
        call: &mut Call,
        snapshot: Snapshot,
    ) -> Result<Rows> {
        let origins = origin::trace(query, snapshot.catalog());
        match self.attempt(call, false).perform(query, snapshot)?.described(origins) {
            Outcome::Rows(rows) => Ok(rows),
            Outcome::Done(_) => Err(error!(InternalError, "a cursor's query gives no rows")),
        }
    }

    fn close(&mut self, cursor: Option<&str>) -> Result<&'static str> {
        let Some(name) = cursor else {
            self.portals.clear();
            return Ok("CLOSE CURSOR ALL");
        };
        self.close_portal(name).then_some("CLOSE CURSOR").ok_or_else(|| missing("cursor", name))
    }

    fn deallocate(&mut self, statement: Option<&str>) -> Result<&'static str> {
        let Some(name) = statement else {
            self.statements.retain(|name, _| name.is_empty());
            return Ok("DEALLOCATE ALL");
        };
        self.close_statement(name).then_some("DEALLOCATE").ok_or_else(|| no_statement(name))
    }

    fn discard_temporary(&mut self) -> Result<()> {
        let engine = &self.shared.engine;
        let before = Arc::clone(engine.snapshot().catalog());
        temporary::discard(engine, self.login, &self.cancel)?;
        self.transaction.note_drops(&before, engine.snapshot().catalog());
        Ok(())
    }

    fn discard_all(&mut self) -> Result<()> {
        self.discard_temporary()?;
        self.settings.reset_all();
        self.locks.release_all();
        self.close(None).and(self.deallocate(None)).map(drop)
    }

    fn execute_named(
        &mut self,
        name: &str,
        call: &mut Call,
        snapshot: Snapshot,
    ) -> Result<Outcome> {
        let prepared = self.statement(name)?;
        // The protocol can prepare any statement, even an EXECUTE of itself.
        if prepared.is(|command| matches!(command, Command::Session(SessionCommand::Execute(_)))) {
            return Err(Error::unsupported("EXECUTE of an EXECUTE"));
        }
        let (statement, types) = (call.statement, prepared.parameters());
        let plan =
            self.in_context(&snapshot, |context| bind_arguments(statement, context, types))?;
        let query = self.attempt(call, false).query(&plan, &snapshot, &Batch::new(), true)?;
        let arguments = dml::collect(query)?;
        drop(snapshot);
        let outcome = self.execute(&prepared, arguments.get(0).0, call.is_last, call.client)?;
        let outcome = outcome.unwrap_or_else(|| Outcome::Done("EXECUTE".to_owned()));
        Ok(outcome.described(prepared.origins().to_vec()))
    }
}

fn check_placement(statement: &str, placement: Placement, is_in_block: bool) -> Result<()> {
    match (placement, is_in_block) {
        (Placement::Inside, false) => Err(outside_block(statement)),
        (Placement::Outside, true) => {
            Err(error!(ActiveSqlTransaction, "{statement} cannot run inside a transaction block"))
        }
        _ => Ok(()),
    }
}
