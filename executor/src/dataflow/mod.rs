//! Runs views and sinks on timely's workers.
//!
//! A [`blueprint`] cuts a plan into [`fragment`]s: chains of operators between exchanges. The
//! [`adapter`] makes each fragment one timely operator, and each [`worker`] drives the dataflows
//! that an epoch touches.

mod adapter;
pub mod blueprint;
mod cluster;
mod exchange;
mod fragment;
mod meter;
mod worker;

pub use exchange::owner;
pub use fragment::Input;
pub use meter::{AllWork, Diagram, Part, Work};
pub use worker::{Gate, Report, Round, Subscription, Task, Workers};
