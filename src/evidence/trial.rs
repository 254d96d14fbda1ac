//! All that is known about one trial.

use std::collections::HashMap;

use super::graph::WaitsFor;
use super::stall::Liveness;
use crate::evidence::event::{Damage, Event, FailedStep};
use crate::evidence::fault::Fault;
use crate::evidence::record::Record;
use crate::inspect::backtrace::Backtrace;
use crate::inspect::recorder::Termination;
use crate::run::launch::Status;
use crate::system::stack::{Family, Libraries};
use crate::util::os::Exit;

#[derive(Clone, Debug)]
pub struct Evidence {
    /// The launcher's family of MPI.
    pub family: &'static Family,
    /// `None` for a user's program, which may handle a failed call itself.
    pub intent: Option<Intent>,
    /// What the ranks had to load, as far as that was asked and known.
    pub wanted: Libraries,
    pub faults: Vec<Fault>,
    pub ending: Ending,
    /// Whether it was the user who ended the trial, and not its time limit.
    pub is_interrupted: bool,
    /// Whether the program has an MPI linked into it, which the recorder can't see.
    pub has_static_mpi: bool,
    /// The end of what the launcher printed.
    pub launcher_output: String,
    pub ranks: Vec<Rank>,
}

/// What a scenario's ranks were meant to do.
#[derive(Clone, Debug)]
pub struct Intent {
    pub reads_back: bool,
}

/// Why the watch on a job ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// The launcher ended, in this way.
    Ended(Exit),
    /// The ranks had ended, or some had been killed, and the launcher didn't end.
    Lingering,
    /// A rank crashed or found itself in the wrong job; or failed, and the launcher ended only some others.
    Alarm,
    Deadlocked(WaitsFor),
    /// In a replay, all that is left to do needs ranks of which the trace has no more.
    Exhausted,
    OutOfTime(Liveness),
    /// The hosts of these ranks have stopped answering.
    Lost(Vec<u32>),
    Unreachable(Vec<Absence>),
}

/// A host on which the launcher can start nothing.
#[derive(Clone, Debug)]
pub struct Absence {
    pub host: String,
    /// Those that were meant for it.
    pub ranks: Vec<u32>,
    pub complaint: String,
}

#[derive(Clone, Debug, Default)]
pub struct Rank {
    /// `None` if the launcher never started the rank's supervisor.
    pub status: Option<Status>,
    pub events: Vec<Event>,
    pub backtrace: Option<Backtrace>,
    /// The source line of each caller in the record, where there is debug information.
    pub lines: HashMap<u64, String>,
    /// The end of what the rank printed.
    pub output: String,
}

impl Evidence {
    pub fn rank(&self, number: u32) -> &Rank {
        &self.ranks[number as usize]
    }

    pub fn numbered(&self) -> impl Iterator<Item = (u32, &Rank)> {
        (0..).zip(&self.ranks)
    }

    pub fn ranks_where(&self, test: impl Fn(&Rank) -> bool) -> Vec<u32> {
        self.numbered().filter(|(_, rank)| test(rank)).map(|(number, _)| number).collect()
    }

    pub fn records(&self) -> Vec<Option<&Record>> {
        self.ranks.iter().map(Rank::record).collect()
    }

    pub fn any_doubt(&self, doubt: u32) -> bool {
        self.ranks.iter().filter_map(Rank::record).any(|record| record.has(doubt))
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.ranks.iter().flat_map(|rank| &rank.events)
    }

    /// For each fault, the ranks on which it has struck.
    pub fn strikes(&self) -> Vec<Vec<u32>> {
        let struck = |index| self.ranks_where(|rank| rank.events.contains(&Event::Struck(index)));
        (0..self.faults.len()).map(struck).collect()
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
    pub fn record(&self) -> Option<&Record> {
        self.status.as_ref()?.record.as_ref()
    }

    pub fn host(&self) -> Option<&str> {
        Some(&*self.status.as_ref()?.host).filter(|host| !host.is_empty())
    }

    pub fn exit(&self) -> Option<Exit> {
        self.status.as_ref()?.exit
    }

    pub fn termination(&self) -> Option<Termination> {
        self.status.as_ref()?.termination
    }

    /// An MPI may use a signal to carry out an abort.
    pub fn has_crashed(&self) -> bool {
        matches!(self.exit(), Some(Exit::Signal(_)))
            && !matches!(self.termination(), Some(Termination::Abort(_)))
    }

    /// How the rank has failed, if it has. The launcher may not have let it get to its exit, or a
    /// script may have hidden that.
    pub fn true_exit(&self) -> Option<Exit> {
        match (self.termination(), self.exit()) {
            (Some(Termination::Abort(code)), _)
            | (Some(Termination::Exit(code @ 1..)), None | Some(Exit::Code(0))) => {
                Some(Exit::Code(code))
            }
            (_, exit) => exit.filter(|&exit| exit != Exit::Code(0)),
        }
    }

    /// The same, in words.
    pub fn failed_end(&self) -> Option<String> {
        match self.termination() {
            Some(Termination::Abort(code)) => Some(format!("called MPI_Abort with code {code}")),
            _ => self.true_exit().map(|exit| exit.to_string()),
        }
    }

    /// Whether `MPI_Init` returned.
    pub fn started(&self) -> bool {
        self.record().is_some_and(|record| record.started)
    }

    /// The HDF5 call and the MPI call that the rank is in: by the recorder, or else by its stack.
    pub fn calls(&self) -> (Option<&str>, Option<&str>) {
        let (thread, backtrace) =
            (self.record().and_then(Record::foremost), self.backtrace.as_ref());
        let hdf5 = thread.and_then(|thread| Some(thread.hdf5.as_ref()?.entry.call.as_str()));
        let mpi = thread.and_then(|thread| Some(thread.mpi.as_ref()?.call.as_str()));
        (
            hdf5.or(backtrace.and_then(Backtrace::hdf5_call)),
            mpi.or(backtrace.and_then(Backtrace::mpi_call)),
        )
    }

    /// Also true while HDF5 closes files of its own accord, at the end.
    pub fn is_in_hdf5(&self) -> bool {
        self.calls().0.is_some() || self.backtrace.as_ref().is_some_and(Backtrace::is_in_hdf5)
    }

    pub fn first_failure(&self) -> Option<&FailedStep> {
        self.events.iter().find_map(|event| match event {
            Event::Failed(failure) => Some(failure),
            _ => None,
        })
    }
}
