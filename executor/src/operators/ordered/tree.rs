//! A view's ordered state: for each partition, a B-tree of records that counts its rows.
//!
//! Storage is sorted too, but it cannot tell a row's position, read backwards or order long keys.
//! So pages are stored by name, read by point look-ups, and cached one by one: only the parts of a
//! partition that changes reach are in memory. A small partition is one page, under its own key.
//!
//! Every link's weight is the number of rows below it. A page goes when it is empty, and is never
//! merged with a neighbour, so the depth is logarithmic in the rows that were ever inserted.

use std::borrow::Cow;
use std::ops::Range;

use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Result, Weight};
use smallvec::SmallVec;

use super::page::{Link, Page};
use super::record::Change;
use super::sequence::{Position, Sequence};
use crate::operators::{Context, Floor, Setup};
use crate::placement::Locator;
use crate::state::cache::{Cache, SlotId};
use crate::state::layout::{OrSqlError, Stamp, stored_key};

/// Enough for the current row and both ends of a few frames.
const RECENT_LEAVES: usize = 8;

/// The trees of one operator on one worker.
pub struct Forest {
    space: Space,
    cache: Cache<Page>,
    writes: RunBuilder,
    /// How many pages this epoch has named.
    named: u64,
    /// The key of the page that was opened last.
    key: Vec<u8>,
}

impl Forest {
    pub fn new(locator: Locator, setup: &mut Setup) -> Forest {
        let space = setup.spaces.appendable(locator);
        Forest {
            space,
            cache: setup.cache(),
            writes: RunBuilder::new(space),
            named: 0,
            key: vec![],
        }
    }

    /// The tree of the partition with this key, which is not a prefix of another partition's.
    pub fn open<'a>(&'a mut self, partition: &'a [u8], context: &'a Context) -> Result<Tree<'a>> {
        let partition = stored_key(partition);
        let root = self.page(&partition, None, context)?;
        Ok(Tree { forest: self, context, partition, root, recent: SmallVec::new() })
    }

    /// Lets go of the partitions below `floor`, when the epoch ends.
    pub fn expire(&mut self, floor: &Floor) {
        self.cache.expire(floor.key());
        self.writes.raise_floor(floor.key());
    }

    /// Ends the epoch.
    pub fn save(&mut self, context: &mut Context) -> Result<()> {
        context.save(std::mem::replace(&mut self.writes, RunBuilder::new(self.space)));
        self.named = 0;
        self.cache.finish(|_, page| Ok(page.rows > 0))
    }

    /// Opens a page. The root has no name.
    fn page(&mut self, partition: &[u8], name: Option<Stamp>, context: &Context) -> Result<SlotId> {
        self.key.clear();
        self.key.extend_from_slice(partition);
        name.inspect(|name| name.put(&mut self.key));
        self.cache.open(&self.key, None, || {
            let mut stored = Vec::new();
            if name.is_none_or(|name| name.epoch < context.epoch()) {
                #[cfg(test)]
                super::tests::PAGES_READ.with(|count| count.update(|count| count + 1));
                context.before.get(self.space, &self.key, &mut stored).or_sql_error()?;
            }
            Ok(Page::decode(&stored))
        })
    }
}

/// One partition, open for reading and changing.
pub struct Tree<'a> {
    forest: &'a mut Forest,
    context: &'a Context,
    partition: Cow<'a, [u8]>,
    root: SlotId,
    /// The leaves that were read last, with their positions, oldest first.
    recent: SmallVec<[(Range<Position>, SlotId); RECENT_LEAVES]>,
}

impl Sequence for Tree<'_> {
    fn len(&self) -> Position {
        self.forest.cache[self.root].rows
    }

    fn get(&mut self, position: Position) -> Result<&[u8]> {
        Ok(self.copies_from(position)?.0)
    }
}

