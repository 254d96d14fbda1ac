//! Takes one rank's steps.

use std::collections::HashMap;

use h5repro::worker::{
    Action, Address, Evaluated, Event, Facts, FailedStep, HandleUse, Object, OnError, Plan, Scope,
};
use h5repro::worker::{Communicator, Division, MAX_REPORTS, Stage, sizes};

use crate::communicators::Communicators;
use crate::events::emit;
use crate::hdf5::{self, Handle};
use crate::libraries::without_faults;
use crate::mpi::Session;
use crate::objects::{self, Layout};
use crate::transfer::plain;
use crate::verify::{self, Inspector};
use crate::{access, transfer};

/// Takes the steps of rank `number`. Returns whether every call succeeded and the data is right.
pub fn carry_out(plan: &Plan, number: u32) -> Evaluated<bool> {
    let communicators = Communicators::new(plan.mpi_steps().next().is_some());
    let mut rank = Rank {
        plan,
        number,
        communicators,
        open: HashMap::new(),
        session: Session::new(number),
        failures: 0,
        inspector: Inspector::default(),
    };
    if let Err(error) = hdf5::initialize() {
        rank.fail(error.about("the library"));
    }
    for (name, division) in &plan.communicators {
        let colour = match division {
            Division::Colour(colour) => Some(colour.integer(&plan.scope(number))?),
            Division::Hosts => None,
            Division::Grid(_) => unreachable!("a plan with a grid runs as C"),
        };
        rank.communicators.split(name, colour, number).unwrap_or_else(|failed| rank.fail(failed));
    }
    let has_raw_files = plan.mpi_steps().any(|step| step.file().is_some());
    if has_raw_files {
        without_faults(|| rank.link_full_files());
    }
    plan.walk(&plan.steps, number, &mut |action, scope| rank.take(action, scope))?;

    // What the steps leave open is HDF5's to close.
    std::mem::forget(std::mem::take(&mut rank.open));
    if plan.leaves_open
        && let Err(error) = hdf5::restart()
    {
        rank.fail(error.about("the library"));
    }
    if has_raw_files {
        without_faults(|| rank.read_raw_files_back());
    }
    let is_readable = plan.audits.is_empty() || without_faults(|| rank.read_back())?;
    Ok(rank.failures == 0 && is_readable && rank.inspector.damaged_blocks == 0)
}

/// Ends the rank at an action that [`Action::is_in_worker`] claims, and that has no code here.
fn lacks(action: &Action) -> ! {
    unreachable!("the worker has no code for the step `{action}`")
}

/// One rank's handles and counts, as it takes its steps.
struct Rank<'a> {
    plan: &'a Plan,
    number: u32,
    communicators: Communicators<'a>,
    /// The open objects. What failed to open isn't here, and the steps that need it are skipped.
    open: HashMap<Address, Handle>,
    session: Session,
    failures: u64,
    inspector: Inspector,
}

