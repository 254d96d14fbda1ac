//! Compiles C, C++ and Fortran on a stack.

use std::path::Path;
use std::time::Duration;

use super::prefix::{self, Pin};
use super::{Family, QUERY_LIMIT, Stack, smpi};
use crate::evidence::{Language, Libraries};
use crate::util::{MissingRequirement, os};

const COMPILE_LIMIT: Duration = Duration::from_secs(300);

/// The compilers for C++ and Fortran that go with one for C. The last are Cray's.
const COMPILERS: [[&str; 3]; 4] = [
    ["mpicc", "mpicxx", "mpifort"],
    ["mpiicc", "mpiicpc", "mpiifort"],
    ["mpiicx", "mpiicpx", "mpiifx"],
    ["cc", "CC", "ftn"],
];

/// A compiler and its flags, as HDF5's own wrapper would have them. That isn't run itself, since it
/// passes its arguments through a shell and leaves files in the current directory.
pub struct Toolchain<'a> {
    stack: &'a Stack,
    pub compiler: String,
    flags: Vec<String>,
    /// Whether it stands for some HDF5, even if its flags don't tell which.
    pub is_wrapped: bool,
}

impl Stack {
    /// Debian adds the family to each program's name; elsewhere the plain name is whatever is loaded.
    fn suffixes(&self) -> impl Iterator<Item = String> {
        let family = self.family.filter(|_| self.pin.is_none());
        family.map(|family| format!(".{}", family.keyword)).into_iter().chain([String::new()])
    }

    /// The name of HDF5's compiler wrapper, for a person to type.
    pub fn wrapper(&self) -> String {
        let mut names = self.suffixes().map(|suffix| format!("h5pcc{suffix}"));
        names.find(|name| self.which(name).is_some()).unwrap_or("h5pcc".into())
    }

    pub fn toolchain(&self) -> Result<Toolchain<'_>, MissingRequirement> {
        if self.is_simulated() {
            let compiler = os::lossy(self.smpi_program("smpicc")?);
            return Ok(Toolchain { stack: self, compiler, flags: Vec::new(), is_wrapped: false });
        } else if let Some(pin) = &self.pin {
            return Ok(Toolchain {
                stack: self,
                compiler: os::lossy(&pin.compiler),
                flags: flags(pin),
                is_wrapped: true,
            });
        }
        let ask = |program: &str, arguments: &[&str]| {
            shlex::split(
                &os::output_within(self.command(program).args(arguments), QUERY_LIMIT).ok()?,
            )
        };
        for suffix in self.suffixes() {
            if let Some([compiler, flags @ ..]) =
                ask(&format!("h5pcc{suffix}"), &["-shlib", "-show"]).as_deref()
            {
                return Ok(Toolchain {
                    stack: self,
                    compiler: compiler.clone(),
                    flags: flags.into(),
                    is_wrapped: true,
                });
            } else if self.which(format!("mpicc{suffix}")).is_some() {
                let package = format!("hdf5{}", suffix.replace('.', "-"));
                let flags =
                    ask("pkg-config", &["--cflags", "--libs", &package]).unwrap_or_default();
                return Ok(Toolchain {
                    stack: self,
                    compiler: format!("mpicc{suffix}"),
                    flags,
                    is_wrapped: false,
                });
            }
        }
        let package = self.family.unwrap_or(Family::OPEN_MPI).development_package;
        Err(MissingRequirement {
            problem: "neither h5pcc nor mpicc is on PATH".into(),
            remedy: format!(
                "Load your HDF5's module, or install one: sudo apt-get install gcc {package}"
            ),
        })
    }
}

/// The compiler's flags for a prefix. A prefix's own wrapper may be missing, or name a compiler that isn't here.
fn flags(pin: &Pin) -> Vec<String> {
    let found = |name| prefix::library(&pin.prefix, &format!("lib{name}.so"));
    let directory =
        found("hdf5").and_then(|library| Some(os::lossy(library.parent()?))).unwrap_or_default();
    let mut flags = vec![format!("-I{}/include", pin.prefix.display()), format!("-L{directory}")];
    // The MPI's own directory comes first, since the HDF5's may hold another of the same name.
    let mpi =
        pin.mpi_library.parent().filter(|mpi| !pin.is_preloaded && !mpi.starts_with("/usr/lib"));
    for directory in mpi.map(os::lossy).into_iter().chain([directory]) {
        flags.extend(["-Xlinker", "-rpath", "-Xlinker", &directory].map(String::from));
    }
    flags.extend(
        ["hdf5_hl", "hdf5"]
            .into_iter()
            .filter(|name| found(name).is_some())
            .map(|name| format!("-l{name}")),
    );
    flags
}

