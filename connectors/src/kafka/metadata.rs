//! What a Kafka message carries beside its value.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

use crate::format::{Header, Metadata};

impl Metadata for BorrowedMessage<'_> {
    fn key(&self) -> Option<&[u8]> {
        Message::key(self)
    }

    fn timestamp_ms(&self) -> Option<i64> {
        self.timestamp().to_millis()
    }

    fn visit_headers(&self, visit: &mut dyn FnMut(Header<'_>)) {
        let Some(headers) = self.headers() else { return };
        for index in 0..headers.count() {
            // rdkafka panics at a name that is not UTF-8, and has no other way to read a header.
            let header = catch_unwind(AssertUnwindSafe(|| headers.try_get(index))).ok().flatten();
            visit(Header {
                name: header.as_ref().map(|header| header.key),
                value: header.and_then(|header| header.value),
            });
        }
    }
}
