//! Values at the edges of each type, as the text that its input function reads.

/// The types that a polymorphic parameter is given.
pub const ELEMENT_TYPES: [&str; 12] = [
    "int4",
    "int4",
    "int8",
    "text",
    "text",
    "numeric",
    "float8",
    "bool",
    "timestamptz",
    "interval",
    "jsonb",
    "bpchar",
];

const DOCUMENTS: &str = r#"null ; true ; 0 ; -1.50 ; 1e3 ; "" ; "a" ; "1" ; "é\n\"" ; [] ; {} ; [1, 2, 3] ;
    ["a", "b"] ; [null] ; [[1], {"a": [2, null]}] ; {"a": 1} ; {"a": null, "b": {"a": "x"}} ;
    {"b": 2, "a": [1, 2.0, "a"], "b": 3} ; {"a": {"b": {"c": null}}, "1": []} ; 99999999999999999999"#;

const MOMENTS: &str = "infinity ; -infinity ; 2000-01-01 ; 1970-01-01 00:00:00.000001 ;
    2024-02-29 23:59:59.999999 ; 2024-03-10 02:30 ; 2024-11-03 01:30 ; 2023-12-31 12:00 ;
    2021-01-03 04:05:06.5 ; 1883-11-18 12:00 ; 0001-01-01 ; 0001-12-31 23:00 BC ; 4713-01-01 BC ;
    294276-12-30 12:00 ; 9999-12-31 23:59:59";

/// Values are parted by ` ; `, so that they can hold commas and quotes.
fn list(of: &str) -> &'static str {
    match of {
        "bool" => "t ; f",
        "int2" => "0 ; 1 ; -1 ; 2 ; 7 ; 15 ; 32767 ; -32768",
        "int4" => "0 ; 1 ; 1 ; -1 ; 2 ; 2 ; 3 ; -3 ; 5 ; 12 ; 31 ; 64 ; 2024 ; 2147483647 ; -2147483648",
        "int8" => "0 ; 1 ; -1 ; 2 ; 9 ; 63 ; 4294967296 ; 9223372036854775807 ; -9223372036854775808",
        "float4" => "0 ; -0 ; 1 ; -1.5 ; 0.1 ; 2.5 ; 1e-45 ; 3.4e38 ; 16777217 ; NaN ; Infinity ; -Infinity",
        "float8" => {
            "0 ; -0 ; 1 ; -1 ; 0.5 ; 2.5 ; -3.5 ; 0.1 ; 45 ; 90 ; 1e-320 ; 1e15 ; 1.7e308 ; 2147483647.5 ;
            9223372036854775807 ; NaN ; Infinity ; -Infinity"
        }
        "numeric" => {
            "0 ; 0.00 ; 1 ; -1 ; 0.5 ; 2.50 ; -2.5 ; 10 ; 0.001 ; 123456.789 ; 1e-20 ; 1e25 ; 32767.5 ;
            9999.9999 ; -9223372036854775808.5 ; NaN ; Infinity ; -Infinity"
        }
        "text" | "varchar" | "bpchar" => {
            r#" ; a ; b ; abc ; aXbXc ; X ;   a b   ; Hello, World ; 日本語 ; a%_\ ; ' " ; 1 ; -0.5 ; 1e5 ; t ;
            2024-02-29 ; 12:34:56.7 ; 1 day ; {"a": 1} ; \x41 ; , ; NULL"#
        }
        "bytea" => r" ; \x00 ; \xff00fe ; abc ; a\\b ; \xc3a9 ; \x6100",
        "date" => {
            "infinity ; -infinity ; 2000-01-01 ; 2024-02-29 ; 2024-03-10 ; 2021-01-03 ; 1999-12-31 ;
            0001-01-01 ; 0001-12-31 BC ; 4713-01-01 BC ; 294276-12-30 ; 5874897-12-31"
        }
        "time" => "00:00 ; 24:00 ; 12:00 ; 23:59:59.999999 ; 01:02:03.5",
        "timestamp" | "timestamptz" => MOMENTS,
        "interval" => {
            "0 ; 1 microsecond ; 1 second ; 15 minutes ; -1 hour ; 25 hours ; 1 day ; 1 month ; -1 year ;
            1 year 2 months 3 days 04:05:06.7 ; 1 month -31 days ; -1 day +1 hour ; 178000000 years ;
            2147483647 days ; 2562047788 hours ; infinity ; -infinity"
        }
        "uuid" => "00000000-0000-0000-0000-000000000000 ; a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "json" | "jsonb" => DOCUMENTS,
        "jsonpath" => {
            r#"$ ; $.a ; $.* ; $[*] ; $[last] ; $[0 to 1] ; strict $.a.b ; $.** ; $.a[*] ? (@ > 1) ; $.a == 1 ;
            $.size() ; $.type() ; -$[*] ; $[0] + 1 ; exists($.b) ; $ ? (@ starts with "a") ; $a"#
        }
        "oid" | "xid" => "0 ; 1 ; 21 ; 23 ; 25 ; 701 ; 1042 ; 1043 ; 1082 ; 1184 ; 1186 ; 1700 ; 4294967295",
        "name" => " ; a ; abc ; utf-8 ; 日本語 ; 1 ; -1 ; 010 ; 1 2 ; t ; 2024-02-29",
        "\"char\"" => " ; a ; r ; t ; 1",
        "int2vector" => " ; 0 ; 1 2 ; 2 -1 7 2",
        "oidvector" => " ; 0 ; 1 23 ; 4294967295 25",
        _ => panic!("add edge values for the type {of}"),
    }
}

