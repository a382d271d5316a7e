//! Time: watermarks, windows, and the joins and filters that depend on it.

mod abreast;
mod as_of_join;
mod backfill;
pub mod clock;
mod closing;
mod expiry;
mod temporal_join;
mod watermark;
mod windows;

pub use expiry::most_keys_of_any_operator;
