//! The fragments of a temporal join. A worker can look up only the rows that its node stores.

use freshet_expr::Expr;
use freshet_plan::{JoinKind, Scan, TemporalJoin};
use freshet_types::Result;

use super::{Builder, Flow};
use crate::operators::temporal::{self, Asker, QUESTION_COLUMNS};
use crate::placement::Distribution;

impl Builder<'_> {
    pub(super) fn temporal_join(&mut self, join: &TemporalJoin) -> Result<Flow> {
        let (mut flow, append_only) = (self.build(&join.input)?, join.input.append_only());
        flow.resolve_lists();
        if self.setup.is_clustered() {
            let is_direct = append_only && temporal::fetched_key(join).is_none();
            match self.route_to(join.path(), &join.keys)?.filter(|_| is_direct) {
                Some(route) => flow = flow.placed_by(&route),
                None if append_only => return self.ask(flow, join),
                None => return self.ask(flow.placed_by(&join.ties), join),
            }
        } else if !append_only {
            flow = flow.grouped_by(&join.ties);
        }
        flow.add_boxed(temporal::join(join, self.catalog, self.setup)?);
        Ok(flow)
    }

    /// Sends questions to the nodes that may have partners, and joins the rows with the answers.
    fn ask(&mut self, flow: Flow, join: &TemporalJoin) -> Result<Flow> {
        let (placements, width) = (flow.placements.clone(), join.input.width());
        let [rows, mut questions] = self.fork(flow);
        let route = self.route_to(join.path(), &join.keys)?;
        questions.add_named("Ask for Partners", Asker::new(route.is_none(), self.setup)?);
        let asked_node = width + QUESTION_COLUMNS - 1;
        questions = questions.placed_by(&route.unwrap_or_else(|| vec![asked_node]));

        // The worker that has the row pads it, as no other can tell that it has no partner.
        let mut probe = TemporalJoin { kind: JoinKind::Inner, ..join.clone() };
        let fetched = temporal::fetched_key(join);
        if let Some((key, index)) = fetched.as_ref().zip(probe.index.take_if(|_| fetched.is_some()))
        {
            let column = |&at: &usize| Expr::column(at, index.scan.fields[at].data_type.clone());
            let (relation, outputs) = (index.scan.clone().into(), key.iter().map(column).collect());
            let search = TemporalJoin { relation, outputs, residual: None, ..probe.clone() };
            questions.add_boxed(temporal::finding(&search, self.catalog, self.setup)?);
            questions.name(format!("Look Up {}", index.scan.name), []);
            probe.keys = (width + QUESTION_COLUMNS..).take(key.len()).collect();
            let route = self.route_to(&probe.relation, &probe.keys)?;
            questions = questions.placed_by(&route.expect("a whole key tells where its row is"));
        }
        let prober = temporal::prober(&probe, fetched.is_some(), self.catalog, self.setup)?;
        questions.add_named(&format!("Look Up {}", probe.path().name), prober);

        let mut flow = Flow::after([rows.routed(&[], true), questions.routed(&[0], false)]);
        flow.add_boxed(temporal::join_with_answers(join, self.setup));
        Ok(Flow { placements, ..flow })
    }

    /// The columns by which to exchange rows that have, in `keys`, the start of the key of
    /// `relation`, so that they come to its rows with that key. `None` if those may be anywhere.
    fn route_to(&self, relation: &Scan, keys: &[usize]) -> Result<Option<Vec<usize>>> {
        let distribution = Distribution::of(self.catalog.require(relation.relation)?);
        let given = |column| keys.get(relation.key.iter().position(|it| it == column)?).copied();
        Ok(distribution.columns.iter().map(given).collect())
    }
}
