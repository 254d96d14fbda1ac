//! Carries a plan out. `native/` is `h5repro-worker`, a program of its own, so that `h5repro`
//! links neither HDF5 nor MPI; this module is what the two say to each other.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::stack::Libraries;
use crate::text;

/// The variable that names the file to which a rank appends its [`Event`]s, one JSON line each.
pub const EVENTS_VARIABLE: &str = "H5REPRO_EVENTS";

/// What `h5repro-worker identify` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub h5repro: String,
    pub libraries: Libraries,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The plan can't be carried out here, for this reason.
    Unusable(String),
    Failed(Failure),
    /// A call failed while the data was being read back.
    Unreadable(Failure),
    Damaged(Damage),
    /// All data has been read back. Only the first few damaged blocks have an event of their own.
    Verified {
        elements: u64,
        damaged_blocks: u64,
    },
    /// The rank has taken its last step.
    Finished,
}

/// A failed HDF5 call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub call: String,
    /// The file or dataset that the call was about.
    pub object: String,
    /// HDF5's class for the innermost error, which is free of names and numbers.
    pub class: String,
    /// HDF5's description of the innermost error.
    pub reason: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} failed on {}: {}", self.call, self.object, self.reason)
    }
}

/// The wrong elements in what one rank wrote to one dataset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    pub dataset: String,
    /// The rank that wrote the block.
    pub rank: u32,
    /// The positions of the first and the last wrong element.
    pub first: Vec<u64>,
    pub last: Vec<u64>,
    pub wrong: u64,
    pub written: u64,
    /// The values at `first`.
    pub expected: String,
    pub found: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { dataset, rank, wrong, written, expected, found, .. } = self;
        let (first, last) = (text::list(&self.first), text::list(&self.last));
        write!(
            f,
            "{dataset} {first} to {last}, written by rank {rank}: {wrong} of {written} elements \
             wrong; the first is {found}, not {expected}"
        )
    }
}
