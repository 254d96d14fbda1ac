//! One launch, as h5repro sees it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use itertools::Itertools;
use nix::sys::signal::{Signal, raise};

use super::mailbox::Flag;
use super::message::Order;
use super::{
    ALERT, Action, GuardSpec, Guarded, Halt, Mailbox, RankSpec, Status, pause, rank_wrapper,
    spacing,
};
use crate::evidence::RankState;
use crate::util::os::signals::Inbox;
use crate::util::os::{self, Exit, Identity};

/// The most that a slow file system is waited for.
const MAX_PATIENCE: Duration = Duration::from_secs(120);

pub enum News {
    /// The launcher ended, in this way.
    Ended(Exit),
    /// A rank has crashed, is about to fail, or is in the wrong job.
    Alarm,
    /// A rank has been waiting for a while.
    Bell,
    None,
}

/// What may end a job early.
#[derive(Clone, Copy)]
pub struct Cues<'a> {
    /// Its result is no longer wanted.
    pub cancelled: &'a dyn Fn() -> bool,
    /// It is to be judged now, for the user; or because the scheduler has warned that time is short.
    pub interrupted: &'a AtomicBool,
    pub warned: &'a AtomicBool,
}

/// A running job. Dropping one that was started ends it, and clears up.
pub struct Job<'a> {
    mailbox: &'a Mailbox,
    /// `None` for a job that h5repro didn't launch, and doesn't end.
    launcher: Option<Guarded<'a>>,
    started: Instant,
    cues: Cues<'a>,
    /// When the job is ended, its ranks get SIGTERM and this long. With `None`, they are just killed.
    pub grace: Option<Duration>,
    /// The signals that are to be passed on, and those that have been.
    inbox: Inbox,
    pub forwarded: Vec<Signal>,
    is_spread: bool,
    orders: u64,
    /// The last that was read of each rank, and when the flags were.
    known: Vec<Option<Status>>,
    listened: Instant,
    /// How long an answer may take, and the ranks whose last one took longer.
    patience: Duration,
    silent: Vec<u32>,
}

impl<'a> Job<'a> {
    /// The launcher is given the command that starts a supervisor.
    pub fn start(
        mailbox: &'a Mailbox,
        mut launcher: GuardSpec,
        spec: &RankSpec,
        input: Stdio,
        cues: Cues<'a>,
    ) -> io::Result<Self> {
        let RankSpec { ranks, is_spread, .. } = *spec;
        let verb = if is_spread { "wrap-rank" } else { "supervise" };
        launcher.command.give([
            std::env::current_exe()?.into(),
            verb.into(),
            mailbox.trial().into(),
        ]);
        launcher.command.env.push((rank_wrapper::MARK.into(), spec.job.clone()));
        launcher.grace = spec.grace;
        log::debug!("launching {:?} {:?}", launcher.command.program, launcher.command.arguments);
        mailbox.post_rank_spec(spec)?;
        let launcher = Guarded::start(
            mailbox,
            &launcher,
            input,
            &mailbox.files().launcher_output(),
            cues.cancelled,
        )?;
        let mut job = Self::join(mailbox, ranks, is_spread, cues);
        (job.started, job.launcher) = (launcher.started, Some(launcher));
        Ok(job)
    }

    /// A job whose ranks have observers. Nothing shows its end, for which it must be cancelled.
    pub fn join(mailbox: &'a Mailbox, ranks: u32, is_spread: bool, cues: Cues<'a>) -> Self {
        Self {
            mailbox,
            launcher: None,
            started: Instant::now(),
            listened: Instant::now(),
            cues,
            grace: None,
            inbox: Inbox::new(),
            forwarded: Vec::new(),
            is_spread,
            orders: 0,
            known: vec![None; ranks as usize],
            patience: Duration::from_secs(if is_spread { 10 } else { 5 }) + spacing(ranks),
            silent: Vec::new(),
        }
    }

    pub fn is_joined(&self) -> bool {
        self.launcher.is_none()
    }

    /// Lets orders be given after a cancellation.
    pub fn disregard_cancellation(&mut self) {
        self.cues.cancelled = &|| false;
        self.launcher.iter_mut().for_each(Guarded::disregard_cancellation);
    }

    pub fn rest(&mut self, duration: Duration) -> Result<(), Halt> {
        self.sleep(duration).map(drop)
    }

    /// Leaves an alarm that has been heard for the next listener.
    pub fn repeat_alarm(&self) {
        let _ = self.mailbox.raise(Flag::Alarm);
    }

