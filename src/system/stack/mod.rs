//! A stack: one HDF5 with one MPI, that MPI's launcher, and their environment.

pub mod cache;
mod choice;
pub mod conda;
mod family;
mod launcher;
pub mod named;
pub mod prefix;
pub mod settings;
pub mod smpi;
pub mod source;
mod toolchain;
mod version;
mod worker;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::util::{Error, MissingRequirement, os};
pub use choice::{Choice, FORMS};
pub use family::Family;
pub use launcher::Launcher;
pub use toolchain::Toolchain;
pub use version::{MpiVersions, Version, Versions};
pub use worker::{Identity, NoWorker, Worker};

/// How long a program may take to say what it is. A cold network file system is slow.
pub const QUERY_LIMIT: Duration = Duration::from_secs(20);

/// Whoever is waiting for a stack to be installed or built.
pub struct Requester<'a> {
    pub interrupted: &'a AtomicBool,
    pub notice: Box<dyn Fn(&str) + 'a>,
}

impl Requester<'_> {
    pub fn check(&self) -> Result<(), Error> {
        if self.interrupted.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// A stack that is there. The default is whatever the environment gives.
#[derive(Default)]
pub struct Stack {
    pub choice: Choice,
    family: Option<&'static Family>,
    /// What differs from this process's environment. A later entry overrides an earlier one.
    env: Vec<(String, String)>,
    pin: Option<prefix::Pin>,
    launcher: Option<PathBuf>,
    /// Keeps a cached stack from being removed.
    _lease: Option<cache::Slot>,
}

/// The MPI that a program or a library needs.
struct Link {
    family: &'static Family,
    soname: String,
    /// `None` if the loader doesn't find it.
    library: Option<PathBuf>,
}

impl Stack {
    pub fn system(family: Option<&'static Family>) -> Self {
        Self { choice: Choice::System(family), family, ..Self::default() }
    }

    /// Installs or builds it, if need be.
    pub fn provide(choice: &Choice, requester: &Requester) -> Result<Self, Error> {
        Ok(Self { choice: choice.clone(), ..Self::default().with(choice, requester)? })
    }

    fn with(self, choice: &Choice, requester: &Requester) -> Result<Self, Error> {
        choice.check()?;
        match choice {
            Choice::System(family) => Ok(Self { family: *family, ..self }),
            Choice::Smpi => Ok(Self { family: Some(&family::SMPI), ..self }),
            Choice::Prefixes { hdf5, mpi } => Ok(self.pinned_to(hdf5, mpi.as_deref())?),
            Choice::Conda(spec) => spec.install(self, requester),
            Choice::Source(recipe) => recipe.build(self, requester),
            Choice::Named(name) => {
                let config = named::Config::find()?;
                match config.stacks.get(name) {
                    Some(named) => config.provide(name, named, requester),
                    None => Ok(self.pinned_to(name.as_ref(), None)?),
                }
            }
        }
    }

    fn leasing(self, slot: cache::Slot) -> Self {
        Self { _lease: Some(slot), ..self }
    }

    /// Whether a user's own program must be on it too. `system` asks for no particular library.
    pub fn is_binding(&self) -> bool {
        !matches!(self.choice, Choice::System(_))
    }

    pub fn is_simulated(&self) -> bool {
        self.family.is_some_and(Family::is_simulated)
    }

    /// The stack's variables, for the launcher and for commands.
    pub fn env(&self) -> &[(String, String)] {
        &self.env
    }

    pub fn rank_env(&self) -> Vec<(String, String)> {
        let pin = self.pin.as_ref().filter(|pin| pin.is_preloaded);
        let preload = pin.map(|pin| {
            let libraries =
                [os::lossy(&pin.mpi_library)].into_iter().chain(self.variable("LD_PRELOAD"));
            ("LD_PRELOAD".into(), crate::util::text::join(libraries, ":"))
        });
        self.env.iter().cloned().chain(preload).collect()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let own = self.env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone());
        own.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(self.env.iter().cloned());
        command
    }

    /// A user's shell command, which can find the compilers in MPICC and H5PCC.
    pub fn build_command(&self, script: &str) -> Command {
        let mut shell = self.command("/bin/sh");
        shell.args(["-c", script]).env("H5PCC", self.wrapper());
        shell.env("H5PFC", self.wrapper().replace("h5pcc", "h5pfc"));
        // Older wrappers link statically by default, which would hide HDF5 from the recorder.
        shell.env("HDF5_USE_SHLIB", "yes");
        shell.envs(self.toolchain().map(|toolchain| ("MPICC", toolchain.compiler)));
        shell
    }

    pub fn which(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        self.which_from(program, &std::env::current_dir().ok()?)
    }

    pub fn which_from(&self, program: impl AsRef<OsStr>, directory: &Path) -> Option<PathBuf> {
        which::which_in(program, self.variable("PATH"), directory).ok()
    }

    /// Takes over the environment that a shell command leaves. A variable that it unsets is emptied.
    fn set_up(&mut self, script: &str, directory: &Path) -> Result<(), MissingRequirement> {
        const LIMIT: Duration = Duration::from_secs(300);
        const SHELLS_OWN: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];
        // `module` is a shell function, which only a login shell is sure to have.
        const WRAPPER: &str = r#"
            case $1 in *module*) type module || for init in /etc/profile.d/{lmod,modules,z00_lmod}.sh; do
                [ ! -e "$init" ] || . "$init"
            done ;; esac >/dev/null 2>&1
            eval "shift; $1" >&2 && env -0 && printf end"#;
        let output = os::output_within(
            self.command("bash").args(["-c", WRAPPER, "bash", script]).current_dir(directory),
            LIMIT,
        );
        let output = output.and_then(|output| {
            if output.ends_with("\0end") { Ok(output) } else { Err("it ends the shell".into()) }
        });
        let output = output.map_err(|complaint| MissingRequirement {
            problem: format!("the stack's set-up failed: {complaint}"),
            remedy: format!("Try it in bash: {script}"),
        })?;
        let after: std::collections::BTreeMap<_, _> =
            output.split('\0').filter_map(|entry| entry.split_once('=')).collect();
        let before = std::env::vars_os().map(|(name, _)| os::lossy(name));
        let unset: Vec<_> = before.filter(|name| !after.contains_key(&**name)).collect();
        let changes = after.into_iter().chain(unset.iter().map(|name| (&**name, "")));
        let is_new = |&(name, value): &(&str, &str)| {
            !SHELLS_OWN.contains(&name)
                && !name.starts_with("BASH_FUNC_")
                && self.variable(name).unwrap_or_default() != value
        };
        let changes: Vec<_> =
            changes.filter(is_new).map(|(name, value)| (name.into(), value.into())).collect();
        self.env.extend(changes);
        Ok(())
    }

    /// What `ldd` says about a program.
    fn linked(&self, program: &Path) -> Option<String> {
        os::output_within(self.command("ldd").arg(program), QUERY_LIMIT).ok()
    }

    fn linked_mpi(&self, program: &Path) -> Option<Link> {
        let listing = self.linked(program)?;
        libraries(&listing).find_map(|(soname, library)| {
            Some(Link {
                family: Family::of_soname(soname, &listing)?,
                soname: soname.into(),
                library,
            })
        })
    }

    pub fn linked_mpi_library(&self, program: &Path) -> Option<PathBuf> {
        self.linked_mpi(program)?.library
    }

    /// The parts of HDF5 that a command's program links or, as with `env` and scripts, a program among its arguments.
    pub fn linked_hdf5(&self, words: &[OsString], directory: Option<&Path>) -> Vec<PathBuf> {
        let directory = directory.unwrap_or(".".as_ref());
        let arguments = words.iter().skip(1).filter(|word| directory.join(word).is_file()).take(4);
        let programs =
            words.iter().take(1).chain(arguments).flat_map(|word| self.which_from(word, directory));
        let listings: Vec<_> = programs.flat_map(|program| self.linked(&program)).collect();
        let linked = listings.iter().flat_map(|listing| libraries(listing));
        linked
            .filter(|(soname, _)| soname.starts_with("libhdf5"))
            .flat_map(|(_, file)| file)
            .collect()
    }
}

/// The name and the file of each library in what `ldd` has said.
fn libraries(listing: &str) -> impl Iterator<Item = (&str, Option<PathBuf>)> {
    listing.lines().filter_map(|line| {
        let (soname, place) = line.trim().split_once(" => ")?;
        Some((
            soname,
            place.rsplit_once(" (").and_then(|(path, _)| Path::new(path).canonicalize().ok()),
        ))
    })
}
