//! The demo's SQL, which is `examples/user_events.sql` with other addresses and names.

use anyhow::Result;
use freshet_database::{Outcome, Session};
use freshet_types::text::{self, quote_literal};
use freshet_types::{Error, row};

use super::kafka::Kafka;
use super::redis::Redis;
use crate::in_full;

const EXAMPLE: &str = include_str!("../../../examples/user_events.sql");

/// The example's string constants that differ in the demo.
const BROKERS: &str = "localhost:9092";
const USERS_TOPIC: &str = "users";
const EVENTS_TOPIC: &str = "events";
const REDIS_URL: &str = "redis://user:password@localhost:6379";
const KEY_FORMAT: &str = "{user_id}";

pub struct Statement {
    pub sql: String,
    /// The same without the user's password.
    pub shown: String,
}

/// The pipeline's statements, less the sink if there is no Redis.
pub fn statements(kafka: &Kafka, redis: Option<&Redis>) -> Vec<Statement> {
    let key_format = redis.map(|redis| redis.key(KEY_FORMAT)).unwrap_or_default();
    let render = |statement, url: Option<&str>| {
        let constants = [
            (BROKERS, kafka.brokers.as_str()),
            (USERS_TOPIC, &kafka.users_topic),
            (EVENTS_TOPIC, &kafka.events_topic),
            (REDIS_URL, url.unwrap_or_default()),
            (KEY_FORMAT, &key_format),
        ];
        replace_constants(statement, &constants)
    };
    let wanted = example().filter(|statement| redis.is_some() || !statement.contains(REDIS_URL));
    let both = |statement| Statement {
        sql: render(statement, redis.map(Redis::url)),
        shown: render(statement, redis.map(Redis::shown_url)),
    };
    wanted.map(both).collect()
}

/// The statements of the example, without its opening comment.
fn example() -> impl Iterator<Item = &'static str> {
    EXAMPLE.split_inclusive(';').filter_map(|piece| Some(&piece[piece.find("CREATE")?..]))
}

/// Replaces whole constants in one pass, so that a new value is never searched in its turn.
fn replace_constants(statement: &str, constants: &[(&str, &str)]) -> String {
    let pieces = statement.split('\'').enumerate().map(|(index, piece)| {
        if index % 2 == 0 {
            return piece.to_owned();
        }
        let new = constants.iter().find(|(old, _)| *old == piece);
        quote_literal(new.map_or(piece, |(_, new)| new))
    });
    pieces.collect()
}

/// A row of the view, with its documents as text.
pub struct Row {
    pub id: u32,
    pub user: String,
    pub events: String,
}

/// The demo's own session.
pub struct Pipeline(pub Session);

impl Pipeline {
    /// Runs SQL, and gives the text of the rows that it returns.
    pub fn run(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.try_run(sql).map_err(in_full)
    }

    /// The whole view, in order of id.
    pub fn rows(&mut self) -> Result<Vec<Row>> {
        let rows =
            self.run(r#"SELECT user_id, "user", events FROM user_events_mv ORDER BY user_id"#)?;
        let named = rows.into_iter().map(|row| {
            let [id, user, events] = row.try_into().expect("the query has three columns");
            Ok(Row { id: id.parse()?, user, events })
        });
        named.collect()
    }

    fn try_run(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        let mut found = Vec::new();
        for statement in freshet_database::parse(sql)? {
            let Outcome::Rows(mut rows) = self.0.run(&statement, &mut ())? else { continue };
            while let Some(batch) = rows.next_batch()? {
                for (row, _) in batch.iter() {
                    let to_text = |datum| text::to_string(datum, &self.0.style());
                    found.push(row::datums(row).map(to_text).collect());
                }
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_has_each_constant_that_the_demo_replaces() {
        assert_eq!(example().count(), freshet_database::parse(EXAMPLE).unwrap().len());
        let counts =
            [(BROKERS, 2), (USERS_TOPIC, 1), (EVENTS_TOPIC, 1), (REDIS_URL, 1), (KEY_FORMAT, 1)];
        for (constant, count) in counts {
            let replace = |statement| replace_constants(statement, &[(constant, "NEW")]);
            let sql: String = example().map(replace).collect();
            assert_eq!(sql.matches("'NEW'").count(), count, "{constant}");
        }
    }

    #[test]
    fn a_new_value_stays_one_constant() {
        let sql = replace_constants("f('a', 'b', 'c')", &[("a", "b"), ("b", r"');\")]);
        assert_eq!(sql, r"f('b', E''');\\', 'c')");
    }
}
