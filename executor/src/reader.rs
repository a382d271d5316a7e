//! A thread that reads and decodes a source into a bounded queue. A full queue pauses the fetch.
//!
//! Nothing here is durable: after any restart a new reader begins at the committed offsets.

mod abreast;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::{Object, ObjectId};
use freshet_connectors::{Chunk, Offsets, ReadError, ReadRequest, Reader, Share, Source};
use freshet_types::{Error, Result};
use parking_lot::{Condvar, Mutex};

use self::abreast::{Field, Race};
use crate::completion::{self, Completer};
use crate::connect;
use crate::hub::{Background, Hub, SharedHealth};
use crate::idleness::{Census, Lookout};
use crate::panics;
use crate::threads::{self, Backoff, Cancel};

/// How long the thread waits before it checks whether it should stop.
const POLL: Duration = Duration::from_millis(250);
/// How long it waits for another reader to catch up before it looks again.
const LEAD_WAIT: Duration = Duration::from_millis(5);
/// The queue has room for this much, however small the epochs are.
const MIN_QUEUE_BYTES: usize = 1 << 20;
/// No chunk is divided into less than this.
const MIN_PIECE_BYTES: usize = 16 << 10;
/// Offsets are shown to the consumer group at most this often.
const GROUP_COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// And again this often when unchanged: the group may have refused or expired them, or a reader
/// that this one replaced may have got its last word in late.
const GROUP_REFRESH_INTERVAL: Duration = Duration::from_secs(30);
/// A reader with more messages than this still to fetch is working off a backlog.
const BACKLOG_MESSAGES: i64 = 20_000;

/// The coordinator's end of a reader. Dropping it stops the thread.
pub struct SourceReader {
    /// The source as it was when the reader started.
    object: Arc<Object>,
    /// Which of its columns have values.
    used: Vec<bool>,
    queue: Arc<Queue>,
    background: Background,
}

#[derive(Default)]
struct Queue {
    contents: Mutex<Contents>,
    has_room: Condvar,
    field: Arc<Field>,
}

#[derive(Default)]
struct Contents {
    chunks: VecDeque<Chunk>,
    waiting: Waiting,
    /// What the last epoch had room for. The next has at most twice that.
    budget_bytes: Option<usize>,
    /// What the last epoch that took anything took.
    taken_bytes: usize,
    /// It has been counted among the readers that have a backlog.
    is_busy: bool,
}

/// What a reader has queued.
#[derive(Clone, Copy, Default)]
pub struct Waiting {
    pub bytes: usize,
    /// Much more is on its way, so nobody is waiting for these very rows.
    pub is_backlog: bool,
}

fn chunk_bytes(chunk: &Chunk) -> usize {
    let problem_bytes = chunk.problems.iter().map(|p| p.message.len() + p.payload.len());
    size_of::<Chunk>() + chunk.rows.size_bytes() + problem_bytes.sum::<usize>()
}

impl SourceReader {
    /// Starts reading `object` on behalf of `owner`, which is `object` itself for the reader that
    /// all its subscribers share.
    pub fn start(
        hub: &Arc<Hub>,
        object: &Arc<Object>,
        owner: ObjectId,
        (mut from, share): (Offsets, Share),
        identity: Option<String>,
        used: Vec<bool>,
    ) -> Result<SourceReader> {
        let source = connect::source(object)?.expect("only objects with a source are read");
        let background = Background::register(hub, (object.id, owner));
        let queue = Arc::<Queue>::default();
        let gaps = completion::gaps(&object.relation, &used).filter(|_| source.leaves_gaps());
        let share = if source.is_divisible() { share } else { Share::default() };
        from.retain(|&partition, _| share.has(partition));
        let request = ReadRequest {
            from,
            share,
            identity,
            used: completion::used_fields(&object.relation, &used),
            gaps: gaps.clone().unwrap_or_default(),
            follow: owner == object.id,
            group: connect::consumer_group(object).unwrap_or_default(),
            buffer_bytes: hub.limits.prefetch_bytes.min(hub.limits.queue_bytes()),
        };
        let task = Task {
            hub: Arc::clone(hub),
            object: Arc::clone(object),
            source,
            to_complete: gaps.is_none().then(|| used.clone()),
            request,
            queue: Arc::clone(&queue),
            health: Arc::clone(&background.health),
            stop: background.stop.clone(),
            shown: (Offsets::new(), None),
        };
        threads::spawn(format!("read-{}", object.id.0), move || task.run())?;
        Ok(SourceReader { object: Arc::clone(object), used, queue, background })
    }

