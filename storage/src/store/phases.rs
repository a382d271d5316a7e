//! Commits in two phases, for a store that is one of several and is told whether an epoch counts.
//!
//! A *prepared* epoch is durable, but is neither shown nor folded. At most one is, since the next
//! is written only once it has been confirmed.

use std::path::Path;

use super::{Options, Staged, Store};
use crate::shared::Doubt;
use crate::{Epoch, Error, Result, Snapshot, recovery};

impl Store {
    /// As [`Store::open`]. If a crash has left an epoch [`Store::prepared`], no write is accepted
    /// until [`Store::settle`].
    pub fn open_in_doubt(dir: &Path, options: Options) -> Result<Store> {
        Store::start(dir, options, None, recovery::open_in_doubt)
    }

    /// The first half of [`Store::commit`]: makes the epoch durable.
    pub fn prepare(&self, staged: &Staged) -> Result<()> {
        let mut log = self.shared.log.lock();
        let bytes = self.write(&mut log, staged)?;
        let mut state = self.shared.state.lock();
        let version = state.staged.front().ok_or(Error::Abandoned)?.clone();
        state.doubt = Some(Doubt { version, bytes, is_kept: false });
        Ok(())
    }

    /// The second half: makes the prepared epoch the committed version.
    ///
    /// It marks the log, so that after a kill the store can still say that the epoch counted. Nothing
    /// else depends on the mark, so it is not synced, and a full disk goes without.
    pub fn confirm(&self, staged: Staged) -> Result<Snapshot> {
        let mut log = self.shared.log.lock();
        if let Some(log) = log.as_mut().filter(|_| self.shortage().is_none())
            && let Err(error) = log.start(&self.shared.files, staged.epoch + 1)
        {
            // This epoch is durable already, so it is the next one that fails.
            self.fail(error);
        }
        self.show(&staged)
    }

    /// The version that the prepared epoch would leave, if there is one.
    pub fn prepared(&self) -> Option<Snapshot> {
        let version = self.shared.state.lock().doubt.as_ref()?.version.clone();
        Some(self.shared.snapshot(version))
    }

    /// As [`Store::recover`], and keeps the prepared epoch if it is `last`.
    pub fn settle(&self, last: Epoch) -> Result<()> {
        if let Some(doubt) = &mut self.shared.state.lock().doubt {
            doubt.is_kept = doubt.version.epoch == last;
        }
        self.recover()
    }

    /// Whether no write has failed, and every staged epoch is committed.
    pub fn is_settled(&self) -> bool {
        let state = self.shared.state.lock();
        state.failure.is_none() && state.staged.is_empty()
    }

    /// Deletes everything, and goes on as if `epoch` had been committed last.
    pub fn clear(&self, epoch: Epoch) -> Result<()> {
        self.restart(|shared| recovery::clear(shared, epoch))
    }
}
