//! What has been asked of Freshet, and so what it may show.
//!
//! Input enters the model before it is sent. Whatever Freshet shows must then be a point in the
//! input's history, and no earlier than a point that it has acknowledged, shown or sent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::shape::Shape;

pub const PARTITIONS: usize = 3;

/// The contents of a relation, or a sink's keys, as text.
pub type Pairs = BTreeMap<String, String>;

/// How many events of each partition.
pub type Prefix = [usize; PARTITIONS];

/// The rows of `accounts` or `prices` by id.
pub type Table = BTreeMap<i64, Holding>;

/// The views and indexes that exist, by name.
pub type Views = BTreeMap<String, View>;

#[derive(Default)]
pub struct Model {
    pub events: Events,
    /// Written by DML.
    pub accounts: History,
    /// Written by a topic of upserts.
    pub prices: History,
    /// Leaves out one that is being created or dropped.
    pub views: Views,
}

#[derive(Clone, Copy)]
pub struct View {
    pub shape: Shape,
    pub has_sink: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holding {
    pub balance: i64,
    /// The number of the write that last set it.
    pub version: u64,
}

pub fn pairs(table: &Table) -> Pairs {
    let pair =
        |(id, row): (&i64, &Holding)| (id.to_string(), format!("{}:{}", row.balance, row.version));
    table.iter().map(pair).collect()
}

/// The states that a table has been asked to go through.
pub struct History {
    /// By the number of the write that gave them, from the last that was seen.
    states: VecDeque<(u64, Table)>,
    /// The last write that is known to be committed.
    pub committed: u64,
    /// The writes that turned out not to have happened.
    void: BTreeSet<u64>,
    writes: u64,
}

impl Default for History {
    fn default() -> History {
        History { states: [(0, Table::new())].into(), committed: 0, void: [].into(), writes: 0 }
    }
}

impl History {
    pub fn latest(&self) -> &Table {
        &self.states.back().unwrap().1
    }

    /// Adds the state that `change` makes, given the write's number.
    pub fn write<T>(&mut self, change: impl FnOnce(&mut Table, u64) -> T) -> (u64, T) {
        let mut table = self.latest().clone();
        self.writes += 1;
        let outcome = change(&mut table, self.writes);
        self.states.push_back((self.writes, table));
        (self.writes, outcome)
    }

    /// Notes that a write was acknowledged, or that its effect was seen somewhere.
    pub fn confirm(&mut self, write: u64) {
        assert!(!self.void.contains(&write), "write {write} was absent, and has been seen");
        self.committed = self.committed.max(write);
    }

    /// Notes that the latest write did not happen.
    pub fn retract(&mut self) {
        let (write, _) = self.states.pop_back().unwrap();
        assert!(self.committed < write, "write {write} was seen, and has been taken back");
        self.void.insert(write);
    }

    /// The state that was shown by a query which began once write `floor` was committed.
    pub fn recognize(&mut self, name: &str, shown: &Pairs, floor: u64) -> Table {
        let found = (self.states.iter())
            .position(|(write, table)| *write >= floor && pairs(table) == *shown)
            .unwrap_or_else(|| {
                let latest = pairs(self.latest());
                panic!(
                    "{name} is in no state that it had from write {floor} on\n shown: {shown:?}\n\
                     latest: {latest:?}"
                )
            });
        self.states.drain(..found);
        self.confirm(self.states[0].0);
        self.states[0].1.clone()
    }
}

/// A message that counts. Its `seq` is its place among those of its partition, from 1.
#[derive(Clone, Copy)]
pub struct Event {
    pub account: i64,
    /// `None` if it does not convert.
    pub amount: Option<i64>,
}

#[derive(Default)]
pub struct Events {
    /// Each event with the sum of the amounts up to it.
    partitions: [Vec<(Event, i64)>; PARTITIONS],
    /// How many messages should have left an error row.
    pub bad: usize,
}

impl Events {
    pub fn push(&mut self, partition: usize, event: Event) {
        let log = &mut self.partitions[partition];
        log.push((event, log.last().map_or(0, |last| last.1) + event.amount.unwrap_or(0)));
        self.bad += usize::from(event.amount.is_none());
    }

    pub fn ends(&self) -> Prefix {
        self.partitions.each_ref().map(Vec::len)
    }

    pub fn get(&self, partition: usize, seq: usize) -> Event {
        self.partitions[partition][seq - 1].0
    }

    /// The rows of [`Shape::Positions`].
    pub fn positions(&self, prefix: Prefix) -> Pairs {
        let row = |(partition, count): (usize, usize)| {
            let (_, sum) = self.partitions[partition].get(count.checked_sub(1)?)?;
            Some((partition.to_string(), format!("{count}:{count}:{sum}")))
        };
        prefix.into_iter().enumerate().filter_map(row).collect()
    }

    /// The prefix of which `shown` are the positions.
    pub fn recognize(&self, name: &str, shown: &Pairs) -> Prefix {
        let prefix = std::array::from_fn(|partition| {
            let row = shown.get(&partition.to_string());
            row.map_or(0, |row| row.split(':').next().unwrap().parse().unwrap())
        });
        assert_eq!(*shown, self.positions(prefix), "{name} lost, doubled or invented a message");
        prefix
    }
}
