//! Watches a job until it ends, crashes, deadlocks or runs out of time.
//!
//! A job whose ranks are all busy is left alone. Supervisors ring when a rank has been waiting, and
//! only then are they all asked what their recorders hold.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use super::confirm_deadlock::{self, Confirmation, WitnessResult};
use super::silence::{self, Silence};
use crate::diagnose::{Exhaustion, Proof, stall};
use crate::evidence::{Ending, Liveness, RankState, UnreachableHost, WaitsFor, WhyNotStalled};
use crate::run::launch::{Action, Halt, Job, News, Status};
use crate::util::os::Exit;

/// The least time that overloaded cores get, after the limit, to show whether a job moves.
const MIN_GRACE: Duration = Duration::from_secs(10);
/// How often a job is looked at though nobody rings, as when its launcher is stuck.
const HEARTBEAT: Duration = Duration::from_secs(60);
/// The same once a rank has failed, after which none may be left to ring.
const QUICK_HEARTBEAT: Duration = Duration::from_secs(1);
/// What a look costs the file system is made up for by this much rest for each rank, beyond a few.
const REST_PER_RANK: Duration = Duration::from_millis(20);
/// How long a host may be silent while the others wait, if no limit comes sooner.
const LOST_AFTER: Duration = Duration::from_secs(120);
/// The age at which the hosts of ranks that haven't started are tried one by one.
const SLOW_START: Duration = Duration::from_secs(5);
/// What a job gets to show whether it moves, once the scheduler has warned or the user has interrupted.
const LAST_GRACE: Duration = Duration::from_secs(2);
/// The least time that a launcher gets to end, once its job is over.
const LINGERING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub timeout: Option<Duration>,
    /// How long a job may go without progress.
    pub stall: Option<Duration>,
    /// Whether that is h5repro's guess and not the user's word, so that it is judged like a time limit.
    pub is_stall_assumed: bool,
}

/// The ranks' states; `None` for one whose supervisor hasn't started.
pub type States = Vec<Option<RankState>>;
pub type Statuses = Vec<Option<Status>>;

/// What a watch needs of whoever has started or joined the job.
pub trait Owner {
    /// Hears of a job that has been still for this long.
    fn on_silence(&self, _: Statuses, _silence: Duration) {}
    /// Hears that the job is to be judged now, before its time.
    fn on_cue(&self) {}
    /// A function through which the ranks can communicate unrecorded, if there is one.
    fn gap(&self, statuses: &Statuses) -> Option<String>;
    /// The signature that this deadlock would get.
    fn signature(&self, statuses: Statuses, stuck: &WaitsFor) -> String;
    /// Whether the job replays a trace.
    fn is_replay(&self) -> bool {
        false
    }
    /// Tries the hosts of the ranks that haven't started, and tells of those that can't be reached.
    fn check_reachability(&self, _: &States) -> Result<Vec<UnreachableHost>, Halt> {
        Ok(Vec::new())
    }
}

/// Watches a job to its ending, and returns that with notes for the report. Unless the job ended, each rank that is still there has been asked
/// for its past and its backtrace.
pub fn watch(
    job: &mut Job,
    limits: Limits,
    owner: &dyn Owner,
) -> Result<(Ending, Vec<String>), Halt> {
    let mut watch = Watch { limits, ..Watch::default() };
    let mut ending = watch.until_verdict(job, owner)?;
    if !matches!(ending, Ending::Ended(_) | Ending::Unreachable(_)) && !watch.has_all_backtraces {
        let has_moved = moves_during(job, Action::Unwind { last: true })?;
        if has_moved && let Ending::OutOfTime(liveness @ Liveness::Stalled(_)) = &mut ending {
            *liveness = Liveness::Moving;
        }
    }
    silence::recall_history(job, &ending)?;
    job.settle(if let Ending::Ended(exit) = ending { Some(exit) } else { None });
    let (lost, has_failed) = (job.lost(), !matches!(ending, Ending::Ended(Exit::Code(0))));
    watch.notes.extend(watch.confirmation.take().and_then(|it| it.withdrawal(&job.states())));
    let ending = match ending {
        Ending::Ended(_) | Ending::Lingering | Ending::Alarm
            if has_failed && job.is_warned() && !has_own_failure(job) =>
        {
            Ending::OutOfTime(Liveness::Evicted)
        }
        Ending::Ended(_) | Ending::OutOfTime(_) if has_failed && !lost.is_empty() => {
            Ending::Lost(lost)
        }
        Ending::Ended(_) | Ending::OutOfTime(_)
            if has_failed && !watch.has_checked_reachability =>
        {
            watch.check_reachability(job, owner)?.unwrap_or(ending)
        }
        ending => ending,
    };
    log::debug!("the watch is over after {:?}: {ending:?}", job.age());
    Ok((ending, watch.notes))
}

