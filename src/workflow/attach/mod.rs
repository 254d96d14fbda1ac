//! Looks at a job that was not launched by h5repro, and leaves it as it was.
//!
//! A sampler on each host finds the ranks there and samples them; on other hosts it is `h5repro` again,
//! under a hidden verb. Unless the job is watched there is no proof, only whether anything moved.

mod find;
mod hosts;
mod memory;
mod proof;
mod sample;
pub mod sampler;
mod verdict;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use itertools::Itertools;

use crate::report::{self, Attachment, Run, Setting, State, Trial};
use crate::run::RunDirectory;
use crate::run::launch::Mailbox;
use crate::run::observed::Judgement;
use crate::system::cluster::Placement;
use crate::system::platform::{Platform, Scene};
use crate::system::stack::{Family, Stack};
use crate::util::{Error, MissingRequirement, logging, os, text};
pub use hosts::Target;
pub use sampler::Request;
use sampler::SampledRank;

pub fn attach(
    target: &Target,
    request: &Request,
    directory: &RunDirectory,
    interrupted: &AtomicBool,
) -> Result<Run, Error> {
    let trial = directory.create_trial(1, 1).and_then(|trial| Mailbox::create(&trial));
    let mailbox = trial.with_context(|| format!("can't write in {}", directory.shown.display()))?;
    let found = target.sample(request, &mailbox, interrupted);
    logging::pass_on(&mailbox.files().own_log());
    let proof: Option<Judgement> = mailbox.read(proof::PROOF).ok();
    let _ = std::fs::remove_dir_all(mailbox.control());
    let (mut sampled_ranks, notes) = found?;
    sampled_ranks.sort_by_key(|sampled| sampled.rank);
    check(target, &sampled_ranks, &notes)?;

    let mut run = match proof {
        Some(judgement) => {
            let (samples, seconds, moved, unseen) = (0, judgement.seconds, Vec::new(), Vec::new());
            let setting =
                setting(&sampled_ranks[0], Attachment { samples, seconds, moved, unseen });
            judgement.report(setting, directory, (1, mailbox.trial()), None)
        }
        None => describe(&sampled_ranks, request.samples, &mailbox, directory),
    };
    let unread = sampled_ranks.iter().find_map(|rank| rank.unread_recorder.as_ref());
    unread.into_iter().for_each(|reason| run.note(format!("The job is watched, but {reason}.")));
    notes.into_iter().for_each(|note| run.note(note));
    let failures =
        sampled_ranks.iter().filter_map(|sampled| Some((sampled.rank, sampled.failure.as_ref()?)));
    for (reason, ranks) in crate::diagnose::groups::by_key(failures) {
        run.note(format!("gdb gave no backtrace of {} ({reason}).", text::ranks(&ranks)));
    }
    let SampledRank { directory: data, variables, .. } = &sampled_ranks[0];
    note_surroundings(&mut run, data, Some(variables), directory)?;
    directory.note_private(&run, &[], target.private())?;
    Ok(run)
}

fn check(target: &Target, sampled_ranks: &[SampledRank], notes: &[String]) -> Result<(), Error> {
    let missing =
        |problem, remedy: &str| Err(MissingRequirement { problem, remedy: remedy.into() }.into());
    if let Some((one, other)) =
        sampled_ranks.iter().tuple_windows().find(|(one, other)| one.rank == other.rank)
    {
        let [first, second] = [one, other].map(|seen| {
            let step =
                seen.step.as_ref().map(|step| format!(", in step {step}")).unwrap_or_default();
            format!("{} on {}{step}", seen.pid, seen.host)
        });
        return Err(Error::Usage(format!(
            "{target} has several MPI jobs: processes {first} and {second} are both rank {}. Name one job: its launcher's --pid, or --slurm-job JOB.STEP",
            one.rank
        )));
    }
    match sampled_ranks
        .iter()
        .map(|sampled| sampled.failure.as_ref())
        .collect::<Option<Vec<_>>>()
        .as_deref()
    {
        Some([]) if !notes.is_empty() => missing(notes.join("\n"), "No rank was reached."),
        Some([]) => missing(
            format!("{target} has no rank that is running"),
            "For a launcher whose ranks are all elsewhere, add --hosts.",
        ),
        Some([reason, ..]) => missing(
            format!(
                "gdb can't attach to process {} on {}: {reason}",
                sampled_ranks[0].pid, sampled_ranks[0].host
            ),
            match reason.contains("ptrace") {
                true => {
                    "Where kernel.yama.ptrace_scope is not 0, only root can attach to a job that h5repro didn't start."
                }
                false => "The job is as it was.",
            },
        ),
        None => Ok(()),
    }
}

