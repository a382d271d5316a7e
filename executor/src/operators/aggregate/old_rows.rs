//! The rows that the open groups had before this epoch.
//!
//! Groups are settled in the order in which they were opened, so the rows are a queue, whose pages
//! are freed while the new rows are being made.

use std::collections::VecDeque;

use freshet_types::Batch;

const PAGE_BYTES: usize = 56 << 10;

#[derive(Default)]
pub struct OldRows {
    pages: VecDeque<Batch>,
    /// How many rows of the first page have been taken.
    taken: usize,
    /// Of all the pages that there have been, but the last.
    full_bytes: usize,
}

impl OldRows {
    /// Adds the row of the group that was opened last.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.last_page().push_with(1, write);
    }

    /// Notes that the group that was opened last had no row.
    #[inline]
    pub fn push_none(&mut self) {
        self.last_page().push(&[], 0);
    }

    #[inline]
    fn last_page(&mut self) -> &mut Batch {
        if self.pages.back().is_none_or(|page| page.size_bytes() >= PAGE_BYTES) {
            self.full_bytes = self.bytes();
            self.pages.push_back(Batch::new());
        }
        self.pages.back_mut().expect("there is a page")
    }

    /// The row of the next group to be settled, if it had one.
    #[inline]
    pub fn take(&mut self) -> Option<&[u8]> {
        if self.taken == self.pages[0].len() {
            self.pages.pop_front();
            self.taken = 0;
        }
        let (row, weight) = self.pages[0].get(self.taken);
        self.taken += 1;
        (weight != 0).then_some(row)
    }

    /// The size of all the rows that have been added.
    pub fn bytes(&self) -> usize {
        self.full_bytes + self.pages.back().map_or(0, Batch::size_bytes)
    }
}
