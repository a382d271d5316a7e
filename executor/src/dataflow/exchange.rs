//! Sends each row to the worker that owns its key, and keeps track of what is in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_types::{Batch, key};
use serde::{Deserialize, Serialize};

use crate::placement::{bucket, holder};

/// The worker to which an exchange sends the rows with this key; the first for a key of no columns.
#[inline]
pub fn owner(key: &[u8], workers: usize) -> usize {
    holder(bucket(key), workers)
}

/// A batch on its way from one operator to another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    /// The receiver, where the edge is an exchange.
    pub worker: usize,
    pub rows: Arc<Batch>,
    #[serde(skip)]
    _receipt: Option<Arc<Receipt>>,
}

impl Parcel {
    pub fn new(rows: Arc<Batch>) -> Parcel {
        Parcel { worker: 0, rows, _receipt: None }
    }
}

/// Counts a parcel against its sender until the receiver is done with it.
struct Receipt {
    in_flight_bytes: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.in_flight_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// The sending end of an edge. Timely has no back-pressure, so the sender checks for itself.
pub struct Outlet {
    route: Option<Vec<usize>>,
    workers: usize,
    in_flight_bytes: Arc<AtomicUsize>,
    key: Vec<u8>,
}

impl Outlet {
    const BUDGET_BYTES: usize = 2 << 20;

    pub fn new(route: Option<Vec<usize>>, workers: usize) -> Outlet {
        Outlet { route, workers, in_flight_bytes: Arc::default(), key: Vec::new() }
    }

    /// Whether the sender must pause until its receivers have caught up.
    pub fn is_full(&self) -> bool {
        self.in_flight_bytes.load(Relaxed) >= Self::BUDGET_BYTES
    }

    /// Addresses `rows`, keeping their order for each receiver. With no routing columns every row
    /// goes to the first worker.
    pub fn address(&mut self, rows: Arc<Batch>) -> Vec<Parcel> {
        let route = self.route.as_deref().filter(|route| !route.is_empty() && self.workers > 1);
        let Some(route) = route else {
            return vec![self.parcel(0, rows)];
        };
        let share = |total: usize| total / self.workers * 9 / 8;
        let new_part = |_| Batch::with_capacity(share(rows.len()), share(rows.size_bytes()));
        let mut parts: Vec<Batch> = (0..self.workers).map(new_part).collect();
        for (row, weight) in rows.iter() {
            self.key.clear();
            key::push_columns(&mut self.key, row, route);
            parts[owner(&self.key, self.workers)].push(row, weight);
        }
        let parts = parts.into_iter().enumerate().filter(|(_, part)| !part.is_empty());
        parts.map(|(worker, part)| self.parcel(worker, Arc::new(part))).collect()
    }

    fn parcel(&self, worker: usize, rows: Arc<Batch>) -> Parcel {
        let bytes = rows.size_bytes();
        self.in_flight_bytes.fetch_add(bytes, Relaxed);
        let receipt = Receipt { in_flight_bytes: Arc::clone(&self.in_flight_bytes), bytes };
        Parcel { worker, rows, _receipt: Some(Arc::new(receipt)) }
    }
}
