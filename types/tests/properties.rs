//! Laws that hold for every value, checked on seeded random ones, and the behaviour that has no
//! counterpart in PostgreSQL to be recorded from.

use freshet_types::datetime::{self, CivilDate, MICROS_PER_DAY, TimeZone};
use freshet_types::text::{self, Style};
use freshet_types::{
    Arena, DataType, Datum, Field, Interval, Numeric, Row, SqlState, binary, jsonb, key, row,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Every scalar type, and some that nest.
fn types() -> Vec<DataType> {
    use DataType::*;
    let pair = |a, b| DataType::structure(vec![Field::new("a", a), Field::new("b", b)]);
    let array = DataType::array;
    let nested = [
        array(Int2),
        array(Text),
        array(Jsonb),
        array(array(Char)),
        array(pair(Bool, array(Bytea))),
        pair(pair(Text, Timestamptz), Numeric),
    ];
    readable().cloned().chain(nested).collect()
}

/// The types whose values can be read from outside.
fn readable() -> impl Iterator<Item = &'static DataType> {
    DataType::all().filter(|data_type| **data_type != DataType::NodeTree)
}

struct Generator<'a> {
    random: StdRng,
    arena: &'a Arena,
}

impl<'a> Generator<'a> {
    fn new(seed: u64, arena: &'a Arena) -> Generator<'a> {
        Generator { random: StdRng::seed_from_u64(seed), arena }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    /// Of any size up to `bits`, so that small, equal and extreme values all turn up.
    fn integer(&mut self, bits: u32) -> i64 {
        let any = self.random.random();
        self.pick(&[any, any, any, i64::MIN, i64::MAX]) >> self.random.random_range(64 - bits..64)
    }

    fn string(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.random.random_range(0..=most)).map(|_| self.pick(pieces)).collect()
    }

    fn number(&mut self) -> String {
        let sign = self.pick(&["", "-"]);
        let digits = self.string(&["0", "0", "5", "99999999999999999"], 3);
        let fraction = self.pick(&["", ".0", ".50", ".05", "e-7", "e40"]);
        format!("{sign}1{digits}{fraction}")
    }

    fn json(&mut self, depth: usize) -> String {
        let string = |this: &mut Self| {
            format!("\"{}\"", this.string(&["a", "é", "\\\"", "\\\\", "\\n", "\\u0001", "], "], 2))
        };
        let items = 0..self.random.random_range(0..4);
        match self.random.random_range(0..if depth == 0 { 3 } else { 5 }) {
            0 => self.pick(&["null", "true", "false", "0", "-0.0"]).to_owned(),
            1 => self.number(),
            2 => string(self),
            3 => format!("[{}]", items.map(|_| self.json(depth - 1)).collect::<Vec<_>>().join(",")),
            _ => {
                let members = items.map(|_| format!("{}:{}", string(self), self.json(depth - 1)));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
        }
    }

    fn timestamp(&mut self) -> i64 {
        let micros = self.integer(64);
        datetime::check_timestamp(micros.into()).unwrap_or(self.pick(&[i64::MIN, i64::MAX]))
    }

    fn datum(&mut self, data_type: &DataType) -> Datum<'a> {
        let arena = self.arena;
        let parse = |input: String| {
            text::parse(data_type, arena.alloc_str(&input), &Style::default(), arena).unwrap()
        };
        match data_type {
            DataType::Array(element) => {
                let count = self.random.random_range(0..4);
                let elements = Row::pack((0..count).map(|_| self.nullable(element)));
                Datum::Array(arena.alloc_slice_copy(&elements))
            }
            DataType::Struct(fields) => {
                let fields = Row::pack(fields.iter().map(|field| self.nullable(&field.data_type)));
                Datum::Struct(arena.alloc_slice_copy(&fields))
            }
            DataType::JsonPath => parse(format!("${}", self.string(&[".a", "[*]", "?(@ > 1)"], 3))),
            DataType::Float4 | DataType::Float8 | DataType::Numeric
                if self.random.random_bool(0.2) =>
            {
                parse(self.pick(&["0", "-0.0", "nan", "inf", "-inf"]).to_owned())
            }
            DataType::Bool => Datum::Bool(self.random.random()),
            DataType::Int2 | DataType::Int4 | DataType::Int8 => {
                Datum::Int(self.integer(data_type.size() as u32 * 8))
            }
            DataType::Float4 => parse(f32::from_bits(self.random.random()).to_string()),
            DataType::Float8 => parse(f64::from_bits(self.random.random()).to_string()),
            DataType::Numeric => parse(self.number()),
            DataType::Text | DataType::Varchar | DataType::Char => {
                parse(self.string(&["a", "\u{1}", "é", "\"", " ", "\\", "null", ",})"], 3))
            }
            DataType::Bytea => parse(self.string(&["\\000", "\\001", "\\002", "\\377"], 3)),
            DataType::Date => {
                Datum::Date(datetime::check_date(self.integer(32)).unwrap_or(i32::MIN))
            }
            DataType::Time => Datum::Time(self.integer(64).rem_euclid(MICROS_PER_DAY + 1)),
            DataType::Timestamp => Datum::Timestamp(self.timestamp()),
            DataType::Timestamptz => Datum::Timestamptz(self.timestamp()),
            DataType::Interval => Datum::Interval(Interval {
                months: self.integer(32) as i32,
                days: self.integer(32) as i32,
                micros: self.integer(63),
            }),
            DataType::Uuid => Datum::Uuid(self.random.random()),
            DataType::Jsonb | DataType::Json => parse(self.json(3)),
            DataType::Oid | DataType::Xid | DataType::Reg(_) => {
                parse(self.random.random::<u32>().to_string())
            }
            DataType::Name | DataType::InternalChar | DataType::NodeTree | DataType::Void => {
                parse(self.string(&["a", "é", "\\", "\\101", " "], 3))
            }
            DataType::Int2Vector | DataType::OidVector => {
                parse(self.string(&["0 ", " 7 ", "-1 ", "32767 "], 3))
            }
            DataType::AclItem => parse(self.pick(&["=r/a", "\"b=\"=r*w/a"]).to_owned()),
        }
    }

    fn nullable(&mut self, data_type: &DataType) -> Datum<'a> {
        if self.random.random_bool(0.1) { Datum::Null } else { self.datum(data_type) }
    }

