//! COPY, compared with PostgreSQL's message by message.

mod formats;
mod misfits;
mod writes;

/// Each type, with a value that is awkward to write.
pub const SAMPLES: [(&str, &str); 31] = [
    ("boolean", "true"),
    ("smallint", "-32768"),
    ("int", "2147483647"),
    ("bigint", "-9007199254740993"),
    ("real", "1.1"),
    ("double precision", "-1e300"),
    ("numeric", "-123456789012345678901234567890.00100"),
    ("numeric(5,2)", "1.005"),
    ("text", "Zoë said \"a,b\";\tc|d\\N\r\n\\.\n\u{8}\u{b}\u{c}\u{1} "),
    ("varchar(5)", ""),
    ("char(3)", "é"),
    ("bytea", "\\x00ff5c0a"),
    ("date", "0044-03-15 BC"),
    ("time", "23:59:59.999999"),
    ("timestamp", "1969-07-20 20:17:40.5"),
    ("timestamptz", "2024-01-02 03:04:05+02"),
    ("interval", "1 year -2 days 03:00:00.5"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", "{\"a\":\n \"\\\\\"}"),
    ("jsonb", r#"{"b": [1.50, null], "aa": "x\ny"}"#),
    ("oid", "4294967295"),
    ("name", "a name"),
    ("\"char\"", "x"),
    ("int[]", "{1,NULL,-3}"),
    ("bigint[][]", "{{1,2},{3,4}}"),
    ("text[]", r#"{"a b","",NULL,"\\","\""}"#),
    ("numeric[]", "{}"),
    ("bytea[]", r#"{"\\x00"}"#),
    ("timestamptz[]", "{infinity}"),
    ("interval[]", "{1 day}"),
    ("jsonb[]", r#"{"[1, 2]"}"#),
];
