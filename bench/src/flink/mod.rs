//! Flink SQL, by way of the Java program in `bench/flink`.
//!
//! Where the comparison is in doubt, Flink gets the benefit: its sink discards the rows, its JVM is
//! warm, and its clock runs only from the first record read to the last one processed.

mod heap;
mod job;
mod jvm;
pub mod pipeline;
mod tuning;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use freshet_tests::{Scratch, locate};

pub use self::job::{Growth, Job};
pub use self::jvm::{Jvm, Order};
pub use self::tuning::Tuner;
use self::tuning::Tunings;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/flink");

/// A full run has this many times the input on which modes are chosen.
pub const TUNING_SCALE: u32 = 5;

#[derive(Args)]
#[group(id = "flink")]
pub struct Options {
    /// Search for Flink's best settings, and store them in bench/flink/tuning.json
    #[arg(long)]
    pub tune: Option<Tune>,
    /// The most heap that Flink may have, in MiB
    #[arg(long, default_value_t = 16_384)]
    flink_most_heap: u64,
    /// The pause between Flink's checkpoints
    #[arg(long, default_value_t = 10)]
    flink_checkpoint_seconds: u32,
    /// How long a query runs untimed, so that the JVM has compiled it
    #[arg(long, default_value_t = 30)]
    pub flink_warm_up_seconds: u32,
    /// Any other Flink option, as NAME=VALUE; may be repeated
    #[arg(long, value_parser = setting)]
    flink_set: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Tune {
    /// The state back end and mini-batching, on a fifth of the input
    Modes,
    /// The smallest heap, on the whole input, so that later runs start with it
    Heaps,
}

fn setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// The compiled program, and the settings that were found best for each job.
pub struct Flink<'a> {
    options: &'a Options,
    java: PathBuf,
    class_path: String,
    tunings: Tunings,
    _classes: Scratch,
}

impl<'a> Flink<'a> {
    pub fn compile(options: &'a Options) -> Result<Flink<'a>> {
        let jars = locate("flink").context("Flink is not installed; run `make bench`")?;
        let java = locate("java").context("a JDK is not installed; run `make bench`")?;
        let classes = Scratch::new("classes");
        let class_path = format!("{}:{SOURCES}:{}/*", classes.path().display(), jars.display());
        let files = ["Answer", "FlinkJob", "Progress", "SideInput", "Stopwatch"];
        let status = Command::new(java.with_file_name("javac"))
            .args(["-proc:none", "-Xlint:all,-path,-classfile", "-Werror", "-cp", &class_path])
            .arg("-d")
            .arg(classes.path())
            .args(files.map(|file| format!("{SOURCES}/{file}.java")))
            .status()?;
        ensure!(status.success(), "could not compile the Flink job");
        Ok(Flink { options, java, class_path, tunings: Tunings::load()?, _classes: classes })
    }

    /// Starts a JVM that has heap to spare for anything less than a full run.
    pub fn start_roomy(&self) -> Result<Jvm> {
        Jvm::start(self, self.options.flink_most_heap / u64::from(TUNING_SCALE))
    }

    /// Runs a job in its tuned mode, and gives the rows that its changelog leaves.
    pub fn answer(
        &self,
        jvm: &mut Jvm,
        job: &Job,
        watch: impl FnMut(&jvm::Progress) -> Order,
    ) -> Result<freshet_tests::Rows> {
        // With checkpoints, rows would be handed over only as each completes.
        let settings = self.settings(job, self.tunings.mode_of(job), None);
        Ok(jvm.run("answer", job, settings, watch)?.rows)
    }
}
