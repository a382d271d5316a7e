//! What the generators of statements share: the dice, the types, and the names in scope.
//!
//! Every generated query has one right answer. So numerics keep one scale, floats are sums of
//! quarters, and whatever depends on the order of rows is ordered by all of their columns.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    /// Of any width.
    Int,
    Numeric,
    Float,
    Text,
    Bool,
    Date,
    Ints,
    Jsonb,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Type::Int => "int",
            Type::Numeric => "numeric(12, 2)",
            Type::Float => "float8",
            Type::Text => "text",
            Type::Bool => "boolean",
            Type::Date => "date",
            Type::Ints => "int[]",
            Type::Jsonb => "jsonb",
        }
    }
}

/// A value that an expression may use: a column, or an aggregate or window call.
#[derive(Clone)]
pub struct Term {
    pub sql: String,
    pub of: Type,
    /// Whether it means the same inside a subquery.
    pub is_column: bool,
}

impl Term {
    pub fn column(sql: impl Into<String>, of: Type) -> Term {
        Term { sql: sql.into(), of, is_column: true }
    }

    pub fn computed(sql: String, of: Type) -> Term {
        Term { sql, of, is_column: false }
    }
}

/// The terms of one query, and the columns of those around it.
#[derive(Clone, Default)]
pub struct Scope {
    pub own: Vec<Term>,
    pub outer: Vec<Term>,
}

impl Scope {
    /// What a subquery may refer to.
    pub fn for_subquery(&self) -> Vec<Term> {
        self.own.iter().filter(|term| term.is_column).chain(&self.outer).cloned().collect()
    }

    pub fn without_outer(&self) -> Scope {
        Scope { own: self.own.clone(), outer: Vec::new() }
    }
}

/// A table, view or WITH query. Its columns are `c0`, `c1` and so on.
#[derive(Clone)]
pub struct Relation {
    pub name: String,
    pub types: Vec<Type>,
}

pub struct Generator {
    random: StdRng,
    pub relations: Vec<Relation>,
    /// How many more joins, subqueries and set operations this statement may have.
    pub budget: usize,
    /// Whether the statement has something that a materialized view refuses.
    pub runs_only_once: bool,
    names: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        let random = StdRng::seed_from_u64(seed);
        Generator { random, relations: Vec::new(), budget: 0, runs_only_once: false, names: 0 }
    }

    /// Starts a statement.
    pub fn begin(&mut self, most_parts: usize) {
        (self.budget, self.runs_only_once, self.names) = (self.below(most_parts + 1), false, 0);
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    pub fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// By chance takes one part from the budget.
    pub fn spend(&mut self, percent: usize) -> bool {
        let spends = self.budget > 0 && self.chance(percent);
        self.budget -= usize::from(spends);
        spends
    }

    /// Between `least` and `most` things.
    pub fn some<T>(
        &mut self,
        least: usize,
        most: usize,
        mut make: impl FnMut(&mut Generator) -> T,
    ) -> Vec<T> {
        (0..least + self.below(most - least + 1)).map(|_| make(self)).collect()
    }

    pub fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn any_type(&mut self) -> Type {
        use Type::*;
        self.pick(&[
            Int, Int, Int, Int, Int, Int, Text, Text, Numeric, Float, Bool, Date, Ints, Jsonb,
        ])
    }

    /// One of a few values, so that rows often match and groups have several rows.
    pub fn literal(&mut self, of: Type) -> String {
        if self.chance(12) {
            return format!("NULL::{}", of.name());
        }
        let choices: &[&str] = match of {
            Type::Int => return self.pick(&["0", "1", "1", "2", "2", "3", "5", "(-1)"]).into(),
            Type::Bool => return self.pick(&["true", "false"]).into(),
            Type::Numeric => &["0", "1", "1.5", "2.25", "-3.1", "2"],
            Type::Float => &["0", "1", "0.25", "2.5", "-1.75"],
            Type::Text => &["", "a", "a", "b", "ab", "B", "é"],
            Type::Date => &["2024-02-28", "2024-02-29", "2024-03-01", "2023-12-31"],
            Type::Ints => &["{}", "{1}", "{1,2}", "{2,1,2}", "{0,NULL}"],
            Type::Jsonb => &["null", "1", "[1, 2]", r#"{"a": 1}"#, r#"{"a": "b", "b": [2]}"#],
        };
        format!("'{}'::{}", self.pick(choices), of.name())
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }

    /// An ORDER BY list of all these, which leaves only equal rows tied.
    pub fn total_order(&mut self, mut items: Vec<String>) -> String {
        let first = self.below(items.len());
        items.rotate_left(first);
        let keys: Vec<_> = items.iter().map(|item| format!("{item}{}", self.direction())).collect();
        keys.join(", ")
    }
}

/// The columns of a relation under an alias.
pub fn columns(alias: &str, types: &[Type]) -> Vec<Term> {
    types.iter().enumerate().map(|(at, &of)| Term::column(format!("{alias}.c{at}"), of)).collect()
}

pub fn texts(terms: &[Term]) -> Vec<String> {
    terms.iter().map(|term| term.sql.clone()).collect()
}
