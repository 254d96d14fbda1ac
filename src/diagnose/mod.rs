//! From a trial's evidence to its outcome, signature and explanation. Pure.

mod evidence;
pub mod groups;
pub mod stall;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::engine::{Damage, Event};
use crate::launch::State;
use crate::os::Exit;
use crate::outcome::{HangKind, Outcome};
use crate::text;
pub use evidence::{Ending, Evidence, Rank};
pub use groups::Group;
use stall::{Excuse, Liveness};

/// Changes whenever the same failure would get another signature.
const SIGNATURE_VERSION: &str = "v1";

/// What went wrong in a trial.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub outcome: Outcome,
    pub kind: Option<HangKind>,
    /// Equal for trials that failed in the same way, whichever ranks did what.
    pub signature: String,
    pub summary: String,
    pub cause: Option<String>,
    pub groups: Vec<Group>,
    pub damage: Vec<Damage>,
}

impl Diagnosis {
    fn new(
        outcome: Outcome,
        traits: impl IntoIterator<Item = impl Into<String>>,
        summary: String,
    ) -> Self {
        let traits: BTreeSet<String> = traits.into_iter().map(Into::into).collect();
        Self {
            outcome,
            kind: None,
            signature: format!("{SIGNATURE_VERSION}:{outcome}:{}", text::join(traits, " | ")),
            summary,
            cause: None,
            groups: Vec::new(),
            damage: Vec::new(),
        }
    }

    fn unusable(class: &str, summary: String) -> Self {
        Self::new(Outcome::Unusable, [class], summary)
    }

    /// Takes the cause from what a process last printed, if anything.
    fn citing(self, output: &str) -> Self {
        Self { cause: (!output.is_empty()).then(|| output.into()), ..self }
    }
}

/// `None` is a pass: each rule in turn has found nothing, and the last asks for proof of success.
pub fn diagnose(evidence: &Evidence) -> Option<Diagnosis> {
    let rules =
        [unfit, orphaned, crash, unstarted, hang, failed_call, corruption, timeout, unfinished];
    rules.into_iter().find_map(|rule| rule(evidence))
}

/// The job was not the one asked for.
fn unfit(evidence: &Evidence) -> Option<Diagnosis> {
    let unusable = |class, summary| Some(Diagnosis::unusable(class, summary));
    let (asked, wanted) = (evidence.ranks.len(), &evidence.libraries);
    evidence.numbered().find_map(|(number, rank)| {
        if let Some(reason) = rank.status.as_ref().and_then(|status| status.unstartable.as_ref()) {
            return unusable("no launch", format!("rank {number} can't be started: {reason}"));
        }
        rank.events.iter().find_map(|event| match event {
            Event::Unusable(reason) => unusable("refused", reason.clone()),
            Event::Started { rank, ranks, .. } if (*rank, *ranks as usize) != (number, asked) => {
                let summary = format!(
                    "rank {number} of {asked} found itself rank {rank} of {ranks}: the launcher \
                     doesn't belong to {}",
                    wanted.mpi
                );
                unusable("wrong world", summary)
            }
            Event::Started { libraries: found, .. } if found != wanted => {
                let summary = format!(
                    "rank {number} loaded {} and {}, not {} and {}",
                    found.hdf5_library, found.mpi_library, wanted.hdf5_library, wanted.mpi_library
                );
                unusable("wrong libraries", summary)
            }
            _ => None,
        })
    })
}

/// Whatever the ranks did after losing their launcher says nothing about the subject.
fn orphaned(evidence: &Evidence) -> Option<Diagnosis> {
    let Ending::Ended(exit @ Exit::Signal(_)) = evidence.ending else { return None };
    let diagnosis = Diagnosis::unusable("launcher killed", format!("the launcher {exit}"));
    Some(diagnosis.citing(&evidence.launcher_output))
}

