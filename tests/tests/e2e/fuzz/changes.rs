//! Random tables, and random writes to them.

use super::generator::{Generator, Relation, Scope, Type, columns};

/// A table whose first column is an integer.
pub struct Table {
    pub relation: Relation,
    has_key: bool,
    append_only: bool,
}

impl Generator {
    /// A table, and the statements that make it.
    pub fn table(&mut self, name: String) -> (Table, Vec<String>) {
        let types = [vec![Type::Int], self.some(1, 3, Generator::any_type)].concat();
        let (has_key, append_only) = (self.chance(35), self.chance(20));
        let mut list: Vec<_> = (0..types.len()).map(|at| self.column(at, types[at])).collect();
        if has_key {
            list[0] += " PRIMARY KEY";
        }
        let mode = if append_only { " APPEND ONLY" } else { "" };
        let mut statements = vec![format!("CREATE TABLE {name} ({}){mode}", list.join(", "))];
        if self.chance(40) {
            let keys = self.some(1, 2, |g| format!("c{}{}", g.below(types.len()), g.direction()));
            statements.push(format!("CREATE INDEX {name}_index ON {name} ({})", keys.join(", ")));
        }
        let table = Table { relation: Relation { name, types }, has_key, append_only };
        if self.chance(90) {
            statements.push(self.insert(&table, 8));
        }
        (table, statements)
    }

    fn column(&mut self, at: usize, of: Type) -> String {
        let name = match of {
            Type::Int => self.pick(&["int", "int", "bigint", "smallint"]),
            Type::Text => self.pick(&["text", "varchar"]),
            _ => of.name(),
        };
        format!("c{at} {name}")
    }

    pub fn change(&mut self, table: &Table) -> String {
        self.begin(1);
        let Relation { name, types } = &table.relation;
        let scope = Scope { own: columns(name, types), outer: Vec::new() };
        match self.below(20) {
            _ if table.append_only => self.insert(table, 2),
            0..=7 => self.insert(table, 3),
            8..=14 => {
                let first = usize::from(table.has_key);
                let at = first + self.below(types.len() - first);
                let value = self.expression(types[at], &scope, 1);
                let condition = self.expression(Type::Bool, &scope, 1);
                format!("UPDATE {name} SET c{at} = {value} WHERE {condition}")
            }
            15 => format!("{} {name}", self.pick(&["DELETE FROM", "TRUNCATE"])),
            16 => {
                let (other, condition) = self.other_table(&scope);
                format!("DELETE FROM {name} USING {other} WHERE {condition}")
            }
            17 if !table.has_key => {
                format!(
                    "INSERT INTO {name} SELECT * FROM ({}) q WHERE c0 = 1",
                    self.query(types, &[])
                )
            }
            _ => format!("DELETE FROM {name} WHERE {}", self.expression(Type::Bool, &scope, 1)),
        }
    }

    /// A table to join with the one being changed, and the condition.
    fn other_table(&mut self, scope: &Scope) -> (String, String) {
        let Relation { name, types } = self.pick(&self.relations.clone());
        let link = self.link(&scope.own, &columns("o", &types), false);
        (format!("{name} o"), link.unwrap_or_else(|| "o.c0 = 1".to_owned()))
    }

    fn insert(&mut self, table: &Table, most_rows: usize) -> String {
        let Relation { name, types } = &table.relation;
        let mut key = self.below(4);
        let rows = self.some(most_rows / 2, most_rows, |g| {
            let mut values: Vec<_> = types.iter().map(|&of| g.literal(of)).collect();
            if table.has_key {
                values[0] = key.to_string();
                key += 1 + g.below(2);
            }
            format!("({})", values.join(", "))
        });
        let conflict = match (table.has_key, table.append_only || self.chance(30)) {
            (false, _) => "",
            (true, true) => " ON CONFLICT DO NOTHING",
            (true, false) => " ON CONFLICT (c0) DO UPDATE SET c1 = excluded.c1",
        };
        format!("INSERT INTO {name} VALUES {}{conflict}", rows.join(", "))
    }
}
