//! h5repro's own format.

use std::io::{self, BufWriter, Write};

use super::intake::Intake;
use super::lines::Lines;
use super::parse::quoted;
use super::{Ending, Format, MAX_RANKS, Malformed, Op, Trace};

const VERSION: u32 = 1;

/// The version, if this line is a header.
pub fn version(line: &str) -> Option<&str> {
    let mut words = line.split_ascii_whitespace();
    words.by_ref().take(2).eq(["h5repro", "trace"]).then(|| words.next().unwrap_or_default())
}

/// Reads on from the header, which is the current line.
pub fn read(mut lines: Lines) -> Result<Trace, Malformed> {
    let version = version(lines.words()).unwrap_or_default();
    match version.parse() {
        Ok(VERSION) => {}
        Ok(newer) if newer > VERSION => {
            let cause = format!(
                "this trace is of version {newer}, and needs a newer h5repro; this one reads version {VERSION}"
            );
            return Err(lines.blame(cause));
        }
        _ => return Err(lines.blame(format!("{} is not a version of the format", quoted(version)))),
    }
    if !lines.advance()? {
        return Err(lines.blame("the trace is cut: `ranks N` must follow"));
    }
    let ranks = match lines.split() {
        ("ranks", count) => count.trim().parse().ok().filter(|n| (1..=MAX_RANKS).contains(n)),
        _ => None,
    };
    let expected = || lines.blame(format!("expected `ranks N`, with N from 1 to {MAX_RANKS}"));
    let ranks = ranks.ok_or_else(expected)?;
    let mut intake = Intake::new(Format::Trace, ranks)?;
    while lines.advance()? {
        if !lines.has_newline() {
            check_last(&lines)?;
        }
        let (rank, text) = (lines.rank(ranks)?, lines.split().1);
        let op = text.parse().map_err(|cause| lines.blame(cause))?;
        intake.take(lines.place(), rank, op, text)?;
    }
    intake.finish(lines.place())
}

/// Checks a last line that has no newline, as an editor may leave it. A whole trace ends with an
/// ending, and no ending is the start of another, except in the digits of its code.
fn check_last(lines: &Lines) -> Result<(), Malformed> {
    match lines.split().1.parse() {
        Ok(Op::End(Ending::Abort { code } | Ending::Exit { code })) if code != 0 && lines.ends_in_a_word() => {
            Err(lines.blame(format!("the trace is cut, unless its last code really is {code}; if so, add a newline after it")))
        }
        Ok(Op::End(_)) => Ok(()),
        _ => Err(lines.blame("the trace is cut: its last line has no newline, and is not an ending such as finalize")),
    }
}

/// Writes the canonical form, if it is given each rank's operations together, in rank order.
pub struct Writer<W: Write>(BufWriter<W>);

impl<W: Write> Writer<W> {
    pub fn new(output: W, ranks: u32) -> io::Result<Self> {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        writeln!(output, "h5repro trace {VERSION}\nranks {ranks}")?;
        Ok(Self(output))
    }

    pub fn write(&mut self, rank: u32, op: &Op) -> io::Result<()> {
        writeln!(self.0, "{rank} {op}")
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
