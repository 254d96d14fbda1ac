//! Takes one rank's steps.

use h5repro::worker::{Array, Event, Failure, OnError, Op, Pattern, Plan, Region};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::events::emit;
use crate::hdf5::{self, Dataset, File};
use crate::verify::verify;

/// Data is made and checked in pieces of this many elements.
pub const PIECE: u64 = 1 << 20;
/// How many failures a rank reports, since one mistake can fail a million calls.
pub const MAX_REPORTS: u64 = 8;

/// Returns whether every call succeeded and the data is right.
pub fn carry_out(plan: &Plan, world: &SimpleCommunicator) -> anyhow::Result<bool> {
    let mut rank = Rank { plan, world, file: None, dataset: None, failures: 0, intact: true };
    if let Err(error) = hdf5::initialize() {
        rank.fail(error.about("the library"));
    }
    plan.walk(world.rank() as u32, &mut |op| {
        if let Err(failure) = rank.take(op) {
            rank.fail(failure);
        }
    })?;
    Ok(rank.failures == 0 && rank.intact)
}

struct Rank<'a> {
    plan: &'a Plan,
    world: &'a SimpleCommunicator,
    file: Option<File>,
    /// The open dataset, and its path.
    dataset: Option<(Dataset, String)>,
    failures: u64,
    intact: bool,
}

impl Rank<'_> {
    /// A step on something that failed to open is skipped.
    fn take(&mut self, op: Op) -> Result<(), Failure> {
        let name = &self.plan.file;
        match (op, &self.file, &self.dataset) {
            (Op::CreateFile(open), ..) => {
                self.file = Some(File::create(name, open).map_err(|e| e.about(name))?);
            }
            (Op::OpenFile(open), ..) => {
                self.file = Some(File::open_to_write(name, open).map_err(|e| e.about(name))?);
            }
            (Op::CloseFile, ..) => {
                self.file.take().map_or(Ok(()), File::close).map_err(|e| e.about(name))?;
            }
            (Op::CreateDataset(array), Some(file), _) => {
                let dataset = file.create_dataset(&array).map_err(|e| e.about(&array.path))?;
                self.dataset = Some((dataset, array.path));
            }
            (Op::OpenDataset(path), Some(file), _) => {
                self.dataset = Some((file.open_dataset(&path).map_err(|e| e.about(&path))?, path));
            }
            (Op::Write { array, region, transfer }, _, Some((dataset, path))) => {
                let values = values(&array, &region);
                dataset
                    .write(&region, array.element, &values, transfer)
                    .map_err(|e| e.about(path))?;
            }
            (Op::CloseDataset, ..) => {
                if let Some((dataset, path)) = self.dataset.take() {
                    dataset.close().map_err(|e| e.about(&path))?;
                }
            }
            (Op::Barrier, ..) => self.world.barrier(),
            (Op::Verify(open), ..) if self.failures == 0 => self.intact &= verify(self.plan, open),
            (Op::CreateDataset(_) | Op::OpenDataset(_) | Op::Write { .. } | Op::Verify(_), ..) => {}
        }
        Ok(())
    }

    fn fail(&mut self, failure: Failure) {
        self.failures += 1;
        if self.failures <= MAX_REPORTS {
            emit(Event::Failed(failure));
        }
        if self.failures == MAX_REPORTS {
            hdf5::be_quiet();
        }
        match self.plan.on_error {
            OnError::Continue => {}
            OnError::Abort => self.world.abort(1),
            OnError::Exit => std::process::exit(1),
        }
    }
}

fn values(array: &Array, region: &Region) -> Vec<u8> {
    let mut bytes = Vec::new();
    let size = region.elements() as usize * array.element.size();
    if bytes.try_reserve_exact(size).is_err() {
        emit(Event::Unusable(format!("too little memory to write {} MiB", size >> 20)));
        std::process::exit(crate::UNUSABLE.into());
    }
    let pattern = Pattern::new(&array.path, array.element);
    for piece in region.pieces(PIECE) {
        pattern.append(&piece, &mut bytes);
    }
    bytes
}

impl hdf5::Error {
    pub fn about(self, object: &str) -> Failure {
        let Self { call, class, reason } = self;
        Failure { call: call.into(), object: object.into(), class, reason }
    }
}
