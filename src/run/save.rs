//! Writes what is worth reading of a trial's evidence into its directory.

use std::{fs, io};

use super::launch::Mailbox;
use crate::diagnose::{Group, groups};
use crate::evidence::backtrace::{Backtrace, Source};
use crate::evidence::record::{CollectiveEntry, Record};
use crate::evidence::{Evidence, Rank};
use crate::inspect::backtrace::listing;
use crate::util::text;

/// The ranks whose evidence is written out: all, or in a large job some of each group.
fn worth_saving<'a>(
    evidence: &'a Evidence,
    groups: &[Group],
) -> impl Iterator<Item = (u32, &'a Rank)> {
    const MAX_RANKS: usize = 1024;
    let ranks = match evidence.ranks.len() {
        all if all <= MAX_RANKS || groups.is_empty() => (0..all.min(MAX_RANKS) as u32).collect(),
        _ => groups::sample(evidence, groups, usize::MAX, MAX_RANKS),
    };
    ranks.into_iter().map(|rank| (rank, evidence.rank(rank)))
}

/// Writes the ranks' quick backtraces and last calls.
pub fn backtraces_and_calls(
    evidence: &Evidence,
    groups: &[Group],
    mailbox: &Mailbox,
) -> io::Result<()> {
    for (number, rank) in worth_saving(evidence, groups) {
        if let Some(Backtrace { frames, .. }) = &rank.backtrace {
            let text = listing::numbered(frames) + &listing::footer(&**frames);
            fs::write(mailbox.files().backtrace(number, Source::Quick), text)?;
        }
        if let Some(record) = rank.record() {
            fs::write(mailbox.files().calls(number), calls(record))?;
        }
    }
    Ok(())
}

/// Writes each rank's collective HDF5 calls, so that `diff` shows where two ranks or two runs part.
pub fn collectives(evidence: &Evidence, groups: &[Group], mailbox: &Mailbox) -> io::Result<()> {
    let line = |entry: &CollectiveEntry| {
        let arguments = entry
            .argument_hashes
            .iter()
            .fold(0, |hash: u32, argument| hash.rotate_left(7) ^ argument);
        let shape = entry.shape.as_deref().unwrap_or_default();
        format!(
            "{:6}  {:08x}  {} {} {shape}",
            entry.number + 1,
            arguments,
            entry.call,
            entry.object
        )
        .trim_end()
        .to_owned()
            + "\n"
    };
    for (number, rank) in worth_saving(evidence, groups) {
        if let Some(record) = rank.record().filter(|record| !record.past.entries.is_empty()) {
            let lines: String = record.past.entries.iter().map(line).collect();
            fs::write(mailbox.files().collectives(number), text::printable(&lines))?;
        }
    }
    Ok(())
}

/// A rank's last calls, as a table. A call is listed when it ends, so the MPI calls that an HDF5 call made are indented above it.
fn calls(record: &Record) -> String {
    let mut lines = vec![format!("{:>12} {:>12}  call", "began (s)", "took (s)")];
    for call in &record.past.recent {
        let (indent, failed) =
            (if call.nested { "  " } else { "" }, if call.failed { "  FAILED" } else { "" });
        lines.push(format!(
            "{:12.6} {:12.6}  {indent}{} {}{failed}",
            call.at, call.seconds, call.call, call.object
        ));
    }
    for thread in &record.threads {
        let indent = if thread.hdf5.is_some() { "  " } else { "" };
        let mpi = thread
            .mpi
            .iter()
            .map(|mpi| format!("{indent}{} {}", mpi.call, record.object_of(mpi).unwrap_or("")));
        let hdf5 =
            thread.hdf5.iter().map(|hdf5| format!("{} {}", hdf5.entry.call, hdf5.entry.object));
        lines.extend(mpi.chain(hdf5).map(|call| format!("{:>25}  {call}", "under way")));
    }
    text::printable(&(lines.join("\n") + "\n"))
}
