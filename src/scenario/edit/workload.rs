//! What a scenario gets done, whatever the order and the settings. A fix may not pass by doing less.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::scenario::plan::{Kind, Plan, Region, sizes};

/// The work that a plan does. By each task's hash: how often the busiest rank does it, or the most
/// that a size becomes.
pub struct Work(HashMap<u64, u64>);

fn hash(task: impl Hash) -> u64 {
    FixedState::default().hash_one(task)
}

impl Work {
    pub fn of(plan: &Plan) -> Self {
        let mut most = HashMap::default();
        let mut raise = |task, amount: u64| {
            let known: &mut u64 = most.entry(task).or_default();
            *known = amount.max(*known);
        };
        for rank in 0..plan.ranks {
            let mut times = HashMap::default();
            let walked = plan.walk(&plan.steps, rank, &mut |action, scope| {
                if let Some(mpi) = action.mpi_call() {
                    let task = (rank, mpi.describe(&mpi.operands.evaluate(scope)?), mpi.verifies());
                    *times.entry(hash(task)).or_default() += 1;
                }
                let Some(call) = action.hdf5_call() else { return Ok(()) };
                let task = (std::mem::discriminant(action), call.object.address(scope)?);
                let is_dataset = call.object.kind == Kind::Dataset;
                if let Some(shape) = call.shape.filter(|_| is_dataset) {
                    let axes = sizes(shape, scope)?.into_iter().enumerate();
                    axes.for_each(|(axis, size)| raise(hash((&task, axis)), size));
                }
                // Each rank must still move its own data. Metadata is the same whoever makes it.
                let task = match call.io.filter(|_| is_dataset) {
                    Some(io) => Some(io.data.selection.regions(scope)?)
                        .filter(|regions| !regions.iter().all(Region::is_empty))
                        .map(|regions| hash((task, rank, regions, io.verify))),
                    None => Some(hash(task)),
                };
                task.into_iter().for_each(|task| *times.entry(task).or_default() += 1);
                Ok(())
            });
            walked.expect("the plan has passed its dry run");
            times.into_iter().for_each(|(task, times)| raise(task, times));
        }
        Self(most)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(task, times)| self.0.get(task) >= Some(times))
    }
}
