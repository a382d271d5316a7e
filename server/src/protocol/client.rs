//! A connection, as a running statement sees it: notices, and the data of COPY.

use std::time::Duration;

use freshet_database::{Cancel, Client};
use freshet_types::{Error, Result, error};
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::copy::{
    CopyDone, CopyInResponse, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA,
};

use super::Failure;
use super::wire::{Wire, violation};

/// How often a COPY that waits for its data looks for a cancel.
const POLL: Duration = Duration::from_millis(100);

impl Client for Wire<'_> {
    fn notify(&mut self, message: &str) {
        // A lost connection is noticed when the statement's result is sent.
        let _ = self.send_notice(message.to_owned()).and_then(|()| self.flush());
    }

    fn warn(&mut self, warning: &Error) -> bool {
        self.send_warning(warning).and_then(|()| self.flush()).is_ok()
    }

    fn process_id(&self) -> i32 {
        self.id
    }

    fn check_presence(&mut self) -> Result<()> {
        match self.transport().has_ended() {
            true => Err(self.defer(Failure::Disconnected)),
            false => Ok(()),
        }
    }

    fn start_copy_in(&mut self, is_binary: bool, columns: usize) -> Result<()> {
        let formats = vec![is_binary.into(); columns];
        self.send(CopyInResponse::new(is_binary.into(), columns as i16, formats))
            .and_then(|()| self.flush())
            .map_err(|failure| self.defer(failure))
    }

    fn receive_copy_data(&mut self, data: &mut Vec<u8>, cancel: &Cancel) -> Result<bool> {
        receive_copy_data(self, data, cancel).map_err(|failure| self.defer(failure))
    }

    fn start_copy_out(&mut self, is_binary: bool, columns: usize) -> Result<()> {
        let formats = vec![is_binary.into(); columns];
        self.send(CopyOutResponse::new(is_binary.into(), columns as i16, formats))
            .map_err(|failure| self.defer(failure))
    }

    fn send_copy_data(&mut self, data: &[u8]) -> Result<()> {
        let length = i32::try_from(data.len() + 4).map_err(|_| {
            error!(ProgramLimitExceeded, "row is too large to send")
                .with_detail("The limit is 2 GiB.")
        })?;
        let sent = self.send_with(|out| {
            out.push(MESSAGE_TYPE_BYTE_COPY_DATA);
            out.extend(length.to_be_bytes());
            out.extend_from_slice(data);
            Ok(())
        });
        sent.map_err(|failure| self.defer(failure))
    }

    fn flush_copy_data(&mut self) -> Result<()> {
        self.flush().map_err(|failure| self.defer(failure))
    }

    fn end_copy_out(&mut self) -> Result<()> {
        self.send(CopyDone::new()).map_err(|failure| self.defer(failure))
    }
}

fn receive_copy_data(
    wire: &mut Wire<'_>,
    data: &mut Vec<u8>,
    cancel: &Cancel,
) -> Result<bool, Failure> {
    loop {
        // Reading comes first, or the Sync behind an Execute would outlive a cancelled COPY.
        if wire.wait_for_input(POLL)? {
            match wire.receive()?.0 {
                Request::CopyData(message) => {
                    data.extend_from_slice(&message.data);
                    return Ok(cancel.check().map(|()| true)?);
                }
                Request::CopyDone(_) => return Ok(cancel.check().map(|()| false)?),
                Request::CopyFail(failure) => {
                    let reason = failure.message;
                    return Err(error!(QueryCanceled, "COPY from stdin failed: {reason}").into());
                }
                // A driver sends these behind every Execute, before it knows that this is a COPY.
                Request::Sync(_) | Request::Flush(_) => {}
                Request::Terminate(_) => return Err(Failure::Disconnected),
                _ => return Err(violation("unexpected message type during COPY from stdin")),
            }
        }
        cancel.check()?;
    }
}
