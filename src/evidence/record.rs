//! What one rank's recorder holds at one moment, in terms that mean the same on any host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::libraries::Libraries;
pub use super::past::*;
pub use crate::protocol::shared_state::{TAG_CLASSES, doubt};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Completed calls, other than polls that found nothing.
    pub completed_calls: u64,
    /// Whether `MPI_Init` has returned.
    pub started: bool,
    /// Whether `MPI_Finalize` is past the program's callbacks.
    pub finalized: bool,
    /// Whether the rank will never communicate again: it has finalized, or its process is gone.
    pub finished: bool,
    /// The rank and the size of the world, by MPI's own account.
    pub world: Option<(u32, u32)>,
    pub libraries: Libraries,
    /// Bits of [`doubt`].
    pub doubts: u32,
    /// The threads that are in a call.
    pub threads: Vec<Thread>,
    /// A thread's last MPI call, if that was a poll that found nothing.
    pub last_poll: Option<String>,
    /// How many of the program's own threads are not in an MPI call.
    pub free_threads: usize,
    /// Whether one of those may call MPI, and is running or may wake without the others' help.
    pub has_live_thread: bool,
    /// Whether the process's main thread is one of them.
    pub is_main_thread_free: bool,
    pub channels: Vec<Channel>,
    pub messages: Vec<Messages>,
    /// Left empty while a job is only being watched.
    pub past: Past,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub id: i32,
    pub hdf5: Option<Hdf5Call>,
    pub mpi: Option<MpiCall>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hdf5Call {
    pub entry: CollectiveEntry,
    /// Whether it is the latest collective call on its file.
    pub in_history: bool,
    /// What went wrong within the call, whether or not HDF5 still knows.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MpiCall {
    pub call: String,
    pub is_poll: bool,
    /// Whether one completed operation is enough to end the call.
    pub for_any: bool,
    pub operations: Vec<Operation>,
}

/// Something that must happen before a call returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub kind: Kind,
    /// The call that began it.
    pub call: String,
    pub channel: u64,
    /// The destination, source or root, as a rank in the channel; `None` for any.
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    /// For a collective: that this is the rank's nth such call on the channel.
    pub nth: u32,
    /// For one whose members must all give the same number of bytes: that number, unless it is large.
    pub bytes: Option<u32>,
}

impl Operation {
    /// The name under which its call is counted in [`Channel::entered`].
    pub fn counted_as(&self) -> &str {
        super::calls::counted_as(&self.call)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Unknown,
    /// May be buffered, or may wait for the receiver.
    Send,
    SynchronousSend,
    Receive,
    /// A collective that no member can finish before all have begun.
    Full,
    /// A collective that may or may not wait for all, and exchanges next to nothing if it doesn't:
    /// those on files and windows, and those that make communicators.
    Handshake,
    /// Any other collective.
    Loose,
}

impl Kind {
    pub fn is_collective(self) -> bool {
        matches!(self, Self::Full | Self::Handshake | Self::Loose)
    }
}

/// A communicator, file or window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// The same on every member.
    pub id: u64,
    /// What a report calls it.
    pub name: String,
    pub is_file: bool,
    pub is_open: bool,
    pub rank: u32,
    pub size: u32,
    /// How often this rank has entered each collective call on it.
    pub entered: BTreeMap<String, u32>,
    /// For an HDF5 file: what its next [`CollectiveEntry`] would have as `number`, `rolling` and `independent`.
    pub entries: u64,
    pub rolling: u64,
    pub independent: u16,
    /// How many of its collective calls need all ranks; see [`super::calls::needs_all_ranks`].
    pub joint_calls: u64,
}

/// The traffic with one peer in one class of tags; `None` is a wildcard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Messages {
    pub channel: u64,
    pub peer: Option<u32>,
    pub class: Option<i32>,
    pub sent: u32,
    /// Never more than the truth. Under a wildcard: the receipts whose sender or tag is unknown.
    pub received: u32,
    /// Receives that are under way.
    pub posted: u32,
}

impl Record {
    pub fn has(&self, doubt: u32) -> bool {
        self.doubts & doubt != 0
    }

    /// Whether a thread that isn't waiting in MPI is allowed to call it.
    pub fn has_thread_that_may_call(&self) -> bool {
        self.has(doubt::THREAD_MULTIPLE) && self.free_threads > 0
    }

    pub fn channel(&self, id: u64) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.id == id)
    }

    pub fn has_counted_all_receipts(&self) -> bool {
        let is_uncounted = |m: &Messages| m.received > 0 && (m.peer.is_none() || m.class.is_none());
        !self.has(doubt::HIDDEN_RECEIVES) && !self.messages.iter().any(is_uncounted)
    }

    pub fn entries_on(&self, file: u64) -> impl Iterator<Item = &CollectiveEntry> {
        self.past.entries.iter().filter(move |entry| entry.file == file)
    }

    /// The threads that are waiting in MPI. A rank that has finished waits for nothing that matters.
    pub fn waits(&self) -> impl Iterator<Item = (&Thread, &MpiCall)> {
        let calls = self.threads.iter().filter_map(|thread| Some((thread, thread.mpi.as_ref()?)));
        let is_over = |call: &MpiCall| {
            self.finished && ["MPI_Finalize", "MPI_Session_finalize"].contains(&&*call.call)
        };
        calls.filter(move |(_, call)| !call.is_poll && !is_over(call))
    }

    /// The HDF5 call of the thread that a report should be about.
    pub fn hdf5_call(&self) -> Option<&Hdf5Call> {
        self.foremost()?.hdf5.as_ref()
    }

    /// The calls that have ended since the one with this sequence number began, if they are all still known.
    pub fn calls_since(&self, sequence: u64) -> Option<&[Completed]> {
        let count = (self.completed_calls + 1).saturating_sub(sequence);
        self.past.recent.get(self.past.recent.len().checked_sub(count as usize)?..)
    }

    /// The thread that a report should be about.
    pub fn foremost(&self) -> Option<&Thread> {
        self.waits().next().map(|(thread, _)| thread).or(self.threads.first())
    }

    /// The name of what a call is waiting on.
    pub fn object_of(&self, call: &MpiCall) -> Option<&str> {
        let channel = call.operations.iter().find_map(|operation| self.channel(operation.channel));
        channel.map(|channel| channel.name.as_str())
    }
}
