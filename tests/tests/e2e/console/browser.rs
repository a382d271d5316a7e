//! The console in Chromium. The scripts are in `tests/console`; this gives them their servers.

use std::process::Command;

use freshet_tests::{Cluster, Kafka, Process, Redis, Scratch, Server, require, wait_until};

use crate::support::{from_topic, into_redis, repository};

/// A script that is running.
struct Visit {
    process: Process,
    _scratch: Scratch,
}

impl Visit {
    fn start(script: &str, server: &Server) -> Option<Visit> {
        let scratch = Scratch::new("browser");
        let mut command = Command::new(require("node")?);
        command.arg(repository().join("tests/console").join(script));
        command.env("NODE_PATH", require("browser_clients")?.join("node_modules"));
        command.env("BROWSER", require("browser")?).env("TMPDIR", scratch.path());
        command.env("CONSOLE", format!("http://127.0.0.1:{}", server.http_port()));
        let process = Process::spawn(&mut command, &scratch.join("log"));
        Some(Visit { process, _scratch: scratch })
    }

    /// Waits until the script asks for something that it cannot do in the browser.
    #[track_caller]
    fn wait_to(&mut self, action: &str) {
        wait_until(&format!("the script to ask: {action}"), || {
            assert!(self.process.exit_status().is_none(), "{}", self.process.log());
            self.process.log().contains(&format!("please {action}\n"))
        });
    }

    #[track_caller]
    fn finish(mut self) {
        assert!(self.process.wait().success(), "{}", self.process.log());
    }
}

#[test]
fn a_sink_goes_down_and_recovers_and_markup_stays_text() {
    let (Some(kafka), Some(mut redis)) = (Kafka::shared(), Redis::start()) else { return };
    let topic = kafka.create_topic("console", 2);
    kafka.produce(&topic, 0, [r#"{"id": 1, "page": "<img src=x onerror=alert(1)>"}"#]);
    kafka.produce(&topic, 1, ["<script>alert(2)</script>", r#"{"id": 2, "page": "/"}"#]);
    let server = Server::start();
    let sql = server.client();
    let view = r#""<b>'pages'</b>""#;
    for statement in [
        format!(
            "CREATE SOURCE clicks (id int, page text) {}",
            from_topic(kafka, &topic, "scan.startup.mode = 'earliest'")
        ),
        format!(
            r#"CREATE MATERIALIZED VIEW {view} AS SELECT id, max(page) AS "<i>" FROM clicks GROUP BY id"#
        ),
        format!("CREATE SINK cache FROM {view} {} FORMAT UPSERT ENCODE JSON", into_redis(&redis)),
        "FLUSH ALL".to_owned(),
    ] {
        sql.execute(&statement);
    }
    let Some(mut visit) = Visit::start("pipeline.js", &server) else { return };
    visit.wait_to("stop Redis");
    redis.stop();
    kafka.produce(&topic, 0, [r#"{"id": 3, "page": "/"}"#]);
    visit.wait_to("start Redis");
    redis.restart();
    visit.finish();
    assert_eq!(redis.contents().len(), 3);
}

#[test]
fn a_follower_serves_the_console_which_shows_a_missing_node() {
    let mut cluster = Cluster::start(3);
    let Some(mut visit) = Visit::start("nodes.js", &cluster[1]) else { return };
    visit.wait_to("stop node 2");
    cluster[2].kill();
    visit.wait_to("start node 2");
    cluster.restart(2);
    visit.finish();
}

#[test]
fn a_user_logs_in_and_works_in_the_editor() {
    let mut server = Server::options().password("secret").start();
    let Some(mut visit) = Visit::start("editor.js", &server) else { return };
    visit.wait_to("insert a row");
    server.client().execute("INSERT INTO notes VALUES (2, 'later')");
    visit.wait_to("stop the server");
    server.kill();
    visit.wait_to("start the server");
    server.restart();
    visit.finish();
}
