//! A torn tail is cut. Anything else is refused by name, and the directory is left as it was.

use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use freshet_storage::{Error, Space, Store};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::oracle::{Image, NEVER_FOLD, Oracle, commit, get, one_run};

/// A store with tables and two log files, as a kill and as a clean close would leave it.
struct Sample {
    killed: Image,
    closed: Image,
    last_log: PathBuf,
    /// Each length of the last log file at which a commit ends, and the contents then.
    commits: Vec<(usize, Oracle)>,
}

fn sample() -> Sample {
    let random = &mut StdRng::seed_from_u64(3);
    let directory = tempfile::tempdir().unwrap();
    let mut oracle = Oracle::new();
    let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
    (0..3).for_each(|_| drop(commit(&store, oracle.random_epoch(random, 4))));
    store.fold().unwrap();
    commit(&store, oracle.random_epoch(random, 2));
    store.recover().unwrap();
    let last_log = Image::of(directory.path()).files_in("log").pop().unwrap();
    let mut commits = vec![(0, oracle.clone())];
    for _ in 0..4 {
        commit(&store, oracle.random_epoch(random, 2));
        commits.push((Image::of(directory.path()).bytes(&last_log), oracle.clone()));
    }
    let killed = Image::of(directory.path());
    assert_eq!(killed.files_in("log").len(), 2);
    assert!(!killed.files_in("tables").is_empty() && killed.bytes(&last_log) > 300);
    store.close().unwrap();
    Sample { killed, closed: Image::of(directory.path()), last_log, commits }
}

#[track_caller]
fn refusal(image: &Image) -> Error {
    let directory = image.restore();
    let error = Store::open(directory.path(), NEVER_FOLD).unwrap_err();
    assert!(Image::of(directory.path()) == *image, "the directory changed: {error}");
    error
}

#[track_caller]
fn assert_damaged(image: &Image, name: &Path) {
    let error = refusal(image);
    assert!(matches!(error, Error::Damaged { .. }), "{name:?}: {error}");
    assert!(error.to_string().contains(name.to_str().unwrap()), "{name:?}: {error}");
}

#[test]
fn a_log_truncated_at_any_byte_gives_a_prefix_of_the_commits() {
    let Sample { killed, last_log, commits, .. } = sample();
    for length in 0..=killed.bytes(&last_log) {
        let directory = killed.edited(&last_log, |bytes| bytes.truncate(length)).restore();
        let (_, expected) = commits.iter().rfind(|(end, _)| *end <= length).unwrap();
        let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
        expected.check(&store.committed());
        if length % 16 == 0 {
            commit(&store, one_run(Space::plain(99), |run| run.put(b"after", b"the cut")));
            drop(store);
            let reopened = Store::open(directory.path(), NEVER_FOLD).unwrap().committed();
            assert_eq!(reopened.epoch(), expected.epoch + 1);
            assert_eq!(get(&reopened, Space::plain(99), b"after").unwrap(), b"the cut");
        }
    }
}

#[test]
fn a_last_commit_written_out_of_order_is_a_torn_tail() {
    let Sample { killed, last_log, commits, .. } = sample();
    let (start, expected) = &commits[commits.len() - 2];
    let directory = killed.edited(&last_log, |bytes| bytes[*start..][..20].fill(0)).restore();
    expected.check(&Store::open(directory.path(), NEVER_FOLD).unwrap().committed());
}

#[test]
fn after_a_kill_a_flipped_bit_before_the_last_commit_is_refused() {
    let Sample { killed, last_log, commits, .. } = sample();
    for position in 0..commits[commits.len() - 2].0 {
        assert_damaged(&killed.edited(&last_log, |bytes| bytes[position] ^= 4), &last_log);
    }
}

#[test]
fn after_a_close_a_flipped_bit_anywhere_is_refused() {
    let closed = sample().closed;
    for name in closed.files_in("") {
        let step = if name.starts_with("tables") { 5 } else { 1 };
        for position in (0..closed.bytes(&name)).step_by(step) {
            assert_damaged(&closed.edited(&name, |bytes| bytes[position] ^= 0x40), &name);
        }
    }
}

#[test]
fn missing_and_truncated_files_are_refused() {
    let Sample { killed, closed, .. } = sample();
    for image in [&killed, &closed] {
        for name in image.0.keys() {
            assert_damaged(&image.without(name), name);
        }
    }
    for name in closed.files_in("") {
        for length in [0, closed.bytes(&name) / 2, closed.bytes(&name) - 2] {
            assert_damaged(&closed.edited(&name, |bytes| bytes.truncate(length)), &name);
        }
    }
}

#[test]
fn damage_that_appears_while_running_is_an_error_at_the_read() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path(), NEVER_FOLD).unwrap();
    let space = Space::plain(1);
    commit(&store, one_run(space, |run| run.put(b"key", &[1; 500])));
    store.fold().unwrap();
    let path = directory.path().join(&Image::of(directory.path()).files_in("tables")[0]);
    let mut bytes = fs::read(&path).unwrap();
    bytes[200] ^= 1;
    fs::write(&path, bytes).unwrap();

    let is_damage = |error| matches!(error, Error::Damaged { path: named, .. } if named == path);
    assert!(is_damage(store.committed().get(space, b"key", &mut Vec::new()).unwrap_err()));
    let mut cursor = store.committed().scan(space, Bound::Unbounded);
    assert!(is_damage(cursor.advance().unwrap_err()));
    assert!(is_damage(cursor.advance().unwrap_err()));
}

#[test]
fn an_unknown_version_is_refused() {
    let text = b"Freshet data directory, format version 2\n";
    let image = sample().closed.edited(Path::new("format"), |bytes| *bytes = text.to_vec());
    assert!(matches!(refusal(&image), Error::UnknownVersion { found: 2, .. }));
}

#[test]
fn a_foreign_directory_is_refused() {
    for name in ["notes.txt", "format", "manifest"] {
        let image = Image([(name.into(), Some(b"somebody's work".to_vec()))].into());
        assert!(matches!(refusal(&image), Error::NotFreshet { .. }));
    }
}
