//! A plain map that the store must agree with, random epochs for both, and directory images.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use freshet_storage::{Changes, Options, Run, RunBuilder, Snapshot, Space, Store};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub const TINY: Options = Options { cache_bytes: 16 << 10, fold_bytes: 600 };
pub const NEVER_FOLD: Options = Options { cache_bytes: 0, fold_bytes: u64::MAX };

const KEYS: usize = 39;

/// Keys that are empty, prefixes of one another, padded with zeros, or alike for over 16 bytes.
fn key(number: usize) -> Vec<u8> {
    let stems: [&[u8]; 3] = [b"", b"fifteen bytes..", b"a stem of more than sixteen bytes"];
    let mut key = stems[number % 3].to_vec();
    let mut rest = number / 3;
    while rest > 0 {
        key.push([0, 1, 255][(rest - 1) % 3]);
        rest = (rest - 1) / 3;
    }
    key
}

#[derive(Clone)]
pub struct Oracle {
    pub epoch: u64,
    /// Includes dropped spaces, which must stay empty.
    spaces: BTreeMap<Space, BTreeMap<Vec<u8>, Vec<u8>>>,
    floors: BTreeMap<Space, Vec<u8>>,
    live: [Space; 3],
}

impl Oracle {
    pub fn new() -> Oracle {
        let live = [Space::plain(0), Space::appendable(0), Space::appendable(u64::MAX)];
        let spaces = live.map(|space| (space, BTreeMap::new())).into();
        Oracle { epoch: 0, spaces, floors: BTreeMap::new(), live }
    }

    /// Makes a random run and applies it here.
    pub fn random_run(&mut self, random: &mut StdRng, max_operations: usize) -> Run {
        let space = self.live[random.random_range(0..self.live.len())];
        let map = self.spaces.entry(space).or_default();
        let mut run = RunBuilder::new(space);
        for _ in 0..random.random_range(0..=max_operations) {
            let key = key(random.random_range(0..KEYS));
            let value: Vec<u8> = (0..random.random_range(0..6)).map(|_| random.random()).collect();
            match random.random_range(0..10) {
                0..2 => {
                    run.delete(&key);
                    map.remove(&key);
                }
                4.. if space.is_appendable() => {
                    run.append(&key, &value);
                    map.entry(key).or_default().extend(value);
                }
                _ => {
                    run.put(&key, &value);
                    map.insert(key, value);
                }
            }
        }
        let floor = self.floors.entry(space).or_default();
        // Floors draw on a stream of their own: some tests pick a seed for the drops it lacks.
        let random = &mut StdRng::seed_from_u64(self.epoch << 32 | run.bytes() as u64);
        if random.random_ratio(1, 12) {
            // Mostly low, so that a space lasts, and sometimes below the floor that it has.
            let raised = (0..3).map(|_| key(random.random_range(0..KEYS))).min().unwrap();
            run.raise_floor(&raised);
            *floor = raised.max(floor.clone());
        }
        map.retain(|key, _| key >= floor);
        run.finish()
    }

    /// Makes a random epoch and applies it here.
    pub fn random_epoch(&mut self, random: &mut StdRng, max_operations: usize) -> Changes {
        self.epoch += 1;
        let mut changes = Changes::default();
        for _ in 0..random.random_range(0..4) {
            changes.add(self.random_run(random, max_operations));
        }
        if random.random_ratio(1, 40) {
            let space = &mut self.live[random.random_range(0..3)];
            changes.drop_space(*space);
            self.spaces.insert(*space, BTreeMap::new());
            let fresh = if space.is_appendable() { Space::appendable } else { Space::plain };
            *space = fresh(self.epoch);
        }
        changes
    }

    /// Compares every key, a full scan and some partial scans of every space.
    #[track_caller]
    pub fn check(&self, snapshot: &Snapshot) {
        assert_eq!(snapshot.epoch(), self.epoch);
        for (&space, map) in &self.spaces {
            for key in (0..KEYS).map(key) {
                assert_eq!(get(snapshot, space, &key).as_ref(), map.get(&key), "{space:?} {key:?}");
            }
            let start = key(self.epoch as usize % KEYS);
            for from in [Bound::Unbounded, Bound::Included(&*start), Bound::Excluded(&*start)] {
                let expected = map.range::<[u8], _>((from, Bound::Unbounded));
                let expected: Vec<_> = expected.map(|(k, v)| (k.clone(), v.clone())).collect();
                assert_eq!(scan(snapshot, space, from), expected, "{space:?} from {from:?}");
            }
        }
    }
}

pub fn get(snapshot: &Snapshot, space: Space, key: &[u8]) -> Option<Vec<u8>> {
    let mut out = b"kept".to_vec();
    let found = snapshot.get(space, key, &mut out).unwrap();
    let value = out.strip_prefix(b"kept").unwrap();
    assert!(found || value.is_empty());
    found.then(|| value.to_vec())
}

pub fn scan(snapshot: &Snapshot, space: Space, from: Bound<&[u8]>) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut cursor = snapshot.scan(space, from);
    let mut entries = Vec::new();
    while let Some((key, value)) = cursor.advance().unwrap() {
        entries.push((key.to_vec(), value.to_vec()));
    }
    assert!(cursor.advance().unwrap().is_none());
    entries
}

pub fn one_run(space: Space, fill: impl FnOnce(&mut RunBuilder)) -> Changes {
    let mut run = RunBuilder::new(space);
    fill(&mut run);
    let mut changes = Changes::default();
    changes.add(run.finish());
    changes
}

pub fn commit(store: &Store, changes: Changes) -> Snapshot {
    store.commit(store.stage(changes).unwrap()).unwrap()
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Everything under a directory, by relative path. `None` is a directory.
#[derive(Clone, PartialEq, Debug, Default)]
pub struct Image(pub BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Image {
    /// Reads files before subdirectories, so the manifest comes before the files it names.
    pub fn of(root: &Path) -> Image {
        let mut image = Image::default();
        let mut directories = vec![root.to_owned()];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten() {
                let path = entry.unwrap().path();
                let name = path.strip_prefix(root).unwrap().to_owned();
                if path.is_dir() {
                    image.0.insert(name, None);
                    directories.push(path);
                } else if name == Path::new("reserve") {
                    // It is large, and holds nothing.
                } else if let Ok(bytes) = fs::read(&path) {
                    image.0.insert(name, Some(bytes));
                }
            }
        }
        image
    }

    pub fn restore(&self) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, contents) in &self.0 {
            match contents {
                Some(bytes) => fs::write(root.path().join(name), bytes).unwrap(),
                None => fs::create_dir(root.path().join(name)).unwrap(),
            }
        }
        root
    }

    pub fn files_in(&self, directory: &str) -> Vec<PathBuf> {
        let files = self.0.iter().filter(|(name, it)| it.is_some() && name.starts_with(directory));
        files.map(|(name, _)| name.clone()).collect()
    }

    pub fn bytes(&self, name: &Path) -> usize {
        self.0[name].as_ref().unwrap().len()
    }

    pub fn edited(&self, name: &Path, edit: impl FnOnce(&mut Vec<u8>)) -> Image {
        let mut image = self.clone();
        edit(image.0.get_mut(name).unwrap().as_mut().unwrap());
        image
    }

    pub fn without(&self, name: &Path) -> Image {
        let mut image = self.clone();
        image.0.retain(|path, _| !path.starts_with(name));
        image
    }
}
