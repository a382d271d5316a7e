//! Has a subscription read the new version of a view.

use std::collections::BTreeSet;

use freshet_catalog::{Body, Object};

use super::{Breakage, Needs, Succession};

impl Succession<'_> {
    pub(super) fn move_subscription(&self, object: &mut Object) -> Result<Needs, Breakage> {
        // Its log and its open cursors know the columns by position.
        let mut group = Vec::new();
        for (at, _) in self.old.relation.visible() {
            group.push(self.kept_in_place(at)?);
        }
        if let Body::Subscription { from, .. } = &mut object.body {
            *from = self.new.id;
        }
        let mut relation = self.new.relation.clone();
        let mut used = BTreeSet::from_iter(relation.visible().map(|(at, _)| at));
        // An update is of a row that both versions know by one key.
        let key = self.still_a_key(&self.old.relation.key).ok();
        if let Some(key) = &key {
            used.extend(key);
            (relation.key, group) = (key.clone(), key.clone());
        }
        Ok(Needs { is_keyless: key.is_none(), ..Needs::new(relation, used, group) })
    }
}
