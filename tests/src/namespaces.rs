//! Hosts of the test's own: network namespaces, each with a cable to each of the others and none
//! to anything else. They are removed on drop, or when this process ends.

use std::path::PathBuf;
use std::process::Command;

use crate::installed::{report_left_out, require};
use crate::process::{Watchdog, run};

/// No interface has this address, so that a frame sent to it is dropped without a word.
const NOBODY: &str = "02:00:00:00:00:ff";

/// Several hosts, which are known by their numbers.
pub struct Namespaces {
    ip: PathBuf,
    hosts: Vec<(String, Watchdog)>,
}

impl Namespaces {
    /// `None` unless this is Linux, and the test runs as root.
    pub fn new(hosts: usize) -> Option<Namespaces> {
        if !cfg!(target_os = "linux") || run(Command::new("id").arg("-u")).trim() != "0" {
            report_left_out("network namespaces need Linux, and root");
            return None;
        }
        let mut network = Namespaces { ip: require("iproute2")?, hosts: Vec::new() };
        let prefix = format!("freshet-{:08x}", rand::random::<u32>());
        for host in 0..hosts {
            let name = format!("{prefix}-{host}");
            run(Command::new(&network.ip).args(["netns", "add", &name]));
            let removal = format!("'{}' netns delete \"$1\"", network.ip.display());
            let watchdog = Watchdog::arm(&removal, name.as_ref());
            network.hosts.push((name, watchdog));
            network.configure(host, "link set lo up");
            (0..host).for_each(|other| network.join(host, other));
        }
        Some(network)
    }

    /// The IP address of a host, from the range that is kept for examples.
    pub fn address(&self, host: usize) -> String {
        format!("192.0.2.{}", host + 1)
    }

    /// A command that runs `program` on a host, as the very process that is started.
    pub fn command(&self, host: usize, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(&self.ip);
        command.args(["netns", "exec", &self.hosts[host].0]).arg(program.into());
        command
    }

    /// Has all that one host sends to another vanish. The way back stays open.
    pub fn cut(&self, from: usize, to: usize) {
        let address = self.address(to);
        self.configure(
            from,
            &format!("neigh replace {address} lladdr {NOBODY} dev to{to} nud permanent"),
        );
    }

    /// Undoes [`Namespaces::cut`].
    pub fn mend(&self, from: usize, to: usize) {
        self.configure(from, &format!("neigh delete {} dev to{to}", self.address(to)));
    }

    fn join(&self, one: usize, other: usize) {
        let name = &self.hosts[other].0;
        self.configure(
            one,
            &format!("link add to{other} type veth peer name to{one} netns {name}"),
        );
        for (near, far) in [(one, other), (other, one)] {
            let (own, peer) = (self.address(near), self.address(far));
            self.configure(near, &format!("address add {own} peer {peer} dev to{far}"));
            self.configure(near, &format!("link set to{far} up"));
        }
    }

    fn configure(&self, host: usize, arguments: &str) {
        let name = &self.hosts[host].0;
        run(Command::new(&self.ip).args(["-netns", name]).args(arguments.split(' ')));
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        for (name, _) in &self.hosts {
            let _ = Command::new(&self.ip).args(["netns", "delete", name]).status();
        }
    }
}
