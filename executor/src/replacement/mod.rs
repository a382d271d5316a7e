//! What replacing a materialized view means for the objects that depend on it.
//!
//! The new version is another object, with rows and state of its own. A dependent keeps its id and
//! its state, and is rewritten to read the new version. What it has taken from the old one is then
//! put right by its own [`Difference`], which has only the columns that it reads.
//!
//! Everything here follows from the catalog alone. It is worked out when the statement arrives, to
//! refuse it early, and again before the takeover, since dependents come and go meanwhile.

mod keys;
mod plans;
mod sinks;
mod subscriptions;
mod tolerance;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use freshet_catalog::{
    Body, Catalog, Column, Difference, Former, Object, ObjectId, Reference, Relation, Tolerance,
    Transition,
};
use freshet_expr::Expr;
use freshet_plan::Plan;
use freshet_types::{DataType, Error, Result, error};

pub use self::plans::redirect;
use self::tolerance::Tolerances;

/// Two versions of a view.
pub struct Succession<'a> {
    pub catalog: &'a Catalog,
    pub old: &'a Object,
    pub new: &'a Object,
    /// For each column of `old`, its position in `new` if it is still there.
    pub columns: &'a [Option<usize>],
}

/// What becomes of one dependent.
pub struct Heir {
    /// The dependent, reading the new version.
    pub object: Object,
    /// The view of its difference, which has no id yet. `None` if it follows no changes.
    pub difference: Option<Object>,
}

/// What a dependent needs of its difference. Columns are counted as in the new version.
struct Needs {
    /// The shape of the rows.
    relation: Relation,
    used: BTreeSet<usize>,
    group: Vec<usize>,
    compared: Option<Vec<usize>>,
    is_keyless: bool,
    former: Option<Former>,
}

impl Needs {
    fn new(relation: Relation, used: BTreeSet<usize>, group: Vec<usize>) -> Needs {
        Needs { relation, used, group, compared: None, is_keyless: false, former: None }
    }
}

/// Why a dependent cannot read the new version, as a sentence.
type Breakage = String;

/// For each column of `old`, the one of `new` that has its name and type. The planner names the
/// hidden ones, so those go by their place in the key where they can.
pub fn match_columns(old: &Relation, new: &Relation) -> Vec<Option<usize>> {
    let by_name = |column: &Column| {
        new.columns
            .iter()
            .position(|other| other.hidden == column.hidden && other.field() == column.field())
    };
    let mut matched = Vec::from_iter(old.columns.iter().map(by_name));
    let is_alike = |(&from, &to): (&usize, &usize)| match matched[from] {
        Some(named) => named == to,
        None => {
            old.columns[from].hidden
                && old.columns[from].data_type == new.columns[to].data_type
                && !matched.contains(&Some(to))
        }
    };
    if old.key.len() == new.key.len() && old.key.iter().zip(&new.key).all(is_alike) {
        old.key.iter().zip(&new.key).for_each(|(&from, &to)| matched[from] = Some(to));
    }
    matched
}

