//! A connection, as a running statement sees it.

use freshet_database::Client;

use super::wire::Wire;

impl Client for Wire<'_> {
    fn notify(&mut self, message: &str) {
        // A lost connection is noticed when the statement's result is sent.
        let _ = self.send_notice(message.to_owned()).and_then(|()| self.flush());
    }
}
