//! The Kafka transport: one topic, read or written through librdkafka.
//!
//! Partitions are assigned by hand, at offsets that the caller stores, so no consumer group is ever
//! joined and nothing that a group holds affects what is read. Only committed messages are seen.

mod client;
mod decoding;
mod diagnosis;
mod inbox;
mod options;
pub(crate) mod probe;
mod reader;
mod sample;
mod sink;
mod survey;
mod watcher;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_types::Result;

use self::options::KafkaOptions;
use self::probe::Probe;
use self::reader::KafkaReader;
pub(crate) use self::sink::KafkaSink;
use crate::format::InputFormat;
use crate::options::OptionList;
use crate::{Inspection, Offset, Offsets, Partition, ReadRequest, Reader, Source};

pub(crate) struct KafkaSource {
    options: Arc<KafkaOptions>,
    probe: Arc<Probe>,
    format: InputFormat,
}

impl KafkaSource {
    pub fn new(with: &mut OptionList<'_>, format: InputFormat) -> Result<KafkaSource> {
        let options = Arc::new(KafkaOptions::parse(with)?);
        Ok(KafkaSource { probe: Probe::new(Arc::clone(&options)), options, format })
    }
}

impl Source for KafkaSource {
    fn start_offsets(&self) -> Result<Offsets> {
        self.probe.start_offsets()
    }

    fn inspect(&self) -> Result<Inspection> {
        sample::inspect(self)
    }

    fn bounds(&self) -> Result<BTreeMap<Partition, Range<Offset>>> {
        self.probe.bounds()
    }

    fn offsets_at(&self, time_ms: i64) -> Result<Offsets> {
        self.probe.offsets_at(time_ms)
    }

    fn consumer_group(&self, suffix: &str) -> String {
        let KafkaOptions { group, group_prefix, .. } = &*self.options;
        group.clone().unwrap_or_else(|| format!("{group_prefix}-{suffix}"))
    }

    fn leaves_gaps(&self) -> bool {
        true
    }

    fn is_divisible(&self) -> bool {
        true
    }

    fn open(&self, request: ReadRequest) -> Result<Box<dyn Reader>> {
        let (format, used) = (self.format.with_gaps(&request.gaps), request.used.clone());
        let (probe, decoder) = (Arc::clone(&self.probe), Box::new(move || format.decoder(&used)));
        Ok(Box::new(KafkaReader::open(&self.options, probe, decoder, request)?))
    }
}
