//! What a process has inherited: to be passed on whole, or to be given up.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::signal::{SigSet, Signal};

use super::CommandExt;

/// Rust ignores SIGPIPE before `main`, and gives a command the default action.
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: only asks, into a value for which all zeros are valid.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action
        };
        WAS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
    }
    note
};

/// Replaces this process by the command, which gets what this one got. Returns only if that fails.
pub fn become_command(command: &mut Command) -> io::Error {
    let ignored: &[Signal] =
        if WAS_SIGPIPE_IGNORED.load(Relaxed) { &[Signal::SIGPIPE] } else { &[] };
    command.ignoring(ignored).exec()
}

/// The descriptors that this process has beyond the standard ones.
pub struct Descriptors(Vec<i32>);

impl Descriptors {
    /// Call this before anything is opened.
    pub fn inherited() -> io::Result<Self> {
        let listed = std::fs::read_dir("/proc/self/fd")?.flatten();
        let mut all: Vec<i32> =
            listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        // One was the listing's own.
        all.retain(|&number| {
            number > 2 && std::fs::read_link(format!("/proc/self/fd/{number}")).is_ok()
        });
        Ok(Self(all))
    }

    /// Closes them, and standard input and output, so that nobody waits for this process to. It also gets the usual signals.
    pub fn give_up(self) -> io::Result<()> {
        // SAFETY: nothing in this process owns them; and the default action runs no code of ours.
        unsafe {
            self.0.into_iter().for_each(|number| _ = libc::close(number));
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
        SigSet::empty().thread_set_mask()?;
        let nothing = File::options().read(true).write(true).open("/dev/null")?;
        nix::unistd::dup2_stdin(&nothing)?;
        Ok(nix::unistd::dup2_stdout(&nothing)?)
    }
}
