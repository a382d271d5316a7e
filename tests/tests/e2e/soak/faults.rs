//! The faults of a run. Many last while the next ones strike, so that they come in combinations.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::time::Duration;

use freshet_tests::{Disk, DiskCall, Proxy, Server, ServerOptions, Trouble};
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
}

/// How often each is drawn. Kafka takes long to start.
const WEIGHTS: [(Fault, u32); 11] = [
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
];

/// What a fault leaves broken.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Disk,
    Redis,
    WayToKafka,
    WayToRedis,
}

/// Flags for one start of the server.
pub fn options(disk: &Disk, random: &mut StdRng) -> ServerOptions {
    let memory = if random.random_bool(0.7) { TINY_MEMORY } else { "256MiB" };
    let options = Server::options().flag("--workers", random.random_range(1..=3));
    disk.mount(options.flag("--memory-limit", memory))
}

pub struct Saboteur<'a> {
    run: &'a Run,
    disk: &'a Disk,
    server: Server,
    random: StdRng,
    /// These come first, so that even a short run has one of each.
    untried: Vec<Fault>,
    broken: Vec<Part>,
    counts: BTreeMap<Fault, usize>,
}

impl<'a> Saboteur<'a> {
    pub fn new(run: &'a Run, disk: &'a Disk, server: Server, mut random: StdRng) -> Saboteur<'a> {
        let mut untried = WEIGHTS.map(|(fault, _)| fault).to_vec();
        untried.shuffle(&mut random);
        Saboteur { run, disk, server, random, untried, broken: Vec::new(), counts: [].into() }
    }

    /// Causes one fault, lets the load meet it, and mends some of what is broken.
    pub fn strike(&mut self) -> Option<()> {
        let drawn = WEIGHTS.choose_weighted(&mut self.random, |(_, weight)| *weight).unwrap().0;
        let fault = self.untried.pop().unwrap_or(drawn);
        self.cause(fault)?;
        *self.counts.entry(fault).or_default() += 1;
        std::thread::sleep(Duration::from_millis(self.random.random_range(0..400)));
        for part in self.broken.clone() {
            if self.random.random_bool(0.6) {
                self.mend(part);
            }
        }
        // Whatever else is broken, a server with a sound disk takes writes and answers queries.
        if self.random.random_bool(0.7) && !self.broken.contains(&Part::Disk) {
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
        assert!(self.server.terminate().success());
        assert!(!self.server.log().contains("panicked"), "the server has panicked");
        for (fault, count) in &self.counts {
            println!("{count:>9} faults: {fault:?}");
        }
        self.run.count("disk calls failed", self.disk.failures());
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
                self.take(Part::Disk);
                let failures = self.disk.failures();
                let (after, count) =
                    (self.random.random_range(0..20), self.random.random_range(1..4));
                match fault {
                    Fault::WriteFailure => self.disk.fail(DiskCall::Write, after, count),
                    Fault::SyncFailure => self.disk.fail(DiskCall::Sync, after, count),
                    _ => self.disk.leave_room(self.random.random_range(0..100_000)),
                }
                self.run.wait("the disk to fail a call", || self.disk.failures() > failures)?;
            }
        }
        Some(())
    }

    fn crash(&mut self, loses_power: bool) {
        self.server.kill();
        let (is_torn, luck) = self.random.random();
        match (loses_power, is_torn) {
            (true, true) => self.disk.lose_power_partly(luck),
            (true, false) => self.disk.lose_power(),
            (false, _) => {}
        }
        self.mend(Part::Disk);
        self.server.restart_with(options(self.disk, &mut self.random));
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
            Part::Disk => self.disk.heal(),
            Part::Redis => lock(&self.run.redis).restart(),
            Part::WayToKafka => heal(self.run.kafka().proxy()),
            Part::WayToRedis => heal(&self.run.redis_proxy),
        }
    }
}
