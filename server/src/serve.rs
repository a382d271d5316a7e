//! `freshet serve`. Whatever can be refused without the data directory is refused before that
//! directory is touched.

use std::env::VarError;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use freshet_database::{Config, MIN_MEMORY_LIMIT_BYTES, Memory};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::SignalKind;
use tracing::{info, warn};

use crate::cli::{self, ServeOptions};
use crate::init::Script;
use crate::protocol::{Password, Policy, Tls};
use crate::server::{Listener, Server};
use crate::stop::Stop;
use crate::{cluster, exit, memory};

/// How long a stop waits for the database. Docker kills a container after ten seconds.
const STOP_TIMEOUT: Duration = Duration::from_secs(8);

pub fn run(options: ServeOptions) -> Result<()> {
    let stop = Stop::on(&[SignalKind::terminate(), SignalKind::interrupt()])?;
    tokio::spawn(hasten(stop.clone()));
    allow_more_files();
    let password = password()?;
    if password.is_none() {
        check_exposure(&options)?;
    }
    let (tls, limits, trusts_anyone) = (tls(&options)?, options.limits, options.trust);
    let policy = Policy { password, tls, limits, trusts_anyone };
    let cluster = options.cluster.settings()?;
    let is_follower = cluster.as_ref().is_some_and(|cluster| cluster.node > 0);
    let script = options.init.as_deref().filter(|_| !is_follower).map(Script::read).transpose()?;
    let sql = Listener::bind(options.listen).context("--listen")?;
    let http = Listener::bind(options.http.http_listen).context("--http-listen")?;

    let config = Config {
        data_dir: options.data_dir.clone(),
        workers: options.workers.unwrap_or_else(cli::default_workers),
        memory: Memory {
            cache_limit_bytes: options.cache_limit,
            spill_limit_bytes: options.spill_limit,
            ..memory::settings(options.memory_limit)
        },
        cluster,
    };
    info!(
        data_dir = %config.data_dir.display(),
        workers = config.workers,
        memory_limit = %format_args!("{}MiB", config.memory.limit_bytes >> 20),
        "starting Freshet {}",
        env!("CARGO_PKG_VERSION"),
    );
    if config.memory.limit_bytes < MIN_MEMORY_LIMIT_BYTES as u64 {
        let least = MIN_MEMORY_LIMIT_BYTES >> 20;
        warn!("a memory limit under {least}MiB does not hold: the server may take up to that");
    }
    if is_follower {
        cluster::follower::run(&config, policy, [sql, http], options.http_host, &stop)?;
    } else {
        let addresses = [sql.address, http.address];
        let server = Server::open(config, policy, http, options.http_host, &stop)?;
        lead(server, script, &options.data_dir, sql, addresses, &stop)?;
    }
    info!("stopped");
    Ok(())
}

/// Runs a server that is alone, or node 0, until `stop`.
fn lead(
    server: Server,
    script: Option<Script>,
    data_dir: &Path,
    sql: Listener,
    [sql_address, http_address]: [SocketAddr; 2],
    stop: &Stop,
) -> Result<()> {
    let admit = || {
        // Clients may come in before the other nodes do, and ask which are missing.
        server.admit(sql);
        server.wait_for_nodes();
        if !stop.is_requested() {
            info!(sql = %sql_address, http = %http_address, "ready");
        }
    };
    let initialized = match script {
        Some(script) => script.run(&server, data_dir, stop, admit),
        None => {
            admit();
            Ok(())
        }
    };
    if !stop.is_requested() {
        initialized?;
        stop.wait();
    }
    server.close()
}

/// Ends a stop that is held up by a long epoch or by recovery. What is abandoned was never
/// acknowledged, and the next start cuts it off as it would after a crash.
async fn hasten(stop: Stop) {
    stop.requested().await;
    info!("stopping");
    tokio::time::sleep(STOP_TIMEOUT).await;
    warn!("stopped without waiting any longer for uncommitted work");
    exit::with(exit::SUCCESS);
}

/// A relayed client takes four file descriptors on node 0. Under the usual soft limit of 1,024, a
/// few hundred of them would leave the store none.
fn allow_more_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        warn!("could not raise the limit on open files: {error}");
    }
}

fn password() -> Result<Option<Password>> {
    match std::env::var("FRESHET_PASSWORD") {
        Ok(text) if text.is_empty() => {
            bail!("FRESHET_PASSWORD is empty. Give it a password, or unset it.")
        }
        Ok(text) => Ok(Some(Password::new(&text))),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("FRESHET_PASSWORD is not valid UTF-8"),
    }
}

fn tls(options: &ServeOptions) -> Result<Option<Tls>> {
    match (&options.tls_cert, &options.tls_key) {
        (Some(certificate), Some(key)) => {
            Tls::load(certificate, key, options.require_tls).map(Some)
        }
        (Some(_), None) => bail!("--tls-cert needs --tls-key"),
        (None, Some(_)) => bail!("--tls-key needs --tls-cert"),
        (None, None) if options.require_tls => {
            bail!("--require-tls needs --tls-cert and --tls-key")
        }
        (None, None) => Ok(None),
    }
}

fn check_exposure(options: &ServeOptions) -> Result<()> {
    let addresses = [("--listen", options.listen), ("--http-listen", options.http.http_listen)];
    for (flag, address) in addresses {
        if address.ip().to_canonical().is_loopback() {
            continue;
        }
        if !options.trust {
            bail!(
                "{flag} {address} is not a loopback address, and there is no password. \
                 Set FRESHET_PASSWORD, or pass --trust to let in anyone who can reach it."
            );
        }
        warn!("anyone who can reach {address} is let in without a password");
    }
    Ok(())
}
