//! What the samples come to. Pure.
//!
//! A few seconds are far less than a run's limits give a job. So they show a stall only where nothing
//! else is likely: every rank is inside an MPI call, and not all inside the same.

use std::time::Duration;

use itertools::Itertools;

use super::sampler::SampledRank;
use crate::diagnose::{Assessment, Diagnosis};
use crate::evidence::backtrace::{Backtrace, Source};
use crate::evidence::{
    Ending, Evidence, Liveness, Origin, Rank, RankState, Sampling, ThreadState, WhyNotStalled,
};
use crate::inspect::backtrace::witness;
use crate::report::Attachment;
use crate::scenario;

/// After this long, ranks that are still in one and the same call have stalled.
const LONG: Duration = Duration::from_secs(60);
/// How the names start of the calls that never wait, and of those that wait for another job.
const POLLS: &[&str] =
    &["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Win_test", "MPI_Request_get_status"];
const MEETINGS: &[&str] =
    &["MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_spawn", "MPI_Comm_join"];

/// The evidence in the samples, which are in the order of their ranks.
pub fn weigh(sampled_ranks: &[SampledRank], samples: u32) -> (Evidence, Attachment) {
    let size = sampled_ranks
        .iter()
        .map(|seen| seen.world_size.unwrap_or(0).max(seen.rank.saturating_add(1)))
        .max();
    let mut ranks =
        vec![Rank::default(); size.unwrap_or(0).min(*scenario::RANKS.end() as u32) as usize];
    for seen in sampled_ranks {
        let backtrace = Backtrace { source: Source::Gdb, frames: seen.frames.clone().into() };
        let state = RankState { host: seen.host.clone(), pid: seen.pid, ..RankState::default() };
        if let Some(rank) = ranks.get_mut(seen.rank as usize) {
            rank.library_call = Origin::of(&backtrace.frames).library_call;
            (rank.state, rank.backtrace) =
                (Some(state), Some(backtrace).filter(|_| !seen.frames.is_empty()));
        }
    }
    let those = |test: &dyn Fn(&SampledRank) -> bool| {
        sampled_ranks.iter().filter(|seen| test(seen)).map(|seen| seen.rank).collect_vec()
    };
    let unseen =
        (0..).zip(&ranks).filter(|(_, rank)| rank.state.is_none()).map(|(number, _)| number);
    let unseen = unseen.merge(those(&|seen| seen.failure.is_some())).collect_vec();
    let watched = sampled_ranks
        .iter()
        .filter(|seen| seen.failure.is_none())
        .map(|seen| seen.watched)
        .min()
        .unwrap_or_default();
    let moved = those(&|seen| seen.has_moved);
    let has_traffic = sampled_ranks.iter().any(|seen| seen.has_traffic);

    let outside = (0..)
        .zip(&ranks)
        .filter(|(_, rank)| rank.calls().1.is_none())
        .map(|(number, _)| number)
        .collect_vec();
    let is_one_call = ranks.iter().map(|rank| rank.calls().1).all_equal();
    let is_in = |seen: &SampledRank, calls: &[&str]| {
        let call = ranks.get(seen.rank as usize).and_then(|rank| rank.calls().1);
        call.is_some_and(|call| calls.iter().any(|start| call.starts_with(start)))
    };
    let reasons = [
        (WhyNotStalled::Stopped, those(&|seen| seen.state == ThreadState::Stopped)),
        (WhyNotStalled::InIo, those(&|seen| seen.has_slept && is_in(seen, &["MPI_File_"]))),
        (WhyNotStalled::Unanswered, unseen.clone()),
        (WhyNotStalled::Partial, those(&|seen| seen.world_size.is_none())),
        (WhyNotStalled::Outside, outside),
        (WhyNotStalled::Polling, those(&|seen| is_in(seen, POLLS))),
        (WhyNotStalled::OtherJob, those(&|seen| is_in(seen, MEETINGS))),
        (WhyNotStalled::Callback, those(&|seen| witness::shows_callback(&seen.frames))),
        (WhyNotStalled::Together, those(&|_| watched < LONG && is_one_call)),
    ];
    let liveness = match reasons.into_iter().find(|(_, ranks)| !ranks.is_empty()) {
        _ if has_traffic || !moved.is_empty() => Liveness::Moving,
        Some((reason, ranks)) => Liveness::Uncertain(reason, ranks),
        None => Liveness::Stalled(watched),
    };
    let sampling = Some(Sampling { moved: moved.clone(), unseen: unseen.clone() });
    let evidence = Evidence { sampling, ..Evidence::new(Ending::OutOfTime(liveness), ranks) };
    (evidence, Attachment { samples, seconds: watched.as_millis() as f64 / 1000.0, moved, unseen })
}

pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    Assessment::of(evidence).diagnosis.expect("a job that hasn't ended hasn't passed")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::backtrace::Frame;
    use crate::evidence::outcome::Outcome;

    fn job(calls: &[&str], change: impl Fn(&mut SampledRank)) -> (Outcome, String) {
        let sampled = |(rank, &call): (u32, &&str)| {
            let frames = [call, "main"]
                .map(|name| Frame { function: Some(name.into()), ..Frame::default() })
                .into();
            let mut seen = SampledRank {
                rank,
                frames,
                world_size: Some(2),
                watched: Duration::from_secs(4),
                ..SampledRank::default()
            };
            change(&mut seen);
            seen
        };
        let (evidence, _) = weigh(&(0..).zip(calls).map(sampled).collect_vec(), 3);
        let Diagnosis { outcome, summary, .. } = diagnose(&evidence);
        (outcome, summary)
    }

    #[test]
    fn a_few_seconds_show_a_stall_only_where_nothing_else_is_likely() {
        const APART: &[&str] = &["MPI_File_sync", "MPI_File_close"];
        assert_eq!(job(APART, |_| {}).0, Outcome::Hang);
        for ((outcome, summary), words) in [
            (job(APART, |seen| seen.has_moved = seen.rank == 1), "rank 1 moved"),
            (job(APART, |seen| seen.has_traffic = true), "the memory that ranks share"),
            (
                job(APART, |seen| seen.world_size = Some(4)),
                "nothing could be learnt about ranks 2,3",
            ),
            (job(APART, |seen| seen.failure = (seen.rank == 0).then(String::new)), "about rank 0"),
            (job(APART, |seen| seen.state = ThreadState::Stopped), "had stopped ranks 0,1"),
            (job(&["MPI_Barrier", "nanosleep"], |_| {}), "rank 1 may just be waiting"),
            (job(APART, |seen| seen.has_slept = true), "waiting for the file system"),
            (job(APART, |seen| seen.world_size = None), "may not be the whole job"),
            (job(&["MPI_Barrier", "MPI_Testall"], |_| {}), "between polls"),
            (job(&["MPI_Barrier", "MPI_Comm_accept"], |_| {}), "a process outside the job"),
            (job(&["MPI_Allgather"; 2], |_| {}), "may just be a long one"),
        ] {
            assert!(outcome == Outcome::Timeout && summary.contains(words), "{summary}");
        }
        let at_length = |calls| job(calls, |seen| seen.watched = LONG).0;
        assert_eq!(at_length(&["MPI_Allgather"; 2]), Outcome::Hang);
        assert_eq!(at_length(&["MPI_Barrier", "nanosleep"]), Outcome::Timeout);
    }
}
