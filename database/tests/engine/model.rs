//! Two tables in plain vectors, random changes to them, and naive relational operators. It shares
//! no code with the engine.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;

use crate::harness::TextRow;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Int(i64),
    Text(String),
    Null,
}

pub type Row = Vec<Value>;
pub use Value::{Int, Null, Text};

/// Both tables have these columns; only `a` has a primary key.
pub const ID: usize = 0;
pub const K: usize = 1;
pub const V: usize = 2;
pub const S: usize = 3;
pub const WIDTH: usize = 4;

pub const SCHEMA: &str = "CREATE TABLE a (id int PRIMARY KEY, k int, v int, s text);
                          CREATE TABLE b (id int, k int, v int, s text);
                          CREATE TABLE log (id int, k int, v int, s text) APPEND ONLY";

#[derive(Clone, Default)]
pub struct Tables {
    pub a: Vec<Row>,
    pub b: Vec<Row>,
    pub log: Vec<Row>,
}

impl Value {
    pub fn int(&self) -> Option<i64> {
        if let Int(value) = self { Some(*value) } else { None }
    }

    fn text(&self) -> Option<String> {
        match self {
            Int(value) => Some(value.to_string()),
            Text(value) => Some(value.clone()),
            Null => None,
        }
    }

    fn literal(&self) -> String {
        self.text().map_or("NULL".to_owned(), |text| format!("'{text}'"))
    }
}

/// Rows as a client sees them, sorted.
pub fn as_text(rows: Vec<Row>) -> Vec<TextRow> {
    let mut rows: Vec<TextRow> = rows.iter().map(|r| r.iter().map(Value::text).collect()).collect();
    rows.sort();
    rows
}

fn random_value(random: &mut StdRng, column: usize) -> Value {
    match column {
        ID => Int(random.random_range(0..40)),
        _ if random.random_ratio(1, 8) => Null,
        K => Int(random.random_range(0..8)),
        V => Int(random.random_range(-5..15)),
        // Some are too long for a storage key, and differ only at their ends.
        _ => {
            let length = if random.random_ratio(1, 4) { 2100 } else { 1 };
            Text(format!("{}{}", "x".repeat(length), random.random_range(0..5)))
        }
    }
}

impl Tables {
    /// Makes a random change, and gives the statement that makes the same.
    pub fn change(&mut self, random: &mut StdRng) -> String {
        let (name, rows) = match random.random_range(0..7) {
            0..3 => ("a", &mut self.a),
            3..6 => ("b", &mut self.b),
            _ => ("log", &mut self.log),
        };
        let column = random.random_range(0..S);
        let wanted = random_value(random, column);
        let (condition, wanted) = match (random.random_ratio(1, 12), &wanted) {
            (true, _) => ("true".to_owned(), None),
            _ => {
                let name = ["id", "k", "v"][column];
                (format!("{name} IS NOT DISTINCT FROM {}", wanted.literal()), Some(wanted))
            }
        };
        let selects = |row: &Row| wanted.as_ref().is_none_or(|wanted| row[column] == *wanted);
        match random.random_range(0..if name == "log" { 1 } else { 4 }) {
            0 | 1 => insert(name, rows, random),
            2 => {
                rows.retain(|row| !selects(row));
                format!("DELETE FROM {name} WHERE {condition}")
            }
            _ => {
                let target = random.random_range(K..WIDTH);
                let value = random_value(random, target);
                rows.iter_mut()
                    .filter(|row| selects(row))
                    .for_each(|row| row[target] = value.clone());
                let target = ["id", "k", "v", "s"][target];
                format!("UPDATE {name} SET {target} = {} WHERE {condition}", value.literal())
            }
        }
    }
}

fn insert(name: &str, rows: &mut Vec<Row>, random: &mut StdRng) -> String {
    let mut tuples = Vec::new();
    for _ in 0..random.random_range(1..8) {
        let row: Row = (0..WIDTH).map(|column| random_value(random, column)).collect();
        tuples.push(format!("({})", row.iter().map(Value::literal).collect::<Vec<_>>().join(", ")));
        rows.retain(|old| name != "a" || old[ID] != row[ID]);
        rows.push(row);
    }
    format!("INSERT INTO {name} VALUES {}", tuples.join(", "))
}

pub fn project(rows: &[Row], columns: &[usize]) -> Vec<Row> {
    rows.iter().map(|row| columns.iter().map(|&at| row[at].clone()).collect()).collect()
}

pub fn equal(a: &Value, b: &Value) -> bool {
    *a != Null && a == b
}

pub fn less(a: &Value, b: &Value) -> bool {
    *a != Null && *b != Null && a < b
}

/// A nested-loop join of rows of these widths, which keeps the unmatched rows of some sides.
pub fn join(
    [left, right]: [&[Row]; 2],
    widths: [usize; 2],
    keeps: [bool; 2],
    on: impl Fn(&Row, &Row) -> bool,
) -> Vec<Row> {
    let mut rows = Vec::new();
    for l in left {
        rows.extend(right.iter().filter(|r| on(l, r)).map(|r| [&l[..], r].concat()));
        if keeps[0] && !right.iter().any(|r| on(l, r)) {
            rows.push([l.clone(), vec![Null; widths[1]]].concat());
        }
    }
    for r in right.iter().filter(|r| keeps[1] && !left.iter().any(|l| on(l, r))) {
        rows.push([vec![Null; widths[0]], r.clone()].concat());
    }
    rows
}

/// Each group's key followed by what `aggregates` makes of its rows.
pub fn group(rows: &[Row], by: &[usize], aggregates: impl Fn(&[Row]) -> Row) -> Vec<Row> {
    let mut groups: BTreeMap<Row, Vec<Row>> = BTreeMap::new();
    if by.is_empty() {
        groups.insert(Vec::new(), Vec::new());
    }
    for (key, row) in project(rows, by).into_iter().zip(rows) {
        groups.entry(key).or_default().push(row.clone());
    }
    groups.into_iter().map(|(key, rows)| [key, aggregates(&rows)].concat()).collect()
}

fn present(rows: &[Row], column: usize) -> impl Iterator<Item = Value> {
    rows.iter().map(move |row| row[column].clone()).filter(|value| *value != Null)
}

pub fn count(rows: &[Row], column: usize) -> Value {
    Int(present(rows, column).count() as i64)
}

pub fn sum(rows: &[Row], column: usize) -> Value {
    present(rows, column).filter_map(|value| value.int()).reduce(|a, b| a + b).map_or(Null, Int)
}

pub fn min(rows: &[Row], column: usize) -> Value {
    present(rows, column).min().unwrap_or(Null)
}

pub fn max(rows: &[Row], column: usize) -> Value {
    present(rows, column).max().unwrap_or(Null)
}

/// `jsonb_agg(column ORDER BY column)`, of integers.
pub fn sorted_list(rows: &[Row], column: usize) -> Value {
    let mut rows = project(rows, &[column]);
    rows.sort();
    list(&rows, 0)
}

/// `jsonb_agg(column)`, of integers.
pub fn list(rows: &[Row], column: usize) -> Value {
    let texts: Vec<_> =
        rows.iter().map(|row| row[column].text().unwrap_or("null".into())).collect();
    if texts.is_empty() { Null } else { Text(format!("[{}]", texts.join(", "))) }
}
