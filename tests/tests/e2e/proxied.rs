//! The tests of proxied.
