//! What the reader of a subscription asks of the engine.

use std::time::Duration;

use freshet_types::Result;

use super::{Engine, POLL};
use crate::coordinator::Request;
use crate::subscription::ChangeReader;

impl Engine {
    /// Waits for a commit that `reader` has not looked at, but no longer than `patience`, nor than
    /// its caller may leave a cancel unnoticed.
    pub fn await_commit(&self, reader: &ChangeReader, patience: Duration) {
        self.hub.snapshot_after(reader.seen, patience.min(5 * POLL));
    }

    /// Has the changes that `reader` has passed removed, for a subscription that only it reads.
    pub fn forget_passed(&self, reader: &ChangeReader) -> Result<()> {
        let (subscription, before_ms) = (reader.subscription, reader.time_ms());
        self.hub.send(Request::Expire { subscription, before_ms })
    }
}
