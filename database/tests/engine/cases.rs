//! Queries that cover each operator, each with its answer computed naively.

use crate::model::*;

pub struct Case {
    /// The name of its view, which later cases may read.
    pub name: &'static str,
    pub sql: &'static str,
    pub answer: fn(&Tables) -> Vec<Row>,
}

const INNER: [bool; 2] = [false, false];
const LEFT: [bool; 2] = [true, false];
const RIGHT: [bool; 2] = [false, true];
const FULL: [bool; 2] = [true, true];
const PAIR: [usize; 4] = [ID, V, WIDTH + ID, WIDTH + V];

fn a_b(t: &Tables, keeps: [bool; 2], on: fn(&Row, &Row) -> bool) -> Vec<Row> {
    join([&t.a, &t.b], [WIDTH; 2], keeps, on)
}

fn same_k(a: &Row, b: &Row) -> bool {
    equal(&a[K], &b[K])
}

fn same_k_less_v(a: &Row, b: &Row) -> bool {
    same_k(a, b) && less(&a[V], &b[V])
}

fn usual(rows: &[Row]) -> Row {
    vec![Int(rows.len() as i64), count(rows, V), sum(rows, V), min(rows, V), max(rows, V)]
}

fn lists(t: &Tables) -> Vec<Row> {
    group(&a_b(t, LEFT, same_k), &[ID, S], |rows| vec![sorted_list(rows, WIDTH + V)])
}

fn sums(rows: &[Row]) -> Vec<Row> {
    group(rows, &[K], |rows| vec![sum(rows, V)])
}

fn length(list: &Value) -> Value {
    if let Text(list) = list { Int(list.split(',').count() as i64) } else { Null }
}

