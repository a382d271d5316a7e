//! The thread that makes epochs durable while the next one computes. A snapshot is published, and
//! its requests are answered, only after its sync.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::Sender;
use freshet_catalog::ObjectId;
use freshet_storage::Staged;
use freshet_types::Result;

use crate::activity::Flow;
use crate::cluster::Role;
use crate::hub::Hub;
use crate::snapshot::{Snapshot, State};
use crate::{panics, threads};

/// Sends the outcome of one request.
pub type Answer = Box<dyn FnOnce() + Send>;

pub struct Commit {
    pub staged: Staged,
    pub state: State,
    pub answers: Vec<Answer>,
    pub flows: BTreeMap<ObjectId, Flow>,
    /// When its epoch began.
    pub opened: Instant,
}

/// Dropping it waits for the commit in progress.
pub struct Committer {
    hub: Arc<Hub>,
    running: Option<(Sender<Commit>, JoinHandle<()>)>,
}

impl Committer {
    pub fn start(hub: &Arc<Hub>, role: Role) -> Result<Committer> {
        // With no buffer, the coordinator is at most one epoch ahead.
        let (sender, commits) = crossbeam_channel::bounded::<Commit>(0);
        let shared = Arc::clone(hub);
        let thread = threads::spawn("commit".to_owned(), move || {
            for Commit { staged, state, answers, flows, opened } in &commits {
                match panics::contain(|| role.commit(&shared.store, staged)) {
                    Ok(data) => {
                        shared.activity.commit(opened, &flows, &state);
                        role.publish(&shared, Snapshot::new(data, state));
                    }
                    Err(error) => {
                        let cause = role.check().err();
                        *shared.failure.lock() = cause.or(Some(error.context("could not commit")));
                        return shared.wake();
                    }
                }
                answers.into_iter().for_each(|answer| answer());
            }
        })?;
        Ok(Committer { hub: Arc::clone(hub), running: Some((sender, thread)) })
    }

    /// Fails if a commit has failed.
    pub fn check(&self) -> Result<()> {
        self.hub.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// Records why an epoch cannot go on. This must precede dropping its requests, because their
    /// senders then look for the reason.
    pub fn note_failure<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.hub.failure.lock().get_or_insert(error).clone())
    }

    pub fn submit(&self, commit: Commit) -> Result<()> {
        let (sender, _) = self.running.as_ref().expect("it runs until it is dropped");
        sender.send(commit).map_err(|_| self.hub.interruption())
    }

    /// Waits for the commit in progress. No other may be submitted.
    pub fn finish(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            // Its panics have been reported as a failure already.
            let _ = thread.join();
        }
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.finish();
    }
}
