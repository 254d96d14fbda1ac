//! HDF5 from its source, built with CMake.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::Context;

use super::cache::{RunLogged, Slot};
use super::{Choice, Family, Requester, Stack};
use crate::system::git::Repository;
use crate::util::{Error, MissingRequirement, text};

/// Only the C libraries, shared. Where releases differ in an option's name, both are given.
const OPTIONS: &[&str] = &[
    "CMAKE_BUILD_TYPE=RelWithDebInfo",
    "CMAKE_C_FLAGS_RELWITHDEBINFO=-g -O1 -DNDEBUG",
    "CMAKE_INSTALL_RPATH_USE_LINK_PATH=ON",
    "CMAKE_POLICY_VERSION_MINIMUM=3.5",
    "BUILD_SHARED_LIBS=ON",
    "BUILD_STATIC_LIBS=OFF",
    "ONLY_SHARED_LIBS=ON",
    "BUILD_TESTING=OFF",
    "HDF5_ENABLE_PARALLEL=ON",
    "HDF5_ENABLE_Z_LIB_SUPPORT=ON",
    "HDF5_ENABLE_ZLIB_SUPPORT=ON",
    "HDF5_ENABLE_SZIP_SUPPORT=OFF",
    "HDF5_DISABLE_COMPILER_WARNINGS=ON",
    "HDF5_BUILD_CPP_LIB=OFF",
    "HDF5_BUILD_FORTRAN=OFF",
    "HDF5_BUILD_JAVA=OFF",
    "HDF5_BUILD_EXAMPLES=OFF",
    "HDF5_BUILD_TOOLS=OFF",
    "HDF5_BUILD_UTILS=OFF",
];

/// A file that every HDF5 source tree has.
pub const LANDMARK: &str = "src/H5public.h";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    /// A tree, an archive, or with `revision` a git repository.
    pub path: PathBuf,
    pub revision: Option<String>,
    /// For `patch -p1`, in order.
    pub patches: Vec<PathBuf>,
    /// A family, or a prefix. The default is the `mpicc` on PATH.
    pub mpi: Option<String>,
}

impl Recipe {
    /// Builds the stack, unless it is in the cache. `base` is the environment to build and run in.
    pub fn build(&self, base: Stack, requester: &Requester) -> Result<Stack, Error> {
        let (compiler, prefix) = self.compiler(&base)?;
        let flags = ["CFLAGS", "CPPFLAGS", "LDFLAGS"].map(|name| base.variable(name));
        let tools = format!(
            "{OPTIONS:?} {compiler:?} {:?} {flags:?} {:?}",
            compiler.canonicalize().ok(),
            base.env
        );
        let key = text::digest(tools + &self.inputs()?);

        let name = Choice::Source(self.clone()).to_string();
        let slot =
            Slot::get(&format!("source-{key}"), &name, requester, |directory, run_logged| {
                let (tree, build) =
                    (self.unpack(&directory.join("source"), run_logged)?, directory.join("build"));
                for patch in &self.patches {
                    let patch =
                        std::path::absolute(patch).context("can't tell the current directory")?;
                    run_logged(
                        "patching",
                        Command::new("patch")
                            .args(["-p1", "--forward", "--batch", "--input"])
                            .arg(patch)
                            .current_dir(&tree),
                    )?;
                }
                let paths = [
                    ("CMAKE_INSTALL_PREFIX", &directory.join("hdf5")),
                    ("CMAKE_C_COMPILER", &compiler),
                    ("MPI_C_COMPILER", &compiler),
                ];
                let options = OPTIONS
                    .iter()
                    .map(|option| format!("-D{option}"))
                    .chain(paths.map(|(name, path)| format!("-D{name}={}", path.display())));
                // Some of HDF5's probes leave their results in the current directory.
                fs::create_dir(&build).context("can't make a directory to build in")?;
                run_logged(
                    "configuring",
                    base.command("cmake").arg(&tree).args(options).current_dir(&build),
                )?;
                let jobs = std::thread::available_parallelism().map_or(1, usize::from).to_string();
                run_logged(
                    "building",
                    base.command("cmake").arg("--build").arg(&build).args([
                        "--target",
                        "install",
                        "--parallel",
                        &jobs,
                    ]),
                )?;
                // The source stays, since the debug information points to it.
                Ok(fs::remove_dir_all(&build).context("can't clear up after the build")?)
            })?;
        Ok(base.pinned_to(&slot.directory.join("hdf5"), prefix.as_deref())?.leasing(slot))
    }

