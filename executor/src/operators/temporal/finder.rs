//! Finds the stored rows that a temporal join pairs with its input rows.

use std::ops::Bound;

use freshet_catalog::{Catalog, Relation};
use freshet_expr::{Expr, Program};
use freshet_plan::{JoinKind, Scan, TemporalJoin};
use freshet_storage::{Snapshot as Version, Space};
use freshet_types::{Batch, Result, Weight, key, row};

use crate::operators::join::too_much_fan_out;
use crate::operators::lists::{ListColumns, ListReader};
use crate::operators::{Context, OUTPUT_BYTES, Setup};
use crate::state::layout::{self, KEY_PREFIX_BYTES, OrSqlError};

/// The most input rows that are looked up before their partners are passed on.
const MAX_ROWS: usize = 1024;

/// Looks rows up in [`Context::looked_up`], a batch at a time.
pub struct Finder {
    keys: Vec<usize>,
    search: Search,
    /// Tests a stored row that has an input row after it, and gives the columns that are added.
    program: Program,
    /// Those columns for a row without a partner, in a left join.
    padding: Option<Vec<u8>>,
    max_fan_out: usize,
    key: Vec<u8>,
    /// In these three, the place of the weight is taken by the index of the input row.
    pairs: Batch,
    passed: Batch,
    found: Batch,
}

impl Finder {
    pub fn new(join: &TemporalJoin, catalog: &Catalog, setup: &Setup) -> Result<Finder> {
        let (mut residual, mut outputs) = (join.residual.clone(), join.outputs.clone());
        let mut search = Search {
            path: Stored::new(join.path(), catalog)?,
            sought: join.path().key[..join.keys.len()].to_vec(),
            is_whole_key: join.finds_one(),
            fetch: None,
            value: Vec::new(),
            key: Vec::new(),
        };
        let mut read = &*join.relation;
        if let Some(index) = &join.index {
            let copy = |at| index.columns.iter().position(|held| held.as_column() == Some(at));
            let width = read.fields.len();
            if (0..width).all(|at| !read.used[at] || copy(at).is_some()) {
                let moved = |at| copy(at).unwrap_or_else(|| at + index.columns.len() - width);
                outputs.iter_mut().chain(&mut residual).for_each(|expr| expr.remap_columns(moved));
                read = &index.scan;
            } else {
                let key = read.key.iter().filter_map(|&at| copy(at)).collect();
                search.fetch = Some((Stored::new(read, catalog)?, key));
            }
        }
        let names = read.fields.iter().map(|field| field.name.to_string());
        let names: Vec<String> = names.chain(join.input.column_names()).collect();
        let outputs: &[Expr] = &outputs;
        Ok(Finder {
            keys: join.keys.clone(),
            search,
            program: Program::new(residual.as_ref(), Some(outputs), &names),
            padding: (join.kind == JoinKind::Left).then(|| vec![row::NULL; outputs.len()]),
            max_fan_out: setup.max_fan_out,
            key: Vec::new(),
            pairs: Batch::new(),
            passed: Batch::new(),
            found: Batch::new(),
        })
    }

    /// Looks up some rows of `input` from `from` on, and returns where they end. With it comes
    /// what is added to them, in order, each with the index of its row in place of a weight.
    pub fn find(
        &mut self,
        input: &Batch,
        from: usize,
        context: &mut Context,
    ) -> Result<(usize, &Batch)> {
        let mut end = from;
        self.pairs.clear();
        while end < input.len().min(from + MAX_ROWS) && self.pairs.size_bytes() < OUTPUT_BYTES {
            self.add_pairs(input.get(end).0, end as Weight, context)?;
            end += 1;
        }
        context.charge(self.pairs.size_bytes(), 0)?;
        self.passed.clear();
        context.evaluate(|on_error| self.program.run(&self.pairs, &mut self.passed, on_error))?;
        let Some(padding) = &self.padding else { return Ok((end, &self.passed)) };
        self.found.clear();
        let mut passed = self.passed.iter().peekable();
        for index in from as Weight..end as Weight {
            if passed.peek().is_none_or(|next| next.1 != index) {
                self.found.push(padding, index);
            }
            while let Some((added, _)) = passed.next_if(|next| next.1 == index) {
                self.found.push(added, index);
            }
        }
        Ok((end, &self.found))
    }

    fn add_pairs(&mut self, row: &[u8], index: Weight, context: &Context) -> Result<()> {
        if self.keys.iter().any(|&column| row::datum(row, column).is_null()) {
            return Ok(());
        }
        self.key.clear();
        key::push_columns(&mut self.key, row, &self.keys);
        let first = self.pairs.len();
        self.search.for_each(&self.key, &context.looked_up, |stored| {
            if self.pairs.len() - first >= self.max_fan_out {
                return Err(too_much_fan_out(row, &self.keys, self.max_fan_out));
            }
            let before = self.pairs.size_bytes();
            self.pairs.push_with(index, |out| {
                out.extend_from_slice(stored);
                out.extend_from_slice(row);
            });
            context.charge(before, self.pairs.size_bytes())
        })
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
    value: Vec<u8>,
    key: Vec<u8>,
}

impl Search {
    fn for_each(
        &mut self,
        sought: &[u8],
        version: &Version,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let space = self.path.space;
        if self.is_whole_key {
            let mut value = std::mem::take(&mut self.value);
            value.clear();
            if version.get(space, &layout::stored_key(sought), &mut value).or_sql_error()? {
                self.give(&value, sought, version, &mut visit)?;
            }
            self.value = value;
            return Ok(());
        }
        let prefix = &sought[..sought.len().min(KEY_PREFIX_BYTES)];
        let mut cursor = version.scan(space, Bound::Included(prefix));
        while let Some((key, value)) = cursor.advance().or_sql_error()?
            && key.starts_with(prefix)
        {
            self.give(value, sought, version, &mut visit)?;
        }
        Ok(())
    }

    /// Gives `visit` the row that a stored value of `path` stands for.
    fn give(
        &mut self,
        value: &[u8],
        sought: &[u8],
        version: &Version,
        visit: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let row = self.path.row(value, version)?;
        // Storage has only the start of so long a key.
        if sought.len() > KEY_PREFIX_BYTES {
            self.key.clear();
            key::push_columns(&mut self.key, row, &self.sought);
            if self.key != sought {
                return Ok(());
            }
        }
        let Some((relation, key)) = &mut self.fetch else { return visit(row) };
        layout::row_key(&mut self.key, row, key);
        self.value.clear();
        match version.get(relation.space, &self.key, &mut self.value).or_sql_error()? {
            true => visit(relation.row(&self.value, version)?),
            false => Ok(()),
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
