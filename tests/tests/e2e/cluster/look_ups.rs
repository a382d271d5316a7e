//! Look-ups, which the node that a client is connected to answers from the node that has the row.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use freshet_tests::{Cluster, Signal, Sql, wait_until};

use super::{Ending, GROUPS, fill, wait_for_status};
use crate::protocol::transcript::{Transcriber, compare_on};
use crate::support::{assert_mentions, refused};

fn total_of(group: impl ToString) -> String {
    format!("SELECT total FROM totals WHERE grp = {}", group.to_string())
}

#[test]
fn a_look_up_needs_only_the_node_that_holds_its_row() {
    let mut cluster = Cluster::start(3);
    let sql = cluster.client();
    fill(&sql);
    sql.execute(
        "CREATE MATERIALIZED VIEW lists AS
         SELECT grp, jsonb_agg(amount) AS amounts FROM items GROUP BY grp",
    );
    let held_by = [1, 2].map(|node| {
        cluster[node].kill();
        wait_for_status(&cluster, node, "unreachable");
        assert_mentions(sql.error("SELECT * FROM totals").message(), format!("node {node}"));
        let lost = Vec::from_iter((1..=GROUPS).filter(|&it| sql.try_rows(&total_of(it)).is_err()));
        assert!((GROUPS / 6..GROUPS / 2).contains(&lost.len()), "node {node} holds {lost:?}");
        cluster.restart(node);
        lost
    });
    assert!(held_by[0].iter().all(|group| !held_by[1].contains(group)));

    let mut client = Transcriber::to(&cluster[1]);
    client.say(&format!("> P named {} | S", total_of("$1")));
    let mut look_up = |group: usize| {
        let (total, list) = (format!("D {}", 2 * group), format!("D [{group}, {group}]"));
        for (line, row) in [
            (total_of(group), &total),
            (format!("> B - named {group} | E - | S"), &total),
            (format!("> P - {} | B - - {group} | D P - | E - | S", total_of("$1")), &total),
            (format!("SELECT amounts FROM lists WHERE grp = {group} LIMIT 1"), &list),
        ] {
            let answers = client.say(&line);
            assert!(answers.contains(row), "{line}: {answers:?}");
        }
    };
    for (hung, groups) in [(0, &held_by[1]), (2, &held_by[0])] {
        cluster[hung].signal(Signal::Stop);
        groups.iter().take(3).for_each(|&group| look_up(group));
    }
}

#[test]
fn a_client_cannot_tell_which_node_has_answered() {
    let cluster = Cluster::start(2);
    compare_on(
        &cluster[1],
        "CREATE TABLE t (id int, at timestamptz); CREATE SCHEMA other
         INSERT INTO t VALUES (1, '2024-01-02 03:04+00'), (2, NULL), (2, '2024-02-01 00:00+00')
         CREATE MATERIALIZED VIEW v AS SELECT id, count(*) AS n, max(at) AS at FROM t GROUP BY id
         CREATE MATERIALIZED VIEW other.v AS SELECT id, -count(*) AS n FROM t GROUP BY id
         SET TimeZone = 'UTC'
         > P s SELECT n, at FROM v WHERE id = $1 | P n SELECT n FROM v WHERE id = $1 | S
         > B - s 1 | E - | S | Bb - s 2 | D P - | E - | S | B - s 3 | D S s | E - | S
         > B - s 1 | E - 1 | S | B - s 1 | E - 2 | S | B - s x | E - | S | B - s 1 2 | E - | S
         > P - SELECT 'older' | S
         > P - SELECT n FROM v WHERE id = $1 | B - - 1 | E - | S
         > B - - 2 | E - | S
         SELECT 6 / (n - 1) AS ratio FROM v WHERE id = 2
         > B - - 2 | E - | S
         SELECT 6 / (n - 1) AS ratio FROM v WHERE id = 1
         SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'ISO, DMY'
         > B - s 1 | E - | S
         SELECT at > '01/02/2024' AS late, current_setting('DateStyle') FROM v WHERE id = 1
         SELECT at > '01/02/2024' AS late FROM v WHERE id = 1
         SET search_path = other, public
         > B - n 2 | E - | S
         > B - s 2 | E - 1 | S | C S s | S
         > B - s 2 | E - | S
         CREATE TEMPORARY TABLE v AS SELECT 2 AS id, 7::bigint AS n
         SELECT n FROM v WHERE id = 2
         DISCARD TEMP; DEALLOCATE n; PREPARE n (int) AS SELECT $1
         > B - n 2 | E - | S
         BEGIN; TABLE nothing
         SELECT n FROM v WHERE id = 2
         ROLLBACK
         SELECT n FROM v WHERE id = 2
         other: DROP MATERIALIZED VIEW other.v
         SELECT n FROM v WHERE id = 2",
    );
}

#[test]
fn a_look_up_on_any_node_sees_all_that_was_acknowledged_or_shown_before_it() {
    let cluster = Cluster::start(3);
    let clients = [0, 1, 2].map(|node| cluster[node].client());
    fill(&clients[0]);
    let total =
        |sql: &Sql, group| sql.value(&total_of(group)).parse::<usize>().unwrap() - 2 * group;
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _ending = Ending(&is_over);
        scope.spawn(|| {
            let (readers, mut seen) = ([0, 1, 2].map(|node| cluster[node].client()), 0);
            for turn in (0..).take_while(|_| !is_over.load(SeqCst)) {
                let now = total(&readers[turn % 3], 1 + turn % 7);
                assert!(std::mem::replace(&mut seen, now) <= now, "node {} went back", turn % 3);
            }
        });
        for step in 1..=100 {
            clients[0].execute("INSERT INTO items SELECT generate_series(1, 7), 1");
            assert_eq!(total(&clients[1 + step % 2], 1 + step % 7), step);
        }
    });
}

#[test]
fn a_look_up_loses_its_privileges_at_once() {
    let cluster = Cluster::start(2);
    let root = cluster.client();
    fill(&root);
    root.execute("CREATE USER ann; GRANT SELECT ON totals TO ann");
    let ann = Sql::connect(cluster[1].config().user("ann")).unwrap();
    let look_up = "SELECT total FROM public.totals WHERE grp = 1";
    for privilege in ["SELECT ON totals", "USAGE ON SCHEMA public"] {
        assert_eq!(ann.value(look_up), "2");
        root.execute(&format!("REVOKE {privilege} FROM ann, PUBLIC"));
        refused(&ann, look_up, "42501");
        root.execute(&format!("GRANT {privilege} TO ann"));
    }
}

#[test]
fn the_look_ups_of_every_node_are_timed() {
    let cluster = Cluster::start(2);
    let (sql, other) = (cluster.client(), cluster[1].client());
    fill(&sql);
    (1..=GROUPS).for_each(|group| drop(other.value(&total_of(group))));
    let (timed, mut own) = ("SELECT sum(count) FROM freshet.latencies WHERE kind = 'query'", 0..);
    wait_until("them to count", || sql.value(timed) == (GROUPS + own.next().unwrap()).to_string());
}
