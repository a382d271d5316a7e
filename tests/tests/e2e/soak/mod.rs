//! Load, DDL and faults all at once, checked against a model that shares no code with Freshet.
//!
//! - An acknowledged write is there, and any other is there wholly or not at all.
//! - Each committed Kafka message counts exactly once, and an aborted one never.
//! - What a SELECT has seen or a sink has sent is never taken back.
//! - Once the faults end, everything catches up by itself and Redis equals the model.
//!
//! `make test` runs a few faults and `make soak` many: `SOAK_FAULTS` says how many. `SOAK_SEED`
//! repeats a run's choices, though not the timing of its threads. With `FRESHET_TEST_NODES`, each
//! node of a cluster has a disk of its own, and the faults strike any of them.

mod ddl;
mod faults;
mod link;
mod load;
mod model;
mod observer;
mod shape;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use freshet_tests::{Disk, Kafka, Proxy, Redis, test_nodes, wait_until};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio_postgres::Config;

use self::ddl::Definer;
use self::faults::Saboteur;
use self::load::{Publisher, Writer};
use self::model::Model;
use self::observer::Observer;

/// After this many faults, everything is healed and must catch up.
const FAULTS_PER_ROUND: u64 = 25;

/// What the threads of a run share.
struct Run {
    /// Written to in order to kill it, so that the fate of every message is known.
    kafka: RwLock<Kafka>,
    redis: Mutex<Redis>,
    redis_proxy: Proxy,
    config: Config,
    is_cluster: bool,
    model: Mutex<Model>,
    /// Read for each step of the load, and written to in order to hold all of it.
    gate: RwLock<()>,
    counts: Mutex<BTreeMap<&'static str, usize>>,
    /// Set when any thread ends, as it does on finding a violation.
    is_over: AtomicBool,
}

impl Run {
    fn kafka(&self) -> RwLockReadGuard<'_, Kafka> {
        self.kafka.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn model(&self) -> MutexGuard<'_, Model> {
        lock(&self.model)
    }

    fn count(&self, what: &'static str, more: usize) {
        *lock(&self.counts).entry(what).or_default() += more;
    }

    fn counted(&self, what: &str) -> usize {
        lock(&self.counts).get(what).copied().unwrap_or(0)
    }

    /// Waits for a condition, which not being stuck promises. `None` if the run ends first.
    #[track_caller]
    fn wait(&self, description: &str, mut condition: impl FnMut() -> bool) -> Option<()> {
        wait_until(description, || self.is_over.load(SeqCst) || condition());
        (!self.is_over.load(SeqCst)).then_some(())
    }

    /// Repeats a step of the load, with a rest between, until the run ends.
    fn repeat<T>(&self, rest_ms: u64, mut step: impl FnMut() -> T) {
        let _ending = Ending(self);
        while !self.is_over.load(SeqCst) {
            let open = self.gate.read();
            step();
            drop(open);
            std::thread::sleep(Duration::from_millis(rest_ms));
        }
    }
}

/// Ends the run when it is dropped.
struct Ending<'a>(&'a Run);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// The first violation is the one to read, so it must not cause more in other threads.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn nothing_is_lost_doubled_or_stuck() {
    soak(test_nodes(), setting("SOAK_FAULTS", 25));
}

#[test]
fn nothing_is_lost_doubled_or_stuck_on_three_nodes() {
    soak(3, 11);
}

fn soak(nodes: usize, faults: u64) {
    let disks: Option<Vec<_>> = (0..nodes).map(|_| Disk::new()).collect();
    let (Some(disks), Some(redis), Some(kafka)) = (disks, Redis::start(), Kafka::start()) else {
        return;
    };
    let seed = setting("SOAK_SEED", 1);
    println!("SOAK_SEED={seed} SOAK_FAULTS={faults}");
    let (started, mut seeds) = (Instant::now(), StdRng::seed_from_u64(seed));
    let mut random = || StdRng::from_rng(&mut seeds);
    let cluster = faults::start(&disks, &mut random());
    let run = &Run {
        kafka: RwLock::new(kafka),
        redis_proxy: Proxy::start(redis.port()),
        redis: Mutex::new(redis),
        config: cluster[0].config(),
        is_cluster: nodes > 1,
        model: Mutex::default(),
        gate: RwLock::default(),
        counts: Mutex::default(),
        is_over: AtomicBool::new(false),
    };
    ddl::set_up(run, &cluster.client());

    let mut saboteur = Saboteur::new(run, &disks, cluster, random());
    let (mut publisher, mut writer) = (Publisher::new(run, random()), Writer::new(run, random()));
    let (mut definer, observer) = (Definer::new(run, random()), Mutex::new(Observer::new(run)));
    std::thread::scope(|scope| {
        let _ending = Ending(run);
        scope.spawn(|| run.repeat(40, || publisher.step()));
        scope.spawn(|| run.repeat(15, || writer.step()));
        scope.spawn(|| run.repeat(150, || definer.step()));
        scope.spawn(|| run.repeat(50, || lock(&observer).step()));
        (1..=faults).try_for_each(|done| {
            saboteur.strike()?;
            if done % FAULTS_PER_ROUND == 0 || done == faults {
                saboteur.heal_all();
                let _held = run.gate.write();
                lock(&observer).settle()?;
                println!("{done} faults in {:.0?}: all is as the model says", started.elapsed());
            }
            Some(())
        })
    });
    saboteur.finish();
    for (what, count) in lock(&run.counts).iter() {
        println!("{count:>9} {what}");
    }
}
