//! Applies replication's changes to tables, within a bound on what that takes in memory.
//!
//! Only here is the size of a transaction known: a delete or a truncation is a few bytes, but the
//! views must be given every row that goes. One that proves too large is taken back.

use std::borrow::Cow;
use std::ops::Bound;
use std::sync::Arc;

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::replication::{Action, Changes, Position};
use freshet_expr::OnError;
use freshet_storage::{Epoch, RunBuilder, Space};
use freshet_types::{Batch, Result, row};

use crate::completion::Completer;
use crate::coordinator::epoch::Draft;
use crate::coordinator::tables::TableWriter;
use crate::coordinator::writes::{check_not_null, show_visible};
use crate::problems::{Problem, ProblemKind, show_columns};
use crate::replication::{Place, too_large};
use crate::state::layout::{self, OrSqlError, Spaces};

/// What one feed gives to one epoch.
pub struct Intake<'a> {
    pub draft: &'a mut Draft,
    /// What it has added to the tables' writers, or read of their rows.
    pub bytes: usize,
    tables: &'a [ObjectId],
    /// Each is made when its table first changes.
    targets: Vec<Option<Target>>,
    budget_bytes: usize,
    /// The most that one transaction may take, unless they may be divided.
    atomic_bytes: Option<usize>,
    /// For a copy into a table that has rows: the mark of those that it has, and where that goes.
    marks: Option<(Epoch, RunBuilder)>,
    /// Of the changes being applied: each table and slot, with what that held before.
    undo: Vec<(ObjectId, usize, Option<usize>)>,
    problems: Vec<(ObjectId, Problem)>,
    rows: u64,
}

struct Target {
    table: Arc<Object>,
    /// The position of each field.
    columns: Vec<usize>,
    /// Unless the fields are the whole row.
    completer: Option<Completer>,
}

