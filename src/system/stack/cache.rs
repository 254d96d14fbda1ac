//! The stacks that h5repro has installed or built.
//!
//! Neither kind can be moved, so each is made in its place, and is finished when its label is there.
//! Whoever makes or removes one holds its lock alone; those who use it share the lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;

use super::Requester;
use crate::util::os::{self, Exit};
use crate::util::{Error, MissingRequirement};

const LABEL: &str = "h5repro-stack";

pub fn root() -> Result<PathBuf, MissingRequirement> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
    let root = variable("H5REPRO_CACHE").or(shared.map(|shared| shared.join("h5repro")));
    root.and_then(|root| std::path::absolute(root).ok())
        .ok_or_else(|| unwritable("there is no home directory".into()))
}

fn unwritable(problem: String) -> MissingRequirement {
    MissingRequirement {
        problem,
        remedy: "Name a directory for stacks: export H5REPRO_CACHE=DIR".into(),
    }
}

/// One stack's place in the cache. Its lock and its log are beside its directory.
pub struct Slot {
    pub directory: PathBuf,
    lock: File,
}

/// A step in the making of a stack, which writes to its log.
pub type RunLogged<'a> = &'a dyn Fn(&str, &mut Command) -> Result<(), Error>;

impl Slot {
    fn open(key: &str) -> Result<Self, MissingRequirement> {
        let stacks = root()?.join("stacks");
        let lock = fs::create_dir_all(&stacks).and_then(|()| {
            File::options().create(true).append(true).open(stacks.join(format!("{key}.lock")))
        });
        let lock = lock
            .map_err(|error| unwritable(format!("can't write in {}: {error}", stacks.display())))?;
        Ok(Self { directory: stacks.join(key), lock })
    }

    /// Has `make` fill the directory, unless that has been done. It stays for as long as the slot lives.
    pub fn get(
        key: &str,
        name: &str,
        requester: &Requester,
        make: impl Fn(&Path, RunLogged) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let slot = Self::open(key)?;
        let mut has_said = false;
        loop {
            let has = |locked: Result<(), TryLockError>| match locked {
                Ok(()) => Ok(true),
                Err(TryLockError::WouldBlock) => Ok(false),
                Err(TryLockError::Error(error)) => {
                    Err(unwritable(format!("can't lock {}: {error}", slot.directory.display())))
                }
            };
            if has(slot.lock.try_lock_shared())? && slot.name().is_some() {
                return Ok(slot);
            }
            let _ = slot.lock.unlock();
            if has(slot.lock.try_lock())? {
                let made =
                    if slot.name().is_some() { Ok(()) } else { slot.fill(name, requester, &make) };
                let _ = slot.lock.unlock();
                made?;
                continue;
            } else if !std::mem::replace(&mut has_said, true) {
                (requester.notice)(&format!("waiting for another run to make {name}"));
            }
            requester.check()?;
            // Two that wait mustn't keep each other out in step.
            std::thread::sleep(Duration::from_millis(100 + u64::from(std::process::id() % 50)));
        }
    }

    fn fill(
        &self,
        name: &str,
        requester: &Requester,
        make: &impl Fn(&Path, RunLogged) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let log = self.log();
        (requester.notice)(&format!("making {name}; its log is {}", log.display()));
        self.clear()
            .and_then(|()| File::create(&log))
            .with_context(|| format!("can't write {}", log.display()))?;
        let run_logged = |what: &str, command: &mut Command| {
            let ended = os::run_logged(command, &log, &|| requester.check().is_err());
            requester.check()?;
            let how = match ended {
                Ok(Exit::Code(0)) => return Ok(()),
                Ok(_) => format!("failed:\n{}", os::tail(&log)),
                Err(error) => format!("needs {}: {error}", command.get_program().display()),
            };
            Err(MissingRequirement {
                problem: format!("{what} {name} {how}"),
                remedy: format!("The log is {}", log.display()),
            }
            .into())
        };
        make(&self.directory, &run_logged).inspect_err(|_| drop(self.clear()))?;
        Ok(os::write_atomically(&self.directory.join(LABEL), name.as_bytes())
            .context("can't label the stack")?)
    }

    fn log(&self) -> PathBuf {
        self.directory.with_added_extension("log")
    }

    /// The label goes first, so that what is half removed counts as unfinished.
    fn clear(&self) -> io::Result<()> {
        let _ = fs::remove_file(self.directory.join(LABEL));
        fs::remove_dir_all(&self.directory)
            .or_else(|error| if self.directory.exists() { Err(error) } else { Ok(()) })
    }

    /// What `--stack` called it; `None` unless it is finished.
    pub fn name(&self) -> Option<String> {
        fs::read_to_string(self.directory.join(LABEL)).ok()
    }

    /// Every slot that has a directory, finished or not.
    pub fn all() -> Result<Vec<Self>, MissingRequirement> {
        let entries = fs::read_dir(root()?.join("stacks")).into_iter().flatten().flatten();
        let mut keys: Vec<_> = entries
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".lock")?.to_owned()))
            .collect();
        keys.retain(|key| key.starts_with("conda-hdf5") || key.starts_with("source-"));
        keys.sort();
        let slots = keys.iter().map(|key| Self::open(key)).collect::<Result<Vec<_>, _>>()?;
        Ok(slots.into_iter().filter(|slot| slot.directory.exists()).collect())
    }

    /// Returns false if a run is using it.
    pub fn remove(&self) -> io::Result<bool> {
        match self.lock.try_lock() {
            Ok(()) => self.clear().inspect(|()| drop(fs::remove_file(self.log()))).map(|()| true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
