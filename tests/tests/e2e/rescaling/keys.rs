//! Every kind of state is found again under keys of every type and length.

use freshet_tests::{Cluster, Postgres, Sql};

use super::create_views;

const NOW: &str = "FOR SYSTEM_TIME AS OF PROCTIME()";

/// The values of row `n` of `d`. Long texts differ only past what is stored of a key, or before it.
const COLUMNS: [(&str, &str, &str); 12] = [
    ("big", "bigint", "(n - 9) * 7::bigint ^ n::numeric % 1e18"),
    ("exact", "numeric", "(n - 9) * 1.25"),
    ("ratio", "float8", "(n - 9) / 4.0"),
    ("span", "interval", "(n - 9) * interval '7 hours'"),
    ("token", "uuid", "md5(n::text)::uuid"),
    ("bytes", "bytea", "decode('0001' || lpad(n::text, 2, '0') || '00', 'hex')"),
    ("words", "text[]", "ARRAY[n::text, NULL, '']"),
    ("grid", "int[][]", "ARRAY[ARRAY[0, n], ARRAY[NULL, -n]]"),
    ("doc", "jsonb", "jsonb_build_object('a', ARRAY[n - 9.5, 0], 'b', n::text, 'c', n > 3)"),
    ("maybe", "date", "DATE '2000-01-01' + nullif(n, 5) - 9"),
    ("early", "text", "n || repeat('x', 3000)"),
    ("late", "text", "repeat('x', 300 * n) || n"),
];

fn queries() -> Vec<String> {
    let pairs = "e JOIN d ON e.k = d.n";
    let calls = "count(DISTINCT v), min(v), string_agg(v::text, ',' ORDER BY id)";
    // The rows stay where the join has put them, if the group's key can tell where that is.
    let by_type = COLUMNS.iter().flat_map(|(column, ..)| {
        [
            format!("SELECT {column}, {calls} FROM {pairs} GROUP BY 1"),
            format!("SELECT {column}, k, {calls} FROM {pairs} GROUP BY 1, 2"),
        ]
    });
    let others = [
        format!("SELECT k, late, {calls} FROM {pairs} GROUP BY 1, 2"),
        format!("SELECT {calls} FROM e"),
        "SELECT k, count(DISTINCT v), percentile_disc(0.5) WITHIN GROUP (ORDER BY v) FROM log \
         GROUP BY k"
            .to_owned(),
        format!("SELECT a.n, id FROM d a JOIN (SELECT * FROM {pairs}) b ON a.late = b.late"),
        format!("SELECT DISTINCT ON (ratio, k) id FROM {pairs} ORDER BY ratio, k, v, id"),
        "SELECT DISTINCT ON (k) id FROM log ORDER BY k, v, id".to_owned(),
        format!("SELECT id, sum(v) OVER (PARTITION BY early, k ORDER BY id) FROM {pairs}"),
        "SELECT id, sum(v) OVER (PARTITION BY k % 2 ORDER BY id) FROM e".to_owned(),
        "SELECT id FROM e WHERE v > (SELECT avg(v) FROM log)".to_owned(),
        "SELECT id, v FROM e WHERE k > 2".to_owned(),
    ];
    // What is looked up never changes, so PostgreSQL's plain join has the same rows.
    let look_ups = ["e", "log"].into_iter().flat_map(|left| {
        [
            "d {NOW} p ON p.n = k",
            "pieces {NOW} p ON p.n = k AND p.piece = v",
            "pieces {NOW} p ON p.n = k AND p.piece < v",
            "pieces {NOW} p ON p.total = v",
        ]
        .map(|right| {
            format!("SELECT id, p.exact FROM {left} LEFT JOIN {}", right.replace("{NOW}", NOW))
        })
    });
    by_type.chain(others).chain(look_ups).collect()
}

#[test]
fn views_agree_with_postgresql_on_one_three_two_and_one_nodes() {
    let Some(postgres) = Postgres::shared() else { return };
    let (mut cluster, theirs) = (Cluster::start(1), postgres.database());
    let write = |ours: &Sql, statement: &str| {
        ours.execute(statement);
        theirs.execute(&statement.replace(" APPEND ONLY", ""));
    };
    let columns = COLUMNS.map(|(name, data_type, _)| format!("{name} {data_type}")).join(", ");
    let values = COLUMNS.map(|(.., value)| value).join(", ");
    let (ours, queries) = (cluster.client(), queries());
    for statement in [
        &format!("CREATE TABLE d (n int PRIMARY KEY, {columns})"),
        &format!("INSERT INTO d SELECT n, {values} FROM generate_series(0, 17) n"),
        "CREATE TABLE e (id int PRIMARY KEY, k int, v int)",
        "CREATE TABLE log (id int, k int, v int) APPEND ONLY",
        "CREATE MATERIALIZED VIEW pieces AS SELECT n, nullif(piece, 0) AS piece,
             sum(n + piece)::int AS total, string_agg(exact::text, '') AS exact
         FROM d, generate_series(0, 2) piece GROUP BY 1, 2",
        "CREATE INDEX ON pieces (total) INCLUDE (n)",
    ] {
        write(&ours, statement);
    }
    create_views(&ours, "v", &queries);
    for (step, nodes) in [1, 3, 2, 1].into_iter().enumerate() {
        if step > 0 {
            cluster.resize(nodes);
        }
        let ours = cluster.client();
        let rows = format!("SELECT {step} * 150 + n, n % 20, n % 7 FROM generate_series(0, 149) n");
        write(&ours, &format!("INSERT INTO e {rows}; INSERT INTO log {rows}"));
        write(&ours, &format!("UPDATE e SET v = v + 1 WHERE id % 3 = 0 OR v = {step}"));
        write(&ours, &format!("DELETE FROM e WHERE id % 11 = {step} OR k = {step}"));
        for (number, query) in queries.iter().enumerate() {
            let view = ours.sorted_rows(&format!("SELECT * FROM v{number}"));
            let expected = theirs.sorted_rows(&query.replace(NOW, ""));
            assert!(view == expected && !view.is_empty(), "on {nodes} nodes: {query}");
        }
        // A look-up asks only the node that the key tells, if it tells one.
        for (number, (column, ..)) in COLUMNS.iter().enumerate() {
            let found = format!(
                "SELECT (SELECT min FROM v{} v WHERE v.{column} = d.{column} AND k = n) FROM d",
                2 * number + 1
            );
            let expected = format!(
                "SELECT (SELECT min(v) FROM e WHERE k = n AND {column} IS NOT NULL) FROM d"
            );
            let [found, expected] = [found, expected].map(|query| query + " WHERE n = 13");
            assert_eq!(ours.lines(&found), theirs.lines(&expected), "on {nodes} nodes: {found}");
        }
    }
}
