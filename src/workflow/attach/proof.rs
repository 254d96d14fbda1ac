//! Proves the deadlock of a job that `h5repro watch` has started, from its ranks' recorders.
//!
//! Each sampler observes the ranks on its host, and the one that has rank 0 watches the whole job.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nix::unistd::Pid;

use super::sampler::{Request, SampledRank};
use crate::evidence::Ending;
use crate::evidence::mistake::Strictness;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::recorder::Reader;
use crate::run::Limits;
use crate::run::launch::supervisor::{Observer, Seat};
use crate::run::launch::{Action, Cues, Halt, Job, Mailbox};
use crate::run::observed::{self, Judge, Judgement};
use crate::util::text;

/// The name of the message that has the [`Judgement`].
pub const PROOF: &str = "proof";
/// How long the other hosts' samplers get to start.
const GATHERING: Duration = Duration::from_secs(10);
/// How long a job is watched for a proof to begin.
const LIMIT: Duration = Duration::from_secs(3);

/// Returns whether a proof has been posted.
pub fn seek(
    ranks: &mut [SampledRank],
    request: &Request,
    mailbox: &Mailbox,
    is_stopped: &(dyn Fn() -> bool + Sync),
) -> bool {
    let observers: Vec<_> =
        ranks.iter_mut().filter_map(|rank| observer(rank, request, mailbox)).collect();
    let size = observers.iter().find(|(seat, _)| seat.number == 0).map(|(seat, _)| seat.ranks);
    let is_spread = size != Some(observers.len() as u32);
    std::thread::scope(|scope| {
        for (_, observer) in observers {
            scope.spawn(|| observer.visit(GATHERING * 2, is_stopped));
        }
        let Some(size) = size else { return };
        let never = &AtomicBool::new(false);
        let cues = Cues { cancelled: is_stopped, interrupted: never, warned: never };
        let mut job = Job::join(mailbox, size, is_spread, cues);
        if let Ok(Some(judgement)) = prove(&mut job, request, mailbox) {
            let _ = mailbox.post(PROOF, &judgement);
        }
        job.announce(Action::Abandon);
    });
    mailbox.refresh();
    mailbox.read::<serde::de::IgnoredAny>(PROOF).is_ok()
}

fn observer(
    rank: &mut SampledRank,
    request: &Request,
    mailbox: &Mailbox,
) -> Option<(Seat, Observer)> {
    let process = Pid::from_raw(rank.pid);
    let opened =
        Reader::open(process).inspect_err(|error| rank.unread_recorder = Some(error.to_string()));
    let mut reader = opened.ok()??;
    let (number, ranks) = reader.counters().world?;
    let job = text::digest(mailbox.trial().as_os_str().as_encoded_bytes());
    let seat = Seat { job, number, ranks, is_spread: true, directory: rank.directory.clone() };
    rank.is_recorded = true;
    Some((seat.clone(), Observer::new(mailbox, seat, reader, process, request.gdb.clone())))
}

fn prove(job: &mut Job, request: &Request, mailbox: &Mailbox) -> Result<Option<Judgement>, Halt> {
    if !observed::absentees(job, GATHERING)?.is_empty() {
        return Ok(None);
    }
    let judge = Judge {
        mailbox,
        strictness: &Strictness::default(),
        gdb: &request.gdb,
        namer: Namer::new(),
    };
    let limits = Limits { timeout: Some(job.age() + LIMIT), ..Limits::default() };
    match judge.watch(job, limits)? {
        (ending @ Ending::Deadlocked(_), notes) => judge.judge(job, ending, notes).map(Some),
        _ => Ok(None),
    }
}
