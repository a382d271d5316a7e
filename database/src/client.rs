//! Whoever waits for a statement.

use freshet_executor::Cancel;
use freshet_types::{Error, Result};

/// What a running statement can ask of its client. By default, a client takes no part in COPY.
pub trait Client {
    /// Sends a notice without waiting for the statement to end.
    fn notify(&mut self, message: &str);

    /// Likewise a warning, and says whether it could. If not, that comes with the result.
    fn warn(&mut self, _warning: &Error) -> bool {
        false
    }

    /// The number by which the client knows its connection; 0 if it has none.
    fn process_id(&self) -> i32 {
        0
    }

    /// Fails if the client has gone, for a statement that might otherwise wait for ever.
    fn check_presence(&mut self) -> Result<()> {
        Ok(())
    }

    /// Asks for the data of a COPY FROM.
    fn start_copy_in(&mut self, _is_binary: bool, _columns: usize) -> Result<()> {
        Err(no_copy())
    }

    /// Waits for more of that data and appends it, or returns false at its end. A piece may end
    /// anywhere. If the statement fails before the end, the rest is discarded.
    fn receive_copy_data(&mut self, _data: &mut Vec<u8>, _cancel: &Cancel) -> Result<bool> {
        Err(no_copy())
    }

    /// Announces the data of a COPY TO.
    fn start_copy_out(&mut self, _is_binary: bool, _columns: usize) -> Result<()> {
        Err(no_copy())
    }

    /// Sends one row of that data. It waits while the client is behind.
    fn send_copy_data(&mut self, _data: &[u8]) -> Result<()> {
        Err(no_copy())
    }

    /// Sends the rows so far without waiting for more.
    fn flush_copy_data(&mut self) -> Result<()> {
        Ok(())
    }

    /// Says that the data is complete.
    fn end_copy_out(&mut self) -> Result<()> {
        Err(no_copy())
    }
}

/// A client that hears nothing.
impl Client for () {
    fn notify(&mut self, _: &str) {}
}

fn no_copy() -> Error {
    Error::unsupported("COPY without a connected client").with_hint("Run it from psql or a driver.")
}
