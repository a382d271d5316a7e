//! What happens after a bug: most panics are turned into the failure of one object or statement.

use std::panic::{AssertUnwindSafe, catch_unwind};

use freshet_types::{Result, error};

/// Runs `work`, turning a panic into an error. The caller must then discard whatever `work` was
/// changing.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Err(error!(InternalError, "internal error: {message}"))
    })
}

/// Runs `work`, ending the process if it panics.
pub fn abort_on_panic(work: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(work)).is_err() {
        std::process::abort();
    }
}
