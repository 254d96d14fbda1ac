//! A plan: the steps that every rank carries out.
//!
//! A plan keeps its loops and conditions, so its size doesn't grow with its counts.
//! [`Plan::walk`] unrolls it for one rank into [`Op`]s.

mod access;
mod data;
mod expr;
mod region;
mod show;
mod template;
mod walk;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use access::{Access, Alignment, Driver, Format, Member, Split};
pub use data::{Element, Pattern};
pub use expr::{EvalError, Expr, Scope};
pub use region::Region;
pub use template::Template;
pub use walk::{Array, Op};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub ranks: u32,
    pub params: BTreeMap<String, i64>,
    /// The HDF5 file's name, in the trial's directory.
    pub file: String,
    pub on_error: OnError,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Steps that one rank takes alone.
    On {
        rank: u32,
        steps: Vec<Step>,
    },
    /// Steps taken with `variable` at 0, 1, ... `count` - 1.
    For {
        variable: String,
        count: Expr,
        steps: Vec<Step>,
    },
    CreateFile(Open),
    OpenFile(Open),
    CloseFile,
    /// Creates a dataset and the groups on its path, and allocates its space at once.
    CreateDataset(Dataset),
    OpenDataset(Template),
    /// Writes this rank's block of the first dimension of the open dataset.
    WriteBlock {
        dataset: Dataset,
        transfer: Transfer,
    },
    CloseDataset,
    Barrier,
    /// Opens the file afresh, and checks all that any rank's steps write.
    Verify(Open),
}

/// How a file is opened or created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    pub driver: Driver,
    /// The communicator that an MPI-IO driver gets.
    pub communicator: Communicator,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Communicator {
    #[strum(to_string = "MPI_COMM_WORLD")]
    World,
    #[strum(to_string = "MPI_COMM_SELF")]
    Alone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    pub path: Template,
    pub element: Element,
    pub shape: Vec<Expr>,
    pub chunk: Option<Vec<Expr>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Transfer {
    #[default]
    Independent,
    Collective,
}

/// What a rank does after a call has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// Skip what needed the result, and close what is open, as most programs do.
    #[default]
    Continue,
    /// Call `MPI_Abort`.
    Abort,
    /// Exit without `MPI_Finalize`.
    Exit,
}
