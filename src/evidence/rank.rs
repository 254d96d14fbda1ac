//! The evidence of one rank.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::activity::{Activity, Effort};
use super::backtrace::Backtrace;
use super::event::{Event, FailedStep};
use super::origin::Origin;
use super::python::{Exception, PythonState};
use super::record::{FatalError, Record};
use crate::util::os::Exit;

/// A rank at one moment, as its supervisor, `attach` or SimGrid sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankState {
    pub host: String,
    pub pid: i32,
    /// How the rank ended, or the fatal signal at which it is being held.
    pub exit: Option<Exit>,
    pub termination: Option<Termination>,
    /// Whether the rank's process is gone, so that there is nothing more to ask.
    pub gone: bool,
    /// Whether its supervisor was told to end, or killed, so that no later state will come.
    pub dismissed: bool,
    /// Why the rank couldn't be started.
    pub unstartable: Option<String>,
    /// The directory that the rank runs in, if that has no space left.
    pub full_directory: Option<String>,
    pub activity: Activity,
    /// `None` if the recorder has seen no `MPI_Init`.
    pub record: Option<Record>,
    /// Whether each thread that is in an MPI call waits there by its backtrace too, if that was just asked.
    pub waits_in_mpi: bool,
    /// Whether it kept touching new memory, when that was last watched.
    pub is_moving_data: bool,
    /// For each thread that is waiting in MPI.
    pub efforts: BTreeMap<i32, Effort>,
}

/// How a rank has said that it is ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Termination {
    /// It is being held at this fatal signal.
    Crash(i32),
    Exit(i32),
    Abort(i32),
}

impl RankState {
    pub fn is_final(&self) -> bool {
        self.gone || self.dismissed
    }

    /// Whether it has died of one of the signals that a scheduler sends.
    pub fn was_killed(&self) -> bool {
        matches!(self.exit, Some(Exit::Signal(libc::SIGKILL | libc::SIGTERM)))
    }

    pub fn has_own_failure(&self) -> bool {
        self.has_failed() && !self.was_killed()
    }

    /// Whether the rank has given its launcher a reason to end the job.
    pub fn has_left(&self) -> bool {
        self.has_failed()
            || self.record.as_ref().is_some_and(|record| record.finished && !record.finalized)
    }

    pub fn has_failed(&self) -> bool {
        self.exit.is_some_and(|exit| exit != Exit::Code(0))
            || self.termination.is_some_and(|termination| termination != Termination::Exit(0))
    }
}

/// All that is known about one rank at the end of a trial.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rank {
    /// `None` if the launcher never started the rank's supervisor.
    pub state: Option<RankState>,
    pub events: Vec<Event>,
    pub backtrace: Option<Backtrace>,
    /// The call into a library that the backtrace is in. It is kept apart, since only some trials have gdb's names.
    pub library_call: Option<String>,
    pub python: PythonState,
    /// For each `caller` in the record.
    pub origins: HashMap<u64, Origin>,
    /// The end of what the rank printed.
    pub output: String,
}

impl Rank {
    pub fn record(&self) -> Option<&Record> {
        self.state.as_ref()?.record.as_ref()
    }

    pub fn host(&self) -> Option<&str> {
        Some(&*self.state.as_ref()?.host).filter(|host| !host.is_empty())
    }

    pub fn exit(&self) -> Option<Exit> {
        self.state.as_ref()?.exit
    }

    pub fn termination(&self) -> Option<Termination> {
        self.state.as_ref()?.termination
    }

    /// Whether a signal has ended the rank, other than in `MPI_Abort`. An MPI may use a signal to carry out an abort.
    pub fn has_crashed(&self) -> bool {
        matches!(self.exit(), Some(Exit::Signal(_)))
            && !matches!(self.termination(), Some(Termination::Abort(_)))
            && self.fatal_error().is_none()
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

    /// How the rank has failed, in words.
    pub fn failed_end(&self) -> Option<String> {
        match self.termination() {
            _ if self.fatal_error().is_some() => Some("met a fatal MPI error".into()),
            Some(Termination::Abort(code)) => Some(format!("called MPI_Abort with code {code}")),
            _ => self.true_exit().map(|exit| exit.to_string()),
        }
    }

    pub fn fatal_error(&self) -> Option<&FatalError> {
        self.record()?.past.fatal_error.as_ref()
    }

    /// The exception that the rank has died of, or else is handling.
    pub fn exception(&self) -> Option<&Exception> {
        self.record()
            .and_then(|record| record.past.uncaught.as_ref())
            .or(self.python.exception.as_ref())
    }

    /// Where in the program the rank is.
    pub fn origin(&self) -> Origin {
        let origin = self.backtrace.as_ref().map(|backtrace| Origin::of(&backtrace.frames));
        Origin { library_call: self.library_call.clone(), ..origin.unwrap_or_default() }
    }

    /// Where in the program a call in the rank's record comes from.
    pub fn origin_of(&self, caller: u64) -> Origin {
        self.origins.get(&caller).cloned().unwrap_or_default()
    }

    /// Whether `MPI_Init` returned.
    pub fn started(&self) -> bool {
        self.record().is_some_and(|record| record.started)
    }

    /// The HDF5 call and the MPI call that the rank is in: by the recorder, or else by its backtrace.
    pub fn calls(&self) -> (Option<&str>, Option<&str>) {
        let (thread, backtrace) =
            (self.record().and_then(Record::foremost), self.backtrace.as_ref());
        let hdf5 = thread.and_then(|thread| Some(thread.hdf5.as_ref()?.entry.call.as_str()));
        let mpi = thread.and_then(|thread| Some(thread.mpi.as_ref()?.call.as_str()));
        let named = self.fatal_error().map(|error| &*error.call).filter(|call| !call.is_empty());
        (
            hdf5.or(backtrace.and_then(Backtrace::hdf5_call)),
            mpi.or(named).or(backtrace.and_then(Backtrace::mpi_call)),
        )
    }

    /// Whether the rank is in HDF5, as it also is while HDF5 closes files of its own accord, at the end.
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
