//! Spaces, and the set of changes to them that one epoch commits atomically.

use crate::{Result, Run};

/// The name of one sorted map from keys to values. A space exists once something is put in it.
///
/// Ids are never reused. The two constructors give different spaces for the same id.
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Space {
    id: u64,
    appendable: bool,
}

impl Space {
    /// A space whose values are put and deleted whole.
    pub const fn plain(id: u64) -> Space {
        Space { id, appendable: false }
    }

    /// A space whose values can also be extended without being read or rewritten.
    pub const fn appendable(id: u64) -> Space {
        Space { id, appendable: true }
    }

    /// The id given to the constructor.
    pub const fn id(self) -> u64 {
        self.id
    }

    /// Whether this space was made by [`Space::appendable`].
    pub const fn is_appendable(self) -> bool {
        self.appendable
    }

    pub(crate) const fn new(id: u64, appendable: bool) -> Space {
        Space { id, appendable }
    }
}

/// Everything that one epoch changes.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub(crate) runs: Vec<Run>,
    pub(crate) dropped: Vec<Space>,
    pub(crate) precedes_drops: bool,
}

impl Changes {
    /// Adds a run. It applies after the runs of its space that were added before it.
    pub fn add(&mut self, run: Run) {
        if !run.is_empty() {
            self.runs.push(run);
        }
    }

    /// The runs that have been added, in order.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The memory that the runs take.
    pub fn run_bytes(&self) -> usize {
        self.runs.iter().map(Run::bytes).sum()
    }

    /// Deletes a whole space, including its runs in this set, whenever they are added.
    pub fn drop_space(&mut self, space: Space) {
        self.dropped.push(space);
    }

    /// Says that nothing can be dropped until this is committed, which gives it the room that a
    /// drop has on a full disk.
    pub fn precede_drops(&mut self) {
        self.precedes_drops = true;
    }

    /// The spaces that are deleted.
    pub fn dropped(&self) -> &[Space] {
        &self.dropped
    }

    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.dropped.is_empty()
    }

    /// About how much log the changes take.
    pub(crate) fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.encoded().len() as u64).sum()
    }

    /// Refuses what could be logged but never folded.
    pub(crate) fn check(&self) -> Result<()> {
        self.runs.iter().try_for_each(Run::check)
    }
}
