//! What rank 0's observer does for the whole job.

use std::cell::Cell;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::unistd::Pid;

use super::publish::{Published, Publisher};
use super::{Errand, say};
use crate::evidence::outcome::Outcome;
use crate::evidence::{Ending, Liveness, Rank, RankState, Termination};
use crate::inspect::backtrace::quick::Namer;
use crate::protocol::shared_state::OBSERVER_VARIABLE;
use crate::report::Report;
use crate::run::Limits;
use crate::run::launch::supervisor::{Seat, Tidings};
use crate::run::launch::{Action, Cues, Halt, Job, Mailbox, Status, spacing};
use crate::run::observed::{self, Judge, Judgement};
use crate::system::cluster::scheduler;
use crate::util::os::{self, Exit, Identity};
use crate::util::text;

/// How long the observers get to show up, once MPI has started.
pub const GATHERING: Duration = Duration::from_secs(30);
/// How long rank 0 waits, as it exits, for the others to: if they have finalized MPI or never showed up; and otherwise.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(10);
const HOOK_LIMIT: Duration = Duration::from_secs(60);
/// Tells the command of `--on-hang` the run directory.
const HOOK_VARIABLE: &str = "H5REPRO_RUN_DIR";

/// Watches the job for as long as there may be something to tell.
pub fn watch(errand: &Errand, mailbox: &Mailbox, seat: &Seat, rank: Pid, tidings: &Tidings) {
    let (warned, next) = (Arc::new(AtomicBool::new(false)), Cell::new(0));
    scheduler::watch_time_limit(Arc::clone(&warned));
    let cues = Cues {
        cancelled: &|| is_over(mailbox, seat.ranks, tidings, &next),
        interrupted: &AtomicBool::new(false),
        warned: &warned,
    };
    let request = &errand.request;
    let mut watch = Watch {
        job: Job::join(mailbox, seat.ranks, seat.is_spread, cues),
        judge: Judge {
            mailbox,
            strictness: &request.strictness,
            gdb: &request.gdb,
            namer: Namer::new(),
        },
        publisher: Publisher::new(errand, mailbox, rank),
        errand,
        has_reported: false,
    };
    if let Err(Halt::Cancelled) = watch.while_it_runs(&warned) {
        watch.job.disregard_cancellation();
        let outcome = watch.at_its_end().ok().flatten();
        tidings.fails.store(request.fails_on_misuse && outcome == Some(Outcome::Misuse), Relaxed);
    }
}

/// Whether rank 0 has left, and no other is worth waiting for. The ranks below `next` are known not to be.
fn is_over(mailbox: &Mailbox, ranks: u32, tidings: &Tidings, next: &Cell<u32>) -> bool {
    let Some(&(left, is_finalized)) = tidings.left.get() else { return false };
    let has_waited = |wait| left.elapsed() > wait + spacing(ranks);
    let is_done = |rank| match mailbox.status(rank) {
        Some(Status { state, supervisor, .. }) if !has_finalized(&state) => {
            state.gone || supervisor.as_ref().is_some_and(Identity::has_ended)
        }
        status => status.is_some_and(|status| status.state.gone) || has_waited(SHORT_WAIT),
    };
    mailbox.refresh();
    next.set((next.get()..ranks).find(|&rank| !is_done(rank)).unwrap_or(ranks));
    next.get() == ranks || (is_finalized && has_waited(LONG_WAIT))
}

fn has_finalized(state: &RankState) -> bool {
    state.record.as_ref().is_some_and(|record| record.finalized)
}

/// Whether a job has failed by more than its exit status, which may only ask for it to be queued again.
fn is_failure(Judgement { evidence, diagnosis, .. }: &Judgement) -> bool {
    let has_stopped_short = |rank: &Rank| {
        matches!(rank.termination(), Some(Termination::Crash(_) | Termination::Abort(_)))
    };
    let follows_an_error = |rank: &Rank| {
        rank.true_exit().is_some() && rank.record().is_some_and(|it| it.past.has_failure())
    };
    evidence.ranks.iter().any(has_stopped_short)
        || (evidence.ranks.iter().any(follows_an_error)
            && diagnosis.as_ref().is_some_and(|it| it.cause.is_some()))
}

struct Watch<'a> {
    job: Job<'a>,
    judge: Judge<'a>,
    publisher: Publisher<'a>,
    errand: &'a Errand,
    has_reported: bool,
}

