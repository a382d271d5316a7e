//! Nexmark's queries on Freshet, on Flink SQL and beside the ceiling, from the same topics.
//!
//! The three take turns on each query, so that a slow spell of the machine falls on all alike.
//! `docs/benchmark.md` gives the method.

pub mod answers;
mod ceiling;
mod chart;
mod query;
mod results;
mod topics;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use freshet_tests::{Kafka, Server, freshet_binary};

use self::query::Query;
use self::results::{Outcome, Results, Row, Run};
use self::topics::Topics;
use crate::flink::{Flink, TUNING_SCALE, Tuner};
use crate::usage::{PeakMemory, Usage};

/// Events in each second of event time. Ten million of them span a hundred 10-second windows.
const RATE: usize = 10_000;

#[derive(Args)]
#[group(id = "nexmark")]
pub struct Options {
    /// The Nexmark queries to run, such as q4,q9, and then no other part unless --only names it
    #[arg(long, value_delimiter = ',')]
    pub query: Vec<Query>,
    /// Nexmark's events, of all three kinds together
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(1000..=1_000_000_000))]
    pub nexmark_events: u64,
    /// Where nexmark.json, nexmark.md and nexmark.svg go [default: target/bench]
    #[arg(long)]
    output: Option<PathBuf>,
}

impl Options {
    pub fn queries(&self) -> Vec<Query> {
        if self.query.is_empty() { Query::all() } else { self.query.clone() }
    }
}

/// Measures each query, and writes the results out after each so that a run cut short keeps them.
pub fn run(kafka: &Kafka, flink: &mut Flink<'_>, options: &Options) -> Result<Results> {
    let topics = Topics::load(kafka, "nexmark", options.nexmark_events, RATE);
    let beside_build = || freshet_binary().with_file_name("../bench");
    let directory = options.output.clone().unwrap_or_else(beside_build);
    std::fs::create_dir_all(&directory)?;
    let mut results = Results { events: options.nexmark_events, rows: Vec::new() };
    for query in options.queries() {
        eprintln!("running {query}");
        let ceiling = attempt(|| ceiling::measure(kafka, &topics, query.streams()));
        let freshet = attempt(|| time_freshet(&topics, query));
        let flink = if query.runs_on_flink() {
            attempt(|| Ok(flink.measure(&query.job(&topics)?)?.into()))
        } else {
            Outcome::Unsupported
        };
        let row = Row { query, events: topics.messages(query.streams()), freshet, flink, ceiling };
        eprintln!("  {row}");
        results.rows.push(row);
        std::fs::write(directory.join("nexmark.json"), format!("{:#}\n", results.to_json()))?;
        std::fs::write(directory.join("nexmark.md"), results.to_string())?;
        std::fs::write(directory.join("nexmark.svg"), chart::Chart(&results).to_string())?;
    }
    eprintln!("the results and their chart are in {}", directory.canonicalize()?.display());
    Ok(results)
}

/// Chooses Flink's mode for each query.
pub fn tune(kafka: &Kafka, flink: Flink<'_>, options: &Options) -> Result<()> {
    let events = options.nexmark_events / u64::from(TUNING_SCALE);
    let topics = Topics::load(kafka, "tuning", events, RATE);
    let mut tuner = Tuner::new(flink)?;
    for query in options.queries().into_iter().filter(|query| query.runs_on_flink()) {
        let job = query.job(&topics)?;
        tuner.choose_mode(&job)?;
        if query == Query(0) {
            tuner.choose_stateless_heap(&job)?;
        }
    }
    Ok(())
}

fn attempt(measure: impl FnOnce() -> Result<Run>) -> Outcome {
    match crate::surviving_panics(measure) {
        Ok(run) => Outcome::Finished(run),
        Err(error) => {
            eprintln!("  failed: {error:#}");
            Outcome::Failed(format!("{error:#}").replace('\n', " "))
        }
    }
}

/// Times a new server, with its default flags, from CREATE SINK to the end of FLUSH ALL.
fn time_freshet(topics: &Topics, query: Query) -> Result<Run> {
    let server = Server::start();
    let sql = server.client().with_patience(crate::DEADLINE);
    sql.try_execute(&query::sources(topics)?)?;
    let create =
        format!("CREATE SINK discard AS\n{} WITH (connector = 'blackhole')", query.text()?);

    let memory = PeakMemory::watch(server.pid());
    let before = Usage::of(server.pid())?;
    let start = Instant::now();
    sql.try_execute(&create)?;
    sql.try_execute("FLUSH ALL")?;
    let seconds = start.elapsed().as_secs_f64();
    let cpu_seconds = Usage::of(server.pid())?.cpu_seconds - before.cpu_seconds;
    let peak_bytes = memory.finish();

    let errors = sql.lines("SELECT * FROM freshet.errors LIMIT 1");
    ensure!(errors.is_empty(), "Freshet left rows out: {errors:?}");
    Ok(Run { seconds, cpu_seconds, peak_bytes, note: String::new() })
}
