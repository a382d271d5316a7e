//! `/metrics`: the `freshet.*` tables in Prometheus's format, as the scraping user may see them.
//!
//! A follower tells only of its own process, and needs no login for that.

use std::fmt;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use freshet_database::{Database, Follower, Session};
use freshet_types::{Result, error};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use super::connection::Peer;
use super::login::Credentials;
use super::query::{self, Allowance};
use super::threads::Caller;
use super::{Refusal, Site};

/// The SQL expression that gives it, its name, its type and its help.
type Metric = (&'static str, &'static str, MetricType, &'static str);

/// These come first in each row of an object, and its status after them.
const LABELS: [&str; 4] = ["database", "schema", "name", "kind"];

/// A metric has one unit, or no threshold could suit all of its series.
const LAG_IN_OFFSETS: &str = "CASE WHEN connector <> 'postgres-cdc' THEN lag END";
const LAG_IN_BYTES: &str = "CASE WHEN connector = 'postgres-cdc' THEN lag END";

#[rustfmt::skip]
const OF_OBJECTS: [Metric; 8] = [
    ("rows_in", "rows_in", Counter, "Changes taken from its inputs or its connector."),
    ("rows_out", "rows_out", Counter, "Changes given to its readers, or delivered by a sink."),
    ("errors", "errors", Counter, "Error rows since it was created."),
    (LAG_IN_OFFSETS, "source_lag", Gauge, "Offsets not yet committed; absent while not known."),
    (LAG_IN_BYTES, "source_lag_bytes", Gauge, "PostgreSQL's log not yet read; absent likewise."),
    ("backlog", "sink_backlog", Gauge, "Keys or messages not yet delivered."),
    ("delay_seconds", "delay_seconds", Gauge, "The longest that input has lately waited."),
    ("state_bytes", "state_bytes", Gauge, "The size of its stored rows and state."),
];

#[rustfmt::skip]
const OF_MEMORY: [Metric; 6] = [
    ("limit_bytes", "memory_limit_bytes", Gauge, "The memory to stay within."),
    ("resident_bytes", "memory_resident_bytes", Gauge, "The memory that the process holds."),
    ("cache_bytes", "memory_cache_bytes", Gauge, "The state that views keep in memory."),
    ("statement_bytes", "memory_statement_bytes", Gauge, "The memory of running statements."),
    ("evictions", "cache_evictions", Counter, "Entries dropped from the views' caches."),
    ("read_backs", "cache_read_backs", Counter, "Entries read back into them from storage."),
];

/// These come first in each row of a node, and its status after them.
const NODE_LABELS: [&str; 2] = ["node", "address"];

#[rustfmt::skip]
const OF_NODES: [Metric; 7] = [
    ("buckets", "node_buckets", Gauge, "The buckets that it holds."),
    ("epoch", "node_epoch", Gauge, "Its last epoch."),
    ("memory_bytes", "node_memory_bytes", Gauge, "The memory that its process holds."),
    ("disk_bytes", "node_disk_bytes", Gauge, "The size of what it stores."),
    ("sent_bytes", "node_sent_bytes", Counter, "What it has sent to the other nodes."),
    ("coordinated_epochs", "node_coordinated_epochs", Counter, "Epochs run with other nodes."),
    ("coordination_seconds", "node_coordination_seconds", Counter, "Time spent waiting for them."),
];

/// What is told of several things that each have a status.
struct Family {
    /// The name of the metric that has the status as a label.
    status: &'static str,
    labels: &'static [&'static str],
    metrics: &'static [Metric],
}

const OBJECTS: Family = Family { status: "status", labels: &LABELS, metrics: &OF_OBJECTS };
const NODES: Family = Family { status: "node_status", labels: &NODE_LABELS, metrics: &OF_NODES };

/// By their `kind` in `freshet.latencies`.
const LATENCIES: [(&str, &str); 3] = [
    ("commit", "From the opening of an epoch until it is durable."),
    ("query", "From the start of a SELECT to its last row."),
    ("write", "The same for an INSERT, UPDATE or DELETE."),
];

type Row = Vec<Option<String>>;

#[derive(Debug, Default)]
struct Scrape {
    objects: Vec<Row>,
    nodes: Vec<Row>,
    memory: Vec<Row>,
    latencies: Vec<Row>,
    is_writable: bool,
}

