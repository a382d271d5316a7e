//! The whole database behind one API, which knows no wire protocol.
//!
//! A [`Database`] gives out [`Session`]s, and a session runs statements. Every call blocks until
//! its work is done, on the caller's thread, whose stack should be [`STACK_BYTES`].
//!
//! ```
//! use freshet_database::{Config, Database, Memory, Outcome, parse};
//! use freshet_types::{Datum, row};
//!
//! let directory = tempfile::tempdir()?;
//! let (data_dir, memory) = (directory.path().to_owned(), Memory::limited_to(1 << 28));
//! let database = Database::open(Config { data_dir, workers: 2, memory, cluster: None })?;
//! let mut session = database.session("root", "dev")?;
//! for statement in parse(
//!     "CREATE TABLE sales (amount int);
//!      CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM sales;
//!      INSERT INTO sales VALUES (3), (4);
//!      SELECT * FROM total",
//! )? {
//!     if let Outcome::Rows(mut rows) = session.run(&statement, &mut ())? {
//!         let batch = rows.next_batch()?.expect("one row");
//!         assert_eq!(row::datum(batch.get(0).0, 0), Datum::Int(7));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backup;
mod client;
mod control;
mod copy;
mod deputy;
mod dml;
mod environment;
mod functions;
mod login;
mod perform;
mod query;
mod rows;
mod session;
mod settings;
mod subscription;
mod system;
mod temporary;
mod timing;
mod turns;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use client::Client;
pub use deputy::{Deputy, LookUp};
pub use freshet_catalog::Verifier;
use freshet_executor::Engine;
pub use freshet_executor::{Backup, Connectors, Manifest, Share};
pub use freshet_executor::{
    Cancel, Config, FaultHook, FileOperation, Footprint, MIN_MEMORY_LIMIT_BYTES, Memory, Process,
    STACK_BYTES,
};
pub use freshet_executor::{Cluster, Follower, Link, LinkReader, LinkWriter};
pub use freshet_sql::{Statement, parse, parse_pipeline, with_variables};
use freshet_types::Result;
pub use login::Pass;
pub use rows::{Outcome, Rows};
pub use session::*;

/// An open data directory, with everything in it running. Clones share it.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    engine: Engine,
    turns: turns::Turns,
    locks: Arc<environment::LockTable>,
    /// When it was opened, as a `timestamptz`.
    started_at: i64,
    next_session: AtomicU64,
}

impl Database {
    /// Opens or creates a data directory.
    pub fn open(config: Config) -> Result<Database> {
        Engine::open(&config).map(Database::new)
    }

    /// As [`Database::open`], with a hook that can make any file operation fail.
    pub fn open_with_faults(config: Config, hook: FaultHook) -> Result<Database> {
        Engine::open_with_faults(&config, hook).map(Database::new)
    }

    fn new(engine: Engine) -> Database {
        let (turns, started_at) = (turns::Turns::default(), freshet_executor::now());
        subscription::discard_leftovers(&engine);
        let next_session = temporary::discard_leftovers(&engine).into();
        Database(Arc::new(Shared {
            engine,
            turns,
            locks: Arc::default(),
            started_at,
            next_session,
        }))
    }

    /// Fails while writes are being refused.
    pub fn health(&self) -> Result<()> {
        self.0.engine.check()
    }

    /// Has `serve` called, on a thread of its own, with each [`Follower::tunnel`] to this node.
    pub fn on_tunnel(&self, serve: impl Fn(Link) + Send + Sync + 'static) {
        self.0.engine.on_tunnel(serve);
    }

    /// Stops everything and releases the directory. Statements in progress fail.
    pub fn close(&self) -> Result<()> {
        self.0.engine.close()
    }
}
