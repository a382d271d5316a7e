//! What waits for a watermark is given once, and released, whichever node then has it.
//!
//! The tests of time hold one machine to PostgreSQL's answers. Here a cluster is held to that machine's.

use freshet_tests::{Cluster, Server};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::create_views;
use crate::time::most_keys_of_any_operator;

const KEYS: i32 = 12;
const SESSIONS: &str = "WINDOW w AS (PARTITION BY k ORDER BY t SESSION WITH GAP '6 s')";

/// These keep nothing behind the watermark.
fn queries() -> Vec<String> {
    let closing = [
        "SELECT id, t FROM e",
        "SELECT k, window_end, count(DISTINCT v), array_agg(id ORDER BY id)::text
         FROM TUMBLE(e, t, '10 s') GROUP BY 1, 2",
        "SELECT k, window_end, sum(v) FROM HOP(e, t, '5 s', '15 s') GROUP BY 1, 2",
        "SELECT a.t, a.id, b.id AS partner FROM e a LEFT JOIN e b ON a.t = b.t AND a.v = b.k",
        &format!("SELECT k, count(*) OVER w, max(t) OVER w FROM e {SESSIONS}"),
        &format!("SELECT id, sum(v) OVER w FROM e {SESSIONS}"),
    ]
    .map(|query| format!("{query} EMIT ON WINDOW CLOSE"));
    let expiring = [
        "SELECT k, window_end, md5(string_agg(id::text, ',' ORDER BY id)) FROM TUMBLE(e, t, '10 s')
         GROUP BY 1, 2",
        "SELECT a.id, b.id AS partner FROM e a JOIN e b
         ON a.k = b.k AND b.t BETWEEN a.t AND a.t + INTERVAL '4 s'",
        "SELECT a.id, b.id AS partner FROM (SELECT *, t + v * INTERVAL '3 s' AS ends FROM e) a
         JOIN e b ON a.k = b.k AND b.t BETWEEN a.t AND a.ends",
    ];
    closing.into_iter().chain(expiring.map(str::to_owned)).collect()
}

#[test]
fn windows_close_once_and_leave_no_state_behind() {
    let (mut cluster, alone) =
        (Cluster::start_with(1, Server::options().flag("--workers", 2)), Server::start());
    let (mut ours, theirs, mut queries) = (cluster.client(), alone.client(), queries());
    let released = queries.len();
    // These keep a row for each key, and the lists that their rows refer to.
    queries.extend([
        "SELECT a.id, b.t FROM e a ASOF JOIN e b ON a.v = b.k AND a.t > b.t".to_owned(),
        "SELECT k, window_end, array_agg(id ORDER BY id) FROM TUMBLE(e, t, '10 s') GROUP BY 1, 2
         EMIT ON WINDOW CLOSE"
            .to_owned(),
    ]);
    // A row that is given twice is stored once, but counted twice.
    let counts = Vec::from_iter((0..queries.len()).map(|at| format!("SELECT count(*) FROM v{at}")));
    for sql in [&ours, &theirs] {
        sql.execute(
            "CREATE TABLE e (id int, k int, v int, t timestamp,
                             WATERMARK FOR t AS t - INTERVAL '10 s') APPEND ONLY",
        );
        create_views(sql, "v", &queries);
        create_views(sql, "n", &counts);
    }
    let (mut random, mut ids) = (StdRng::seed_from_u64(1), 0..);
    for step in 0..=12 {
        if let Some(nodes) = [(3, 3), (6, 2), (9, 1)].iter().find(|change| change.0 == step) {
            cluster.resize(nodes.1);
            ours = cluster.client();
        }
        // Some are late. The last row takes the watermark past all the others.
        let (count, now) = if step < 12 { (30, 6 * step) } else { (1, 5000) };
        let rows = ids.by_ref().take(count).map(|id| {
            let [k, v, age] = [KEYS, KEYS, 20].map(|end| random.random_range(0..end));
            format!("({id}, {k}, {v}, TIMESTAMP '2024-01-01' + INTERVAL '{} s')", now - age)
        });
        let insert = format!("INSERT INTO e VALUES {}", rows.collect::<Vec<_>>().join(", "));
        ours.execute(&insert);
        theirs.execute(&insert);
        for (number, query) in queries.iter().enumerate() {
            let all = format!("SELECT * FROM v{number}, n{number} n (told)");
            let rows = ours.sorted_rows(&all);
            assert_eq!(rows, theirs.sorted_rows(&all), "step {step}: {query}");
            assert!(step < 12 || rows.len() > KEYS as usize, "little has come of {query}");
        }
    }
    for number in released..queries.len() {
        ours.execute(&format!("DROP MATERIALIZED VIEW v{number} CASCADE"));
    }
    // The last row is in three of the hopping windows.
    let keys = most_keys_of_any_operator(&mut cluster[0]);
    assert!(keys <= 3, "an operator has {keys} keys");
}
