//! What a rank's recorder remembers of the calls that are over.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::backtrace::Frame;
use super::python::Exception;
pub use crate::protocol::history::{ARGUMENTS, argument};
use crate::util::ranks::Ranks;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// From the end of `MPI_Init` until the rank finished, or until now.
    pub seconds: f64,
    pub hdf5_time: BTreeMap<String, Timing>,
    /// How many reads it has made through MPI-IO, for HDF5 or by itself.
    #[serde(default)]
    pub mpi_reads: u64,
    /// How much was given to `H5Dwrite`, and to the program's own MPI-IO writes, if that was asked.
    pub dataset_elements: u64,
    pub mpi_bytes: u64,
    /// The last few failed calls, and the last completed ones; oldest first.
    pub failures: Vec<FailedCall>,
    pub recent: Vec<Completed>,
    /// The first and the latest collective HDF5 calls.
    pub entries: Vec<CollectiveEntry>,
    /// For each `caller` that isn't simply an address in the program: the way that the call came.
    pub call_stacks: BTreeMap<u64, CallStack>,
    /// The place that has made the most communicators which are still open.
    pub holder: Option<Holder>,
    /// How many calls had been completed when the rank finalized.
    pub finalized_after: Option<u64>,
    pub fatal_error: Option<FatalError>,
    /// The transfer that the rank has crashed in.
    pub crashed_transfer: Option<TransferSizes>,
    /// The exception that Python has died of.
    pub uncaught: Option<Exception>,
    /// The version of the rank's Python, if the recorder can't read that one's frames.
    pub unread_python: Option<String>,
}

/// An HDF5 call, with the arguments on which ranks must agree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CollectiveEntry {
    /// The channel of its file; 0 if that isn't shared.
    pub file: u64,
    /// How many collective calls on the file came before it, and their hash.
    pub number: u64,
    pub rolling: u64,
    /// The object of the last independent transfer since the collective call before, by its name's hash.
    pub independent: u16,
    pub sequence: u64,
    /// The address that it returns to, or one of the `call_stacks`.
    pub caller: u64,
    pub call: String,
    pub object: String,
    pub shape: Option<String>,
    /// A hash for each of [`ARGUMENTS`].
    pub argument_hashes: [u32; ARGUMENTS.len()],
    /// The call of HDF5's high-level library that made it.
    pub high_level: Option<HighLevelCall>,
    /// Whether it is collective only because collective metadata reads are on.
    pub is_metadata_read: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HighLevelCall {
    pub call: String,
    /// `None` unless all its arguments can be compared.
    pub argument_hash: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FailedCall {
    pub sequence: u64,
    pub caller: u64,
    pub call: String,
    pub object: String,
    pub reason: String,
    /// Whether it was following an external link, and found the target locked.
    pub lost_link_lock: bool,
    pub high_level: Option<HighLevelCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completed {
    /// When it began, in seconds from the end of `MPI_Init`.
    pub at: f64,
    pub seconds: f64,
    pub call: String,
    pub object: String,
    /// For an MPI call: what it was on.
    pub channel: u64,
    pub failed: bool,
    /// Whether an HDF5 call made it.
    pub nested: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub calls: u64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallStack {
    /// Innermost first, as far as the program or the interpreter.
    pub return_addresses: Vec<u64>,
    /// The user's Python frame, after the one that it has called.
    pub python: Vec<Frame>,
}

/// A call in the program, and how many of the communicators, files or windows that it has made are open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub call: String,
    pub caller: u64,
    pub open: u32,
}

/// An error for which MPI ends the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FatalError {
    /// The function that MPI names; it may be empty.
    pub call: String,
    /// MPI's words for its class, which are free of names and numbers; and for the error itself.
    pub class: String,
    pub text: String,
}

/// In elements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TransferSizes {
    pub selected: u64,
    pub in_memory: u64,
}

/// A part of a file's history that some ranks are to add to their past, or a sample of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryRequest {
    pub ranks: Ranks,
    pub file: u64,
    pub numbers: Range<u64>,
}

impl HistoryRequest {
    /// Whether the call with this number is in the sample, which is the same on all ranks.
    pub fn wants(&self, number: u64) -> bool {
        let Range { start, end } = self.numbers;
        let stride = end.saturating_sub(start).div_ceil(Past::MAX_ENTRIES as u64);
        self.numbers.contains(&number) && (number - start).is_multiple_of(stride)
    }
}

impl Past {
    /// Whether a call, MPI or Python has failed.
    pub fn has_failure(&self) -> bool {
        !self.failures.is_empty() || self.fatal_error.is_some() || self.uncaught.is_some()
    }

    /// How many failed calls it has room for.
    pub const MAX_FAILURES: usize = crate::protocol::shared_state::MAX_FAILURES;
    /// How many collective HDF5 calls a rank tells of at once. Its recorder keeps far more.
    pub const MAX_ENTRIES: usize = 4096;

    /// Keeps one rank's share of what a job of so many `ranks` can report; up to 128, that is all.
    pub fn trim(&mut self, ranks: u32) {
        let share = ((1 << 19) / ranks.max(1) as usize).max(8);
        self.recent.drain(..self.recent.len().saturating_sub(share));
        if let Some(excess) = self.entries.len().checked_sub(share) {
            self.entries.drain(share / 4..share / 4 + excess);
        }
        self.forget_unused_call_stacks();
    }

    /// Adds more of the history, with the call stacks that it may need.
    pub fn add_entries(
        &mut self,
        entries: Vec<CollectiveEntry>,
        mut call_stacks: BTreeMap<u64, CallStack>,
    ) {
        let key = |entry: &CollectiveEntry| (entry.sequence, entry.file, entry.number);
        self.entries.extend(entries);
        self.entries.sort_by_key(key);
        self.entries.dedup_by_key(|entry| key(entry));
        self.call_stacks.append(&mut call_stacks);
        self.forget_unused_call_stacks();
    }

    /// Each `caller` that it has.
    pub fn callers(&self) -> HashSet<u64> {
        let (entries, failures) = (self.entries.iter(), self.failures.iter());
        let callers = entries.map(|it| it.caller).chain(failures.map(|it| it.caller));
        callers.chain(self.holder.iter().map(|holder| holder.caller)).collect()
    }

    /// The address that a call with this `caller` returns to.
    pub fn return_address(&self, caller: u64) -> u64 {
        self.call_stacks
            .get(&caller)
            .and_then(|stack| stack.return_addresses.first().copied())
            .unwrap_or(caller)
    }

    fn forget_unused_call_stacks(&mut self) {
        let used = self.callers();
        self.call_stacks.retain(|caller, _| used.contains(caller));
    }
}

impl std::fmt::Display for FailedCall {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} failed", self.call)?;
        for (joint, words) in [(" on ", &self.object), (": ", &self.reason)] {
            if !words.is_empty() {
                write!(f, "{joint}{words}")?;
            }
        }
        Ok(())
    }
}
