//! Makes a data directory of a backup: the whole database, or one node's share of it.
//!
//! Each node reads all of the backup and keeps what is its own. They need not talk, since the
//! place of an entry, the epoch and the name of the new cluster all follow from the backup.

use freshet_storage::{Changes, Loader, RunBuilder, Snapshot as Version, Space};
use freshet_types::{Result, error};
use xxhash_rust::xxh3::xxh3_64;

use super::{Backup, Connectors, aftermath};
use crate::cluster::mark_restored;
use crate::engine::{Config, Limits};
use crate::placement::{BUCKETS, Placement};
use crate::snapshot::Snapshot;
use crate::snapshot::parts::Record;
use crate::state::layout::{self, OrSqlError};

/// Which node a directory is for.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Counted from 0.
    pub node: usize,
    /// How many hold data. A server that runs alone is the only one.
    pub nodes: usize,
}

impl Backup {
    /// Fills the data directory of `config`, which no server opens unless this has succeeded. On
    /// node 0, gives what the user must know of the connectors.
    pub fn restore(
        &self,
        config: &Config,
        share: Share,
        connectors: Connectors,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Vec<String>> {
        let Share { node, nodes } = share;
        if node >= nodes || nodes as u64 > BUCKETS {
            return Err(error!(InvalidParameterValue, "cannot restore node {node} of {nodes}")
                .with_detail(format!(
                    "Nodes are counted from 0, and there are at most {BUCKETS}."
                )));
        }
        let storage = Limits::new(config).storage;
        let mut filler =
            Filler::new(Loader::create(&config.data_dir, storage).or_sql_error()?, share);
        // Files are large, and the allocator would keep the room of several.
        let mut after_file = |bytes| {
            config.memory.process.iter().for_each(|process| (process.release)());
            progress(bytes);
        };
        self.read(&mut after_file, |record| filler.take(record))?;
        let mut loader = filler.finish()?;
        // Rows and queues name epochs, so the count goes on. What the restore changes is the next.
        let (manifest, epoch) = (self.manifest(), self.manifest().epoch + 1);
        let (mut changes, notes) = match node {
            0 => {
                let restored = Snapshot::load(loader.commit().or_sql_error()?)?;
                aftermath::prepare(&restored, manifest, epoch, connectors)?
            }
            _ => (Changes::default(), Vec::new()),
        };
        changes.add(mark_restored(xxh3_64(manifest.id.as_bytes()), node, nodes));
        loader.apply(changes).and_then(|()| loader.finish(epoch)).or_sql_error()?;
        Ok(notes)
    }
}

/// Turns records into the writes of one node.
struct Filler {
    loader: Loader,
    share: Share,
    /// On a cluster: the catalog, until all of it has been read. Then there is a `placement`.
    objects: Option<RunBuilder>,
    placement: Option<Placement>,
    space: Space,
    /// That of the last entry.
    key: Vec<u8>,
    rest: Rest,
}

/// What becomes of the rest of the last entry's value.
enum Rest {
    /// It joins this, in a space that can only take a value whole.
    Gathered(Vec<u8>),
    Appended,
    Skipped,
}

impl Filler {
    fn new(loader: Loader, share: Share) -> Filler {
        let space = layout::OBJECTS;
        let objects = (share.nodes > 1).then(|| RunBuilder::new(space));
        let (key, rest) = (Vec::new(), Rest::Skipped);
        Filler { loader, share, objects, placement: None, space, key, rest }
    }

    fn take(&mut self, record: Record<'_>) -> Result<()> {
        if !matches!(record, Record::More(_)) {
            self.end_entry()?;
        }
        match record {
            Record::Space(space) => self.enter(space)?,
            Record::Floor(key) => self.loader.writes(self.space).or_sql_error()?.raise_floor(key),
            Record::Entry(key, value) => {
                key.clone_into(&mut self.key);
                self.rest = match self.space.is_appendable() {
                    false => Rest::Gathered(value.to_vec()),
                    true if self.put(value)? => Rest::Appended,
                    true => Rest::Skipped,
                };
            }
            Record::More(more) => match &mut self.rest {
                Rest::Gathered(value) => value.extend_from_slice(more),
                Rest::Appended => {
                    self.loader.writes(self.space).or_sql_error()?.append(&self.key, more)
                }
                Rest::Skipped => {}
            },
        }
        Ok(())
    }

    fn enter(&mut self, space: Space) -> Result<()> {
        self.space = space;
        if let Some(objects) = self.objects.take_if(|_| space != layout::OBJECTS) {
            let catalog = Snapshot::load(Version::empty().with(&[objects.finish()]))?;
            self.placement = Some(Placement::new(catalog.catalog())?);
        }
        Ok(())
    }

    fn end_entry(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.rest, Rest::Skipped) {
            Rest::Gathered(value) => self.put(&value).map(drop),
            Rest::Appended | Rest::Skipped => Ok(()),
        }
    }

    /// Stores what this node has of the last entry, and says whether that is anything. In an
    /// appendable space the key alone decides, so `value` may be just the start.
    fn put(&mut self, value: &[u8]) -> Result<bool> {
        let (writes, mut is_kept) = (self.loader.writes(self.space).or_sql_error()?, false);
        let mut keep = |node: usize, key: &[u8], value: &[u8]| {
            if node == self.share.node {
                writes.put(key, value);
                is_kept = true;
            }
        };
        match &self.placement {
            Some(placement) => {
                placement.divide(self.space, &self.key, value, self.share.nodes, keep)?
            }
            None => keep(0, &self.key, value),
        }
        self.objects.iter_mut().for_each(|objects| objects.put(&self.key, value));
        Ok(is_kept)
    }

    fn finish(mut self) -> Result<Loader> {
        self.end_entry().map(|()| self.loader)
    }
}
