//! A message that the client library refuses to write, in a request made by hand.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::Kafka;
use crate::wait::PATIENCE;

impl Kafka {
    /// Writes a short message to partition 0, with one header whose name is any bytes and whose
    /// value is null. The partition must have been written to before.
    pub fn produce_with_header_name(&self, topic: &str, payload: &[u8], name: &[u8]) {
        // No attributes, time, offset or key; the value; one header.
        let record = [&[0, 0, 0, 1][..], &short(payload), &[2], &short(name), &[1]].concat();
        // Attributes, the last offset and two times; no producer; one record.
        let checked = [&[0; 22][..], &[0xff; 14], &[0, 0, 0, 1], &short(&record)].concat();
        // The leader's epoch and the format's version.
        let batch = [&[0, 0, 0, 0, 2][..], &crc32c(&checked).to_be_bytes(), &checked].concat();
        let batch = [&[0; 8][..], &sized(&batch)].concat();
        let request = [
            // Produce, version 3, with no client's name and no transaction.
            &[0, 0, 0, 3, 0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff][..],
            // Acknowledged by the leader, within a minute; one topic.
            &[0, 1, 0, 0, 0xea, 0x60, 0, 0, 0, 1],
            &sized(topic.as_bytes())[2..],
            // One partition, the first.
            &[0, 0, 0, 1, 0, 0, 0, 0],
            &sized(&batch),
        ];
        let mut stream = TcpStream::connect(self.bootstrap()).expect("could not reach Kafka");
        stream.set_read_timeout(Some(PATIENCE)).expect("could not set a timeout");
        stream.write_all(&sized(&request.concat())).expect("could not send a message");
        let mut reply = vec![0; 24 + topic.len()];
        stream.read_exact(&mut reply).expect("Kafka did not answer");
        assert_eq!(reply[reply.len() - 2..], [0, 0], "Kafka did not take a message");
    }
}

/// With its length before it, in four bytes.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// With its length before it, as a signed varint of one byte.
fn short(bytes: &[u8]) -> Vec<u8> {
    assert!(bytes.len() < 64, "too long for a message made by hand");
    [&[bytes.len() as u8 * 2], bytes].concat()
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |sum: u32, _| (sum >> 1) ^ if sum & 1 == 0 { 0 } else { 0x82f6_3b78 };
    !bytes.iter().fold(!0, |sum, &byte| (0..8).fold(sum ^ u32::from(byte), shift))
}