    /// Stands for the source and the patches as they are now.
    pub fn inputs(&self) -> Result<String, Error> {
        let mut inputs = self.commit()?.unwrap_or_default();
        for path in
            [&self.path].into_iter().filter(|_| self.revision.is_none()).chain(&self.patches)
        {
            inputs += &contents(path)
                .map_err(|error| Error::Usage(format!("can't read {}: {error}", path.display())))?;
        }
        Ok(text::digest(inputs))
    }

    fn commit(&self) -> Result<Option<String>, Error> {
        self.revision
            .as_ref()
            .map(|revision| Repository::at(&self.path)?.commit(revision))
            .transpose()
    }

    /// The MPI compiler, with its prefix if that was named.
    fn compiler(&self, base: &Stack) -> Result<(PathBuf, Option<PathBuf>), MissingRequirement> {
        let (name, prefix) =
            match self.mpi.as_deref().map(|mpi| (Family::named(mpi), PathBuf::from(mpi))) {
                None => ("mpicc".into(), None),
                Some((Some(family), _)) => (format!("mpicc.{}", family.keyword).into(), None),
                Some((None, prefix)) => (prefix.join("bin/mpicc"), Some(prefix)),
            };
        let compiler = base.which(&name).ok_or_else(|| MissingRequirement {
            problem: format!("building HDF5 needs {}, which isn't there", name.display()),
            remedy: "Load an MPI, or name its prefix: source:PATH,mpi=PREFIX".into(),
        })?;
        Ok((compiler, prefix))
    }

    /// Puts a copy of the source in `to`, and returns its root.
    fn unpack(&self, to: &Path, run_logged: RunLogged) -> Result<PathBuf, Error> {
        fs::create_dir_all(to).with_context(|| format!("can't make {}", to.display()))?;
        let from = std::path::absolute(&self.path).context("can't tell the current directory")?;
        match self.commit()? {
            Some(commit) => Repository::at(&from)?.export(&commit, to)?,
            None if from.is_dir() => {
                run_logged("copying", Command::new("cp").arg("-R").arg(from.join(".")).arg(to))?
            }
            // CMake reads tar and zip files alike.
            None => run_logged(
                "unpacking",
                Command::new("cmake").args(["-E", "tar", "xf"]).arg(&from).current_dir(to),
            )?,
        }
        let inner = fs::read_dir(to).into_iter().flatten().flatten().map(|entry| entry.path());
        let root = [to.into()]
            .into_iter()
            .chain(inner)
            .find(|root: &PathBuf| root.join(LANDMARK).exists());
        root.ok_or_else(|| {
            Error::Usage(format!(
                "{} is not HDF5's source: it has no {LANDMARK}",
                self.path.display()
            ))
        })
    }
}

/// The names and digests of what is in a file or a tree, less its version control and our runs.
fn contents(path: &Path) -> io::Result<String> {
    let (entries, mut contents) =
        (walkdir::WalkDir::new(path).sort_by_file_name().into_iter(), String::new());
    for entry in entries
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "h5repro-runs")
    {
        let file = entry?.into_path();
        if file.is_file() {
            contents +=
                &format!("{:?} {} ", file.strip_prefix(path), text::digest(fs::read(&file)?));
        }
    }
    Ok(contents)
}