impl Toolchain<'_> {
    /// The toolchain for another compiled language, on the same HDF5 and MPI.
    pub fn for_language(mut self, language: Language) -> Result<Self, MissingRequirement> {
        let column = match language {
            Language::C | Language::Python => return Ok(self),
            Language::Cpp => 1,
            Language::Fortran => 2,
        };
        let path = Path::new(&self.compiler);
        let name = os::lossy(path.file_name().unwrap_or_default());
        let other = COMPILERS
            .iter()
            .find_map(|row| Some(row[column].to_owned() + name.strip_prefix(row[0])?));
        let compiler = other.and_then(|it| self.stack.which(path.with_file_name(it)));
        let compiler = compiler.ok_or_else(|| MissingRequirement {
            problem: format!("no {language} compiler was found that goes with {}", self.compiler),
            remedy: "Build the program yourself, and run it as a command: h5repro run -- ./app"
                .into(),
        })?;
        self.compiler = os::lossy(compiler);
        if language == Language::Fortran {
            let directories = || self.flags.iter().filter_map(|flag| flag.strip_prefix("-L"));
            let is_there = |name: &&str| {
                directories().any(|it| Path::new(it).join(format!("lib{name}.so")).exists())
            };
            // Autotools and CMake name the high-level library differently.
            let high_level = ["hdf5_hl_fortran", "hdf5hl_fortran"].into_iter().find(is_there);
            let libraries = high_level.into_iter().chain(["hdf5_fortran"]);
            self.flags.splice(..0, libraries.map(|name| format!("-l{name}")));
        }
        Ok(self)
    }

    /// The shared HDF5 that it links, if its flags tell.
    pub fn hdf5_library(&self) -> Option<String> {
        let directories = self.flags.iter().filter_map(|flag| flag.strip_prefix("-L"));
        let found = directories
            .flat_map(|directory| Path::new(directory).join("libhdf5.so").canonicalize());
        found.map(os::lossy).next()
    }

    /// What a rank on this stack must load, going by a program that it has built, or else by its HDF5.
    pub fn libraries(&self, executable: Option<&Path>) -> Libraries {
        if let Some(pin) = &self.stack.pin {
            return pin.libraries();
        } else if self.stack.is_simulated() {
            return Libraries {
                mpi: self.stack.smpi_version().unwrap_or_default(),
                ..Libraries::default()
            };
        }
        let hdf5_library = self.hdf5_library().unwrap_or_default();
        let mpi = self.stack.linked_mpi(executable.unwrap_or(hdf5_library.as_ref()));
        let mpi_library = mpi.and_then(|link| link.library).map(os::lossy).unwrap_or_default();
        Libraries { hdf5_library, mpi_library, ..Libraries::default() }
    }

    /// Builds `source` with debug information, and against the shared HDF5, whose calls can be
    /// wrapped. An error is the compiler's complaint.
    pub fn compile(&self, source: &Path, executable: &Path) -> Result<(), String> {
        let mut command = self.stack.command(&self.compiler);
        let here = executable.parent().unwrap_or(".".as_ref());
        // Backtraces then name a generated file without its temporary directory, and Fortran's module files go there.
        if source.starts_with(here) || Language::of(source) == Some(Language::Fortran) {
            command.current_dir(here);
        }
        let source = source.strip_prefix(here).unwrap_or(source);
        command.arg("-g").arg(source).arg("-o").arg(executable).args(&self.flags).arg("-lm");
        if self.stack.is_simulated() {
            command.args(smpi::watch(here).map_err(|error| error.to_string())?);
        }
        os::output_within(&mut command, COMPILE_LIMIT).map(drop)
    }
}
