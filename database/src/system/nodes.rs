//! The rows of `freshet.nodes`.

use freshet_executor::Engine;
use freshet_types::{Batch, Datum};

use super::monitoring::text;

pub fn rows(engine: &Engine) -> Batch {
    let (mut rows, coordination) = (Batch::new(), engine.coordination());
    for node in engine.nodes() {
        let last_error = node.last_error.as_ref().map(|error| format!("{error:#}"));
        let if_coordinator = |value| if node.node == 0 { value } else { Datum::Null };
        let row = [
            Datum::Int(node.node as i64),
            text(Some(node.address.as_str()).filter(|address| !address.is_empty())),
            Datum::text(node.state.name()),
            Datum::Int(node.buckets as i64),
            Datum::Int(node.workers as i64),
            Datum::Int(node.epoch as i64),
            Datum::Int(node.memory_bytes as i64),
            Datum::Int(node.disk_bytes as i64),
            Datum::Int(node.sent_bytes as i64),
            node.last_seen.map_or(Datum::Null, Datum::Timestamptz),
            text(last_error.as_deref()),
            if_coordinator(Datum::Int(coordination.epochs as i64)),
            if_coordinator(Datum::Float8(coordination.micros as f64 / 1e6)),
        ];
        rows.push_datums(row, 1);
    }
    rows
}
