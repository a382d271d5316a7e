//! Appends commits to one log file. After a failure the file is never written again.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use super::{Frame, Header, LogRecord};
use crate::files::{Files, LOG_DIRECTORY};
use crate::{Changes, Epoch, Result};

/// A commit up to this size is one write. Larger runs are written from where they lie.
const BUFFER_BYTES: usize = 256 << 10;

pub(crate) struct LogWriter {
    pub record: LogRecord,
    /// Where the last synced commit ends.
    pub committed_bytes: u64,
    file: File,
    path: PathBuf,
    buffer: Vec<u8>,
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
        let buffer = Vec::new();
        Ok(LogWriter { record, committed_bytes: 0, file, path, buffer, written_bytes: 0 })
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
        header.write(self.record.salt, &mut self.buffer);
        if self.buffer.len() + payload.len() > BUFFER_BYTES {
            self.flush(files)?;
        }
        if payload.len() <= BUFFER_BYTES {
            self.buffer.extend_from_slice(payload);
            return Ok(());
        }
        self.written_bytes += payload_bytes;
        files.write(&self.file, &self.path, payload)
    }

    fn flush(&mut self, files: &Files) -> Result<()> {
        if !self.buffer.is_empty() {
            files.write(&self.file, &self.path, &self.buffer)?;
            self.written_bytes += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }
}