/// The ending of a job whose time is up. A job that is still has stalled only if no rank has a reason to wait.
fn at_time_limit(job: &mut Job, liveness: Liveness) -> Result<Ending, Halt> {
    let Liveness::Stalled(_) = liveness else { return Ok(Ending::OutOfTime(liveness)) };
    job.order(Action::Witness((0..job.ranks()).collect()))?;
    Ok(Ending::OutOfTime(stall::benefit_of_the_doubt(&job.states()).unwrap_or(liveness)))
}

/// A rank that moves data in one long MPI call looks still, until its memory is watched.
fn unless_data_moves(job: &mut Job, liveness: Liveness) -> Result<Liveness, Halt> {
    let Liveness::Stalled(_) = liveness else { return Ok(liveness) };
    Ok(if moves_during(job, Action::WatchMemory)? { Liveness::Moving } else { liveness })
}

/// Gives an order, and tells whether any rank moved while it was carried out.
fn moves_during(job: &mut Job, action: Action) -> Result<bool, Halt> {
    let before = job.states();
    job.order(action)?;
    Ok(stall::has_moved(&before, &job.states()))
}

fn has_own_failure(job: &mut Job) -> bool {
    job.states().iter().flatten().any(RankState::has_own_failure)
}

/// The ending of a job that is over, should its launcher go on. Hydra can end one host's ranks and
/// forget the others. Open MPI 4.1's can end all after an abort, then hang in `PMIx_server_finalize`.
fn unless_the_launcher_ends(job: &Job, states: &States) -> Option<Ending> {
    let said = || (0..).zip(states).filter_map(|(rank, state)| Some((rank, state.as_ref()?)));
    let dismissed: Vec<_> =
        said().filter(|(_, state)| state.dismissed).map(|(rank, _)| rank).collect();
    if said().filter(|(_, state)| state.gone).count() == states.len() {
        return Some(Ending::Lingering);
    }
    (!dismissed.is_empty()).then(|| match job.lost() {
        _ if job.is_warned() => Ending::OutOfTime(Liveness::Evicted),
        _ if !job.is_spread() => Ending::Lingering,
        lost if !lost.is_empty() => Ending::Lost(lost),
        _ if said().any(|(_, state)| state.has_left()) => Ending::Alarm,
        _ => Ending::Lost(dismissed),
    })
}

#[derive(Default)]
struct Watch {
    limits: Limits,
    proof: Proof,
    confirmation: Option<Confirmation>,
    /// Whether no proof can be had of this job; and whether the second witness has seen all its ranks.
    is_unprovable: bool,
    has_all_backtraces: bool,
    notes: Vec<String>,
    exhaustion: Exhaustion,
    /// The last look, and the job's age then.
    last: (States, Duration),
    silence: Silence,
    /// The age by which a job that is out of time gets its verdict.
    final_age: Option<Duration>,
    has_seen_failure: bool,
    has_checked_reachability: bool,
    /// The age since which some host has been silent, and no rank has moved.
    lost_since: Option<Duration>,
    /// The age since which the launcher should have been ending.
    over_since: Option<Duration>,
}

