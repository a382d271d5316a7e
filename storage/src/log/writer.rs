//! Appends commits to one log file. After a failure the file is never written again.
//!
//! The log is not read while the store runs, so the bulk of a large commit goes past the system's
//! cache. Filling the cache would take several times the CPU of all the rest of the commit.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::PathBuf;

use super::{Frame, Header, LogRecord};
use crate::files::{Files, LOG_DIRECTORY, PAGE_BYTES};
use crate::{Changes, Epoch, Result};

const BUFFER_BYTES: usize = 1 << 20;
/// Less than this is not worth a wait for the disk, so such a commit is one write.
const MIN_UNCACHED_BYTES: usize = 256 << 10;

pub(crate) struct LogWriter {
    pub record: LogRecord,
    /// Where the last synced commit ends.
    pub committed_bytes: u64,
    file: File,
    path: PathBuf,
    buffer: Vec<u8>,
    /// The whole pages of `buffer`, which are all that is used of it.
    pages: Range<usize>,
    /// What is yet to be written. Each byte has the place in its page that it will have in the file.
    pending: Range<usize>,
    written_bytes: u64,
}

impl LogWriter {
    /// Durably creates an empty file, which counts only once a manifest names it.
    pub fn create(files: &Files, first_epoch: Epoch) -> Result<LogWriter> {
        let number = files.take_number();
        let path = files.log_path(number);
        let file = files.create(&path)?;
        (files.sync(&file, &path))
            .and_then(|()| files.sync_directory(&files.root.join(LOG_DIRECTORY)))
            .inspect_err(|_| files.discard(&path))?;
        let salt = RandomState::new().hash_one(number) as u32;
        let record = LogRecord { number, salt, first_epoch, closed_bytes: None };
        let buffer = vec![0; BUFFER_BYTES + PAGE_BYTES];
        let start = buffer.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        let (pages, pending) = (start..start + BUFFER_BYTES, start..start);
        let (committed_bytes, written_bytes) = (0, 0);
        Ok(LogWriter { record, committed_bytes, file, path, buffer, pages, pending, written_bytes })
    }

    /// Writes and syncs one commit.
    pub fn commit(&mut self, files: &Files, epoch: Epoch, changes: &Changes) -> Result<()> {
        let result = self.write_commit(files, epoch, changes);
        if result.is_ok() {
            self.committed_bytes = self.written_bytes;
        } else if let Err(error) = files.cut(&self.path, self.committed_bytes) {
            // Recovery cuts again. This early try is for a crash before then, after which a
            // commit that was reported as failed should not come back.
            tracing::warn!("{error}");
        }
        result
    }

    /// Begins the commit of `epoch`, without a sync.
    pub fn start(&mut self, files: &Files, epoch: Epoch) -> Result<()> {
        self.write_frame(files, epoch, Frame::Start, &[])?;
        self.flush(files)
    }

    fn write_commit(&mut self, files: &Files, epoch: Epoch, changes: &Changes) -> Result<()> {
        for run in &changes.runs {
            if !run.encoded().is_empty() {
                self.write_frame(files, epoch, Frame::Run(run.space()), run.encoded())?;
            }
            if let Some(floor) = run.floor() {
                self.write_frame(files, epoch, Frame::Floor(run.space()), floor)?;
            }
        }
        for &space in &changes.dropped {
            self.write_frame(files, epoch, Frame::Drop(space), &[])?;
        }
        self.write_frame(files, epoch, Frame::End, &[])?;
        self.flush(files)?;
        files.sync(&self.file, &self.path)
    }

    fn write_frame(
        &mut self,
        files: &Files,
        epoch: Epoch,
        frame: Frame,
        payload: &[u8],
    ) -> Result<()> {
        let payload_bytes = payload.len() as u64;
        let payload_checksum = crc32fast::hash(payload);
        let header = Header { frame, epoch, payload_bytes, payload_checksum };
        self.push(files, &header.encode(self.record.salt))?;
        self.push(files, payload)
    }

    fn push(&mut self, files: &Files, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = &mut self.buffer[self.pending.end..self.pages.end];
            let (taken, rest) = bytes.split_at(bytes.len().min(room.len()));
            room[..taken.len()].copy_from_slice(taken);
            (self.pending.end, bytes) = (self.pending.end + taken.len(), rest);
            if self.pending.end == self.pages.end {
                self.flush(files)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, files: &Files) -> Result<()> {
        let (file, path, pending) = (&self.file, &self.path, &self.buffer[self.pending.clone()]);
        let write = |bytes: &[u8]| match bytes {
            [] => Ok(()),
            _ => files.write(file, path, bytes),
        };
        if pending.len() < MIN_UNCACHED_BYTES {
            write(pending)?;
        } else {
            let (head, rest) =
                pending.split_at(self.written_bytes.wrapping_neg() as usize % PAGE_BYTES);
            let (pages, tail) = rest.split_at(rest.len() / PAGE_BYTES * PAGE_BYTES);
            write(head)?;
            files.write_uncached(file, path, pages)?;
            write(tail)?;
        }
        self.written_bytes += pending.len() as u64;
        let start = self.pages.start + self.written_bytes as usize % PAGE_BYTES;
        self.pending = start..start;
        Ok(())
    }
}
