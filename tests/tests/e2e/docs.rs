//! Runs the SQL examples of `README.md` and `docs/*.md`: each page in order, on a server of its own.
//!
//! - A block fenced as exactly `sql` must succeed. Write `sql ignore` for one that cannot run.
//! - `<!-- setup: CREATE TABLE ...; -->` runs too, and makes what a page takes for granted.
//! - `localhost:9092` and `redis://user:password@localhost:6379` become the test's own Kafka and
//!   Redis, and each topic becomes a new, empty one. An example that names any other address fails
//!   without being run, but for `http://localhost:9200`, which is OpenSearch.
//! - `<!-- schema: orders.avsc -->` makes the next block the file `/etc/freshet/orders.avsc`, and the
//!   schema of topic `orders` in the registry, which is `http://localhost:8081`.
//! - `<!-- messages: orders -->` makes each line of the next block a message in topic `orders`.
//! - A block fenced as `sql postgres` runs in a PostgreSQL database of the page's own, which is also
//!   what host `localhost` with port `5432` becomes, or `jdbc:postgresql://localhost:5432/shop`.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs;

use freshet_tests::{Kafka, Postgres, Redis, Registry, Scratch, SearchServer, Sql};

use crate::support::{repository, start, statements};

/// Its examples need a server for S3, and so run with the tests that have one.
pub const BACKUP_PAGE: &str = "backup.md";

const POSTGRES: &str = "sql postgres";
const JDBC_URL: &str = "jdbc:postgresql://localhost:5432/shop";

