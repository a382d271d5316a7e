//! The harness of the end-to-end tests and the benchmark: real services, reached through sockets.
//!
//! Every service runs on a loopback port and in a directory of its own, and neither outlives the
//! test binary, however that ends. The API blocks, and panics where a test could not go on.
//!
//! A service that is not installed gives `None`, after saying which test is left out; under
//! `CI=true` it panics instead. `make test` installs them all.
//!
//! ```no_run
//! use freshet_tests::{Kafka, Server};
//!
//! let Some(kafka) = Kafka::shared() else { return };
//! let topic = kafka.create_topic("clicks", 1);
//! kafka.produce(&topic, 0, [r#"{"page": "/home"}"#]);
//!
//! let server = Server::start();
//! let sql = server.client();
//! sql.execute(&format!(
//!     "CREATE TABLE clicks (page varchar) WITH (connector = 'kafka', topic = '{topic}',
//!      properties.bootstrap.server = '{}') FORMAT PLAIN ENCODE JSON",
//!     kafka.bootstrap()
//! ));
//! sql.execute("FLUSH ALL");
//! assert_eq!(sql.value("SELECT page FROM clicks"), "/home");
//! ```

mod cluster;
mod disk;
mod http;
mod installed;
mod kafka;
mod library;
mod namespaces;
mod port;
mod postgres;
mod process;
mod proxy;
mod redis;
mod registry;
mod s3;
mod search;
#[cfg(test)]
mod self_test;
mod server;
mod sql;
mod wait;

pub use crate::cluster::{CLUSTER_SECRET, Cluster, test_nodes};
pub use crate::disk::{Disk, DiskCall};
pub use crate::installed::{locate, require};
pub use crate::kafka::{Kafka, Listener, Message, Obstacle, Producer, Record, Transaction};
pub use crate::library::Library;
pub use crate::namespaces::Namespaces;
pub use crate::port::Port;
pub use crate::postgres::Postgres;
pub use crate::process::{Process, Scratch, Signal};
pub use crate::proxy::{Proxy, Trouble};
pub use crate::redis::Redis;
pub use crate::registry::Registry;
pub use crate::s3::S3;
pub use crate::search::SearchServer;
pub use crate::server::{Refusal, Server, ServerOptions, freshet_binary};
pub use crate::sql::{Rows, Sql};
pub use crate::wait::{PATIENCE, wait_for, wait_until};
