//! The tests of catalogs.
