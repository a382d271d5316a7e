//! The formats and their options give what PostgreSQL gives.

use freshet_tests::{Postgres, Server};

use super::SAMPLES;
use crate::network::raw::{Raw, Replies};
use crate::support::start;

/// A connection to Freshet and one to PostgreSQL.
struct Both {
    ours: Raw,
    theirs: Raw,
    _server: Server,
}

impl Both {
    fn start(setup: &str) -> Option<Both> {
        let (oracle, (server, sql)) = (Postgres::shared()?.database(), start());
        oracle.execute(setup);
        sql.execute(setup);
        Some(Both { ours: Raw::beside(&sql), theirs: Raw::beside(&oracle), _server: server })
    }

    #[track_caller]
    fn same_output(&mut self, statement: &str) -> Vec<u8> {
        let (ours, theirs) = (self.ours.query(statement), self.theirs.query(statement));
        assert_eq!(theirs.error('M'), "", "{statement}");
        let shown = |replies: &Replies| -> Vec<String> {
            replies.0.iter().map(|(kind, body)| format!("{kind} {}", body.escape_ascii())).collect()
        };
        assert_eq!(shown(&ours), shown(&theirs), "{statement}");
        theirs.bodies(b'd').concat()
    }

    /// Loads data into `t`, whole and then byte by byte, for the same rows or the same error.
    #[track_caller]
    fn same_input(&mut self, clauses: &str, data: &[u8]) {
        let statement = format!("COPY t {clauses}");
        for piece_bytes in [usize::MAX, 1] {
            let [ours, theirs] = [&mut self.ours, &mut self.theirs].map(|raw| {
                raw.query("DELETE FROM t");
                let replies = raw.copy_in(&statement, data, piece_bytes);
                let rows = raw.query("COPY (SELECT * FROM t ORDER BY 1, 2) TO STDOUT");
                let [tag, rows] = [replies.bodies(b'C'), rows.bodies(b'd')]
                    .map(|bodies| bodies.concat().escape_ascii().to_string());
                (replies.error('C'), replies.error('M'), tag, rows)
            });
            assert_eq!(ours, theirs, "{statement} with {}", data.escape_ascii());
        }
    }
}

#[test]
fn every_type_goes_out_and_in_as_in_postgresql() {
    let columns = SAMPLES.iter().enumerate().map(|(n, (name, _))| format!("c{n} {name}"));
    let columns = columns.collect::<Vec<_>>().join(", ");
    let values = SAMPLES.map(|(_, text)| format!("'{text}'")).join(", ");
    let Some(mut both) = Both::start(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, {columns});
         INSERT INTO t VALUES (1, {values}); INSERT INTO t (id) VALUES (2)"
    )) else {
        return;
    };
    for options in [
        "",
        "(HEADER, DELIMITER '|', NULL 'nothing')",
        "(FORMAT csv)",
        "(FORMAT csv, HEADER true, DELIMITER ';', QUOTE '''', ESCAPE '\\', NULL 't')",
        "WITH DELIMITER AS '-' NULL AS '' CSV HEADER QUOTE AS '|' ENCODING 'UTF-8'",
        "(FORMAT binary)",
        "BINARY",
    ] {
        let data = both.same_output(&format!("COPY t TO STDOUT {options}"));
        both.same_input(&format!("FROM STDIN {options}"), &data);
    }
}

#[test]
fn queries_and_options_go_out_as_in_postgresql() {
    let Some(mut both) = Both::start(
        r#"CREATE TABLE t (id int PRIMARY KEY, "a,b" text, twice int GENERATED ALWAYS AS (id * 2) STORED);
           INSERT INTO t VALUES (1, '\.'), (2, ''), (3, NULL), (4, ' x ');
           CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM t"#,
    ) else {
        return;
    };
    for statement in [
        "COPY t TO STDOUT CSV HEADER",
        "COPY m TO STDOUT",
        "COPY public.t (\"a,b\") TO STDOUT (FORMAT csv)",
        "COPY t (\"a,b\", id) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE *)",
        "COPY t TO STDOUT CSV FORCE QUOTE id",
        "COPY t TO STDOUT USING DELIMITERS ',' WITH NULL AS 'none'",
        "COPY BINARY t TO STDOUT",
        "COPY (SELECT * FROM t WHERE false) TO STDOUT (FORMAT binary)",
        "COPY (SELECT * FROM t WHERE false) TO STDOUT WITH (FORMAT 'csv', HEADER on)",
        "COPY (WITH w AS (SELECT ROW(1, 'a b') r) SELECT r, twice FROM w, t ORDER BY id DESC) TO STDOUT",
        "COPY (VALUES (1), (2)) TO STDOUT; COPY (SELECT generate_series(1, 9000)) TO STDOUT",
    ] {
        both.same_output(statement);
    }
}

