//! How the entries of one space tell their buckets.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_plan::Plan;
use freshet_types::{Datum, Result, error, key, varint};

use super::key_route::KeyRoute;
use super::{bucket, holder, routing};

/// Finds the bucket of a stored entry.
#[derive(Clone)]
pub enum Locator {
    /// All are in this bucket.
    Bucket(u64),
    /// By some of the columns with which the key starts.
    Key(Arc<KeyRoute>),
    /// By some columns of the row that the value has after so many varints.
    Row { varints: usize, columns: Vec<usize> },
    /// By the value, which is the key of an exchange.
    Value,
    /// The value is several such keys, each after its length.
    Values,
    /// By the key of a sink's target, which the stored key has from this offset on.
    Target { offset: usize },
    /// The key ends with what [`Locator::tag`] gave.
    Tagged,
    /// The entry serves as well on any node.
    Anywhere,
}

impl Locator {
    /// All are on the first node, which always holds the first bucket.
    pub const FIRST: Locator = Locator::Bucket(0);

    /// For keys that start with these columns of `input`, whose rows are exchanged by `route`.
    pub fn routed(input: &Plan, key: &[usize], route: &[usize]) -> Locator {
        if route.is_empty() {
            return Locator::FIRST;
        }
        let types = input.types();
        Locator::Key(Arc::new(KeyRoute::new(key, route, |column| &types[column])))
    }

    /// For keys that start with the columns by which `input` is exchanged.
    pub fn keyed(input: &Plan, key: &[usize]) -> Locator {
        Locator::routed(input, key, key)
    }

    /// For keys that start with the columns of a partition of `input`.
    pub fn partitioned(input: &Plan, partition: &[usize]) -> Locator {
        Locator::routed(input, partition, &routing::of_partition(input, partition))
    }

    /// The end for the key of a [`Locator::Tagged`] entry that belongs with the one under `key`.
    pub fn tag(&self, key: &[u8]) -> Result<[u8; 2]> {
        self.bucket(key, &[]).map(tag)
    }

    /// As [`Placement::divide`](super::Placement::divide).
    pub(super) fn divide(
        &self,
        key: &[u8],
        value: &[u8],
        nodes: usize,
        mut place: impl FnMut(usize, &[u8], &[u8]),
    ) -> Result<()> {
        let node = holder(self.bucket(key, value)?, nodes);
        let is_elsewhere = |listed| holder(bucket(listed), nodes) != node;
        if !(matches!(self, Locator::Values) && listed_keys(value).any(is_elsewhere)) {
            place(node, key, value);
            return Ok(());
        }
        // By bucket, so that no part is ever split again, nor meets another under its own key.
        let mut parts: BTreeMap<u64, Vec<u8>> = BTreeMap::new();
        for listed in listed_keys(value) {
            varint::put_bytes(parts.entry(bucket(listed)).or_default(), listed);
        }
        for (bucket, part) in parts {
            place(holder(bucket, nodes), &[key, &tag(bucket)].concat(), &part);
        }
        Ok(())
    }

    fn bucket(&self, key: &[u8], mut value: &[u8]) -> Result<u64> {
        let mut routed = Vec::new();
        let found = match self {
            Locator::Bucket(bucket) => Some(*bucket),
            Locator::Key(route) => route.bucket(key),
            Locator::Row { varints, columns } => {
                (0..*varints).for_each(|_| _ = varint::take(&mut value));
                key::push_columns(&mut routed, value, columns);
                Some(bucket(&routed))
            }
            Locator::Value => Some(bucket(value)),
            Locator::Values => listed_keys(value).next().map(bucket),
            Locator::Target { offset } => key.get(*offset..).map(|target| {
                key::push(&mut routed, Datum::Bytea(target));
                bucket(&routed)
            }),
            Locator::Tagged => key.last_chunk().map(|&tag| u16::from_be_bytes(tag).into()),
            Locator::Anywhere => Some(bucket(key)),
        };
        found.ok_or_else(|| error!(InternalError, "a stored key does not tell its bucket"))
    }
}

fn tag(bucket: u64) -> [u8; 2] {
    (bucket as u16).to_be_bytes()
}

fn listed_keys(mut value: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!value.is_empty()).then(|| varint::take_bytes(&mut value)))
}
