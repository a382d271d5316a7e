//! No text overflows the promised stack or makes a plan out of all proportion to its length.

use freshet_catalog::Object;
use freshet_sql::{Command, STACK_BYTES};
use serde::Deserialize;

use crate::Session;

/// Binds the query as a SELECT and as a view, and walks the results in every way.
/// Returns the SQLSTATE if it is refused.
fn exercise(query: String) -> Option<&'static str> {
    let walk = move || {
        let mut session = Session::with("CREATE TABLE t (x int, s text)");
        match session.run(&query) {
            Ok(bound) => {
                let Command::Select { plan, .. } = bound.command else { panic!() };
                assert!(!plan.clone().explain().is_empty());
            }
            Err(error) => return Some(error.state.code()),
        }
        let view = session.create(&format!("CREATE MATERIALIZED VIEW v AS {query}")).remove(0);
        let stored = serde_json::to_string(&view).unwrap();
        let mut reader = serde_json::Deserializer::from_str(&stored);
        reader.disable_recursion_limit();
        assert!(Object::deserialize(&mut reader).unwrap() == view);
        None
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(walk).unwrap().join().unwrap()
}

fn nest(before: &str, core: &str, after: &str, times: usize) -> String {
    format!("{}{core}{}", before.repeat(times), after.repeat(times))
}

const EXPRESSIONS: [(&str, &str, &str); 14] = [
    ("(", "x", ")"),
    ("", "x", " + x"),
    ("- ", "x", ""),
    ("NOT ", "x = 1", ""),
    ("", "x", " NOTNULL"),
    ("", "x", "::numeric(9)::varchar(9)"),
    ("lower(", "s", ")"),
    ("CAST(", "x", " AS text)"),
    ("trim(", "s", ")"),
    ("position('a' IN ", "s", ")::text"),
    ("CASE WHEN x = 1 THEN ", "x", " END"),
    ("coalesce(", "x", ", x)"),
    ("", "true", " IN (true)"),
    ("", "s", " COLLATE \"C\""),
];

#[test]
fn deep_expressions_work_up_to_the_limit_and_are_then_refused() {
    for (before, core, after) in EXPRESSIONS {
        let outcome =
            |times| exercise(format!("SELECT {} FROM t", nest(before, core, after, times)));
        assert_eq!(outcome(90), None, "{before}{core}{after}");
        assert!(matches!(outcome(195), None | Some("54001")), "{before}{core}{after}");
        for times in [300, 3_000, 9_900, 20_000] {
            assert_eq!(outcome(times), Some("54001"), "{before}{core}{after} {times} times");
        }
    }
}

#[test]
fn deep_trees_that_are_refused_are_dropped_safely() {
    for times in [150, 3_000, 4_900, 20_000] {
        let chain = nest("", "x", " NOTNULL", times);
        for query in [
            format!("SELECT {}", nest("", "1::int", "[]", times)),
            format!("SELECT {}", nest("ARRAY[", "1", "]", times)),
            format!("SELECT {}", nest("INTERVAL ", "'1'", "", times)),
            format!("SELECT {}", nest("(SELECT ", "1", ")", times)),
            format!("SELECT f({chain}), ({chain}).a, ({chain})[1], position({chain} IN s)"),
            format!("SELECT {chain} +"),
            nest("", "SELECT 1, 2", " UNION SELECT 1, 2", times),
            nest("(", "SELECT 1", ")", times),
            nest("SELECT * FROM (", "SELECT 1", ") q", times),
            format!("SELECT 1 FROM {}", nest("t JOIN ", "t", " ON true", times)),
            format!("SELECT 1 FROM {}", nest("(", "t", "", times)),
            format!("SELECT 1 FROM t{}", ", (SELECT 1)".repeat(times)),
        ] {
            assert!(exercise(query).is_some());
        }
    }
}

fn with_chain(step: &str, length: usize) -> String {
    let query = |n| format!(", q{n} AS ({})", step.replace('@', &format!("q{}", n - 1)));
    let steps: String = (1..=length).map(query).collect();
    format!("WITH q0 AS (SELECT x, s FROM t){steps} SELECT * FROM q{length}")
}

#[test]
fn the_deepest_plans_fit_the_stack() {
    let deep = nest("CASE WHEN x = 1 THEN ", "x", " END", 90);
    let step = "SELECT DISTINCT max(x) + x AS x, s || s AS s FROM @ WHERE s > '' \
                GROUP BY x, s HAVING count(*) > 1 ORDER BY 1";
    let nested =
        (0..95).fold("t".to_owned(), |inner, _| format!("({}) q", step.replace('@', &inner)));
    assert_eq!(exercise(format!("SELECT * FROM {nested}")), None);
    assert_eq!(exercise(with_chain(step, 45)), None);
    assert_eq!(exercise(with_chain(&format!("SELECT {deep} AS x, s FROM @"), 45)), None);
    let joins: String = (0..98).map(|n| format!(" FULL JOIN t t{n} USING (x)")).collect();
    assert_eq!(exercise(format!("SELECT x FROM t{joins}")), None);
}

#[test]
fn doubling_at_each_level_does_not_double_the_plan() {
    assert_eq!(exercise(with_chain("SELECT x + x AS x, s || s AS s FROM @ WHERE x > 0", 45)), None);
    assert_eq!(exercise(with_chain("SELECT a.x, b.s FROM @ a, @ b", 45)), Some("54001"));
    let between = nest("(", "(x = 1)", " BETWEEN true AND true)", 60);
    assert_eq!(exercise(format!("SELECT {between} FROM t")), Some("54001"));
}

#[test]
fn long_flat_lists_are_accepted() {
    let query = |condition: String| format!("SELECT x FROM t WHERE {condition}");
    assert_eq!(exercise(query(nest("", "x = 0", " OR x = 1", 2_000))), None);
    assert_eq!(exercise(query(format!("x IN (0{})", ", -1".repeat(12_000)))), None);
    assert_eq!(exercise(nest("", "VALUES (0, 'a')", ", (1, 'b')", 12_000)), None);
    assert_eq!(exercise(nest("", "SELECT 0", ", 1", 1_600)), Some("54011"));
    assert_eq!(exercise(format!("SELECT '{}'", "a".repeat(9 << 20))), Some("54000"));
}
