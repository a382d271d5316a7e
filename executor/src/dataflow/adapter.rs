//! Puts fragments into a timely dataflow. No other file builds timely operators.
//!
//! Each fragment holds a capability for the next epoch it has not ended. It ends an epoch once
//! its input frontiers have passed it, so a dataflow's probe passes only when all its operators,
//! on all workers, have saved their state.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use freshet_storage::{Epoch, Run};
use freshet_types::{Batch, Result};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::Message;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Probe;
use timely::dataflow::operators::core::input::{Handle, Input as _};
use timely::dataflow::operators::generic::InputHandleCore;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{ProbeHandle, Scope, Stream};
use timely::scheduling::Activator;

use super::exchange::{Outlet, Parcel};
use super::fragment::{Chain, Fragment, Inlets, Input, Step};
use crate::cluster::Mesh;
use crate::operators::Context;
use crate::panics;

type Parcels = Vec<Parcel>;
type InputHandle = Handle<Epoch, CapacityContainerBuilder<Parcels>>;
/// Moves the parcels that have arrived on one port into a chain.
type Receiver = Box<dyn FnMut(&mut Chain)>;

/// One worker's handle on a view's or sink's dataflow.
pub struct Dataflow {
    inputs: Vec<(Input, InputHandle)>,
    probe: ProbeHandle<Epoch>,
    current: Current,
    /// One for each fragment.
    activators: Vec<Activator>,
    reads_lists: bool,
    mesh: Option<Arc<Mesh>>,
}

/// The epoch in progress, if there is one, shared by a dataflow's fragments on one worker.
type Current = Rc<RefCell<Option<Work>>>;

/// An epoch of one dataflow on one worker.
pub struct Work {
    pub context: Context,
    /// What the last fragment has given.
    pub output: Vec<Arc<Batch>>,
}

impl Dataflow {
    pub fn new(
        worker: &mut timely::worker::Worker,
        root: Fragment,
        mesh: Option<Arc<Mesh>>,
    ) -> Dataflow {
        let mut dataflow = Dataflow {
            inputs: Vec::new(),
            probe: ProbeHandle::new(),
            current: Rc::default(),
            activators: Vec::new(),
            reads_lists: root.reads_lists(),
            mesh,
        };
        worker.dataflow(|scope| {
            dataflow.render(scope, root, true, &mut HashMap::new()).probe_with(&dataflow.probe);
        });
        dataflow
    }

    /// Starts an epoch. Rows from other workers may arrive from now on.
    pub fn begin(&mut self, mut context: Context, has_subscribers: bool) {
        // A fragment may have taken in another worker's rows before it was able to work on them.
        self.activators.iter().for_each(Activator::activate);
        context.has_subscribers = has_subscribers;
        context.lists_are_watched = has_subscribers || self.reads_lists;
        self.inputs.iter_mut().for_each(|(_, handle)| handle.advance_to(context.epoch()));
        *self.current.borrow_mut() = Some(Work { context, output: Vec::new() });
    }

    /// Lets the operators read the lists that an input has changed in this epoch.
    pub fn show_lists(&mut self, runs: &[Run]) {
        if let Some(Work { context, .. }) = self.current.borrow_mut().as_mut() {
            context.after = context.after.with(runs);
        }
    }

    /// Gives rows to every scan of `input`.
    pub fn send(&mut self, input: Input, rows: &Arc<Batch>) {
        if let Some(Work { context, .. }) = self.current.borrow_mut().as_mut()
            && input != Input::Acks
        {
            context.effects.flow.rows_in += rows.len() as u64;
        }
        for (_, handle) in self.inputs.iter_mut().filter(|(other, _)| *other == input) {
            handle.send(Parcel::new(Arc::clone(rows)));
        }
    }

    /// Says that this worker has no more rows for `epoch`.
    pub fn end_input(&mut self, epoch: Epoch) {
        self.inputs.iter_mut().for_each(|(_, handle)| handle.advance_to(epoch + 1));
    }

    /// The result of `epoch`, once every worker has ended it.
    pub fn take_finished(&mut self, epoch: Epoch) -> Option<Work> {
        if self.probe.less_equal(&epoch) { None } else { self.current.take() }
    }

    /// Closes the inputs. Once every worker has, timely releases the operators.
    pub fn close(&mut self) {
        self.inputs.clear();
    }

    pub fn is_released(&self) -> bool {
        self.probe.done()
    }

