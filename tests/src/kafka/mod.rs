//! A real Apache Kafka: one process that is both broker and controller.
//!
//! Topics are never created automatically, and nothing expires. Every call returns only once its
//! effect is visible to a new client.

mod admin;
pub(crate) mod certificates;
mod consumer;
mod producer;
mod raw;

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use rdkafka::ClientConfig;

pub use self::consumer::Record;
pub use self::producer::{Message, Producer, Transaction};
use crate::installed::require;
use crate::port::Port;
use crate::process::{Process, Scratch, Signal, run};
use crate::proxy::Proxy;

/// Any 16 bytes in base64 will do.
const CLUSTER_ID: &str = "ZnJlc2hldC10ZXN0cy0wMQ";

/// The ways into the broker, each on its own port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    /// Neither encrypted nor authenticated.
    Plaintext,
    /// TLS. A client certificate is checked if one is offered.
    Ssl,
    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, unencrypted.
    SaslPlaintext,
    /// The same mechanisms over TLS.
    SaslSsl,
}

impl Listener {
    /// Every listener.
    pub const ALL: [Listener; 4] =
        [Listener::Plaintext, Listener::Ssl, Listener::SaslPlaintext, Listener::SaslSsl];

    /// The value of `security.protocol` for this listener.
    pub fn protocol(self) -> &'static str {
        match self {
            Listener::Plaintext => "PLAINTEXT",
            Listener::Ssl => "SSL",
            Listener::SaslPlaintext => "SASL_PLAINTEXT",
            Listener::SaslSsl => "SASL_SSL",
        }
    }
}

/// Further listeners, each of which turns some clients away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// TLS, with a client certificate required.
    MutualTls,
    /// SCRAM-SHA-512 and no other mechanism, unencrypted.
    ScramOnly,
    /// Plaintext, but it advertises [`Kafka::closed_address`].
    Misadvertised,
}

/// A Kafka broker. It keeps its ports and its data across restarts.
pub struct Kafka {
    process: Option<Process>,
    scratch: Scratch,
    ports: [Port; Listener::ALL.len()],
    obstacle_ports: [Port; 3],
    closed_port: Port,
    controller_port: Port,
    /// The listener that advertises `proxy`.
    proxied_port: Port,
    proxy: Proxy,
    java: PathBuf,
    jars: PathBuf,
}

impl Kafka {
    /// The user of every SASL mechanism.
    pub const USER: &str = "freshet";
    /// The user's password, distinctive enough to search logs for.
    pub const PASSWORD: &str = "kafka-secret-91c4";

