//! A table: a run on disk, in the table format of `lsm-tree`, which no other module sees.
//!
//! The file never changes, and every block is checked against its checksum when it is read. The
//! format has no empty keys and no appends, so each key is stored behind one zero byte, and each
//! value behind one byte that tells a put from an append. Compression is off: it would take more
//! CPU than the rest of a fold.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lsm_tree::table::Writer;
use lsm_tree::table::filter::standard_bloom;
use lsm_tree::{Cache, Checksum, DescriptorTable, InternalValue, SeqNo, Slice, ValueType};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::files::{FileOperation, Files};
use crate::merge::Merge;
use crate::run::{Entry, Kind, key_prefix};
use crate::{Error, Result, Space};

const KEY_LEAD: u8 = 0;
const BLOCK_BYTES: u32 = 8 << 10;
const MAX_OPEN_FILES: usize = 128;

/// A table is synced in pieces of this size, because a commit's sync may have to wait for it.
const SYNC_BYTES: usize = 2 << 20;
/// The format counts a block's bytes in 32 bits. Only appends to one key can add up to this.
const MAX_JOINED_VALUE_BYTES: usize = i32::MAX as usize;
/// Covers the table of contents, which `lsm-tree` parses before it has verified it.
const TAIL_BYTES: u64 = 1024;

/// The tables of every space that has any, oldest first.
pub(crate) type Tables = BTreeMap<Space, Vec<Arc<Table>>>;

/// What the manifest knows of a table.
#[derive(Copy, Clone)]
pub(crate) struct TableRecord {
    pub number: u64,
    pub bytes: u64,
    pub checksum: u128,
    pub tail_checksum: u64,
    /// The [`key_prefix`] of the entry before which about half of the bytes lie.
    pub middle: u128,
}

/// The blocks and file descriptors that all tables of a store share.
pub(crate) struct TableCache {
    blocks: Arc<Cache>,
    descriptors: Arc<DescriptorTable>,
}

impl TableCache {
    pub fn new(bytes: u64) -> TableCache {
        TableCache {
            blocks: Arc::new(Cache::with_capacity_bytes(bytes)),
            descriptors: Arc::new(DescriptorTable::new(MAX_OPEN_FILES)),
        }
    }
}

pub(crate) struct Table {
    pub record: TableRecord,
    file: lsm_tree::Table,
}

impl Table {
    /// Checks the file's length, tail and index root. Writes nothing.
    pub fn open(files: &Files, cache: &TableCache, record: TableRecord) -> Result<Arc<Table>> {
        let path = files.table_path(record.number);
        let (bytes, tail_checksum) = measure(&path)?;
        if bytes != record.bytes {
            let reason = format!("it has {bytes} bytes instead of {}", record.bytes);
            return Err(Error::damaged(&path, reason));
        }
        if tail_checksum != record.tail_checksum {
            return Err(Error::damaged(&path, "its last bytes do not match their checksum"));
        }
        let (sequence_number, tree_id, pin_filter, pin_index) = (0, 0, false, false);
        let file = lsm_tree::Table::recover(
            path.clone(),
            Checksum::from_raw(record.checksum),
            sequence_number,
            tree_id,
            cache.blocks.clone(),
            Some(cache.descriptors.clone()),
            pin_filter,
            pin_index,
        );
        Ok(Arc::new(Table { record, file: file.map_err(|error| read_error(&path, error))? }))
    }

    /// Writes and syncs a new table, unless `merge` is empty. A failure leaves no file behind.
    pub fn write(
        files: &Files,
        cache: &TableCache,
        merge: Merge,
        stop: &AtomicBool,
    ) -> Result<Option<Arc<Table>>> {
        let number = files.take_number();
        let path = files.table_path(number);
        let write = || {
            let Some(middle) = write_file(files, &path, number, merge, stop)? else {
                return Ok(None);
            };
            // The writer's own checksum counts bytes twice when the system takes a write in parts.
            let checksum = checksum_file(&path, stop)?;
            let (bytes, tail_checksum) = measure(&path)?;
            let record = TableRecord { number, bytes, checksum, tail_checksum, middle };
            Table::open(files, cache, record).map(Some)
        };
        write().inspect_err(|_| files.discard(&path))
    }

