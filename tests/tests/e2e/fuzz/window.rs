//! Random window calls.

use super::expression::aggregates;
use super::generator::{Generator, Scope, Term, Type, texts};

impl Generator {
    /// Calls over the rows of `scope`. Those that depend on a row's position share one total order,
    /// so that it cannot matter which of two equal rows comes first.
    pub fn windows(&mut self, scope: &Scope) -> Vec<Term> {
        let scope = scope.without_outer();
        let budget = std::mem::take(&mut self.budget);
        let total =
            format!("{}ORDER BY {}", self.partition(&scope), self.total_order(texts(&scope.own)));
        let calls = self.some(1, 3, |g| match g.chance(50) {
            true => g.by_position(&total, &scope),
            false => g.by_peers(&scope),
        });
        self.budget = budget;
        calls
    }

    pub fn partition(&mut self, scope: &Scope) -> String {
        match self.some(0, 2, |g| g.pick(&scope.own).sql).join(", ") {
            none if none.is_empty() => none,
            columns => format!("PARTITION BY {columns} "),
        }
    }

    fn by_position(&mut self, window: &str, scope: &Scope) -> Term {
        let of = self.pick(&scope.own).of;
        let (of, template) = match self.below(10) {
            0 | 1 => (Type::Int, self.pick(&["row_number()#", "row_number()#", "ntile(3)#"])),
            2..=4 => (of, self.pick(&["lag($x)#", "lead($x, 2)#", "lag($x, 1, $x)#"])),
            5 | 6 => (of, self.pick(&["first_value($x)#", "last_value($x)#", "nth_value($x, 2)#"])),
            7 => (Type::Ints, "array_agg($i::int)#"),
            _ => (of, self.pick(aggregates(of))),
        };
        let over = format!(" OVER ({window}{})", self.frame("ROWS", &["1", "2", "0"]));
        self.window_call(template, of, &over, scope)
    }

    fn by_peers(&mut self, scope: &Scope) -> Term {
        let (partition, key) = (self.partition(scope), self.pick(&scope.own));
        let order = format!("{partition}ORDER BY {}{}", key.sql, self.direction());
        let offsets: &[&str] = match key.of {
            Type::Int => &["0", "1", "2"],
            Type::Numeric | Type::Float => &["0.5", "1", "2.25"],
            Type::Date => &["interval '1 day'", "interval '2 months'"],
            _ => &[],
        };
        let window = match self.below(5) {
            0 => partition,
            1 => order + &self.frame("GROUPS", &["0", "1", "2"]),
            _ => order + &self.frame("RANGE", offsets),
        };
        let of = self.pick(&scope.own).of;
        let (of, template) = match self.below(10) {
            0..=2 => (Type::Int, self.pick(&["rank()#", "dense_rank()#"])),
            3 => (
                Type::Numeric,
                self.pick(&[
                    "round(percent_rank()#::numeric, 2)",
                    "round(cume_dist()#::numeric, 2)",
                ]),
            ),
            _ => (of, self.pick(aggregates(of))),
        };
        let filter = match template.contains('$') && self.chance(15) {
            true => format!(" FILTER (WHERE {})", self.expression(Type::Bool, scope, 0)),
            false => String::new(),
        };
        self.window_call(template, of, &format!("{filter} OVER ({window})"), scope)
    }

    fn window_call(&mut self, template: &str, of: Type, over: &str, scope: &Scope) -> Term {
        Term::computed(self.fill(&template.replace('@', ""), of, scope, 0).replace('#', over), of)
    }

    fn frame(&mut self, units: &str, offsets: &[&str]) -> String {
        if self.chance(30) {
            return String::new();
        }
        let kinds: &[usize] = if offsets.is_empty() { &[0, 2, 4] } else { &[0, 1, 1, 2, 3, 3, 4] };
        let mut ends = [self.pick(&kinds[..kinds.len() - 1]), self.pick(&kinds[1..])];
        ends.sort_unstable();
        let [start, end] = ends.map(|kind| match kind {
            0 => "UNBOUNDED PRECEDING".to_owned(),
            1 => format!("{} PRECEDING", self.pick(offsets)),
            2 => "CURRENT ROW".to_owned(),
            3 => format!("{} FOLLOWING", self.pick(offsets)),
            _ => "UNBOUNDED FOLLOWING".to_owned(),
        });
        let exclusions = [" EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"];
        let exclusion = if self.chance(15) { self.pick(&exclusions) } else { "" };
        format!(" {units} BETWEEN {start} AND {end}{exclusion}")
    }
}
