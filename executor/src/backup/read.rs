//! Reads a backup. No record is passed on before its file's checksum has been found right.

use std::sync::Arc;

use freshet_connectors::archive::{self, Archive};
use freshet_types::{Options, Result, error};

use super::format::{self, MANIFEST, Manifest, STARTED, damaged};
use crate::snapshot::parts::Record;
use crate::{panics, threads};

/// A backup that has been completed.
pub struct Backup {
    archive: Arc<dyn Archive>,
    manifest: Manifest,
}

impl Backup {
    /// Reads the manifest at `location`, which is an absolute path or `s3://bucket/prefix`.
    pub fn open(location: &str, options: &Options) -> Result<Backup> {
        let archive = archive::open(location, options)?;
        if let Some(manifest) = archive.read(MANIFEST, &|| Ok(()))? {
            return Ok(Backup { manifest: Manifest::decode(&manifest)?, archive });
        }
        Err(match archive.read(STARTED, &|| Ok(()))? {
            Some(_) => error!(DataCorrupted, "the backup at \"{location}\" is not whole")
                .with_detail("It has no manifest, so it was cut short or is still being taken."),
            None => error!(UndefinedObject, "there is no backup at \"{location}\""),
        })
    }

    /// What it says of itself.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Checks every file. `progress` hears how many bytes have been read.
    pub fn verify(&self, progress: &mut dyn FnMut(u64)) -> Result<()> {
        self.read(progress, |_| Ok(()))
    }

    /// Gives `visit` every record, in order.
    pub(super) fn read(
        &self,
        progress: &mut dyn FnMut(u64),
        mut visit: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (sender, files) = crossbeam_channel::bounded(0);
        let (archive, manifest) = (Arc::clone(&self.archive), self.manifest.clone());
        threads::spawn("backup-read".to_owned(), move || {
            let fetch = |number| panics::contain(|| fetch(&*archive, &manifest.id, number));
            // It ends once the reader has given up.
            let _ = (1..=manifest.files).try_for_each(|number| sender.send(fetch(number)));
        })?;
        let (mut bytes, mut entries) = (0, 0);
        for (number, fetched) in (1..).zip(files) {
            let (records, file_bytes) = fetched?;
            let mut rest = records.as_slice();
            while !rest.is_empty() {
                let unknown = || damaged(&format::data_file(number), "cannot be understood");
                let record = Record::take(&mut rest).ok_or_else(unknown)?;
                entries += u64::from(matches!(record, Record::Entry(..)));
                visit(record)?;
            }
            bytes += file_bytes;
            progress(bytes);
        }
        match (bytes, entries) == (self.manifest.bytes, self.manifest.entries) {
            true => Ok(()),
            false => Err(damaged(MANIFEST, "does not agree with the other files")),
        }
    }
}

/// The records of a data file, and its size.
fn fetch(archive: &dyn Archive, id: &str, number: u64) -> Result<(Vec<u8>, u64)> {
    let name = format::data_file(number);
    let mut contents =
        archive.read(&name, &|| Ok(()))?.ok_or_else(|| damaged(&name, "is missing"))?;
    let bytes = contents.len() as u64;
    format::unseal(id, number, &mut contents).map(|()| (contents, bytes))
}
