//! What the processes of a trial tell each other, through its [`Mailbox`].

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Mailbox, Outlet};
use crate::evidence::RankState;
use crate::evidence::python::PythonState;
use crate::evidence::record::HistoryRequest;
use crate::inspect::backtrace::{Mapping, gdb};
use crate::inspect::recorder::{Hidden, Injections};
use crate::scenario::MemoryNeed;
use crate::system::cluster;
use crate::system::stack::Launcher;
use crate::util::os::{self, Identity};
use crate::util::ranks::Ranks;

/// What a guard is to start.
#[derive(Debug, Serialize, Deserialize)]
pub struct GuardSpec {
    pub command: Invocation,
    /// Variables that point the command to a directory for its session.
    pub session_variables: Vec<String>,
    /// Whether it must be asked to end before anything is killed, as when it has work on other hosts.
    pub is_gentle: bool,
    /// As in the job's [`RankSpec`].
    pub grace: Duration,
}

impl GuardSpec {
    /// A command on this host alone, which may be killed without notice.
    pub fn local(command: Invocation) -> Self {
        Self { command, session_variables: Vec::new(), is_gentle: false, grace: Duration::ZERO }
    }

    /// A launcher that has yet to be [given](Invocation::give) its command.
    pub fn of(
        launcher: &Launcher,
        ranks: u32,
        shares_cores: bool,
        mailbox: &Mailbox,
    ) -> io::Result<Self> {
        let (arguments, hostfile) =
            (launcher.arguments(ranks, shares_cores), mailbox.control().join("hosts"));
        if arguments.iter().any(|word| word.contains(cluster::HOSTFILE)) {
            fs::write(&hostfile, launcher.placement.host_of_each(ranks).join("\n") + "\n")?;
        }
        let is_spread = launcher.is_spread();
        let command = Invocation {
            program: launcher.path.clone().into(),
            arguments: arguments
                .iter()
                .map(|word| word.replace(cluster::HOSTFILE, &os::lossy(&hostfile)).into())
                .collect(),
            env: launcher.environment(),
            // The user's own arguments may name files.
            directory: if is_spread { ".".into() } else { mailbox.trial().into() },
        };
        // Other hosts would be told to make that directory too, and none would remove it.
        let session = launcher.family.session_variables.iter().filter(|_| !is_spread);
        Ok(Self {
            command,
            session_variables: session.map(|&name| name.into()).collect(),
            is_gentle: is_spread,
            grace: Duration::ZERO,
        })
    }
}

/// What each supervisor is to start.
#[derive(Debug, Serialize, Deserialize)]
pub struct RankSpec {
    pub ranks: u32,
    /// The first of these that is set has the rank's number.
    pub rank_variables: Vec<String>,
    /// A name that no other job has.
    pub job: String,
    /// Whether ranks may be on other hosts; and if so, h5repro's own variables.
    pub is_spread: bool,
    pub inherited: Vec<(OsString, OsString)>,
    pub rank: Invocation,
    /// The recorder's wrappers for functions that the MPI or the HDF5 lacks.
    pub hidden: Hidden,
    /// Where the rank's output goes, besides its log.
    pub outlet: Option<Outlet>,
    /// How long the rank gets when SIGTERM comes from outside, as a scheduler sends it to every process.
    pub grace: Duration,
    /// Whether the rank is a scenario's C, whose events are in its output.
    pub is_export: bool,
    pub is_traced: bool,
    pub is_captured: bool,
    /// Whether the user's own debugger may attach.
    pub any_tracer: bool,
    pub gdb: gdb::Extras,
    pub injections: Injections,
    pub memory_need: MemoryNeed,
}

/// A command to start, in a form that can be sent to another process.
#[derive(Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub env: Vec<(String, String)>,
    pub directory: OsString,
}

impl Invocation {
    /// Gives a launcher the command to start: where its template says, or else at the end.
    pub fn give(&mut self, command: impl IntoIterator<Item = OsString>) {
        let (hole, end) =
            (self.arguments.iter().position(|word| word == cluster::COMMAND), self.arguments.len());
        self.arguments.splice(hole.map_or(end..end, |at| at..at + 1), command).for_each(drop);
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).envs(self.env.iter().cloned()).current_dir(&self.directory);
        command
    }
}

/// What every supervisor is to do next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub serial: u64,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Publish the rank's status.
    Report,
    /// The same, with the rank's past and its backtrace. If this is the `last` that is wanted of the
    /// rank, it may be left unable to go on.
    Unwind { last: bool },
    /// The same for these ranks alone, and without harm: see whether their backtraces show them waiting in MPI.
    Witness(Ranks),
    /// Count it as progress if the rank is moving data. Finding out takes up to a second.
    WatchMemory,
    /// Add this part of the history to the past that the status has, if the rank is asked for it.
    Recall(HistoryRequest),
    /// Stop the rank and, if it is one of these, attach gdb for at most this long.
    Gdb(Ranks, Duration),
    /// Let a rank that is failing go on, now that the others have been looked at.
    Release,
    /// Send the rank this signal.
    Signal(i32),
    /// Send the rank SIGTERM, and kill it after this long. The launcher hears of neither, since it would kill
    /// the others at once.
    Terminate(Duration),
    /// Let the rank run, and stop watching it.
    Abandon,
    /// Stop the rank, and remove its shared memory now; Slurm kills a rank's guard with the rank.
    Sweep,
}

/// What a supervisor last said: its rank's state, and what only h5repro's own processes need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub state: RankState,
    /// The serial number of the last order carried out.
    pub obeyed: u64,
    pub supervisor: Option<Identity>,
    /// How long the rank's files were, which another host may be slow to see.
    pub written: Vec<(PathBuf, u64)>,
    /// Whether some of the rank's output couldn't be written, or its status only to the reserve.
    pub was_short_of_room: bool,
    /// The programs that the rank's processes have run before `MPI_Init`.
    pub programs: BTreeSet<String>,
    /// The rank's backtrace, innermost first, and the code that it and the record point into.
    pub return_addresses: Vec<u64>,
    pub maps: Vec<Mapping>,
    /// What Python was doing in the thread of that backtrace.
    pub python: PythonState,
}
