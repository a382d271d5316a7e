//! Commands, packed straight into one reused buffer.
//!
//! Every argument goes with its length, so no key or value can be read as a command.

use freshet_types::{Result, error};

/// Redis closes the connection on a longer argument, unless it is configured otherwise.
const MAX_STRING_BYTES: usize = 512 << 20;

/// The memory that a buffer keeps between writes.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Commands {
    pub bytes: Vec<u8>,
    /// How many have been begun, each of which will have a reply.
    pub count: usize,
    /// Precede each with `ASKING`, for a node that is importing the key's slot.
    pub is_asking: bool,
    value: Vec<u8>,
}

impl Commands {
    /// Begins a command on `key`. Exactly `more` arguments must follow.
    #[inline]
    pub fn begin(&mut self, name: &str, key: &[u8], more: usize) -> Result<()> {
        if self.is_asking {
            self.bytes.extend_from_slice(b"*1\r\n$6\r\nASKING\r\n");
            self.count += 1;
        }
        self.count += 1;
        put_length(&mut self.bytes, b'*', 2 + more);
        self.argument(name.as_bytes())?;
        self.argument(key)
    }

    #[inline]
    pub fn argument(&mut self, argument: &[u8]) -> Result<()> {
        put_argument(&mut self.bytes, argument)
    }

    /// Adds the argument that `encode` writes.
    #[inline]
    pub fn encoded(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.value.clear();
        encode(&mut self.value)?;
        put_argument(&mut self.bytes, &self.value)
    }

    /// Keeps all that `pack` adds, or if it fails, none of it.
    #[inline]
    pub fn all_or_none<T>(&mut self, pack: impl FnOnce(&mut Commands) -> Result<T>) -> Result<T> {
        let (length, count) = (self.bytes.len(), self.count);
        pack(self).inspect_err(|_| {
            self.bytes.truncate(length);
            self.count = count;
        })
    }

    /// One huge value must not keep its memory for good.
    pub fn release(&mut self) {
        for buffer in [&mut self.bytes, &mut self.value] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
    }
}

#[inline]
fn put_argument(out: &mut Vec<u8>, argument: &[u8]) -> Result<()> {
    let length = argument.len();
    if length > MAX_STRING_BYTES {
        return Err(error!(
            ProgramLimitExceeded,
            "{length} bytes exceed the 512 MB of a Redis string"
        ));
    }
    put_length(out, b'$', length);
    out.extend_from_slice(argument);
    out.extend_from_slice(b"\r\n");
    Ok(())
}

#[inline]
fn put_length(out: &mut Vec<u8>, mark: u8, length: usize) {
    out.push(mark);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}
