//! The examples of `docs/clients.md`. Each prints 42. `rust` and `dbt` run their own.

use std::process::Command;

use freshet_tests::{Postgres, Scratch};

use super::{Target, go, java, node, output, python};
use crate::support::{assert_mentions, repository};

/// The page's blocks in this language, with `port` for the default one.
pub fn blocks(language: &str, port: u16) -> Vec<String> {
    let page = std::fs::read_to_string(repository().join("docs/clients.md")).unwrap();
    let fence = format!("{language}\n");
    let blocks = page.split("```").filter_map(|block| block.strip_prefix(&fence));
    let blocks: Vec<_> = blocks.map(|block| block.replace("4566", &port.to_string())).collect();
    assert!(!blocks.is_empty(), "no example in {language}");
    blocks
}

fn shell() -> Option<Command> {
    let psql = Postgres::shared()?.psql();
    let mut command = Command::new("/bin/sh");
    command.env("PATH", psql.parent()?);
    Some(command)
}

#[test]
fn every_example_connects() {
    let (freshet, scratch) = (Target::freshet(), Scratch::new("examples"));
    let run = |language: &str, runner: fn() -> Option<Command>| {
        for block in blocks(language, freshet.port) {
            let Some(mut command) = runner() else { return };
            let file = scratch.write(&format!("Example.{language}"), block);
            assert_mentions(output(command.arg(file)), "42");
        }
    };
    run("sh", shell);
    run("python", python);
    run("js", node);
    run("java", java);
    run("go", go);
}
