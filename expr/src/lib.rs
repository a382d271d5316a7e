//! Typed scalar expressions, casts, functions and aggregates.
