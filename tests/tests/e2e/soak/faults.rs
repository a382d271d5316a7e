//! The faults of a run. Many last while the next ones strike, so that they come in combinations.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::time::Duration;

use freshet_tests::{Cluster, Disk, DiskCall, Proxy, Server, ServerOptions, Signal, Trouble};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::load::ACKNOWLEDGED;
use super::observer::CHECKED;
use super::{Run, lock};
use crate::support::TINY_MEMORY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillFreshet,
    PowerLoss,
    KillKafka,
    KillRedis,
    KafkaReset,
    KafkaHang,
    RedisReset,
    RedisHang,
    WriteFailure,
    SyncFailure,
    FullDisk,
    /// Only on a cluster, where there are others to notice.
    HangNode,
}

/// How often each is drawn. Kafka takes long to start.
const WEIGHTS: [(Fault, u32); 12] = [
    (Fault::KillFreshet, 14),
    (Fault::PowerLoss, 14),
    (Fault::KillKafka, 1),
    (Fault::KillRedis, 10),
    (Fault::KafkaReset, 9),
    (Fault::KafkaHang, 9),
    (Fault::RedisReset, 9),
    (Fault::RedisHang, 9),
    (Fault::WriteFailure, 8),
    (Fault::SyncFailure, 10),
    (Fault::FullDisk, 7),
    (Fault::HangNode, 7),
];

/// What a fault leaves broken.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Disk,
    Node,
    Redis,
    WayToKafka,
    WayToRedis,
}

/// Starts a node on each disk.
pub fn start(disks: &[Disk], random: &mut StdRng) -> Cluster {
    let mut cluster = Cluster::stopped(disks.len(), Server::options());
    for (node, disk) in disks.iter().enumerate() {
        cluster[node].launch_with(options(disk, random));
    }
    cluster.wait_until_formed();
    cluster
}

/// Flags for one start of a node.
fn options(disk: &Disk, random: &mut StdRng) -> ServerOptions {
    let memory = if random.random_bool(0.7) { TINY_MEMORY } else { "256MiB" };
    let options = Server::options().flag("--workers", random.random_range(1..=3));
    disk.mount(options.flag("--memory-limit", memory))
}

pub struct Saboteur<'a> {
    run: &'a Run,
    disks: &'a [Disk],
    cluster: Cluster,
    random: StdRng,
    weights: Vec<(Fault, u32)>,
    /// These come first, so that even a short run has one of each.
    untried: Vec<Fault>,
    broken: Vec<Part>,
    counts: BTreeMap<Fault, usize>,
}

