//! Passes the ranks' standard output and error on, byte for byte.

use std::fs::File;
use std::io::ErrorKind::{BrokenPipe, Interrupted, WouldBlock};
use std::io::{self, BufRead, BufReader, PipeReader, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use crate::run::launch::{Mailbox, Outlet, Stream};
use crate::util::os::Identity;

/// A longer line is shown in parts.
const MAX_LINE: usize = 64 << 10;
const TICK: Duration = Duration::from_millis(50);

/// Where the ranks' standard output is shown. Their standard error goes to h5repro's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    Stdout,
    Stderr,
}

/// Passes output on while `launch` runs. Also returns the first
/// error in writing it, other than that the reader has had enough.
pub fn during<T>(
    echo: Echo,
    (mailbox, ranks): (&Mailbox, u32),
    launch: impl FnOnce(Outlet) -> T,
) -> io::Result<(T, Option<io::Error>)> {
    let sink = |stream| {
        let own = match (stream, echo) {
            (Stream::Stdout, Echo::Stdout) => io::stdout().as_fd().try_clone_to_owned(),
            _ => io::stderr().as_fd().try_clone_to_owned(),
        };
        own.map(|own| Sink { file: own.into(), error: None })
    };
    std::thread::scope(|scope| {
        let (mut ends, mut threads) = (Vec::new(), Vec::new());
        for stream in Stream::BOTH {
            let ((reader, writer), (running, ended)) = (io::pipe()?, channel());
            let (done, stop) = io::pipe()?;
            let spools = (0..ranks).map(|rank| mailbox.spool(rank, stream)).collect();
            let (mut near, mut far) = (sink(stream)?, sink(stream)?);
            threads.push(scope.spawn(move || {
                relay(reader, &mut near, &done);
                near.error
            }));
            threads.push(scope.spawn(move || {
                follow(spools, &mut far, &ended);
                far.error
            }));
            ends.push((writer, stop, running));
        }
        let pipes = [0, 1].map(|at| ends[at].0.as_raw_fd());
        let result = launch(Outlet { reader: Identity::own().cloned(), pipes });
        drop(ends);
        let mut errors =
            threads.into_iter().flat_map(|it| it.join().expect("a panic ends the program"));
        Ok((result, errors.find(|error| error.kind() != BrokenPipe)))
    })
}

/// One of h5repro's own streams. The job goes on if that can't be written.
struct Sink {
    file: File,
    error: Option<io::Error>,
}

impl Sink {
    fn put(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.file.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                // Another program may have left a shared terminal or pipe non-blocking.
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                    let _ = poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], 100u8);
                }
                Err(error) => return self.error = self.error.take().or(Some(error)),
            }
        }
    }
}

/// Copies until `done` closes and the pipe is empty. A job that is held keeps the pipe open.
fn relay(mut pipe: PipeReader, sink: &mut Sink, done: &PipeReader) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let mut wanted =
            [pipe.as_fd(), done.as_fd()].map(|end| PollFd::new(end, PollFlags::POLLIN));
        if poll(&mut wanted, None::<u8>).is_err() {
            continue;
        }
        let has_more = wanted[0].any() == Some(true);
        match has_more.then(|| pipe.read(&mut buffer)) {
            Some(Ok(bytes @ 1..)) => sink.put(&buffer[..bytes]),
            _ => return,
        }
    }
}

/// The file to which a rank on another host adds one stream.
struct Spool {
    path: PathBuf,
    read: u64,
    line: Vec<u8>,
    /// When it was last seen to have grown, and last looked at.
    grew: Instant,
    looked: Instant,
}

/// Copies whole lines until `stop` closes, and then the rest.
///
/// A file that is silent is looked at less and less often, until all such together get one look a tick.
/// Rank 0's, which has most programs' output, is never left for long.
fn follow(spools: Vec<PathBuf>, sink: &mut Sink, stop: &Receiver<()>) {
    let (now, round) = (Instant::now(), TICK * spools.len() as u32);
    let spool = |path| Spool { path, read: 0, line: Vec::new(), grew: now, looked: now };
    let mut spools: Vec<_> = spools.into_iter().map(spool).collect();
    loop {
        let is_last = stop.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
        for (rank, spool) in spools.iter_mut().enumerate() {
            let (least, most) =
                if rank == 0 { (TICK, Duration::ZERO) } else { (round / 20, round) };
            let rest = (spool.grew.elapsed() / 4).clamp(least, most.max(Duration::from_secs(1)));
            if is_last || spool.looked.elapsed() >= rest {
                let _ = spool.copy_to(sink);
            }
            if is_last {
                sink.put(&spool.line);
            }
        }
        if is_last {
            return;
        }
    }
}

impl Spool {
    /// Passes on what is new in the file. That is opened afresh, which is when a network file system shows what
    /// another host has added.
    fn copy_to(&mut self, sink: &mut Sink) -> io::Result<()> {
        self.looked = Instant::now();
        let mut file = File::open(&self.path)?;
        // No further than the file is long now, so that one rank can't drown the others.
        let Some(added @ 1..) = file.metadata()?.len().checked_sub(self.read) else {
            return Ok(());
        };
        file.seek(SeekFrom::Start(self.read))?;
        self.grew = self.looked;
        let mut fresh = BufReader::new(file.take(added));
        while let bytes @ 1.. =
            fresh.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut self.line)?
        {
            self.read += bytes as u64;
            if self.line.ends_with(b"\n") || self.line.len() >= MAX_LINE {
                sink.put(&std::mem::take(&mut self.line));
            }
        }
        Ok(())
    }
}