impl Rank<'_> {
    fn take(&mut self, action: &Action, scope: &Scope) -> Evaluated<()> {
        match action.facts() {
            Facts::Hdf5(call) => {
                let address = call.object.address(scope)?;
                let result = if call.handle == HandleUse::Opens {
                    let opened = self.open(action, call.object, scope)?.transpose();
                    opened.map(|handle| {
                        self.open.extend(handle.map(|handle| (address.clone(), handle)))
                    })
                } else {
                    self.act(action, &address, scope)?
                };
                result.unwrap_or_else(|error| self.fail(error.about(address.label())));
            }
            Facts::Barrier(communicator) => self.barrier(communicator),
            Facts::Mpi(step) => {
                let (operands, on) =
                    (step.operands.evaluate(scope)?, self.communicators.get(&step.on));
                self.session.take(step, operands, on).unwrap_or_else(|failed| self.fail(failed));
                self.session.damage.drain(..).for_each(|damage| self.inspector.report(damage));
            }
        }
        Ok(())
    }

    /// Creates or opens an object. `None` if its parent isn't open.
    fn open(
        &self,
        action: &Action,
        object: &Object,
        scope: &Scope,
    ) -> Evaluated<Option<hdf5::Result<Handle>>> {
        let name = object.name.text(scope)?;
        let parent = object.parent.as_ref().map(|parent| parent.address(scope)).transpose()?;
        let list = |open| access::list(open, &self.communicators);
        Ok(Some(match (action, parent.and_then(|parent| self.open.get(&parent))) {
            (Action::CreateFile { open, .. }, _) => {
                list(open).and_then(|list| objects::create_file(&name, &list))
            }
            (Action::OpenFile { open, read_only, .. }, _) => {
                list(open).and_then(|list| objects::open_file(&name, *read_only, &list))
            }
            (_, None) => return Ok(None),
            (Action::CreateGroup { creation, .. }, Some(file)) => {
                objects::create_group(file, &name, creation.track_times)
            }
            (Action::CreateDataset { element, shape, creation, .. }, Some(file)) => {
                objects::create_dataset(
                    file,
                    &name,
                    plain(element),
                    &Layout::of(shape, creation, scope)?,
                )
            }
            (Action::CreateAttribute { element, shape, .. }, Some(owner)) => {
                objects::create_attribute(owner, &name, plain(element), &sizes(shape, scope)?)
            }
            (Action::Open(_), Some(parent)) => objects::open(parent, object.kind, &name),
            (_, Some(_)) => lacks(action),
        }))
    }

    /// Carries out an action on an open object, unless that failed to open.
    fn act(
        &mut self,
        action: &Action,
        address: &Address,
        scope: &Scope,
    ) -> Evaluated<hdf5::Result<()>> {
        let Some(handle) = self.open.get(address) else { return Ok(Ok(())) };
        let path = &address.path;
        Ok(match action {
            Action::Flush(_) => objects::flush(handle),
            Action::SetExtent { shape, .. } => objects::set_extent(handle, &sizes(shape, scope)?),
            Action::Write { data, transfer, .. } => transfer::write(
                handle,
                path,
                plain(&data.element),
                &data.selection.regions(scope)?[0],
                *transfer,
            ),
            Action::Read { data, transfer, verify, .. } => {
                let (element, region) =
                    (plain(&data.element), data.selection.regions(scope)?.remove(0));
                transfer::read(handle, element, &region, *transfer).map(|found| {
                    if *verify {
                        let mut block = verify::Block::new(path, element, self.number, Stage::Read);
                        block.compare(&region, &found);
                        self.inspector.conclude(block);
                    }
                })
            }
            Action::Close(_) => self.open.remove(address).map_or(Ok(()), Handle::close),
            _ => lacks(action),
        })
    }

    fn barrier(&mut self, communicator: &Communicator) {
        self.communicators.barrier(communicator).unwrap_or_else(|failed| self.fail(failed));
    }

    fn link_full_files(&mut self) {
        for file in self.plan.mpi_steps().filter_map(|step| step.file()) {
            if file.full && self.number == 0 {
                // Several steps name it. Had there been no link, the scenario would not fail as expected.
                let _ = std::os::unix::fs::symlink("/dev/full", &file.name);
            }
        }
        self.barrier(&Communicator::World);
    }

    fn read_raw_files_back(&mut self) {
        self.barrier(&Communicator::World);
        if self.failures == 0 {
            self.session.read_back();
            self.session.damage.drain(..).for_each(|damage| self.inspector.report(damage));
        }
    }

    /// Has rank 0 make the audits. Returns false if something couldn't be read.
    fn read_back(&mut self) -> Evaluated<bool> {
        self.barrier(&Communicator::World);
        Ok(self.number > 0
            || self.failures > 0
            || verify::audit(self.plan, &self.communicators, &mut self.inspector)?)
    }

    fn fail(&mut self, failed: FailedStep) {
        self.failures += 1;
        if self.failures <= MAX_REPORTS {
            emit(Event::Failed(failed));
        }
        if self.failures == MAX_REPORTS {
            hdf5::be_quiet();
        }
        match self.plan.on_error {
            OnError::Continue => {}
            OnError::Abort => self.communicators.abort(1),
            OnError::Exit => std::process::exit(1),
        }
    }
}
