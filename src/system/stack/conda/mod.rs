//! Stacks from conda-forge, through micromamba, mamba or conda.

mod index;

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use strum::VariantArray;

use super::cache::Slot;
use super::{Requester, Stack};
use crate::util::{Error, MissingRequirement, text};
pub use index::Index;

const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Mpi {
    #[default]
    Openmpi,
    Mpich,
    Mvapich,
    /// Intel MPI, which takes the place of MPICH under an HDF5 that was built with that.
    Impi,
}

impl Mpi {
    fn package(self) -> String {
        if self == Self::Impi { "impi_rt".into() } else { self.to_string() }
    }

    /// The MPI that its HDF5 is built with.
    fn base(self) -> Self {
        if self == Self::Impi { Self::Mpich } else { self }
    }
}

impl FromStr for Mpi {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::VARIANTS.iter().find(|mpi| mpi.to_string().eq_ignore_ascii_case(name));
        found
            .copied()
            .ok_or_else(|| format!("`{name}` is none of {}", text::join(Self::VARIANTS, ", ")))
    }
}

/// A version that is left out, or cut short, is the solver's to choose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub hdf5: Option<String>,
    pub mpi: Mpi,
    pub mpi_version: Option<String>,
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [hdf5, mpi] = [&self.hdf5, &self.mpi_version]
            .map(|version| version.iter().map(|v| format!("={v}")).collect::<String>());
        write!(f, "conda:hdf5{hdf5},{}{mpi}", self.mpi)
    }
}

fn tool() -> Result<PathBuf, MissingRequirement> {
    let on_path = ["micromamba", "mamba", "conda"].into_iter().flat_map(which::which);
    // Where it is a shell function, that leaves the program's path in a variable.
    let by_variable =
        ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(std::env::var_os).flat_map(which::which);
    on_path.chain(by_variable).next().ok_or_else(|| MissingRequirement {
        problem: "a conda stack needs micromamba, mamba or conda, and none is on PATH".into(),
        remedy: "Install one: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html".into(),
    })
}

impl Spec {
    /// Installs the stack, unless it is in the cache. `base` is the environment to run in.
    pub fn install(&self, base: Stack, requester: &Requester) -> Result<Stack, Error> {
        let name = self.to_string();
        let key = name.replace([':', ',', '='], "-");
        let slot = Slot::get(&key, &name, requester, |directory, run_logged| {
            let tool = tool()?;
            let pattern = |version: &Option<String>| {
                version.as_ref().map_or("*".into(), |v| format!("{v}.*"))
            };
            let hdf5 = format!("hdf5 {} mpi_{}_*", pattern(&self.hdf5), self.mpi.base());
            let mpi = format!("{} {}", self.mpi.package(), pattern(&self.mpi_version));
            let create = |part: &str, packages: &[&String]| {
                let mut create = Command::new(&tool);
                create
                    .args(["create", "--yes", "--quiet", "--prefix"])
                    .arg(directory.join(part))
                    .args(CHANNEL);
                run_logged("installing", create.args(packages))
                    .map_err(|failure| self.compiler_error(requester).unwrap_or(failure))
            };
            match self.mpi {
                Mpi::Impi => create("hdf5", &[&hdf5]).and_then(|()| create("mpi", &[&mpi])),
                _ => create("hdf5", &[&hdf5, &mpi]),
            }
        })?;
        let mpi = (self.mpi == Mpi::Impi).then(|| slot.directory.join("mpi"));
        Ok(base.pinned_to(&slot.directory.join("hdf5"), mpi.as_deref())?.leasing(slot))
    }

    /// Why there is no such stack, if the index can tell.
    fn compiler_error(&self, requester: &Requester) -> Option<Error> {
        requester.check().ok()?;
        let range = |version: &Option<String>| {
            version.clone().and_then(|v| v.try_into().ok()).unwrap_or_default()
        };
        Index::load(self.mpi)
            .ok()?
            .along_hdf5(&range(&self.hdf5), &range(&self.mpi_version))
            .err()
            .map(Error::Usage)
    }
}
