//! What it costs to divide the main pipeline between processes, all of them on this machine.

use std::fmt::{self, Display, Formatter};
use std::time::Instant;

use anyhow::{Result, ensure};
use freshet_tests::{Cluster, Kafka, Server, Sql, wait_until};

use crate::pipeline;
use crate::report::verdict;
use crate::usage::Usage;
use crate::workload::{Shape, Workload};

/// Of each of the two that are compared. They take turns, and the middle one counts.
const RUNS: usize = 3;
const SIZES: [usize; 4] = [1, 2, 4, 8];
/// Each is an epoch of its own.
const WRITES: u32 = 300;

pub struct Report {
    events: u32,
    /// One process with two workers, and two with one each.
    compared: [Cost; 2],
    few_events: u32,
    /// For each of [`SIZES`]: a backlog of `few_events`, and then [`WRITES`] of one row.
    by_size: Vec<[Cost; 2]>,
}

/// Totals over all nodes.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    sent_bytes: f64,
    epochs: f64,
    coordination_seconds: f64,
}

pub fn run(kafka: &Kafka, shape: Shape) -> Result<Report> {
    // Each of eight nodes must have a partition to read.
    let shape = Shape { partitions: shape.partitions.max(8), ..shape };
    let workload = Workload::generate(kafka, shape);
    let mut runs = [Vec::new(), Vec::new()];
    for turn in 1..=RUNS {
        for (costs, (nodes, workers)) in runs.iter_mut().zip([(1, 2), (2, 1)]) {
            let cluster = Cluster::start_with(nodes, Server::options().flag("--workers", workers));
            costs.push(catch_up(&cluster, &workload)?);
            if nodes > 1 && turn == RUNS {
                check_after_kill(cluster, &workload)?;
            }
        }
    }
    let compared = runs.map(|mut costs| {
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs[RUNS / 2]
    });

    let few = Shape { users: shape.users.div_ceil(10), events: shape.events.div_ceil(10), ..shape };
    let workload = Workload::generate(kafka, few);
    let by_size = SIZES.into_iter().map(|nodes| {
        let cluster = Cluster::start(nodes);
        let costs = [catch_up(&cluster, &workload)?, write_rows(&cluster)?];
        check_after_kill(cluster, &workload).map(|()| costs)
    });
    let by_size = by_size.collect::<Result<_>>()?;
    Ok(Report { events: shape.events, compared, few_events: few.events, by_size })
}

fn catch_up(cluster: &Cluster, workload: &Workload) -> Result<Cost> {
    let sql = pipeline::connect(&cluster[0]);
    pipeline::create_sources(&sql, workload);
    let cost = measure(cluster, &sql, || pipeline::create_and_fill(&sql, None))?;
    eprintln!("  {:.2} s on {} node(s)", cost.seconds, cluster.size());
    let rows = sql.value("SELECT count(*) FROM user_events_mv");
    ensure!(rows == workload.shape.users.to_string(), "the view has {rows} rows");
    Ok(cost)
}

fn write_rows(cluster: &Cluster) -> Result<Cost> {
    let sql = pipeline::connect(&cluster[0]);
    sql.execute("CREATE TABLE ticks (n int)");
    sql.execute("CREATE MATERIALIZED VIEW counts AS SELECT n, count(*) FROM ticks GROUP BY n");
    let write = |n| _ = sql.execute(&format!("INSERT INTO ticks VALUES ({n})"));
    let cost = measure(cluster, &sql, || (0..WRITES).for_each(write))?;
    ensure!(sql.value("SELECT sum(count) FROM counts") == WRITES.to_string(), "a write is lost");
    Ok(cost)
}

fn check_after_kill(mut cluster: Cluster, workload: &Workload) -> Result<()> {
    cluster.kill();
    cluster.launch();
    cluster.wait_until_formed();
    pipeline::check_view(&pipeline::connect(&cluster[0]), workload)
}

fn measure(cluster: &Cluster, sql: &Sql, work: impl FnOnce()) -> Result<Cost> {
    let cpu_seconds = || -> Result<f64> {
        (0..cluster.size()).map(|node| Ok(Usage::of(cluster[node].pid())?.cpu_seconds)).sum()
    };
    let (before, cpu_before, start) = (counters(sql)?, cpu_seconds()?, Instant::now());
    work();
    let (seconds, cpu_seconds) = (start.elapsed().as_secs_f64(), cpu_seconds()? - cpu_before);
    let after = counters(sql)?;
    let [sent_bytes, epochs, coordination_seconds] = [0, 1, 2].map(|at| after[at] - before[at]);
    Ok(Cost { seconds, cpu_seconds, sent_bytes, epochs, coordination_seconds })
}

/// Bytes sent, epochs, and seconds of coordination, once every node has reported anew.
fn counters(sql: &Sql) -> Result<Vec<f64>> {
    let now = sql.value("SELECT now()");
    let behind =
        format!("SELECT count(*) FROM freshet.nodes WHERE node > 0 AND last_seen < '{now}'");
    wait_until("every node to report", || sql.value(&behind) == "0");
    let totals = "SELECT sum(sent_bytes), max(epoch), sum(coordination_seconds) FROM freshet.nodes";
    Ok(sql.lines(totals)[0].split('|').map(str::parse).collect::<Result<_, _>>()?)
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let events = f64::from(self.events);
        writeln!(
            out,
            "| Main pipeline | Seconds | Events/s | CPU seconds | Bytes sent an event |"
        )?;
        writeln!(out, "|---|--:|--:|--:|--:|")?;
        let names = ["One process, two workers", "Two processes, one worker each"];
        for (name, Cost { seconds, cpu_seconds, sent_bytes, .. }) in names.iter().zip(self.compared)
        {
            let (rate, each) = (events / seconds, sent_bytes / events);
            writeln!(out, "| {name} | {seconds:.2} | {rate:.0} | {cpu_seconds:.1} | {each:.0} |")?;
        }
        let share = self.compared[0].seconds / self.compared[1].seconds * 100.0;
        writeln!(
            out,
            "\nTwo processes reach {share:.0}% of one (70%: {}).\n",
            verdict(share >= 70.0)
        )?;

        writeln!(
            out,
            "| Load | Nodes | Epochs | ms an epoch | Of that, coordination | Bytes sent an epoch \
             | Bytes sent a row |\n|---|--:|--:|--:|--:|--:|--:|"
        )?;
        let loads = [
            (format!("A backlog of {} events", self.few_events), self.few_events),
            (format!("{WRITES} INSERTs of one row"), WRITES),
        ];
        for (at, (load, rows)) in loads.iter().enumerate() {
            for (nodes, costs) in SIZES.iter().zip(&self.by_size) {
                let Cost { seconds, sent_bytes, epochs, coordination_seconds, .. } = costs[at];
                let [whole, waiting] = [seconds, coordination_seconds].map(|it| it * 1e3 / epochs);
                let [by_epoch, by_row] = [epochs, f64::from(*rows)].map(|it| sent_bytes / it);
                writeln!(
                    out,
                    "| {load} | {nodes} | {epochs} | {whole:.2} | {waiting:.2} | {by_epoch:.0} \
                     | {by_row:.0} |"
                )?;
            }
        }
        Ok(())
    }
}
