//! Records: rows behind the keys that order them, so that comparing bytes compares rows.
//!
//! A record is the key of its order, the key of its ties, the row, and then the lengths of the two
//! keys, written backwards. No key or row is a prefix of another, so the lengths never decide a
//! comparison. Records are stored, so this layout is part of the data format.

use freshet_plan::SortKey;
use freshet_types::{Batch, Result, Weight, key, row, varint};

/// A record, and how many copies of it come or go.
pub type Change<'a> = (&'a [u8], Weight);

/// The part of a record that it shares with its peers.
#[inline]
pub fn order_key(mut record: &[u8]) -> &[u8] {
    let length = take_length(&mut record);
    &record[..length]
}

/// The row in a record.
#[inline]
pub fn row_of(mut record: &[u8]) -> &[u8] {
    let key_bytes = take_length(&mut record) + take_length(&mut record);
    &record[key_bytes..]
}

fn put_length(out: &mut Vec<u8>, length: usize) {
    let start = out.len();
    varint::put(out, length as u64);
    out[start..].reverse();
}

/// Takes what [`put_length`] wrote off the end of `bytes`.
#[inline]
fn take_length(bytes: &mut &[u8]) -> usize {
    let (mut length, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_last().expect("a record ends with its lengths");
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return length;
        }
        shift += 7;
    }
}

/// The changes in order, with equal ones added up, and without those that cancel.
pub fn sorted<'a>(changes: impl Iterator<Item = Change<'a>>) -> Vec<Change<'a>> {
    let mut changes: Vec<_> = changes.collect();
    changes.sort_unstable_by_key(|change| change.0);
    changes.dedup_by(|next, kept| {
        let is_same = next.0 == kept.0;
        if is_same {
            kept.1 += next.1;
        }
        is_same
    });
    changes.retain(|change| change.1 != 0);
    changes
}

/// The changes that an operator has been given in this epoch.
pub struct Arrivals {
    partition: Vec<usize>,
    order: Vec<SortKey>,
    ties: Vec<usize>,
    /// Each is a partition's key, a record, and the length of that key.
    entries: Batch,
}

impl Arrivals {
    pub fn new(partition: &[usize], order: &[SortKey], ties: &[usize]) -> Arrivals {
        Arrivals {
            partition: partition.to_vec(),
            order: order.to_vec(),
            ties: ties.to_vec(),
            entries: Batch::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The memory that they take, with what sorting them will.
    pub fn size_bytes(&self) -> usize {
        self.entries.size_bytes() + self.entries.len() * size_of::<Change>()
    }

    #[inline]
    pub fn add(&mut self, row: &[u8], weight: Weight) {
        self.entries.push_with(weight, |out| {
            let start = out.len();
            key::push_columns(out, row, &self.partition);
            let order_start = out.len();
            SortKey::push_all(&self.order, out, |column| row::datum(row, column));
            let ties_start = out.len();
            key::push_columns(out, row, &self.ties);
            let row_start = out.len();
            out.extend_from_slice(row);
            put_length(out, row_start - ties_start);
            put_length(out, ties_start - order_start);
            put_length(out, order_start - start);
        });
    }

    /// Adds the rows of `input` from `from` on, and returns where they end.
    pub fn add_from(&mut self, input: &Batch, from: usize) -> usize {
        input.iter().skip(from).for_each(|(row, weight)| self.add(row, weight));
        input.len()
    }

    /// Gives `visit` the key and the [`sorted`] changes of each partition, and forgets them.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8], &[Change]) -> Result<()>) -> Result<()> {
        let entries = std::mem::take(&mut self.entries);
        let mut changes = sorted(entries.iter());
        let mut rest = changes.as_mut_slice();
        while let Some(&(mut first, _)) = rest.first() {
            let key_bytes = take_length(&mut first);
            let partition = &first[..key_bytes];
            let count = rest.iter().take_while(|change| change.0.starts_with(partition)).count();
            let (own, others) = rest.split_at_mut(count);
            for (entry, _) in own.iter_mut() {
                take_length(entry);
                *entry = &entry[key_bytes..];
            }
            visit(partition, own)?;
            rest = others;
        }
        Ok(())
    }

    /// Keeps as many of each partition's first changes as `count` says.
    pub fn prune(&mut self, count: impl Fn(&[Change]) -> usize) -> Result<()> {
        let mut kept = Batch::new();
        self.drain(|partition, changes| {
            for &(record, weight) in &changes[..count(changes)] {
                kept.push_with(weight, |out| {
                    out.extend_from_slice(partition);
                    out.extend_from_slice(record);
                    put_length(out, partition.len());
                });
            }
            Ok(())
        })?;
        self.entries = kept;
        Ok(())
    }
}