/// Text that means something to functions whose names have one of the words.
const VOCABULARIES: [(&str, &str); 11] = [
    (
        "date_trunc date_part extract",
        "microseconds ; milliseconds ; second ; minute ; hour ; day ; week ; month ; quarter ; year ;
        decade ; century ; millennium ; dow ; isodow ; doy ; isoyear ; epoch ; julian ; timezone ; UTC",
    ),
    ("timezone make_timestamptz date_add date_subtract generate_series", "UTC ; PST ; Asia/Kolkata ; Europe/Berlin ; EST ; +03"),
    (
        "to_char to_date to_timestamp to_number",
        "YYYY-MM-DD ; YYYY-MM-DD HH24:MI:SS.US ; Dy, DD Mon YY ; FMMonth FMDDth ; HH12:MI AM ; IYYY-IW-ID ;
        DDD Q J ; 999,999.99 ; FM0000.0 ; S9D9 ; 2024-02-29 ; 2024-02-29 12:34:56.789 ; 1,234.50 ; -12",
    ),
    (
        "regexp ~ substring similar",
        r"^a ; (a)(x)? ; [a-c]+ ; \w+ ; .* ; a|ab|abc ; \s ; ( ; X ; g ; i ; gi ; \1-\& ; a% ; _b_ ; #",
    ),
    ("encode decode", "hex ; base64 ; escape ; 4142 ; QUI="),
    ("convert", "UTF8 ; latin1"),
    ("normalize", "NFC ; nfkd ; ﬁancé"),
    ("unistr", r"\0041 ; \+01F600 ; \uD83D\uDE00 ; \U0001F600 ; \D83D ; \0000 ; \\ ; \12"),
    ("parse_ident", r#"A.b ; "A""b" . c ; a. ; .a ; "" ; "a ; a(int) ; É$1"#),
    ("format", "%s ; %I, %L ; %2$s %1$s ; %-5s|%% ; %*s"),
    ("json", "a ; b ; 0 ; -1 ; use_json_null ; delete_key"),
];

fn split(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.split(";\n").flat_map(|line| line.trim_end().split(" ; ")).map(|value| {
        // Only a line's indentation is no part of its first value.
        if value.starts_with("    ") { value.trim_start() } else { value }
    })
}

/// The edge values of a scalar type, for an argument of `function`.
pub fn edge_values(of: &str, function: &str) -> Vec<&'static str> {
    let mut values: Vec<_> = split(list(of)).collect();
    for (words, vocabulary) in VOCABULARIES {
        if of == "text" && words.split(' ').any(|word| function.contains(word)) {
            values.extend([vocabulary; 4].into_iter().flat_map(split));
        }
    }
    // As the length of several dimensions, it would have PostgreSQL fill gigabytes.
    values.retain(|&value| (function, value) != ("array_fill", "2024"));
    values
}