    fn mutate(&mut self, bytes: &mut Vec<u8>) {
        let pieces = ["", "", "0", "9", "99999999999999999999", "-", "+", ":", ".", "/", " ", "e"];
        let words = ["T", "P", "J", " pm", "jan", "_", "\\", "\"", "[", "é", "\0", "\u{7f}"];
        for _ in 0..self.random.random_range(1..4) {
            let start = self.random.random_range(0..=bytes.len());
            let end = bytes.len().min(start + self.random.random_range(0..3));
            let choices = self.pick(&[pieces, pieces, words]);
            bytes.splice(start..end, self.pick(&choices).bytes());
        }
    }
}

fn in_zone(name: &str) -> Style {
    Style { time_zone: TimeZone::parse(name).unwrap(), ..Style::default() }
}

fn key_of(datum: Datum<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    key::push(&mut out, datum);
    out
}

fn assert_round_trips(data_type: &DataType, datum: Datum<'_>, style: &Style) {
    let arena = Arena::new();
    let printed = text::to_string(datum, style);
    let parsed = text::parse(data_type, &printed, style, &arena).unwrap();
    assert_eq!(key_of(parsed), key_of(datum), "{data_type} {printed}");
    assert_eq!(text::to_string(parsed, style), printed);
    let mut sent = Vec::new();
    // A list of lists has a binary form only if it is rectangular, and then not if it is hollow.
    let outcome = binary::write(&mut sent, data_type, datum);
    if let (2.., Datum::Array(lists)) = (data_type.dimensions(), datum) {
        let length =
            |list| if let Datum::Array(l) = list { Some(row::datums(l).count()) } else { None };
        let lengths: Vec<_> = row::datums(lists).map(length).collect();
        if lengths.contains(&None) || lengths.iter().any(|length| *length != lengths[0]) {
            return assert_eq!(outcome.unwrap_err().state, SqlState::ArraySubscriptError);
        } else if lengths.contains(&Some(0)) {
            return assert_eq!(binary::read(data_type, &sent, &arena), Ok(Datum::Array(&[])));
        }
    }
    outcome.unwrap();
    let received = binary::read(data_type, &sent, &arena).unwrap();
    assert_eq!(Row::pack([received]), Row::pack([datum]), "{data_type} {printed}");
}