pub static CASES: &[Case] = &[
    Case {
        name: "filtered",
        sql: "SELECT k, s FROM b WHERE v > 3",
        answer: |t| {
            let kept: Vec<_> = t.b.iter().filter(|row| less(&Int(3), &row[V])).cloned().collect();
            project(&kept, &[K, S])
        },
    },
    Case {
        name: "inner_join",
        sql: "SELECT a.id, a.v, b.id i, b.v w FROM a JOIN b ON a.k = b.k",
        answer: |t| project(&a_b(t, INNER, same_k), &PAIR),
    },
    Case {
        name: "left_join",
        sql: "SELECT a.id, a.v, b.id i, b.v w FROM a LEFT JOIN b ON a.k = b.k",
        answer: |t| project(&a_b(t, LEFT, same_k), &PAIR),
    },
    Case {
        name: "right_join_on_long_keys",
        sql: "SELECT a.id, a.v, b.id i, b.v w FROM a RIGHT JOIN b ON a.s = b.s AND a.k = b.k",
        answer: |t| project(&a_b(t, RIGHT, |a, b| equal(&a[S], &b[S]) && same_k(a, b)), &PAIR),
    },
    Case {
        name: "full_join",
        sql: "SELECT a.id, a.v, b.id i, b.v w FROM a FULL JOIN b ON a.k = b.k",
        answer: |t| project(&a_b(t, FULL, same_k), &PAIR),
    },
    Case {
        name: "left_join_with_residual",
        sql: "SELECT a.id, a.v, b.id i, b.v w FROM a LEFT JOIN b ON a.k = b.k AND a.v < b.v",
        answer: |t| project(&a_b(t, LEFT, same_k_less_v), &PAIR),
    },
    Case {
        name: "full_join_of_duplicates_with_residual",
        sql: "SELECT count(*), count(a.v) n, sum(b.v) FROM a FULL JOIN b ON a.k = b.k AND a.v < b.v",
        answer: |t| {
            let rows = a_b(t, FULL, same_k_less_v);
            vec![vec![Int(rows.len() as i64), count(&rows, V), sum(&rows, WIDTH + V)]]
        },
    },
    Case {
        name: "self_join",
        sql: "SELECT x.id, x.v, y.id i, y.v w FROM a x LEFT JOIN a y ON x.v = y.id",
        answer: |t| {
            project(&join([&t.a, &t.a], [WIDTH; 2], LEFT, |x, y| equal(&x[V], &y[ID])), &PAIR)
        },
    },
    Case {
        name: "three_way_join",
        sql: "SELECT a.id, b.id i, c.v FROM a LEFT JOIN b ON a.k = b.k JOIN a c ON c.id = a.v",
        answer: |t| {
            let on = |ab: &Row, c: &Row| equal(&ab[V], &c[ID]);
            let rows = join([&a_b(t, LEFT, same_k), &t.a], [2 * WIDTH, WIDTH], INNER, on);
            project(&rows, &[ID, WIDTH + ID, 2 * WIDTH + V])
        },
    },
    Case {
        name: "grouped",
        sql: "SELECT k, count(*) n, count(v), sum(v), min(v), max(v) FROM b GROUP BY k",
        answer: |t| group(&t.b, &[K], usual),
    },
    Case {
        name: "ungrouped",
        sql: "SELECT count(*) n, count(v), sum(v), min(v), max(v) FROM a",
        answer: |t| group(&t.a, &[], usual),
    },
    Case {
        name: "append_only_groups",
        sql: "SELECT k, count(*) n, count(v), sum(v), min(v), max(v), jsonb_agg(id) FROM log GROUP BY k",
        answer: |t| group(&t.log, &[K], |rows| [usual(rows), vec![list(rows, ID)]].concat()),
    },
    Case {
        name: "long_extremes",
        sql: "SELECT k, min(s), max(s) FROM b GROUP BY k",
        answer: |t| group(&t.b, &[K], |rows| vec![min(rows, S), max(rows, S)]),
    },
    Case {
        name: "long_groups",
        sql: "SELECT s, count(*) n, count(v), sum(v), min(v), max(v) FROM b GROUP BY s",
        answer: |t| group(&t.b, &[S], usual),
    },
    Case {
        name: "full_join_of_groups",
        sql: "SELECT x.k, x.t, y.k j, y.t u FROM (SELECT k, sum(v) t FROM a GROUP BY k) x
              FULL JOIN (SELECT k, sum(v) t FROM b GROUP BY k) y ON x.k = y.k",
        answer: |t| join([&sums(&t.a), &sums(&t.b)], [2; 2], FULL, |x, y| equal(&x[0], &y[0])),
    },
    Case {
        name: "lists",
        sql: "SELECT a.id, a.s, jsonb_agg(b.v ORDER BY b.v) l FROM a LEFT JOIN b ON a.k = b.k
              GROUP BY a.id, a.s",
        answer: lists,
    },
    Case {
        name: "list_or_default",
        sql: "SELECT coalesce(jsonb_agg(v ORDER BY v) FILTER (WHERE k = 1), '[]') l FROM b",
        answer: |t| {
            let kept: Vec<_> = t.b.iter().filter(|row| row[K] == Int(1)).cloned().collect();
            vec![vec![if kept.is_empty() { Text("[]".into()) } else { sorted_list(&kept, V) }]]
        },
    },
    Case {
        name: "list_in_an_expression",
        sql: "SELECT k, jsonb_array_length(jsonb_agg(v)) n FROM b GROUP BY k",
        answer: |t| group(&t.b, &[K], |rows| vec![Int(rows.len() as i64)]),
    },
    Case {
        name: "view_on_lists",
        sql: "SELECT l, jsonb_array_length(l) n FROM lists",
        answer: |t| lists(t).iter().map(|row| vec![row[2].clone(), length(&row[2])]).collect(),
    },
    Case {
        name: "groups_of_lists",
        sql: "SELECT l, count(*) FROM view_on_lists GROUP BY l",
        answer: |t| group(&lists(t), &[2], |rows| vec![Int(rows.len() as i64)]),
    },
    Case {
        name: "diamond",
        sql: "SELECT g.k, g.n, f.s FROM grouped g LEFT JOIN filtered f ON f.k = g.k",
        answer: |t| {
            let inputs = [&group(&t.b, &[K], usual)[..], &(CASES[0].answer)(t)];
            project(&join(inputs, [6, 2], LEFT, |g, f| equal(&g[0], &f[0])), &[0, 1, 7])
        },
    },
    Case {
        name: "constants",
        sql: "SELECT c.k, count(a.id) FROM (VALUES (1), (2), (2)) c (k) LEFT JOIN a ON a.k = c.k GROUP BY c.k",
        answer: |t| {
            let constants = [1, 2, 2].map(|k| vec![Int(k)]);
            let rows = join([&constants, &t.a], [1, WIDTH], LEFT, |c, a| equal(&c[0], &a[K]));
            group(&rows, &[0], |rows| vec![count(rows, 1 + ID)])
        },
    },
];
