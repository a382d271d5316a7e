//! Starting threads, and telling them to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use freshet_types::{Error, Result, error};

/// Enough for the deepest plan that the binder accepts.
pub const STACK_BYTES: usize = 16 << 20;

pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let builder = std::thread::Builder::new().name(name).stack_size(STACK_BYTES);
    builder.spawn(work).map_err(|cause| error!(IoError, "could not start a thread: {cause}"))
}

/// Asks a statement, or a background task, to stop.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    requested: Arc<AtomicBool>,
    /// The engine is closing, which stops everything.
    closing: Arc<AtomicBool>,
    /// The time at which the statement times out; 0 if it never does.
    deadline: Arc<AtomicI64>,
}

impl Cancel {
    /// A new handle that also stops when this one, which is the engine's, is cancelled.
    pub(crate) fn child(&self) -> Cancel {
        Cancel { closing: Arc::clone(&self.requested), ..Cancel::default() }
    }

    /// Asks whatever is running to stop.
    pub fn cancel(&self) {
        self.requested.store(true, Relaxed);
    }

    /// Forgets an earlier request, and has what runs next stop by itself after `timeout`.
    pub fn reset(&self, timeout: Option<Duration>) {
        self.requested.store(false, Relaxed);
        let deadline = timeout.map(|timeout| crate::now() + timeout.as_micros() as i64);
        self.deadline.store(deadline.unwrap_or(0), Relaxed);
    }

    /// Whether a stop was requested.
    pub fn is_cancelled(&self) -> bool {
        self.requested.load(Relaxed) || self.closing.load(Relaxed) || self.has_timed_out()
    }

    fn has_timed_out(&self) -> bool {
        let deadline = self.deadline.load(Relaxed);
        deadline != 0 && crate::now() >= deadline
    }

    /// Fails if a stop was requested, or the time is up.
    pub fn check(&self) -> Result<()> {
        self.check_requested()?;
        if self.has_timed_out() {
            return Err(error!(QueryCanceled, "canceling statement due to statement timeout"));
        }
        Ok(())
    }

    /// Fails only if a stop was requested. Between statements, the deadline is the last one's.
    pub fn check_requested(&self) -> Result<()> {
        if self.closing.load(Relaxed) {
            return Err(shutting_down());
        }
        if self.requested.load(Relaxed) {
            return Err(error!(QueryCanceled, "canceling statement due to user request"));
        }
        Ok(())
    }
}

/// The error of whatever the engine's closing has cut short.
pub fn shutting_down() -> Error {
    error!(AdminShutdown, "terminating connection due to administrator command")
}

/// The waits between attempts to reach another system: none at first, since a connection that
/// has merely gone stale is cured at once, then doubling.
#[derive(Default)]
pub struct Backoff {
    next: Duration,
}

impl Backoff {
    pub fn wait(&mut self) {
        std::thread::sleep(self.next);
        self.next = (self.next * 2).clamp(Duration::from_millis(50), Duration::from_secs(1));
    }
}
