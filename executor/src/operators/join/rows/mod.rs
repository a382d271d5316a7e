//! The rows that one side of a join holds under one key.
//!
//! Adding a row is an append that needs none of the others. So the many side of a one-to-many
//! join, which is rarely read, stays in storage and costs almost no memory. What is stored under
//! the key itself is its *head*. A head that grows too large is moved to [`Pages`], so no more than
//! a head and one page are ever read at once.

mod save;

use freshet_types::{Result, Weight};
use hashbrown::HashMap;

pub use self::save::Saver;
use super::pages::{Pages, Place};
use crate::operators::{Context, Setup};
use crate::state::bag;
use crate::state::cache::fetch_ends;

/// Rows of up to this size cost little beside the entry of their key, and stay in memory.
const SMALL_BYTES: usize = 256;

/// A [`bag`] of rows. The default is known to be empty.
pub struct Rows {
    /// The entries of the head, or only this epoch's unless [`Known::Head`].
    log: Vec<u8>,
    /// The summed weight of all the entries, with those of the pages.
    total: Weight,
    /// The earliest time under which the key is known to be on the agenda.
    booked: i64,
    rare: Option<Box<Rare>>,
    /// The size of the head's entries in storage.
    saved_bytes: u32,
    /// How many entries the head has.
    entries: u32,
    /// How much has been added since the rows were last read.
    unread_bytes: u32,
    known: Known,
    retractions: Retractions,
    /// The head is no longer the stored value followed by more.
    rewritten: bool,
    /// The agenda has the key visited in this epoch.
    pub is_due: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Known {
    /// Only what this epoch has added.
    Nothing,
    /// Also the counts, and the pages.
    Counts,
    Head,
}

#[derive(Clone, Copy, PartialEq)]
enum Retractions {
    None,
    /// The log has some, and none of the insertions that they cancel.
    Netted,
    Pending,
}

/// What few keys have.
#[derive(Default)]
struct Rare {
    pages: Option<Pages>,
    /// By row, for a join with a residual condition. Any may be missing.
    degrees: HashMap<Vec<u8>, Degree>,
    /// The size of the rows in `degrees`.
    degree_bytes: usize,
}

/// The summed weight of a row's partners.
#[derive(Clone, Copy)]
pub struct Degree {
    pub weight: Weight,
    /// The number of the last change that it includes.
    pub change: u64,
}

/// Bounds what one epoch brings into memory, since the cache evicts only as an epoch ends.
pub struct Room {
    pub used_bytes: usize,
    limit_bytes: usize,
}

impl Room {
    pub fn new(setup: &Setup) -> Room {
        let share = (setup.budget.limit_bytes / 8 / setup.workers).min(32 << 20);
        Room { used_bytes: 0, limit_bytes: if setup.durable { share } else { usize::MAX } }
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.used_bytes > self.limit_bytes
    }
}

impl Default for Rows {
    #[inline]
    fn default() -> Rows {
        Rows {
            log: Vec::new(),
            total: 0,
            booked: i64::MAX,
            rare: None,
            saved_bytes: 0,
            entries: 0,
            unread_bytes: 0,
            known: Known::Head,
            retractions: Retractions::None,
            rewritten: false,
            is_due: false,
        }
    }
}

impl Rows {
    /// Rows of which nothing is known yet.
    pub fn unread() -> Rows {
        Rows { known: Known::Nothing, unread_bytes: u32::MAX, ..Rows::default() }
    }

    #[inline]
    pub fn is_known_empty(&self) -> bool {
        self.known == Known::Head && self.log.is_empty() && self.pages().is_none()
    }

    /// The entries of the head. Call [`Rows::read`] first.
    #[inline]
    pub fn log(&self) -> &[u8] {
        debug_assert!(self.known == Known::Head);
        &self.log
    }

    /// Reads both ends of what is in memory, and gives a value that means nothing.
    #[inline]
    pub fn fetch(&self) -> u8 {
        fetch_ends(&self.log)
    }

    #[inline]
    pub fn pages(&self) -> Option<&Pages> {
        self.rare.as_ref()?.pages.as_ref()
    }

    /// Whether no entries of the head cancel each other.
    #[inline]
    pub fn is_netted(&self) -> bool {
        self.retractions != Retractions::Pending
    }

    /// Whether [`Rows::log`] has just the rows, and they take at most `bytes` with `added_bytes`
    /// more for each.
    #[inline]
    pub fn fit(&self, added_bytes: usize, bytes: usize) -> bool {
        self.pages().is_none()
            && self.is_netted()
            && self.log.len() + self.entries as usize * added_bytes <= bytes
    }

