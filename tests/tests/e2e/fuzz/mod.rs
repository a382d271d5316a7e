//! Seeded generators of SQL, whose answers must be PostgreSQL's.
//!
//! `make test` runs a short stretch of seeds and `make fuzz` a long one. `FUZZ_SEED` is the first
//! seed; `FUZZ_QUERIES` and `FUZZ_CALLS` say how much to run. A report names its seed.

mod calls;
mod changes;
mod differences;
mod edge_values;
mod expression;
mod from;
mod generator;
mod queries;
mod select;
mod window;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Fails with the shortest reports, which are the easiest to understand.
fn assert_no_mismatch(mut reports: Vec<String>) {
    let count = reports.len();
    reports.sort_by_key(String::len);
    reports.truncate(setting("FUZZ_REPORTS", 10) as usize);
    assert!(count == 0, "{count} mismatches; the shortest:\n\n{}", reports.join("\n\n"));
}
