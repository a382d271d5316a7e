//! A blocking SQL client that is the same for Freshet and PostgreSQL, so that answers compare.

use std::error::Error as _;
use std::future::poll_fn;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::Host;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, Client, Config, Error, NoTls, SimpleQueryMessage};

use crate::wait::PATIENCE;

/// Rows in text form; `None` is NULL.
pub type Rows = Vec<Vec<Option<String>>>;

/// Drives every connection and admin request, also while the test's thread does something else.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("could not start the async runtime")
});

/// One connection. A call that takes longer than [`PATIENCE`] panics.
pub struct Sql {
    client: Client,
    config: Config,
    notices: Arc<Mutex<Vec<DbError>>>,
    patience: Duration,
}

impl Sql {
    /// Connects, without TLS.
    pub fn connect(config: &Config) -> Result<Sql, Error> {
        let (client, mut connection) = block_on(PATIENCE, config.connect(NoTls))?;
        let notices = Arc::new(Mutex::new(Vec::new()));
        let received = Arc::clone(&notices);
        RUNTIME.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notice(notice) = message {
                    received.lock().expect("no holder of the notices panics").push(notice);
                }
            }
        });
        Ok(Sql { client, config: config.clone(), notices, patience: PATIENCE })
    }

    /// Allows each call `patience` rather than [`PATIENCE`].
    pub fn with_patience(self, patience: Duration) -> Sql {
        Sql { patience, ..self }
    }

    /// Runs one or more statements, and gives the number of rows that the last one affected.
    #[track_caller]
    pub fn execute(&self, sql: &str) -> u64 {
        succeeded(sql, self.try_execute(sql))
    }

    /// Runs a query over the simple protocol.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Rows {
        succeeded(sql, self.try_rows(sql))
    }

    /// Like [`Sql::rows`], sorted, for comparing answers whose order is not defined.
    #[track_caller]
    pub fn sorted_rows(&self, sql: &str) -> Rows {
        let mut rows = self.rows(sql);
        rows.sort();
        rows
    }

    /// Like [`Sql::rows`], with each row as one line such as `1|Ann|NULL`.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let line = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.rows(sql).iter().map(line).collect()
    }

    /// The one value, not NULL, that a query gives.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let rows = self.rows(sql);
        if let [row] = rows.as_slice()
            && let [Some(value)] = row.as_slice()
        {
            return value.clone();
        }
        panic!("expected one value, got {rows:?}\nfrom: {sql}");
    }

    /// The error that a statement must raise.
    #[track_caller]
    pub fn error(&self, sql: &str) -> DbError {
        match self.try_rows(sql) {
            Ok(rows) => panic!("expected an error, got {rows:?}\nfrom: {sql}"),
            Err(error) => *error,
        }
    }

    /// Like [`Sql::execute`], giving the server's error. A lost connection still panics.
    #[track_caller]
    pub fn try_execute(&self, sql: &str) -> Result<u64, Box<DbError>> {
        let count = self.messages(sql)?.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::CommandComplete(count) => Some(*count),
            _ => None,
        });
        Ok(count.unwrap_or(0))
    }

    /// Like [`Sql::rows`], giving the server's error. A lost connection still panics.
    #[track_caller]
    pub fn try_rows(&self, sql: &str) -> Result<Rows, Box<DbError>> {
        let rows = self.messages(sql)?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).map(str::to_owned)).collect())
            }
            _ => None,
        });
        Ok(rows.collect())
    }

    /// Runs statements on a connection that may be lost meanwhile, as when the server is killed.
    #[track_caller]
    pub fn attempt(&self, sql: &str) -> Result<(), Error> {
        self.block_on(self.client.batch_execute(sql))
    }

    /// Asks the server to cancel what this connection is running, as Ctrl-C in psql does.
    /// It waits for the server to hang up, after which the request cannot hit a later statement.
    #[track_caller]
    pub fn cancel(&self) {
        let [Host::Tcp(host)] = self.config.get_hosts() else { panic!("not one TCP host") };
        self.block_on(async {
            let socket = TcpStream::connect((host.as_str(), self.config.get_ports()[0])).await;
            let mut socket = socket.expect("could not connect in order to cancel");
            let sent = self.client.cancel_token().cancel_query_raw(&mut socket, NoTls).await;
            sent.expect("could not send a cancel request");
            // A reset is a way to hang up too.
            let _ = socket.read_to_end(&mut Vec::new()).await;
        });
    }

    /// The notices and warnings received since the last call.
    pub fn take_notices(&self) -> Vec<DbError> {
        std::mem::take(&mut self.notices.lock().expect("no holder of the notices panics"))
    }

    /// The driver's own client, for prepared statements; await its calls with [`Sql::block_on`].
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// What this connected to, for a second connection to the same database.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs a future to its end.
    #[track_caller]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        block_on(self.patience, future)
    }

    #[track_caller]
    fn messages(&self, sql: &str) -> Result<Vec<SimpleQueryMessage>, Box<DbError>> {
        match self.block_on(self.client.simple_query(sql)) {
            Ok(messages) => Ok(messages),
            Err(error) => match error.as_db_error() {
                Some(refusal) => Err(Box::new(refusal.clone())),
                None => panic!("{error} ({:?})\nduring: {sql}", error.source()),
            },
        }
    }
}

#[track_caller]
fn block_on<T>(patience: Duration, future: impl Future<Output = T>) -> T {
    match RUNTIME.block_on(async { tokio::time::timeout(patience, future).await }) {
        Ok(value) => value,
        Err(_) => panic!("the server gave no answer in {patience:?}"),
    }
}

#[track_caller]
fn succeeded<T>(sql: &str, result: Result<T, Box<DbError>>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{} {error}\nfrom: {sql}", error.code().code()),
    }
}
