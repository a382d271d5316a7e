//! Everything that runs on behalf of the catalog's objects: dataflows, readers and deliveries.
//!
//! [`Runtime::reconcile`] makes them match the catalog. It is the only code that starts or stops
//! one, at start-up and after DDL alike.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use freshet_catalog::{Body, Catalog, Object, ObjectId};
use freshet_types::{Error, Result, error};

use super::schedule::Stages;
use super::time::Timing;
use crate::cluster::protocol::{Answer, Command};
use crate::cluster::{Mesh, Role, out_of_turn};
use crate::connect::Upkeep;
use crate::dataflow::{Diagram, Workers, blueprint};
use crate::hub::{Background, Hub};
use crate::operators::Setup;
use crate::reader::SourceReader;
use crate::replication::Duties;
use crate::snapshot::State;
use crate::state::cache::Budget;
use crate::state::layout::{self, Spaces};
use crate::{completion, connect, delivery, monitor, panics};

pub struct Runtime {
    pub role: Role,
    /// By source and the object it reads for, which is the source itself for the shared reader.
    pub readers: BTreeMap<(ObjectId, ObjectId), SourceReader>,
    pub replication: Duties,
    pub dataflows: BTreeMap<ObjectId, Running>,
    /// The running views and sinks that read each relation.
    pub subscribers: BTreeMap<ObjectId, Vec<Subscriber>>,
    pub stages: Stages,
    pub timing: Timing,
    pub workers: Workers,
    /// For each sink that is not paused.
    deliveries: BTreeMap<ObjectId, Background>,
    /// The number of the last position that each sink has had recorded.
    pub recorded: BTreeMap<ObjectId, u64>,
    /// For each paused source, in place of its shared reader.
    monitors: BTreeMap<ObjectId, Background>,
    /// The catalog that the connections were last made to match.
    catalog: Arc<Catalog>,
    hub: Arc<Hub>,
}

/// A view or sink that the workers have.
pub struct Running {
    /// How many storage spaces its operators use.
    pub spaces: u32,
    /// What its caches hold, and when they were last seen to be in use.
    pub budget: Arc<Budget>,
    pub used_at: Instant,
    upkeep: Upkeep,
    /// These change when a view is replaced, and its operators with them.
    reads: BTreeSet<ObjectId>,
    /// For a subscription: its relation, as it was when the dataflow was made.
    subscribed: Option<Arc<Object>>,
}

/// A view or sink that reads a relation.
#[derive(Clone, Copy)]
pub struct Subscriber {
    pub id: ObjectId,
    /// How many columns the relation had when the subscriber was made.
    pub width: usize,
}

impl Runtime {
    pub fn new(hub: &Arc<Hub>, role: Role, mesh: Option<&Arc<Mesh>>) -> Result<Runtime> {
        mesh.inspect(|mesh| hub.limits.set_workers(mesh.workers));
        Ok(Runtime {
            role,
            readers: BTreeMap::new(),
            replication: Duties::default(),
            dataflows: BTreeMap::new(),
            subscribers: BTreeMap::new(),
            stages: Stages::default(),
            timing: Timing::default(),
            workers: Workers::start(hub.limits.workers(), mesh)?,
            deliveries: BTreeMap::new(),
            recorded: BTreeMap::new(),
            monitors: BTreeMap::new(),
            catalog: Arc::clone(hub.snapshot().catalog()),
            hub: Arc::clone(hub),
        })
    }

    /// Starts and stops whatever `state` calls for, and returns the objects that cannot start.
    /// `created` are those that have no stored state yet.
    pub fn reconcile(
        &mut self,
        state: &State,
        created: &[ObjectId],
    ) -> Result<Vec<(ObjectId, Error)>> {
        let Some(crew) = self.role.crew().cloned() else { return self.match_state(state, created) };
        crew.share(state);
        crew.tell_all(&Command::Reconcile { created: created.to_vec() });
        let mut unstartable = self.match_state(state, created)?;
        for follower in crew.followers() {
            let Answer::Reconciled(theirs, installed) = crew.answer(follower)? else {
                return Err(out_of_turn());
            };
            let there =
                |(id, cause): (_, Error)| (id, cause.context(format_args!("on node {follower}")));
            unstartable.extend(theirs.into_iter().map(there));
            // Timely pairs the nodes' dataflows by the order in which they were made.
            if installed != self.workers.installed() {
                let cause = unstartable.pop().map(|(_, cause)| cause.to_string());
                let error = error!(IoError, "node {follower} could not start what node 0 did");
                return Err(error.with_detail(cause.unwrap_or_default()));
            }
        }
        Ok(unstartable)
    }

