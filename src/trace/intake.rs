//! Checks the operations that a reader finds, and makes a trace of them.

use std::collections::{BTreeMap, BTreeSet};

use super::channels::{Census, Handles};
use super::open_handles::Ledger;
use super::spool::{Spool, Track};
use super::{Ending, Format, Line, Malformed, Op, PORTABLE_TAG, Rank, Tallies, Trace};

struct Begun {
    file: String,
    ledger: Ledger,
    handles: Handles,
    track: Track,
    last_line: u64,
    ending: Option<Ending>,
}

pub struct Intake {
    format: Format,
    ranks: u32,
    begun: BTreeMap<u32, Begun>,
    census: Census,
    spool: Spool,
    operations: u64,
    tags: BTreeSet<u32>,
    unreplayable: Tallies,
    pub guesses: Tallies,
}

impl Intake {
    pub fn new(format: Format, ranks: u32) -> Result<Self, Malformed> {
        let spool = Spool::new().map_err(Malformed::spool)?;
        let (begun, census, tags, unreplayable, guesses) = Default::default();
        Ok(Self { format, ranks, begun, census, spool, operations: 0, tags, unreplayable, guesses })
    }

    /// Takes an operation, with a `text` that reads back as it.
    pub fn take(&mut self, line: Line, rank: u32, mut op: Op, text: &str) -> Result<(), Malformed> {
        let join = &mut |origin, key| self.census.join(origin, key, rank);
        let begun = self.begun.entry(rank).or_insert_with(|| Begun {
            file: line.file.into(),
            ledger: Ledger::new(rank, self.ranks),
            handles: Handles::new(rank, join),
            track: Track::default(),
            last_line: 0,
            ending: None,
        });
        if begun.file != line.file {
            return Err(line.blame(format!("the lines of rank {rank} are in {}", begun.file)));
        } else if begun.ending.is_some() {
            return Err(line.blame(format!("rank {rank} has ended, on line {}", begun.last_line)));
        } else if op == Op::End(Ending::Stuck) && begun.last_line == 0 {
            return Err(line.blame(format!("rank {rank} has made no call to be stuck in")));
        }
        begun.ledger.enter(&op).map_err(|cause| line.blame(cause))?;
        begun.handles.follow(&op, join);
        let has_room = self.tags.len() <= PORTABLE_TAG as usize;
        self.tags.extend(op.tags().map(|tag| *tag).filter(|&tag| has_room || tag <= PORTABLE_TAG));
        begun.last_line = line.number;
        self.spool.push(&mut begun.track, line.number, text).map_err(Malformed::spool)?;
        if let Op::End(ending) = op {
            begun.ending = Some(ending);
            return self.spool.flush(&mut begun.track).map_err(Malformed::spool);
        } else if let Op::Unreplayable { call } = op {
            self.unreplayable.count(&call, line);
        }
        self.operations += 1;
        Ok(())
    }

    /// Takes an operation that has no text yet.
    pub fn add(&mut self, line: Line, rank: u32, op: &Op) -> Result<(), Malformed> {
        self.take(line, rank, op.clone(), &op.to_string())
    }

    /// Makes the trace. `end` is the last line of the file that the user named.
    pub fn finish(mut self, end: Line) -> Result<Trace, Malformed> {
        let finish = |rank| match self.begun.remove(&rank) {
            Some(Begun { file, track, ending: Some(ending), last_line, .. }) => {
                Ok(Rank { file, track, ending, last_line })
            }
            Some(Begun { file, last_line, .. }) => Err(Line { file: &file, number: last_line }
                .blame(format!("the trace is cut: rank {rank} has no ending, such as finalize"))),
            None => Err(end.blame(format!("the trace is cut: it has nothing of rank {rank}"))),
        };
        let ranks = (0..self.ranks).map(finish).collect::<Result<_, _>>()?;
        let Self { format, census, spool, operations, tags, unreplayable, guesses, .. } = self;
        let channels = census.finish(self.ranks);
        Ok(Trace { format, operations, unreplayable, guesses, ranks, tags, channels, spool })
    }
}
