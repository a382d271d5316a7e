//! What the coordinator does while an epoch takes long, so that nobody is stuck behind it.
//!
//! A DROP joins the running epoch. The dropped views stop in mid-work, which is safe because their
//! removal is in the same commit. If the epoch still goes on, and a DROP or a cancelled statement is
//! in it, it is *abandoned*: every dataflow is discarded with its half-changed state, and the
//! coordinator starts again from the last commit, with the drops first. So is an epoch that takes the
//! process too far past its memory limit, and would fit if it took less input.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use freshet_catalog::ObjectId;

use super::epoch::Draft;
use super::lead::Elsewhere;
use super::line::Queued;
use super::{Coordinator, Request};
use crate::dataflow::{Report, Round};
use crate::memory::Governor;
use crate::operators::Allowance;
use crate::threads::Cancel;

/// How often a running epoch is looked at.
pub const POLL: Duration = Duration::from_millis(10);
/// How long an epoch may hold up a DROP or a cancel. This doubles with each epoch that is abandoned
/// in a row, so that work which is long but not endless gets done.
pub const FIRST_PATIENCE: Duration = Duration::from_secs(2);

impl Coordinator {
    /// Has the workers compute a round. `None` if the epoch has been abandoned.
    pub(super) fn run_round(&mut self, round: Round, draft: &mut Draft) -> Option<Report> {
        let cancels: BTreeMap<ObjectId, Cancel> =
            round.tasks.iter().map(|task| (task.object, task.cancel.clone())).collect();
        let allowances = Vec::from_iter(round.tasks.iter().map(|task| task.allowance.clone()));
        let held_bytes = || allowances.iter().map(Allowance::peak_bytes).sum::<usize>();
        let mut elsewhere = Elsewhere::begin(self.runtime.role.crew(), &round);
        let mut running = self.runtime.workers.begin(round);
        let mut held_up_since = None;
        while !(self.runtime.workers.wait(&mut running, POLL) && elsewhere.wait(POLL)) {
            if self.hub.closing.is_cancelled() {
                self.leave();
            }
            if draft.is_abandoned {
                continue;
            }
            self.runtime.sample();
            self.receive();
            self.join_drops(draft);
            draft.is_abandoned = draft.holds_someone_up()
                && held_up_since.get_or_insert_with(Instant::now).elapsed() >= self.patience;
            let is_unbearable = elsewhere.is_unbearable()
                || Governor::is_unbearable(draft.held_bytes + held_bytes(), &self.hub.limits);
            if is_unbearable && self.is_divisible(draft) {
                draft.abandon_as_too_large();
            }
            draft.is_abandoned |= self.runtime.role.check().is_err();
            for (&object, cancel) in cancels.iter().filter(|(_, cancel)| !cancel.is_cancelled()) {
                if draft.is_abandoned || draft.state.catalog.get(object).is_none() {
                    cancel.cancel();
                    elsewhere.cancel(object);
                }
            }
        }
        draft.is_abandoned |= self.runtime.role.check().is_err();
        draft.held_bytes += held_bytes().max(elsewhere.held_bytes);
        running.report.append(&mut elsewhere.report);
        (!draft.is_abandoned).then_some(running.report)
    }

    /// Applies the waiting drops to the draft. The runtime follows when the epoch ends.
    fn join_drops(&mut self, draft: &mut Draft) {
        for queued in self.requests.extract_if(.., |queued| queued.is_drop()) {
            let Queued { request: Request::Drop { objects, cascade, reply }, ticket } = queued
            else {
                continue;
            };
            if !ticket.claim() {
                continue;
            }
            // A refusal that the last commit bears out need not wait for the next.
            if let Err(refusal) = self.hub.snapshot().catalog().drop_list(&objects, cascade) {
                let _ = reply.send(Err(refusal));
                continue;
            }
            draft.tickets.push(ticket);
            draft.take_drop(objects, cascade, reply);
        }
    }
}
