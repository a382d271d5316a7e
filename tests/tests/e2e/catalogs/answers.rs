//! Catalog queries whose rows must be PostgreSQL's.

use super::Pair;
use crate::support::statements;

fn assert_same_answers(pair: &Pair, script: &str) {
    let mut failures = Vec::new();
    for query in statements(script) {
        let text = |rows: freshet_tests::Rows| {
            let mut lines: Vec<_> = rows.iter().map(|row| format!("{row:?}\n")).collect();
            lines.sort();
            lines.concat()
        };
        let expected = text(pair.theirs.rows(&query.text));
        let mut expected: Vec<_> = pair.translated(&expected).lines().map(str::to_owned).collect();
        expected.sort();
        let actual = pair.ours.try_rows(&query.text).map_or_else(|error| error.to_string(), text);
        let missing = expected.iter().filter(|line| !actual.lines().any(|other| other == *line));
        let extra = actual.lines().filter(|line| !expected.iter().any(|other| other == line));
        if !actual.lines().eq(&expected) {
            let (missing, extra) = (Vec::from_iter(missing.cloned()), Vec::from_iter(extra));
            failures.push(format!(
                "line {}: {}\nmissing:\n{}\nextra:\n{}",
                query.line,
                query.comment,
                missing.join("\n"),
                extra.join("\n")
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn the_catalogs_describe_objects_as_postgresql_does() {
    let Some(pair) = Pair::start() else { return };
    assert_same_answers(&pair, include_str!("relations.sql"));
}

#[test]
fn drivers_and_tools_get_postgresqls_answers() {
    let Some(pair) = Pair::start() else { return };
    assert_same_answers(&pair, include_str!("tools.sql"));
}

/// Any of these queries would take far too long if it paired every two rows of the catalogs.
#[test]
fn tools_get_their_answers_among_many_tables() {
    let Some(pair) = Pair::start() else { return };
    for number in 0..300 {
        let table = format!(
            "CREATE TABLE many_{number} \
             (id int PRIMARY KEY, a text DEFAULT 'a', b int, c int, d int, e int, f int, g int)"
        );
        pair.ours.execute(&table);
        pair.theirs.execute(&table);
    }
    assert_same_answers(&pair, include_str!("tools.sql"));
}
