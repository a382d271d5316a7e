//! The benchmark: Nexmark, and two Kafka topics joined into one JSON document per user.
//!
//! Freshet and Flink SQL read the same topics on the same cores, one after the other, and their
//! answers are checked. Progress goes to standard error, and the results to standard output as
//! Markdown. `docs/benchmark.md` gives the method.

mod cluster;
mod delays;
mod flink;
mod idle;
mod latency;
mod lookups;
mod memory;
mod nexmark;
mod pipeline;
mod report;
mod restart;
mod scale;
mod sinks;
mod state;
mod throughput;
mod usage;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Parser, ValueEnum};
use freshet_tests::{Kafka, Redis};

use crate::flink::{Flink, Tune};
use crate::throughput::Comparison;
use crate::workload::{Shape, Workload};

/// An engine that takes longer over one query has failed it.
const DEADLINE: Duration = Duration::from_secs(600);

/// Measures throughput, memory and latency, beside Flink SQL.
#[derive(Parser)]
#[command(name = "make bench ARGS=")]
struct Arguments {
    /// The parts to run [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Use a twentieth of the input and a cold JVM: a check that all works, with rough figures
    #[arg(long, conflicts_with = "tune")]
    quick: bool,
    #[command(flatten)]
    nexmark: nexmark::Options,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    latency: latency::Options,
    #[command(flatten)]
    lookups: lookups::Options,
    #[command(flatten)]
    flink: flink::Options,
    #[command(flatten)]
    state: state::Options,
    #[command(flatten)]
    memory: memory::Options,
    #[command(flatten)]
    restart: restart::Options,
    #[command(flatten)]
    sinks: sinks::Options,
    /// How long to watch each idle server
    #[arg(long, default_value_t = 20)]
    idle_seconds: u64,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Nexmark on Freshet and Flink SQL, and the ceiling
    Nexmark,
    /// Untimed: check that both engines give the same answers to Nexmark
    NexmarkAnswers,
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
    /// Look-ups by key with pgbench, on a view and on PostgreSQL
    Lookups,
    /// Each sink beside a bare client loop into the same server
    Sinks,
    /// Freshet's time for an event, among ten times the data and among idle views
    Scale,
    /// Two processes against one, and what 2, 4 and 8 nodes exchange
    Cluster,
    /// Freshet's memory and disk, on a stream and on one ten times as long
    State,
    /// Freshet with state of ten times its memory limit
    Memory,
    /// Freshet with much state, from kill -9 to its first answer
    Restart,
    /// Freshet with nothing to do
    Idle,
}

impl Arguments {
    fn wants(&self, part: Part) -> bool {
        match (self.only.is_empty(), self.nexmark.query.is_empty(), self.flink.tune) {
            (false, _, _) => self.only.contains(&part),
            (true, false, None) => matches!(part, Part::Nexmark | Part::NexmarkAnswers),
            (true, false, Some(_)) => part == Part::Nexmark,
            (true, true, Some(_)) => matches!(part, Part::Nexmark | Part::Flink),
            (true, true, None) => true,
        }
    }

    fn shrink(&mut self) {
        const FACTOR: u32 = 20;
        self.nexmark.nexmark_events /= u64::from(FACTOR);
        self.shape.events /= FACTOR;
        self.shape.users = self.shape.users.div_ceil(FACTOR);
        self.latency.latency_users = self.latency.latency_users.div_ceil(FACTOR);
        self.latency.latency_seconds = self.latency.latency_seconds.div_ceil(FACTOR);
        self.latency.backfill_rows = self.latency.backfill_rows.div_ceil(FACTOR);
        self.lookups.lookup_rows = self.lookups.lookup_rows.div_ceil(FACTOR);
        self.lookups.lookup_seconds = self.lookups.lookup_seconds.div_ceil(FACTOR);
        self.state.state_events /= u64::from(FACTOR);
        self.restart.restart_megabytes /= u64::from(FACTOR);
        self.sinks.sink_rows = self.sinks.sink_rows.div_ceil(FACTOR);
        self.memory.shrink(FACTOR.into());
        self.flink.flink_warm_up_seconds = 0;
        self.idle_seconds = self.idle_seconds.div_ceil(FACTOR.into());
    }
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    if !arguments.bench {
        eprintln!("the benchmark runs only under `cargo bench`; see `make bench`");
        return Ok(());
    }
    if arguments.quick {
        arguments.shrink();
    }
    if arguments.flink.tune == Some(Tune::Modes) {
        return tune_modes(&arguments);
    }
    report::begin();
    measure(&arguments)
}