fn crash(evidence: &Evidence) -> Option<Diagnosis> {
    let groups = groups::by_stack(evidence);
    let exit = |group: &Group| evidence.ranks[group.ranks[0] as usize].exit();
    let crashed = groups.iter().filter(|group| matches!(exit(group), Some(Exit::Signal(_))));
    let crashed: Vec<_> = crashed.cloned().collect();
    let killed = exit(crashed.first()?) == Some(Exit::Signal(libc::SIGKILL));
    let places = groups::places(&crashed);
    let sentences = places.iter().map(|(place, ranks)| format!("{} {place}", text::ranks(ranks)));
    let mut summary = text::join(sentences, "; ");
    if let (None, Some(frame)) = (crashed[0].calls(), crashed[0].frames.first()) {
        summary += &format!(" in {frame}");
    }
    if killed {
        summary += ", which h5repro didn't send; the kernel does when memory runs out";
    }
    let diagnosis = Diagnosis::new(Outcome::Crash, places.iter().map(|(place, _)| place), summary);
    Some(Diagnosis { cause: first_failures(evidence), groups, ..diagnosis })
}

/// The job ended or stuck before the first step.
fn unstarted(evidence: &Evidence) -> Option<Diagnosis> {
    let unlaunched = evidence.ranks_where(|rank| rank.status.is_none());
    let unstarted = evidence.ranks_where(|rank| !rank.started());
    // One rank's failure can end the job before another has had its turn.
    if unstarted.is_empty() || first_failures(evidence).is_some() {
        return None;
    }
    let ending = match &evidence.ending {
        Ending::Ended(exit) => format!("the launcher {exit}"),
        Ending::OutOfTime(Liveness::Stalled(_)) => "time ran out".into(),
        Ending::OutOfTime(_) | Ending::Crashed => return None,
    };
    let summary = match &unlaunched[..] {
        [] => format!("{ending} before {} got through MPI_Init", text::ranks(&unstarted)),
        ranks => format!("{ending} before {} started", text::ranks(ranks)),
    };
    Some(Diagnosis::unusable("no launch", summary).citing(last_words(evidence, &unstarted)))
}

/// What the supervisors' readings come to, once the backtraces are taken into account.
fn liveness(evidence: &Evidence) -> Option<Liveness> {
    let Ending::OutOfTime(liveness) = &evidence.ending else { return None };
    if evidence.ranks.iter().all(|rank| rank.exit().is_some()) {
        return None;
    }
    let running = |test: fn(&Rank) -> bool| {
        evidence.ranks_where(|rank| {
            let state = rank.status.as_ref().map(|status| status.activity.state);
            rank.exit().is_none() && state != Some(State::Asleep) && test(rank)
        })
    };
    let computing = running(|rank| rank.backtrace.as_ref().is_some_and(|b| b.mpi_call().is_none()));
    let unanswered = running(|rank| rank.backtrace.is_none());
    Some(match liveness {
        Liveness::Stalled(_) if !computing.is_empty() => {
            Liveness::Excused(Excuse::Computing, computing)
        }
        Liveness::Stalled(_) if !unanswered.is_empty() => {
            Liveness::Excused(Excuse::Unanswered, unanswered)
        }
        other => other.clone(),
    })
}

fn hang(evidence: &Evidence) -> Option<Diagnosis> {
    let stalled @ Liveness::Stalled(_) = liveness(evidence)? else { return None };
    let groups = groups::by_stack(evidence);
    let diagnosis =
        Diagnosis::new(Outcome::Hang, groups.iter().map(Group::place), stalled.to_string());
    Some(Diagnosis {
        kind: Some(HangKind::Stall),
        cause: first_failures(evidence),
        groups,
        ..diagnosis
    })
}

fn timeout(evidence: &Evidence) -> Option<Diagnosis> {
    let liveness = liveness(evidence)?;
    let class = match liveness {
        Liveness::Excused(excuse, _) => excuse.into(),
        _ => "moving",
    };
    let diagnosis =
        Diagnosis::new(Outcome::Timeout, [class], format!("time ran out, but {liveness}"));
    Some(Diagnosis { groups: groups::by_stack(evidence), ..diagnosis })
}

