//! What subscribers see of a replacement.

use std::thread;

use freshet_tests::{Rows, Server, Sql, wait_until};

use super::{REPLACE, assert_breaks};
use crate::subscriptions::{changes, since};
use crate::support::{NOTHING, TINY_MEMORY, start};

/// A client that folds the changes of the subscription `s` into a copy of its view.
pub struct Subscriber {
    rows: Rows,
    since: i64,
}

impl Subscriber {
    pub fn new(sql: &Sql) -> Subscriber {
        let mut subscriber = Subscriber { rows: Rows::new(), since: 0 };
        subscriber.fold(sql, "FULL");
        subscriber
    }

    /// Resumes on a new cursor, and gives the rows that it was sent.
    pub fn catch_up(&mut self, sql: &Sql) -> Rows {
        self.fold(sql, &format!("SINCE {}", self.since))
    }

    pub fn rows(&self) -> Rows {
        let mut rows = self.rows.clone();
        rows.sort();
        rows
    }

    fn fold(&mut self, sql: &Sql, start: &str) -> Rows {
        sql.execute(&format!("DECLARE c SUBSCRIPTION CURSOR FOR s {start}"));
        let sent = sql.rows("FETCH ALL FROM c");
        self.since = since(sql);
        sql.execute("CLOSE c");
        // A column that has been added is NULL until a change says otherwise.
        let width = sql.block_on(sql.client().prepare("TABLE v")).unwrap().columns().len();
        self.rows.iter_mut().for_each(|row| row.resize(width, None));
        for change in &sent {
            let (row, operation) = (&change[..width], change[width].as_deref().unwrap());
            if operation.ends_with("Insert") {
                self.rows.push(row.to_vec());
            } else {
                let place = self.rows.iter().position(|held| held == row);
                self.rows.swap_remove(place.unwrap_or_else(|| panic!("never sent: {change:?}")));
            }
        }
        sent
    }
}

#[test]
fn a_cursor_gets_the_difference_as_one_commit_in_its_own_columns() {
    let (server, sql) = start();
    let reader = server.client();
    sql.execute(
        "CREATE TABLE t (id int PRIMARY KEY, kind text);
         INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'a'), (4, 'b'), (5, 'c');
         CREATE MATERIALIZED VIEW v AS SELECT kind FROM t;
         CREATE SUBSCRIPTION s FROM v WITH (retention = '1 hour')",
    );
    let mut subscriber = Subscriber::new(&sql);
    reader.execute("DECLARE open SUBSCRIPTION CURSOR FOR s");
    let mut replace = |query: &str| {
        sql.execute(&format!("{REPLACE} v AS {query}"));
        let sent = subscriber.catch_up(&sql);
        assert!(sent.iter().all(|change| change.last() == sent[0].last()), "{sent:?}");
        assert_eq!(subscriber.rows(), sql.sorted_rows(query));
        changes(&reader, "FETCH ALL FROM open")
    };
    let sent = replace("SELECT replace(kind, 'b', 'x') AS kind FROM t WHERE id < 5");
    assert_eq!(sent, ["c|Delete", "b|UpdateDelete", "x|UpdateInsert"]);
    // Under another key, equal rows still cancel.
    assert_eq!(
        replace("SELECT DISTINCT kind FROM t WHERE id < 5"),
        ["a|Delete", "a|Delete", "x|Delete", "b|Insert"]
    );
    assert_eq!(replace("SELECT kind, count(*) FROM t WHERE id < 5 GROUP BY kind"), NOTHING);
    assert_breaks(&sql, "SELECT kind FROM t", "subscription \"s\"", "\"count\"");
    assert_breaks(
        &sql,
        "SELECT count(*), kind FROM t GROUP BY kind",
        "subscription \"s\"",
        "must come last",
    );
}

#[test]
fn a_full_cursor_never_starts_partway_through_a_difference() {
    let server = Server::options().flag("--memory-limit", TINY_MEMORY).start();
    let (sql, replacer) = (server.client(), server.client());
    let version = |fill: char| format!("SELECT id, repeat('{fill}', 2000) AS text FROM t");
    sql.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 300);
         CREATE MATERIALIZED VIEW v AS {};
         CREATE SUBSCRIPTION s FROM v WITH (retention = '1 hour')",
        version('a')
    ));
    let mut first = Subscriber::new(&sql);
    let mut late = thread::scope(|scope| {
        scope.spawn(|| replacer.execute(&format!("{REPLACE} v AS {}", version('b'))));
        wait_until("the takeover", || sql.value("SELECT left(text, 1) FROM v WHERE id = 1") == "b");
        Subscriber::new(&sql)
    });
    assert!(late.catch_up(&sql).is_empty());
    let sent = first.catch_up(&sql);
    assert_ne!(sent[0].last(), sent[sent.len() - 1].last(), "the difference took one commit");
    let expected = sql.sorted_rows(&version('b'));
    assert!(first.rows() == expected && late.rows() == expected);
}
