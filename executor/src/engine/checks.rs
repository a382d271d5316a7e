//! Questions that a statement puts to another system: at CREATE, at ALTER and for VALIDATE.
//!
//! A client library cannot be interrupted, so each question is asked on a thread of its own. A
//! cancelled statement leaves that thread to end at the question's deadline.

use std::sync::Arc;

use crossbeam_channel::RecvTimeoutError;
use freshet_catalog::{Alteration, Body, Catalog, Object};
use freshet_connectors::connection::{self, Stage};
use freshet_connectors::{Description, Inspection};
use freshet_types::{Result, error};

use super::flush::is_read;
use super::{Engine, POLL};
use crate::gap::Log;
use crate::health::with_remedy;
use crate::threads::{self, Cancel};
use crate::{connect, panics};

/// How many questions may be open at once, abandoned ones included.
const MAX_QUESTIONS: usize = 256;

impl Engine {
    /// Waits for the answer to `question`, but no longer than `cancel` allows.
    pub(super) fn ask<T: Send + 'static>(
        &self,
        cancel: &Cancel,
        question: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let place = Arc::clone(&self.questions);
        if Arc::strong_count(&place) > MAX_QUESTIONS {
            return Err(error!(ProgramLimitExceeded, "too many connections are being checked")
                .with_hint("Try again in a few seconds."));
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        threads::spawn("check".to_owned(), move || {
            // The statement may have gone.
            let _ = answer.send(panics::contain(question));
            drop(place);
        })?;
        loop {
            cancel.check()?;
            match answered.recv_timeout(POLL) {
                Ok(answer) => return answer,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(error!(InternalError, "a check ended without an answer"));
                }
            }
        }
    }

    /// Asks another system for the columns of what the connector of `object` names.
    pub fn describe(&self, object: &Object, cancel: &Cancel) -> Result<Description> {
        let spec = object.connector().cloned();
        let spec = spec.ok_or_else(|| error!(InternalError, "only a connector has a schema"))?;
        let read = object.relation.writable().filter(|(_, column)| column.included.is_none());
        let listed = Vec::from_iter(read.map(|(_, column)| column.name.clone()));
        self.ask(cancel, move || freshet_connectors::describe(&spec, &listed))
    }

    /// Tries each stage of an object's connection, and gives those that it has, all passed.
    pub(super) fn check_stages(
        &self,
        object: &Object,
        cancel: &Cancel,
    ) -> Result<(Vec<Stage>, Inspection)> {
        let Some(spec) = object.connector().cloned() else { return Ok(Default::default()) };
        if object.slot_owner().is_some() {
            return Ok((self.check_upstream(object, cancel)?, Inspection::default()));
        }
        let (source, sink) = (connect::source(object)?, connect::sink(object)?);
        if object.has_generator() {
            let stage = Stage::new("options", "they are valid, and no other system is needed");
            return Ok((vec![stage], Inspection::default()));
        }
        self.ask(cancel, move || match (source, sink) {
            (Some(source), _) => connection::check_source(&spec, &*source),
            (_, Some(sink)) => Ok((sink.check()?, Inspection::default())),
            _ => Ok((connection::check(&spec)?, Inspection::default())),
        })
    }

    /// Repeats the check that CREATE made, and for a source looks for a gap as well.
    pub fn validate(
        &self,
        object: &Object,
        cancel: &Cancel,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Stage>> {
        if let Some(owner) = object.slot_owner() {
            return self.validate_replication(object, owner, cancel);
        }
        let (mut stages, inspection) = self.check_stages(object, cancel)?;
        notices.extend(inspection.warnings);
        let Some(source) = connect::outside_source(object)? else { return Ok(stages) };
        let bounds = self.ask(cancel, move || source.bounds())?;
        let snapshot = self.snapshot();
        if let Some(cause) = snapshot.stop(object, object.id) {
            return Err(cause);
        }
        let log = Log { identity: inspection.identity, bounds, stopped_at: None };
        let mut progress = snapshot.progress(object.id).clone();
        if is_read(object, snapshot.catalog()) || log.is_another(&progress) {
            let is_another = log.is_another(&progress);
            let loss = log.move_shared(&mut progress).pop().map(|loss| loss.message);
            if let Some(loss) = loss.or(is_another.then(|| "the topic was replaced".to_owned())) {
                return Err(with_remedy(object, &error!(ObjectNotInPrerequisiteState, "{loss}")));
            }
            stages.push(Stage::new("offsets", "the topic still has all that is yet to be read"));
        }
        Ok(stages)
    }

    /// Applies an alteration of addresses or credentials, if every connection that it changes
    /// works with them.
    pub fn reconnect(
        &self,
        alteration: &Alteration,
        bound: Arc<Catalog>,
        cancel: &Cancel,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let mut changed = bound.alter(alteration, &bound)?.changed;
        changed.retain(|object| object.connector().is_some() && !object.has_failed());
        // A connection's own error says the most.
        changed.sort_by_key(|object| !matches!(object.body, Body::Connection(_)));
        for object in &changed {
            let is_named = alteration.objects.iter().any(|named| named.id == object.id);
            let (_, inspection) =
                self.check_stages(object, cancel).map_err(|error| {
                    match is_named || cancel.is_cancelled() {
                        true => error,
                        false => error.context(format_args!("{object} would not work")),
                    }
                })?;
            let known = self.snapshot().progress(object.id).identity.clone();
            if known.zip(inspection.identity).is_some_and(|(known, found)| known != found) {
                let cause = error!(
                    ObjectNotInPrerequisiteState,
                    "{object} stops, because that is not the topic that it has been reading"
                );
                notices.push(format!("{:#}", with_remedy(object, &cause)));
            }
        }
        self.alter_unless(alteration.clone(), bound, cancel).map(drop)
    }
}