/// The first failed call of each rank, in words.
fn first_failures(evidence: &Evidence) -> Option<String> {
    let failures = evidence.numbered().filter_map(|(n, rank)| Some((n, rank.first_failure()?)));
    let classes =
        groups::by_key(failures.map(|(rank, failure)| (rank, (&failure.call, &failure.class))));
    let sentences = classes.iter().filter_map(|(_, ranks)| {
        let failure = evidence.ranks[ranks[0] as usize].first_failure()?;
        Some(format!("on {}, {failure}", text::ranks(ranks)))
    });
    Some(text::join(sentences, "; ")).filter(|words| !words.is_empty())
}

fn failed_call(evidence: &Evidence) -> Option<Diagnosis> {
    let summary = first_failures(evidence)?;
    let failures = || evidence.numbered().filter_map(|(n, rank)| Some((n, rank.first_failure()?)));
    let traits = failures().map(|(_, failure)| format!("{} ({})", failure.call, failure.class));
    let calls = groups::by_key(failures().map(|(rank, failure)| (rank, failure.call.clone())));
    let group = |(call, ranks)| Group { ranks, hdf5_call: Some(call), ..Group::default() };
    Some(Diagnosis {
        cause: failures().next().map(|(_, failure)| failure.reason.clone()),
        groups: calls.into_iter().map(group).collect(),
        ..Diagnosis::new(Outcome::Error, traits, summary)
    })
}

fn corruption(evidence: &Evidence) -> Option<Diagnosis> {
    let damage = evidence.damage();
    let unreadable = evidence.events().find_map(|event| match event {
        Event::Unreadable(failure) => Some(failure),
        _ => None,
    });
    let (class, fault) = match (unreadable, damage.first()) {
        (Some(failure), _) => ("unreadable", format!("the file can't be read back: {failure}")),
        (None, Some(first)) => {
            let blocks = evidence.verified().map_or(damage.len() as u64, |(_, blocks)| blocks);
            (
                "wrong data",
                format!("{} read back wrong, first {first}", text::count(blocks, "block")),
            )
        }
        (None, None) => return None,
    };
    let summary = format!("every call succeeded, but {fault}");
    Some(Diagnosis { damage, ..Diagnosis::new(Outcome::Corrupt, [class], summary) })
}

/// A pass needs every rank to have finished and exited 0, and the data to have been read back.
fn unfinished(evidence: &Evidence) -> Option<Diagnosis> {
    let exits = evidence.numbered().filter_map(|(n, rank)| Some((n, rank.exit()?)));
    let failed = groups::by_key(exits.filter(|&(_, exit)| exit != Exit::Code(0)));
    if let Some((_, ranks)) = failed.first() {
        let sentences = failed.iter().map(|(exit, ranks)| format!("{} {exit}", text::ranks(ranks)));
        let traits = failed.iter().map(|(exit, _)| exit.to_string());
        let diagnosis = Diagnosis::new(Outcome::Error, traits, text::join(sentences, "; "));
        return Some(diagnosis.citing(last_words(evidence, ranks)));
    }
    let cut_short = evidence
        .ranks_where(|rank| rank.exit().is_none() || !rank.events.contains(&Event::Finished));
    let diagnosis = match &cut_short[..] {
        [] if matches!(evidence.verified(), Some((_, 0))) => return None,
        [] => Diagnosis::unusable("unverified", "the data was never read back".into()),
        ranks => {
            let summary = format!("the job ended before {} had finished", text::ranks(ranks));
            Diagnosis::new(Outcome::Error, ["ended early"], summary)
        }
    };
    Some(diagnosis.citing(last_words(evidence, &cut_short)))
}

/// The output of the first of `ranks` that printed anything, or else the launcher's.
fn last_words<'a>(evidence: &'a Evidence, ranks: &[u32]) -> &'a str {
    let mut outputs = ranks.iter().map(|&rank| &evidence.ranks[rank as usize].output);
    outputs.find(|output| !output.is_empty()).unwrap_or(&evidence.launcher_output)
}
