//! What a trial's mistakes mean for its outcome and its cause.

use itertools::Itertools;

use super::tally::deviants;
use crate::diagnose::cause::{Failure, Raised};
use crate::diagnose::diagnosis::Verdict;
use crate::diagnose::history::Side;
use crate::diagnose::{Cause, Diagnosis};
use crate::evidence::mistake::{Mistake, Rule, Severity};
use crate::evidence::outcome::{Blame, HangKind, Outcome};
use crate::evidence::{Evidence, Origin, calls};
use crate::util::text;

/// The mistakes in the logs, less those that are ignored.
fn heeded(evidence: &Evidence) -> impl Iterator<Item = &Mistake> + Clone {
    evidence
        .check
        .mistakes
        .iter()
        .filter(|mistake| !evidence.strictness.ignored.contains(&mistake.rule))
}

/// The verdict on a user's program that has ended well, if it has broken the rules.
pub fn misuse(evidence: &Evidence) -> Option<Verdict> {
    let is_users = evidence.intent.is_none() && evidence.replay.is_none();
    let grave = heeded(evidence)
        .filter(|it| is_users && (it.severity == Severity::Error || evidence.strictness.is_strict));
    let first = grave.clone().next()?;
    let traits =
        grave.clone().map(|it| format!("{} ({})", it.rule, it.call.as_deref().unwrap_or_default()));
    let rules = grave.map(|mistake| mistake.rule).dedup().collect_vec();
    let noun = if rules.len() == 1 { "rule" } else { "rules" };
    let summary = format!("the job ended well, but broke the {noun} {}", text::and(rules.iter()));
    Some(
        Diagnosis::new(Outcome::Misuse, traits, summary)
            .because(Some(Cause::Mistake(first.clone().into()))),
    )
}

/// Gives a failure a mistake as its cause, if it has no better one, and the mistake can have led to it.
pub fn explain(evidence: &Evidence, Verdict { diagnosis, cause }: &mut Verdict) {
    let damages = |mistake: &&Mistake| match mistake.rule {
        Rule::AttributeValues | Rule::OverlappingWrites | Rule::IgnoredFailure => {
            let name = |path: &str| path.trim_start_matches('/').to_owned();
            diagnosis.damage.is_empty()
                || diagnosis
                    .damage
                    .iter()
                    .any(|it| mistake.object.as_deref().map(name) == Some(name(&it.dataset)))
        }
        rule => rule.severity() == Severity::Error || rule == Rule::SplitFile,
    };
    let threads =
        evidence.records().into_iter().flatten().flat_map(|record| &record.threads).collect_vec();
    let is_in_the_way = |mistake: &&Mistake| match mistake.channel {
        (0, _) => false,
        (channel, Some(nth)) => {
            let mut operations =
                threads.iter().flat_map(|thread| &thread.mpi).flat_map(|call| &call.operations);
            operations.any(|it| {
                (it.channel, it.nth, Some(&it.call)) == (channel, nth, mistake.call.as_ref())
            })
        }
        (file, None) => {
            (mistake.severity == Severity::Error || mistake.rule == Rule::IndependentMetadataRead)
                && threads
                    .iter()
                    .flat_map(|thread| &thread.hdf5)
                    .any(|call| call.entry.file == file)
        }
    };
    let found = match (diagnosis.outcome, &cause) {
        (Outcome::Corrupt, None) => heeded(evidence).find(damages),
        (Outcome::Hang | Outcome::Crash | Outcome::Error, None | Some(Cause::SameCalls(_))) => {
            heeded(evidence).find(is_in_the_way)
        }
        _ => None,
    };
    if let Some(mistake) = found {
        *cause = Some(Cause::Mistake(mistake.clone().into()));
    }
}

