//! The pipeline's SQL on Freshet, and reading its results back to check them.

use std::time::Duration;

use anyhow::{Context, Result};
use freshet_tests::{Redis, Server, Sql};

use crate::workload::Workload;

/// Long enough for an unoptimised build on the full data.
const PATIENCE: Duration = Duration::from_secs(3600);

/// Reading the view in ranges keeps each answer to tens of megabytes.
const USERS_PER_QUERY: u32 = 10_000;

pub fn connect(server: &Server) -> Sql {
    server.client().with_patience(PATIENCE)
}

pub fn create_sources(sql: &Sql, workload: &Workload) {
    for (name, columns, topic) in [
        ("kafka_users", "name varchar, email varchar", &workload.users_topic),
        ("kafka_events", "event varchar, page varchar", &workload.events_topic),
    ] {
        sql.execute(&format!(
            "CREATE SOURCE {name} (user_id int, {columns}, event_timestamp timestamp)
             WITH (connector = 'kafka', topic = '{topic}', properties.bootstrap.server = '{}',
                   scan.startup.mode = 'earliest')
             FORMAT PLAIN ENCODE JSON",
            workload.bootstrap
        ));
    }
}

/// Creates the view and, given a Redis, its sink; returns when both have caught up with Kafka.
pub fn create_and_fill(sql: &Sql, redis: Option<&Redis>) {
    sql.execute(
        "CREATE MATERIALIZED VIEW user_events_mv AS
         SELECT u.user_id,
                JSONB_BUILD_OBJECT('email', u.email, 'name', u.name,
                                   'registrated', u.event_timestamp) AS user,
                JSONB_AGG(JSONB_BUILD_OBJECT('event_timestamp', e.event_timestamp,
                                             'event', e.event, 'page', e.page)) AS events
         FROM kafka_users u LEFT JOIN kafka_events e ON u.user_id = e.user_id
         GROUP BY u.user_id, u.email, u.name, u.event_timestamp",
    );
    if let Some(redis) = redis {
        sql.execute(&format!(
            "CREATE SINK redis_sink FROM user_events_mv
             WITH (connector = 'redis', primary_key = 'user_id', redis.url = '{}')
             FORMAT PLAIN ENCODE TEMPLATE (force_append_only = 'true',
                 key_format = '{{user_id}}', value_format = '{{user}},{{events}}')",
            redis.url()
        ));
    }
    sql.execute("FLUSH ALL");
}

pub fn check_view(sql: &Sql, workload: &Workload) -> Result<()> {
    let users = workload.shape.users;
    let count = sql.value("SELECT count(*) FROM user_events_mv");
    anyhow::ensure!(count == users.to_string(), "the view has {count} rows for {users} users");
    let rows = (0..users).step_by(USERS_PER_QUERY as usize).flat_map(|first| {
        sql.rows(&format!(
            "SELECT * FROM user_events_mv WHERE user_id >= {first} AND user_id < {}",
            first + USERS_PER_QUERY
        ))
    });
    let rows = rows.map(|row| {
        let text = |column: usize| row[column].as_deref().unwrap_or("null");
        (text(0).to_owned(), format!("{},{}", text(1), text(2)))
    });
    workload.check(rows).context("the view differs from the model")
}

pub fn check_redis(redis: &Redis, workload: &Workload) -> Result<()> {
    workload.check(redis.contents()).context("Redis differs from the model")
}
