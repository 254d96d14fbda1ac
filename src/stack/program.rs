//! The stack of a user's own program: compiling a C file on it, and finding an executable's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::launcher::Wanted;
use super::{Choice, Family, Lack, Launcher, PROBE_LIMIT};
use crate::{Error, os};

const COMPILE_LIMIT: Duration = Duration::from_secs(300);

/// The launcher for the MPI that `program` links or, as with `env` and scripts, that a program among
/// its arguments does. Failing that, the one asked for; the ranks' own account is checked anyway.
pub fn launcher(program: &Path, arguments: &[OsString], choice: Choice) -> Result<Launcher, Lack> {
    if let Some((family, _)) = choice.0.and_then(|_| linked_mpi(program)) {
        choice.admit(family, &os::lossy(program), "Rebuild it there, or leave --stack out.")?;
    }
    let programs =
        arguments.iter().filter(|word| Path::new(word).is_file()).flat_map(which::which).take(4);
    let linked =
        [program.into()].into_iter().chain(programs).find_map(|program| linked_mpi(&program));
    match linked.filter(|&(family, _)| choice.0.is_none_or(|asked| asked == family)) {
        Some((family, library)) => {
            Launcher::find(Wanted { family: Some(family), mpi: None, library: Some(&library) })
        }
        None => Launcher::find(Wanted { family: choice.0, ..Wanted::default() }),
    }
}

fn linked_mpi(program: &Path) -> Option<(&'static Family, PathBuf)> {
    let listing = os::output_within(Command::new("ldd").arg(program), PROBE_LIMIT).ok()?;
    listing.lines().find_map(|line| {
        let (soname, place) = line.trim().split_once(" => ")?;
        Some((
            Family::of_soname(soname)?,
            Path::new(place.rsplit_once(" (")?.0).canonicalize().ok()?,
        ))
    })
}

/// Builds `source` with debug information, and against the shared HDF5, whose calls can be wrapped.
/// Returns the compiler's name.
pub fn compile(source: &Path, executable: &Path, choice: Choice) -> Result<String, Error> {
    let (compiler, flags) = toolchain(choice)?;
    let mut command = Command::new(&compiler);
    command.arg("-g").arg(source).arg("-o").arg(executable).args(flags).arg("-lm");
    os::output_within(&mut command, COMPILE_LIMIT).map(|_| compiler.clone()).map_err(|complaint| {
        Error::Usage(format!("{compiler} can't compile {}:\n{complaint}", source.display()))
    })
}

/// The compiler and its flags, as HDF5's own wrapper would have them. That isn't run itself, since
/// it passes its arguments through a shell and leaves files in the current directory.
fn toolchain(choice: Choice) -> Result<(String, Vec<String>), Lack> {
    let ask = |program: &str, arguments: &[&str]| {
        shlex::split(&os::output_within(Command::new(program).args(arguments), PROBE_LIMIT).ok()?)
    };
    // Debian adds the family to each name; elsewhere the plain name is whatever has been loaded.
    let suffixes =
        choice.0.map(|family| format!(".{}", family.keyword)).into_iter().chain([String::new()]);
    for suffix in suffixes {
        if let Some([compiler, flags @ ..]) =
            ask(&format!("h5pcc{suffix}"), &["-shlib", "-show"]).as_deref()
        {
            return Ok((compiler.clone(), flags.into()));
        } else if which::which(format!("mpicc{suffix}")).is_ok() {
            let package = format!("hdf5{}", suffix.replace('.', "-"));
            return Ok((
                format!("mpicc{suffix}"),
                ask("pkg-config", &["--cflags", "--libs", &package]).unwrap_or_default(),
            ));
        }
    }
    let package = choice.0.unwrap_or(Family::ALL[0]).development_package;
    Err(Lack {
        problem: "neither h5pcc nor mpicc is on PATH".into(),
        remedy: format!(
            "Load your HDF5's module, or install one: sudo apt-get install gcc {package}"
        ),
    })
}