    /// Returns early, with its exit, if the launcher ends.
    fn sleep(&mut self, duration: Duration) -> Result<Option<Exit>, Halt> {
        let Some(launcher) = &mut self.launcher else {
            let start = Instant::now();
            while !(self.cues.cancelled)() {
                match duration.checked_sub(start.elapsed()) {
                    Some(left) => std::thread::park_timeout(left),
                    None => return Ok(None),
                }
            }
            return Err(Halt::Cancelled);
        };
        launcher.sleep(duration)
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn ranks(&self) -> u32 {
        self.known.len() as u32
    }

    pub fn is_spread(&self) -> bool {
        self.is_spread
    }

    pub fn is_warned(&self) -> bool {
        self.cues.warned.load(Relaxed)
    }

    /// Whether its time is up, whatever its limits.
    pub fn must_end(&self) -> bool {
        self.is_warned() || self.cues.interrupted.load(Relaxed)
    }

    fn forward(&mut self, signal: Signal) -> Result<(), Halt> {
        if signal == Signal::SIGTSTP {
            self.order(Action::Signal(Signal::SIGSTOP as i32))?;
            let _ = raise(Signal::SIGSTOP);
            return self.order(Action::Signal(Signal::SIGCONT as i32)).map(drop);
        }
        self.forwarded.extend(Some(signal).filter(|signal| !self.forwarded.contains(signal)));
        self.order(Action::Signal(signal as i32)).map(drop)
    }

    /// Waits a moment, and no longer than `limit`. A bell is left ringing unless it is `wanted`.
    pub fn listen(&mut self, limit: Duration, wanted: bool) -> Result<News, Halt> {
        const SNAPPY: Duration = Duration::from_millis(100);
        while let Some(signal) = self.inbox.take() {
            self.forward(signal)?;
        }
        let pause = pause(self.started);
        if let Some(exit) = self.sleep(pause.min(limit).min(SNAPPY))? {
            return Ok(News::Ended(exit));
        } else if pause > SNAPPY && self.listened.elapsed() < pause {
            return Ok(News::None);
        }
        self.listened = Instant::now();
        self.mailbox.refresh();
        let may_warn = self.is_spread || self.is_joined();
        self.cues.warned.fetch_or(may_warn && self.mailbox.lower(Flag::Warning), Relaxed);
        Ok(match self.mailbox.lower(Flag::Alarm) {
            true => News::Alarm,
            false if wanted && self.mailbox.lower(Flag::Bell) => News::Bell,
            false => News::None,
        })
    }

    /// What each rank's supervisor last said; `None` for one that hasn't started.
    pub fn statuses(&mut self) -> Vec<Option<Status>> {
        self.mailbox.refresh();
        (0..self.ranks()).for_each(|rank| _ = self.read(rank));
        self.known.clone()
    }

    /// The ranks' states in those statuses.
    pub fn states(&mut self) -> Vec<Option<RankState>> {
        self.statuses().into_iter().map(|status| Some(status?.state)).collect()
    }

    /// Reads a rank's status, and keeps the last one if that fails. A file that another host is replacing can be unreadable for a moment.
    fn read(&mut self, rank: u32) -> Option<&Status> {
        let known = &mut self.known[rank as usize];
        *known = self.mailbox.status(rank).or(known.take());
        let status = known.as_mut()?;
        // Without a rank wrapper, a supervisor that the launcher ends can't say so itself.
        if (!self.is_spread || self.launcher.is_none())
            && !status.state.is_final()
            && status.supervisor.as_ref().is_some_and(Identity::has_ended)
            && let Some(last) = self.mailbox.status(rank)
        {
            *status = last;
            status.state.dismissed = !status.state.gone;
        }
        Some(status)
    }

    /// Has every supervisor do something, and returns the ranks whose own didn't answer in time. Only a
    /// report is waited for from those that have failed to answer before.
    pub fn order(&mut self, action: Action) -> Result<Vec<u32>, Halt> {
        let (was_silent, last) = (std::mem::take(&mut self.silent), self.orders);
        let (late, still_silent): (Vec<_>, Vec<_>) =
            was_silent.iter().partition(|&&rank| !self.owes(rank, last));
        if !late.is_empty() && self.is_spread {
            self.patience = (self.patience * 2).min(MAX_PATIENCE);
        }
        let (limit, unawaited) = match action {
            Action::Report => (self.patience, Vec::new()),
            Action::Gdb(_, limit) | Action::Terminate(limit) => {
                (self.patience + limit, still_silent)
            }
            // A rank may have to go through its whole history, or all its pages.
            Action::Recall(_) | Action::WatchMemory => (self.patience * 4, still_silent),
            _ => (self.patience, still_silent),
        };
        self.announce(action);
        let (serial, asked) = (self.orders, Instant::now());
        // Not the time since: a file system that holds this process up has held the others up too.
        let mut waited = Duration::ZERO;
        let mut owing =
            (0..self.ranks()).filter(|rank| unawaited.binary_search(rank).is_err()).peekable();
        loop {
            let nap = ALERT.max(asked.elapsed() / 10).min(pause(asked));
            let ended = self.sleep(nap)?.is_some();
            waited += nap;
            self.mailbox.refresh();
            // One look at each turn finds no answer, however many are to come.
            while owing.next_if(|&rank| !self.owes(rank, serial)).is_some() {}
            if owing.peek().is_none() || ended || waited > limit {
                let owing: Vec<_> = owing
                    .filter(|&rank| self.owes(rank, serial))
                    .merge(unawaited.iter().copied())
                    .collect();
                self.silent = if ended { unawaited } else { owing.clone() };
                return Ok(owing);
            }
        }
    }

    /// Gives an order, and waits for no answer.
    pub fn announce(&mut self, action: Action) {
        log::debug!("order {}: {action:?}", self.orders + 1);
        self.orders += 1;
        // An order that can't be posted goes unanswered, and the job runs on.
        let _ = self.mailbox.post_order(&Order { serial: self.orders, action });
    }

    fn owes(&mut self, rank: u32, serial: u64) -> bool {
        self.read(rank).is_some_and(|status| !status.state.is_final() && status.obeyed < serial)
    }

    /// The ranks on those hosts from which none has answered.
    pub fn lost(&self) -> Vec<u32> {
        let living =
            (0..).zip(&self.known).filter_map(|(rank, status)| Some((rank, status.as_ref()?)));
        let hosts = living
            .filter(|(_, status)| !status.state.gone)
            .map(|(rank, status)| (&status.state.host, rank))
            .into_group_map();
        let is_lost =
            |ranks: &Vec<u32>| ranks.iter().all(|rank| self.silent.binary_search(rank).is_ok());
        hosts
            .into_values()
            .filter(|ranks| self.is_spread && is_lost(ranks))
            .flatten()
            .sorted()
            .collect()
    }

    /// Waits until this host sees all that the others have written. `exit` is the launcher's.
    pub fn settle(&mut self, exit: Option<Exit>) {
        const UNLAUNCHED: Duration = Duration::from_secs(1);
        let start = Instant::now();
        while self.is_spread && start.elapsed() < self.patience {
            os::refresh(self.mailbox.trial());
            let statuses = self.statuses();
            let said = || statuses.iter().flatten();
            let is_whole =
                said().filter(|status| status.state.is_final()).count() == statuses.len();
            // The launcher may have killed the others without a word.
            let is_explained = said()
                .any(|status| status.state.has_left() || status.state.unstartable.is_some())
                || (said().count() < statuses.len() && start.elapsed() > UNLAUNCHED)
                || self.is_warned();
            let has_all = match exit {
                None => true,
                Some(Exit::Code(0)) => is_whole,
                Some(_) => is_whole || is_explained,
            };
            let is_there = |(path, size): &(PathBuf, u64)| {
                File::open(path)
                    .and_then(|file| file.metadata())
                    .is_ok_and(|file| file.len() >= *size)
            };
            let answering =
                (0..).zip(&statuses).filter(|(rank, _)| self.silent.binary_search(rank).is_err());
            if has_all
                && answering
                    .flat_map(|(_, status)| status)
                    .flat_map(|status| &status.written)
                    .all(is_there)
            {
                return;
            }
            std::thread::sleep(ALERT.max(start.elapsed() / 4));
        }
    }

    /// Leaves the job running, and returns the process whose end will end it.
    pub fn abandon(mut self) -> Result<u32, Halt> {
        self.order(Action::Abandon)?;
        Ok(self.launcher.as_mut().map_or(Ok(0), Guarded::dismiss)?)
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.disregard_cancellation();
        let is_running = self.launcher.as_mut().is_some_and(Guarded::is_running);
        match self.grace {
            _ if !is_running => {}
            Some(grace) => {
                let _ = self.order(Action::Terminate(grace));
                self.settle(None);
            }
            None if self.is_spread => _ = self.order(Action::Sweep),
            None => {}
        }
    }
}
