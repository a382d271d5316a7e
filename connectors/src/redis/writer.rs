//! Takes writes to the servers that hold their keys, in pipelines, and sorts out the replies.
//!
//! A reply either confirms a write, sends it elsewhere, refuses it for good, or describes the
//! server (out of memory, read-only, loading). The last puts that write off, and no other.
//! Likewise a primary that is out of reach holds up only its own keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, error};
use redis::{RedisError, Value};

use super::cluster::{Cluster, Redirect, Route};
use super::commands::Commands;
use super::layout::Layout;
use super::lookout::Lookout;
use super::node::{CLUSTER_HINT, is_about_the_key, is_forbidden};
use super::target::Target;
use crate::{Queueing, Refusal, Write, Writer, Written};

/// Commands leave in pieces of about this size, so that Redis works while we encode.
const SEND_BYTES: usize = 64 << 10;

/// The most writes whose replies may be outstanding. They fit in a socket's buffer, so a peer that
/// stops reading until we do cannot block us.
const PIPELINE_WRITES: usize = 1024;

/// How often a write may be sent elsewhere before the cluster counts as unsettled.
const MAX_REDIRECTS: usize = 8;

/// How often a sink asks who is there. It matters only behind a proxy, which may keep the
/// connection open while the server changes.
const INFO_INTERVAL: Duration = Duration::from_secs(300);

/// A node that has answered this lately is not looked at, since looking takes a millisecond or more.
const QUIET: Duration = Duration::from_secs(1);

pub(super) struct RedisWriter {
    target: Arc<Target>,
    layout: Arc<Layout>,
    cluster: Cluster,
    identity: Option<String>,
    identified_at: Instant,
    commands: Commands,
    /// There is one while a primary is out of reach.
    lookout: Option<Lookout>,
    may_send: Box<dyn Fn() -> Result<()> + Send>,
    has_reconnected: bool,
}

/// Adds the commands for a write, as [`Layout::pack`] does.
type Pack = fn(&Layout, Write<'_>, &mut Commands) -> Result<()>;

/// The writes of one call, and what has become of them.
struct Job<'a> {
    writes: &'a [Write<'a>],
    pack: Pack,
    written: Written,
    /// Those to send again: where they were sent, or after a new connection.
    again: Vec<(usize, Option<Redirect>)>,
    must_reconnect: bool,
    /// Whether a write that is put off may be sent again by a later call.
    may_repeat: bool,
}

impl Job<'_> {
    fn put_off(&mut self, index: usize, cause: impl FnOnce() -> Error) {
        if self.may_repeat {
            self.written.put_off.get_or_insert_with(|| (Vec::new(), cause())).0.push(index);
        } else {
            self.written.refusals.push(Refusal { index, message: cause().to_string() });
        }
    }

    /// Puts what did not arrive in order.
    fn settle(&mut self) {
        let Written { refusals, put_off, skipped } = &mut self.written;
        skipped.sort_unstable();
        refusals.sort_by_key(|refusal| refusal.index);
        refusals.dedup_by_key(|refusal| refusal.index);
        put_off.iter_mut().for_each(|(indices, _)| indices.sort_unstable());
    }

    /// The positions of the rows that arrived. Call [`Job::settle`] first.
    fn stored(&self) -> impl Iterator<Item = usize> {
        let refusals = &self.written.refusals;
        (0..self.writes.len()).filter(move |index| {
            self.writes[*index].row.is_some()
                && !self.written.is_owed(*index)
                && refusals.binary_search_by_key(index, |refusal| refusal.index).is_err()
        })
    }
}

/// A write whose replies are outstanding.
struct Sent {
    index: usize,
    replies: usize,
    bytes: usize,
}

impl RedisWriter {
    pub fn connect(target: Arc<Target>, layout: Arc<Layout>) -> Result<RedisWriter> {
        let cluster = Cluster::connect(&target)?;
        Ok(RedisWriter {
            identity: cluster.identity(),
            identified_at: Instant::now(),
            commands: Commands::default(),
            lookout: Lookout::start(&target, &cluster)?,
            may_send: Box::new(|| Ok(())),
            has_reconnected: false,
            target,
            layout,
            cluster,
        })
    }

    /// Replaces the connections in the middle of a write.
    fn reconnect(&mut self) -> Result<()> {
        let cluster = Cluster::connect(&self.target)?;
        if cluster.unreachable != self.cluster.unreachable
            && let Some(outage) = cluster.outage.as_ref().or(self.cluster.outage.as_ref())
        {
            // Otherwise later messages could overtake those that have been skipped.
            return Err(outage.clone());
        }
        (self.identity, self.identified_at) = (cluster.identity(), Instant::now());
        (self.cluster, self.has_reconnected) = (cluster, true);
        Ok(())
    }