    fn match_state(
        &mut self,
        state: &State,
        created: &[ObjectId],
    ) -> Result<Vec<(ObjectId, Error)>> {
        let objects = state.catalog.user_objects();
        let live: Vec<_> = objects.filter(|o| !o.has_failed()).collect();
        let ids: BTreeSet<_> = live.iter().map(|object| object.id).collect();
        for (object, _) in self.dataflows.extract_if(.., |object, _| !ids.contains(object)) {
            self.workers.retire(object);
            self.hub.activity.set_diagram(object, None);
        }
        self.recorded.retain(|sink, _| ids.contains(sink));
        self.disconnect(state);
        self.subscribers.clear();
        for object in &live {
            for input in object.inputs() {
                let subscriber = Subscriber { id: object.id, width: object.input_width(input) };
                self.subscribers.entry(input).or_default().push(subscriber);
            }
        }
        self.stages = Stages::new(&live);
        self.timing = Timing::new(&live);
        let sources = live.iter().filter(|object| object.source_connector().is_some());
        self.hub.limits.count_readers(sources.count().max(self.readers.len()));
        let mut wanted = BTreeSet::new();
        let mut unstartable = match self.role.is_follower() {
            true => Vec::new(),
            false => self.replication.reconcile(&self.hub, state)?,
        };
        for object in live {
            let started = panics::contain(|| {
                self.start_dataflow(object, state, created.contains(&object.id))?;
                self.start_delivery(object, state)?;
                self.start_readers(object, state, &mut wanted)
            });
            match started {
                Err(error) if layout::is_transient(&error) => return Err(error),
                Err(error) => unstartable.push((object.id, error)),
                Ok(()) => {}
            }
        }
        let is_paused = |source| state.progress(source).is_paused;
        self.readers.retain(|name, _| wanted.contains(name) && !is_paused(name.0));
        self.monitors.retain(|&source, _| wanted.contains(&(source, source)) && is_paused(source));
        Ok(unstartable)
    }

    /// Replaces a dataflow by one that has nothing in memory.
    pub fn rebuild(&mut self, id: ObjectId, state: &State) -> Result<()> {
        if let Some(crew) = self.role.crew() {
            crew.share(state);
            crew.tell_all(&Command::Rebuild(id));
        }
        self.dataflows.remove(&id);
        self.workers.retire(id);
        self.start_dataflow(state.catalog.require(id)?, state, false)
    }

    /// Ends the readers of a source, so that the next ones start from its stored offsets.
    pub fn forget_readers(&mut self, source: ObjectId) {
        self.role.crew().inspect(|crew| crew.tell_all(&Command::Forget(source)));
        self.readers.retain(|&(read, _), _| read != source);
    }

    pub fn subscribers(&self, relation: ObjectId) -> &[Subscriber] {
        self.subscribers.get(&relation).map_or(&[], Vec::as_slice)
    }

    /// Adds to the recent history of every object, if that is due.
    pub fn sample(&self) {
        self.hub.sample(|relation| self.subscribers(relation).iter().map(|reader| reader.id));
    }

    /// Ends the connections that were made with other settings, and the deliveries that are not
    /// wanted any more.
    fn disconnect(&mut self, state: &State) {
        let before = std::mem::replace(&mut self.catalog, Arc::clone(&state.catalog));
        let versions = |id| before.get(id).zip(state.catalog.get(id).filter(|o| !o.has_failed()));
        let is_same = |id| versions(id).is_some_and(|(a, b)| a.connector() == b.connector());
        self.readers.retain(|&(source, _), _| is_same(source));
        self.deliveries.retain(|&sink, _| is_same(sink) && !state.progress(sink).is_paused);
        // The name of a source is part of its consumer group's.
        let has_name = |id| versions(id).is_some_and(|(a, b)| a.name == b.name);
        self.monitors.retain(|&source, _| is_same(source) && has_name(source));
    }

    fn start_delivery(&mut self, object: &Arc<Object>, state: &State) -> Result<()> {
        if let Body::Sink { from, .. } = object.body
            && !self.deliveries.contains_key(&object.id)
            && !state.progress(object.id).is_paused
            && let Some(sink) = connect::sink(object)?
        {
            let from = sink_input(object, from, state)?;
            let delivery = delivery::start(&self.hub, object, &from, sink, state.membership)?;
            self.deliveries.insert(object.id, delivery);
        }
        Ok(())
    }

