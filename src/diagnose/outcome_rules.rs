//! The outcomes, as rules in the order in which they are tried.

use itertools::Itertools;

use super::diagnosis::Verdict;
use super::end_causes::{self, first_failures};
use super::hang::hang;
use super::{
    Cause, Diagnosis, End, Group, full_disk, graph, groups, hang_causes, hosts, mistakes, replay,
    timeline,
};
use crate::evidence::event::{Damage, Event, Stage, Unit};
use crate::evidence::fault::Effect;
use crate::evidence::outcome::{HangKind, Outcome};
use crate::evidence::{
    Ending, Evidence, FailedHook, Hook, Libraries, Liveness, Rank, Sampling, WhyNotStalled,
};
use crate::util::os::Exit;
use crate::util::text;

/// The verdict of the first rule that finds anything. `None` is a pass: the last rules ask for proof of success.
pub fn apply(evidence: &Evidence) -> Option<Verdict> {
    let rules = [
        hosts::unready,
        unfit,
        hosts::lost,
        orphaned,
        crash,
        unstarted,
        hang,
        failed_call,
        corruption,
        failed_end,
        timeout,
        unfinished,
        without_mpi,
    ];
    let Some(mut verdict) = rules.into_iter().find_map(|rule| rule(evidence)) else {
        let mut verdict = evidence.failed_hook.as_ref().map(failed_hook);
        verdict.iter_mut().for_each(|verdict| mistakes::verdict::explain(evidence, verdict));
        return verdict.or_else(|| mistakes::verdict::misuse(evidence));
    };
    if verdict.diagnosis.kind == Some(HangKind::Stall)
        && let Some(diagnosis) = replay::short_trace(evidence)
    {
        return Some(diagnosis.because(None));
    }
    mistakes::verdict::explain(evidence, &mut verdict);
    full_disk::blame(evidence, &mut verdict);
    let diagnosis = &mut verdict.diagnosis;
    let ends =
        groups::by_key(evidence.numbered().filter_map(|(n, rank)| Some((n, rank.true_exit()?))));
    diagnosis.ends = ends.into_iter().map(|(exit, ranks)| End { ranks, exit }).collect();
    diagnosis.observed.extend(injections(evidence, |_| true));
    if let Some(Sampling { unseen, .. }) =
        evidence.sampling.as_ref().filter(|it| !it.unseen.is_empty())
    {
        diagnosis.observed.push(format!("{} couldn't be sampled", text::ranks(unseen)));
    }
    diagnosis.hosts = hosts::of(evidence);
    diagnosis.timeline = timeline::lanes(evidence, diagnosis);
    Some(verdict)
}

/// The verdict on a failed `--setup` or `--verify` command. The data is corrupt only if `--verify` has run to its end.
pub fn failed_hook(FailedHook { hook, exit, output }: &FailedHook) -> Verdict {
    let outcome = match (hook, exit) {
        (Hook::Setup, _)
        | (_, None | Some(Exit::Code(126 | 127) | Exit::Signal(libc::SIGKILL | libc::SIGTERM))) => {
            Outcome::Unusable
        }
        (Hook::Verify, Some(_)) => Outcome::Corrupt,
    };
    let how = exit.map_or("ran out of time".into(), |exit| exit.to_string());
    Diagnosis::new(outcome, [hook.to_string()], format!("the --{hook} command {how}"))
        .citing(output)
}

/// The faults that have struck with such an effect, in words.
fn injections(evidence: &Evidence, test: impl Fn(Effect) -> bool) -> impl Iterator<Item = String> {
    let struck = evidence.faults.iter().zip(evidence.strikes());
    (struck.filter(move |(fault, ranks)| test(fault.effect) && !ranks.is_empty()))
        .map(|(fault, ranks)| format!("injected on {}: {}", text::ranks(&ranks), fault.event()))
}

