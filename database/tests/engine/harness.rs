//! A database in a temporary directory.

use freshet_database::{Config, Database, Memory, Outcome, Session, parse};
use freshet_types::{Result, row, text};
use tempfile::TempDir;

pub const ROOMY: u64 = 1 << 30;
/// Caches hold a few entries, a backfill takes a few rows at a time, and most commits are folded.
pub const CRAMPED: u64 = 16 << 10;

pub type TextRow = Vec<Option<String>>;

pub struct Harness {
    pub database: Database,
    pub session: Session,
    directory: TempDir,
}

pub fn config(directory: &TempDir, workers: usize, memory_limit_bytes: u64) -> Config {
    let memory = Memory::limited_to(memory_limit_bytes);
    Config { data_dir: directory.path().join("data"), workers, memory, cluster: None }
}

impl Harness {
    pub fn new(workers: usize, memory: u64) -> Harness {
        let directory = TempDir::new().unwrap();
        Harness::around(Database::open(config(&directory, workers, memory)).unwrap(), directory)
    }

    pub fn around(database: Database, directory: TempDir) -> Harness {
        Harness { session: connect(&database), database, directory }
    }

    pub fn restart(&mut self, workers: usize, memory: u64) {
        self.database.close().unwrap();
        self.database = Database::open(config(&self.directory, workers, memory)).unwrap();
        self.session = connect(&self.database);
    }

    /// The sorted rows of the last statement.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<TextRow> {
        match run(&mut self.session, sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error:#} in {sql:.300}"),
        }
    }

    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        self.rows(sql).remove(0).remove(0).unwrap_or("NULL".to_owned())
    }
}

pub fn connect(database: &Database) -> Session {
    database.session("root", "dev").unwrap()
}

/// Runs statements, and gives the sorted rows of the last.
pub fn run(session: &mut Session, sql: &str) -> Result<Vec<TextRow>> {
    let mut result = Vec::new();
    for statement in parse(sql)? {
        result.clear();
        let Outcome::Rows(mut rows) = session.run(&statement, &mut ())? else { continue };
        while let Some(batch) = rows.next_batch()? {
            for (row, weight) in batch.iter() {
                assert_eq!(weight, 1);
                let values = row::datums(row);
                let show = |value| text::to_string(value, &session.style());
                result.push(values.map(|value| (!value.is_null()).then(|| show(value))).collect());
            }
        }
    }
    result.sort();
    Ok(result)
}

/// Waits for something that another thread is doing.
#[track_caller]
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(120);
    while !is_done() {
        assert!(std::time::Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::yield_now();
    }
}
