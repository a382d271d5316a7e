//! A disk for a real server that can fail, fill up and lose power.
//!
//! The server is the ordinary binary, with `shim.c` preloaded. The shim asks a thread here before
//! each change to a file, whichever library makes it.

mod platter;

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use rand::SeedableRng;
use rand::rngs::StdRng;

use self::platter::Platter;
use crate::library::Library;
use crate::process::Scratch;
use crate::server::ServerOptions;
use crate::wait::wait_until;

const EIO: i32 = 5;
const ENOSPC: i32 = 28;
/// Files take room in whole blocks.
const BLOCK_BYTES: u64 = 4096;

static SHIM: LazyLock<Library> = LazyLock::new(|| Library::compile(include_str!("shim.c")));

/// A kind of call that a [`Disk`] can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskCall {
    /// A write, which leaves half of its bytes behind.
    Write,
    /// A sync of a file, whose unsynced bytes are then never written, or of a directory.
    Sync,
    /// A sync, as above, or a change of a file's length.
    SyncOrResize,
}

/// A data directory on a simulated disk. It must outlive the servers that use it.
pub struct Disk {
    state: Arc<Mutex<State>>,
    scratch: Scratch,
}

#[derive(Default)]
struct State {
    root: PathBuf,
    platter: Platter,
    capacity_bytes: Option<u64>,
    /// The capacity falls so that this file and the free room never exceed so many bytes together.
    squeezed: Option<(PathBuf, u64)>,
    fault: Option<Fault>,
    failures: usize,
    /// Syncs of the paths that contain this succeed and do nothing.
    ignored_syncs: Option<String>,
    is_in_use: bool,
    is_dropped: bool,
}

struct Fault {
    call: DiskCall,
    /// How many calls succeed first.
    after: usize,
    count: usize,
}

impl Disk {
    /// An empty disk that works. `None` on a system other than Linux with glibc.
    pub fn new() -> Option<Disk> {
        if !cfg!(all(target_os = "linux", target_env = "gnu")) {
            eprintln!("left out: a simulated disk needs Linux");
            return None;
        }
        let scratch = Scratch::new("disk");
        let root = scratch.path().canonicalize().expect("the directory exists").join("root");
        fs::create_dir(&root).expect("could not create a directory");
        let listener = UnixListener::bind(scratch.join("socket")).expect("could not listen");
        let state = Arc::new(Mutex::new(State { root, ..State::default() }));
        let shared = Arc::clone(&state);
        std::thread::spawn(move || serve(&listener, &shared));
        Some(Disk { state, scratch })
    }

    /// `options`, with the data directory on this disk.
    pub fn mount(&self, options: ServerOptions) -> ServerOptions {
        let root = self.state().root.clone();
        options
            .data_dir(&root.join("data"))
            .env("LD_PRELOAD", SHIM.path().display())
            .env("DISK_ROOT", root.display())
            .env("DISK_SOCKET", self.scratch.join("socket").display())
    }

    /// Lets `after` more such calls succeed, and fails the next `count` with an I/O error.
    pub fn fail(&self, call: DiskCall, after: usize, count: usize) {
        self.state().fault = Some(Fault { call, after, count });
    }

    /// Leaves room for this many more bytes than are used now.
    pub fn leave_room(&self, bytes: u64) {
        let mut state = self.state();
        state.capacity_bytes = Some(size(&state.root) + bytes);
    }

    /// Has another program take all the room beyond `bytes` for `file`, and whatever is freed later.
    /// What `file` itself gives up is left for other files to use.
    pub fn keep_full(&self, file: &Path, bytes: u64) {
        self.state().squeezed = Some((file.to_owned(), bytes));
    }

    /// Answers no call until the result is dropped.
    #[must_use]
    pub fn hang(&self) -> impl Sized {
        self.state()
    }

    /// Ends the failures, and the limit on room.
    pub fn heal(&self) {
        let mut state = self.state();
        (state.fault, state.capacity_bytes, state.squeezed) = (None, None, None);
    }

    /// Has the syncs of paths that contain `part` do nothing, as if the server left them out.
    pub fn ignore_syncs(&self, part: &str) {
        self.state().ignored_syncs = Some(part.to_owned());
    }

    /// How many calls have failed so far, for lack of room too.
    pub fn failures(&self) -> usize {
        self.state().failures
    }

    /// The room that the files take.
    pub fn used_bytes(&self) -> u64 {
        size(&self.state().root)
    }

