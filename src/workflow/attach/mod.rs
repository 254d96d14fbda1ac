//! Looks at a job that was started without h5repro, and leaves it as it was.
//!
//! A sampler on each host finds the ranks there and samples them; on other hosts it is `h5repro` again,
//! under a hidden verb. With no recorder there is no proof, only whether anything moved.

mod find;
mod hosts;
mod sample;
pub mod sampler;
mod verdict;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use itertools::Itertools;

use crate::evidence::Evidence;
use crate::report::{self, Attachment, Run, Setting, State, Trial};
use crate::run::RunDirectory;
use crate::run::launch::Mailbox;
use crate::system::platform::{Platform, Scene};
use crate::system::stack::Family;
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
    let _ = std::fs::remove_dir_all(mailbox.control());
    let (mut sampled_ranks, notes) = found?;
    sampled_ranks.sort_by_key(|sampled| sampled.rank);
    check(target, &sampled_ranks, &notes)?;

    let (evidence, attachment) = verdict::weigh(&sampled_ranks, request.samples);
    let mut run = describe(&sampled_ranks, &evidence, attachment, &mailbox, directory);
    notes.into_iter().for_each(|note| run.note(note));
    let failures =
        sampled_ranks.iter().filter_map(|sampled| Some((sampled.rank, sampled.failure.as_ref()?)));
    for (reason, ranks) in crate::diagnose::groups::by_key(failures) {
        run.note(format!("gdb gave no backtrace of {} ({reason}).", text::ranks(&ranks)));
    }
    let family = sampled_ranks.iter().find_map(|seen| Family::of(&seen.libraries.mpi));
    note_surroundings(&mut run, &sampled_ranks[0], family.unwrap_or(Family::MPICH), directory)?;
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

fn describe(
    sampled_ranks: &[SampledRank],
    evidence: &Evidence,
    attachment: Attachment,
    mailbox: &Mailbox,
    directory: &RunDirectory,
) -> Run {
    let first = &sampled_ranks[0];
    let program = Path::new(first.command.first().map_or("the job", String::as_str));
    let mut stack = report::Stack::new("attached".into(), Vec::new());
    sampled_ranks.iter().for_each(|sampled| stack.learn(&sampled.libraries));
    let name = os::lossy(program.file_name().unwrap_or_default());
    let (diagnosis, seconds) = (verdict::diagnose(evidence), attachment.seconds);
    let setting = Setting {
        subject: report::Subject { name, arguments: first.command.clone(), ..Default::default() },
        command_line: os::command_line(),
        ranks: evidence.ranks.len() as u32,
        hosts: sampled_ranks.iter().map(|sampled| sampled.host.clone()).collect(),
        repeat: 1,
        stack: Some(stack),
        directory: Some(os::lossy(&directory.shown)),
        attached: Some(attachment),
        ..Setting::default()
    };
    let trial = Trial {
        number: 1,
        outcome: diagnosis.outcome,
        seconds,
        signature: Some(diagnosis.signature.clone()),
        seed: None,
        world_size: first.world_size,
        verified_elements: None,
        directory: directory.relative(mailbox.trial()),
        data: None,
    };
    let finding = directory.finding(diagnosis, &trial, Some(evidence));
    let mut run = Run::new(setting, &[]);
    run.state = State::Finished;
    run.add(trial, Some(finding));
    run.note("With no recorder, nothing shows who waits for whom, the calls and errors that came before, or where the ranks first differed; nor is a deadlock proved. `h5repro run` tells those.".into());
    run
}

/// What a bundle will need.
fn note_surroundings(
    run: &mut Run,
    first: &SampledRank,
    family: &Family,
    directory: &RunDirectory,
) -> anyhow::Result<()> {
    let mpiexec = crate::system::stack::Stack::default()
        .launcher_for_libraries(&first.libraries, &crate::system::cluster::Placement::own());
    let mpiexec = mpiexec.ok().and_then(|launcher| launcher.mpiexec);
    let scene = Scene {
        libraries: &first.libraries,
        family,
        mpiexec: mpiexec.as_deref(),
        compiler: None,
        env: &[],
        data: &first.directory,
    };
    let mut platform = Platform { variables: first.variables.clone(), ..Platform::glance(&scene) };
    platform.query(&scene).iter().try_for_each(|(name, text)| directory.write(name, text))?;
    run.setting.platform = Some(platform);
    Ok(())
}
