//! `run`: repeats one subject, and reports how it fails.

use std::path::PathBuf;

use super::build::build;
use super::frontend::requester;
use super::rerun_bundle::{BundleRun, Trust};
use super::{Frontend, RunSpec, Stopped, bundle, export, output, signals};
use crate::evidence::outcome::{Expectation, Outcome};
use crate::inspect::backtrace::gdb;
use crate::report::{Run, State};
use crate::run::{Echo, Options, Recording, RunDirectory, Runner, When};
use crate::system::stack::Stack;
use crate::util::Error;

pub struct Request {
    pub spec: RunSpec,
    /// A shell command that builds the program, before the first trial.
    pub build: Option<String>,
    /// The number of trials, if not the subject's own; and how many run at a time.
    pub repeat: Option<u32>,
    pub jobs: u32,
    pub expect: Expectation,
    /// The outcomes that end the run at once.
    pub stop_at: Vec<Outcome>,
    /// Whether the first job that hangs is left running.
    pub hold: bool,
    /// Where to record a trace, and whether that may replace an earlier one.
    pub trace: Option<PathBuf>,
    pub replaces_trace: bool,
    pub out: Option<PathBuf>,
    pub gdb: When,
    pub gdb_extras: gdb::Extras,
    pub keep_data: When,
    pub trust: Vec<Trust>,
    /// Where a program's standard output goes, if it runs once.
    pub echo: Echo,
}

/// How far a run has come.
pub enum Reached {
    /// The stack can't run the subject, so there is no report on the disk.
    NoLaunch,
    Trials,
    /// A program's one trial, whose output has been passed on.
    EchoedTrial,
}

pub fn run(
    mut request: Request,
    frontend: &dyn Frontend,
) -> Result<(Stopped<Run>, Reached), Error> {
    if let Some(path) = &request.trace {
        export::check_trace_destination(path, request.spec.path.as_deref())?;
        output::check_free(path, request.replaces_trace)?;
    }
    let bundle = request.adopt_bundle(frontend)?;
    let mut checked = request.spec.check(request.jobs)?;
    let is_program = checked.subject.is_program();
    request.adjust(&mut checked.options, is_program);
    let mut report = checked.blank_report();
    report.setting.expect = request.expect;
    let more: Vec<&str> = request.build.iter().flat_map(|script| ["--build", script]).collect();
    report.triage = bundle.is_none().then(|| request.spec.command("triage", &more));
    report.notes.extend(bundle.as_ref().and_then(|bundle| bundle.note.clone()));
    let (interrupted, warned) = Default::default();
    signals::catch(&interrupted, &warned, is_program)?;
    checked.options.warned = Some(warned);
    let (requester, name) =
        (requester(frontend, &interrupted), report.setting.subject.name.clone());
    let create = || RunDirectory::create(request.out.as_deref(), &name);
    let mut directory = None;
    let prepared = Stack::provide(&request.spec.stack, &requester).and_then(|stack| {
        request.trace.iter().try_for_each(|_| stack.require_real("a recording for --trace"))?;
        if let Some(script) = &request.build {
            let directory = directory.insert(create()?);
            build(script, &stack, &request.spec.directory()?, directory, &requester)?;
        }
        Ok((checked.prepare(&stack)?, stack))
    });
    let (mut prepared, _stack) = match prepared {
        Err(Error::Unusable(missing)) => {
            report.state = State::Finished;
            report.note(missing.to_string());
            return Ok((Stopped { report, ended: Err(missing.into()) }, Reached::NoLaunch));
        }
        prepared => prepared?,
    };
    let mut options = checked.options;
    if options.gdb != When::Never
        && let Err(missing) = gdb::find()
    {
        options.gdb = When::Never;
        let note = format!("{}. {}", missing.problem, missing.remedy);
        frontend.say(&format!("note: {note}"));
        report.note(note);
    }

    let directory = directory.map_or_else(create, Ok)?;
    prepared.install(&directory)?;
    if bundle.is_some() {
        prepared.use_copy_of_script(&directory);
    }
    let echoes = options.echo.is_some();
    if echoes {
        signals::forward_suspension().map_err(anyhow::Error::from)?;
    }
    let progress = frontend.progress(options.repeat, echoes);
    let ran =
        Runner::new(&prepared, &options, &directory, &*progress, &interrupted).run(&mut report);

    report.bundle = bundle.map(|bundle| bundle.compare(&report));
    let ended =
        ran.and_then(|()| report.bundle.iter().try_for_each(|_| directory.publish(&report)));
    let reached = if echoes { Reached::EchoedTrial } else { Reached::Trials };
    Ok((Stopped { report, ended: ended.map_err(Into::into) }, reached))
}

impl Request {
    /// Takes the defaults from the subject, if that is a bundle.
    fn adopt_bundle(&mut self, frontend: &dyn Frontend) -> Result<Option<BundleRun>, Error> {
        let Some(path) = self.spec.path.clone().filter(|path| bundle::is_one(path)) else {
            return match self.trust[..] {
                [] => Ok(None),
                _ => Err(Error::Usage("--trust is for a bundle".into())),
            };
        };
        let bundle = BundleRun::adopt(&path, &self.trust, &mut self.spec, frontend)?;
        self.spec.ranks.get_or_insert(bundle.theirs.setting.ranks);
        self.repeat.get_or_insert(bundle.theirs.trials.len().max(1) as u32);
        Ok(Some(bundle))
    }

    fn adjust(&self, options: &mut Options, is_program: bool) {
        options.repeat = self.repeat.unwrap_or(options.repeat);
        options.echo = (options.repeat == 1 && is_program).then_some(self.echo);
        options.recording = self.trace.clone().map(Recording::new);
        options.jobs = options.jobs.min(options.repeat);
        options.stop_at = self.stop_at.clone();
        (options.hold, options.gdb, options.keep_data) = (self.hold, self.gdb, self.keep_data);
        (options.gdb_extras, options.queries_stack) = (self.gdb_extras.clone(), true);
    }
}
