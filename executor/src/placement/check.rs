//! In a debug build, checks that what a worker of a cluster writes belongs on its node.
//!
//! A wrong locator does no harm until the cluster changes size. This makes every test of a cluster
//! a test of them all.

use std::collections::BTreeMap;
use std::ops::Bound;

use freshet_storage::{Run, Snapshot as Version, Space};
use freshet_types::{Batch, Result, error};

use super::Locator;
use crate::operators::{Context, Operator, Setup};
use crate::state::layout::OrSqlError;

/// Comes last in a dataflow, and passes its rows on.
pub struct Checker {
    locators: BTreeMap<Space, Locator>,
    node: usize,
    nodes: usize,
}

impl Checker {
    /// For the operators that have been made with `setup`, if they are to be checked.
    pub fn new(setup: &Setup) -> Option<Checker> {
        (cfg!(debug_assertions) && setup.is_clustered()).then(|| Checker {
            locators: setup.spaces.spread().cloned().collect(),
            node: setup.worker / setup.workers_per_node(),
            nodes: setup.nodes,
        })
    }

    fn check(&self, run: &Run) -> Result<()> {
        let locator = self.locators.get(&run.space()).unwrap_or(&Locator::FIRST);
        let written = Version::empty().with(std::slice::from_ref(run));
        let (mut entries, mut is_astray) = (written.scan(run.space(), Bound::Unbounded), false);
        while let Some((key, value)) = entries.advance().or_sql_error()? {
            locator.divide(key, value, self.nodes, |node, _, _| is_astray |= node != self.node)?;
        }
        if is_astray && !matches!(locator, Locator::Anywhere) {
            let (node, space) = (self.node, run.space());
            return Err(error!(InternalError, "node {node} wrote another's entry in {space:?}"));
        }
        Ok(())
    }
}

impl Operator for Checker {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        _from: usize,
        output: &mut Batch,
        _context: &mut Context,
    ) -> Result<usize> {
        output.append(input);
        Ok(input.len())
    }

    fn finish(&mut self, _output: &mut Batch, context: &mut Context) -> Result<()> {
        context.effects.runs.iter().try_for_each(|run| self.check(run))
    }
}
