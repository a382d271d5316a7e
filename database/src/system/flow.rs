//! The tables that say what flows where: `objects`, `dependencies`, `history` and `operators`.

use freshet_catalog::{Body, Object};
use freshet_executor::{AllWork, Flow, Sample, has_flow};
use freshet_types::{Batch, Datum, Row};

use super::monitoring::{Entry, int, text};

/// A rate is taken over this many of the latest intervals between samples.
const RATE_INTERVALS: usize = 2;

/// Whether these tables list an object. The query of a `CREATE SINK ... AS` counts as its sink's.
pub fn is_listed(object: &Object) -> bool {
    has_flow(object) && !object.internal && !object.is_temporary()
}

impl Entry<'_> {
    pub fn object(&self, is_owned: bool, samples: &[Sample], rows: &mut Batch) {
        let object = self.object;
        let (rows_in, rows_out) = self.ends(|part| self.engine.activity().flow(part.id));
        let lately = samples.len().saturating_sub(1 + RATE_INTERVALS);
        let rates = samples.last().map(|last| self.rates(&samples[lately], last));
        let [rate_in, rate_out] = rates.unwrap_or_default().map(Datum::Float8);
        let errors = self.errors_ever();
        let earlier_errors = samples.first().map_or(errors, |oldest| {
            self.parts().filter_map(|part| oldest.reading(part)).map(|it| it.errors).sum()
        });
        let backlog = matches!(object.body, Body::Sink { .. })
            .then(|| self.snapshot.progress(object.id).backlog);
        let state_bytes = self.parts().map(|part| self.snapshot.stored_bytes(part)).sum();
        let (connector, last_error) = (self.connector(), self.last_error());
        let row = [
            self.name(),
            Datum::text(object.kind_name()),
            self.status(),
            count(rows_in),
            count(rows_out),
            rate_in,
            rate_out,
            samples.last().map_or(Datum::Null, |last| self.delay(last)),
            int(object.source_connector().and_then(|_| self.lag())),
            int(backlog),
            count(state_bytes),
            count(errors),
            count(errors.saturating_sub(earlier_errors)),
            text(last_error.as_deref()),
            text(connector.as_deref()),
            Datum::Bool(is_owned),
            Datum::text(&object.definition),
            self.schema(),
            id(object),
        ];
        rows.push_datums(row, 1);
    }

    pub fn dependencies(&self, rows: &mut Batch) {
        let (catalog, reader) = (self.snapshot.catalog(), self.own_query.unwrap_or(self.object));
        let mut add = |object: &Object, kind, input: &Object| {
            let texts = [&*object.name, &input.name, kind, &object.schema, &input.schema];
            rows.push_datums(texts.map(Datum::text).into_iter().chain([id(object), id(input)]), 1);
        };
        for (kind, inputs) in [("changes", reader.inputs()), ("lookup", reader.looked_up())] {
            let inputs = inputs.into_iter().filter_map(|input| catalog.get(input));
            inputs.for_each(|input| add(self.object, kind, input));
        }
        let source = self.object.slot_owner().filter(|&owner| owner != self.object.id);
        if let Some(source) = source.and_then(|source| catalog.get(source)) {
            add(self.object, "changes", source);
        }
        if let Some(table) = self.object.target().and_then(|table| catalog.get(table)) {
            add(table, "changes", self.object);
        }
    }

    pub fn history(&self, samples: &[Sample], rows: &mut Batch) {
        for (before, sample) in samples.iter().zip(samples.iter().skip(1)) {
            let Some(reading) = sample.reading(self.object.id) else { continue };
            let [rate_in, rate_out] = self.rates(before, sample).map(Datum::Float8);
            let row = [
                Datum::Timestamptz(sample.at),
                self.name(),
                rate_in,
                rate_out,
                self.delay(sample),
                int(reading.waiting),
                self.schema(),
                id(self.object),
            ];
            rows.push_datums(row, 1);
        }
    }

    /// A sink's operators are numbered on from those of its own query, which feed them.
    pub fn operators(&self, work: &AllWork, rows: &mut Batch) {
        let (mut first, mut first_fragment) = (1, 1);
        let find = |part| self.engine.activity().diagram(part).zip(work.get(&part));
        for (diagram, work) in self.parts().filter_map(find) {
            for (number, (operator, work)) in (first..).zip(diagram.operators.iter().zip(work)) {
                let inputs = operator.inputs.iter().map(|&input| first + input as i64);
                let from_query = (number == first && first > 1).then_some(first - 1);
                let inputs = Row::pack(inputs.chain(from_query).map(Datum::Int));
                let row = [
                    self.name(),
                    Datum::Int(first_fragment + operator.fragment as i64),
                    Datum::Int(number),
                    Datum::Array(&inputs),
                    Datum::Bool(operator.follows_exchange),
                    Datum::text(operator.label()),
                    count(work.rows_in),
                    count(work.rows_out),
                    work.state_bytes.map_or(Datum::Null, count),
                    Datum::Float8(work.busy.as_secs_f64()),
                    self.schema(),
                    id(self.object),
                ];
                rows.push_datums(row, 1);
            }
            first += diagram.operators.len() as i64;
            first_fragment += diagram.operators.last().map_or(0, |last| last.fragment as i64 + 1);
        }
    }

    /// The rows that have gone in at one end of the object, and come out at the other.
    fn ends(&self, flow: impl Fn(&Object) -> Flow) -> (u64, u64) {
        let (own, query) = (flow(self.object), self.own_query.map(flow));
        let rows_out = match self.object.body {
            // The query of a blackhole discards its rows itself.
            Body::Sink { .. } => own.delivered + query.map_or(0, |query| query.delivered),
            _ => own.rows_out,
        };
        (query.unwrap_or(own).rows_in, rows_out)
    }

    /// Those in and those out, in a second.
    fn rates(&self, from: &Sample, to: &Sample) -> [f64; 2] {
        let [before, after] = [from, to]
            .map(|sample| self.ends(|part| sample.reading(part.id).unwrap_or_default().flow));
        let seconds = (to.taken - from.taken).as_secs_f64().max(f64::MIN_POSITIVE);
        [after.0.saturating_sub(before.0), after.1.saturating_sub(before.1)]
            .map(|rows| (rows as f64 / seconds * 100.0).round() / 100.0)
    }

    /// NULL for an object that has failed, as it takes nothing in.
    fn delay(&self, sample: &Sample) -> Datum<'static> {
        let delay = self.parts().filter_map(|part| sample.reading(part)).map(|it| it.delay).max();
        let delay = delay.filter(|_| !self.object.has_failed());
        delay.map_or(Datum::Null, |delay| Datum::Float8(delay.as_micros() as f64 / 1e6))
    }
}

fn count(value: u64) -> Datum<'static> {
    Datum::Int(value as i64)
}

fn id(object: &Object) -> Datum<'static> {
    Datum::Int(object.id.0.into())
}
