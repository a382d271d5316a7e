//! Files as people save them: each loads, or says where it does not fit and what to do.

use std::process::Command;

use freshet_tests::{Postgres, Scratch};

use crate::network::raw::Raw;
use crate::support::{NOTHING, assert_mentions, refused, start};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, name text, price numeric(6,2), day date)";

#[test]
fn a_spreadsheets_csv_goes_in_and_out_through_psql() {
    let Some(postgres) = Postgres::shared() else { return };
    let ((server, sql), scratch) = (start(), Scratch::new("copy"));
    sql.execute(TABLE);
    scratch.write(
        "in.csv",
        "\u{feff}\"id\",name,price,day\r\n1,\"Zoë, \"\"Z\"\"\nSmith\",1.5,2024-01-31\r\n2,,,\n\r\n\r\n",
    );
    // Before version 18, psql passes on the line that ends the data in a script.
    scratch.write(
        "script.sql",
        "\\copy t FROM 'in.csv' (FORMAT csv, HEADER match)\n\
         COPY t (id) FROM STDIN CSV;\n3\n\\.\n\
         \\copy t TO 'out.csv' CSV\n",
    );
    let target = format!("host=127.0.0.1 port={} user=root dbname=dev", server.port());
    let mut psql = Command::new(postgres.psql());
    psql.env_clear().current_dir(scratch.path()).args([&target, "-Xf", "script.sql"]);
    let output = psql.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "COPY 2\nCOPY 1\nCOPY 3\n", "{output:?}");
    assert_eq!(
        std::fs::read_to_string(scratch.join("out.csv")).unwrap(),
        "1,\"Zoë, \"\"Z\"\"\nSmith\",1.50,2024-01-31\n2,,,\n3,,,\n"
    );
    let marked = Raw::beside(&sql).copy_in("COPY t (id) FROM STDIN CSV", b"4\n\\.\n", 1);
    assert_eq!(marked.bodies(b'C'), [b"COPY 1\0"]);
}

#[test]
fn a_misfit_is_located_and_explained_and_loads_nothing() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    let mut raw = Raw::beside(&sql);
    let late = (1..=5000).map(|id| format!("{id},a,1,\n")).collect::<String>() + ",a,1,\nx,,,\n";
    let cases: [(&str, &[u8], &str, &str); 22] = [
        ("CSV", b"1;a;1,5;2024-01-31\n", "line 1:", "DELIMITER ';'"),
        ("CSV", b"1\ta\t1\t\n", "line 1:", "DELIMITER E'\\t'"),
        ("", b"1,a,1,\n", "line 1:", "FORMAT csv"),
        ("CSV", b"sep=;\n1;a;1;\n", "line 1:", "Remove this line"),
        ("CSV", b"Prices in May\n1,a,1,\n", "line 1:", "title"),
        ("CSV", b"ID,name,price,day\n", "line 1, column id: \"ID\"", "add HEADER"),
        ("CSV HEADER", b"Prices,,,\nid,name,price,day\n", "line 2, column id", "names the columns"),
        ("CSV", b"\xff\xfe1\0,\0", "line 1", "UTF-8"),
        ("CSV", b"PK\x03\x04", "line 1", "as CSV"),
        ("CSV", b"1,a,1,\n2,Zo\xeb,1,\n", "line 2, column name", "Latin-1"),
        ("CSV", b"1,\"a\nb\",1,\n2,a,\"1,5\",\n", "line 3, column price: \"1,5\"", "decimal comma"),
        ("CSV", b"1,a,1,5,2024-01-31\n", "line 1:", "decimal comma"),
        ("CSV", b"1,a,$5,\n", "line 1, column price", "currency"),
        ("CSV", b"1,a,12345,\n", "line 1, column price", "numeric(6,2)"),
        ("CSV", b"1,a,N/A,\n", "line 1, column price", "NULL 'N/A'"),
        ("CSV", b"1,a,\"\",\n", "line 1, column price", "FORCE_NULL (price)"),
        ("CSV", b"1,a,1,31/01/2024\n", "line 1, column day", "DMY"),
        ("CSV", b"1,a,1,\n\n2,a,1,\n", "line 2:", "Blank lines"),
        ("CSV", b"1,a,1,\n,,,\n", "line 2", "no values"),
        ("CSV", b"1,a,1,\n2,5\" disk,1,\n3,a,1,\n", "line 2:", "never closed"),
        ("CSV", b"1,a,1,\n\\.\n2,a,1,\n", "line 2:", "Remove the line"),
        ("CSV", late.as_bytes(), "line 5001", "a value on every line"),
    ];
    for (options, data, place, hint) in cases {
        let replies = raw.copy_in(&format!("COPY t FROM STDIN {options}"), data, 1000);
        assert_mentions(replies.error('W'), format!("COPY t, {place}"));
        assert_mentions(replies.error('H'), hint);
        assert_eq!(sql.lines("SELECT * FROM t"), NOTHING);
    }
}

#[test]
fn input_that_loads_in_a_surprising_way_gets_a_notice() {
    let (_server, sql) = start();
    sql.execute("CREATE TABLE t (first text, last text)");
    let mut raw = Raw::beside(&sql);
    let mut notices = |options: &str, data: &[u8]| {
        let replies = raw.copy_in(&format!("COPY t FROM STDIN {options}"), data, 100);
        assert_eq!(replies.bodies(b'C'), [b"COPY 1\0"]);
        String::from_utf8(replies.bodies(b'N').concat()).unwrap()
    };
    assert_mentions(notices("CSV", b"First,Last\n"), "add HEADER");
    assert_mentions(notices("CSV HEADER", b"last,first\na,b\n"), "goes to column \"first\"");
    assert_mentions(notices("CSV", b"a,5\" disk\nb,8\" disk\n"), "joins the next line");
    assert_eq!(notices("CSV", b"a,\"two\nlines\"\n"), "");
    assert_eq!(notices("CSV HEADER", b"given,family\na,b\n"), "");
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let (_server, sql) = start();
    sql.execute(TABLE);
    for (statement, name, hint) in [
        ("COPY t FROM 'rows.csv'", "from a file on the server", "\\copy"),
        ("COPY t TO 'rows.csv' CSV", "to a file on the server", "\\copy"),
        ("COPY t FROM PROGRAM 'true'", "from a program on the server", "\\copy"),
        ("COPY t FROM STDIN (ENCODING 'latin1')", "latin1", "iconv"),
        ("COPY t FROM STDIN (ON_ERROR ignore)", "ON_ERROR", "all its rows or none"),
        ("COPY t FROM STDIN WHERE id > 1", "WHERE", "INSERT ... SELECT"),
        ("COPY (DELETE FROM t RETURNING *) TO STDOUT", "DELETE", "by itself"),
    ] {
        let error = refused(&sql, statement, "0A000");
        assert_mentions(error.message(), name);
        assert_mentions(error.hint().unwrap(), hint);
    }
}
