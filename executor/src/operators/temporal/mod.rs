//! The temporal join: each row is looked up once, in the stored rows of a table or a view.
//!
//! Those rows are read where they are, as of the end of the epoch. If the input can retract, what
//! each of its rows found is stored, because looking again might find something else.

mod finder;
mod recent;
mod remote;

use freshet_catalog::Catalog;
use freshet_plan::TemporalJoin;
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Result, Weight, key};
use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64;

pub use self::finder::fetched_key;
use self::finder::{Finder, padding};
use self::remote::{Answers, Gatherer, Prober};
pub use self::remote::{Asker, QUESTION_COLUMNS};
use super::expiry::Expiry;
use super::{Context, Operator, Setup};
use crate::placement::Locator;
use crate::state::bag;
use crate::state::layout::stored_key;

/// What a row finds is held as output, and about twice more on its way to storage.
const COPIES: usize = 3;

/// Computes a [`TemporalJoin`]. The changes of one input row must all come to one worker.
pub fn join(
    join: &TemporalJoin,
    catalog: &Catalog,
    setup: &mut Setup,
) -> Result<Box<dyn Operator>> {
    if join.input.append_only() {
        return finding(join, catalog, setup);
    }
    let partners = Partners::Stored(Box::new(Finder::new(join, catalog, setup)?));
    Ok(Box::new(Remembering::new(join, partners, setup)))
}

/// As [`join`], but remembers nothing.
pub fn finding(join: &TemporalJoin, catalog: &Catalog, setup: &Setup) -> Result<Box<dyn Operator>> {
    Ok(Box::new(Forgetful(Finder::new(join, catalog, setup)?)))
}

/// Answers the questions of an [`Asker`]. It `seeks_null` if their keys have come from an index.
pub fn prober(
    join: &TemporalJoin,
    seeks_null: bool,
    catalog: &Catalog,
    setup: &Setup,
) -> Result<Prober> {
    let mut finder = Finder::new(join, catalog, setup)?;
    finder.seeks_null = seeks_null;
    Ok(Prober { finder, width: join.input.width() })
}

/// As [`join`], with what an [`Asker`] takes on port 0, and the answers to it on port 1.
pub fn join_with_answers(join: &TemporalJoin, setup: &mut Setup) -> Box<dyn Operator> {
    let answers = Answers::new(padding(join));
    match join.input.append_only() {
        true => Box::new(Gatherer { answers, rows: Batch::new(), given: 0 }),
        false => Box::new(Remembering::new(join, Partners::Sent(answers), setup)),
    }
}

fn push_pair(output: &mut Batch, row: &[u8], added: &[u8], weight: Weight) {
    output.push_with(weight, |out| {
        out.extend_from_slice(row);
        out.extend_from_slice(added);
    });
}

/// For input that is append-only.
struct Forgetful(Finder);

impl Operator for Forgetful {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let (end, found) = self.0.find(input, from, context)?;
        for (added, index) in found.iter() {
            let (row, weight) = input.get(index as usize);
            push_pair(output, row, added, weight);
        }
        Ok(end)
    }

    fn finish(&mut self, _output: &mut Batch, _context: &mut Context) -> Result<()> {
        self.0.end_epoch();
        Ok(())
    }
}

/// Where the partners of the input's rows come from.
enum Partners {
    Stored(Box<Finder>),
    Sent(Answers),
}

/// For input that retracts. Nothing is cached, since an entry is read at most once.
struct Remembering {
    partners: Partners,
    /// For each input row, a [`bag`] of what was added to it.
    space: Space,
    /// The input's key.
    identity: Vec<usize>,
    expiry: Expiry,
    changes: Batch,
}

impl Remembering {
    fn new(join: &TemporalJoin, partners: Partners, setup: &mut Setup) -> Remembering {
        Remembering {
            partners,
            space: setup.spaces.plain(Locator::keyed(&join.input, &join.ties)),
            identity: join.ties.clone(),
            expiry: Expiry::new(|| join.expiry(), setup),
            changes: Batch::new(),
        }
    }

