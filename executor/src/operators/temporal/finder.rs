//! Finds the stored rows that a temporal join pairs with its input rows.

use std::ops::Bound;

use freshet_catalog::{Catalog, Relation};
use freshet_expr::{Expr, Program};
use freshet_plan::{JoinKind, Scan, TemporalJoin};
use freshet_storage::{Cursor, Snapshot as Version, Space};
use freshet_types::{Batch, Result, Weight, key, row};
use hashbrown::HashMap;

use super::recent::Recent;
use crate::operators::join::{Limits, Work};
use crate::operators::lists::{ListColumns, ListReader};
use crate::operators::{Context, OUTPUT_BYTES, Setup};
use crate::placement::routing::position;
use crate::state::layout::{self, KEY_PREFIX_BYTES, OrSqlError};

/// The most input rows that are looked up before their partners are passed on.
pub const MAX_ROWS: usize = 1024;
/// Fewer partners than this do not count towards the limit of their key.
const COUNTED_PARTNERS: usize = 16;

/// Looks rows up in [`Context::looked_up`], a batch at a time.
pub struct Finder {
    keys: Vec<usize>,
    /// Whether NULL is sought like any value, as it is in a key that an index has given.
    pub seeks_null: bool,
    search: Search,
    /// Tests a stored row that has an input row after it, and gives the columns that are added.
    program: Program,
    /// Those columns for a row without a partner, in a left join.
    padding: Option<Vec<u8>>,
    /// Whether a row that has had only some of its pairs has a partner among them.
    has_partner: bool,
    limits: Limits,
    /// What each key with many partners has given in this epoch.
    work: HashMap<Vec<u8>, Work>,
    key: Vec<u8>,
    /// In these three, the place of the weight is taken by the index of the input row.
    pairs: Batch,
    passed: Batch,
    found: Batch,
}

/// The added columns for a row without a partner, in a left join.
pub fn padding(join: &TemporalJoin) -> Option<Vec<u8>> {
    (join.kind == JoinKind::Left).then(|| vec![row::NULL; join.outputs.len()])
}

/// If the join's index lacks a column that is read: where it has the key of its relation.
pub fn fetched_key(join: &TemporalJoin) -> Option<Vec<usize>> {
    let (index, read) = (join.index.as_ref()?, &join.relation);
    let copy = |at| position(&index.columns, at);
    let lacks_one = (0..read.fields.len()).any(|at| read.used[at] && copy(at).is_none());
    lacks_one.then(|| read.key.iter().filter_map(|&at| copy(at)).collect())
}

impl Finder {
    pub fn new(join: &TemporalJoin, catalog: &Catalog, setup: &Setup) -> Result<Finder> {
        let (mut residual, mut outputs) = (join.residual.clone(), join.outputs.clone());
        let mut search = Search {
            path: Stored::new(join.path(), catalog)?,
            sought: join.path().key[..join.keys.len()].to_vec(),
            is_whole_key: join.finds_one(),
            fetch: None,
            recent: Recent::default(),
            unfinished: None,
            value: Vec::new(),
            key: Vec::new(),
        };
        let mut read = &*join.relation;
        if let Some(key) = fetched_key(join) {
            search.fetch = Some((Stored::new(read, catalog)?, key));
        } else if let Some(index) = &join.index {
            let (held, width) = (&index.columns, read.fields.len());
            let moved = |at| position(held, at).unwrap_or_else(|| at + held.len() - width);
            outputs.iter_mut().chain(&mut residual).for_each(|expr| expr.remap_columns(moved));
            read = &index.scan;
        }
        let names = read.fields.iter().map(|field| field.name.to_string());
        let names: Vec<String> = names.chain(join.input.column_names()).collect();
        let outputs: &[Expr] = &outputs;
        Ok(Finder {
            keys: join.keys.clone(),
            seeks_null: false,
            search,
            program: Program::new(residual.as_ref(), Some(outputs), &names),
            padding: padding(join),
            has_partner: false,
            limits: Limits::new(setup),
            work: HashMap::new(),
            key: Vec::new(),
            pairs: Batch::new(),
            passed: Batch::new(),
            found: Batch::new(),
        })
    }

    /// Looks up some rows of `input` from `from` on, and returns where they end. With it comes
    /// what is added to them, in order, each with the index of its row in place of a weight. The
    /// row at the end may have had some of its partners, and must then be given next.
    pub fn find(
        &mut self,
        input: &Batch,
        from: usize,
        context: &mut Context,
    ) -> Result<(usize, &Batch)> {
        let mut end = from;
        self.pairs.clear();
        while end < input.len().min(from + MAX_ROWS) && self.pairs.size_bytes() < OUTPUT_BYTES {
            end += usize::from(self.add_pairs(input.get(end).0, end as Weight, context)?);
        }
        self.passed.clear();
        context.evaluate(|on_error| self.program.run(&self.pairs, &mut self.passed, on_error))?;
        let Some(padding) = &self.padding else { return Ok((end, &self.passed)) };
        self.found.clear();
        let mut passed = self.passed.iter().peekable();
        for index in from as Weight..=end as Weight {
            while let Some((added, _)) = passed.next_if(|next| next.1 == index) {
                self.found.push(added, index);
                self.has_partner = true;
            }
            if index < end as Weight && !std::mem::take(&mut self.has_partner) {
                self.found.push(padding, index);
            }
        }
        Ok((end, &self.found))
    }

