//! Sends each row to the worker that owns its key, and keeps track of what is in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_types::{Batch, key};
use serde::{Deserialize, Serialize};

use super::fragment::Route;
use crate::cluster::wire::Rows;
use crate::cluster::{Credit, Mesh};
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
    #[serde(skip)]
    pub rows: Arc<Batch>,
    /// In place of `rows` on the way to another node, with what the receiver is to give back.
    packed: Option<Box<(Rows, Option<Credit>)>>,
    #[serde(skip)]
    _receipt: Option<Arc<Receipt>>,
}

impl Parcel {
    pub fn new(rows: Arc<Batch>) -> Parcel {
        Parcel { worker: 0, rows, packed: None, _receipt: None }
    }

    /// The same, with its rows unpacked if it has come from another node.
    pub fn arrived(self, mesh: Option<&Arc<Mesh>>) -> Parcel {
        let Some((packed, mesh)) = self.packed.as_ref().zip(mesh) else { return self };
        let _receipt = packed.1.map(|credit| Arc::new(Receipt::Remote(Arc::clone(mesh), credit)));
        Parcel { _receipt, ..Parcel::new(Arc::new(packed.0.unpack())) }
    }
}

/// Counts a parcel against its sender until the receiver is done with it.
enum Receipt {
    Local { in_flight_bytes: Arc<AtomicUsize>, bytes: usize },
    Remote(Arc<Mesh>, Credit),
}

impl Drop for Receipt {
    fn drop(&mut self) {
        match self {
            Receipt::Local { in_flight_bytes, bytes } => {
                _ = in_flight_bytes.fetch_sub(*bytes, Relaxed)
            }
            Receipt::Remote(mesh, credit) => mesh.give(*credit),
        }
    }
}

/// The sending end of an edge. Timely has no back-pressure, so the sender checks for itself.
pub struct Outlet {
    route: Option<Route>,
    workers: usize,
    in_flight_bytes: Arc<AtomicUsize>,
    key: Vec<u8>,
    /// For an exchange on a cluster, with this outlet's number there.
    mesh: Option<(Arc<Mesh>, u64)>,
    /// What it has sent to other nodes in this epoch.
    remote_bytes: usize,
}

impl Outlet {
    const BUDGET_BYTES: usize = 2 << 20;
    /// So much of an epoch goes to other nodes uncounted, which spares small epochs the credits.
    const FREE_BYTES: usize = 256 << 10;

    pub fn new(route: Option<Route>, workers: usize, mesh: Option<Arc<Mesh>>) -> Outlet {
        let in_flight_bytes = Arc::default();
        let mesh = mesh.filter(|_| route.is_some()).map(|mesh| {
            let number = mesh.register(&in_flight_bytes);
            (mesh, number)
        });
        Outlet { route, workers, in_flight_bytes, key: Vec::new(), mesh, remote_bytes: 0 }
    }

    pub fn end_epoch(&mut self) {
        self.remote_bytes = 0;
    }

    /// Whether the sender must pause until its receivers have caught up.
    pub fn is_full(&self) -> bool {
        self.in_flight_bytes.load(Relaxed) >= Self::BUDGET_BYTES
    }

    /// Addresses `rows`, keeping their order for each receiver.
    pub fn address(&mut self, rows: Arc<Batch>) -> Vec<Parcel> {
        let route = match &self.route {
            Some(Route::Columns(columns)) if self.workers > 1 => columns,
            Some(Route::Bucket(all)) => return vec![self.parcel(holder(*all, self.workers), rows)],
            _ => return vec![self.parcel(0, rows)],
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

    fn parcel(&mut self, worker: usize, rows: Arc<Batch>) -> Parcel {
        let bytes = rows.size_bytes();
        let Some((mesh, outlet)) = self.mesh.as_ref().filter(|(mesh, _)| !mesh.has(worker)) else {
            self.in_flight_bytes.fetch_add(bytes, Relaxed);
            let receipt = Receipt::Local { in_flight_bytes: self.in_flight_bytes.clone(), bytes };
            return Parcel { worker, rows, packed: None, _receipt: Some(Arc::new(receipt)) };
        };
        self.remote_bytes += bytes;
        let credit = (self.remote_bytes > Self::FREE_BYTES).then(|| {
            self.in_flight_bytes.fetch_add(bytes, Relaxed);
            Credit { node: mesh.node, outlet: *outlet, bytes }
        });
        let packed = Some(Box::new((Rows::pack(&rows), credit)));
        Parcel { worker, rows: Arc::default(), packed, _receipt: None }
    }
}
