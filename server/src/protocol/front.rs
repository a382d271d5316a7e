//! A client of a node other than 0, whose session is on node 0.
//!
//! The front settles encryption and reads the client. While the session is at rest and has nothing
//! left to answer, its deputy answers the look-ups. All else goes to node 0 as it came, and the
//! replies come through the back.

use std::io::{self, ErrorKind, Write};
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use freshet_database::{Deputy, Follower};
use freshet_types::Error;
use parking_lot::Mutex;

use super::rest::Replies;
use super::shortcut::{self, Start};
use super::transport::Transport;
use super::wire::{GOODBYE_TIMEOUT, Wire};
use super::{Failure, Policy, login, shutting_down};

const CLOSE_UNNAMED_STATEMENT: &[u8] = b"C\0\0\0\x06S\0";
const SYNC: &[u8] = b"S\0\0\0\x04";

pub struct Front<'a> {
    wire: Wire<'a>,
    deputy: Deputy<'a>,
    /// What has been read, and neither answered nor sent on.
    input: Vec<u8>,
    sent_bytes: u64,
    /// The message that does to the session's unnamed statement what the deputy's requests would have.
    owed: Option<Vec<u8>>,
}

/// What has become of the client's next request.
enum Next {
    Answered,
    ForSession,
    Unread,
}

/// Writes node 0's replies to the client. The lock is held throughout, so that the front knows of a
/// rest as soon as the client does, and no sooner.
pub struct Back<'a>(Mutex<(Transport<'a>, Replies)>);

impl<'a> Front<'a> {
    /// Settles encryption. `None` if the client has left, or has been told why it cannot stay.
    pub fn greet(
        socket: &'a TcpStream,
        policy: &Policy,
        node: &'a Follower,
        is_stopping: impl Fn() -> bool,
    ) -> Option<Front<'a>> {
        let mut wire = Wire::new(socket, 0, Duration::from_secs(policy.limits.login_timeout));
        let input = match login::greet(&mut wire, policy.tls.as_ref()) {
            Ok(packet) => packet.to_vec(),
            Err(_) if is_stopping() => {
                wire.say_goodbye(Some(&shutting_down()));
                return None;
            }
            Err(Failure::Disconnected) => return None,
            Err(Failure::Statement(error) | Failure::Fatal(error)) => {
                wire.say_goodbye(Some(&error));
                return None;
            }
        };
        // From here on, node 0 keeps the time.
        wire.transport().set_deadline(None);
        Some(Front { wire, deputy: Deputy::new(node), input, sent_bytes: 0, owed: None })
    }

    pub fn is_encrypted(&mut self) -> bool {
        self.wire.transport().is_encrypted()
    }

    /// Answers with `error`, at the point where a driver expects one.
    pub fn refuse(mut self, error: &Error) {
        self.wire.say_goodbye(Some(error));
    }

    pub fn back(&mut self) -> Back<'a> {
        Back(Mutex::new((self.wire.transport().writer(), Replies::default())))
    }

    /// Reads the client to its end, and has `send` take what is for node 0.
    pub fn serve(
        &mut self,
        back: &Back<'_>,
        mut send: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            match self.take_request(back)? {
                Next::Answered => {}
                Next::ForSession => self.send_on(back, &mut send)?,
                Next::Unread if self.wire.receive_bytes(&mut self.input) => {}
                Next::Unread => return Ok(()),
            }
        }
    }

    /// Has the deputy answer the request that the input starts with, if it can.
    fn take_request(&mut self, back: &Back<'_>) -> io::Result<Next> {
        if self.input.is_empty() {
            return Ok(Next::Unread);
        }
        let start = if self.is_at_rest(back) { shortcut::split(&self.input) } else { Start::Other };
        let messages = match start {
            Start::Whole(messages) => messages,
            Start::Partial => return Ok(Next::Unread),
            Start::Other => return Ok(Next::ForSession),
        };
        // After a panic the session will meet the same bug, and can report it.
        let answer = AssertUnwindSafe(|| shortcut::answer(&mut self.deputy, &messages));
        let Ok(Some(answer)) = catch_unwind(answer) else { return Ok(Next::ForSession) };
        back.0.lock().0.write_all(&answer)?;
        self.owed = effect(messages[0]).map(<[u8]>::to_vec).or(self.owed.take());
        let length: usize = messages.iter().map(|message| message.len()).sum();
        self.input.drain(..length);
        Ok(Next::Answered)
    }

    /// Whether the session has answered all that it was sent, and left the next request to the deputy.
    fn is_at_rest(&mut self, back: &Back<'_>) -> bool {
        let (_, replies) = &mut *back.0.lock();
        replies.mandates.drain(..).for_each(|mandate| self.deputy.follow(mandate));
        replies.rests_at == Some(self.sent_bytes)
    }

    fn send_on(
        &mut self,
        back: &Back<'_>,
        send: &mut impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(owed) = self.owed.take().filter(|_| effect(&self.input).is_none()) {
            back.0.lock().1.is_aside = true;
            self.input.splice(..0, [&owed, SYNC].concat());
        }
        send(&self.input)?;
        self.sent_bytes += self.input.len() as u64;
        self.input.clear();
        Ok(())
    }
}

/// If `message` replaces or closes the unnamed statement: one that does only that.
fn effect(message: &[u8]) -> Option<&[u8]> {
    match message {
        [b'Q', ..] => Some(CLOSE_UNNAMED_STATEMENT),
        [b'P', _, _, _, _, 0, ..] => Some(message),
        _ => None,
    }
}

impl Back<'_> {
    /// Takes the next bytes from node 0.
    pub fn pass(&self, bytes: &[u8]) -> io::Result<()> {
        let ((client, replies), mut out) = (&mut *self.0.lock(), Vec::with_capacity(bytes.len()));
        replies.sift(bytes, &mut out).ok_or(ErrorKind::InvalidData)?;
        client.write_all(&out)
    }

    /// As [`Back::pass`], but only to the end of the client's present message. True once it has that.
    pub fn pass_last(&self, bytes: &[u8]) -> io::Result<bool> {
        let owed_bytes = self.0.lock().1.owed_bytes();
        self.pass(&bytes[..owed_bytes.min(bytes.len())]).map(|()| owed_bytes <= bytes.len())
    }

    /// Takes note that no more will come from node 0. The client hears of `error`, unless it has
    /// had a reason already, or only a part of a message, of which that would seem the rest.
    pub fn close(&self, error: Option<&Error>) {
        // The front keeps the lock for as long as the client leaves its answer unread.
        let Some(mut guard) = self.0.try_lock_for(GOODBYE_TIMEOUT) else { return };
        let (client, replies) = &mut *guard;
        if replies.owed_bytes() == 0 {
            Wire::over(client.writer()).say_goodbye(error.filter(|_| !replies.has_ended));
        }
    }
}
