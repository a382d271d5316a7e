//! Waiting on conditions, so that no test depends on how fast the machine is.

use std::time::{Duration, Instant};

/// How long anything may take before a test gives up. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `condition` holds. Panics with `description` after [`PATIENCE`].
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}

/// Polls until `attempt` gives a value. Panics with `description` after [`PATIENCE`].
#[track_caller]
pub fn wait_for<T>(description: &str, attempt: impl FnMut() -> Option<T>) -> T {
    match poll(attempt) {
        Some(value) => value,
        None => panic!("gave up after {PATIENCE:?} waiting for: {description}"),
    }
}

/// Polls until `attempt` gives a value, or gives `None` after [`PATIENCE`].
pub(crate) fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(1);
    while Instant::now() < deadline {
        if let Some(value) = attempt() {
            return Some(value);
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
    None
}
