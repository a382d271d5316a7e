//! The thread beside each reader, which does all of its waiting for the network but the fetching.
//!
//! Once a second it asks for the topic's partitions and their ends, over the reader's own
//! connections. That finds new partitions, measures lag, and tells a quiet topic from a lost broker.
//! It holds the client longest, so the wait for the client to close is never the reader's.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState, error};
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer};

use super::client::{Client, spawn};
use super::inbox::Inbox;
use crate::{Offsets, Partition, Share};

const INTERVAL: Duration = Duration::from_secs(1);

/// How many answers in a row must lack a partition before it counts as deleted. A single one may
/// come from a broker that has yet to hear of it.
const ABSENCES_TO_BELIEVE: u32 = 3;

/// The reader's end of the thread, which stops when this is dropped.
pub(super) struct Watcher {
    pub inbox: Arc<Inbox>,
    pub status: Arc<Mutex<Status>>,
    /// Declared after `inbox`, so that the thread outlives our hold on it.
    _stop: mpsc::Sender<()>,
}

/// What the reader and the thread share.
#[derive(Default)]
pub(super) struct Status {
    pub trouble: Option<Error>,
    pub ends: Offsets,
    /// Set for good once partitions that were being read are gone.
    pub loss: Option<Error>,
    /// Whether the reader has polled since the last check. A check leaves events that only a poll
    /// clears, so there is none while the reader is held up.
    pub was_polled: bool,
    unsent_commit: Option<Offsets>,
    last_commit: Option<Instant>,
}

impl Watcher {
    /// Watches a client that is reading `assigned`. With `follow`, assigns it the rest of that share.
    pub fn start(inbox: Inbox, assigned: Vec<Partition>, follow: Option<Share>) -> Result<Watcher> {
        let (inbox, status) = (Arc::new(inbox), Arc::<Mutex<Status>>::default());
        let (stop, stopped) = mpsc::channel();
        let mut watch = Watch {
            inbox: Arc::clone(&inbox),
            status: Arc::clone(&status),
            assigned,
            follow,
            absences: 0,
        };
        spawn("kafka-watcher", move || {
            watch.check();
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if std::mem::take(&mut watch.status.lock().was_polled) {
                    watch.check();
                }
            }
        })?;
        Ok(Watcher { inbox, status, _stop: stop })
    }

    /// Commits now or, in an outage, once it is over. Only the newest offsets wait.
    pub fn commit(&self, offsets: &Offsets) {
        let mut status = self.status.lock();
        status.unsent_commit.get_or_insert_default().extend(offsets);
        status.send_commit(&self.inbox.client);
    }
}

impl Status {
    fn send_commit(&mut self, client: &Client) {
        let Some(interval) = client.options.commit_interval else { return };
        if self.trouble.is_some() || self.last_commit.is_some_and(|at| at.elapsed() < interval) {
            return;
        }
        let Some(offsets) = self.unsent_commit.take().filter(|all| !all.is_empty()) else { return };
        self.last_commit = Some(Instant::now());
        let list = client.list(offsets.into_iter().map(|(p, at)| (p, rdkafka::Offset::Offset(at))));
        if let Err(error) = list.and_then(|list| client.consumer.commit(&list, CommitMode::Async)) {
            client.events().warn(&format!("could not commit offsets to the group: {error}"));
        }
    }
}

/// The thread's own state.
struct Watch {
    inbox: Arc<Inbox>,
    status: Arc<Mutex<Status>>,
    assigned: Vec<Partition>,
    follow: Option<Share>,
    absences: u32,
}

impl Watch {
    fn check(&mut self) {
        let outcome = self.find_ends();
        let mut status = self.status.lock();
        match outcome {
            Ok(ends) => {
                self.inbox.client.events().forget_cause();
                self.absences = 0;
                status.trouble = None;
                status.ends = ends;
                status.send_commit(&self.inbox.client);
            }
            Err(error) => {
                if error.state == SqlState::UndefinedObject && !self.assigned.is_empty() {
                    self.absences += 1;
                }
                if self.absences == ABSENCES_TO_BELIEVE {
                    status.loss.get_or_insert(error.clone());
                }
                status.trouble = Some(error);
            }
        }
    }

    fn find_ends(&mut self) -> Result<Offsets> {
        let Client { consumer, options } = &self.inbox.client;
        let (topic, deadline) = (&options.topic, Instant::now() + options.timeout);
        let mut partitions = self.inbox.client.partitions(deadline)?;
        partitions.sort_unstable();
        if let Some(gone) = self.assigned.iter().find(|p| partitions.binary_search(p).is_err()) {
            return Err(error!(
                UndefinedObject,
                "partition {gone} of topic \"{topic}\" does not exist in Kafka at {}",
                options.brokers
            ));
        }
        let is_followed = |partition: &Partition| self.follow.is_some_and(|it| it.has(*partition));
        let followed = Vec::from_iter(partitions.iter().copied().filter(is_followed));
        if followed.len() > self.assigned.len() {
            let added = || followed.iter().filter(|partition| !self.assigned.contains(partition));
            let list = added().try_for_each(|&added| self.inbox.receive(added)).and_then(|()| {
                self.inbox.client.list(added().map(|&added| (added, rdkafka::Offset::Beginning)))
            });
            list.and_then(|list| consumer.incremental_assign(&list)).map_err(|cause| {
                error!(ConnectionFailure, "could not read new partitions of \"{topic}\": {cause}")
            })?;
            self.assigned = followed;
        }
        self.inbox.client.offsets(&partitions, rdkafka::Offset::End, deadline)
    }
}
