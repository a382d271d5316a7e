//! The thread that has old changes removed, by asking for the floor of their space to be raised.
//!
//! A floor is always just above a change that was there. So a reader is below it only if it has
//! missed something, and never for having been idle while nothing changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use freshet_catalog::{Kind, ObjectId};
use freshet_types::Result;

use super::ChangeLog;
use crate::coordinator::Request;
use crate::hub::Hub;
use crate::threads;

const TICK: Duration = Duration::from_secs(1);
/// A change outlives its retention by one or two of this many parts of it. That removes changes
/// in bulk, and lets a cursor that starts at the oldest get ahead of their removal.
const PARTS: u64 = 64;
const MIN_PART_MS: u64 = 500;

/// The time of each subscription's oldest change, where that is known. It only rises.
type Oldest = BTreeMap<ObjectId, u64>;

/// Starts the thread, which ends by itself once the engine has closed.
pub fn start(hub: &Arc<Hub>) -> Result<()> {
    let (hub, mut oldest) = (Arc::downgrade(hub), Oldest::new());
    let work = move || {
        while let Some(hub) = after_a_tick(&hub) {
            for request in requests(&hub, &mut oldest) {
                // One that is lost is made again at the next tick.
                let _ = hub.send(request);
            }
        }
    };
    threads::spawn("expiry".to_owned(), work).map(drop)
}

fn after_a_tick(hub: &Weak<Hub>) -> Option<Arc<Hub>> {
    std::thread::sleep(TICK);
    hub.upgrade().filter(|hub| !hub.closing.is_cancelled())
}

fn requests(hub: &Hub, oldest: &mut Oldest) -> Vec<Request> {
    let (snapshot, known, mut requests) = (hub.snapshot(), std::mem::take(oldest), Vec::new());
    let objects = snapshot.catalog().user_objects();
    for object in objects.filter(|object| object.kind() == Kind::Subscription) {
        match snapshot.change_log(object).verdict(known.get(&object.id).copied()) {
            Ok(Verdict::Empty) => {}
            Ok(Verdict::Keep { oldest_ms }) => _ = oldest.insert(object.id, oldest_ms),
            Ok(Verdict::Remove { before_ms }) => {
                requests.push(Request::Expire { subscription: object.id, before_ms });
            }
            Err(cause) => tracing::warn!("could not expire the changes of {object}: {cause:#}"),
        }
    }
    requests
}

enum Verdict {
    Empty,
    Keep { oldest_ms: u64 },
    Remove { before_ms: u64 },
}

impl ChangeLog<'_> {
    /// `oldest_ms` is an earlier verdict's, and spares it a read.
    fn verdict(&self, oldest_ms: Option<u64>) -> Result<Verdict> {
        let part_ms = (self.retention_ms() / PARTS).max(MIN_PART_MS);
        let mut bound_ms = self.horizon_ms().saturating_sub(part_ms);
        let is_kept = |oldest_ms: u64| oldest_ms + part_ms >= bound_ms;
        let mut newest_ms = match oldest_ms.filter(|&oldest_ms| is_kept(oldest_ms)) {
            Some(oldest_ms) => return Ok(Verdict::Keep { oldest_ms }),
            None => match self.first_from(0)? {
                None => return Ok(Verdict::Empty),
                Some(oldest_ms) if is_kept(oldest_ms) => return Ok(Verdict::Keep { oldest_ms }),
                Some(oldest_ms) => oldest_ms,
            },
        };
        // Storage scans only forwards, so the last change before the bound is found by halving.
        while newest_ms + 1 < bound_ms {
            let middle_ms = newest_ms.midpoint(bound_ms);
            match self.first_from(middle_ms)?.filter(|&time_ms| time_ms < bound_ms) {
                Some(time_ms) => newest_ms = time_ms,
                None => bound_ms = middle_ms,
            }
        }
        Ok(Verdict::Remove { before_ms: newest_ms + 1 })
    }
}
