//! A syntax tree as PostgreSQL prints it.
//!
//! One thing differs: an operation that has steps after it always keeps its parentheses, since
//! this text is what is stored and must read back as the same tree.

use std::fmt::{self, Formatter};

use super::{LAST_LEVEL, Node, Path, Predicate, Step};
use crate::jsonb::{self, Kind};

/// Above every operator's precedence, so that any operation is put in parentheses.
const ALWAYS: Option<u8> = Some(6);

impl fmt::Display for Path {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.is_lax {
            f.write_str("strict ")?;
        }
        Printer { path: self, f }.node(&self.body, ALWAYS)
    }
}

pub(super) fn quoted(text: &str) -> String {
    let mut out = Vec::new();
    jsonb::write_string(&mut out, text.as_bytes());
    String::from_utf8_lossy(&out).into_owned()
}

struct Printer<'a, 'f> {
    path: &'a Path,
    f: &'a mut Formatter<'f>,
}

impl Printer<'_, '_> {
    /// Writes an operation, in parentheses unless it binds more tightly than the `outer` one.
    fn operation(
        &mut self,
        precedence: u8,
        outer: Option<u8>,
        write: impl FnOnce(&mut Self, Option<u8>) -> fmt::Result,
    ) -> fmt::Result {
        let is_enclosed = outer.is_some_and(|outer| precedence <= outer);
        self.f.write_str(if is_enclosed { "(" } else { "" })?;
        write(self, Some(precedence))?;
        self.f.write_str(if is_enclosed { ")" } else { "" })
    }

    fn infix(
        &mut self,
        (symbol, precedence): (impl fmt::Display, u8),
        [left, right]: [&Node; 2],
        outer: Option<u8>,
    ) -> fmt::Result {
        self.operation(precedence, outer, |printer, inner| {
            printer.node(left, inner)?;
            write!(printer.f, " {symbol} ")?;
            printer.node(right, inner)
        })
    }

    fn node(&mut self, node: &Node, outer: Option<u8>) -> fmt::Result {
        match node {
            Node::Root => self.f.write_str("$"),
            Node::Current => self.f.write_str("@"),
            Node::Last => self.f.write_str("last"),
            Node::Variable(name) => write!(self.f, "${}", quoted(name)),
            Node::Literal(text) => self.f.write_str(text),
            Node::Chain(head, steps) => {
                let is_enclosed = match &**head {
                    Node::Literal(text) => jsonb::kind(text.as_bytes()) == Kind::Number,
                    Node::Signed(..) | Node::Arithmetic(..) | Node::Predicate(_) => true,
                    _ => false,
                };
                let outer = ALWAYS.filter(|_| is_enclosed);
                self.operation(0, outer, |printer, _| printer.node(head, None))?;
                steps.iter().try_for_each(|step| self.step(step))
            }
            Node::Signed(is_minus, operand) => self.operation(5, outer, |printer, inner| {
                printer.f.write_str(if *is_minus { "-" } else { "+" })?;
                printer.node(operand, inner)
            }),
            Node::Arithmetic(operator, left, right) => {
                let precedence = if matches!(operator, '+' | '-') { 3 } else { 4 };
                self.infix((operator, precedence), [left, right], outer)
            }
            Node::Predicate(predicate) => self.predicate(predicate, outer),
        }
    }

    fn predicate(&mut self, predicate: &Predicate, outer: Option<u8>) -> fmt::Result {
        match predicate {
            Predicate::And(left, right) | Predicate::Or(left, right) => {
                let is_and = matches!(predicate, Predicate::And(..));
                self.operation(is_and.into(), outer, |printer, inner| {
                    printer.predicate(left, inner)?;
                    printer.f.write_str(if is_and { " && " } else { " || " })?;
                    printer.predicate(right, inner)
                })
            }
            Predicate::Not(inner) => self.between("!(", inner, ")"),
            Predicate::IsUnknown(inner) => self.between("(", inner, ") is unknown"),
            Predicate::Exists(node) => {
                self.f.write_str("exists (")?;
                self.node(node, None)?;
                self.f.write_str(")")
            }
            Predicate::Compare(comparison, left, right) => {
                self.infix((comparison.symbol, 2), [left, right], outer)
            }
            Predicate::StartsWith(left, right) => {
                self.infix(("starts with", 2), [left, right], outer)
            }
            Predicate::LikeRegex(node, pattern) => self.operation(6, outer, |printer, inner| {
                let pattern = &printer.path.patterns[*pattern];
                printer.node(node, inner)?;
                write!(printer.f, " like_regex {}", quoted(&pattern.text))?;
                match pattern.flags.as_str() {
                    "" => Ok(()),
                    flags => write!(printer.f, " flag \"{flags}\""),
                }
            }),
        }
    }

    fn between(&mut self, before: &str, predicate: &Predicate, after: &str) -> fmt::Result {
        self.f.write_str(before)?;
        self.predicate(predicate, None)?;
        self.f.write_str(after)
    }

    fn step(&mut self, step: &Step) -> fmt::Result {
        let level = |n: &u32| if *n == LAST_LEVEL { "last".to_owned() } else { n.to_string() };
        match step {
            Step::Member(name) => write!(self.f, ".{}", quoted(name)),
            Step::Members => self.f.write_str(".*"),
            Step::Elements => self.f.write_str("[*]"),
            Step::Subscripts(ranges) => {
                for (position, (from, to)) in ranges.iter().enumerate() {
                    self.f.write_str(if position == 0 { "[" } else { "," })?;
                    self.node(from, None)?;
                    if let Some(to) = to {
                        self.f.write_str(" to ")?;
                        self.node(to, None)?;
                    }
                }
                self.f.write_str("]")
            }
            Step::Descendants(0, LAST_LEVEL) => self.f.write_str(".**"),
            Step::Descendants(first, last) if first == last => {
                write!(self.f, ".**{{{}}}", level(first))
            }
            Step::Descendants(first, last) => {
                write!(self.f, ".**{{{} to {}}}", level(first), level(last))
            }
            Step::Filter(predicate) => self.between("?(", predicate, ")"),
            Step::Method(method, arguments) => {
                let arguments: Vec<String> = arguments.iter().map(i64::to_string).collect();
                write!(self.f, ".{}({})", method.name(), arguments.join(","))
            }
        }
    }
}
