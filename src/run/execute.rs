//! A trial's launch: starts the job, watches it, collects its evidence, and ends it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use itertools::Itertools;

use super::launch::{Cues, GuardSpec, Halt, Invocation, Job, Mailbox, Outlet, RankSpec, resources};
use super::subject::{self, Planned, Program, Subject};
use super::trial::{TrialResult, TrialSetup};
use super::watch::{Owner, States, Statuses, watch};
use super::{Runner, call_logs, collect, linkage, message_sizes, reachability, save, stdin};
use crate::diagnose::{self, Assessment, Diagnosis};
use crate::evidence::outcome::Outcome;
use crate::evidence::{
    Ending, Evidence, Intent, Liveness, Rank, Replay, UnreachableHost, WaitsFor,
};
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::recorder::Injections;
use crate::report::{Held, HeldRank};
use crate::scenario::Engine;
use crate::system::cluster::{self, slurm};
use crate::trace;
use crate::util::{os, text};

impl Runner<'_> {
    pub(super) fn launch(
        &self,
        setup: &TrialSetup,
        namer: &Namer,
        outlet: Option<Outlet>,
    ) -> Result<TrialResult, Halt> {
        let (mailbox, options, has_outlet) = (setup.mailbox, self.options, outlet.is_some());
        let launch = Launch { runner: self, mailbox, namer };
        let is_users = self.is_users_program();
        let input = if is_users { stdin::for_trial(has_outlet)? } else { Stdio::null() };
        let guard_spec =
            GuardSpec::of(&self.prepared.launcher, options.ranks, options.jobs > 1, mailbox)?;
        let cues = Cues {
            cancelled: &|| self.stopped.load(Relaxed),
            interrupted: self.interrupted,
            warned: options.warned.as_deref().unwrap_or(self.interrupted),
        };
        let mut job = Job::start(mailbox, guard_spec, &self.spec(setup, outlet)?, input, cues)?;
        job.grace = is_users.then_some(options.grace);
        let (ending, mut notes) = watch(&mut job, options.limits, &launch)?;
        let took = job.age();
        let was_cut_short = job.must_end() && matches!(ending, Ending::OutOfTime(_));
        // A deadlocked rank can write no checkpoint, but its last output is still to be passed on.
        if let Ending::Deadlocked(_) = ending {
            job.grace = has_outlet.then_some(Duration::ZERO);
        }
        mailbox.check_writable()?;

        let statuses = job.statuses();
        let mut is_short_of_room = resources::is_full(mailbox.trial())
            || statuses.iter().flatten().any(|status| status.was_short_of_room);
        // A scenario's or a replay's lines would be noise.
        let check = call_logs::check(&statuses, mailbox, is_users.then_some(namer));
        let to_capture = options.captures.then(|| statuses.clone());
        let mut evidence = Evidence { check, ..launch.evidence(statuses, ending) };
        let mut assessment = Assessment::of(&evidence);
        let captures = to_capture
            .filter(|_| assessment.outcome() != Outcome::Unusable)
            .map(|statuses| call_logs::capture(&statuses, mailbox, namer, &evidence, &assessment));
        if let Some(found) = &assessment.diagnosis {
            is_short_of_room |=
                save::backtraces_and_calls(&evidence, &found.groups, mailbox).is_err();
            if self.wants_gdb(found, &evidence.ending) {
                let (groups, extras) = (&found.groups, &options.gdb_extras);
                notes.extend(collect::attach_gdb(
                    &mut job,
                    mailbox,
                    &mut evidence,
                    groups,
                    extras,
                    namer,
                )?);
                assessment = Assessment::of(&evidence);
                self.debugged.insert(assessment.signature());
            }
        }
        if is_short_of_room {
            notes.push(
                "The run directory's disk was full, so logs and backtraces may be cut short."
                    .into(),
            );
        }
        notes.extend(
            job.forwarded.iter().map(|signal| format!("{signal} was passed on to the ranks.")),
        );
        if matches!(evidence.ending, Ending::Lingering) {
            notes.push("The launcher didn't end when its job had, so h5repro ended it.".into());
        }
        let is_unrecorded = evidence.records().iter().all(Option::is_none);
        if assessment.outcome() != Outcome::Unusable && setup.seed.is_some() && is_unrecorded {
            notes.push(
                "The recorder saw no call to delay, so no trial was really perturbed.".into(),
            );
        }
        notes.extend(self.container_advice().filter(|_| is_unrecorded));
        let held = match assessment.outcome() {
            Outcome::Hang if options.hold && !was_cut_short => {
                Some(Held { guard: job.abandon()?, ranks: living(&evidence) })
            }
            _ => None,
        };
        let evidence = Some(evidence);
        Ok(TrialResult {
            assessment,
            evidence,
            captures: captures.unwrap_or_default(),
            took,
            was_cut_short,
            notes,
            held,
            ..TrialResult::default()
        })
    }

    /// What to type instead, for a command whose container keeps the supervisor's recorder out.
    pub(super) fn container_advice(&self) -> Option<String> {
        let Subject::Program(Program { words, .. }) = &self.prepared.subject else { return None };
        let launcher =
            [os::lossy(&self.prepared.launcher.path)].into_iter().chain(self.launcher_arguments());
        let watch = ["h5repro", "watch", "--kill", "--"].map(String::from);
        let line = text::shell_line(launcher.chain(watch).chain(words.iter().map(os::lossy)));
        cluster::enters_container(words)
            .then(|| format!("In a container, a deadlock is proved by: {line}"))
    }

    fn is_users_program(&self) -> bool {
        self.prepared.subject.planned().is_none() && self.prepared.trace.is_none()
    }

    fn wants_gdb(&self, Diagnosis { signature, outcome, .. }: &Diagnosis, ending: &Ending) -> bool {
        let is_there = match ending {
            Ending::Ended(_) | Ending::Lingering | Ending::OutOfTime(Liveness::Evicted) => false,
            Ending::Lost(_) => true,
            _ => *outcome != Outcome::Unusable,
        };
        is_there && self.options.gdb.applies(!self.debugged.contains(&Some(signature.clone())))
    }

    /// The programs that a command names, or that its ranks have been seen to run.
    fn programs(&self, statuses: &Statuses) -> Vec<PathBuf> {
        let Subject::Program(Program { words, directory, .. }) = &self.prepared.subject else {
            return Vec::new();
        };
        // A program that ends at once may not have been seen running.
        let directory = directory.as_deref().unwrap_or(Path::new("."));
        let named = words
            .iter()
            .flat_map(|word| which::which_in(word, std::env::var_os("PATH"), directory));
        let seen = statuses.iter().flatten().flat_map(|status| &status.programs);
        named.chain(seen.map(Into::into)).unique().collect()
    }

    pub(super) fn evidence(
        &self,
        ending: Ending,
        launcher_output: String,
        ranks: Vec<Rank>,
    ) -> Evidence {
        let intent = |planned: &Planned| Intent { reads_back: !planned.plan.audits.is_empty() };
        Evidence {
            intent: self.prepared.subject.planned().map(intent),
            wanted: self.prepared.wanted.clone(),
            faults: self.options.faults.clone(),
            is_interrupted: self.is_interrupted(),
            strictness: self.options.strictness.clone(),
            launcher: collect::launcher_report(
                self.prepared.launcher.family,
                launcher_output,
                &ranks,
            ),
            replay: (self.prepared.trace.as_ref())
                .map(|trace| Replay { stuck: trace.ranks_ending(trace::Ending::Stuck) }),
            truncation: message_sizes::sizes(self.prepared, &ranks),
            ..Evidence::new(ending, ranks)
        }
    }

    fn spec(&self, setup: &TrialSetup, outlet: Option<Outlet>) -> io::Result<RankSpec> {
        let (mut words, directory) = match &self.prepared.subject {
            Subject::Scenario(Planned { engine, program, plan, .. }) => {
                let mut words = vec![program.into()];
                if *engine == Engine::Native {
                    words.extend(["run".into(), setup.mailbox.post("plan", plan)?.into()]);
                }
                (words, setup.data)
            }
            Subject::Program(Program { words, directory, .. }) => (
                words.iter().map(|word| subject::fill(word, setup.data)).collect(),
                directory.as_deref().unwrap_or(setup.data),
            ),
        };
        let (arguments, launcher) = (words.split_off(1), &self.prepared.launcher);
        Ok(RankSpec {
            ranks: self.options.ranks,
            rank_variables: launcher.rank_variables().iter().map(|&name| name.into()).collect(),
            job: format!("{:016x}", fastrand::u64(..)),
            is_spread: launcher.is_spread(),
            inherited: std::env::vars_os().filter(|_| launcher.is_spread()).collect(),
            rank: Invocation {
                program: words.remove(0),
                arguments,
                env: [&self.prepared.rank_env[..], &self.options.env].concat(),
                directory: directory.into(),
            },
            hidden: self.prepared.wrappers.hidden.clone(),
            outlet,
            grace: if self.is_users_program() { self.options.grace } else { Duration::ZERO },
            is_export: self.prepared.subject.engine() == Some(Engine::C),
            is_traced: self.options.recording.is_some(),
            is_captured: self.options.captures,
            any_tracer: self.options.hold,
            gdb: self.options.gdb_extras.clone(),
            injections: Injections {
                faults: if self.prepared.subject.engine() == Some(Engine::C) {
                    Vec::new()
                } else {
                    self.options.faults.clone()
                },
                seed: setup.seed,
                census: self.options.census,
                amounts: self.options.measures_files,
            },
            memory_need: self
                .prepared
                .subject
                .planned()
                .map(|planned| planned.memory_need)
                .unwrap_or_default(),
        })
    }
}