#[test]
fn input_is_read_or_refused_as_in_postgresql() {
    let setup = "CREATE TABLE t (a varchar(12) NOT NULL, b text DEFAULT 'unset')";
    let Some(mut both) = Both::start(setup) else { return };
    let cases: [(&str, &[&[u8]]); 9] = [
        (
            "",
            &[
                b"",
                b"a\tb",
                b"a\t\\N\nb\t\\\\N\n",
                b"\\101\\x41\\x4g\\xg\t\\1011\\q\\\t\\\nz\n",
                b"a\tb\\",
                b"a\tb\r\nc\td\r\n\\.\r\n",
                b"a\tb\rc\td\r",
                b"a\tb\nc\td\r\n",
                b"a\tb\r\nc\td\n",
                b"a\n",
                b"a\tb\tc\n",
                b"\\N\tb\n",
                b"a\t\\0\n",
                b"a\t\\377\n",
                b"a\t\xe9t\xe9\n",
                b"much too long for it\tb\n",
                b"a\tb\n\nc\td\n",
            ],
        ),
        (
            "CSV",
            &[
                b"a,\nb,\"\"\n",
                b"\"a\"\"b\",\"c\r\nd\"\r\n",
                b" \"a\" b,x\"y,z\"\n",
                b"a,\"b\n",
                b"a,b\rc,d",
                b"a,b\nc,d\re\n",
                b"\\.,\\N\n",
            ],
        ),
        (
            "(FORMAT csv, ESCAPE '\\')",
            &[b"\"a\\\"b\",\"\\\\\"\n", b"a\\,\"\\x\"\"\"\n", b"a,\"b\\\""],
        ),
        ("(FORMAT csv, FORCE_NULL (b), FORCE_NOT_NULL (a), FREEZE false)", &[b",\"\"\n\"\",\n"]),
        ("CSV NULL 'x' FORCE NOT NULL a, b FORCE NULL b", &[b"x,x\na,\"x\"\n"]),
        ("(FORMAT csv, DEFAULT 'D')", &[b"a,D\nb,\"D\"\nc,\n", b"D,b\n"]),
        ("(DEFAULT '\\D', HEADER, ON_ERROR stop)", &[b"anything\na\t\\D\nb\t\\\\D\n", b""]),
        ("(FORMAT csv, HEADER match)", &[b"a,\"b\"\n1,2\n", b"b,a\n", b"a\n"]),
        (
            "BINARY",
            &[
                b"",
                b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\x02xy\0\x02\0\0\0\x01a\xff\xff\xff\xff",
                b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x01",
                b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\xff\xffx",
                b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\x05a",
                b"PGCOPY\n\xff\r\n\0\0\x02\0\0\0\0\0\0",
            ],
        ),
    ];
    for (options, inputs) in cases {
        inputs.iter().for_each(|data| both.same_input(&format!("FROM STDIN {options}"), data));
    }
    both.same_input("(a) FROM STDIN", b"x\n\ny\n\n");
    both.same_input("(b, a) FROM STDIN", b"x\ty\n");
}

#[test]
fn wrong_options_are_refused_as_in_postgresql() {
    let setup = "CREATE TABLE t (a int, b int, c int GENERATED ALWAYS AS (a) STORED)";
    let Some(mut both) = Both::start(setup) else { return };
    let either = [
        "(FORMAT yaml)",
        "(COLOUR 'red')",
        "(HEADER, HEADER)",
        "CSV BINARY",
        "(HEADER maybe)",
        "(NULL)",
        "(DELIMITER ',,')",
        "(DELIMITER E'\\n')",
        "(DELIMITER 'a')",
        "(NULL E'\\r')",
        "(QUOTE '\"')",
        "(FORMAT binary, DELIMITER ',')",
        "(FORMAT binary, HEADER)",
        "CSV QUOTE ','",
        "CSV NULL 'a,b'",
        "CSV NULL '\"'",
        "(FORCE_NULL (a))",
    ];
    let either =
        either.iter().flat_map(|o| [format!("t TO STDOUT {o}"), format!("t FROM STDIN {o}")]);
    let others = [
        "t FROM STDIN CSV FORCE QUOTE *",
        "t FROM STDIN (DEFAULT '\\N')",
        "t TO STDOUT CSV FORCE NULL a",
        "t TO STDOUT (HEADER match)",
        "t TO STDOUT (DEFAULT 'd')",
        "t TO STDOUT (FREEZE)",
        "t (a) TO STDOUT CSV FORCE QUOTE b",
        "t (c) FROM STDIN",
        "t (a, a) FROM STDIN",
        "t (z) TO STDOUT",
        "missing FROM STDIN",
        "(SELECT 1 / (3 - n) FROM generate_series(1, 5) n) TO STDOUT",
    ];
    for statement in either.chain(others.map(String::from)) {
        let [ours, theirs] = [&mut both.ours, &mut both.theirs].map(|raw| {
            let replies = raw.copy_in(&format!("COPY {statement}"), b"", 1);
            (replies.error('C'), replies.error('M'))
        });
        assert_ne!(theirs.0, "", "{statement}");
        assert_eq!(ours, theirs, "{statement}");
    }
}
