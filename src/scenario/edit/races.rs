//! Finds the races between ranks in a plan, without running it. No repair and no cut may add one:
//! the result would pass by luck, or fail for a reason of its own.

use foldhash::HashMap;

use crate::scenario::plan::{Address, Communicator, Facts, Kind, Plan, Region};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Races {
    /// A rank reads what another writes, with nothing between them that makes it wait.
    read: bool,
    /// Several ranks open one file for writing, each by itself, with no barrier between them.
    writers: bool,
}

/// The box around some regions: each axis's first position, and one past its last.
type Bounds = Vec<(u64, u64)>;

impl Races {
    pub fn of(plan: &Plan) -> Self {
        let mut races = Self::default();
        let mut writers: HashMap<(Address, u64), u32> = HashMap::default();
        // For a dataset between two fences: what each rank writes, and what each reads.
        let mut moves: HashMap<(Address, u64), [HashMap<u32, Bounds>; 2]> = HashMap::default();
        for rank in 0..plan.ranks {
            let (mut barriers, mut fences) = (0, 0);
            let walked = plan.walk(&plan.steps, rank, &mut |action, scope| {
                let call = match action.facts() {
                    Facts::Hdf5(call) => call,
                    Facts::Barrier(_) => {
                        (barriers, fences) = (barriers + 1, fences + 1);
                        return Ok(());
                    }
                    Facts::Mpi(_) => return Ok(()),
                };
                fences += u64::from(call.synchronizes);
                if let Some(opening) = call.opening
                    && !opening.read_only
                    && opening.open.communicator == Communicator::Alone
                {
                    let file = call.object.address(scope)?;
                    races.writers |= *writers.entry((file, barriers)).or_insert(rank) != rank;
                }
                if let Some(io) = call.io.filter(|_| call.object.kind == Kind::Dataset) {
                    for region in
                        io.data.selection.regions(scope)?.into_iter().filter(|it| !it.is_empty())
                    {
                        let sides = moves.entry((call.object.address(scope)?, fences)).or_default();
                        widen(sides[usize::from(!io.is_write)].entry(rank).or_default(), &region);
                    }
                }
                Ok(())
            });
            walked.expect("the plan has passed its dry run");
        }
        races.read = moves.values().any(|[writes, reads]| {
            reads.iter().any(|(reader, read)| {
                writes.iter().any(|(writer, written)| reader != writer && meet(read, written))
            })
        });
        races
    }

    pub fn is_beyond(self, other: Self) -> bool {
        (self.read && !other.read) || (self.writers && !other.writers)
    }
}

fn widen(bounds: &mut Bounds, region: &Region) {
    bounds.resize(region.0.len(), (u64::MAX, 0));
    for ((start, end), axis) in bounds.iter_mut().zip(&region.0) {
        (*start, *end) = (axis.start.min(*start), axis.end().max(*end));
    }
}

fn meet(a: &Bounds, b: &Bounds) -> bool {
    a.iter().zip(b).all(|(a, b)| a.0 < b.1 && b.0 < a.1)
}
