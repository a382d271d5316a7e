//! Random FROM clauses: tables, subqueries, functions and joins of every kind.

use super::generator::{Generator, Scope, Term, Type, columns};

/// Part of a FROM clause, and its columns.
type Item = (String, Vec<Term>);

impl Generator {
    /// A FROM clause with its WHERE, if it has one.
    pub fn filtered_rows(&mut self, outer: &[Term]) -> (String, Scope) {
        let (mut text, mut own) = self.joins(outer);
        let mut conditions = Vec::new();
        while self.spend(12) {
            let (right, added) = self.item(outer);
            conditions.extend(self.link(&own, &added, false));
            text += &format!(", {right}");
            own.extend(added);
        }
        let scope = Scope { own, outer: outer.to_vec() };
        if self.chance(75) {
            conditions.extend(self.link(&scope.own, outer, false));
        }
        if self.chance(50) {
            conditions.push(self.expression(Type::Bool, &scope, 2));
        }
        if !conditions.is_empty() {
            text += &format!(" WHERE {}", conditions.join(" AND "));
        }
        (format!("FROM {text}"), scope)
    }

    fn joins(&mut self, outer: &[Term]) -> Item {
        let mut left = self.item(outer);
        while self.spend(35) {
            left = match self.below(10) {
                0..=2 => self.lateral_join(left, outer),
                _ => self.join(left, outer),
            };
        }
        left
    }

    fn join(&mut self, (left, mut own): Item, outer: &[Term]) -> Item {
        let kind =
            self.pick(&["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
        let (right, added) = match self.spend(15) {
            true => {
                let first = self.item(outer);
                let (text, terms) = self.join(first, outer);
                (format!("({text})"), terms)
            }
            false => self.item(outer),
        };
        // PostgreSQL needs an equality in a full join.
        let link = self.link(&own, &added, kind == "FULL JOIN");
        own.extend(added);
        let scope = Scope { own, outer: outer.to_vec() };
        let condition = match link {
            Some(link) if self.chance(65) => link,
            Some(link) => format!("{link} AND {}", self.expression(Type::Bool, &scope, 1)),
            None if kind == "FULL JOIN" => self.pick(&["true", "false"]).to_owned(),
            None => self.expression(Type::Bool, &scope, 1),
        };
        (format!("{left} {kind} {right} ON {condition}"), scope.own)
    }

    fn lateral_join(&mut self, (left, own): Item, outer: &[Term]) -> Item {
        let mut scope = Scope { own, outer: outer.to_vec() };
        let (right, added) = match self.chance(35) {
            true => self.function(&scope),
            false => self.derived_table(&scope.for_subquery()),
        };
        scope.own.extend(added);
        let condition = match self.chance(70) {
            true => "true".to_owned(),
            false => self.expression(Type::Bool, &scope, 1),
        };
        let kind = self.pick(&["JOIN", "LEFT JOIN"]);
        (format!("{left} {kind} LATERAL {right} ON {condition}"), scope.own)
    }

    fn item(&mut self, outer: &[Term]) -> Item {
        if self.spend(25) {
            return match self.below(12) {
                0 => self.values(outer),
                1 => self.using_join(),
                2 => self.function(&Scope { own: outer.to_vec(), outer: Vec::new() }),
                3..=5 => self.first_of_each_group(outer),
                _ => self.derived_table(outer),
            };
        }
        let (relation, alias) = (self.pick(&self.relations.clone()), self.new_name("r"));
        (format!("{} {alias}", relation.name), columns(&alias, &relation.types))
    }

    fn derived_table(&mut self, outer: &[Term]) -> Item {
        let mut types = self.some(0, 2, Generator::any_type);
        types.insert(0, Type::Int);
        let (query, alias) = (self.query(&types, outer), self.new_name("s"));
        (format!("({query}) {alias}"), columns(&alias, &types))
    }

    fn values(&mut self, outer: &[Term]) -> Item {
        let scope = Scope { own: outer.to_vec(), outer: Vec::new() };
        let rows = self.some(1, 3, |g| g.fill("($i, $t)", Type::Int, &scope, 1)).join(", ");
        let alias = self.new_name("s");
        (format!("(VALUES {rows}) {alias}(c0, c1)"), columns(&alias, &[Type::Int, Type::Text]))
    }

    fn function(&mut self, scope: &Scope) -> Item {
        let call = self.pick(&["generate_series(1, least($i, 3))", "unnest($a)"]);
        let (call, alias) = (self.fill(call, Type::Int, scope, 0), self.new_name("f"));
        (format!("{call} WITH ORDINALITY {alias}(c0, c1)"), columns(&alias, &[Type::Int; 2]))
    }

    fn using_join(&mut self) -> Item {
        let [left, right] = [1, 2].map(|at| {
            let relation = self.pick(&self.relations.clone());
            let other = self.below(relation.types.len());
            let name = relation.name;
            (format!("(SELECT c0, c{other} AS c{at} FROM {name}) u{at}"), relation.types[other])
        });
        let (kind, alias) = (self.pick(&["", "LEFT", "RIGHT", "FULL"]), self.new_name("s"));
        let join = match self.chance(50) {
            true => format!("{} NATURAL {kind} JOIN {}", left.0, right.0),
            false => format!("{} {kind} JOIN {} USING (c0)", left.0, right.0),
        };
        (format!("({join}) {alias}"), columns(&alias, &[Type::Int, left.1, right.1]))
    }

    /// Top-N per group, in the way that users write it.
    fn first_of_each_group(&mut self, outer: &[Term]) -> Item {
        let (rows, scope) = self.filtered_rows(outer);
        let shown = self.some(1, 3, |g| g.pick(&scope.own));
        let function = self.pick(&["row_number", "row_number", "rank", "dense_rank"]);
        let order = match function {
            "row_number" => self.total_order(super::generator::texts(&shown)),
            _ => format!("{}{}", shown[0].sql, self.direction()),
        };
        let list: String =
            (1..).zip(&shown).map(|(at, term)| format!(", {} AS c{at}", term.sql)).collect();
        let window = format!("{function}() OVER ({}ORDER BY {order})", self.partition(&scope));
        let test = self.pick(&["= 1", "= 1", "<= 2", "< 4", "= 2", "BETWEEN 2 AND 3"]);
        let alias = self.new_name("s");
        let types: Vec<_> =
            [Type::Int].into_iter().chain(shown.iter().map(|term| term.of)).collect();
        let query = format!("SELECT * FROM (SELECT {window} AS c0{list} {rows}) n WHERE c0 {test}");
        (format!("({query}) {alias}"), columns(&alias, &types))
    }
}
