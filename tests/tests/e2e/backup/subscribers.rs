//! Those who resume a subscription on a restored database.

use freshet_tests::Scratch;

use super::{back_up, restore, serve};
use crate::subscriptions::{TABLE, changes, since};
use crate::support::{assert_mentions, refused, start};

#[test]
fn one_that_had_got_past_the_backup_is_refused() {
    let ((_original, sql), scratch) = (start(), Scratch::new("backup"));
    sql.execute(TABLE);
    sql.execute("DECLARE c SUBSCRIPTION CURSOR FOR s");
    let behind = since(&sql);
    sql.execute("INSERT INTO t VALUES (1, 'kept'); MOVE ALL c");
    let (level, backup) = (since(&sql), back_up(&sql, &scratch, "backup"));
    sql.execute("INSERT INTO t VALUES (2, 'undone'); MOVE ALL c");
    let ahead = since(&sql);

    restore(&backup, &scratch.join("data"), &[]).unwrap();
    let (_restored, sql) = serve(&scratch.join("data"));
    let declare = |name, since| format!("DECLARE {name} SUBSCRIPTION CURSOR FOR s SINCE {since}");
    assert_mentions(refused(&sql, &declare("ahead", ahead), "55000"), "has been restored");
    sql.execute("INSERT INTO t VALUES (3, 'new')");
    sql.execute(&format!("{}; {}", declare("behind", behind), declare("level", level)));
    assert_eq!(changes(&sql, "FETCH ALL behind"), ["1|kept|Insert", "3|new|Insert"]);
    assert_eq!(changes(&sql, "FETCH ALL level"), ["3|new|Insert"]);
    sql.execute(&declare("again", since(&sql)));
}
