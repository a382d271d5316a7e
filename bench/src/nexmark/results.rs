//! Nexmark's figures, the ratios between them and the targets, as Markdown and JSON.
//!
//! A query's events are the messages of the topics that it reads. A mean is geometric, over the
//! queries that both sides finished.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;
use serde_json::{Value, json};

use super::query::Query;
use crate::report::{megabytes, verdict};
use crate::throughput::Throughput;

#[derive(Serialize)]
pub struct Run {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
    pub note: String,
}

impl From<Throughput> for Run {
    fn from(Throughput { name, seconds, cpu_seconds, peak_bytes, note }: Throughput) -> Run {
        Run { seconds, cpu_seconds, peak_bytes, note: format!("{name}: {note}") }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Finished(Run),
    Failed(String),
    Unsupported,
}

impl Outcome {
    fn run(&self) -> Option<&Run> {
        match self {
            Outcome::Finished(run) => Some(run),
            _ => None,
        }
    }
}

pub struct Row {
    pub query: Query,
    pub events: u64,
    pub freshet: Outcome,
    pub flink: Outcome,
    pub ceiling: Outcome,
}

impl Row {
    /// Freshet's events per second, as a multiple of Flink's.
    fn speed_ratio(&self) -> Option<f64> {
        Some(self.flink.run()?.seconds / self.freshet.run()?.seconds)
    }

    /// Freshet's events per CPU second, as a multiple of Flink's.
    pub fn cpu_ratio(&self) -> Option<f64> {
        Some(self.flink.run()?.cpu_seconds / self.freshet.run()?.cpu_seconds)
    }

    /// Freshet's peak memory, as a share of Flink's.
    pub fn memory_share(&self) -> Option<f64> {
        Some(self.freshet.run()?.peak_bytes as f64 / self.flink.run()?.peak_bytes as f64)
    }

    /// Freshet's events per CPU second, as a share of the ceiling's.
    fn ceiling_share(&self) -> Option<f64> {
        Some(self.ceiling.run()?.cpu_seconds / self.freshet.run()?.cpu_seconds)
    }
}

impl Display for Row {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let thousands = self.events as f64 / 1000.0;
        let cell = |outcome: &Outcome, figure: &dyn Fn(&Run) -> f64| match outcome {
            Outcome::Finished(run) => format!("{:.0}", figure(run)),
            Outcome::Failed(_) => "failed".to_owned(),
            Outcome::Unsupported => "-".to_owned(),
        };
        let both = |figure: &dyn Fn(&Run) -> f64| {
            format!("{} | {}", cell(&self.freshet, figure), cell(&self.flink, figure))
        };
        let per_cpu_second = |run: &Run| thousands / run.cpu_seconds;
        let cells = [
            both(&|run| thousands / run.seconds),
            times(self.speed_ratio()),
            both(&per_cpu_second),
            times(self.cpu_ratio()),
            cell(&self.ceiling, &per_cpu_second),
            percent(self.ceiling_share()),
            both(&|run| megabytes(run.peak_bytes)),
            percent(self.memory_share()),
        ];
        write!(out, "| {} | {} |", self.query, cells.join(" | "))
    }
}

pub struct Results {
    pub events: u64,
    pub rows: Vec<Row>,
}

impl Results {
    pub fn mean(&self, figure: fn(&Row) -> Option<f64>) -> Option<f64> {
        let logarithms: Vec<f64> = self.rows.iter().filter_map(figure).map(f64::ln).collect();
        let count = logarithms.len() as f64;
        (count > 0.0).then(|| (logarithms.iter().sum::<f64>() / count).exp())
    }

    pub fn all_finished(&self) -> bool {
        self.failures().next().is_none()
    }

