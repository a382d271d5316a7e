//! The delay from Kafka to Redis under a steady load.
//!
//! An event's clock starts when it was *due* to be sent, so a stalled sender cannot hide a delay.
//! It stops when an observer has read a value that contains the event, so each figure includes the
//! producer's batching and the observer's own round trip.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use freshet_tests::{Kafka, PATIENCE, Redis, Server};
use redis::{Connection, RedisResult};

use crate::pipeline;
use crate::usage::Usage;
use crate::workload::{Shape, Workload};

const INITIAL_EVENTS_PER_USER: u32 = 5;

/// A timed event's page is this followed by its number, which the observer finds without parsing.
const MARKER: &str = "/live/";

/// When this many notifications wait, the rest wait in Redis.
const QUEUED_KEYS: usize = 100_000;
const KEYS_PER_READ: usize = 500;

/// The load.
#[derive(Args, Clone, Copy)]
#[group(id = "latency")]
pub struct Options {
    /// Events per second in the latency run
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u32).range(1..))]
    pub latency_rate: u32,
    /// The length of the latency run
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    pub latency_seconds: u32,
}

pub struct Latency {
    pub options: Options,
    pub percent_of_core: f64,
    sorted_delays: Vec<Duration>,
}

impl Latency {
    /// The delay that `percent` of the events did not exceed.
    pub fn percentile_ms(&self, percent: usize) -> f64 {
        let rank = (self.sorted_delays.len() * percent).div_ceil(100);
        self.sorted_delays[rank - 1].as_secs_f64() * 1000.0
    }
}

pub fn run(kafka: &Kafka, redis: &Redis, shape: Shape, options: Options) -> Result<Latency> {
    let mut workload = Workload::generate_evenly(kafka, shape, INITIAL_EVENTS_PER_USER);
    let server = Server::start();
    let sql = pipeline::connect(&server);
    pipeline::create_sources(&sql, &workload);
    pipeline::create_and_fill(&sql, Some(redis));

    let Options { latency_rate: rate, latency_seconds: seconds } = options;
    eprintln!("sending {rate} events/s for {seconds} s");
    let total = rate * seconds;
    let written_keys = subscribe(redis)?;
    let connection = redis.connection();
    let observer = thread::spawn(move || observe(connection, &written_keys, total as usize));

    let (start, before) = (Instant::now(), Usage::of(server.pid())?);
    let due = |number: u32| start + Duration::from_secs(number.into()) / rate;
    for number in 0..total {
        thread::sleep(due(number).saturating_duration_since(Instant::now()));
        let user = workload.random_user();
        workload.send_event(user, &format!("{MARKER}{number}"));
    }
    workload.flush();
    let arrivals = observer.join().expect("the observer does not panic")?;
    let cpu_seconds = Usage::of(server.pid())?.cpu_seconds - before.cpu_seconds;
    let percent_of_core = cpu_seconds / start.elapsed().as_secs_f64() * 100.0;

    pipeline::check_redis(redis, &workload)?;
    let mut sorted_delays: Vec<_> =
        (0..total).zip(arrivals).map(|(number, arrival)| arrival - due(number)).collect();
    sorted_delays.sort();
    Ok(Latency { options, percent_of_core, sorted_delays })
}

/// The name of every key written from now on. The listening thread ends with Redis.
fn subscribe(redis: &Redis) -> Result<Receiver<String>> {
    let mut connection = redis.connection();
    redis::cmd("CONFIG").arg(&["SET", "notify-keyspace-events", "E$"]).exec(&mut connection)?;
    let (keys, written_keys) = mpsc::sync_channel(QUEUED_KEYS);
    let (subscribed, is_subscribed) = mpsc::sync_channel(1);
    thread::spawn(move || forward_keys(connection, &subscribed, &keys));
    is_subscribed.recv().context("could not subscribe to Redis's notifications")?;
    Ok(written_keys)
}

fn forward_keys(
    mut connection: Connection,
    subscribed: &SyncSender<()>,
    keys: &SyncSender<String>,
) -> RedisResult<()> {
    let mut notifications = connection.as_pubsub();
    notifications.subscribe("__keyevent@0__:set")?;
    let _ = subscribed.send(());
    while keys.send(notifications.get_message()?.get_payload()?).is_ok() {}
    Ok(())
}

/// Reads each written key, and gives the moment at which each of `total` events was first seen.
fn observe(
    mut connection: Connection,
    written_keys: &Receiver<String>,
    total: usize,
) -> Result<Vec<Instant>> {
    let mut arrivals = vec![None; total];
    let mut missing = total;
    while missing > 0 {
        let first = written_keys.recv_timeout(PATIENCE);
        let mut keys =
            vec![first.with_context(|| format!("{missing} events never reached Redis"))?];
        keys.extend(written_keys.try_iter().take(KEYS_PER_READ - 1));
        let values: Vec<String> = redis::cmd("MGET").arg(keys).query(&mut connection)?;
        let now = Instant::now();
        for rest in values.iter().flat_map(|value| value.split(MARKER).skip(1)) {
            let number = rest.split_once('"').and_then(|(digits, _)| digits.parse::<usize>().ok());
            let arrival = number.and_then(|number| arrivals.get_mut(number));
            let arrival = arrival.context("Redis holds an event that was never sent")?;
            if arrival.is_none() {
                *arrival = Some(now);
                missing -= 1;
            }
        }
    }
    Ok(arrivals.into_iter().flatten().collect())
}
