//! An archive in a directory. What it makes there only its owner can read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use freshet_types::{Error, Result, error};

use super::{Archive, MAX_FILE_BYTES, Patience};

/// What a file system or a file browser may put in a directory that its owner thinks is empty.
const IGNORED: [&str; 2] = ["lost+found", ".DS_Store"];

pub(super) struct Directory(pub PathBuf);

impl Directory {
    /// Makes it durably, with any missing parents.
    fn make(&self) -> io::Result<()> {
        let missing = self.0.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        self.0.ancestors().skip(1).take(missing).try_for_each(sync)
    }
}

impl Archive for Directory {
    fn is_empty(&self, _: Patience<'_>) -> Result<bool> {
        let look = || -> io::Result<bool> {
            for entry in fs::read_dir(&self.0)? {
                let name = entry?.file_name();
                if !IGNORED.iter().any(|ignored| name == *ignored) {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        Ok(if_found(look()).map_err(failed("read directory", &self.0))?.unwrap_or(true))
    }

    fn create(&self, name: &str, contents: &[u8], _: Patience<'_>) -> Result<bool> {
        self.make().map_err(failed("create directory", &self.0))?;
        let path = self.0.join(name);
        let mut file = match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(false),
            opened => opened.map_err(failed("create file", &path))?,
        };
        if let Err(cause) = file.write_all(contents).and_then(|()| file.sync_data()) {
            let _ = fs::remove_file(&path);
            return Err(failed("write to file", &path)(cause));
        }
        Ok(true)
    }

    fn conclude(&self, name: &str, contents: &[u8], patience: Patience<'_>) -> Result<bool> {
        let (draft, path) = (format!("{name}.new"), self.0.join(name));
        if path.exists() || !self.create(&draft, contents, patience)? {
            return Ok(false);
        }
        sync(&self.0).map_err(failed("sync directory", &self.0))?;
        fs::rename(self.0.join(draft), &path).map_err(failed("create file", &path))?;
        sync(&self.0).map_err(failed("sync directory", &self.0)).map(|()| true)
    }

    fn read(&self, name: &str, _: Patience<'_>) -> Result<Option<Vec<u8>>> {
        let (path, mut contents) = (self.0.join(name), Vec::new());
        let read = File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut contents));
        Ok(if_found(read).map_err(failed("read file", &path))?.map(|_| contents))
    }

    fn remove(&self, name: &str, _: Patience<'_>) -> Result<()> {
        let path = self.0.join(name);
        if_found(fs::remove_file(&path)).map(drop).map_err(failed("remove file", &path))
    }
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let message = format!("could not {action} \"{}\": {cause}", path.display());
        match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error!(DiskFull, "{message}"),
            _ => error!(IoError, "{message}"),
        }
    }
}
