//! The events of `nexmark`, by type and combined, and the options that it refuses.

use super::assert_refused;
use crate::support::{assert_mentions, flushed, start, wait_for_lines};

const TYPES: [(&str, &str); 3] = [
    (
        "person",
        "id bigint, name varchar, email_address varchar, credit_card varchar, city varchar,
         state varchar, date_time timestamp, extra varchar",
    ),
    (
        "auction",
        "id bigint, item_name varchar, description varchar, initial_bid bigint, reserve bigint,
         date_time timestamp, expires timestamp, seller bigint, category bigint, extra varchar",
    ),
    (
        "bid",
        "auction bigint, bidder bigint, price bigint, channel varchar, url varchar,
         date_time timestamp, extra varchar",
    ),
];

const BOUNDED: &str =
    "connector = 'nexmark', nexmark.event.num = 1003, nexmark.min.event.gap.in.ns = 0";

#[test]
fn a_source_of_one_type_has_its_share_of_the_combined_events() {
    let (_server, sql) = start();
    let structs = TYPES.map(|(name, columns)| format!("{name} struct<{columns}>")).join(", ");
    sql.execute(&format!(
        "CREATE TABLE events (event_type int, {structs})
         WITH ({BOUNDED}, nexmark.split.num = 2, nexmark.max.chunk.size = 7); FLUSH ALL"
    ));
    for (number, ((name, columns), count)) in TYPES.into_iter().zip([21, 62, 920]).enumerate() {
        sql.execute(&format!(
            "CREATE SOURCE {name} ({columns})
             WITH ({BOUNDED}, nexmark.table.type = '{name}', nexmark.split.num = 5)"
        ));
        let rows = sql.sorted_rows(&format!("SELECT * FROM {name}"));
        assert_eq!(rows.len(), count);
        let combined = format!("SELECT ({name}).* FROM events WHERE event_type = {number}");
        assert!(rows == sql.sorted_rows(&combined), "{name}");
        assert_eq!(sql.value(&format!("SELECT count({name}) FROM events")), count.to_string());
    }
    // The first person is the one that the `nexmark` crate's own test expects.
    assert_eq!(
        sql.lines("SELECT name, credit_card, date_time FROM person WHERE id = 1000"),
        ["vicky noris|7878 5821 1864 2539|2015-07-15 00:00:00"]
    );
    assert_eq!(
        sql.sorted_rows("SELECT url, price FROM bid"),
        sql.sorted_rows("SELECT (bid).url, (bid).price FROM events WHERE event_type = 2"),
        "leaving out the padding changes nothing else"
    );
}

#[test]
fn the_generator_takes_its_settings_and_real_time_paces_it() {
    let (_server, sql) = start();
    sql.execute(
        "CREATE TABLE person (id int, state text, date_time timestamptz) INCLUDE timestamp AS due
         WITH (connector = 'nexmark', nexmark.table.type = 'Person', nexmark.event.num = 9,
               nexmark.use.real.time = 'true', nexmark.first.event.rate = 20,
               nexmark.auction.proportion = 1, nexmark.bid.proportion = 1,
               nexmark.first.person.id = 5, nexmark.us.states = 'vt', nexmark.base.time = 1000)",
    );
    let query = "SELECT id, state, extract(epoch FROM date_time)::real, due - min(due) OVER ()
                 FROM person ORDER BY id";
    let rows = ["5|vt|1|00:00:00", "6|vt|1.15|00:00:00.15", "7|vt|1.3|00:00:00.3"];
    wait_for_lines(&sql, query, &rows);
}

#[test]
fn a_value_that_does_not_fit_its_column_is_reported() {
    let (_server, sql) = start();
    sql.execute(&format!(
        "CREATE TABLE bid (price smallint) WITH ({BOUNDED}, nexmark.table.type = 'Bid')"
    ));
    let nulls = flushed(&sql, "SELECT count(*) - count(price) FROM bid");
    assert_ne!(nulls, ["0"]);
    assert_eq!(sql.lines("SELECT errors FROM freshet.sources"), nulls);
    assert_mentions(sql.value("SELECT message FROM freshet.errors LIMIT 1"), "out of range");
}

#[test]
fn senseless_options_are_refused_by_name() {
    let (_server, sql) = start();
    let (all, bids) = ("event_type int", "nexmark.table.type = 'Bid'");
    let disorder = &*format!("{bids}, nexmark.out.of.order.group.size = 10");
    for refusal in [
        (all, "nexmark.table.type = 'Lot'", "22023", "nexmark.table.type"),
        (all, "nexmark.split.num = 0", "22023", "nexmark.split.num"),
        (all, "nexmark.event.num = 'all'", "22023", "nexmark.event.num"),
        (all, "nexmark.events = 1", "22023", "nexmark.events"),
        (all, "nexmark.hot.seller.ratio = 0", "22023", "nexmark.hot.seller.ratio"),
        (all, "nexmark.first.event.number = 7", "22023", "nexmark.first.event.number"),
        (all, "nexmark.next.event.rate = 7", "0A000", "nexmark.next.event.rate"),
        ("price int", disorder, "22023", "nexmark.out.of.order.group.size"),
        ("cost int", bids, "42703", "cost"),
        ("price date", bids, "42804", "price"),
        ("price int", "nexmark.split.num = 1", "42703", "price"),
        ("bid struct<id int>", "nexmark.split.num = 1", "42703", "\"id\""),
    ] {
        assert_refused(&sql, "nexmark", refusal);
    }
}
