//! The same pipeline on Flink SQL, by way of the Java program in `bench/flink`.
//!
//! Where the comparison is in doubt, Flink gets the benefit: its sink discards the rows, and its
//! clock runs only from the first record read to the last one written.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use freshet_tests::{Process, Scratch, locate};
use serde_json::Value;

use crate::throughput::Throughput;
use crate::usage::PeakMemory;
use crate::workload::Workload;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/flink");

/// Flink's tuning. Where a flag lists several values, every combination is run.
#[derive(Args)]
#[group(id = "flink")]
pub struct Options {
    /// Flink's state back ends
    #[arg(long, value_delimiter = ',', default_value = "heap")]
    flink_state: Vec<State>,
    /// Flink's mini-batch sizes in rows; 0 turns mini-batching off
    #[arg(long, value_delimiter = ',', default_value = "2000000")]
    flink_mini_batch: Vec<u32>,
    /// The longest that Flink gathers a mini-batch
    #[arg(long, default_value_t = 60)]
    flink_mini_batch_seconds: u32,
    /// Flink's heap sizes, as for `java -Xmx`
    #[arg(long, value_delimiter = ',', default_value = "12g")]
    flink_heap: Vec<String>,
    /// Flink's garbage collectors, as for `java -XX:+Use...GC`
    #[arg(long, value_delimiter = ',', default_value = "Parallel")]
    flink_collector: Vec<String>,
    /// The pause between Flink's checkpoints
    #[arg(long, default_value_t = 10)]
    flink_checkpoint_seconds: u32,
    /// Any other Flink option, as NAME=VALUE; may be repeated
    #[arg(long)]
    flink_set: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum State {
    Heap,
    Rocksdb,
}

/// One combination of the [`Options`].
struct Tuning<'a> {
    state: State,
    mini_batch_rows: u32,
    heap: &'a str,
    collector: &'a str,
}

impl Options {
    fn tunings(&self) -> Vec<Tuning<'_>> {
        let mut tunings = Vec::new();
        for &state in &self.flink_state {
            for &mini_batch_rows in &self.flink_mini_batch {
                for heap in &self.flink_heap {
                    for collector in &self.flink_collector {
                        tunings.push(Tuning { state, mini_batch_rows, heap, collector });
                    }
                }
            }
        }
        tunings
    }
}

impl Tuning<'_> {
    fn describe(&self) -> String {
        let state = match self.state {
            State::Heap => "heap",
            State::Rocksdb => "RocksDB",
        };
        let mini_batch = match self.mini_batch_rows {
            0 => "no mini-batch".to_owned(),
            rows => format!("mini-batch {rows}"),
        };
        format!("{state} state, {mini_batch}, -Xmx{}, {} GC", self.heap, self.collector)
    }

    fn settings(&self) -> Vec<String> {
        let mut settings = match self.state {
            State::Heap => vec!["state.backend.type=hashmap".to_owned()],
            State::Rocksdb => vec![
                "state.backend.type=rocksdb".to_owned(),
                "execution.checkpointing.incremental=true".to_owned(),
                "taskmanager.memory.managed.size=1g".to_owned(),
            ],
        };
        if self.mini_batch_rows > 0 {
            settings.extend([
                "table.exec.mini-batch.enabled=true".to_owned(),
                format!("table.exec.mini-batch.size={}", self.mini_batch_rows),
            ]);
        }
        settings
    }
}

/// Times a run into the blackhole sink for each tuning that Flink can finish with.
pub fn time_each_tuning(workload: &Workload, options: &Options) -> Result<Vec<Throughput>> {
    let mut runs = Vec::new();
    for tuning in options.tunings() {
        match time(workload, options, &tuning) {
            Ok(run) => runs.push(run),
            // Looking for the smallest heap that is enough means trying some that are not.
            Err(error) => eprintln!("  left out of the results: {error:#}"),
        }
    }
    ensure!(!runs.is_empty(), "Flink finished with none of the tunings");
    Ok(runs)
}

