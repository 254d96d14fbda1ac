//! A trial's directory, and the files in it through which its processes talk.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Activity, Effort};
use crate::backtrace::{Mapping, Source, gdb};
use crate::engine::Event;
use crate::os::{self, Exit};
use crate::recorder::{Meddling, Parting, Record};
use crate::scenario::Appetite;

/// What a guard is to start.
#[derive(Debug, Serialize, Deserialize)]
pub struct Charge {
    pub command: Invocation,
    /// Variables that point the command to a directory for its session.
    pub session_variables: Vec<String>,
}

/// What each supervisor is to start.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub ranks: u32,
    pub rank_variable: String,
    pub rank: Invocation,
    /// Whether the MPI has the calls of MPI 4.
    pub mpi_4: bool,
    /// Whether the user's own debugger may attach.
    pub any_tracer: bool,
    pub gdb: gdb::Extras,
    pub meddling: Meddling,
    pub appetite: Appetite,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub env: Vec<(String, String)>,
    pub directory: OsString,
}

impl Invocation {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).envs(self.env.iter().cloned()).current_dir(&self.directory);
        command
    }
}

/// What every supervisor is to do next.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Order {
    pub serial: u64,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Publish the rank's status.
    Report,
    /// The same, with the rank's past and its stack. If this is the `last` that is wanted of the
    /// rank, it may be left unable to go on.
    Unwind { last: bool },
    /// Stop the rank, and attach gdb for at most this long.
    Gdb(Duration),
    /// Let a rank that is failing go on, now that the others have been looked at.
    Release,
    /// Let the rank run, and stop watching it.
    Abandon,
}

/// A file that any supervisor can make. One serves all ranks, so that waiting for news is one look.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Flag {
    Alarm,
    Bell,
}

/// What a supervisor last said about its rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// The serial number of the last order carried out.
    pub obeyed: u64,
    /// How the rank ended, or the fatal signal at which it is being held.
    pub exit: Option<Exit>,
    /// Whether the rank's process is gone, so that there is nothing more to ask.
    pub gone: bool,
    /// Why the rank couldn't be started.
    pub unstartable: Option<String>,
    pub activity: Activity,
    pub host: String,
    pub pid: i32,
    pub parting: Option<Parting>,
    /// `None` if the recorder has seen no `MPI_Init`.
    pub record: Option<Record>,
    /// For each thread that is waiting in MPI.
    pub efforts: BTreeMap<i32, Effort>,
    /// Return addresses, innermost first, and the code that they and the record's point into.
    pub stack: Vec<u64>,
    pub maps: Vec<Mapping>,
}

#[derive(Clone, Debug)]
pub struct Mailbox {
    trial: PathBuf,
}

impl Mailbox {
    pub fn open(trial: &Path) -> Self {
        Self { trial: trial.into() }
    }

    pub fn create(trial: &Path) -> io::Result<Self> {
        let mailbox = Self::open(trial);
        fs::create_dir(mailbox.control())?;
        gdb::write_scripts(&mailbox.control())?;
        Ok(mailbox)
    }

    pub fn trial(&self) -> &Path {
        &self.trial
    }

    /// The directory of the files that matter only while the job runs.
    pub fn control(&self) -> PathBuf {
        self.trial.join("control")
    }

    pub fn launcher_output(&self) -> PathBuf {
        self.trial.join("launcher.log")
    }

    pub fn hook_output(&self, hook: &str) -> PathBuf {
        self.trial.join(format!("{hook}.log"))
    }

    pub fn output(&self, rank: u32) -> PathBuf {
        self.trial.join(format!("rank-{rank}.log"))
    }

    pub fn backtrace(&self, rank: u32, source: Source) -> PathBuf {
        self.trial.join(format!("rank-{rank}.{source}.txt"))
    }

    pub fn calls(&self, rank: u32) -> PathBuf {
        self.trial.join(format!("rank-{rank}.calls.txt"))
    }

    pub fn collectives(&self, rank: u32) -> PathBuf {
        self.trial.join(format!("rank-{rank}.collectives.txt"))
    }

    pub fn events_file(&self, rank: u32) -> PathBuf {
        self.control().join(format!("rank-{rank}.events"))
    }

    /// A line that a dying rank left unfinished is passed over.
    pub fn events(&self, rank: u32) -> Vec<Event> {
        let lines = fs::read(self.events_file(rank)).unwrap_or_default();
        lines.split(|&b| b == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    pub fn charge(&self) -> io::Result<Charge> {
        self.read("charge")
    }

    pub fn post_charge(&self, charge: &Charge) -> io::Result<()> {
        self.post("charge", charge).map(drop)
    }

    pub fn ticket(&self) -> io::Result<Ticket> {
        self.read("ticket")
    }

    pub fn post_ticket(&self, ticket: &Ticket) -> io::Result<()> {
        self.post("ticket", ticket).map(drop)
    }

    pub fn order(&self) -> Option<Order> {
        self.read("order").ok()
    }

    pub fn post_order(&self, order: Order) -> io::Result<()> {
        self.post("order", &order).map(drop)
    }

    pub fn status(&self, rank: u32) -> Option<Status> {
        self.read(&format!("rank-{rank}")).ok()
    }

    pub fn post_status(&self, rank: u32, status: &Status) -> io::Result<()> {
        self.post(&format!("rank-{rank}"), status).map(drop)
    }

    pub fn raise(&self, flag: Flag) -> io::Result<()> {
        fs::write(self.control().join(<&str>::from(flag)), "")
    }

    /// Returns whether the flag was up.
    pub fn lower(&self, flag: Flag) -> bool {
        fs::remove_file(self.control().join(<&str>::from(flag))).is_ok()
    }

    /// Returns the path of the file.
    pub fn post(&self, name: &str, message: &impl Serialize) -> io::Result<PathBuf> {
        let path = self.control().join(name).with_extension("json");
        os::write_atomically(&path, &serde_json::to_vec(message)?)?;
        Ok(path)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        Ok(serde_json::from_slice(&fs::read(self.control().join(name).with_extension("json"))?)?)
    }
}
