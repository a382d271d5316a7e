//! The rows of the system tables.

mod flow;
mod monitoring;
mod nodes;
mod postgres;

use freshet_catalog::SystemTable;
use freshet_executor::{Activity, MemoryUse, Snapshot};
use freshet_types::{Batch, Datum, Result, row};

use crate::perform::Attempt;

/// The rows of `table`, as the statement's user may see them.
pub fn rows(table: SystemTable, attempt: &Attempt, snapshot: &Snapshot) -> Result<Batch> {
    match table {
        SystemTable::Functions => Ok(crate::functions::rows()),
        SystemTable::Memory => Ok(memory_row(attempt.engine.memory_use())),
        SystemTable::Nodes => Ok(nodes::rows(attempt.engine)),
        SystemTable::Latencies => Ok(latency_rows(attempt)),
        SystemTable::Postgres(id) => postgres::rows(id, attempt, snapshot),
        _ => monitoring::rows(table, attempt, snapshot),
    }
}

fn memory_row(memory: MemoryUse) -> Batch {
    let values = [
        Some(memory.limit_bytes),
        memory.resident_bytes,
        Some(memory.cache_bytes),
        Some(memory.cache_allowed_bytes),
        Some(memory.statement_bytes),
        Some(memory.evictions),
        Some(memory.read_backs),
        Some(memory.spilled_bytes),
    ];
    let mut rows = Batch::new();
    rows.push_datums(values.map(|value| value.map_or(Datum::Null, |n| Datum::Int(n as i64))), 1);
    rows
}

fn latency_rows(attempt: &Attempt) -> Batch {
    let Activity { commits, writes, .. } = attempt.engine.activity();
    let [commits, writes] = [commits, writes].map(|all| Vec::from_iter(all.buckets()));
    let queries = attempt.engine.query_latencies();
    let mut rows = Batch::new();
    for (kind, all) in [("commit", commits), ("query", queries), ("write", writes)] {
        for (bound, count, total) in all {
            let (count, total) = (Datum::Int(count as i64), Datum::Float8(total.as_secs_f64()));
            rows.push_datums([Datum::text(kind), Datum::Float8(bound), count, total], 1);
        }
    }
    rows
}

/// Gives each row the hidden key that a system table ends with.
pub fn numbered(rows: &Batch) -> Batch {
    let mut numbered = Batch::new();
    for ((row, _), number) in rows.iter().zip(1..) {
        numbered.push_with(1, |out| {
            out.extend_from_slice(row);
            row::push(out, Datum::Int(number));
        });
    }
    numbered
}
