//! Compares what SELECT shows, and what Redis has been sent, with the model.

use std::collections::BTreeMap;

use redis::{Client, Commands};

use super::ddl::{STORED_POSITIONS, TABLES};
use super::link::{Contents, Link};
use super::model::{Model, Pairs, Prefix, Views, pairs};
use super::shape::{Moment, Shape, select_table};
use super::{Run, lock};
use crate::support::assert_same;

/// The name of the count of SELECTs that were compared with the model.
pub const CHECKED: &str = "snapshots checked";

pub struct Observer<'a> {
    run: &'a Run,
    link: Link<'a>,
    /// Goes round the proxy.
    redis: Client,
    /// What the last SELECT saw.
    moment: Moment,
    /// For each view of positions, the furthest that it has shown or sent.
    floors: BTreeMap<String, Prefix>,
}

impl<'a> Observer<'a> {
    pub fn new(run: &'a Run) -> Observer<'a> {
        let redis = Client::open(lock(&run.redis).url()).unwrap();
        let (moment, floors) = Default::default();
        Observer { run, link: Link::new(run), redis, moment, floors }
    }

    /// Looks at Redis, and then at every table and view in one SELECT, whose answer it gives.
    pub fn step(&mut self) -> Option<Contents> {
        let mut views = self.run.model().views.clone();
        self.floors.retain(|name, _| views.contains_key(name));
        // This comes first, so that the SELECT must show all that was sent.
        if let Some(sent) = self.read_redis() {
            self.note_sent(&sent, &views);
        }
        let statuses = self.link.statuses()?;
        views.retain(|name, _| statuses.get(name).is_some_and(|status| status == "running"));

        let floors = {
            let model = self.run.model();
            [model.accounts.committed, model.prices.committed]
        };
        let selects = views.iter().map(|(name, view)| view.shape.select(name));
        let query = Vec::from_iter(selects.chain(TABLES.map(select_table))).join(" UNION ALL ");
        let one_is_gone = || views.keys().any(|name| !self.run.model().views.contains_key(name));
        let shown = self.link.try_read(&query, |state| state == "42P01" && one_is_gone())?;
        self.check(&shown, &views, floors);
        self.run.count(CHECKED, 1);
        Some(shown)
    }

    /// With the load held and nothing broken, waits for all to be exactly as the model says.
    pub fn settle(&mut self) -> Option<()> {
        self.link.insist("FLUSH ALL")?;
        let mut shown = None;
        self.run.wait("a snapshot", || {
            shown = self.step();
            shown.is_some()
        })?;
        let shown = shown?;
        let model = self.run.model();
        assert_eq!(self.moment.accounts, *model.accounts.latest());
        assert_eq!(self.moment.prices, *model.prices.latest());
        assert_eq!(self.floors[STORED_POSITIONS], model.events.ends());
        let mut expected = Contents::new();
        for (name, view) in &model.views {
            let rows = view.shape.evaluate(&self.moment, &model.events);
            assert_same(name, part(&shown, name), &rows);
            expected.extend(view.has_sink.then(|| (name.clone(), rows)));
        }
        expected.insert("accounts".to_owned(), pairs(&self.moment.accounts));
        expected.insert("prices".to_owned(), pairs(&self.moment.prices));
        let bad = model.events.bad.to_string();
        drop(model);

        let errors = self.link.read("SELECT 'all', name, errors FROM freshet.sources", "all")?;
        let errors = ["events", "stored", "prices"].map(|source| errors[source].as_str());
        assert_eq!(errors, [&bad, &bad, "0"], "each bad message should leave one error row");

        // FLUSH ALL does not know of a loss that an idle sink has yet to notice.
        for (name, rows) in &expected {
            let is_equal = || self.read_redis().is_some_and(|sent| part(&sent, name) == rows);
            self.run.wait(&format!("Redis to hold {name} as {rows:?}"), is_equal)?;
        }
        let busy = "SELECT 'all', name, status FROM freshet.sources
                    WHERE status <> 'running' OR lag <> 0
                    UNION ALL SELECT 'all', name, status FROM freshet.sinks
                    WHERE status <> 'running' OR backlog <> 0
                    UNION ALL SELECT 'all', name || ' job', kind FROM freshet.jobs";
        self.run.wait(busy, || self.link.read(busy, "all").is_none_or(|rows| rows.is_empty()))
    }

    /// Checks one SELECT, which began once the writes `floors` were committed.
    fn check(&mut self, shown: &Contents, views: &Views, floors: [u64; 2]) {
        let Model { events, accounts, prices, .. } = &mut *self.run.model();
        self.moment.accounts = accounts.recognize("accounts", part(shown, "accounts"), floors[0]);
        self.moment.prices = prices.recognize("prices", part(shown, "prices"), floors[1]);
        for name in views.iter().filter(|(_, view)| tells_positions(view.shape)).map(|view| view.0)
        {
            let prefix = events.recognize(name, part(shown, name));
            let floor = self.floors.insert(name.clone(), prefix).unwrap_or_default();
            let is_kept = prefix.iter().zip(&floor).all(|(now, before)| now >= before);
            assert!(is_kept, "{name} has gone back from {floor:?} to {prefix:?}");
        }
        self.moment.advance(events, self.floors[STORED_POSITIONS]);
        for (name, view) in views.iter().filter(|(_, view)| view.shape != Shape::Positions) {
            let expected = view.shape.evaluate(&self.moment, events);
            assert_same(&format!("{name} ({:?})", view.shape), part(shown, name), &expected);
        }
    }

    /// Whatever Redis has must be committed, so no later SELECT may show less.
    fn note_sent(&mut self, sent: &Contents, views: &Views) {
        let Model { events, accounts, prices, .. } = &mut *self.run.model();
        for (name, history) in [("accounts", accounts), ("prices", prices)] {
            for value in part(sent, name).values() {
                history.confirm(value.split_once(':').unwrap().1.parse().unwrap());
            }
        }
        for name in views.iter().filter(|(_, view)| tells_positions(view.shape)).map(|view| view.0)
        {
            let prefix = events.recognize(&format!("{name}_sink"), part(sent, name));
            let floor = self.floors.entry(name.clone()).or_default();
            *floor = std::array::from_fn(|partition| floor[partition].max(prefix[partition]));
        }
    }

    /// `None` while Redis is down.
    fn read_redis(&self) -> Option<Contents> {
        let mut connection = self.redis.get_connection().ok()?;
        let keys: Vec<String> = connection.keys("*").ok()?;
        let mut values = redis::pipe();
        keys.iter().for_each(|key| _ = values.get(key));
        let values: Vec<Option<String>> =
            if keys.is_empty() { Vec::new() } else { values.query(&mut connection).ok()? };
        let mut contents = Contents::new();
        for (key, value) in keys.iter().zip(values) {
            let (name, key) = key.split_once(':').expect("Freshet wrote a key of its own");
            contents.entry(name.to_owned()).or_default().extend(value.map(|v| (key.to_owned(), v)));
        }
        Some(contents)
    }
}

fn tells_positions(shape: Shape) -> bool {
    matches!(shape, Shape::Positions | Shape::StoredPositions)
}

fn part<'a>(contents: &'a Contents, name: &str) -> &'a Pairs {
    static EMPTY: Pairs = Pairs::new();
    contents.get(name).unwrap_or(&EMPTY)
}
