//! How much room an object takes.

use freshet_catalog::ObjectId;

use crate::Snapshot;
use crate::state::layout::Spaces;

impl Snapshot {
    /// The bytes of an object's rows and of its operators' state, old versions included.
    pub fn stored_bytes(&self, object: ObjectId) -> u64 {
        let spaces = Spaces::all(object, self.progress(object).spaces);
        let here: u64 = spaces.map(|space| self.data.bytes(space)).sum();
        here + self.lease.as_ref().map_or(0, |lease| lease.bytes_elsewhere(object))
    }
}
