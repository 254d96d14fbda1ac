//! Makes one trace of the logs that the ranks' recorders have written.

use std::io::{self, BufRead, Read, Write};

use super::lines::MAX_LINE_BYTES;
use super::open_handles::Ledger;
use super::own_format::Writer;
use super::{Ending, Line, Op, Tallies};

pub struct Merger<'a, W: Write> {
    name: &'a str,
    writer: Writer<W>,
    ranks: u32,
    /// The rank whose log comes next, and the lines written so far.
    rank: u32,
    lines: u64,
    pub operations: u64,
    pub unreplayable: Tallies,
}

impl<'a, W: Write> Merger<'a, W> {
    pub fn new(name: &'a str, output: W, ranks: u32) -> io::Result<Self> {
        let (writer, unreplayable) = (Writer::new(output, ranks)?, Tallies::default());
        Ok(Self { name, writer, ranks, rank: 0, lines: 2, operations: 0, unreplayable })
    }

    /// Adds the next rank. Unless its log ends in `finalize`, the `gap` and the `ending` follow. It can be
    /// `stuck` only in a call that its log shows under way.
    pub fn add(
        &mut self,
        mut log: impl BufRead,
        gap: Option<&str>,
        ending: Ending,
    ) -> io::Result<()> {
        let (mut ledger, mut line) = (Ledger::new(self.rank, self.ranks), Vec::new());
        let ending = loop {
            line.clear();
            log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            line.truncate(memchr::memchr(0, &line).unwrap_or(line.len()));
            let (text, has_returned) = (String::from_utf8_lossy(&line), line.ends_with(b"\n"));
            let op = match text.split_whitespace().next() {
                Some(verb) if !verb.starts_with('#') => {
                    // MPI has refused the same call in the program, as for a rank that isn't there.
                    let refused = || Op::Unreplayable { call: format!("invalid_{}", plain(verb)) };
                    let op = text.parse().and_then(|op| ledger.enter(&op).map(|()| op));
                    Some(op.unwrap_or_else(|_| refused()))
                }
                _ => None,
            };
            match &op {
                Some(Op::End(ending)) => break *ending,
                op => op.iter().try_for_each(|op| self.write(op))?,
            }
            if !has_returned {
                gap.iter()
                    .try_for_each(|&call| self.write(&Op::Unreplayable { call: call.into() }))?;
                let is_in_call = op.is_some() && gap.is_none();
                break if ending == Ending::Stuck && !is_in_call {
                    Ending::Stopped
                } else {
                    ending
                };
            }
        };
        self.write(&Op::End(ending))?;
        self.rank += 1;
        Ok(())
    }

    fn write(&mut self, op: &Op) -> io::Result<()> {
        self.lines += 1;
        self.operations += u64::from(!matches!(op, Op::End(_)));
        if let Op::Unreplayable { call } = op {
            self.unreplayable.count(call, Line { file: self.name, number: self.lines });
        }
        self.writer.write(self.rank, op)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.writer.finish()
    }
}

/// A verb made safe to print, since a rank with a wild pointer can write anything in its log.
fn plain(verb: &str) -> String {
    verb.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').take(32).collect()
}
