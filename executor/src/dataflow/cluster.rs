//! Reorders a large epoch's rows so that rows with the same key are close together.
//!
//! A hash operator is bound by cache misses. In a backlog each key comes many times in one epoch,
//! far apart, and would miss every time; taken a cluster at a time, it misses once. The rows of
//! one key keep their order.

use freshet_types::{Batch, key};
use xxhash_rust::xxh3::xxh3_64;

const CLUSTERS: usize = 128;
/// An epoch's first rows pass as they come, so a small epoch pays nothing.
const DIRECT_ROWS: usize = 8192;
/// The most that is held back.
const MAX_BYTES: usize = 32 << 20;

/// Holds back the input of one operator.
pub struct Clusters {
    /// The key columns of each port.
    keys: Vec<Vec<usize>>,
    /// For each cluster, the rows of each port.
    held: Vec<Batch>,
    held_bytes: usize,
    rows_seen: usize,
    key: Vec<u8>,
}

impl Clusters {
    /// With no key columns, nothing is ever held.
    pub fn new(keys: Vec<Vec<usize>>) -> Clusters {
        Clusters { keys, held: Vec::new(), held_bytes: 0, rows_seen: 0, key: Vec::new() }
    }

    /// Takes a copy of `rows`, unless they should go straight on.
    pub fn hold(&mut self, port: usize, rows: &Batch) -> bool {
        let Some(columns) = self.keys.get(port).filter(|columns| !columns.is_empty()) else {
            return false;
        };
        self.rows_seen += rows.len();
        if self.rows_seen <= DIRECT_ROWS {
            return false;
        }
        let ports = self.keys.len();
        self.held.resize_with(CLUSTERS * ports, Batch::new);
        for (row, weight) in rows.iter() {
            self.key.clear();
            key::push_columns(&mut self.key, row, columns);
            // Not the high bits, which have chosen this worker.
            let cluster = (xxh3_64(&self.key) >> 16) as usize % CLUSTERS;
            self.held[cluster * ports + port].push(row, weight);
        }
        self.held_bytes += rows.size_bytes();
        true
    }

    /// Whether the rows held should go on now.
    pub fn is_due(&self, input_ended: bool) -> bool {
        self.held_bytes >= MAX_BYTES || input_ended && self.held_bytes > 0
    }

    /// The rows held, each batch with its port.
    pub fn release(&mut self) -> impl Iterator<Item = (usize, Batch)> + use<> {
        self.held_bytes = 0;
        (0..self.keys.len()).cycle().zip(std::mem::take(&mut self.held))
    }

    pub fn end_epoch(&mut self) {
        self.rows_seen = 0;
    }
}