    /// Whether it gives the `used` columns of `object` as that is now, under its present name.
    pub fn suits(&self, object: &Object, used: &[bool]) -> bool {
        self.used == used
            && self.object.name == object.name
            && self.object.relation == object.relation
    }

    pub fn waiting(&self) -> Waiting {
        self.queue.contents.lock().waiting
    }

    /// Whether it has a backlog. If so, it may queue a busy reader's share until this is asked again.
    pub fn enlist(&self) -> bool {
        let mut contents = self.queue.contents.lock();
        contents.is_busy = contents.waiting.is_backlog;
        contents.is_busy
    }

    /// Takes chunks until they total about `budget_bytes`. That budget may have been earned by other
    /// input, so past `first_bytes` it takes no more than a few times what it took last.
    pub fn take(&self, budget_bytes: usize, first_bytes: usize) -> Vec<Chunk> {
        let mut contents = self.queue.contents.lock();
        let most_bytes = budget_bytes.min(first_bytes.max(4 * contents.taken_bytes));
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        while bytes < most_bytes
            && let Some(mut chunk) = contents.chunks.pop_front()
        {
            let room = (most_bytes - bytes).max(MIN_PIECE_BYTES);
            if chunk.rows.size_bytes() > room + most_bytes / 4
                && let Some(first) = chunk.split_first(room)
            {
                contents.waiting.bytes += size_of::<Chunk>();
                contents.chunks.push_front(std::mem::replace(&mut chunk, first));
            }
            bytes += chunk_bytes(&chunk);
            chunks.push(chunk);
        }
        if bytes > 0 {
            contents.taken_bytes = bytes;
        }
        contents.waiting.bytes -= bytes;
        contents.budget_bytes = Some(budget_bytes);
        self.queue.has_room.notify_one();
        chunks
    }

    /// Has it keep its partitions abreast in event time, and not run ahead of `rivals`. With
    /// `None` it reads whatever comes.
    pub fn keep_abreast(&self, rivals: Option<&[&SourceReader]>) {
        let fields = rivals.map(|all| all.iter().map(|rival| Arc::downgrade(&rival.queue.field)));
        self.queue.field.set_rivals(fields.map(Iterator::collect));
    }

    /// The partitions that the watermark has to wait for, if they are known.
    pub fn census(&self) -> Option<Census> {
        self.background.health.lock().census.clone()
    }

    /// Why it has given up, if it has.
    pub fn fatal_error(&self) -> Option<Error> {
        let health = self.background.health.lock();
        health.trouble.as_ref().filter(|trouble| trouble.is_fatal).map(|t| t.error.clone())
    }
}

struct Task {
    hub: Arc<Hub>,
    object: Arc<Object>,
    source: Arc<dyn Source>,
    /// The columns that need values, unless the source gives whole rows.
    to_complete: Option<Vec<bool>>,
    /// Its offsets follow what has been queued, so a reopened reader goes on from there.
    request: ReadRequest,
    queue: Arc<Queue>,
    health: SharedHealth,
    stop: Cancel,
    /// What the consumer group was last told, and when.
    shown: (Offsets, Option<Instant>),
}

impl Task {
    fn run(mut self) {
        let mut backoff = Backoff::default();
        while !self.stop.is_cancelled() {
            let outcome = panics::contain(|| Ok(self.read()));
            self.health.lock().census = None;
            match outcome.unwrap_or_else(|bug| Err(ReadError::Fatal(bug))) {
                Ok(()) => return,
                Err(ReadError::Retry(error)) => self.report(Some(error), false),
                Err(ReadError::Fatal(error)) => {
                    self.report(Some(error), true);
                    return self.hub.wake();
                }
            }
            backoff.wait();
        }
    }

    fn report(&self, error: Option<Error>, is_fatal: bool) {
        self.health.lock().report(&self.object, error, is_fatal);
    }

