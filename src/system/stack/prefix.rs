//! A stack whose HDF5 and MPI are in given directories.

use std::env::consts::ARCH;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::{Family, Stack};
use crate::evidence::Libraries;
use crate::util::{MissingRequirement, os};

/// The libraries that a stack's ranks must load.
#[derive(Clone, Debug)]
pub struct Pin {
    pub prefix: PathBuf,
    pub hdf5_library: PathBuf,
    pub mpi_library: PathBuf,
    pub compiler: PathBuf,
    /// Whether the MPI has no compiler, so that it takes another's place only when a rank is started.
    pub is_preloaded: bool,
}

impl Pin {
    pub fn libraries(&self) -> Libraries {
        let [hdf5_library, mpi_library] = [&self.hdf5_library, &self.mpi_library].map(os::lossy);
        Libraries { hdf5_library, mpi_library, ..Libraries::default() }
    }
}

const LIBRARY_DIRECTORIES: [&str; 3] = ["lib", "lib64", "lib/release"];

/// A shared library in a prefix.
pub fn library(prefix: &Path, name: &str) -> Option<PathBuf> {
    LIBRARY_DIRECTORIES.iter().map(|part| prefix.join(part).join(name)).find(|path| path.exists())
}

/// The MPI library that is installed with a launcher.
pub fn mpi_library(launcher: &Path, family: &Family) -> Option<PathBuf> {
    let launcher = launcher.canonicalize().ok()?;
    let (prefix, debian) = (launcher.ancestors().nth(2)?, format!("lib/{ARCH}-linux-gnu"));
    let directories = LIBRARY_DIRECTORIES.into_iter().chain([&*debian]);
    let files = directories.flat_map(|part| prefix.join(part).read_dir()).flatten().flatten();
    let is_wanted = |file: &DirEntry| family.may_name_library(&os::lossy(file.file_name()));
    files.filter(is_wanted).map(|file| file.path()).min()
}

/// The `bin` directories of the prefix that a library may be in. Every MPI of a distribution shares
/// /usr, so being there says nothing.
pub fn bins(library: &Path) -> impl Iterator<Item = PathBuf> {
    let prefixes = library.ancestors().skip(2).take(2);
    prefixes
        .filter(|prefix| !["/", "/usr"].map(Path::new).contains(prefix))
        .map(|prefix| prefix.join("bin"))
}

impl Stack {
    /// The stack with the HDF5 and the MPI of these prefixes. Without `mpi`, it takes the one that the HDF5 links.
    pub(super) fn pinned_to(
        mut self,
        hdf5: &Path,
        mpi: Option<&Path>,
    ) -> Result<Self, MissingRequirement> {
        let missing = |problem: String| {
            MissingRequirement {
            problem,
            remedy: "Name a parallel HDF5's prefix, and if need be its MPI's: --stack hdf5=PREFIX,mpi=PREFIX".into(),
        }
        };
        let real = |path: &Path| {
            path.canonicalize()
                .map_err(|error| missing(format!("can't use {}: {error}", path.display())))
        };
        let (prefix, mpi) = (real(hdf5)?, mpi.map(real).transpose()?);
        [&prefix].into_iter().chain(&mpi).try_for_each(|prefix| self.enter(prefix))?;

        let hdf5_library = library(&prefix, "libhdf5.so")
            .ok_or_else(|| missing(format!("{} has no lib/libhdf5.so", hdf5.display())))?;
        let shown = hdf5_library.display();
        let link = self.linked_mpi(&hdf5_library).ok_or_else(|| {
            missing(format!("{shown} is serial, or links an MPI that h5repro doesn't know"))
        })?;
        let mpi_library = match &mpi {
            Some(mpi) => library(mpi, &link.soname).ok_or_else(|| {
                missing(format!(
                    "{shown} was made for another MPI: {} has no {}",
                    mpi.display(),
                    link.soname
                ))
            })?,
            None => link.library.clone().ok_or_else(|| {
                missing(format!("{shown} needs {}, which can't be found", link.soname))
            })?,
        };
        let mpi_library = real(&mpi_library)?;
        let own = self.compiler_for(&mpi_library, None);
        let is_preloaded = own.is_none() && link.library.as_ref() != Some(&mpi_library);
        let compiler = own.or_else(|| {
            self.compiler_for(link.library.as_deref().unwrap_or(&mpi_library), Some(link.family))
        });
        self.family = Some(link.family);
        self.env.push(("HDF5_DIR".into(), os::lossy(&prefix)));
        self.env.push(("HDF5_ROOT".into(), os::lossy(&prefix)));
        // A command needs no compiler.
        let compiler = compiler.unwrap_or("mpicc".into());
        self.pin = Some(Pin {
            prefix,
            hdf5_library: real(&hdf5_library)?,
            mpi_library,
            compiler,
            is_preloaded,
        });
        Ok(self)
    }

    /// The compiler beside the library; or else, given a family, the system's.
    fn compiler_for(&self, library: &Path, family: Option<&Family>) -> Option<PathBuf> {
        let system = family
            .into_iter()
            .flat_map(|family| [format!("mpicc.{}", family.keyword), "mpicc".into()]);
        bins(library)
            .map(|bin| bin.join("mpicc"))
            .chain(system.map(PathBuf::from))
            .find_map(|name| self.which(name))
    }

    /// Puts a prefix's programs first. A conda environment is activated as well.
    fn enter(&mut self, prefix: &Path) -> Result<(), MissingRequirement> {
        for (variable, part) in [("PATH", "bin"), ("PKG_CONFIG_PATH", "lib/pkgconfig")] {
            let rest = self.variable(variable).map(|rest| format!(":{rest}"));
            self.env.push((
                variable.into(),
                format!("{}{}", prefix.join(part).display(), rest.unwrap_or_default()),
            ));
        }
        if !prefix.join("conda-meta").is_dir() {
            return Ok(());
        }
        self.env.push(("CONDA_PREFIX".into(), os::lossy(prefix)));
        // Its wrappers would otherwise look for conda's compilers, which a stack doesn't bring.
        for (language, compiler) in [("CC", "cc"), ("CXX", "c++"), ("FC", "gfortran")] {
            for variable in ["OMPI", "MPICH"].map(|mpi| format!("{mpi}_{language}")) {
                if self.variable(&variable).is_none() {
                    self.env.push((variable, compiler.into()));
                }
            }
        }
        if prefix.join("etc/conda/activate.d").is_dir() {
            self.set_up(r#"for script in etc/conda/activate.d/*.sh; do [ ! -e "$script" ] || . "./$script"; done; true"#, prefix)?;
        }
        Ok(())
    }
}
