//! The `--init` script. It is parsed whole before any of it runs, and an error names the file and
//! the line but never quotes the line, which may hold a credential.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use freshet_database::{Outcome, Session, Statement};
use freshet_types::Error;
use tracing::info;

pub struct Script {
    path: PathBuf,
    text: String,
    statements: Vec<Statement>,
}

impl Script {
    pub fn read(path: &Path) -> Result<Script> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("--init: could not read {}", path.display()))?;
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let mut script = Script { path: path.to_owned(), text, statements: Vec::new() };
        script.statements =
            freshet_database::parse(&script.text).map_err(|error| script.locate(&error, None))?;
        Ok(script)
    }

    /// Runs the statements in order, up to the first that fails.
    pub fn run(self, mut session: Session) -> Result<()> {
        let path = self.path.display();
        info!(statements = self.statements.len(), "running {path}");
        for statement in &self.statements {
            let result = run_to_end(&mut session, statement);
            for notice in session.take_notices() {
                info!("{path}: {notice}");
            }
            result.map_err(|error| self.locate(&error, Some(statement)))?;
        }
        Ok(())
    }

    fn locate(&self, error: &Error, statement: Option<&Statement>) -> anyhow::Error {
        let position = error.position.or(statement.map(Statement::position));
        let line = position.map(|position| line_of_character(&self.text, position));
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        anyhow!("{}{line}: {error:#}", self.path.display())
    }
}

fn run_to_end(session: &mut Session, statement: &Statement) -> Result<(), Error> {
    if let Outcome::Rows(mut rows) = session.run(statement, &mut ())? {
        while rows.next_batch()?.is_some() {}
    }
    Ok(())
}

fn line_of_character(text: &str, position: usize) -> u64 {
    let before = text.trim_end().chars().take(position.saturating_sub(1));
    1 + before.filter(|&character| character == '\n').count() as u64
}