fn tune_modes(arguments: &Arguments) -> Result<()> {
    let kafka = start_kafka()?;
    if arguments.wants(Part::Nexmark) {
        nexmark::tune(&kafka, Flink::compile(&arguments.flink)?, &arguments.nexmark)?;
    }
    if arguments.wants(Part::Flink) {
        flink::pipeline::tune(&kafka, arguments.shape, &arguments.flink)?;
    }
    Ok(())
}

fn measure(arguments: &Arguments) -> Result<()> {
    let wants = |part| arguments.wants(part);
    // These go first, because the disk stays busy for a while with what the other runs leave.
    if wants(Part::Latency) {
        report::add(&latency::run(&start_kafka()?, arguments.shape, arguments.latency)?);
    }
    if wants(Part::Lookups) {
        report::add(&lookups::run(arguments.lookups)?);
    }
    if wants(Part::Idle) {
        let (shape, seconds) = (arguments.shape, arguments.idle_seconds);
        report::add(&idle::run(&start_kafka()?, &start_redis()?, shape, seconds)?);
    }
    if [Part::View, Part::Redis, Part::Flink, Part::Scale].into_iter().any(wants) {
        measure_pipeline(arguments)?;
    }
    if wants(Part::Cluster) {
        report::add(&cluster::run(&start_kafka()?, arguments.shape)?);
    }
    if wants(Part::Sinks) {
        report::add(&sinks::run(arguments.sinks)?);
    }
    if wants(Part::FlinkAnswer) {
        flink::pipeline::check_answer(&start_kafka()?, arguments.shape, &arguments.flink)?;
    }
    if wants(Part::State) {
        report::add(&state::run(&arguments.state)?);
    }
    if wants(Part::Memory) {
        report::add(&memory::run(&arguments.memory)?);
    }
    if wants(Part::Restart) {
        report::add(&restart::run(&arguments.restart)?);
    }
    if wants(Part::Nexmark) || wants(Part::NexmarkAnswers) {
        measure_nexmark(arguments)?;
    }
    Ok(())
}

fn measure_pipeline(arguments: &Arguments) -> Result<()> {
    let wants = |part| arguments.wants(part);
    let kafka = start_kafka()?;
    let workload = Workload::generate(&kafka, arguments.shape);
    let mut comparison = Comparison { shape: arguments.shape, freshet: Vec::new(), flink: None };
    if wants(Part::View) || wants(Part::Scale) {
        comparison.freshet.push(throughput::run(&workload, None)?);
    }
    if wants(Part::Scale) {
        report::add(&scale::run(&kafka, &workload, comparison.freshet[0].clone())?);
    }
    if wants(Part::Redis) {
        comparison.freshet.push(throughput::run(&workload, Some(&start_redis()?))?);
    }
    let flink = wants(Part::Flink).then(|| flink::pipeline::time(&workload, &arguments.flink));
    // Freshet's figures are worth reading even if Flink has failed.
    let outcome = flink.transpose().map(|flink| comparison.flink = flink);
    report::add(&comparison);
    outcome
}

fn measure_nexmark(arguments: &Arguments) -> Result<()> {
    let kafka = start_kafka()?;
    let mut flink = Flink::compile(&arguments.flink)?;
    let mut is_sound = true;
    if arguments.wants(Part::NexmarkAnswers) {
        let answers = nexmark::answers::check(&kafka, &flink, &arguments.nexmark.queries())?;
        is_sound &= answers.all_agree();
        report::add(&answers);
    }
    if arguments.wants(Part::Nexmark) {
        let results = nexmark::run(&kafka, &mut flink, &arguments.nexmark)?;
        is_sound &= results.all_finished();
        report::add(&results);
    }
    ensure!(is_sound, "a Nexmark query failed, or the engines' answers differ");
    Ok(())
}

fn start_kafka() -> Result<Kafka> {
    eprintln!("starting Kafka");
    Kafka::start().context("Kafka is not installed; run `make bench`")
}

fn start_redis() -> Result<Redis> {
    Redis::start().context("Redis is not installed; run `make bench`")
}

/// The test harness panics at a lost connection or a missed deadline; here that is an error.
fn surviving_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().and_then(|text| text.lines().next());
        Err(anyhow!("{}", message.unwrap_or("a panic")))
    })
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