    fn start_dataflow(&mut self, object: &Arc<Object>, state: &State, fresh: bool) -> Result<()> {
        if !object.is_maintained() {
            return Ok(());
        }
        let (upkeep, reads) = (connect::upkeep(object, &state.catalog), object.reads());
        let subscribed = object.subscribed().and_then(|from| state.catalog.get(from)).cloned();
        match self.dataflows.get(&object.id) {
            Some(it) if it.upkeep == upkeep && it.reads == reads && it.subscribed == subscribed => {
                return Ok(());
            }
            Some(_) => self.workers.retire(object.id),
            None => {}
        }
        self.dataflows.remove(&object.id);
        let budget = self.hub.limits.caches.budget();
        let mut setups: Vec<_> = self
            .workers
            .here()
            .map(|worker| Setup {
                spaces: Spaces::new(object.id),
                budget: Arc::clone(&budget),
                fresh,
                durable: true,
                worker,
                workers: self.workers.count(),
                nodes: self.workers.nodes(),
                max_fan_out: self.hub.limits.max_fan_out,
            })
            .collect();
        let roots: Vec<_> = match (&object.body, connect::sink(object)?) {
            (Body::View(plan), _) => {
                let build = |setup| blueprint::view(object, plan, &state.catalog, setup);
                setups.iter_mut().map(build).collect::<Result<_>>()?
            }
            (Body::TableSink { plan, .. }, _) => {
                let build = |setup| blueprint::changes(object.id, plan, &state.catalog, setup);
                setups.iter_mut().map(build).collect::<Result<_>>()?
            }
            (Body::Subscription { from, .. }, _) => {
                let from = state.catalog.require(*from)?;
                setups
                    .iter_mut()
                    .map(|setup| blueprint::subscription(object, from, setup))
                    .collect()
            }
            (Body::Sink { from, .. }, Some(sink)) => {
                let from = sink_input(object, *from, state)?;
                setups
                    .iter_mut()
                    .map(|setup| blueprint::sink(object, &from, &sink, setup))
                    .collect()
            }
            _ => return Ok(()),
        };
        self.hub.activity.set_diagram(object.id, Some(Diagram::new(&roots)));
        self.workers.install(object.id, roots);
        let spaces = setups[0].spaces.count();
        let running =
            Running { spaces, budget, used_at: Instant::now(), upkeep, reads, subscribed };
        self.dataflows.insert(object.id, running);
        Ok(())
    }

    /// Makes sure that `source` has its shared reader, unless nothing reads it, and a reader for
    /// each view that is behind. One that decodes the wrong columns is replaced, and one that has
    /// stopped is left out. While the source is paused, only its lag is watched.
    fn start_readers(
        &mut self,
        source: &Arc<Object>,
        state: &State,
        wanted: &mut BTreeSet<(ObjectId, ObjectId)>,
    ) -> Result<()> {
        if source.source_connector().is_none() || source.slot_owner().is_some() {
            return Ok(());
        }
        let is_follower = self.role.is_follower();
        if is_follower && !connect::source(source)?.is_some_and(|it| it.is_divisible()) {
            return Ok(());
        }
        let share = super::sources::share(source, self.hub.number(), state.membership.nodes);
        let shared_offsets = &state.progress(source.id).offsets;
        let subscribers = self.subscribers(source.id);
        let mut readers = Vec::new();
        if matches!(source.body, Body::Table(_)) {
            readers.push((source.id, shared_offsets, vec![true; source.relation.columns.len()]));
        } else if !subscribers.is_empty() {
            readers.push((source.id, shared_offsets, used_columns(source, subscribers, state)));
            for &view in subscribers {
                let behind = state.progress(view.id).behind(source.id);
                readers.extend(
                    behind.map(|from| (view.id, from, used_columns(source, &[view], state))),
                );
            }
        }
        for (owner, from, used) in readers {
            let name = (source.id, owner);
            if state.progress(owner).stops.contains_key(&source.id) {
                continue;
            }
            if state.progress(source.id).is_paused {
                if owner == source.id && !is_follower && !self.monitors.contains_key(&owner) {
                    self.monitors.insert(owner, monitor::start(&self.hub, source)?);
                }
            } else if self.readers.get(&name).is_none_or(|reader| !reader.suits(source, &used)) {
                let (from, identity) =
                    ((from.clone(), share), state.progress(source.id).identity.clone());
                let reader = SourceReader::start(&self.hub, source, owner, from, identity, used)?;
                self.readers.insert(name, reader);
            }
            wanted.insert(name);
        }
        Ok(())
    }
}

/// The relation that a sink reads, in the shape that it had at the sink's creation.
fn sink_input(sink: &Object, from: ObjectId, state: &State) -> Result<Object> {
    Ok(Object { relation: sink.relation.clone(), ..Object::clone(state.catalog.require(from)?) })
}

/// Which of a source's columns any of `views` reads.
fn used_columns(source: &Object, views: &[Subscriber], state: &State) -> Vec<bool> {
    let mut used = vec![false; source.relation.columns.len()];
    for plan in views.iter().filter_map(|view| state.catalog.get(view.id)?.plan()) {
        for scan in plan.scans().into_iter().filter(|scan| scan.relation == source.id) {
            used.iter_mut().zip(&scan.used).for_each(|(any, this)| *any |= this);
        }
    }
    completion::use_event_time(&source.relation, &mut used);
    used
}
