//! On which node of a cluster each stored entry belongs.
//!
//! An entry belongs with the worker that reads it, and so in the bucket of the key by which that
//! operator's rows are exchanged. No stored key starts with its bucket: each space instead declares
//! a locator as it is allocated, which finds the bucket in the entry. That depends only on the
//! catalog, so a store can be divided among any number of nodes, however many wrote it.
//!
//! The hash, and all that this module decides, is therefore part of the data format.

mod check;
mod distribution;
mod home;
mod key_route;
mod locator;
mod mover;
pub(crate) mod routing;

use std::collections::BTreeMap;

use freshet_catalog::{Body, Catalog, Object};
use freshet_storage::Space;
use freshet_types::Result;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::check::Checker;
pub use self::distribution::{Distribution, node_of_row};
pub(crate) use self::home::Home;
pub(crate) use self::locator::Locator;
pub use self::mover::{Mover, Step, receive};
use crate::dataflow::blueprint;
use crate::operators::Setup;
use crate::state::layout::Spaces;
use crate::threads::STACK_BYTES;
use crate::{connect, panics};

/// Keys fall into this many buckets, which are dealt out to the nodes and their workers in ranges.
pub const BUCKETS: u64 = 1024;

/// So much of a key chooses its bucket. Storage keeps only the start of a long one.
const HASHED_BYTES: usize = 1024;

/// The bucket of the rows that are exchanged by this key; the first for a key of no columns.
#[inline]
pub(crate) fn bucket(key: &[u8]) -> u64 {
    // The high bits, because the operators' hash tables place keys by the low ones.
    if key.is_empty() { 0 } else { (xxh3_64(&key[..key.len().min(HASHED_BYTES)]) >> 32) % BUCKETS }
}

/// Which of so many nodes, or of so many workers, has a bucket.
#[inline]
pub(crate) fn holder(bucket: u64, count: usize) -> usize {
    (bucket * count as u64 / BUCKETS) as usize
}

/// Where the entries of a database belong.
pub struct Placement {
    /// Any other space is on the first node.
    locators: BTreeMap<Space, Locator>,
}

impl Placement {
    /// For the database that has this catalog.
    pub fn new(catalog: &Catalog) -> Result<Placement> {
        let mut locators = BTreeMap::new();
        for object in catalog.user_objects() {
            let declare = || panics::contain(|| declared(object, catalog));
            match stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, declare) {
                Ok(spaces) => locators.extend(spaces.spread().cloned()),
                // Nothing will read its entries again.
                Err(_) if object.has_failed() => {}
                Err(error) => return Err(error.context(format_args!("in {object}"))),
            }
        }
        Ok(Placement { locators })
    }

    /// Gives `place` the node, among `nodes`, on which an entry belongs, with its key and value.
    /// An entry that serves several nodes is given as several, under longer keys.
    pub fn divide(
        &self,
        space: Space,
        key: &[u8],
        value: &[u8],
        nodes: usize,
        place: impl FnMut(usize, &[u8], &[u8]),
    ) -> Result<()> {
        self.locators.get(&space).unwrap_or(&Locator::FIRST).divide(key, value, nodes, place)
    }

    /// Whether any node but the first may have entries of `space`.
    fn spreads(&self, space: Space) -> bool {
        self.locators.contains_key(&space)
    }
}

/// The spaces of an object's dataflow, which is the same on a cluster of any size.
fn declared(object: &Object, catalog: &Catalog) -> Result<Spaces> {
    let spaces = Spaces::new(object.id);
    let mut setup = Setup { spaces, durable: true, workers: 2, nodes: 2, ..Setup::one_shot() };
    match (&object.body, connect::sink(object)?) {
        (Body::View(plan), _) => drop(blueprint::view(object, plan, catalog, &mut setup)?),
        (Body::TableSink { plan, .. }, _) => {
            drop(blueprint::changes(object.id, plan, catalog, &mut setup)?)
        }
        (Body::Sink { from, .. }, Some(sink)) => {
            drop(blueprint::sink(object, catalog.require(*from)?, &sink, &mut setup))
        }
        _ => {}
    }
    Ok(setup.spaces)
}
