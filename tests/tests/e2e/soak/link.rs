//! A client of a server that keeps dying. An error that no fault explains is a violation.

use std::collections::BTreeMap;

use freshet_tests::Sql;
use tokio_postgres::SimpleQueryMessage;

use super::Run;
use super::model::Pairs;

/// The starts of the SQLSTATEs of a lost outside system, a full or failing disk, and a shutdown.
const WRITE_EXCUSES: [&str; 4] = ["08", "53100", "58030", "57P"];

/// Nothing else keeps a server from reading.
const READ_EXCUSES: [&str; 1] = ["57P"];
/// On a cluster, a missing node does too.
const CLUSTER_READ_EXCUSES: [&str; 2] = ["58030", "57P"];

/// Pairs by the name of their relation or sink.
pub type Contents = BTreeMap<String, Pairs>;

pub struct Link<'a> {
    run: &'a Run,
    sql: Option<Sql>,
}

impl<'a> Link<'a> {
    pub fn new(run: &'a Run) -> Link<'a> {
        Link { run, sql: None }
    }

    /// Whether a statement was acknowledged. If not, it may still have happened.
    pub fn attempt(&mut self, statement: &str) -> bool {
        self.send(statement, |state| is_among(state, &WRITE_EXCUSES)).is_some()
    }

    /// Repeats a statement until it is acknowledged.
    pub fn insist(&mut self, statement: &str) -> Option<()> {
        self.run.wait(statement, || self.attempt(statement))
    }

    /// Settles the fate of every earlier statement, by having a later one acknowledged.
    pub fn fence(&mut self) -> Option<()> {
        self.insist("INSERT INTO fence VALUES (1)")
    }

    /// Runs a query for names, keys and values, unless the server is away or has an `excuse`.
    pub fn try_read(&mut self, query: &str, excuse: impl Fn(&str) -> bool) -> Option<Contents> {
        let mut contents = Contents::new();
        let excuses = if self.run.is_cluster { &CLUSTER_READ_EXCUSES[..] } else { &READ_EXCUSES };
        for message in self.send(query, |state| is_among(state, excuses) || excuse(state))? {
            let SimpleQueryMessage::Row(row) = message else { continue };
            let [name, key, value] = [0, 1, 2].map(|at| row.get(at).unwrap_or("NULL").to_owned());
            let earlier = contents.entry(name).or_default().insert(key, value);
            assert_eq!(earlier, None, "{:?} has the key {:?} twice", row.get(0), row.get(1));
        }
        Some(contents)
    }

    /// Repeats a query until it is answered, and gives the pairs under `name`.
    pub fn read(&mut self, query: &str, name: &str) -> Option<Pairs> {
        let mut contents = None;
        self.run.wait(query, || {
            contents = self.try_read(query, |_| false);
            contents.is_some()
        })?;
        Some(contents?.remove(name).unwrap_or_default())
    }

    /// The status of every view, index and sink. None may have failed.
    pub fn statuses(&mut self) -> Option<Pairs> {
        let query = ["views", "sinks"].map(|table| {
            format!(
                "SELECT 'all', name, CASE status WHEN 'failed' THEN 'failed: ' || last_error
                 ELSE status END FROM freshet.{table}"
            )
        });
        let statuses = self.read(&query.join(" UNION ALL "), "all")?;
        assert!(!statuses.values().any(|status| status.starts_with("failed")), "{statuses:#?}");
        Some(statuses)
    }

    fn send(
        &mut self,
        statement: &str,
        is_excused: impl Fn(&str) -> bool,
    ) -> Option<Vec<SimpleQueryMessage>> {
        // After an error the connection is not kept, since it may be in a failed transaction.
        let sql = self.sql.take().or_else(|| Sql::connect(&self.run.config).ok())?;
        match sql.block_on(sql.client().simple_query(statement)) {
            Ok(messages) => {
                sql.take_notices();
                self.sql = Some(sql);
                Some(messages)
            }
            Err(error) => {
                if let Some(error) = error.as_db_error() {
                    let state = error.code().code();
                    assert!(is_excused(state), "{state} {error}\nfrom: {statement}");
                }
                None
            }
        }
    }
}

fn is_among(state: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| state.starts_with(start))
}
