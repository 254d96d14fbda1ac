//! MPI requires the members of a channel to make their collective calls in one order. Where they don't,
//! a call may be taken for another, with any result.

use foldhash::HashMap;

use super::collectives::Purpose;
use crate::trace::channels::Channel;

/// A call with its root.
type Call = (Purpose, Option<u32>);
/// A rank and a line.
pub type Place = (u32, u64);

#[derive(Default)]
pub struct Order {
    made: HashMap<(u32, Channel), u64>,
    /// For each turn that not all have taken: what the first made of it, where, and how many have.
    turns: HashMap<(Channel, u64), (Call, Place, usize)>,
    /// The first two calls that were found in one turn.
    pub breach: Option<[Place; 2]>,
}

impl Order {
    pub fn note(&mut self, channel: Channel, members: usize, call: Call, place: Place) {
        if self.breach.is_some() {
            return;
        }
        let nth = self.made.entry((place.0, channel)).or_default();
        *nth += 1;
        let (first, its_place, taken) =
            self.turns.entry((channel, *nth)).or_insert((call, place, 0));
        *taken += 1;
        if *first != call {
            self.breach = Some([place.min(*its_place), place.max(*its_place)]);
        } else if *taken == members {
            self.turns.remove(&(channel, *nth));
        }
    }
}
