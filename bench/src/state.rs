//! Whether state stops growing: each query runs on a stream, and on one ten times as long.
//!
//! The stream is generated, and each view sums its query up into one row, so all that is kept is
//! the operators' state. Log and caches take a share of the memory limit whatever the state, and
//! the limit is low so that the shorter stream fills them too.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use freshet_tests::Server;

use crate::pipeline;
use crate::usage::PeakMemory;

/// Events are a millisecond apart, and each key recurs after this many.
const KEYS: u64 = 50_000;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, clap::Args)]
#[group(id = "state")]
pub struct Options {
    /// The events in the shorter stream of the `state` part
    #[arg(long, default_value_t = 4_000_000)]
    state_events: u64,
    /// The server's memory limit in the `state` part
    #[arg(long, default_value = "128MiB")]
    state_memory_limit: String,
}

struct Query {
    name: &'static str,
    sql: &'static str,
    /// Its one value, for so many events.
    answer: fn(u64) -> u64,
}

const QUERIES: [Query; 2] = [
    Query {
        name: "Windowed aggregate",
        sql: "SELECT sum(n) FROM (
                  SELECT count(*) AS n FROM TUMBLE(clicks, at, INTERVAL '1 minute')
                  GROUP BY key, window_start) w",
        answer: |events| events,
    },
    Query {
        name: "Interval join",
        sql: "SELECT count(*) FROM clicks c JOIN purchases p
              ON p.key = c.key AND p.at BETWEEN c.at AND c.at + INTERVAL '1 minute'",
        answer: |events| events + events.saturating_sub(KEYS),
    },
];

/// One query on the shorter stream and on the longer.
pub struct Growth {
    pub name: &'static str,
    pub runs: [Footprint; 2],
}

pub struct Footprint {
    pub events: u64,
    pub seconds: f64,
    pub peak_memory_bytes: u64,
    pub peak_disk_bytes: u64,
}

pub fn run(options: &Options) -> Result<Vec<Growth>> {
    let growth = |query: &Query| {
        let run = |times| measure(query, times * options.state_events, options);
        Ok(Growth { name: query.name, runs: [run(1)?, run(10)?] })
    };
    QUERIES.iter().map(growth).collect()
}

fn measure(query: &Query, events: u64, options: &Options) -> Result<Footprint> {
    eprintln!("{}, {events} events", query.name);
    let server = Server::options().flag("--memory-limit", &options.state_memory_limit).start();
    let sql = pipeline::connect(&server);
    for name in ["clicks", "purchases"] {
        sql.execute(&format!(
            "CREATE SOURCE {name} (
                 id bigint, key bigint AS id % {KEYS},
                 at timestamp AS TIMESTAMP '2025-01-01' + id * INTERVAL '1 millisecond',
                 WATERMARK FOR at AS at - INTERVAL '5 seconds')
             WITH (connector = 'datagen', fields.id.kind = 'sequence', fields.id.start = '1',
                   fields.id.end = '{events}', datagen.rows.per.second = '1000000',
                   datagen.backlog = '1 hour')"
        ));
    }
    let (memory, start) = (PeakMemory::watch(server.pid()), Instant::now());
    let peak_disk_bytes = peak_disk_during(&server.data_dir(), || {
        sql.execute(&format!("CREATE MATERIALIZED VIEW total AS {}", query.sql));
        sql.execute("FLUSH ALL");
    });
    let (seconds, peak_memory_bytes) = (start.elapsed().as_secs_f64(), memory.finish());
    let (found, expected) = (sql.value("SELECT * FROM total"), (query.answer)(events));
    ensure!(found == expected.to_string(), "{} gave {found} instead of {expected}", query.name);
    Ok(Footprint { events, seconds, peak_memory_bytes, peak_disk_bytes })
}

fn peak_disk_during(data_dir: &Path, work: impl FnOnce()) -> u64 {
    std::thread::scope(|scope| {
        let (stop, stopped) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let mut peak_bytes = 0;
            while stopped.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak_bytes = disk_bytes(data_dir).max(peak_bytes);
            }
            disk_bytes(data_dir).max(peak_bytes)
        });
        work();
        drop(stop);
        sampler.join().expect("the sampler does not panic")
    })
}

/// The log and the tables, without the empty file that reserves room against a full disk.
fn disk_bytes(data_dir: &Path) -> u64 {
    let folders = ["log", "tables"].map(|folder| std::fs::read_dir(data_dir.join(folder)));
    let files = folders.into_iter().flatten().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}
