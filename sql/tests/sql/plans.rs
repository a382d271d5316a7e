//! The shapes of optimized plans, and the keys of views.

use freshet_catalog::Body;
use freshet_plan::Plan;
use freshet_sql::Command;
use freshet_types::{Datum, Row};

use crate::Session;

const TABLES: &str = "
    CREATE TABLE a (id int PRIMARY KEY, x int, s varchar);
    CREATE TABLE b (id int, part int, a_id bigint, y int, PRIMARY KEY (id, part));
    CREATE TABLE log (x int, j jsonb) APPEND ONLY";

/// Only the last statement is explained.
fn explain(script: &str) -> Vec<String> {
    let (setup, sql) = script.rsplit_once(';').unwrap_or(("", script));
    let bound = Session::with(&format!("{TABLES}; {setup}")).run(&format!("EXPLAIN {sql}"));
    let Command::Explain(lines) = bound.unwrap().command else { panic!("{sql}") };
    lines
}

#[track_caller]
fn check(sql: &str, expected: &[&str]) {
    let lines = explain(sql);
    assert!(lines == expected, "{sql}\n{}", lines.join("\n"));
}

/// Compares the lines up to their colons, without indentation and without the projections.
#[track_caller]
fn check_outline(sql: &str, expected: &[&str]) {
    let lines = explain(sql);
    let heads = lines.iter().filter_map(|line| line.trim().split(':').next());
    let heads = heads.map(|head| head.trim_end_matches(" [state"));
    let heads = heads.filter(|head| !["Project", "Materialize v"].contains(head));
    assert!(heads.eq(expected.iter().copied()), "{sql}\n{}", lines.join("\n"));
}

fn view(query: &str) -> String {
    format!("CREATE MATERIALIZED VIEW v AS {query}")
}

#[test]
fn the_main_job_keeps_no_row_ids_and_leaves_its_list_bare() {
    let mut session = Session::with(
        "CREATE SOURCE u (user_id int, name varchar, email varchar, event_timestamp timestamp)
         WITH (connector = 'kafka') FORMAT PLAIN ENCODE JSON;
         CREATE SOURCE e (user_id int, event varchar, page varchar, event_timestamp timestamp)
         WITH (connector = 'kafka') FORMAT PLAIN ENCODE JSON",
    );
    let view = session.create(
        "CREATE MATERIALIZED VIEW user_events_mv AS
         SELECT u.user_id,
           JSONB_BUILD_OBJECT('email', u.email, 'name', u.name, 'registrated', u.event_timestamp) AS user,
           JSONB_AGG(JSONB_BUILD_OBJECT('event_timestamp', e.event_timestamp, 'event', e.event, 'page', e.page)) AS events
         FROM u LEFT JOIN e ON u.user_id = e.user_id
         GROUP BY u.user_id, u.email, u.name, u.event_timestamp",
    );
    let Body::View(plan) = &view[0].body else { panic!() };
    let lines = plan.explain();
    let operators: Vec<&str> = lines.iter().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(
        operators,
        [
            "Project",
            "  Aggregate by u.user_id, u.email, u.name, u.event_timestamp",
            "    Project",
            "      Left Join on u.user_id = e.user_id",
            "        Project",
            "          Scan u",
            "        Project",
            "          Scan e",
        ]
    );
    assert!(!lines.concat().contains("_row_id"));
    let Plan::Project { outputs, .. } = plan else { panic!() };
    let bare: Vec<_> = outputs.iter().map(|output| output.as_column()).collect();
    assert_eq!(bare, [Some(0), None, Some(4), Some(1), Some(2), Some(3)]);
    assert_eq!(view[0].relation.key, [0, 3, 4, 5]);
    assert_eq!(view[0].relation.visible().count(), 3);

    let Command::Select { fields, .. } =
        session.run("SELECT user FROM user_events_mv").unwrap().command
    else {
        panic!()
    };
    assert_eq!(fields[0].data_type.short_name(), "jsonb");
}

