//! The request to stop, made by a signal. A second signal ends the process at once, which loses
//! nothing, since the database survives being killed.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use crate::exit;

/// Tells whether the process has been asked to stop.
#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    /// Takes over these signals for the rest of the process's life.
    pub fn on(kinds: &[SignalKind]) -> Result<Stop> {
        let signals: Result<Vec<_>, _> = kinds.iter().map(|&kind| signal(kind)).collect();
        let mut signals = signals.context("could not listen for signals")?;
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            any(&mut signals).await;
            sender.send_replace(true);
            any(&mut signals).await;
            tracing::warn!("exiting at once on a second signal");
            exit::with(exit::FAILURE);
        });
        Ok(Stop(receiver))
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(mut self) {
        // An error means that the runtime is ending, which is a stop too.
        let _ = self.0.wait_for(|&requested| requested).await;
    }

    /// Blocks until the request.
    pub fn wait(&self) {
        Handle::current().block_on(self.clone().requested());
    }

    /// Blocks for at most `patience`, and tells whether the request has come.
    pub fn wait_for(&self, patience: Duration) -> bool {
        Handle::current().block_on(tokio::time::timeout(patience, self.clone().requested())).is_ok()
    }
}

async fn any(signals: &mut [Signal]) {
    poll_fn(|context| {
        let has_come = signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}
