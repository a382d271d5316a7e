//! How node 0 begins a term: it calls the others, judges their directories, settles the epoch that
//! they may have prepared, and moves buckets if the cluster is to have another size.
//!
//! No directory is changed until all have been found good. A move is a series of ordinary epochs,
//! each of which takes entries out of some stores and puts them in others, so it can be cut short
//! anywhere and begun again, even towards yet another size.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use freshet_network::Link;
use freshet_storage::{Changes, Epoch};
use freshet_types::{Error, Result, error};

use super::door::Purpose;
use super::line::out_of_turn;
use super::protocol::{Answer, Command};
use super::wire::Bytes;
use super::{Crew, Membership, Node, NodeState, Role};
use crate::coordinator::write_records;
use crate::hub::Hub;
use crate::placement::{self, Mover, Placement};
use crate::progress::Progress;
use crate::snapshot::State;
use crate::state::layout;
use crate::threads;

/// How often the nodes that hold nothing are told so.
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);

/// Returns once every node that has data is at the last commit, and has the buckets that it should.
pub fn form(hub: &Arc<Hub>) -> Result<Role> {
    let Some(node) = &hub.node else { return Ok(Role::Alone) };
    loop {
        let mut state = hub.snapshot().state;
        if node.is_alone(state.membership) {
            node.pins.clear();
            return Ok(Role::Alone);
        }
        let (known, holders) = (state.membership, node.config.holders);
        state.membership = known.next(holders);
        let mut crew = Crew::new(hub, node);
        let gathered = gather(hub, node, &mut crew, known, state.membership.nodes);
        let crew = Arc::new(crew);
        let formed = gathered.and_then(|()| begin(hub, node, &crew, state));
        formed.map_err(|error| crew.term.end(error))?;
        if crew.followers().end == holders {
            return Ok(Role::Leader(crew));
        }
    }
}

/// Has so many `nodes` go on from the last commit, at which the membership is `known`.
fn gather(
    hub: &Arc<Hub>,
    node: &Arc<Node>,
    crew: &mut Crew,
    known: Membership,
    nodes: usize,
) -> Result<()> {
    let mut failure = None;
    // Those that answer are taken on even so, to be told what the matter is.
    for (number, link) in (1..).zip(call(node, nodes)) {
        node.note_call(number, link.as_ref().err());
        match link {
            Ok(link) => crew.add(hub, link, number, nodes)?,
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(()), Err)?;
    let epoch = hub.store.committed().epoch();
    for follower in crew.followers() {
        let Answer::Hello(holdings) = crew.answer(follower)? else { return Err(out_of_turn()) };
        if let Err((culprit, error)) =
            known.judge(epoch, (follower, &node.name(follower)), &holdings)
        {
            node.note_call(culprit, Some(&error));
            return Err(error);
        }
    }
    for follower in crew.followers() {
        crew.tell(follower, &Command::Join { epoch, is_new: follower >= known.nodes });
    }
    crew.followers().try_for_each(|follower| match crew.answer(follower)? {
        Answer::Joined => Ok(()),
        _ => Err(out_of_turn()),
    })
}

/// Calls all the followers at once, so that the wait is for the slowest alone.
fn call(node: &Node, nodes: usize) -> Vec<Result<Link>> {
    let failure = |cause: &dyn std::fmt::Debug| error!(IoError, "could not call a node: {cause:?}");
    thread::scope(|scope| {
        let start =
            |to| thread::Builder::new().spawn_scoped(scope, move || node.dial(to, Purpose::Lead));
        let calls: Vec<_> = (1..nodes).map(start).collect();
        let join = |call: std::io::Result<thread::ScopedJoinHandle<'_, Result<Link>>>| {
            call.map_err(|it| failure(&it))?.join().map_err(|it| failure(&it))?
        };
        calls.into_iter().map(join).collect()
    })
}

