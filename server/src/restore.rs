//! `freshet restore`. It talks to nothing but the place of the backup.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use freshet_database::{Backup, Config, Connectors, Manifest, Share};
use freshet_types::Options;

use crate::{in_full, memory};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct RestoreOptions {
    /// A directory, or s3://bucket/prefix
    #[arg(value_name = "BACKUP")]
    location: String,

    /// The directory to fill, which must be missing or empty
    #[arg(long, env = "FRESHET_DATA_DIR", value_name = "DIR", default_value = "freshet-data")]
    data_dir: PathBuf,

    /// How many nodes of a cluster are to hold the data
    #[arg(long, env = "FRESHET_NODES", value_name = "N")]
    nodes: Option<usize>,

    /// Which of them the directory is for, counted from 0
    #[arg(long, env = "FRESHET_NODE", value_name = "I")]
    node: Option<usize>,

    /// Read and check the whole backup, and write nothing
    #[arg(long, conflicts_with_all = ["paused", "allow_repeats"])]
    verify_only: bool,

    /// Pause every source and sink, as for a copy beside an original that still runs
    #[arg(long, conflicts_with = "allow_repeats")]
    paused: bool,

    /// Do not pause the sinks that may send rows a second time
    #[arg(long)]
    allow_repeats: bool,

    /// The memory to stay within, such as 2GiB [default: 75% of the machine or cgroup]
    #[arg(long, env = "FRESHET_MEMORY_LIMIT", value_name = "SIZE")]
    #[arg(value_parser = memory::parse_limit)]
    memory_limit: Option<u64>,

    /// The server, if it is not Amazon's [default: FRESHET_S3_ENDPOINT or AWS_ENDPOINT_URL]
    #[arg(long, value_name = "URL")]
    s3_endpoint: Option<String>,

    /// The bucket's region [default: FRESHET_S3_REGION or AWS_REGION]
    #[arg(long, value_name = "NAME")]
    s3_region: Option<String>,
}

pub fn run(options: RestoreOptions) -> Result<()> {
    let backup = open(&options)?;
    let manifest = backup.manifest();
    let (total, mut shown_at) = (manifest.bytes >> 20, Instant::now());
    let mut progress = |bytes: u64| {
        if shown_at.elapsed() >= PROGRESS_INTERVAL {
            let _ = writeln!(io::stderr(), "{} of {total} MiB", bytes >> 20);
            shown_at = Instant::now();
        }
    };
    if options.verify_only {
        backup.verify(&mut progress).map_err(in_full)?;
        return Ok(writeln!(io::stdout(), "verified {}", describe(manifest))?);
    }
    let connectors = match (options.paused, options.allow_repeats) {
        (true, _) => Connectors::PauseAll,
        (_, true) => Connectors::Run,
        _ => Connectors::PauseRepeating,
    };
    let share = match (options.node, options.nodes) {
        (Some(node), Some(nodes)) => Share { node, nodes },
        (None, None | Some(1)) => Share { node: 0, nodes: 1 },
        (Some(_), None) => bail!("--node needs --nodes"),
        (None, Some(_)) => bail!("--nodes needs --node"),
    };
    let memory = memory::settings(options.memory_limit);
    let config = Config { cluster: None, data_dir: options.data_dir, workers: 1, memory };
    let notes = backup.restore(&config, share, connectors, &mut progress).map_err(in_full)?;
    let mut out = io::stdout();
    writeln!(out, "restored {} into \"{}\"", describe(manifest), config.data_dir.display())?;
    if share.nodes > 1 {
        writeln!(out, "it has the share of node {} of {}", share.node, share.nodes)?;
    }
    if options.paused && share.node == 0 {
        writeln!(out, "every source and sink is paused")?;
    }
    Ok(notes.iter().try_for_each(|note| writeln!(out, "{note}"))?)
}

fn open(options: &RestoreOptions) -> Result<Backup> {
    let location = match options.location.contains("://") {
        true => options.location.clone(),
        false => {
            let path =
                std::path::absolute(&options.location).context("could not find the backup")?;
            path.display().to_string()
        }
    };
    let flags = [("s3.endpoint_url", &options.s3_endpoint), ("s3.region_name", &options.s3_region)];
    let given =
        flags.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)));
    Backup::open(&location, &Options(given.collect())).map_err(in_full)
}

fn describe(manifest: &Manifest) -> String {
    let Manifest { epoch, entries, bytes, .. } = manifest;
    format!("the backup of {} (epoch {epoch}, {entries} entries, {bytes} bytes)", manifest.time())
}
