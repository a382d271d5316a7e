//! Column names, inferred types and errors, against PostgreSQL's answers in `postgres.txt`.

use freshet_sql::{Bound, Command};
use freshet_types::Result;

use crate::Session;

fn answer(result: Result<Bound>) -> String {
    let bound = match result {
        Ok(bound) => bound,
        Err(error) => {
            let position = error.position.map_or("-".to_owned(), |position| position.to_string());
            return format!("{} at {position}: {error}", error.state.code());
        }
    };
    let parameters = bound.parameters.iter().zip(1..);
    let mut items: Vec<_> = parameters.map(|(t, n)| format!("${n} {}", t.short_name())).collect();
    if let Command::Select { fields, .. } = bound.command {
        items.extend(fields.iter().map(|f| format!("{} {}", f.name, f.data_type.short_name())));
    }
    format!("({})", items.join(", "))
}

fn lines() -> Vec<&'static str> {
    let lines = include_str!("postgres.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

#[test]
fn a_damaged_statement_binds_or_fails_within_its_text() {
    let lines = lines();
    let statements: Vec<&str> = lines.iter().step_by(2).copied().collect();
    let catalog = Session::with(&statements[..3].join(";")).catalog;
    for statement in statements {
        let words: Vec<&str> = statement.split_inclusive([' ', '(', ')', ',']).collect();
        for cut in 1..words.len() {
            let (before, word, after) =
                (words[..cut].concat(), words[cut], words[cut + 1..].concat());
            for sql in [format!("{before}{after}"), format!("{before}{word}{word}{after}"), before]
            {
                let error = (Session { catalog: catalog.clone() }).run(&sql).err();
                let position = error.and_then(|error| error.position).unwrap_or(1);
                assert!((1..=sql.chars().count() + 1).contains(&position), "{sql}");
            }
        }
    }
}

#[test]
fn statements_bind_as_in_postgres() {
    let lines = lines();
    let mut session = Session::default();
    let mut differences = String::new();
    for case in lines.chunks(2) {
        let (sql, expected) = (case[0], case[1].trim());
        let actual = answer(session.run(sql));
        if actual != expected {
            differences += &format!("\n{sql}\n  expected {expected}\n  actual   {actual}");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn what_postgres_has_and_queries_lack_is_refused_by_name_with_a_hint() {
    let recursive = "WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n FROM r)";
    for (sql, feature) in [
        (format!("{recursive} CYCLE n SET seen USING path TABLE r"), "CYCLE"),
        (format!("{recursive} SEARCH DEPTH FIRST BY n SET place TABLE r"), "SEARCH"),
        (format!("CREATE MATERIALIZED VIEW v AS {recursive} TABLE r"), "WITH RECURSIVE"),
        ("CREATE MATERIALIZED VIEW v AS SELECT 1 a LIMIT (SELECT 1)".to_owned(), "LIMIT"),
        ("SELECT json_value('1', '$' RETURNING int)".to_owned(), "JSON_VALUE"),
        ("CREATE MATERIALIZED VIEW v AS SELECT random()".to_owned(), "random"),
        ("CREATE MATERIALIZED VIEW v AS SELECT now()".to_owned(), "now"),
        ("SELECT json_object('a': 1)".to_owned(), "JSON_OBJECT"),
        ("SELECT 'a' COLLATE \"en_US\"".to_owned(), "collation"),
        ("SELECT NULL::STRUCT<a varchar(3)>".to_owned(), "length"),
    ] {
        let error = Session::default().error(&sql);
        assert_eq!(error.state.code(), "0A000", "{sql}");
        assert!(error.message.contains(feature) && error.hint.is_some(), "{sql}: {error}");
    }
}

#[test]
fn a_view_s_order_gets_a_notice_only_if_it_decides_nothing() {
    for (query, notices) in [
        ("SELECT a FROM t ORDER BY b", 1),
        ("SELECT a FROM t ORDER BY b LIMIT 1", 0),
        ("SELECT DISTINCT ON (a) b FROM t ORDER BY a, b", 0),
        ("SELECT array_agg(a) FROM (SELECT a FROM t ORDER BY b) q", 0),
    ] {
        let mut session = Session::with("CREATE TABLE t (a int, b int)");
        let bound = session.run(&format!("CREATE MATERIALIZED VIEW v AS {query}")).unwrap();
        assert_eq!(bound.notices.len(), notices, "{query}");
    }
}