fn time(workload: &Workload, options: &Options, tuning: &Tuning<'_>) -> Result<Throughput> {
    eprintln!("running Flink: {}", tuning.describe());
    let (output, peak_bytes) = run_job("time", workload, options, tuning)?;
    let result: Value = serde_json::from_str(&output)?;
    let number =
        |name: &str| result[name].as_f64().with_context(|| format!("no {name} in {output}"));
    let (users, events) = (f64::from(workload.shape.users), f64::from(workload.shape.events));
    ensure!(number("records_read")? == users + events, "Flink did not read everything: {output}");
    ensure!(number("records_written")? >= users, "Flink did not write every user: {output}");
    let seconds = number("seconds")?;
    let is_brief = seconds < 2.0 * f64::from(options.flink_checkpoint_seconds);
    ensure!(is_brief || number("checkpoints")? > 0.0, "Flink made no checkpoint: {output}");
    eprintln!("  {seconds:.2} s");
    Ok(Throughput {
        name: format!("Flink {}, blackhole", result["version"].as_str().unwrap_or("SQL")),
        seconds,
        cpu_seconds: number("cpu_seconds")?,
        peak_bytes,
        note: format!("{}; checkpoints: {}", tuning.describe(), result["checkpoints"]),
    })
}

/// Checks that the query Flink is timed on gives the answer that Freshet is held to.
pub fn check_answer(workload: &Workload, options: &Options) -> Result<()> {
    eprintln!("checking Flink's answer");
    let (output, _) = run_job("answer", workload, options, &options.tunings()[0])?;
    let rows = output.lines().filter_map(|line| line.split_once('\t'));
    workload
        .check(rows.map(|(user, documents)| (user.to_owned(), documents.to_owned())))
        .context("Flink's answer differs from the model")?;
    eprintln!("  it equals the model");
    Ok(())
}

/// Gives what the job wrote to its output file, and its peak memory in bytes.
fn run_job(
    mode: &str,
    workload: &Workload,
    options: &Options,
    tuning: &Tuning<'_>,
) -> Result<(String, u64)> {
    let scratch = Scratch::new("flink");
    let (java, class_path) = compile(&scratch)?;
    let script = include_str!("../flink/pipeline.sql")
        .replace("{bootstrap}", &workload.bootstrap)
        .replace("{users_topic}", &workload.users_topic)
        .replace("{events_topic}", &workload.events_topic);

    let mut command = Command::new(java);
    command.arg(format!("-Xmx{}", tuning.heap)).arg(format!("-XX:+Use{}GC", tuning.collector));
    command.arg(format!("-Djava.io.tmpdir={}", scratch.path().display()));
    command.args(["-XX:+ExitOnOutOfMemoryError", "-cp", &class_path, "FlinkJob", mode]);
    command.arg(scratch.write("pipeline.sql", script)).arg(scratch.join("output"));
    command.args(common_settings(options, &scratch.join("checkpoints")));
    command.args(tuning.settings()).args(&options.flink_set);

    let mut process = Process::spawn(&mut command, &scratch.join("log"));
    let memory = PeakMemory::watch(process.id());
    while process.exit_status().is_none() {
        std::thread::sleep(Duration::from_millis(100));
    }
    let peak_bytes = memory.finish();
    ensure!(process.wait().success(), "Flink failed. Its log:\n{}", process.log());
    Ok((std::fs::read_to_string(scratch.join("output"))?, peak_bytes))
}

fn common_settings(options: &Options, checkpoints: &Path) -> Vec<String> {
    let pause = options.flink_checkpoint_seconds;
    let mut settings = vec![
        format!("parallelism.default={}", crate::cores()),
        format!("execution.checkpointing.dir=file://{}", checkpoints.display()),
        format!("execution.checkpointing.interval={pause}s"),
        // Otherwise checkpoints that take longer than the interval would run back to back.
        format!("execution.checkpointing.min-pause={pause}s"),
        format!("table.exec.mini-batch.allow-latency={}s", options.flink_mini_batch_seconds),
        "pipeline.object-reuse=true".to_owned(),
        "restart-strategy.type=none".to_owned(),
        // A long garbage collection must not pass for a lost task manager.
        "heartbeat.timeout=600s".to_owned(),
    ];
    for name in ["rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"] {
        settings.push(format!("{name}=127.0.0.1"));
    }
    settings
}

/// Compiles the job into `scratch`, and gives the path of `java` and the class path.
fn compile(scratch: &Scratch) -> Result<(PathBuf, String)> {
    let jars = locate("flink").context("Flink is not installed; run `make bench`")?;
    let java = locate("java").context("a JDK is not installed; run `make bench`")?;
    let class_path = format!("{}:{SOURCES}:{}/*", scratch.path().display(), jars.display());
    let status = Command::new(java.with_file_name("javac"))
        .args(["-proc:none", "-Xlint:all,-path,-classfile", "-Werror", "-cp", &class_path, "-d"])
        .arg(scratch.path())
        .args(["FlinkJob.java", "Progress.java"].map(|file| Path::new(SOURCES).join(file)))
        .status()?;
    ensure!(status.success(), "could not compile the Flink job");
    Ok((java, class_path))
}
