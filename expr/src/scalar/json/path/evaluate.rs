//! Walks a path over a document, depth first.
//!
//! Every value is canonical text: a part of the document, or something computed in the arena. An
//! expression hands each of its values to a sink, which applies the rest of the path to it. Both
//! the depth of that recursion and the total work are bounded.

use std::ops::Range;

use bumpalo::collections::Vec as ArenaVec;
use freshet_types::jsonb::{self, Kind, kind};
use freshet_types::jsonpath::{LAST_LEVEL, Method, Node, Path, Step};
use freshet_types::{Error, Numeric, Result, SqlState, error};

use crate::kernel::{Context, check_size};

/// How many steps, operands and levels of the document may be under way at once.
const MAX_DEPTH: usize = 512;
/// The most work for one call, in bytes read. Paths like `$.**.**.**` have no other bound.
const MAX_WORK: usize = 1 << 30;
/// What a step costs besides the bytes that it reads.
const STEP_WORK: usize = 32;

/// Why a walk ends early.
pub(super) enum Stop {
    /// The sink has seen enough.
    Found,
    /// The data does not suit the path. This makes a predicate unknown, and can be ignored.
    Mismatch(Error),
    Fatal(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Fatal(error)
    }
}

pub(super) type Flow<T = ()> = Result<T, Stop>;
pub(super) type Sink<'s, 'e, 'a> = &'s mut dyn FnMut(&mut Evaluator<'e, 'a>, &'a [u8]) -> Flow;

/// What `@` and `last` stand for, and whether a part that is missing is simply skipped.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub current: &'a [u8],
    last: i64,
    pub is_lenient: bool,
}

impl Scope<'_> {
    /// The outcome of a step that found nothing to apply to.
    pub(super) fn miss(self, state: SqlState, message: impl std::fmt::Display) -> Flow {
        if self.is_lenient { Ok(()) } else { Err(mismatch(state, message)) }
    }
}

pub(super) fn mismatch(state: SqlState, message: impl std::fmt::Display) -> Stop {
    Stop::Mismatch(Error::new(state, message.to_string()))
}

pub(super) struct Evaluator<'e, 'a> {
    pub path: &'e Path,
    pub root: &'a [u8],
    variables: &'a [u8],
    pub context: &'e mut Context<'a>,
    /// The results so far, and above them the operands of the operations under way.
    pub items: ArenaVec<'a, &'a [u8]>,
    depth: usize,
    pub work: usize,
}

impl<'e, 'a> Evaluator<'e, 'a> {
    pub(super) fn new(
        path: &'e Path,
        root: &'a [u8],
        variables: &'a [u8],
        context: &'e mut Context<'a>,
    ) -> Evaluator<'e, 'a> {
        let items = ArenaVec::new_in(context.arena);
        Evaluator { path, root, variables, context, items, depth: 0, work: 0 }
    }

    /// Leaves the path's values in `items`. In strict mode even one value needs the whole walk,
    /// since an error may follow it.
    pub(super) fn run(&mut self, one_will_do: bool) -> Flow {
        let path = self.path;
        let scope = Scope { current: self.root, last: -1, is_lenient: path.is_lax };
        match one_will_do {
            true => self.probe(&path.body, scope, &mut Self::keep),
            false => self.node(&path.body, scope, &mut Self::keep),
        }
    }

    /// As `node`, to learn whether there is a value. Lax mode stops at the first, and there
    /// PostgreSQL lets an outermost sign pass over what is not a number.
    pub(super) fn probe(&mut self, node: &Node, scope: Scope<'a>, sink: Sink<'_, 'e, 'a>) -> Flow {
        match node {
            _ if !self.path.is_lax => self.node(node, scope, sink),
            Node::Signed(_, operand) => self.unwrapped(operand, scope, &mut |this, item| {
                if kind(item) == Kind::Number {
                    sink(this, item).and(Err(Stop::Found))
                } else {
                    Ok(())
                }
            }),
            _ => self.node(node, scope, &mut |this, item| sink(this, item).and(Err(Stop::Found))),
        }
    }

