//! Has a sink read the new version of a view.
//!
//! Its keys must stay the ones that its target has, and its stored state must stay valid. Whatever
//! else differs is put right by its difference.

use std::collections::BTreeSet;

use freshet_catalog::{Body, Former, Object, Relation};
use freshet_connectors::{Journal, Queueing, Sink};

use super::plans::NOT_APPEND_ONLY;
use super::{Breakage, Needs, Succession};
use crate::connect;
use crate::operators::journal::pairing::is_unique;

/// Whether a sink keeps one value for each key, rather than sending each new row.
pub(super) fn has_keys(sink: &dyn Sink) -> bool {
    matches!(
        sink.queueing(),
        Queueing::Keyed | Queueing::Epochs(Journal::Upserts | Journal::Updates)
    )
}

/// Whether a sink that was made for append-only rows could take others all the same. It forgets
/// the rows that lose a key to another, so there must be none.
pub(super) fn takes_retractions(object: &Object) -> bool {
    let relation = Relation { append_only: false, ..object.relation.clone() };
    let sink = connect::sink(&Object { relation, ..object.clone() }).ok().flatten();
    sink.is_some_and(|sink| !has_keys(&*sink) || is_unique(&object.relation, sink.key_columns()))
}

fn encoding(sink: &Object) -> Option<&str> {
    Some(&sink.connector()?.format.as_ref()?.encode)
}

/// Whether a sink's target takes more columns with no change on its side, as one that has a table
/// or a schema does not.
fn gains_columns(sink: &Object) -> bool {
    let connector = sink.connector().and_then(|spec| spec.options.get("connector"));
    let is = |name: &str| connector.is_some_and(|it| it.eq_ignore_ascii_case(name));
    match encoding(sink) {
        Some(encoding) => matches!(encoding, "JSON" | "TEMPLATE"),
        None => ["elasticsearch", "opensearch", "blackhole"].into_iter().any(is),
    }
}

impl Succession<'_> {
    pub(super) fn move_sink(&self, object: &mut Object) -> Result<Option<Needs>, Breakage> {
        let connected = |object: &Object| {
            connect::sink(object).map_err(|cause| format!("Its options would not fit: {cause}."))
        };
        let before = object.clone();
        let Some(old) = connected(&before)? else { return Ok(None) };
        let key = self.positions(old.key_columns())?;
        let mut written = self.positions(old.value_columns())?;
        // Columns may move only under a sink that writes them in the order of their names.
        written.sort_unstable();
        object.relation = self.shape_for(&before, &*old)?;
        if let Body::Sink { from, .. } = &mut object.body {
            *from = self.new.id;
        }
        let Some(new) = connected(object)? else { return Ok(None) };
        if new.queueing() == Queueing::Discarded {
            return Ok(None);
        }
        if new.key_columns() != key {
            return Err("The key under which it writes a row would change.".to_owned());
        }
        let was_unique = is_unique(&before.relation, old.key_columns());
        let pairs = has_keys(&*new) && new.queueing() != Queueing::Keyed;
        if pairs && was_unique != is_unique(&object.relation, &key) {
            return Err(self.changed_key());
        }

        let relation = object.relation.clone();
        let mut used = BTreeSet::from_iter(key.iter().chain(new.value_columns()).copied());
        let rewrites = encoding(object) != Some("TEMPLATE") && new.value_columns() != written;
        if !has_keys(&*new) {
            // A message that has been sent is not sent again for the sake of a new column.
            let identity = if self.keeps_key() { relation.key.clone() } else { Vec::new() };
            let compared = [&identity[..], &key[..], &written[..]].concat();
            let group = if identity.is_empty() { compared.clone() } else { identity };
            used.extend(&group);
            let compared = rewrites.then_some(compared);
            return Ok(Some(Needs { compared, ..Needs::new(relation, used, group) }));
        }
        used.extend(&relation.key);
        let marker = relation.columns.len();
        let former = (rewrites || !self.keeps_key()).then(|| Former {
            marker,
            key: (marker + 1..).take(self.old.relation.key.len()).collect(),
            visible: before.relation.visible().count(),
            rewrites,
        });
        Ok(Some(Needs { former, ..Needs::new(relation, used, key) }))
    }

    /// The new version as a sink sees it: under the names that the sink knows, and with the
    /// columns that it does not gain hidden.
    fn shape_for(&self, object: &Object, sink: &dyn Sink) -> Result<Relation, Breakage> {
        let (known, gains) = (&object.relation, gains_columns(object));
        let mut shape = self.new.relation.clone();
        shape.append_only &= known.append_only;
        if known.append_only && !shape.append_only && !takes_retractions(object) {
            return Err(NOT_APPEND_ONLY.to_owned());
        }
        // Any other backlog holds rows, which are read by position.
        let is_free = gains
            && (sink.queueing() == Queueing::Discarded
                || sink.queueing() == Queueing::Keyed && sink.deletes());
        for (at, column) in known.visible() {
            if !is_free {
                self.kept_in_place(at)?;
            }
            if let Some(to) = self.columns[at] {
                shape.columns[to].name.clone_from(&column.name);
            }
        }
        if !gains {
            shape.columns.iter_mut().skip(known.visible().count()).for_each(|it| it.hidden = true);
        }
        let mut names = BTreeSet::new();
        let repeated =
            shape.visible().map(|(_, it)| it.name.clone()).find(|it| !names.insert(it.clone()));
        match repeated {
            Some(name) => Err(format!("It knows another column by the name \"{name}\".")),
            None => Ok(shape),
        }
    }
}
