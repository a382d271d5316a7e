//! `freshet demo`: the example pipeline on generated data, in a temporary directory.
//!
//! Everything it shows is read back from the view and from Redis. What it starts ends with it, and
//! on a user's own servers it touches only names that carry this run's prefix.

mod check;
mod kafka;
mod pipeline;
mod redis;
mod screen;
mod traffic;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use freshet_database::Config;
use tokio::signal::unix::SignalKind;

use self::kafka::Kafka;
use self::pipeline::{Pipeline, Row};
use self::redis::Redis;
use self::screen::Screen;
use self::traffic::{Message, Traffic};
use crate::cli::{self, DemoOptions};
use crate::memory;
use crate::protocol::Policy;
use crate::server::{Listener, Server};
use crate::stop::Stop;

/// The time between messages once the tour is over.
const MESSAGE_INTERVAL: Duration = Duration::from_millis(200);

pub fn run(options: DemoOptions) -> Result<()> {
    let stop = Stop::on(&[SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()])?;
    let directory = tempfile::Builder::new().prefix("freshet-demo-").tempdir();
    let directory = directory.context("could not create a temporary directory")?;
    let prefix = format!("freshet-demo-{:06x}", rand::random_range(0..1 << 24));

    // Redis is first because trying it leaves nothing behind.
    let redis = match &options.redis {
        Some(url) => Ok(Redis::connect(url, &prefix)?),
        None => Redis::start(directory.path()),
    };
    let kafka = match &options.kafka {
        Some(brokers) => Kafka::connect(brokers, &prefix)?,
        None => Kafka::start()?,
    };
    let is_interactive = io::stdout().is_terminal();
    let mut demo = Demo { kafka, redis, screen: Screen::new(), stop, is_interactive };
    let result = demo.run(directory.path());
    let farewell = demo.say_what_is_left();
    match result {
        // A stop interrupts whatever was under way, with an error that tells the user nothing.
        _ if demo.stop.is_requested() && is_interactive => Ok(()),
        Err(_) if demo.stop.is_requested() => bail!("stopped before the check was complete"),
        result => result.and(farewell),
    }
}

struct Demo {
    kafka: Kafka,
    /// The error says why there is no Redis.
    redis: Result<Redis>,
    screen: Screen,
    stop: Stop,
    is_interactive: bool,
}

impl Demo {
    fn run(&mut self, directory: &Path) -> Result<()> {
        let (sql, http) = (bind(cli::DEFAULT_LISTEN)?, bind(cli::DEFAULT_HTTP_LISTEN)?);
        let (address, console) = (sql.address, format!("http://localhost:{}", http.address.port()));
        let config = Config {
            cluster: None,
            data_dir: directory.join("data"),
            workers: cli::default_workers(),
            memory: memory::settings(None),
        };
        let server = Server::open(config, Policy::default(), http, Vec::new(), &self.stop)?;
        server.admit(sql);
        self.introduce(address, &console)?;

        let mut pipeline = Pipeline(server.session()?);
        self.create(&mut pipeline)?;
        let mut traffic = Traffic::default();
        let opening = traffic.opening();
        opening.iter().try_for_each(|message| self.kafka.send(message))?;
        self.kafka.flush()?;
        pipeline.run("FLUSH ALL")?;
        let rows = pipeline.rows()?;
        self.show(&traffic, &rows)?;

        if self.is_interactive {
            self.invite(address, &console)?;
            self.keep_sending(&mut traffic)?;
        } else {
            self.check(&opening, &rows)?;
        }
        server.close()
    }

    fn introduce(&self, address: SocketAddr, console: &str) -> Result<()> {
        self.screen.heading("Freshet: from Kafka, through a SQL view, into Redis")?;
        let redis = match &self.redis {
            Ok(redis) => redis.describe(),
            Err(reason) => format!("none, so the demo runs without its sink: {reason:#}"),
        };
        self.screen.field("Kafka", &self.kafka.describe())?;
        self.screen
            .field("Freshet", &format!("{address}, with its data in a temporary directory"))?;
        self.screen.field("Redis", &redis)?;
        self.screen.field("Console", console)
    }