    /// Reads the whole file and compares it with its checksum.
    pub fn verify(&self) -> Result<()> {
        if checksum_file(self.path(), &AtomicBool::new(false))? != self.record.checksum {
            return Err(Error::damaged(self.path(), "it does not match its checksum"));
        }
        Ok(())
    }

    /// Has the file deleted once its last reader is gone. No manifest may name it any more.
    pub fn retire(&self) {
        self.file.is_deleted.store(true, Ordering::Release);
    }

    pub fn entries(&self) -> u64 {
        self.file.metadata.item_count
    }

    pub fn deletes(&self) -> u64 {
        self.file.metadata.tombstone_count
    }

    /// Whether `floor` hides all of it.
    pub fn is_below(&self, floor: &[u8]) -> bool {
        self.file.metadata.key_range.max()[1..] < *floor
    }

    /// Whether `floor` hides at least about half of it.
    pub fn is_mostly_below(&self, floor: &[u8]) -> bool {
        self.record.middle < key_prefix(floor) || self.is_below(floor)
    }

    pub fn get(&self, probe: &Probe) -> Result<Option<TableEntry>> {
        if !self.file.metadata.key_range.contains_key(&probe.key) {
            return Ok(None);
        }
        let found = self.file.get(&probe.key, SeqNo::MAX, probe.hash);
        Ok(found.map_err(|error| read_error(self.path(), error))?.map(TableEntry))
    }

    /// A cursor that reads through the block cache.
    pub fn cursor(self: &Arc<Table>, from: Bound<&[u8]>) -> TableCursor {
        let from = from.map(|key| behind(KEY_LEAD, key, &mut Vec::new()));
        let entries = Box::new(self.file.range((from, Bound::Unbounded)));
        TableCursor { entries, current: None, table: self.clone() }
    }

    /// A cursor over the whole file that leaves the block cache to those who will read again.
    pub fn uncached_cursor(self: &Arc<Table>) -> Result<TableCursor> {
        let entries = Box::new(self.file.scan().map_err(|error| read_error(self.path(), error))?);
        Ok(TableCursor { entries, current: None, table: self.clone() })
    }

    fn path(&self) -> &Path {
        &self.file.path
    }
}

/// Returns [`TableRecord::middle`], unless there was nothing to write. Then no file is left.
fn write_file(
    files: &Files,
    path: &Path,
    number: u64,
    mut merge: Merge,
    stop: &AtomicBool,
) -> Result<Option<u128>> {
    let failed = |error| match error {
        lsm_tree::Error::Io(cause) => Error::io("write to file", path, cause),
        other => Error::io("write to file", path, io::Error::other(other)),
    };
    files.announce(FileOperation::Create, path)?;
    // Partitioning lets the index and the filter live in the cache, whatever the table's size.
    let mut writer = Writer::new(PathBuf::from(path), number, 0)
        .map_err(failed)?
        .use_data_block_size(BLOCK_BYTES)
        .use_partitioned_index()
        .use_partitioned_filter();
    files.announce(FileOperation::Write, path)?;
    let file = File::open(path).map_err(|cause| failed(cause.into()))?;
    let (mut scratch, mut unsynced_bytes) = (Vec::new(), 0);
    let mut samples = Samples { taken: Vec::new(), bytes: 0, stride: 1 };
    while let Some(Entry { kind, key, value }) = merge.advance()? {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Abandoned);
        }
        if value.len() > MAX_JOINED_VALUE_BYTES {
            return Err(Error::ValueTooLong { bytes: value.len() });
        }
        samples.pass(key, key.len() + value.len());
        unsynced_bytes += key.len() + value.len();
        if unsynced_bytes >= SYNC_BYTES {
            unsynced_bytes = 0;
            file.sync_data().map_err(|cause| failed(cause.into()))?;
        }
        let (value, value_type) = match kind {
            Kind::Delete => (Slice::empty(), ValueType::Tombstone),
            _ => (behind(kind as u8, value, &mut scratch), ValueType::Value),
        };
        let key = behind(KEY_LEAD, key, &mut scratch);
        writer.write(InternalValue::from_components(key, value, 0, value_type)).map_err(failed)?;
    }
    files.announce(FileOperation::Sync, path)?;
    // This syncs both the file and its directory.
    Ok(writer.finish().map_err(failed)?.map(|_| samples.middle()))
}