#[test]
fn text_and_binary_forms_read_back() {
    let arena = Arena::new();
    let mut generator = Generator::new(1, &arena);
    for style in ["UTC", "America/St_Johns"].map(in_zone) {
        for data_type in &types() {
            for _ in 0..300 {
                assert_round_trips(data_type, generator.datum(data_type), &style);
            }
        }
    }
}

#[test]
fn every_datum_converts_to_canonical_json() {
    let arena = Arena::new();
    let mut generator = Generator::new(2, &arena);
    for data_type in readable().filter(|data_type| **data_type != DataType::Json) {
        for _ in 0..200 {
            let mut written = Vec::new();
            jsonb::write_datum(&mut written, generator.nullable(data_type), &Style::default());
            assert_eq!(jsonb::parse_datum(&written, &arena), Ok(Datum::Jsonb(&written)));
        }
    }
}

#[test]
fn rows_give_back_their_columns_and_keys() {
    let arena = Arena::new();
    let mut generator = Generator::new(3, &arena);
    for _ in 0..200 {
        let datums: Vec<_> =
            types().iter().map(|data_type| generator.nullable(data_type)).collect();
        let packed = Row::pack(datums.iter().copied());
        let unpacked: Vec<_> = row::datums(&packed).collect();
        assert_eq!(format!("{unpacked:?}"), format!("{datums:?}"));
        let columns = [(); 5].map(|()| generator.random.random_range(0..datums.len()));
        let mut keys = Vec::new();
        key::push_columns(&mut keys, &packed, &columns);
        assert_eq!(keys, columns.map(|column| key_of(datums[column])).concat());
    }
}

#[test]
fn keys_sort_as_values_compare_and_none_is_a_prefix() {
    let arena = Arena::new();
    let mut generator = Generator::new(4, &arena);
    for data_type in &types() {
        let datums: Vec<_> = (0..60).map(|_| generator.nullable(data_type)).collect();
        for (descending, nulls_first) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let mut keys = vec![Vec::new(); datums.len()];
            for (out, &datum) in keys.iter_mut().zip(&datums) {
                key::push_ordered(out, datum, descending, nulls_first);
            }
            for (&a, a_key) in datums.iter().zip(&keys) {
                for (&b, b_key) in datums.iter().zip(&keys) {
                    let reversed =
                        if a.is_null() || b.is_null() { nulls_first } else { descending };
                    let order = if reversed { key::compare(b, a) } else { key::compare(a, b) };
                    assert_eq!(a_key.cmp(b_key), order, "{a:?} {b:?}");
                    assert_eq!(a_key.starts_with(b_key), order.is_eq(), "{a:?} {b:?}");
                }
            }
        }
    }
}