#[test]
fn every_sql_example_runs() {
    let Some(kafka) = Kafka::shared() else { return };
    let Some(search) = SearchServer::shared() else { return };
    let Some(registry) = Registry::shared() else { return };
    let Some(postgres) = Postgres::shared() else { return };
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    // It has a test of its own, which also compares what it shows.
    let pages = pages.filter(|path| !path.ends_with("tutorial.md"));
    let pages = pages.filter(|path| !path.ends_with(BACKUP_PAGE));
    let (mut count, mut failures) = (0, Vec::new());
    for page in pages.chain([repository().join("README.md")]) {
        let name = page.file_name().unwrap().display();
        let text = fs::read_to_string(&page).unwrap_or_else(|error| {
            failures.push(format!("{name}: {error}"));
            String::new()
        });
        let in_language = |language| {
            statements(&sql_of(&text, language)).into_iter().map(move |it| (language, it))
        };
        let mut examples = Vec::from_iter(["sql", POSTGRES].into_iter().flat_map(in_language));
        examples.sort_by_key(|(_, example)| example.line);
        if examples.is_empty() {
            continue;
        }
        let Some(redis) = Redis::start() else { return };
        let (_server, sql) = start();
        let (files, topics) = (Scratch::new("docs"), BTreeMap::new());
        let mut services = Services { kafka, search, redis, registry, postgres, files, topics };
        services.add_schemas(&text);
        services.add_messages(&text);
        let database = LazyCell::new(|| postgres.database());
        for (language, example) in examples {
            count += 1;
            let server = if language == POSTGRES { &*database } else { &sql };
            let outcome = services
                .redirect(&example.text, || &*database)
                .and_then(|text| server.try_execute(&text).map_err(|error| error.to_string()));
            if let Err(error) = outcome {
                failures.push(format!("{name}:{}: {error}\n{}", example.line, example.text));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(count > 0, "no examples were found");
}

/// The page with all but the blocks of one language blanked out, so that line numbers stay as they are.
pub fn sql_of(page: &str, wanted: &str) -> String {
    let mut sql = String::new();
    // What ends the block that is open, and whether that block runs.
    let mut block = None;
    for mut line in page.lines() {
        if block.is_none() {
            if let Some(language) = line.trim().strip_prefix("```") {
                (block, line) = (Some(("```", language == wanted)), "");
            } else if let Some(rest) = line.trim().strip_prefix("<!-- setup:") {
                (block, line) = (Some(("-->", wanted == "sql")), rest);
            }
        }
        if let Some((end, runs)) = block {
            let last = line.trim_end().strip_suffix(end);
            if runs {
                sql += &last.map_or(line.to_owned(), |last| format!("{last};"));
            }
            block = block.filter(|_| last.is_none());
        }
        sql.push('\n');
    }
    sql
}

struct Services {
    kafka: &'static Kafka,
    search: &'static SearchServer,
    redis: Redis,
    registry: &'static Registry,
    files: Scratch,
    postgres: &'static Postgres,
    topics: BTreeMap<String, String>,
}

impl Services {
    fn add_schemas(&mut self, page: &str) {
        for rest in page.split("<!-- schema: ").skip(1) {
            let (file, rest) = rest.split_once(" -->").unwrap();
            let (_language, schema) = rest.split("```").nth(1).unwrap().split_once('\n').unwrap();
            let (name, _extension) = file.split_once('.').unwrap();
            let topic = self.kafka.create_topic(name, 1);
            self.files.write(file, schema);
            self.registry.register(&format!("{topic}-value"), schema, &[]);
            self.topics.insert(name.to_owned(), topic);
        }
    }

    fn add_messages(&mut self, page: &str) {
        for rest in page.split("<!-- messages: ").skip(1) {
            let (name, rest) = rest.split_once(" -->").unwrap();
            let topic = self.kafka.create_topic(name, 1);
            self.kafka.produce(&topic, 0, rest.split("```").nth(1).unwrap().lines().skip(1));
            self.topics.insert(name.to_owned(), topic);
        }
    }

    /// Rewrites the options that name a server or a topic.
    fn redirect<'a>(
        &mut self,
        statement: &str,
        database: impl Fn() -> &'a Sql,
    ) -> Result<String, String> {
        if statement.trim_start().to_lowercase().starts_with("backup") {
            return Err(format!("only {BACKUP_PAGE} may take a backup"));
        }
        let mut pieces: Vec<String> = statement.split('\'').map(str::to_owned).collect();
        if !statement.to_lowercase().contains("connect") {
            return Ok(statement.to_owned());
        }
        let (port, database) = (self.postgres.port(), || database().config().get_dbname().unwrap());
        for index in (1..pieces.len()).step_by(2) {
            let before = pieces[index - 1].trim_end().to_lowercase();
            let Some(option) = before.strip_suffix('=').map(str::trim_end) else { continue };
            let is_any = |names: &[&str]| names.iter().any(|name| option.ends_with(name));
            let value = pieces[index].clone();
            if is_any(&["topic"]) {
                let topic = self.topics.entry(value.clone());
                pieces[index] = topic.or_insert_with(|| self.kafka.create_topic(&value, 1)).clone();
            } else if value == "localhost:9092" {
                pieces[index] = self.kafka.bootstrap();
            } else if value == "http://localhost:9200" {
                pieces[index] = self.search.url();
            } else if value == "http://localhost:8081" {
                pieces[index] = self.registry.url();
            } else if let Some(file) = value.strip_prefix("file:///etc/freshet/") {
                pieces[index] = format!("file://{}", self.files.join(file).display());
            } else if value == "localhost" && statement.contains("port = '5432'") {
                pieces[index] = "127.0.0.1".to_owned();
            } else if value == "5432" && is_any(&["port"]) {
                pieces[index] = port.to_string();
            } else if is_any(&["database", "database.name"]) {
                pieces[index] = database().to_owned();
            } else if let Some(rest) = value.strip_prefix(JDBC_URL) {
                pieces[index] = format!("jdbc:postgresql://127.0.0.1:{port}/{}{rest}", database());
            } else if value.starts_with("redis://")
                && value.trim_end_matches('/').rsplit(['@', '/']).next() == Some("localhost:6379")
            {
                pieces[index] = self.redis.url();
            } else if is_any(&[
                "server",
                "servers",
                "brokers",
                "broker.list",
                "url",
                "host",
                "hostname",
                "registry",
            ]) {
                return Err(format!("{value} is not a server of this test"));
            }
        }
        Ok(pieces.join("'"))
    }
}
