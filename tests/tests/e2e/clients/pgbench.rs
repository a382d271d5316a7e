//! pgbench: its own tables, and its own scripts in each protocol.

use std::process::Command;

use freshet_tests::require;

use super::Target;
use crate::support::assert_mentions;

#[test]
fn transfers_balance_in_every_mode() {
    let Some(folder) = require("postgresql") else { return };
    for target in Target::postgres().into_iter().chain([Target::freshet()]) {
        let pgbench = |arguments: &str| {
            target.run(Command::new(folder.join("pgbench")).args(arguments.split(' ')))
        };
        pgbench("--initialize");
        for mode in ["simple", "extended", "prepared"] {
            let scripts = "-b tpcb-like -b select-only";
            let report = pgbench(&format!("-M {mode} {scripts} -n -c 2 -t 10 --max-tries 1000"));
            assert_mentions(&report, "processed: 20/20");
        }
        let total = target.sql.value("SELECT sum(delta) FROM pgbench_history");
        for balances in ["abalance) FROM pgbench_accounts", "bbalance) FROM pgbench_branches"] {
            assert_eq!(target.sql.value(&format!("SELECT sum({balances}")), total);
        }
    }
}