/// A failure here means that existing data directories can no longer be read.
#[test]
fn stored_bytes_do_not_change() {
    let arena = Arena::new();
    let cases: [(DataType, &str, &[u8]); 11] = [
        (DataType::Char, "a ", b"\x01a\0"),
        (DataType::array(DataType::Int4), "{0,NULL}", b"\x01\x80\xff\0"),
        (DataType::Int4, "0", b"\x80"),
        (DataType::Int4, "256", b"\x82\x01\x00"),
        (DataType::Int4, "-2", b"\x7e\xfe"),
        (DataType::Float8, "1", b"\x01\xbf\xf0\0\0\0\0\0\0"),
        (DataType::Numeric, "12.30", b"\x04\x81\x02\x0d\x1f\0"),
        (DataType::Text, "ab", b"\x01ab\0"),
        (DataType::Bytea, "\\x0002", b"\x01\x01\0\x02\0"),
        (DataType::Interval, "1 mon", b"\x81\x1e\x80"),
        (DataType::Jsonb, r#"{"a":true}"#, b"\x08\0\0\0\x02\x03a\0\x06"),
    ];
    for (data_type, input, expected) in cases {
        let datum = text::parse(&data_type, input, &Style::default(), &arena).unwrap();
        assert_eq!(key_of(datum), expected, "{input}");
    }
    assert_eq!(Numeric::new(-129, 2).to_datum(&arena), Datum::Numeric(b"\x05\x7f\xff"));
}

#[test]
fn damaged_input_is_refused_or_gives_a_sound_value() {
    let arena = Arena::new();
    let mut generator = Generator::new(5, &arena);
    let style = in_zone("Europe/Paris");
    for data_type in &types() {
        for _ in 0..1000 {
            let datum = generator.datum(data_type);
            let (mut printed, mut sent) = (Vec::new(), Vec::new());
            text::write(&mut printed, datum, &style);
            _ = binary::write(&mut sent, data_type, datum);
            generator.mutate(&mut printed);
            generator.mutate(&mut sent);
            let parsed = text::from_utf8(&printed)
                .and_then(|input| text::parse(data_type, input, &style, &arena));
            for outcome in [parsed, binary::read(data_type, &sent, &arena)] {
                match outcome {
                    // Printing a hundred thousand digits is slow without optimisation.
                    Ok(
                        Datum::Numeric(bytes)
                        | Datum::Jsonb(bytes)
                        | Datum::Array(bytes)
                        | Datum::Struct(bytes),
                    ) if bytes.len() > 500 => {}
                    // Only a catalog can tell whether a name is sound.
                    Ok(Datum::Reg(named)) if named.name() != named.oid().to_string().as_bytes() => {
                    }
                    Ok(datum) => assert_round_trips(data_type, datum, &style),
                    Err(error) => assert!(!error.message.contains('\0'), "{error:?}"),
                }
            }
        }
    }
}

#[test]
fn the_iso_short_cut_agrees_with_the_general_path() {
    let arena = Arena::new();
    let mut generator = Generator::new(6, &arena);
    let style = in_zone("Asia/Kolkata");
    for _ in 0..5000 {
        let zone = generator.pick(&["", "Z", "+02", "-09:30"]);
        let mut input = format!("2024-02-29T23:59:59.123456{zone}").into_bytes();
        let at = generator.random.random_range(0..input.len());
        input[at] = generator.pick(b"0123456789 -+:.");
        let input = String::from_utf8(input).unwrap();
        let read = |input: &str| datetime::parse_timestamptz(input, &style).map_err(|e| e.state);
        assert_eq!(read(&input), read(&format!(" {input}")), "{input}");
    }
}

#[test]
fn the_calendar_agrees_with_jiff() {
    let mut expected = jiff::civil::date(1999, 1, 1);
    for days in -365..150_000 {
        let date = CivilDate::from_days(days);
        let fields = (date.year as i16, date.month as i8, date.day as i8);
        assert_eq!(fields, (expected.year(), expected.month(), expected.day()));
        assert_eq!(date.to_days(), i64::from(days));
        expected = expected.tomorrow().unwrap();
    }
    assert_eq!(datetime::from_unix_micros(946_684_800_000_000), Ok(0));
    assert_eq!(datetime::to_unix_micros(0), 946_684_800_000_000);
}

#[test]
fn without_a_date_order_only_unambiguous_forms_are_read() {
    let style = Style { date_order: None, ..Style::default() };
    for input in ["03/04/2024", "25.12.2024", "12-25-2024 10:00", "1/2/03"] {
        let error = datetime::parse_timestamp(input, &style).unwrap_err();
        assert!(error.hint.as_ref().is_some_and(|hint| hint.contains("datestyle")), "{input}");
    }
    for input in ["2000-01-02", "2000/1/2", "20000102", "Jan 2, 2000", "Sun, 2 Jan 2000"] {
        assert_eq!(datetime::parse_date(input, &style), Ok(1), "{input}");
    }
}

#[test]
fn words_that_need_the_clock_are_refused() {
    let error = datetime::parse_timestamptz("now", &Style::default()).unwrap_err();
    assert_eq!(error.state, SqlState::FeatureNotSupported);
}

#[test]
fn a_zone_is_found_again_by_its_name() {
    for name in ["utc", "europe/paris", "-7", "5.75", "+02:00", "utc+3", "CET-1CEST,M3.5.0,M10.5.0"]
    {
        let zone = TimeZone::parse(name).unwrap();
        let again = TimeZone::parse(zone.name()).unwrap();
        assert_eq!((&again, again.offset_at(0)), (&zone, zone.offset_at(0)));
    }
    for name in ["", "Mars/Base", "Europe/Par1s", "1e9", "nan"] {
        assert_eq!(TimeZone::parse(name).unwrap_err().state, SqlState::InvalidParameterValue);
    }
}

#[test]
fn nul_is_refused_in_every_type() {
    let arena = Arena::new();
    for data_type in &types() {
        let error = text::parse(data_type, "1\0", &Style::default(), &arena).unwrap_err();
        assert_eq!(error.state, SqlState::CharacterNotInRepertoire, "{data_type}");
    }
}

#[test]
fn no_depth_of_nesting_exhausts_the_stack() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat().into_bytes();
    let mut out = Vec::new();
    jsonb::parse(&nested(jsonb::MAX_DEPTH), &mut out).unwrap();
    let error = jsonb::parse(&nested(jsonb::MAX_DEPTH + 1), &mut out).unwrap_err();
    assert_eq!(error.state, SqlState::StatementTooComplex);
    assert_eq!(out, nested(jsonb::MAX_DEPTH));
    // Building documents out of documents can go deeper than input may.
    let (deep, deeper) = (nested(20_000), nested(20_001));
    assert!(key::compare(Datum::Jsonb(&deep), Datum::Jsonb(&deeper)).is_lt());
    assert_eq!(jsonb::contains(&deep, &deep).unwrap_err().state, SqlState::StatementTooComplex);
}

#[test]
fn types_are_bounded_in_depth_and_in_width() {
    let nested = |depth| (0..depth).fold(DataType::Int4, |inner, _| DataType::array(inner));
    assert_eq!(nested(32).check_size(), Ok(()));
    assert_eq!(nested(33).check_size().unwrap_err().state, SqlState::ProgramLimitExceeded);
    let doubled = |inner: DataType, _| DataType::structure(vec![Field::new("a", inner); 2]);
    assert!((0..31).fold(DataType::Int4, doubled).check_size().is_err());
    let error =
        text::parse(&nested(2), &"{".repeat(100_000), &Style::default(), &Arena::new()).map(drop);
    assert_eq!(error.unwrap_err().state, SqlState::InvalidTextRepresentation);
}

#[test]
fn an_array_type_is_found_by_its_oid() {
    for scalar in readable().filter(|data_type| **data_type != DataType::Void) {
        for data_type in [scalar.clone(), DataType::array(scalar.clone())] {
            assert_eq!(DataType::from_oid(data_type.oid()), Some(data_type));
        }
    }
}