#[test]
fn a_comma_join_becomes_a_hash_join_with_its_filters_placed() {
    check(
        "SELECT s FROM a, b WHERE a.id + 1 = a_id AND x > 2 * 3 AND x < y",
        &[
            "Project: a.s",
            "  Filter: a.x < b.y",
            "    Inner Join on a.id + 1 = b.a_id",
            "      Project: a.x, a.s, a.id + 1",
            "        Filter: a.x > 6",
            "          Scan a: id, x, s",
            "      Project: b.a_id, b.y",
            "        Scan b: a_id, y",
        ],
    );
}

#[test]
fn joins_are_reordered_to_avoid_a_product() {
    check(
        "SELECT count(*) FROM a, log, b WHERE a.id = a_id AND log.x = y",
        &[
            "Aggregate: count(*)",
            "  Project",
            "    Inner Join on b.y = log.x",
            "      Project: b.y",
            "        Inner Join on a.id = b.a_id",
            "          Project: a.id",
            "            Scan a: id",
            "          Project: b.a_id, b.y",
            "            Scan b: a_id, y",
            "      Project: log.x",
            "        Scan log: x",
        ],
    );
}

#[test]
fn an_outer_join_keeps_the_conditions_that_decide_its_padding() {
    check(
        "SELECT y FROM a LEFT JOIN b ON a.id = a_id AND x > 1 AND part > 2 WHERE y IS NULL",
        &[
            "Project: b.y",
            "  Filter: b.y IS NULL",
            "    Left Join on a.id = b.a_id: a.x > 1",
            "      Project: a.id, a.x",
            "        Scan a: id, x",
            "      Project: b.a_id, b.y",
            "        Filter: b.part > 2",
            "          Scan b: part, a_id, y",
        ],
    );
}

#[test]
fn equalities_on_a_key_prefix_become_lookups() {
    check(
        "DELETE FROM b WHERE part = $1 AND 7 = id",
        &[
            "Delete from b",
            "  Filter: (part = $1) AND (7 = id)",
            "    Scan b at id = 7, part = $1: id, part, a_id, y",
        ],
    );
    check(
        "SELECT y FROM b WHERE part = 1",
        &["Project: y", "  Filter: part = 1", "    Scan b: part, y"],
    );
    check(
        "SELECT 1 FROM a LEFT JOIN b USING (id) WHERE id = 5",
        &[
            "Project: 1",
            "  Left Join on a.id = b.id",
            "    Project: a.id",
            "      Filter: a.id = 5",
            "        Scan a at id = 5: id",
            "    Project: b.id",
            "      Filter: b.id = 5",
            "        Scan b at id = 5: id",
        ],
    );
    check(
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM a WHERE id = 1",
        &["Materialize v: key (id)", "  Filter: id = 1", "    Scan a: id, x, s"],
    );
}

#[test]
fn projections_merge_unless_costly_work_would_repeat() {
    check(
        "SELECT k * k FROM (SELECT x + 1 AS k, s FROM a) q WHERE k > 0",
        &["Project: (x + 1) * (x + 1)", "  Filter: (x + 1) > 0", "    Scan a: x"],
    );
    check(
        "SELECT k, length(k) FROM (SELECT lower(s) AS k FROM a) q",
        &["Project: lower(s), length(lower(s))", "  Project: lower(s)", "    Scan a: s"],
    );
}

#[test]
fn a_filter_stays_above_a_limit() {
    check(
        "SELECT * FROM (SELECT x FROM a ORDER BY id DESC LIMIT 3) q WHERE x = 1",
        &[
            "Project: x",
            "  Filter: x = 1",
            "    Limit: 3",
            "      Sort: id DESC",
            "        Project: x, id",
            "          Scan a: id, x",
        ],
    );
}

#[test]
fn writes_give_whole_rows() {
    check(
        "INSERT INTO a (s, id) VALUES (1, '2')",
        &["Insert into a", "  Project: column2, NULL, column1", "    Values: ('1', 2)"],
    );
    check(
        "UPDATE a SET x = x + 1",
        &["Update a", "  Project: id, x, s, id, x + 1, s", "    Scan a: id, x, s"],
    );
}

#[test]
fn constants_are_folded() {
    check("SELECT 2 + 3 * -4 WHERE 1 < 2", &["Project: -10", "  Values: ()"]);
}

