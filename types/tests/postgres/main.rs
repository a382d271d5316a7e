//! Checks this crate against answers that `record.py` took from PostgreSQL 17.
//!
//! Each case in the `.tsv` files beside this one is an operation, a type and a text for each of
//! its arguments, and the result or the error.

use freshet_types::Datum::{Date, Float4, Float8, Int, Jsonb, Text, Time, Timestamp, Timestamptz};
use freshet_types::datetime::{self, DateOrder, TimeZone};
use freshet_types::text::{self, Style};
use freshet_types::{Arena, DataType, Datum, Numeric, Result, binary, jsonb, key};

#[test]
fn scalars() {
    check("scalars");
}

#[test]
fn numerics() {
    check("numerics");
}

#[test]
fn datetimes() {
    check("datetimes");
}

#[test]
fn intervals() {
    check("intervals");
}

#[test]
fn documents() {
    check("documents");
}

fn check(name: &str) {
    let cases = std::fs::read_to_string(format!("tests/postgres/{name}.tsv")).unwrap();
    let mut style = Style::default();
    let mut wrong = Vec::new();
    for line in cases.lines().filter(|line| line.contains('\t')) {
        let (case, expected) = line.split_once("\t=> ").unwrap_or((line, "not recorded"));
        match case.split('\t').collect::<Vec<_>>()[..] {
            ["set", "timezone", name] => style.time_zone = TimeZone::parse(name).unwrap(),
            ["set", "datestyle", "MDY"] => style.date_order = Some(DateOrder::Mdy),
            ["set", "datestyle", "DMY"] => style.date_order = Some(DateOrder::Dmy),
            ["set", "datestyle", "YMD"] => style.date_order = Some(DateOrder::Ymd),
            ref fields => {
                let actual = answer(fields[0], &fields[1..], &style).unwrap_or_else(|error| {
                    let hint = error.hint.as_ref().map_or(String::new(), |hint| format!(" {hint}"));
                    format!("ERROR {} {error}{hint}", error.state.code())
                });
                if actual != expected {
                    wrong.push(format!("{line}\t<> {actual}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{} cases differ:\n{}", wrong.len(), wrong.join("\n"));
}

fn data_type(name: &str) -> &'static DataType {
    DataType::all().find(|data_type| data_type.short_name() == name).unwrap()
}

fn answer(operation: &str, arguments: &[&str], style: &Style) -> Result<String> {
    let arena = &Arena::new();
    let values =
        arguments.chunks(2).map(|pair| text::parse(data_type(pair[0]), pair[1], style, arena));
    let values = values.collect::<Result<Vec<_>>>()?;
    let mut out = Vec::new();
    let result = match (operation, &values[..]) {
        ("read", &[value]) => value,
        ("send", &[value]) => {
            binary::write(&mut out, data_type(arguments[0]), value).unwrap();
            return Ok(out.iter().map(|byte| format!("{byte:02x}")).collect());
        }
        ("compare", &[a, b]) => {
            let (mut left, mut right) = (Vec::new(), Vec::new());
            key::push(&mut left, a);
            key::push(&mut right, b);
            assert_eq!(left.cmp(&right), key::compare(a, b), "{arguments:?}");
            Int(left.cmp(&right) as i64)
        }
        ("quote_ident", [_]) => return Ok(text::quote_identifier(arguments[1]).into_owned()),
        ("quote_literal", [_]) => return Ok(text::quote_literal(arguments[1])),
        ("to_jsonb", &[value]) => {
            jsonb::write_datum(&mut out, value, style);
            Jsonb(&out)
        }
        ("||", &[Jsonb(a), Jsonb(b)]) => {
            jsonb::concat(&mut out, a, b);
            Jsonb(&out)
        }
        ("::numeric", &[Float4(value)]) => Numeric::from_f32(value).to_datum(arena),
        ("::numeric", &[Float8(value)]) => Numeric::from_f64(value).to_datum(arena),
        (_, [Jsonb(document), rest @ ..]) => on_document(operation, document, rest, arena)?,
        (_, [Datum::Numeric(a), rest @ ..]) => {
            on_numeric(operation, Numeric::unpack(a), rest, arena)?
        }
        _ => on_datetime(operation, &values, &style.time_zone)?,
    };
    Ok(text::to_string(result, style).replace('\n', "\\n"))
}

fn on_document<'a>(
    operation: &str,
    document: &'a [u8],
    rest: &[Datum<'_>],
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let found = match *rest {
        [] => return Ok(Datum::text(jsonb::kind(document).name())),
        [Jsonb(part)] => return jsonb::contains(document, part).map(Datum::Bool),
        [Text(name)] => jsonb::field(document, name),
        [Int(index)] => jsonb::element(document, index),
        _ => panic!("unknown operation {operation}"),
    };
    let found =
        if operation == "->>" { found.and_then(|v| jsonb::scalar_text(v, arena)) } else { found };
    Ok(found.map_or(Datum::Null, Text))
}

fn on_numeric<'a>(
    operation: &str,
    a: Numeric,
    rest: &[Datum<'_>],
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let result = match (operation, rest) {
        ("+", [Datum::Numeric(b)]) => a.add(&Numeric::unpack(b))?,
        ("-", [Datum::Numeric(b)]) => a.sub(&Numeric::unpack(b))?,
        ("*", [Datum::Numeric(b)]) => a.mul(&Numeric::unpack(b))?,
        ("/", [Datum::Numeric(b)]) => a.div(&Numeric::unpack(b))?,
        ("%", [Datum::Numeric(b)]) => a.rem(&Numeric::unpack(b))?,
        ("round", &[Int(scale)]) => a.round(scale as i32)?,
        ("trunc", &[Int(scale)]) => a.trunc(scale as i32)?,
        ("ceil", []) => a.ceil(0)?,
        ("floor", []) => a.floor(0)?,
        ("abs", []) => a.abs(),
        ("::numeric(5,2)", []) => a.fit(5, 2)?,
        ("::float4", []) => return a.to_f32().map(Float4),
        ("::float8", []) => return a.to_f64().map(Float8),
        ("::int2" | "::int4" | "::int8", []) => {
            return a.to_integer(data_type(&operation[2..])).map(Int);
        }
        _ => panic!("unknown operation {operation}"),
    };
    Ok(result.to_datum(arena))
}

fn on_datetime(operation: &str, values: &[Datum<'_>], zone: &TimeZone) -> Result<Datum<'static>> {
    use Datum::Interval;
    match (operation, values) {
        ("+", &[Timestamp(a), Interval(b)]) => datetime::timestamp_add(a, b).map(Timestamp),
        ("-", &[Timestamp(a), Interval(b)]) => datetime::timestamp_add(a, b.neg()?).map(Timestamp),
        ("+", &[Timestamptz(a), Interval(b)]) => {
            datetime::timestamptz_add(a, b, zone).map(Timestamptz)
        }
        ("-", &[Timestamp(a), Timestamp(b)]) => datetime::timestamp_difference(a, b).map(Interval),
        ("+", &[Date(a), Int(b)]) => datetime::date_add_days(a, b).map(Date),
        ("-", &[Date(a), Date(b)]) => datetime::date_difference(a, b).map(|days| Int(days.into())),
        ("+", &[Time(a), Interval(b)]) => datetime::time_add(a, b).map(Time),
        ("+", &[Interval(a), Interval(b)]) => a.add(b).map(Interval),
        ("-", &[Interval(a), Interval(b)]) => a.sub(b).map(Interval),
        ("*", &[Interval(a), Float8(b)]) => a.mul(b).map(Interval),
        ("/", &[Interval(a), Float8(b)]) => a.div(b).map(Interval),
        ("::timestamp", &[Date(a)]) => datetime::date_to_timestamp(a).map(Timestamp),
        ("::timestamp", &[Timestamptz(a)]) => zone.to_local(a).map(Timestamp),
        ("::timestamptz", &[Timestamp(a)]) => zone.from_local(a).map(Timestamptz),
        ("::date", &[Timestamp(a)]) => Ok(Date(datetime::timestamp_to_date(a))),
        _ => panic!("unknown operation {operation}"),
    }
}
