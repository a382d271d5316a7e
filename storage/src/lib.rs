//! Atomic commits, snapshots and the format version.
