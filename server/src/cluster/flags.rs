//! The flags that make a server a node of a cluster.

use std::env::VarError;
use std::net::Ipv6Addr;

use anyhow::{Result, bail, ensure};
use clap::Args;
use freshet_database::Cluster;

const SECRET: &str = "FRESHET_CLUSTER_SECRET";
/// Whoever records a handshake can try guesses at the secret in peace.
const MIN_SECRET_BYTES: usize = 16;
const SECRET_ADVICE: &str = "Give every node the same one, such as from `openssl rand -hex 32`.";

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// The addresses at which the nodes reach each other, in the same order on each. They also
    /// need the same FRESHET_CLUSTER_SECRET
    #[arg(long, env = "FRESHET_CLUSTER", value_name = "HOST:PORT,...")]
    #[arg(value_delimiter = ',', value_parser = parse_address)]
    cluster: Vec<String>,

    /// The place of this node in that list, counted from 0
    #[arg(long, env = "FRESHET_NODE", value_name = "I")]
    node: Option<usize>,

    /// How many of them hold data; the last ones hand theirs over [default: all]
    #[arg(long, env = "FRESHET_NODES", value_name = "N")]
    nodes: Option<usize>,
}

impl ClusterOptions {
    /// `None` for a server that runs alone.
    pub fn settings(&self) -> Result<Option<Cluster>> {
        let (addresses, listed) = (self.cluster.clone(), self.cluster.len());
        if listed == 0 {
            ensure!(self.node.is_none(), "--node needs --cluster");
            ensure!(self.nodes.is_none(), "--nodes needs --cluster");
            return Ok(None);
        }
        for (place, address) in addresses.iter().enumerate() {
            ensure!(!addresses[..place].contains(address), "--cluster lists {address} twice");
        }
        let Some(node) = self.node else {
            bail!("--cluster needs --node, the place of this node in the list, counted from 0");
        };
        let last = listed - 1;
        ensure!(node <= last, "--node {node} is not in --cluster, whose nodes are 0 to {last}");
        let holders = self.nodes.unwrap_or(listed);
        ensure!(
            (1..=listed).contains(&holders),
            "--nodes {holders} is not from 1 to {listed}, the number of addresses in --cluster"
        );
        Ok(Some(Cluster { addresses, node, holders, secret: secret()? }))
    }
}

fn secret() -> Result<String> {
    match std::env::var(SECRET) {
        Ok(secret) if secret.len() >= MIN_SECRET_BYTES => Ok(secret),
        Ok(_) => bail!("{SECRET} is shorter than {MIN_SECRET_BYTES} bytes. {SECRET_ADVICE}"),
        Err(VarError::NotPresent) => bail!("--cluster needs {SECRET}. {SECRET_ADVICE}"),
        Err(VarError::NotUnicode(_)) => bail!("{SECRET} is not valid UTF-8"),
    }
}

/// The name is not looked up here, since a node that has yet to start may have none.
fn parse_address(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_host = match in_brackets {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => crate::http::parse_host(host).is_ok(),
    };
    if !is_host || !matches!(port.parse::<u16>(), Ok(1..)) {
        return Err("expected a host and a port other than 0, such as db1.example.com:4567");
    }
    if ["0.0.0.0", "[::]"].contains(&host) {
        return Err("expected an address at which the other nodes can reach that node");
    }
    Ok(text)
}
