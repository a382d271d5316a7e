//! What each kind of statement does when it has run before, and when it has been edited.

use freshet_tests::{Scratch, Sql};

use super::{Deployment, options};
use crate::support::{NOTHING, assert_hidden, assert_mentions, refused};

const SCRIPT: &str = "\
CREATE SCHEMA shop;
CREATE TABLE shop.orders (id int PRIMARY KEY, total numeric DEFAULT 0, twice numeric AS total * 2);
CREATE TABLE IF NOT EXISTS totals (id int, total numeric);
ALTER TABLE totals ADD PRIMARY KEY (id);
ALTER TABLE totals ADD COLUMN note text;
CREATE INDEX ON shop.orders (total);
CREATE INDEX by_twice ON shop.orders (twice);
CREATE FUNCTION tax(numeric) RETURNS numeric LANGUAGE SQL AS 'SELECT $1 * 0.25';
CREATE VIEW taxes AS SELECT id, tax(total) FROM shop.orders;
CREATE MATERIALIZED VIEW revenue AS SELECT sum(total) FROM shop.orders;
CREATE SINK copy INTO totals (id, total) AS SELECT id, total FROM shop.orders;
CREATE SINK nowhere FROM revenue WITH (connector = 'blackhole');
CREATE SOURCE ticks (n int) WITH (connector = 'datagen') FORMAT PLAIN ENCODE JSON;
CREATE TABLE fixed AS SELECT 1 AS one;
CREATE DATABASE other;
CREATE USER reader;
GRANT SELECT ON revenue TO reader;
DROP TABLE long_gone;
CREATE SUBSCRIPTION feed FROM revenue WITH (retention = '1 hour');
INSERT INTO shop.orders VALUES (1, 8);
";

const OBJECTS: &str = "SELECT id, name, definition FROM freshet.objects ORDER BY id";

#[test]
fn a_second_start_changes_nothing() {
    let (mut deployment, sql) = Deployment::start(SCRIPT, &[]);
    sql.execute("INSERT INTO shop.orders VALUES (2, 4)");
    let objects = sql.lines(OBJECTS);
    let is_unchanged = |sql: Sql| {
        assert_eq!(sql.lines(OBJECTS), objects);
        assert_eq!(sql.lines("SELECT * FROM revenue, fixed"), ["12|1"]);
    };
    is_unchanged(deployment.deploy(SCRIPT, &[]));
    let respelt = SCRIPT.replace("CREATE", "-- Why.\n create ").replace("SELECT id", "select\n ID");
    is_unchanged(deployment.deploy(&respelt, &[]));
    // As after a restore, nothing says what has been applied, and every object is compared.
    std::fs::remove_file(deployment.server.data_dir().join("init-record")).unwrap();
    is_unchanged(deployment.deploy(SCRIPT, &[]));
}

#[test]
fn edits_are_applied_and_what_was_done_by_hand_stays() {
    let (mut deployment, sql) = Deployment::start(SCRIPT, &[]);
    sql.execute("CREATE OR REPLACE VIEW taxes AS SELECT id, tax(total), 'x' FROM shop.orders");
    sql.execute("DROP INDEX shop.by_twice");
    let edited = SCRIPT
        .replace("DEFAULT 0", "DEFAULT 5")
        .replace("total * 2)", "total * 2, state text DEFAULT 'new')")
        .replace("0.25", "0.5")
        .replace("sum(total) FROM", "sum(total), count(*) FROM")
        .replace("1 hour", "2 days")
        .replace("(n int)", "(first text, n int)")
        .replace("USER reader", "USER reader CREATEDB")
        .replace("CREATE TABLE fixed AS SELECT 1 AS one;", "")
        .replace("(1, 8);", "(1, 8), (2, DEFAULT); INSERT INTO fixed VALUES (2);");
    let sql = deployment.deploy(&edited, &[]);
    assert_eq!(sql.lines("SELECT * FROM shop.orders ORDER BY id"), ["1|8|16|new", "2|5|10|new"]);
    assert_eq!(sql.lines("SELECT * FROM taxes WHERE id = 1"), ["1|4.0|x"]);
    assert_eq!(sql.lines("SELECT * FROM revenue"), ["13|2"]);
    assert_mentions(&sql.lines("SHOW CREATE SUBSCRIPTION feed")[0], "2 days");
    assert_mentions(&sql.lines("SHOW CREATE SOURCE ticks")[0], "(n int, first text)");
    assert_eq!(sql.value("SELECT rolcreatedb FROM pg_roles WHERE rolname = 'reader'"), "t");
    for line in [
        "pipeline.sql:2: updated table \"orders\" in schema \"shop\"",
        "index \"by_twice\" in schema \"shop\" had been dropped, and was created again",
        "table \"fixed\" in schema \"public\" is no longer in the file",
        "table \"fixed\" has no primary key, so each start adds these rows",
    ] {
        assert_mentions(deployment.server.log(), line);
    }
    // What reads a replaced view still agrees with its statement.
    std::fs::remove_file(deployment.server.data_dir().join("init-record")).unwrap();
    let sql = deployment.deploy(&edited.replace("CREATE VIEW taxes", "-- "), &[]);
    assert_eq!(sql.lines("SELECT * FROM revenue"), ["13|2"]);
}

