//! The join that looks each row up once, in a relation's stored rows, and does not follow them.
//!
//! That relation is no input of the plan: nothing scans it and none of its changes arrive. The
//! node is stored with its view, so the names in this file are part of the data format.

use freshet_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::edit::{Columns, reads_no_column, reads_only, remapped, substituted};
use crate::{Index, JoinKind, ObjectId, Plan, Scan, Watermark};

/// Gives the input's columns followed by `outputs`, for each stored row that an input row finds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TemporalJoin {
    /// Inner or left.
    pub kind: JoinKind,
    /// The rows that are looked up.
    pub input: Box<Plan>,
    /// The table or view in which they are.
    pub relation: Box<Scan>,
    /// The index through which they are, if not by the relation's own key.
    pub index: Option<Box<Index>>,
    /// The input's columns that must equal the first columns of that key, and not be NULL.
    pub keys: Vec<usize>,
    /// What else a pair must satisfy, over the relation's columns and then the input's.
    pub residual: Option<Expr>,
    /// The added columns, over the relation's.
    pub outputs: Vec<Expr>,
    /// A key of the input, if that retracts rows. Optimization fills it, and starts it with a
    /// watermarked column if there is one.
    pub ties: Vec<usize>,
}

impl Plan {
    /// Looks each row up in `relation`, or in the one of its indexes that narrows the search most.
    /// `condition` is over this plan's columns and then `outputs`, which are over the relation's.
    ///
    /// If no key serves, the error is the expressions on which an index would.
    pub fn temporal_join(
        mut self,
        kind: JoinKind,
        mut relation: Scan,
        outputs: Vec<Expr>,
        mut condition: Expr,
    ) -> Result<Plan, Vec<Expr>> {
        let (width, boundary) = (self.width(), relation.fields.len());
        let own = self.columns().into_iter().map(|column| remapped(column, |at| boundary + at));
        condition.fold_constants();
        let pair: Vec<Expr> = own.chain(outputs.iter().cloned()).collect();
        let mut conditions = substituted(condition, &pair).into_conjuncts();
        let equalities: Vec<Equality> =
            conditions.iter().enumerate().filter_map(|c| Equality::of(c, boundary)).collect();
        let Some((index, used)) = choose_path(&mut relation, &equalities) else {
            return Err(equalities.into_iter().map(|equality| equality.stored).collect());
        };
        let keys = self.compute(used.iter().map(|equality| equality.value.clone()));
        used.iter().for_each(|equality| conditions[equality.position] = Expr::boolean(true));
        conditions.retain(|condition| *condition != Expr::boolean(true));
        let added = self.width()..self.width() + outputs.len();
        let join = TemporalJoin {
            kind,
            input: Box::new(self),
            relation: Box::new(relation),
            index: index.map(Box::new),
            keys,
            residual: (!conditions.is_empty()).then(|| Expr::and(conditions)),
            outputs,
            ties: Vec::new(),
        };
        Ok(Plan::TemporalJoin(join).select((0..width).chain(added)))
    }

    /// Every temporal join, outermost first.
    pub fn temporal_joins(&self) -> Vec<&TemporalJoin> {
        let own = if let Plan::TemporalJoin(join) = self { Some(join) } else { None };
        own.into_iter().chain(self.inputs().into_iter().flat_map(Plan::temporal_joins)).collect()
    }
}

impl TemporalJoin {
    /// What is read by key: the index, or else the relation.
    pub fn path(&self) -> &Scan {
        self.index.as_ref().map_or(&self.relation, |index| &index.scan)
    }

    /// The objects whose stored rows it reads.
    pub fn objects(&self) -> [ObjectId; 2] {
        [self.relation.relation, self.path().relation]
    }

    /// Whether a row can find at most one.
    pub fn finds_one(&self) -> bool {
        self.keys.len() == self.path().key.len()
    }

    /// The watermark of the first of `ties`. No input row below it is retracted.
    pub fn expiry(&self) -> Option<Watermark> {
        let column = *self.ties.first()?;
        self.input.watermarks().swap_remove(column)
    }

    /// Tells the relation's scan which columns are read, those of its key that are sought too.
    pub(crate) fn mark_used_columns(&mut self) {
        let expressions = self.outputs.iter().chain(&self.residual);
        let mut used: Columns = expressions.flat_map(Expr::columns).collect();
        if self.index.is_none() {
            used.extend(&self.relation.key[..self.keys.len()]);
        }
        self.relation.used = (0..self.relation.fields.len()).map(|at| used.contains(&at)).collect();
    }
}

/// A condition that gives an expression over the stored row a value from the input row.
struct Equality {
    /// Its place among the conditions.
    position: usize,
    stored: Expr,
    value: Expr,
}

impl Equality {
    fn of((position, condition): (usize, &Expr), boundary: usize) -> Option<Equality> {
        let (a, b) = condition.as_equality()?;
        let (stored, value) = [(a, b), (b, a)].into_iter().find(|(stored, value)| {
            !reads_no_column(stored)
                && reads_only(stored, |column| column < boundary)
                && reads_only(value, |column| column >= boundary)
        })?;
        let value = remapped(value.clone(), |column| column - boundary);
        Some(Equality { position, stored: stored.clone(), value })
    }
}

/// The index to read, if any, and the equality for each of the first columns of the key. A whole
/// key is best, then a longer part of one, and of equals the relation's own or the oldest.
fn choose_path<'e>(
    relation: &mut Scan,
    equalities: &'e [Equality],
) -> Option<(Option<Index>, Vec<&'e Equality>)> {
    let indexes = std::mem::take(&mut relation.indexes);
    let paths = indexes.into_iter().rev().map(Some).chain([None]).map(|index| {
        let key = index.as_ref().map_or(&relation.key, |index| &index.scan.key);
        let fixes = |equality: &Equality, column: usize| match &index {
            Some(index) => equality.stored == index.columns[column],
            None => equality.stored.as_column() == Some(column),
        };
        let used: Vec<&Equality> =
            key.iter().map_while(|&at| equalities.iter().find(|e| fixes(e, at))).collect();
        let is_whole = used.len() == key.len();
        ((is_whole, if is_whole { 0 } else { used.len() }), index, used)
    });
    let (merit, index, used) = paths.max_by_key(|(merit, ..)| *merit)?;
    (merit > (false, 0)).then_some((index, used))
}
