//! The benchmark: two Kafka topics joined into one JSON document per user.
//!
//! Freshet and Flink SQL read the same topics on the same cores, one after the other. No figure of
//! Freshet's is reported unless its answer equals the generator's own model. Progress goes to
//! standard error, and the results to standard output as Markdown.

mod flink;
mod idle;
mod latency;
mod pipeline;
mod report;
mod state;
mod throughput;
mod usage;
mod workload;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use freshet_tests::{Kafka, Redis};

use crate::report::Report;
use crate::workload::{Shape, Workload};

/// Measures the main pipeline's throughput, memory and latency, beside Flink SQL.
#[derive(Parser)]
#[command(name = "make bench ARGS=")]
struct Arguments {
    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "latency,view,redis,flink,state,idle")]
    only: Vec<Part>,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    latency: latency::Options,
    #[command(flatten)]
    flink: flink::Options,
    #[command(flatten)]
    state: state::Options,
    /// How long to watch each idle server
    #[arg(long, default_value_t = 20)]
    idle_seconds: u64,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Freshet, from Kafka into the stored view
    View,
    /// Freshet, from Kafka through the view into Redis
    Redis,
    /// Flink SQL, from Kafka into a blackhole sink
    Flink,
    /// Untimed: check that Flink's query gives the same answer
    FlinkAnswer,
    /// Freshet, from an event's scheduled send until Redis has it
    Latency,
    /// Freshet's memory and disk, on a stream and on one ten times as long
    State,
    /// Freshet with nothing to do
    Idle,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if !arguments.bench {
        eprintln!("the benchmark runs only under `cargo bench`; see `make bench`");
        return Ok(());
    }
    let mut report = Report::new(arguments.shape);
    // What was measured before a failure is still worth reading.
    let outcome = measure(&arguments, &mut report);
    print!("{report}");
    outcome
}

fn measure(arguments: &Arguments, report: &mut Report) -> Result<()> {
    if arguments.only.iter().any(|part| *part != Part::State) {
        measure_with_kafka(arguments, report)?;
    }
    if arguments.only.contains(&Part::State) {
        report.state = state::run(&arguments.state)?;
    }
    Ok(())
}

fn measure_with_kafka(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let wants = |part| arguments.only.contains(&part);
    let redis = || Redis::start().context("Redis is not installed; run `make bench`");
    eprintln!("starting Kafka");
    let kafka = Kafka::start().context("Kafka is not installed; run `make bench`")?;

    // First, because the disk stays busy for a while with the gigabytes that the other runs leave.
    if wants(Part::Latency) {
        report.latency = Some(latency::run(&kafka, &redis()?, arguments.shape, arguments.latency)?);
    }
    if [Part::View, Part::Redis, Part::Flink, Part::FlinkAnswer].into_iter().any(wants) {
        let workload = Workload::generate(&kafka, arguments.shape);
        if wants(Part::View) {
            report.freshet.push(throughput::run(&workload, None)?);
        }
        if wants(Part::Redis) {
            report.freshet.push(throughput::run(&workload, Some(&redis()?))?);
        }
        if wants(Part::Flink) {
            report.flink = flink::time_each_tuning(&workload, &arguments.flink)?;
        }
        if wants(Part::FlinkAnswer) {
            flink::check_answer(&workload, &arguments.flink)?;
        }
    }
    if wants(Part::Idle) {
        report.idle = idle::run(&kafka, &redis()?, arguments.shape, arguments.idle_seconds)?;
    }
    Ok(())
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
