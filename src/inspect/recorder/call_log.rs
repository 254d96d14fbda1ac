//! Reads a rank's log of calls.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::decode_past;
use crate::evidence::call_log::{Event, Timed};
use crate::evidence::record::CallStack;
use crate::protocol::call_log::Buffer;
use crate::protocol::wire::Wire;

/// The events of a log, up to any that is cut short. A job may have more ranks than a process can have open files, so
/// the file is open only while a piece of it is read.
pub struct Events {
    path: PathBuf,
    piece: usize,
    /// A piece of the file, where that starts, and how much of it has been taken.
    bytes: Vec<u8>,
    offset: u64,
    taken: usize,
}

impl Events {
    /// Reads one of so many logs that are read at once.
    pub fn new(path: PathBuf, logs: usize) -> Self {
        Self {
            path,
            piece: ((64 << 20) / logs.max(1)).clamp(512, 64 << 10),
            bytes: Vec::new(),
            offset: 0,
            taken: 0,
        }
    }

    /// Reads on from the next event; `None` if that brings nothing new.
    fn refill(&mut self) -> Option<()> {
        let left =
            Some(self.bytes.len() - self.taken).filter(|&left| left <= size_of::<Buffer>())?;
        self.offset += std::mem::take(&mut self.taken) as u64;
        self.bytes.resize(left + self.piece, 0);
        let read =
            File::open(&self.path).and_then(|file| file.read_at(&mut self.bytes, self.offset));
        self.bytes.truncate(read.unwrap_or(0));
        (self.bytes.len() > left).then_some(())
    }
}

impl Iterator for Events {
    type Item = Timed;

    fn next(&mut self) -> Option<Timed> {
        loop {
            let mut rest = &self.bytes[self.taken..];
            if let Some(event) =
                u64::take(&mut rest).and_then(|time| Some((time, Event::take(&mut rest)?)))
            {
                self.taken = self.bytes.len() - rest.len();
                return Some(event);
            }
            self.refill()?;
        }
    }
}

/// What a log's callers stand for, and its lines of `/proc/self/maps`.
pub fn stacks_and_code(path: &Path) -> (BTreeMap<u64, CallStack>, Vec<u8>) {
    let (mut stacks, mut code) = (BTreeMap::new(), Vec::new());
    for (_, event) in Events::new(path.into(), 1) {
        match event {
            Event::CallStack { caller, record } => {
                stacks.extend(decode_past::call_stack(&mut &record[..]).map(|it| (caller, it)))
            }
            Event::Code { line } => code.extend(line),
            _ => {}
        }
    }
    (stacks, code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_of_any_size_are_read_across_pieces_up_to_the_damage() {
        let events: Vec<_> =
            (0..90).map(|n| (n, Event::Code { line: vec![b'x'; (n * n) as usize] })).collect();
        let (file, mut bytes) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
        events.iter().for_each(|event| event.put(&mut bytes));
        for tail in [&[7, 6, 100][..], &[0; 100_000]] {
            std::fs::write(&file, [&bytes, tail].concat()).unwrap();
            assert!(Events::new(file.path().into(), usize::MAX).eq(events.clone()));
        }
    }
}