#[test]
fn parameters_are_bound_everywhere() {
    let bound = Session::with(TABLES).run("SELECT $1 + x FROM a WHERE id = $2 LIMIT $3").unwrap();
    let Command::Select { mut plan, .. } = bound.command else { panic!() };
    plan.bind_parameters(&Row::pack([7, 8, 9].map(Datum::Int)));
    let expected =
        ["Limit: 9", "  Project: 7 + x", "    Filter: id = 8", "      Scan a at id = 8: id, x"];
    assert_eq!(plan.explain(), expected);
}

#[test]
fn every_view_has_a_key() {
    for (query, key, append_only) in [
        ("SELECT x, id FROM a", "id", false),
        ("SELECT x FROM a", "_id", false),
        ("SELECT x FROM log WHERE x > 0", "_row_id", true),
        ("SELECT l.x FROM log l JOIN log m USING (x)", "_row_id, _row_id_2", true),
        ("SELECT l.x FROM log l LEFT JOIN log m USING (x)", "_row_id, _row_id_2", false),
        ("SELECT count(*) FROM log", "", false),
        ("SELECT count(*) FROM log GROUP BY x, x + 1", "_x, _key", false),
        ("SELECT DISTINCT x, j FROM log", "x, j", false),
        ("SELECT s FROM a JOIN b ON a.id = a_id", "_id, _part", false),
        ("SELECT b.* FROM b LEFT JOIN a ON a.id = a_id", "id, part", false),
        ("SELECT a.id FROM a LEFT JOIN b ON a.id = a_id", "id, _id, _part", false),
        ("SELECT p.id FROM a p FULL JOIN a q USING (id)", "id, _true, _id", false),
        ("SELECT id, n FROM a, (SELECT count(*) AS n FROM b) q", "id", false),
        ("VALUES (1), (1)", "_column2", true),
        ("SELECT 1 AS one", "", true),
        ("SELECT x FROM log UNION ALL SELECT x FROM log", "_1, _row_id", true),
        ("SELECT x FROM log WHERE x IN (SELECT x FROM log)", "_row_id", true),
        ("SELECT x FROM log WHERE x NOT IN (SELECT x FROM log)", "_row_id", false),
        ("SELECT id, generate_series(1, x) AS n FROM a", "id, _ordinality", false),
        ("SELECT DISTINCT ON (x) x, j FROM log", "x", false),
        ("SELECT x FROM a ORDER BY s LIMIT 2", "_id", false),
    ] {
        let view = Session::with(TABLES).create(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
        let relation = &view[0].relation;
        let names: Vec<&str> = relation.key.iter().map(|&c| &*relation.columns[c].name).collect();
        assert_eq!((&*names.join(", "), relation.append_only), (key, append_only), "{query}");
    }
}

#[test]
fn subqueries_tied_by_equalities_need_no_copy_of_the_outer_plan() {
    for (query, expected) in [
        (
            "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a_id = a.id AND y > x)",
            &["Anti Join on a.id = b.a_id", "Scan a", "Scan b"][..],
        ),
        (
            "SELECT (SELECT count(*) FROM b WHERE a_id = a.id) AS n FROM a",
            &["Left Join on a.id = b.a_id", "Scan a", "Aggregate by b.a_id", "Scan b"],
        ),
        (
            "SELECT (SELECT s FROM a WHERE a.id = a_id) AS s FROM b",
            &["Left Join on b.a_id = a.id", "Scan b", "Scan a"],
        ),
        (
            "SELECT y FROM a, LATERAL (SELECT y FROM b WHERE a_id = a.id ORDER BY y LIMIT 3) q",
            &["Inner Join on a.id = b.a_id", "Scan a", "Top 3 per b.a_id by b.y", "Scan b"],
        ),
        (
            "SELECT n FROM a, b, generate_series(1, x) n WHERE n = y",
            &["Inner Join on generate_series = b.y", "Expand", "Scan a", "Scan b"],
        ),
        (
            "SELECT s FROM a JOIN b ON a.id = a_id WHERE x IN (SELECT x FROM log)",
            &[
                "Inner Join on a.id = b.a_id",
                "Semi Join on a.x = log.x",
                "Scan a",
                "Scan log",
                "Scan b",
            ],
        ),
        (
            "SELECT id FROM a WHERE x NOT IN (SELECT y FROM b)",
            &[
                "Anti Join without keys",
                "Anti Join on a.x = b.y",
                "Scan a",
                "Scan b",
                "Aggregate by b_2.y IS NULL",
                "Scan b as b_2",
            ],
        ),
    ] {
        check_outline(query, expected);
        check_outline(&view(query), expected);
    }
}

#[test]
fn further_subqueries_do_not_copy_the_earlier_ones() {
    let counts = (0..30).map(|n| format!("(SELECT count(*) FROM b WHERE y < x + {n}) AS n{n}"));
    let lines = explain(&view(&format!("SELECT {} FROM a", Vec::from_iter(counts).join(", "))));
    assert_eq!(lines.iter().filter(|line| line.contains("Scan b")).count(), 30);
}

#[test]
fn a_view_that_would_grow_too_large_is_refused() {
    let nest = |inner, _| format!("SELECT x FROM a WHERE x NOT IN ({inner})");
    let query = (0..20).fold("SELECT x FROM a".to_owned(), nest);
    let error = Session::with(TABLES).error(&view(&query));
    assert_eq!(error.to_string(), "statement is too complex");
    assert_eq!(explain(&query).iter().filter(|line| line.contains("Scan a")).count(), 22);
}

#[test]
fn a_query_runs_a_subquery_for_each_row_if_a_join_would_differ() {
    check_outline(
        "SELECT CASE WHEN x > 0 THEN (SELECT max(y / x) FROM b) END FROM a",
        &["Scalar Subquery for each a.x where a.x > 0", "Scan a", "Aggregate", "Scan b"],
    );
    check_outline(
        "SELECT (SELECT max(random()) FROM b WHERE id = x) FROM a",
        &[
            "Scalar Subquery for each a.x",
            "Scan a",
            "Aggregate",
            "Filter",
            "Scan b at id = outer a.x",
        ],
    );
}

#[test]
fn a_view_filters_by_a_single_row_without_a_join() {
    check_outline(
        &view("SELECT id FROM a WHERE x > (SELECT max(y) FROM b)"),
        &["Dynamic Filter", "Scan a", "Aggregate", "Scan b"],
    );
    check_outline(
        &view("SELECT id FROM a WHERE x < ANY (SELECT y FROM b)"),
        &["Dynamic Filter", "Scan a", "Aggregate", "Scan b"],
    );
}

#[test]
fn a_bound_on_a_rank_becomes_a_top_n() {
    let ranked = |columns: &str, function: &str, test: &str| {
        let numbered = format!("SELECT *, {function}() OVER (PARTITION BY x ORDER BY s) n FROM a");
        view(&format!("SELECT {columns} FROM ({numbered}) q WHERE n {test}"))
    };
    check_outline(&ranked("*", "row_number", "= 1"), &["Top 1 per x by s", "Scan a"]);
    check_outline(&ranked("id", "rank", "< 4"), &["Top 3 with ties per x by s", "Scan a"]);
    check_outline(
        &ranked("id", "row_number", "BETWEEN 2 AND 5"),
        &["Filter", "Window per x by s", "Top 5 per x by s", "Scan a"],
    );
    check_outline(&ranked("id", "dense_rank", "<= 2"), &["Filter", "Window per x by s", "Scan a"]);
}

#[test]
fn products_hidden_by_an_or_or_a_derived_table_become_joins() {
    check_outline(
        "SELECT s FROM a, b WHERE (a.id = a_id AND x = 1 AND y = 2) OR (a.id = a_id AND x = 3)",
        &["Filter", "Inner Join on a.id = b.a_id", "Filter", "Scan a", "Scan b"],
    );
    check_outline(
        "SELECT n FROM (SELECT a.id, y, x + y AS n FROM a, b) q, log WHERE log.x = id AND log.x = y",
        &[
            "Inner Join on log.x = b.y",
            "Inner Join on a.id = log.x",
            "Scan a",
            "Scan log",
            "Scan b",
        ],
    );
}

#[test]
fn ranges_lists_and_few_rows_become_lookups() {
    check_outline(
        "SELECT y FROM b WHERE id = 1 AND 2 < part AND part <= 9",
        &["Filter", "Scan b at id = 1, part > 2, part <= 9"],
    );
    check_outline(
        "SELECT s FROM a JOIN b ON a.id = y WHERE b.id = 1 AND part = 2",
        &[
            "Inner Subquery for each b.y",
            "Filter",
            "Scan b at id = 1, part = 2",
            "Filter",
            "Scan a at id = outer b.y",
        ],
    );
    for test in
        ["IN (1, 2)", "= ANY ($1)", "= (SELECT max(y) FROM b)", "IN (SELECT y FROM b LIMIT 9)"]
    {
        let lines = explain(&format!("SELECT s FROM a WHERE id {test}"));
        assert!(lines.concat().contains("Scan a at id = outer"), "{lines:#?}");
    }
}

#[test]
fn an_index_serves_what_the_key_does_not() {
    let whole = "CREATE INDEX by_x ON a (x) INCLUDE (s)";
    check_outline(
        &format!("{whole}; SELECT s FROM a WHERE x > 3"),
        &["Filter", "Scan by_x at x > 3"],
    );
    check_outline(
        &format!("{whole}; SELECT s FROM a WHERE x = 3 AND id = 1"),
        &["Filter", "Scan a at id = 1"],
    );
    check_outline(
        &format!("{whole}; {}", view("SELECT s FROM a WHERE x = 3")),
        &["Filter", "Scan a"],
    );
    check_outline(
        "CREATE INDEX by_s ON a (lower(s)) INCLUDE (s); SELECT x FROM a WHERE lower(s) = 'q'",
        &[
            "Filter",
            "Inner Subquery for each by_s.id",
            "Scan by_s at lower = 'q'",
            "Filter",
            "Scan a at id = outer by_s.id",
        ],
    );
}

#[test]
fn the_first_elements_of_an_array_need_only_the_first_rows() {
    let latest = |columns: &str| view(&format!("SELECT x, {columns} FROM a GROUP BY x"));
    let list = "(array_agg(s ORDER BY id DESC))";
    check_outline(
        &latest(&format!("to_jsonb({list}[1:50]), {list}[1]")),
        &["Aggregate by x", "Top 50 per x by id DESC", "Scan a"],
    );
    check_outline(
        &latest(&format!("{list}[:3], count(*)")),
        &[
            "Inner Join on a.x IS NOT DISTINCT FROM a_2.x",
            "Aggregate by a.x",
            "Top 3 per a.x by a.id DESC",
            "Scan a",
            "Aggregate by a_2.x",
            "Scan a as a_2",
        ],
    );
    for whole in [format!("{list}[2:]"), format!("{list}[1], cardinality({list})")] {
        check_outline(&latest(&whole), &["Aggregate by x", "Scan a"]);
    }
}

#[test]
fn a_list_that_a_subquery_reads_from_a_copy_is_sorted() {
    let lists = |test: &str| {
        let grouped = "SELECT x, string_agg(s, ',') AS l FROM a GROUP BY x";
        let query = format!("SELECT l, (SELECT count(*) FROM b WHERE {test}) FROM ({grouped}) g");
        explain(&view(&query)).concat()
    };
    assert!(lists("y::text < l").contains("ORDER BY"));
    assert!(!lists("y < x").contains("ORDER BY"));
}

#[test]
fn a_computed_equality_in_a_query_s_subquery_is_still_a_key() {
    let next = "EXISTS (SELECT FROM a n WHERE n.x > a.x AND n.id = a.id + 1)";
    let joined = explain(&format!("SELECT id FROM a WHERE NOT {next}")).concat();
    assert!(joined.contains("Anti Join on"), "{joined}");
    let cast =
        "SELECT id FROM a WHERE EXISTS (SELECT FROM a n WHERE n.x > a.x AND n.s::int = a.id)";
    assert!(explain(cast).concat().contains("Semi Join on"));
    let for_each_row = explain(&format!("SELECT id FROM a WHERE x = 1 OR {next}")).concat();
    assert!(for_each_row.contains(" at id = "), "{for_each_row}");
}
