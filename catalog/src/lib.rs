//! Objects, names and dependencies.
