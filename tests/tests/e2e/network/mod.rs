//! The tests of network.
