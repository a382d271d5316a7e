//! Freshet, with its default flags, working through events that are already in Kafka.

use std::time::Instant;

use anyhow::Result;
use freshet_tests::{Redis, Server};

use crate::pipeline;
use crate::usage::{PeakMemory, Usage};
use crate::workload::Workload;

/// One engine's pass over the workload.
pub struct Throughput {
    pub name: String,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
    pub note: String,
}

/// Times CREATE MATERIALIZED VIEW to the end of FLUSH ALL, then kills the server and checks it.
pub fn run(workload: &Workload, redis: Option<&Redis>) -> Result<Throughput> {
    let name = if redis.is_some() { "Freshet, view and Redis" } else { "Freshet, view" };
    eprintln!("running {name}");
    let mut server = Server::start();
    let sql = pipeline::connect(&server);
    pipeline::create_sources(&sql, workload);

    let memory = PeakMemory::watch(server.pid());
    let before = Usage::of(server.pid())?;
    let start = Instant::now();
    pipeline::create_and_fill(&sql, redis);
    let seconds = start.elapsed().as_secs_f64();
    let cpu_seconds = Usage::of(server.pid())?.cpu_seconds - before.cpu_seconds;
    let peak_bytes = memory.finish();
    server.kill();

    eprintln!("  {seconds:.2} s; checking the answer after kill -9");
    if let Some(redis) = redis {
        // With the server dead, nothing can be delivered late.
        pipeline::check_redis(redis, workload)?;
    }
    let start = Instant::now();
    server.restart();
    let note = format!("restarted in {:.1} s after kill -9", start.elapsed().as_secs_f64());
    pipeline::check_view(&pipeline::connect(&server), workload)?;
    Ok(Throughput { name: name.to_owned(), seconds, cpu_seconds, peak_bytes, note })
}
