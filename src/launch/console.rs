//! A rank's output, on its way to its log.
//!
//! It goes through a pseudo-terminal, as under Open MPI's own launcher. Into a file, C, Python and
//! Fortran would all buffer it, and the last lines before a hang would never appear.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{OpenptyResult, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

/// Closes when the copying has ended.
pub struct Console(Receiver<()>);

impl Console {
    /// Returns what the rank should write to. Where no terminal can be had, that is the log.
    pub fn open(log: &Path) -> io::Result<(Self, OwnedFd)> {
        let mut log = File::create(log)?;
        let (copying, ended) = channel();
        let Ok(OpenptyResult { master, slave }) = terminal() else {
            return Ok((Self(ended), log.into()));
        };
        std::thread::spawn(move || {
            // The rank must never block because its log can't be written.
            let mut master = File::from(master);
            let _ = io::copy(&mut master, &mut log);
            let _ = io::copy(&mut master, &mut io::sink());
            drop(copying);
        });
        Ok((Self(ended), slave))
    }

    /// Waits for the last of an ended rank's output. A daemon of the rank's could delay that for ever.
    pub fn drain(&self) {
        let _ = self.0.recv_timeout(Duration::from_millis(500));
    }
}

fn terminal() -> nix::Result<OpenptyResult> {
    let pair = openpty(None, None)?;
    let mut settings = tcgetattr(&pair.slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&pair.slave, SetArg::TCSANOW, &settings)?;
    for end in [&pair.master, &pair.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok(pair)
}
