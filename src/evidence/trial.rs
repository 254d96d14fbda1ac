//! The evidence of a whole trial.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::event::{Damage, Event};
use super::fault::Fault;
use super::libraries::Libraries;
use super::liveness::Liveness;
use super::mistake::{Mistake, Strictness};
use super::rank::Rank;
use super::record::Record;
use crate::util::os::Exit;

/// All that is known about one trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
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
    /// The same for HDF5.
    #[serde(default)]
    pub has_static_hdf5: bool,
    pub launcher: LauncherReport,
    /// `None` unless the trial replays a trace.
    pub replay: Option<Replay>,
    /// The sizes of a message and of its receive, in words, if a step failed because the message was
    /// too long. MPI itself tells neither size.
    pub truncation: Option<String>,
    /// `None` unless `attach` has sampled the job.
    pub sampling: Option<Sampling>,
    /// The `--verify` command, if it has failed.
    pub failed_hook: Option<FailedHook>,
    /// What the ranks' logs of calls show.
    #[serde(default)]
    pub check: Check,
    #[serde(default)]
    pub strictness: Strictness,
    pub ranks: Vec<Rank>,
}

/// The result of checking a job's calls against the rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Check {
    /// The gravest first.
    pub mistakes: Vec<Mistake>,
    /// Whether some calls couldn't be checked.
    pub is_partial: bool,
}

/// What a scenario's ranks were meant to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub reads_back: bool,
}

/// What the launcher is, and what it has said.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LauncherReport {
    /// The name of its family of MPI.
    pub family: String,
    /// The MPIs that ranks have loaded and that are of another family.
    pub foreign_mpis: Vec<String>,
    /// The end of what it printed.
    pub output: String,
    /// A host's complaint that it can't see the run directory.
    pub unshared_directory: Option<String>,
    /// Whether srun has complained, and the host that it names as the first to fail.
    pub has_srun_complained: bool,
    pub first_failed_host: Option<String>,
}

/// What the trace of a replay says about the job that it was recorded from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    /// The ranks that were hung when the trace ended, in order.
    pub stuck: Vec<u32>,
}

/// What `attach` saw between its samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampling {
    /// A change in shared memory shows that the job moves, but not which of its ranks.
    pub moved: Vec<u32>,
    pub unseen: Vec<u32>,
}

/// A shell command of the user's that runs before or after a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Hook {
    Setup,
    Verify,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedHook {
    pub hook: Hook,
    /// `None` if it ran out of time.
    pub exit: Option<Exit>,
    /// The end of what it printed.
    pub output: String,
}

/// The stuck ranks, each with the ranks that it waits for. Ranks that wait for the same share one list.
pub type WaitsFor = BTreeMap<u32, Rc<[u32]>>;

/// Why the watch on a job ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    Unreachable(Vec<UnreachableHost>),
}

/// A host on which the launcher can start nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnreachableHost {
    pub host: String,
    /// The ranks that were meant for it.
    pub ranks: Vec<u32>,
    pub complaint: String,
}

impl Evidence {
    /// The evidence of a user's program, of which only its ranks and its ending are known.
    pub fn new(ending: Ending, ranks: Vec<Rank>) -> Self {
        Self {
            intent: None,
            wanted: Libraries::default(),
            faults: Vec::new(),
            ending,
            is_interrupted: false,
            has_static_mpi: false,
            has_static_hdf5: false,
            launcher: LauncherReport::default(),
            replay: None,
            truncation: None,
            sampling: None,
            failed_hook: None,
            check: Check::default(),
            strictness: Strictness::default(),
            ranks,
        }
    }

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
