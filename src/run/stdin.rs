//! Gives h5repro's standard input to a program, as a launcher gives it to rank 0.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::{getpgrp, read, tcgetpgrp};

use crate::util::os::lock;

const TICK: Duration = Duration::from_millis(100);

/// What has been read so far. It is read only as a trial takes it, since it may never end.
static INPUT: Mutex<Input> = Mutex::new(Input { bytes: Vec::new(), has_ended: false });

struct Input {
    bytes: Vec<u8>,
    has_ended: bool,
}

/// The standard input of a trial's launcher. Each trial gets all that is piped in; what is typed reaches
/// only a trial that `is_alone`.
pub fn for_trial(is_alone: bool) -> io::Result<Stdio> {
    match (io::stdin().is_terminal(), is_alone) {
        (true, false) => Ok(Stdio::null()),
        (false, true) => Ok(Stdio::inherit()),
        // A launcher won't read a terminal from another session.
        _ => {
            let (reader, writer) = io::pipe()?;
            std::thread::spawn(move || feed(writer));
            Ok(reader.into())
        }
    }
}

/// Ends with the input, or when the job is gone.
fn feed(mut pipe: PipeWriter) -> io::Result<()> {
    let (stdin, mut given) = (io::stdin(), 0);
    loop {
        let (next, has_ended) = {
            let mut input = lock(&INPUT);
            if given == input.bytes.len() && !input.has_ended {
                input.read_what_is_there(stdin.as_fd());
            }
            (
                input.bytes[given..].iter().take(64 << 10).copied().collect::<Vec<_>>(),
                input.has_ended,
            )
        };
        pipe.write_all(&next)?;
        given += next.len();
        if next.is_empty() {
            // With no event asked for, only the loss of the reader is reported.
            let mut wanted = vec![PollFd::new(pipe.as_fd(), PollFlags::empty())];
            let may_read = is_ours(stdin.as_fd());
            wanted.extend(may_read.then(|| PollFd::new(stdin.as_fd(), PollFlags::POLLIN)));
            if has_ended
                || poll(&mut wanted, TICK.as_millis() as u8).is_ok()
                    && wanted[0].any() == Some(true)
            {
                return Ok(());
            }
        }
    }
}

impl Input {
    fn read_what_is_there(&mut self, stdin: BorrowedFd) {
        let mut buffer = [0; 16 << 10];
        if is_ours(stdin) && poll(&mut [PollFd::new(stdin, PollFlags::POLLIN)], 0u8) == Ok(1) {
            match read(stdin, &mut buffer) {
                Ok(bytes @ 1..) => self.bytes.extend(&buffer[..bytes]),
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                _ => self.has_ended = true,
            }
        }
    }
}

/// Whether h5repro may read its standard input. A process that reads its terminal from the background is stopped.
fn is_ours(stdin: BorrowedFd) -> bool {
    tcgetpgrp(stdin).ok().is_none_or(|foreground| foreground == getpgrp())
}