/// One launch, for its watch and its evidence.
struct Launch<'a> {
    runner: &'a Runner<'a>,
    mailbox: &'a Mailbox,
    namer: &'a Namer,
}

impl Launch<'_> {
    fn evidence(&self, mut statuses: Statuses, mut ending: Ending) -> Evidence {
        let (prepared, mailbox) = (self.runner.prepared, self.mailbox);
        let launcher_output = collect::launcher_output(mailbox);
        if matches!(ending, Ending::Ended(_) | Ending::Lingering | Ending::Alarm)
            && slurm::has_evicted(&launcher_output)
        {
            ending = Ending::OutOfTime(Liveness::Evicted);
        }
        if prepared.launcher.is_spread() {
            collect::discount_kills(&mut statuses, &ending);
        }
        collect::discount_exits_after_abort(&mut statuses);
        let rank = |(number, status)| {
            collect::rank(number, status, mailbox, self.namer, prepared.subject.engine())
        };
        let records = || statuses.iter().flatten().flat_map(|status| &status.state.record);
        let links =
            |test: fn(&Path) -> bool| self.runner.programs(&statuses).iter().any(|file| test(file));
        let has_static_mpi = records().next().is_none() && links(linkage::has_own_mpi);
        let has_static_hdf5 = records().all(|it| it.libraries.hdf5_library.is_empty())
            && links(linkage::has_own_hdf5);
        let ranks = (0..).zip(statuses).map(rank).collect();
        Evidence {
            has_static_mpi,
            has_static_hdf5,
            ..self.runner.evidence(ending, launcher_output, ranks)
        }
    }
}