    fn create(&self, pipeline: &mut Pipeline) -> Result<()> {
        self.screen.heading("1. The whole pipeline is this SQL")?;
        let redis = self.redis.as_ref().ok();
        for (index, statement) in pipeline::statements(&self.kafka, redis).iter().enumerate() {
            if index > 0 {
                self.screen.line("")?;
            }
            self.screen.line(&statement.shown)?;
            pipeline.run(&statement.sql)?;
        }
        Ok(())
    }

    fn show(&mut self, traffic: &Traffic, rows: &[Row]) -> Result<()> {
        self.screen.heading(&format!(
            "2. {} users and {} events went into Kafka. The view has {} rows, starting with",
            traffic.users(),
            traffic.events(),
            rows.len()
        ))?;
        let shown = || rows.iter().zip(traffic::STORIES);
        for (index, (row, story)) in shown().enumerate() {
            if index > 0 {
                self.screen.line("")?;
            }
            self.screen.field("user_id", &format!("{}  {}", row.id, self.screen.faint(story)))?;
            self.screen.field("user", &row.user)?;
            self.screen.field("events", &screen::one_object_a_line(&row.events))?;
        }
        let Ok(redis) = &mut self.redis else { return Ok(()) };
        self.screen.heading("3. Redis has the same, one key for each user")?;
        for (row, _) in shown() {
            let value = redis.get(row.id)?.unwrap_or_else(|| "(nil)".to_owned());
            let command = format!("GET {}", redis.key(row.id));
            self.screen.field(&command, &screen::one_object_a_line(&value))?;
        }
        Ok(())
    }

    fn invite(&self, address: SocketAddr, console: &str) -> Result<()> {
        self.screen.heading("Watch it in a browser")?;
        self.screen.line(console)?;
        self.screen.heading("Try it from another terminal")?;
        let psql = format!("psql -h {} -p {} -U root -d dev", address.ip(), address.port());
        self.screen.line(&format!("{psql} -c 'SELECT count(*) FROM user_events_mv'"))?;
        self.screen.line(&psql)?;
        if let Ok(redis) = &self.redis {
            self.screen.line(&redis.command_to_get(1))?;
        }
        self.screen.heading("Users and events keep coming. Press Ctrl-C to stop")
    }

    fn keep_sending(&self, traffic: &mut Traffic) -> Result<()> {
        while !self.stop.wait_for(MESSAGE_INTERVAL) {
            let message = traffic.next_message();
            self.kafka.send(&message)?;
            let (users, events) = (traffic.users(), traffic.events());
            let latest = self.screen.faint(&message.to_string());
            self.screen.status(&format!("{users} users, {events} events  {latest}"))?;
        }
        Ok(())
    }

    fn check(&mut self, sent: &[Message], rows: &[Row]) -> Result<()> {
        self.screen.heading("There is no terminal, so the demo checks itself and exits")?;
        check::view(sent, rows)?;
        let count = rows.len();
        self.screen.field("ok", &format!("the view's {count} rows match what went into Kafka"))?;
        let Ok(redis) = &mut self.redis else {
            return self.screen.field("skipped", "there is no Redis to compare with the view");
        };
        check::redis(rows, |id| redis.get(id))?;
        self.screen.field("ok", &format!("Redis matches the view in all {count} keys"))
    }

    fn say_what_is_left(&self) -> Result<()> {
        let keys = self.redis.as_ref().ok().and_then(Redis::leftovers);
        let topics = self.kafka.leftovers();
        if self.stop.is_requested() {
            self.screen.line("")?;
        }
        if keys.is_none() && topics.is_none() {
            return self.screen.heading("The demo has ended, and leaves nothing behind");
        }
        self.screen.heading("The demo has ended, and leaves these on your servers")?;
        topics.map_or(Ok(()), |topics| self.screen.field("Kafka", &topics))?;
        keys.map_or(Ok(()), |keys| self.screen.field("Redis", &keys))
    }
}

/// Listens on the usual address, or on any free port if that one is taken.
fn bind(usual: &str) -> Result<Listener> {
    let usual: SocketAddr = usual.parse()?;
    Listener::bind(usual).or_else(|_| Listener::bind(SocketAddr::new(usual.ip(), 0)))
}
