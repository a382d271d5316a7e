//! Where the files of a backup are kept: in a directory, or under a prefix in S3.
//!
//! A file is written once and whole, and none is ever replaced.

mod directory;
mod s3;
mod settings;

use std::path::Path;
use std::sync::Arc;

use freshet_types::{Error, Options, Result, error};

use self::directory::Directory;
use self::s3::S3;
use crate::options::OptionList;

/// No file is larger.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// Asked before a failed request is made again. Its error ends the call.
pub type Patience<'a> = &'a dyn Fn() -> Result<()>;

/// A place for files. Several threads may use it at once.
pub trait Archive: Send + Sync {
    /// Whether nothing at all is there.
    fn is_empty(&self, patience: Patience<'_>) -> Result<bool>;

    /// Writes a new file. Gives false, and changes nothing, if another has that name.
    fn create(&self, name: &str, contents: &[u8], patience: Patience<'_>) -> Result<bool>;

    /// As [`Archive::create`], for the last file. It appears whole or not at all, only after the
    /// others are durable, and is then durable itself.
    fn conclude(&self, name: &str, contents: &[u8], patience: Patience<'_>) -> Result<bool> {
        self.create(name, contents, patience)
    }

    /// The contents of a file, if it exists.
    fn read(&self, name: &str, patience: Patience<'_>) -> Result<Option<Vec<u8>>>;

    /// Removes a file, if it exists.
    fn remove(&self, name: &str, patience: Patience<'_>) -> Result<()>;
}

/// The place that `location` names: an absolute path, or `s3://bucket/prefix`. This checks the
/// options and makes no request. A location that it accepts holds no credential.
pub fn open(location: &str, options: &Options) -> Result<Arc<dyn Archive>> {
    let with = OptionList::new("WITH", options);
    if Path::new(location).is_absolute() {
        return with.finish().map(|()| Arc::new(Directory(location.into())) as _);
    }
    match location.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
            Ok(Arc::new(S3::new(settings::parse(rest, with)?)))
        }
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            Err(Error::unsupported(format_args!("a backup at a {scheme}:// location"))
                .with_hint(LOCATIONS))
        }
        _ => {
            Err(error!(InvalidName, "relative path not allowed for a backup").with_hint(LOCATIONS))
        }
    }
}

const LOCATIONS: &str = "Give an absolute path, or s3://bucket/prefix.";
