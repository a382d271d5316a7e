//! Measures the process, and has the allocator give its free pages back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Pages are given back only if the process has grown by this much since the last time.
const WORTH_RELEASING_BYTES: usize = 4 << 20;

/// What only the program that has chosen the allocator can do.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    /// Measures the process, if the system can.
    pub measure: fn() -> Option<Footprint>,
    /// Gives the allocator's unused pages back to the system.
    pub release: fn(),
}

/// The memory that a process has.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// All of it.
    pub resident_bytes: usize,
    /// The part that is the program and its libraries.
    pub code_bytes: usize,
}

pub struct Gauge {
    process: Process,
    code_bytes: AtomicUsize,
    /// The most that has been measured since that was last asked, or pages were given back.
    peak_bytes: AtomicUsize,
    /// The least that has been measured since pages were last given back.
    released_to_bytes: AtomicUsize,
}

impl Gauge {
    /// `None` if the process cannot be measured.
    pub fn new(process: Process) -> Option<Gauge> {
        let (code_bytes, peak_bytes, released_to_bytes) = Default::default();
        (process.measure)().map(|_| Gauge { process, code_bytes, peak_bytes, released_to_bytes })
    }

    /// As last measured.
    pub fn code_bytes(&self) -> usize {
        self.code_bytes.load(Relaxed)
    }

    /// The resident size.
    pub fn measure(&self) -> Option<usize> {
        let Footprint { resident_bytes, code_bytes } = (self.process.measure)()?;
        self.code_bytes.store(code_bytes, Relaxed);
        self.peak_bytes.fetch_max(resident_bytes, Relaxed);
        self.released_to_bytes.fetch_min(resident_bytes, Relaxed);
        Some(resident_bytes)
    }

    /// Measures the process, and gives the most that it has lately been seen to need.
    pub fn take_peak_bytes(&self) -> Option<usize> {
        self.measure().map(|_| self.peak_bytes.swap(0, Relaxed))
    }

    /// Gives back the free pages of a process of this size, if that is worth while, and says how large
    /// it is then.
    pub fn release(&self, resident_bytes: usize) -> usize {
        if resident_bytes <= self.released_to_bytes.load(Relaxed) + WORTH_RELEASING_BYTES {
            return resident_bytes;
        }
        (self.process.release)();
        let remaining_bytes = self.measure().unwrap_or(resident_bytes);
        self.released_to_bytes.store(remaining_bytes, Relaxed);
        // Pages that nothing needed are no reason to make epochs smaller.
        self.peak_bytes.store(remaining_bytes, Relaxed);
        remaining_bytes
    }
}
