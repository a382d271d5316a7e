//! `freshet serve` on a node other than 0, from opening to closing.

use std::sync::Arc;

use anyhow::{Context, Result};
use freshet_database::{Config, Follower};
use tracing::info;

use super::relay::Relay;
use super::tunnel::Door;
use crate::http::{self, Site};
use crate::in_full;
use crate::protocol::Policy;
use crate::server::Listener;
use crate::stop::Stop;

/// Runs until `stop`. HTTP is served to those who ask for one of `hosts`.
pub fn run(
    config: &Config,
    policy: Policy,
    [sql, http]: [Listener; 2],
    hosts: Vec<String>,
    stop: &Stop,
) -> Result<()> {
    let cluster = config.cluster.as_ref().expect("a follower is a node of a cluster");
    let site = Arc::new(Site::new(hosts, policy.tls.as_ref()));
    tokio::spawn(http::accept(site.clone(), http.socket));

    let door = Door {
        node: cluster.node,
        is_exposed: [sql.address, http.address]
            .iter()
            .any(|it| !it.ip().to_canonical().is_loopback()),
        has_password: policy.password.is_some(),
        has_tls: policy.tls.is_some(),
        requires_tls: policy.requires_tls(),
    };
    let follower = Follower::open(config).map_err(in_full)?;
    let relay = Arc::new(Relay::new(follower, policy, door, cluster.addresses[0].clone()));
    site.follow(relay.clone());
    tokio::spawn(relay.clone().accept(sql.socket));

    super::wait_until(stop, || relay.follower.check().is_ok());
    if !stop.is_requested() {
        info!(sql = %sql.address, http = %http.address, "ready");
        stop.wait();
    }
    relay.clients.stop();
    relay.follower.close().map_err(in_full).context("could not close the data directory")
}
