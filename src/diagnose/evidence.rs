//! All that is known about one trial.

use super::stall::Liveness;
use crate::backtrace::Backtrace;
use crate::engine::{Damage, Event, Failure};
use crate::launch::Status;
use crate::os::Exit;
use crate::stack::Libraries;

#[derive(Clone, Debug)]
pub struct Evidence {
    /// The libraries that the ranks were meant to load.
    pub libraries: Libraries,
    pub ending: Ending,
    /// The end of what the launcher printed.
    pub launcher_output: String,
    pub ranks: Vec<Rank>,
}

/// Why the watch on a job ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// The launcher ended, in this way.
    Ended(Exit),
    Crashed,
    OutOfTime(Liveness),
}

#[derive(Clone, Debug, Default)]
pub struct Rank {
    /// `None` if the launcher never started the rank's supervisor.
    pub status: Option<Status>,
    pub events: Vec<Event>,
    pub backtrace: Option<Backtrace>,
    /// The end of what the rank printed.
    pub output: String,
}

impl Evidence {
    pub fn numbered(&self) -> impl Iterator<Item = (u32, &Rank)> {
        (0..).zip(&self.ranks)
    }

    pub fn ranks_where(&self, test: impl Fn(&Rank) -> bool) -> Vec<u32> {
        self.numbered().filter(|(_, rank)| test(rank)).map(|(number, _)| number).collect()
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.ranks.iter().flat_map(|rank| &rank.events)
    }

    pub fn damage(&self) -> Vec<Damage> {
        let damage = self.events().filter_map(|event| match event {
            Event::Damaged(damage) => Some(damage.clone()),
            _ => None,
        });
        damage.collect()
    }

    /// The number of elements read back and of blocks found damaged, if all were read.
    pub fn verified(&self) -> Option<(u64, u64)> {
        self.events().find_map(|event| match *event {
            Event::Verified { elements, damaged_blocks } => Some((elements, damaged_blocks)),
            _ => None,
        })
    }
}

impl Rank {
    pub fn exit(&self) -> Option<Exit> {
        self.status.as_ref()?.exit
    }

    /// Whether `MPI_Init` returned.
    pub fn started(&self) -> bool {
        self.events.iter().any(|event| matches!(event, Event::Started { .. }))
    }

    pub fn first_failure(&self) -> Option<&Failure> {
        self.events.iter().find_map(|event| match event {
            Event::Failed(failure) => Some(failure),
            _ => None,
        })
    }
}
