//! The redo log. A commit is one frame per run, floor and dropped space, and an end marker.
//!
//! A commit is written only after the one before it is synced. So only the last commit of the
//! last file can be torn, and any frame of a later epoch proves that an earlier one was whole, and
//! was confirmed if it had only been prepared.

mod reader;
mod writer;

pub(crate) use reader::{Tail, replay};
pub(crate) use writer::LogWriter;

use smallvec::SmallVec;

use crate::{Epoch, Space};

pub(crate) const HEADER_BYTES: usize = 36;
const MAGIC: [u8; 2] = [0xF5, 0x7E];

/// What the manifest knows of a log file.
#[derive(Copy, Clone)]
pub(crate) struct LogRecord {
    pub number: u64,
    /// Seeds the checksums of headers, so that neither stored values nor the stale blocks of
    /// another file can pass for frames.
    pub salt: u32,
    pub first_epoch: Epoch,
    /// The final length, once the file is closed. Any flaw in a closed file is damage.
    pub closed_bytes: Option<u64>,
}

#[derive(Copy, Clone)]
enum Frame {
    /// The payload is an encoded run.
    Run(Space),
    /// The payload is a key.
    Floor(Space),
    Drop(Space),
    End,
    /// Says nothing but that its epoch has begun.
    Start,
}

/// Magic (2 bytes), frame kind (1), appendable (1), epoch (8), space id (8), payload length (8),
/// payload CRC-32 (4), and the salted CRC-32 of all that (4). Numbers are little-endian.
struct Header {
    frame: Frame,
    epoch: Epoch,
    payload_bytes: u64,
    payload_checksum: u32,
}

impl Header {
    fn encode(&self, salt: u32) -> SmallVec<[u8; 64]> {
        let (kind, space) = match self.frame {
            Frame::Run(space) => (1, space),
            Frame::Drop(space) => (2, space),
            Frame::End => (3, Space::plain(0)),
            Frame::Floor(space) => (4, space),
            Frame::Start => (5, Space::plain(0)),
        };
        let mut out = SmallVec::<[u8; 64]>::new();
        out.extend(MAGIC);
        out.extend([kind, space.is_appendable().into()]);
        out.extend(self.epoch.to_le_bytes());
        out.extend(space.id().to_le_bytes());
        out.extend(self.payload_bytes.to_le_bytes());
        out.extend(self.payload_checksum.to_le_bytes());
        out.extend(salted_checksum(salt, &out));
        out
    }

    fn parse(salt: u32, bytes: &[u8]) -> Option<Header> {
        let (covered, checksum) = bytes.split_last_chunk()?;
        let (&[kind, appendable], rest) = covered.strip_prefix(&MAGIC)?.split_first_chunk()?;
        if salted_checksum(salt, covered) != *checksum {
            return None;
        }
        let (&[epoch, id, payload_bytes], payload_checksum) = rest.as_chunks() else { return None };
        let space = Space::new(u64::from_le_bytes(id), appendable != 0);
        let frame = match kind {
            1 => Frame::Run(space),
            2 => Frame::Drop(space),
            3 => Frame::End,
            4 => Frame::Floor(space),
            5 => Frame::Start,
            _ => return None,
        };
        Some(Header {
            frame,
            epoch: u64::from_le_bytes(epoch),
            payload_bytes: u64::from_le_bytes(payload_bytes),
            payload_checksum: u32::from_le_bytes(payload_checksum.try_into().ok()?),
        })
    }
}

fn salted_checksum(salt: u32, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}
