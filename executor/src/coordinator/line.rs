//! A request's place in line, by which its sender can take it back.
//!
//! The sender and the coordinator race to claim a request's ticket. If the sender wins, the request
//! never enters an epoch. If the coordinator does, the sender waits for the outcome, unless the
//! epoch is abandoned and the claim given up. So a request that is reported as cancelled has had no
//! effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::Request;
use crate::threads::Cancel;

/// A request on its way into an epoch.
pub struct Queued {
    pub request: Request,
    pub ticket: Ticket,
}

#[derive(Clone, Default)]
pub struct Ticket {
    is_claimed: Arc<AtomicBool>,
    cancel: Option<Cancel>,
}

impl Ticket {
    /// For a request that its sender wants back once `cancel` says so.
    pub fn cancelled_by(cancel: &Cancel) -> Ticket {
        Ticket { cancel: Some(cancel.clone()), ..Ticket::default() }
    }

    /// Whether the caller now decides what becomes of the request.
    pub fn claim(&self) -> bool {
        !self.is_claimed.swap(true, SeqCst)
    }

    /// Gives up the coordinator's claim, once it is certain that the request has had no effect.
    pub fn release(&self) {
        self.is_claimed.store(false, SeqCst);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(Cancel::is_cancelled)
    }

    /// Fails if the sender wants the request back.
    pub fn check(&self) -> freshet_types::Result<()> {
        self.cancel.as_ref().map_or(Ok(()), Cancel::check)
    }
}

impl Queued {
    pub fn is_drop(&self) -> bool {
        matches!(self.request, Request::Drop { .. })
    }

    /// Whether it goes back in line if its epoch is abandoned, or is made again by its sender.
    pub fn outlives_abandonment(&self) -> bool {
        self.is_drop()
            || matches!(
                self.request,
                Request::Write(..)
                    | Request::Barrier(_)
                    | Request::Expire { .. }
                    | Request::Delivered { .. }
                    | Request::Transacted(..)
            )
    }

    /// Whether it brings no new data, and so may be served on a full disk.
    pub fn is_essential(&self) -> bool {
        self.is_drop()
            || matches!(
                self.request,
                Request::Delivered { .. }
                    | Request::Transacted(..)
                    | Request::Resync { .. }
                    | Request::Pause { .. }
            )
    }
}
