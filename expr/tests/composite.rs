//! What has no counterpart in PostgreSQL to be recorded from: named structs, lists of lists, the
//! extra functions of arrays, and the table of signatures.

use freshet_expr::{
    Coercion, Expr, OnError, SetFunction, SignatureKind, Test, common_type, evaluate, signatures,
};
use freshet_types::DataType::{self, Bool, Date, Float8, Int2, Int4, Int8, Numeric, Text};
use freshet_types::text::{self, DateOrder, Style, TimeZone};
use freshet_types::{Arena, Datum, Field, Result, SqlState, row};

const UTC: TimeZone = TimeZone::UTC;

fn array(element: DataType) -> DataType {
    DataType::array(element)
}

fn pair(a: DataType, b: DataType) -> DataType {
    DataType::structure(vec![Field::new("a", a), Field::new("b", b)])
}

fn value(data_type: &DataType, input: &str) -> Expr {
    let arena = Arena::new();
    let datum = text::parse(data_type, input, &Style::default(), &arena).unwrap();
    Expr::constant(datum, data_type.clone())
}

/// The value as text, or else the SQLSTATE.
fn shown(expr: Result<Expr>) -> String {
    let mut packed = Vec::new();
    match expr.and_then(|expr| evaluate(&[expr], &mut packed, &mut OnError::Raise)) {
        Ok(()) if packed == [row::NULL] => "NULL".to_owned(),
        Ok(()) => text::to_string(row::datum(&packed, 0), &Style::default()),
        Err(error) => error.state.code().to_owned(),
    }
}

#[test]
fn the_extra_functions_pass_over_nulls() {
    for (name, data_type, input, expected) in [
        ("array_min", array(Text), "{b,NULL,a}", "a"),
        ("array_max", array(Int4), "{1,NULL,2}", "2"),
        ("array_max", array(Int4), "{NULL}", "NULL"),
        ("array_sum", array(Int2), "{32767,NULL,1}", "32768"),
        ("array_sum", array(Int8), "{9223372036854775807,1}", "9223372036854775808"),
        ("array_sum", array(Float8), "{1e308,1e308}", "22003"),
        ("array_sum", array(Numeric), "{}", "NULL"),
        ("array_distinct", array(Numeric), "{2,1.0,NULL,2,1,NULL}", "{2,1.0,NULL}"),
        ("array_flatten", array(array(Int4)), "{{1,2},NULL,{},{3}}", "{1,2,3}"),
        ("array_flatten", array(Int4), "{1}", "42804"),
        ("array_length", array(array(Int4)), "{{1,2},{}}", "2"),
        ("cardinality", array(array(Int4)), "{{1,2},{},{3}}", "3"),
    ] {
        let call = Expr::function(name, vec![value(&data_type, input)], &UTC);
        assert_eq!(shown(call), expected, "{name}({input})");
    }
}

#[test]
fn a_list_of_lists_has_lists_as_its_elements() {
    let lists = || value(&array(array(Int4)), "{{1,2},{3}}");
    let list = || value(&array(Int8), "{3}");
    assert_eq!(shown(lists().subscript(value(&Int4, "2"))), "{3}");
    assert_eq!(shown(Expr::function("array_position", vec![lists(), list()], &UTC)), "2");
    assert_eq!(shown(Expr::function("array_remove", vec![lists(), list()], &UTC)), "{{1,2}}");
    assert_eq!(shown(Expr::function("array_cat", vec![list(), lists()], &UTC)), "{{3},{1,2},{3}}");
}

#[test]
fn structs_cast_compare_and_unify_field_by_field() {
    let (narrow, wide) = (pair(Int4, array(Numeric)), pair(Numeric, array(Int2)));
    let both = [Some(narrow.clone()), None, Some(wide.clone())];
    assert_eq!(common_type("CASE", &both), Ok(pair(Numeric, array(Numeric))));
    let cast = |input, coercion| shown(value(&narrow, input).cast(&wide, coercion, &UTC));
    assert_eq!(cast(r#"(1,"{1.5,NULL}")"#, Coercion::Assignment), r#"(1,"{2,NULL}")"#);
    assert_eq!(cast("(,{1e6})", Coercion::Assignment), "22003");
    assert_eq!(cast("(,)", Coercion::Implicit), "42846");

    let compare = |name, right| Expr::operator(name, vec![value(&narrow, "(1,)"), right], &UTC);
    assert_eq!(shown(compare("=", value(&wide, "(1.0,)"))), "t");
    assert_eq!(shown(compare(">", value(&wide, "(1,{})"))), "t");
    assert_eq!(shown(compare("=", value(&pair(Bool, Bool), "(,)"))), "42883");
    assert_eq!(
        value(&wide, "(1,)").field(1).display(&[]).to_string(),
        format!("('(1,)'::{}).b", "struct<a numeric, b int2[]>")
    );
}

#[test]
fn a_struct_is_null_if_all_its_fields_are() {
    for (input, expected) in [("(,)", "tff"), ("(1,)", "fff"), ("(1,2)", "ftf")] {
        let given = || value(&pair(Int4, Int4), input);
        let tests =
            [given().test(Test::IsNull), given().test(Test::IsNotNull), given().is_null_datum()];
        assert_eq!(tests.map(|test| shown(Ok(test))).concat(), expected);
    }
}

#[test]
fn a_cast_reads_dates_in_the_order_it_is_given() {
    let cast = || value(&array(Text), "{3/4/2024}").cast(&array(Date), Coercion::Explicit, &UTC);
    assert_eq!(shown(cast()), "{2024-03-04}");
    assert_eq!(
        shown(cast().map(|cast| cast.with_date_order(Some(DateOrder::Dmy)))),
        "{2024-04-03}"
    );
}

#[test]
fn a_series_is_lazy_and_ends_at_the_edge_of_its_type() {
    let first_rows = |name, bounds: [i64; 2]| {
        let function = SetFunction::resolve(name, &[Some(Int8), None], &UTC).unwrap();
        let (mut rows, mut out) = (function.start(&bounds.map(Datum::Int)).unwrap(), Vec::new());
        (0..5).filter(|_| rows.next(&mut out).unwrap()).count()
    };
    assert_eq!(first_rows("generate_series", [i64::MIN, i64::MAX]), 5);
    assert_eq!(first_rows("generate_series", [i64::MAX - 1, i64::MAX]), 2);
    assert_eq!(first_rows("range", [i64::MAX - 1, i64::MAX]), 1);

    let types = [Some(DataType::Timestamp), None, None];
    let endless = SetFunction::resolve("generate_series", &types, &UTC).unwrap();
    let day = freshet_types::Interval { days: 1, ..Default::default() };
    let arguments = [Datum::Timestamp(i64::MIN), Datum::Timestamp(0), Datum::Interval(day)];
    let error = endless.start(&arguments).unwrap().next(&mut Vec::new()).unwrap_err();
    assert_eq!(error.state, SqlState::InvalidParameterValue);
}

#[test]
fn signatures_list_what_users_can_call_and_nothing_else() {
    let all = signatures();
    let find = |name: &str| all.iter().find(|signature| signature.name == name);
    let found = find("array_positions").unwrap();
    assert_eq!((found.subject, &*found.result), ("arrays", "int4[]"));
    assert_eq!(found.parameters, ["anycompatiblearray", "anycompatible"]);
    assert_eq!(find("unnest").unwrap().kind, SignatureKind::SetFunction);
    assert_eq!(find("num_nulls").unwrap().parameters, ["any..."]);
    assert_eq!(find("only_row").or(find("ROW")), None);
}
