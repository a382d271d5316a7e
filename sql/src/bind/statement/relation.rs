//! What a name in FROM, or the name of a user's function, stands for.

use std::ops::Bound::Unbounded;
use std::sync::Arc;

use freshet_catalog::Object;
use freshet_plan::{Plan, Scan};
use freshet_types::{Field, Result};

use crate::bind::Binder;
use crate::bind::from::Input;
use crate::bind::scope::Scope;

impl Input {
    /// Reads an object under its own name.
    pub fn scan(object: &Arc<Object>) -> Input {
        let relation = &object.relation;
        let fields = relation.columns.iter().map(|c| Field::new(&c.name, c.data_type.clone()));
        let fields: Vec<Field> = fields.collect();
        let mut scope = Scope::of_fields(&fields);
        scope.columns[relation.visible().len()..].iter_mut().for_each(|c| c.hidden = true);
        let plan = Plan::Scan(Scan {
            relation: object.id,
            name: object.name.clone(),
            key: relation.key.clone(),
            append_only: relation.append_only,
            used: vec![true; fields.len()],
            lookup: Vec::new(),
            range: [Unbounded, Unbounded],
            indexes: Vec::new(),
            fields,
        });
        Input { plan, scope: scope.named(object.name.clone(), Some(Arc::clone(object))) }
    }
}

impl Binder<'_> {
    /// The rows of an object that a query names.
    pub(in crate::bind) fn read_relation(&mut self, object: &Arc<Object>) -> Result<(Plan, Scope)> {
        let Input { plan, scope } = Input::scan(object);
        Ok((plan, scope))
    }
}
