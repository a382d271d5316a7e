//! A histogram of how long something takes, to which any thread may add.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bound of each bucket.
const BOUNDS_SECONDS: [f64; 16] = {
    let last = f64::INFINITY;
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 60., last]
};

/// A bucket's upper bound in seconds, how many durations fell in it, and their sum.
pub type Tally = (f64, u64, Duration);

/// Durations, counted in fixed buckets.
#[derive(Default)]
pub struct Latencies([Bucket; BOUNDS_SECONDS.len()]);

#[derive(Default)]
struct Bucket {
    count: AtomicU64,
    total_micros: AtomicU64,
}

impl Latencies {
    /// Counts one more.
    pub fn observe(&self, took: Duration) {
        let bucket = &self.0[BOUNDS_SECONDS.partition_point(|&bound| bound < took.as_secs_f64())];
        bucket.count.fetch_add(1, Relaxed);
        bucket.total_micros.fetch_add(took.as_micros() as u64, Relaxed);
    }

    /// The buckets, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = Tally> {
        BOUNDS_SECONDS.into_iter().zip(&self.0).map(|(bound, Bucket { count, total_micros })| {
            (bound, count.load(Relaxed), Duration::from_micros(total_micros.load(Relaxed)))
        })
    }
}
