//! Back-pressure for the backfill of a sink that sends messages.
//!
//! Such a sink's queue holds whole rows and is bounded, so the scan waits while the target works
//! the queue off. A keyed sink's queue only names rows, and needs no such thing.

use freshet_catalog::Object;
use freshet_types::varint;

use crate::connect;
use crate::hub::Hub;
use crate::operators::sink_log::BYTES_KEY;
use crate::snapshot::State;
use crate::state::layout::Spaces;

/// How many epochs' worth may be queued. With two, the target is not left waiting for the scan.
const QUEUED_EPOCHS: u64 = 2;

/// Whether the backfill of `object` may read more. The acknowledgements that make room bring an
/// epoch of their own, so nobody needs waking.
pub fn has_room(hub: &Hub, state: &State, object: &Object) -> bool {
    let holds_rows =
        || matches!(connect::sink(object), Ok(Some(sink)) if sink.queueing().holds_rows());
    if state.progress(object.id).backlog == 0 || !holds_rows() {
        return true;
    }
    let (space, mut stored) = (Spaces::nth_plain(object.id, 0), Vec::new());
    match hub.store.working().get(space, BYTES_KEY, &mut stored) {
        Ok(true) => varint::take(&mut &stored[..]) < QUEUED_EPOCHS * hub.limits.epoch_bytes as u64,
        // The epoch will meet the same error, and can report it.
        Ok(false) | Err(_) => true,
    }
}