impl<'a> Saboteur<'a> {
    pub fn new(
        run: &'a Run,
        disks: &'a [Disk],
        cluster: Cluster,
        mut random: StdRng,
    ) -> Saboteur<'a> {
        let mut weights = WEIGHTS.to_vec();
        weights.retain(|&(fault, _)| run.is_cluster || fault != Fault::HangNode);
        let mut untried = Vec::from_iter(weights.iter().map(|&(fault, _)| fault));
        // The short run on one node has waited for Kafka to start again.
        untried.retain(|&fault| !run.is_cluster || fault != Fault::KillKafka);
        untried.shuffle(&mut random);
        let (broken, counts) = Default::default();
        Saboteur { run, disks, cluster, random, weights, untried, broken, counts }
    }

    /// Causes one fault, lets the load meet it, and mends some of what is broken.
    pub fn strike(&mut self) -> Option<()> {
        let drawn =
            self.weights.choose_weighted(&mut self.random, |(_, weight)| *weight).unwrap().0;
        let fault = self.untried.pop().unwrap_or(drawn);
        self.cause(fault)?;
        *self.counts.entry(fault).or_default() += 1;
        std::thread::sleep(Duration::from_millis(self.random.random_range(0..400)));
        for part in self.broken.clone() {
            if self.random.random_bool(0.6) {
                self.mend(part);
            }
        }
        // Whatever else is broken, nodes with sound disks take writes and answer queries.
        let is_sound = !self.broken.iter().any(|part| matches!(part, Part::Disk | Part::Node));
        if self.random.random_bool(0.7) && is_sound {
            for what in [ACKNOWLEDGED, CHECKED] {
                let before = self.run.counted(what);
                self.run.wait(&format!("more {what}"), || self.run.counted(what) > before)?;
            }
        }
        Some(())
    }

    pub fn heal_all(&mut self) {
        self.broken.clone().into_iter().for_each(|part| self.mend(part));
    }

    /// Stops the server, and prints how many faults of each kind it has met.
    pub fn finish(mut self) {
        for node in 0..self.cluster.size() {
            assert!(self.cluster[node].terminate().success());
            assert!(!self.cluster[node].log().contains("panicked"), "node {node} has panicked");
        }
        for (fault, count) in &self.counts {
            println!("{count:>9} faults: {fault:?}");
        }
        self.run.count("disk calls failed", self.disks.iter().map(Disk::failures).sum());
        self.run
            .count("bytes swallowed to or from Kafka", self.run.kafka().proxy().swallowed_bytes());
        self.run.count("bytes swallowed to or from Redis", self.run.redis_proxy.swallowed_bytes());
    }

    fn cause(&mut self, fault: Fault) -> Option<()> {
        match fault {
            Fault::KillFreshet | Fault::PowerLoss => self.crash(fault == Fault::PowerLoss),
            Fault::KillKafka => {
                let mut kafka = self.run.kafka.write().unwrap_or_else(PoisonError::into_inner);
                kafka.kill();
                kafka.restart();
            }
            Fault::KillRedis => {
                self.take(Part::Redis);
                lock(&self.run.redis).kill();
            }
            Fault::KafkaReset | Fault::KafkaHang => {
                self.take(Part::WayToKafka);
                let trouble = self.trouble(fault == Fault::KafkaHang);
                self.run.kafka().proxy().inject(trouble);
            }
            Fault::RedisReset | Fault::RedisHang => {
                self.take(Part::WayToRedis);
                let trouble = self.trouble(fault == Fault::RedisHang);
                self.run.redis_proxy.inject(trouble);
            }
            Fault::WriteFailure | Fault::SyncFailure | Fault::FullDisk => {
                // Nothing is written while a node hangs.
                self.mend(Part::Node);
                self.take(Part::Disk);
                let disk = &self.disks[self.pick_node()];
                let failures = disk.failures();
                let (after, count) =
                    (self.random.random_range(0..20), self.random.random_range(1..4));
                match fault {
                    Fault::WriteFailure => disk.fail(DiskCall::Write, after, count),
                    Fault::SyncFailure => disk.fail(DiskCall::Sync, after, count),
                    _ => disk.leave_room(self.random.random_range(0..100_000)),
                }
                self.run.wait("the disk to fail a call", || disk.failures() > failures)?;
            }
            Fault::HangNode => {
                self.take(Part::Node);
                let node = self.pick_node();
                self.cluster[node].signal(Signal::Stop);
                // Half of the time, the others have given up on it before it goes on.
                if self.random.random_bool(0.5) {
                    let other = &self.cluster[(node + 1) % self.cluster.size()];
                    self.run.wait("a node to be missed", || other.http_get("/healthz").0 == 503)?;
                }
            }
        }
        Some(())
    }

    fn crash(&mut self, loses_power: bool) {
        let node = self.pick_node();
        let disk = &self.disks[node];
        self.cluster[node].kill();
        let (is_torn, luck) = self.random.random();
        match (loses_power, is_torn) {
            (true, true) => disk.lose_power_partly(luck),
            (true, false) => disk.lose_power(),
            (false, _) => {}
        }
        self.mend(Part::Disk);
        self.cluster[node].launch_with(options(disk, &mut self.random));
        self.mend(Part::Node);
        self.cluster.wait_until_formed();
    }

    fn pick_node(&mut self) -> usize {
        self.random.random_range(0..self.cluster.size())
    }

    fn trouble(&mut self, hangs: bool) -> Trouble {
        match self.random.random_range(0..4) {
            _ if !hangs => Trouble::Resets,
            0 => Trouble::Hangs,
            1 => Trouble::SwallowsReplies,
            2 => Trouble::HangsAfter(self.random.random_range(1..2000)),
            _ => Trouble::Unreachable,
        }
    }

    /// Mends a part, if it is broken, in order to break it anew.
    fn take(&mut self, part: Part) {
        self.mend(part);
        self.broken.push(part);
    }

    fn mend(&mut self, part: Part) {
        let Some(position) = self.broken.iter().position(|broken| *broken == part) else { return };
        self.broken.remove(position);
        // Now and then Freshet has to find out by itself that a connection is dead, which is slow.
        let resets = self.random.random_bool(0.8);
        let heal = |proxy: &Proxy| {
            proxy.heal();
            if resets {
                proxy.reset();
            }
        };
        match part {
            Part::Disk => self.disks.iter().for_each(Disk::heal),
            Part::Node => {
                (0..self.disks.len()).for_each(|node| self.cluster[node].signal(Signal::Continue))
            }
            Part::Redis => lock(&self.run.redis).restart(),
            Part::WayToKafka => heal(self.run.kafka().proxy()),
            Part::WayToRedis => heal(&self.run.redis_proxy),
        }
    }
}