    /// Drops all that was not synced. The server must have been killed.
    #[track_caller]
    pub fn lose_power(&self) {
        self.restore(None);
    }

    /// Like [`Disk::lose_power`], but `seed` chooses some unsynced changes that stay, whole or torn.
    #[track_caller]
    pub fn lose_power_partly(&self, seed: u64) {
        self.restore(Some(StdRng::seed_from_u64(seed)));
    }

    #[track_caller]
    fn restore(&self, mut luck: Option<StdRng>) {
        wait_until("the server to let go of the disk", || !self.state().is_in_use);
        let State { root, platter, .. } = &mut *self.state();
        let salvaged = self.scratch.join("salvaged");
        let mut replace = || {
            std::mem::take(platter).salvage(root, &salvaged, &mut luck)?;
            fs::remove_dir_all(&*root)?;
            fs::rename(&salvaged, &*root)?;
            platter.sync_tree(root)
        };
        replace().expect("could not rebuild the data directory");
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.state().is_dropped = true;
        // This wakes the thread. If it fails, the thread has ended.
        let _ = UnixStream::connect(self.scratch.join("socket"));
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Answers one server after another.
fn serve(listener: &UnixListener, state: &Mutex<State>) {
    for server in listener.incoming().map_while(Result::ok) {
        lock(state).is_in_use = true;
        for question in BufReader::new(&server).lines().map_while(Result::ok) {
            // The shim's call would have met the same error, such as a missing file.
            let errno = |error: io::Error| error.raw_os_error().unwrap_or(EIO);
            let answer = lock(state).answer(&question).unwrap_or_else(errno);
            // The server may have been killed.
            let _ = (&server).write_all(&answer.to_ne_bytes());
        }
        let mut state = lock(state);
        state.is_in_use = false;
        if state.is_dropped {
            return;
        }
    }
}

impl State {
    /// The errno of a call that the server is about to make, or 0 to let it.
    fn answer(&mut self, question: &str) -> io::Result<i32> {
        let (operation, rest) = question.split_once(' ').expect("a question has three parts");
        let (bytes, path) = rest.split_once(' ').expect("a question has three parts");
        let bytes: u64 = bytes.parse().expect("a question's second part is a number");
        let is_ignored = self.ignored_syncs.as_ref().is_some_and(|part| path.contains(part));
        let path = Path::new(path);
        let errno = match operation {
            "write" if self.fails(&[DiskCall::Write]) => EIO,
            "write" if !self.has_room(path, path.metadata()?.len() + bytes) => ENOSPC,
            "rewrite" => self.platter.before_rewrite(path, bytes as usize).map(|()| 0)?,
            "create" if !self.has_room(path, 1) => ENOSPC,
            "resize" if self.fails(&[DiskCall::SyncOrResize]) => EIO,
            "resize" if !self.has_room(path, bytes) => ENOSPC,
            "sync" if self.fails(&[DiskCall::Sync, DiskCall::SyncOrResize]) => {
                self.platter.fail_sync(path).map(|()| EIO)?
            }
            "sync" if !is_ignored => self.platter.sync(path).map(|()| 0)?,
            "resize" => self.platter.before_resize(path, bytes as usize).map(|()| 0)?,
            "create" | "rename" | "remove" => {
                self.platter.before_change(path.parent().unwrap_or(path)).map(|()| 0)?
            }
            _ => 0,
        };
        self.failures += usize::from(errno != 0);
        Ok(errno)
    }

    fn fails(&mut self, calls: &[DiskCall]) -> bool {
        let Some(fault) = self.fault.as_mut().filter(|fault| calls.contains(&fault.call)) else {
            return false;
        };
        let fails = fault.after == 0 && fault.count > 0;
        fault.after = fault.after.saturating_sub(1);
        fault.count -= usize::from(fails);
        fails
    }

    /// Whether the file at `path` can have this length.
    fn has_room(&mut self, path: &Path, bytes: u64) -> bool {
        if let Some((file, left_bytes)) = &self.squeezed {
            let most = size(&self.root) - size(file) + left_bytes;
            self.capacity_bytes = Some(self.capacity_bytes.map_or(most, |now| now.min(most)));
        }
        let Some(capacity_bytes) = self.capacity_bytes else { return true };
        let added = bytes.next_multiple_of(BLOCK_BYTES).saturating_sub(size(path));
        added == 0 || size(&self.root) + added <= capacity_bytes
    }
}

/// The room that a file, or the files under a directory, take.
fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len().next_multiple_of(BLOCK_BYTES)),
    }
}
