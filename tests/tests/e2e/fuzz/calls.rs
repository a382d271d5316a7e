//! Every scalar function, operator, set-returning function and cast that `freshet.functions` lists,
//! on edge values. The type and text of each result, or its SQLSTATE, must be PostgreSQL's.

use std::collections::BTreeSet;

use freshet_tests::{Postgres, Rows, Sql};

use super::edge_values::{ELEMENT_TYPES, edge_values};
use super::generator::Generator;
use super::{assert_no_mismatch, setting};
use crate::support::start;

/// Names under which Freshet has overloads that PostgreSQL lacks.
const EXTENSIONS: &str = "coth is_json";

#[test]
fn functions_and_casts_agree_with_postgresql() {
    let Some(postgres) = Postgres::shared() else { return };
    let ((_server, ours), theirs) = (start(), postgres.database());
    theirs.execute("SET statement_timeout = '2s'");
    for sql in [&ours, &theirs] {
        sql.execute("SET TIME ZONE 'America/New_York'");
    }
    let listed = ours.rows(
        "SELECT DISTINCT name, kind, parameters FROM freshet.functions
         WHERE NOT volatile AND kind !~ 'aggregate|window' ORDER BY 1, 2, 3",
    );
    let mut generator = Generator::new(setting("FUZZ_SEED", 1));
    let (mut compared, mut answered, mut mismatches) = (0, 0, Vec::new());
    for row in &listed {
        let [name, kind, parameters] = [0, 1, 2].map(|at| row[at].as_deref().unwrap());
        let draw = |_| generator.call(name, kind, parameters);
        let calls: BTreeSet<String> = (0..setting("FUZZ_CALLS", 5)).map(draw).collect();
        let mut differences = Vec::new();
        for call in calls {
            let Some((actual, expected)) = answers(&ours, &theirs, name, &call) else { continue };
            (compared, answered) = (compared + 1, answered + usize::from(expected.is_ok()));
            if actual != expected {
                differences.push(format!(
                    "{call}\n  gives {:.200}\n    not {:.200}",
                    show(&actual),
                    show(&expected)
                ));
            }
        }
        let count = differences.len();
        mismatches.extend(
            differences.into_iter().min_by_key(String::len).map(|d| format!("({count}) {d}")),
        );
    }
    println!("{} overloads, {compared} calls, {answered} of them without an error", listed.len());
    assert_no_mismatch(mismatches);
    assert!(answered > listed.len(), "the calls test too little");
}

/// Rows, or a SQLSTATE.
type Answer = Result<Rows, String>;

/// Freshet's answer and PostgreSQL's, unless they cannot be compared.
fn answers(ours: &Sql, theirs: &Sql, name: &str, call: &str) -> Option<(Answer, Answer)> {
    const OVER_A_LIMIT: [&str; 2] = ["54000", "57014"];
    let query = format!("SELECT pg_typeof(x)::text, x FROM (SELECT {call} AS x) s LIMIT 20");
    let ask = |sql: &Sql| sql.try_rows(&query).map_err(|error| error.code().code().to_owned());
    let is_over_limit =
        |answer: &Answer| answer.as_ref().is_err_and(|e| OVER_A_LIMIT.contains(&&**e));
    let actual = Some(ask(ours)).filter(|answer| !is_over_limit(answer))?;
    let expected = Some(ask(theirs)).filter(|answer| !is_over_limit(answer))?;
    let is_extension = EXTENSIONS.split_whitespace().any(|extension| extension == name)
        && expected.as_ref().is_err_and(|state| state == "42883")
        && !actual.as_ref().is_err_and(|state| state.starts_with("XX"));
    (!is_extension).then_some((actual, expected))
}

fn show(answer: &Answer) -> String {
    match answer {
        Ok(rows) => rows
            .iter()
            .flatten()
            .map(|v| v.as_deref().unwrap_or("NULL"))
            .collect::<Vec<_>>()
            .join("|"),
        Err(state) => format!("error {state}"),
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
