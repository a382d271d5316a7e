//! A count of each distinct value in each group, for `mode`, and for DISTINCT over rows that may
//! be retracted.
//!
//! The state behind it is given a value when the count leaves zero, and loses it when the count
//! returns there. It may see both within an epoch, as every state here tolerates.

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Datum, Result, Weight, key, row};
use smallvec::SmallVec;

use super::Input;
use super::spellings::Spellings;
use crate::operators::{Context, Floor, Setup};
use crate::state::cache::{Cache, Entry};
use crate::state::layout::stored_key;

/// What the state behind must be told of.
#[derive(Clone, Copy)]
pub struct Interest {
    /// Every change of a value's count, rather than only its coming and going.
    pub counts: bool,
    /// That the spelling it was given has left while another remains.
    pub spellings: bool,
}

/// The distinct values of all the groups of one call.
pub struct Distinct {
    space: Space,
    /// Which of a row's values tell it from others.
    compared: Vec<usize>,
    interest: Interest,
    durable: bool,
    cache: Cache<Tally>,
    /// The size of the keys that this epoch has changed.
    added_bytes: usize,
    scratch: [Vec<u8>; 2],
}

#[derive(Default)]
struct Tally {
    value: Spellings,
    is_stored: bool,
    changed: bool,
}

impl Entry for Tally {
    fn heap_bytes(&self) -> usize {
        self.value.heap_bytes()
    }
}

impl Distinct {
    pub fn new(
        compared: Vec<usize>,
        interest: Interest,
        input: &Input,
        setup: &mut Setup,
    ) -> Distinct {
        Distinct {
            space: setup.spaces.plain(input.locator.clone()),
            compared,
            interest,
            durable: setup.durable,
            cache: setup.cache(),
            added_bytes: 0,
            scratch: Default::default(),
        }
    }

    /// Counts a row. `tell` is given each resulting change: a row's values, how many rows have
    /// them, and whether that fact is added or retracted.
    pub fn add(
        &mut self,
        group_key: &[u8],
        values: &[Datum],
        weight: Weight,
        context: &Context,
        mut tell: impl FnMut(&[Datum], Weight, Weight),
    ) -> Result<()> {
        let [key, packed] = &mut self.scratch;
        key.clear();
        key.extend_from_slice(group_key);
        self.compared.iter().for_each(|&at| key::push(key, values[at]));
        let slot = self.cache.open(key, None, || load(self.space, key, context))?;
        let tally = &mut self.cache[slot];
        let Interest { counts, spellings } = self.interest;
        let before = tally.value.rows();
        if !std::mem::replace(&mut tally.changed, true) {
            self.added_bytes += key.len();
        }
        let after = before + weight;
        let is_news = if counts { before != after } else { (before > 0) != (after > 0) };
        let facts = [(before, -1), (after, 1)].into_iter().filter(|&(rows, _)| rows > 0);
        if !spellings {
            tally.value.add_alike(weight);
            facts.filter(|_| is_news).for_each(|(rows, sign)| tell(values, rows, sign));
            return Ok(());
        }
        packed.clear();
        values.iter().for_each(|&value| row::push(packed, value));
        let former = key;
        former.clear();
        former.extend_from_slice(tally.value.shown());
        tally.value.add(packed, weight);
        for (rows, sign) in facts.filter(|_| is_news || **former != *tally.value.shown()) {
            let shown = if sign < 0 { former.as_slice() } else { tally.value.shown() };
            tell(&row::datums(shown).collect::<SmallVec<[Datum; 4]>>(), rows, sign);
        }
        Ok(())
    }

    pub fn held_bytes(&self) -> usize {
        self.cache.table_bytes() + self.added_bytes
    }

    /// Lets go of the groups below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor, context: &mut Context) {
        self.cache.expire(floor.key());
        floor.release(self.space, context);
    }

    /// Adds the counts that changed to the epoch's commit.
    pub fn save(&mut self, context: &mut Context) -> Result<()> {
        let mut writes = RunBuilder::new(self.space);
        self.added_bytes = 0;
        self.cache.finish(|key, tally| {
            let remains = tally.value.rows() != 0 && self.durable;
            if std::mem::take(&mut tally.changed) && remains {
                writes.put_with(&stored_key(key), |out| tally.value.encode(out));
            } else if tally.is_stored && !remains {
                writes.delete(&stored_key(key));
            }
            tally.is_stored = remains;
            Ok(remains)
        })?;
        context.save(writes);
        Ok(())
    }
}

fn load(space: Space, key: &[u8], context: &Context) -> Result<Tally> {
    let mut stored = Vec::new();
    if !context.load(space, key, &mut stored)? {
        return Ok(Tally::default());
    }
    Ok(Tally { value: Spellings::decode(&mut stored.as_slice()), is_stored: true, changed: false })
}
