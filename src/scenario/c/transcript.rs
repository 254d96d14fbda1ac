//! Reads what a rank of an exported program has printed as the events that the worker would report.

use std::io::{BufRead, Read};

use crate::evidence::event::{Damage, Event, FailedStep, Stage};

/// The most bytes of a line that are read.
const MAX_LINE_BYTES: u64 = 1 << 16;

/// How a rank starts each line of its own.
pub fn lead(rank: u32) -> String {
    format!("rank {rank}: ")
}

/// Whether this output, from any program, ends as an exported one does when something was wrong.
pub fn reports_errors(rank: u32, output: &str) -> bool {
    output.lines().any(|line| line == lead(rank) + "done, with errors")
}

pub fn events(rank: u32, mut output: impl BufRead) -> Vec<Event> {
    let (mut transcript, lead) = (Transcript::default(), lead(rank));
    let (mut events, mut line) = (Vec::new(), Vec::new());
    while (&mut output)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .is_ok_and(|bytes| bytes > 0)
    {
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_end_matches(['\r', '\n']);
        match text.strip_prefix(&lead) {
            Some(own) => events.extend(transcript.event(own)),
            None => transcript.note_hdf5_error(text),
        }
        line.clear();
    }
    events
}

#[derive(Default)]
struct Transcript {
    /// The innermost entry of the last error stack that HDF5 printed.
    reason: Option<String>,
    class: String,
    is_reading_back: bool,
}

impl Transcript {
    fn note_hdf5_error(&mut self, line: &str) {
        if let Some((_, reason)) =
            line.strip_prefix("  #").and_then(|entry| entry.split_once("(): "))
        {
            self.reason = Some(reason.into());
        } else if let Some(class) = line.strip_prefix("    minor: ") {
            self.class = class.into();
        }
    }

    fn event(&mut self, line: &str) -> Option<Event> {
        if line == "reading the data back" {
            self.is_reading_back = true;
            None
        } else if line.starts_with("done") {
            Some(Event::Finished)
        } else if line.starts_with("too little memory") || line.starts_with("there is no ") {
            Some(Event::Unusable(line.into()))
        } else if let Some(rest) = line.strip_prefix("injected fault ") {
            Some(Event::Struck(rest.split_once(':')?.0.parse::<usize>().ok()?.checked_sub(1)?))
        } else if let Some(rest) = line.strip_prefix("read back ") {
            let [elements, blocks, _] = fields(rest, [" elements; ", " blocks were wrong"])?;
            Some(Event::Verified {
                elements: elements.parse().ok()?,
                damaged_blocks: blocks.parse().ok()?,
            })
        } else if let Some(rest) = line.strip_prefix("wrong data, ") {
            damage(rest).map(Event::Damaged)
        } else if let Some([call, object, class, text]) =
            fields(line, [" failed on ", " with MPI_ERR_", ": "])
                .filter(|_| line.starts_with("MPI_"))
        {
            Some(Event::Failed(FailedStep::of_mpi(call, object, &format!("MPI_ERR_{class}"), text)))
        } else {
            let [call, object] = fields(line, [" failed on "])?;
            let reason = self.reason.take().unwrap_or(FailedStep::NO_REASON.into());
            let failed = FailedStep {
                call: call.into(),
                object: object.into(),
                class: std::mem::take(&mut self.class),
                reason,
            };
            Some(if self.is_reading_back {
                Event::Unreadable(failed)
            } else {
                Event::Failed(failed)
            })
        }
    }
}

/// The text before each of the `joints`, and after the last.
fn fields<'a, const JOINTS: usize, const FIELDS: usize>(
    mut text: &'a str,
    joints: [&str; JOINTS],
) -> Option<[&'a str; FIELDS]> {
    let mut fields = Vec::new();
    for joint in joints {
        let (field, rest) = text.split_once(joint)?;
        fields.push(field);
        text = rest;
    }
    fields.push(text);
    fields.try_into().ok()
}

fn damage(line: &str) -> Option<Damage> {
    let joints = [" by rank ", ": ", " of ", " ", ", [", "] to [", "], first ", " for ", ", in "];
    let [verb, rank, wrong, written, unit, first, last, found, expected, dataset] =
        fields(line, joints)?;
    let position = |list: &str| {
        list.split(", ").filter(|n| !n.is_empty()).map(|n| n.parse().ok()).collect::<Option<_>>()
    };
    Some(Damage {
        dataset: dataset.into(),
        rank: rank.parse().ok()?,
        stage: [Stage::Read, Stage::Received, Stage::Final]
            .into_iter()
            .find(|stage| stage.verb() == verb)?,
        unit: unit.parse().ok()?,
        first: position(first)?,
        last: position(last)?,
        wrong: wrong.parse().ok()?,
        written: written.parse().ok()?,
        expected: expected.into(),
        found: found.into(),
    })
}
