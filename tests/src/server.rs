//! The `freshet` binary, run as a user would run it, on a data directory and ports of its own.
//!
//! With `FRESHET_TEST_NODES=3`, a server that is started without a data directory or an address of
//! the test's choice is node 0 of three. A kill then hits one node, chosen at random.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tokio_postgres::Config;

use crate::cluster::{membership, test_nodes};
use crate::port::Port;
use crate::process::{Process, Scratch, Signal, read_log};
use crate::sql::Sql;
use crate::wait::{PATIENCE, wait_for};

/// The binary under test: `FRESHET_BIN`, or the one built with the same profile as this program.
pub fn freshet_binary() -> PathBuf {
    let path = std::env::var_os("FRESHET_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let this = std::env::current_exe().expect("could not find the running program");
        this.ancestors().nth(2).expect("tests run from target/<profile>/deps").join("freshet")
    });
    path.canonicalize().unwrap_or_else(|_| {
        panic!("{} does not exist: run `make test`, or `cargo build` first", path.display())
    })
}

/// What to run `freshet serve` with. Addresses and the data directory are supplied unless given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerOptions {
    arguments: Vec<String>,
    environment: BTreeMap<String, String>,
    nodes: Option<usize>,
}

impl ServerOptions {
    /// Adds one argument, such as `--trust`.
    pub fn arg(mut self, argument: impl ToString) -> ServerOptions {
        self.arguments.push(argument.to_string());
        self
    }

    /// Adds a flag with its value, such as `--workers 3`.
    pub fn flag(self, name: &str, value: impl ToString) -> ServerOptions {
        self.arg(name).arg(value)
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl ToString) -> ServerOptions {
        self.environment.insert(name.to_owned(), value.to_string());
        self
    }

    /// Sets `FRESHET_PASSWORD`, which [`Server::client`] then logs in with.
    pub fn password(self, password: &str) -> ServerOptions {
        self.env("FRESHET_PASSWORD", password)
    }

    /// Uses this data directory rather than a new one.
    pub fn data_dir(self, path: &Path) -> ServerOptions {
        self.flag("--data-dir", path.display())
    }

    /// Has the server stand for this many processes, whatever `FRESHET_TEST_NODES` says.
    pub fn nodes(self, nodes: usize) -> ServerOptions {
        ServerOptions { nodes: Some(nodes), ..self }
    }

    /// Starts a server and waits until it is healthy.
    #[track_caller]
    pub fn start(self) -> Server {
        let chosen = ["--data-dir", "--listen"].map(|flag| self.value_of(flag));
        let nodes = if chosen == [None, None] { self.nodes.unwrap_or_else(test_nodes) } else { 1 };
        let mut server = Server::stopped(self);
        if nodes > 1 {
            server.add_followers(nodes);
        }
        server.restart();
        server
    }

    /// Runs a server that must refuse to start.
    #[track_caller]
    pub fn refusal(self) -> Refusal {
        Server::stopped(self).restart_refused()
    }

    fn value_of(&self, flag: &str) -> Option<&String> {
        self.arguments.iter().skip_while(|argument| *argument != flag).nth(1)
    }
}

/// How a server refused to start.
#[derive(Debug)]
pub struct Refusal {
    /// The exit status, which is never success.
    pub status: ExitStatus,
    /// What that run wrote to standard output and error.
    pub log: String,
}

/// A Freshet server. It keeps its ports and data across restarts, and shows its log if a test fails.
pub struct Server {
    process: Option<Process>,
    scratch: Scratch,
    port: Port,
    http_port: Port,
    options: ServerOptions,
    /// Variables that hold whatever the options are, unless those say otherwise.
    pub(crate) defaults: Vec<(&'static str, String)>,
    /// The other nodes under `FRESHET_TEST_NODES`, and the ports between them all.
    followers: Vec<Server>,
    cluster_ports: Vec<Port>,
}

impl Server {
    /// Starts a server with the default flags.
    #[track_caller]
    pub fn start() -> Server {
        Server::options().start()
    }

