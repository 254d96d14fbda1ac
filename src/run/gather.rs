//! Collects a job's evidence, and saves what is worth reading in the trial's directory.

use std::collections::HashMap;
use std::fs;
use std::io;

use crate::diagnose::stall::Liveness;
use crate::diagnose::{Ending, Evidence, Group, Rank, groups};
use crate::evidence::event::{Event, FailedStep};
use crate::evidence::record::CollectiveEntry;
use crate::evidence::record::Record;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::backtrace::{Backtrace, Source, gdb, listing};
use crate::protocol::shared_state::INJECTED;
use crate::run::launch::{Action, BLIND, Halt, Job, Mailbox, Status};
use crate::scenario::Engine;
use crate::scenario::c::transcript;
use crate::util::os::{self, Exit};
use crate::util::text;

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
            && failure.reason == FailedStep::NO_REASON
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
            p.entries.iter().map(|entry| entry.caller).chain(p.failures.iter().map(|f| f.caller))
        });
        let mut lines = HashMap::new();
        for caller in callers {
            lines.entry(caller).or_insert_with(|| namer.line(caller, maps));
        }
        rank.lines = lines.into_iter().filter_map(|(caller, line)| Some((caller, line?))).collect();
    }
    Rank { status, ..rank }
}

/// The end of what the launcher printed, after the first lines that tell of a host; a launcher follows
/// those with pages of advice.
pub fn launcher_output(mailbox: &Mailbox) -> String {
    let (head, tail) =
        (os::head(&mailbox.launcher_output(), 200), os::tail(&mailbox.launcher_output()));
    let is_telling = |line: &&str| {
        line.starts_with("srun: ")
            || line.contains("CANCELLED")
            || line.starts_with(&format!("error: {BLIND}"))
    };
    let first = head.lines().filter(is_telling).take(3).filter(|line| !tail.contains(line));
    text::join(first.chain(tail.lines()), "\n")
}

/// A scheduler signals each process of a job by itself, so a supervisor may outlive its rank by long
/// enough to report a crash.
pub fn discount_kills(statuses: &mut [Option<Status>], ending: &Ending) {
    let has_reason = match ending {
        Ending::Ended(_) | Ending::Lingering | Ending::Alarm => {
            statuses.iter().flatten().any(Status::has_own_failure)
        }
        ending => matches!(ending, Ending::OutOfTime(Liveness::Evicted)),
    };
    statuses
        .iter_mut()
        .flatten()
        .filter(|status| has_reason && status.was_killed())
        .for_each(|status| status.exit = None);
}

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
pub fn save(evidence: &Evidence, groups: &[Group], mailbox: &Mailbox) -> io::Result<()> {
    for (number, rank) in worth_saving(evidence, groups) {
        if let Some(Backtrace { frames, .. }) = &rank.backtrace {
            let text = listing::numbered(frames) + &listing::footer(&**frames);
            fs::write(mailbox.backtrace(number, Source::Quick), text)?;
        }
        if let Some(record) = rank.record() {
            fs::write(mailbox.calls(number), calls(record))?;
        }
    }
    Ok(())
}

/// Writes each rank's collective HDF5 calls, so that `diff` shows where two ranks or two runs part.
pub fn save_collectives(
    evidence: &Evidence,
    groups: &[Group],
    mailbox: &Mailbox,
) -> io::Result<()> {
    let line = |entry: &CollectiveEntry| {
        let arguments = entry
            .argument_hashes
            .iter()
            .fold(0, |hash: u64, argument| hash.rotate_left(7) ^ argument);
        let shape = entry.shape.as_deref().unwrap_or_default();
        format!(
            "{:6}  {:08x}  {} {} {shape}",
            entry.number + 1,
            arguments >> 32,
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
            fs::write(mailbox.collectives(number), crate::util::text::printable(&lines))?;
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
        let hdf5 =
            thread.hdf5.iter().map(|hdf5| format!("{} {}", hdf5.entry.call, hdf5.entry.object));
        lines.extend(mpi.chain(hdf5).map(|call| format!("{:>25}  {call}", "under way")));
    }
    crate::util::text::printable(&(lines.join("\n") + "\n"))
}

/// Replaces quick backtraces by gdb's, and returns notes on where it didn't.
pub fn attach_gdb(
    job: &mut Job,
    mailbox: &Mailbox,
    evidence: &mut Evidence,
    groups: &[Group],
    extras: &gdb::Extras,
    namer: &Namer,
) -> Result<Vec<String>, Halt> {
    const OF_A_GROUP: usize = 3;
    let (all, limit) = (evidence.ranks.len(), extras.max_ranks as usize);
    // With no quick backtraces, nothing is known to be alike.
    let is_grouped = groups.iter().any(|group| !group.frames.is_empty());
    let chosen = match all > limit && is_grouped {
        true => groups::sample(evidence, groups, OF_A_GROUP, limit),
        false => (0..all.min(limit) as u32).collect(),
    };
    job.order(Action::Gdb(chosen.iter().copied().collect(), extras.limit(chosen.len())))?;
    job.settle(None);
    let mut failure = None;
    for &number in &chosen {
        let (rank, output) =
            (&mut evidence.ranks[number as usize], mailbox.backtrace(number, Source::Gdb));
        let thread = rank.record().and_then(Record::foremost).map(|thread| thread.id);
        let maps = mailbox.status(number).unwrap_or_default().maps;
        match gdb::read(&output, thread, namer, &maps) {
            Ok(backtrace) => rank.backtrace = Some(backtrace),
            Err(_) if !output.exists() || rank.exit().is_some() => {}
            Err(reason) => {
                failure = Some(format!("gdb gave no backtrace ({reason}); see `h5repro doctor`."))
            }
        }
    }
    // gdb names more frames, which must not part a rank from those that were seen to be with it.
    for group in groups.iter().filter(|group| !group.frames.is_empty()) {
        let mut backtraces =
            group.ranks.iter().filter_map(|&rank| evidence.rank(rank).backtrace.as_ref());
        let Some(Backtrace { frames, .. }) =
            backtraces.find(|found| found.source == Source::Gdb).cloned()
        else {
            continue;
        };
        for &rank in group.ranks.iter().filter(|rank| chosen.binary_search(rank).is_err()) {
            evidence.ranks[rank as usize].backtrace =
                Some(Backtrace { source: Source::Quick, frames: frames.clone() });
        }
    }
    let partial = (all > limit).then(|| {
        format!("With over {limit} ranks, gdb attached to only a few of each group; --gdb-ranks sets that limit.")
    });
    Ok(failure.into_iter().chain(partial).collect())
}
