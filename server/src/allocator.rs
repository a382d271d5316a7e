//! The allocator, and the two things that the memory limit needs to ask of it and of the system.

use freshet_database::{Footprint, Process};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// This process, for the database to measure.
pub const PROCESS: Process = Process { measure, release: || mi_collect(true) };

// Left to itself, mimalloc keeps freed pages for a second, and for ever once nothing allocates.
// Its crate has no wrapper for this function, which may be called from any thread at any time.
#[allow(unsafe_code, reason = "a declaration of a C function that has no precondition")]
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

/// Known only on Linux.
fn measure() -> Option<Footprint> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let bytes = |field: &str| {
        let kibibytes = status.split_once(field)?.1.split_whitespace().next()?;
        kibibytes.parse::<usize>().ok()?.checked_mul(1024)
    };
    // No file but the program and its libraries is mapped.
    Some(Footprint { resident_bytes: bytes("VmRSS:")?, code_bytes: bytes("RssFile:").unwrap_or(0) })
}
