//! The tests of kafka_changes.
