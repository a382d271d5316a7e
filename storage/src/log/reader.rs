//! Reads a log file back, and tells a torn tail from damage. Writes nothing.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use super::{Frame, HEADER_BYTES, Header, LogRecord};
use crate::run::Entries;
use crate::{Changes, Epoch, Error, Result, Run};

const BUFFER_BYTES: usize = 256 << 10;

/// How a log file ends.
#[derive(Default)]
pub(crate) struct Tail {
    /// Where the last whole commit lies.
    pub last_commit: Range<u64>,
    /// Whether the epoch after that had begun.
    pub has_sequel: bool,
}

/// Passes each whole commit to `apply`, in order.
pub(crate) fn replay(path: &Path, log: LogRecord, mut apply: impl FnMut(Changes)) -> Result<Tail> {
    let failed = |cause| Error::reading(path, cause);
    let file = File::open(path).map_err(failed)?;
    let file_bytes = file.metadata().map_err(failed)?.len();
    let end = log.closed_bytes.unwrap_or(file_bytes);
    if file_bytes < end {
        return Err(Error::damaged(path, format!("it has {file_bytes} bytes instead of {end}")));
    }
    let input = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut reader = Reader { input, salt: log.salt, position: 0, end, begun: None };
    let (mut epoch, mut last_commit) = (log.first_epoch, 0..0);
    while reader.position < end {
        let start = reader.position;
        let Some(changes) = reader.read_commit(epoch).map_err(failed)? else {
            if log.closed_bytes.is_some() || reader.has_later(epoch, start).map_err(failed)? {
                let reason = format!("the commit at byte {start} does not match its checksums");
                return Err(Error::damaged(path, reason));
            }
            if end - start > HEADER_BYTES as u64 {
                tracing::info!("ignoring an unfinished commit at byte {start} of {path:?}");
            }
            break;
        };
        apply(changes);
        (epoch, last_commit) = (epoch + 1, start..reader.position);
    }
    Ok(Tail { last_commit, has_sequel: reader.begun == Some(epoch) })
}

struct Reader {
    input: BufReader<File>,
    salt: u32,
    position: u64,
    end: u64,
    /// The epoch of the last frame that was in its place.
    begun: Option<Epoch>,
}

impl Reader {
    /// Returns `None` unless what follows is the whole commit of `epoch`.
    fn read_commit(&mut self, epoch: Epoch) -> io::Result<Option<Changes>> {
        let mut changes = Changes::default();
        loop {
            let header = self.read(HEADER_BYTES as u64)?;
            let header = header.and_then(|bytes| Header::parse(self.salt, &bytes));
            let Some(header) = header.filter(|header| header.epoch == epoch) else {
                return Ok(None);
            };
            self.begun = Some(epoch);
            match header.frame {
                Frame::Start => {}
                Frame::End => return Ok(Some(changes)),
                Frame::Drop(space) => changes.drop_space(space),
                Frame::Floor(space) => {
                    let Some(floor) = self.read_payload(&header)? else { return Ok(None) };
                    changes.add(Run::new(space, Entries::default(), Some(floor.into()), None));
                }
                Frame::Run(space) => {
                    let run = self.read_payload(&header)?.and_then(|it| Run::decode(space, it));
                    let Some(run) = run else { return Ok(None) };
                    changes.add(run);
                }
            }
        }
    }

    /// Returns `None` unless it is whole.
    fn read_payload(&mut self, header: &Header) -> io::Result<Option<Vec<u8>>> {
        let payload = self.read(header.payload_bytes)?;
        Ok(payload.filter(|payload| crc32fast::hash(payload) == header.payload_checksum))
    }

    /// Returns `None` if the file ends too soon.
    fn read(&mut self, bytes: u64) -> io::Result<Option<Vec<u8>>> {
        if bytes > self.end - self.position {
            return Ok(None);
        }
        let mut buffer = vec![0; bytes as usize];
        self.input.read_exact(&mut buffer)?;
        self.position += bytes;
        Ok(Some(buffer))
    }

    /// Whether a frame of an epoch after `epoch` starts at any byte from `start` on.
    ///
    /// Later frames of `epoch` itself prove nothing: a disk may reorder writes before a sync.
    fn has_later(&mut self, epoch: Epoch, start: u64) -> io::Result<bool> {
        self.input.seek(SeekFrom::Start(start))?;
        let mut window = Vec::new();
        while self.input.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut window)? > 0 {
            let candidates = window.windows(HEADER_BYTES);
            if candidates.filter_map(|at| Header::parse(self.salt, at)).any(|it| it.epoch > epoch) {
                return Ok(true);
            }
            window.drain(..window.len().saturating_sub(HEADER_BYTES - 1));
        }
        Ok(false)
    }
}
