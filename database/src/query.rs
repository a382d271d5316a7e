//! Starting a statement's plans.

use std::sync::Arc;

use freshet_catalog::SystemTable;
use freshet_executor::{Query, Snapshot};
use freshet_expr::{Environment, Expr};
use freshet_plan::Plan;
use freshet_types::{Batch, Result};

use crate::environment::Answers;
use crate::perform::Attempt;
use crate::system;

impl Attempt<'_> {
    /// Starts a plan, in which the system table `Written` has the rows `written`.
    pub fn query(
        &self,
        plan: &Plan,
        snapshot: &Snapshot,
        written: &Batch,
        strict: bool,
    ) -> Result<Query> {
        let system_rows = |table| match table {
            SystemTable::Written => Ok(system::numbered(written)),
            _ => system::rows(table, self, snapshot).map(|rows| system::numbered(&rows)),
        };
        let options = self.engine.query_options(self.cancel.clone(), strict);
        let mut plan = plan.clone();
        plan.bind_parameters(self.parameters);
        let mut environment: Option<Arc<dyn Environment>> = None;
        plan.visit_expressions(&mut |expr| {
            if expr.any(&Expr::needs_environment) {
                let answers = || Arc::new(Answers::new(self, snapshot)) as _;
                expr.bind_environment(environment.get_or_insert_with(answers));
            }
        });
        Ok(Query::new(&plan, snapshot, &system_rows, options)?.notifying(self.query_notices))
    }
}
