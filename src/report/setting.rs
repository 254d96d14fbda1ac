//! What a run has run, how, and where.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{C_FILE, SCENARIO_FILE, program_file};
use crate::evidence::outcome::Expectation;
use crate::evidence::{Language, Libraries};
use crate::scenario::{Engine, Scenario};
use crate::system::platform::Platform;

/// Stands for a version or a library that the ranks didn't reveal.
const UNKNOWN: &str = "unknown";

/// What was run, how, and where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setting {
    pub subject: Subject,
    pub command_line: Vec<String>,
    pub ranks: u32,
    /// All that ranks have been on.
    #[serde(default)]
    pub hosts: BTreeSet<String>,
    pub repeat: u32,
    pub timeout_seconds: Option<f64>,
    pub stall_seconds: Option<f64>,
    /// What the scenario and `--env` gave the ranks. A later entry overrides an earlier one.
    pub env: Vec<(String, String)>,
    pub expect: Expectation,
    /// `None` for a user's program.
    pub engine: Option<Engine>,
    pub stack: Option<Stack>,
    pub platform: Option<Platform>,
    /// The run directory. Other paths are relative to it, unless they lie outside.
    pub directory: Option<String>,
    /// For a job that h5repro didn't start.
    #[serde(default)]
    pub attached: Option<Attachment>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subject {
    pub name: String,
    pub description: Option<String>,
    pub source: Option<String>,
    /// Its copy in the run directory.
    pub file: Option<String>,
    /// What `--set` changed in a scenario.
    pub set: Vec<String>,
    /// A source file's arguments, or a command's words.
    pub arguments: Vec<String>,
}

impl Subject {
    pub fn of(scenario: &Scenario, set: &[String]) -> Self {
        let Scenario { name, description, source, .. } = scenario.clone();
        let file = Some(SCENARIO_FILE.into());
        Self { name, description, source, file, set: set.into(), arguments: Vec::new() }
    }

    /// The name and language of the copy of the user's source file, if the subject is one.
    pub fn source_file(&self) -> Option<(&str, Language)> {
        let file = self.file.as_deref().filter(|&file| file == program_file(file.as_ref()))?;
        Some((file, Language::of(file.as_ref())?))
    }

    /// The name and language of the source that runs: the user's, or else h5repro's C.
    pub fn program(&self) -> (&str, Language) {
        self.source_file().unwrap_or((C_FILE, Language::C))
    }

    pub fn is(&self, file: &str) -> bool {
        self.file.as_deref() == Some(file)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    /// As `--stack` takes it.
    pub name: String,
    #[serde(flatten)]
    pub libraries: Libraries,
    /// The launcher and its arguments.
    pub launcher: Vec<String>,
}

impl Stack {
    pub fn new(name: String, launcher: Vec<String>) -> Self {
        let [hdf5, hdf5_library, mpi, mpi_library] = [UNKNOWN; 4].map(String::from);
        Self { name, libraries: Libraries { hdf5, hdf5_library, mpi, mpi_library }, launcher }
    }

    /// Fills in what was unknown from what a rank has loaded.
    pub fn learn(&mut self, loaded: &Libraries) {
        let Libraries { hdf5, hdf5_library, mpi, mpi_library } = &mut self.libraries;
        let pairs = [
            (hdf5, &loaded.hdf5),
            (hdf5_library, &loaded.hdf5_library),
            (mpi, &loaded.mpi),
            (mpi_library, &loaded.mpi_library),
        ];
        for (known, found) in
            pairs.into_iter().filter(|(known, found)| *known == UNKNOWN && !found.is_empty())
        {
            known.clone_from(found);
        }
    }

    /// The versions of HDF5 and MPI, as far as they are known.
    pub fn known(&self) -> [Option<String>; 2] {
        [&self.libraries.hdf5, &self.libraries.mpi]
            .map(|version| (version != UNKNOWN).then(|| version.clone()))
    }

    /// The libraries that are known, such as `HDF5 1.10.8` and `Open MPI 4.1.4`.
    pub fn versions(&self) -> impl Iterator<Item = String> + use<> {
        let [hdf5, mpi] = self.known();
        hdf5.map(|version| format!("HDF5 {version}")).into_iter().chain(mpi)
    }
}

/// How `attach` looked at a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub samples: u32,
    /// For how long every rank was watched.
    pub seconds: f64,
    pub moved: Vec<u32>,
    pub unseen: Vec<u32>,
}
