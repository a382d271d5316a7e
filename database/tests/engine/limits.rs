//! What goes wrong in one view, or one row, stays there.

use crate::harness::{Harness, ROOMY, connect, run, wait_until};

#[test]
fn errors_are_all_counted_and_the_newest_kept() {
    let mut harness = Harness::new(1, ROOMY);
    harness
        .rows("CREATE TABLE t (n int, d int); CREATE MATERIALIZED VIEW v AS SELECT n / d q FROM t");
    for part in [0..700, 700..1900] {
        let values: Vec<_> = part.map(|n| format!("({n}, 0)")).collect();
        harness.rows(&format!("INSERT INTO t VALUES {}", values.join(",")));
    }
    harness.rows("DELETE FROM t");
    harness.restart(1, ROOMY);
    assert_eq!(harness.value("SELECT errors FROM freshet.views"), "1900");
    assert_eq!(harness.value("SELECT count(*) FROM freshet.errors"), "1000");
    assert!(harness.value("SELECT payload FROM freshet.errors LIMIT 1").contains("900"));
}

#[test]
fn a_runaway_join_fails_alone_and_names_its_key() {
    // The limit follows the memory, which lets this test reach it quickly.
    let mut harness = Harness::new(2, 1 << 20);
    harness.rows(
        "CREATE TABLE t (k int, n int);
         CREATE MATERIALIZED VIEW pairs AS SELECT x.n, y.n m FROM t x JOIN t y USING (k);
         CREATE MATERIALIZED VIEW above AS SELECT count(*) FROM pairs;
         CREATE MATERIALIZED VIEW beside AS SELECT count(*) FROM t",
    );
    let values: Vec<_> = (0..400).map(|n| format!("(77, {n})")).collect();
    harness.rows(&format!("INSERT INTO t VALUES {}", values.join(",")));
    for expected in ["401", "402"] {
        for view in ["pairs", "above"] {
            let error = run(&mut harness.session, &format!("SELECT * FROM {view}")).unwrap_err();
            assert_eq!(error.state.code(), "54000");
            assert!(error.message.contains("join key (77)"), "{error}");
        }
        harness.rows("INSERT INTO t VALUES (1, 1)");
        assert_eq!(harness.value("SELECT * FROM beside"), expected);
        harness.restart(2, ROOMY);
    }
    harness.rows("DROP MATERIALIZED VIEW pairs CASCADE");
    assert_eq!(harness.value("SELECT name FROM freshet.views"), "beside");
}

#[test]
fn closing_interrupts_an_endless_query_and_an_endless_epoch() {
    let mut harness = Harness::new(2, ROOMY << 10);
    let values: Vec<_> = (0..3000).map(|n| format!("({n})")).collect();
    harness.rows(&format!("CREATE TABLE t (n int); INSERT INTO t VALUES {}", values.join(",")));
    let query = "SELECT sum(a.n + b.n + c.n + d.n) FROM t a, t b, t c, t d";
    let statements = [query.to_owned(), format!("CREATE MATERIALIZED VIEW v AS {query}")];
    let threads = statements.map(|sql| {
        let mut session = connect(&harness.database);
        std::thread::spawn(move || run(&mut session, &sql))
    });
    // Either statement must fail alike whether or not it has begun.
    harness.rows("SELECT count(*) FROM t a, t b WHERE a.n < 100");
    harness.database.close().unwrap();
    for thread in threads {
        assert_eq!(thread.join().unwrap().unwrap_err().state.code(), "57P01");
    }
}

#[test]
fn a_write_sent_while_closing_is_answered() {
    for _ in 0..10 {
        let mut harness = Harness::new(1, ROOMY);
        harness.rows("CREATE TABLE t (n int)");
        let writers = [(); 4].map(|()| {
            let mut session = connect(&harness.database);
            std::thread::spawn(move || {
                loop {
                    if let Err(error) = run(&mut session, "INSERT INTO t VALUES (1)") {
                        return error;
                    }
                }
            })
        });
        wait_until("they are writing", || harness.value("SELECT count(*) > 8 FROM t") == "t");
        harness.database.close().unwrap();
        for writer in writers {
            assert_eq!(writer.join().unwrap().state.code(), "57P01");
        }
    }
}

#[test]
fn a_join_without_keys_is_limited_by_what_it_gives_and_not_by_what_it_tests() {
    let mut harness = Harness::new(2, 1 << 20);
    let ranges = "SELECT x.n FROM t x JOIN t y ON x.n BETWEEN y.n AND y.n + 1";
    harness.rows(&format!("CREATE TABLE t (n int); CREATE MATERIALIZED VIEW live AS {ranges}"));
    harness.rows("INSERT INTO t SELECT generate_series(1, 400)");
    harness.rows(&format!("CREATE MATERIALIZED VIEW later AS {ranges}"));
    for view in ["live", "later"] {
        assert_eq!(harness.value(&format!("SELECT count(*) FROM {view}")), "799");
    }
}
