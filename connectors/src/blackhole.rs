//! A sink that discards its rows, for measuring a query without a target.

use freshet_types::{ConnectorSpec, Error, Result};

use crate::format::find_column;
use crate::options::OptionList;
use crate::{Queueing, Sink, SinkInput, Write, Writer, Written};

pub(crate) struct Blackhole;

impl Blackhole {
    /// Accepts the options that say which changes a sink takes, since it takes any.
    pub fn new(
        spec: &ConnectorSpec,
        input: SinkInput<'_>,
        with: &mut OptionList<'_>,
    ) -> Result<Blackhole> {
        if spec.format.is_some() {
            return Err(Error::unsupported("FORMAT in a blackhole sink")
                .with_hint("Nothing is encoded; leave the clause out."));
        }
        with.take_choice(&["type"], &[("append-only", ()), ("upsert", ()), ("retract", ())])?;
        with.take_bool(&["force_append_only", "ignore_delete"])?;
        for name in with.take(&["primary_key"])?.into_iter().flat_map(|names| names.split(',')) {
            find_column("primary_key", name.trim(), input.fields)?;
        }
        Ok(Blackhole)
    }
}

impl Sink for Blackhole {
    fn queueing(&self) -> Queueing {
        Queueing::Discarded
    }

    fn key_columns(&self) -> &[usize] {
        &[]
    }

    fn value_columns(&self) -> &[usize] {
        &[]
    }

    fn encode_key(&self, _row: &[u8], _out: &mut Vec<u8>) {}

    fn deletes(&self) -> bool {
        false
    }

    fn connect(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Blackhole))
    }
}

impl Writer for Blackhole {
    fn write(&mut self, _writes: &[Write<'_>]) -> Result<Written> {
        Ok(Written::default())
    }
}
