//! Where things are stored, and the caches that operators keep in front of storage.

pub mod bag;
pub mod cache;
pub mod layout;
mod size;
