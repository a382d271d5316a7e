//! The log, on standard error: for people, or as one JSON object a line.

use std::io;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

use crate::has_colour;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Logs at the level `default`, unless `FRESHET_LOG` names another.
pub fn start(default: &str, format: Format) -> Result<()> {
    let wanted = std::env::var("FRESHET_LOG").ok().filter(|wanted| !wanted.is_empty());
    // The parser's messages quote SQL text, and the HTTP client's whole requests, with credentials.
    let filter = format!("{},sqlparser=off,ureq=off", wanted.as_deref().unwrap_or(default));
    let filter =
        EnvFilter::try_new(filter).map_err(|error| anyhow!("invalid FRESHET_LOG: {error}"))?;
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(format == Format::Text && has_colour(&io::stderr()))
        .with_target(false)
        .log_internal_errors(false);
    match format {
        Format::Text => log.init(),
        Format::Json => {
            log.json().flatten_event(true).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
    Ok(())
}
