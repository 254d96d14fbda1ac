//! A plan: the steps that every rank carries out.
//!
//! A plan keeps its loops and conditions, so its size doesn't grow with its counts. Each step names
//! all that it acts on; the defaults that a scenario may rely on have been filled in.

mod access;
mod action;
mod data;
mod dataset;
mod datatype;
mod eval;
pub mod expr;
mod facts;
pub mod mpi;
mod object;
mod region;
mod show;
mod steps;
mod template;
mod types;
mod walk;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::location::Located;
pub use access::{Access, Alignment, Communicator, Driver, Format, Member, Open, Split};
pub use action::{Action, Attachment, LinkKind};
pub use data::{Element, Pattern};
pub use dataset::{
    AllocTime, Creation, Data, FileSpace, FillTime, Hyperslab, MemorySpace, Order, Selection,
    Transfer,
};
pub use datatype::Datatype;
pub use eval::{Evaluated, Regions, SIZES, sizes};
pub use expr::{EvalError, Expr, Scope, Table, Tables};
pub use facts::{Collective, Facts, HandleUse, Hdf5Call, Io};
pub use mpi::Mpi;
pub use object::{Address, Kind, Object};
#[cfg(test)]
pub use region::tests as testing;
pub use region::{Axis, Region, Shape};
pub use steps::{Step, Steps, actions, mirror};
pub use template::{Hole, Template};
pub use types::{Definition, Field, Padding, Type};

/// An expression, with its place in the scenario.
pub type Number = Located<Expr>;
/// A name that may have expressions in it, with its place in the scenario.
pub type Name = Located<Template>;

/// All that an engine needs in order to run a scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub ranks: u32,
    pub params: BTreeMap<String, i64>,
    pub tables: Tables,
    /// The named communicators, which are made before the first step.
    pub communicators: Vec<(String, Division)>,
    pub on_error: OnError,
    pub steps: Steps<Action>,
    /// Whether some rank ends with something open. All then call `H5close`, as `MPI_Finalize`
    /// would, before the data is read back.
    pub leaves_open: bool,
    /// What each rank has made and written. Unless there is none, the ranks end at a barrier, and
    /// rank 0 goes through these once for each rank.
    pub audits: Steps<Audit>,
}

impl Plan {
    /// The steps that use MPI directly, except barriers.
    pub fn mpi_steps(&self) -> impl Iterator<Item = &Mpi> {
        actions(&self.steps).into_iter().filter_map(|action| action.value.mpi_call())
    }

    /// The facts about each step that calls HDF5, in the order of writing.
    pub fn hdf5_calls(&self) -> impl Iterator<Item = Hdf5Call<'_>> {
        actions(&self.steps).into_iter().filter_map(|action| action.value.hdf5_call())
    }

    pub fn uses_hdf5(&self) -> bool {
        self.hdf5_calls().next().is_some()
    }
}

/// Something that must be in a file at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    /// The action that puts it there, as an index into [`actions`] of the plan's steps.
    pub action: usize,
    pub object: Object,
    /// How to open its file without MPI.
    pub open: Open,
    /// `None` if the object need only be there.
    pub data: Option<Data>,
}

/// How a named communicator is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Division {
    /// By splitting the world.
    Colour(Number),
    /// By splitting the world into the ranks that can share memory.
    Hosts,
    Grid(Grid),
}

/// A Cartesian communicator, which has all the ranks of its parent in their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub parent: Communicator,
    pub shape: Located<Vec<u64>>,
    pub is_periodic: Vec<bool>,
}

/// What a rank does after a call has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
