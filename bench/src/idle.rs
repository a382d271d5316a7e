//! What a server costs while it has nothing to do.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use freshet_tests::{Kafka, Redis, Server};

use crate::pipeline;
use crate::usage::Usage;
use crate::workload::{Shape, Workload};

const USERS: u32 = 1000;
const EVENTS_PER_USER: u32 = 5;

/// Lets the work that follows start-up or a backfill end before the watch begins.
const SETTLE: Duration = Duration::from_secs(3);

pub struct Idle {
    pub name: String,
    pub percent_of_core: f64,
    pub resident_bytes: u64,
}

/// Watches an empty server, then the same server with the pipeline running on quiet topics.
pub fn run(kafka: &Kafka, redis: &Redis, shape: Shape, seconds: u64) -> Result<Vec<Idle>> {
    let workload =
        Workload::generate_evenly(kafka, Shape { users: USERS, ..shape }, EVENTS_PER_USER);
    eprintln!("watching an idle server, twice for {seconds} s");
    let server = Server::start();
    let empty = watch(&server, "Empty".to_owned(), seconds)?;

    let sql = pipeline::connect(&server);
    pipeline::create_sources(&sql, &workload);
    pipeline::create_and_fill(&sql, Some(redis));
    pipeline::check_redis(redis, &workload)?;
    let quiet = watch(&server, format!("The pipeline with {USERS} users, topics quiet"), seconds)?;
    Ok(vec![empty, quiet])
}

fn watch(server: &Server, name: String, seconds: u64) -> Result<Idle> {
    sleep(SETTLE);
    let (start, before) = (Instant::now(), Usage::of(server.pid())?);
    sleep(Duration::from_secs(seconds));
    let after = Usage::of(server.pid())?;
    let cores = (after.cpu_seconds - before.cpu_seconds) / start.elapsed().as_secs_f64();
    Ok(Idle { name, percent_of_core: cores * 100.0, resident_bytes: after.resident_bytes })
}
