//! What the launcher starts for a rank that may be on another host.
//!
//! ```text
//! launcher's daemon ── rank wrapper ── guard ── supervisor ── rank
//! ```
//!
//! The launcher can kill the rank wrapper as it likes. The guard is in a session of its own, outlives it,
//! and clears up on that host.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::getppid;

use super::{GuardSpec, Guarded, Halt, Invocation, Mailbox, guard};
use crate::system::cluster::scheduler;
use crate::util::os::Exit;

/// Has the job's name. It is set for the launcher, so a rank wrapper that lacks it lacks all h5repro's variables.
pub const MARK: &str = "H5REPRO_LAUNCH";

/// How the names start of the variables that describe a host or a login, and so stay behind.
const LOCAL: [&str; 8] = ["HOST", "TMP", "DISPLAY", "SSH_", "XDG_", "DBUS_", "PWD", "KRB5CCNAME"];
/// The same for those in which a launcher has the last word.
const LAUNCHERS: [&str; 7] = ["OMPI_", "OPAL_", "PMI", "PRTE_", "HYDRA_", "MPI_LOCAL", "SLURM"];

pub fn wrap_rank(mailbox: &Mailbox) -> Result<Exit> {
    let (daemon, terminated) = (getppid(), Arc::new(AtomicBool::new(false)));
    signal_hook::flag::register(Signal::SIGTERM as i32, Arc::clone(&terminated))?;
    scheduler::catch_warnings(&Arc::default())?;
    let spec = mailbox.await_rank_spec()?;
    let mut guard = Command::new(std::env::current_exe()?);
    guard.arg("guard-rank").arg(mailbox.trial());
    // Open MPI forwards none by itself, so another host would load other libraries.
    if std::env::var_os(MARK).is_none() {
        guard
            .envs(spec.inherited.into_iter().filter(|(name, _)| travels(name)))
            .env(MARK, spec.job);
    }
    let is_orphan = || getppid() != daemon;
    let cancelled = || terminated.load(Relaxed) || is_orphan();
    let mut guard = Guarded::spawn(guard, &cancelled)?;
    loop {
        match guard.sleep(Duration::from_millis(100)) {
            Ok(Some(exit)) => return Ok(exit),
            Ok(None) => {}
            Err(Halt::Failed(error)) => return Err(error.into()),
            // A host whose daemon has died says no last words, and is known by that to be the lost one.
            Err(Halt::Cancelled) if is_orphan() => {
                return Ok(guard.signal(guard::HANG_UP).map(|()| Exit::Code(1))?);
            }
            Err(Halt::Cancelled) => return Ok(Exit::Signal(Signal::SIGTERM as i32)),
        }
    }
}

fn travels(name: &OsStr) -> bool {
    let is_among = |starts: &[&str]| {
        starts.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    !(is_among(&LOCAL) || is_among(&LAUNCHERS) && std::env::var_os(name).is_some())
}

/// What a rank's guard starts.
pub fn guard_spec(trial: &Path) -> Result<GuardSpec> {
    let (program, arguments) =
        (std::env::current_exe()?.into(), vec!["supervise".into(), trial.into()]);
    let command =
        Invocation { program, arguments, env: Vec::new(), directory: OsString::from("/") };
    let grace = Mailbox::open(trial).await_rank_spec()?.grace;
    Ok(GuardSpec { command, session_variables: Vec::new(), is_gentle: true, grace })
}

/// What a supervisor has to mind where h5repro's own guard is out of reach.
pub(super) struct RankWrapper {
    dismissed: Arc<AtomicBool>,
    /// The number of the scheduler's last warning signal, or 0.
    warning: Arc<AtomicUsize>,
}

impl RankWrapper {
    pub fn new() -> Result<Self> {
        let (dismissed, warning) = Default::default();
        signal_hook::flag::register(Signal::SIGTERM as i32, Arc::clone(&dismissed))?;
        for signal in scheduler::WARNINGS {
            signal_hook::flag::register_usize(
                signal as i32,
                Arc::clone(&warning),
                signal as usize,
            )?;
        }
        Ok(Self { dismissed, warning })
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissed.load(Relaxed)
    }

    pub fn take_warning(&self) -> Option<Signal> {
        Signal::try_from(self.warning.swap(0, Relaxed) as i32).ok()
    }
}
