//! The names and the bytes of a backup's files.
//!
//! The checksum of a data file covers the backup's id and the file's number too. So a file that is
//! out of place, or of another backup, is refused, though the manifest lists none of them.

use freshet_storage::{Epoch, FORMAT_VERSION};
use freshet_types::{Datum, Error, Result, error, text};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

pub const STARTED: &str = "started";
pub const MANIFEST: &str = "manifest";

const VERSION: u64 = 1;
const LEAD: &str = "Freshet backup, format version ";
const CHECKSUM_BYTES: usize = 16;

/// What a whole backup says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// Random text that no other backup has.
    pub id: String,
    /// The version of Freshet that took it.
    pub release: String,
    /// The format version of the data directory, which governs its keys and values.
    pub data_format: u64,
    /// The last commit in it.
    pub epoch: Epoch,
    /// When that was the latest, as a `timestamptz`.
    pub taken_at: i64,
    /// How many data files it has.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many keys they hold.
    pub entries: u64,
}

impl Manifest {
    /// When it was taken, in UTC.
    pub fn time(&self) -> String {
        let mut shown = Vec::new();
        text::write(&mut shown, Datum::Timestamptz(self.taken_at), &text::Style::default());
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// Three lines: the format, the fields as JSON, and the checksum of those two.
    pub(super) fn encode(&self) -> String {
        let fields = serde_json::to_string(self).expect("a manifest is plain data");
        let body = format!("{LEAD}{VERSION}\n{fields}");
        format!("{body}\n{}\n", checksum_line(&body))
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Manifest> {
        let text = String::from_utf8_lossy(bytes);
        // A later format may have another kind of checksum, so this comes first.
        match text.lines().next().and_then(|line| line.strip_prefix(LEAD)?.parse().ok()) {
            Some(VERSION) => {}
            Some(found) => return Err(unknown("format", found, VERSION)),
            None => return Err(damaged(MANIFEST, "does not state a backup's format version")),
        }
        let (body, _) = (text.trim_end().rsplit_once('\n'))
            .filter(|(body, checksum)| *checksum == checksum_line(body))
            .ok_or_else(|| damaged(MANIFEST, "does not match its checksum"))?;
        let fields = body.split_once('\n').unwrap_or_default().1;
        let manifest: Manifest =
            serde_json::from_str(fields).map_err(|_| damaged(MANIFEST, "cannot be understood"))?;
        match manifest.data_format {
            FORMAT_VERSION => Ok(manifest),
            found => Err(unknown("data format", found, FORMAT_VERSION)
                .with_hint(format!("Restore it with Freshet {}.", manifest.release))),
        }
    }
}

fn checksum_line(body: &str) -> String {
    format!("{:032x}", xxh3_128(body.as_bytes()))
}

/// The name of a data file. They are counted from 1.
pub fn data_file(number: u64) -> String {
    format!("{number:09}.data")
}

/// Makes records the contents of a data file.
pub fn seal(id: &str, number: u64, records: &mut Vec<u8>) {
    let checksum = checksum(id, number, records);
    records.extend_from_slice(&checksum);
}

/// Undoes [`seal`].
pub fn unseal(id: &str, number: u64, contents: &mut Vec<u8>) -> Result<()> {
    let (records, _) = (contents.split_last_chunk::<CHECKSUM_BYTES>())
        .filter(|(records, found)| **found == checksum(id, number, records))
        .ok_or_else(|| damaged(&data_file(number), "does not match its checksum"))?;
    let length = records.len();
    contents.truncate(length);
    Ok(())
}

fn checksum(id: &str, number: u64, records: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = Xxh3Default::new();
    [id.as_bytes(), &number.to_le_bytes(), records].iter().for_each(|part| hasher.update(part));
    hasher.digest128().to_le_bytes()
}

pub fn damaged(file: &str, reason: &str) -> Error {
    error!(DataCorrupted, "the backup is damaged: file \"{file}\" {reason}")
        .with_hint("Use another copy of it, or another backup.")
}

fn unknown(what: &str, found: u64, known: u64) -> Error {
    error!(
        FeatureNotSupported,
        "the backup has {what} version {found}, and this Freshet reads {known}"
    )
    .with_hint("Restore it with the release that took it.")
}
