//! Compiled expressions, and their evaluation over the selected rows of a slice.
//!
//! A node is evaluated only for the rows that reach it, so a branch that a row does not take can
//! raise nothing for that row. A node's values for other rows mean nothing.

use freshet_types::text::{Style, TimeZone};
use freshet_types::{Arena, DataType, Datum, Error, Row, error, row};

use super::Stop;
use super::repeats::Memo;
use crate::kernel::{Context, Invocation, KernelRef, RowIndex, Vector};
use crate::{Expr, Surroundings, cast};

pub(super) enum Node {
    /// The slot that a column is unpacked into.
    Column(usize),
    Constant(Row),
    /// What cannot be evaluated for any row.
    Invalid(Error),
    Call(Box<Call>),
    /// One of the occurrences of a call, with its number among the program's repeated ones.
    Repeated(usize, Box<Call>),
    Case(Vec<(Node, Node)>, Box<Node>),
    Coalesce(Vec<Node>),
    /// AND is decided by `false`, and OR by `true`.
    Connective {
        decided_by: bool,
        operands: Vec<Node>,
    },
}

pub(super) struct Call {
    /// The position of its expression among all the program's nodes, parents first.
    id: usize,
    kernel: KernelRef,
    strict: bool,
    arguments: Vec<Node>,
    types: Vec<DataType>,
    style: Style,
    surroundings: Surroundings,
}

/// Turns the expressions of one stage into nodes.
pub(super) struct Compiler<'n> {
    /// The input column of each slot.
    pub columns: Vec<usize>,
    next_id: &'n mut usize,
    repeated: &'n [&'n Expr],
}

