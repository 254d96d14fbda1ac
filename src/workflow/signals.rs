//! What each signal to h5repro does.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nix::sys::signal::Signal;
use signal_hook::flag::register;

use crate::system::cluster::scheduler;
use crate::util::ExitStatus;
use crate::util::os::{self, lock, signals};

/// Those that launchers pass on to their ranks.
const FORWARDED: [Signal; 3] = [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];

/// The flag of each command that has started.
static INTERRUPTS: Mutex<Vec<Arc<AtomicBool>>> = Mutex::new(Vec::new());

/// Interrupts the commands that `work` starts, once its time is up.
pub fn within<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
    const AGAIN: Duration = Duration::from_millis(100);
    let earlier = lock(&INTERRUPTS).len();
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut wait = limit;
            while ended.recv_timeout(wait) == Err(mpsc::RecvTimeoutError::Timeout) {
                lock(&INTERRUPTS)[earlier..].iter().for_each(|flag| flag.store(true, Relaxed));
                wait = AGAIN;
            }
        });
        work()
    })
}

/// The first Ctrl-C sets the flag, and the second ends the program; guards clear up in any case. A
/// scheduler's warning is taken for the first.
pub fn catch_interrupts() -> anyhow::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    catch(&interrupted, &interrupted, false)?;
    Ok(interrupted)
}

/// Sets one flag at an interrupt, and another at a scheduler's warning. If it `forwards`, the ranks get each signal
/// that is neither.
pub fn catch(
    interrupted: &Arc<AtomicBool>,
    warned: &Arc<AtomicBool>,
    forwards: bool,
) -> anyhow::Result<()> {
    lock(&INTERRUPTS).push(Arc::clone(interrupted));
    signals::end_at_second(Signal::SIGINT, ExitStatus::Interrupted as i32)?;
    let hangup = (!os::is_ignored(Signal::SIGHUP)).then_some(Signal::SIGHUP);
    for signal in [Signal::SIGINT].into_iter().chain(hangup) {
        register(signal as i32, Arc::clone(interrupted))?;
    }
    // There it is the last warning, and SIGKILL follows after some seconds.
    let is_scheduled = scheduler::is_in_allocation();
    register(Signal::SIGTERM as i32, Arc::clone(if is_scheduled { warned } else { interrupted }))?;
    scheduler::watch_time_limit(Arc::clone(warned));

    let is_warning = |signal: &Signal| {
        scheduler::WARNINGS.contains(signal)
            && (is_scheduled || !forwards || !FORWARDED.contains(signal))
    };
    for signal in scheduler::WARNINGS.into_iter().filter(is_warning) {
        register(signal as i32, Arc::clone(warned))?;
    }
    let mut forwarded = FORWARDED.into_iter().filter(|signal| forwards && !is_warning(signal));
    Ok(forwarded.try_for_each(signals::catch)?)
}

/// Makes Ctrl-Z stop the ranks too. It is for a run of one trial.
pub fn forward_suspension() -> io::Result<()> {
    if os::is_ignored(Signal::SIGTSTP) { Ok(()) } else { signals::catch(Signal::SIGTSTP) }
}
