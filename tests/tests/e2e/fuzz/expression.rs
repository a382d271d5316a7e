//! Random scalar expressions, subqueries and aggregate calls.
//!
//! They are written as templates, in which a letter after `$` stands for an expression of a type.

use super::generator::{Generator, Scope, Term, Type};

fn templates(of: Type) -> &'static [&'static str] {
    match of {
        Type::Int => &[
            "($i + $i)",
            "($i - $i)",
            "($i * $i % 7)",
            "($i / nullif($i, 0))",
            "abs($i)",
            "length($t)",
            "($d - $d)",
            "$b::int",
            "cardinality($a)",
            "(ROW($i, $t)).f1",
            "CASE $i WHEN 1 THEN $i WHEN $i THEN 2 END",
            "($a)[$i]",
            "(SELECT sum(u) FROM unnest($a) u)",
        ],
        Type::Numeric => &["($n + $n)", "round($n * $n, 2)", "($n - $i)", "round($i::numeric, 2)"],
        Type::Float => &["($f + $f)", "($f - $i)", "$i::float8"],
        Type::Text => &["($t || $t)", "$i::text", "left($t, 1)", "concat($t, $n)", "($j ->> 'a')"],
        Type::Bool => &[
            "($b AND $b)",
            "($b OR $b)",
            "(NOT $b)",
            "($b IS NOT TRUE)",
            "($i BETWEEN $i AND $i)",
            "($i IN ($i, $i, 2))",
            "($i NOT IN ($i, 1))",
            "($i = ANY ($a))",
            "($i < ALL ($a))",
            "($i <= $n)",
            "($f > $i)",
            "($t LIKE 'a%')",
            "(($i, $t) < ($i, $t))",
            "($a && $a)",
            "(ROW($i, $t) IS NULL)",
            "(($i, $i) IN (($i, 1), (2, $i)))",
            "(($i = $i AND $b) OR ($i = $i AND $b))",
            "($j ? 'a')",
        ],
        Type::Date => &["($d + ($i % 9)::int)", "date_trunc('month', $d)::date"],
        Type::Ints => &["ARRAY[$i, $i]::int[]", "($a || $a)", "($a)[1:1]"],
        Type::Jsonb => {
            &["to_jsonb($i)", "jsonb_build_object('a', $t)", "($j -> 'b')", "to_jsonb($a)"]
        }
    }
}

/// In these `@` marks where DISTINCT may go, and `#` where a FILTER or an OVER does.
pub fn aggregates(of: Type) -> &'static [&'static str] {
    match of {
        Type::Int => &[
            "count(*)#",
            "count(*)#",
            "count(@$i)#",
            "count(@$t)#",
            "(sum(@$i)#)::bigint",
            "min($i)#",
            "max(@$i)#",
            "bit_or($i)#",
            "bit_xor(@$i)#",
        ],
        Type::Numeric => &[
            "sum(@$n)#",
            "max($n)#",
            "round(avg(@$i)#, 2)",
            "round(var_samp(@$i)#, 2)",
            "round(stddev_pop($n)#, 2)",
        ],
        Type::Float => &["sum(@$f)#", "min($f)#"],
        Type::Text => &["min($t)#", "max($t)#"],
        Type::Bool => &["bool_and($b)#", "bool_or(@$b)#"],
        Type::Date => &["min($d)#", "max($d)#"],
        Type::Ints => &["max($a)#"],
        Type::Jsonb => &["to_jsonb(count(*)#)"],
    }
}

const COMPARISONS: [&str; 8] = ["=", "=", "=", "<", "<=", ">", ">=", "<>"];

impl Generator {
    pub fn expression(&mut self, of: Type, scope: &Scope, depth: usize) -> String {
        if self.spend(if of == Type::Bool { 25 } else { 12 }) {
            return self.subquery(of, scope);
        }
        if of == Type::Bool && (depth == 0 || self.chance(50)) {
            return self.comparison(scope, depth.saturating_sub(1));
        }
        if depth == 0 || self.chance(45) {
            return self.leaf(of, scope);
        }
        let general = [
            "CASE WHEN $b THEN $x ELSE $x END",
            "CASE WHEN $b THEN $x END",
            "coalesce($x, $x)",
            "nullif($x, $x)",
            "greatest($x, $x)",
        ];
        let template = if self.chance(30) { self.pick(&general) } else { self.pick(templates(of)) };
        self.fill(template, of, scope, depth - 1)
    }

