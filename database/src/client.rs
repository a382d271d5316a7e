//! Whoever waits for a statement.

/// What a running statement can ask of its client.
pub trait Client {
    /// Sends a notice without waiting for the statement to end.
    fn notify(&mut self, message: &str);
}

/// A client that hears nothing.
impl Client for () {
    fn notify(&mut self, _: &str) {}
}
