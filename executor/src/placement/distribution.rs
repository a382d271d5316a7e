//! On which node a relation stores each of its rows.

use freshet_catalog::{Body, Object};

use super::key_route::KeyRoute;
use super::routing::{is_subset, placements};
use super::{Locator, holder};

/// The columns of a relation's key by whose hash a cluster stores its rows.
///
/// A table has none, and so is on the first node. An index has its first, which any look-up gives.
/// A view's rows stay where they are computed, beside their lists, if their key tells where that
/// is. If not, they are spread by the whole key.
pub struct Distribution {
    pub(crate) columns: Vec<usize>,
    route: KeyRoute,
}

impl Distribution {
    /// That of a table, a view or an index.
    pub fn of(object: &Object) -> Distribution {
        let (key, all) = (&object.relation.key, &object.relation.columns);
        let columns = match &object.body {
            Body::View(_) if object.index.is_some() => key[..1].to_vec(),
            Body::View(plan) => {
                let computed = placements(plan).into_iter().find(|by| is_subset(by, key));
                computed.unwrap_or_else(|| key.clone())
            }
            _ => Vec::new(),
        };
        Distribution { route: KeyRoute::new(key, &columns, |at| &all[at].data_type), columns }
    }

    /// The node that has all the rows whose stored keys start with `key`. `None` if they may be on
    /// several, or if a shortened key has lost the columns that would tell.
    pub fn node_of(&self, key: &[u8], nodes: usize) -> Option<usize> {
        if nodes == 1 { Some(0) } else { Some(holder(self.route.bucket(key)?, nodes)) }
    }

    /// For the stored rows, each of which follows the two numbers of its stamp.
    pub(crate) fn locator(&self) -> Locator {
        match self.columns.is_empty() {
            true => Locator::FIRST,
            false => Locator::Row { varints: 2, columns: self.columns.clone() },
        }
    }
}

/// As [`Distribution::node_of`], for a single key.
pub fn node_of_row(object: &Object, key: &[u8], nodes: usize) -> Option<usize> {
    if nodes == 1 { Some(0) } else { Distribution::of(object).node_of(key, nodes) }
}