    fn keep(&mut self, item: &'a [u8]) -> Flow {
        self.items.push(item);
        Ok(check_size(size_of_val(&self.items[..]))?)
    }

    pub(super) fn charge(&mut self, bytes: usize) -> Flow {
        self.work += STEP_WORK + bytes;
        if self.work > MAX_WORK {
            let error = error!(ProgramLimitExceeded, "jsonpath needs too much work");
            return Err(error.with_hint("Use fewer wildcards, or a smaller document.").into());
        }
        Ok(())
    }

    fn nested(&mut self, bytes: usize, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.charge(bytes)?;
        if self.depth == MAX_DEPTH {
            return Err(error!(StatementTooComplex, "stack depth limit exceeded").into());
        }
        self.depth += 1;
        let outcome = walk(self);
        self.depth -= 1;
        outcome
    }

    pub(super) fn node(&mut self, node: &Node, scope: Scope<'a>, sink: Sink<'_, 'e, 'a>) -> Flow {
        self.nested(0, |this| {
            let item = match node {
                Node::Root => this.root,
                Node::Current => scope.current,
                Node::Last => this.write_number(&scope.last.into())?,
                Node::Variable(name) => this.variable(name)?,
                Node::Literal(text) => this.write(|out| out.extend_from_slice(text.as_bytes()))?,
                Node::Arithmetic(operator, left, right) => {
                    this.arithmetic(*operator, [left, right], scope)?
                }
                Node::Predicate(predicate) => match this.test(predicate, scope)? {
                    Some(true) => &b"true"[..],
                    Some(false) => b"false",
                    None => b"null",
                },
                Node::Chain(head, steps) => {
                    return this
                        .node(head, scope, &mut |this, item| this.steps(steps, item, scope, sink));
                }
                Node::Signed(is_minus, operand) => {
                    return this.unwrapped(operand, scope, &mut |this, item| {
                        let signed = this.signed(*is_minus, item)?;
                        sink(this, signed)
                    });
                }
            };
            sink(this, item)
        })
    }

    /// As `node`, except that in lax mode an array stands for its elements.
    fn unwrapped(&mut self, node: &Node, scope: Scope<'a>, sink: Sink<'_, 'e, 'a>) -> Flow {
        self.node(node, scope, &mut |this, item| {
            if !this.path.is_lax || kind(item) != Kind::Array {
                return sink(this, item);
            }
            this.charge(item.len())?;
            jsonb::elements(item).try_for_each(|element| sink(this, element))
        })
    }

    /// Gives `apply` the positions in `items` of the values of two operands. Only the second may be
    /// left wrapped.
    pub(super) fn with_operands<T>(
        &mut self,
        operands: [Option<&Node>; 2],
        unwraps_second: bool,
        scope: Scope<'a>,
        apply: impl FnOnce(&mut Self, [Range<usize>; 2]) -> Flow<T>,
    ) -> Flow<T> {
        let start = self.items.len();
        let mut collect = |operand: Option<&Node>, unwraps: bool| {
            let from = self.items.len();
            match operand {
                Some(node) if unwraps => self.unwrapped(node, scope, &mut Self::keep)?,
                Some(node) => self.node(node, scope, &mut Self::keep)?,
                None => {}
            }
            Ok(from..self.items.len())
        };
        let ranges = collect(operands[0], true)
            .and_then(|first| Ok([first, collect(operands[1], unwraps_second)?]));
        let outcome = ranges.and_then(|ranges| apply(self, ranges));
        self.items.truncate(start);
        outcome
    }

