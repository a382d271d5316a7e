//! The tests of control.