    /// The broker that all tests of this binary share, or `None` if Kafka is not installed.
    pub fn shared() -> Option<&'static Kafka> {
        static SHARED: OnceLock<Kafka> = OnceLock::new();
        let (java, jars) = installation()?;
        Some(SHARED.get_or_init(|| Kafka::create(java, jars)))
    }

    /// Starts a broker of the caller's own, or gives `None` if Kafka is not installed.
    pub fn start() -> Option<Kafka> {
        let (java, jars) = installation()?;
        Some(Kafka::create(java, jars))
    }

    /// `host:port` of the plaintext listener.
    pub fn bootstrap(&self) -> String {
        self.address(Listener::Plaintext)
    }

    /// `host:port` of a listener.
    pub fn address(&self, listener: Listener) -> String {
        self.ports[listener as usize].to_string()
    }

    /// `host:port` of the listener with this obstacle.
    pub fn address_with(&self, obstacle: Obstacle) -> String {
        self.obstacle_ports[obstacle as usize].to_string()
    }

    /// `host:port` that refuses connections.
    pub fn closed_address(&self) -> String {
        self.closed_port.to_string()
    }

    /// A plaintext way in that the broker advertises, so that a client which starts there stays
    /// there. Only a test with a broker of its own may trouble it.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// The PEM file of the authority that signed the broker's and the client's certificates.
    pub fn ca_certificate(&self) -> PathBuf {
        self.scratch.join("ca.crt")
    }

    /// The PEM file of a client certificate that the broker accepts.
    pub fn client_certificate(&self) -> PathBuf {
        self.scratch.join("client.crt")
    }

    /// The PEM file of that certificate's key, unencrypted.
    pub fn client_key(&self) -> PathBuf {
        self.scratch.join("client.key")
    }

    /// The configuration of a client of the plaintext listener.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.bootstrap());
        config
    }

    /// Shuts the broker down.
    pub fn stop(&mut self) {
        // After a kill, the controller would turn the broker away until its old session expired.
        if let Some(mut process) = self.process.take() {
            process.signal(Signal::Terminate);
            process.wait();
        }
    }

    /// Ends the broker with SIGKILL. Its next start takes some ten seconds longer.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts the broker again, stopping it first if it runs.
    pub fn restart(&mut self) {
        self.stop();
        let mut command = self.java_command("kafka.Kafka");
        let mut process =
            Process::spawn(command.arg("server.properties"), &self.scratch.join("log"));
        process.wait_until_ready("Kafka", || {
            let others = self.obstacle_ports.iter().chain([&self.proxied_port]);
            self.ports.iter().chain(others).all(Port::accepts_connections)
                && self.serves_every_partition()
        });
        self.process = Some(process);
    }

    /// Runs Kafka's own `kafka-consumer-groups` against this broker, and gives its output.
    pub fn consumer_group_command(&self, arguments: &[&str]) -> String {
        run(self
            .java_command("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand")
            .args(["--bootstrap-server", &self.bootstrap()])
            .args(arguments))
    }

    /// Lets [`Kafka::USER`] describe a topic but not read it, and the holder of the client
    /// certificate do neither. Clients without a login still may do all. The broker applies this
    /// a moment later.
    pub fn restrict(&self, topic: &str) {
        run(self
            .java_command("org.apache.kafka.tools.AclCommand")
            .args(["--bootstrap-server", &self.bootstrap(), "--add", "--topic", topic])
            .args(["--allow-principal", &format!("User:{}", Kafka::USER)])
            .args(["--operation", "Describe"]));
    }

    fn create(java: PathBuf, jars: PathBuf) -> Kafka {
        // A test that embeds the connectors has clients of ours before theirs, which do the same.
        openssl_sys::init();
        let proxied_port = Port::reserve();
        let mut kafka = Kafka {
            process: None,
            scratch: Scratch::new("kafka"),
            ports: Listener::ALL.map(|_| Port::reserve()),
            obstacle_ports: std::array::from_fn(|_| Port::reserve()),
            closed_port: Port::reserve(),
            controller_port: Port::reserve(),
            proxy: Proxy::start(proxied_port.number()),
            proxied_port,
            java,
            jars,
        };
        certificates::generate(&kafka.scratch);
        kafka.scratch.write("server.properties", kafka.properties());
        let mut format = kafka.java_command("kafka.tools.StorageTool");
        format.args(["format", "--config", "server.properties", "--cluster-id", CLUSTER_ID]);
        for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
            let user = format!("{mechanism}=[name={},password={}]", Kafka::USER, Kafka::PASSWORD);
            format.args(["--add-scram", &user]);
        }
        run(&mut format);
        kafka.restart();
        kafka
    }

    fn properties(&self) -> String {
        let listeners = Listener::ALL
            .map(|listener| format!("{}://{}", listener.protocol(), self.address(listener)));
        format!(
            include_str!("server.properties"),
            listeners = listeners.join(","),
            mutual_tls = self.address_with(Obstacle::MutualTls),
            scram_only = self.address_with(Obstacle::ScramOnly),
            misadvertised = self.address_with(Obstacle::Misadvertised),
            closed = self.closed_port,
            behind_proxy = self.proxied_port,
            proxy = self.proxy,
            controller = self.controller_port,
            user = Kafka::USER,
            password = Kafka::PASSWORD,
        )
    }

    fn java_command(&self, class: &str) -> Command {
        let mut command = Command::new(&self.java);
        // The optimising compiler would take cores from the program under test, to no purpose.
        command.args(["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:MaxGCPauseMillis=20"]);
        command.args(["-XX:+UseG1GC", "-XX:-UsePerfData", "-Dlog4j2.level=WARN"]);
        command.current_dir(self.scratch.path()).arg("-cp").arg(self.jars.join("*")).arg(class);
        command
    }
}

/// The paths of `java` and of Kafka's jars.
fn installation() -> Option<(PathBuf, PathBuf)> {
    let jars = require("kafka")?;
    require("openssl")?;
    Some((require("java")?, jars))
}