    /// Replaces each placeholder by an expression. `$x` is of the type `of`.
    pub fn fill(&mut self, template: &str, of: Type, scope: &Scope, depth: usize) -> String {
        let mut parts = template.split('$');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            let of = match &part[..1] {
                "i" => Type::Int,
                "n" => Type::Numeric,
                "f" => Type::Float,
                "t" => Type::Text,
                "b" => Type::Bool,
                "d" => Type::Date,
                "a" => Type::Ints,
                "j" => Type::Jsonb,
                _ => of,
            };
            text += &self.expression(of, scope, depth);
            text += &part[1..];
        }
        text
    }

    fn leaf(&mut self, of: Type, scope: &Scope) -> String {
        let terms =
            if self.chance(25) && !scope.outer.is_empty() { &scope.outer } else { &scope.own };
        match self.term_of(of, terms) {
            Some(term) if self.chance(85) => term.sql,
            _ => self.literal(of),
        }
    }

    pub fn term_of(&mut self, of: Type, terms: &[Term]) -> Option<Term> {
        let fitting: Vec<_> = terms.iter().filter(|term| term.of == of).cloned().collect();
        (!fitting.is_empty()).then(|| self.pick(&fitting))
    }

    fn comparison(&mut self, scope: &Scope, depth: usize) -> String {
        let of = if scope.own.is_empty() { Type::Int } else { self.pick(&scope.own).of };
        if of == Type::Bool {
            return self.leaf(of, scope);
        }
        let template = match self.below(10) {
            0 => self.pick(&["($x IS NULL)", "($x IS NOT NULL)"]).to_owned(),
            1 => format!("($x IS {}DISTINCT FROM $x)", self.pick(&["", "NOT "])),
            _ => format!("($x {} $x)", self.pick(&COMPARISONS)),
        };
        self.fill(&template, of, scope, depth)
    }

    /// A comparison of a column on each side, mostly an equality.
    pub fn link(&mut self, left: &[Term], right: &[Term], must_hash: bool) -> Option<String> {
        let (a, b) = (0..4).find_map(|_| {
            let a = (!left.is_empty()).then(|| self.pick(left))?;
            self.term_of(a.of, right).map(|b| (a, b))
        })?;
        let operator = match self.below(10) {
            _ if must_hash => "=",
            0 => "IS NOT DISTINCT FROM",
            1..=3 => self.pick(&COMPARISONS),
            _ => "=",
        };
        Some(format!("{} {operator} {}", a.sql, b.sql))
    }

    fn subquery(&mut self, of: Type, scope: &Scope) -> String {
        let outer = if self.chance(80) { scope.for_subquery() } else { Vec::new() };
        match (of, self.below(10)) {
            (Type::Bool, 0..=2) => {
                format!(
                    "({}EXISTS ({}))",
                    self.pick(&["", "NOT "]),
                    self.query(&[Type::Int], &outer)
                )
            }
            (Type::Bool, 3..=7) => {
                let types = self.some(1, 1, Generator::any_type);
                let test =
                    self.pick(&["IN", "IN", "NOT IN", "NOT IN", "> ANY", "<= ALL", "<> ANY"]);
                let value = self.expression(types[0], scope, 1);
                format!("({value} {test} ({}))", self.query(&types, &outer))
            }
            (Type::Bool, 8) => {
                let (row, test) =
                    (self.fill("($i, $t)", of, scope, 0), self.pick(&["IN", "NOT IN"]));
                format!("({row} {test} ({}))", self.query(&[Type::Int, Type::Text], &outer))
            }
            (Type::Ints, 0..=6) => {
                let rows = self.query(&[Type::Int], &outer);
                format!("ARRAY(SELECT c0::int FROM ({rows}) e ORDER BY 1{})", self.direction())
            }
            (Type::Int, 0) => self.guarded_subquery(scope),
            (_, 0..=6) => format!("({})", self.one_row(of, &outer)),
            _ => {
                let rows = self.query(&[of], &outer);
                format!("(SELECT * FROM ({rows}) e ORDER BY 1{} LIMIT 1)", self.direction())
            }
        }
    }

    /// A subquery that would fail for the rows that its CASE keeps from it.
    fn guarded_subquery(&mut self, scope: &Scope) -> String {
        let Some(Term { sql: divisor, .. }) = self.term_of(Type::Int, &scope.for_subquery()) else {
            return self.literal(Type::Int);
        };
        let (table, alias) = (self.relations[0].name.clone(), self.new_name("r"));
        let subquery = format!("SELECT max({alias}.c0 / {divisor}) FROM {table} {alias}");
        format!("CASE WHEN {divisor} <> 0 THEN ({subquery}) END")
    }

    /// A call over the rows of `scope`. One that read only outer columns would be the outer query's.
    pub fn aggregate(&mut self, of: Type, scope: &Scope) -> Term {
        let own = scope.without_outer();
        let filter = match self.chance(20) {
            true => format!(" FILTER (WHERE {})", self.expression(Type::Bool, &own, 1)),
            false => String::new(),
        };
        let (distinct, direction) =
            (if self.chance(25) { "DISTINCT " } else { "" }, self.direction());
        let both = (self.term_of(Type::Int, &scope.own), self.term_of(Type::Int, &scope.outer));
        let template = match (of, self.below(10), both) {
            (Type::Int, 0, (Some(own), Some(outer))) => {
                format!("max({} + {})#", own.sql, outer.sql)
            }
            (Type::Int | Type::Text | Type::Date, 1, _) => {
                let function =
                    self.pick(&["mode()", "percentile_disc(0.5)", "percentile_disc(0.9)"]);
                format!("{function} WITHIN GROUP (ORDER BY $x{direction})#")
            }
            (Type::Float, 0..=3, _) => {
                format!("percentile_cont(0.25) WITHIN GROUP (ORDER BY $f{direction})#")
            }
            (Type::Text | Type::Ints | Type::Jsonb, 2..=8, _) => self.list(of, &own, distinct),
            _ => self.pick(aggregates(of)).replace('@', distinct),
        };
        Term::computed(self.fill(&template, of, &own, 1).replace('#', &filter), of)
    }

    fn list(&mut self, of: Type, own: &Scope, distinct: &str) -> String {
        // The element is written twice, and a subquery would not be the same expression again.
        let budget = std::mem::take(&mut self.budget);
        let (function, element, rest) = match of {
            Type::Text => ("string_agg", self.expression(of, own, 1), ", ','"),
            Type::Ints => ("array_agg", format!("{}::int", self.expression(Type::Int, own, 1)), ""),
            _ => {
                let element = self.any_type();
                ("jsonb_agg", self.expression(element, own, 1), "")
            }
        };
        let first = match distinct.is_empty() && self.chance(40) {
            true => format!("{}{}, ", self.pick(&own.own).sql, self.direction()),
            false => String::new(),
        };
        self.budget = budget;
        format!(
            "{function}({distinct}{element}{rest} ORDER BY {first}{element}{})#",
            self.direction()
        )
    }
}