impl Succession<'_> {
    /// What becomes of each direct dependent. Fails if one would break.
    pub fn heirs(&self, job: ObjectId) -> Result<Vec<Heir>> {
        if self.catalog.would_be_circular(self.new, self.old.id) {
            return Err(error!(InvalidObjectDefinition, "{} cannot be recursive", self.old)
                .with_detail("Its new query reads it, or something that depends on it."));
        }
        let tolerances = Tolerances::new(self.catalog, self.old.id);
        let heir = |dependent: &Arc<Object>| {
            let heir = self.heir(dependent, tolerances.of(dependent, self.old.id), job);
            match heir {
                // Someone who is only watching stands in the way no more than of a DROP.
                Err(_) if dependent.internal && dependent.subscribed().is_some() => None,
                heir => Some(heir.map_err(|why| self.refusal(dependent, why))),
            }
        };
        dependents(self.catalog, self.old.id).filter_map(heir).collect()
    }

    /// The error that names a dependent which stands in the way.
    pub fn refusal(&self, dependent: &Object, why: Breakage) -> Error {
        let old = self.old;
        error!(
            DependentObjectsStillExist,
            "cannot replace {old} because that would break {dependent}"
        )
        .with_detail(why)
        .with_hint(format!("Drop {dependent} first, and create it again afterwards."))
    }

    /// The new version, with the name and all else that users have given the old one.
    pub fn successor(&self) -> Object {
        let Object { schema, name, owner, grants, comment, .. } = self.old.clone();
        let (internal, transition) = (false, None);
        let mut new = Object {
            schema,
            name,
            owner,
            grants,
            comment,
            internal,
            transition,
            ..self.new.clone()
        };
        for (column, to) in self.old.relation.columns.iter().zip(self.columns) {
            if let Some(to) = *to {
                new.relation.columns[to].comment.clone_from(&column.comment);
            }
        }
        new
    }

    fn heir(
        &self,
        dependent: &Object,
        tolerance: Tolerance,
        job: ObjectId,
    ) -> Result<Heir, Breakage> {
        let mut object = dependent.clone();
        let needs = match dependent.body {
            Body::Sink { from, .. } if from == self.old.id => self.move_sink(&mut object)?,
            Body::Subscription { .. } => Some(self.move_subscription(&mut object)?),
            _ => self.move_plan(&mut object, tolerance)?,
        };
        let is_bound_anew = !dependent.is_maintained();
        for reference in object.references.iter_mut().filter(|it| it.object == self.old.id) {
            self.move_reference(reference, is_bound_anew)?;
        }
        // A takeover that could not drop the old version would stop every epoch from then on.
        if object.dependencies().contains(&self.old.id) {
            return Err("It cannot be turned to another version.".to_owned());
        }
        let difference = needs.filter(|_| !dependent.has_failed());
        let difference = difference.map(|needs| self.difference(dependent, needs, tolerance, job));
        Ok(Heir { object, difference })
    }

    /// Where the new version has a column that a dependent needs.
    fn position(&self, column: usize) -> Result<usize, Breakage> {
        let Column { name, data_type, hidden, .. } = &self.old.relation.columns[column];
        self.columns[column].ok_or_else(|| match self.new.relation.position(name) {
            _ if *hidden => self.changed_key(),
            None => format!("It uses column \"{name}\", which the new version lacks."),
            Some(at) => format!(
                "It uses column \"{name}\", whose type would change from {data_type} to {}.",
                self.new.relation.columns[at].data_type
            ),
        })
    }

    fn positions(&self, columns: &[usize]) -> Result<Vec<usize>, Breakage> {
        columns.iter().map(|&column| self.position(column)).collect()
    }

    /// As [`Succession::position`], for a dependent that has stored whole rows.
    fn kept_in_place(&self, column: usize) -> Result<usize, Breakage> {
        if self.position(column)? == column {
            return Ok(column);
        }
        let name = &self.old.relation.columns[column].name;
        Err(format!("Column \"{name}\" would move, and for its sake new columns must come last."))
    }

    fn changed_key(&self) -> Breakage {
        let [old, new] = [self.old, self.new].map(|it| it.relation.names(&it.relation.key));
        format!("It relies on the view's key, which would change from ({old}) to ({new}).")
    }

    /// Whether rows are stored under the same values as before.
    fn keeps_key(&self) -> bool {
        self.positions(&self.old.relation.key).is_ok_and(|key| key == self.new.relation.key)
    }

    /// Lets a name go on meaning the columns that it meant, and no others.
    fn move_reference(
        &self,
        reference: &mut Reference,
        is_bound_anew: bool,
    ) -> Result<(), Breakage> {
        let mut names = vec![(String::new(), true); self.new.relation.columns.len()];
        let mut shown = Vec::new();
        for (name, to) in reference.columns.iter().zip(self.columns) {
            let Some(to) = *to else { continue };
            names[to].clone_from(name);
            shown.extend((!name.1).then_some(to));
        }
        if is_bound_anew && !shown.is_sorted() {
            return Err("It may rely on the order of the columns, which would change.".to_owned());
        }
        reference.used =
            reference.used.iter().map(|&at| self.position(at)).collect::<Result<_, _>>()?;
        (reference.object, reference.columns) = (self.new.id, names);
        Ok(())
    }

    /// Its plan has the rows of the new version and then those of the old, in one shape.
    fn difference(
        &self,
        dependent: &Object,
        needs: Needs,
        tolerance: Tolerance,
        job: ObjectId,
    ) -> Object {
        let Needs { mut relation, used, group, compared, is_keyless, former } = needs;
        let side = |source: &dyn Fn(usize) -> Option<usize>| {
            let output = |(at, column): (usize, &Column)| {
                let data_type = column.data_type.clone();
                match source(at).filter(|_| used.contains(&at)) {
                    Some(source) => Expr::column(source, data_type),
                    None => Expr::null(data_type),
                }
            };
            Vec::from_iter(relation.columns.iter().enumerate().map(output))
        };
        let mut new = side(&Some::<usize>);
        let mut old = side(&|at| self.columns.iter().position(|&to| to == Some(at)));
        if former.is_some() {
            let types = |at: usize| self.old.relation.columns[at].data_type.clone();
            let key = self.old.relation.key.iter().map(|&at| Expr::column(at, types(at)));
            for extra in [Expr::boolean(true)].into_iter().chain(key) {
                let data_type: DataType = extra.data_type().clone();
                new.push(Expr::null(data_type.clone()));
                relation.columns.push(Column { hidden: true, ..Column::new("_former", data_type) });
                old.push(extra);
            }
        }
        let sides = vec![plans::projection(self.new, new), plans::projection(self.old, old)];
        let (dependent, new, job) = (dependent.id, self.new.id, Some(job));
        let difference =
            Difference { dependent, new, job, group, compared, is_keyless, tolerance, former };
        let body = Body::View(Plan::Union(sides));
        Object {
            database: self.old.database,
            owner: self.old.owner,
            internal: true,
            transition: Some(Box::new(Transition::Difference(difference))),
            ..Object::new(&self.old.schema, &self.old.name, relation, body)
        }
    }
}

