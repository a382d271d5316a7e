//! Back-pressure for the backfill of a sink that sends messages.
//!
//! Such a sink's queue holds whole rows and is bounded, so the scan waits while the target works
//! the queue off. A keyed sink's queue only names rows, and needs no such thing.

use freshet_catalog::{Object, ObjectId};
use freshet_types::{Result, varint};

use crate::connect;
use crate::hub::Hub;
use crate::operators::sink_log::BYTES_KEY;
use crate::placement::Home;
use crate::snapshot::State;
use crate::state::layout::Spaces;

/// How many epochs' worth may be queued. With two, the target is not left waiting for the scan.
const QUEUED_EPOCHS: u64 = 2;

/// Whether the backfill of `object` may read more. The acknowledgements that make room bring an
/// epoch of their own, so nobody needs waking.
pub fn has_room(hub: &Hub, state: &State, object: &Object) -> bool {
    if state.progress(object.id).backlog == 0 {
        return true;
    }
    let Ok(Some(sink)) = connect::sink(object) else { return true };
    let node = Home::of(object.id, &*sink).nodes(state.membership.nodes).start;
    // The epoch will meet the same error, and can report it.
    let queued = || queued_bytes(hub, state, object.id, node).unwrap_or(0);
    !sink.queueing().holds_rows() || queued() < QUEUED_EPOCHS * hub.limits.epoch_bytes as u64
}

/// The size of a queue of whole rows, which is on `node`.
fn queued_bytes(hub: &Hub, state: &State, sink: ObjectId, node: usize) -> Result<u64> {
    let (working, mut stored) = (hub.leased(hub.store.working(), state.clone()), Vec::new());
    let exists =
        working.get_on(node, Spaces::nth_plain(sink, 0), BYTES_KEY, Vec::new, &mut stored)?;
    Ok(if exists { varint::take(&mut &stored[..]) } else { 0 })
}