    /// Fails if a server could take none of this sink's writes.
    pub fn check(mut self) -> Result<()> {
        self.cluster.outage.take().map_or(Ok(()), Err)?;
        for node in &mut self.cluster.nodes {
            if !self.target.is_cluster && node.info.as_ref().is_some_and(|info| info.is_cluster) {
                let endpoint = &node.address.endpoint;
                return Err(error!(UnableToConnect, "Redis at {endpoint} is a node of a cluster")
                    .with_hint(CLUSTER_HINT));
            }
            node.rehearse(&self.layout.specimens())?;
        }
        Ok(())
    }

    /// Sends the writes at `indices` until each is confirmed or refused.
    fn run(&mut self, job: &mut Job<'_>, indices: &[usize]) -> Result<()> {
        let mut pending: Vec<_> = indices.iter().map(|&index| (index, Route::Owner)).collect();
        for _ in 0..=MAX_REDIRECTS {
            let mut shares = vec![Vec::new(); self.cluster.nodes.len()];
            for (index, route) in pending.drain(..) {
                let node = match route {
                    Route::Importer(node) => Some(node),
                    _ => self.cluster.owner(self.layout.split(job.writes[index].key).0),
                };
                match node {
                    Some(node) => shares[node].push((index, route)),
                    None => job.written.skipped.push(index),
                }
            }
            for (node, share) in shares.iter().enumerate().filter(|(_, share)| !share.is_empty()) {
                (self.may_send)()?;
                self.pipeline(node, share, job)
                    .map_err(|error| self.cluster.nodes[node].failure("write to", &error))?;
            }
            job.again.sort_by_key(|(index, _)| *index);
            for (index, redirect) in job.again.drain(..) {
                let route = redirect.map_or(Ok(Route::Owner), |to| self.cluster.follow(&to))?;
                job.must_reconnect |= route == Route::Unmapped;
                pending.push((index, route));
            }
            if std::mem::take(&mut job.must_reconnect) {
                self.reconnect()?;
                pending.iter_mut().for_each(|(_, route)| *route = Route::Owner);
            }
            if pending.is_empty() {
                return Ok(());
            }
        }
        let endpoint = &self.cluster.nodes[0].address.endpoint;
        Err(error!(
            ConnectionFailure,
            "could not write to Redis at {endpoint}: the nodes disagree about who holds a key"
        ))
    }

    /// Sends one node its share of the writes, and reads the replies.
    fn pipeline(
        &mut self,
        node: usize,
        share: &[(usize, Route)],
        job: &mut Job<'_>,
    ) -> Result<(), RedisError> {
        let (commands, mut sent) = (&mut self.commands, Vec::with_capacity(share.len()));
        let mut sending = Ok(());
        for (position, &(index, route)) in share.iter().enumerate() {
            (commands.count, commands.is_asking) = (0, matches!(route, Route::Importer(_)));
            let start = commands.bytes.len();
            if let Err(error) = (job.pack)(&self.layout, job.writes[index], commands) {
                job.written.refusals.push(Refusal { index, message: format!("{error:#}") });
            }
            sent.push(Sent { index, replies: commands.count, bytes: commands.bytes.len() - start });
            let is_last = position + 1 == share.len();
            if commands.bytes.len() >= SEND_BYTES || (is_last && !commands.bytes.is_empty()) {
                sending = self.cluster.nodes[node].connection.send_packed_command(&commands.bytes);
                commands.bytes.clear();
            }
            match sending {
                // A server that hangs up may have said why.
                Err(ref error) if error.is_connection_dropped() => break,
                Err(error) => return Err(error),
                Ok(()) => {}
            }
        }
        for (position, write) in sent.iter().enumerate() {
            let Some(error) = self.first_error(node, write.replies)? else { continue };
            let (index, detail) = (write.index, error.detail().unwrap_or_default());
            if detail.contains("invalid bulk length") {
                let message =
                    format!("{} bytes exceed the server's proto-max-bulk-len", write.bytes);
                job.written.refusals.push(Refusal { index, message });
                // The server has hung up, without reading the rest.
                job.again.extend(share[position + 1..].iter().map(|&(index, _)| (index, None)));
                job.must_reconnect = true;
                return Ok(());
            }
            match self.cluster.redirect(node, &error) {
                Some(redirect) => job.again.push((index, Some(redirect))),
                None => match self.refusal(node, write, error) {
                    Ok(refusal) => job.written.refusals.push(refusal),
                    Err(error) => {
                        job.put_off(index, || self.cluster.nodes[node].failure("write to", &error));
                    }
                },
            }
        }
        self.cluster.nodes[node].answered_at = Some(Instant::now());
        sending
    }

