//! What `datagen` puts in each type of column, and the options that it refuses.

use super::{AT_ONCE, assert_refused};
use crate::support::{NOTHING, assert_mentions, flushed, refused, start};

/// A source `s` of 2,000 rows, with a column `id` before these.
fn source(columns: &str, options: &str) -> String {
    format!(
        "CREATE SOURCE s (id int, {columns}) WITH (connector = 'datagen', {AT_ONCE}, \
         fields.id.kind = 'sequence', fields.id.start = 1, fields.id.end = 2000, {options})"
    )
}

#[test]
fn sequences_count_in_structs_and_arrays_until_the_first_ends() {
    let (_server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE t (list int[], pair struct<a smallint, b double precision>, n numeric)
         WITH (connector = 'datagen', {AT_ONCE}, datagen.split.num = '2',
               fields.list.length = '3', fields.list._.kind = 'sequence',
               fields.list._.start = '1', fields.list._.end = '11',
               fields.pair.a.kind = 'sequence', fields.pair.a.start = '-1',
               fields.pair.b.kind = 'sequence', fields.pair.b.start = '1.5',
               fields.n.kind = 'sequence', fields.n.start = '0.25') FORMAT PLAIN ENCODE JSON"
    ));
    assert_eq!(
        flushed(&sql, "SELECT * FROM t ORDER BY n"),
        ["{1,2,3}|(-1,1.5)|0.25", "{4,5,6}|(0,2.5)|1.25", "{7,8,9}|(1,3.5)|2.25"]
    );
}

#[test]
fn random_values_fill_their_ranges() {
    let (_server, sql) = start();
    sql.execute(&source(
        "die int, twin int, other int, wide bigint, x real, price numeric(3, 1), big numeric,
         word varchar, code char(4), short varchar(3), at timestamptz, gone int",
        "fields.die.min = 1, fields.die.max = 6, fields.die.seed = 7,
         fields.twin.min = 1, fields.twin.max = 6, fields.twin.seed = 7,
         fields.other.min = 1, fields.other.max = 6,
         fields.wide.min = '-9223372036854775808', fields.wide.max = '9223372036854775807',
         fields.x.min = '-1.5', fields.x.max = '2', fields.big.max = '1e30',
         fields.word.length = 16, fields.code.length = 2, fields.gone.null_rate = '0.25',
         fields.at.max_past = '2h 37min', fields.at.basetime = '2023-04-01T16:39:57-08:00'",
    ));
    for condition in [
        "count(*) = 2000 AND count(DISTINCT id) = 2000",
        "min(die) = 1 AND max(die) = 6 AND avg(die) BETWEEN 3.3 AND 3.7",
        "bool_and(die = twin) AND count(DISTINCT (die, other)) = 36",
        "min(wide) < -9e18 AND max(wide) > 9e18",
        "min(x) BETWEEN -1.5 AND -1.4 AND max(x) BETWEEN 1.9 AND 2",
        "max(price) BETWEEN 99 AND 99.9 AND min(price) >= 0 AND bool_and(scale(price) = 1)",
        "max(big) BETWEEN 9e29 AND 1e30",
        "bool_and(word ~ '^[0-9A-Za-z]{16}$') AND count(DISTINCT word) = 2000",
        "bool_and(octet_length(code) = 4 AND length(code) = 2 AND length(short) = 3)",
        "min(at) BETWEEN '2023-04-01 22:02:57Z' AND '2023-04-01 22:05Z'",
        "max(at) BETWEEN '2023-04-02 00:37Z' AND '2023-04-02 00:39:57Z'",
        "count(gone) BETWEEN 1400 AND 1600",
    ] {
        assert_eq!(sql.value(&format!("SELECT {condition} FROM s")), "t", "{condition}");
    }
}

/// A view that was stored by one version must agree with one that the next creates. The numbers
/// were worked out apart from the server, from the definition of SplitMix64.
#[test]
fn a_seed_always_gives_the_same_values() {
    let (_server, sql) = start();
    sql.execute(&source("v int", "fields.v.seed = 7"));
    assert_eq!(sql.lines("SELECT v FROM s ORDER BY id LIMIT 3"), ["13407", "1716", "15393"]);
}

#[test]
fn every_type_has_values_that_survive_their_text() {
    let (_server, sql) = start();
    let types = "boolean; smallint; bigint; real; double precision; numeric; numeric(4, -2); text; \
                 bytea; date; time; timestamp(0); timestamptz; interval; uuid; jsonb; json; \
                 varchar(2)[]; int[][]; struct<a jsonb, b struct<c date>[]>";
    // Within the default span of one day, nearly all dates are the same around midnight.
    let options = "fields.v.seed = 1, fields.v.max_past = '100 days'";
    for data_type in types.split("; ") {
        sql.execute(&source(&format!("v {data_type}"), options));
        let query = format!(
            "SELECT count(v), count(DISTINCT v::text) > 1, \
             bool_and(v::text::{data_type}::text = v::text) FROM (SELECT v FROM s LIMIT 50) few"
        );
        assert_eq!(sql.lines(&query), ["50|t|t"], "{data_type}");
        sql.execute("DROP SOURCE s");
    }
}