    /// Says whether `row` has had all its pairs.
    fn add_pairs(&mut self, row: &[u8], index: Weight, context: &Context) -> Result<bool> {
        if !self.seeks_null && self.keys.iter().any(|&column| row::datum(row, column).is_null()) {
            return Ok(true);
        }
        self.key.clear();
        key::push_columns(&mut self.key, row, &self.keys);
        let first = self.pairs.len();
        let is_finished = self.search.for_each(&self.key, &context.looked_up, |stored| {
            self.pairs.push_with(index, |out| {
                out.extend_from_slice(stored);
                out.extend_from_slice(row);
            });
            self.pairs.size_bytes() < OUTPUT_BYTES
        })?;
        let partners = self.pairs.len() - first;
        if partners >= COUNTED_PARTNERS || !is_finished {
            let work = self.work.entry_ref(&self.key[..]).or_default();
            self.limits.give(work, partners as Weight, (row, &self.keys), context)?;
        }
        Ok(is_finished)
    }

    /// Forgets what it has found, which the next epoch may change.
    pub fn end_epoch(&mut self) {
        (self.work, self.search.recent) = Default::default();
    }
}

/// The way from a key, or the start of one, to rows.
struct Search {
    path: Stored,
    /// The columns of `path` whose values are given.
    sought: Vec<usize>,
    is_whole_key: bool,
    /// If `path` is an index that lacks a column: its relation, and where it has that one's key.
    fetch: Option<(Stored, Vec<usize>)>,
    recent: Recent,
    /// Where the last search stopped, if it did.
    unfinished: Option<Cursor>,
    value: Vec<u8>,
    key: Vec<u8>,
}

impl Search {
    /// Gives rows to `visit` for as long as it asks for more, and says whether it has had them all.
    /// If not, the next call goes on from there.
    fn for_each(
        &mut self,
        sought: &[u8],
        version: &Version,
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool> {
        let space = self.path.space;
        if self.is_whole_key {
            if let Some(found) = self.recent.get(sought) {
                _ = found.map(visit);
                return Ok(true);
            }
            let (mut value, mut recent) =
                (std::mem::take(&mut self.value), std::mem::take(&mut self.recent));
            value.clear();
            let found = match version.get(space, &layout::stored_key(sought), &mut value) {
                Ok(true) => self.row(&value, sought, version)?,
                absent => absent.or_sql_error().map(|_| None)?,
            };
            recent.insert(sought, found);
            _ = found.map(visit);
            (self.value, self.recent) = (value, recent);
            return Ok(true);
        }
        let prefix = &sought[..sought.len().min(KEY_PREFIX_BYTES)];
        let unfinished = self.unfinished.take();
        let mut cursor = unfinished.unwrap_or_else(|| version.scan(space, Bound::Included(prefix)));
        while let Some((key, value)) = cursor.advance().or_sql_error()?
            && key.starts_with(prefix)
        {
            if self.row(value, sought, version)?.is_some_and(|row| !visit(row)) {
                self.unfinished = Some(cursor);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The row that a stored value of `path` stands for.
    fn row(&mut self, value: &[u8], sought: &[u8], version: &Version) -> Result<Option<&[u8]>> {
        let row = self.path.row(value, version)?;
        // Storage has only the start of so long a key.
        if sought.len() > KEY_PREFIX_BYTES {
            self.key.clear();
            key::push_columns(&mut self.key, row, &self.sought);
            if self.key != sought {
                return Ok(None);
            }
        }
        let Some((relation, key)) = &mut self.fetch else { return Ok(Some(row)) };
        layout::row_key(&mut self.key, row, key);
        self.value.clear();
        match version.get(relation.space, &self.key, &mut self.value).or_sql_error()? {
            true => relation.row(&self.value, version).map(Some),
            false => Ok(None),
        }
    }
}

/// A table or a view, read in the shape that it had when the plan was made.
struct Stored {
    space: Space,
    relation: Relation,
    width: usize,
    lists: Vec<usize>,
    reader: ListReader,
    row: Vec<u8>,
}

impl Stored {
    fn new(scan: &Scan, catalog: &Catalog) -> Result<Stored> {
        let object = catalog.require(scan.relation)?;
        let is_read = |column| scan.used[column] || scan.key.contains(&column);
        Ok(Stored {
            space: layout::rows(object.id),
            relation: object.relation.clone(),
            width: scan.fields.len(),
            lists: ListColumns::of_object(object, is_read).to_vec(),
            reader: ListReader::default(),
            row: Vec::new(),
        })
    }

    fn row(&mut self, value: &[u8], version: &Version) -> Result<&[u8]> {
        let (_, stored) = layout::split_row(value);
        self.row.clear();
        // Only views hold lists, and only tables gain columns.
        match self.lists.is_empty() {
            true => self.relation.pad(stored, &mut self.row),
            false => self.reader.resolve_row(stored, &self.lists, [version; 2], &mut self.row)?,
        }
        Ok(row::split_at(&self.row, self.width).0)
    }
}
