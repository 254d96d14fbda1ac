//! Shows the ranks' output as it reaches their logs.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// A longer line is shown in parts.
const MAX_LINE: usize = 64 << 10;

/// Copies whole lines until `stop` closes, and then the rest.
pub fn follow(logs: Vec<PathBuf>, mut sink: impl Write, stop: &Receiver<()>) {
    let mut followed: Vec<_> = logs.into_iter().map(|path| (path, None, Vec::new())).collect();
    loop {
        let is_last =
            stop.recv_timeout(Duration::from_millis(50)) != Err(RecvTimeoutError::Timeout);
        for (path, reader, line) in &mut followed {
            *reader = reader.take().or_else(|| File::open(&path).ok().map(BufReader::new));
            let Some(reader) = reader else { continue };
            // No further than the log is long now, so that one rank can't drown the others.
            let length = reader.get_ref().metadata().map_or(0, |log| log.len());
            let read = std::io::Seek::stream_position(reader).unwrap_or(length);
            let mut fresh = std::io::Read::take(reader, length.saturating_sub(read));
            while fresh.read_until(b'\n', line).is_ok_and(|bytes| bytes > 0) {
                if line.ends_with(b"\n") || line.len() > MAX_LINE {
                    let _ = sink.write_all(&std::mem::take(line));
                }
            }
            if is_last && !line.is_empty() {
                let _ = sink.write_all(line).and_then(|()| sink.write_all(b"\n"));
            }
        }
        let _ = sink.flush();
        if is_last {
            return;
        }
    }
}