    #[inline]
    pub fn add(&mut self, row: &[u8], weight: Weight) {
        bag::push(&mut self.log, row, weight);
        self.total += weight;
        self.entries = self.entries.saturating_add(1);
        self.unread_bytes = self.unread_bytes.saturating_add(row.len() as u32 + 2);
        if weight < 0 || self.retractions == Retractions::Netted {
            self.retractions = Retractions::Pending;
        }
    }

    /// Adds rows of which only the number is kept. Call [`Rows::total`] first.
    pub fn count(&mut self, weight: Weight) {
        debug_assert!(self.known == Known::Head);
        self.total += weight;
        self.log.clear();
        if self.total != 0 {
            bag::push(&mut self.log, &[], self.total);
        }
        (self.entries, self.rewritten) = (u32::from(self.total != 0), true);
    }

    /// The summed weight.
    #[inline]
    pub fn total(&mut self, place: Place, room: &mut Room, context: &Context) -> Result<Weight> {
        if self.known == Known::Nothing {
            self.load(place, context)?;
            room.used_bytes += self.saved_bytes as usize;
        }
        Ok(self.total)
    }

    /// Brings the head into memory, and returns the summed weight.
    #[inline]
    pub fn read(&mut self, place: Place, room: &mut Room, context: &Context) -> Result<Weight> {
        if self.known != Known::Head {
            self.load(place, context)?;
            room.used_bytes += self.saved_bytes as usize;
        }
        self.unread_bytes = 0;
        // Netting in place keeps the head in memory until it is saved.
        if !self.is_netted() && (self.rewritten || !room.is_spent()) {
            self.net();
        }
        Ok(self.total)
    }

    fn load(&mut self, place: Place, context: &Context) -> Result<()> {
        if self.known == Known::Head {
            return Ok(());
        }
        (self.known, self.saved_bytes) = (Known::Head, 0);
        let mut log = Vec::new();
        if context.load(place.space, place.key, &mut log)? {
            if let Some(pages) = Pages::take_header(&mut log) {
                self.rare.get_or_insert_default().pages = Some(pages);
            }
            self.saved_bytes = log.len() as u32;
            log.reserve_exact(self.log.len());
            log.extend_from_slice(&self.log);
            self.replace_log(log);
        }
        Ok(())
    }

    /// Gives back the memory of what is in storage too.
    pub fn unload(&mut self, room: &mut Room) {
        let saved_bytes = self.saved_bytes as usize;
        if self.known == Known::Head && !self.rewritten && saved_bytes > SMALL_BYTES {
            self.log = self.log[saved_bytes..].to_vec();
            self.known = Known::Counts;
            room.used_bytes = room.used_bytes.saturating_sub(saved_bytes);
        }
    }

    fn net(&mut self) {
        if self.is_netted() {
            return;
        }
        let log = bag::compact(&self.log);
        if log.len() < self.log.len() {
            self.replace_log(log.into_owned());
            self.rewritten = true;
        }
        if !self.is_netted() {
            self.retractions = Retractions::Netted;
        }
    }

    fn replace_log(&mut self, log: Vec<u8>) {
        self.total = self.pages().map_or(0, |pages| pages.total);
        (self.entries, self.retractions) = (0, Retractions::None);
        for (_, weight) in bag::entries(&log) {
            self.total += weight;
            self.entries = self.entries.saturating_add(1);
            if weight < 0 {
                self.retractions = Retractions::Pending;
            }
        }
        self.log = log;
    }

    pub fn degree(&mut self, row: &[u8]) -> Option<&mut Degree> {
        self.rare.as_mut()?.degrees.get_mut(row)
    }

    /// Keeps a degree that [`Rows::degree`] did not have, if there is room.
    pub fn keep_degree(&mut self, row: &[u8], degree: Degree, room: &mut Room) {
        if !room.is_spent() {
            let rare = self.rare.get_or_insert_default();
            rare.degrees.insert(row.to_vec(), degree);
            rare.degree_bytes += row.len();
            room.used_bytes += row.len() + size_of::<(Vec<u8>, Degree)>();
        }
    }

    pub fn forget_degree(&mut self, row: &[u8]) {
        if let Some(rare) = &mut self.rare
            && rare.degrees.remove(row).is_some()
        {
            rare.degree_bytes -= row.len();
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let rare_bytes =
            |rare: &Rare| size_of::<Rare>() + rare.degrees.allocation_size() + rare.degree_bytes;
        self.log.capacity() + self.rare.as_deref().map_or(0, rare_bytes)
    }
}