fn setting(first: &SampledRank, attachment: Attachment) -> Setting {
    let program = Path::new(first.command.first().map_or("the job", String::as_str));
    let name = os::lossy(program.file_name().unwrap_or_default());
    Setting {
        subject: report::Subject { name, arguments: first.command.clone(), ..Default::default() },
        command_line: os::command_line(),
        attached: Some(attachment),
        ..Setting::default()
    }
}

fn describe(
    sampled_ranks: &[SampledRank],
    samples: u32,
    mailbox: &Mailbox,
    directory: &RunDirectory,
) -> Run {
    let (first, (evidence, attachment)) =
        (&sampled_ranks[0], verdict::weigh(sampled_ranks, samples));
    let mut stack = report::Stack::new("attached".into(), Vec::new());
    sampled_ranks.iter().for_each(|sampled| stack.learn(&sampled.libraries));
    let (diagnosis, seconds) = (verdict::diagnose(&evidence), attachment.seconds);
    let setting = Setting {
        ranks: evidence.ranks.len() as u32,
        hosts: sampled_ranks.iter().map(|sampled| sampled.host.clone()).collect(),
        repeat: 1,
        stack: Some(stack),
        directory: Some(os::lossy(&directory.shown)),
        ..setting(first, attachment)
    };
    let trial = Trial {
        number: 1,
        job: None,
        outcome: diagnosis.outcome,
        seconds,
        signature: Some(diagnosis.signature.clone()),
        seed: None,
        world_size: first.world_size,
        verified_elements: None,
        directory: directory.relative(mailbox.trial()),
        data: None,
    };
    let finding = directory.finding(diagnosis, &trial, Some(&evidence));
    let mut run = Run::new(setting, &[]);
    run.state = State::Finished;
    run.add(trial, Some(finding));
    run.note(match sampled_ranks.iter().all(|rank| rank.is_recorded) {
        true => "The ranks' recorders prove no deadlock.".into(),
        false => "With no recorder, nothing shows who waits for whom, the calls and errors that came before, or where the ranks first differed; nor is a deadlock proved. `h5repro watch` and `h5repro run` tell those.".into(),
    });
    run
}

/// Notes what a bundle will need, for a job that runs in `data` with these variables, or else with this process's.
pub(super) fn note_surroundings(
    run: &mut Run,
    data: &Path,
    variables: Option<&[(String, String)]>,
    directory: &RunDirectory,
) -> anyhow::Result<()> {
    let Some(report::Stack { libraries, .. }) = &run.setting.stack else { return Ok(()) };
    let launcher = Stack::default().launcher_for_libraries(libraries, &Placement::own());
    let mpiexec = launcher.ok().and_then(|launcher| launcher.mpiexec);
    let family = Family::of(&libraries.mpi).unwrap_or(Family::MPICH);
    let scene =
        Scene { libraries, family, mpiexec: mpiexec.as_deref(), compiler: None, env: &[], data };
    let mut platform = Platform::glance(&scene);
    // A launcher adds dozens of its own, which say nothing of the user's choices.
    const OF_LAUNCHERS: [&str; 6] =
        ["_orte_", "_ess", "_pmix", "_pmdl_", "_initial_wdir", "_shmem_RUNTIME"];
    platform.variables = variables.map_or(platform.variables, Into::into);
    platform.variables.retain(|(name, _)| !OF_LAUNCHERS.iter().any(|part| name.contains(part)));
    platform.query(&scene).iter().try_for_each(|(name, text)| directory.write(name, text))?;
    run.setting.platform = Some(platform);
    Ok(())
}
