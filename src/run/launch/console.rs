//! A process's output, on its way to its log.
//!
//! A rank's goes through a pseudo-terminal, as under Open MPI's own launcher. Into a file, C, Python and
//! Fortran would all buffer it, and the last lines before a hang would never appear.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{OpenptyResult, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use super::bounded_log::Log;
use super::passthrough::Lines;
use crate::util::os::lock;

pub struct Console {
    shared: Arc<Shared>,
    /// Our end of each stream, and the thread that copies from it.
    streams: Vec<(OwnedFd, JoinHandle<()>)>,
}

struct Shared {
    log: Mutex<Log<File>>,
    /// Whether some output couldn't be passed on.
    has_lost: AtomicBool,
}

impl Console {
    pub fn new(log: File, vital: Option<String>) -> Self {
        let shared = Shared { log: Mutex::new(Log::new(log, vital)), has_lost: false.into() };
        Self { shared: Arc::new(shared), streams: Vec::new() }
    }

    /// Returns a terminal to write to; or, where none can be had, a pipe. An `outlet` gets every byte too.
    pub fn terminal(&mut self, outlet: Option<File>) -> io::Result<OwnedFd> {
        match terminal() {
            Ok(OpenptyResult { master, slave }) => self.follow(master, outlet).map(|()| slave),
            Err(_) => self.pipe(outlet),
        }
    }

    pub fn pipe(&mut self, outlet: Option<File>) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.follow(reader.into(), outlet).map(|()| writer.into())
    }

    fn follow(&mut self, ours: OwnedFd, outlet: Option<File>) -> io::Result<()> {
        let (shared, output) = (Arc::clone(&self.shared), ours.try_clone()?.into());
        let keeps_time = self.streams.is_empty();
        let copy = move || shared.copy(output, outlet.map(Lines::new), keeps_time);
        self.streams.push((ours, std::thread::spawn(copy)));
        Ok(())
    }

    /// Makes the log end with the last words.
    pub fn catch_up(&self) {
        lock(&self.shared.log).catch_up();
    }

    /// Whether a write has failed, as on a full disk.
    pub fn has_lost_output(&self) -> bool {
        self.shared.has_lost.load(Relaxed) || lock(&self.shared.log).has_failed()
    }

    /// Waits for the last of an ended process's output, but not for a daemon that it has left.
    pub fn drain(&mut self) {
        const PATIENCE: Duration = Duration::from_millis(500);
        let start = Instant::now();
        for (ours, copying) in self.streams.drain(..) {
            let left = PATIENCE.saturating_sub(start.elapsed()).as_millis() as u16;
            // With no event asked for, only the loss of the last writer is reported.
            if poll(&mut [PollFd::new(ours.as_fd(), PollFlags::empty())], left) == Ok(1) {
                let _ = copying.join();
            }
        }
        self.catch_up();
    }
}

impl Shared {
    fn copy(&self, mut output: File, mut outlet: Option<Lines<File>>, keeps_time: bool) {
        const TICK: Duration = Duration::from_secs(1);
        /// How long the start of a line waits for its end.
        const PROMPT: Duration = Duration::from_millis(50);
        let (mut buffer, mut ticked) = ([0; 16 << 10], Instant::now());
        let check = |passed: Option<io::Result<()>>| {
            self.has_lost.fetch_or(passed.is_some_and(|passed| passed.is_err()), Relaxed);
        };
        loop {
            let limit = if outlet.as_ref().is_some_and(Lines::is_in_line) { PROMPT } else { TICK };
            let mut wanted = [PollFd::new(output.as_fd(), PollFlags::POLLIN)];
            if poll(&mut wanted, limit.as_millis() as u16) != Ok(1) {
                check(outlet.as_mut().map(Lines::flush));
            } else {
                match output.read(&mut buffer) {
                    Ok(bytes @ 1..) => {
                        lock(&self.log).add(&buffer[..bytes]);
                        check(outlet.as_mut().map(|outlet| outlet.add(&buffer[..bytes])));
                    }
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    _ => return check(outlet.as_mut().map(Lines::flush)),
                }
            }
            if keeps_time && ticked.elapsed() >= TICK {
                lock(&self.log).pass_time(std::mem::replace(&mut ticked, Instant::now()).elapsed());
            }
        }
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
