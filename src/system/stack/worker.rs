//! `h5repro-worker`, and the libraries that it loads.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::toolchain::Toolchain;
use super::{Family, QUERY_LIMIT, Stack};
use crate::evidence::Libraries;
use crate::util::{MissingRequirement, os};

#[derive(Clone, Debug)]
pub struct Worker {
    pub path: PathBuf,
    pub libraries: Libraries,
}

/// What `h5repro-worker identify` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub h5repro: String,
    /// Or why they can't be used.
    pub libraries: Result<Libraries, String>,
}

/// Why there is no worker to use.
#[derive(Clone, Debug)]
pub enum NoWorker {
    /// It isn't there, or can't start.
    Absent(MissingRequirement),
    /// It has been given an HDF5 that no program could use.
    Misled(MissingRequirement),
}

impl From<NoWorker> for MissingRequirement {
    fn from(reason: NoWorker) -> Self {
        let (NoWorker::Absent(missing) | NoWorker::Misled(missing)) = reason;
        missing
    }
}

impl Worker {
    /// Finds the worker beside this program, and asks what it loads with `env` set.
    pub fn find(env: &[(String, String)]) -> Result<Self, NoWorker> {
        let missing = |problem| MissingRequirement {
            problem,
            remedy:
                "Install a parallel HDF5 (sudo apt-get install libhdf5-openmpi-dev openmpi-bin \
                     libclang-dev pkg-config), and build h5repro with its default features."
                    .into(),
        };
        let absent = |problem| NoWorker::Absent(missing(problem));
        let path = std::env::current_exe().unwrap_or_default().with_file_name("h5repro-worker");
        if !path.exists() {
            return Err(absent(format!("{} is missing", path.display())));
        }
        let mut identify = Command::new(&path);
        identify.arg("identify").envs(env.iter().cloned());
        let cannot_start = |reason| format!("h5repro-worker can't start: {reason}");
        let answer = os::output_within(&mut identify, QUERY_LIMIT)
            .map_err(|complaint| absent(cannot_start(complaint)))?;
        // Libraries print too.
        let identity = answer.lines().find_map(|line| serde_json::from_str::<Identity>(line).ok());
        match identity
            .filter(|identity| identity.h5repro == env!("CARGO_PKG_VERSION"))
            .map(|identity| identity.libraries)
        {
            Some(Ok(libraries)) => Ok(Self { path, libraries }),
            Some(Err(refusal)) => Err(NoWorker::Misled(missing(cannot_start(refusal)))),
            None => Err(absent(format!("{} is from another version of h5repro", path.display()))),
        }
    }

    /// Whether nothing that was asked of `stack` speaks against the worker's libraries.
    pub fn suits(&self, stack: &Stack) -> bool {
        stack.family.is_none_or(|asked| Family::of(&self.libraries.mpi) == Some(asked))
            && stack.pin.as_ref().is_none_or(|pin| self.libraries.are(&pin.libraries()))
    }

    /// Whether its HDF5 is the one that the environment gives. The compiler stands for that, unless
    /// `library_path` has chosen the worker's.
    pub fn is_given(&self, toolchain: Option<&Toolchain>, library_path: &str) -> bool {
        let own = Path::new(&self.libraries.hdf5_library);
        let agrees = |toolchain: &Toolchain| {
            toolchain.hdf5_library().map_or(!toolchain.is_wrapped, |theirs| *own == *theirs)
        };
        toolchain.is_none_or(agrees)
            || std::env::split_paths(library_path)
                .any(|directory| directory.canonicalize().ok().as_deref() == own.parent())
    }
}
