//! The `freshet` command: a database behind the PostgreSQL protocol and HTTP.
//!
//! Calls to the database block, so they are made on plain threads: one for the command, and one
//! for each SQL connection or HTTP request. The async runtime only accepts sockets, speaks HTTP and
//! hears signals.

#![deny(clippy::exit, reason = "`exit::with` ends the process safely")]

mod allocator;
mod cli;
mod cluster;
mod demo;
mod exit;
mod health;
mod http;
mod init;
mod logging;
mod memory;
mod protocol;
mod restore;
mod serve;
mod server;
mod stop;

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use freshet_database::STACK_BYTES;

use crate::cli::Command;
use crate::logging::Format;

fn main() {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    rustls::crypto::ring::default_provider().install_default().expect("no provider is installed");

    let command = Command::parse();
    let logs_json = matches!(&command, Command::Serve(it) if it.log_format == Format::Json);
    let thread = std::thread::Builder::new().name("command".into()).stack_size(STACK_BYTES);
    let outcome = match thread.spawn(|| run(command)) {
        Ok(thread) => thread.join().unwrap_or_else(|_| exit::with(exit::PANIC)),
        Err(error) => Err(error).context("could not start a thread"),
    };
    let Err(error) = outcome else { exit::with(exit::SUCCESS) };
    if logs_json && tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!("{error:#}");
    } else {
        let _ = writeln!(io::stderr(), "error: {error:#}");
    }
    exit::with(exit::FAILURE)
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve(options) => {
            logging::start("info", options.log_format)?;
            with_runtime(|| serve::run(*options))
        }
        Command::Restore(options) => {
            logging::start("warn", Format::Text)?;
            restore::run(options)
        }
        Command::Demo(options) => {
            logging::start("error,librdkafka=off,rdkafka=off", Format::Text)?;
            with_runtime(|| demo::run(options))
        }
        Command::Healthcheck(options) => health::check(options.http_listen),
    }
}

fn with_runtime(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(8)
        .thread_name("network")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .context("could not start the network threads")?;
    let result = {
        let _context = runtime.enter();
        work()
    };
    runtime.shutdown_background();
    result
}

fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Keeps the detail and the hint of a database error, which a plain conversion would not print.
fn in_full(error: freshet_types::Error) -> anyhow::Error {
    anyhow!("{error:#}")
}
