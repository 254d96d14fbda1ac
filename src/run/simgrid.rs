//! A launch on SimGrid. All ranks are one process, with no supervisors, and the simulator itself knows a
//! deadlock when no rank can go on.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use super::subject::Planned;
use super::{Runner, simgrid_ranks};
use crate::diagnose;
use crate::evidence::event::Event;
use crate::evidence::{Ending, Evidence, Liveness, Rank};
use crate::run::launch::{GuardSpec, Guarded, Halt, Invocation, Mailbox, resources};
use crate::scenario::MemoryNeed;
use crate::scenario::c::transcript;
use crate::system::stack::smpi;
use crate::util::os::{self, Exit};

/// What SimGrid prints at a deadlock, after which it exits with 0.
const DEADLOCK: &str = "Deadlock detected";

impl Runner<'_> {
    pub(super) fn simulate(
        &self,
        planned: &Planned,
        mailbox: &Mailbox,
    ) -> Result<(Evidence, Duration), Halt> {
        let (ranks, directory, log) =
            (self.options.ranks, mailbox.control(), mailbox.files().launcher_output());
        let all_ranks = planned.memory_need.all_ranks.saturating_add(smpi::overhead(ranks));
        if let Err(reason) =
            resources::check_memory(MemoryNeed { one_rank: all_ranks, all_ranks }, 1)
        {
            let rank = Rank { events: vec![Event::Unusable(reason)], ..Rank::default() };
            return Ok((self.evidence(Ending::Alarm, String::new(), vec![rank]), Duration::ZERO));
        }
        smpi::furnish(&directory, ranks, &planned.program)?;
        simgrid_ranks::create(&directory, ranks)?;
        let launcher = &self.prepared.launcher;
        let mut command = Invocation {
            program: launcher.path.clone().into(),
            arguments: self.launcher_arguments().into_iter().map(Into::into).collect(),
            env: [&self.prepared.rank_env[..], &self.options.env].concat(),
            directory: directory.clone().into(),
        };
        command.give([smpi::PROGRAM.into()]);
        let guard_spec = GuardSpec::local(command);
        let cancelled = || self.is_cancelled();
        let simulation = Guarded::start(mailbox, &guard_spec, Stdio::null(), &log, &cancelled)?;
        let started = simulation.started;
        let exit = simulation.wait(self.options.limits.timeout)?;
        let took = started.elapsed();

        let (outputs, is_deadlocked) = sort_out(BufReader::new(File::open(&log)?), ranks)?;
        let mut states = simgrid_ranks::read(&directory, ranks)?;
        let ending = match exit {
            _ if states.iter().flatten().any(|state| state.has_failed()) => Ending::Alarm,
            _ if is_deadlocked => Ending::Deadlocked(diagnose::waits_for(&states)),
            Some(exit) => Ending::Ended(exit),
            None => Ending::OutOfTime(Liveness::Moving),
        };
        for state in states.iter_mut().flatten() {
            if state.record.as_ref().is_some_and(|record| record.finalized) {
                state.exit = Some(Exit::Code(0));
            }
        }
        let rank = |(number, (state, output)): (u32, (_, String))| {
            let events = transcript::events(number, output.as_bytes());
            Rank { state, events, ..Rank::default() }
        };
        let ranks = (0..).zip(states.into_iter().zip(outputs)).map(rank).collect();
        Ok((self.evidence(ending, os::tail(&log), ranks), took))
    }
}

/// Each rank's lines, and whether SimGrid has found a deadlock.
fn sort_out(log: impl BufRead, ranks: u32) -> io::Result<(Vec<String>, bool)> {
    let (mut outputs, mut is_deadlocked) = (vec![String::new(); ranks as usize], false);
    for line in log.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let rank = line.strip_prefix("rank ").and_then(|rest| rest.split_once(':'));
        match rank.and_then(|(rank, _)| outputs.get_mut(rank.parse::<usize>().ok()?)) {
            Some(output) => output.extend([&line, "\n"]),
            None => is_deadlocked |= line.contains(DEADLOCK),
        }
    }
    Ok((outputs, is_deadlocked))
}
