//! The two ways to carry a plan out, and which of them a plan allows.

use serde::{Deserialize, Serialize};

use super::plan::{Action, Division, Facts, Plan, actions};
use crate::system::stack::smpi;
use crate::util::MissingRequirement;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumMessage,
    strum::VariantArray,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    /// h5repro-worker, on the stack that it was built with
    Native,
    /// The scenario as C, compiled on any stack
    C,
}

impl Engine {
    /// The engine for `plan`, given the one that the user has `asked` for; `None` if either will do.
    /// A plan with a step that the worker lacks runs as C.
    pub fn for_plan(plan: &Plan, asked: Option<Self>) -> Result<Option<Self>, MissingRequirement> {
        let step = actions(&plan.steps).into_iter().find(|action| !action.is_in_worker());
        let has_grid = plan.communicators.iter().any(|(_, it)| matches!(it, Division::Grid(_)));
        let lack = step.map(|action| format!("the step `{}`", action.value));
        match (lack.or(has_grid.then(|| "Cartesian communicators".into())), asked) {
            (None, _) => Ok(asked),
            (Some(_), None | Some(Self::C)) => Ok(Some(Self::C)),
            (Some(lack), Some(Self::Native)) => Err(MissingRequirement {
                problem: format!("the native engine doesn't have {lack}"),
                remedy: "Leave --engine out, or give --engine c.".into(),
            }),
        }
    }

    /// The engine for `plan` under SimGrid. No step may use a file, since SimGrid's MPI-IO only lets
    /// time pass, and HDF5 is built on a real MPI.
    pub fn for_simulation(plan: &Plan) -> Result<Self, MissingRequirement> {
        let uses_a_file = |action: &Action| match action.facts() {
            Facts::Hdf5(_) => true,
            Facts::Barrier(_) => false,
            Facts::Mpi(mpi) => mpi.file().is_some(),
        };
        match actions(&plan.steps).into_iter().find(|action| uses_a_file(action)) {
            Some(action) => Err(smpi::refusal(&format!("the step `{}`", action.value))),
            None => Ok(Self::C),
        }
    }
}
