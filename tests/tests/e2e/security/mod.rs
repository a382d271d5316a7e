//! The tests of security.
