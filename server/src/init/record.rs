//! Which statement of the `--init` file each object was last made to agree with.
//!
//! It is a file of its own, and so may lag behind the catalog. That is safe because an entry is
//! blanked before its object changes, and without one the object is compared with its statement.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::warn;

const FILE: &str = "init-record";
const DRAFT: &str = "init-record.new";

pub struct Record {
    data_dir: PathBuf,
    /// The digest of a statement, by the label of its object. It is blank if it is not known.
    digests: BTreeMap<String, String>,
}

impl Record {
    pub fn read(data_dir: &Path) -> Record {
        let path = data_dir.join(FILE);
        let digests = std::fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        let digests = digests.unwrap_or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                warn!("could not read {}, so every object is compared: {error}", path.display());
            }
            BTreeMap::new()
        });
        Record { data_dir: data_dir.to_owned(), digests }
    }

    pub fn labels(&self) -> Vec<String> {
        self.digests.keys().cloned().collect()
    }

    /// The digest of the statement that was last applied to an object, unless that is not known.
    pub fn get(&self, label: &str) -> Option<&str> {
        self.digests.get(label).map(String::as_str).filter(|digest| !digest.is_empty())
    }

    /// Durably forgets what was applied to an object that is about to change.
    pub fn blank(&mut self, label: &str) -> Result<()> {
        if self.get(label).is_none() {
            return Ok(());
        }
        self.digests.insert(label.to_owned(), String::new());
        self.write()
    }

    /// Sets or removes an entry. If that cannot be written, the next start has only more to compare.
    pub fn set(&mut self, label: &str, digest: Option<&str>) {
        let before = match digest {
            Some(digest) => self.digests.insert(label.to_owned(), digest.to_owned()),
            None => self.digests.remove(label),
        };
        if before.as_deref() != digest
            && let Err(error) = self.write()
        {
            warn!("{error:#}");
        }
    }

    fn write(&self) -> Result<()> {
        let (path, draft) = (self.data_dir.join(FILE), self.data_dir.join(DRAFT));
        let write = || -> io::Result<()> {
            let mut file = std::fs::File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&self.digests)?)?;
            file.sync_all()?;
            std::fs::rename(&draft, &path)?;
            std::fs::File::open(&self.data_dir)?.sync_all()
        };
        write().with_context(|| format!("could not write {}", path.display()))
    }
}
