//! Operators, dataflows, epochs, backfill, sink delivery and queries.
