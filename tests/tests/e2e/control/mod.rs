//! Operating what runs: pausing it, changing its credentials, checking it, and watching its creation.

mod credentials;
mod gaps;
mod jobs;
mod pause;

use freshet_tests::Sql;

/// The messages of the notices since the last call, a line each.
fn notices(sql: &Sql) -> String {
    Vec::from_iter(sql.take_notices().iter().map(|notice| notice.message().to_owned())).join("\n")
}
