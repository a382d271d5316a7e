//! A thread that stands in for the reader of a paused source. It fetches no message, but keeps the
//! lag known, both here and to the tools that watch the source's consumer group.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::Object;
use freshet_connectors::{ReadError, ReadRequest, Source};
use freshet_types::{Error, Result};

use crate::hub::{Background, Hub, SharedHealth};
use crate::threads::{self, Backoff, Cancel};
use crate::{connect, panics};

/// How long the thread waits before it checks whether it should stop.
const POLL: Duration = Duration::from_millis(250);
/// Unchanged offsets are shown to the group again this often: the reader that was stopped may have
/// got its last word in late.
const GROUP_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

/// Starts watching the source, or the table's connector, `object`.
pub fn start(hub: &Arc<Hub>, object: &Arc<Object>) -> Result<Background> {
    let source = connect::source(object)?.expect("only objects with a source are watched");
    let name = (object.id, object.id);
    let ends = hub.health.get(&name).map(|reader| reader.lock().ends.clone());
    let background = Background::register(hub, name);
    background.health.lock().ends = ends.unwrap_or_default();
    let task = Task {
        hub: Arc::clone(hub),
        object: Arc::clone(object),
        source,
        health: Arc::clone(&background.health),
        stop: background.stop.clone(),
    };
    threads::spawn(format!("watch-{}", object.id.0), move || task.run())?;
    Ok(background)
}

struct Task {
    hub: Arc<Hub>,
    object: Arc<Object>,
    source: Arc<dyn Source>,
    health: SharedHealth,
    stop: Cancel,
}

impl Task {
    fn run(self) {
        let mut backoff = Backoff::default();
        while !self.stop.is_cancelled() {
            let outcome = panics::contain(|| Ok(self.watch()));
            match outcome.unwrap_or_else(|bug| Err(ReadError::Fatal(bug))) {
                Ok(()) => return,
                Err(ReadError::Retry(error)) => self.report(Some(error)),
                // What has been lost is for the reader to say, once the source is resumed.
                Err(ReadError::Fatal(error)) => {
                    return self.report(Some(Error::new(error.state, &error.message)));
                }
            }
            backoff.wait();
        }
    }

    fn report(&self, error: Option<Error>) {
        self.health.lock().report(&self.object, error, false);
    }

    fn watch(&self) -> Result<(), ReadError> {
        let request = ReadRequest {
            identity: self.hub.snapshot().progress(self.object.id).identity.clone(),
            used: vec![false; self.object.relation.writable().count()],
            group: connect::consumer_group(&self.object).unwrap_or_default(),
            ..ReadRequest::default()
        };
        let mut reader = self.source.open(request).map_err(ReadError::Retry)?;
        let mut shown: Option<Instant> = None;
        while !self.stop.is_cancelled() {
            reader.poll(POLL)?;
            let ends = reader.ends();
            self.report(reader.trouble());
            if ends.is_empty() {
                continue;
            }
            self.health.lock().ends = ends;
            if shown.is_none_or(|at| at.elapsed() >= GROUP_REFRESH_INTERVAL) {
                reader.commit(&self.hub.snapshot().progress(self.object.id).offsets);
                shown = Some(Instant::now());
            }
        }
        Ok(())
    }
}