/// The job was not the one asked for.
fn unfit(evidence: &Evidence) -> Option<Verdict> {
    let unusable = |class, summary| Some(Diagnosis::unusable(class, summary).because(None));
    let (asked, launcher) = (evidence.ranks.len() as u32, &evidence.launcher.family);
    let files = |libraries: &Libraries| {
        text::join(
            [&libraries.hdf5_library, &libraries.mpi_library]
                .into_iter()
                .filter(|file| !file.is_empty()),
            " and ",
        )
    };
    let is_spread = !evidence.ranks.iter().filter_map(Rank::host).all_equal();
    evidence.numbered().find_map(|(number, rank)| {
        let on = rank.host().filter(|_| is_spread).map(|host| format!(" on {host}")).unwrap_or_default();
        if let Some(reason) = rank.state.as_ref().and_then(|state| state.unstartable.as_ref()) {
            return unusable("no launch", format!("rank {number} can't be started{on}: {reason}"));
        }
        if let Some(Event::Unusable(reason)) = rank.events.iter().find(|e| matches!(e, Event::Unusable(_))) {
            return unusable("refused", reason.clone());
        }
        let record = rank.record()?;
        let mpi = &record.libraries.mpi;
        if evidence.launcher.foreign_mpis.contains(mpi) {
            let summary = format!("rank {number}{on} loaded {mpi}, but the launcher is {launcher}'s; choose with --stack");
            return unusable("wrong libraries", summary);
        }
        if let Some((rank, ranks)) = record.world.filter(|&world| world != (number, asked)) {
            let summary = format!("rank {number} of {asked} found itself rank {rank} of {ranks}: the launcher doesn't belong to {mpi}, or srun needs another --mpi");
            return unusable("wrong world", summary);
        }
        let summary = format!("rank {number}{on} loaded {}, not {}", files(&record.libraries), files(&evidence.wanted));
        unusable("wrong libraries", summary).filter(|_| !record.libraries.are(&evidence.wanted))
    })
}

/// Whatever the ranks did after losing their launcher says nothing about the subject.
fn orphaned(evidence: &Evidence) -> Option<Verdict> {
    let Ending::Ended(exit @ Exit::Signal(signal)) = evidence.ending else { return None };
    // But Open MPI's can crash as it ends a job in which a rank has failed.
    let mut states = evidence.ranks.iter().flat_map(|rank| &rank.state);
    if [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT].contains(&signal)
        && states.any(|state| state.has_own_failure())
    {
        return None;
    }
    let diagnosis = Diagnosis::unusable("launcher killed", format!("the launcher {exit}"));
    Some(diagnosis.citing(&evidence.launcher.output))
}

/// A diagnosis from where the ranks that `test` picks have ended.
fn by_ends(evidence: &Evidence, outcome: Outcome, test: impl Fn(&Rank) -> bool) -> Option<Verdict> {
    let ranks = Some(evidence.ranks_where(&test)).filter(|ranks| !ranks.is_empty())?;
    let groups = groups::by_backtrace(evidence);
    let ended: Vec<_> =
        groups.iter().filter(|group| test(evidence.rank(group.ranks[0]))).cloned().collect();
    let sentence = |group: &Group| match (&group.origin.source, group.calls(), group.frames.first())
    {
        (Some(_), ..) => group.place() + &group.origin.at(),
        (None, None, Some(frame)) if outcome == Outcome::Crash => {
            format!("{} in {frame}", group.place())
        }
        _ => group.place(),
    };
    let sentences = groups::merge(&ended, sentence)
        .into_iter()
        .map(|(words, ranks)| format!("{} {words}", text::ranks(&ranks)));
    let traits = ended.iter().map(|group| match evidence.rank(group.ranks[0]).fatal_error() {
        Some(error) => format!("{} ({})", group.plain_place(), error.class),
        None => group.plain_place(),
    });
    let diagnosis = Diagnosis::new(outcome, traits, text::some_of(sentences));
    let (cause, observed) = end_causes::explain(evidence, &ranks);
    Some(Diagnosis { groups, observed, ..diagnosis }.because(cause))
}

fn crash(evidence: &Evidence) -> Option<Verdict> {
    let mut verdict = by_ends(evidence, Outcome::Crash, Rank::has_crashed)?;
    let fatal =
        injections(evidence, |effect| matches!(effect, Effect::Abort | Effect::Kill)).collect_vec();
    if !fatal.is_empty() {
        verdict.cause = Some(Cause::Injected(fatal));
    } else if evidence.ranks.iter().any(|rank| rank.exit() == Some(Exit::Signal(libc::SIGKILL))) {
        verdict.diagnosis.summary +=
            ", which h5repro didn't send; the kernel does when memory runs out";
    }
    Some(verdict)
}

fn failed_end(evidence: &Evidence) -> Option<Verdict> {
    let Verdict { diagnosis, cause } =
        by_ends(evidence, Outcome::Error, |rank| rank.failed_end().is_some())?;
    let failed = evidence.ranks.iter().find(|rank| rank.failed_end().is_some())?;
    Some(Verdict { cause, ..diagnosis.citing(&failed.output) })
}