#[test]
fn relative_times_follow_the_rows_and_absolute_ones_the_creation() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE SOURCE s (id int, moving timestamptz, fixed timestamptz)
         INCLUDE timestamp AS due INCLUDE partition AS part INCLUDE offset AS place
         WITH (connector = 'datagen', datagen.rows.per.second = 2, datagen.backlog = '1 hour',
               datagen.split.num = 3, fields.id.kind = 'sequence', fields.id.end = 100,
               fields.moving.max_past = '5s', fields.moving.max_past_mode = 'relative',
               fields.fixed.max_past = '0s')",
    );
    let query =
        "SELECT count(*), max(due) - min(due), max(fixed) - min(due), count(DISTINCT fixed),
                 bool_and(moving BETWEEN due - interval '5s' AND due),
                 bool_and(id = place::int * 3 + part::int) FROM s";
    assert_eq!(sql.lines(query), ["101|00:00:50|01:00:00|1|t|t"]);
    let due = sql.value("SELECT due FROM s WHERE id = 91");
    assert_eq!(sql.value(&format!("SELECT count(*) FROM s WHERE due >= '{due}'")), "10");
}

#[test]
fn senseless_options_are_refused_by_name() {
    let (_server, sql) = start();
    for refusal in [
        ("v int", "datagen.rows.per.secnd = 1", "22023", "datagen.rows.per.secnd"),
        ("v int", "datagen.rows.per.second = 0", "22023", "datagen.rows.per.second"),
        ("v int", "datagen.split.num = 100000", "22023", "datagen.split.num"),
        ("v int", "datagen.backlog = '-1 hour'", "22023", "datagen.backlog"),
        ("v int", "topic = 't'", "22023", "topic"),
        ("v int", "fields.w.kind = 'sequence'", "42703", "fields.w.kind"),
        ("v int", "fields.v.kind = 'zipf'", "22023", "fields.v.kind"),
        ("v text", "fields.v.kind = 'zipf'", "22023", "fields.v.kind"),
        ("v int", "fields.v.min = 5, fields.v.max = 4", "22023", "fields.v.min"),
        ("v int", "fields.v.min = 40000", "22023", "fields.v.min"),
        ("v int", "fields.v.max = '1.5'", "22023", "fields.v.max"),
        ("v smallint", "fields.v.max = 40000", "22023", "fields.v.max"),
        ("v real", "fields.v.max = 'NaN'", "22023", "fields.v.max"),
        ("v real", "fields.v.max = '1e300'", "22023", "fields.v.max"),
        ("v numeric(3, 1)", "fields.v.max = 100", "22023", "fields.v.max"),
        ("v numeric", "fields.v.max = '1e100'", "54000", "\"v\""),
        ("v varchar(3)", "fields.v.length = 4", "22023", "fields.v.length"),
        ("v text[]", "fields.v.length = 99999, fields.v._.length = 99999", "54000", "too large"),
        ("v int", "fields.v.null_rate = 2", "22023", "fields.v.null_rate"),
        ("v date", "fields.v.max_past = 'long'", "22023", "fields.v.max_past"),
        ("v timestamp", "fields.v.basetime = 'infinity'", "22023", "fields.v.basetime"),
        ("v jsonpath", "fields.v.seed = 1", "0A000", "jsonpath"),
    ] {
        assert_refused(&sql, "datagen", refusal);
    }
    for (rest, part) in [
        ("WITH (connector = 'datagen') FORMAT UPSERT ENCODE JSON", "FORMAT UPSERT"),
        ("INCLUDE key AS k WITH (connector = 'datagen')", "\"k\""),
    ] {
        let create = format!("CREATE TABLE t (v int PRIMARY KEY) {rest}");
        assert_mentions(refused(&sql, &create, "0A000").message(), part);
    }
    assert_eq!(sql.lines("SELECT name FROM freshet.sources"), NOTHING);
}

#[test]
fn an_option_that_does_not_apply_changes_nothing_and_gets_a_notice() {
    let (_server, sql) = start();
    let create = |name: &str, more: &str| {
        sql.execute(&format!(
            "CREATE SOURCE {name} (id int, price int, tag text, twice int AS id * 2)
             WITH (connector = 'datagen', {AT_ONCE}, fields.id.kind = 'sequence', fields.id.end = 9 {more})"
        ));
        (sql.take_notices(), sql.sorted_rows(&format!("TABLE {name}")))
    };
    let (notices, plain) = create("plain", "");
    assert_eq!((notices.len(), plain.len()), (0, 10));
    for (number, (option, value, reason)) in [
        ("id.length", "1", "takes kind, start, end"),
        ("price.start", "5", "takes kind, min, max"),
        ("price.max_future", "1 day", "takes kind, min, max"),
        ("tag.kind", "sequence", "only a number"),
        ("price._.kind", "sequence", "there is no \"price._\""),
        ("prize.min", "7", "perhaps you meant \"price\""),
        ("twice.min", "7", "fills no column \"twice\""),
    ]
    .into_iter()
    .enumerate()
    {
        let (notices, rows) =
            create(&format!("s{number}"), &format!(", fields.{option} = '{value}'"));
        assert_eq!((notices.len(), &rows), (1, &plain), "{option}");
        assert_mentions(notices[0].message(), format!("\"fields.{option}\" has no effect"));
        assert_mentions(notices[0].message(), reason);
    }
}

#[test]
fn the_column_that_ends_a_log_cannot_be_dropped() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE t (id int, v int, w int)
         WITH (connector = 'datagen', fields.id.kind = 'sequence', fields.v.max = 3)",
    );
    refused(&sql, "ALTER TABLE t DROP id", "42703");
    sql.execute("ALTER TABLE t DROP v");
}
