//! Shows the ranks' output as it reaches their logs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// A longer line is shown in parts.
const MAX_LINE: usize = 64 << 10;
const TICK: Duration = Duration::from_millis(50);

struct Log {
    path: PathBuf,
    read: u64,
    line: Vec<u8>,
    /// When it was last seen to have grown, and last looked at.
    grew: Instant,
    looked: Instant,
}

/// Copies whole lines until `stop` closes, and then the rest.
///
/// A log that is silent is looked at less and less often, until all such together get one look a tick.
/// Rank 0's, which has most programs' output, is never left for long.
pub fn follow(logs: Vec<PathBuf>, mut sink: impl Write, stop: &Receiver<()>) {
    let (now, round) = (Instant::now(), TICK * logs.len() as u32);
    let log = |path| Log { path, read: 0, line: Vec::new(), grew: now, looked: now };
    let mut logs: Vec<_> = logs.into_iter().map(log).collect();
    loop {
        let is_last = stop.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
        for (rank, log) in logs.iter_mut().enumerate() {
            let (least, most) =
                if rank == 0 { (TICK, Duration::ZERO) } else { (round / 20, round) };
            let rest = (log.grew.elapsed() / 4).clamp(least, most.max(Duration::from_secs(1)));
            if is_last || log.looked.elapsed() >= rest {
                let _ = log.copy_to(&mut sink);
            }
            if is_last && !log.line.is_empty() {
                let _ = sink.write_all(&log.line).and_then(|()| sink.write_all(b"\n"));
            }
        }
        let _ = sink.flush();
        if is_last {
            return;
        }
    }
}

impl Log {
    /// It is opened afresh, which is when a network file system shows what another host has added.
    fn copy_to(&mut self, sink: &mut impl Write) -> io::Result<()> {
        self.looked = Instant::now();
        let mut file = File::open(&self.path)?;
        // No further than the log is long now, so that one rank can't drown the others.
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
                let _ = sink.write_all(&std::mem::take(&mut self.line));
            }
        }
        Ok(())
    }
}
