//! The `--init` file. It is parsed whole before any of it runs, and an error names the file and
//! the line but never quotes the line, which may hold a credential.
//!
//! It runs at every start. A CREATE that has not been edited since it was applied is passed over, so
//! a restart needs no other system, and undoes nothing that was done by hand.

mod record;
mod run;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use freshet_database::{Statement, parse_pipeline, with_variables};
use freshet_types::Error;
use tokio::runtime::Handle;
use tracing::info;

use self::record::Record;
use self::run::Run;
use crate::server::Server;
use crate::stop::Stop;

/// How long the clients of an existing pipeline are kept waiting for an edit to be applied.
const GRACE: Duration = Duration::from_secs(10);

pub struct Script {
    path: PathBuf,
    /// With the values of the variables that it names.
    text: String,
    statements: Vec<Statement>,
}

impl Script {
    pub fn read(path: &Path) -> Result<Script> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("--init: could not read {}", path.display()))?;
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let mut script = Script { path: path.to_owned(), text, statements: Vec::new() };
        script.text = with_variables(&script.text, |name| std::env::var(name))
            .map_err(|error| script.locate(&error, None))?;
        script.statements =
            parse_pipeline(&script.text).map_err(|error| script.locate(&error, None))?;
        Ok(script)
    }

    /// Runs the statements in order, up to the first that fails, and then has `admit` let clients
    /// in. If there is a pipeline already, they wait neither long nor for another system.
    pub fn run(
        self,
        server: &Server,
        data_dir: &Path,
        stop: &Stop,
        admit: impl FnOnce() + Send,
    ) -> Result<()> {
        info!(statements = self.statements.len(), "running {}", self.path.display());
        let session = server.session()?;
        let (is_new, runtime) = (session.labels().is_empty(), Handle::current());
        std::thread::scope(|scope| {
            let (ready, is_ready) = mpsc::sync_channel(1);
            let doorkeeper = move || {
                let _context = runtime.enter();
                let admits = match is_new {
                    true => is_ready.recv().is_ok(),
                    false => is_ready.recv_timeout(GRACE) != Err(RecvTimeoutError::Disconnected),
                };
                if admits && !stop.is_requested() {
                    admit();
                }
            };
            let thread = std::thread::Builder::new().name("init".into());
            thread.spawn_scoped(scope, doorkeeper).context("could not start a thread")?;
            // It fails once they have been let in.
            let let_in = || _ = ready.try_send(());
            let on_outage: &dyn Fn() = if is_new { &|| {} } else { &let_in };
            server.wait_for_nodes();
            Run::new(&self, session, Record::read(data_dir), stop, on_outage).all()?;
            info!("applied {}", self.path.display());
            let_in();
            Ok(())
        })
    }

    fn locate(&self, error: &Error, statement: Option<&Statement>) -> anyhow::Error {
        anyhow!("{}: {error:#}", self.place(error.position.or(statement.map(Statement::position))))
    }

    /// The file, with the line of the character at `position`.
    fn place(&self, position: Option<usize>) -> String {
        let line = position.map(|position| line_of_character(&self.text, position));
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}", self.path.display())
    }
}

fn line_of_character(text: &str, position: usize) -> u64 {
    let before = text.trim_end().chars().take(position.saturating_sub(1));
    1 + before.filter(|&character| character == '\n').count() as u64
}
