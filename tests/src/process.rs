//! Child processes and temporary directories that do not outlive this process.
//!
//! Destructors are not enough: statics are never dropped, and a killed test binary runs none.
//! So each has a watchdog, a shell that cleans up when its pipe from this process closes.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tempfile::TempDir;

use crate::wait::{PATIENCE, poll, wait_for};

/// A signal to send to a [`Process`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGKILL.
    Kill,
    /// SIGTERM.
    Terminate,
    /// SIGINT, as from Ctrl-C.
    Interrupt,
    /// SIGQUIT.
    Quit,
    /// SIGSTOP: the process keeps its sockets and answers nothing.
    Stop,
    /// SIGCONT.
    Continue,
}

impl Signal {
    fn name(self) -> &'static str {
        match self {
            Signal::Kill => "KILL",
            Signal::Terminate => "TERM",
            Signal::Interrupt => "INT",
            Signal::Quit => "QUIT",
            Signal::Stop => "STOP",
            Signal::Continue => "CONT",
        }
    }
}

/// A child process whose output goes to a log file. Dropping it ends the process.
pub struct Process {
    child: Child,
    log: PathBuf,
    last_signal: Signal,
    /// Gone once the child is reaped, since its id may then be given to a stranger.
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command`, appending its standard output and error to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Process {
        Process::spawn_ended_by(Signal::Kill, command, log)
    }

    /// Like [`Process::spawn`], for a program that SIGKILL would not clear away.
    pub fn spawn_ended_by(last_signal: Signal, command: &mut Command, log: &Path) -> Process {
        let open_log = || {
            OpenOptions::new().create(true).append(true).open(log).expect("could not open a log")
        };
        let child = command.stdin(Stdio::null()).stdout(open_log()).stderr(open_log()).spawn();
        let child = child
            .unwrap_or_else(|error| panic!("could not start {:?}: {error}", command.get_program()));
        let action = format!("kill -s {} \"$1\"", last_signal.name());
        let watchdog = Some(Watchdog::arm(&action, child.id().to_string().as_ref()));
        Process { child, log: log.to_owned(), last_signal, watchdog }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What has been written to the log so far.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// Sends `signal`, unless the process has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_some() {
            return;
        }
        if signal == Signal::Kill {
            self.child.kill().expect("could not kill a child process");
        } else {
            let script = format!("kill -s {} {}", signal.name(), self.id());
            run(Command::new("sh").args(["-c", &script]));
        }
        if signal == Signal::Stop {
            self.wait_until_stopped();
        }
    }

    /// A stop reaches one thread first, and on busy cores the others may answer a request meanwhile.
    fn wait_until_stopped(&self) {
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let child = || WaitId::Pid(Pid::from_child(&self.child));
        wait_for("a process to stop", || waitid(child(), changes | WaitIdOptions::NOHANG).ok()?);
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("could not ask after a child process")?;
        self.watchdog = None;
        Some(status)
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        match poll(|| self.exit_status()) {
            Some(status) => status,
            None => panic!("the process still runs after {PATIENCE:?}. Its log:\n{}", self.log()),
        }
    }

    /// Waits until `is_ready` holds. Panics with the log if the process ends or hangs first.
    #[track_caller]
    pub fn wait_until_ready(&mut self, name: &str, mut is_ready: impl FnMut() -> bool) {
        let outcome = poll(|| self.exit_status().map(Err).or_else(|| is_ready().then_some(Ok(()))));
        match outcome {
            Some(Ok(())) => {}
            Some(Err(status)) => panic!("{name} ended with {status}. Its log:\n{}", self.log()),
            None => panic!("{name} is not ready after {PATIENCE:?}. Its log:\n{}", self.log()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(self.last_signal);
        let _ = self.child.wait();
    }
}

/// A temporary directory, removed on drop or when this process ends.
pub struct Scratch {
    directory: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    /// Creates an empty directory whose name mentions `purpose`.
    pub fn new(purpose: &str) -> Scratch {
        let directory = TempDir::with_prefix(format!("freshet-{purpose}-"))
            .expect("could not create a temporary directory");
        // The pause lets the processes that write here die first.
        let watchdog = Watchdog::arm("sleep 2; rm -rf \"$1\"", directory.path().as_os_str());
        Scratch { directory, _watchdog: watchdog }
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The path of `name` in the directory.
    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file in the directory, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        std::fs::write(&path, contents).expect("could not write a temporary file");
        path
    }
}

/// A shell that runs an action if this process ends. Dropping it calls the action off.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub(crate) fn arm(action: &str, argument: &OsStr) -> Watchdog {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r line; {action}"), "watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // In a group of its own, it survives the Ctrl-C that ends the tests.
            .process_group(0)
            .spawn();
        Watchdog(shell.expect("could not start sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `command` to its end and gives its standard output. Panics if it fails.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output();
    let output = output.unwrap_or_else(|error| panic!("could not run {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    stdout
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}
