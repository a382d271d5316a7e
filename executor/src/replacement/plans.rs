//! Has a stored plan read the new version of a view.
//!
//! Only scans and look-ups change. Every operator above them gets the columns that it got before,
//! in the same places, so its stored state stays valid.

use std::collections::BTreeSet;
use std::ops::Bound::Unbounded;

use freshet_catalog::{Body, Column, Object, ObjectId, Tolerance};
use freshet_expr::Expr;
use freshet_plan::{Plan, Scan, TemporalJoin};

use super::{Breakage, Needs, Succession, keys};

/// Reads the `used` columns of a view.
fn scan_of(view: &Object, used: &BTreeSet<usize>) -> Scan {
    let relation = &view.relation;
    Scan {
        relation: view.id,
        name: view.name.clone(),
        fields: relation.columns.iter().map(Column::field).collect(),
        key: relation.key.clone(),
        append_only: relation.append_only,
        watermarked: relation.watermarked.clone(),
        used: (0..relation.columns.len()).map(|at| used.contains(&at)).collect(),
        lookup: Vec::new(),
        range: [Unbounded, Unbounded],
        indexes: Vec::new(),
    }
}

/// Computes `outputs` from each row of a view.
pub(super) fn projection(view: &Object, outputs: Vec<Expr>) -> Plan {
    Plan::Scan(scan_of(view, &outputs.iter().flat_map(Expr::columns).collect())).project(outputs)
}

fn plan_mut(object: &mut Object) -> Option<&mut Plan> {
    match &mut object.body {
        Body::View(plan) | Body::TableSink { plan, .. } => Some(plan),
        _ => None,
    }
}

/// Has `object` follow the changes of `to` in the place of those of `from`, whose columns it has.
pub fn redirect(object: &mut Object, from: ObjectId, to: &Object) {
    if let Body::Sink { from: input, .. } = &mut object.body {
        *input = to.id;
        let columns = &mut object.relation.columns;
        columns.truncate(to.relation.columns.len());
        columns.extend_from_slice(&to.relation.columns[columns.len()..]);
    }
    if let Body::Subscription { from: input, .. } = &mut object.body {
        *input = to.id;
    }
    let mut pending = Vec::from_iter(plan_mut(object));
    while let Some(plan) = pending.pop() {
        match plan {
            Plan::Scan(scan) if scan.relation == from => scan.relation = to.id,
            _ => pending.extend(plan.inputs_mut()),
        }
    }
}

