//! Every scalar function, operator, set-returning function and cast that `freshet.functions` lists,
//! on edge values. The type and text of each result, or its SQLSTATE, must be PostgreSQL's.
//!
//! `FUZZ_NAMES='lpad || date'` picks overloads by name. They get the calls of the whole run.

use std::collections::{BTreeMap, BTreeSet};

use freshet_tests::{Postgres, Sql};

use super::differences::{self, Answer, Case, Failure, MAX_ROWS};
use super::edge_values::{ELEMENT_TYPES, edge_values};
use super::generator::Generator;
use super::{assert_no_mismatch, setting};
use crate::support::start;

#[test]
fn functions_and_casts_agree_with_postgresql() {
    let Some(postgres) = Postgres::shared() else { return };
    let ((_server, ours), theirs) = (start(), postgres.database());
    for sql in [&ours, &theirs] {
        sql.execute("SET TIME ZONE 'America/New_York'");
    }
    // The answers that depend on what is in a catalog are compared in `catalog_functions.sql`.
    let listed = ours.rows(
        "SELECT DISTINCT name, kind, parameters FROM freshet.functions
         WHERE NOT volatile AND kind !~ 'aggregate|window' AND subject <> 'catalogs'
           AND name !~ '_is_visible|pg_tablespace_location|pg_get_keywords|pg_available_ext'
           AND parameters || ' ' || result !~ 'reg[a-z]+|aclitem|pg_node_tree|void'
         ORDER BY 1, 2, 3",
    );
    let picked = std::env::var("FUZZ_NAMES").ok();
    let mut generator = Generator::new(setting("FUZZ_SEED", 1));
    let (mut overloads, mut compared, mut answered) = (0, 0, 0);
    let (mut excused, mut mismatches) = (BTreeMap::new(), Vec::new());
    for row in &listed {
        let [name, kind, parameters] = [0, 1, 2].map(|at| row[at].as_deref().unwrap());
        let draw = |_| generator.call(name, kind, parameters);
        let calls: BTreeSet<String> = (0..setting("FUZZ_CALLS", 5)).map(draw).collect();
        if picked.as_ref().is_some_and(|names| names.split(' ').all(|one| one != name)) {
            continue;
        }
        let mut wrong = Vec::new();
        for call in calls {
            let case = Case { ours: ask(&ours, &call), theirs: ask(&theirs, &call), call };
            (compared, answered) = (compared + 1, answered + usize::from(case.theirs.is_ok()));
            if !case.agrees() {
                match differences::reason(name, &case) {
                    Some(reason) => *excused.entry(reason).or_insert(0) += 1,
                    None => wrong.push(case),
                }
            }
        }
        overloads += 1;
        mismatches.extend(reports(&wrong));
    }
    println!("{overloads} overloads, {compared} calls, {answered} of them without an error");
    excused.iter().for_each(|(reason, count)| println!("{count:6} differ: {reason}"));
    assert_no_mismatch(mismatches);
    assert!(answered > overloads, "the calls test too little");
}

/// No edge value makes a result that fits PostgreSQL's limits and not Freshet's, so a refusal for
/// size is compared as any other error is.
fn ask(sql: &Sql, call: &str) -> Answer {
    let query =
        format!("SELECT pg_typeof(x)::text, x FROM (SELECT {call} AS x) s LIMIT {MAX_ROWS}");
    sql.try_rows(&query).map_err(|error| Failure {
        state: error.code().code().to_owned(),
        message: error.message().to_owned(),
    })
}

/// The shortest call for each pair of outcomes, and how many are like it.
fn reports(wrong: &[Case]) -> Vec<String> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for case in wrong {
        let states = [&case.ours, &case.theirs].map(|one| one.as_ref().err().map(|e| &e.state));
        kinds.entry(states).or_default().push(case);
    }
    let report = |alike: &Vec<&Case>| {
        let case = alike.iter().min_by_key(|case| case.call.len()).unwrap();
        let (ours, theirs) = (show(&case.ours), show(&case.theirs));
        format!("({}) {}\n  gives {ours:.200}\n    not {theirs:.200}", alike.len(), case.call)
    };
    kinds.values().map(report).collect()
}

fn show(answer: &Answer) -> String {
    match answer {
        Ok(rows) => {
            let values = rows.iter().flatten().map(|value| value.as_deref().unwrap_or("NULL"));
            values.collect::<Vec<_>>().join("|")
        }
        Err(error) => format!("error {} {}", error.state, error.message),
    }
}

impl Generator {
    fn call(&mut self, name: &str, kind: &str, parameters: &str) -> String {
        let element = self.pick(&ELEMENT_TYPES);
        let mut arguments = Vec::new();
        for parameter in parameters.split(", ").filter(|parameter| !parameter.is_empty()) {
            let (parameter, most) =
                parameter.strip_suffix("...").map_or((parameter, 1), |p| (p, 4));
            arguments.extend(self.some(1, most, |g| g.argument(parameter, element, name)));
        }
        match (kind, arguments.as_slice()) {
            ("operator", [only]) => format!("{name} ({only})"),
            ("operator", [left, right]) => format!("({left}) {name} ({right})"),
            (_, [only]) if kind.contains("cast") => format!("({only})::{name}"),
            _ if ["greatest", "least", "nullif"].contains(&name) => {
                format!("{name}({})", arguments.join(", "))
            }
            _ if name.contains('.') => format!("{name}({})", arguments.join(", ")),
            // Quoted, because some names are keywords with a syntax of their own.
            _ => format!("\"{name}\"({})", arguments.join(", ")),
        }
    }

    fn argument(&mut self, parameter: &str, element: &str, function: &str) -> String {
        match parameter {
            "any" => {
                let (of, shape) = (self.pick(&ELEMENT_TYPES), ["anyelement", "anyarray", "record"]);
                let shape = shape[self.below(8).saturating_sub(5)];
                self.argument(shape, of, function)
            }
            "record" => format!("ROW({}, 1)", self.value(element, function)),
            "anyarray" | "anycompatiblearray" => self.array(element, function),
            _ if parameter.starts_with("any") => self.value(element, function),
            _ => match parameter.strip_suffix("[]") {
                Some(of) => self.array(of.trim_end_matches("[]"), function),
                None => self.value(parameter, function),
            },
        }
    }

    fn array(&mut self, of: &str, function: &str) -> String {
        if self.chance(5) {
            return format!("NULL::{of}[]");
        }
        format!("ARRAY[{}]::{of}[]", self.some(0, 4, |g| g.value(of, function)).join(", "))
    }

    fn value(&mut self, of: &str, function: &str) -> String {
        if self.chance(5) {
            return format!("NULL::{of}");
        }
        format!("'{}'::{of}", self.pick(&edge_values(of, function)).replace('\'', "''"))
    }
}
