//! The tests of transactions.