impl<'a> Intake<'a> {
    pub fn new(
        draft: &'a mut Draft,
        tables: &'a [ObjectId],
        budget_bytes: usize,
        atomic_bytes: Option<usize>,
        mark: Option<Epoch>,
    ) -> Intake<'a> {
        Intake {
            draft,
            bytes: 0,
            tables,
            targets: tables.iter().map(|_| None).collect(),
            budget_bytes,
            atomic_bytes,
            marks: mark.map(|mark| (mark, RunBuilder::new(marks_of(tables[0])))),
            undo: Vec::new(),
            problems: Vec::new(),
            rows: 0,
        }
    }

    /// Gives how many bytes and changes it has taken.
    pub fn finish(self) -> (usize, u64) {
        self.marks.into_iter().for_each(|(_, marks)| self.draft.changes.add(marks.finish()));
        (self.bytes, self.rows)
    }

    /// Applies changes from `place` on, all of them unless they may be divided, and gives the
    /// position that follows. After an error none has been applied.
    pub fn apply(&mut self, changes: &Changes, place: &mut Place) -> Result<Position> {
        let limit_bytes = self.atomic_bytes.map_or(self.budget_bytes, |bytes| self.bytes + bytes);
        let first = place.next;
        let outcome = self.apply_until(changes, place, limit_bytes).and_then(|()| {
            match (changes.list.get(place.next), self.atomic_bytes) {
                (None, _) => Ok(changes.end),
                (Some(next), None) => Ok(Position { lsn: changes.lsn, changes: next.number }),
                (Some(_), Some(bytes)) => Err(too_large(changes.lsn, bytes)),
            }
        });
        if outcome.is_err() {
            for (table, slot, row) in self.undo.drain(..).rev() {
                self.draft.tables.entry(table).and_modify(|writer| _ = writer.replace(slot, row));
            }
            self.problems.clear();
            return outcome;
        }
        self.undo.clear();
        for (table, problem) in self.problems.drain(..) {
            self.draft.problems.entry(table).or_default().push(problem);
        }
        for change in &changes.list[first..place.next] {
            self.draft.flows.entry(self.tables[change.table]).or_default().rows_in += 1;
            self.rows += 1;
        }
        outcome
    }

    fn apply_until(&mut self, changes: &Changes, place: &mut Place, limit: usize) -> Result<()> {
        let first = place.next;
        while let Some(change) = changes.list.get(place.next) {
            // A position cannot lie between two changes that share a number.
            let is_new = place.next > first && changes.list[place.next - 1].number < change.number;
            if is_new && self.bytes > limit {
                break;
            }
            let mut target = self.target(change.table)?;
            let is_done = match &change.action {
                Action::Truncate => self.truncate(&target.table, place, limit)?,
                Action::Write { old, new, unchanged } => {
                    let [old, new] = [old, new].map(|at| at.map(|at| changes.rows.get(at).0));
                    self.note_problems(&target, changes, place.next, new.or(old));
                    self.write(&mut target, old, new, unchanged).map(|()| true)?
                }
            };
            self.targets[change.table] = Some(target);
            if !is_done {
                break;
            }
            place.next += 1;
        }
        Ok(())
    }

    fn target(&mut self, index: usize) -> Result<Target> {
        if let Some(target) = self.targets[index].take() {
            return Ok(target);
        }
        let table = Arc::clone(self.draft.state.catalog.require(self.tables[index])?);
        let relation = &table.relation;
        let columns = Vec::from_iter(relation.writable().map(|(position, _)| position));
        let is_whole = columns.len() == relation.columns.len();
        let completer = (!is_whole).then(|| Completer::for_sink(relation, &columns, crate::now()));
        Ok(Target { table, columns, completer })
    }

    fn write(
        &mut self,
        target: &mut Target,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        unchanged: &[usize],
    ) -> Result<()> {
        let table = Arc::clone(&target.table);
        let writer = self.draft.writer(&table);
        let (start_bytes, mut problems) = (writer.size_bytes(), Vec::new());
        let mut merged = None;
        if let Some(key) = old.or(new.filter(|_| !unchanged.is_empty())) {
            let slot = writer.find(&target.whole(key, &mut OnError::Null(&mut |_| {}))?)?;
            if let Some(new) = new.filter(|_| !unchanged.is_empty()) {
                merged = writer.row(slot).map(|stored| target.merge(new, stored, unchanged));
                problems.extend(merged.is_none().then(|| target.lost_values(new, unchanged)));
            }
            self.undo.push((table.id, slot, writer.replace(slot, None)));
        }
        if let Some(fields) = merged.as_deref().or(new) {
            let mut report = |failure| problems.push(Problem::of_expression(failure));
            let row = target.whole(fields, &mut OnError::Null(&mut report))?;
            let (insertion, refusal) = (writer.prepare(&row, false)?, check_not_null(&table, &row));
            // An older version of a row that is refused would pass for the present one.
            let stored = refusal.is_ok().then_some(insertion.row);
            self.undo.push((table.id, insertion.slot, writer.replace(insertion.slot, stored)));
            if let Some((mark, marks)) = self.marks.as_mut().filter(|_| stored.is_some()) {
                marks.put(writer.key(insertion.slot), &mark.to_be_bytes());
            }
            problems.extend(refusal.err().map(|error| Problem {
                kind: ProblemKind::Message,
                location: target.location(Some(fields)),
                message: error.to_string(),
                payload: show_visible(&table, &row),
            }));
        }
        self.bytes += writer.size_bytes() - start_bytes;
        problems.into_iter().for_each(|problem| self.report(table.id, problem));
        Ok(())
    }

    /// Deletes every row, and says whether it has got to the end.
    fn truncate(&mut self, table: &Arc<Object>, place: &mut Place, limit: usize) -> Result<bool> {
        if place.walked.is_none() {
            let writer = self.draft.writer(table);
            for slot in 0..writer.slot_count() {
                delete(writer, slot, &mut self.undo);
            }
        }
        self.walk(table, place, limit)
    }

    /// Deletes the rows that a copy has not had, and says whether it has got to the end.
    pub fn delete_unmarked(&mut self, place: &mut Place) -> Result<bool> {
        let table = self.target(0)?.table;
        self.walk(&table, place, self.budget_bytes)
    }

    /// Goes over the stored rows. It deletes those that lack the mark, and the marks themselves.
    fn walk(&mut self, table: &Arc<Object>, place: &mut Place, limit: usize) -> Result<bool> {
        let (before, last, mut found) =
            (self.draft.before.clone(), place.walked.take(), Vec::new());
        let from = last.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let (mut rows, writer) =
            (before.scan(layout::rows(table.id), from), self.draft.writer(table));
        while let Some((key, value)) = rows.advance().or_sql_error()? {
            let (start_bytes, mut is_marked) = (writer.size_bytes(), false);
            found.clear();
            if let Some((mark, marks)) = &mut self.marks
                && before.get(marks_of(table.id), key, &mut found).or_sql_error()?
            {
                marks.delete(key);
                is_marked = found == mark.to_be_bytes();
            }
            if !is_marked {
                let slot = writer.find(layout::split_row(value).1)?;
                delete(writer, slot, &mut self.undo);
            }
            self.bytes += (writer.size_bytes() - start_bytes).max(key.len() + value.len());
            if self.bytes > limit {
                place.walked = Some(key.to_vec());
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn note_problems(&mut self, target: &Target, changes: &Changes, at: usize, row: Option<&[u8]>) {
        let first = changes.problems.partition_point(|problem| problem.offset < at as i64);
        for found in changes.problems[first..].iter().take_while(|it| it.offset == at as i64) {
            let kind = match found.kind {
                freshet_connectors::ProblemKind::Message => ProblemKind::Message,
                freshet_connectors::ProblemKind::Field => ProblemKind::Field,
            };
            let (message, payload) = (found.message.clone(), found.payload.clone());
            let problem = Problem { kind, location: target.location(row), message, payload };
            self.report(target.table.id, problem);
        }
    }

    fn report(&mut self, table: ObjectId, problem: Problem) {
        self.bytes += size_of::<Problem>() + problem.message.len() + problem.payload.len();
        self.problems.push((table, problem));
    }
}

fn delete(writer: &mut TableWriter, slot: usize, undo: &mut Vec<(ObjectId, usize, Option<usize>)>) {
    let table = writer.table().id;
    undo.extend(writer.replace(slot, None).map(|row| (table, slot, Some(row))));
}

/// By key, the copy that last had each row of a table.
fn marks_of(table: ObjectId) -> Space {
    Spaces::nth_plain(table, 0)
}

impl Target {
    /// The row that has these fields.
    fn whole<'r>(&mut self, fields: &'r [u8], on_error: &mut OnError) -> Result<Cow<'r, [u8]>> {
        let Some(completer) = &mut self.completer else { return Ok(Cow::Borrowed(fields)) };
        let mut one = Batch::new();
        one.push(fields, 1);
        Ok(Cow::Owned(completer.run(&one, on_error)?.get(0).0.to_vec()))
    }

    /// `fields`, with those that are `unchanged` taken from the row that is `stored`.
    fn merge(&self, mut fields: &[u8], stored: &[u8], unchanged: &[usize]) -> Vec<u8> {
        let mut merged = Vec::with_capacity(fields.len() + stored.len());
        for (index, &position) in self.columns.iter().enumerate() {
            let given = row::take_packed(&mut fields);
            merged.extend_from_slice(match unchanged.contains(&index) {
                true => row::take_packed(&mut row::split_at(stored, position).1),
                false => given,
            });
        }
        merged
    }

    fn lost_values(&self, fields: &[u8], unchanged: &[usize]) -> Problem {
        let columns = Vec::from_iter(unchanged.iter().map(|&index| self.columns[index]));
        let names = self.table.relation.names(&columns);
        Problem {
            kind: ProblemKind::Field,
            location: self.location(Some(fields)),
            message: format!("an update left ({names}) as it was, but the table lacked the row"),
            payload: String::new(),
        }
    }

    /// Names a row by its key.
    fn location(&self, fields: Option<&[u8]>) -> String {
        let key = self.table.relation.key.iter();
        let key = Vec::from_iter(key.filter_map(|at| self.columns.iter().position(|it| it == at)));
        fields.map_or(String::new(), |fields| format!("key {}", show_columns(fields, &key)))
    }
}
