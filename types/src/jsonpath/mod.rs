//! The SQL/JSON path language: its syntax tree, parser and printer.
//!
//! A value of type `jsonpath` is stored as the text that [`normalize`] gives, which [`Path::parse`]
//! reads back as the same tree. No tree is higher than [`MAX_HEIGHT`], so it may be walked by
//! recursion.

mod lexer;
mod parse;
mod print;

use std::cmp::Ordering;

use crate::Result;

/// How deeply the operators, filters and subscripts of a path may nest.
pub const MAX_HEIGHT: usize = 128;

/// The text that PostgreSQL prints for a path.
pub fn normalize(input: &str) -> Result<String> {
    Ok(Path::parse(input)?.to_string())
}

/// A whole path.
#[derive(Debug, PartialEq)]
pub struct Path {
    /// In lax mode, arrays are wrapped and unwrapped as needed and a missing part is no error.
    pub is_lax: bool,
    /// What it selects or tests.
    pub body: Node,
    /// The patterns of its `like_regex` tests.
    pub patterns: Vec<Pattern>,
}

/// An expression, which gives a sequence of JSON values.
#[derive(Debug, PartialEq)]
pub enum Node {
    /// `$`.
    Root,
    /// `@`.
    Current,
    /// `last`.
    Last,
    /// `$name`.
    Variable(String),
    /// A scalar, as canonical jsonb text.
    Literal(String),
    /// An expression, which is not itself a chain, and the steps after it.
    Chain(Box<Node>, Vec<Step>),
    /// A sign before an operand; `true` for minus.
    Signed(bool, Box<Node>),
    /// One of `+ - * / %` between two operands.
    Arithmetic(char, Box<Node>, Box<Node>),
    /// A test, as `true`, `false` or `null`.
    Predicate(Box<Predicate>),
}

/// A test, which is true, false or unknown.
#[derive(Debug, PartialEq)]
pub enum Predicate {
    /// `&&`.
    And(Box<Predicate>, Box<Predicate>),
    /// `||`.
    Or(Box<Predicate>, Box<Predicate>),
    /// `!`.
    Not(Box<Predicate>),
    /// `is unknown`.
    IsUnknown(Box<Predicate>),
    /// `exists`.
    Exists(Node),
    /// A comparison.
    Compare(Comparison, Node, Node),
    /// `starts with`.
    StartsWith(Node, Node),
    /// `like_regex`, with a position in [`Path::patterns`].
    LikeRegex(Node, usize),
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    symbol: &'static str,
    /// Whether it holds when the left is less than, equal to and greater than the right.
    outcomes: [bool; 3],
}

impl Comparison {
    fn written(symbol: &str) -> Option<Comparison> {
        let (symbol, outcomes) = match symbol {
            "==" => ("==", [false, true, false]),
            "!=" | "<>" => ("!=", [true, false, true]),
            "<" => ("<", [true, false, false]),
            "<=" => ("<=", [true, true, false]),
            ">" => (">", [false, false, true]),
            ">=" => (">=", [false, true, true]),
            _ => return None,
        };
        Some(Comparison { symbol, outcomes })
    }

    /// Whether it holds of two values in this order.
    pub fn holds(self, order: Ordering) -> bool {
        self.outcomes[(order as i8 + 1) as usize]
    }

    /// Whether this is `!=`.
    pub fn is_inequality(self) -> bool {
        self.symbol == "!="
    }
}

/// The operands of `like_regex`.
#[derive(Debug, PartialEq)]
pub struct Pattern {
    /// The regular expression.
    pub text: String,
    /// Some of the letters `ismxq`, in that order.
    pub flags: String,
}

/// Stands for `last` among the levels of [`Step::Descendants`].
pub const LAST_LEVEL: u32 = u32::MAX;

/// What is applied to each value of a sequence.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// `.name`.
    Member(String),
    /// `.*`.
    Members,
    /// `[1, 2 to 3]`.
    Subscripts(Vec<(Node, Option<Node>)>),
    /// `[*]`.
    Elements,
    /// `.**{first to last}`.
    Descendants(u32, u32),
    /// `? (predicate)`.
    Filter(Predicate),
    /// `.method()`; only `decimal` has arguments.
    Method(Method, Vec<i64>),
}

/// An item method.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are the methods' own names")]
pub enum Method {
    Abs,
    Bigint,
    Boolean,
    Ceiling,
    Decimal,
    Double,
    Floor,
    Integer,
    KeyValue,
    Number,
    Size,
    String,
    Type,
}

/// In the order of the variants.
const METHODS: [(Method, &str); 13] = [
    (Method::Abs, "abs"),
    (Method::Bigint, "bigint"),
    (Method::Boolean, "boolean"),
    (Method::Ceiling, "ceiling"),
    (Method::Decimal, "decimal"),
    (Method::Double, "double"),
    (Method::Floor, "floor"),
    (Method::Integer, "integer"),
    (Method::KeyValue, "keyvalue"),
    (Method::Number, "number"),
    (Method::Size, "size"),
    (Method::String, "string"),
    (Method::Type, "type"),
];

impl Method {
    /// The name that it is called by.
    pub fn name(self) -> &'static str {
        METHODS[self as usize].1
    }
}
