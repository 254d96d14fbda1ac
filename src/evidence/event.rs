//! What a scenario's ranks and the recorder report while a job runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::evidence::fault::Wrapped;
use crate::util::text;

/// How many failures and damaged blocks a rank reports, since one mistake can fail a million calls.
pub const MAX_REPORTS: u64 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The plan can't be carried out here, for this reason.
    Unusable(String),
    Failed(FailedStep),
    /// A call failed while the data was being read back.
    Unreadable(FailedStep),
    Damaged(Damage),
    /// All data has been read back. Only the first few damaged blocks have an event of their own.
    Verified {
        elements: u64,
        damaged_blocks: u64,
    },
    /// The fault with this index has struck. The recorder writes these too, for any subject.
    Struck(usize),
    /// In a census, the recorder has come to an MPI-IO call by a new path.
    Reached(Site),
    /// The rank has taken its last step.
    Finished,
}

/// One of a rank's MPI calls, numbered as a fault would count it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub call: Wrapped,
    pub nth: u64,
    /// The HDF5 call that makes it.
    pub within: Option<String>,
}

/// A failed call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedStep {
    pub call: String,
    /// The file, dataset, communicator or window that the call was about.
    pub object: String,
    /// MPI's class for the error, or HDF5's for the innermost one. It is free of names and numbers.
    pub class: String,
    /// The library's description of the same.
    pub reason: String,
}

impl FailedStep {
    pub const NO_REASON: &str = "the library gave no reason";

    /// From the name of an MPI error's class, and its text.
    pub fn of_mpi(call: &str, object: &str, class: &str, text: &str) -> Self {
        let text = text::join(text.split_whitespace(), " ");
        let reason = if text.starts_with(class) { text } else { format!("{class}: {text}") };
        Self { call: call.into(), object: object.into(), class: class.into(), reason }
    }
}

impl fmt::Display for FailedStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} failed on {}: {}", self.call, self.object, self.reason)
    }
}

/// When data was found to be wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// In a step that reads.
    Read,
    /// When MPI had delivered it.
    Received,
    /// When it was read back at the end.
    #[default]
    Final,
}

impl Stage {
    /// What the rank of a [`Damage`] did with the block.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Received => "received",
            Self::Final => "written",
        }
    }
}

/// What a [`Damage`] counts.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    #[default]
    Elements,
    Bytes,
}

/// The wrong elements in what one rank wrote, read or received in one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// For an attribute, `OWNER@NAME`; for an MPI step, its call, window or file.
    pub dataset: String,
    pub rank: u32,
    pub stage: Stage,
    #[serde(default)]
    pub unit: Unit,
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
        let Self { dataset, rank, wrong, written, expected, found, unit, .. } = self;
        let (first, last) = (text::list(&self.first), text::list(&self.last));
        write!(
            f,
            "{dataset} {first} to {last}, {} by rank {rank}: {wrong} of {written} {unit} \
             wrong; the first is {found}, not {expected}",
            self.stage.verb()
        )
    }
}