    /// The hash tells apart the versions of a row that come and go within one epoch.
    fn key_of(identity: &[usize], row: &[u8], key: &mut Vec<u8>) {
        key.clear();
        key::push_columns(key, row, identity);
        key.extend_from_slice(&xxh3_64(row).to_be_bytes());
    }

    /// Takes back what each changed row had found, and returns those that are in the input now,
    /// each with the index of an insertion of it in place of a weight.
    /// A row that went and came again was updated in columns that the plan does not read.
    fn retract(
        &self,
        changes: &Batch,
        writes: &mut RunBuilder,
        output: &mut Batch,
        context: &Context,
    ) -> Result<Batch> {
        let mut sums: HashMap<&[u8], (Weight, bool, Weight)> = HashMap::new();
        for (index, (row, weight)) in (0..).zip(changes.iter()) {
            let (sum, is_retracted, insertion) = sums.entry(row).or_default();
            if weight > 0 {
                *insertion = index;
            }
            *sum += weight;
            *is_retracted |= weight < 0;
        }
        let (mut present, mut key, mut stored) = (Batch::new(), Vec::new(), Vec::new());
        for (row, _) in changes.iter() {
            let Some((mut copies, is_retracted, insertion)) = sums.remove(row) else { continue };
            if is_retracted {
                context.cancel.check()?;
                Self::key_of(&self.identity, row, &mut key);
                stored.clear();
                if context.load(self.space, &key, &mut stored)? {
                    let before = output.size_bytes();
                    bag::entries(&stored).for_each(|(added, _)| push_pair(output, row, added, -1));
                    context.charge(COPIES * before, COPIES * output.size_bytes())?;
                    writes.delete(&stored_key(&key));
                    copies += 1;
                }
            }
            if copies > 0 {
                present.push(row, insertion);
            }
        }
        Ok(present)
    }
}

impl Operator for Remembering {
    fn push(
        &mut self,
        port: usize,
        input: &Batch,
        _from: usize,
        _output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        match &mut self.partners {
            Partners::Sent(answers) if port == 1 => answers.add(input),
            _ => self.changes.append(input),
        }
        Ok(input.len())
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let (changes, mut writes) =
            (std::mem::take(&mut self.changes), RunBuilder::new(self.space));
        let present = self.retract(&changes, &mut writes, output, context)?;
        let (mut from, mut key, mut log) = (0, Vec::new(), Vec::new());
        while from < present.len() {
            context.cancel.check()?;
            let (end, found) = match &mut self.partners {
                Partners::Stored(finder) => finder.find(&present, from, context)?,
                Partners::Sent(answers) => answers.find(&present, from),
            };
            let (mut found, before) = (found.iter().peekable(), output.size_bytes());
            for index in from..present.len().min(end + 1) {
                let (row, _) = present.get(index);
                while let Some((added, _)) = found.next_if(|next| next.1 as usize == index) {
                    bag::push(&mut log, added, 1);
                    push_pair(output, row, added, 1);
                }
                if index < end {
                    Self::key_of(&self.identity, row, &mut key);
                    writes.put(&stored_key(&key), &log);
                    log.clear();
                }
            }
            context.charge(COPIES * before, COPIES * output.size_bytes())?;
            from = end;
        }
        match &mut self.partners {
            Partners::Stored(finder) => finder.end_epoch(),
            Partners::Sent(answers) => answers.end_epoch(),
        }
        context.save(writes);
        if let Some(floor) = self.expiry.advance(context) {
            floor.release(self.space, context);
        }
        context.charge(COPIES * output.size_bytes(), 0)
    }

    fn held_bytes(&self) -> usize {
        match &self.partners {
            Partners::Stored(_) => self.changes.size_bytes(),
            Partners::Sent(answers) => self.changes.size_bytes() + answers.held_bytes(),
        }
    }
}
