//! Traces of MPI communication: reading them, writing them, and matching their operations.
//!
//! The recorder's `trace` makes them, and `replay.c` carries them out.

mod channels;
mod from_plan;
mod intake;
mod lines;
pub mod matching;
mod merge;
mod op;
mod open_handles;
mod own_format;
mod parse;
mod simgrid;
mod spool;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::util::{Error, text};
use channels::Channels;
use lines::Lines;
pub use merge::Merger;
pub use op::{Ending, Op};
use own_format::Writer;
pub use simgrid::Exporter;
use spool::{Spool, Track};

/// The program that replays a trace in its canonical form.
pub const REPLAYER: &str = include_str!("replay.c");
/// The highest tag that every MPI must allow.
const PORTABLE_TAG: u32 = 32767;
const MAX_RANKS: u32 = *crate::scenario::RANKS.end() as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Trace,
    Simgrid,
}

/// Why a trace can't be read, as `FILE:LINE: cause` where one line is the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    fn spool(error: impl Display) -> Self {
        let directory = std::env::temp_dir();
        Self(format!("can't keep a copy of the trace in {}: {error}", directory.display()))
    }
}

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::Usage(malformed.0)
    }
}

/// Where an operation was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    pub file: &'a str,
    pub number: u64,
}

impl Line<'_> {
    fn blame(self, cause: impl Display) -> Malformed {
        Malformed(format!("{self}: {cause}"))
    }
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.number)
    }
}

/// How many lines are of each of some kinds, and where the first is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tallies(BTreeMap<String, Tally>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tally {
    lines: u64,
    first: String,
}

impl Tallies {
    pub fn count(&mut self, kind: &str, line: Line) {
        match self.0.get_mut(kind) {
            Some(tally) => tally.lines += 1,
            None => _ = self.0.insert(kind.into(), Tally { lines: 1, first: line.to_string() }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each kind, with its tally in brackets.
    pub fn described(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(kind, Tally { lines, first })| match lines {
            1 => format!("{kind} ({first})"),
            _ => format!("{kind} ({}, from {first})", text::count(*lines, "line")),
        })
    }
}

/// A whole and valid trace. Its operations stay on disk, in a copy of its own.
#[derive(Debug)]
pub struct Trace {
    pub format: Format,
    /// The number of operations of all ranks, without their endings.
    pub operations: u64,
    /// The calls that can't be replayed, by name.
    pub unreplayable: Tallies,
    /// What the format left open, and how it was taken.
    pub guesses: Tallies,
    ranks: Vec<Rank>,
    /// All portable tags that are in use, and as many others as could take their places.
    tags: BTreeSet<u32>,
    channels: Channels,
    spool: Spool,
}

#[derive(Debug)]
struct Rank {
    file: String,
    track: Track,
    ending: Ending,
    last_line: u64,
}

/// The format that a file starts in, if it is a trace's. A pipe is left unread.
pub fn format_of(path: &Path) -> Option<Format> {
    let lines = path.is_file().then(|| first_line(path))?.ok()?;
    match own_format::version(lines.words()) {
        Some(_) => Some(Format::Trace),
        None => simgrid::starts_one(&lines).then_some(Format::Simgrid),
    }
}

fn first_line(path: &Path) -> Result<Lines, Malformed> {
    let mut lines = Lines::open(path)?;
    if lines.advance()? { Ok(lines) } else { Err(lines.blame("the trace is cut: it is empty")) }
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, Malformed> {
        match format_of(path) {
            Some(Format::Simgrid) => simgrid::read(path),
            _ => own_format::read(first_line(path)?),
        }
    }

    pub fn ranks(&self) -> u32 {
        self.ranks.len() as u32
    }

    pub fn ending(&self, rank: u32) -> Ending {
        self.ranks[rank as usize].ending
    }

    /// The ranks whose lines end in this way.
    pub fn ranks_ending(&self, ending: Ending) -> Vec<u32> {
        (0..self.ranks()).filter(|&rank| self.ending(rank) == ending).collect()
    }

    fn line(&self, rank: u32, number: u64) -> Line<'_> {
        Line { file: &self.ranks[rank as usize].file, number }
    }

    /// A rank's operations with their lines' numbers. The last is its ending.
    fn ops(&self, rank: u32) -> impl Iterator<Item = Result<(u64, Op), Malformed>> {
        let mut records = self.spool.read(&self.ranks[rank as usize].track);
        std::iter::from_fn(move || {
            let record = records.next().map_err(Malformed::spool).transpose()?;
            Some(record.and_then(|(line, text)| Ok((line, text.parse().map_err(Malformed)?))))
        })
    }

    pub fn write_canonical(&self, output: impl Write) -> io::Result<()> {
        self.write(output, &BTreeMap::new())
    }

    /// Writes the trace with unused tags in place of the tags that not every MPI allows, as far as
    /// there are any.
    pub fn write_portable(&self, output: impl Write) -> io::Result<()> {
        let spare = (0..=PORTABLE_TAG).rev().filter(|tag| !self.tags.contains(tag));
        self.write(output, &self.tags.range(PORTABLE_TAG + 1..).copied().zip(spare).collect())
    }

    fn write(&self, output: impl Write, new_tags: &BTreeMap<u32, u32>) -> io::Result<()> {
        let mut writer = Writer::new(output, self.ranks())?;
        for rank in 0..self.ranks() {
            for numbered in self.ops(rank) {
                let (_, mut op) = numbered.map_err(io::Error::other)?;
                op.tags().for_each(|tag| *tag = new_tags.get(tag).copied().unwrap_or(*tag));
                writer.write(rank, &op)?;
            }
        }
        writer.finish()
    }
}