impl Watch {
    fn until_verdict(&mut self, job: &mut Job, owner: &dyn Owner) -> Result<Ending, Halt> {
        let rest = REST_PER_RANK * job.ranks().saturating_sub(16);
        loop {
            let (age, since_look) = (job.age(), job.age().saturating_sub(self.last.1));
            if job.must_end() && self.limits.timeout.is_none_or(|timeout| timeout > age) {
                self.limits.timeout = Some(age);
                owner.on_cue();
            } else if age > SLOW_START
                && !self.has_checked_reachability
                && let Some(unreachable) = self.check_reachability(job, owner)?
            {
                return Ok(unreachable);
            }
            let left =
                self.limits.timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(age));
            let is_pressing = self.proof.is_under_way()
                || self.confirmation.is_some()
                || self.exhaustion.is_under_way()
                || self.silence.is_under_way()
                || left.is_zero()
                || self.lost_since.or(self.over_since).is_some();
            // Looks get rarer as a job ages, and cost it a fixed small share of its time.
            let gap = if is_pressing {
                (age / 40).min(Duration::from_secs(1))
            } else {
                (age / 10).min(Duration::from_secs(5)).max(rest)
            };
            let gap = if self.confirmation.is_some() || left.is_zero() && self.final_age.is_some() {
                gap.max(Duration::from_millis(100))
            } else {
                gap
            };
            let is_due = since_look >= gap;
            match job.listen(if left.is_zero() { gap } else { left }, is_due)? {
                News::Ended(exit) => return Ok(Ending::Ended(exit)),
                News::Alarm if self.is_fatal(job)? => return Ok(Ending::Alarm),
                News::Bell => {}
                News::None if is_due && (is_pressing || since_look > self.heartbeat()) => {}
                News::Alarm | News::None => continue,
            }
            if let Some(ending) = self.look(job, owner)? {
                return Ok(ending);
            }
        }
    }

    fn heartbeat(&self) -> Duration {
        let longest = if self.has_seen_failure { QUICK_HEARTBEAT } else { HEARTBEAT };
        self.limits.stall.map_or(longest, |stall| longest.min(stall / 4))
    }

    fn check_reachability(
        &mut self,
        job: &mut Job,
        owner: &dyn Owner,
    ) -> Result<Option<Ending>, Halt> {
        self.has_checked_reachability = true;
        let mut absent = owner.check_reachability(&job.states())?;
        // A host that was only slow has started its ranks by now.
        let states = if absent.is_empty() { Vec::new() } else { job.states() };
        absent.retain(|absence| absence.ranks.iter().all(|&rank| states[rank as usize].is_none()));
        Ok((!absent.is_empty()).then_some(Ending::Unreachable(absent)))
    }

    /// A rank that exits or aborts isn't: the job may outlive it, and hang. But observers may not outlive it.
    fn is_fatal(&mut self, job: &mut Job) -> Result<bool, Halt> {
        let states = job.states();
        let is_fatal = |(rank, state): (u32, &Option<RankState>)| {
            let world = state.as_ref().and_then(|state| state.record.as_ref()?.world);
            let has_crashed =
                state.as_ref().is_some_and(|state| matches!(state.exit, Some(Exit::Signal(_))));
            has_crashed || world.is_some_and(|world| world != (rank, states.len() as u32))
        };
        if job.is_joined() || (0..).zip(&states).any(is_fatal) {
            return Ok(true);
        }
        if !std::mem::replace(&mut self.has_seen_failure, true) {
            job.order(Action::Unwind { last: false })?;
        }
        job.order(Action::Release)?;
        Ok(false)
    }

    /// How long the launcher gets to end. After a job that has succeeded it may have work of its own, which only
    /// the user's limits cut short.
    fn launchers_grace(&self, ending: &Ending, now: &States, age: Duration) -> Option<Duration> {
        let Limits { timeout, stall, .. } = self.limits;
        match ending {
            Ending::Lingering if now.iter().flatten().all(|it| it.gone && !it.has_failed()) => {
                let since = self.over_since.unwrap_or(age);
                let left = timeout.map(|timeout| timeout.saturating_sub(since));
                left.into_iter().chain(stall).min().map(|limit| limit.max(LINGERING))
            }
            Ending::Lingering => Some(LINGERING),
            _ => Some(LAST_GRACE),
        }
    }

    fn look(&mut self, job: &mut Job, owner: &dyn Owner) -> Result<Option<Ending>, Halt> {
        let asked = job.age();
        let silent = job.order(Action::Report)?;
        let (now, age) = (job.states(), job.age());
        if let Some(ending) = unless_the_launcher_ends(job, &now)
            && let Some(grace) = self.launchers_grace(&ending, &now, age)
        {
            self.last = (now, age);
            return Ok((asked > *self.over_since.get_or_insert(age) + grace).then_some(ending));
        }
        // What a rank said at an earlier look proves nothing now.
        let mut fresh = Cow::from(&now);
        silent.iter().for_each(|&rank| fresh.to_mut()[rank as usize] = None);
        if let Some(deadlock) = self.prove(job, owner, &fresh, &silent, asked..age)? {
            return Ok(Some(Ending::Deadlocked(deadlock)));
        } else if self.confirmation.is_some() {
            self.last = (now, age);
            return Ok(None);
        } else if owner.is_replay()
            && !self.proof.is_under_way()
            && self.exhaustion.advance(&fresh, asked..age)
        {
            return Ok(Some(Ending::Exhausted));
        }
        let (before, _) = std::mem::replace(&mut self.last, (now, age));
        let now = &self.last.0;
        let judge = |window| match silent[..] {
            [] => stall::judge(&before, now, age, window),
            _ => Liveness::Uncertain(WhyNotStalled::Unanswered, silent.clone()),
        };

        let (lost, has_moved) = (job.lost(), stall::has_moved(&before, now));
        self.lost_since =
            self.lost_since.filter(|_| !has_moved).or(Some(age)).filter(|_| !lost.is_empty());
        if self
            .lost_since
            .is_some_and(|since| asked > since + self.limits.stall.unwrap_or(LOST_AFTER))
        {
            return Ok(Some(Ending::Lost(lost)));
        }

        if !self.proof.is_under_way() {
            self.silence.advance(job, owner, now, has_moved, asked..age, self.limits.stall)?;
        }
        // A proof that is under way gets a little longer, since it says more.
        let grace = if self.proof.is_under_way() { MIN_GRACE } else { Duration::ZERO };
        if let Some(stall) = self.limits.stall
            && let stalled @ Liveness::Stalled(_) = unless_data_moves(job, judge(stall + grace))?
        {
            return match self.limits.is_stall_assumed {
                true => at_time_limit(job, stalled).map(Some),
                false => Ok(Some(Ending::OutOfTime(stalled))),
            };
        }

        // A job that fell still just before its time ran out is watched until it either moves or has
        // been still for long enough, so that the verdict doesn't hang on when the limit fell.
        let Some(window) = self.limits.timeout.filter(|&timeout| age >= timeout).map(stall::window)
        else {
            return Ok(None);
        };
        let Some(final_age) = self.final_age else {
            self.final_age = Some(
                age + if job.must_end() {
                    LAST_GRACE
                } else {
                    (window + window / 8).max(MIN_GRACE)
                },
            );
            return Ok(None);
        };
        let liveness = judge(window);
        let in_doubt = self.proof.is_under_way()
            || matches!(
                liveness,
                Liveness::Uncertain(WhyNotStalled::Starved | WhyNotStalled::LatelyMoved, _)
            );
        if in_doubt && age <= final_age && !(job.must_end() && age + LAST_GRACE < final_age) {
            return Ok(None);
        }
        let liveness = unless_data_moves(job, liveness)?;
        at_time_limit(job, liveness).map(Some)
    }

    /// Takes a look into the proof, and returns the deadlock once every stage of that is done.
    fn prove(
        &mut self,
        job: &mut Job,
        owner: &dyn Owner,
        now: &[Option<RankState>],
        silent: &[u32],
        ages: Range<Duration>,
    ) -> Result<Option<WaitsFor>, Halt> {
        if let Some(confirmation) = self.confirmation.take() {
            match confirmation.withdrawal(now) {
                Some(note) => self.notes.push(note),
                None if confirmation.is_over(ages.start, job.must_end()) => {
                    return Ok(confirmation.conclude(silent));
                }
                None => self.confirmation = Some(confirmation),
            }
        } else if !self.is_unprovable
            && let Some(stuck) = self.proof.advance(now, ages)
        {
            log::debug!("a cycle has held among ranks {:?}", stuck.keys());
            self.proof = Proof::default();
            match confirm_deadlock::examine(job, owner, stuck, now)? {
                WitnessResult::Refuted => {}
                WitnessResult::Gap(function) => {
                    self.is_unprovable = true;
                    self.notes.push(format!(
                        "No deadlock can be proved: the program can call {function}, which the recorder \
                         doesn't wrap in this MPI."
                    ));
                }
                WitnessResult::Known(stuck) => {
                    self.has_all_backtraces = stuck.len() == now.len();
                    return Ok(Some(stuck));
                }
                WitnessResult::New(confirmation) => self.confirmation = Some(confirmation),
            }
        }
        Ok(None)
    }
}
