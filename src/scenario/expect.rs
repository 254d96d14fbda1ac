//! A scenario's `expect:`.

use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::Deserialize;

use super::decode::Many;
use crate::evidence::Libraries;
use crate::evidence::outcome::Outcome;
use crate::system::stack::{MpiVersions, Versions};
use crate::util::text;

/// What is expected, on the stacks that `hdf5` and `mpi` name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `outcome`")]
#[schemars(!default)]
pub struct Case {
    /// Such as `1.10.8`, `1.12`, `..1.12.1` or `1.14.0..1.14.2`; or a list of these.
    pub hdf5: Option<Many<Versions>>,
    /// Such as `mpich` or `openmpi=..4.1.5`; or a list of these.
    pub mpi: Option<Many<MpiVersions>>,
    /// Some trial must have it. Without it, none may fail but as `allow` says.
    pub outcome: Option<Outcome>,
    /// Outcomes that will do in its place.
    pub or: Option<Many<Outcome>>,
    /// Other outcomes that some trials may have.
    pub allow: Option<Many<Outcome>>,
    /// Calls that ranks must be in or have failed in, such as `H5Fclose > MPI_Barrier`.
    pub calls: Option<Many<Stuck>>,
    /// Some rank must have exited with it, or passed it to `MPI_Abort`.
    pub exit_code: Option<i32>,
    /// Some rank must have died of it: a number, or a name such as `SIGABRT`.
    pub signal: Option<SignalName>,
}

/// An HDF5 call, an MPI call, or both.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Stuck(pub Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SignalName(pub Signal);

impl Case {
    pub fn of(outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..Self::default() }
    }

    pub fn suits(&self, stack: &Libraries) -> bool {
        self.hdf5.as_ref().is_none_or(|ranges| ranges.iter().any(|r| r.contains(&stack.hdf5)))
            && self.mpi.as_ref().is_none_or(|ranges| ranges.iter().any(|r| r.contains(&stack.mpi)))
    }
}

impl TryFrom<String> for Stuck {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let calls: Vec<_> = text.split('>').map(|call| call.trim().to_owned()).collect();
        let is_call = |call: &String| {
            ["H5", "MPI_"].iter().any(|start| call.to_uppercase().starts_with(start))
                && crate::scenario::plan::Expr::is_name(call)
        };
        if calls.len() <= 2 && calls.iter().all(is_call) {
            return Ok(Self(calls));
        }
        Err(format!("`{text}` is not a call, or two such as `H5Fclose > MPI_Barrier`"))
    }
}

impl TryFrom<String> for SignalName {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let name = format!("SIG{}", word.to_uppercase().trim_start_matches("SIG"));
        let signal = word.parse::<i32>().map_or_else(|_| name.parse(), Signal::try_from);
        signal.map(Self).map_err(|_| {
            let near = text::nearest(&name, Signal::iterator().map(Signal::as_str));
            format!("`{word}` is not a signal; the nearest is `{}`", near.unwrap_or_default())
        })
    }
}
