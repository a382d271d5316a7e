//! Backups, and restoring from them.
//!
//! A backup is *logical*: the keys and values of one committed snapshot, whatever files and machines
//! held them. So taking one stops nothing, and it fits any number of nodes.
//!
//! | File | Written | Holds |
//! |---|---|---|
//! | `started` | First, and only into an empty place | The backup's id. Whoever creates it owns the place |
//! | `000000001.data`, ... | Then | [Records](crate::snapshot::parts), and a checksum |
//! | `manifest` | Last | The format, the epoch, and how many files there are. Without it there is no backup |

mod aftermath;
mod format;
mod read;
mod restore;
mod write;

pub use self::aftermath::Connectors;
pub use self::format::Manifest;
pub use self::read::Backup;
pub use self::restore::Share;
pub(crate) use self::write::{Tally, Writer};
