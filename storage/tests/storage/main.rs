//! Tests of the store through its public API, against a plain map as the oracle.

mod damage;
mod failures;
mod lifecycle;
mod model;
mod oracle;
mod phases;
mod tables;