    /// Reads the replies to one write.
    fn first_error(&mut self, node: usize, count: usize) -> Result<Option<RedisError>, RedisError> {
        let mut first = None;
        for _ in 0..count {
            match self.cluster.nodes[node].connection.recv_response() {
                Ok(Value::ServerError(error)) => first = first.or(Some(error.into())),
                Err(error) if error.is_connection_dropped() && first.is_some() => break,
                reply => drop(reply?),
            }
        }
        Ok(first)
    }

    /// The refusal for good that `error` is. If it may pass, it is given back.
    fn refusal(&self, node: usize, write: &Sent, error: RedisError) -> Result<Refusal, RedisError> {
        let max_bytes = self.cluster.nodes[node].info.as_ref().and_then(|info| info.max_bytes);
        let (code, bytes) = (error.code().unwrap_or_default(), write.bytes);
        // The server holds a value twice while it takes it. A small value says nothing: a limit
        // that low is a mistake, which will be mended.
        let is_too_large = max_bytes.is_some_and(|max| bytes > (max / 2).max(SEND_BYTES));
        let message = if code == "OOM" && is_too_large {
            format!("{bytes} bytes exceed half of the server's maxmemory")
        } else if is_about_the_key(&error) {
            format!("{code} {}", error.detail().unwrap_or_default())
        } else {
            return Err(error);
        };
        Ok(Refusal { index: write.index, message })
    }
}

impl Writer for RedisWriter {
    fn write(&mut self, writes: &[Write<'_>]) -> Result<Written> {
        let (written, again) = (Written::default(), Vec::new());
        let mut job = Job {
            writes,
            pack: Layout::pack,
            written,
            again,
            must_reconnect: false,
            may_repeat: true,
        };
        let indices: Vec<usize> = (0..writes.len()).collect();
        indices.chunks(PIPELINE_WRITES).try_for_each(|indices| self.run(&mut job, indices))?;
        if self.layout.expires_apart() {
            // Only now is it known which keys are ours: one of another type must not expire.
            job.settle();
            let indices: Vec<usize> = job.stored().collect();
            job.pack = Layout::pack_expiry;
            // The messages have arrived, and would be doubled for the sake of their expiry.
            job.may_repeat = self.layout.queueing() != Queueing::Ordered;
            indices.chunks(PIPELINE_WRITES).try_for_each(|indices| self.run(&mut job, indices))?;
        }
        self.commands.release();
        job.settle();
        Ok(job.written)
    }

    fn ask_before_sending(&mut self, check: Box<dyn Fn() -> Result<()> + Send>) {
        self.may_send = check;
    }

    fn take_reconnected(&mut self) -> bool {
        std::mem::take(&mut self.has_reconnected)
    }

    fn outage(&self) -> Option<&Error> {
        self.cluster.outage.as_ref()
    }

    fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    fn watch(&mut self) -> Result<()> {
        if self.lookout.as_ref().is_some_and(Lookout::has_news) {
            return Err(error!(ConnectionFailure, "the Redis Cluster has changed"));
        }
        let asks = self.identity.is_some() && self.identified_at.elapsed() >= INFO_INTERVAL;
        for node in &mut self.cluster.nodes {
            let outcome = match node.answered_at {
                _ if asks => node.read_info(),
                Some(lately) if lately.elapsed() < QUIET => Ok(()),
                _ => node.check_open(),
            };
            outcome.map_err(|error| node.failure("query", &error))?;
        }
        if asks {
            (self.identity, self.identified_at) = (self.cluster.identity(), Instant::now());
        }
        Ok(())
    }

    fn has_lost(&mut self, keys: &[&[u8]]) -> Result<bool> {
        if self.layout.expires() {
            return Ok(false);
        }
        // For each node that was asked, whether it lacks all of its keys.
        let mut lacks = vec![None; self.cluster.nodes.len()];
        for key in keys {
            let key = self.layout.split(key).0;
            let Some(node) = self.cluster.owner(key) else { continue };
            if lacks[node] != Some(false) {
                match self.cluster.nodes[node].ask(redis::cmd("EXISTS").arg(key))? {
                    Err(error) if error.code() == Some("ASK") => {}
                    // A server that is still starting has not answered the question.
                    Err(error) if !is_forbidden(&error) => {
                        return Err(self.cluster.nodes[node].failure("query", &error));
                    }
                    reply => lacks[node] = Some(reply == Ok(Value::Int(0))),
                }
            }
        }
        Ok(lacks.contains(&Some(true)))
    }
}
