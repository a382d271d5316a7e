//! What the functions of the catalog and the session answer, for one running statement.

mod locks;

pub use self::locks::{LockTable, Locks};