/// The job ended or stuck before its first step.
fn unstarted(evidence: &Evidence) -> Option<Verdict> {
    let ending = match &evidence.ending {
        Ending::Ended(exit) => format!("the launcher {exit}"),
        Ending::Lingering => "the job ended".into(),
        Ending::OutOfTime(Liveness::Stalled(_)) => "time ran out".into(),
        _ => return None,
    };
    // A user's program may well end before MPI_Init, or never call it. But the loader's and the
    // shell's 126 and 127 mean that it never ran.
    let never_ran =
        |rank: &Rank| matches!(rank.exit(), Some(Exit::Code(126 | 127))) && rank.record().is_none();
    let failed_to_start = |rank: &Rank| {
        !rank.started()
            && end_causes::call_before_init(rank).is_none()
            && (evidence.intent.is_some()
                || never_ran(rank)
                || (rank.record().is_some() && rank.failed_end().is_some()))
    };
    let (unlaunched, unstarted) =
        (evidence.ranks_where(|rank| rank.state.is_none()), evidence.ranks_where(failed_to_start));
    // One rank's failure can end the job before another has said a word.
    let has_failed = |rank: &Rank| {
        rank.first_failure().is_some() || (rank.failed_end().is_some() && !failed_to_start(rank))
    };
    let summary = match (&unlaunched[..], &unstarted[..]) {
        _ if evidence.ranks.iter().any(has_failed) => return None,
        ([], []) => return None,
        ([], ranks) => format!("{ending} before {} got through MPI_Init", text::ranks(ranks)),
        (ranks, _) => format!("{ending} before {} started", text::ranks(ranks)),
    };
    Some(Diagnosis::unusable("no launch", summary).citing(last_words(evidence, &unstarted)))
}

/// What the supervisors' readings came to, if time ran out on some rank.
pub fn liveness(evidence: &Evidence) -> Option<&Liveness> {
    let Ending::OutOfTime(liveness) = &evidence.ending else { return None };
    evidence.ranks.iter().any(|rank| rank.exit().is_none()).then_some(liveness)
}

fn timeout(evidence: &Evidence) -> Option<Verdict> {
    let liveness = liveness(evidence)?;
    let class = match *liveness {
        Liveness::Uncertain(WhyNotStalled::LatelyMoved, _)
        | Liveness::Moving
        | Liveness::Stalled(_) => "moving",
        Liveness::Uncertain(reason, _) => reason.into(),
        Liveness::Evicted => "evicted",
    };
    let groups = groups::by_backtrace(evidence);
    let lead =
        if evidence.is_interrupted { "it was interrupted, and" } else { "time ran out, but" };
    let waits = match liveness {
        Liveness::Evicted => String::new(),
        _ if groups.iter().all(|group| group.mpi_call.is_none()) => String::new(),
        _ => format!(": {}", hang_causes::waits_for_whom(&groups)),
    };
    let summary = match (&evidence.sampling, liveness) {
        (None, _) => format!("{lead} {liveness}{waits}"),
        (Some(Sampling { moved, .. }), Liveness::Moving) if moved.is_empty() => {
            "the memory that ranks share changed between the samples".into()
        }
        (Some(Sampling { moved, .. }), Liveness::Moving) => {
            format!("{} moved or ended between the samples", text::ranks(moved))
        }
        (Some(_), _) => {
            format!("no rank was seen to move, but {liveness}: {}", hang_causes::waits(&groups))
        }
    };
    let likely =
        matches!(liveness, Liveness::Uncertain(..)).then(|| graph::likely(&evidence.records()));
    let cause =
        likely.flatten().and_then(|stuck| hang_causes::explain(evidence, Some(&stuck)).cause);
    let observed = Vec::from_iter(
        cause.map(|cause| format!("unless another thread calls MPI, this is a deadlock: {cause}")),
    );
    Some(
        Diagnosis { groups, observed, ..Diagnosis::new(Outcome::Timeout, [class], summary) }
            .because(None),
    )
}

/// The verdict on a job that ends well without having started MPI. It has tested nothing, as when a script hides a
/// failure.
fn without_mpi(evidence: &Evidence) -> Option<Verdict> {
    let is_unseen = evidence.records().iter().all(Option::is_none);
    (is_unseen && !evidence.has_static_mpi).then(|| {
        Diagnosis::unusable("no MPI", "the job ended, and no rank had started MPI".into())
            .citing(last_words(evidence, &evidence.ranks_where(|_| true)))
    })
}

