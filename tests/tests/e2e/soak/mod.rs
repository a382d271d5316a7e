//! The tests of soak.