/// All of a trial's mistakes. A deadlock stops the ranks before their logs can tell what they lack, but its cause can.
pub fn all(evidence: &Evidence, verdict: Option<&Verdict>) -> Vec<Mistake> {
    let mut mistakes = heeded(evidence).cloned().collect_vec();
    let hang = verdict.filter(|verdict| verdict.diagnosis.kind == Some(HangKind::Deadlock));
    let behind = hang.and_then(|Verdict { diagnosis, cause }| behind(diagnosis, cause.as_ref()?));
    let is_new = |new: &Mistake| {
        let is_told = |known: &Mistake| known.rule == new.rule || known.severity == Severity::Error;
        !evidence.check.mistakes.iter().any(is_told)
            && !evidence.strictness.ignored.contains(&new.rule)
    };
    mistakes.extend(behind.filter(is_new));
    mistakes.sort_by_key(|mistake| mistake.rule);
    mistakes
}

/// The mistake that a deadlock's cause comes to.
fn behind(diagnosis: &Diagnosis, cause: &Cause) -> Option<Mistake> {
    let at = |ranks: &[u32], origin: &Origin| Side {
        ranks: ranks.into(),
        origin: origin.clone(),
        ..Side::default()
    };
    let by_all = |sides: &[Side]| {
        let ranks = deviants(sides.iter().map(|side| &side.ranks));
        sides.iter().rfind(|side| side.call.is_some()).map(|side| Side { ranks, ..side.clone() })
    };
    let skip = |made: &Side, others: &Vec<u32>| {
        let rule =
            if made.is_metadata_read { Rule::IndependentMetadataRead } else { Rule::SkippedCall };
        (rule, Side { ranks: deviants([&made.ranks, others].into_iter()), ..made.clone() })
    };
    let waiting = || {
        diagnosis
            .groups
            .iter()
            .find(|group| group.mpi_call.is_some())
            .map(|it| at(&it.ranks, &it.origin))
    };
    let (rule, side) = match cause {
        _ if cause.blame().is_some_and(|blame| blame != Blame::Application) => return None,
        Cause::DivergedInLibrary { mistake, .. } => {
            return behind(diagnosis, mistake)
                .map(|inner| Mistake { summary: cause.to_string(), ..inner });
        }
        Cause::DifferentOrder(sides) | Cause::DifferentCalls(sides) => {
            (Rule::CallOrder, by_all(sides)?)
        }
        Cause::DifferentArguments { sides, .. } => (Rule::CallArguments, by_all(sides)?),
        Cause::PartlyIndependent { made, others } | Cause::ExtraCall { made, others, .. } => {
            skip(made, others)
        }
        Cause::SkippedCall { made, skipped: other }
        | Cause::SkippedOrExtra { transfer: made, other }
        | Cause::SkippedOpen { made, absent: other } => skip(made, &other.ranks),
        Cause::Exception(Raised { ranks, origin, .. })
        | Cause::AfterFailure(Failure { ranks, origin, .. }) => {
            let other = diagnosis
                .groups
                .iter()
                .find(|it| !ranks.contains(&it.ranks[0]) && it.mpi_call.is_some())?;
            let rule = match (&other.hdf5_call, &other.mpi_call) {
                (Some(_), _) => Rule::SkippedCall,
                (_, Some(call)) if calls::is_collective(call) => Rule::UnfinishedCollective,
                _ => Rule::UnfinishedRequest,
            };
            let summary = format!(
                "{cause}, which leaves {} in {}{}",
                text::ranks(&other.ranks),
                other.calls()?,
                other.origin.at()
            );
            return Some(Mistake::new(rule, summary, ranks.clone(), origin.clone()));
        }
        Cause::FinishedWithoutCollective { waiting: wait, .. }
        | Cause::DifferentCollectives([wait, _]) => (
            Rule::UnfinishedCollective,
            Side { call: Some(wait.call.clone()), ..at(&wait.ranks, &wait.origin) },
        ),
        Cause::SkippedFence { .. } => (Rule::UnfinishedCollective, waiting()?),
        Cause::DifferentRoots { .. } | Cause::DifferentSizes { .. } => {
            (Rule::MpiArguments, waiting()?)
        }
        _ => return None,
    };
    Some(Mistake {
        call: side.call,
        object: side.object,
        ..Mistake::new(rule, cause.to_string(), side.ranks, side.origin)
    })
}