pub async fn answer(
    State(site): State<Arc<Site>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Response {
    match scrape(&site, peer, Credentials::basic(&headers)).await {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response(),
        Err(refusal @ Refusal(StatusCode::UNAUTHORIZED, _)) => {
            let challenge = r#"Basic realm="Freshet", charset="UTF-8""#;
            ([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()
        }
        Err(refusal) => refusal.into_response(),
    }
}

async fn scrape(site: &Site, peer: Peer, credentials: Credentials) -> Result<String, Refusal> {
    if let Some(relay) = site.relay().cloned() {
        return Ok(site.for_metrics.run(move |_| Scrape::of(&relay.follower).into_text()).await?);
    }
    let service = site.require_service()?;
    let text = site.for_metrics.run(move |caller| {
        credentials.check(&service, peer)?;
        Scrape::take(service.database(), &credentials.user, caller)?.into_text()
    });
    Ok(text.await?)
}

impl Scrape {
    /// Reads each database that the user may connect to.
    fn take(database: &Database, user: &str, caller: &Caller) -> Result<Scrape> {
        let columns = |metrics: &[Metric]| Vec::from_iter(metrics.iter().map(|it| it.0)).join(", ");
        let of_objects = format!(
            "SELECT current_database(), schema, name, kind, status, {} FROM freshet.objects",
            columns(&OF_OBJECTS)
        );
        let (mut objects, mut last) = (Vec::new(), None);
        for mut session in database.names().iter().flat_map(|name| database.session(user, name)) {
            session.stop_timing();
            caller.follow(&session);
            objects.extend(select(&mut session, &of_objects)?);
            last = Some(session);
        }
        let session = &mut last.ok_or_else(|| {
            error!(InsufficientPrivilege, "user \"{user}\" may not connect to any database")
        })?;
        let latencies =
            "SELECT kind, up_to_seconds, count, total_seconds FROM freshet.latencies ORDER BY 2";
        let of_nodes =
            format!("SELECT node, address, status, {} FROM freshet.nodes", columns(&OF_NODES));
        Ok(Scrape {
            objects,
            nodes: select(session, &of_nodes)?,
            memory: select(
                session,
                &format!("SELECT {} FROM freshet.memory", columns(&OF_MEMORY)),
            )?,
            latencies: select(session, latencies)?,
            is_writable: database.health().is_ok(),
        })
    }

    fn of(follower: &Follower) -> Scrape {
        let memory = follower.memory_use();
        // In the order of `OF_MEMORY`.
        let memory = [
            Some(memory.limit_bytes),
            memory.resident_bytes,
            Some(memory.cache_bytes),
            Some(memory.statement_bytes),
            Some(memory.evictions),
            Some(memory.read_backs),
        ];
        let memory = vec![memory.map(|value| value.map(|value| value.to_string())).to_vec()];
        Scrape { memory, is_writable: follower.check().is_ok(), ..Scrape::default() }
    }

    fn into_text(self) -> Result<String> {
        let (mut registry, mut text) = (Registry::with_prefix("freshet"), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry)
            .map_err(|_| error!(InternalError, "could not write the metrics"))?;
        Ok(text)
    }

    fn encode_latencies(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        for (kind, help) in LATENCIES {
            let rows = || self.latencies.iter().filter(|row| row[0].as_deref() == Some(kind));
            let buckets = rows().filter_map(|row| Some((number(row, 1)?, number(row, 2)? as u64)));
            let buckets: Vec<_> = buckets.collect();
            let sum = rows().filter_map(|row| number(row, 3)).sum();
            let count = buckets.iter().map(|&(_, count)| count).sum();
            encoder
                .encode_descriptor(&format!("{kind}_duration_seconds"), help, None, Histogram)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        OBJECTS.encode(&self.objects, &mut encoder)?;
        NODES.encode(&self.nodes, &mut encoder)?;
        if !self.latencies.is_empty() {
            self.encode_latencies(&mut encoder)?;
        }
        for (column, (_, name, kind, help)) in OF_MEMORY.into_iter().enumerate() {
            if let Some(value) = self.memory.first().and_then(|row| number(row, column)) {
                encode_value(encoder.encode_descriptor(name, help, None, kind)?, kind, value)?;
            }
        }
        encoder
            .encode_descriptor("writable", "0 while writes are refused.", None, Gauge)?
            .encode_gauge(&i32::from(self.is_writable))?;
        encoder
            .encode_descriptor("build_info", "1, with the version as a label.", None, Gauge)?
            .encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?
            .encode_gauge(&1)
    }
}

impl Family {
    fn encode(&self, rows: &[Row], encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "1, with its present status as a label.";
        let mut family = encoder.encode_descriptor(self.status, help, None, Gauge)?;
        for row in rows {
            family.encode_family(&self.labels(row, Some("status")))?.encode_gauge(&1)?;
        }
        for (column, &(_, name, kind, help)) in (self.labels.len() + 1..).zip(self.metrics) {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for row in rows {
                if let Some(value) = number(row, column) {
                    encode_value(family.encode_family(&self.labels(row, None))?, kind, value)?;
                }
            }
        }
        Ok(())
    }

    fn labels<'a>(&self, row: &'a Row, more: Option<&'a str>) -> Vec<(&'a str, &'a str)> {
        let values = row.iter().map(|value| value.as_deref().unwrap_or_default());
        self.labels.iter().copied().chain(more).zip(values).collect()
    }
}

fn select(session: &mut Session, sql: &str) -> Result<Vec<Row>> {
    let mut allowance = Allowance::ALL;
    Ok(query::run(session, &freshet_database::parse(sql)?[0], &mut allowance)?.rows)
}

fn number(row: &Row, column: usize) -> Option<f64> {
    row[column].as_ref()?.parse().ok()
}

fn encode_value(mut encoder: MetricEncoder, kind: MetricType, value: f64) -> fmt::Result {
    match kind {
        Counter if value.fract() != 0. => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&value, None)
        }
        Counter => encoder.encode_counter::<NoLabelSet, _, u64>(&(value as u64), None),
        _ => encoder.encode_gauge(&value),
    }
}
