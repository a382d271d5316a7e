//! Where the services are installed. A test that is left out is never left out silently.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services.sh");

/// Where `scripts/services.sh` finds `name`, if it is installed.
pub fn locate(name: &'static str) -> Option<PathBuf> {
    static KNOWN: Mutex<BTreeMap<&str, Option<PathBuf>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let path = known.entry(name).or_insert_with(|| {
        let output = Command::new(SCRIPT).args(["locate", name]).output();
        let output = output.unwrap_or_else(|error| panic!("could not run {SCRIPT}: {error}"));
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().into())
    });
    path.clone()
}

/// Like [`locate`], but reports the calling test as left out when `name` is missing.
pub fn require(name: &'static str) -> Option<PathBuf> {
    let path = locate(name);
    if path.is_none() {
        leave_out(name);
    }
    path
}

fn leave_out(name: &str) {
    assert!(
        !std::env::var("CI").is_ok_and(|value| value == "true"),
        "{name} is not installed, and CI=true requires it: run scripts/services.sh install {name}"
    );
    report_left_out(&format!("{name} is not installed"));
}

pub(crate) fn report_left_out(reason: &str) {
    let thread = std::thread::current();
    let line = format!("{}: {reason}\n", thread.name().unwrap_or("a test"));
    // The test runner captures `eprintln!`, but not writes to the handle itself.
    let _ = std::io::stderr().write_all(format!("\n*** LEFT OUT {line}").as_bytes());
    // `make test` names a file, from which it repeats the list at the end.
    if let Some(path) = std::env::var_os("FRESHET_LEFT_OUT") {
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(line.as_bytes()))
            .expect("could not record a test that was left out");
    }
}
