//! A real Redis, private to one test, that admits only a named user with a password.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use redis::{Client, Connection, RedisResult};

use crate::installed::require;
use crate::port::Port;
use crate::process::{Process, Scratch, Signal};
use crate::wait::PATIENCE;

/// A Redis server. Its keys survive [`Redis::stop`], as a persistent server's would.
pub struct Redis {
    process: Option<Process>,
    scratch: Scratch,
    port: Port,
    program: PathBuf,
}

impl Redis {
    /// The one user.
    pub const USER: &str = "freshet";
    /// The user's password, distinctive enough to search logs for.
    pub const PASSWORD: &str = "redis-secret-7f3a";

    /// Starts an empty server, or gives `None` if Redis is not installed.
    pub fn start() -> Option<Redis> {
        let program = Redis::program()?;
        let mut redis =
            Redis { process: None, scratch: Scratch::new("redis"), port: Port::reserve(), program };
        redis.restart();
        Some(redis)
    }

    /// The path of `redis-server`, or `None` if it is not installed.
    pub fn program() -> Option<PathBuf> {
        require("redis")
    }

    /// `redis://user:password@127.0.0.1:port`.
    pub fn url(&self) -> String {
        format!("redis://{}:{}@{}", Redis::USER, Redis::PASSWORD, self.port)
    }

    /// The port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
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
        let configuration = format!(
            "bind 127.0.0.1\nport {}\nsave \"\"\nuser default off\nuser {} on >{} ~* &* +@all\n",
            self.port(),
            Redis::USER,
            Redis::PASSWORD,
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
