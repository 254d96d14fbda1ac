//! Collects a job's evidence, and saves what is worth reading in the trial's directory.

use std::collections::HashMap;
use std::fs;
use std::io;

use crate::backtrace::quick::Namer;
use crate::backtrace::{Backtrace, Source, gdb, listing};
use crate::diagnose::{Evidence, Rank};
use crate::engine::c::transcript;
use crate::engine::{Engine, Event, Failure};
use crate::launch::{Action, Halt, Job, Mailbox, Status};
use crate::os::{self, Exit};
use crate::recorder::record::Act;
use crate::recorder::{INJECTED, Record};

/// `engine` is `None` for a user's program. Only there are callers looked up; in a scenario their
/// lines would be noise.
pub fn rank(
    number: u32,
    status: Option<Status>,
    mailbox: &Mailbox,
    namer: &Namer,
    engine: Option<Engine>,
) -> Rank {
    let mut rank = Rank {
        events: mailbox.events(number),
        output: os::tail(&mailbox.output(number)),
        ..Rank::default()
    };
    let has_passed = status.as_ref().is_some_and(|status| status.exit == Some(Exit::Code(0)));
    let is_export = engine.is_none() && !has_passed && transcript::owns_up(number, &rank.output);
    if (is_export || engine == Some(Engine::C))
        && let Ok(log) = fs::File::open(mailbox.output(number))
    {
        let events = transcript::events(number, io::BufReader::new(log)).into_iter();
        // The faults in a user's file are not those of this run.
        rank.events.extend(events.filter(|event| !is_export || !matches!(event, Event::Struck(_))));
    }
    // A call that was never made leaves no error of its own.
    for at in 1..rank.events.len() {
        if let [Event::Struck(_), Event::Failed(failure)] = &mut rank.events[at - 1..=at]
            && failure.reason == Failure::NO_REASON
        {
            failure.reason = INJECTED.into();
        }
    }
    if let Some(Status { stack, maps, record, .. }) = &status {
        rank.backtrace = (!stack.is_empty()).then(|| namer.backtrace(stack, maps));
        let past = record
            .iter()
            .filter(|_| engine.is_none() && !maps.is_empty())
            .map(|record| &record.past);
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
        if let Some(Backtrace { frames, .. }) = &rank.backtrace {
            let text = listing::numbered(frames) + &listing::footer(frames);
            fs::write(mailbox.backtrace(number, Source::Quick), text)?;
        }
        if let Some(record) = rank.record() {
            fs::write(mailbox.calls(number), calls(record))?;
        }
    }
    Ok(())
}

/// Writes each rank's collective HDF5 calls, so that `diff` shows where two ranks or two runs part.
pub fn save_collectives(evidence: &Evidence, mailbox: &Mailbox) -> io::Result<()> {
    let line = |act: &Act| {
        let arguments =
            act.aspects.iter().fold(0, |hash: u64, aspect| hash.rotate_left(7) ^ aspect);
        let shape = act.shape.as_deref().unwrap_or_default();
        format!(
            "{:6}  {:08x}  {} {} {shape}",
            act.number + 1,
            arguments >> 32,
            act.call,
            act.object
        )
        .trim_end()
        .to_owned()
            + "\n"
    };
    for (number, rank) in evidence.numbered() {
        if let Some(record) = rank.record().filter(|record| !record.past.acts.is_empty()) {
            let lines: String = record.past.acts.iter().map(line).collect();
            fs::write(mailbox.collectives(number), crate::text::printable(&lines))?;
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
    extras: &gdb::Extras,
    namer: &Namer,
) -> Result<Option<String>, Halt> {
    job.order(Action::Gdb(extras.limit(evidence.ranks.len())))?;
    let mut note = None;
    for (number, rank) in (0..).zip(&mut evidence.ranks) {
        let output = mailbox.backtrace(number, Source::Gdb);
        let thread = rank.record().and_then(Record::foremost).map(|thread| thread.id);
        let maps = mailbox.status(number).unwrap_or_default().maps;
        match gdb::read(&output, thread, namer, &maps) {
            Ok(backtrace) => rank.backtrace = Some(backtrace),
            Err(_) if !output.exists() || rank.exit().is_some() => {}
            Err(reason) => {
                note = Some(format!("gdb gave no backtrace ({reason}); see `h5repro doctor`."))
            }
        }
    }
    Ok(note)
}