    fn read(&mut self) -> Result<(), ReadError> {
        let mut reader = self.source.open(self.request.clone()).map_err(ReadError::Retry)?;
        reader.spread(self.hub.limits.workers());
        let mut lookout = None;
        let time = self.object.relation.event_time.as_ref().map(|declared| declared.column);
        let mut race = time.map(|column| Race::new(Arc::clone(&self.queue.field), column));
        while !self.stop.is_cancelled() {
            race.iter().for_each(Race::show_alive);
            if !self.wait_for_room() {
                continue;
            }
            if race.as_mut().is_some_and(Race::leads) {
                std::thread::sleep(LEAD_WAIT);
                continue;
            }
            let started = Instant::now();
            let mut chunks = reader.poll(POLL)?;
            self.complete(&mut chunks).map_err(ReadError::Fatal)?;
            if lookout.is_none() && (!chunks.is_empty() || reader.trouble().is_none()) {
                lookout = self.lookout()?;
            }
            self.request
                .from
                .extend(chunks.iter().map(|chunk| (chunk.partition, chunk.next_offset)));
            let ends = reader.ends();
            let unread =
                |(partition, end): (_, &i64)| end - self.request.from.get(partition).unwrap_or(end);
            let is_backlog = ends.iter().map(unread).sum::<i64>() > BACKLOG_MESSAGES;
            let mut holding = Ok(());
            if let Some(race) = &mut race {
                let reachable = reader.trouble().is_none().then_some(&ends).into_iter().flatten();
                let unread = reachable.map(|end| (*end.0, unread(end))).collect();
                holding = reader.hold(race.observe(&chunks, &unread, started.elapsed()));
            }
            self.health.lock().ends = ends;
            self.report(reader.trouble(), false);
            if let Some(lookout) = &mut lookout {
                let census = lookout.observe(&*self.source, &*reader, &chunks, &self.positions());
                if std::mem::replace(&mut self.health.lock().census, census.clone()) != census {
                    self.hub.wake();
                }
            }
            if !chunks.is_empty() {
                self.enqueue(chunks, is_backlog);
            }
            // Not before the chunks are queued, as a reopened reader goes on after them.
            holding?;
            if self.speaks_for_source() {
                self.show_offsets(&mut *reader);
            }
        }
        Ok(())
    }

    /// Whether it is the shared reader, and on a cluster that of node 0.
    fn speaks_for_source(&self) -> bool {
        self.request.follow && self.hub.number() == 0
    }

    /// Where it is in its own partitions, and where the other nodes are known to be in theirs.
    fn positions(&self) -> Offsets {
        let mut positions = self.request.from.clone();
        if self.request.share.step > 1 {
            let snapshot = self.hub.snapshot();
            let all = snapshot.progress(self.object.id).offsets.iter();
            positions.extend(all.filter(|(partition, _)| !self.request.share.has(**partition)));
        }
        positions
    }

    /// Only the shared reader moves a source's watermark.
    fn lookout(&self) -> Result<Option<Lookout>, ReadError> {
        let declared =
            self.object.relation.event_time.as_ref().filter(|_| self.speaks_for_source());
        let Some(declared) = declared else { return Ok(None) };
        let timeout = declared.idle_timeout_seconds.map(|count| Duration::from_secs(count.into()));
        Lookout::new(&*self.source, &self.request.from, timeout).map(Some).map_err(ReadError::Retry)
    }

    fn complete(&self, chunks: &mut [Chunk]) -> Result<()> {
        let Some(used) = &self.to_complete else { return Ok(()) };
        match Completer::for_messages(&self.object.relation, used, crate::now()) {
            Some(mut completer) => chunks.iter_mut().try_for_each(|c| completer.complete(c)),
            None => Ok(()),
        }
    }

    fn enqueue(&self, chunks: Vec<Chunk>, is_backlog: bool) {
        let mut contents = self.queue.contents.lock();
        contents.waiting.bytes += chunks.iter().map(chunk_bytes).sum::<usize>();
        contents.waiting.is_backlog = is_backlog;
        contents.chunks.extend(chunks);
        self.hub.wake();
    }

    /// Whether the queue has room, after waiting a little for it.
    fn wait_for_room(&self) -> bool {
        let is_full = |contents: &mut Contents| {
            let wanted = contents.budget_bytes.map_or(usize::MAX, |bytes| bytes.saturating_mul(2));
            let limits = &self.hub.limits;
            let room =
                if contents.is_busy { limits.busy_queue_bytes() } else { limits.queue_bytes() };
            contents.waiting.bytes >= wanted.max(MIN_QUEUE_BYTES).min(room)
        };
        let mut contents = self.queue.contents.lock();
        !self.queue.has_room.wait_while_for(&mut contents, is_full, POLL).timed_out()
    }

    /// Tells the consumer group what is committed, so that Kafka's own tools show our lag.
    fn show_offsets(&mut self, reader: &mut dyn Reader) {
        if self.shown.1.is_some_and(|at| at.elapsed() < GROUP_COMMIT_INTERVAL) {
            return;
        }
        let offsets = self.hub.snapshot().progress(self.object.id).offsets.clone();
        let is_stale = self.shown.1.is_some_and(|at| at.elapsed() >= GROUP_REFRESH_INTERVAL);
        if offsets != self.shown.0 || is_stale {
            reader.commit(&offsets);
            self.shown = (offsets, Some(Instant::now()));
        }
    }
}
