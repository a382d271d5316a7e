//! What earlier releases have stored opens whole, and goes on. The files are in `tests/formats`.

use std::path::{Path, PathBuf};
use std::process::Command;

use freshet_tests::{Postgres, Redis, Scratch, Server, Sql, freshet_binary};

use crate::support::{repository, statements};

const RELATIONS: [&str; 9] = [
    "users",
    "orders",
    "documents",
    "totals",
    "largest",
    "running",
    "strangers",
    "above_average",
    "everyone",
];

fn format_1(name: &str) -> PathBuf {
    repository().join("tests/formats/1").join(name)
}

fn run(sql: &Sql, script: &str) {
    statements(script).iter().for_each(|statement| _ = sql.execute(&statement.text));
}

/// `written` says whether the directory has had `writes.sql`.
fn assert_whole(data_dir: &Path, written: bool) {
    let Some((postgres, redis)) = Postgres::shared().zip(Redis::start()) else { return };
    let read = |name| std::fs::read_to_string(format_1(name)).unwrap();
    let (expected, writes) = (postgres.database(), read("writes.sql"));
    run(&expected, &read("portable.sql").replace("MATERIALIZED VIEW", "VIEW"));
    if written {
        run(&expected, &writes);
    }
    let server = Server::options().data_dir(data_dir).start();
    let sql = server.client();
    // The second time shows the operators' state, and not only the rows.
    for _ in 0..2 {
        for query in RELATIONS.iter().chain(&["orders WHERE user_id = 7"]) {
            let query = format!("SELECT * FROM {query}");
            assert_eq!(sql.sorted_rows(&query), expected.sorted_rows(&query), "{query}");
        }
        [&sql, &expected].into_iter().for_each(|sql| run(sql, &writes));
    }

    // The first is late, and the second closes a window that has two rows.
    sql.execute("INSERT INTO payments VALUES (8, '2025-03-01 12:00:20'), (16, '2025-03-01 12:03')");
    assert_eq!(sql.lines("SELECT sum FROM takings ORDER BY window_start"), ["1", "6"]);

    sql.execute(&format!("ALTER SINK names CONNECTOR WITH (redis.url = '{}')", redis.url()));
    run(&sql, "ALTER SINK names RESUME;\nFLUSH ALL;\n");
    let delivered = redis.contents().into_iter().map(|(id, name)| format!("{id}|{name}"));
    let names = expected.lines("SELECT id, name FROM users ORDER BY id::text COLLATE \"C\"");
    assert_eq!(Vec::from_iter(delivered), names);
    assert_eq!(sql.lines("TABLE counted"), ["100|5050"]);

    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR changes SINCE begin()");
    let deletions = sql.lines("FETCH ALL FROM c").into_iter().filter(|it| it.contains("|Delete|"));
    assert_eq!(deletions.count(), 2 + usize::from(written));

    let reader = Sql::connect(server.config().user("reader").password("kept")).unwrap();
    assert_eq!(reader.value("SELECT count(*) > 0 FROM totals"), "t");
    assert_eq!(reader.error("TABLE users").code().code(), "42501");
}

#[test]
fn a_data_directory_of_format_1_opens_and_goes_on() {
    let scratch = Scratch::new("format");
    let data_dir = scratch.join("data");
    let copied = Command::new("cp").arg("-R").arg(format_1("data")).arg(&data_dir).status();
    assert!(copied.unwrap().success());
    assert_whole(&data_dir, true);
}

#[test]
fn a_backup_of_format_1_is_restored_and_goes_on() {
    let scratch = Scratch::new("format");
    let (data_dir, mut restore) = (scratch.join("data"), Command::new(freshet_binary()));
    restore.env_clear().arg("restore").arg(format_1("backup")).arg("--data-dir").arg(&data_dir);
    let output = restore.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_whole(&data_dir, false);
}