    /// The default flags, to add to.
    pub fn options() -> ServerOptions {
        ServerOptions::default()
    }

    /// A new connection as `root` to `dev`.
    #[track_caller]
    pub fn client(&self) -> Sql {
        Sql::connect(&self.config()).expect("could not connect to Freshet")
    }

    /// What [`Server::client`] connects with, to vary and pass to [`Sql::connect`].
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host("127.0.0.1").port(self.port()).user("root").dbname("dev");
        if let Some(password) = self.options.environment.get("FRESHET_PASSWORD") {
            config.password(password);
        }
        config
    }

    /// The port of the PostgreSQL protocol on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The HTTP port on 127.0.0.1.
    pub fn http_port(&self) -> u16 {
        self.http_port.number()
    }

    /// The status and body of a GET.
    #[track_caller]
    pub fn http_get(&self, path: &str) -> (u16, String) {
        self.try_http_get(path).expect("the HTTP request failed")
    }

    /// The data directory.
    pub fn data_dir(&self) -> PathBuf {
        self.options.value_of("--data-dir").map_or_else(|| self.scratch.join("data"), PathBuf::from)
    }

    /// The id of the running process.
    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the server is stopped").id()
    }

    /// Standard output and error of every run so far.
    pub fn log(&self) -> String {
        read_log(&self.scratch.join("log"))
    }

    /// Ends the server with SIGKILL. Panics if it had already ended by itself.
    #[track_caller]
    pub fn kill(&mut self) {
        match self.followers.get_mut(rand::random_range(0..self.cluster_ports.len().max(1))) {
            Some(follower) => follower.kill(),
            None => _ = self.stop(Signal::Kill),
        }
    }

    /// Sends a signal that leaves the process alive, such as SIGSTOP.
    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().expect("the server is stopped").signal(signal);
    }

    /// Whether it has been started, and not stopped since.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// How it ended, if it has done so by itself. It then counts as stopped.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.exit_status().inspect(|_| self.process = None)
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.stop_all(Signal::Terminate)
    }

    /// Sends SIGINT, as Ctrl-C does, and waits for the exit.
    #[track_caller]
    pub fn interrupt(&mut self) -> ExitStatus {
        self.stop_all(Signal::Interrupt)
    }

    /// Starts the server again, killing it first if it runs, and waits until it is healthy.
    #[track_caller]
    pub fn restart(&mut self) {
        if self.is_running() && self.followers.iter().all(Server::is_running) {
            self.kill();
        }
        self.followers.iter_mut().filter(|it| !it.is_running()).for_each(Server::launch);
        if !self.is_running() {
            self.launch();
        }
        self.followers.iter_mut().for_each(Server::wait_until_healthy);
        self.wait_until_healthy();
    }

    /// Starts the process again, killing it first if it runs, and does not wait.
    #[track_caller]
    pub fn launch(&mut self) {
        self.process = Some(self.spawn());
    }

    /// Like [`Server::launch`], with `options` in place of the earlier ones.
    #[track_caller]
    pub fn launch_with(&mut self, options: ServerOptions) {
        self.options = options;
        self.launch();
    }

    /// Waits until `/healthz` answers 200. Panics with the log if the process ends first.
    #[track_caller]
    pub fn wait_until_healthy(&mut self) {
        let mut process = self.process.take().expect("the server is stopped");
        process.wait_until_ready("Freshet", || self.is_healthy());
        self.process = Some(process);
    }

    /// Like [`Server::restart`], when the server must start but refuse writes.
    #[track_caller]
    pub fn restart_unhealthy(&mut self) {
        let mut process = self.spawn();
        process.wait_until_ready("Freshet", || {
            matches!(self.try_http_get("/healthz"), Ok((503, body)) if !body.starts_with("starting"))
        });
        self.process = Some(process);
    }

    /// Like [`Server::restart`], with `options` in place of the earlier ones.
    #[track_caller]
    pub fn restart_with(&mut self, options: ServerOptions) {
        if self.options != options {
            self.stop_all_that_run(Signal::Kill);
        }
        self.followers.iter_mut().for_each(|follower| follower.options = options.clone());
        self.options = options;
        self.restart();
    }

    /// Like [`Server::restart`], when the server must refuse to start.
    #[track_caller]
    pub fn restart_refused(&mut self) -> Refusal {
        let earlier_bytes = self.log().len();
        let mut process = self.spawn();
        let status = wait_for("the server to refuse to start", || {
            assert!(!self.is_healthy(), "the server started, and should have refused to");
            process.exit_status()
        });
        assert!(!status.success(), "the server exited with success, and should have failed");
        Refusal { status, log: self.log().split_off(earlier_bytes) }
    }

    pub(crate) fn stopped(options: ServerOptions) -> Server {
        Server {
            process: None,
            scratch: Scratch::new("server"),
            port: Port::reserve(),
            http_port: Port::reserve(),
            options,
            defaults: Vec::new(),
            followers: Vec::new(),
            cluster_ports: Vec::new(),
        }
    }

    fn add_followers(&mut self, nodes: usize) {
        self.cluster_ports.resize_with(nodes, Port::reserve);
        let addresses = Vec::from_iter(self.cluster_ports.iter().map(Port::to_string));
        self.defaults = membership(&addresses, 0, nodes);
        for node in 1..nodes {
            let mut follower = Server::stopped(self.options.clone());
            follower.defaults = membership(&addresses, node, nodes);
            self.followers.push(follower);
        }
    }

    #[track_caller]
    fn spawn(&mut self) -> Process {
        if self.is_running() {
            self.stop(Signal::Kill);
        }
        let mut command = Command::new(freshet_binary());
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"FRESHET_") {
                command.env_remove(name);
            }
        }
        command.envs(self.defaults.iter().cloned());
        command.envs(&self.options.environment).arg("serve").args(&self.options.arguments);
        for (flag, value) in [
            ("--listen", self.port.to_string()),
            ("--http-listen", self.http_port.to_string()),
            ("--data-dir", self.data_dir().display().to_string()),
        ] {
            if self.options.value_of(flag).is_none() {
                command.args([flag, &value]);
            }
        }
        Process::spawn(&mut command, &self.scratch.join("log"))
    }

    #[track_caller]
    fn stop_all(&mut self, signal: Signal) -> ExitStatus {
        self.stop_all_that_run(signal).expect("the server is stopped")
    }

    /// Gives the exit status of node 0, if that ran.
    #[track_caller]
    fn stop_all_that_run(&mut self, signal: Signal) -> Option<ExitStatus> {
        let status = self.is_running().then(|| self.stop(signal));
        for follower in self.followers.iter_mut().filter(|it| it.is_running()) {
            let status = follower.stop(signal);
            assert!(status.success() || signal == Signal::Kill, "a node ended with {status}");
        }
        status
    }

    #[track_caller]
    fn stop(&mut self, signal: Signal) -> ExitStatus {
        let mut process = self.process.take().expect("the server is stopped");
        if let Some(status) = process.exit_status() {
            panic!("the server had ended by itself, with {status}");
        }
        process.signal(signal);
        process.wait()
    }

    fn is_healthy(&self) -> bool {
        matches!(self.try_http_get("/healthz"), Ok((200, _)))
    }

    fn try_http_get(&self, path: &str) -> io::Result<(u16, String)> {
        let mut stream = TcpStream::connect(self.http_port.to_string())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        // HTTP/1.0 rules out a chunked body, and closes the connection after it.
        let request = format!("GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.http_port);
        stream.write_all(request.as_bytes())?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        let parsed = response.split_once("\r\n\r\n").and_then(|(head, body)| {
            Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
        });
        parsed.ok_or_else(|| io::Error::other(format!("not an HTTP response: {response:?}")))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the server's log ----\n{}", self.log());
        }
    }
}
