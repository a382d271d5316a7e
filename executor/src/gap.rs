//! Going on past messages that a log no longer has.
//!
//! No reader does so by itself. When a user accepts a gap, each position moves to the nearest one
//! that the log has, and each move is described as a problem in the same commit.

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_connectors::{Offset, Offsets, Partition};

use crate::problems::{Problem, ProblemKind};
use crate::progress::Progress;

/// What a source's log held when it was asked.
pub struct Log {
    pub identity: Option<String>,
    pub bounds: BTreeMap<Partition, Range<Offset>>,
    /// The offsets of the shared reader before the log was asked, if it had stopped. Only then is a
    /// position beyond these bounds a sign of loss, rather than of messages that came since.
    pub stopped_at: Option<Offsets>,
}

impl Log {
    /// Whether this is not the log that the offsets of `source` are in.
    pub fn is_another(&self, source: &Progress) -> bool {
        let is_gone = |partition| !self.bounds.contains_key(partition);
        self.identity.as_ref().zip(source.identity.as_ref()).is_some_and(|(now, then)| now != then)
            || self.has_stopped(source) && source.offsets.keys().any(is_gone)
    }

    fn has_stopped(&self, source: &Progress) -> bool {
        self.stopped_at.as_ref() == Some(&source.offsets)
    }

    /// Moves the shared reader of `source` into this log, and gives what it misses.
    pub fn move_shared(&self, source: &mut Progress) -> Vec<Problem> {
        let mut losses = Vec::new();
        if self.is_another(source) {
            let starts = self.bounds.iter().map(|(&partition, all)| (partition, all.start));
            for (partition, position) in std::mem::replace(&mut source.offsets, starts.collect()) {
                *source.id_bases.entry(partition).or_default() += position;
                losses.push(replaced(partition, position));
            }
            source.start.clear();
            source.identity.clone_from(&self.identity);
            return losses;
        }
        let has_stopped = self.has_stopped(source);
        for (&partition, position) in &mut source.offsets {
            let Some(all) = self.bounds.get(&partition) else { continue };
            if *position < all.start {
                losses.push(deleted(partition, *position..all.start));
                *position = all.start;
            } else if *position > all.end && has_stopped {
                losses.push(cut_short(partition, *position, all.end));
                *source.id_bases.entry(partition).or_default() += *position - all.end;
                source.start.entry(partition).and_modify(|start| *start = all.end.min(*start));
                *position = all.end;
            }
        }
        losses
    }

    /// Likewise for a view that is `behind` the shared reader, which has been moved to `shared`,
    /// and has to reach `target`.
    pub fn move_own(
        &self,
        behind: &mut Offsets,
        target: &mut Offsets,
        shared: &Offsets,
        is_another: bool,
    ) -> Vec<Problem> {
        if is_another {
            target.clear();
            return std::mem::take(behind)
                .into_iter()
                .map(|(at, from)| replaced(at, from))
                .collect();
        }
        let mut losses = Vec::new();
        for (partition, all) in &self.bounds {
            if let Some(position) = behind.get_mut(partition).filter(|at| **at < all.start) {
                losses.push(deleted(*partition, *position..all.start));
                *position = all.start;
            }
            target.entry(*partition).and_modify(|end| *end = all.end.min(*end));
        }
        behind
            .retain(|partition, position| shared.get(partition).is_some_and(|at| *position < *at));
        losses
    }
}

fn deleted(partition: Partition, offsets: Range<Offset>) -> Problem {
    let (first, last) = (offsets.start, offsets.end - 1);
    let message = format!(
        "offsets {first} to {last} of partition {partition} were deleted before they were read"
    );
    loss(partition, first, message)
}

fn replaced(partition: Partition, position: Offset) -> Problem {
    let message = format!(
        "the topic was replaced, and whatever the old one held from offset {position} of \
         partition {partition} on was not read"
    );
    loss(partition, position, message)
}

fn cut_short(partition: Partition, position: Offset, end: Offset) -> Problem {
    let message = format!(
        "partition {partition} was cut short after it had been read up to offset {position}, and \
         whatever was written to it since, below offset {end}, was not read"
    );
    loss(partition, position, message)
}

fn loss(partition: Partition, offset: Offset, message: String) -> Problem {
    let location = Problem::message_location(partition, offset);
    Problem { kind: ProblemKind::Gap, location, message, payload: String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stopped_reader_is_moved_back_and_then_its_ids_go_on() {
        let offsets = Offsets::from([(0, 10)]);
        let mut source = Progress { offsets: offsets.clone(), ..Progress::default() };
        let mut log = Log { identity: None, bounds: [(0, 0..6)].into(), stopped_at: None };
        assert!(log.move_shared(&mut source).is_empty());
        assert_eq!(source.offsets, offsets);

        log.stopped_at = Some(offsets);
        assert_eq!(log.move_shared(&mut source).len(), 1);
        assert_eq!((source.offset(0), source.id_bases[&0]), (6, 4));
    }
}
