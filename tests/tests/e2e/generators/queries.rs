//! The Nexmark queries that need time. Each is a view while the events arrive, with a kill among
//! them, and must then equal the same SELECT.

use freshet_tests::Sql;

use crate::support::{NOTHING, restart, start, wait_for_lines};

/// 100 seconds of events, out of order by up to half a second, which come within three.
const SCHEMA: &str = "
    CREATE SOURCE events (
        event_type int,
        person struct<id bigint, name varchar, date_time timestamp>,
        auction struct<id bigint, reserve bigint, date_time timestamp, expires timestamp,
                       seller bigint, category bigint>,
        bid struct<auction bigint, bidder bigint, price bigint, date_time timestamp>,
        date_time timestamp AS coalesce((person).date_time, (auction).date_time, (bid).date_time),
        WATERMARK FOR date_time AS date_time - INTERVAL '4 seconds'
    ) WITH (connector = 'nexmark', nexmark.event.num = 10000, nexmark.first.event.rate = 100,
            nexmark.min.event.gap.in.ns = 300000, nexmark.out.of.order.group.size = 50,
            nexmark.split.num = 3, nexmark.max.chunk.size = 100);
    CREATE VIEW person AS
        SELECT (person).id, (person).name, date_time FROM events WHERE event_type = 0;
    CREATE VIEW auction AS
        SELECT (auction).id, (auction).reserve, (auction).expires, (auction).seller,
               (auction).category, date_time
        FROM events WHERE event_type = 1;
    CREATE VIEW bid AS
        SELECT (bid).auction, (bid).bidder, (bid).price, date_time FROM events WHERE event_type = 2;
    CREATE TABLE side_input (key bigint PRIMARY KEY, value varchar);
    INSERT INTO side_input SELECT n, 'lot ' || n FROM generate_series(0, 49) n";

/// The last whole second that the watermark reaches.
const WATERMARK: &str = "timestamp '2015-07-15 00:01:35'";

const AVERAGE_PRICE_BY_CATEGORY: &str = "
    SELECT category, avg(final) AS average FROM (
        SELECT a.category, max(b.price) AS final
        FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
        GROUP BY a.id, a.category) sold
    GROUP BY category";

const HOT_ITEMS: &str = "
    WITH counts AS (
        SELECT window_end, auction, count(*) AS bids
        FROM HOP(bid, date_time, INTERVAL '2 seconds', INTERVAL '10 seconds')
        GROUP BY window_end, auction)
    SELECT counts.* FROM counts
    JOIN (SELECT window_end, max(bids) AS most FROM counts GROUP BY window_end) best
      ON counts.window_end = best.window_end AND bids >= most";

const HIGHEST_BID: &str = "
    SELECT auction, price, bidder, date_time, window_end FROM bid
    JOIN (SELECT window_end, max(price) AS highest
          FROM TUMBLE(bid, date_time, INTERVAL '10 seconds') GROUP BY window_end) best
      ON price = highest
     AND date_time >= window_end - INTERVAL '10 seconds' AND date_time < window_end";

const NEW_SELLERS: &str = "
    SELECT id, name, p.window_end
    FROM (SELECT DISTINCT id, name, window_end
          FROM TUMBLE(person, date_time, INTERVAL '10 seconds')) p
    JOIN (SELECT DISTINCT seller, window_end
          FROM TUMBLE(auction, date_time, INTERVAL '10 seconds')) a
      ON id = seller AND p.window_end = a.window_end";

const WINNING_BIDS: &str = "
    SELECT id, bidder, price FROM (
        SELECT a.id, b.bidder, b.price,
               row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
        FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
    ) ranked WHERE place = 1";

const SESSIONS: &str = "
    SELECT bidder, started, ended, count(*) AS bids FROM (
        SELECT bidder, first_value(date_time) OVER visit AS started,
               last_value(date_time) OVER visit AS ended
        FROM bid
        WINDOW visit AS (PARTITION BY bidder ORDER BY date_time SESSION WITH GAP INTERVAL '10 seconds')
    ) bids GROUP BY bidder, started, ended";

const SIDE_INPUT: &str = "
    SELECT auction, bidder, price, value
    FROM bid JOIN side_input FOR SYSTEM_TIME AS OF PROCTIME() ON auction % 100 = key";

const QUERIES: [(&str, &str); 7] = [
    ("q4", AVERAGE_PRICE_BY_CATEGORY),
    ("q5", HOT_ITEMS),
    ("q7", HIGHEST_BID),
    ("q8", NEW_SELLERS),
    ("q9", WINNING_BIDS),
    ("q11", SESSIONS),
    ("q13", SIDE_INPUT),
];

/// Those whose rows belong to a window, and can wait for it to close.
const WINDOWED: [(&str, &str); 3] = [("q5", HOT_ITEMS), ("q7", HIGHEST_BID), ("q8", NEW_SELLERS)];

#[track_caller]
fn assert_equal(sql: &Sql, view: &str, query: &str) {
    let expected = sql.sorted_rows(query);
    assert!(expected.len() >= 5, "{view} has too few rows to show anything");
    assert_eq!(sql.sorted_rows(&format!("SELECT * FROM {view}")), expected, "{view}");
}

#[test]
fn each_view_equals_its_select() {
    let (mut server, sql) = start();
    sql.execute(SCHEMA);
    sql.execute("CREATE MATERIALIZED VIEW seen AS SELECT count(*) AS events FROM events");
    for (name, query) in QUERIES {
        sql.execute(&format!("CREATE MATERIALIZED VIEW {name} AS {query}"));
    }
    for (name, query) in WINDOWED {
        sql.execute(&format!(
            "CREATE MATERIALIZED VIEW {name}_closed AS {query} EMIT ON WINDOW CLOSE"
        ));
    }
    let sql = restart(&mut server, 3);
    wait_for_lines(&sql, "SELECT events FROM seen", &["10000"]);
    sql.execute("FLUSH ALL");
    for (name, query) in QUERIES {
        assert_equal(&sql, name, query);
    }
    for (name, query) in WINDOWED {
        let closed = format!("SELECT * FROM ({query}) windows WHERE window_end <= {WATERMARK}");
        assert_equal(&sql, &format!("{name}_closed"), &closed);
    }
    assert_eq!(sql.lines("SELECT * FROM freshet.errors"), NOTHING);
}

/// Query 12. The times of arrival are kept in a table, so that the SELECT sees the same ones.
#[test]
fn bids_are_counted_by_the_time_of_their_arrival() {
    let (_server, sql) = start();
    let query = "SELECT bidder, window_start, count(*) AS bids
                 FROM TUMBLE(bid, arrived_at, INTERVAL '0.2 seconds') GROUP BY bidder, window_start";
    sql.execute(&format!(
        "CREATE TABLE bid (bidder bigint, arrived_at timestamptz AS proctime()) APPEND ONLY
         WITH (connector = 'nexmark', nexmark.table.type = 'Bid', nexmark.event.num = 10000);
         CREATE MATERIALIZED VIEW q12 AS {query}"
    ));
    wait_for_lines(&sql, "SELECT sum(bids) FROM q12", &["9200"]);
    assert_equal(&sql, "q12", query);
}
