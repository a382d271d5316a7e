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

#[track_caller]
fn check(sql: &str, expected: &[&str]) {
    let bound = Session::with(TABLES).run(&format!("EXPLAIN {sql}")).unwrap();
    let Command::Explain(lines) = bound.command else { panic!("{sql}") };
    assert!(lines == expected, "{sql}\n{}", lines.join("\n"));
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
            "Filter: x = 1",
            "  Limit: 3",
            "    Project: x",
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
    ] {
        let view = Session::with(TABLES).create(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
        let relation = &view[0].relation;
        let names: Vec<&str> = relation.key.iter().map(|&c| &*relation.columns[c].name).collect();
        assert_eq!((&*names.join(", "), relation.append_only), (key, append_only), "{query}");
    }
}
