//! What a power cut would leave of a directory tree.
//!
//! A file keeps what it held at its last sync, and a directory the names that it had at its last.
//! As on Linux, a failed sync loses its bytes for good: reads still see them, but no later sync
//! writes them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rand::RngExt;
use rand::rngs::StdRng;

/// A directory's names, each with its file's inode, or `None` for a directory.
type Listing = BTreeMap<OsString, Option<u64>>;

#[derive(Default)]
pub(super) struct Platter {
    files: HashMap<u64, Contents>,
    /// Each directory as it was at its last sync, and then before each change since.
    directories: HashMap<PathBuf, Vec<Listing>>,
}

struct Contents {
    /// Outlasts the file's name, and keeps its inode from being reused.
    file: File,
    synced: Vec<u8>,
    /// How much of `synced` has not been cut off since.
    uncut_bytes: usize,
    /// Where the next sync starts to write.
    clean_bytes: usize,
}

impl Platter {
    /// To be called before a name in `directory` is created, replaced or removed.
    pub fn before_change(&mut self, directory: &Path) -> io::Result<()> {
        let listing = self.list(directory)?;
        self.directories.entry(directory.to_owned()).or_default().push(listing);
        Ok(())
    }

    /// To be called before a file is given this length.
    pub fn before_resize(&mut self, path: &Path, bytes: usize) -> io::Result<()> {
        let contents = self.contents(path)?;
        contents.uncut_bytes = contents.uncut_bytes.min(bytes);
        contents.clean_bytes = contents.clean_bytes.min(bytes);
        Ok(())
    }

    /// To be called before a file is written again from this byte on.
    pub fn before_rewrite(&mut self, path: &Path, start: usize) -> io::Result<()> {
        let contents = self.contents(path)?;
        contents.clean_bytes = contents.clean_bytes.min(start);
        Ok(())
    }

    pub fn sync(&mut self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            let listing = self.list(path)?;
            self.directories.insert(path.to_owned(), vec![listing]);
            self.forget_nameless();
            return Ok(());
        }
        let contents = self.contents(path)?;
        contents.write_back(contents.length()?)
    }

    pub fn fail_sync(&mut self, path: &Path) -> io::Result<()> {
        if !path.is_dir() {
            let contents = self.contents(path)?;
            contents.clean_bytes = contents.length()?;
        }
        Ok(())
    }

    /// Writes to `target` what is left of `directory`. With `luck`, some of what was not synced is
    /// left too: the first of a directory's changes, and the first of a file's bytes.
    pub fn salvage(
        &mut self,
        directory: &Path,
        target: &Path,
        luck: &mut Option<StdRng>,
    ) -> io::Result<()> {
        fs::create_dir(target)?;
        self.before_change(directory)?;
        let history = &self.directories[directory];
        let chosen = luck.as_mut().map_or(0, |luck| luck.random_range(0..history.len()));
        for (name, inode) in history[chosen].clone() {
            let Some(inode) = inode else {
                self.salvage(&directory.join(&name), &target.join(&name), luck)?;
                continue;
            };
            let contents = self.files.get_mut(&inode).expect("every listed file is kept");
            if let Some(luck) = luck {
                let all = contents.length()?;
                let least = contents.clean_bytes.max(contents.uncut_bytes).min(all);
                match luck.random_range(0..3) {
                    0 => {}
                    1 => contents.write_back(luck.random_range(least..=all))?,
                    _ => contents.write_back(all)?,
                }
            }
            fs::write(target.join(name), &contents.synced)?;
        }
        Ok(())
    }

    /// Syncs everything under `path`.
    pub fn sync_tree(&mut self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.sync_tree(&entry?.path()))?;
        }
        self.sync(path)
    }

    fn list(&mut self, directory: &Path) -> io::Result<Listing> {
        let mut listing = Listing::new();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            if metadata.is_file() {
                self.contents(&entry.path())?;
            }
            listing.insert(entry.file_name(), metadata.is_file().then(|| metadata.ino()));
        }
        Ok(listing)
    }

    fn contents(&mut self, path: &Path) -> io::Result<&mut Contents> {
        let file = File::open(path)?;
        let entry = self.files.entry(file.metadata()?.ino());
        Ok(entry.or_insert(Contents { file, synced: Vec::new(), uncut_bytes: 0, clean_bytes: 0 }))
    }

    fn forget_nameless(&mut self) {
        let listings = self.directories.values().flatten();
        let listed: HashSet<u64> = listings.flat_map(Listing::values).flatten().copied().collect();
        self.files.retain(|inode, contents| {
            listed.contains(inode) || contents.file.metadata().is_ok_and(|file| file.nlink() > 0)
        });
    }
}

impl Contents {
    fn length(&self) -> io::Result<usize> {
        Ok(self.file.metadata()?.len() as usize)
    }

    /// Makes the file durable with this length. What a failed sync has lost reads as zeros.
    fn write_back(&mut self, bytes: usize) -> io::Result<()> {
        let start = self.clean_bytes.min(bytes);
        self.synced.truncate(self.uncut_bytes);
        self.synced.resize(bytes, 0);
        (self.uncut_bytes, self.clean_bytes) = (bytes, bytes);
        self.file.read_exact_at(&mut self.synced[start..], start as u64)
    }
}