/// Commits the new term, and then moves what has to be moved.
fn begin(hub: &Hub, node: &Node, crew: &Arc<Crew>, mut state: State) -> Result<()> {
    let mut opening = Changes::default();
    opening.precede_drops();
    commit(hub, crew, &state, opening, Vec::new())?;
    if !state.membership.is_moving {
        return Ok(());
    }
    let holders = node.config.holders;
    tracing::info!("moving buckets so that {holders} nodes hold them");
    node.set_states(0..state.membership.nodes, NodeState::Moving);
    let mut mover = Mover::new(Placement::new(&state.catalog)?);
    while !move_some(hub, crew, &state, &mut mover, holders)? {
        hub.closing.check()?;
    }
    state.membership = Membership { nodes: holders, is_moving: false, ..state.membership };
    let mut changes = Changes::default();
    restart_refills(&mut state, &mut changes, hub.store.committed().epoch() + 1);
    commit(hub, crew, &state, changes, Vec::new())?;
    tracing::info!("the buckets have moved");
    Ok(())
}

/// One epoch of a move. Says whether it was the last.
fn move_some(
    hub: &Hub,
    crew: &Arc<Crew>,
    state: &State,
    mover: &mut Mover,
    nodes: usize,
) -> Result<bool> {
    crew.tell_all(&Command::Move { nodes });
    let step = mover.step(&hub.store.working(), 0, nodes, step_bytes(hub, state))?;
    let (mut changes, mut is_done) = (step.changes, step.is_done);
    let mut parcels = Vec::from_iter(step.parcels.into_iter().map(|parcel| vec![Bytes(parcel)]));
    for follower in crew.followers() {
        let Answer::Moved(sent, is_through) = crew.answer(follower)? else {
            return Err(out_of_turn());
        };
        parcels.iter_mut().zip(sent).for_each(|(all, parcel)| all.push(parcel));
        is_done &= is_through;
    }
    unpack(std::mem::take(&mut parcels[0]), &mut changes)?;
    commit(hub, crew, state, changes, parcels).map(|()| is_done)
}

/// How much of its store each node goes through in one epoch. Node 0 holds all that they give up.
pub(super) fn step_bytes(hub: &Hub, state: &State) -> usize {
    (hub.limits.epoch_bytes / state.membership.nodes).max(1)
}

/// Adds the entries that other nodes have given up to `changes`.
pub(super) fn unpack(parcels: Vec<Bytes>, changes: &mut Changes) -> Result<(), Error> {
    for Bytes(parcel) in parcels {
        placement::receive(&parcel)?.runs().iter().for_each(|run| changes.add(run.clone()));
    }
    Ok(())
}

/// How far a node has got with its keys says nothing once it has other keys. The refills are
/// `asked` for anew, so that a late report of the old ones does not count.
fn restart_refills(state: &mut State, changes: &mut Changes, asked: Epoch) {
    let mut restarted = Vec::new();
    for (&sink, progress) in Arc::make_mut(&mut state.progress) {
        if progress.refill.is_some() {
            Arc::make_mut(progress).resync(None, Some(asked));
            restarted.push((sink, Some(Progress::clone(progress))));
        }
    }
    write_records(changes, layout::PROGRESS, restarted.into_iter());
}

fn commit(
    hub: &Hub,
    crew: &Arc<Crew>,
    state: &State,
    mut changes: Changes,
    parcels: Vec<Vec<Bytes>>,
) -> Result<()> {
    changes.add(state.membership.to_run(0));
    crew.prepare(state, &changes, parcels);
    Role::Leader(Arc::clone(crew)).commit_now(hub, changes, state)
}

/// Has node 0 keep telling the listed nodes that hold nothing, and are not to, that this is so.
pub(super) fn release_spares(hub: &Arc<Hub>, node: &Arc<Node>) -> Result<()> {
    let (holders, listed) = (node.config.holders, node.config.addresses.len());
    if node.number() != 0 || holders == listed {
        return Ok(());
    }
    let (hub, node) = (Arc::downgrade(hub), Arc::clone(node));
    let release = move || {
        while let Some(hub) = hub.upgrade().filter(|hub| !hub.closing.is_cancelled()) {
            let first = hub.snapshot().state.membership.nodes.max(holders);
            // Until the cluster has formed, this directory may be stale.
            let spares = if hub.check().is_ok() { first..listed } else { 0..0 };
            drop(hub);
            for spare in spares {
                node.note_call(spare, node.dial(spare, Purpose::Release).as_ref().err());
            }
            thread::sleep(RELEASE_INTERVAL);
        }
    };
    threads::spawn("spares".to_owned(), release).map(drop)
}
