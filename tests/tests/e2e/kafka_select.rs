//! The tests of kafka_select.