fn failed_call(evidence: &Evidence) -> Option<Verdict> {
    let summary = first_failures(evidence)?.to_string();
    let failures = || evidence.numbered().filter_map(|(n, rank)| Some((n, rank.first_failure()?)));
    let traits = failures().map(|(_, failure)| format!("{} ({})", failure.call, failure.class));
    let calls = groups::by_key(failures().map(|(rank, failure)| (rank, failure.call.clone())));
    let group = |(call, ranks): (String, _)| match call.starts_with("MPI_") {
        true => Group { ranks, mpi_call: Some(call), ..Group::default() },
        false => Group { ranks, hdf5_call: Some(call), ..Group::default() },
    };
    let reason = failures().next().map(|(_, failure)| Cause::LibraryError(failure.reason.clone()));
    let groups = calls.into_iter().map(group).collect();
    let diagnosis = Diagnosis { groups, ..Diagnosis::new(Outcome::Error, traits, summary) };
    Some(diagnosis.because(evidence.truncation.clone().map(Cause::Truncation).or(reason)))
}

fn corruption(evidence: &Evidence) -> Option<Verdict> {
    let damage = evidence.damage();
    let unreadable = evidence.events().find_map(|event| match event {
        Event::Unreadable(failure) => Some(failure),
        _ => None,
    });
    let (class, problem) = match (unreadable, damage.first()) {
        (Some(failure), _) => ("unreadable", format!("the file can't be read back: {failure}")),
        (None, Some(first)) if first.stage == Stage::Received || first.unit == Unit::Bytes => {
            let class = match first.stage {
                Stage::Received => "wrong message",
                Stage::Read => "wrong read",
                Stage::Final => "wrong data",
            };
            (class, format!("data is wrong: {}", first_offsets(&damage)))
        }
        (None, Some(first)) => {
            let blocks =
                evidence.verified().map_or(0, |(_, blocks)| blocks).max(damage.len() as u64);
            let is_stored = damage.iter().any(|damage| damage.stage == Stage::Final);
            (
                if is_stored { "wrong data" } else { "wrong read" },
                format!("{} read back wrong, first {first}", text::count(blocks, "block")),
            )
        }
        (None, None) => return None,
    };
    let summary = format!("every call succeeded, but {problem}");
    Some(Diagnosis { damage, ..Diagnosis::new(Outcome::Corrupt, [class], summary) }.because(None))
}

/// Where each rank's first wrong data is.
fn first_offsets(damage: &[Damage]) -> String {
    let firsts = damage.iter().unique_by(|damage| damage.rank).map(|damage| {
        let unit = if damage.unit == Unit::Bytes { "byte" } else { "element" };
        let Damage { dataset, found, expected, first, .. } = damage;
        (
            damage.rank,
            format!(
                "first at {unit} {} of {dataset} ({found}, not {expected})",
                text::join(first, ",")
            ),
        )
    });
    let places = groups::by_key(firsts).into_iter();
    text::some_of(places.map(|(place, ranks)| format!("on {}, {place}", text::ranks(&ranks))))
}

/// A pass needs every rank and the launcher to have exited 0; and a scenario's ranks to have
/// finished and read the data back.
fn unfinished(evidence: &Evidence) -> Option<Verdict> {
    let is_scenario = evidence.intent.is_some();
    let reads_back = evidence.intent.as_ref().is_some_and(|intent| intent.reads_back);
    let cut_short = |rank: &Rank| {
        rank.exit().is_none() || (is_scenario && !rank.events.contains(&Event::Finished))
    };
    let cut_short = evidence.ranks_where(cut_short);
    let diagnosis = match &cut_short[..] {
        _ if matches!(evidence.ending, Ending::Exhausted) => return None,
        [] if let Ending::Ended(exit @ Exit::Code(1..)) = evidence.ending => Diagnosis::new(
            Outcome::Error,
            ["ended early"],
            format!("every rank exited 0, but the launcher {exit}"),
        ),
        [] if !reads_back || matches!(evidence.verified(), Some((_, 0))) => return None,
        [] => Diagnosis::unusable("unverified", "the data was never read back".into()),
        ranks => {
            let summary = format!("the job ended before {} had finished", text::ranks(ranks));
            Diagnosis::new(Outcome::Error, ["ended early"], summary)
        }
    };
    let has_left =
        |rank: &Rank| rank.exit().is_some() && rank.record().is_some_and(|r| !r.finalized);
    if let left @ [_, ..] = &evidence.ranks_where(has_left)[..] {
        return Some(diagnosis.because(Some(Cause::NoFinalize(left.into()))));
    }
    let launcher = Some(evidence.launcher.output.as_str()).filter(|output| !output.is_empty());
    Some(diagnosis.citing(launcher.unwrap_or(last_words(evidence, &cut_short))))
}

/// The output of the first of `ranks` that printed anything, or else the launcher's.
fn last_words<'a>(evidence: &'a Evidence, ranks: &[u32]) -> &'a str {
    let mut outputs = ranks.iter().map(|&rank| &evidence.ranks[rank as usize].output);
    outputs.find(|output| !output.is_empty()).unwrap_or(&evidence.launcher.output)
}