/// A number that no earlier or later run of the server has.
pub fn this_process() -> i64 {
    static FIRST_ASKED: LazyLock<i64> = LazyLock::new(crate::now);
    *FIRST_ASKED
}

/// The objects that name a view or read it, apart from those that only serve a replacement.
fn dependents(catalog: &Catalog, view: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
    catalog.user_objects().filter(move |object| {
        object.replacement().is_none()
            && object.difference().is_none()
            && object.dependencies().contains(&view)
    })
}

/// A difference as it is from the takeover on, when the old version is gone.
pub fn released(difference: &Object) -> Object {
    let mut released = difference.clone();
    if let Body::View(Plan::Union(sides)) = &difference.body {
        released.body = Body::View(sides[0].clone());
    }
    if let Some(Transition::Difference(it)) = released.transition.as_deref_mut() {
        it.job = None;
    }
    released
}

/// Why a dependent cannot take a difference of which `excess` is beyond its tolerance.
pub fn intolerable(tolerance: Tolerance, excess: i64) -> Breakage {
    match tolerance {
        Tolerance::Nothing => format!(
            "It, or what reads it, has acted on the view's watermark, so the past cannot change, \
             and the new version would make {excess} changes to it."
        ),
        Tolerance::Insertions => format!(
            "It, or what reads it, relies on the view being append-only, and the new version \
             would take back {excess} of its rows."
        ),
        Tolerance::Updates => format!(
            "It relies on the view being append-only, and the new version would remove {excess} \
             of its rows."
        ),
        Tolerance::OneEpoch | Tolerance::Anything => format!(
            "It leads to a table with another key, which must take the whole difference in one \
             commit, and its {excess} bytes are too many for --memory-limit."
        ),
    }
}
