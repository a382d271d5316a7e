//! The objects of a run: those that stay, and those that come and go among the faults.

use std::collections::BTreeSet;
use std::time::Duration;

use freshet_tests::{Redis, Sql};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::Run;
use super::link::Link;
use super::model::{PARTITIONS, View, Views};
use super::shape::Shape;

/// The tables that have a sink. A sink is named after its input, and so are its keys.
pub const TABLES: [&str; 2] = ["accounts", "prices"];

/// The view that tells how far `stored` has read.
pub const STORED_POSITIONS: &str = "stored_positions";

/// The start of the name of a view that may be dropped.
const PASSING: &str = "passing_";
const MAX_PASSING: usize = 5;

/// Creates the topics, and the objects that stay.
pub fn set_up(run: &Run, sql: &Sql) {
    let kafka = run.kafka();
    kafka.create_topic_named("events", PARTITIONS as i32);
    kafka.create_topic_named("prices", 1);
    let with = |topic: &str| {
        let proxy = kafka.proxy();
        format!(
            "WITH (connector = 'kafka', topic = '{topic}', properties.bootstrap.server = '{proxy}')"
        )
    };
    let (events, prices) = (with("events"), with("prices"));
    let event = "part int, seq int, account int, amount int, note text";
    let holding = "id int, balance bigint, version bigint";
    for statement in [
        format!("CREATE SOURCE events ({event}) {events} FORMAT PLAIN ENCODE JSON"),
        format!("CREATE TABLE stored ({event}) {events} FORMAT PLAIN ENCODE JSON"),
        format!(
            "CREATE TABLE prices ({holding}, PRIMARY KEY (name)) INCLUDE KEY AS name {prices}
             FORMAT UPSERT ENCODE JSON"
        ),
        format!("CREATE TABLE accounts ({holding}, note text, PRIMARY KEY (id))"),
        "CREATE TABLE fence (id int PRIMARY KEY)".to_owned(),
    ] {
        sql.execute(&statement);
    }
    for table in TABLES {
        sql.execute(&create_sink(run, table, "id", "{balance}:{version}"));
    }
    for (name, shape) in [
        ("positions", Shape::Positions),
        (STORED_POSITIONS, Shape::StoredPositions),
        ("lists", Shape::Lists),
    ] {
        sql.execute(&shape.create(name));
        sql.execute(&create_sink(run, name, "k", "{v}"));
        run.model().views.insert(name.to_owned(), View { shape, has_sink: true });
    }
}

fn create_sink(run: &Run, input: &str, key: &str, value: &str) -> String {
    format!(
        "CREATE SINK {input}_sink FROM {input}
         WITH (connector = 'redis', redis.url = '{}', primary_key = '{key}') FORMAT UPSERT
         ENCODE TEMPLATE (key_format = '{input}:{{{key}}}', value_format = '{value}')",
        Redis::url_at(&run.redis_proxy)
    )
}

/// The only one to change the catalog.
pub struct Definer<'a> {
    run: &'a Run,
    random: StdRng,
    link: Link<'a>,
    /// No name is used twice, since a dropped sink leaves its keys.
    names_taken: usize,
}

impl<'a> Definer<'a> {
    pub fn new(run: &'a Run, random: StdRng) -> Definer<'a> {
        Definer { run, random, link: Link::new(run), names_taken: 0 }
    }

    pub fn step(&mut self) -> Option<()> {
        let before = self.run.model().views.clone();
        let (mut after, choice) = (before.clone(), self.random.random_range(0..10));
        let passing = before.iter().filter(|(name, _)| name.starts_with(PASSING));
        let has_room = passing.clone().count() < MAX_PASSING;
        let (what, statement) = match (choice, passing.choose(&mut self.random)) {
            (0, _) => return self.pause(),
            (1..4, Some((name, &view))) if view.shape != Shape::Index => {
                after.insert(name.clone(), View { has_sink: !view.has_sink, ..view });
                match view.has_sink {
                    // Its keys would be stale for a later sink.
                    true => return self.resync(&format!("{name}_sink")),
                    false => ("DDL: sinks created", create_sink(self.run, name, "k", "{v}")),
                }
            }
            (_, Some((name, view))) if choice < 5 || !has_room => {
                after.remove(name);
                self.run.model().views.remove(name);
                ("DDL: views and indexes dropped, with their sinks", view.shape.drop(name))
            }
            _ => {
                self.names_taken += 1;
                let name = format!("{PASSING}{}", self.names_taken);
                let shape = *Shape::ALL.choose(&mut self.random)?;
                after.insert(name.clone(), View { shape, has_sink: false });
                ("DDL: views and indexes created", shape.create(&name))
            }
        };
        let background = format!("SET background_ddl = {}", self.random.random_bool(0.5));
        let is_acknowledged = self.link.attempt(&background) && self.link.attempt(&statement);
        if !is_acknowledged {
            self.link.fence()?;
        }
        let shown: BTreeSet<String> = self.link.statuses()?.into_keys().collect();
        let has_happened = is_acknowledged || shown == names(&after);
        let views = if has_happened { after } else { before };
        assert_eq!(shown, names(&views), "the wrong objects exist after: {statement}");
        self.run.model().views = views;
        self.run.count(what, usize::from(has_happened));
        Some(())
    }

    /// A sink that is still being created would refuse.
    fn resync(&mut self, sink: &str) -> Option<()> {
        let jobs = self.link.read("SELECT DISTINCT 'all', name, '' FROM freshet.jobs", "all")?;
        if jobs.contains_key(sink) {
            return Some(());
        }
        self.link.insist(&format!("ALTER SINK {sink} RESYNC"))
    }

    /// Pauses something for a while, in which a crash must not resume it.
    fn pause(&mut self) -> Option<()> {
        let (kind, name, table) = *[
            ("SOURCE", "events", "sources"),
            ("TABLE", "stored", "sources"),
            ("TABLE", "prices", "sources"),
            ("SINK", "accounts_sink", "sinks"),
            ("SINK", "lists_sink", "sinks"),
        ]
        .choose(&mut self.random)?;
        self.link.insist(&format!("ALTER {kind} {name} PAUSE"))?;
        std::thread::sleep(Duration::from_millis(self.random.random_range(0..600)));
        let query = format!("SELECT 'all', name, status FROM freshet.{table}");
        assert_eq!(self.link.read(&query, "all")?[name], "paused", "{name} has resumed by itself");
        self.run.count("DDL: pauses", 1);
        self.link.insist(&format!("ALTER {kind} {name} RESUME"))
    }
}

/// The name of every view, index and sink.
fn names(views: &Views) -> BTreeSet<String> {
    let with_sinks = views.iter().filter(|(_, view)| view.has_sink).map(|(name, _)| name.as_str());
    let sinks = with_sinks.chain(TABLES).map(|input| format!("{input}_sink"));
    sinks.chain(views.keys().cloned()).collect()
}
