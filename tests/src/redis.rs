//! A real Redis, private to one test, that admits only a named user with a password.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;

use redis::{Client, Connection, FromRedisValue, RedisResult};

use crate::installed::require;
use crate::kafka::certificates;
use crate::port::Port;
use crate::process::{Process, Scratch, Signal};
use crate::wait::{PATIENCE, wait_until};

/// A Redis server. Its keys survive [`Redis::stop`], as a persistent server's would.
pub struct Redis {
    process: Option<Process>,
    scratch: Scratch,
    port: Port,
    program: PathBuf,
    /// More lines for its configuration.
    settings: String,
    /// For TLS, or for the bus of a cluster.
    second_port: Port,
}

impl Redis {
    /// The one user.
    pub const USER: &str = "freshet";
    /// The user's password, distinctive enough to search logs for.
    pub const PASSWORD: &str = "redis-secret-7f3a";

    /// Starts an empty server, or gives `None` if Redis is not installed.
    pub fn start() -> Option<Redis> {
        Redis::start_with(|_| String::new())
    }

    /// Like [`Redis::start`], with more lines of configuration, which are given the second port.
    pub fn start_with(settings: impl FnOnce(u16) -> String) -> Option<Redis> {
        Redis::start_in(Scratch::new("redis"), settings)
    }

    /// Starts a server that speaks TLS on [`Redis::second_port`], as `localhost` and `127.0.0.1`.
    pub fn start_with_tls() -> Option<Redis> {
        let scratch = Scratch::new("redis");
        certificates::generate(&scratch);
        Redis::start_in(scratch, |port| {
            format!(
                "tls-port {port}\ntls-cert-file broker.crt\ntls-key-file broker.key
                 tls-ca-cert-file ca.crt\ntls-auth-clients no"
            )
        })
    }

    /// Starts a cluster with a primary for each range of slots, and then `spare` nodes with none.
    pub fn start_cluster(slots: &[(u16, u16)], spare: usize) -> Option<Vec<Redis>> {
        // An election is never needed, so a slow machine must not provoke one.
        let settings =
            |bus| format!("cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 120000");
        let nodes = (0..slots.len() + spare).map(|_| Redis::start_with(settings));
        let nodes: Vec<Redis> = nodes.collect::<Option<_>>()?;
        for (epoch, (node, (first, last))) in (1..).zip(nodes.iter().zip(slots)) {
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
            node.run(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"));
        }
        for (position, node) in nodes.iter().enumerate() {
            for other in &nodes[..position] {
                node.run(&format!(
                    "CLUSTER MEET 127.0.0.1 {} {}",
                    other.port(),
                    other.second_port()
                ));
            }
        }
        for node in &nodes {
            wait_until("the cluster to form", || {
                let known: String = node.query("CLUSTER NODES");
                node.query::<String>("CLUSTER INFO").contains("cluster_state:ok")
                    && known.lines().filter(|line| line.contains("master")).count() == nodes.len()
            });
        }
        Some(nodes)
    }

    fn start_in(scratch: Scratch, settings: impl FnOnce(u16) -> String) -> Option<Redis> {
        let (program, port, second_port) = (Redis::program()?, Port::reserve(), Port::reserve());
        let settings = settings(second_port.number());
        let mut redis = Redis { process: None, scratch, port, program, settings, second_port };
        redis.restart();
        Some(redis)
    }

    /// The path of `redis-server`, or `None` if it is not installed.
    pub fn program() -> Option<PathBuf> {
        require("redis")
    }

    /// `redis://user:password@127.0.0.1:port`.
    pub fn url(&self) -> String {
        Redis::url_at(&self.port)
    }

    /// Like [`Redis::url`], for another `host:port` that leads to a server.
    pub fn url_at(address: impl Display) -> String {
        format!("redis://{}:{}@{address}", Redis::USER, Redis::PASSWORD)
    }

    /// The port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The port for TLS, or for the bus of a cluster.
    pub fn second_port(&self) -> u16 {
        self.second_port.number()
    }

    /// The PEM file of the authority that signed the certificate of [`Redis::start_with_tls`].
    pub fn authority(&self) -> PathBuf {
        self.scratch.join("ca.crt")
    }

    /// The reply to a command, whose words are separated by single spaces.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        let words: Vec<&str> = command.split(' ').collect();
        let reply = redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connection());
        reply.unwrap_or_else(|error| panic!("{command} failed: {error}"))
    }

    /// Like [`Redis::query`], ignoring the reply.
    #[track_caller]
    pub fn run(&self, command: &str) {
        self.query(command)
    }

    /// A new connection, logged in.
    pub fn connection(&self) -> Connection {
        self.connect().expect("could not connect to Redis")
    }

    /// The value of a string key.
    pub fn get(&self, key: &str) -> Option<String> {
        redis::cmd("GET").arg(key).query(&mut self.connection()).expect("GET failed")
    }

    /// Every string key with its value.
    pub fn contents(&self) -> BTreeMap<String, String> {
        let mut connection = self.connection();
        let keys: Vec<String> =
            redis::cmd("KEYS").arg("*").query(&mut connection).expect("KEYS failed");
        let mut contents = BTreeMap::new();
        for keys in keys.chunks(1000) {
            let values: Vec<Option<String>> =
                redis::cmd("MGET").arg(keys).query(&mut connection).expect("MGET failed");
            let pairs = keys.iter().zip(values);
            contents.extend(pairs.filter_map(|(key, value)| Some((key.clone(), value?))));
        }
        contents
    }

    /// Sends a signal; [`Signal::Stop`] makes a server that accepts connections and never answers.
    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().expect("Redis is stopped").signal(signal);
    }

    /// Kills the server, which loses all that it has not saved.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Saves the keys and shuts the server down.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal(Signal::Continue);
            // Success is a closed connection rather than a reply.
            let _ = redis::cmd("SHUTDOWN").arg("SAVE").exec(&mut self.connection());
            process.wait();
        }
    }

    /// Starts the server again on the same port, stopping it first if it runs.
    pub fn restart(&mut self) {
        self.stop();
        let (port, user, password) = (self.port(), Redis::USER, Redis::PASSWORD);
        let configuration = format!(
            "bind 127.0.0.1\nport {port}\nsave \"\"
             user default off\nuser {user} on >{password} ~* &* +@all
             masteruser {user}\nmasterauth {password}\nrepl-diskless-sync-delay 0\n{}\n",
            self.settings
        );
        let mut command = Command::new(&self.program);
        command.current_dir(self.scratch.path());
        command.arg(self.scratch.write("redis.conf", configuration));
        let mut process = Process::spawn(&mut command, &self.scratch.join("log"));
        process.wait_until_ready("Redis", || {
            self.connect()
                .and_then(|mut connection| redis::cmd("DBSIZE").exec(&mut connection))
                .is_ok()
        });
        self.process = Some(process);
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = Client::open(self.url())?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }
}
