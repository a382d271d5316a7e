//! The CPU time and memory of another process: from `/proc` on Linux, and from `ps` elsewhere.

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of times in `/proc`, which Linux fixes whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Usage {
    /// User and system time of all threads.
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    /// The most that was ever resident; where the system does not say, what is resident now.
    peak_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Usage> {
        let usage = if cfg!(target_os = "linux") { from_proc(pid) } else { from_ps(pid) };
        usage.with_context(|| format!("could not read the resource usage of process {pid}"))
    }
}

fn from_proc(pid: u32) -> Option<Usage> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // User and system time are the 12th and 13th fields after the parenthesised name.
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let bytes = |label: &str| {
        let kibibytes = status.split_once(label)?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    };
    Some(Usage {
        cpu_seconds: ticks / TICKS_PER_SECOND,
        resident_bytes: bytes("VmRSS:")?,
        peak_bytes: bytes("VmHWM:")?,
    })
}

fn from_ps(pid: u32) -> Option<Usage> {
    let arguments = ["-o", "rss=", "-o", "time=", "-p", &pid.to_string()];
    let output =
        String::from_utf8(Command::new("ps").args(arguments).output().ok()?.stdout).ok()?;
    let mut fields = output.split_whitespace();
    let resident_bytes = fields.next()?.parse::<u64>().ok()? * 1024;
    let mut clock = fields.next()?.split(':');
    let cpu_seconds =
        clock.try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
    Some(Usage { cpu_seconds, resident_bytes, peak_bytes: resident_bytes })
}

/// Follows a process's peak resident memory, so that it is known even after the process ends.
pub struct PeakMemory {
    stop: Sender<()>,
    sampler: JoinHandle<u64>,
}

impl PeakMemory {
    pub fn watch(pid: u32) -> PeakMemory {
        let (stop, stopped) = mpsc::channel();
        let sampler = std::thread::spawn(move || {
            let sample = || Usage::of(pid).map_or(0, |usage| usage.peak_bytes);
            let mut peak_bytes = 0;
            while stopped.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak_bytes = sample().max(peak_bytes);
            }
            sample().max(peak_bytes)
        });
        PeakMemory { stop, sampler }
    }

    pub fn finish(self) -> u64 {
        drop(self.stop);
        self.sampler.join().expect("the sampler does not panic")
    }
}