    pub fn to_json(&self) -> Value {
        let row = |Row { query, events, freshet, flink, ceiling }: &Row| {
            json!({"query": query.to_string(), "events": events,
                   "freshet": freshet, "flink": flink, "ceiling": ceiling})
        };
        json!({
            "events": self.events,
            "cores": crate::cores(),
            "queries": self.rows.iter().map(row).collect::<Vec<_>>(),
            "geometric_means": {
                "events_per_second_ratio": self.mean(Row::speed_ratio),
                "events_per_cpu_second_ratio": self.mean(Row::cpu_ratio),
                "share_of_ceiling": self.mean(Row::ceiling_share),
                "share_of_memory": self.mean(Row::memory_share),
            },
        })
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.rows.iter().flat_map(|row| {
            let sides =
                [("Freshet", &row.freshet), ("Flink", &row.flink), ("The ceiling", &row.ceiling)];
            sides.into_iter().filter_map(|(name, outcome)| match outcome {
                Outcome::Failed(reason) => Some(format!("{name} failed {}: {reason}", row.query)),
                _ => None,
            })
        })
    }

    fn write_targets(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n| Target | Measured | |\n|---|---|---|")?;
        let (ratio, share) = (self.mean(Row::cpu_ratio), self.mean(Row::ceiling_share));
        let is_whole = self.rows.iter().all(|row| row.freshet.run().is_some());
        writeln!(
            out,
            "| Events per CPU second: 5 times Flink's, or 70% of the ceiling | {}, {} | {} |",
            times(ratio),
            percent(share),
            verdict(is_whole && (ratio >= Some(5.0) || share >= Some(0.7)))
        )?;
        let mut each = |target: &str, misses: Vec<String>| {
            let which = if misses.is_empty() { "none".to_owned() } else { misses.join(", ") };
            writeln!(out, "| {target} | below it: {which} | {} |", verdict(misses.is_empty()))
        };
        let compared = self.rows.iter().filter(|row| row.flink.run().is_some());
        let slow = compared.filter(|row| row.cpu_ratio() < Some(2.0));
        let named = |row: &Row| format!("{} ({})", row.query, times(row.cpu_ratio()));
        each("Every query: 2 times Flink's", slow.map(named).collect())?;
        let stateless = self.rows.iter().filter(|row| row.query.is_stateless());
        if stateless.clone().next().is_some() {
            let slow = stateless.filter(|row| row.ceiling_share() < Some(0.8));
            let named = |row: &Row| format!("{} ({})", row.query, percent(row.ceiling_share()));
            each("Every stateless query: 80% of the ceiling", slow.map(named).collect())?;
        }
        let memory = self.mean(Row::memory_share);
        let is_met = is_whole && memory.is_some_and(|share| share <= 0.25);
        writeln!(out, "| Peak memory: 25% of Flink's | {} | {} |", percent(memory), verdict(is_met))
    }
}

impl Display for Results {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "Nexmark, {} events. Rates are in thousands of events.\n", self.events)?;
        writeln!(
            out,
            "| Query | Per second | Flink | Ratio | Per CPU second | Flink | Ratio | Ceiling \
             | Share | Peak MB | Flink | Share |\n|---|{}",
            "--:|".repeat(11)
        )?;
        self.rows.iter().try_for_each(|row| writeln!(out, "{row}"))?;
        writeln!(
            out,
            "| Geometric mean | | | {} | | | {} | | {} | | | {} |",
            times(self.mean(Row::speed_ratio)),
            times(self.mean(Row::cpu_ratio)),
            percent(self.mean(Row::ceiling_share)),
            percent(self.mean(Row::memory_share))
        )?;
        self.write_targets(out)?;
        writeln!(out)?;
        self.failures().try_for_each(|failure| writeln!(out, "- {failure}"))?;
        for Row { query, flink, .. } in &self.rows {
            match flink {
                Outcome::Finished(run) => writeln!(out, "- {query}, {}", run.note)?,
                Outcome::Unsupported => writeln!(out, "- {query}: Flink cannot run it")?,
                Outcome::Failed(_) => {}
            }
        }
        Ok(())
    }
}

pub fn times(ratio: Option<f64>) -> String {
    ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.1}×"))
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.0}%", share * 100.0))
}
