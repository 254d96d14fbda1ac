//! The way from a rank's standard output and error to h5repro's own, for a program that runs once.
//!
//! It bypasses the launcher, which would add words of its own, and drop the last of the ranks' when its
//! job is ended.

use std::fs::File;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::Mailbox;
use crate::util::os::Identity;

/// A pipe takes so much at once, without mixing it with another writer's.
const ATOMIC: usize = libc::PIPE_BUF;

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}

/// h5repro, and its descriptors of a pipe for each stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outlet {
    pub reader: Option<Identity>,
    pub pipes: [i32; 2],
}

impl Outlet {
    /// The pipe; or, on another host, a file that h5repro follows.
    pub(super) fn open(&self, stream: Stream, mailbox: &Mailbox, rank: u32) -> io::Result<File> {
        let pipe = self.reader.as_ref().and_then(|it| it.descriptor(self.pipes[stream as usize]));
        match pipe.and_then(|pipe| File::options().write(true).open(pipe).ok()) {
            Some(pipe) => Ok(pipe),
            None => File::create(mailbox.spool(rank, stream)),
        }
    }
}

/// Writes whole lines, so that ranks don't break into each other's.
pub(super) struct Lines<W> {
    sink: W,
    pending: Vec<u8>,
}

impl<W: Write> Lines<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, pending: Vec::new() }
    }

    pub fn add(&mut self, output: &[u8]) -> io::Result<()> {
        self.pending.extend(output);
        let (mut rest, mut result) = (&self.pending[..], Ok(()));
        while let Some(end) = memchr::memrchr(b'\n', &rest[..rest.len().min(ATOMIC)])
            .map(|newline| newline + 1)
            .or((rest.len() >= ATOMIC).then_some(ATOMIC))
        {
            result = result.and(self.sink.write_all(&rest[..end]));
            rest = &rest[end..];
        }
        self.pending = rest.into();
        result
    }

    pub fn is_in_line(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Writes the start of a line, such as a prompt.
    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(&std::mem::take(&mut self.pending))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Writes(Vec<Vec<u8>>);

    impl Write for Writes {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(bytes.into());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn every_byte_is_passed_on_and_only_long_lines_are_split(
            lengths in vec(prop_oneof![0..90usize, 4000..9000usize], 1..12),
            chunk in 50..20_000usize,
        ) {
            let output = crate::util::text::join(lengths.iter().map(|&length| "x".repeat(length)), "\n");
            let mut lines = Lines::new(Writes::default());
            output.as_bytes().chunks(chunk).try_for_each(|chunk| lines.add(chunk))?;
            for write in &lines.sink.0 {
                prop_assert!(write.len() <= ATOMIC);
                prop_assert!(write.ends_with(b"\n") || (write.len() == ATOMIC && !write.contains(&b'\n')));
            }
            lines.flush()?;
            prop_assert_eq!(lines.sink.0.concat(), output.as_bytes());
        }
    }
}
