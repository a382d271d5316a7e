//! How node 0 tells the node that relays a client that the session is at rest.
//!
//! It does so in a message of its own, just before ReadyForQuery: how many of the client's bytes it
//! has read, and then any mandate for the deputy as JSON. The client never sees that message.

use freshet_database::Mandate;
use freshet_types::error;
use pgwire::messages::response::{
    MESSAGE_TYPE_BYTE_ERROR_RESPONSE, MESSAGE_TYPE_BYTE_READY_FOR_QUERY,
};

use super::Failure;
use super::wire::Wire;

/// PostgreSQL's own kinds are all letters and digits.
const AT_REST: u8 = b'.';
const HEADER_BYTES: usize = 5;

pub fn announce(wire: &mut Wire<'_>, mandate: Option<Mandate>) -> Result<(), Failure> {
    let mut body = wire.received_bytes.to_be_bytes().to_vec();
    if let Some(mandate) = mandate {
        serde_json::to_writer(&mut body, &mandate)
            .map_err(|cause| error!(InternalError, "could not write a mandate: {cause}"))?;
    }
    wire.send_with(|out| {
        out.push(AT_REST);
        out.extend((body.len() as u32 + 4).to_be_bytes());
        out.extend(body);
        Ok(())
    })
}

/// Reads node 0's messages as they pass, in whatever pieces.
#[derive(Default)]
pub struct Replies {
    /// How much of the client's input node 0 had read when it last came to rest.
    pub rests_at: Option<u64>,
    /// Those that the deputy has yet to follow: at most one for each request that was on its way.
    pub mandates: Vec<Mandate>,
    /// Whether the messages up to the next ReadyForQuery answer something that the client never sent.
    pub is_aside: bool,
    /// Whether node 0 has told the client why the connection ends.
    pub has_ended: bool,
    /// `rests_at`, once the ReadyForQuery has passed.
    announced: Option<u64>,
    /// The message so far: its header, and its body if that is held back.
    message: Vec<u8>,
    missing_bytes: usize,
}

impl Replies {
    /// Appends to `out` what the client is to have of `bytes`. `None` if they make no sense.
    pub fn sift(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        while !bytes.is_empty() {
            if let wanted @ 1.. = HEADER_BYTES.saturating_sub(self.message.len()) {
                self.message.extend_from_slice(bytes.split_off(..wanted.min(bytes.len()))?);
                let Some(&length) = self.message[1..].first_chunk() else { break };
                self.missing_bytes = (u32::from_be_bytes(length) as usize).checked_sub(4)?;
                if !self.is_held() {
                    out.extend_from_slice(&self.message);
                }
            }
            let body = bytes.split_off(..self.missing_bytes.min(bytes.len()))?;
            if self.is_held() { &mut self.message } else { &mut *out }.extend_from_slice(body);
            self.missing_bytes -= body.len();
            if self.missing_bytes == 0 {
                self.end_message(out)?;
                self.message.clear();
            }
        }
        Some(())
    }

    /// How much the client lacks of a message whose start it has been given.
    pub fn owed_bytes(&self) -> usize {
        if self.message.len() < HEADER_BYTES || self.is_held() { 0 } else { self.missing_bytes }
    }

    fn is_held(&self) -> bool {
        self.is_aside || matches!(self.message[0], AT_REST | MESSAGE_TYPE_BYTE_ERROR_RESPONSE)
    }

    fn end_message(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let body = &self.message[HEADER_BYTES..];
        match self.message[0] {
            AT_REST => {
                let (&received, mandate) = body.split_first_chunk()?;
                self.announced = Some(u64::from_be_bytes(received));
                if !mandate.is_empty() {
                    self.mandates.push(serde_json::from_slice(mandate).ok()?);
                }
            }
            MESSAGE_TYPE_BYTE_READY_FOR_QUERY => {
                (self.rests_at, self.is_aside) = (self.announced.take(), false);
            }
            MESSAGE_TYPE_BYTE_ERROR_RESPONSE => {
                self.has_ended = body.starts_with(b"SFATAL\0");
                // Why the connection ends is the client's business in any case.
                if self.has_ended || !self.is_aside {
                    out.extend_from_slice(&self.message);
                }
            }
            _ => {}
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(kind: u8, body: &[u8]) -> Vec<u8> {
        [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
    }

    #[test]
    fn the_client_gets_all_but_asides_and_announcements_however_they_are_cut() {
        let ready = message(b'Z', b"I");
        let (row, fatal) = (message(b'D', b".Z\0\0\0\x04"), message(b'E', b"SFATAL\0"));
        let aside = [message(b'1', b""), message(b'E', b"SERROR\0"), fatal.clone(), ready.clone()];
        let rest = message(AT_REST, &7_u64.to_be_bytes());
        let all = [aside.concat(), row.clone(), rest, ready.clone()].concat();
        let expected = [&fatal[..], &row, &ready].concat();
        for size in 1..=all.len() {
            let (mut replies, mut out) = (Replies { is_aside: true, ..Replies::default() }, vec![]);
            for piece in all.chunks(size) {
                assert_eq!(replies.rests_at, None);
                replies.sift(piece, &mut out).unwrap();
                let ends = [0, fatal.len(), fatal.len() + row.len(), expected.len()];
                let next_end = ends.into_iter().find(|&end| end >= out.len()).unwrap();
                assert_eq!(out.len() + replies.owed_bytes(), next_end);
                assert_eq!(replies.has_ended, !out.is_empty());
            }
            assert_eq!(out, expected);
            assert_eq!(replies.rests_at, Some(7));
        }
    }
}