    fn render<'scope>(
        &mut self,
        scope: Scope<'scope, Epoch>,
        fragment: Fragment,
        is_last: bool,
        shared: &mut HashMap<usize, Stream<'scope, Epoch, Parcels>>,
    ) -> Stream<'scope, Epoch, Parcels> {
        let streams = match fragment.inlets {
            Inlets::Input(input) => {
                let (handle, stream) = scope.new_input();
                self.inputs.push((input, handle));
                vec![(false, stream)]
            }
            Inlets::Fragments(inlets) => inlets
                .into_iter()
                .map(|inlet| (inlet.route.is_some(), self.render(scope, inlet, false, shared)))
                .collect(),
            Inlets::Shared(number, first) => {
                if let Some(first) = first {
                    let stream = self.render(scope, *first, false, shared);
                    shared.insert(number, stream);
                }
                vec![(false, shared[&number].clone())]
            }
        };
        let mut builder = OperatorBuilder::new("Fragment".to_owned(), scope);
        let mut receivers = Vec::new();
        for (port, (is_exchange, stream)) in streams.into_iter().enumerate() {
            receivers.push(if is_exchange {
                let by_address = Exchange::new(|parcel: &Parcel| parcel.worker as u64);
                receiver(port, builder.new_input(stream, by_address), self.mesh.clone())
            } else {
                receiver(port, builder.new_input(stream, Pipeline), None)
            });
        }
        let (mut output, stream) = builder.new_output::<Parcels>();
        let activator = scope.activator_for(builder.operator_info().address);
        self.activators.push(activator.clone());
        let mut runner = Runner {
            chain: Chain::new(fragment.head, fragment.operators, fragment.cluster_by),
            outlet: (!is_last)
                .then(|| Outlet::new(fragment.route, scope.peers(), self.mesh.clone())),
        };
        let current = Rc::clone(&self.current);
        builder.build(move |mut capabilities| {
            move |frontiers| {
                receivers.iter_mut().for_each(|receive| receive(&mut runner.chain));
                if let Some((work, held)) =
                    current.borrow_mut().as_mut().zip(capabilities.first_mut())
                    && *held.time() <= work.context.epoch()
                {
                    let epoch = work.context.epoch();
                    held.downgrade(&epoch);
                    let input_ended = frontiers.iter().all(|frontier| !frontier.less_equal(&epoch));
                    let mut session = output.activate();
                    let pause =
                        runner.run(work, input_ended, |mut sent| session.give(held, &mut sent));
                    match pause {
                        Pause::NeedsInput => {}
                        Pause::OutletFull => activator.activate_after(FULL_OUTLET_WAIT),
                        Pause::EpochEnded => held.downgrade(&(epoch + 1)),
                    }
                }
                if frontiers.iter().all(|frontier| frontier.is_empty()) {
                    capabilities.clear();
                }
            }
        });
        stream
    }
}

/// How long a paused fragment lets its receivers work before it looks again.
const FULL_OUTLET_WAIT: Duration = Duration::from_micros(200);

fn receiver<P>(
    port: usize,
    mut handle: InputHandleCore<Epoch, Parcels, P>,
    mesh: Option<Arc<Mesh>>,
) -> Receiver
where
    P: timely::communication::Pull<Message<Epoch, Parcels>> + 'static,
{
    Box::new(move |chain| {
        handle.for_each(|_, parcels| {
            parcels.drain(..).for_each(|parcel| chain.accept(port, parcel.arrived(mesh.as_ref())))
        });
    })
}

struct Runner {
    chain: Chain,
    /// `None` for the last fragment, whose output stays on the worker.
    outlet: Option<Outlet>,
}

enum Pause {
    NeedsInput,
    OutletFull,
    EpochEnded,
}

impl Runner {
    /// Works for as long as it can. An error or a panic fails this view alone: the fragment then
    /// discards its rows, but still ends the epoch so that no other worker waits for it.
    fn run(&mut self, work: &mut Work, input_ended: bool, mut send: impl FnMut(Parcels)) -> Pause {
        while !self.outlet.as_ref().is_some_and(Outlet::is_full) {
            match panics::contain(|| self.step(input_ended, &mut work.context)) {
                Ok(Step::NeedsInput) => return Pause::NeedsInput,
                Ok(Step::EpochEnded) => {
                    self.outlet.iter_mut().for_each(Outlet::end_epoch);
                    return Pause::EpochEnded;
                }
                Ok(Step::Output(_)) if work.context.effects.failure.is_some() => {}
                Ok(Step::Output(parcel)) => match &mut self.outlet {
                    Some(outlet) => send(outlet.address(parcel.rows)),
                    None => work.output.push(parcel.rows),
                },
                Err(error) => {
                    work.context.effects.failure.get_or_insert(error);
                    self.chain.abandon();
                }
            }
        }
        Pause::OutletFull
    }

    /// The last fragment's output is kept until the epoch ends, and so counts as held.
    fn step(&mut self, input_ended: bool, context: &mut Context) -> Result<Step> {
        let step = self.chain.step(input_ended, context)?;
        if let (Step::Output(parcel), None, None) = (&step, &self.outlet, &context.effects.failure)
        {
            context.charge(0, parcel.rows.size_bytes())?;
        }
        Ok(step)
    }
}
