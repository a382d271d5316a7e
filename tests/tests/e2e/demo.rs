//! `freshet demo` without a terminal, where it checks itself and exits.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use freshet_tests::{Kafka, Port, Process, Redis, Scratch, freshet_binary};

use crate::support::assert_mentions;

/// Runs the demo with `programs` as its PATH, and gives whether it succeeded and what it printed.
fn demo(programs: Option<&Path>, arguments: &[&str]) -> (bool, String) {
    let (scratch, home) = (Scratch::new("demo-log"), Scratch::new("demo-home"));
    let mut command = Command::new(freshet_binary());
    command.arg("demo").args(arguments).current_dir(home.path()).env_clear();
    command.env("TMPDIR", home.path()).env("PATH", programs.unwrap_or(home.path()));
    let mut process = Process::spawn(&mut command, &scratch.join("log"));
    let status = process.wait();
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0, "the demo left files behind");
    (status.success(), format!("{}\n{status}", process.log()))
}

#[test]
fn with_no_flags_it_brings_its_own_kafka_and_redis() {
    let Some(program) = Redis::program() else { return };
    let (succeeded, output) = demo(program.parent(), &[]);
    assert!(succeeded, "{output}");
    for part in ["stand-in", "CREATE MATERIALIZED VIEW", "CREATE SINK", "GET 1", "Redis matches"] {
        assert_mentions(&output, part);
    }
}

/// A `redis-server` that finds its port taken so many times, and then is the real one.
fn unlucky_redis(real: &Path, failures: usize) -> Scratch {
    let programs = Scratch::new("demo-programs");
    std::os::unix::fs::symlink(real, programs.join("redis-server.real")).unwrap();
    let script = format!(
        r#"#!/bin/sh
        read -r runs < "$0.runs"
        echo $((runs + 1)) > "$0.runs"
        [ "$runs" -lt {failures} ] || exec "$0.real" "$@"
        echo 'Failed listening on port 1 (TCP), aborting.'
        exit 1"#
    );
    programs.write("redis-server.runs", "0\n");
    let program = programs.write("redis-server", script);
    fs::set_permissions(program, Permissions::from_mode(0o700)).unwrap();
    programs
}

#[test]
fn a_redis_that_loses_its_port_gets_another_but_not_for_ever() {
    let Some(program) = Redis::program() else { return };
    for (failures, outcome) in [(1, "Redis matches"), (1000, "Failed listening on port 1")] {
        let (succeeded, output) = demo(Some(unlucky_redis(&program, failures).path()), &[]);
        assert!(succeeded, "{output}");
        assert_mentions(&output, outcome);
    }
}

#[test]
fn with_no_redis_it_runs_the_rest_and_says_so() {
    let (succeeded, output) = demo(None, &[]);
    assert!(succeeded, "{output}");
    assert_mentions(&output, "redis-server is not on PATH");
    assert_mentions(&output, "Console  http://localhost:");
    assert_mentions(&output, "rows match what went into Kafka");
    assert!(!output.contains("CREATE SINK") && !output.contains("Redis matches"), "{output}");
}

#[test]
fn on_a_users_servers_it_keeps_to_its_prefix() {
    let (Some(kafka), Some(redis)) = (Kafka::shared(), Redis::start()) else { return };
    redis::cmd("SET").arg("1").arg("mine").exec(&mut redis.connection()).unwrap();
    let (succeeded, output) = demo(None, &["--kafka", &kafka.bootstrap(), "--redis", &redis.url()]);
    assert!(succeeded, "{output}");
    assert!(!output.contains(Redis::PASSWORD), "{output}");

    let mut contents = redis.contents();
    assert_eq!(contents.remove("1").as_deref(), Some("mine"));
    assert_mentions(&output, format!("Redis matches the view in all {} keys", contents.len()));
    let prefix = contents.keys().next().unwrap().split(':').next().unwrap();
    assert!(prefix.starts_with("freshet-demo-"), "{prefix}");
    assert!(contents.keys().all(|key| key.starts_with(prefix)));
    for topic in [format!("{prefix}-users"), format!("{prefix}-events")] {
        assert_mentions(&output, &topic);
        assert!((0..3).any(|partition| kafka.watermarks(&topic, partition).1 > 0), "{topic}");
    }
}

#[test]
fn a_redis_that_does_not_answer_is_named() {
    let closed = Port::reserve();
    let (succeeded, output) = demo(None, &["--redis", &format!("redis://me:hidden-4e2@{closed}")]);
    assert!(!succeeded && !output.contains("hidden-4e2"), "{output}");
    assert_mentions(output, closed);
}
