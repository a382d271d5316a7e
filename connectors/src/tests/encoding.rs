//! Rows to the bytes of keys and values.

use freshet_types::DataType::*;
use freshet_types::text::{self, Style};
use freshet_types::{Arena, DataType, Datum, Field, Row};

use super::{Pairs, spec};
use crate::SinkInput;
use crate::format::OutputFormat;
use crate::options::OptionList;

/// The key and value of a row whose first column is the key. `NULL` stands for NULL.
fn encode(words: &str, options: Pairs<'_>, columns: &[(&str, DataType, &str)]) -> [String; 2] {
    let arena = Arena::new();
    let fields: Vec<Field> =
        columns.iter().map(|(name, t, _)| Field::new(*name, t.clone())).collect();
    let datums = columns.iter().map(|(_, data_type, value)| match *value {
        "NULL" => Datum::Null,
        _ => text::parse(data_type, value, &Style::default(), &arena).unwrap(),
    });
    let hidden = Datum::Int(99);
    let row = Row::pack(datums.chain([hidden]));

    let spec = spec(&[], words, options);
    let format = spec.format.as_ref().unwrap();
    let input = SinkInput { fields: &fields, key: &[0], append_only: true };
    let mut with = OptionList::new("WITH", &spec.options);
    let mut encode = OptionList::new("ENCODE", &format.options);
    let format = OutputFormat::new(format, input, &mut with, &mut encode).unwrap();
    [&format.key, &*format.value].map(|encoder| {
        let mut out = b"1.0 ".to_vec();
        encoder.encode(&row, &mut out).unwrap();
        String::from_utf8(out).unwrap().strip_prefix("1.0 ").unwrap().to_owned()
    })
}

#[test]
fn each_type_has_its_template_and_json_form() {
    let templates = [("key_format", "{v}"), ("value_format", "{v}")];
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for (data_type, input, template, json) in [
        (Int4, "NULL", "NULL", "null"),
        (Bool, "true", "t", "true"),
        (Int8, "-5", "-5", "-5"),
        (Varchar, "é\"{v}\n", "é\"{v}\n", r#""é\"{v}\n""#),
        (Numeric, "1.50", "1.50", r#""1.50""#),
        (Float8, "1", "1", "1.0"),
        (Float8, "NaN", "NaN", "null"),
        (Float4, "1.1", "1.1", "1.100000023841858"),
        (Date, "2013-01-01", "2013-01-01", "734869"),
        (Date, "infinity", "infinity", r#""infinity""#),
        (Time, "03:04:05.5", "03:04:05.500", "11045000"),
        (Timestamp, "1970-01-01 00:00:05", "1970-01-01 00:00:05", "5000"),
        (Timestamp, "1970-01-01 00:00:05.12", "1970-01-01 00:00:05.120", "5120"),
        (Timestamp, "1969-12-31 23:59:59.9999", "1969-12-31 23:59:59.999900", "-1"),
        (
            Timestamptz,
            "2013-01-01 02:01:01+01",
            "2013-01-01 01:01:01+00:00",
            r#""2013-01-01T01:01:01.000000Z""#,
        ),
        (Timestamptz, "-infinity", "-infinity", r#""-infinity""#),
        (Interval, "P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5", r#""P1Y2M3DT4H5M6.5S""#),
        (Interval, "-00:01:00.000001", "-00:01:00.000001", r#""P0Y0M0DT0H-1M-0.000001S""#),
        (Char, "a ", "a ", r#""a ""#),
        (Json, "[1,  2]", "[1,  2]", r#""[1,  2]""#),
        (DataType::array(Text), r#"{a,NULL,"b c"}"#, r#"{a,NULL,"b c"}"#, r#"["a",null,"b c"]"#),
        (DataType::array(DataType::array(Int4)), "{{1,2},{}}", "{{1,2},{}}", "[[1,2],[]]"),
        (
            DataType::array(DataType::structure(vec![
                Field::new("z", Time),
                Field::new("a", Numeric),
            ])),
            r#"{"(00:00:01.5,1.0)","(,)",NULL}"#,
            r#"{"(00:00:01.500,1.0)","(,)",NULL}"#,
            r#"[{"a":"1.0","z":1000},{"a":null,"z":null},null]"#,
        ),
        (Bytea, r"\x0aff", r"\x0aff", r#""Cv8=""#),
        (Uuid, uuid, uuid, &format!("\"{uuid}\"")),
        (Jsonb, r#"{"a":[1,2]}"#, r#"{"a": [1, 2]}"#, r#""{\"a\": [1, 2]}""#),
    ] {
        let row = [("v", data_type, input)];
        assert_eq!(encode("PLAIN TEMPLATE", &templates, &row)[1], template);
        assert_eq!(encode("PLAIN JSON", &[], &row)[1], format!("{{\"v\":{json}}}"));
    }
}

#[test]
fn json_members_are_sorted_and_the_key_may_be_bare() {
    let row = [
        ("id", Int4, "7"),
        ("name", Varchar, "Ann"),
        ("doc", Jsonb, r#"{"a":1}"#),
        ("born", Date, "NULL"),
    ];
    let value = r#"{"born":null,"doc":"{\"a\": 1}","id":7,"name":"Ann"}"#;
    assert_eq!(encode("UPSERT JSON", &[], &row), [r#"{"id":7}"#, value]);
    assert_eq!(encode("UPSERT JSON TEXT", &[], &row), ["7", value]);
    assert_eq!(encode("UPSERT JSON TEXT", &[], &[("k", Bool, "t")])[0], "true");
    assert_eq!(encode("UPSERT JSON TEXT", &[], &[("k", Text, "NULL")])[0], "NULL");
}

#[test]
fn json_options_choose_other_forms() {
    for (mode, json) in [
        ("utc_without_suffix", r#"{"v":"1970-01-01 00:00:01.500000"}"#),
        ("milli", r#"{"v":1500}"#),
        ("micro", r#"{"v":1500000}"#),
    ] {
        let row = [("v", Timestamptz, "1970-01-01 00:00:01.5Z")];
        assert_eq!(encode("PLAIN JSON", &[("timestamptz.handling.mode", mode)], &row)[1], json);
    }
    let row = [("v", Jsonb, r#"{"a": ["x \" y\\", 2]}"#)];
    let [_, value] = encode("PLAIN JSON", &[("jsonb.handling.mode", "dynamic")], &row);
    assert_eq!(value, r#"{"v":{"a":["x \" y\\",2]}}"#);
    let row = [("v", Json, "{\"a b\":\n\t1}")];
    let [_, value] = encode("PLAIN JSON", &[("jsonb.handling.mode", "dynamic")], &row);
    assert_eq!(value, r#"{"v":{"a b":1}}"#);
}

#[test]
fn a_template_is_scanned_once() {
    let row = [("id", Int4, "7"), ("name", Text, "{id}")];
    for (template, expected) in [
        (r#"\{"a":{id}\}"#, r#"{"a":7}"#),
        (r"{name},{id}{id}", "{id},77"),
        (r"é\n}{id}{", r"é\n}7{"),
        (r"\\{id}", r"\{id}"),
        (r"\{\}", "{}"),
    ] {
        let options = [("key_format", "user:{id}"), ("value_format", template)];
        assert_eq!(encode("PLAIN TEMPLATE", &options, &row), ["user:7", expected]);
    }
}
