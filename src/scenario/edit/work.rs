//! What a scenario gets done, whatever the order and the settings. A fix may not pass by doing less.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::scenario::plan::{Kind, Plan, sizes};

/// By each deed's hash: how often the busiest rank does it, or the most that a size becomes.
pub struct Work(HashMap<u64, u64>);

fn hash(deed: impl Hash) -> u64 {
    FixedState::default().hash_one(deed)
}

impl Work {
    pub fn of(plan: &Plan) -> Self {
        let mut most = HashMap::default();
        let mut raise = |deed, amount: u64| {
            let known: &mut u64 = most.entry(deed).or_default();
            *known = amount.max(*known);
        };
        for rank in 0..plan.ranks {
            let mut times = HashMap::default();
            let walked = plan.walk(&plan.steps, rank, &mut |action, scope| {
                if let Some(mpi) = action.mpi_call() {
                    let deed = (rank, mpi.describe(&mpi.operands.evaluate(scope)?), mpi.verifies());
                    *times.entry(hash(deed)).or_default() += 1;
                }
                let Some(call) = action.hdf5_call() else { return Ok(()) };
                let deed = (std::mem::discriminant(action), call.object.address(scope)?);
                let is_dataset = call.object.kind == Kind::Dataset;
                if let Some(shape) = call.shape.filter(|_| is_dataset) {
                    let axes = sizes(shape, scope)?.into_iter().enumerate();
                    axes.for_each(|(axis, size)| raise(hash((&deed, axis)), size));
                }
                // Each rank must still move its own data. Metadata is the same whoever makes it.
                let deed = match call.io.filter(|_| is_dataset) {
                    Some(io) => Some(io.data.selection.region(scope)?)
                        .filter(|region| !region.is_empty())
                        .map(|region| hash((deed, rank, region, io.verify))),
                    None => Some(hash(deed)),
                };
                deed.into_iter().for_each(|deed| *times.entry(deed).or_default() += 1);
                Ok(())
            });
            walked.expect("the plan has been surveyed");
            times.into_iter().for_each(|(deed, times)| raise(deed, times));
        }
        Self(most)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(deed, times)| self.0.get(deed) >= Some(times))
    }
}
