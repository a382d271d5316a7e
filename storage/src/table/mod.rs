//! A table: a run on disk. The file never changes, and nothing is used before its checksum matches.
//!
//! The file is a B-tree that was written from left to right. Its leaves are blocks of entries, and
//! each block of the level above them has a Bloom filter. Only the root stays in memory, so a table
//! of any size takes a few kilobytes outside the cache. A long value lies outside the tree, in
//! chunks, so that neither merging nor reading it needs it whole.
//!
//! Nothing is compressed: that would take more CPU than all the rest of a fold.

mod block;
mod cache;
mod cursor;
mod pins;
mod writer;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use xxhash_rust::xxh3::Xxh3Default;

pub(crate) use self::block::CHECKSUM_BYTES;
use self::block::{Block, CHUNK_BYTES, Pointer, Reference, Summary};
pub(crate) use self::cache::{Part, TableCache};
pub(crate) use self::cursor::TableCursor;
use self::pins::Pins;
use crate::entry::{Entry, key_prefix};
use crate::files::Files;
use crate::filter::{self, Probe};
use crate::{Error, Result, Space};

/// One look-up in this many is counted, because threads contend for the counter.
const VISIT_SAMPLE: u64 = 16;

/// The tables of every space that has any, oldest first.
pub(crate) type Tables = BTreeMap<Space, Vec<Arc<Table>>>;

/// What the manifest knows of a table.
#[derive(Copy, Clone)]
pub(crate) struct TableRecord {
    pub number: u64,
    pub bytes: u64,
    /// The length of the summary, with which the file ends.
    pub summary_bytes: u64,
    /// The XXH3 of the whole file.
    pub checksum: u64,
}

pub(crate) struct Table {
    pub record: TableRecord,
    pub opened_at: Instant,
    path: PathBuf,
    summary: Summary,
    root: Part,
    pins: Pins,
    cache: Arc<TableCache>,
    /// About how many look-ups have had to consult it.
    visits: AtomicU64,
    retired: AtomicBool,
}

/// The length of the value that a table's entry holds or refers to.
#[inline]
pub(crate) fn value_bytes(entry: Entry) -> u64 {
    if entry.is_reference { Reference::decode(entry.value).bytes } else { entry.value.len() as u64 }
}

impl Table {
    /// Checks the file's length, summary and root. Writes nothing.
    pub fn open(files: &Files, cache: &Arc<TableCache>, record: TableRecord) -> Result<Arc<Table>> {
        let path = files.table_path(record.number);
        let failed = |cause| Error::reading(&path, cause);
        let file = File::open(&path).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len();
        if bytes != record.bytes {
            let reason = format!("it has {bytes} bytes instead of {}", record.bytes);
            return Err(Error::damaged(&path, reason));
        }
        let read_before = |end: u64, bytes: u64| {
            let too_short = || Error::damaged(&path, "it is shorter than its parts");
            let start = end.checked_sub(bytes).ok_or_else(too_short)?;
            let mut part = vec![0; bytes as usize];
            file.read_exact_at(&mut part, start).map_err(failed)?;
            check(&path, record.number, start, &part).map(|()| part)
        };
        let summary = Summary::parse(block::contents(&read_before(bytes, record.summary_bytes)?))
            .ok_or_else(|| Error::damaged(&path, "its summary is malformed"))?;
        let root = read_before(bytes - record.summary_bytes, summary.root_bytes)?.into();
        let (opened_at, cache) = (Instant::now(), cache.clone());
        let (pins, visits, retired) = Default::default();
        Ok(Arc::new(Table { record, opened_at, path, summary, root, pins, cache, visits, retired }))
    }