impl Watch<'_> {
    /// It is cancelled if the job ends first.
    fn while_it_runs(&mut self, warned: &AtomicBool) -> Result<(), Halt> {
        let absent = observed::absentees(&mut self.job, GATHERING)?;
        if !absent.is_empty() {
            say(&unreached(&absent, self.errand));
            return self.job.order(Action::Abandon).map(drop);
        }
        let request = &self.errand.request;
        let limits = Limits { timeout: None, stall: Some(request.stall), is_stall_assumed: true };
        loop {
            let (ending, notes) = self.judge.watch(&mut self.job, limits)?;
            if let Ending::Lost(_) | Ending::Lingering = ending {
                say("the job runs on unwatched: some of h5repro's processes are gone");
                return self.job.order(Action::Abandon).map(drop);
            }
            let is_moving = matches!(ending, Ending::OutOfTime(Liveness::Moving));
            if !warned.swap(false, Relaxed) && is_moving {
                continue;
            }
            let is_killed = request.kills && matches!(ending, Ending::Deadlocked(_));
            let judgement = self.judge.judge(&mut self.job, ending, notes)?;
            if matches!(judgement.evidence.ending, Ending::Alarm) && !is_failure(&judgement) {
                return Ok(());
            }
            let published = self.publisher.publish(&judgement);
            self.has_reported = true;
            if let Ending::Alarm = judgement.evidence.ending {
                published.tell_briefly();
                return Ok(());
            }
            let fate =
                if is_killed { "The job is being ended." } else { "The job is left as it is." };
            say(&format!("{}{fate}", published.summary()));
            self.run_hook(&published);
            if is_killed {
                return self.job.order(Action::Terminate(Duration::ZERO)).map(drop);
            } else if !is_moving {
                observed::await_change(&mut self.job)?;
                warned.store(false, Relaxed);
            }
        }
    }

    /// Reports the mistakes and the errors of a job that has run to its end, and returns its outcome.
    fn at_its_end(&mut self) -> Result<Option<Outcome>, Halt> {
        self.job.settle(None);
        let mut statuses = self.job.statuses();
        let absent: Vec<_> =
            (0..).zip(&statuses).filter(|(_, it)| it.is_none()).map(|it| it.0).collect();
        if !absent.is_empty() {
            say(&unreached(&absent, self.errand));
            return Ok(None);
        }
        let states = || statuses.iter().flatten().map(|status| &status.state);
        // It was killed, or gave up by its own choice.
        if !states().all(has_finalized) {
            return Ok(None);
        } else if states().any(RankState::has_failed) {
            // This has those ranks wait for the report.
            self.job.announce(Action::Report);
        }
        let mut judge = |statuses| {
            self.judge.judge_by(statuses, &mut self.job, Ending::Ended(Exit::Code(0)), Vec::new())
        };
        let mut failure =
            states().any(RankState::has_failed).then(|| judge(statuses.clone())).transpose()?;
        failure.take_if(|it| !is_failure(it));
        for Status { state, .. } in statuses.iter_mut().flatten() {
            (state.exit, state.termination, state.gone) = (Some(Exit::Code(0)), None, true);
        }
        let judgement = failure.map_or_else(|| judge(statuses), Ok)?;
        let is_well = judgement.outcome() == Outcome::Pass && judgement.mistakes.is_empty();
        if !is_well || (self.errand.request.junit.is_some() && !self.has_reported) {
            let published = self.publisher.publish(&judgement);
            match judgement.outcome() {
                _ if is_well => {}
                Outcome::Pass | Outcome::Misuse => say(&published.summary()),
                _ => published.tell_briefly(),
            }
        }
        Ok(Some(judgement.outcome()))
    }

    /// Runs the command of `--on-hang`, with the finding for its input.
    fn run_hook(&self, Published { report, .. }: &Published) {
        let Some(script) = &self.errand.request.on_hang else { return };
        let run = || {
            let mut input = os::nameless("h5repro-finding")?;
            input.write_all(report.summary().as_bytes()).and_then(|()| input.rewind())?;
            let directory =
                report.setting.directory.as_ref().map(|it| self.errand.directory.join(it));
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", script])
                .current_dir(&self.errand.directory)
                .env_remove(OBSERVER_VARIABLE);
            shell
                .envs(directory.map(|it| (HOOK_VARIABLE, it)))
                .stdin(input)
                .stdout(std::io::stderr());
            os::wait_or_kill(shell.process_group(0).spawn()?, HOOK_LIMIT)
        };
        match run() {
            Ok(Exit::Code(0)) => {}
            Ok(exit) => say(&format!("the command of --on-hang {exit}")),
            Err(error) => say(&format!("the command of --on-hang failed: {error}")),
        }
    }
}

pub fn unreached(ranks: &[u32], errand: &Errand) -> String {
    format!(
        "the job is not watched, since h5repro has not reached {}. Put it under the launcher, as in `mpiexec -n 4 h5repro \
         watch -- ./app`. Each host must see {}, or else the directory above --out.",
        text::few_ranks(ranks),
        errand.directory.display()
    )
}
