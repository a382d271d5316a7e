//! Keeps views and sinks up to date, and answers queries.
//!
//! Follow one Kafka message. A `reader` thread decodes it into a queue. The `coordinator` takes it
//! into an epoch, and the `dataflow` workers pass it through the `operators` of each view that
//! reads it, then of each view and sink on those. What they changed, and the message's offset, go
//! to storage as one commit. Then a new [`Snapshot`] is published, which a [`Query`] can read and
//! from which a `delivery` thread writes the changed keys to the sink's target.

mod activity;
mod backup;
mod cluster;
mod completion;
mod connect;
mod coordinator;
mod dataflow;
mod delivery;
mod engine;
mod gap;
mod health;
mod hub;
mod idleness;
mod lateness;
mod memory;
mod monitor;
mod new_fields;
mod operators;
mod panics;
pub mod placement;
mod problems;
mod progress;
mod query;
mod reader;
mod replacement;
mod replication;
mod snapshot;
mod state;
mod subscription;
mod threads;

use std::time::{SystemTime, UNIX_EPOCH};

pub use activity::{Activity, Flow, Latencies, Reading, Sample, Tally, has_flow};
pub use backup::{Backup, Connectors, Manifest, Share};
pub use cluster::{Cluster, Coordination, Follower, NodeState, NodeStatus};
pub use connect::consumer_group;
pub use coordinator::{Definition, WriteSet, check_not_null};
pub use dataflow::{AllWork, Diagram, Part, Work};
pub use engine::{BackupJob, Config, Engine, Job};
pub use freshet_connectors::connection::Stage;
pub use freshet_network::{Link, LinkReader, LinkWriter};
pub use freshet_storage::{FaultHook, FileOperation};
use freshet_types::datetime;
pub use health::{Health, Trouble};
pub use idleness::Census;
pub use lateness::show_time;
pub use memory::{Footprint, MIN_MEMORY_LIMIT_BYTES, Memory, MemoryUse, Process};
pub use progress::{Cursor, Expiry, Marks, Progress};
pub use query::*;
pub use snapshot::{Snapshot, view_of_look_up};
pub use subscription::{ChangeLog, ChangeReader, Operation};
pub use threads::{Cancel, STACK_BYTES};

/// The time, as a `timestamptz`.
pub fn now() -> i64 {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    datetime::from_unix_micros(since_1970.as_micros() as i64).unwrap_or(i64::MAX)
}