/// Keys from all over a table whose size is not known beforehand.
struct Samples {
    /// How many bytes came before a key, and its prefix.
    taken: Vec<(usize, u128)>,
    bytes: usize,
    /// The least distance between two samples.
    stride: usize,
}

impl Samples {
    const MAX: usize = 64;

    fn pass(&mut self, key: &[u8], bytes: usize) {
        if self.taken.last().is_none_or(|last| self.bytes - last.0 >= self.stride) {
            self.taken.push((self.bytes, key_prefix(key)));
        }
        self.bytes += bytes;
        if self.taken.len() == Self::MAX {
            self.stride = 2 * self.bytes / Self::MAX;
            self.taken.dedup_by(|next, kept| next.0 - kept.0 < self.stride);
        }
    }

    fn middle(&self) -> u128 {
        self.taken.iter().rfind(|(before, _)| *before <= self.bytes / 2).map_or(0, |it| it.1)
    }
}

/// `bytes` behind one leading byte.
fn behind(lead: u8, bytes: &[u8], scratch: &mut Vec<u8>) -> Slice {
    scratch.clear();
    scratch.push(lead);
    scratch.extend_from_slice(bytes);
    Slice::new(scratch)
}

fn checksum_file(path: &Path, stop: &AtomicBool) -> Result<u128> {
    let failed = |cause| Error::reading(path, cause);
    let mut file = File::open(path).map_err(failed)?;
    let mut hasher = Xxh3Default::new();
    let mut buffer = vec![0; 64 << 10];
    while !stop.load(Ordering::Relaxed) {
        match file.read(&mut buffer).map_err(failed)? {
            0 => return Ok(hasher.digest128()),
            bytes => hasher.update(&buffer[..bytes]),
        }
    }
    Err(Error::Abandoned)
}

/// The file's length and the checksum of its tail.
fn measure(path: &Path) -> Result<(u64, u64)> {
    let read = || {
        let file = File::open(path)?;
        let bytes = file.metadata()?.len();
        let mut tail = vec![0; bytes.min(TAIL_BYTES) as usize];
        file.read_exact_at(&mut tail, bytes.saturating_sub(TAIL_BYTES))?;
        Ok((bytes, xxh3_64(&tail)))
    };
    read().map_err(|cause| Error::reading(path, cause))
}

fn read_error(path: &Path, error: lsm_tree::Error) -> Error {
    match error {
        lsm_tree::Error::Io(cause) => Error::reading(path, cause),
        lsm_tree::Error::ChecksumMismatch { .. } => {
            Error::damaged(path, "a block does not match its checksum")
        }
        _ => Error::damaged(path, "a block is malformed"),
    }
}

/// A key prepared once for look-ups in several tables.
pub(crate) struct Probe {
    key: SmallVec<[u8; 128]>,
    hash: u64,
}

impl Probe {
    pub fn new(key: &[u8]) -> Probe {
        let mut stored = SmallVec::from_slice(&[KEY_LEAD]);
        stored.extend_from_slice(key);
        Probe { hash: standard_bloom::Builder::get_hash(&stored), key: stored }
    }
}

/// An entry that keeps its block alive.
pub(crate) struct TableEntry(InternalValue);

impl TableEntry {
    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        let key = self.0.key.user_key.get(1..).unwrap_or_default();
        match self.0.value.split_first() {
            None => Entry { kind: Kind::Delete, key, value: &[] },
            Some((&tag, value)) if tag == Kind::Append as u8 => {
                Entry { kind: Kind::Append, key, value }
            }
            Some((_, value)) => Entry { kind: Kind::Put, key, value },
        }
    }
}

pub(crate) struct TableCursor {
    entries: Box<dyn Iterator<Item = lsm_tree::Result<InternalValue>> + Send>,
    current: Option<TableEntry>,
    /// Keeps the file from being deleted.
    table: Arc<Table>,
}

impl TableCursor {
    pub fn advance(&mut self) -> Result<bool> {
        let next = self.entries.next().transpose();
        self.current = next.map_err(|error| read_error(self.table.path(), error))?.map(TableEntry);
        Ok(self.current.is_some())
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.current.as_ref().map(TableEntry::entry)
    }
}
