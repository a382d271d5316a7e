//! BACKUP and `freshet restore`.

mod cluster;
mod connectors;
mod contents;
mod refusals;
mod s3;
mod subscribers;

use std::path::{Path, PathBuf};
use std::process::Command;

use freshet_tests::{Scratch, Server, ServerOptions, Sql, freshet_binary};

use crate::support::TINY_MEMORY;

/// With so little memory a backup has many files, and a restore many commits and folds.
fn small() -> ServerOptions {
    Server::options().flag("--memory-limit", TINY_MEMORY)
}

/// A server whose table `t` takes several files of a backup.
fn with_rows(options: ServerOptions) -> (Server, Sql) {
    let server = options.start();
    let sql = server.client();
    sql.execute(
        "CREATE TABLE t (id int PRIMARY KEY, note text);
         INSERT INTO t SELECT n, repeat(md5(n::text), 30) FROM generate_series(1, 800) n",
    );
    (server, sql)
}

const DIGEST: &str = "SELECT count(*), md5(string_agg(note, '' ORDER BY id)) FROM t";

/// Takes a backup into a new directory of `scratch`.
#[track_caller]
fn back_up(sql: &Sql, scratch: &Scratch, name: &str) -> PathBuf {
    let path = scratch.join(name);
    sql.execute(&format!("BACKUP TO '{}'", path.display()));
    path
}

/// `freshet restore`, with none of the caller's variables.
fn restore_command(location: impl AsRef<Path>, data_dir: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new(freshet_binary());
    command.env_clear().arg("restore").arg(location.as_ref()).arg("--data-dir").arg(data_dir);
    command.args(["--memory-limit", TINY_MEMORY]).args(flags);
    command
}

/// What a command prints if it succeeds, or else its complaint.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

fn restore(backup: &Path, data_dir: &Path, flags: &[&str]) -> Result<String, String> {
    outcome(&mut restore_command(backup, data_dir, flags))
}

fn serve(data_dir: &Path) -> (Server, Sql) {
    let server = Server::options().data_dir(data_dir).start();
    let sql = server.client();
    (server, sql)
}
