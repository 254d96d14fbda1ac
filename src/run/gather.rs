//! Collects a job's evidence, and saves what is worth reading in the trial's directory.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::time::Duration;

use crate::backtrace::quick::{self, Namer};
use crate::backtrace::{Source, gdb};
use crate::diagnose::{Evidence, Rank};
use crate::launch::{Action, Halt, Job, Mailbox, Status};
use crate::os;
use crate::recorder::Record;

/// Callers are looked up only `with_lines`: the worker's own lines would be noise.
pub fn rank(
    number: u32,
    status: Option<Status>,
    mailbox: &Mailbox,
    namer: &Namer,
    with_lines: bool,
) -> Rank {
    let mut rank = Rank {
        events: mailbox.events(number),
        output: os::tail(&mailbox.output(number)),
        ..Rank::default()
    };
    if let Some(Status { stack, maps, record, .. }) = &status {
        rank.backtrace = (!stack.is_empty()).then(|| namer.backtrace(stack, maps));
        let past =
            record.iter().filter(|_| with_lines && !maps.is_empty()).map(|record| &record.past);
        let callers = past.flat_map(|p| {
            p.acts.iter().map(|act| act.caller).chain(p.failures.iter().map(|f| f.caller))
        });
        let mut lines = HashMap::new();
        for caller in callers {
            lines.entry(caller).or_insert_with(|| namer.line(caller, maps));
        }
        rank.lines = lines.into_iter().filter_map(|(caller, line)| Some((caller, line?))).collect();
    }
    Rank { status, ..rank }
}

/// Writes each rank's quick backtrace and last calls.
pub fn save(evidence: &Evidence, mailbox: &Mailbox) -> io::Result<()> {
    for (number, rank) in evidence.numbered() {
        if let Some(backtrace) = &rank.backtrace {
            fs::write(mailbox.backtrace(number, Source::Quick), quick::render(backtrace))?;
        }
        if let Some(record) = rank.record() {
            fs::write(mailbox.calls(number), calls(record))?;
        }
    }
    Ok(())
}

/// A call is listed when it ends, so the MPI calls that an HDF5 call made are indented above it.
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
        let hdf5 = thread.hdf5.iter().map(|hdf5| format!("{} {}", hdf5.act.call, hdf5.act.object));
        lines.extend(mpi.chain(hdf5).map(|call| format!("{:>25}  {call}", "under way")));
    }
    crate::text::printable(&(lines.join("\n") + "\n"))
}

/// Replaces quick backtraces by gdb's. Returns a note if gdb failed.
pub fn attach_gdb(
    job: &mut Job,
    mailbox: &Mailbox,
    evidence: &mut Evidence,
) -> Result<Option<String>, Halt> {
    // They may all share one core.
    job.order(Action::Gdb(Duration::from_secs(15 + 2 * evidence.ranks.len() as u64)))?;
    let mut note = None;
    for (number, rank) in (0..).zip(&mut evidence.ranks) {
        let output = mailbox.backtrace(number, Source::Gdb);
        match gdb::read(&output, rank.record().and_then(Record::foremost).map(|thread| thread.id)) {
            Ok(backtrace) => rank.backtrace = Some(backtrace),
            Err(_) if !output.exists() || rank.exit().is_some() => {}
            Err(reason) => {
                note = Some(format!("gdb gave no backtrace ({reason}); see `h5repro doctor`."))
            }
        }
    }
    Ok(note)
}
