//! The one way in which the process ends.
//!
//! Threads still run then: those of Kafka clients, for one, which a stop does not wait for because a
//! dead broker could hold them up. The exit handlers of OpenSSL and of the allocator would free what
//! those threads use, which on busy cores crashes one exit in 700. So no exit handler is run.

use std::ffi::c_int;

#[allow(unsafe_code, reason = "a declaration of a C function that has no precondition")]
unsafe extern "C" {
    safe fn _exit(status: c_int) -> !;
}

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
/// The status of any Rust program that panics.
pub const PANIC: u8 = 101;

/// Standard output is not flushed: it holds nothing back but an unfinished line.
pub fn with(status: u8) -> ! {
    _exit(status.into())
}
