//! Fetched messages, taken from librdkafka a batch at a time.
//!
//! The `rdkafka` crate hands out one message a call, and spends more on each call (an allocation,
//! several locks and readings of the clock) than decoding the message takes. So the partitions are
//! forwarded to a queue of our own, and only the client's other events go through that crate.
//!
//! The invariant of the unsafe code here: each pointer is owned by exactly one value, which
//! destroys it once, and which holds the client so that this happens before the client closes.

#![allow(unsafe_code, reason = "the batch interface of librdkafka has no safe wrapper")]

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::{RDKafka, RDKafkaRespErr};

use super::client::Client;
use crate::format::{Header, Metadata};
use crate::{Offset, Partition};

/// A client, and the queue of its partitions' messages, ends and errors.
pub(super) struct Inbox {
    messages: Queue,
    /// The queue that polling the client serves.
    events: Queue,
    /// Declared after the queues, so that it outlives them.
    pub client: Client,
}

impl Inbox {
    /// The client must have a consumer group.
    pub fn new(client: Client) -> KafkaResult<Inbox> {
        // SAFETY: the client is alive, and each call gives a handle of our own.
        let (messages, events) = unsafe {
            let messages = Queue::own(native::rd_kafka_queue_new(handle(&client)))?;
            (messages, Queue::own(native::rd_kafka_queue_get_consumer(handle(&client)))?)
        };
        Ok(Inbox { messages, events, client })
    }

    /// Has a partition's messages come here. It must not have been assigned yet.
    pub fn receive(&self, partition: Partition) -> KafkaResult<()> {
        let topic = CString::new(&*self.client.options.topic)?;
        // SAFETY: the client and both queues are alive. The forwarding outlasts the handle.
        unsafe {
            let client = handle(&self.client);
            let own = native::rd_kafka_queue_get_partition(client, topic.as_ptr(), partition);
            let own = Queue::own(own)?;
            native::rd_kafka_queue_forward(own.0.as_ptr(), self.messages.0.as_ptr());
        }
        Ok(())
    }

    /// How many events are waiting for a poll of the client.
    pub fn waiting_events(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { native::rd_kafka_queue_length(self.events.0.as_ptr()) }
    }

    /// Waits up to `wait` for a first record, and takes up to `most` of those that have come.
    pub fn take(self: &Arc<Inbox>, most: usize, wait: Duration) -> Records {
        let mut records = Records { all: Vec::with_capacity(most), _inbox: Arc::clone(self) };
        self.append(&mut records.all, most, 0);
        if records.all.is_empty() && !wait.is_zero() {
            // librdkafka would wait until the batch is full.
            let wait_ms = wait.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX);
            self.append(&mut records.all, 1, wait_ms);
            self.append(&mut records.all, most, 0);
        }
        records
    }

    fn append(&self, records: &mut Vec<Record>, most_in_all: usize, wait_ms: c_int) {
        let length = records.len();
        let room = &mut records.spare_capacity_mut()[..most_in_all - length];
        // SAFETY: a record is a pointer to a message. The call writes as many as it says, within
        // the room that it is given, and gives up their ownership.
        unsafe {
            let (queue, slots) = (self.messages.0.as_ptr(), room.as_mut_ptr().cast());
            let count = native::rd_kafka_consume_batch_queue(queue, wait_ms, slots, room.len());
            records.set_len(length + usize::try_from(count).unwrap_or(0));
        }
    }
}

fn handle(client: &Client) -> *mut RDKafka {
    client.consumer.client().native_ptr()
}

struct Queue(NonNull<native::rd_kafka_queue_t>);

// SAFETY: librdkafka's queues do their own locking.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// # Safety
    ///
    /// `queue` is null or a handle that nothing else destroys, and its client outlives the result.
    unsafe fn own(queue: *mut native::rd_kafka_queue_t) -> KafkaResult<Queue> {
        NonNull::new(queue).map(Queue).ok_or(KafkaError::Global(Code::InvalidArgument))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { native::rd_kafka_queue_destroy(self.0.as_ptr()) }
    }
}

/// Records in their order of arrival.
pub(super) struct Records {
    all: Vec<Record>,
    /// Declared after the records, so that it outlives them.
    _inbox: Arc<Inbox>,
}

impl Records {
    /// Drops those that `keep` refuses, which sees each once, in order.
    pub fn retain(&mut self, keep: impl FnMut(&Record) -> bool) {
        self.all.retain(keep);
    }
}

impl std::ops::Deref for Records {
    type Target = [Record];

    fn deref(&self) -> &[Record] {
        &self.all
    }
}

/// A message, or else the end of a partition or an error in fetching one.
#[repr(transparent)]
pub(super) struct Record(NonNull<native::rd_kafka_message_t>);

// SAFETY: a message belongs to no thread. It is not `Sync`, as its headers are parsed on demand.
unsafe impl Send for Record {}

impl Record {
    pub fn partition(&self) -> Partition {
        self.fields().partition
    }

    /// For the end of a partition, the offset that its next message will have.
    pub fn offset(&self) -> Offset {
        self.fields().offset
    }

    pub fn payload(&self) -> Option<&[u8]> {
        // SAFETY: the message holds the buffer that it points into.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    /// What it is instead, if it is no message, and librdkafka's words for that.
    pub fn error(&self) -> Option<(Code, Cow<'_, str>)> {
        let code = self.fields().err;
        (code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR)
            .then(|| (code.into(), String::from_utf8_lossy(self.payload().unwrap_or_default())))
    }

    fn fields(&self) -> &native::rd_kafka_message_t {
        // SAFETY: the message is ours, and nothing changes these fields.
        unsafe { self.0.as_ref() }
    }
}

impl Metadata for Record {
    fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message holds the buffer that it points into.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: the message is ours, and the kind of timestamp need not be asked for.
        let time_ms =
            unsafe { native::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) };
        (time_ms != -1).then_some(time_ms)
    }

    fn visit_headers(&self, visit: &mut dyn FnMut(Header<'_>)) {
        const FOUND: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
        let (mut all, mut index) = (ptr::null_mut(), 0);
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the headers belong to the message. A call that finds one sets all its outputs,
        // and ends the name with a zero.
        unsafe {
            if native::rd_kafka_message_headers(self.0.as_ptr(), &mut all) != FOUND {
                return;
            }
            while native::rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut size)
                == FOUND
            {
                visit(Header {
                    name: CStr::from_ptr(name).to_str().ok(),
                    value: bytes(value, size),
                });
                index += 1;
            }
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // SAFETY: the message is ours, and its `Records` still holds the client.
        unsafe { native::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// # Safety
///
/// `start` is null, or points to `length` bytes that stay as they are for `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}