#[test]
fn an_edit_that_cannot_be_applied_stops_the_server_and_changes_nothing() {
    let (mut deployment, sql) = Deployment::start(SCRIPT, &[]);
    let objects = sql.lines(OBJECTS);
    for (old, new, error) in [
        ("id int PRIMARY", "id bigint PRIMARY", ":2: cannot change the type of column \"id\""),
        ("id int PRIMARY KEY", "id int", ":2: cannot change the primary key"),
        ("total * 2", "total * 3", ":2: cannot change the origin of column \"twice\""),
        ("KEY, total", "KEY, early int, total", ":2: cannot change the order of the columns"),
        ("note text", "note int", ":5: cannot change the type of column \"note\""),
        ("(twice)", "(id, twice)", ":7: cannot change the columns of index \"by_twice\""),
        ("total FROM shop.orders", "-total FROM shop.orders", ":11: cannot change the query"),
        ("nowhere FROM revenue", "nowhere FROM totals", ":12: cannot change the query of sink"),
        ("'datagen'", "'datagen', fields.n.min = 1", ":13: cannot change option \"fields.n.min\""),
        ("feed FROM revenue", "feed FROM totals", ":19: cannot change the query of subscription"),
        ("sum(total) FROM", "count(*) FROM", ":10: cannot replace materialized view"),
        ("1 AS one", "2 AS one", ":14: cannot change the query of table \"fixed\""),
        ("CREATE VIEW taxes", "CREATE TABLE IF NOT EXISTS taxes", ":9: relation \"taxes\" already"),
        (
            "DROP TABLE long_gone",
            "CREATE SCHEMA shop",
            ":18: schema \"shop\" is already defined at",
        ),
        ("DROP TABLE long_gone", "ALTER TABLE fixed SWAP WITH totals", ":18: SWAP cannot run"),
        ("DROP TABLE long_gone", "BEGIN", "ends inside a transaction"),
    ] {
        assert!(SCRIPT.contains(old), "{old}");
        assert_mentions(deployment.refusal(&SCRIPT.replace(old, new)), error);
    }
    assert_eq!(deployment.deploy(SCRIPT, &[]).lines(OBJECTS), objects);
}

#[test]
fn only_the_file_reads_the_environment() {
    let script = "CREATE SECRET token AS env('TOKEN');
                  CREATE TABLE settings (name text PRIMARY KEY, value text);
                  INSERT INTO settings VALUES ('motto', env('MOTTO')), ('plain', 'env(''MOTTO'')');
                  CREATE USER ann CREATECONNECTOR PASSWORD env('ANN');";
    let motto = "it's \\ two\nlines'); DROP TABLE settings; --";
    let variables = |password| [("TOKEN", "token-5e1d"), ("MOTTO", motto), ("ANN", password)];
    let (mut deployment, sql) = Deployment::start(script, &variables("first-77ab"));
    assert_eq!(sql.lines("SELECT value FROM settings ORDER BY name"), [motto, "env('MOTTO')"]);
    assert_mentions(refused(&sql, "CREATE SECRET mine AS env('TOKEN')", "42501"), "--init");
    refused(&sql, "SELECT env('TOKEN')", "42883");
    assert_hidden("token-5e1d", &deployment.server, &["SHOW SECRETS"]);

    let sql = deployment.deploy(script, &variables("second-77ab"));
    let log_in = |password| Sql::connect(deployment.server.config().user("ann").password(password));
    assert!(log_in("first-77ab").is_err());
    let sending = "CREATE CONNECTION c WITH (type = 'redis', redis.url = SECRET token)";
    sql.execute("GRANT CREATE ON SCHEMA public TO ann");
    assert_mentions(refused(&log_in("second-77ab").unwrap(), sending, "42501"), "secret token");
    assert_eq!(sql.lines("SHOW CONNECTIONS"), NOTHING);
    assert_hidden("77ab", &deployment.server, &[]);

    let files = Scratch::new("init");
    let refusal = |script: &str, variables| options(&files, script, variables).refusal().log;
    let some = [("TOKEN", "token-5e1d"), ("MOTTO", motto), ("ANN", "")];
    assert_mentions(refusal(script, &some[..1]), ":3: environment variable MOTTO is not set");
    assert_mentions(refusal(script, &some), ":4: environment variable ANN is empty");
    // A value of several lines moves no later line.
    assert_mentions(refusal("SELECT env('MOTTO');\nSELEC", &some), "pipeline.sql:2: syntax error");
}
