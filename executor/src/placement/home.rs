//! Which nodes queue and deliver a sink's changes.

use std::ops::Range;

use freshet_catalog::ObjectId;
use freshet_connectors::{Queueing, Sink};

use super::{BUCKETS, Locator, holder};

/// The golden section of the buckets. Steps of this length fall evenly among any number of nodes.
const STRIDE: u64 = 633;

/// Where a sink's backlog is, and with it the delivery.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// Each key of the target is in a bucket of its own.
    ByKey,
    /// All is in this bucket, since the target is promised one order, or whole epochs.
    Bucket(u64),
}

impl Home {
    pub fn of(id: ObjectId, sink: &dyn Sink) -> Home {
        match sink.queueing() {
            Queueing::Keyed if !sink.takes_transactions() => Home::ByKey,
            _ => Home::Bucket(u64::from(id.0) * STRIDE % BUCKETS),
        }
    }

    /// Those of so many nodes that deliver.
    pub fn nodes(self, nodes: usize) -> Range<usize> {
        match self {
            Home::ByKey => 0..nodes,
            Home::Bucket(bucket) => holder(bucket, nodes)..holder(bucket, nodes) + 1,
        }
    }

    /// For entries whose keys have the target's key, if they have one, from `offset` on.
    pub fn locator(self, offset: usize) -> Locator {
        match self {
            Home::ByKey => Locator::Target { offset },
            Home::Bucket(bucket) => Locator::Bucket(bucket),
        }
    }
}
