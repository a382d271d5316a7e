//! The tests of copy.
