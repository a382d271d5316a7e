//! Closing sessions whose rows nothing reads one by one.
//!
//! If the plan uses only a row's partition and totals of its session, then all the rows of a session
//! look alike. None is kept: each is counted in as it arrives, in any order, and a session is given
//! as one row with that many copies once the watermark is past its reach.

mod open;
mod shape;

use freshet_plan::{Plan, Watermark};
use freshet_storage::{RunBuilder, Space};
use freshet_types::{Batch, Datum, Result, error, key, row};
use open::Open;
use shape::Shape;

use super::alarms::Alarms;
use crate::operators::ordered::limit::RowLimit;
use crate::operators::{Context, Expiry, Operator, Setup, split_map};
use crate::placement::Locator;
use crate::state::cache::{Cache, Lookups};
use crate::state::layout::stored_key;

/// A partition's open sessions are in memory together, and are weighed each time so many more are.
const CHECKED_SESSIONS: usize = 4096;

/// A [`Plan::ClosingWindow`] that needs only to tally its sessions.
pub struct SessionTally<'a> {
    /// The rows to tally, which are never retracted.
    pub input: &'a Plan,
    /// The columns by which they must be exchanged.
    pub partition: &'a [usize],
    watermark: Watermark,
    shape: Shape,
}

impl<'a> SessionTally<'a> {
    /// What the filter and projection at the top of `plan` read, if it is such a window.
    pub fn below(plan: &'a Plan) -> Option<SessionTally<'a>> {
        let reader = split_map(plan);
        let Plan::ClosingWindow(window) = reader.input else { return None };
        let watermark = window.order_watermark().filter(|_| window.expiry().is_none())?;
        let mut exprs = reader.outputs?.iter().chain(reader.filter);
        let is_alike = |at: usize| at >= window.input.width() || window.partition.contains(&at);
        if !exprs.all(|expr| expr.is_immutable() && expr.columns().into_iter().all(is_alike)) {
            return None;
        }
        // Nothing need hold the rows back to put them in order.
        let input = match &*window.input {
            Plan::Close(close) if close.input.append_only() => &*close.input,
            released => released,
        };
        let shape = Shape::of(window)?;
        Some(SessionTally { input, partition: &window.partition, watermark, shape })
    }

    /// Its rows have the window's columns, with NULL in those that are not read.
    pub fn operator(self, setup: &mut Setup) -> Box<dyn Operator> {
        Box::new(Tallier {
            space: setup.spaces.plain(Locator::keyed(self.input, self.partition)),
            cache: setup.cache(),
            lookups: Lookups::default(),
            alarms: Alarms::new(self.partition, setup),
            limit: RowLimit::new(self.partition),
            expiry: Expiry::new(|| Some(self.watermark.clone()), setup),
            watermark: self.watermark,
            shape: self.shape,
            added_bytes: 0,
        })
    }
}

struct Tallier {
    shape: Shape,
    space: Space,
    cache: Cache<Open>,
    lookups: Lookups,
    /// An alarm's time is the reach of a partition's first session.
    alarms: Alarms,
    limit: RowLimit,
    watermark: Watermark,
    expiry: Expiry,
    /// About how much this epoch's rows have added to the partitions.
    added_bytes: usize,
}

impl Operator for Tallier {
    fn push(
        &mut self,
        _port: usize,
        input: &Batch,
        from: usize,
        _output: &mut Batch,
        context: &mut Context,
    ) -> Result<usize> {
        let shape = &self.shape;
        let rows = self.lookups.fill(&self.cache, input, from, &shape.partition);
        for index in rows.clone() {
            let ((row, copies), (key, found)) = (input.get(index), self.lookups.get(index - from));
            if copies < 0 {
                return Err(error!(InternalError, "an append-only row was retracted"));
            }
            // No watermark ever passes NULL.
            let Some(time) = Watermark::units(row::datum(row, shape.time)) else { continue };
            let slot = self.cache.open(key, found, || load(self.space, key, shape, context))?;
            let open = &mut self.cache[slot];
            let (bytes, sessions) = (open.size_bytes(), open.sessions());
            open.add(time, (row, copies), shape);
            self.added_bytes = (self.added_bytes + open.size_bytes()).saturating_sub(bytes);
            if open.sessions() > sessions && open.sessions().is_multiple_of(CHECKED_SESSIONS) {
                self.limit.check(open.sessions() as i64, open.values(), context)?;
            }
        }
        Ok(rows.end)
    }

    fn finish(&mut self, output: &mut Batch, context: &mut Context) -> Result<()> {
        let (space, shape) = (self.space, &self.shape);
        if let Some(floor) = self.expiry.advance(context) {
            self.alarms.ring(floor.key(), context, |key, context| {
                self.cache.open(key, None, || load(space, key, shape, context)).map(drop)
            })?;
        }
        let now = self.watermark.value(&context.watermarks).unwrap_or(i64::MIN);
        let (mut writes, mut time) = (RunBuilder::new(space), Vec::new());
        self.cache.finish(|key, open| {
            open.close(now, shape, |values, session| shape.give(values, session, output, context))?;
            let Some(reach) = open.first_reach(shape) else {
                if open.alarm.is_some() {
                    writes.delete(&stored_key(key));
                }
                return Ok(false);
            };
            // An earlier alarm that has not rung will do: its visit sets the next.
            if !open.alarm.is_some_and(|alarm| (now..=reach).contains(&alarm)) {
                open.alarm = Some(reach);
                time.clear();
                key::push(&mut time, Datum::Int(reach));
                self.alarms.set(&time, key);
            }
            writes.put_with(&stored_key(key), |out| open.encode(out));
            Ok(true)
        })?;
        self.added_bytes = 0;
        context.save(writes);
        self.alarms.save(context);
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.added_bytes
    }
}

fn load(space: Space, key: &[u8], shape: &Shape, context: &Context) -> Result<Open> {
    let mut stored = Vec::new();
    let is_stored = context.load(space, key, &mut stored)?;
    Ok(if is_stored { Open::decode(&stored, shape) } else { Open::default() })
}
