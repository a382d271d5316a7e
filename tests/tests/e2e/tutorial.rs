//! Follows `docs/tutorial.md` block by block, and compares what it shows with what happens.
//!
//! SQL goes to one real psql. Docker is not run: each of its commands is done to the test's own
//! servers, and one that is not known here fails the test.

use std::fs;
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::process::{Child, Command, Stdio};

use freshet_tests::{Kafka, Postgres, Redis, Scratch, Server, ServerOptions, wait_until};

use crate::support::repository;

const PRODUCER: &str = "docker compose exec -T kafka /opt/kafka/bin/kafka-console-producer.sh";
const GET: &str = "docker compose exec redis redis-cli --raw GET ";
const END_OF_OUTPUT: &str = "end of output";

#[test]
fn the_tutorial_does_what_it_says() {
    let (Some(kafka), Some(postgres)) = (Kafka::shared(), Postgres::shared()) else { return };
    let Some(redis) = Redis::start() else { return };
    let (topic, files) = (kafka.create_topic("orders", 1), Scratch::new("tutorial"));
    let page = fs::read_to_string(repository().join("docs/tutorial.md"))
        .unwrap()
        .replace("topic = 'orders'", &format!("topic = '{topic}'"))
        .replace("topic \"orders\"", &format!("topic \"{topic}\""))
        .replace("kafka:19092", &kafka.bootstrap())
        .replace("redis://redis:6379", &redis.url());
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let mut blocks = blocks.peekable();

    let (mut server, mut options) = (Server::start(), Server::options());
    let (mut psql, mut compared) = (Psql::start(postgres, &server), 0);
    while let Some((language, text)) = blocks.next() {
        let shown = blocks.next_if(|(language, _)| *language == "text").map(|(_, shown)| shown);
        compared += usize::from(shown.is_some());
        match language {
            "sql" => {
                let output = psql.run(text);
                assert!(!output.contains("ERROR"), "{output}");
                shown.inspect(|shown| assert_eq!(essence(&output), essence(shown), "{output}"));
            }
            "sql pipeline.sql" => _ = files.write("pipeline.sql", text),
            "yaml" => options = environment(text, &files),
            "sh" if text.contains("docker compose up --build") => {}
            "sh" if text.contains("--force-recreate freshet") => {
                server.restart_with(options.clone())
            }
            "sh" if text.starts_with(PRODUCER) => {
                kafka.produce(&topic, 0, text.lines().skip(1).take_while(|line| *line != "END"));
            }
            "sh" if text.starts_with(GET) => {
                let (key, value) = (text[GET.len()..].trim().trim_matches('\''), shown.unwrap());
                wait_until(value, || redis.get(key).as_deref() == Some(value.trim()));
            }
            _ => panic!("the test cannot follow this block:\n{text}"),
        }
    }
    assert_eq!(compared, page.matches("```text").count());
    assert!(server.log().contains("updated materialized view"), "{}", server.log());
}

/// The variables that a Compose file sets, with its mounted files in `files`.
fn environment(compose: &str, files: &Scratch) -> ServerOptions {
    let compose = compose.replace("/etc/freshet", &files.path().display().to_string());
    let variables = compose.lines().filter_map(|line| line.trim().split_once(": "));
    variables.fold(Server::options(), |options, (name, value)| options.env(name, value))
}

/// Output without its alignment, and without the times of commits.
fn essence(output: &str) -> Vec<&str> {
    let is_time = |word: &str| word.len() == 13 && word.bytes().all(|byte| byte.is_ascii_digit());
    output.split_whitespace().filter(|word| !word.starts_with("--") && !is_time(word)).collect()
}

/// One session, with its notices among its output as on a terminal.
struct Psql {
    child: Child,
    output: BufReader<PipeReader>,
}

impl Psql {
    fn start(postgres: &Postgres, server: &Server) -> Psql {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = Command::new(postgres.psql());
        command.args(["-X", "-h", "127.0.0.1", "-U", "root", "-d", "dev", "-p"]);
        command.arg(server.port().to_string()).env("PGOPTIONS", "-c statement_timeout=120s");
        command.stdin(Stdio::piped()).stderr(writer.try_clone().unwrap()).stdout(writer);
        Psql { child: command.spawn().unwrap(), output: BufReader::new(reader) }
    }

    fn run(&mut self, sql: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{sql}\\warn {END_OF_OUTPUT}").unwrap();
        let mut output = String::new();
        while !output.trim_end().ends_with(END_OF_OUTPUT) {
            assert!(self.output.read_line(&mut output).unwrap() > 0, "psql has ended:\n{output}");
        }
        output.replace(END_OF_OUTPUT, "")
    }
}

impl Drop for Psql {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
