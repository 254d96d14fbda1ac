//! Finds the launcher that belongs to an MPI library.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Family, Lack, Libraries, PROBE_LIMIT};
use crate::{os, text};

#[derive(Clone, Debug)]
pub struct Launcher {
    pub path: PathBuf,
    pub family: &'static Family,
}

impl Launcher {
    /// Another MPI's launcher would start one-rank jobs that all succeed, so each candidate is
    /// asked what it is. One of the library's own version is taken before any other of its family.
    pub fn find(libraries: &Libraries) -> Result<Self, Lack> {
        let mpi = &libraries.mpi;
        let family = Family::of(mpi).ok_or_else(|| Lack {
            problem: format!("h5repro doesn't know how to launch {mpi}"),
            remedy: "Build it against Open MPI, or an MPI of the MPICH family.".into(),
        })?;
        let version = mpi.rsplit(' ').next().unwrap_or_default();
        let mut relative = None;
        let mut rejected = Vec::new();
        for path in programs(family.launchers, libraries) {
            match os::output_within(Command::new(&path).arg("--version"), PROBE_LIMIT) {
                Ok(banner) if !family.launcher_banners.iter().any(|b| banner.contains(b)) => {
                    rejected.push(format!("{} belongs to another MPI", path.display()));
                }
                Ok(banner) if banner.split_whitespace().any(|word| word == version) => {
                    return Ok(Self { path, family });
                }
                Ok(_) => relative = relative.or(Some(Self { path, family })),
                Err(complaint) => rejected.push(format!("{} fails: {complaint}", path.display())),
            }
        }
        relative.ok_or_else(|| {
            if rejected.is_empty() {
                rejected.push(format!("none of {} is on PATH", family.launchers.join(", ")));
            }
            Lack {
                problem: format!("no launcher for {mpi}: {}", text::join(rejected, "; ")),
                remedy: format!(
                    "Put its mpiexec on PATH, or install it: sudo apt-get install {}",
                    family.launcher_package
                ),
            }
        })
    }

    /// The MPI's compiler wrapper, if it is beside the launcher.
    pub fn compiler(&self) -> Option<PathBuf> {
        let candidates = self.family.compilers.iter().map(|name| self.path.with_file_name(name));
        candidates.into_iter().find(|path| path.is_file())
    }

    /// The arguments that start `ranks` ranks here, whatever the cores and whoever the user.
    pub fn arguments(&self, ranks: u32, shares_cores: bool) -> Vec<String> {
        let family = self.family;
        let as_root = if nix::unistd::geteuid().is_root() { family.as_root } else { &[] };
        let unbound = if shares_cores { family.unbound } else { &[] };
        let ranks = ranks.to_string();
        let arguments = [family.arguments, as_root, unbound, &["-n", &ranks]].concat();
        arguments.into_iter().map(String::from).collect()
    }

    /// The variables that the launcher needs, less those that the user has set.
    pub fn environment(&self) -> Vec<(String, String)> {
        let has_ssh = ["ssh", "rsh"].iter().any(|shell| which::which(shell).is_ok());
        let without_ssh = if has_ssh { &[] } else { self.family.without_ssh };
        (self.family.defaults.iter().chain(without_ssh))
            .filter(|(name, _)| std::env::var_os(name).is_none())
            .map(|&(name, value)| (name.into(), value.into()))
            .collect()
    }
}

/// The distinct programs with one of these names: in the MPI's own prefix, then on PATH.
fn programs(names: &[&str], libraries: &Libraries) -> Vec<PathBuf> {
    // Every MPI of a distribution shares /usr, so being there says nothing.
    let prefix = (Path::new(&libraries.mpi_library).ancestors().skip(2).take(2))
        .filter(|prefix| !["/", "/usr"].map(Path::new).contains(prefix))
        .map(|prefix| prefix.join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut seen = HashSet::new();
    (prefix.chain(std::env::split_paths(&path)))
        .flat_map(|directory| names.iter().map(move |name| directory.join(name)))
        .filter_map(|candidate| which::which(std::path::absolute(candidate).ok()?).ok())
        .filter(|program| seen.insert(program.canonicalize().ok()))
        .collect()
}
