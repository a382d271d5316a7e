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
    for times in [150, 1_200, 3_000, 4_900, 20_000] {
        let chain = nest("", "x", " NOTNULL", times);
        for query in [
            format!("SELECT {}", nest("", "1::int", "[]", times)),
            format!("SELECT {}", nest("ARRAY[", "1", "]", times)),
            format!("SELECT {}", nest("INTERVAL ", "'1'", "", times)),
            format!("SELECT {}", nest("(SELECT ", "1", ")", times)),
            format!("SELECT f({chain}), ({chain}).a, ({chain})[1], position({chain} IN s)"),
            format!("SELECT {chain} +"),
            nest("", "SELECT 1 a, 2 b", " UNION SELECT 1, 2", times),
            nest("SELECT 1 INTERSECT (", "SELECT 1", ")", times),
            format!("SELECT NULL::{}", nest("STRUCT<a ", "int", ">", times)),
            format!("SELECT {}", nest("ROW(", "1", ")", times)),
            format!("SELECT {}", nest("a.trim(", "1 +", ")", times)),
            format!("SELECT 1 GROUP BY {}", nest("GROUPING SETS (", "()", ")", times)),
            format!("SELECT concat({})", nest("VARIADIC ", "1", "", times)),
            nest("(", "SELECT 1", ")", times),
            nest("SELECT * FROM (", "SELECT 1", ") q", times),
            format!("SELECT 1 FROM {}", nest("t JOIN ", "t", " ON true", times)),
            format!("SELECT 1 FROM {}", nest("(", "t", "", times)),
            format!("SELECT 1 FROM t{}", ", (SELECT 1)".repeat(times)),
        ] {
            let start = query[..40].to_owned();
            // Some of the shortest are within the limits.
            assert!(exercise(query).is_some() || times == 150, "{start} {times} times");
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

/// Says of a query made for a size that it works for `fits`, and is refused for `exceeds`.
#[track_caller]
fn check_limit(query: impl Fn(usize) -> String, fits: usize, exceeds: usize, code: &str) {
    assert_eq!(exercise(query(fits)), None, "{}", query(2));
    assert_eq!(exercise(query(exceeds)), Some(code), "{}", query(2));
}

fn list(count: usize, separator: &str, item: &str) -> String {
    let items: Vec<_> = (0..count).map(|n| item.replace('@', &n.to_string())).collect();
    items.join(separator)
}

#[test]
fn constructors_subscripts_and_special_calls_nest_up_to_the_limit() {
    let subscripts = format!("){}", "['a']".repeat(50));
    for (before, core, after) in [
        ("(ROW(", "x", ")).f1"),
        ("(ARRAY[", "x", "])[1]"),
        ("(ARRAY[x])[", "x", "]"),
        ("(", "s::jsonb", &subscripts),
        ("true = ANY (ARRAY[", "true", "])"),
        ("overlay(", "s", " PLACING s FROM 1)"),
        ("substring(", "s", " SIMILAR s ESCAPE s)"),
        ("generate_series(1, ", "x", ")"),
    ] {
        let query = |times| format!("SELECT {} FROM t", nest(before, core, after, times));
        check_limit(query, 45, 300, "54001");
    }
}

#[test]
fn subqueries_nest_up_to_the_limit() {
    for (before, after) in [
        ("(SELECT ", ")"),
        ("(SELECT max(u.x) + ", " FROM t u)"),
        ("(SELECT 1 FROM t u WHERE u.x = t.x AND u.x IN (SELECT ", "))"),
        ("(SELECT y FROM t u, LATERAL (SELECT u.x + ", ") q (y))"),
        ("CASE WHEN x > 0 THEN (SELECT ", ") END"),
    ] {
        let query = |times| format!("SELECT {} FROM t", nest(before, "t.x", after, times));
        check_limit(query, 8, 300, "54001");
        for times in [30, 60, 95] {
            assert!(matches!(exercise(query(times)), None | Some("54001")), "{before}");
        }
    }
}

#[test]
fn long_runs_work_up_to_the_limit() {
    let too_complex = "54001";
    check_limit(|n| list(n, " UNION ALL ", "SELECT x + @ FROM t"), 500, 501, too_complex);
    check_limit(|n| list(n, " UNION ", "SELECT @"), 1_000, 1_001, too_complex);
    check_limit(|n| list(n, " EXCEPT ALL ", "SELECT x FROM t"), 100, 400, too_complex);
    check_limit(|n| format!("SELECT 1 FROM {}", list(n, ", ", "t t@")), 200, 1_000, too_complex);
    let select = |item: &'static str| move |n| format!("SELECT {} FROM t", list(n, ", ", item));
    check_limit(select("(SELECT max(u.x) FROM t u WHERE u.x = t.x + @) c@"), 100, 600, too_complex);
    check_limit(select("rank() OVER (ORDER BY x + @) c@"), 200, 1_200, too_complex);
    check_limit(select("generate_series(x, @) c@"), 500, 1_601, "54011");
    let row = |n| {
        format!("({}) IN (SELECT {})", list(500, ", ", &format!("x + {n}@")), list(500, ", ", "@"))
    };
    let rows = |n| format!("SELECT ARRAY[{}] FROM t", Vec::from_iter((1..=n).map(row)).join(", "));
    check_limit(rows, 1, 30, too_complex);
    let values = |n| format!("VALUES {}", list(n, ", ", "((SELECT @))"));
    check_limit(values, 400, 600, too_complex);
    let cube = |n| format!("SELECT count(*) FROM t GROUP BY CUBE ({})", list(n, ", ", "x + @"));
    check_limit(cube, 12, 13, too_complex);
    let rollups = |n| format!("SELECT 1 FROM t GROUP BY {}", list(n, ", ", "ROLLUP (x + @)"));
    check_limit(rollups, 12, 13, too_complex);
}

#[test]
fn doubling_through_rows_groups_and_guards_is_refused() {
    let refused = |query: String| {
        let code = exercise(query.clone());
        assert!(matches!(code, Some("54000" | "54001")), "{code:?} for {query:.200}");
    };
    refused(with_chain("SELECT ROW(x, x) AS x, s FROM @", 45));
    refused(with_chain("SELECT (q, q) AS x FROM @ q", 45));
    refused(with_chain("SELECT ARRAY[x] AS x FROM @", 200));
    refused(nest("SELECT x FROM (", "TABLE t", ") q GROUP BY ROLLUP (x)", 45));
    let full = ") a FULL JOIN t b ON a.x + b.x IN (SELECT x FROM t)";
    refused(nest("SELECT a.x FROM (", "TABLE t", full, 45));
    refused(format!("SELECT {} FROM t", nest("((", "true", ", 1) < (true, 1))", 45)));
    refused(format!("SELECT {} FROM t", nest("(ROW((", "ROW(x, x)", ").*))", 45)));
    refused(format!("SELECT CASE {} END FROM t", list(900, " ", "WHEN x = @ THEN (SELECT @)")));
}

#[test]
fn a_subquery_that_is_repeated_by_shorthand_runs_once() {
    let mut session = Session::with("CREATE TABLE t (x int, s text)");
    let query =
        "SELECT (SELECT max(x) FROM t) IN (1, 2, 3), (SELECT max(x) FROM t) BETWEEN 1 AND 2";
    let Command::Select { plan, .. } = session.run(query).unwrap().command else { panic!() };
    assert_eq!(plan.scans().len(), 1);
}
