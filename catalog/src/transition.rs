//! The hidden objects that exist while a materialized view is being replaced. These structures
//! are stored, so the names in this file are part of the data format.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Catalog, Object, ObjectId, Status};

/// The part that an object has in a replacement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transition {
    /// The replacement itself, which runs nothing. Dropping it cancels the rest, and the takeover
    /// removes it, so a cancel that comes too late finds nothing to drop.
    Job(Replacement),
    /// The new version, until it takes over.
    Successor {
        /// The version that serves meanwhile.
        old: ObjectId,
        /// Its [`Transition::Job`].
        job: ObjectId,
    },
    /// What one dependent is owed.
    Difference(Difference),
}

/// One version of a view giving way to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    /// The version that goes.
    pub old: ObjectId,
    /// The version that comes.
    pub new: ObjectId,
    /// For each column of the old version, its position in the new one if it is still there.
    pub columns: Vec<Option<usize>>,
    /// If a statement waits for it, what tells that statement's process from any later one.
    pub awaited_in: Option<i64>,
}

/// A view of the new version's rows less the old one's, in the columns that one dependent reads.
/// It gives nothing until the takeover *releases* it. The dependent then reads it in the place of
/// the new version, until it is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Whom it is for.
    pub dependent: ObjectId,
    /// The new version, whose columns it has.
    pub new: ObjectId,
    /// Its [`Transition::Job`], until it is released.
    pub job: Option<ObjectId>,
    /// Rows that agree in these columns are given in one epoch.
    pub group: Vec<usize>,
    /// The columns in which two rows must agree to be no difference, unless that is all.
    pub compared: Option<Vec<usize>>,
    /// Whether its relation's key may not tell the rows of one version apart. Only for a subscription.
    pub is_keyless: bool,
    /// What the dependent can take.
    pub tolerance: Tolerance,
    /// For a sink that must tell the old version's rows from the new one's.
    pub former: Option<Former>,
}

/// The difference that a dependent can take, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tolerance {
    /// None, since it has acted on a promise that the past would not change.
    Nothing,
    /// New rows.
    Insertions,
    /// New rows, and new values for its keys.
    Updates,
    /// Any that it is given all at once.
    OneEpoch,
    /// Any.
    Anything,
}

/// How a sink knows a row of the old version, by columns that follow those of the new one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Former {
    /// The first of them. It is NULL in the new version's rows, and only in those.
    pub marker: usize,
    /// The others, which hold the old version's key.
    pub key: Vec<usize>,
    /// How many columns were visible to the sink.
    pub visible: usize,
    /// Whether the sink now writes other bytes for the same values.
    pub rewrites: bool,
}

impl Object {
    /// Its place in an order in which each object follows what it reads.
    pub fn rank(&self) -> ObjectId {
        self.later_rank.unwrap_or(self.id)
    }

    /// What it is the job of, if it is a [`Transition::Job`].
    pub fn replacement(&self) -> Option<&Replacement> {
        match self.transition.as_deref()? {
            Transition::Job(replacement) => Some(replacement),
            _ => None,
        }
    }

    /// The view whose place it is to take, if it is a [`Transition::Successor`].
    pub fn replaces(&self) -> Option<ObjectId> {
        match self.transition.as_deref()? {
            Transition::Successor { old, .. } => Some(*old),
            _ => None,
        }
    }

    /// What it holds, if it is a [`Transition::Difference`].
    pub fn difference(&self) -> Option<&Difference> {
        match self.transition.as_deref()? {
            Transition::Difference(difference) => Some(difference),
            _ => None,
        }
    }

    /// Whether it is a difference that its dependent is reading.
    pub fn is_released(&self) -> bool {
        self.difference().is_some_and(|difference| difference.job.is_none())
    }

    /// Whether users see it as a job that has not ended.
    pub fn is_job(&self) -> bool {
        self.status == Status::Backfilling && (!self.internal || self.replacement().is_some())
    }

    /// The other parts of its replacement that it cannot exist without.
    pub(crate) fn counterparts(&self) -> Vec<ObjectId> {
        match self.transition.as_deref() {
            None => Vec::new(),
            // It stays until its statement has heard why it failed.
            Some(Transition::Job(job)) if self.has_failed() => vec![job.old],
            Some(Transition::Job(job)) => vec![job.old, job.new],
            Some(Transition::Successor { job, .. }) => vec![*job],
            Some(Transition::Difference(it)) => it.job.into_iter().chain([it.dependent]).collect(),
        }
    }
}

impl Catalog {
    /// The job that replaces a view, if there is one.
    pub fn job_replacing(&self, view: ObjectId) -> Option<&Arc<Object>> {
        self.user_objects().find(|job| job.replacement().is_some_and(|it| it.old == view))
    }

    /// The differences that a job has not released yet.
    pub fn differences_of(&self, job: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        self.user_objects().filter(move |o| o.difference().is_some_and(|it| it.job == Some(job)))
    }

    /// Whether `new` would read its own rows if it took the place of `old`.
    pub fn would_be_circular(&self, new: &Object, old: ObjectId) -> bool {
        let named = BTreeSet::from_iter(new.references.iter().map(|reference| reference.object));
        self.upstream(new.reads()).contains(&old)
            || self.reach(named, Object::dependencies).contains(&old)
    }
}
