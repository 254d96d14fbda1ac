//! What the kernel says about a rank's threads, and whether they are getting anywhere.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What the kernel says that a thread is doing. Of a rank's threads, the greatest speaks for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ThreadState {
    Asleep,
    #[default]
    Running,
    /// Inside the kernel, waiting for a device or a file server.
    InIo,
    /// By a signal or a debugger.
    Stopped,
}

/// A rank's progress, or for how long it has made none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// Changes with each piece of progress.
    pub progress: u64,
    pub state: ThreadState,
    /// For how long the rank has been free to make progress, and has made none.
    pub quiet: Duration,
    /// The CPU time, and the number of turns on a CPU, that it has had in that time.
    pub quiet_cpu: Duration,
    pub quiet_turns: u64,
}

/// What one thread has been given, and has done with it, since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub state: ThreadState,
    pub cpu: Duration,
    /// The part of `cpu` spent outside the kernel.
    pub user: Duration,
    /// How often it has yielded or lost a CPU, and how often it has gone to sleep.
    pub turns: u64,
    pub sleeps: u64,
    pub bytes: u64,
    /// Whether it sleeps as an MPI does while it waits for a message: on a lock, or on descriptors.
    pub awaits_event: bool,
}
