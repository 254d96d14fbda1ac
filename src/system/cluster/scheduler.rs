//! How a scheduler lets a job know that its time is nearly up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::signal::Signal;

use super::slurm;

/// What Slurm's `--signal` is mostly given, and what LSF and Grid Engine send.
pub const WARNINGS: [Signal; 3] = [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGXCPU];
/// Enough to collect the evidence, and little to take from a job that might yet finish.
const MARGIN: Duration = Duration::from_secs(20);

/// Whether this process is in a job of Slurm, PBS, LSF, Grid Engine or Flux.
pub fn is_in_allocation() -> bool {
    let variables = [slurm::JOB_VARIABLE, "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE", "FLUX_JOB_ID"];
    variables.iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// Sets the flag at any of the [`WARNINGS`].
pub fn catch_warnings(flag: &Arc<AtomicBool>) -> std::io::Result<()> {
    WARNINGS.iter().try_for_each(|&signal| {
        signal_hook::flag::register(signal as i32, Arc::clone(flag)).map(drop)
    })
}

/// Sets the flag shortly before the limit of the Slurm job that this process is in.
///
/// Slurm is asked for the time left, which no clock here can get wrong; and asked again, since a limit
/// can be changed.
pub fn watch_time_limit(flag: Arc<AtomicBool>) {
    const RECHECK: Duration = Duration::from_secs(600);
    let Some(id) = slurm::allocation() else { return };
    std::thread::spawn(move || {
        loop {
            let own = slurm::jobs(&id).into_iter().flatten().find(|job| job.id == id);
            match own.and_then(|job| job.time_left) {
                Some(left) if left <= MARGIN => return flag.store(true, Relaxed),
                Some(left) => std::thread::sleep((left - MARGIN).min(RECHECK)),
                None => std::thread::sleep(RECHECK),
            }
        }
    });
}