    fn variable(&mut self, name: &str) -> Flow<&'a [u8]> {
        self.charge(self.variables.len())?;
        jsonb::field(self.variables, name.as_bytes()).ok_or_else(|| {
            error!(UndefinedObject, "could not find jsonpath variable \"{name}\"").into()
        })
    }

    pub(super) fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Flow<&'a [u8]> {
        Ok(self.context.build(|out| {
            write(out);
            Ok(())
        })?)
    }

    pub(super) fn write_number(&mut self, number: &Numeric) -> Flow<&'a [u8]> {
        self.write(|out| number.write(out))
    }

    /// A value as a number, if it is one. Long ones take time in proportion to their square.
    pub(super) fn number(&mut self, item: &[u8]) -> Flow<Option<Numeric>> {
        let (Kind::Number, Ok(text)) = (kind(item), str::from_utf8(item)) else { return Ok(None) };
        self.charge(item.len() * (1 + item.len() / 256))?;
        Ok(Some(Numeric::parse(text)?))
    }

    fn single_number(&mut self, values: Range<usize>) -> Flow<Option<Numeric>> {
        if let [only] = self.items[values] { self.number(only) } else { Ok(None) }
    }

    fn arithmetic(
        &mut self,
        operator: char,
        sides: [&Node; 2],
        scope: Scope<'a>,
    ) -> Flow<&'a [u8]> {
        self.with_operands(sides.map(Some), true, scope, |this, [left, right]| {
            let mut operand = |values, side| {
                this.single_number(values)?.ok_or_else(|| {
                    Stop::Mismatch(error!(
                        SingletonSqlJsonItemRequired,
                        "{side} operand of jsonpath operator {operator} is not a single numeric value"
                    ))
                })
            };
            let (left, right) = (operand(left, "left")?, operand(right, "right")?);
            let result = match operator {
                '+' => left.add(&right),
                '-' => left.sub(&right),
                '*' => left.mul(&right),
                '/' => left.div(&right),
                _ => left.rem(&right),
            };
            this.write_number(&result.map_err(Stop::Mismatch)?)
        })
    }

    fn signed(&mut self, is_minus: bool, item: &'a [u8]) -> Flow<&'a [u8]> {
        match self.number(item)? {
            Some(number) if is_minus => self.write_number(&number.neg()),
            Some(_) => Ok(item),
            None => Err(Stop::Mismatch(error!(
                SqlJsonNumberNotFound,
                "operand of unary jsonpath operator {} is not a numeric value",
                if is_minus { '-' } else { '+' }
            ))),
        }
    }

    fn steps(
        &mut self,
        steps: &[Step],
        item: &'a [u8],
        scope: Scope<'a>,
        sink: Sink<'_, 'e, 'a>,
    ) -> Flow {
        let Some((step, rest)) = steps.split_first() else { return sink(self, item) };
        // What follows `.**` meets values of every kind, so it may miss even in strict mode.
        let is_lenient = scope.is_lenient || matches!(step, Step::Descendants(..));
        let next: Sink<'_, 'e, 'a> =
            &mut |this, item| this.steps(rest, item, Scope { is_lenient, ..scope }, sink);
        let unwraps = match step {
            Step::Member(_) | Step::Members | Step::Filter(_) => true,
            Step::Method(method, _) => !matches!(method, Method::Size | Method::Type),
            Step::Subscripts(_) | Step::Elements | Step::Descendants(..) => false,
        };
        self.nested(item.len(), |this| {
            if unwraps && this.path.is_lax && kind(item) == Kind::Array {
                jsonb::elements(item).try_for_each(|element| this.step(step, element, scope, next))
            } else {
                this.step(step, item, scope, next)
            }
        })
    }

    fn step(
        &mut self,
        step: &Step,
        item: &'a [u8],
        scope: Scope<'a>,
        next: Sink<'_, 'e, 'a>,
    ) -> Flow {
        let needs = |state, accessor: &str, wanted: &str| {
            scope
                .miss(state, format_args!("jsonpath {accessor} can only be applied to an {wanted}"))
        };
        match (step, kind(item)) {
            (Step::Member(name), Kind::Object) => match jsonb::field(item, name.as_bytes()) {
                Some(value) => next(self, value),
                None => scope.miss(
                    SqlState::SqlJsonMemberNotFound,
                    format_args!("JSON object does not contain key \"{name}\""),
                ),
            },
            (Step::Member(_), _) => {
                needs(SqlState::SqlJsonMemberNotFound, "member accessor", "object")
            }
            (Step::Members, Kind::Object) | (Step::Elements, Kind::Array) => {
                children(item).try_for_each(|child| next(self, child))
            }
            (Step::Members, _) => {
                needs(SqlState::SqlJsonObjectNotFound, "wildcard member accessor", "object")
            }
            (Step::Elements, _) if self.path.is_lax => next(self, item),
            (Step::Elements, _) => {
                needs(SqlState::SqlJsonArrayNotFound, "wildcard array accessor", "array")
            }
            (Step::Subscripts(ranges), found) if found == Kind::Array || self.path.is_lax => {
                self.subscripts(ranges, item, scope, next)
            }
            (Step::Subscripts(_), _) => {
                needs(SqlState::SqlJsonArrayNotFound, "array accessor", "array")
            }
            (Step::Descendants(first, last), _) => self.descend(item, 0, (*first, *last), next),
            (Step::Filter(condition), _) => {
                let holds = self.test(condition, Scope { current: item, ..scope })?;
                if holds == Some(true) { next(self, item) } else { Ok(()) }
            }
            (Step::Method(method, arguments), _) => {
                self.method(*method, arguments, item, scope, next)
            }
        }
    }

    /// Anything but an array counts as an array of itself.
    fn subscripts(
        &mut self,
        ranges: &[(Node, Option<Node>)],
        item: &'a [u8],
        scope: Scope<'a>,
        next: Sink<'_, 'e, 'a>,
    ) -> Flow {
        let elements = jsonb::elements(item).chain((kind(item) != Kind::Array).then_some(item));
        let scope = Scope { last: elements.clone().count() as i64 - 1, ..scope };
        for (from, to) in ranges {
            let from = self.index(from, scope)?;
            let to = to.as_ref().map_or(Ok(from), |to| self.index(to, scope))?;
            if from < 0 || from > to || to > scope.last {
                let message = "jsonpath array subscript is out of bounds";
                scope.miss(SqlState::InvalidSqlJsonSubscript, message)?;
            }
            self.charge(item.len())?;
            let mut chosen =
                elements.clone().take((to + 1).max(0) as usize).skip(from.max(0) as usize);
            chosen.try_for_each(|element| next(self, element))?;
        }
        Ok(())
    }

    fn index(&mut self, node: &Node, scope: Scope<'a>) -> Flow<i64> {
        let refuse = |problem: &str| {
            Stop::Mismatch(error!(InvalidSqlJsonSubscript, "jsonpath array subscript is {problem}"))
        };
        let number =
            self.with_operands([None, Some(node)], false, scope, |this, [_, values]| {
                this.single_number(values)?.ok_or_else(|| refuse("not a single numeric value"))
            })?;
        let index = number.trunc(0)?.to_i128().and_then(|index| i32::try_from(index).ok());
        index.map(i64::from).ok_or_else(|| refuse("out of integer range"))
    }

    /// With `last` alone for its levels, `.**` gives the scalars within the value.
    fn descend(
        &mut self,
        item: &'a [u8],
        level: u32,
        (first, last): (u32, u32),
        next: Sink<'_, 'e, 'a>,
    ) -> Flow {
        let is_leaf = first == LAST_LEVEL && last == LAST_LEVEL && kind(item).is_scalar();
        if level >= first || (is_leaf && level > 0) {
            next(self, item)?;
        }
        if level == last {
            return Ok(());
        }
        self.nested(item.len(), |this| {
            children(item).try_for_each(|child| this.descend(child, level + 1, (first, last), next))
        })
    }
}

fn children(item: &[u8]) -> impl Iterator<Item = &[u8]> {
    jsonb::elements(item).chain(jsonb::members(item).map(|(_, value)| value))
}
