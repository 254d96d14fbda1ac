//! A plan's communicators. MPI must be initialized for as long as they live.
#![allow(unsafe_code)]

use h5repro::worker::{Communicator, FailedStep};
use mpi::ffi;

pub struct Communicators<'a> {
    split: Vec<(&'a str, ffi::MPI_Comm)>,
    /// Whether MPI returns its errors. If not, it ends the job on an error of its own, and only a
    /// fault makes a call fail.
    returns_errors: bool,
}

impl<'a> Communicators<'a> {
    pub fn new(returns_errors: bool) -> Self {
        if returns_errors {
            crate::mpi::return_errors();
        }
        Self { split: Vec::new(), returns_errors }
    }

    fn checked(&self, call: &str, object: &dyn ToString, code: i32) -> Result<(), FailedStep> {
        crate::mpi::checked(call, || object.to_string(), code).map_err(|failed| {
            match self.returns_errors {
                true => failed,
                false => FailedStep {
                    class: String::new(),
                    reason: FailedStep::NO_REASON.into(),
                    ..failed
                },
            }
        })
    }

    /// Splits the world by `colour`, or else by host.
    pub fn split(
        &mut self,
        name: &'a str,
        colour: Option<i64>,
        rank: u32,
    ) -> Result<(), FailedStep> {
        let colour = colour.map(|colour| {
            i32::try_from(colour).ok().filter(|&colour| colour >= 0).unwrap_or(ffi::MPI_UNDEFINED)
        });
        // SAFETY: predefined handles, and a place for the new one.
        unsafe {
            let (world, key, mut new) = (ffi::RSMPI_COMM_WORLD, rank as i32, ffi::RSMPI_COMM_NULL);
            let (call, code) = match colour {
                Some(colour) => {
                    ("MPI_Comm_split", ffi::MPI_Comm_split(world, colour, key, &mut new))
                }
                None => {
                    let (shared, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
                    (
                        "MPI_Comm_split_type",
                        ffi::MPI_Comm_split_type(world, shared, key, info, &mut new),
                    )
                }
            };
            self.split.push((name, new));
            self.checked(call, &name, code)
        }
    }

    pub fn get(&self, communicator: &Communicator) -> ffi::MPI_Comm {
        // SAFETY: constants.
        let (world, alone, null) =
            unsafe { (ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF, ffi::RSMPI_COMM_NULL) };
        match communicator {
            Communicator::World => world,
            Communicator::Alone => alone,
            Communicator::Split(name) => {
                self.split.iter().find(|(own, _)| own == name).map_or(null, |&(_, own)| own)
            }
        }
    }

    pub fn barrier(&self, communicator: &Communicator) -> Result<(), FailedStep> {
        // SAFETY: a communicator that hasn't been freed.
        self.checked("MPI_Barrier", communicator, unsafe {
            ffi::MPI_Barrier(self.get(communicator))
        })
    }

    pub fn abort(&self, code: i32) {
        // SAFETY: a predefined communicator.
        unsafe { ffi::MPI_Abort(self.get(&Communicator::World), code) };
    }
}
