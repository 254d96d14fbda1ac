//! Collects a job's evidence.

use std::{fs, io};

use itertools::Itertools;

use crate::diagnose::{Group, groups};
use crate::evidence::backtrace::{Backtrace, Source};
use crate::evidence::event::{Event, FailedStep};
use crate::evidence::record::Record;
use crate::evidence::{Ending, Evidence, LauncherReport, Liveness, Origin, Rank, Termination};
use crate::inspect::backtrace::gdb;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::recorder::Wrappers;
use crate::protocol::shared_state::INJECTED;
use crate::run::launch::{Action, Halt, Job, Mailbox, Status, unshared_directory};
use crate::scenario::Engine;
use crate::scenario::c::transcript;
use crate::system::cluster::slurm;
use crate::system::stack::Family;
use crate::util::os::{self, Exit};
use crate::util::text;

/// A rank's evidence, from its status and its files. `engine` is `None` for a user's program. Only there are callers looked up; in a scenario their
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
        output: os::tail(&mailbox.files().output(number)),
        ..Rank::default()
    };
    let has_passed = status.as_ref().is_some_and(|status| status.state.exit == Some(Exit::Code(0)));
    let is_export =
        engine.is_none() && !has_passed && transcript::reports_errors(number, &rank.output);
    if (is_export || engine == Some(Engine::C))
        && let Ok(log) = fs::File::open(mailbox.files().output(number))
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
    if let Some(Status { return_addresses, maps, state, python, .. }) = &status {
        if !return_addresses.is_empty() {
            let backtrace = namer.backtrace(return_addresses, maps).with_python(&python.frames);
            rank.library_call =
                Origin::of(&backtrace.frames).library_call.filter(|_| engine.is_none());
            (rank.backtrace, rank.python) = (Some(backtrace), python.clone());
        }
        if let Some(Record { past, .. }) =
            state.record.as_ref().filter(|_| engine.is_none() && !maps.is_empty())
        {
            let origin = |caller| (caller, namer.origin(caller, &past.call_stacks, maps));
            rank.origins = past.callers().into_iter().map(origin).collect();
        }
    }
    Rank { state: status.map(|status| status.state), ..rank }
}

/// A function through which the ranks can communicate unrecorded, if there is one.
pub fn gap(statuses: &[Option<Status>], wrappers: &Wrappers) -> Option<String> {
    let statuses = statuses.iter().flatten();
    let libraries = statuses.clone().flat_map(|status| &status.state.record);
    let files = statuses.flat_map(|status| &status.maps).map(|map| &*map.file).unique();
    let mut libraries = libraries.map(|record| &record.libraries.mpi_library).unique();
    libraries.find_map(|library| wrappers.gap(library, files.clone()))
}

/// The end of what the launcher printed, after the first lines that tell of a host; a launcher follows
/// those with pages of advice.
pub fn launcher_output(mailbox: &Mailbox) -> String {
    let (head, tail) = (
        os::head(&mailbox.files().launcher_output(), 200),
        os::tail(&mailbox.files().launcher_output()),
    );
    let is_telling = |line: &&str| {
        line.starts_with("srun: ")
            || line.contains("CANCELLED")
            || unshared_directory(line).is_some()
    };
    let first = head.lines().filter(is_telling).take(3).filter(|line| !tail.contains(line));
    text::join(first.chain(tail.lines()), "\n")
}

/// What a launcher of this family has said in its `output`, and which of the ranks' MPIs don't belong to it.
pub fn launcher_report(family: &Family, output: String, ranks: &[Rank]) -> LauncherReport {
    let mpis = ranks.iter().filter_map(Rank::record).map(|record| &record.libraries.mpi).unique();
    let is_foreign = |mpi: &&String| Family::of(mpi).is_some_and(|other| other != family);
    LauncherReport {
        family: family.name.into(),
        foreign_mpis: mpis.filter(is_foreign).cloned().collect(),
        unshared_directory: output.lines().find_map(unshared_directory).map(Into::into),
        has_srun_complained: output.contains("srun: "),
        first_failed_host: slurm::first_casualty(&output).map(Into::into),
        output,
    }
}

/// Forgets the ends that only followed from another failure. A scheduler signals each process of a job by itself, so a
/// supervisor may outlive its rank by long enough to report a crash.
pub fn discount_kills(statuses: &mut [Option<Status>], ending: &Ending) {
    let has_reason = match ending {
        Ending::Ended(_) | Ending::Lingering | Ending::Alarm => {
            statuses.iter().flatten().any(|status| status.state.has_own_failure())
        }
        ending => matches!(ending, Ending::OutOfTime(Liveness::Evicted)),
    };
    statuses
        .iter_mut()
        .flatten()
        .filter(|status| has_reason && status.state.was_killed())
        .for_each(|status| status.state.exit = None);
}

/// MPICH passes an abort on to the other ranks, which then exit from whichever call they are in.
pub fn discount_exits_after_abort(statuses: &mut [Option<Status>]) {
    let has_aborted =
        |status: &Status| matches!(status.state.termination, Some(Termination::Abort(_)));
    if statuses.iter().flatten().any(has_aborted) {
        for Status { state, .. } in statuses.iter_mut().flatten() {
            let is_in_mpi = state.record.as_ref().is_some_and(|it| it.waits().next().is_some());
            if is_in_mpi && matches!(state.termination, Some(Termination::Exit(1..))) {
                (state.termination, state.exit) = (None, None);
            }
        }
    }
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
            (&mut evidence.ranks[number as usize], mailbox.files().backtrace(number, Source::Gdb));
        let thread = rank.record().and_then(Record::foremost).map(|thread| thread.id);
        let maps = mailbox.status(number).unwrap_or_default().maps;
        match gdb::read(&output, thread, &rank.python.frames, namer, &maps) {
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
