//! How transactions begin and end.

use freshet_sql::session::Mode;
use freshet_types::{Error, Result, SqlState, error};

use super::{Session, Status, Transaction};

impl Session {
    /// Commits the implicit transaction, unless a block is open.
    pub fn sync(&mut self) -> Result<()> {
        if self.status() != Status::Idle {
            return Ok(());
        }
        if self.transaction.has_writes() {
            self.start_statement();
        }
        self.commit()
    }

    /// Takes note of an error, wherever it arose: an implicit transaction is rolled back, and a
    /// block has failed.
    pub fn fail(&mut self) {
        match self.status() {
            Status::Idle => self.end(false),
            Status::InBlock | Status::Failed => self.transaction.fail(),
        }
    }

    pub(super) fn begin(&mut self, modes: &[Mode]) -> Result<()> {
        if self.status() == Status::InBlock {
            let warning =
                error!(ActiveSqlTransaction, "there is already a transaction in progress");
            self.warnings.push(warning);
        }
        self.transaction.status = Status::InBlock;
        modes.iter().try_for_each(|(name, value)| self.settings.set(name, Some(value), true))
    }

    /// COMMIT or ROLLBACK, and the tag of whichever it came to.
    pub(super) fn end_block(&mut self, commits: bool, chains: bool) -> Result<&'static str> {
        if chains {
            self.check_in_block(if commits { "COMMIT AND CHAIN" } else { "ROLLBACK AND CHAIN" })?;
        }
        if self.status() == Status::Idle {
            self.warnings
                .push(error!(NoActiveSqlTransaction, "there is no transaction in progress"));
        }
        let modes = chains.then(|| self.settings.modes());
        let commits = commits && self.status() != Status::Failed;
        match commits {
            true => self.commit()?,
            false => self.end(false),
        }
        for (name, value) in modes.iter().flatten() {
            self.transaction.status = Status::InBlock;
            self.settings.set(name, Some(value), true)?;
        }
        Ok(if commits { "COMMIT" } else { "ROLLBACK" })
    }

    pub(super) fn save(&mut self, name: &str) -> Result<()> {
        self.check_in_block("SAVEPOINT")?;
        self.transaction.save(name, self.settings.mark(), self.portals_opened)
    }

    pub(super) fn release(&mut self, name: &str) -> Result<()> {
        self.check_in_block("RELEASE SAVEPOINT")?;
        self.transaction.release(name)
    }

    pub(super) fn return_to(&mut self, name: &str) -> Result<()> {
        self.check_in_block("ROLLBACK TO SAVEPOINT")?;
        let savepoint = self.transaction.return_to(name)?;
        self.warnings.extend(self.transaction.take_lasting(savepoint.definition_count));
        self.settings.return_to(savepoint.settings);
        self.portals
            .retain(|_, portal| portal.number < savepoint.first_portal || portal.feed().is_some());
        Ok(())
    }

    /// Makes the writes so far durable and visible, all or none. What follows has a new snapshot.
    pub(super) fn commit_writes(&mut self) -> Result<()> {
        if !self.transaction.has_writes() {
            self.transaction.view = None;
            return Ok(());
        }
        let engine = &self.shared.engine;
        let _turns = self.shared.turns.share_all(self.transaction.tables(), &self.cancel)?;
        let write_sets = self.transaction.take_write_sets(engine.snapshot().catalog())?;
        let notices =
            engine.write_unless(write_sets, &self.cancel).map_err(|error| match error.state {
                SqlState::SerializationFailure => {
                    error.with_hint("The transaction might succeed if retried.")
                }
                _ => error,
            })?;
        self.notices.extend(notices);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let outcome = self.commit_writes();
        self.end(outcome.is_ok());
        outcome
    }

    fn end(&mut self, is_committed: bool) {
        let next = Transaction::after(self.portals_opened);
        let mut ended = std::mem::replace(&mut self.transaction, next);
        if !is_committed {
            self.warnings.extend(ended.take_lasting(0));
        }
        self.settings.end_transaction(is_committed);
        self.locks.end_transaction();
        self.portals.retain(|_, portal| {
            portal.feed().is_some()
                || portal.is_held && (is_committed || portal.number < ended.first_portal)
        });
    }

    fn check_in_block(&self, statement: &str) -> Result<()> {
        if self.status() == Status::Idle { Err(outside_block(statement)) } else { Ok(()) }
    }
}

pub(super) fn outside_block(statement: &str) -> Error {
    error!(NoActiveSqlTransaction, "{statement} can only be used in transaction blocks")
}

pub(super) fn aborted() -> Error {
    error!(
        InFailedSqlTransaction,
        "current transaction is aborted, commands ignored until end of transaction block"
    )
}
