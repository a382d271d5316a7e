//! CREATE OR REPLACE of a materialized view that exists. The engine decides what that means for
//! its dependents.

use freshet_catalog::{Kind, Object, Transition, UNASSIGNED};
use freshet_types::Result;

use super::target::wrong_kind;
use crate::Command;
use crate::bind::Binder;
use crate::parse::pipeline::canonical_query;

impl Binder<'_> {
    pub(super) fn replace_materialized(&mut self, old: &Object, new: Object) -> Result<Command> {
        if old.kind() != Kind::MaterializedView {
            return Err(wrong_kind(old, Kind::MaterializedView));
        }
        self.check_owner(old)?;
        if old.has_failed() || !is_unchanged(old, &new) {
            let successor = Transition::Successor { old: old.id, job: UNASSIGNED };
            let new = Object { internal: true, transition: Some(Box::new(successor)), ..new };
            return Ok(Command::Create { objects: vec![new], rows: None });
        }
        let tag = Kind::MaterializedView.tag("CREATE");
        // The last statement decides, so one that asked for another definition must not win later.
        let Some(job) = self.context.catalog.job_replacing(old.id) else {
            self.notices.push(format!("{old} is unchanged, skipping"));
            return Ok(Command::Skip { tag });
        };
        self.notices.push(format!("{old} is unchanged, so its pending replacement is cancelled"));
        Ok(Command::Drop { ids: vec![job.id], cascade: true, tag })
    }
}

/// Plans alone would not tell: the same text gets another after an ALTER of what it reads, or from
/// a newer optimizer.
fn is_unchanged(old: &Object, new: &Object) -> bool {
    let named = |view: &Object| Vec::from_iter(view.references.iter().map(|it| it.object));
    named(old) == named(new)
        && old.relation.visible_fields() == new.relation.visible_fields()
        && (old.body == new.body
            || canonical_query(&old.definition) == canonical_query(&new.definition))
}
