//! The views of a run, each as SQL and again as plain Rust. All have the columns `k` and `v`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::model::{Events, Pairs, Prefix, Table, pairs};

/// The least amount that [`Shape::Lists`] keeps.
const LARGE: i64 = 98;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// How far the source has been read. Each such view may be at a point of its own.
    Positions,
    /// The same of the table `stored`, which tells the point for the other shapes.
    StoredPositions,
    Totals,
    Lists,
    Worth,
    Top,
    Largest,
    Unpriced,
    /// An index of `accounts`, rather than a view.
    Index,
}

/// The three tables at one instant.
#[derive(Default)]
pub struct Moment {
    pub accounts: Table,
    pub prices: Table,
    stored: Prefix,
    totals: BTreeMap<i64, Total>,
}

/// Of one account's stored events.
#[derive(Default)]
struct Total {
    count: usize,
    sum: i64,
    large: BTreeSet<usize>,
}

impl Moment {
    /// Takes in the events up to `prefix`.
    pub fn advance(&mut self, events: &Events, prefix: Prefix) {
        for (partition, (from, to)) in self.stored.into_iter().zip(prefix).enumerate() {
            for seq in from + 1..=to {
                let event = events.get(partition, seq);
                let total = self.totals.entry(event.account).or_default();
                total.count += 1;
                total.sum += event.amount.unwrap_or(0);
                total.large.extend((event.amount >= Some(LARGE)).then_some(seq * 10 + partition));
            }
        }
        self.stored = prefix;
    }
}

impl Shape {
    pub const ALL: [Shape; 9] = [
        Shape::Positions,
        Shape::StoredPositions,
        Shape::Totals,
        Shape::Lists,
        Shape::Worth,
        Shape::Top,
        Shape::Largest,
        Shape::Unpriced,
        Shape::Index,
    ];

    pub fn create(self, name: &str) -> String {
        let positions = |input: &str| {
            format!(
                "part AS k, concat_ws(':', count(*), max(seq), coalesce(sum(amount), 0)) AS v
                 FROM {input} GROUP BY part"
            )
        };
        let query = match self {
            Shape::Positions => &positions("events"),
            Shape::StoredPositions => &positions("stored"),
            Shape::Totals => {
                "account AS k, concat_ws(':', count(*), coalesce(sum(amount), 0)) AS v
                 FROM stored GROUP BY account"
            }
            Shape::Lists => &format!(
                "id AS k, jsonb_agg(seq * 10 + part ORDER BY seq, part) AS v
                 FROM accounts JOIN stored ON account = id WHERE amount >= {LARGE} GROUP BY id"
            ),
            Shape::Worth => {
                "a.id AS k, a.balance * coalesce(p.balance, 1) AS v
                 FROM accounts a LEFT JOIN prices p ON a.id = p.id"
            }
            Shape::Top => "id AS k, balance AS v FROM accounts ORDER BY balance DESC, id LIMIT 5",
            Shape::Largest => "id % 5 AS k, max(balance) AS v FROM prices GROUP BY 1",
            Shape::Unpriced => {
                "id AS k, version AS v FROM accounts a
                 WHERE NOT EXISTS (SELECT FROM prices p WHERE p.id = a.id)"
            }
            Shape::Index => return format!("CREATE INDEX {name} ON accounts (balance)"),
        };
        format!("CREATE MATERIALIZED VIEW {name} AS SELECT {query}")
    }

    pub fn drop(self, name: &str) -> String {
        let kind = if self == Shape::Index { "INDEX" } else { "MATERIALIZED VIEW" };
        format!("DROP {kind} {name} CASCADE")
    }

    /// The query for `name` and its pairs.
    pub fn select(self, name: &str) -> String {
        match self {
            Shape::Index => select_table(name),
            _ => format!("SELECT '{name}', k::text, v::text FROM {name}"),
        }
    }

    /// What the view holds at `moment`, if it has read as far as `stored` has.
    pub fn evaluate(self, moment: &Moment, events: &Events) -> Pairs {
        let Moment { accounts, prices, stored, totals } = moment;
        match self {
            Shape::Positions | Shape::StoredPositions => events.positions(*stored),
            Shape::Totals => {
                text(totals.iter().map(|(id, all)| (id, format!("{}:{}", all.count, all.sum))))
            }
            Shape::Lists => text(accounts.keys().filter_map(|id| {
                let large = &totals.get(id)?.large;
                (!large.is_empty()).then(|| (id, format!("{:?}", Vec::from_iter(large))))
            })),
            Shape::Worth => text(accounts.iter().map(|(id, account)| {
                (id, account.balance * prices.get(id).map_or(1, |price| price.balance))
            })),
            Shape::Top => {
                let mut all = Vec::from_iter(accounts.iter().map(|(id, row)| (id, row.balance)));
                all.sort_by_key(|&(id, balance)| (Reverse(balance), id));
                text(all.into_iter().take(5))
            }
            Shape::Largest => text((0..5).filter_map(|group| {
                let members = prices.iter().filter(|(id, _)| *id % 5 == group);
                Some((group, members.map(|(_, price)| price.balance).max()?))
            })),
            Shape::Unpriced => {
                let unpriced = accounts.iter().filter(|(id, _)| !prices.contains_key(id));
                text(unpriced.map(|(id, account)| (id, account.version)))
            }
            Shape::Index => pairs(accounts),
        }
    }
}

/// Like [`Shape::select`], for `accounts` or `prices`.
pub fn select_table(name: &str) -> String {
    format!("SELECT '{name}', id::text, concat_ws(':', balance, version) FROM {name}")
}

fn text(rows: impl Iterator<Item = (impl ToString, impl ToString)>) -> Pairs {
    rows.map(|(key, value)| (key.to_string(), value.to_string())).collect()
}
