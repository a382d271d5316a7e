//! Makes a data directory of a backup.

use freshet_storage::{Loader, Space};
use freshet_types::Result;

use super::{Backup, Connectors, aftermath};
use crate::engine::{Config, Limits};
use crate::snapshot::Snapshot;
use crate::snapshot::parts::Record;
use crate::state::layout::{self, OrSqlError};

impl Backup {
    /// Fills the data directory of `config`, which no server opens unless this has succeeded. Gives
    /// what the user must know of its connectors.
    pub fn restore(
        &self,
        config: &Config,
        connectors: Connectors,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Vec<String>> {
        let loader =
            Loader::create(&config.data_dir, Limits::new(config).storage).or_sql_error()?;
        let mut filler = Filler { loader, space: layout::OBJECTS, key: Vec::new(), value: None };
        // Files are large, and the allocator would keep the room of several.
        let mut after_file = |bytes| {
            config.memory.process.iter().for_each(|process| (process.release)());
            progress(bytes);
        };
        self.read(&mut after_file, |record| filler.take(record))?;
        filler.end_entry()?;
        let mut loader = filler.loader;
        // Rows and queues name epochs, so the count goes on. What the restore changes is the next.
        let epoch = self.manifest().epoch + 1;
        let restored = Snapshot::load(loader.commit().or_sql_error()?)?;
        let (changes, notes) = aftermath::prepare(&restored, self.manifest(), epoch, connectors);
        drop(restored);
        loader.apply(changes).and_then(|()| loader.finish(epoch)).or_sql_error()?;
        Ok(notes)
    }
}

/// Turns records into writes.
struct Filler {
    loader: Loader,
    space: Space,
    /// That of the last entry.
    key: Vec<u8>,
    /// The value so far, in a space that can only take it whole.
    value: Option<Vec<u8>>,
}

impl Filler {
    fn take(&mut self, record: Record<'_>) -> Result<()> {
        if !matches!(record, Record::More(_)) {
            self.end_entry()?;
        }
        let writes = self.loader.writes(self.space).or_sql_error()?;
        match record {
            Record::Space(space) => self.space = space,
            Record::Floor(key) => writes.raise_floor(key),
            Record::Entry(key, value) => {
                key.clone_into(&mut self.key);
                match self.space.is_appendable() {
                    true => writes.put(key, value),
                    false => self.value = Some(value.to_vec()),
                }
            }
            Record::More(more) => match &mut self.value {
                Some(value) => value.extend_from_slice(more),
                None => writes.append(&self.key, more),
            },
        }
        Ok(())
    }

    fn end_entry(&mut self) -> Result<()> {
        if let Some(value) = self.value.take() {
            self.loader.writes(self.space).or_sql_error()?.put(&self.key, &value);
        }
        Ok(())
    }
}
