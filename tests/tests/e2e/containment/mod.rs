//! The tests of containment.
