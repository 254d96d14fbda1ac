//! Takes the steps that use MPI without HDF5. MPI must be initialized throughout.
#![allow(unsafe_code)]

mod collectives;
mod data;
mod error;
mod files;
mod messages;
mod windows;

use std::collections::HashMap;

use h5repro::worker::mpi::{Call, Mpi, Operands};
use h5repro::worker::{Damage, Datatype, FailedStep, Stage, Unit};
use mpi::ffi;

use crate::events::give_up;
use data::Tally;
use error::call;
pub use error::checked;

/// What a rank's MPI steps have under way.
#[derive(Default)]
pub struct Session {
    /// The rank in the world.
    rank: u32,
    types: HashMap<String, ffi::MPI_Datatype>,
    pending: Vec<messages::Pending>,
    /// The open windows. What failed to open isn't here, and the steps that need it are skipped.
    windows: HashMap<String, windows::Open>,
    files: HashMap<String, files::Open>,
    written: Vec<(String, files::Extent)>,
    /// The wrong data that has been found, for the rank to take.
    pub damage: Vec<Damage>,
}

/// One step, as this rank takes it.
struct Visit<'a> {
    step: &'a Mpi,
    operands: Operands<u64>,
    team: Team,
}

/// A communicator, and this rank's place in it.
#[derive(Clone, Copy)]
struct Team {
    id: ffi::MPI_Comm,
    me: u64,
    size: u64,
}

type Result<T = ()> = std::result::Result<T, FailedStep>;

/// Has MPI return its errors, which would otherwise end the job.
pub fn return_errors() {
    // SAFETY: predefined handles.
    unsafe {
        for communicator in [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF] {
            ffi::MPI_Comm_set_errhandler(communicator, ffi::RSMPI_ERRORS_RETURN);
        }
    }
}

impl Session {
    pub fn new(rank: u32) -> Self {
        Self { rank, ..Self::default() }
    }

    pub fn take(&mut self, step: &Mpi, operands: Operands<u64>, id: ffi::MPI_Comm) -> Result {
        let (mut me, mut size) = (0, 0);
        // SAFETY: places for the results. The communicator is null only after a failed split.
        unsafe {
            if id == ffi::RSMPI_COMM_NULL {
                return Ok(());
            }
            ffi::MPI_Comm_rank(id, &mut me);
            ffi::MPI_Comm_size(id, &mut size);
        }
        let visit = &Visit { step, operands, team: Team { id, me: me as u64, size: size as u64 } };
        if let Some(peer) = operands.peer.filter(|&peer| peer >= visit.team.size) {
            give_up(format!("there is no rank {peer} in {}, which has {size} here", step.on));
        }
        match &step.call {
            Call::Send { datatype, synchronous, request } => {
                self.send(visit, datatype, *synchronous, request.as_deref())
            }
            Call::Receive { datatype, request } => {
                self.receive(visit, datatype, request.as_deref())
            }
            Call::Wait(name) => self.wait(name.as_deref()),
            Call::Exchange { kind, datatype, in_place } => {
                self.exchange(visit, *kind, datatype, *in_place)
            }
            Call::Reduce { element, op, in_place } => self.reduce(visit, *element, *op, *in_place),
            Call::Window(window, call) => self.on_window(visit, window, *call),
            Call::File(file, call) => self.on_file(visit, &file.name, call),
            // SAFETY: a communicator that hasn't been freed.
            Call::AbortJob(code) => unsafe {
                call!(visit.step.object(), MPI_Abort(id, (*code).into()))
            },
            Call::Abort => std::process::abort(),
        }
    }

    fn datatype(&mut self, datatype: &Datatype) -> ffi::MPI_Datatype {
        if !self.types.contains_key(&datatype.name) {
            self.types.insert(datatype.name.clone(), data::commit(datatype));
        }
        self.types[&datatype.name]
    }

    fn conclude(&mut self, tally: Tally, stage: Stage, unit: Unit, what: impl FnOnce() -> String) {
        let Tally { damage, .. } = tally;
        self.damage.extend((damage.wrong > 0).then(|| Damage {
            dataset: what(),
            rank: self.rank,
            stage,
            unit,
            ..damage
        }));
    }
}