    /// Reads the whole file and compares it with its checksum.
    pub fn verify(&self) -> Result<()> {
        let failed = |cause| Error::reading(&self.path, cause);
        let mut file = File::open(&self.path).map_err(failed)?;
        let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; 64 << 10]);
        while let bytes @ 1.. = file.read(&mut buffer).map_err(failed)? {
            hasher.update(&buffer[..bytes]);
        }
        if hasher.digest() != self.record.checksum {
            return Err(Error::damaged(&self.path, "it does not match its checksum"));
        }
        Ok(())
    }

    /// Has the file deleted once its last reader is gone. No manifest may name it any more.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub fn entries(&self) -> u64 {
        self.summary.entries
    }

    pub fn deletes(&self) -> u64 {
        self.summary.deletes
    }

    /// About how many look-ups have had to consult it. A scan counts as several.
    pub fn visits(&self) -> u64 {
        self.visits.load(Ordering::Relaxed)
    }

    /// Whether `floor` hides all of it.
    pub fn is_below(&self, floor: &[u8]) -> bool {
        *self.summary.last_key < *floor
    }

    /// Whether `floor` hides at least about half of it.
    pub fn is_mostly_below(&self, floor: &[u8]) -> bool {
        self.summary.middle < key_prefix(floor) || self.is_below(floor)
    }

    /// The block that has the key's entry, and the entry's offset in it.
    pub fn find(&self, probe: Probe) -> Result<Option<(Part, usize)>> {
        if self.is_below(probe.key) || *probe.key < *self.summary.first_key {
            return Ok(None);
        }
        if probe.hash.is_multiple_of(VISIT_SAMPLE) {
            self.visits.fetch_add(VISIT_SAMPLE, Ordering::Relaxed);
        }
        let mut block = Cow::Borrowed(&self.root);
        for depth in 0..self.summary.height {
            let index = Block::new(&block);
            let position = index.position(probe.key);
            let pointer = Pointer::decode(Entry::at(index.entries, index.offset(position)).value);
            let child = (depth == 0).then(|| self.pins.child(position, index.len(), &self.cache));
            let pins = child.flatten().map(|child| (&child.filter, &child.block)).unzip();
            if let Some(filter) = pointer.filter()
                && !filter::admits(block::contents(&self.part(filter, pins.0)?), probe.hash)
            {
                return Ok(None);
            }
            block = self.part(pointer, pins.1)?;
        }
        let offset = Block::new(&block).seek(probe.key);
        Ok((Entry::at(&block, offset).key == probe.key).then(|| (block.into_owned(), offset)))
    }

    /// A part from its pin if it has one, and otherwise from the cache.
    #[inline]
    fn part<'a>(&self, pointer: Pointer, pin: Option<&'a OnceLock<Part>>) -> Result<Cow<'a, Part>> {
        if let Some(part) = pin.and_then(OnceLock::get) {
            return Ok(Cow::Borrowed(part));
        }
        let part = self.cached_part(pointer)?;
        if pin.is_some_and(|pin| self.pins.fill(pin, part.len(), &self.cache, || part.clone())) {
            self.cache.parts.remove(&(self.record.number, pointer.offset));
        }
        Ok(Cow::Owned(part))
    }

    /// Adds to `out` a range that lies within the value of one of its entries.
    pub fn read_value(&self, entry: Entry, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if !entry.is_reference {
            out.extend_from_slice(&entry.value[range.start as usize..range.end as usize]);
            return Ok(());
        }
        let Reference { offset, bytes } = Reference::decode(entry.value);
        for chunk in range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES) {
            let (first, start) = (chunk * CHUNK_BYTES, out.len());
            let offset = offset + chunk * (CHUNK_BYTES + CHECKSUM_BYTES as u64);
            out.resize(start + CHUNK_BYTES.min(bytes - first) as usize + CHECKSUM_BYTES, 0);
            (self.read_at(offset, &mut out[start..]))
                .and_then(|()| self.check(offset, &out[start..]))
                .inspect_err(|_| out.truncate(start))?;
            out.truncate(start + CHUNK_BYTES.min(range.end - first) as usize);
            out.drain(start..start + range.start.saturating_sub(first) as usize);
        }
        Ok(())
    }

    fn cached_part(&self, pointer: Pointer) -> Result<Part> {
        let key = (self.record.number, pointer.offset);
        if let Some(part) = self.cache.parts.get(&key) {
            return Ok(part);
        }
        let part = self.read_part(pointer)?;
        self.cache.parts.insert(key, part.clone());
        Ok(part)
    }

    fn read_part(&self, pointer: Pointer) -> Result<Part> {
        let mut part = zeros(pointer.bytes as usize);
        self.read_at(pointer.offset, Arc::make_mut(&mut part))?;
        self.check(pointer.offset, &part).map(|()| part)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let open = || File::open(&self.path).map(Arc::new);
        (self.cache.files.get_or_insert_with(&self.record.number, open))
            .and_then(|file| file.read_exact_at(out, offset))
            .map_err(|cause| Error::reading(&self.path, cause))
    }

    fn check(&self, offset: u64, part: &[u8]) -> Result<()> {
        check(&self.path, self.record.number, offset, part)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.pins.release(&self.cache);
        self.cache.files.remove(&self.record.number);
        // If this fails, the next start deletes it.
        if *self.retired.get_mut()
            && let Err(cause) = fs::remove_file(&self.path)
        {
            tracing::warn!("{}", Error::io("remove file", &self.path, cause));
        }
    }
}

fn zeros(bytes: usize) -> Part {
    std::iter::repeat_n(0, bytes).collect()
}

fn check(path: &Path, table: u64, offset: u64, part: &[u8]) -> Result<()> {
    match part.split_last_chunk() {
        Some((contents, stored)) if block::checksum(table, offset, contents) == *stored => Ok(()),
        _ => {
            let reason = format!("the block at byte {offset} does not match its checksum");
            Err(Error::damaged(path, reason))
        }
    }
}