impl Tree<'_> {
    /// The positions of the copies of `record`; if it has none, where they would be.
    pub fn locate(&mut self, record: &[u8]) -> Result<Range<Position>> {
        let (mut page, mut start) = (&self.forest.cache[self.root], 0);
        while page.is_branch {
            let index = page.child_for(record);
            start += page.rows_before(index);
            let name = Link::read(page.items.get(index).0).name;
            let child = self.open(Some(name))?;
            page = &self.forest.cache[child];
        }
        let index = page.first_item(0, |item| item < record);
        start += page.rows_before(index);
        Ok(start..start + page.copies_at(index, record).unwrap_or(0))
    }

    /// Gives `visit` each record at these positions, with the number of its copies among them.
    pub fn for_each(
        &mut self,
        mut positions: Range<Position>,
        mut visit: impl FnMut(&[u8], Weight),
    ) -> Result<()> {
        while !positions.is_empty() {
            let (record, copies) = self.copies_from(positions.start)?;
            visit(record, copies.min(positions.end - positions.start));
            positions.start += copies;
        }
        Ok(())
    }

    /// The record at `position`, and how many copies it has from there on.
    #[inline]
    fn copies_from(&mut self, position: Position) -> Result<(&[u8], Weight)> {
        let (start, leaf) = match self.recent.iter().rfind(|(held, _)| held.contains(&position)) {
            Some((held, leaf)) => (held.start, *leaf),
            None => self.find_leaf(position)?,
        };
        let page = &self.forest.cache[leaf];
        let (index, first) = page.item_at(position - start);
        let (record, copies) = page.items.get(index);
        Ok((record, start + first + copies - position))
    }

    /// The leaf that holds a position, and the first position that it holds.
    fn find_leaf(&mut self, position: Position) -> Result<(Position, SlotId)> {
        let (mut start, mut slot) = (0, self.root);
        while self.forest.cache[slot].is_branch {
            let page = &self.forest.cache[slot];
            let (index, first) = page.item_at(position - start);
            start += first;
            slot = self.open(Some(Link::read(page.items.get(index).0).name))?;
        }
        if self.recent.len() == RECENT_LEAVES {
            self.recent.remove(0);
        }
        self.recent.push((start..start + self.forest.cache[slot].rows, slot));
        Ok((start, slot))
    }

    /// Applies changes that are [`sorted`](super::record::sorted), visiting each page once.
    pub fn apply(&mut self, changes: &[Change]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.recent.clear();
        let was_branch = self.forest.cache[self.root].is_branch;
        let mut root = self.merged(self.root, changes)?;
        while root.is_oversized() {
            let mut links = Batch::new();
            self.spread(&root, &[], &mut links)?;
            root = Page::new(links, true);
        }
        while root.is_branch && root.items.len() == 1 {
            let name = Some(Link::read(root.items.get(0).0).name);
            let child = self.open(name)?;
            let child = &self.forest.cache[child];
            root = Page::new(child.items.clone(), child.is_branch);
            self.store(name, Page::default(), None)?;
        }
        let changes = (!was_branch && !root.is_branch).then_some(changes);
        self.store(None, root, changes)
    }

    /// Applies the changes to the pages below one, and returns what that one should become.
    fn merged(&mut self, slot: SlotId, mut changes: &[Change]) -> Result<Page> {
        let page = &mut self.forest.cache[slot];
        if !page.is_branch {
            return page.merged(changes);
        }
        let (old, mut links) = (std::mem::take(&mut page.items), Batch::new());
        for (index, (item, rows)) in old.iter().enumerate() {
            let count = if index + 1 < old.len() {
                let next = Link::read(old.get(index + 1).0).separator;
                changes.partition_point(|change| change.0 < next)
            } else {
                changes.len()
            };
            let (own, later) = changes.split_at(count);
            changes = later;
            match own {
                [] => links.push(item, rows),
                _ => self.update(Link::read(item), own, &mut links)?,
            }
        }
        Ok(Page::new(links, true))
    }

    /// Applies the changes to a child, and adds links to the pages that it becomes, if any.
    fn update(&mut self, link: Link, changes: &[Change], links: &mut Batch) -> Result<()> {
        let slot = self.open(Some(link.name))?;
        let page = self.merged(slot, changes)?;
        if page.is_oversized() {
            self.spread(&page, link.separator, links)?;
            return self.store(Some(link.name), Page::default(), None);
        }
        if page.rows > 0 {
            link.add_to(links, page.rows);
        }
        let changes = (!page.is_branch).then_some(changes);
        self.store(Some(link.name), page, changes)
    }

    /// Stores the items of an oversized page in new pages, and adds links to those.
    fn spread(&mut self, page: &Page, separator: &[u8], links: &mut Batch) -> Result<()> {
        for (separator, piece) in page.split(separator) {
            let name = Stamp { epoch: self.context.epoch(), sequence: self.forest.named };
            self.forest.named += 1;
            Link { name, separator }.add_to(links, piece.rows);
            self.store(Some(name), piece, None)?;
        }
        Ok(())
    }

    fn open(&mut self, name: Option<Stamp>) -> Result<SlotId> {
        self.forest.page(&self.partition, name, self.context)
    }

    fn store(&mut self, name: Option<Stamp>, page: Page, changes: Option<&[Change]>) -> Result<()> {
        let slot = self.open(name)?;
        let Forest { cache, key, writes, .. } = self.forest;
        cache[slot].replace(page, changes, key, writes);
        Ok(())
    }
}
