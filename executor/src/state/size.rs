//! How much room an object takes.

use freshet_catalog::ObjectId;

use crate::Snapshot;
use crate::state::layout::Spaces;

impl Snapshot {
    /// The bytes of an object's rows and of its operators' state, old versions included.
    pub fn stored_bytes(&self, object: ObjectId) -> u64 {
        Spaces::all(object, self.progress(object).spaces).map(|space| self.data.bytes(space)).sum()
    }
}