impl Succession<'_> {
    /// Rewrites the plan of a dependent, if it has one.
    pub(super) fn move_plan(
        &self,
        object: &mut Object,
        tolerance: Tolerance,
    ) -> Result<Option<Needs>, Breakage> {
        if let Some(index) = object.index.as_mut().filter(|index| index.on == self.old.id) {
            index.on = self.new.id;
            // A query goes from an index to its relation by the latter's key.
            let held = self.positions(&self.old.relation.key)?;
            if !self.new.relation.key.iter().all(|column| held.contains(column)) {
                return Err(self.changed_key());
            }
        }
        let needs_time = tolerance == Tolerance::Nothing || !object.relation.watermarked.is_empty();
        let Some(plan) = plan_mut(object) else { return Ok(None) };
        let scans =
            Vec::from_iter(plan.scans().into_iter().filter(|it| it.relation == self.old.id));
        let mut used = BTreeSet::new();
        for scan in &scans {
            used.extend(self.used_by(scan)?);
            self.check_promises(scan, needs_time)?;
        }
        let key = match keys::relied_on(plan, self.old.id) {
            Some(key) => Some(self.still_a_key(key)?),
            None => None,
        };
        let group = key.clone().unwrap_or_else(|| used.iter().copied().collect());
        let needs = (!scans.is_empty()).then(|| Needs::new(self.new.relation.clone(), used, group));
        self.move_operator(plan, key.as_deref())?;
        Ok(needs)
    }

    fn used_by(&self, scan: &Scan) -> Result<BTreeSet<usize>, Breakage> {
        (0..scan.used.len()).filter(|&at| scan.used[at]).map(|at| self.position(at)).collect()
    }

    /// The new places of some columns that must go on telling the rows apart.
    pub(super) fn still_a_key(&self, key: &[usize]) -> Result<Vec<usize>, Breakage> {
        let key = self.positions(key)?;
        if keys::is_key(self.new, &key) { Ok(key) } else { Err(self.changed_key()) }
    }

    /// Refuses a new version that does not promise what a scan was planned on.
    fn check_promises(&self, scan: &Scan, needs_time: bool) -> Result<(), Breakage> {
        if scan.append_only && !self.new.relation.append_only {
            return Err(NOT_APPEND_ONLY.to_owned());
        }
        let watermark = |view: &Object, at: usize| {
            let plan = view.plan().filter(|_| view.relation.watermarked.contains(&at))?;
            plan.watermarks().swap_remove(at)
        };
        for &at in scan.watermarked.iter().filter(|&&at| needs_time && scan.used[at]) {
            if watermark(self.old, at) != watermark(self.new, self.position(at)?) {
                let name = &self.old.relation.columns[at].name;
                return Err(format!(
                    "It relies on the watermark of column \"{name}\", which would change."
                ));
            }
        }
        Ok(())
    }

    /// A projection of the scan takes in the move, so that plans do not grow at each replacement.
    fn move_operator(&self, plan: &mut Plan, key: Option<&[usize]>) -> Result<(), Breakage> {
        if let Plan::Project { input, outputs } = plan
            && let Plan::Scan(scan) = &mut **input
            && scan.relation == self.old.id
        {
            let columns = self.move_scan(scan, key)?;
            outputs.iter_mut().for_each(|output| output.substitute_columns(&columns));
            return Ok(());
        }
        if let Plan::Scan(scan) = plan
            && scan.relation == self.old.id
        {
            let columns = self.move_scan(scan, key)?;
            *plan = plan.clone().project(columns);
            return Ok(());
        }
        if let Plan::TemporalJoin(join) = plan
            && join.relation.relation == self.old.id
        {
            self.move_look_up(join)?;
        }
        plan.inputs_mut().into_iter().try_for_each(|input| self.move_operator(input, key))
    }

    /// Gives each column that the scan had, as an expression over those that it has now.
    fn move_scan(&self, scan: &mut Scan, key: Option<&[usize]>) -> Result<Vec<Expr>, Breakage> {
        let mut moved = scan_of(self.new, &self.used_by(scan)?);
        // Operators choose their state by these, so they must not learn of new promises.
        moved.append_only = scan.append_only;
        moved
            .watermarked
            .retain(|&to| scan.watermarked.iter().any(|&at| self.columns[at] == Some(to)));
        moved.key = key.map_or(moved.key, <[usize]>::to_vec);
        let old = std::mem::replace(scan, moved);
        let columns = old.fields.into_iter().zip(old.used).zip(self.columns);
        let column =
            |((field, is_used), to): ((freshet_types::Field, bool), &Option<usize>)| match to
                .filter(|_| is_used)
            {
                Some(to) => Expr::column(to, field.data_type),
                None => Expr::null(field.data_type),
            };
        Ok(columns.map(column).collect())
    }

    /// Rows that have been looked up stay as they are, so a look-up is owed no difference.
    fn move_look_up(&self, join: &mut TemporalJoin) -> Result<(), Breakage> {
        if !self.keeps_key() {
            return Err(self.changed_key());
        }
        let (old_width, new_width) = (self.columns.len(), self.new.relation.columns.len());
        *join.relation = scan_of(self.new, &self.used_by(&join.relation)?);
        let indexed = join.index.iter_mut().flat_map(|index| &mut index.columns);
        for expr in join.outputs.iter_mut().chain(&mut join.residual).chain(indexed) {
            for at in expr.columns().into_iter().filter(|&at| at < old_width) {
                self.position(at)?;
            }
            // The input's columns follow the view's.
            let moved = |at: usize| self.columns.get(at).copied().flatten();
            expr.remap_columns(|at| moved(at).unwrap_or_else(|| at - old_width + new_width));
        }
        Ok(())
    }
}

pub(super) const NOT_APPEND_ONLY: &str =
    "It relies on the view being append-only, which the new version is not.";
