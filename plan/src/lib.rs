//! The relational plan and its passes.

mod node;

pub use node::{Aggregate, AggregateCall, Join, JoinKind, ObjectId, Plan, Scan, SortKey};