impl Owner for Launch<'_> {
    fn on_silence(&self, statuses: Statuses, silence: Duration) {
        let words = diagnose::silence(
            &self.evidence(statuses, Ending::OutOfTime(Liveness::Stalled(silence))),
        );
        let seconds = silence.as_secs();
        self.runner.listener.notice(&format!(
            "no progress for {seconds} s: {words} Still waiting; --stall sets a limit."
        ));
    }

    fn on_cue(&self) {
        if self.runner.options.warned.is_some() && self.runner.is_interrupted() {
            self.runner
                .listener
                .notice("collecting the evidence; Ctrl-C again ends the job at once");
        }
    }

    fn gap(&self, statuses: &Statuses) -> Option<String> {
        collect::gap(statuses, &self.runner.prepared.wrappers)
    }

    fn signature(&self, statuses: Statuses, stuck: &WaitsFor) -> String {
        let evidence = self.evidence(statuses, Ending::Deadlocked(stuck.clone()));
        Assessment::of(&evidence).signature().unwrap_or_default()
    }

    fn is_replay(&self) -> bool {
        self.runner.prepared.trace.is_some()
    }

    fn check_reachability(&self, states: &States) -> Result<Vec<UnreachableHost>, Halt> {
        reachability::find_unreachable(
            &self.runner.prepared.launcher,
            states,
            self.mailbox,
            &|| self.runner.is_cancelled(),
        )
    }
}

fn living(evidence: &Evidence) -> Vec<HeldRank> {
    let states =
        evidence.numbered().filter_map(|(rank, evidence)| Some((rank, evidence.state.as_ref()?)));
    let living = states.filter(|(_, state)| !state.gone);
    living
        .map(|(rank, state)| HeldRank { rank, host: state.host.clone(), pid: state.pid })
        .collect()
}
