//! `pg_catalog`, `information_schema` and `rw_catalog`. After the same DDL, tools must learn from
//! Freshet what they learn from PostgreSQL.

mod answers;
mod columns;
mod psql;
mod streaming;
mod visibility;

use freshet_tests::{Postgres, Server, Sql};

use crate::support::start;

/// Both servers, with the objects of `schema.sql`.
struct Pair {
    server: Server,
    ours: Sql,
    postgres: &'static Postgres,
    theirs: Sql,
}

impl Pair {
    fn start() -> Option<Pair> {
        let postgres = Postgres::shared()?;
        let ((server, ours), theirs) = (start(), postgres.database());
        ours.execute("CREATE USER catalog_reader");
        // PostgreSQL's roles outlive a test's database, so another test may have made this one.
        _ = theirs.try_execute("CREATE USER catalog_reader");
        for statement in crate::support::statements(include_str!("schema.sql")) {
            ours.execute(&statement.text);
            theirs.execute(&statement.text);
        }
        Some(Pair { server, ours, postgres, theirs })
    }

    fn their_database(&self) -> &str {
        self.theirs.config().get_dbname().unwrap()
    }

    /// PostgreSQL's text with our names for the user and the database, and only our privileges.
    fn translated(&self, text: &str) -> String {
        text.replace(self.their_database(), "dev")
            .replace("pg_database_owner", "root")
            .replace("postgres", "root")
            .replace("arwdDxtm", "arwdD")
    }
}