impl<'n> Compiler<'n> {
    pub(super) fn new(next_id: &'n mut usize, repeated: &'n [&'n Expr]) -> Compiler<'n> {
        Compiler { columns: Vec::new(), next_id, repeated }
    }

    /// Numbers the nodes of an expression that needs no evaluation.
    pub(super) fn pass_over(&mut self, expr: &Expr) {
        expr.visit(&mut |_| *self.next_id += 1);
    }

    pub(super) fn compile(&mut self, expr: &Expr) -> Node {
        let id = *self.next_id;
        *self.next_id += 1;
        match expr {
            Expr::Column { index, .. } => Node::Column(self.slot(*index)),
            Expr::Constant { value, .. } => Node::Constant(value.clone()),
            Expr::Parameter { index, .. } => {
                Node::Invalid(error!(UndefinedParameter, "there is no parameter ${}", index + 1))
            }
            Expr::Outer { .. } => {
                Node::Invalid(error!(InternalError, "a subquery lacks an argument"))
            }
            Expr::Call { function, arguments, zone, surroundings, .. } => {
                let definition = function.0;
                let (kernel, used) = match definition.specializer.and_then(|make| make(arguments)) {
                    Some(special) => (KernelRef::Own(special.kernel), Some(special.arguments)),
                    None => (KernelRef::Shared(&*definition.kernel), None),
                };
                let mut call = Call::new(id, kernel, definition.strict, zone, surroundings);
                for (position, argument) in arguments.iter().enumerate() {
                    if used.as_ref().is_none_or(|used| used.contains(&position)) {
                        call.arguments.push(self.compile(argument));
                        call.types.push(argument.data_type().clone());
                    } else {
                        self.pass_over(argument);
                    }
                }
                match self.repeated.iter().position(|&repeated| repeated == expr) {
                    Some(number) => Node::Repeated(number, call),
                    None => Node::Call(call),
                }
            }
            Expr::Cast { input, data_type, zone, date_order, surroundings } => {
                let source = input.data_type();
                if cast::is_relabeling(source, data_type) {
                    return self.compile(input);
                }
                let Some(kernel) = cast::kernel(source, data_type) else {
                    self.pass_over(input);
                    return Node::Invalid(cast::impossible(source, data_type));
                };
                let mut call = Call::new(id, kernel, true, zone, surroundings);
                call.style.date_order = date_order.or(call.style.date_order);
                call.arguments.push(self.compile(input));
                Node::Call(call)
            }
            Expr::Case { branches, otherwise } => {
                let branches = branches.iter().map(|(c, r)| (self.compile(c), self.compile(r)));
                Node::Case(branches.collect(), Box::new(self.compile(otherwise)))
            }
            Expr::Coalesce(operands) => Node::Coalesce(self.compile_all(operands)),
            Expr::And(operands) | Expr::Or(operands) => Node::Connective {
                decided_by: matches!(expr, Expr::Or(_)),
                operands: self.compile_all(operands),
            },
        }
    }

    fn compile_all(&mut self, exprs: &[Expr]) -> Vec<Node> {
        exprs.iter().map(|expr| self.compile(expr)).collect()
    }

    fn slot(&mut self, index: usize) -> usize {
        self.columns.iter().position(|&column| column == index).unwrap_or_else(|| {
            self.columns.push(index);
            self.columns.len() - 1
        })
    }
}

impl Call {
    fn new(
        id: usize,
        kernel: KernelRef,
        strict: bool,
        zone: &Option<TimeZone>,
        surroundings: &Surroundings,
    ) -> Box<Call> {
        let style = Style { time_zone: zone.clone().unwrap_or_default(), ..Style::default() };
        let (arguments, types, surroundings) = (Vec::new(), Vec::new(), surroundings.clone());
        Box::new(Call { id, kernel, strict, arguments, types, style, surroundings })
    }
}

/// An error that was turned into NULL.
pub(super) struct Fault {
    pub node: usize,
    pub row: RowIndex,
    pub error: Error,
}

/// Evaluates nodes over one slice.
pub(super) struct Evaluator<'a> {
    context: Context<'a>,
    rows: usize,
    /// The unpacked columns, one slot after another.
    columns: &'a [Datum<'a>],
    raise: bool,
    faults: Vec<Fault>,
    memos: Vec<Memo<'a>>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(
        arena: &'a Arena,
        buffer: &'a mut Vec<u8>,
        rows: usize,
        raise: bool,
    ) -> Evaluator<'a> {
        let context = Context::new(arena, buffer, rows);
        Evaluator { context, rows, columns: &[], raise, faults: Vec::new(), memos: Vec::new() }
    }

    pub(super) fn arena(&self) -> &'a Arena {
        self.context.arena
    }

    pub(super) fn set_columns(&mut self, columns: &'a [Datum<'a>]) {
        self.columns = columns;
    }

    pub(super) fn into_faults(self) -> Vec<Fault> {
        self.faults
    }

    pub(super) fn evaluate(
        &mut self,
        node: &'a Node,
        rows: &[RowIndex],
    ) -> Result<Vector<'a>, Stop> {
        if rows.is_empty() {
            return Ok(Vector::NULL);
        }
        let values = match node {
            Node::Column(slot) => &self.columns[slot * self.rows..][..self.rows],
            Node::Constant(value) => {
                return Ok(Vector::constant(self.arena().alloc(row::datum(value, 0))));
            }
            Node::Invalid(error) => return Err(Stop::Raised(error.clone())),
            Node::Call(call) => &*self.call(call, rows)?,
            Node::Repeated(number, call) => self.recall(*number, call, rows)?,
            Node::Case(branches, otherwise) => self.case(branches, otherwise, rows)?,
            Node::Coalesce(operands) => self.coalesce(operands, rows)?,
            Node::Connective { decided_by, operands } => {
                self.connect(*decided_by, operands, rows)?
            }
        };
        Ok(Vector::new(values))
    }

    fn filled(&self, value: Datum<'a>) -> &'a mut [Datum<'a>] {
        self.arena().alloc_slice_fill_copy(self.rows, value)
    }

    fn call(&mut self, call: &'a Call, rows: &[RowIndex]) -> Result<&'a mut [Datum<'a>], Stop> {
        let arguments = self.arena().alloc_slice_fill_copy(call.arguments.len(), Vector::NULL);
        for (values, argument) in arguments.iter_mut().zip(&call.arguments) {
            *values = self.evaluate(argument, rows)?;
        }
        let results = self.filled(Datum::Null);
        let mut errors = Vec::new();
        (self.context.style, self.context.types) = (&call.style, &call.types);
        self.context.environment = call.surroundings.0.as_deref();
        let strict = call.strict;
        let invocation = Invocation { arguments, rows, strict, results, errors: &mut errors };
        call.kernel.run(invocation, &mut self.context);

        if self.context.is_crowded() {
            return Err(Stop::Crowded);
        }
        for (row, error) in errors {
            if self.raise {
                return Err(Stop::Raised(error));
            }
            self.faults.push(Fault { node: call.id, row, error });
        }
        Ok(results)
    }

    /// Makes the call only for the rows that no other occurrence has made it for.
    fn recall(
        &mut self,
        number: usize,
        call: &'a Call,
        rows: &[RowIndex],
    ) -> Result<&'a [Datum<'a>], Stop> {
        while self.memos.len() <= number {
            self.memos.push(Memo::new(self.arena(), self.rows));
        }
        let mut unknown = self.arena().alloc_slice_copy(rows);
        retain(&mut unknown, |row| !self.memos[number].knows(row));
        if !unknown.is_empty() {
            let made = self.call(call, unknown)?;
            self.memos[number].learn(unknown, made);
        }
        Ok(self.memos[number].values)
    }

    fn case(
        &mut self,
        branches: &'a [(Node, Node)],
        otherwise: &'a Node,
        rows: &[RowIndex],
    ) -> Result<&'a [Datum<'a>], Stop> {
        let results = self.filled(Datum::Null);
        let mut open = self.arena().alloc_slice_copy(rows);
        let mut taken = bumpalo::collections::Vec::with_capacity_in(rows.len(), self.arena());
        for (condition, result) in branches {
            let conditions = self.evaluate(condition, open)?;
            taken.clear();
            retain(&mut open, |row| {
                let takes = matches!(conditions.get(row), Datum::Bool(true));
                if takes {
                    taken.push(row);
                }
                !takes
            });
            self.evaluate(result, &taken)?.copy_to(results, &taken);
        }
        self.evaluate(otherwise, open)?.copy_to(results, open);
        Ok(results)
    }

    fn coalesce(
        &mut self,
        operands: &'a [Node],
        rows: &[RowIndex],
    ) -> Result<&'a [Datum<'a>], Stop> {
        let results = self.filled(Datum::Null);
        let mut open = self.arena().alloc_slice_copy(rows);
        for operand in operands {
            self.evaluate(operand, open)?.copy_to(results, open);
            retain(&mut open, |row| results[usize::from(row)].is_null());
        }
        Ok(results)
    }

    fn connect(
        &mut self,
        decided_by: bool,
        operands: &'a [Node],
        rows: &[RowIndex],
    ) -> Result<&'a [Datum<'a>], Stop> {
        let results = self.filled(Datum::Bool(!decided_by));
        let mut open = self.arena().alloc_slice_copy(rows);
        for operand in operands {
            let values = self.evaluate(operand, open)?;
            retain(&mut open, |row| match values.get(row) {
                Datum::Bool(value) if value != decided_by => true,
                value => {
                    results[usize::from(row)] = value;
                    value.is_null()
                }
            });
        }
        Ok(results)
    }
}

/// Narrows a selection in place, keeping its order.
pub(super) fn retain(rows: &mut &mut [RowIndex], mut keep: impl FnMut(RowIndex) -> bool) {
    let all = std::mem::take(rows);
    let mut kept = 0;
    for position in 0..all.len() {
        let row = all[position];
        all[kept] = row;
        kept += usize::from(keep(row));
    }
    *rows = &mut all[..kept];
}
