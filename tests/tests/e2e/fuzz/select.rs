//! Random queries, whose columns are `c0`, `c1` and so on, of the types asked for.

use super::generator::{Generator, Relation, Scope, Term, Type, texts};

impl Generator {
    pub fn query(&mut self, types: &[Type], outer: &[Term]) -> String {
        if self.spend(6) {
            return self.with(types, outer);
        }
        let body = match self.spend(15) {
            true => {
                let operator = self.pick(&["UNION", "UNION", "INTERSECT", "EXCEPT"]);
                let (left, all) = (self.query(types, outer), self.pick(&["", " ALL"]));
                format!("({left}) {operator}{all} ({})", self.query(types, outer))
            }
            false if self.chance(6) => return self.distinct_on(types, outer),
            false => self.select(types, outer),
        };
        if self.chance(82) {
            return body;
        }
        let order = self.total_order((1..=types.len()).map(|at| at.to_string()).collect());
        match self.below(6) {
            0 => format!("{body} ORDER BY 1{} FETCH FIRST 2 ROWS WITH TIES", self.direction()),
            1 if self.chance(50) => format!("{body} ORDER BY {order} OFFSET 1"),
            1 => {
                self.runs_only_once = true;
                let scope = Scope { own: outer.to_vec(), outer: Vec::new() };
                let limit = self.fill("abs($i)", Type::Int, &scope, 0);
                format!("{body} ORDER BY {order} LIMIT {limit}")
            }
            2 => format!("{body} ORDER BY {order} LIMIT 2 OFFSET {}", self.below(3)),
            _ => format!("{body} ORDER BY {order} LIMIT {}", self.pick(&[0, 1, 1, 2, 3, 5])),
        }
    }

    /// A query that always has exactly one row.
    pub fn one_row(&mut self, of: Type, outer: &[Term]) -> String {
        let (rows, scope) = self.filtered_rows(outer);
        format!("SELECT {} {rows}", self.aggregate(of, &scope).sql)
    }

    fn with(&mut self, types: &[Type], outer: &[Term]) -> String {
        let name = self.new_name("w");
        let (with, columns) = if self.chance(20) {
            self.runs_only_once = true;
            let start = self.query(&[Type::Int], outer);
            let (all, table) = (self.pick(&["", " ALL"]), &self.relations[0].name);
            let step =
                format!("SELECT a.c0 + 2, b.c0::int FROM {name} a LEFT JOIN {table} b USING (c0)");
            let start = format!("SELECT c0::bigint, 0 AS c1 FROM ({start}) e WHERE c0 > -3");
            let query = format!("{start} UNION{all} {step} WHERE a.c0 < 4");
            (format!("RECURSIVE {name} AS ({query})"), vec![Type::Int; 2])
        } else {
            let columns = vec![Type::Int, self.any_type()];
            let hint = self.pick(&["", "", "MATERIALIZED "]);
            (format!("{name} AS {hint}({})", self.query(&columns, outer)), columns)
        };
        // Listed three times, so that it is likely to be read more than once.
        let before = self.relations.len();
        self.relations.resize(before + 3, Relation { name, types: columns });
        let body = self.select(types, outer);
        self.relations.truncate(before);
        format!("WITH {with} {body}")
    }

    fn select(&mut self, types: &[Type], outer: &[Term]) -> String {
        let (mut rows, mut scope) = self.filtered_rows(outer);
        if self.chance(30) {
            rows += &self.group(types, &mut scope);
        }
        if self.chance(15) {
            let calls = self.windows(&scope);
            scope.own.extend([calls.clone(), calls].concat());
        }
        let mut list: Vec<_> = types.iter().map(|&of| self.output(of, &scope)).collect();
        if types[0] == Type::Int && self.chance(4) {
            let call = self.pick(&["unnest($a)", "generate_series(0, least($i, 2))"]);
            list[0] = self.fill(call, Type::Int, &scope, 0);
        }
        let distinct = if self.chance(12) { "DISTINCT " } else { "" };
        format!("SELECT {distinct}{} {rows}", labelled(&list))
    }

    /// Prefers the aggregate and window calls, which would otherwise often go unused.
    fn output(&mut self, of: Type, scope: &Scope) -> String {
        let calls: Vec<_> = scope.own.iter().filter(|term| !term.is_column).cloned().collect();
        match self.term_of(of, &calls) {
            Some(call) if self.chance(60) => call.sql,
            _ => self.expression(of, scope, 2),
        }
    }

    fn distinct_on(&mut self, types: &[Type], outer: &[Term]) -> String {
        let (rows, scope) = self.filtered_rows(outer);
        let list: Vec<_> = types.iter().map(|&of| self.expression(of, &scope, 1)).collect();
        let (key, direction) = (self.pick(&scope.own).sql, self.direction());
        let order = self.total_order((1..=types.len()).map(|at| at.to_string()).collect());
        let list = labelled(&list);
        format!("SELECT DISTINCT ON ({key}) {list} {rows} ORDER BY {key}{direction}, {order}")
    }

    /// Gives GROUP BY and HAVING, and leaves in `scope` what may be used after them.
    fn group(&mut self, types: &[Type], scope: &mut Scope) -> String {
        let mut keys = self.some(0, 2, |g| match g.pick(&scope.own) {
            Term { sql, of: Type::Int, .. } if g.chance(20) => {
                Term::computed(format!("({sql} % 2)"), Type::Int)
            }
            column => column,
        });
        let mut calls: Vec<_> = types.iter().map(|&of| self.aggregate(of, scope)).collect();
        if let Some(column) = self.term_of(Type::Int, &scope.own).filter(|_| self.chance(10)) {
            // It stands in a subquery, but reads only this query's column, so it is this query's.
            calls.push(Term::computed(format!("(SELECT max({}) + 1)", column.sql), Type::Int));
        }
        let list = texts(&keys).join(", ");
        let mut text = match self.below(10) {
            _ if keys.is_empty() => " GROUP BY ()".to_owned(),
            kind @ 0..=2 => {
                calls.push(Term::computed(format!("grouping({list})"), Type::Int));
                let sets = format!("GROUPING SETS (({list}), ({}), ())", keys[0].sql);
                format!(
                    " GROUP BY {}",
                    [format!("ROLLUP ({list})"), format!("CUBE ({list})"), sets][kind]
                )
            }
            _ => format!(" GROUP BY {list}"),
        };
        keys.append(&mut calls);
        scope.own = keys;
        if self.chance(25) {
            text += &format!(" HAVING {}", self.expression(Type::Bool, scope, 1));
        }
        text
    }
}

fn labelled(list: &[String]) -> String {
    let items: Vec<_> =
        list.iter().enumerate().map(|(at, item)| format!("{item} AS c{at}")).collect();
    items.join(", ")
}
